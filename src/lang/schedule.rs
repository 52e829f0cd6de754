//! Schedules: where and when each stage is computed.

use std::fmt;
use std::panic::Location;

use super::{AnyFunc, Graph, Idx, IntoExpr};
use crate::ir::{Directive, Level, LoopId, LoopKind, Step};

/// One loop of one stage. It comes from [`Func::loops`](super::Func::loops) or from a directive.
#[derive(Clone, Copy)]
pub struct Loop<'g> {
    pub(super) graph: &'g Graph,
    pub(super) id: LoopId,
}

impl fmt::Debug for Loop<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let program = self.graph.program();
        let name = program.loop_name(self.id);
        write!(f, "Loop({}.{})", program.stage(name.stage).name, name.name)
    }
}

/// The loops that [`Schedule::tile`] makes, in the order of its arguments.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Tile<'g, const N: usize> {
    /// Over the tiles.
    pub outer: [Loop<'g>; N],
    /// Within a tile.
    pub inner: [Loop<'g>; N],
}

/// The loops that [`Schedule::gpu_tile`] makes, in the order of its arguments.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct GpuTile<'g, const N: usize> {
    /// Over the blocks of the grid.
    pub blocks: [Loop<'g>; N],
    /// Over the threads of a block.
    pub threads: [Loop<'g>; N],
}

/// Says where and when the stages of a [`Graph`] are computed. It never changes what they compute.
///
/// A stage that no directive places is inlined into its consumers. Outputs are computed at the root.
/// Every directive accepts every extent, whether or not a factor divides it.
#[derive(Clone, Debug)]
pub struct Schedule<'g> {
    pub(crate) graph: &'g Graph,
    pub(crate) steps: Vec<Step>,
}

impl<'g> Schedule<'g> {
    pub(super) fn new(graph: &'g Graph) -> Self {
        Schedule { graph, steps: Vec::new() }
    }

    /// Replaces a loop by an outer and an inner one, and returns them in that order.
    ///
    /// ```text
    /// for x             for x.outer
    ///                     for x.inner in 0..factor
    /// ```
    #[track_caller]
    pub fn split(&mut self, whole: Loop<'g>, factor: u32) -> (Loop<'g>, Loop<'g>) {
        self.split_named("split", whole, factor, ["outer", "inner"])
    }

    /// Splits each loop, and puts all the inner parts inside all the outer ones.
    ///
    /// ```text
    /// for y             for y.outer
    ///   for x             for x.outer
    ///                       for y.inner
    ///                         for x.inner
    /// ```
    #[track_caller]
    pub fn tile<const N: usize>(&mut self, loops: [Loop<'g>; N], sizes: [u32; N]) -> Tile<'g, N> {
        self.tile_named("tile", loops, sizes, ["outer", "inner"])
    }

    /// Joins a loop and the one around it into one, which gives a parallel loop more tasks.
    ///
    /// ```text
    /// for y             for x.y
    ///   for x
    /// ```
    #[track_caller]
    pub fn fuse(&mut self, inner: Loop<'g>, outer: Loop<'g>) -> Loop<'g> {
        let outer_name = outer.graph.program().loop_name(outer.id).name.clone();
        let fused = derived(inner, &outer_name);
        self.push("fuse", &[inner, outer], Directive::Fuse { inner: inner.id, outer: outer.id, fused: fused.id });
        fused
    }

    /// Puts loops of one stage in this order, innermost first. Loops not listed keep their places.
    ///
    /// ```text
    /// for y             for x         reorder([y, x])
    ///   for x             for y
    /// ```
    #[track_caller]
    pub fn reorder(&mut self, innermost_first: impl AsRef<[Loop<'g>]>) -> &mut Self {
        self.reorder_for("reorder", innermost_first.as_ref())
    }

    /// Computes `lanes` iterations at once, in vectors. The handle then names the loop over vectors.
    ///
    /// ```text
    /// for x             for x
    ///                     vectorized x.lanes in 0..lanes
    /// ```
    #[track_caller]
    pub fn vectorize(&mut self, target: Loop<'g>, lanes: u32) -> &mut Self {
        self.peel("vectorize", target, lanes, "lanes", LoopKind::Vector)
    }

    /// Writes out `copies` iterations in a row. The handle then names the loop over those groups, which
    /// disappears if the loop is known to have just `copies` iterations.
    ///
    /// ```text
    /// for x             for x
    ///                     unrolled x.copies in 0..copies
    /// ```
    #[track_caller]
    pub fn unroll(&mut self, target: Loop<'g>, copies: u32) -> &mut Self {
        self.peel("unroll", target, copies, "copies", LoopKind::Unrolled)
    }

    /// Hands a loop's iterations to the context's threads.
    ///
    /// ```text
    /// for y             parallel y
    /// ```
    #[track_caller]
    pub fn parallel(&mut self, target: Loop<'g>) -> &mut Self {
        self.push("parallel", &[target], Directive::Mark(target.id, LoopKind::Parallel))
    }

    /// Computes all that is needed of a stage once, before its consumers.
    ///
    /// ```text
    /// for y             for y
    ///   for x             for x
    ///     out = ..          stage = ..
    ///                   for y
    ///                     for x
    ///                       out = ..
    /// ```
    #[track_caller]
    pub fn compute_root(&mut self, stage: impl Into<AnyFunc<'g>>) -> &mut Self {
        let stage = stage.into();
        self.push_for_stage("compute_root", stage, &[], Directive::ComputeAt(stage.id, Level::Root))
    }

    /// Computes, in each iteration of a consumer's loop, what that iteration needs of a stage. The loop
    /// must enclose every use of the stage.
    ///
    /// ```text
    /// for y             for y                 compute_at(stage, y)
    ///   for x             for y, x
    ///     out = ..          stage = ..
    ///                     for x
    ///                       out = ..
    /// ```
    #[track_caller]
    pub fn compute_at(&mut self, stage: impl Into<AnyFunc<'g>>, level: Loop<'g>) -> &mut Self {
        let stage = stage.into();
        self.push_for_stage("compute_at", stage, &[level], Directive::ComputeAt(stage.id, Level::Inside(level.id)))
    }

    /// Fixes the range over which one of a stage's dimensions is computed, so that the compiler knows
    /// it. The pipeline checks on entry that this covers what is needed, and for an output, that it is
    /// exactly the buffer's range.
    ///
    /// ```text
    /// for c in min..max       for c in 0..3       bound(c, 0, 3)
    /// ```
    #[track_caller]
    pub fn bound(
        &mut self,
        dimension: Loop<'g>,
        min: impl IntoExpr<'g, Idx>,
        extent: impl IntoExpr<'g, Idx>,
    ) -> &mut Self {
        let min = self.graph.own(min.into_expr(self.graph).into());
        let extent = self.graph.own(extent.into_expr(self.graph).into());
        self.push("bound", &[dimension], Directive::Bound { dimension: dimension.id, min, extent })
    }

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

    #[track_caller]
    fn split_named(
        &mut self,
        method: &'static str,
        whole: Loop<'g>,
        factor: u32,
        names: [&str; 2],
    ) -> (Loop<'g>, Loop<'g>) {
        let [outer, inner] = names.map(|name| derived(whole, name));
        self.push(method, &[whole], Directive::Split { whole: whole.id, outer: outer.id, inner: inner.id, factor });
        (outer, inner)
    }

    #[track_caller]
    fn tile_named<const N: usize>(
        &mut self,
        method: &'static str,
        loops: [Loop<'g>; N],
        sizes: [u32; N],
        names: [&str; 2],
    ) -> Tile<'g, N> {
        let (mut outer, mut inner) = (loops, loops);
        for d in 0..N {
            (outer[d], inner[d]) = self.split_named(method, loops[d], sizes[d], names);
        }
        self.reorder_for(method, &[inner, outer].concat());
        Tile { outer, inner }
    }

    /// Splits off an inner loop of the given kind that has no handle.
    #[track_caller]
    fn peel(&mut self, method: &'static str, target: Loop<'g>, factor: u32, name: &str, kind: LoopKind) -> &mut Self {
        let inner = derived(target, name);
        self.push(method, &[target], Directive::Split { whole: target.id, outer: target.id, inner: inner.id, factor });
        self.push(method, &[target], Directive::Mark(inner.id, kind))
    }

    #[track_caller]
    fn reorder_for(&mut self, method: &'static str, loops: &[Loop<'g>]) -> &mut Self {
        self.push(method, loops, Directive::Reorder(loops.iter().map(|each| each.id).collect()))
    }

    #[track_caller]
    fn mark_axes(&mut self, method: &'static str, loops: &[Loop<'g>], kind: fn(u8) -> LoopKind) -> &mut Self {
        for (axis, &target) in loops.iter().enumerate() {
            self.push(method, &[target], Directive::Mark(target.id, kind(axis.try_into().unwrap_or(u8::MAX))));
        }
        self
    }

    #[track_caller]
    fn push_for_stage(
        &mut self,
        method: &'static str,
        stage: AnyFunc<'g>,
        loops: &[Loop<'g>],
        directive: Directive,
    ) -> &mut Self {
        if self.graph.owns(stage.graph) { self.push(method, loops, directive) } else { self }
    }

    /// Records a directive about `loops`, unless one is from another graph.
    #[track_caller]
    fn push(&mut self, method: &'static str, loops: &[Loop<'g>], directive: Directive) -> &mut Self {
        for each in loops {
            if !self.graph.owns(each.graph) {
                return self;
            }
        }
        self.steps.push(Step { directive, method, location: Location::caller() });
        self
    }
}

fn derived<'g>(from: Loop<'g>, suffix: &str) -> Loop<'g> {
    let program = &mut *from.graph.program_mut();
    let name = program.loop_name(from.id).clone();
    Loop { graph: from.graph, id: program.new_loop(name.stage, format!("{}.{suffix}", name.name)) }
}
