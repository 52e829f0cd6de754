//! Gives a loop of vectors a copy for each side of a select that the loop cannot change.
//!
//! A select computes both its sides. Where it chooses by the row, as for the parity of a mosaic or the margin of a
//! picture, each row needs only one of them. A copy doubles the loop's code, so it must save a good part of the work.
//!
//! Needs partitioned loops. Edges stay as they are.
//!
//! ```text
//! for x: out[x] = y < top ? 0 : costly(x)        if y < top: for x: out[x] = 0
//!                                                else: for x: out[x] = costly(x)
//! ```

use std::slice;

use indexmap::IndexSet;

use crate::ir::{Block, ExprId, Exprs, Loop, LoopKind, Map, Module, Op, Rewriter, Scalar, Stmt, VarId, roots_in};

/// Only so many conditions are tried in one loop.
const MAX_CANDIDATES: usize = 4;
/// The copies must save a fifth of the work on average, and at least this many operations.
const MIN_SAVING: usize = 4;

pub fn unswitch(module: &mut Module) {
    unswitch_in(&mut module.exprs, &mut module.functions[0].body);
}

fn unswitch_in(exprs: &mut Exprs, block: &mut Block) {
    for stmt in block {
        match stmt {
            Stmt::For(each) if each.kind.is_gpu() => {}
            Stmt::For(Loop { kind: LoopKind::Serial, var, body, .. })
                if let [Stmt::For(Loop { kind: LoopKind::Vector, body, .. })] = &body[..] =>
            {
                let (is_edge, var) = (matches!(body[..], [Stmt::If { .. }]), *var);
                if let Some(copies) = (!is_edge).then(|| best_copies(exprs, stmt, var)).flatten() {
                    *stmt = copies;
                }
            }
            _ => stmt.blocks_mut().into_iter().for_each(|inner| unswitch_in(exprs, inner)),
        }
    }
}

/// The operations on data that change from one iteration to the next.
fn work(exprs: &Exprs, block: &[Stmt], counter: VarId) -> Vec<ExprId> {
    let mut nodes = exprs.postorder(&roots_in(block), |id| exprs.may_use(id, counter));
    nodes.retain(|&id| exprs.scalar(id) != Scalar::Idx && !exprs[id].args.is_empty());
    nodes
}

fn best_copies(exprs: &mut Exprs, each: &Stmt, counter: VarId) -> Option<Stmt> {
    let (each, mut best) = (slice::from_ref(each), None);
    let nodes = work(exprs, each, counter);
    let is_fixed = |&&id: &&ExprId| {
        exprs.scalar(id) == Scalar::Bool
            && !exprs.may_use(id, counter)
            && !exprs.reads_memory(id)
            && exprs.as_bool(id).is_none()
    };
    let choices = nodes.iter().filter(|&&id| exprs.op(id) == Op::Select || exprs.scalar(id) == Scalar::Bool);
    let conditions: IndexSet<ExprId> = choices.flat_map(|&id| &exprs[id].args).filter(is_fixed).copied().collect();
    let mut most = 2 * nodes.len().saturating_sub(MIN_SAVING.max(nodes.len() / 5));
    for condition in conditions.into_iter().take(MAX_CANDIDATES) {
        let [then, otherwise] = [true, false].map(|value| {
            let (known, mut copy) = (Map::from_iter([(condition, exprs.bool(value))]), Block::new());
            Rewriter::new(exprs, counter, known).copy(each, &mut copy);
            copy
        });
        let total = work(exprs, &then, counter).len() + work(exprs, &otherwise, counter).len();
        if total <= most {
            (most, best) = (total, Some(Stmt::If { condition, then, otherwise }));
        }
    }
    best
}
