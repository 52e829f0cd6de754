//! Sliding windows: a stage that is stored outside a loop computes only what the iteration before did not.
//!
//! Consecutive iterations of a stencil need overlapping regions of its producer. After each computation, all of the
//! region that was asked for holds values, so the previous iteration's region can be left out of this one's. It is
//! found by substituting `counter - 1` in the bounds, and may differ in one dimension only. Leaving it out is right if
//! that iteration got this far and the window moved the expected way. Whatever cannot be proven of this is tested at
//! run time, and a failed test computes the whole region, so no proof of monotonicity is needed.
//!
//! ```text
//! for y: p over y - 1 ..= y + 1          for y: p over (y > 0 ? y + 1 : y - 1) ..= y + 1
//! ```

use super::{Builder, Region};
use crate::ir::{Diagnostic, ExprId, Exprs, Interval, Op, StageId, Type, VarId};

pub struct Slide {
    /// What is left to compute.
    pub fresh: Region,
    /// A dimension that can be folded without the loss of anything that is used again.
    pub may_fold: Option<usize>,
    /// The one dimension in which the window moves, if both its ends provably go one way, and whether that is down.
    pub direction: Option<(usize, bool)>,
    /// The counters of the outermost loop along which it slides, and of those inside that.
    pub counters: Vec<VarId>,
}

impl Builder<'_> {
    /// `None` if every iteration computes all of `whole`.
    pub(super) fn slide(&mut self, id: StageId, whole: &Region) -> Option<Slide> {
        let (stage, program) = (self.plan.stage(id), self.program);
        let first = self.open.iter().position(|open| Some(open.site) == stage.store_site).map_or(0, |at| at + 1);
        let loops: Vec<(VarId, usize)> =
            self.open[first..].iter().filter_map(|open| Some((open.counter?, open.path_start))).collect();
        let is_pure = |d: &usize| program.definitions_of(id).all(|each| program.pure_dims(each).contains(d));
        let pure: Vec<usize> = (0..whole.dims.len()).filter(is_pure).collect();
        // Updates leave unfinished values around what was asked for, which must not land on finished ones.
        let reach = match () {
            () if stage.nests.len() > 1 && stage.nests.iter().any(|nest| nest.demands.iter().any(Option::is_some)) => 0,
            () if pure.len() < whole.dims.len() => 1,
            () => loops.len(),
        };
        // A ring keeps values from one iteration to the next only if the loops inside do not turn it.
        let stands_within = |exprs: &Exprs, d: usize, position: usize| {
            let Interval { lo, hi } = whole.dims[d];
            loops[position + 1..].iter().all(|&(var, _)| !exprs.uses(lo, var) && !exprs.uses(hi, var))
        };
        let mut slide: Option<Slide> = None;
        for (position, &(counter, path_start)) in loops.iter().enumerate().skip(loops.len().saturating_sub(reach)) {
            let mut folded = (0..whole.dims.len()).filter(|&d| stage.dims[d].fold.is_some());
            if !folded.all(|d| stands_within(self.exprs, d, position)) {
                continue;
            }
            let reached = [&self.path[path_start..], &[whole.used]].concat();
            let Some(overlap) = Overlap::find(self.exprs, whole, counter, &reached, &pure) else { continue };
            let may_fold = overlap.moving.map(|(d, _)| d).filter(|&d| stands_within(self.exprs, d, position));
            let counters = loops[position..].iter().map(|&(var, _)| var).collect();
            let slide =
                slide.get_or_insert(Slide { fresh: whole.clone(), may_fold, direction: overlap.direction, counters });
            slide.direction.take_if(|&mut first| overlap.moving.is_some() && Some(first) != overlap.direction);
            overlap.remove_from(self.exprs, &mut slide.fresh);
        }
        if slide.is_none() && !loops.is_empty() {
            let name = &program.stage(id).name;
            let cause = format!(
                "stage `{name}` is stored outside where it is computed, but no iteration can use the values of the one before"
            );
            let remedy = "a window slides along one dimension, in which every update is pure; `hoist_storage` only saves allocating";
            self.parts.warnings.push(Diagnostic::new(stage.stored_at, cause, remedy));
        }
        slide
    }

    /// Values are kept only while `counters` run. So in a dimension that those do not move, the storage need hold no
    /// more than `window`, however far out the schedule put it.
    pub(super) fn shrink_storage(&mut self, id: StageId, window: &[Interval], counters: &[VarId]) {
        let moves = |end| counters.iter().any(|&counter| self.exprs.uses(end, counter));
        // A trial may not have inferred the loops further out.
        let Some(stored) = self.stored.get_mut(&id) else { return };
        for (dim, &held) in stored.dims.iter_mut().zip(window).filter(|(_, held)| !moves(held.lo) && !moves(held.hi)) {
            *dim = held;
        }
    }
}

/// What one loop's previous iteration left behind.
struct Overlap {
    /// Whether it did.
    holds: ExprId,
    /// The dimension in which the region moves, if it does, and the part of it that is new.
    moving: Option<(usize, Interval)>,
    direction: Option<(usize, bool)>,
}

impl Overlap {
    /// The region may move in one of `pure`. `reached` holds in this iteration.
    fn find(exprs: &mut Exprs, whole: &Region, counter: VarId, reached: &[ExprId], pure: &[usize]) -> Option<Overlap> {
        let now = exprs.var(counter);
        let step_back = [(counter, exprs.sub(now, 1))];
        let before = |exprs: &mut Exprs, id| exprs.substitute(id, &step_back);
        let is_not_first = exprs.gt(now, 0);
        let mut conditions = vec![exprs.unary(Op::Likely, is_not_first)];
        for condition in reached.iter().flat_map(|&each| exprs.conjuncts(each)).collect::<Vec<_>>() {
            let earlier = before(exprs, condition);
            conditions.extend((!implies(exprs, condition, earlier)).then_some(earlier));
        }
        let earlier = |dim: &Interval| Interval { lo: before(exprs, dim.lo), hi: before(exprs, dim.hi) };
        let earlier: Vec<Interval> = whole.dims.iter().map(earlier).collect();
        let mut direction = None;
        let moving = match (0..earlier.len()).filter(|&d| earlier[d] != whole.dims[d]).collect::<Vec<_>>()[..] {
            [] => None,
            [d] if pure.contains(&d) => {
                let (old, new) = (earlier[d], whole.dims[d]);
                if exprs.proves_at_most(old.hi, new.lo, -1) || exprs.proves_at_most(new.hi, old.lo, -1) {
                    return None;
                }
                let descends = exprs.proves_at_most(new.lo, old.lo, 0) && !exprs.proves_at_most(old.hi, new.hi, 0);
                let [behind, ahead] = if descends { [new, old] } else { [old, new] };
                let is_steady =
                    exprs.proves_at_most(behind.lo, ahead.lo, 0) && exprs.proves_at_most(behind.hi, ahead.hi, 0);
                direction = is_steady.then_some((d, descends));
                conditions.push(if descends { exprs.le(new.hi, old.hi) } else { exprs.le(old.lo, new.lo) });
                Some(match descends {
                    true => (d, Interval { lo: new.lo, hi: exprs.sub(old.lo, 1) }),
                    false => (d, Interval { lo: exprs.add(old.hi, 1), hi: new.hi }),
                })
            }
            _ => return None,
        };
        Some(Overlap { holds: exprs.all(conditions), moving, direction })
    }

    fn remove_from(&self, exprs: &mut Exprs, region: &mut Region) {
        let is_left = match self.moving {
            None => exprs.not(self.holds),
            Some((d, new)) => {
                let all = region.dims[d];
                let left = Interval { lo: exprs.max(all.lo, new.lo), hi: exprs.min(all.hi, new.hi) };
                let (has_points, is_first) = (exprs.le(left.lo, left.hi), exprs.not(self.holds));
                let [lo, hi] =
                    [(left.lo, all.lo), (left.hi, all.hi)].map(|(left, all)| exprs.select(self.holds, left, all));
                region.dims[d] = Interval { lo, hi };
                exprs.or(is_first, has_points)
            }
        };
        region.used = exprs.and(region.used, is_left);
    }
}

fn implies(exprs: &mut Exprs, given: ExprId, goal: ExprId) -> bool {
    match (exprs.op(given), &exprs.args(given)[..], &exprs.args(goal)[..]) {
        _ if given == goal => true,
        (op @ (Op::Lt | Op::Le), &[a, b], &[c, d])
            if exprs.op(goal) == op && [a, c].map(|id| exprs.ty(id)) == [Type::IDX; 2] =>
        {
            let (excess, goal_excess) = (exprs.sub(a, b), exprs.sub(c, d));
            exprs.proves_at_most(goal_excess, excess, 0)
        }
        _ => false,
    }
}
