//! Gives each kernel one set of thread loops, directly inside its block loops.
//!
//! A schedule gives each stage thread loops of its own, one after another, but a GPU starts a block's threads once and
//! runs the same code in all. So the block gets as many threads as its largest stage has along each axis, and each
//! stage's loops become a test of the thread's place. The end of a loop no longer separates one stage from the next, so
//! a barrier goes wherever a stage may read shared memory that another wrote, or overwrite what another still reads.
//! Device memory counts as shared where it is marked common. Barriers stay outside those tests, since every thread must
//! reach them.
//!
//! ```text
//! gpu_blocks b                          gpu_blocks b: gpu_threads t in 0..34
//!   gpu_threads i in 0..34: p[i] = ..     p[t] = ..
//!   gpu_threads j in 0..32: .. = p[j]     barrier
//!                                         if t < 32: .. = p[t]
//! ```

use std::slice;

use super::{accesses, block_size, for_each_kernel, thread_axis};
use crate::ir::{
    Block, ExprId, Exprs, Loop, Map, Memory, Module, Op, Rewriter, Set, Stmt, StoreMode, VarId, contains, push_guarded,
};

pub fn fuse_threads(module: &mut Module) {
    for_each_kernel(module, fuse);
}

fn fuse(exprs: &mut Exprs, body: &mut Block) {
    let (zero, sizes) = (exprs.idx(0), block_size(body));
    let ends = sizes.map(|size| exprs.idx(size.into()));
    let vars = [2, 1, 0].map(|axis| (axis, exprs.new_loop_var(format!("thread.{axis}"), zero, ends[axis])));
    let ids = [2, 1, 0].map(|position| exprs.var(vars[position].1));
    let written = accesses(exprs, body).into_iter().filter(|each| each.1.written).map(|each| each.0).collect();
    let mut fuser = Fuser { exprs, ids, memories: Map::default(), written, unsynchronised: false };
    fuser.block_level(body);
    for (axis, var) in vars.into_iter().rev() {
        *body = vec![Stmt::For(Loop::over_threads(exprs, var, axis, sizes[axis], std::mem::take(body)))];
    }
}

struct Fuser<'a> {
    exprs: &'a mut Exprs,
    ids: [ExprId; 3],
    /// What has been allocated outside the thread loops.
    memories: Map<VarId, Memory>,
    /// The device memory that the kernel writes.
    written: Set<VarId>,
    /// Whether threads have touched shared memory since the last barrier.
    unsynchronised: bool,
}

impl Fuser<'_> {
    /// Rewrites code that the whole block runs alike.
    fn block_level(&mut self, block: &mut Block) {
        let shares_memory =
            |block: &[Stmt]| contains(block, &|stmt| matches!(stmt, Stmt::Allocate { memory: Memory::Shared, .. }));
        for mut stmt in self.with_runs_joined(std::mem::take(block)) {
            if let Stmt::Allocate { buffer, memory, .. } = stmt {
                self.memories.insert(buffer, memory);
            }
            let whole = slice::from_ref(&stmt);
            let (mut touches_shared, mut rewrites_shared, mut writes_common) = (false, false, false);
            for (buffer, access) in accesses(self.exprs, whole) {
                let memory = self.memories.get(&buffer);
                let is_common = self.exprs[buffer].is_common;
                let is_shared = memory == Some(&Memory::Shared) || (is_common && self.written.contains(&buffer));
                touches_shared |= is_shared;
                rewrites_shared |= is_shared && (access.read || is_common) && access.written;
                writes_common |= (is_shared || memory.is_none()) && access.written;
            }
            let has_threads = contains(whole, &|stmt| thread_axis(stmt).is_some());
            if thread_axis(&stmt).is_none() && !stmt.blocks().is_empty() && (has_threads || shares_memory(whole)) {
                let (is_loop, before) = (matches!(stmt, Stmt::For(_)), self.unsynchronised);
                let reuses_memory = is_loop && (shares_memory(whole) || rewrites_shared);
                // Most devices never take a branch for narrow subgroups, and then need none of its barriers.
                let is_fallback = matches!(&stmt, Stmt::If { condition, otherwise, .. } if otherwise.is_empty() && self.asks_for_width(*condition));
                if before && !is_fallback {
                    block.push(Stmt::Barrier);
                }
                let mut after = before && is_fallback;
                for inner in stmt.blocks_mut() {
                    // The next iteration overwrites what this one may still be reading, or reads what it wrote.
                    self.unsynchronised = reuses_memory || (before && is_fallback);
                    self.block_level(inner);
                    after |= self.unsynchronised;
                }
                self.unsynchronised = after;
                block.push(stmt);
                continue;
            }
            // Every thread runs the rest, so that each has its own copy of a binding or an accumulator.
            if touches_shared && std::mem::replace(&mut self.unsynchronised, true) {
                block.push(Stmt::Barrier);
            }
            if has_threads || writes_common { on_threads(self.exprs, stmt, self.ids, block) } else { block.push(stmt) }
        }
    }

    fn asks_for_width(&self, condition: ExprId) -> bool {
        self.exprs.reachable(&[condition]).into_iter().any(|id| self.exprs.op(id) == Op::SubgroupWidth)
    }

    /// Stores to shared memory that follow each other outside all thread loops are one thread's, and need no barriers.
    /// So are a claim and the use of it.
    fn with_runs_joined(&mut self, block: Block) -> Block {
        let mut shared: Vec<VarId> =
            self.memories.iter().filter(|each| *each.1 == Memory::Shared).map(|each| *each.0).collect();
        shared.extend(
            block
                .iter()
                .filter(|stmt| matches!(stmt, Stmt::Allocate { memory: Memory::Shared, .. }))
                .filter_map(Stmt::bound_var),
        );
        let is_lone = |stmt: &Stmt| matches!(stmt, Stmt::Store { buffer, .. } if shared.contains(buffer));
        let runs = block
            .chunk_by(|a, b| is_lone(a) && is_lone(b) || matches!(a, Stmt::Store { mode: StoreMode::Claim(_), .. }));
        runs.map(|run| if let [only] = run { only.clone() } else { Stmt::when(self.exprs.bool(true), run.to_vec()) })
            .collect()
    }
}

/// Runs `stmt` on the threads that its loops call for, which is the first alone if it has none.
pub fn on_threads(exprs: &mut Exprs, stmt: Stmt, ids: [ExprId; 3], out: &mut Block) {
    let mut is_used = [false; 3];
    let mut body = vec![stmt];
    crate::ir::replace_stmts(&mut body, &mut |stmt, out| match thread_axis(&stmt) {
        Some((axis, each)) => {
            is_used[axis] = true;
            let mut body = Block::new();
            Rewriter::substituting(exprs, each.var, ids[axis]).copy(&each.body, &mut body);
            let in_range = exprs.lt(ids[axis], each.end);
            push_guarded(exprs, out, in_range, body);
        }
        None => out.push(stmt),
    });
    let idle_axes = (0..3).filter(|&axis| !is_used[axis]);
    let is_first: Vec<ExprId> = idle_axes.map(|axis| exprs.eq(ids[axis], 0)).collect();
    let is_first = exprs.all(is_first);
    push_guarded(exprs, out, is_first, body);
}
