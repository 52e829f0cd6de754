//! Keeps a block within the threads that a device has, by giving each thread several iterations of a long loop.
//!
//! A block is as large as its longest loop over threads along each axis. A stage that the block computes may need far
//! more points than the kernel's own, or have no bound at all. The block then takes the shape of the kernel's own
//! stage, and grows from there to a size that every device runs well.
//!
//! Needs loop nests.
//!
//! ```text
//! gpu_threads x in 0..n: p[x] = ..        gpu_threads t in 0..256: for i in 0..(n - t + 255) / 256: p[t + 256 i] = ..
//! ```

use std::slice;

use super::{MAX_THREADS, block_size, is_scan, thread_axis, thread_count};
use crate::ir::{Block, Exprs, Loop, Rewriter, Stmt, contains, visit, visit_mut};

/// As many as WebGPU promises.
const USUAL_THREADS: u32 = 256;

/// `body` is what a block runs. Says whether it had to change.
pub fn fit_threads(exprs: &mut Exprs, body: &mut Block) -> bool {
    let is_bounded = |exprs: &Exprs, each: &Loop| exprs.upper_bound(each.end) <= thread_count(each).into();
    let (wanted, mut shape) = (block_size(body), [1; 3]);
    let has_unbounded = contains(body, &|stmt| thread_axis(stmt).is_some_and(|(_, each)| !is_bounded(exprs, each)));
    if !has_unbounded && wanted.iter().product::<u32>() <= MAX_THREADS {
        return false;
    }
    let mut keep = |stmt: &Stmt| match thread_axis(stmt) {
        Some((axis, each)) if is_bounded(exprs, each) => shape[axis] = shape[axis].max(thread_count(each)),
        _ => {}
    };
    visit(own_loops(body), &mut keep);
    // The lanes of a running total must all run at once.
    visit(body, &mut |stmt| _ = contains(slice::from_ref(stmt), &is_scan).then(|| keep(stmt)));
    for axis in 0..3 {
        let others = shape.iter().product::<u32>() / shape[axis];
        shape[axis] = shape[axis].max(wanted[axis].min(USUAL_THREADS / others));
    }

    let mut has_changed = false;
    visit_mut(body, &mut |stmt| {
        if let Stmt::For(each) = stmt
            && let Some(axis) = each.kind.thread_axis()
            && exprs.upper_bound(each.end) > shape[axis].into()
        {
            take_in_turns(exprs, each, shape[axis]);
            has_changed = true;
        }
    });
    has_changed
}

/// The loops of the kernel's own stage, which come after those of the stages that it reads.
fn own_loops(body: &[Stmt]) -> &[Stmt] {
    match body {
        [.., last] if thread_axis(last).is_some() => slice::from_ref(last),
        [.., last] => last.blocks().first().map_or(&[], |inner| own_loops(inner)),
        [] => &[],
    }
}

fn take_in_turns(exprs: &mut Exprs, each: &mut Loop, threads: u32) {
    let (name, end) = (exprs[each.var].name.clone(), exprs.idx(threads.into()));
    let var = exprs.new_loop_var(name.clone(), each.begin, end);
    exprs.set_location(var, exprs[each.var].location);
    let thread = exprs.var(var);
    let rest = exprs.sub(each.end, thread);
    let turns = exprs.div_ceil(rest, threads.into());
    let turns = exprs.serial_loop(format!("{name}.turn"), each.begin, turns, |exprs, turn| {
        let (first, mut body) = (exprs.mul(turn, i64::from(threads)), Block::new());
        let counter = exprs.add(first, thread);
        Rewriter::substituting(exprs, each.var, counter).copy(&each.body, &mut body);
        body
    });
    *each = Loop { var, end, threads: Some(threads), body: vec![turns], ..*each };
}
