//! The cube root and `hypot`. Both scale by powers of two, which is exact.

use super::coefficients::CBRT;
use super::exponential::scale;
use super::logarithm::decompose;
use super::value::{Format, Value, power_of_two};
use crate::ir::Scalar;

pub fn cbrt(x: Value) -> Value {
    let (significand, exponent) = decompose(x.abs());
    let third = (exponent * (1.0 / 3.0)).round();
    let cube = scale(significand, third.mul_add(-3.0, exponent), 0);
    // Each of Newton's steps doubles the correct digits, of which the polynomial gives three.
    let steps = if x.scalar() == Scalar::F32 { 2 } else { 3 };
    let root = (0..steps).fold(cube.polynomial(CBRT), |root, _| (cube / (root * root) - root).mul_add(1.0 / 3.0, root));
    x.unless(x.ne(0.0) & x.abs().lt(f64::INFINITY), scale(root, third, 0).flip_sign(x))
}

pub fn hypot<'a>(x: Value<'a>, y: Value<'a>) -> Value<'a> {
    let (x, y, bias) = (x.abs(), y.abs(), Format::of(x).bias);
    // Between these limits a square is far from overflow and underflow, and the step brings any number there.
    let (limit, step) = (bias * 2 / 5, bias * 3 / 4);
    let (is_large, is_small) = (x.max(y).gt(power_of_two(limit)), x.max(y).lt(power_of_two(-limit)));
    let factor = |step: i64| x.like(1.0).unless(is_large, power_of_two(-step)).unless(is_small, power_of_two(step));
    let (a, b) = (x * factor(step), y * factor(step));
    (a.mul_add(a, b * b).sqrt() * factor(-step)).unless(x.eq(f64::INFINITY) | y.eq(f64::INFINITY), f64::INFINITY)
}
