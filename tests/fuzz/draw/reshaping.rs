//! The directives that reshape one definition's loops, and give them roles.

use tintype::{ElementType, Tail, Type};

use super::loops::{Axis, Freedom, Kind, Nest, Side, copies};
use super::schedule::Scheduler;
use crate::case::{Arg, Loop};
use crate::expr::{Expr, Op, Source};

/// How many copies of a body unrolling and vectorizing may make.
const MAX_COPIES: u32 = 16;

/// Gives a nest some directives, unless it has no loops for them.
pub type Step<S> = fn(&mut S, &mut Nest) -> Option<()>;

impl Scheduler<'_> {
    /// `around` is how many copies the loops outside make.
    pub fn reshape(&mut self, nest: &mut Nest, around: u32) {
        let mut steps: Vec<Step<Self>> = Vec::new();
        for _ in 0..self.dice.weighted(&[35, 35, 20, 10]) {
            let choices = [Self::split, Self::tile, Self::fuse, Self::reorder];
            steps.push(choices[self.dice.weighted(&[45, 18, 12, 25])]);
        }
        let roles = [Self::vectorize, Self::vectorize, Self::unroll, Self::parallel, Self::partition];
        steps.extend(
            roles.into_iter().zip([45, 8, 18, 22, 8]).filter(|role| self.dice.chance(role.1)).map(|role| role.0),
        );
        if self.dice.chance(20) {
            self.dice.0.shuffle(&mut steps);
        }
        steps.into_iter().for_each(|step| _ = self.try_step(nest, around, step));
    }

    /// Says whether the step was legal, and so was taken.
    pub fn try_step(
        &mut self,
        nest: &mut Nest,
        around: u32,
        step: impl FnOnce(&mut Self, &mut Nest) -> Option<()>,
    ) -> bool {
        let (mut trial, count) = (nest.clone(), self.directives.len());
        let is_taken = step(self, &mut trial).is_some()
            && around * copies(trial.axes.iter().rev(), if trial.is_in_lanes { 1 } else { self.aim.lanes() })
                <= MAX_COPIES
            && (trial.is_dared || trial.is_legal() || self.is_reckless)
            && self.is_accepted();
        if is_taken {
            *nest = trial
        } else {
            self.directives.truncate(count)
        }
        is_taken
    }

    fn factor(&mut self) -> u32 {
        self.dice.pick(&[1, 2, 2, 2, 3, 3, 4, 4, 4, 5, 7, 8, 8, 16])
    }

    /// Puts an outer and an inner loop in the place of one, and returns the numbers of their names.
    pub fn cut(&mut self, nest: &mut Nest, place: usize, factor: u32) -> [usize; 2] {
        let (whole, made) = (nest.axes[place].clone(), [self.new_id(), self.new_id()]);
        let [outer, inner] = made.map(|id| Some(Loop::Made(id)));
        let (extent, step) = (whole.extent.map(|extent| extent.div_ceil(factor)), whole.step.map(|step| step * factor));
        nest.axes[place] = Axis { name: outer, extent, step, is_scan: false, ..whole.clone() };
        nest.axes.insert(place + 1, Axis { name: inner, kind: Kind::Serial, extent: Some(factor), ..whole });
        made
    }

    /// Perhaps gives a tail to the split of `whole`, whose parts are at `places`.
    pub fn tail(&mut self, nest: &mut Nest, whole: &Axis, places: [usize; 2]) {
        let factor = nest.axes[places[1]].extent.expect("it is the inner part");
        let tail = self.dice.pick(&[Tail::Guard, Tail::ShiftInwards, Tail::ShiftInwards, Tail::RoundUp, Tail::RoundUp]);
        let can_grow = whole.extent.is_none() && !whole.is_fused && !whole.is_reduction;
        let can_grow = can_grow && whole.step.is_some_and(|step| step * factor <= 32);
        let fits = match tail {
            Tail::ShiftInwards => {
                nest.definition.index == 0 && whole.extent.map_or(can_grow, |extent| extent >= factor)
            }
            Tail::RoundUp => whole.extent.map_or(can_grow, |extent| extent % factor == 0),
            _ => true,
        };
        if self.dice.chance(self.tail_odds) && (fits || self.is_reckless) {
            self.push("tail", [nest.axes[places[0]].arg(), Arg::Tail(tail)]);
            self.slack += if tail == Tail::Guard { 0 } else { whole.step.unwrap_or(1) * factor };
        }
    }

    pub fn split_at(&mut self, nest: &mut Nest, place: usize) {
        let factor = self.factor();
        self.split_by_factor(nest, place, factor);
    }

    pub fn split_by_factor(&mut self, nest: &mut Nest, place: usize, factor: u32) {
        let (whole, made) = (nest.axes[place].arg(), self.cut(nest, place, factor));
        self.push("split", [whole, Arg::Number(factor as i32)]).made = made.into();
    }

    fn split_by(&mut self, nest: &mut Nest, place: usize) {
        let param = Expr::leaf(Op::Param(self.dice.below(2)), ElementType::I32.into()).cast(Type::Idx);
        let shaped = self.case.passed_inputs().into_iter().find(|&id| self.case.inputs[id].rank > 0);
        let size = match shaped.filter(|_| self.dice.chance(30)) {
            Some(id) => Expr::leaf(Op::Extent(Source::Input(id), 0), Type::Idx).with("a / b", 3),
            None => param,
        };
        let (whole, made) = (nest.axes[place].clone(), [self.new_id(), self.new_id()]);
        self.push("split_by", [whole.arg(), Arg::Expr(size)]).made = made.into();
        nest.axes.splice(place..=place, made.map(|id| whole.joined(&Axis::unknown(), id)));
    }

    pub fn split(&mut self, nest: &mut Nest) -> Option<()> {
        let place = self.dice.any_of(nest.places(Axis::is_free))?;
        let whole = nest.axes[place].clone();
        if !nest.is_inline && nest.side < Side::Block && self.dice.chance(if self.aim.on_gpu { 4 } else { 12 }) {
            self.split_by(nest, place);
            return Some(());
        }
        self.split_at(nest, place);
        self.tail(nest, &whole, [place, place + 1]);
        Some(())
    }

    pub fn tile(&mut self, nest: &mut Nest) -> Option<()> {
        let free = nest.places(Axis::is_free);
        let &[y, x] = self.dice.any_of(free.windows(2))? else { return None };
        let sizes = vec![self.factor(), self.factor()];
        self.tile_at(nest, [x, y], sizes);
        Some(())
    }

    pub fn tile_at(&mut self, nest: &mut Nest, [x, y]: [usize; 2], sizes: Vec<u32>) {
        let (wholes, names) = ([x, y].map(|place| nest.axes[place].clone()), nest.names(&[x, y]));
        let [across, down] = [self.cut(nest, x, sizes[0]), self.cut(nest, y, sizes[1])];
        self.push("tile", [names, Arg::Sizes(sizes)]).made = vec![across[0], down[0], across[1], down[1]];
        self.tail(nest, &wholes[0], [x + 1, x + 2]);
        self.tail(nest, &wholes[1], [y, y + 1]);
        nest.reorder(&[x + 2, y + 1, x + 1, y]);
    }

    pub fn fuse_at(&mut self, nest: &mut Nest, place: usize) {
        let (inner, id) = (nest.axes.remove(place + 1), self.new_id());
        self.push("fuse", [inner.arg(), nest.axes[place].arg()]).made = vec![id];
        nest.axes[place] = inner.joined(&nest.axes[place], id);
    }

    pub fn fuse(&mut self, nest: &mut Nest) -> Option<()> {
        let free = nest.places(Axis::is_free);
        let place = self.dice.any_of(free.windows(2).filter(|pair| pair[0] + 1 == pair[1]))?[0];
        self.fuse_at(nest, place);
        Some(())
    }

    pub fn skew_at(&mut self, nest: &mut Nest, [outer, inner]: [usize; 2], factor: i32) -> Option<()> {
        let made = [self.new_id(), self.new_id()];
        self.push("skew", [nest.axes[inner].arg(), nest.axes[outer].arg(), Arg::Number(factor)]).made = made.into();
        let [wave, step] = made.map(|id| Axis { extent: None, ..nest.axes[inner].joined(&nest.axes[outer], id) });
        (nest.axes[outer], nest.axes[inner]) = (wave, step);
        Some(())
    }

    pub fn reorder(&mut self, nest: &mut Nest) -> Option<()> {
        let mut places = Some(nest.places(|axis| axis.name.is_some())).filter(|places| places.len() > 1)?;
        self.dice.0.shuffle(&mut places);
        places.truncate(self.dice.between(2, 4) as usize);
        if places.is_sorted_by(|a, b| a > b) {
            places.reverse();
        }
        self.reorder_at(nest, &places);
        Some(())
    }

    /// As `Nest::reorder`.
    pub fn reorder_at(&mut self, nest: &mut Nest, places: &[usize]) {
        self.push("reorder", [nest.names(places)]);
        nest.reorder(places);
    }

    pub fn peel(&mut self, nest: &mut Nest, place: usize, kind: Kind, factor: u32) {
        let whole = nest.axes[place].clone();
        self.push(if kind == Kind::Vector { "vectorize" } else { "unroll" }, [whole.arg(), Arg::Number(factor as i32)]);
        self.cut(nest, place, factor);
        nest.axes[place].name = whole.name;
        (nest.axes[place + 1].name, nest.axes[place + 1].kind) = (None, kind);
    }

    pub fn vectorize(&mut self, nest: &mut Nest) -> Option<()> {
        let named = Some(nest.places(|axis| axis.name.is_some())).filter(|_| !self.aim.is_simulated)?;
        let along_rows = nest.places(|axis| axis.name.is_some() && axis.dims.contains(&0));
        let usual = if self.dice.chance(60) { along_rows.last().or(named.last()) } else { named.last() };
        let scans = nest.places(|axis| axis.name.is_some() && axis.is_scan);
        let dared = nest.places(|axis| nest.is_dared && axis.name.is_some() && axis.is_reduction);
        let usual = scans.last().or(self.dice.any_of(&dared)).or(usual);
        let place =
            if self.dice.chance(if nest.is_dared { 65 } else { 80 }) { *usual? } else { self.dice.any_of(named)? };
        let (whole, lanes) =
            (nest.axes[place].clone(), self.dice.pick(&[2, 2, 4, 4, 4, 4, 8, 8, 8, 16, 16, 32, 64, 3, 6]));
        self.peel(nest, place, Kind::Vector, lanes);
        self.tail(nest, &whole, [place, place + 1]);
        Some(())
    }

    pub fn unroll(&mut self, nest: &mut Nest) -> Option<()> {
        let place = self.dice.any_of(nest.places(|axis| axis.name.is_some()))?;
        let whole = nest.axes[place].clone();
        let factor = whole.extent.filter(|_| self.dice.chance(60)).unwrap_or(self.dice.pick(&[2, 2, 3, 4]));
        self.peel(nest, place, Kind::Unrolled, factor.max(1));
        self.tail(nest, &whole, [place, place + 1]);
        Some(())
    }

    pub fn parallel(&mut self, nest: &mut Nest) -> Option<()> {
        let (free, ordered) = (nest.places(Axis::is_free), nest.places(|axis| axis.is_free() && axis.is_ordered));
        let place = match self.dice.any_of(ordered) {
            Some(place) if nest.freedom == Freedom::Atomic => place,
            _ if self.dice.chance(60) => *free.first()?,
            _ => self.dice.any_of(free)?,
        };
        self.push("parallel", [nest.axes[place].arg()]);
        nest.axes[place].kind = Kind::Parallel;
        Some(())
    }

    fn partition(&mut self, nest: &mut Nest) -> Option<()> {
        let place = self.dice.any_of(nest.places(|axis| axis.name.is_some())).filter(|_| !self.aim.on_gpu)?;
        let method = self.dice.pick(&["never_partition", "always_partition"]);
        self.push(method, [nest.axes[place].arg()]);
        Some(())
    }

    /// Makes a nest write whole pixels in vectors. Its outermost loop is over a few channels.
    pub fn interleave(&mut self, nest: &mut Nest, channels: u32) {
        let last = nest.axes.len() - 1;
        let places: Vec<usize> = [0].into_iter().chain((1..=last).rev()).collect();
        self.reorder_at(nest, &places);
        self.peel(nest, last, Kind::Unrolled, channels);
        let lanes = self.dice.pick(&[4, 8, 16]);
        self.peel(nest, last - 1, Kind::Vector, lanes);
    }

    /// The same, for a nest whose channels `interleaved` has taken.
    pub fn vectorize_pixels(&mut self, nest: &mut Nest) -> Option<()> {
        let x = nest.places(|axis| axis.is_free() && axis.dims == [0]).pop()?;
        let lanes = self.dice.pick(&[4, 8, 16, 32, 64]);
        self.peel(nest, x, Kind::Vector, lanes);
        Some(())
    }
}
