//! Directives that free a reduction from its order.

use super::{Loop, Schedule};
use crate::ir::{self, CallId, DefinitionRef, Method, Resolver, StageRef};
use crate::lang::func::{Derivation, Shape, Updates};
use crate::lang::{AnyFunc, Reduction, Update};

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
    /// operations where threads could meet. The update must use an operator such as `add`, or a commutative
    /// combiner, and not read its own stage. Floats may then round differently from one run to the next. On integers, only
    /// threads need this. For those, a combiner of a tuple must treat each value apart.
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
    /// operator such as `add`, or a combiner, and not read its own stage. Floats are then rounded in another order.
    /// Unless a combiner is commutative, only the outermost loops can be kept.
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
        let call = self.record(Method::Rfactor, &[&kept]);
        let ([Reduction { stage, update: partial }], loops) = self.made_by(call, [kept.len()]);
        Factored { stage, partial, merge: Update { graph: self.graph, id: DefinitionRef::Merge(call), loops } }
    }

    /// The stages that a call has made, each with its one update, and how many loops its merge has. After a mistake, each has
    /// its `usual` count of loops, and the merge that of the first.
    pub(super) fn made_by<const N: usize>(&self, call: CallId, usual: [usize; N]) -> ([Reduction<'g>; N], usize) {
        // How many loops there are depends on every split and fuse so far.
        let mut program = self.graph.snapshot();
        let stages = program.stages.len();
        let resolver = Resolver::run(&self.written, &mut program, stages);
        let loops = |definition, at: usize| resolver.definition(definition).map_or(usual[at], |(_, loops)| loops.len());
        let part = |at: usize| {
            let id = StageRef::Made(call, at);
            let origin = resolver.stage_id(id).map(|made| resolver.origin(ir::Source::Stage(made, 0)));
            let suffix = resolver.stage_id(id).zip(origin).map_or("", |(made, origin)| {
                &resolver.program.stage(made).name[resolver.program.name_of(origin).len()..]
            });
            let derivation = suffix.split('.').skip(1).fold(Derivation::NONE, Derivation::then);
            let (rank, updates) =
                (loops(DefinitionRef::Of(id, 0), at), Updates::One { loops: loops(DefinitionRef::Of(id, 1), at) });
            let stage = AnyFunc { graph: self.graph, id, shape: Shape { origin, derivation, rank, updates } };
            Reduction { stage, update: stage.updates()[0] }
        };
        (std::array::from_fn(part), loops(DefinitionRef::Merge(call), 0))
    }
}
