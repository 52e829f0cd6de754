//! Bounds on floats. Rounding is monotonic, so the same operation on the bounds gives exact bounds.
//!
//! A NaN has no place in an interval, but becomes 0 when it is cast to a coordinate, so it must be known when there may
//! be one. Arithmetic makes a NaN only of operands that include `0 * inf`, `inf - inf` or the like, and then one corner
//! is NaN or the corners are both infinities. Either way the bounds are `-inf` to `inf`, which hold the 0 after a cast.
//! So a scale that is given at run time needs no test. Only operations such as `abs` narrow those bounds again while
//! they pass the NaN on. They hide it, and a condition on the scope says when.

use std::f64::consts::{FRAC_PI_2, PI};

use super::{Interval, Intervals, corners, quotients, within_range};
use crate::ir::{ExprId, Exprs, MathFn, Op, Range};

/// Covers the error of a math function, and the rounding of its limit to `f16`.
const MARGIN: f64 = 1.0 + 1.0 / 512.0;

impl Intervals {
    pub(super) fn float_rule(&self, exprs: &mut Exprs, id: ExprId) -> Option<Interval> {
        let (op, args) = (exprs.op(id), exprs.args(id));
        if let Op::Math(function) = op {
            let [lo, hi] = [-MARGIN, MARGIN].map(|side| Some(exprs.float(exprs.ty(id), side * amplitude(function)?)));
            return Some(Interval { lo: lo?, hi: hi? });
        }
        let a = self.operand(exprs, args[0]);
        let &[left, right] = &args[..] else {
            return match op {
                Op::Floor | Op::Ceil | Op::Round | Op::Trunc => Some(a.map(|end| exprs.unary(op, end))),
                Op::Neg => Some(Interval { lo: exprs.unary(op, a.hi), hi: exprs.unary(op, a.lo) }),
                Op::Sqrt => {
                    let roots = a.map(|end| exprs.max(end, 0.0)).map(|end| exprs.unary(op, end));
                    Some(within_range(exprs, roots, id))
                }
                _ => None,
            };
        };
        let b = self.operand(exprs, right);
        let keeps_sign = matches!(exprs.range(right), Range::Float(lo, hi) if lo > 0.0 || hi < 0.0);
        match op {
            // A NaN on the left gives the right operand.
            Op::Min | Op::Max => {
                let plain = Interval { lo: exprs.binary(op, a.lo, b.lo), hi: exprs.binary(op, a.hi, b.hi) };
                let with_nan =
                    if op == Op::Min { Interval { hi: b.hi, ..plain } } else { Interval { lo: b.lo, ..plain } };
                let hides_nan = self.hides_nan(exprs, left);
                Some(with_nan.or_else(exprs, hides_nan, plain))
            }
            Op::Add | Op::Sub | Op::Mul => Some(corners(exprs, op, a, b)),
            Op::Div if !self.varies(exprs, right) => Some(corners(exprs, op, a, b)),
            Op::Div if keeps_sign => Some(quotients(exprs, a, b, right)),
            _ => None,
        }
    }

    /// When the bounds that a rule gives for `id` may hide a NaN. Without a rule they are everything, and hide none.
    pub(super) fn nan_rule(&self, exprs: &mut Exprs, id: ExprId) -> ExprId {
        let args = exprs.args(id);
        let mut causes: Vec<ExprId> = args.iter().map(|&arg| self.hides_nan(exprs, arg)).collect();
        match (exprs.op(id), &args[..]) {
            (Op::Min | Op::Max, &[_, b]) => causes = vec![self.may_be_nan(exprs, b)],
            (Op::Abs, &[a]) | (Op::Div, &[_, a]) => causes.push(self.may_be_nan(exprs, a)),
            (Op::Mul, &[a, b]) if a == b => causes.push(self.may_be_nan(exprs, a)),
            (Op::Sqrt, &[a]) => {
                let least = self.operand(exprs, a).lo;
                causes.push(exprs.lt(least, 0.0));
            }
            // The sine of an infinity is NaN too.
            (Op::Math(function), _) if amplitude(function).is_some() => {
                for &arg in &args {
                    let Interval { lo, hi } = self.operand(exprs, arg);
                    causes.extend([exprs.eq(lo, f64::NEG_INFINITY), exprs.eq(hi, f64::INFINITY)]);
                }
            }
            _ => {}
        }
        causes.into_iter().fold(exprs.bool(false), |any, cause| exprs.or(any, cause))
    }

    pub(super) fn hides_nan(&self, exprs: &mut Exprs, id: ExprId) -> ExprId {
        self.hidden_nans.get(&id).copied().unwrap_or_else(|| exprs.bool(false))
    }

    fn may_be_nan(&self, exprs: &mut Exprs, id: ExprId) -> ExprId {
        if exprs.range(id) != Range::AnyFloat {
            return exprs.bool(false);
        }
        if !self.varies(exprs, id) {
            return exprs.ne(id, id);
        }
        let (least, is_hidden) = (self.operand(exprs, id).lo, self.hides_nan(exprs, id));
        let is_shown = exprs.eq(least, f64::NEG_INFINITY);
        exprs.or(is_hidden, is_shown)
    }
}

/// The greatest magnitude of a function that has one, and that gives a number for every finite argument.
fn amplitude(function: MathFn) -> Option<f64> {
    match function {
        MathFn::Sin | MathFn::Cos | MathFn::Tanh | MathFn::Erf => Some(1.0),
        MathFn::Atan => Some(FRAC_PI_2),
        MathFn::Atan2 => Some(PI),
        _ => None,
    }
}

/// A value as an interval, which is everything if the value is NaN.
pub(super) fn without_nan(exprs: &mut Exprs, value: ExprId) -> Interval {
    match exprs.range(value) {
        Range::AnyFloat => Interval { lo: exprs.max(value, f64::NEG_INFINITY), hi: exprs.min(value, f64::INFINITY) },
        _ => Interval::point(value),
    }
}
