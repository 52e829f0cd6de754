//! Bounds on coordinates that wrap around or reflect, so that a tile of a repeated or mirrored image needs only its
//! part of the image. They are the least and the greatest value, which makes them monotonic.

use super::{Interval, Intervals, greatest_remainder};
use crate::ir::{ExprId, Exprs, Op, Type};

/// A shorter period is taken whole, because bounds that are constant let loops unroll and stages stay in registers.
const SHORT_PERIOD: i128 = 64;

/// What a remainder runs through, as its dividend goes up.
struct Remainders {
    first: Interval,
    /// Whether it then starts again from 0.
    wraps: ExprId,
    second: Interval,
}

impl Intervals {
    /// For `a % period`, and for `min(a % period, turn - a % period)`.
    pub(super) fn wrapping_rule(&self, exprs: &mut Exprs, id: ExprId) -> Option<Interval> {
        let (remainder, turn) = match (exprs.op(id), &exprs[id].args[..]) {
            _ if exprs.ty(id) != Type::IDX => return None,
            (Op::Mod, _) => (id, None),
            (Op::Min, &[a, b]) if exprs.op(a) == Op::Mod => (a, Some(self.fixed_sum(exprs, a, b)?)),
            _ => return None,
        };
        let Remainders { first, wraps, second } = self.remainders(exprs, remainder)?;
        let [first, second] = [first, second].map(|run| turn.map_or(run, |turn| reflected(exprs, run, turn)));
        Some(first.hull(exprs, second).or_else(exprs, wraps, first))
    }

    /// `a + b`, if what varies in them cancels.
    pub(super) fn fixed_sum(&self, exprs: &mut Exprs, a: ExprId, b: ExprId) -> Option<ExprId> {
        let mut sum = exprs.linear(a);
        let is_fixed = sum.add(exprs, b, 1) && !sum.terms.iter().any(|&(atom, _)| self.varies(exprs, atom));
        is_fixed.then(|| exprs.sum(&sum))
    }

    fn remainders(&self, exprs: &mut Exprs, remainder: ExprId) -> Option<Remainders> {
        let &[dividend, period] = &exprs[remainder].args[..] else { return None };
        if self.varies(exprs, period) || exprs.range(period).ints().1 <= SHORT_PERIOD || !exprs.range(period).is_small()
        {
            return None;
        }
        let (dividend, last) = (self.operand(exprs, dividend), greatest_remainder(exprs, Interval::point(period)));
        let (start, span) = (exprs.rem(dividend.lo, period), exprs.sub(dividend.hi, dividend.lo));
        let end = exprs.add(start, span);
        let past = exprs.sub(end, last);
        let second_end = exprs.sub(past, 1);
        Some(Remainders {
            first: Interval { lo: start, hi: exprs.min(end, last) },
            wraps: exprs.gt(end, last),
            second: Interval { lo: exprs.idx(0), hi: exprs.min(second_end, last) },
        })
    }

    /// False if `condition` is the test of a boundary condition, and some comparison in it fails throughout.
    pub(super) fn may_hold(&self, exprs: &mut Exprs, condition: ExprId) -> ExprId {
        let mut comparisons = if exprs.op(condition) == Op::Likely { exprs.conjuncts(condition) } else { Vec::new() };
        comparisons.retain(|&id| matches!(exprs.op(id), Op::Lt | Op::Le) && exprs.ty(exprs[id].args[0]) == Type::IDX);
        let at_best = |id: ExprId| {
            let [less, more] = [0, 1].map(|side| self.operand(exprs, exprs[id].args[side]));
            exprs.binary(exprs.op(id), less.lo, more.hi)
        };
        let possible: Vec<ExprId> = comparisons.into_iter().map(at_best).collect();
        exprs.all(possible)
    }
}

/// The bounds of `min(r, turn - r)` for `r` in `run`.
fn reflected(exprs: &mut Exprs, run: Interval, turn: ExprId) -> Interval {
    let (back, peak) = (run.map(|end| exprs.sub(turn, end)), exprs.div(turn, 2));
    let hi = exprs.min(run.hi, back.lo);
    Interval { lo: exprs.min(run.lo, back.hi), hi: exprs.min(hi, peak) }
}
