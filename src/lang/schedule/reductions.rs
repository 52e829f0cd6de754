//! Directives that free a reduction from its order.

use super::{Loop, Schedule};
use crate::ir::{self, DefinitionRef, Method, Resolver, StageRef};
use crate::lang::func::{Derivation, Shape, Updates};
use crate::lang::{AnyFunc, Update};

/// What [`Schedule::rfactor`] makes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Factored<'g> {
    /// The partial results. It has the dimensions of the reduction's stage, then one for each kept loop.
    pub stage: AnyFunc<'g>,
    /// The update that fills `stage`. Its loops are the reduction loops that were not kept, then the
    /// coordinates that the reduction used, then one for each kept loop.
    pub partial: Update<'g>,
    /// The update that takes the reduction's place. Its loops are the kept ones, then the stage's coordinates.
    pub merge: Update<'g>,
}

impl<'g> Schedule<'g> {
    /// Lets the loops over an update's domain be reordered, vectorized and run in parallel, with atomic
    /// operations where threads could meet. The update must use an operator such as `add`, and not read
    /// its own stage. Floats may then round differently from one run to the next. On integers, only
    /// threads need this. On a GPU the stage must hold `i32`, `u32` or `f32`.
    ///
    /// ```text
    /// for r                         parallel r              atomic(update).parallel(r)
    ///   bins[in[r]] += 1              atomic bins[in[r]] += 1
    /// ```
    #[track_caller]
    pub fn atomic(&mut self, update: Update<'g>) -> &mut Self {
        self.add(Method::Atomic, &[&update])
    }

    /// Splits a reduction in two: partial results, one for each iteration of the `kept` loops, which can
    /// be computed in parallel or in vectors; and an update that merges them. The update must use an
    /// operator such as `add`, and not read its own stage. Floats are then rounded in another order.
    ///
    /// The kept loops run over the update's domain, and may come from splits and fuses. Give those loops
    /// no other directive beforehand.
    ///
    /// ```text
    /// for r.y                       for u                   rfactor([r.y])
    ///   for r.x                       for r.x
    ///     total += in(r.x, r.y)         partial(u) += in(r.x, u)
    ///                               for r.y
    ///                                 total += partial(r.y)
    /// ```
    #[track_caller]
    pub fn rfactor<const N: usize>(&mut self, kept: [Loop<'g>; N]) -> Factored<'g> {
        const { assert!(N > 0, "`rfactor` keeps at least one loop") };
        self.any_rfactor(&kept)
    }

    /// [`rfactor`](Self::rfactor), for any number of loops.
    #[track_caller]
    pub fn any_rfactor(&mut self, kept: &[Loop<'g>]) -> Factored<'g> {
        let (graph, call) = (self.graph, self.record(Method::Rfactor, &[&kept]));
        let (id, merge) = (StageRef::Made(call), DefinitionRef::Merge(call));
        // How many loops there are depends on every split and fuse so far.
        let mut program = graph.snapshot();
        let stages = program.stages.len();
        let resolver = Resolver::run(&self.written, &mut program, stages);
        let loops = |definition| resolver.definition(definition).map_or(kept.len(), |(_, loops)| loops.len());
        let origin = resolver.stage_id(id).map(|made| resolver.origin(ir::Source::Stage(made, 0)));
        let suffix = resolver
            .stage_id(id)
            .zip(origin)
            .map_or("", |(made, origin)| &resolver.program.stage(made).name[resolver.program.name_of(origin).len()..]);
        let derivation = suffix.split('.').skip(1).fold(Derivation::NONE, Derivation::then);
        let updates = Updates::One { loops: loops(DefinitionRef::Of(id, 1)) };
        let stage =
            AnyFunc { graph, id, shape: Shape { origin, derivation, rank: loops(DefinitionRef::Of(id, 0)), updates } };
        Factored { stage, partial: stage.updates()[0], merge: Update { graph, id: merge, loops: loops(merge) } }
    }
}
