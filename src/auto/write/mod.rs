//! Turns the scheduler's choices into the calls that a user would have written.

mod blocks;
mod calls;
mod scans;
mod shared_domains;
mod slanted;
mod steps;
mod sweeps;
mod tasks;

use calls::{Calls, Loops};
use indexmap::IndexSet;

use super::group::{Member, Tiling};
use super::model::{Model, Rule};
use super::place::{Instance, Placed};
use crate::ir::{Arg, Call, DefinitionRef, LoopRef, Map, Method, Set, Source, StageId, StageRef};

pub struct Writer<'a, 'm, T: Tiling> {
    model: &'a Model<'m>,
    placed: &'a Placed<T>,
    calls: Calls,
    /// Of all definitions.
    work: f64,
    /// The instances that have been named so far.
    stages: Map<usize, StageRef>,
    /// If the root of the group that is being written is reduced in parts, its instance and the stage of those.
    partial: Option<(usize, StageRef)>,
    /// The instances with a definition that is to be a kernel of one thread.
    single_threaded: Set<usize>,
    /// The stages whose domains stay loops, since a kernel that has them would be too long.
    rolled: Set<StageId>,
}

impl<'a, 'm, T: Tiling> Writer<'a, 'm, T> {
    pub fn new(model: &'a Model<'m>, placed: &'a Placed<T>) -> Self {
        let (calls, (stages, partial, single_threaded, rolled)) =
            (Calls::new(model.task.signature.location), Default::default());
        let work = placed.groups.iter().flat_map(|group| &group.members).map(|member| member.work.totals.cost).sum();
        Writer { model, placed, calls, work, stages, partial, single_threaded, rolled }
    }

    pub fn into_calls(self) -> Vec<Call> {
        self.calls.into_vec()
    }

    /// Makes the wrapper or the clone, if it is one and this is its first use.
    fn stage(&mut self, instance: usize) -> StageRef {
        if let Some(&known) = self.stages.get(&instance) {
            return known;
        }
        let Instance { stage, ref readers, .. } = self.placed.instances[instance];
        let input = self.model.wrappers.iter().find_map(|(&source, &wrapper)| match source {
            Source::Input(id) if wrapper == stage => Some(Arg::Input(id)),
            _ => None,
        });
        let readers = readers.as_ref().map(|readers| Arg::List(readers.iter().map(|&it| self.as_reader(it)).collect()));
        let original = StageRef::Algorithm(stage);
        let made = match (input, readers) {
            (Some(input), Some(readers)) => StageRef::Made(self.calls.add(Method::In, [input, readers]), 0),
            (Some(input), None) => StageRef::Made(self.calls.add(Method::InAll, [input]), 0),
            (None, Some(readers)) => {
                StageRef::Made(self.calls.add(Method::CloneIn, [Arg::Stage(original), readers]), 0)
            }
            (None, None) => original,
        };
        self.stages.insert(instance, made);
        made
    }

    /// The stage that holds an instance's reads in the group that is being written.
    fn as_reader(&mut self, instance: usize) -> Arg {
        let partial = self.partial.filter(|partial| partial.0 == instance).map(|partial| partial.1);
        Arg::Stage(partial.unwrap_or_else(|| self.stage(instance)))
    }

    fn loops(&mut self, member: &Member<T>) -> Loops {
        let definition = DefinitionRef::Of(self.stage(member.instance), member.definition.index);
        // The loop over a repeated stage's steps stays where it is.
        let first = usize::from(self.model.count_of_steps(member.definition).is_some());
        Loops::over(definition, first..first + member.loops.len())
    }

    /// Says what holds for all definitions of a stage, if this is the first.
    fn declare(&mut self, member: &Member<T>) {
        let (model, id) = (self.model, member.definition.stage);
        if member.definition.index > 0 || matches!(model.stages[&id].rule, Rule::Placed | Rule::AsWritten) {
            return;
        }
        let stage = self.stage(member.instance);
        let is_output = model.task.signature.outputs.contains(&id);
        if self.placed.instances[member.instance].is_at_root && !is_output && !model.given.at_root.contains(&id) {
            self.calls.add(Method::ComputeRoot, [Arg::Stage(stage)]);
        }
        let storage = model.storage[&Source::Stage(id, 0)];
        if let Some(pixels) = storage.pixels {
            // Channels that come first are innermost already.
            if pixels.within > 0 && !model.given.pixels.contains_key(&Source::Stage(id, 0)) {
                self.calls.add(Method::Interleaved, [Arg::Stage(stage), Arg::Number(pixels.channels)]);
            }
            return;
        }
        let rank = model.stages[&id].region.len();
        let order: IndexSet<usize> =
            storage.inside.into_iter().chain([storage.dense]).chain(storage.next).chain(0..rank).collect();
        if !order.iter().is_sorted() && !is_output {
            self.calls
                .on_all(Method::ReorderStorage, order.into_iter().map(|d| LoopRef::Of(DefinitionRef::Of(stage, 0), d)));
        }
    }

    /// The loop over channels, if `interleaved` sees to it.
    fn interleaved_loop(&self, member: &Member<T>) -> Option<usize> {
        let (given, id) = (&self.model.given, member.definition.stage);
        let is_layout_only = given.pixels.contains_key(&Source::Stage(id, 0)) && !given.interleaved.contains(&id);
        let pixels = self.model.storage[&Source::Stage(id, 0)].pixels;
        let is_interleaved = pixels.is_some_and(|pixels| pixels.within > 0) && !is_layout_only;
        member.work.shape.channels.filter(|_| is_interleaved)
    }

    fn can_schedule(&self, member: &Member<T>) -> bool {
        let (model, id) = (self.model, member.definition);
        let is_callers = model.is_left_unwritten(id) && model.task.signature.outputs.contains(&id.stage);
        !is_callers && model.stages[&id.stage].rule != Rule::AsWritten
    }
}
