//! Logarithms, as an exponent plus the logarithm of a significand near one.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use super::coefficients::{self, FAST_LOG, FAST_LOG2, LOG_DOUBLE, LOG_SINGLE};
use super::value::{Format, Value, power_of_two};
use crate::ir::Scalar;

/// A positive normal `x` as a significand from √½ to √2, and its power of two as a float.
fn decompose_normal(x: Value) -> (Value, Value) {
    let Format { float, bias, fraction, .. } = Format::of(x);
    let least = x.like(FRAC_1_SQRT_2).bits();
    let shifted = x.bits() - least;
    let significand = ((shifted & ((1 << fraction) - 1)) + least).bitcast(float);
    if float == Scalar::F32 {
        return (significand, (shifted >> fraction).cast(float));
    }
    // Few machines convert 64-bit lanes, or shift them arithmetically.
    let biased = (x.bits() + (x.like(1.0).bits() - least)).bitcast(float.unsigned()) >> fraction;
    let whole_numbers = x.like(power_of_two(fraction));
    (significand, (biased.bits() | whole_numbers.bits()).bitcast(float) - (whole_numbers + bias))
}

/// Likewise, for denormals too.
pub fn decompose(x: Value) -> (Value, Value) {
    let Format { bias, fraction, .. } = Format::of(x);
    let is_denormal = x.lt(power_of_two(1 - bias));
    let (significand, exponent) = decompose_normal(x.unless(is_denormal, x * power_of_two(fraction)));
    (significand, exponent.unless(is_denormal, exponent - fraction))
}

pub fn log(x: Value) -> Value {
    let (significand, exponent) = decompose(x);
    let f = significand - 1.0;
    let &[ln2_head, ln2_tail] = coefficients::LN_2.of(x) else { unreachable!("ln 2 has two addends") };
    // What `log(1 + f)` has beyond `f`, with the small part of the exponent's share.
    let rest = if x.scalar() == Scalar::F32 {
        f.polynomial(LOG_SINGLE).mul_add(f * f, exponent * ln2_tail)
    } else {
        // A division costs less than the 14 terms that it saves: log(1 + f) = 2 atanh(s), and
        // 2s = f - f²/2 + s f²/2, where the quotient's error is in the least term.
        let s = f / (f + 2.0);
        let half_square = f * f * 0.5;
        (s * s).polynomial(LOG_DOUBLE).mul_add(s * s, half_square).mul_add(s, exponent * ln2_tail) - half_square
    };
    x.unless(x.lt(f64::INFINITY), exponent.mul_add(ln2_head, f + rest))
        .unless(x.le(0.0), f64::NEG_INFINITY)
        .unless(x.lt(0.0), f64::NAN)
}

pub fn fast_log(x: Value) -> Value {
    let (significand, exponent) = decompose_normal(x);
    let f = significand - 1.0;
    f.polynomial(FAST_LOG).mul_add(f, exponent * LN_2)
}

pub fn fast_log2(x: Value) -> Value {
    let (significand, exponent) = decompose_normal(x);
    let f = significand - 1.0;
    f.polynomial(FAST_LOG2).mul_add(f, exponent)
}
