//! Draws directives for inline reductions.

use tintype::Tail;

use super::schedule::Scheduler;
use crate::case::{Arg, Loop, Reduction};
use crate::expr::{Op, is_float};

impl Scheduler<'_> {
    pub fn inline_reductions(&mut self) {
        let mut found = Vec::new();
        for node in self.case.live_nodes() {
            let Op::Reduce(method, domain) = node.op else { continue };
            let commutes = !method.starts_with("arg") && !is_float(node.ty);
            let each = (Reduction { method, domain }, node.domain().unwrap().spans().len(), commutes);
            found.extend((!found.contains(&each)).then_some(each));
        }
        for (reduction, rank, commutes) in found {
            if self.dice.chance(35) {
                self.inline_reduction(reduction, rank, commutes || self.is_reckless);
            }
        }
    }

    fn inline_reduction(&mut self, reduction: Reduction, rank: usize, commutes: bool) {
        // At the root, it could read nothing that is computed in a loop.
        let may_be_placed = !self.aim.on_gpu && self.directives.iter().all(|each| each.method != "compute_at");
        if may_be_placed && self.dice.chance(50) {
            self.push("compute_root", [Arg::Reduction(reduction)]);
        }
        // Innermost first.
        let mut loops: Vec<Loop> = (0..rank).map(|position| Loop::OfReduction(reduction, position)).collect();
        for _ in 0..self.dice.below(3) {
            let at = self.dice.below(loops.len());
            match self.dice.below(3) {
                0 if at + 1 < loops.len() => {
                    let fused = self.new_id();
                    self.push("fuse", [Arg::Loop(loops[at]), Arg::Loop(loops[at + 1])]).made = vec![fused];
                    loops.splice(at..at + 2, [Loop::Made(fused)]);
                }
                1 if commutes => {
                    loops.rotate_left(1);
                    self.push("reorder", [Arg::Loops(loops.clone())]);
                }
                _ => {
                    let (outer, inner, factor) = (self.new_id(), self.new_id(), self.dice.between(1, 4));
                    self.push("split", [Arg::Loop(loops[at]), Arg::Number(factor)]).made = vec![outer, inner];
                    loops.splice(at..=at, [Loop::Made(inner), Loop::Made(outer)]);
                }
            }
        }
        if commutes && may_be_placed && self.dice.chance(30) {
            let (kept, partial) = (self.dice.pick(&loops), self.new_id());
            self.push("rfactor", [Arg::Loops(vec![kept])]).made = vec![partial];
            loops = vec![Loop::OfMerge(partial, 0)];
        }
        let (method, count) = (
            if commutes && self.dice.chance(30) && !self.aim.is_simulated { "vectorize" } else { "unroll" },
            self.dice.between(2, 4),
        );
        if self.dice.chance(60) {
            self.push(method, [Arg::Loop(loops[0]), Arg::Number(count)]);
            if self.dice.chance(10) {
                self.push("tail", [Arg::Loop(loops[0]), Arg::Tail(Tail::RoundUp)]);
            }
        }
    }
}
