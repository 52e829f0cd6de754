//! Follows each definition's loops through the directives that reshape them, and writes Halide's.

use super::expression::Body;
use super::names;
use crate::ir::{
    DefinitionId, Directive, Level, LoopDirective, LoopId, LoopKind, Map, Partitioning, Program, Step, Tail,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Nature {
    Pure,
    /// Over a domain, with a point of its own for each iteration.
    Spread,
    /// Over a domain, with iterations that may meet at one point.
    Meeting,
}

pub struct Loops<'p> {
    program: &'p Program,
    /// Halide knows a variable by its name alone.
    variables: Map<LoopId, (String, Nature)>,
    /// Innermost first.
    orders: Map<DefinitionId, Vec<LoopId>>,
}

impl<'p> Loops<'p> {
    pub fn new(program: &'p Program, definitions: impl Iterator<Item = DefinitionId>) -> Self {
        let mut this = Loops { program, variables: Map::default(), orders: Map::default() };
        for id in definitions {
            let (exprs, mut variables) = (&program.exprs, Vec::new());
            if let Some(update) = program.update_at(id) {
                for (d, span) in update.domain.iter().flat_map(|&id| &program.domain(id).spans).enumerate() {
                    let is_spread = update.point.iter().any(|&at| exprs.uses(at, span.var) && !exprs.reads_memory(at));
                    let nature = if is_spread { Nature::Spread } else { Nature::Meeting };
                    variables.push((names::domain_variable(program, update, d), nature));
                }
            }
            let pure = program.pure_dims(id).into_iter().map(|d| program.stage(id.stage).loops[d]);
            variables.extend(pure.map(|dimension| (names::variable(program, dimension), Nature::Pure)));
            this.variables.extend(program.loops_of(id).iter().copied().zip(variables));
            this.orders.insert(id, program.loops_of(id).to_vec());
        }
        this
    }

    pub fn variable(&self, id: LoopId) -> String {
        let (name, nature) = &self.variables[&id];
        format!("hl.{}(\"{name}\")", if *nature == Nature::Pure { "Var" } else { "RVar" })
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

    fn order(&mut self, id: LoopId) -> (&mut Vec<LoopId>, usize) {
        let order = self.orders.get_mut(&self.program.loop_name(id).definition).expect("its stage is used");
        let position = order.iter().position(|&each| each == id).expect("lowering has checked the schedule");
        (order, position)
    }

    fn derive(&mut self, id: LoopId, nature: Nature) {
        self.variables.entry(id).or_insert_with(|| (names::variable(self.program, id), nature));
    }

    /// `later` has the steps after this one.
    pub fn apply(&mut self, body: &mut Body<'_>, directive: &LoopDirective, step: &Step, later: &[Step]) {
        let Some(&first) = directive.loops().first() else { return };
        let (definition, nature) = (self.program.loop_name(first).definition, self.variables[&first].1);
        let call = match *directive {
            LoopDirective::Split { whole, outer, inner, factor } => {
                [outer, inner].into_iter().for_each(|part| self.derive(part, nature));
                let (order, at) = self.order(whole);
                order.splice(at..=at, [inner, outer]);
                let tail = match tail_of(outer, later) {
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
                let other = self.variables[&outer].1;
                if (nature == Nature::Pure) != (other == Nature::Pure) {
                    body.refuse(step.location, "this `fuse`", "it joins a coordinate and a domain's variable");
                }
                self.derive(fused, nature.max(other));
                let (order, at) = self.order(inner);
                order.splice(at..=at + 1, [fused]);
                format!("fuse({})", self.variables(&[inner, outer, fused]))
            }
            LoopDirective::Reorder(ref loops) if loops.len() > 1 => {
                let slots = self.order(first).0.iter_mut().filter(|each| loops.contains(each));
                slots.zip(loops).for_each(|(slot, &id)| *slot = id);
                format!("reorder({})", self.variables(loops))
            }
            LoopDirective::Mark(id, kind) => {
                // Halide gives out the axes of a grid or a block by nesting, innermost first.
                let method = match kind {
                    LoopKind::Serial => "serial",
                    LoopKind::Parallel => "parallel",
                    LoopKind::Unrolled => "unroll",
                    LoopKind::Vector if nature == Nature::Meeting => "atomic(True).vectorize",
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
            let (order, at) = self.order(id);
            order[at..].to_vec()
        });
        for (mine, theirs) in mine.into_iter().zip(theirs) {
            if [mine, theirs].iter().any(|id| self.variables[id].1 != Nature::Pure) {
                return body.refuse(step.location, "this `compute_with`", "it merges loops over domains");
            }
            body.line(format!("{}.rename({})", self.owner(mine), self.variables(&[mine, theirs])));
            self.variables.insert(mine, self.variables[&theirs].clone());
        }
        body.line(format!("{}.compute_with({}, {})", self.owner(follower), self.owner(leader), self.variable(leader)));
    }
}

/// The tail that is asked for the split that has just made `outer`.
fn tail_of(outer: LoopId, later: &[Step]) -> Option<Tail> {
    later.iter().find_map(|step| match step.directive {
        Directive::Loops(LoopDirective::Tail(id, tail)) if id == outer => Some(Some(tail)),
        Directive::Loops(LoopDirective::Split { outer: again, .. }) if again == outer => Some(None),
        _ => None,
    })?
}
