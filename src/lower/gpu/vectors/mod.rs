//! Gives vectorized loops in kernels wide loads and stores. Their arithmetic stays scalar.
//!
//! A GPU thread has no vector arithmetic, but it can move 16 bytes in one instruction, if they are consecutive and
//! aligned. Neither is known when the kernel is compiled: the caller chooses the strides and the origin, and a boundary
//! condition clamps each index by itself. So a thread with vectorized or unrolled loops gets a second body, behind a
//! test at run time. That body is rid of clamps and guards (`interior`) and unrolled, with its stores side by side
//! (`stores`). Then accesses of neighbouring elements are merged (`merge`), each adding to the test what its address
//! needs (`alignment`). `bodies` puts these steps together, and makes the slower bodies for the threads that fail the
//! test.
//!
//! Needs each stage's own thread loops, before unrolling.
//!
//! ```text
//! vectorized l in 0..4                    if x + 3 < n && in.stride == 1 && (misalignment(in) + x) & 3 == 0 && ..
//!   if x + l < n                            out[x; 4] = build(lane<0>(in[x; 4]) * 2, ..)
//!     out[x + l] = in[x + l] * 2          else: vectorized l in 0..4: ..
//! ```

mod alignment;
mod bodies;
mod facts;
mod interior;
mod merge;
mod stores;

use self::facts::Facts;
use super::{Access, accesses, is_scan, thread_axis};
use crate::ir::{Block, Exprs, Loop, LoopKind, Map, Module, Stmt, VarId, contains, visit};
use crate::lower::loops::Shortfalls;

/// The strides of dimension 0 are taken to be 1, unless they are among the `usual_strides`.
pub fn widen_accesses(module: &mut Module, usual_strides: &Map<VarId, i64>) {
    let mut pass =
        Pass { exprs: &mut module.exprs, facts: Facts::new(usual_strides), shortfalls: Shortfalls::default() };
    pass.block(&mut module.functions[0].body, false);
    module.warnings.extend(pass.shortfalls.warnings());
}

struct Pass<'a> {
    exprs: &'a mut Exprs,
    facts: Facts,
    shortfalls: Shortfalls,
}

impl Pass<'_> {
    fn block(&mut self, block: &mut Block, in_kernel: bool) {
        for stmt in block {
            let in_kernel = in_kernel || matches!(stmt, Stmt::For(each) if each.kind.is_gpu());
            self.facts.note(self.exprs, stmt, in_kernel);
            if let Some(each) = vectorized(stmt).filter(|_| in_kernel) {
                self.warn_unless_widened(each);
            }
            let is_innermost = |(_, each): (usize, &Loop)| !contains(&each.body, &|stmt| thread_axis(stmt).is_some());
            let is_thread = thread_axis(stmt).is_some_and(is_innermost);
            let is_lane = matches!(stmt, Stmt::For(each) if each.kind == LoopKind::GpuLanes);
            for inner in stmt.blocks_mut() {
                self.block(inner, in_kernel);
                let unrolls = |stmt: &Stmt| matches!(stmt, Stmt::For(each) if is_unrolled(each.kind));
                // The lanes of a running total must all take one body.
                if is_thread && contains(inner, &unrolls) && !contains(inner, &is_scan) {
                    self.thread(inner, is_lane);
                }
            }
        }
    }

    fn thread(&mut self, body: &mut Block, is_lane: bool) {
        let mut counters = Vec::new();
        visit(body, &mut |stmt| counters.extend(vectorized(stmt).map(|each| each.var)));
        if bodies::specialize(self.exprs, &mut self.facts, body, is_lane) {
            counters.into_iter().for_each(|var| self.shortfalls.met(&self.exprs[var]));
        }
    }

    fn warn_unless_widened(&mut self, each: &Loop) {
        let could_be_wide = |(&buffer, access): (&VarId, &Access)| self.facts.lanes(buffer, access.element) > 1;
        if accesses(self.exprs, &each.body).iter().any(could_be_wide) {
            let counter = &self.exprs[each.var];
            let cause = format!("the vectorized loop `{}` loads and stores only scalars", counter.name);
            let remedy = "vectorize dimension 0 by 2 or 4, inside the threads, and `align_storage` shared stages";
            self.shortfalls.missed(counter, cause, remedy);
        }
    }
}

fn vectorized(stmt: &Stmt) -> Option<&Loop> {
    let Stmt::For(each @ Loop { kind: LoopKind::Vector, .. }) = stmt else { return None };
    Some(each)
}

/// In a kernel, a vectorized loop is unrolled too.
fn is_unrolled(kind: LoopKind) -> bool {
    matches!(kind, LoopKind::Vector | LoopKind::Unrolled)
}
