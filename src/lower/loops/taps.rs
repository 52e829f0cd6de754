//! Tidies the loops of inline reductions inside vectorized loops.
//!
//! A normalised filter sums its weights and its weighted pixels over one domain. The two loops are fused, so that each
//! weight is computed once. And a short loop with a small body is unrolled away from the edges, since it would spend
//! more on its counter, its clamps and its `where_` than on its vectors. Each sum keeps its order.
//!
//! Needs partitioned loops, before unrolling.
//!
//! ```text
//! for k in 0..n: a += w(k) * in[x + k]        for k in 0..n
//! for k in 0..n: b += w(k)                      a += w(k) * in[x + k]; b += w(k)
//!
//! a = 0; for k in 0..2: a += in[x + k]        a = in[x + 1] + in[x]
//! ```

use std::slice;

use super::unroll_block;
use crate::ir::{
    Block, Exprs, Loop, LoopKind, Map, Memory, Module, Op, Partitioning, Rewriter, Scalar, Set, Stmt, StoreMode, VarId,
    contains, free_vars, roots_in, visit, visit_mut,
};

/// Unrolling may make this many operations on data, for each lane.
const MAX_UNROLLED: i64 = 256;
/// A longer window gains little by unrolling, and as a loop it may slide.
const MAX_TAPS: i64 = 15;

pub fn tidy_taps(module: &mut Module) {
    tidy_in(&mut module.exprs, &mut module.functions[0].body);
}

fn tidy_in(exprs: &mut Exprs, block: &mut Block) {
    for stmt in block {
        match stmt {
            Stmt::For(each) if each.kind.is_gpu() => {}
            Stmt::For(Loop { kind: LoopKind::Vector, var, body, .. }) if contains(body, &is_serial) => {
                let mut sums = Set::default();
                fuse_in(exprs, body, &mut sums);
                let is_guard = |stmt: &Stmt| matches!(*stmt, Stmt::If { condition, .. } if exprs.uses(condition, *var));
                let is_extended = |&id: &_| matches!(exprs.op(id), Op::LoadExtended(..));
                if !body.iter().any(is_guard) && !exprs.reads_in(&roots_in(body)).iter().any(is_extended) {
                    unroll_short_loops(exprs, body, &sums);
                }
            }
            _ => stmt.blocks_mut().into_iter().for_each(|inner| tidy_in(exprs, inner)),
        }
    }
}

fn is_serial(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::For(Loop { kind: LoopKind::Serial, .. }))
}

/// `sums` are the accumulators that are in scope.
fn fuse_in(exprs: &mut Exprs, block: &mut Block, sums: &mut Set<VarId>) {
    // The position of the last loop, and the accumulators that it changes.
    let mut last: Option<(usize, Set<VarId>)> = None;
    for mut stmt in std::mem::take(block) {
        if let Stmt::Allocate { buffer, memory: Memory::Register, .. } = stmt {
            sums.insert(buffer);
        }
        stmt.blocks_mut().into_iter().for_each(|inner| fuse_in(exprs, inner, sums));
        let written = only_sums(&stmt, sums);
        if let (Some((position, changed)), Some(written)) = (&mut last, &written)
            && !free_vars(exprs, slice::from_ref(&stmt)).iter().any(|var| changed.contains(var))
            && !free_vars(exprs, &block[*position..]).iter().any(|var| written.contains(var))
        {
            if !contains(slice::from_ref(&stmt), &is_serial) {
                block.insert(*position, stmt);
                *position += 1;
                continue;
            }
            if is_alike(exprs, &block[*position], &stmt) {
                merge(exprs, &mut block[*position], stmt);
                changed.extend(written);
                continue;
            }
        }
        last = written.filter(|_| contains(slice::from_ref(&stmt), &is_serial)).map(|written| (block.len(), written));
        block.push(stmt);
    }
}

/// The accumulators that a statement changes, if it has no other effect.
fn only_sums(stmt: &Stmt, sums: &Set<VarId>) -> Option<Set<VarId>> {
    let mut written = Some(Set::default());
    visit(slice::from_ref(stmt), &mut |stmt| match *stmt {
        Stmt::Store { buffer, .. } if sums.contains(&buffer) => {
            written.iter_mut().for_each(|all| _ = all.insert(buffer))
        }
        Stmt::Allocate { buffer, .. } if sums.contains(&buffer) => {}
        Stmt::For(Loop { kind: LoopKind::Serial | LoopKind::Unrolled, .. }) | Stmt::If { .. } | Stmt::Note(_) => {}
        _ => written = None,
    });
    written
}

fn is_alike(exprs: &Exprs, a: &Stmt, b: &Stmt) -> bool {
    match (a, b) {
        (Stmt::For(a), Stmt::For(b)) => (a.begin, a.end, a.kind) == (b.begin, b.end, b.kind),
        (Stmt::If { condition: a, otherwise, .. }, Stmt::If { condition: b, otherwise: other, .. }) => {
            a == b && !exprs.reads_memory(*a) && otherwise.is_empty() && other.is_empty()
        }
        _ => false,
    }
}

/// Appends the body of `second` to that of `first`, and merges what then meets.
fn merge(exprs: &mut Exprs, first: &mut Stmt, second: Stmt) {
    let (body, mut rest) = match (first, second) {
        (Stmt::For(first), Stmt::For(second)) => {
            let (counter, mut renamed) = (exprs.var(first.var), Block::new());
            Rewriter::substituting(exprs, second.var, counter).copy(&second.body, &mut renamed);
            (&mut first.body, renamed)
        }
        (Stmt::If { then, .. }, Stmt::If { then: other, .. }) => (then, other),
        _ => unreachable!("they are alike"),
    };
    match (&mut body[..], &rest[..]) {
        ([only], [other]) if is_alike(exprs, only, other) => merge(exprs, only, rest.remove(0)),
        _ => body.extend(rest),
    }
}

fn unroll_short_loops(exprs: &mut Exprs, block: &mut Block, sums: &Set<VarId>) {
    for mut stmt in std::mem::take(block) {
        let is_short = unrolled_size(exprs, slice::from_ref(&stmt)).is_some_and(|size| size <= MAX_UNROLLED);
        if !is_serial(&stmt) || !is_short {
            stmt.blocks_mut().into_iter().for_each(|inner| unroll_short_loops(exprs, inner, sums));
            block.push(stmt);
            continue;
        }
        let mut steps = vec![stmt];
        visit_mut(&mut steps, &mut |stmt| {
            if let Stmt::For(each) = stmt {
                each.kind = LoopKind::Unrolled;
            }
        });
        unroll_block(exprs, &mut steps, false);
        steps.into_iter().for_each(|step| push_step(exprs, step, sums, block));
    }
}

/// Steps of one sum become one expression, whose range and whose products later passes can see.
fn push_step(exprs: &mut Exprs, step: Stmt, sums: &Set<VarId>, out: &mut Block) {
    if let Stmt::Store { buffer, index, value, mode: StoreMode::Assign } = step
        && let Some(Stmt::Store { buffer: last, index: place, value: so_far, mode: StoreMode::Assign }) = out.last_mut()
        && (*last, *place) == (buffer, index)
        && sums.contains(&buffer)
        && exprs.as_idx(index).is_some()
        && let old = exprs.load(exprs.ty(value), buffer, index)
        && exprs.reads_in(&[value]).iter().all(|&read| read == old || exprs.as_var(exprs[read].args[0]) != Some(buffer))
    {
        let mut known = Map::from_iter([(old, *so_far)]);
        *so_far = exprs.transform(value, &mut known, |exprs, id| exprs.reads_memory(id), Exprs::rebuild);
    } else {
        out.push(step);
    }
}

/// `None` unless every loop is a stencil's, whose extent is a small constant.
fn unrolled_size(exprs: &Exprs, block: &[Stmt]) -> Option<i64> {
    let roots: Vec<_> = block.iter().flat_map(Stmt::exprs).copied().collect();
    let data = exprs.postorder(&roots, |id| exprs.reads_memory(id));
    let cost = |&id: &_| match exprs.op(id) {
        Op::Math(_) | Op::RoughMath(_) => 16,
        _ => i64::from(exprs.scalar(id) != Scalar::Idx),
    };
    block.iter().try_fold(data.iter().map(cost).sum::<i64>().max(1), |size, stmt| {
        let copies = match stmt {
            Stmt::For(each) if each.kind == LoopKind::Unrolled || each.partitioning == Partitioning::Never => {
                let steps = exprs.as_idx(each.end)? - exprs.as_idx(each.begin)?;
                (each.kind == LoopKind::Unrolled || steps <= MAX_TAPS).then_some(steps)?
            }
            Stmt::For(_) => return None,
            _ => 1,
        };
        let inner = stmt.blocks().into_iter().filter(|inner| !inner.is_empty());
        inner
            .into_iter()
            .try_fold(size, |size, inner| size.checked_add(unrolled_size(exprs, inner)?.checked_mul(copies)?))
    })
}
