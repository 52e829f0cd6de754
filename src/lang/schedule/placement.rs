//! Directives that say where a stage is computed and stored, and over which region.

use super::{Loop, Schedule};
use crate::ir::Method;
use crate::lang::{AnyExpr, AnyFunc, Idx, IntoExpr};

impl<'g> Schedule<'g> {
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
        self.add(Method::ComputeRoot, &[&stage.into()])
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
        self.add(Method::ComputeAt, &[&stage.into(), &level])
    }

    /// Keeps a stage's values for the whole of one iteration of `level`, a loop around the one where it is
    /// computed. Each inner iteration then computes only what the one before did not: a sliding window.
    /// If the window's size is known, the storage is folded into a ring that holds it. No loop between
    /// the two may be parallel. If no iteration can use the values of the one before, there is a warning.
    ///
    /// ```text
    /// for strip                     for strip                     store_at(stage, strip)
    ///   for row                       store stage[width, 3], folded
    ///     store stage[width, 3]       for row
    ///     compute 3 rows                compute 1 row (3 at first)
    ///     out = ..                      out = ..
    /// ```
    #[track_caller]
    pub fn store_at(&mut self, stage: impl Into<AnyFunc<'g>>, level: Loop<'g>) -> &mut Self {
        self.add(Method::StoreAt, &[&stage.into(), &level])
    }

    /// As [`store_at`](Self::store_at), outside all loops.
    ///
    /// ```text
    /// for y                         store stage[width, 3], folded
    ///   store stage[width, 3]       for y
    ///   compute 3 rows                compute 1 row (3 at first)
    ///   out = ..                      out = ..
    /// ```
    #[track_caller]
    pub fn store_root(&mut self, stage: impl Into<AnyFunc<'g>>) -> &mut Self {
        self.add(Method::StoreRoot, &[&stage.into()])
    }

    /// Allocates a stage's memory once in each iteration of `level`, and uses it again wherever the stage
    /// is stored within. Unlike [`store_at`](Self::store_at), it keeps no values.
    ///
    /// ```text
    /// for y                         for y                 hoist_storage(stage, y)
    ///   for x                         allocate stage
    ///     allocate stage              for x
    ///     compute stage                 compute stage
    /// ```
    #[track_caller]
    pub fn hoist_storage(&mut self, stage: impl Into<AnyFunc<'g>>, level: Loop<'g>) -> &mut Self {
        self.add(Method::HoistStorage, &[&stage.into(), &level])
    }

    /// As [`hoist_storage`](Self::hoist_storage), outside all loops.
    ///
    /// ```text
    /// for y                         allocate stage
    ///   allocate stage              for y
    ///   compute stage                 compute stage
    /// ```
    #[track_caller]
    pub fn hoist_storage_root(&mut self, stage: impl Into<AnyFunc<'g>>) -> &mut Self {
        self.add(Method::HoistStorageRoot, &[&stage.into()])
    }

    /// Merges the loops of two definitions, from the outermost down to these two, so that they share
    /// what they read. Their stages must be computed at one place, and neither may depend on the other.
    /// Several definitions may follow one leader, which may follow another. A stage that both use can be computed at a
    /// merged loop, and slide along it. Merged loops over GPU blocks make one kernel.
    ///
    /// Two consecutive definitions of one stage can be merged along coordinates in which both are pure.
    ///
    /// ```text
    /// for f.y                       for f.y, g.y          compute_with(g.y, f.y)
    ///   for f.x: f = ..               for f.x: f = ..
    /// for g.y                         for g.x: g = ..
    ///   for g.x: g = ..
    /// ```
    #[track_caller]
    pub fn compute_with(&mut self, follower: Loop<'g>, leader: Loop<'g>) -> &mut Self {
        self.add(Method::ComputeWith, &[&follower, &leader])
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
        let [min, extent] = [min.into_expr(self.graph), extent.into_expr(self.graph)].map(AnyExpr::from);
        self.add(Method::Bound, &[&dimension, &min, &extent])
    }

    /// Widens what is computed of a dimension, so that it starts at `remainder` past a multiple of
    /// `modulus` and its extent is a multiple of `modulus`. An output's buffer must already be so.
    ///
    /// ```text
    /// for x in 5..11                for x in 4..12        align_bounds(x, 4, 0)
    /// ```
    #[track_caller]
    pub fn align_bounds(&mut self, dimension: Loop<'g>, modulus: u32, remainder: u32) -> &mut Self {
        self.add(Method::AlignBounds, &[&dimension, &modulus, &remainder])
    }
}
