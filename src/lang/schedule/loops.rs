//! Directives that reshape the loops of one definition.

use super::{Loop, Schedule};
use crate::ir::{LoopDirective, LoopKind, Partitioning, Tail};

/// The loops that [`Schedule::tile`] makes, in the order of its arguments.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Tile<'g, const N: usize> {
    /// Over the tiles.
    pub outer: [Loop<'g>; N],
    /// Within a tile.
    pub inner: [Loop<'g>; N],
}

impl<'g> Schedule<'g> {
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
        self.push_loops(
            "fuse",
            &[inner, outer],
            LoopDirective::Fuse { inner: inner.id, outer: outer.id, fused: fused.id },
        );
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
    /// In a GPU kernel the arithmetic is unrolled, and neighbouring elements are loaded and stored up to 16 bytes at once.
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
        self.push_loops("parallel", &[target], LoopDirective::Mark(target.id, LoopKind::Parallel))
    }

    /// Chooses what happens at the end of the split that made `outer`, which may be the handle that
    /// [`vectorize`](Self::vectorize) or [`unroll`](Self::unroll) was given. By default a vector is
    /// shifted inwards where that is safe, and anything else is guarded.
    ///
    /// ```text
    /// for x.outer                     for x.outer             tail(x.outer, Tail::RoundUp)
    ///   for x.inner in 0..8             for x.inner in 0..8
    ///     if x < extent: f = ..           f = ..
    /// ```
    #[track_caller]
    pub fn tail(&mut self, outer: Loop<'g>, tail: Tail) -> &mut Self {
        self.push_loops("tail", &[outer], LoopDirective::Tail(outer.id, tail))
    }

    /// Keeps one body for a loop, where the compiler would give its interior a second one that is free
    /// of boundary conditions and tails. The code is smaller and slower.
    ///
    /// ```text
    /// for x in the edges: in[clamp(x)]        for x: in[clamp(x)]
    /// for x in the interior: in[x]
    /// ```
    #[track_caller]
    pub fn never_partition(&mut self, target: Loop<'g>) -> &mut Self {
        self.push_loops("never_partition", &[target], LoopDirective::Partition(target.id, Partitioning::Never))
    }

    /// Gives a loop's interior a body of its own, even if no innermost loop gains by that.
    ///
    /// ```text
    /// for y                   for y in the edges
    ///   row = clamp(y)          row = clamp(y)
    ///                         for y in the interior
    ///                           row = y
    /// ```
    #[track_caller]
    pub fn always_partition(&mut self, target: Loop<'g>) -> &mut Self {
        self.push_loops("always_partition", &[target], LoopDirective::Partition(target.id, Partitioning::Always))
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
        self.push_loops(
            method,
            &[whole],
            LoopDirective::Split { whole: whole.id, outer: outer.id, inner: inner.id, factor },
        );
        (outer, inner)
    }

    #[track_caller]
    pub(super) fn tile_named<const N: usize>(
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
        self.push_loops(
            method,
            &[target],
            LoopDirective::Split { whole: target.id, outer: target.id, inner: inner.id, factor },
        );
        self.push_loops(method, &[target], LoopDirective::Mark(inner.id, kind))
    }

    #[track_caller]
    fn reorder_for(&mut self, method: &'static str, loops: &[Loop<'g>]) -> &mut Self {
        self.push_loops(method, loops, LoopDirective::Reorder(loops.iter().map(|each| each.id).collect()))
    }
}

fn derived<'g>(from: Loop<'g>, suffix: &str) -> Loop<'g> {
    let program = &mut *from.graph.program_mut();
    let name = program.loop_name(from.id).clone();
    Loop { graph: from.graph, id: program.new_loop(name.definition, format!("{}.{suffix}", name.name)) }
}
