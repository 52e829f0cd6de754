//! Directives that make loops the blocks and threads of a GPU kernel.

use std::array::from_fn;

use super::{Loop, Schedule};
use crate::ir::Method;
use crate::lang::{AnyExpr, AnyFunc};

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
        self.add(Method::GpuBlocks, &[&loops.as_ref()])
    }

    /// Makes one to three loops, innermost first, the threads of a GPU block. They must lie inside
    /// [`gpu_blocks`](Self::gpu_blocks). If a block cannot have so many, each takes several. A stage computed at the
    /// innermost block loop lives in shared memory, and this spreads its work over the block.
    ///
    /// ```text
    /// gpu_blocks x.outer          gpu_blocks x.outer
    ///   for x.inner                 gpu_threads x.inner
    /// ```
    #[track_caller]
    pub fn gpu_threads(&mut self, loops: impl AsRef<[Loop<'g>]>) -> &mut Self {
        self.add(Method::GpuThreads, &[&loops.as_ref()])
    }

    /// Makes a loop the innermost axis of a block's threads, whose neighbours exchange values through
    /// subgroup shuffles. Any `gpu_threads` of the definition take the next axes. The axis is padded to a power of two.
    ///
    /// - An [`atomic`](Self::atomic) update whose lanes all go to one point combines them first.
    /// - The lanes of a running total work it out together, if they are the inner part of its loop.
    /// - A stage at the block loop stays in the lanes' registers, if it is read only by `gpu_lanes` loops of the same
    ///   row of threads, with no serial loop inside choosing the point.
    ///
    /// No width is assumed. Where subgroups are narrower than the loop, the update makes one atomic operation for
    /// each, and the stage goes through shared memory.
    ///
    /// ```text
    /// for r                  gpu_lanes r: partial = in(r)
    ///   total += in(r)       partial += shuffle(partial, 1), 2, 4 ..
    ///                        first lane: total += partial
    /// ```
    #[track_caller]
    pub fn gpu_lanes(&mut self, target: Loop<'g>) -> &mut Self {
        self.add(Method::GpuLanes, &[&target])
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
        let (blocks, threads) = self.any_gpu_tile(&loops, &sizes);
        GpuTile { blocks: from_fn(|d| blocks[d]), threads: from_fn(|d| threads[d]) }
    }

    /// [`gpu_tile`](Self::gpu_tile), for any number of loops. Returns those over the blocks and those over the threads.
    #[track_caller]
    pub fn any_gpu_tile(&mut self, loops: &[Loop<'g>], sizes: &[u32]) -> (Vec<Loop<'g>>, Vec<Loop<'g>>) {
        self.tile_by(Method::GpuTile, loops, sizes)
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
        self.add(Method::GpuSingleThread, &[&stage.into()])
    }

    /// Makes a scalar parameter a specialization constant: its value is folded into the kernels when they are loaded,
    /// so that the driver can unroll loops and drop branches. Each new value costs a build, so use it for what seldom
    /// changes. It holds for every kernel of the pipeline, whichever [`specialize`](Self::specialize) it is given in.
    ///
    /// A vendor binary and an exported shader are built before the value is known, and read it as an argument.
    ///
    /// ```text
    /// kernel(radius)                     kernel, in a call with radius = 2
    ///   for r in -radius..=radius          for r in -2..=2
    /// ```
    #[track_caller]
    pub fn gpu_constant(&mut self, param: impl Into<AnyExpr<'g>>) -> &mut Self {
        self.add(Method::GpuConstant, &[&param.into()])
    }
}
