//! Writes out unrolled loops. A GPU thread has no vector arithmetic, so there it also writes out vectorized ones.
//!
//! ```text
//! unrolled c in 0..2: out[c] = in[c]        out[0] = in[0]; out[1] = in[1]
//! ```

use std::slice;

use crate::ir::{
    Block, ExprId, Exprs, Loop, LoopKind, Module, Partitioning, Range, Rewriter, Stmt, VarId, contains, roots_in,
    visit_mut,
};

/// How many operations the steps of a reduction may come to in an edge.
const MAX_EDGE_SIZE: usize = 1024;
/// A counter with more values than this is not that of an unrolled or vectorized loop.
const MAX_COPIES: i128 = 1024;

pub fn unroll(module: &mut Module) {
    unroll_block(&mut module.exprs, &mut module.functions[0].body, false);
}

pub fn unroll_block(exprs: &mut Exprs, block: &mut Block, in_kernel: bool) {
    for mut stmt in std::mem::take(block) {
        let starts_kernel = matches!(&stmt, Stmt::For(each) if each.kind.is_gpu());
        stmt.blocks_mut().into_iter().for_each(|inner| unroll_block(exprs, inner, in_kernel || starts_kernel));
        match stmt {
            Stmt::For(Loop { var, begin, end, kind, body, .. })
                if kind == LoopKind::Unrolled || (in_kernel && kind == LoopKind::Vector) =>
            {
                let [begin, end] =
                    [begin, end].map(|bound| exprs.as_idx(bound).expect("its extent is the factor of a split"));
                for value in begin..end {
                    let value = exprs.idx(value);
                    Rewriter::substituting(exprs, var, value).copy(&body, block);
                }
            }
            _ => block.push(stmt),
        }
    }
}

/// Makes serial the loops that, in an edge, would only multiply code that seldom runs: those whose guards remain, and
/// long reductions. An edge is written out several times over, for its own edges and its tails. A kernel's loops over
/// registers stay unrolled, since one index that is not constant would put the array in memory for the whole kernel.
pub fn keep_rolled_in_edge(exprs: &Exprs, edge: &mut Block, in_kernel: bool) {
    visit_mut(edge, &mut |stmt| {
        let Stmt::For(Loop { var, kind: LoopKind::Unrolled, partitioning, ref body, .. }) = *stmt else { return };
        if partitioning == Partitioning::Always || in_kernel && picks_register(exprs, var, body) {
            return;
        }
        let is_guarded = matches!(body[..], [Stmt::If { condition, .. }] if exprs.uses(condition, var));
        let is_long =
            !in_kernel && !is_guarded && is_plain_reduction(exprs, var, body) && size(exprs, stmt) > MAX_EDGE_SIZE;
        if let Stmt::For(each) = stmt
            && (is_guarded || is_long)
        {
            each.kind = LoopKind::Serial;
            each.partitioning = if is_long { Partitioning::Never } else { partitioning };
        }
    });
}

/// Whether the counter moves no store, and picks no register.
fn is_plain_reduction(exprs: &Exprs, var: VarId, body: &[Stmt]) -> bool {
    !contains(body, &|stmt| matches!(*stmt, Stmt::Store { index, .. } if exprs.uses(index, var)))
        && !picks_register(exprs, var, body)
}

/// Whether the counter moves an access to what could be registers, which need constant indices.
fn picks_register(exprs: &Exprs, var: VarId, body: &[Stmt]) -> bool {
    let is_small = |var: VarId| matches!(exprs[var].range, Range::Int(lo, hi) if hi - lo < MAX_COPIES);
    let picks = |index: &[ExprId]| {
        index.iter().any(|&each| exprs.uses(each, var)) && exprs.vars_in(index).into_iter().all(is_small)
    };
    contains(body, &|stmt| matches!(*stmt, Stmt::Store { index, .. } if picks(&[index])))
        || exprs.reads_in(&roots_in(body)).iter().any(|&load| picks(&exprs[load].args[1..]))
}

/// About how many operations a statement has once it is unrolled.
fn size(exprs: &Exprs, stmt: &Stmt) -> usize {
    let copies = match *stmt {
        Stmt::For(Loop { end, kind: LoopKind::Unrolled, .. }) => exprs.as_idx(end).unwrap_or(1) as usize,
        _ => 1,
    };
    let (nested, plain): (Vec<&Stmt>, Vec<&Stmt>) =
        stmt.blocks().into_iter().flatten().partition(|inner| !inner.blocks().is_empty());
    let roots: Vec<ExprId> = plain.into_iter().flat_map(|inner| roots_in(slice::from_ref(inner))).collect();
    let once =
        nested.into_iter().fold(exprs.reachable(&roots).len(), |sum, inner| sum.saturating_add(size(exprs, inner)));
    once.saturating_mul(copies)
}
