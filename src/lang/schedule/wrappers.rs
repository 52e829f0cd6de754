//! Directives that give consumers a stage of their own to read.

use std::panic::Location;

use super::source::Handle;
use super::{Schedule, Source};
use crate::ir::{self, Directive, StageId};
use crate::lang::{AnyFunc, AnyInput};

impl<'g> Schedule<'g> {
    /// Halide's `in`: a new stage that copies `source`, and that `consumers` read in its place. Scheduling
    /// it stages a tile of the source close to where it is used. The consumers must read `source` directly.
    ///
    /// ```text
    /// for y, x                      for y                   compute_at(in_(f, [out]), y)
    ///   out = .. f ..                 for x: f.in = f
    ///                                 for x: out = .. f.in ..
    /// ```
    #[track_caller]
    pub fn in_<S: Source<'g>>(&mut self, source: S, consumers: impl IntoIterator<Item: Into<AnyFunc<'g>>>) -> S::Stage {
        let wrapper = wrapper(source.handle());
        S::typed(self.redirect("in_", source.handle(), wrapper, Some(consumers.into_iter().map(Into::into).collect())))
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
        S::typed(self.redirect("in_all", source.handle(), wrapper(source.handle()), None))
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
        let AnyFunc { graph, id } = stage.into();
        let clone = AnyFunc { graph, id: clone_stage(&mut graph.program_mut(), id) };
        S::typed(self.redirect(
            "clone_in",
            stage.handle(),
            clone,
            Some(consumers.into_iter().map(Into::into).collect()),
        ))
    }

    #[track_caller]
    fn redirect(
        &mut self,
        method: &'static str,
        from: Handle<'g>,
        by: AnyFunc<'g>,
        consumers: Option<Vec<AnyFunc<'g>>>,
    ) -> AnyFunc<'g> {
        let graphs: Vec<_> = consumers.iter().flatten().map(|consumer| consumer.graph).chain([from.graph]).collect();
        let consumers = consumers.map(|consumers| consumers.iter().map(|consumer| consumer.id).collect());
        self.push(method, graphs, Directive::Redirect { source: from.source, by: by.id, consumers });
        by
    }
}

#[track_caller]
fn wrapper(handle: Handle<'_>) -> AnyFunc<'_> {
    let graph = handle.graph;
    graph.any_func(&format!("{}.in", handle.name()), handle.rank(), |point| match handle.source {
        ir::Source::Input(id) => vec![AnyInput { graph, id }.at(point)],
        ir::Source::Stage(id, _) => AnyFunc { graph, id }.values_at(point),
    })
}

#[track_caller]
fn clone_stage(program: &mut ir::Program, id: StageId) -> StageId {
    let ir::Stage { name, kind, coords, values, updates, .. } = program.stage(id).clone();
    let clone = program.add_stage(format!("{name}.clone"), Location::caller(), kind, coords, values);
    for update in updates {
        let ir::Update { location, point, operator, values, domain, .. } = program.update(update).clone();
        program.add_update(clone, location, point, (operator, values), domain);
    }
    program.redirect(clone, ir::Source::Stage(id, 0), clone);
    program.stages[id.index()].first_reader.get_or_insert(clone);
    clone
}
