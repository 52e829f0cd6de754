//! Constant bounds on a value, worked out once for each node as it is made.

use super::{MAX_MAGNITUDE, Op, Scalar, decode_float, decode_int, encode_float, encode_int, evaluate};

/// Inclusive bounds that hold for every lane, wherever the expression is evaluated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Range {
    Int(i128, i128),
    /// A float that is not NaN.
    Float(f64, f64),
    /// A float about which nothing is known.
    AnyFloat,
}

impl Range {
    pub fn full(ty: Scalar) -> Range {
        if ty.is_float() { Range::AnyFloat } else { Range::Int(ty.limits().0, ty.limits().1) }
    }

    pub fn between(lo: i64, hi: i64) -> Range {
        Range::Int(lo.into(), hi.into())
    }

    pub fn ints(self) -> (i128, i128) {
        match self {
            Range::Int(lo, hi) => (lo, hi),
            _ => unreachable!("a float has no integer range"),
        }
    }

    /// Whether every value is an integer that `ty` can hold.
    pub fn fits(self, ty: Scalar) -> bool {
        matches!(self, Range::Int(lo, hi) if ty.limits().0 <= lo && hi <= ty.limits().1)
    }

    /// Whether every value is an integer so far from the ends of `Idx` that it needs no check for overflow.
    pub fn is_small(self) -> bool {
        matches!(self, Range::Int(lo, hi) if hi.max(-lo) < MAX_MAGNITUDE)
    }

    /// Whether `op`, on `Idx` operands in these ranges, needs a check for overflow.
    pub fn may_overflow(op: Op, operands: [Range; 2]) -> bool {
        matches!(op, Op::Add | Op::Sub | Op::Mul) && !Range::of(op, Scalar::Idx, Scalar::Idx, &operands).is_small()
    }

    pub fn hull(self, other: Range) -> Range {
        match (self, other) {
            (Range::Int(a, b), Range::Int(c, d)) => Range::Int(a.min(c), b.max(d)),
            (Range::Float(a, b), Range::Float(c, d)) => Range::Float(a.min(c), b.max(d)),
            _ => Range::AnyFloat,
        }
    }

    /// The range of `op` giving `to`, whose first operand has type `from`.
    pub fn of(op: Op, to: Scalar, from: Scalar, args: &[Range]) -> Range {
        let known = match op {
            Op::Const(bits) if to.is_float() => floats(&[decode_float(to, bits)]),
            Op::Const(bits) => Some(Range::Int(decode_int(to, bits), decode_int(to, bits))),
            Op::Select => Some(args[1].hull(args[2])),
            Op::Broadcast | Op::Extract(_) | Op::Slice(_) | Op::Permute => Some(args[0]),
            Op::Build | Op::Concat | Op::Shuffle(_) => args.iter().copied().reduce(Range::hull),
            Op::Cast | Op::Convert => cast(to, from, args[0]),
            _ if op.is_comparison() && to != Scalar::Bool => Some(Range::Int(-1, 0)),
            _ if !op.is_lanewise() || to != from => None,
            _ if to.is_float() => float_op(op, to, args),
            _ => integer_op(op, to, args).and_then(|(lo, hi)| unless_wrapped(to, lo, hi)),
        };
        known.unwrap_or(Range::full(to))
    }
}

/// An `Idx` is no exception: its range decides which checks for overflow it needs, so it cannot assume that they pass.
pub(super) fn unless_wrapped(ty: Scalar, lo: i128, hi: i128) -> Option<Range> {
    Some(Range::Int(lo, hi)).filter(|range| range.fits(ty))
}

fn floats(values: &[f64]) -> Option<Range> {
    let ranges = values.iter().map(|&v| if v.is_nan() { Range::AnyFloat } else { Range::Float(v, v) });
    ranges.reduce(Range::hull)
}

fn cast(to: Scalar, from: Scalar, range: Range) -> Option<Range> {
    let ends = match range {
        _ if to == Scalar::Bool => return None,
        Range::Int(lo, hi) if !to.is_float() => return unless_wrapped(to, lo, hi),
        Range::Int(lo, hi) => [lo, hi].map(|end| encode_int(from, end)),
        Range::Float(lo, hi) => [lo, hi].map(|end| encode_float(from, end)),
        Range::AnyFloat => return None,
    };
    let [lo, hi] = ends.map(|end| evaluate(Op::Cast, to, from, &[end]));
    Some(match to.is_float() {
        true => Range::Float(decode_float(to, lo), decode_float(to, hi)),
        false => Range::Int(decode_int(to, lo), decode_int(to, hi)),
    })
}

fn float_op(op: Op, ty: Scalar, args: &[Range]) -> Option<Range> {
    let apply = |args: &[f64]| {
        let bits: smallvec::SmallVec<[u64; 2]> = args.iter().map(|&v| encode_float(ty, v)).collect();
        decode_float(ty, evaluate(op, ty, ty, &bits))
    };
    match (op, args) {
        (Op::Min, &[Range::AnyFloat, Range::Float(_, hi)]) => Some(Range::Float(f64::NEG_INFINITY, hi)),
        (Op::Max, &[Range::AnyFloat, Range::Float(lo, _)]) => Some(Range::Float(lo, f64::INFINITY)),
        (Op::Min | Op::Max, &[Range::Float(a, b), Range::Float(c, d)]) => floats(&[apply(&[a, c]), apply(&[b, d])]),
        (Op::Add | Op::Sub | Op::Mul | Op::Div, &[Range::Float(a, b), Range::Float(c, d)]) => {
            let finite = [a, b, c, d].iter().all(|end| end.is_finite());
            if !finite || (op == Op::Div && c <= 0.0 && d >= 0.0) {
                return None;
            }
            floats(&[[a, c], [a, d], [b, c], [b, d]].map(|corner| apply(&corner)))
        }
        (Op::Abs, &[Range::Float(lo, hi)]) => floats(&[lo.abs(), hi.abs(), 0f64.clamp(lo, hi).abs()]),
        (Op::Neg | Op::Sqrt | Op::Floor | Op::Ceil | Op::Round | Op::Trunc, &[Range::Float(lo, hi)]) => {
            floats(&[apply(&[lo]), apply(&[hi])])
        }
        _ => None,
    }
}

/// The exact bounds, before any wrapping.
fn integer_op(op: Op, ty: Scalar, args: &[Range]) -> Option<(i128, i128)> {
    let &[Range::Int(a, b), Range::Int(c, d)] = args else { return None };
    let corners = |f: &dyn Fn(i128, i128) -> Option<i128>| {
        let values = [f(a, c)?, f(a, d)?, f(b, c)?, f(b, d)?];
        Some((*values.iter().min()?, *values.iter().max()?))
    };
    let count_in_range = c >= 0 && d < ty.bits().into();
    let all_ones = |v: i128| (v as u128 + 1).next_power_of_two() as i128 - 1;
    match op {
        Op::Add => Some((a + c, b + d)),
        Op::Sub => Some((a - d, b - c)),
        Op::Mul => corners(&i128::checked_mul),
        Op::MulHigh => corners(&|x, y| Some(x.checked_mul(y)? >> ty.bits())),
        Op::Average => Some(((a + c + 1) >> 1, (b + d + 1) >> 1)),
        Op::HalvingAdd => Some(((a + c) >> 1, (b + d) >> 1)),
        Op::Distance => Some((0, (b - c).max(d - a))),
        Op::Div if c > 0 || d < 0 => corners(&i128::checked_div_euclid),
        Op::Div if c == 0 => Some((a.min(0), b.max(0))),
        Op::Div => Some((a.min(-b).min(0), b.max(-a).max(0))),
        Op::Mod => {
            let below_divisor = (c.abs().max(d.abs()) - 1).max(0);
            Some((0, if a >= 0 { below_divisor.min(b) } else { below_divisor }))
        }
        Op::Min => Some((a.min(c), b.min(d))),
        Op::Max => Some((a.max(c), b.max(d))),
        Op::And if a >= 0 && c >= 0 => Some((0, b.min(d))),
        Op::And if a >= 0 || c >= 0 => Some((0, if a >= 0 { b } else { d })),
        Op::Or | Op::Xor if a >= 0 && c >= 0 => Some((0, all_ones(b.max(d)))),
        Op::Shl if count_in_range => corners(&|x, count| x.checked_mul(1 << count)),
        Op::Shr if count_in_range => corners(&|x, count| Some(x >> count)),
        Op::Shr => Some((a.min(0), b.max(0))),
        _ => None,
    }
}
