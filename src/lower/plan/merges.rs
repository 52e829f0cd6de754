//! Checks `compute_with`, which gives definitions of different stages the same outer loops.

use indexmap::IndexMap;

use super::Plan;
use super::requests::Requests;
use crate::ir::loops::describe;
use crate::ir::{
    DefinitionId, Diagnosed, Diagnostic, Directive, Location, LoopId, LoopKind, Map, Program, Signature, StageId, Step,
    counted, unless_mistaken,
};

#[derive(Clone, Copy, Debug)]
pub struct Merge {
    pub leader: DefinitionId,
    /// How many loops are shared, from the outermost.
    pub loops: usize,
    pub location: Location,
}

pub type Merges = IndexMap<DefinitionId, Merge>;

pub(super) fn resolve(program: &Program, requests: &Requests) -> Diagnosed<Merges> {
    let (mut merges, mut mistakes) = (Merges::new(), Vec::new());
    for step in &requests.deferred {
        if let Directive::ComputeWith { follower, leader } = step.directive {
            mistakes.extend(add(program, requests, &mut merges, [follower, leader], step).err());
        }
    }
    unless_mistaken(merges, mistakes)
}

fn add(
    program: &Program,
    requests: &Requests,
    merges: &mut Merges,
    ids: [LoopId; 2],
    step: &Step,
) -> Result<(), Diagnostic> {
    let [follower, leader] = ids.map(|id| program.loop_name(id).definition);
    let nests = [follower, leader].map(|id| &requests.stages[&id.stage].nests[id.index]);
    let depths = [nests[0].depth_of(program, ids[0], step)?, nests[1].depth_of(program, ids[1], step)?];
    let refuse = |reason: String, remedy: &str| {
        let [follower, leader] = ids.map(|id| program.describe_loop(id));
        step.refuse(format!("{follower} cannot be computed with {leader}: {reason}"), remedy)
    };
    if depths[0] != depths[1] {
        let reason =
            format!("one lies inside {} of its own and the other inside {}", counted(depths[0], "loop"), depths[1]);
        return refuse(reason, "split or fuse until both have the same loops around them");
    }
    for (mine, theirs) in nests[0].loops().zip(nests[1].loops()).take(depths[0] + 1) {
        if mine.kind != theirs.kind || mine.kind.is_gpu() || mine.kind == LoopKind::Vector {
            let (a, b) = (describe(mine.kind), describe(theirs.kind));
            let reason = format!("the one's `{}` is {a} and the other's `{}` is {b}", mine.name, theirs.name);
            return refuse(reason, "make each pair of merged loops both serial, both parallel or both unrolled");
        }
    }
    let conflicts = |(other, merge): (&DefinitionId, &Merge)| {
        let same_order = || other.index.cmp(&follower.index) == merge.leader.index.cmp(&leader.index);
        other.stage == leader.stage
            || merge.leader.stage == follower.stage
            || other.stage == follower.stage
                && (merge.leader.stage != leader.stage || *other == follower || !same_order())
    };
    if let Some((_, merge)) = merges.iter().find(|&entry| conflicts(entry)) {
        let remedy = "let one stage lead, and pair each follower's definitions with the leader's in order";
        return refuse(format!("it conflicts with the `compute_with` at {}", merge.location), remedy);
    }
    if follower.stage == leader.stage {
        return refuse("they belong to one stage".into(), "merge loops of stages that do not depend on each other");
    }
    merges.insert(follower, Merge { leader, loops: depths[0] + 1, location: step.location });
    Ok(())
}

/// An order of all stages, producers first, in which followers come just before their leader.
pub(super) fn reorder(program: &Program, signature: &Signature, merges: &Merges) -> Diagnosed<Vec<StageId>> {
    let mut leaders = Map::default();
    let mut order = Vec::new();
    // One at a time, to know which to blame.
    for (follower, merge) in merges {
        leaders.insert(follower.stage, merge.leader.stage);
        order = program.stage_order(&signature.outputs, &leaders).ok_or_else(|| {
            let [follower, leader] = [*follower, merge.leader].map(|id| program.describe(id));
            let cause = format!("{follower} cannot be computed with {leader}: one needs the other to be finished");
            vec![Diagnostic::new(merge.location, cause, "use `compute_at` for a producer and its consumer")]
        })?;
    }
    Ok(order)
}

pub(super) fn check_sites(program: &Program, plan: &Plan) -> Vec<Diagnostic> {
    let apart =
        plan.merges.iter().filter(|(id, merge)| plan.stage(id.stage).site != plan.stage(merge.leader.stage).site);
    let mistake = |(&follower, merge): (&DefinitionId, &Merge)| {
        let [follower, leader] = [follower, merge.leader].map(|id| program.describe(id));
        let cause = format!("{follower} cannot be computed with {leader}: they are computed at different places");
        Diagnostic::new(merge.location, cause, "give both the same `compute_at` or `compute_root`")
    };
    apart.map(mistake).collect()
}
