//! Draws directives for inline reductions and iterations.

use super::loops::{Axis, Freedom, Nest};
use super::schedule::Scheduler;
use super::stages::named_nest;
use crate::case::{Arg, Definition, Loop, Reduction};
use crate::expr::{Expr, Op, is_float};

impl Scheduler<'_> {
    pub fn inline_reductions(&mut self) {
        let mut found: Vec<(usize, Expr)> = Vec::new();
        for id in self.case.live_stages() {
            let nodes = self.case.stages[id].exprs().flat_map(Expr::nodes);
            for node in nodes.filter(|node| matches!(node.op, Op::Reduce(..))) {
                found.extend(found.iter().all(|each| each.1.op != node.op).then(|| (id, node.clone())));
            }
        }
        for (host, node) in found {
            if self.dice.chance(if self.may_dare() { 75 } else { 35 }) {
                self.inline_reduction(host, &node);
            }
        }
    }

    fn inline_reduction(&mut self, host: usize, node: &Expr) {
        let (Op::Reduce(method, domain), Some(spans)) = (node.op, node.domain()) else { return };
        let (reduction, rank) = (Reduction { method, domain }, node.free_variables().len());
        let is_exact = method.starts_with("arg") || !node.args[0].parts().iter().any(|value| is_float(value.ty));
        let extents = spans.spans().iter().map(|[_, extent]| extent.as_idx().map(|extent| extent.max(0) as u32));
        let axes = extents.map(|extent| Axis::reduction(Loop::Made(0), extent, true));
        // At the root, it could read nothing that is computed in a loop.
        let may_be_placed =
            self.may_dare() || (!self.aim.on_gpu && self.directives.iter().all(|each| each.method != "compute_at"));
        let is_placed = may_be_placed && self.dice.chance(50) && self.place_reduction(reduction, host);
        let pure = vec![Axis::unknown(); if is_placed { rank } else { 0 }];
        // The model has no stage for it, so that of an output stands in.
        let (definition, freedom) = (
            Definition { stage: self.case.outputs[0], index: 1 },
            if is_exact { Freedom::Reorder } else { Freedom::None },
        );
        let axes = axes.chain(pure);
        let mut nest = named_nest(definition, axes.collect(), freedom, |at| Loop::OfReduction(reduction, at));
        if is_exact && may_be_placed && self.dice.chance(30) {
            let (mut trial, mut filling) = (nest.clone(), None);
            if self.attempt(|this| filling = Some(this.factor_reduction(&mut trial, rank))) {
                nest = trial;
                filling.iter_mut().for_each(|filling| self.shape_reduction(filling, true));
            }
        } else if is_exact && is_placed && self.dice.chance(30) && self.offer("atomic", [Arg::UpdateOf(reduction)]) {
            nest.freedom = if self.may_dare() { Freedom::Atomic } else { freedom };
        }
        nest.is_inline = !is_placed;
        self.shape_reduction(&mut nest, is_placed);
    }

    fn place_reduction(&mut self, reduction: Reduction, host: usize) -> bool {
        let may_be_inside = self.may_dare() && !self.aim.on_gpu;
        let nests = self.nodes[&host].nests.iter().filter(|_| may_be_inside);
        match self.dice.any_of(nests.flat_map(|nest| &nest.axes).filter_map(|axis| axis.name)) {
            Some(name) if self.dice.chance(50) => {
                self.offer("compute_at", [Arg::Reduction(reduction), Arg::Loop(name)])
            }
            _ => self.offer("compute_root", [Arg::Reduction(reduction)]),
        }
    }

    /// Makes `nest` that of the merge, and returns that of the partial results.
    fn factor_reduction(&mut self, nest: &mut Nest, rank: usize) -> Nest {
        let pure = nest.places(|axis| !axis.is_reduction).len();
        let (kept, mut rest) = self.keep_loops(nest);
        rest.retain(|axis| axis.is_reduction);
        let partial = self.new_id();
        self.push("rfactor", [Arg::Loops(kept.iter().filter_map(|axis| axis.name).collect())]).made = vec![partial];
        let unknown = |count| vec![Axis::unknown(); count];
        rest.extend(unknown(rank + kept.len()));
        let merged = kept.into_iter().chain(unknown(pure)).collect();
        *nest = named_nest(nest.definition, merged, nest.freedom, |at| Loop::OfMerge(partial, at));
        named_nest(nest.definition, rest, nest.freedom, |at| Loop::Of(Definition { stage: partial, index: 1 }, at))
    }

    fn shape_reduction(&mut self, nest: &mut Nest, is_placed: bool) {
        // Its tails would widen what was planned for the stages that it reads, and its host may be unrolled.
        let (tail_odds, around) = (self.tail_odds, if is_placed { 1 } else { 4 });
        self.tail_odds = if is_placed { 0 } else { tail_odds };
        if self.may_dare() {
            self.dare(nest, around)
        } else {
            self.reshape(nest, around)
        }
        self.tail_odds = tail_odds;
    }
}
