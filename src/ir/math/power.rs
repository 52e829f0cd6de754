//! `pow`, as `exp2(y log2(x))`. The exponential magnifies the logarithm's error as much as a
//! thousandfold, so that is carried in one and a half times the type's precision.

use std::f64::consts::LN_2;

use super::coefficients::{LOG_WIDE, LOG2_SCALE, LOG10_2};
use super::exponential::{exp_near_zero, exponent_limits, fast_exp2, scale};
use super::logarithm::{decompose, fast_log2, with_special_cases};
use super::value::{Format, PerType, Value, power_of_two};

/// A sum whose head has half the type's bits, so that a product of heads is exact. An FMA would give
/// exact products too, but Vulkan does not promise that its FMA is fused.
#[derive(Clone, Copy)]
struct Wide<'a> {
    head: Value<'a>,
    tail: Value<'a>,
}

fn head_of(x: Value) -> Value {
    let format = Format::of(x);
    (x.bits() & (-1 << ((format.fraction + 2) / 2))).bitcast(format.float)
}

impl<'a> Wide<'a> {
    fn split(x: Value<'a>) -> Self {
        let head = head_of(x);
        Wide { head, tail: x - head }
    }

    fn constant(addends: PerType, like: Value<'a>) -> Self {
        Wide { head: like.like(addends.of(like)[0]), tail: like.like(addends.of(like)[1]) }
    }

    /// The sum of terms that come largest first.
    fn sum(terms: &[Value<'a>]) -> Self {
        let add_rest = |first| terms[1..].iter().fold(first, |sum: Value<'a>, &term| sum + term);
        let head = head_of(add_rest(terms[0]));
        Wide { head, tail: add_rest(terms[0] - head) }
    }

    /// An exact large term and a rounded small one.
    fn times(self, other: Self) -> [Value<'a>; 2] {
        [self.head * other.head, self.tail.mul_add(other.head + other.tail, self.head * other.tail)]
    }
}

/// `log2(m) = 2 / (3 ln 2) * s * (3 + s² + …)`, where `s = (m - 1) / (m + 1)`.
fn wide_log2(x: Value) -> Wide {
    let (m, exponent) = decompose(x);
    let reciprocal = x.like(1.0) / (m + 1.0);
    let rough = (m - 1.0) * reciprocal;
    let (head, parts) = (head_of(rough), Wide::split(m));
    // The remainder is exact, so the tail makes up for an inexact division too.
    let remainder = m - 1.0 - head - head * parts.head - head * parts.tail;
    let s = Wide { head, tail: remainder * reciprocal };

    let square = rough * rough;
    let higher = square.polynomial(LOG_WIDE).mul_add(square * square, s.tail * (rough + head));
    let series = Wide::sum(&[x.like(3.0), head * head, higher]);
    let [large, small] = Wide::sum(&s.times(series)).times(Wide::constant(LOG2_SCALE, x));
    Wide::sum(&[exponent, large, small])
}

/// The extra precision makes the logarithm of a power of ten a whole number.
pub fn log10(x: Value) -> Value {
    let [large, small] = wide_log2(x).times(Wide::constant(LOG10_2, x));
    with_special_cases(x, large + small)
}

/// For a finite `x` above zero, and a `y` whose product with the logarithm is finite.
fn positive_pow<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let [large, small] = wide_log2(x).times(Wide::split(y));
    let (least, greatest) = exponent_limits(x);
    let whole = (large + small).round().saturate(least, greatest);
    // Past the limits, this only has to keep the polynomial positive.
    let part = (large - whole + small).saturate(-1.0, 1.0);
    scale(exp_near_zero(part * LN_2), whole, 0)
}

pub fn pow<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    // This even number takes every base but ±1 out of range, just as infinity does.
    let huge = power_of_two(Format::of(x).fraction + 16);
    let y = y.saturate(-huge, huge);
    let base = x.abs();
    // The result for a base of zero, infinity or NaN. The product passes on a NaN in `y`.
    let inverse = base.unless(base.eq(0.0), f64::INFINITY).unless(base.eq(f64::INFINITY), 0.0);
    let extreme = base.unless(y.lt(0.0), inverse) * y.abs();
    let is_ordinary = base.gt(0.0) & base.lt(f64::INFINITY);
    let magnitude = extreme.unless(is_ordinary, positive_pow(base, y));

    let is_odd = y.round().eq(y) & (y * 0.5).round().ne(y * 0.5);
    magnitude
        .unless(is_odd, magnitude.flip_sign(x))
        .unless(x.lt(0.0) & is_ordinary & y.round().ne(y), f64::NAN)
        .unless(x.eq(1.0) | y.eq(0.0), 1.0)
}

pub fn fast_pow<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    // Finite, so that zero to the power of zero is one.
    let log_of_zero = -power_of_two(Format::of(x).bias);
    fast_exp2(fast_log2(x).unless(x.eq(0.0), log_of_zero) * y)
}
