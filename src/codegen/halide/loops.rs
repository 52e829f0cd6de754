//! Writes Halide's directives for those that reshape each definition's loops.

use super::expression::Body;
use super::names;
use crate::ir::loops::{Axis, Dependence, Nest, Transform};
use crate::ir::{
    DefinitionId, Directive, Level, LoopDirective, LoopId, LoopKind, Map, Partitioning, Program, Step, Tail,
};

pub struct Loops<'p> {
    program: &'p Program,
    /// As all the steps leave them.
    nests: Map<DefinitionId, Nest>,
    /// How many splits of each have been written.
    splits: Map<DefinitionId, usize>,
    /// Halide knows a variable by its name alone. A loop that is not here has a name of its own.
    shared_names: Map<LoopId, String>,
}

impl<'p> Loops<'p> {
    /// Lowering has accepted `steps`.
    pub fn new(program: &'p Program, definitions: impl Iterator<Item = DefinitionId>, steps: &[Step]) -> Self {
        let (mut scratch, mut nests, mut shared_names) = (program.clone(), Map::default(), Map::default());
        for id in definitions {
            let update = program.update_at(id).into_iter();
            let rank = program.loops_of(id).len() - program.pure_dims(id).len();
            let of_domain = update.flat_map(|update| (0..rank).map(|d| names::domain_variable(program, update, d)));
            let pure =
                program.pure_dims(id).into_iter().map(|d| names::variable(program, program.stage(id.stage).loops[d]));
            shared_names.extend(program.loops_of(id).iter().copied().zip(of_domain.chain(pure)));
            nests.insert(id, Nest::new(program, id, Dependence::of(&mut scratch, id, true, true)));
        }
        for step in steps {
            if let Directive::Loops(directive) = &step.directive
                && let Some(&first) = directive.loops().first()
            {
                let nest = nests.get_mut(&program.loop_name(first).definition).expect("its stage is used");
                nest.apply(program, directive, step).expect("lowering has checked the schedule");
            }
        }
        Loops { program, nests, splits: Map::default(), shared_names }
    }

    fn nest(&self, id: LoopId) -> &Nest {
        &self.nests[&self.program.loop_name(id).definition]
    }

    fn axis(&self, id: LoopId) -> &Axis {
        self.nest(id).axis_of(id).expect("lowering has checked the schedule")
    }

    fn name(&self, id: LoopId) -> String {
        self.shared_names.get(&id).cloned().unwrap_or_else(|| names::variable(self.program, id))
    }

    pub fn variable(&self, id: LoopId) -> String {
        format!("hl.{}(\"{}\")", if self.axis(id).is_reduction { "RVar" } else { "Var" }, self.name(id))
    }

    fn variables(&self, ids: &[LoopId]) -> String {
        ids.iter().map(|&id| self.variable(id)).collect::<Vec<_>>().join(", ")
    }

    /// The definition that a loop belongs to.
    pub fn owner(&self, id: LoopId) -> String {
        names::definition(self.program, self.program.loop_name(id).definition)
    }

    pub fn level(&self, level: Level) -> String {
        let Level::Inside(id) = level else { return "hl.LoopLevel.root()".into() };
        // Halide picks the definition by where the stage is used.
        let stage = self.program.loop_name(id).definition.stage;
        format!("hl.LoopLevel({}, {})", names::stage(self.program, stage), self.variable(id))
    }

    /// The tail that was asked for the next split of a definition.
    fn next_tail(&mut self, definition: DefinitionId) -> Option<Tail> {
        let written = *self.splits.entry(definition).and_modify(|count| *count += 1).or_default();
        let mut tails = self.nests[&definition].transforms.iter().filter_map(|transform| match *transform {
            Transform::Split { tail, .. } => Some(tail),
            _ => None,
        });
        Some(tails.nth(written)??.value)
    }

    pub fn write(&mut self, body: &mut Body<'_>, directive: &LoopDirective, step: &Step) {
        let Some(&first) = directive.loops().first() else { return };
        let definition = self.program.loop_name(first).definition;
        let call = match *directive {
            LoopDirective::Split { whole, outer, inner, factor, size } => {
                let factor =
                    size.map_or(factor.to_string(), |size| format!("hl.max({}, 1)", body.value(size, step.location)));
                let tail = match self.next_tail(definition) {
                    None => "tail",
                    Some(Tail::Guard) => "hl.TailStrategy.GuardWithIf",
                    Some(Tail::ShiftInwards) => "hl.TailStrategy.ShiftInwards",
                    Some(Tail::RoundUp) if definition.index == 0 => "hl.TailStrategy.RoundUp",
                    // In an update, Halide rounds up wherever it allows that at all.
                    Some(Tail::RoundUp) => "hl.TailStrategy.Auto",
                };
                format!("split({}, {factor}, {tail})", self.variables(&[whole, outer, inner]))
            }
            LoopDirective::Fuse { inner, outer, fused } => {
                if self.axis(inner).is_reduction != self.axis(outer).is_reduction {
                    body.refuse(step.location, "this `fuse`", "it joins a coordinate and a domain's variable");
                }
                format!("fuse({})", self.variables(&[inner, outer, fused]))
            }
            LoopDirective::Skew { .. } => {
                return body.refuse(step.location, "this `skew`", "Halide has no such directive");
            }
            LoopDirective::Reorder(ref loops) if loops.len() > 1 => format!("reorder({})", self.variables(loops)),
            LoopDirective::Channels { whole, copies, count } => {
                let order: Vec<LoopId> = self.nest(whole).loops().filter_map(|axis| axis.id).collect();
                let order = self.variables(&Vec::from_iter(order.into_iter().rev()));
                let (parts, copies) = (self.variables(&[whole, whole, copies]), self.variable(copies));
                format!("split({parts}, {count}, tail).reorder({order}).unroll({copies})")
            }
            LoopDirective::Mark(id, kind) => {
                // Halide gives out the axes of a grid or a block by nesting, innermost first.
                let method = match kind {
                    LoopKind::Serial => "serial",
                    LoopKind::Parallel => "parallel",
                    LoopKind::Unrolled => "unroll",
                    LoopKind::Vector if self.nest(id).vectorized_scan().is_some() => {
                        return body.refuse(step.location, "this `vectorize`", "Halide has no vector scans");
                    }
                    LoopKind::Vector if self.axis(id).is_ordered => "atomic(True).vectorize",
                    LoopKind::Vector => "vectorize",
                    LoopKind::GpuBlocks(_) => "gpu_blocks",
                    LoopKind::GpuThreads(_) => "gpu_threads",
                    LoopKind::GpuLanes => "gpu_lanes",
                };
                format!("{method}({})", self.variable(id))
            }
            LoopDirective::Partition(id, partitioning) => {
                let policy = if partitioning == Partitioning::Never { "Never" } else { "Always" };
                format!("partition({}, hl.Partition.{policy})", self.variable(id))
            }
            LoopDirective::Reorder(_) | LoopDirective::Tail(..) => return,
        };
        body.line(format!("{}.{call}", self.owner(first)));
    }

    /// Halide merges loops that have the same names, so the follower's take the leader's.
    pub fn merge(&mut self, body: &mut Body<'_>, follower: LoopId, leader: LoopId, step: &Step) {
        let [mine, theirs] = [follower, leader].map(|id| {
            let all: Vec<LoopId> = self.nest(id).loops().filter_map(|axis| axis.id).collect();
            Vec::from_iter(all.into_iter().rev().skip_while(|&each| each != id))
        });
        for (mine, theirs) in mine.into_iter().zip(theirs) {
            if self.axis(mine).is_reduction || self.axis(theirs).is_reduction {
                return body.refuse(step.location, "this `compute_with`", "it merges loops over domains");
            }
            body.line(format!("{}.rename({})", self.owner(mine), self.variables(&[mine, theirs])));
            self.shared_names.insert(mine, self.name(theirs));
        }
        body.line(format!("{}.compute_with({}, {})", self.owner(follower), self.owner(leader), self.variable(leader)));
    }
}
