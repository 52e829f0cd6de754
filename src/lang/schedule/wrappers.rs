//! Directives that give consumers a stage of their own to read.

use super::{Schedule, Source};
use crate::ir::Method;
use crate::lang::AnyFunc;
use crate::lang::func::Updates;

impl<'g> Schedule<'g> {
    /// Halide's `in`: a new stage that copies `source`, and that `consumers` read in its place. Scheduling
    /// it stages a tile of the source close to where it is used. The consumers must read `source` directly.
    /// The stage belongs to this schedule, so the algorithm cannot use it.
    ///
    /// ```text
    /// for y, x                      for y                   compute_at(in_(f, [out]), y)
    ///   out = .. f ..                 for x: f.in = f
    ///                                 for x: out = .. f.in ..
    /// ```
    #[track_caller]
    pub fn in_<S: Source<'g>>(&mut self, source: S, consumers: impl IntoIterator<Item: Into<AnyFunc<'g>>>) -> S::Stage {
        let (source, consumers) = (source.handle(), Vec::from_iter(consumers.into_iter().map(Into::into)));
        S::typed(source.stage_from(self.record(Method::In, &[&source, &&consumers[..]]), "in", Updates::None))
    }

    /// As [`in_`](Self::in_), for every consumer.
    ///
    /// ```text
    /// g = .. f ..                   f.in = f
    /// h = .. f ..                   g = .. f.in ..
    ///                               h = .. f.in ..
    /// ```
    #[track_caller]
    pub fn in_all<S: Source<'g>>(&mut self, source: S) -> S::Stage {
        let source = source.handle();
        S::typed(source.stage_from(self.record(Method::InAll, &[&source]), "in", Updates::None))
    }

    /// A new stage with the same definitions as `stage`, that `consumers` read in its place, so that it
    /// can be computed anew for them under a schedule of its own. An unwritten output cannot be cloned.
    ///
    /// ```text
    /// f = ..                        f = ..                  clone_in(f, [h])
    /// g = .. f ..                   g = .. f ..
    /// h = .. f ..                   f.clone = ..
    ///                               h = .. f.clone ..
    /// ```
    #[track_caller]
    pub fn clone_in<S>(&mut self, stage: S, consumers: impl IntoIterator<Item: Into<AnyFunc<'g>>>) -> S::Stage
    where
        S: Source<'g> + Into<AnyFunc<'g>>,
    {
        let (original, consumers): (AnyFunc<'g>, Vec<_>) =
            (stage.into(), consumers.into_iter().map(Into::into).collect());
        let call = self.record(Method::CloneIn, &[&original, &&consumers[..]]);
        S::typed(stage.handle().stage_from(call, "clone", original.shape.updates))
    }
}
