//! `factor_scan`, and the model of the stages that it makes.

use super::loops::{Axis, Freedom};
use super::schedule::Scheduler;
use super::stages::{Node, Read, named_nest, pure_axes, pure_nest};
use crate::case::{Arg, Definition, Loop};
use crate::expr::{Source, is_float};

impl Scheduler<'_> {
    /// Tries it on each update that reads its stage over a domain of one dimension.
    pub fn factor_scans(&mut self, id: usize) {
        let stage = &self.case.stages[id];
        let is_exact = !stage.types.iter().any(|&ty| is_float(ty));
        for (update, index) in stage.updates.clone().into_iter().zip(1..).filter(|_| is_exact) {
            let may_be_scan = update.domain.as_ref().is_some_and(|domain| domain.spans().len() == 1)
                && update.exprs().any(|expr| expr.sources().contains(&Source::Stage(id)));
            let mut carries = 0;
            if may_be_scan
                && self.dice.chance(75)
                && self.attempt(|this| carries = this.factor_scan(Definition { stage: id, index }))
                && self.dice.chance(25)
            {
                self.attempt(|this| _ = this.factor_scan(Definition { stage: carries, index: 1 }));
            }
        }
    }

    /// Returns the stage of the carries.
    fn factor_scan(&mut self, Definition { stage: id, index }: Definition) -> usize {
        let (nest, size) = (self.nodes[&id].nests[index].clone(), self.dice.pick(&[1, 2, 2, 3, 4, 4, 5, 8, 16]));
        let (steps, pure) = nest.axes.split_last().expect("it has a domain");
        let whole = self.nodes.get_mut(&id).unwrap();
        let terms = whole.reads.extract_if(.., |read| read.index == Some(index));
        let terms: Vec<Read> = terms.map(|read| Read { index: Some(1), ..read }).collect();

        let (step, turn) =
            (Axis::reduction(Loop::Made(0), Some(size), true), Axis::reduction(Loop::Made(0), None, true));
        let within = self.add_part(id, [2, pure.len()], step.clone(), terms.clone());
        let totals = self.add_part(id, [1, pure.len()], step.clone(), terms);
        let reads = vec![Read { source: Source::Stage(totals), index: Some(1) }];
        let carries = self.add_part(id, [1, pure.len()], turn.clone(), reads);
        self.push("factor_scan", [steps.arg(), Arg::Number(size as i32)]).made = vec![within, totals, carries];

        let (whole, axes) =
            (self.nodes.get_mut(&id).unwrap(), [step, turn].into_iter().chain(pure.iter().rev().cloned()));
        whole.nests[index] = named_nest(nest.definition, axes.collect(), Freedom::None, |at| Loop::OfMerge(within, at));
        whole.reads.extend([within, carries].map(|part| Read { source: Source::Stage(part), index: Some(index) }));
        carries
    }

    /// A stage with one update over `domain`, and with dimensions of its own before the scan's pure ones.
    fn add_part(&mut self, whole: usize, [own, pure]: [usize; 2], domain: Axis, reads: Vec<Read>) -> usize {
        self.add_node(self.position(whole), |this, id| {
            let (definition, rank) = (Definition { stage: id, index: 1 }, own + pure);
            // Only the totals are not written at the domain's variable, and only they have a domain of known size.
            let first_pure = usize::from(own == 2 || domain.extent.is_none());
            let axes = [domain].into_iter().chain(pure_axes(first_pure..rank)).collect();
            let update = named_nest(definition, axes, Freedom::None, |at| Loop::Of(definition, at));
            let nests = vec![pure_nest(id, rank), update];
            Node { rank, nests, reads, commuting: vec![1], has_unknown_region: true, ..this.nodes[&whole].clone() }
        })
    }
}
