//! `exp`, and what is built on it: the hyperbolic functions and `erf`.
//!
//! Whole parts come from `Round` and `Floor`, never from adding and subtracting a large constant,
//! which a driver that may reorder arithmetic would cancel.

use std::f64::consts::{LN_2, LOG2_E};

use super::coefficients::{self, ERF, ERFC_DOUBLE, ERFC_SINGLE, EXP, FAST_EXP2, SINH, TANH};
use super::value::{Format, Value};
use crate::ir::Scalar;

pub fn exp(x: Value) -> Value {
    let (least, greatest) = exponent_limits(x);
    exp_scaled(x.saturate(least * LN_2, greatest * LN_2), 0)
}

pub fn exp2(x: Value) -> Value {
    let (least, greatest) = exponent_limits(x);
    let x = x.saturate(least, greatest);
    scale(exp_near_zero((x - x.round()) * LN_2), x.round(), 0)
}

/// Powers of two that are safely past underflow and overflow.
pub fn exponent_limits(x: Value) -> (f64, f64) {
    let Format { bias, fraction, .. } = Format::of(x);
    (-(bias + fraction + 2) as f64, (bias + 3) as f64)
}

/// `exp(x)` times two to the `offset`, for `x` within the limits.
fn exp_scaled(x: Value, offset: i64) -> Value {
    let exponent = (x * LOG2_E).round();
    scale(exp_near_zero(x.reduce(exponent, coefficients::LN_2)), exponent, offset)
}

pub fn exp_near_zero(x: Value) -> Value {
    x.polynomial(EXP).mul_add(x * x, x) + 1.0
}

/// `x` times two to the `exponent + offset`. Two factors reach both the denormals and infinity.
pub fn scale<'a>(x: Value<'a>, exponent: Value<'a>, offset: i64) -> Value<'a> {
    let Format { float, bias, fraction, .. } = Format::of(x);
    let both = exponent.in_low_bits(2 * bias + offset);
    let first = both >> 1;
    x * (first << fraction).bitcast(float) * ((both - first) << fraction).bitcast(float)
}

/// `exp(|x|) / 2`, which is finite a little longer than `exp` is, and `exp(-|x|) / 2`.
fn half_exponentials(x: Value) -> (Value, Value) {
    let growing = exp_scaled(x.abs().at_most(exponent_limits(x).1 * LN_2), -1);
    (growing, x.like(0.25) / growing)
}

pub fn cosh(x: Value) -> Value {
    let (growing, decaying) = half_exponentials(x);
    growing + decaying
}

pub fn sinh(x: Value) -> Value {
    let (growing, decaying) = half_exponentials(x);
    (growing - decaying).unless(x.abs().lt(1.0), x.abs().odd_series(SINH)).flip_sign(x)
}

pub fn tanh(x: Value) -> Value {
    // By 20, the result has rounded to one in either type.
    let magnitude = x.abs().at_most(20.0);
    let far = x.like(1.0) - x.like(2.0) / (exp_scaled(magnitude + magnitude, 0) + 1.0);
    far.unless(magnitude.lt(0.625), magnitude.odd_series(TANH)).flip_sign(x)
}

pub fn erf(x: Value) -> Value {
    // By the limit, the result has rounded to one.
    let (limit, tail) = if x.scalar() == Scalar::F32 { (4.0, ERFC_SINGLE) } else { (6.0, ERFC_DOUBLE) };
    let a = x.abs().at_most(limit);
    let far = x.like(1.0) - exp_scaled((a - 1.0).polynomial(tail) - a * a, 0);
    far.unless(a.lt(1.0), (a * a).polynomial(ERF).mul_add(a, a)).flip_sign(x)
}

pub fn fast_exp(x: Value) -> Value {
    fast_exp2(x * LOG2_E)
}

pub fn fast_exp2(x: Value) -> Value {
    let Format { float, bias, fraction, .. } = Format::of(x);
    // At these ends the exponent's bits are those of zero and of infinity.
    let x = x.saturate(-bias as f64, (bias + 1) as f64);
    let whole = x.floor();
    let part = x - whole;
    part.polynomial(FAST_EXP2).mul_add(part, 1.0) * (whole.in_low_bits(bias) << fraction).bitcast(float)
}
