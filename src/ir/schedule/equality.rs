//! Schedules are equal if they have the same calls and mistakes. Where a call was written, and its id, do not count.

use std::hash::{Hash, Hasher};

use super::{Arg, CallId, DefinitionRef, LoopRef, Method, Schedule, StageRef};
use crate::ir::Map;

impl Schedule {
    /// Each call's method and arguments, with ids that depend only on the position of the call that they name.
    fn renumbered(&self) -> Vec<(Method, Arg)> {
        // Counting down keeps them apart from the id of a call in another schedule.
        let ids = self.calls.iter().zip((0..=u64::MAX).rev()).map(|(call, id)| (call.id, CallId(id))).collect();
        let renumbered = |args: &[Arg]| {
            let mut list = Arg::List(args.into());
            renumber(&mut list, &ids);
            list
        };
        self.calls.iter().map(|call| (call.method, renumbered(&call.args))).collect()
    }
}

fn renumber(arg: &mut Arg, ids: &Map<CallId, CallId>) {
    match arg {
        Arg::Stage(StageRef::Made(call, _))
        | Arg::Loop(LoopRef::Made(call, _))
        | Arg::Update(DefinitionRef::Of(StageRef::Made(call, _), _) | DefinitionRef::Merge(call))
        | Arg::Loop(LoopRef::Of(DefinitionRef::Of(StageRef::Made(call, _), _) | DefinitionRef::Merge(call), _)) => {
            *call = ids.get(call).copied().unwrap_or(*call)
        }
        Arg::List(items) => items.iter_mut().for_each(|item| renumber(item, ids)),
        _ => {}
    }
}

impl PartialEq for Schedule {
    fn eq(&self, other: &Schedule) -> bool {
        self.mistakes == other.mistakes && self.renumbered() == other.renumbered()
    }
}

impl Eq for Schedule {}

impl Hash for Schedule {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.renumbered().hash(state);
    }
}
