//! Directives that only the compiler can judge. Each stays if the schedule is still accepted, and must then be right.

use std::panic::{self, AssertUnwindSafe};

use tintype::{Artifact, CompileError, Graph};

use super::Theme;
use super::loops::{Axis, Nest};
use super::reshaping::Step;
use super::schedule::Scheduler;
use crate::build::Builder;
use crate::case::{Arg, Case, Directive};

/// The compiler's answers while a case is drawn. With those, another process draws the same case without asking.
#[derive(Clone, Default)]
pub struct Verdicts {
    pub all: Vec<bool>,
    used: usize,
}

impl Verdicts {
    pub fn known(all: Vec<bool>) -> Verdicts {
        Verdicts { all, used: 0 }
    }

    fn next(&mut self, ask: impl FnOnce() -> bool) -> bool {
        if self.used == self.all.len() {
            // A panic is a fault, which the case should go on to show.
            self.all.push(panic::catch_unwind(AssertUnwindSafe(ask)).unwrap_or(true));
        }
        self.used += 1;
        self.all[self.used - 1]
    }
}

/// Lowering takes many times as long as planning. So this names the wrong kind of target, which is found out between the two.
fn can_be_planned(case: &Case, directives: &[Directive]) -> bool {
    let (g, mut given, case) =
        (Graph::new(), directives.to_vec(), &Case { schedule: directives.into(), ..case.clone() });
    let mut builder = Builder::new(&g, case);
    let (schedule, trial) = (builder.schedule(&mut given), builder.trial(case));
    // The size of storage is known only later.
    if directives.last().is_some_and(|last| last.method == "store_in") {
        return trial.pipeline().query(&schedule).summary().is_ok();
    }
    let has_kernels = directives.iter().any(|directive| directive.method.starts_with("gpu_"));
    let target = if has_kernels { "host" } else { "host-vulkan" }.parse().unwrap();
    let refusal = trial.pipeline().emit(&schedule, &target, Artifact::Stmt).err();
    let is_for_target = |error: CompileError| error.to_string().contains(&format!("target `{target}` has"));
    given.len() == directives.len() && refusal.is_none_or(is_for_target)
}

impl Scheduler<'_> {
    /// Only cases with a theme ask the compiler. The others keep to the rules that the model knows.
    pub fn may_dare(&self) -> bool {
        self.aim.theme.is_some()
    }

    pub fn is_accepted(&mut self) -> bool {
        !self.may_dare() || self.verdicts.next(|| can_be_planned(self.case, &self.directives))
    }

    /// Undoes `change` if its directives are refused, and says whether it stays.
    pub fn attempt(&mut self, change: impl FnOnce(&mut Self)) -> bool {
        let (nodes, order, count) = (self.nodes.clone(), self.order.clone(), self.directives.len());
        change(self);
        let stays = self.directives.len() == count || self.is_accepted();
        if !stays {
            (self.nodes, self.order) = (nodes, order);
            self.directives.truncate(count);
        }
        stays
    }

    /// An `attempt` at one directive.
    pub fn offer<const N: usize>(&mut self, method: &'static str, args: [Arg; N]) -> bool {
        self.attempt(|this| _ = this.push(method, args))
    }

    /// Reshapes and marks a nest as if none of its loops were ordered. `around` is how many copies the loops outside make.
    pub fn dare(&mut self, nest: &mut Nest, around: u32) {
        nest.axes.iter_mut().for_each(|axis| axis.is_ordered = false);
        nest.is_dared = true;
        let is_ordered = nest.axes.iter().any(|axis| axis.is_reduction);
        let moves: [Step<Self>; 2] = [Self::interchange, Self::stride];
        for step in moves {
            if is_ordered && self.dice.chance(if self.aim.theme == Some(Theme::Dependences) { 70 } else { 15 }) {
                self.try_step(nest, around, step);
            }
        }
        if is_ordered && self.dice.chance(if self.aim.theme == Some(Theme::Steps) { 45 } else { 10 }) {
            self.slant(nest, around);
        }
        for _ in 0..self.dice.weighted(&[20, 25, 25, 17, 9, 4]) {
            match [Self::split, Self::tile, Self::fuse, Self::reorder].get(self.dice.weighted(&[20, 10, 15, 27, 28])) {
                Some(&step) => _ = self.try_step(nest, around, step),
                None => self.skew(nest, around),
            }
        }
        let roles: [(Step<Self>, u32, usize); 6] = [
            (Self::spread_inner_loops, if self.aim.on_gpu { 90 } else { 0 }, 5),
            (Self::vectorize, if self.aim.on_gpu { 20 } else { 75 }, 3),
            (Self::parallel, if self.aim.on_gpu { 5 } else { 30 }, 2),
            (Self::vectorize, 8, 1),
            (Self::unroll, 15, 1),
            (Self::reorder, 20, 1),
        ];
        for (role, odds, tries) in roles {
            if self.dice.chance(odds) {
                _ = (0..tries).any(|_| self.try_step(nest, around, role));
            }
        }
    }

    /// Swaps two loops over a domain.
    fn interchange(&mut self, nest: &mut Nest) -> Option<()> {
        let over_domain = nest.places(|axis| axis.is_free() && axis.is_reduction);
        let places = self.dice.any_of(over_domain.windows(2))?;
        self.reorder_at(nest, places);
        Some(())
    }

    /// Takes every few iterations of a loop over a domain, and then those between. Unlike a vector, that lets a later
    /// iteration write before an earlier one reads.
    fn stride(&mut self, nest: &mut Nest) -> Option<()> {
        let place = self.dice.any_of(nest.places(|axis| axis.is_free() && axis.is_reduction))?;
        let factor = self.dice.pick(&[2, 2, 2, 3, 3, 4]);
        self.split_by_factor(nest, place, factor);
        self.reorder_at(nest, &[place, place + 1]);
        Some(())
    }

    /// Often by the least factor that is accepted, where a fault would be.
    fn skew(&mut self, nest: &mut Nest, around: u32) {
        let mut free = nest.places(Axis::is_free);
        while free.len() > 2 {
            free.remove(if self.dice.chance(50) { free.len() - 1 } else { self.dice.below(free.len()) });
        }
        if let Ok(places) = free.try_into() {
            let mut factors = [1, 2, 3, 4, 5, 6, 8, 12].into_iter().skip(self.dice.weighted(&[65, 20, 10, 5]));
            _ = factors.any(|factor| self.try_step(nest, around, |this, nest| this.skew_at(nest, places, factor)));
        }
    }

    /// Makes tiles that go through the steps of the outermost loop, with one slanted side or two.
    fn slant(&mut self, nest: &mut Nest, around: u32) {
        let mut place = 0;
        for _ in 0..self.dice.between(1, 2) {
            let (size, mut factors) = (self.dice.pick(&[2, 3, 4, 8]), [1, 2, 3, 4, 6].into_iter());
            let is_slanted = factors.any(|factor| {
                self.try_step(nest, around, |this, nest| {
                    // The loops inside the tiles that are already there come between.
                    let inner = 2 * place + 1;
                    [place, inner].iter().all(|&at| nest.axes.get(at).is_some_and(Axis::is_free)).then_some(())?;
                    this.skew_at(nest, [place, inner], factor);
                    this.split_by_factor(nest, place, size);
                    this.reorder_at(nest, &[place + 1, inner + 1]);
                    Some(())
                })
            });
            place += usize::from(is_slanted);
        }
    }

    fn spread_inner_loops(&mut self, nest: &mut Nest) -> Option<()> {
        let outer: Vec<_> = nest.axes.drain(..self.dice.below(nest.axes.len().max(1))).collect();
        self.spread_all_loops(nest)?;
        nest.axes.splice(..0, outer);
        Some(())
    }

    pub fn spread_all_loops(&mut self, nest: &mut Nest) -> Option<()> {
        let count = self.directives.len();
        self.spread(nest);
        (self.directives.len() > count).then_some(())
    }
}
