//! Directives that reshape the loops of one definition.

use std::array::from_fn;

use super::{Loop, Schedule};
use crate::ir::{CallId, LoopRef, Method, Tail};
use crate::lang::{AnyExpr, Idx, IntoExpr};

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
        let call = self.record(Method::Split, &[&whole, &factor]);
        (self.made_loop(call, 0), self.made_loop(call, 1))
    }

    /// As [`split`](Self::split), by a size that depends on parameters and on the shapes of inputs. One below 1 counts as 1.
    /// Its tail is always guarded.
    #[track_caller]
    pub fn split_by(&mut self, whole: Loop<'g>, size: impl IntoExpr<'g, Idx>) -> (Loop<'g>, Loop<'g>) {
        let call = self.record(Method::SplitBy, &[&whole, &AnyExpr::from(size.into_expr(self.graph))]);
        (self.made_loop(call, 0), self.made_loop(call, 1))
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
        let (outer, inner) = self.any_tile(&loops, &sizes);
        Tile { outer: from_fn(|d| outer[d]), inner: from_fn(|d| inner[d]) }
    }

    /// [`tile`](Self::tile), for any number of loops. Returns the outer ones and the inner ones.
    #[track_caller]
    pub fn any_tile(&mut self, loops: &[Loop<'g>], sizes: &[u32]) -> (Vec<Loop<'g>>, Vec<Loop<'g>>) {
        self.tile_by(Method::Tile, loops, sizes)
    }

    /// Joins a loop and the one around it into one, which gives a parallel loop more tasks.
    ///
    /// ```text
    /// for y             for x.y
    ///   for x
    /// ```
    #[track_caller]
    pub fn fuse(&mut self, inner: Loop<'g>, outer: Loop<'g>) -> Loop<'g> {
        let call = self.record(Method::Fuse, &[&inner, &outer]);
        self.made_loop(call, 0)
    }

    /// Runs two loops along their diagonals. The first that it returns is over the waves, on each of which
    /// `inner + factor * outer` is the same. The second is over the points of a wave.
    ///
    /// Where each point reads the ones to its left and above, those of a wave are independent, so they can be
    /// vectorized. Skew the outer loops of a [`tile`](Self::tile) to run its tiles in parallel. A read one row up and
    /// `n` to the right needs a factor of `n + 1`.
    ///
    /// Split the waves, and move the second loop between their parts, for tiles with a slanted side. Those can take a
    /// stencil through many [steps](crate::Domain::repeat) while it is in the cache.
    ///
    /// ```text
    /// for y             for x.wave                    skew(x, y, 1)
    ///   for x             for y.step, where x = x.wave - y
    /// ```
    #[track_caller]
    pub fn skew(&mut self, inner: Loop<'g>, outer: Loop<'g>, factor: u32) -> (Loop<'g>, Loop<'g>) {
        let call = self.record(Method::Skew, &[&inner, &outer, &factor]);
        (self.made_loop(call, 0), self.made_loop(call, 1))
    }

    /// Puts loops of one stage in this order, innermost first. Loops not listed keep their places.
    ///
    /// ```text
    /// for y             for x         reorder([y, x])
    ///   for x             for y
    /// ```
    #[track_caller]
    pub fn reorder(&mut self, innermost_first: impl AsRef<[Loop<'g>]>) -> &mut Self {
        self.add(Method::Reorder, &[&innermost_first.as_ref()])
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
        self.add(Method::Vectorize, &[&target, &lanes])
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
        self.add(Method::Unroll, &[&target, &copies])
    }

    /// Hands a loop's iterations to the context's threads.
    ///
    /// ```text
    /// for y             parallel y
    /// ```
    #[track_caller]
    pub fn parallel(&mut self, target: Loop<'g>) -> &mut Self {
        self.add(Method::Parallel, &[&target])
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
        self.add(Method::Tail, &[&outer, &tail])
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
        self.add(Method::NeverPartition, &[&target])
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
        self.add(Method::AlwaysPartition, &[&target])
    }

    #[track_caller]
    pub(super) fn tile_by(
        &mut self,
        method: Method,
        loops: &[Loop<'g>],
        sizes: &[u32],
    ) -> (Vec<Loop<'g>>, Vec<Loop<'g>>) {
        let (call, rank) = (self.record(method, &[&loops, &sizes]), loops.len());
        (0..rank).map(|d| (self.made_loop(call, d), self.made_loop(call, rank + d))).unzip()
    }

    fn made_loop(&self, call: CallId, position: usize) -> Loop<'g> {
        Loop::new(self.graph, LoopRef::Made(call, position))
    }
}
