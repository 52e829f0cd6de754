//! `compute_with`.

use super::loops::{Kind, Side};
use super::placement::Site;
use super::schedule::Scheduler;
use crate::case::{Arg, Definition, Loop};

impl Scheduler<'_> {
    fn depends_on(&self, consumer: usize, producer: usize) -> bool {
        let mut producers = self.nodes[&consumer].reads.iter().filter_map(|read| read.source.stage());
        // Stages that share loops are finished together.
        let follows = |id: usize| {
            let mut leaders = self.nodes[&id].nests.iter().filter_map(|nest| nest.leader);
            id != consumer && leaders.any(|(leader, _)| leader.stage == consumer)
        };
        producers.any(|id| id == producer || self.depends_on(id, producer))
            || self.order.iter().any(|&id| follows(id) && self.depends_on(id, producer))
    }

    /// Perhaps a stage to share loops with.
    pub fn sibling(&mut self, id: usize, candidates: &[Site]) -> Option<usize> {
        let can_lead = |&other: &usize| {
            let node = &self.nodes[&other];
            node.place.as_ref().is_some_and(|place| place.site.is_none_or(|site| candidates.contains(&site)))
                && (self.may_dare() || node.nests.iter().all(|nest| nest.leader.is_none()))
                && !self.depends_on(other, id)
        };
        let siblings: Vec<usize> = self.order.iter().copied().filter(can_lead).collect();
        self.dice.any_of(siblings).filter(|_| self.dice.chance(55))
    }

    pub fn compute_with(&mut self, follower: usize, leader: usize) {
        let [mine, theirs] = [follower, leader].map(|id| self.schedulable(id));
        let skipped = [&mine, &theirs].map(|all| if self.dice.chance(70) { 0 } else { self.dice.below(all.len()) });
        mine[skipped[0]..].iter().zip(&theirs[skipped[1]..]).for_each(|(&mine, &theirs)| self.merge(mine, theirs));
    }

    /// Perhaps has some definitions of a stage follow the ones before them.
    pub fn merge_definitions(&mut self, id: usize) {
        for pair in self.schedulable(id).windows(2) {
            if self.dice.chance(25) {
                self.merge(pair[1], pair[0]);
            }
        }
    }

    fn merge(&mut self, follower: Definition, leader: Definition) {
        let pairs = self.nest(follower).axes.iter().zip(&self.nest(leader).axes);
        let may_merge = |kind: Kind| self.may_dare() || (kind != Kind::Vector && kind.side() < Side::Block);
        let pairs = pairs.take_while(|(a, b)| a.kind == b.kind && may_merge(a.kind)).enumerate();
        let named: Vec<(usize, [Loop; 2])> =
            pairs.filter_map(|(depth, (a, b))| Some((depth, [a.name?, b.name?]))).collect();
        if let Some((depth, names)) = self.dice.any_of(named)
            && self.offer("compute_with", names.map(Arg::Loop))
        {
            self.nodes.get_mut(&follower.stage).unwrap().nests[follower.index].leader = Some((leader, depth + 1));
        }
    }
}
