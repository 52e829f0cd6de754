//! Directives that make loops the blocks and threads of a GPU kernel.

use super::{Loop, Schedule, Tile};
use crate::ir::{Directive, LoopDirective, LoopKind};
use crate::lang::AnyFunc;

/// The loops that [`Schedule::gpu_tile`] makes, in the order of its arguments.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct GpuTile<'g, const N: usize> {
    /// Over the blocks of the grid.
    pub blocks: [Loop<'g>; N],
    /// Over the threads of a block.
    pub threads: [Loop<'g>; N],
}

impl<'g> Schedule<'g> {
    /// Makes one to three adjacent loops, innermost first, the grid of a GPU kernel.
    ///
    /// ```text
    /// for y             gpu_blocks y
    ///   for x             gpu_blocks x
    /// ```
    #[track_caller]
    pub fn gpu_blocks(&mut self, loops: impl AsRef<[Loop<'g>]>) -> &mut Self {
        self.mark_axes("gpu_blocks", loops.as_ref(), LoopKind::GpuBlocks)
    }

    /// Makes one to three loops, innermost first, the threads of a GPU block. They must lie inside
    /// [`gpu_blocks`](Self::gpu_blocks) and have a constant greatest extent. A stage computed at the
    /// innermost block loop lives in shared memory, and this spreads its work over the block.
    ///
    /// ```text
    /// gpu_blocks x.outer          gpu_blocks x.outer
    ///   for x.inner                 gpu_threads x.inner
    /// ```
    #[track_caller]
    pub fn gpu_threads(&mut self, loops: impl AsRef<[Loop<'g>]>) -> &mut Self {
        self.mark_axes("gpu_threads", loops.as_ref(), LoopKind::GpuThreads)
    }

    /// Tiles one to three loops, with a GPU block for each tile and a thread for each point.
    ///
    /// ```text
    /// for y             gpu_blocks y.block
    ///   for x             gpu_blocks x.block
    ///                       gpu_threads y.thread
    ///                         gpu_threads x.thread
    /// ```
    #[track_caller]
    pub fn gpu_tile<const N: usize>(&mut self, loops: [Loop<'g>; N], sizes: [u32; N]) -> GpuTile<'g, N> {
        let Tile { outer: blocks, inner: threads } = self.tile_named("gpu_tile", loops, sizes, ["block", "thread"]);
        self.mark_axes("gpu_tile", &blocks, LoopKind::GpuBlocks).mark_axes("gpu_tile", &threads, LoopKind::GpuThreads);
        GpuTile { blocks, threads }
    }

    /// Runs each definition of a stage that has no GPU loops in a kernel of one thread. For a short scan or
    /// a single value, that is cheaper than a trip to the host and back.
    ///
    /// ```text
    /// for r             gpu_blocks single in 0..1
    ///   sums = ..         for r
    ///                       sums = ..
    /// ```
    #[track_caller]
    pub fn gpu_single_thread(&mut self, stage: impl Into<AnyFunc<'g>>) -> &mut Self {
        let stage = stage.into();
        self.push("gpu_single_thread", [stage.graph], Directive::SingleThread(stage.id))
    }

    #[track_caller]
    fn mark_axes(&mut self, method: &'static str, loops: &[Loop<'g>], kind: fn(u8) -> LoopKind) -> &mut Self {
        for (axis, &target) in loops.iter().enumerate() {
            self.push_loops(
                method,
                &[target],
                LoopDirective::Mark(target.id, kind(axis.try_into().unwrap_or(u8::MAX))),
            );
        }
        self
    }
}
