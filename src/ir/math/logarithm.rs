//! Logarithms, as an exponent plus the logarithm of a significand near one, and the inverse hyperbolic
//! functions.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::coefficients::{self, FAST_LOG, FAST_LOG2, LOG_DOUBLE, LOG_SINGLE};
use super::value::{Format, Value, power_of_two};
use crate::ir::Scalar;

/// Subtracting one from `LOG2_E` would leave too few digits.
const LOG2_E_LESS_ONE: f64 = 0.442_695_040_888_963_4;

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

/// `log(1 + f) - f + small`, where `1 + f` is a significand.
fn beyond_linear<'a>(f: Value<'a>, small: Value<'a>) -> Value<'a> {
    if f.scalar() == Scalar::F32 {
        return f.polynomial(LOG_SINGLE).mul_add(f * f, small);
    }
    // A division costs less than the 14 terms that it saves: log(1 + f) = 2 atanh(s), and
    // 2s = f - f²/2 + s f²/2, where the quotient's error is in the least term.
    let s = f / (f + 2.0);
    let half_square = f * f * 0.5;
    (s * s).polynomial(LOG_DOUBLE).mul_add(s * s, half_square).mul_add(s, small) - half_square
}

/// `ordinary` where `x` is positive and finite, and elsewhere what a logarithm in any base gives.
pub fn with_special_cases<'a>(x: Value<'a>, ordinary: Value<'a>) -> Value<'a> {
    x.unless(x.lt(f64::INFINITY), ordinary).unless(x.le(0.0), f64::NEG_INFINITY).unless(x.lt(0.0), f64::NAN)
}

/// The logarithm of a decomposed number, plus `small`, which goes in before the last roundings.
fn log_plus<'a>((significand, exponent): (Value<'a>, Value<'a>), small: Option<Value<'a>>) -> Value<'a> {
    let f = significand - 1.0;
    let &[ln2_head, ln2_tail] = coefficients::LN_2.of(f) else { unreachable!("ln 2 has two addends") };
    let small = small.map_or(exponent * ln2_tail, |small| exponent.mul_add(ln2_tail, small));
    exponent.mul_add(ln2_head, f + beyond_linear(f, small))
}

pub fn log(x: Value) -> Value {
    with_special_cases(x, log_plus(decompose(x), None))
}

pub fn log2(x: Value) -> Value {
    let (significand, exponent) = decompose(x);
    let f = significand - 1.0;
    // The greater part of `f log2(e)` is `f` itself, which is exact.
    let rest = f.mul_add(LOG2_E_LESS_ONE, beyond_linear(f, x.like(0.0)) * LOG2_E);
    with_special_cases(x, f + rest + exponent)
}

/// `log(1 + x)` for a finite `x` that is not negative; `log(2 + 2x)` where `doubled` holds.
fn log_one_plus<'a>(x: Value<'a>, doubled: Option<Value<'a>>) -> Value<'a> {
    let sum = x + 1.0;
    let (significand, exponent) = decompose_normal(sum);
    let exponent = doubled.map_or(exponent, |doubled| exponent.unless(doubled, exponent + 1.0));
    // What the sum rounded away, times the logarithm's slope.
    log_plus((significand, exponent), Some((x - (sum - 1.0)) / sum))
}

/// `log(1 + excess)`, which tends to `log(2x)`. That takes over before the square in `excess` overflows.
fn towards_log_of_double<'a>(x: Value<'a>, excess: Value<'a>) -> Value<'a> {
    let is_huge = x.gt(power_of_two(Format::of(x).fraction + 2));
    x.unless(x.lt(f64::INFINITY), log_one_plus(excess.unless(is_huge, x), Some(is_huge)))
}

pub fn asinh(x: Value) -> Value {
    let a = x.abs();
    towards_log_of_double(a, a + a * a / (a.mul_add(a, 1.0).sqrt() + 1.0)).flip_sign(x)
}

pub fn acosh(x: Value) -> Value {
    let t = x - 1.0;
    towards_log_of_double(x, t + t.mul_add(t, t + t).sqrt()).unless(x.lt(1.0), f64::NAN)
}

pub fn atanh(x: Value) -> Value {
    let a = x.abs();
    let inside = log_one_plus((a + a) / (x.like(1.0) - a), None) * 0.5;
    x.like(f64::NAN).unless(a.eq(1.0), f64::INFINITY).unless(a.lt(1.0), inside).flip_sign(x)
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
