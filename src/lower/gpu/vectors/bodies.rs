//! The three bodies of a thread that computes several points: for the interior, for the edges of what it reads, and
//! for the edges of what it computes.

use indexmap::IndexSet;

use super::alignment::assume_aligned_origins;
use super::facts::Facts;
use super::interior::{Edges, interior};
use super::merge::merge_accesses;
use super::stores::with_stores_last;
use super::{is_unrolled, vectorized};
use crate::ir::{
    Block, ExprId, Exprs, Loop, LoopKind, Map, Op, Rewriter, Set, Stmt, Type, VarId, contains, replace_stmts, roots_in,
    visit, visit_mut,
};
use crate::lower::gpu::accesses;
use crate::lower::loops::unroll_block;

/// Replaces `body` by a choice between its versions, if they differ. Says whether the fastest has wide accesses.
pub fn specialize(exprs: &mut Exprs, facts: &mut Facts, body: &mut Block, is_lane: bool) -> bool {
    let (general, is_interior) = interior(exprs, body, &facts.varying, Edges::Read);
    let mut tests = IndexSet::from([is_interior]);
    let mut fast = dense_and_unrolled(exprs, facts, &general, &mut tests);
    assume_aligned_origins(exprs, facts, &mut fast, &mut tests);
    visit(&fast, &mut |stmt| facts.note(exprs, stmt, true));
    let has_widened =
        contains(body, &|stmt| vectorized(stmt).is_some()) && merge_accesses(exprs, facts, &mut fast, &mut tests);
    if !has_widened && exprs.as_bool(is_interior).is_some() {
        return false;
    }
    let assumes_more = has_widened || tests.len() > 1;
    let tests = with_uniform_first(exprs, &facts.varying, tests);

    // Under a guard each, loads would wait for each other, and a kernel lasts as long as its slowest thread.
    let (unguarded, has_all_points) = interior(exprs, body, &facts.varying, Edges::Computed);
    if exprs.as_bool(has_all_points).is_none() {
        let mut guarded = std::mem::take(body);
        // The exchange between lanes needs unrolled code.
        if !is_lane {
            roll_loops(exprs, facts, &mut guarded);
        }
        *body = match assumes_more || has_all_points != is_interior {
            true => vec![Stmt::If { condition: has_all_points, then: unguarded, otherwise: guarded }],
            false => guarded,
        };
    }
    let choice = [Stmt::If { condition: exprs.all(tests), then: fast, otherwise: std::mem::take(body) }];
    Rewriter::new(exprs, VarId::new(0), Map::default()).copy(&choice, body);
    has_widened
}

/// An unrolled copy of `body` for the usual strides. Adds the tests that the buffers have them.
fn dense_and_unrolled(exprs: &mut Exprs, facts: &Facts, body: &[Stmt], tests: &mut IndexSet<ExprId>) -> Block {
    let mut strides = Map::default();
    for stride in strides_along_lanes(exprs, facts, body) {
        let usual = facts.usual_strides[&exprs.as_var(stride).expect("it was found as one")];
        tests.insert(exprs.eq(stride, usual));
        strides.insert(stride, exprs.idx(usual));
    }
    let mut copy = Block::new();
    Rewriter::new(exprs, VarId::new(0), strides).copy(body, &mut copy);
    replace_stmts(&mut copy, &mut |mut stmt, out| match &mut stmt {
        Stmt::For(each) if each.kind == LoopKind::Vector => with_stores_last(exprs, facts, each, out),
        _ => out.push(stmt),
    });
    unroll_block(exprs, &mut copy, true);
    copy
}

/// The strides with a usual value, of the buffers that some vectorized or unrolled loop moves in.
fn strides_along_lanes(exprs: &Exprs, facts: &Facts, body: &[Stmt]) -> IndexSet<ExprId> {
    let mut strides = IndexSet::new();
    visit(body, &mut |stmt| {
        let Stmt::For(Loop { var, kind: LoopKind::Vector | LoopKind::Unrolled, ref body, .. }) = *stmt else {
            return;
        };
        let is_stride = |&arg: &ExprId| exprs.as_var(arg).is_some_and(|var| facts.usual_strides.contains_key(&var));
        let mut indices = Vec::from_iter(
            exprs.reads_in(&roots_in(body)).into_iter().filter_map(|load| exprs[load].args.get(1).copied()),
        );
        visit(body, &mut |stmt| indices.extend(if let Stmt::Store { index, .. } = *stmt { Some(index) } else { None }));
        for index in indices {
            let steps_by_stride =
                |&id: &ExprId| exprs.op(id) == Op::Mul && exprs.uses(id, var) && exprs[id].args.iter().any(is_stride);
            let arithmetic = exprs.postorder(&[index], |id| !exprs.op(id).is_load());
            if arithmetic.iter().any(steps_by_stride) {
                strides.extend(arithmetic.into_iter().filter(is_stride));
            }
        }
    });
    strides
}

/// The conjuncts of `tests`. The host can then make one test of those that come first.
fn with_uniform_first(exprs: &Exprs, varying: &Set<VarId>, tests: IndexSet<ExprId>) -> Vec<ExprId> {
    let mut tests: Vec<ExprId> = tests.into_iter().flat_map(|test| exprs.conjuncts(test)).collect();
    let needs_kernel = |var: &VarId| varying.contains(var) || exprs[*var].ty == Type::PTR;
    tests.sort_by_cached_key(|&test| exprs.vars_in(&[test]).iter().any(needs_kernel));
    tests
}

/// With a guard around each copy, unrolled code is no faster, and can take a driver minutes to compile. Only the loops
/// that index a block's stage in registers stay unrolled, since it would otherwise go to memory in every body.
fn roll_loops(exprs: &Exprs, facts: &Facts, body: &mut Block) {
    let outer = accesses(exprs, body);
    let kept = vars_in_indices(exprs, body, |buffer| outer.contains_key(&buffer) && facts.is_private(buffer));
    visit_mut(body, &mut |stmt| {
        if let Stmt::For(Loop { var, kind, .. }) = stmt
            && is_unrolled(*kind)
            && !kept.contains(var)
        {
            *kind = LoopKind::Serial;
        }
    });
}

/// The variables by which `body` indexes the chosen buffers.
fn vars_in_indices(exprs: &Exprs, body: &[Stmt], is_chosen: impl Fn(VarId) -> bool) -> Vec<VarId> {
    let mut indices = Vec::new();
    visit(body, &mut |stmt| {
        if let Stmt::Store { buffer, index, .. } = *stmt {
            indices.extend(is_chosen(buffer).then_some(index));
        }
    });
    for load in exprs.reads_in(&roots_in(body)) {
        let args = &exprs[load].args;
        indices.extend(exprs.as_var(args[0]).filter(|&buffer| is_chosen(buffer)).map(|_| args[1]));
    }
    exprs.vars_in(&indices)
}
