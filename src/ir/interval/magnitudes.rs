//! Bounds on absolute values, distances and squares.
//!
//! Each uses one operand twice, as in `max(a, -a)`. Bounded one at a time, the two could be at their least together, and
//! the result would seem to go below zero.

use super::{Interval, Intervals, within_range};
use crate::ir::{ExprId, Exprs, Op, Scalar};

impl Intervals {
    /// The bounds of a sized integer are exact, and may leave its type.
    pub(super) fn magnitude_rule(&self, exprs: &mut Exprs, id: ExprId) -> Option<Interval> {
        let (ty, args) = (exprs.scalar(id), exprs.args(id));
        match (exprs.op(id), &args[..]) {
            (Op::Abs, &[a]) => {
                let bounds = self.absolute(exprs, a);
                Some(within_range(exprs, bounds, id))
            }
            // The square of a u32 may not fit an `Idx`.
            (Op::Mul, &[a, b]) if a == b && ty != Scalar::U32 => {
                let bounds = self.absolute(exprs, a);
                Some(bounds.map(|end| exprs.mul(end, end)))
            }
            // Of two values with a fixed sum, one is at least half of it, and one at most.
            (op @ (Op::Min | Op::Max), &[a, b]) if ty == Scalar::Idx => {
                let sum = self.fixed_sum(exprs, a, b).filter(|&sum| exprs.range(sum).is_small())?;
                let [a, b] = [a, b].map(|operand| self.operand(exprs, operand));
                let middle = if op == Op::Min { exprs.div(sum, 2) } else { exprs.div_ceil(sum, 2) };
                let plain = Interval { lo: exprs.binary(op, a.lo, b.lo), hi: exprs.binary(op, a.hi, b.hi) };
                Some(plain.map(|end| exprs.binary(op, end, middle)))
            }
            (Op::Max, &[a, b]) if ty.is_signed() && is_negation(exprs, b, a) => {
                // The magnitude of the least value leaves the type, which shows that it wraps.
                Some(self.absolute(exprs, a))
            }
            (Op::Sub, &[greater, less]) if ty.is_integer() && are_sorted(exprs, less, greater) => {
                let [a, b] = [0, 1].map(|side| self.operand(exprs, exprs[less].args[side]));
                let difference = Interval { lo: exprs.sub(a.lo, b.hi), hi: exprs.sub(a.hi, b.lo) };
                Some(absolute(exprs, difference))
            }
            _ => None,
        }
    }

    fn absolute(&self, exprs: &mut Exprs, id: ExprId) -> Interval {
        let bounds = self.operand(exprs, id);
        absolute(exprs, bounds)
    }
}

fn absolute(exprs: &mut Exprs, bounds: Interval) -> Interval {
    let is_float = exprs.scalar(bounds.lo).is_float();
    let negated = bounds.map(|end| if is_float { exprs.unary(Op::Neg, end) } else { exprs.mul(end, -1) });
    let nearest = exprs.max(bounds.lo, negated.hi);
    Interval { lo: exprs.max(nearest, 0), hi: exprs.max(bounds.hi, negated.lo) }
}

fn is_negation(exprs: &Exprs, id: ExprId, of: ExprId) -> bool {
    exprs.op(id) == Op::Sub && exprs.as_int(exprs[id].args[0]) == Some(0) && exprs[id].args[1] == of
}

/// Whether they are the `min` and the `max` of the same operands.
fn are_sorted(exprs: &Exprs, less: ExprId, greater: ExprId) -> bool {
    (exprs.op(less), exprs.op(greater)) == (Op::Min, Op::Max) && exprs[less].args == exprs[greater].args
}
