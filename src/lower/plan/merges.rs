//! Checks `compute_with`, which gives definitions the same outer loops.
//!
//! A leader may follow another in turn, so the definitions that share their outermost loop form a tree. The stages that have a
//! definition in one tree are a group, which is computed together.

use indexmap::IndexMap;

use super::Plan;
use super::requests::Requests;
use crate::ir::loops::{Axes, Nest, describe};
use crate::ir::{
    DefinitionId, Diagnosed, Diagnostic, Directive, Interval, Location, LoopId, LoopKind, Map, Program, Signature,
    StageId, Step, counted, unless_mistaken,
};

#[derive(Clone, Copy, Debug)]
pub struct Merge {
    pub leader: DefinitionId,
    /// How many loops are shared, from the outermost.
    pub loops: usize,
    pub location: Location,
}

#[derive(Clone, Debug, Default)]
pub struct Merges {
    /// By follower.
    pub all: IndexMap<DefinitionId, Merge>,
    /// For each stage of a group but one, that one.
    groups: Map<StageId, StageId>,
}

impl Merges {
    /// The definition whose name a loop goes by.
    pub fn owner(&self, mut definition: DefinitionId, depth: usize) -> DefinitionId {
        while let Some(merge) = self.all.get(&definition).filter(|merge| depth < merge.loops) {
            definition = merge.leader;
        }
        definition
    }

    pub fn group_of(&self, id: StageId) -> StageId {
        self.groups.get(&id).copied().unwrap_or(id)
    }

    /// The trees of definitions of a group's `stages`, in an order that keeps each stage's own. `None` if there is none.
    pub fn turns(&self, program: &Program, stages: &[StageId]) -> Option<Vec<Vec<DefinitionId>>> {
        let (mut left, mut turns) =
            (Vec::from_iter(stages.iter().flat_map(|&id| program.definitions_of(id))), Vec::new());
        while !left.is_empty() {
            let is_ready = |&root: &DefinitionId| {
                let mut tree = left.iter().filter(|&&each| self.owner(each, 0) == root);
                tree.all(|member| {
                    left.iter().all(|it| it.stage != member.stage || it >= member || self.owner(*it, 0) == root)
                })
            };
            let root = left.iter().map(|&each| self.owner(each, 0)).find(is_ready)?;
            turns.push(left.extract_if(.., |each| self.owner(*each, 0) == root).collect());
        }
        Some(turns)
    }

    fn insert(&mut self, follower: DefinitionId, merge: Merge) {
        let [joining, joined] = [follower, merge.leader].map(|id| self.group_of(id.stage));
        self.all.insert(follower, merge);
        if joining != joined {
            self.groups.values_mut().filter(|group| **group == joining).for_each(|group| *group = joined);
            self.groups.insert(joining, joined);
        }
    }
}

/// Also gives an order of all stages, producers first, in which those of a group are adjacent.
pub(super) fn resolve(
    program: &mut Program,
    signature: &Signature,
    requests: &Requests,
    mut order: Vec<StageId>,
) -> Diagnosed<(Merges, Vec<StageId>)> {
    let (mut merges, mut mistakes) = (Merges::default(), Vec::new());
    for step in &requests.deferred {
        let Directive::ComputeWith { follower, leader } = step.directive else { continue };
        // One at a time, to know which to blame.
        let grown = with_merge(program, requests, &merges, [follower, leader], step).and_then(|grown| {
            let Some(order) = program.stage_order(&signature.outputs, &grown.groups) else {
                let [follower, leader] =
                    [follower, leader].map(|id| program.describe(program.loop_name(id).definition));
                let cause = format!("{follower} cannot be computed with {leader}: one needs the other to be finished");
                return step.refuse(cause, "use `compute_at` for a producer and its consumer");
            };
            Ok((grown, order))
        });
        match grown {
            Ok(grown) => (merges, order) = grown,
            Err(mistake) => mistakes.push(mistake),
        }
    }
    unless_mistaken((merges, order), mistakes)
}

fn with_merge(
    program: &mut Program,
    requests: &Requests,
    merges: &Merges,
    ids: [LoopId; 2],
    step: &Step,
) -> Result<Merges, Diagnostic> {
    let [follower, leader] = ids.map(|id| program.loop_name(id).definition);
    let nests = [follower, leader].map(|id| &requests.stages[&id.stage].nests[id.index]);
    let depths = [nests[0].depth_of(program, ids[0], step)?, nests[1].depth_of(program, ids[1], step)?];
    let [mine, theirs] = ids.map(|id| program.describe_loop(id));
    let refuse = |reason: String, remedy: &str| {
        step.refuse(format!("{mine} cannot be computed with {theirs}: {reason}"), remedy)
    };
    if depths[0] != depths[1] {
        let reason =
            format!("one lies inside {} of its own and the other inside {}", counted(depths[0], "loop"), depths[1]);
        return refuse(reason, "split or fuse until both have the same loops around them");
    }
    let (loops, is_one_stage) = (depths[0] + 1, follower.stage == leader.stage);
    for (mine, theirs) in nests[0].loops().zip(nests[1].loops()).take(loops) {
        if mine.kind != theirs.kind || matches!(mine.kind, LoopKind::Vector | LoopKind::GpuLanes) {
            let (a, b) = (describe(mine.kind), describe(theirs.kind));
            let reason = format!("the one's `{}` is {a} and the other's `{}` is {b}", mine.name, theirs.name);
            return refuse(reason, "give each pair of merged loops the same role, and merge no lanes");
        }
    }
    if nests.iter().any(|nest| parts_a_kernel(nest, loops, is_one_stage)) {
        let reason = "they would share only some of a kernel's loops".into();
        return refuse(reason, "merge down to the innermost loop over threads, or for two stages that over blocks");
    }
    if is_one_stage && (follower.index.abs_diff(leader.index) != 1 || !cover_the_same(program, nests, loops)) {
        let remedy =
            "merge definitions that follow each other, along coordinates in which both are pure and are split alike";
        return refuse("they belong to one stage, and one might run ahead of the other".into(), remedy);
    }

    let conflict = |earlier: &Merge| {
        let remedy = "let each definition follow one other, and pair two stages' definitions in order";
        refuse(format!("it conflicts with the `compute_with` at {}", earlier.location), remedy)
    };
    if let Some(earlier) =
        merges.all.get(&follower).or(merges.all.get(&leader).filter(|_| merges.owner(leader, 0) == follower))
    {
        return conflict(earlier);
    }
    let mut grown = merges.clone();
    grown.insert(follower, Merge { leader, loops, location: step.location });
    let group = grown.group_of(leader.stage);
    let stages = Vec::from_iter((0..program.stages.len()).map(StageId::new).filter(|&id| grown.group_of(id) == group));
    // Only the merges between a stage's own definitions have been checked for running ahead.
    let is_checked = |tree: &Vec<DefinitionId>| {
        tree.iter().all(|it| it.stage == tree[0].stage) || tree.windows(2).all(|pair| pair[0].stage != pair[1].stage)
    };
    match merges.all.iter().find(|(id, _)| grown.group_of(id.stage) == group) {
        Some((_, earlier)) if !grown.turns(program, &stages).is_some_and(|turns| turns.iter().all(is_checked)) => {
            conflict(earlier)
        }
        _ => Ok(grown),
    }
}

/// Whether the first `loops` end within the grid or within the block. One stage's threads must be the same throughout.
fn parts_a_kernel(nest: &Nest, loops: usize, is_one_stage: bool) -> bool {
    let is_parted = |test: fn(LoopKind) -> bool| {
        nest.loops().take(loops).any(|axis| test(axis.kind)) && nest.loops().skip(loops).any(|axis| test(axis.kind))
    };
    is_parted(|kind| matches!(kind, LoopKind::GpuBlocks(_)))
        || is_parted(|kind| kind.thread_axis().is_some())
        || is_one_stage && is_parted(LoopKind::is_gpu)
}

/// Whether each iteration of the first `loops` has the same part of a stage to itself in two of its definitions.
fn cover_the_same(program: &mut Program, nests: [&Nest; 2], loops: usize) -> bool {
    let (rank, exprs) = (program.stage(nests[0].definition.stage).coords.len(), &mut program.exprs);
    let mut any_range = || {
        let [min, extent] = [exprs.new_coordinate(""), exprs.new_extent("")].map(|var| exprs.var(var));
        Interval::from_extent(exprs, min, extent)
    };
    let (whole, domain) = (Vec::from_iter((0..rank).map(|_| any_range())), any_range());
    let counters = Vec::from_iter((0..loops).map(|_| exprs.new_extent("")));
    let [first, second] = nests.map(|nest| {
        let (pure, exprs) = (program.pure_dims(nest.definition), &mut program.exprs);
        let mut dims = vec![domain; nest.demands.len() - pure.len()];
        dims.extend(pure.iter().map(|&d| whole[d]));
        let mut axes = Axes::new(exprs, nest, &dims, false, |size| size);
        counters.iter().for_each(|&counter| axes.open(exprs, Some(counter)));
        let (covered, mut part) = (axes.covered(exprs).0, whole.clone());
        pure.iter().zip(&covered[dims.len() - pure.len()..]).for_each(|(&d, &range)| part[d] = range);
        let is_pure = !nest.loops().take(loops).any(|axis| axis.is_reduction);
        (is_pure && nest.demands.iter().all(Option::is_none)).then_some(part)
    });
    first.is_some() && first == second
}

pub(super) fn check_sites(program: &Program, plan: &Plan) -> Vec<Diagnostic> {
    let apart =
        plan.merges.all.iter().filter(|(id, merge)| plan.stage(id.stage).site != plan.stage(merge.leader.stage).site);
    let mistake = |(&follower, merge): (&DefinitionId, &Merge)| {
        let [follower, leader] = [follower, merge.leader].map(|id| program.describe(id));
        let cause = format!("{follower} cannot be computed with {leader}: they are computed at different places");
        Diagnostic::new(merge.location, cause, "give both the same `compute_at` or `compute_root`")
    };
    apart.map(mistake).collect()
}
