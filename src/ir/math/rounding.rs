//! Division and square root with IEEE's bits, for devices whose own may be a few ulps off.
//!
//! An estimate comes from the significands alone, so it meets no subnormal number, infinity or NaN. It is then mended
//! by the remainder. That is small, and so is exact in integers of the float's width although the products in it wrap.

use super::value::{Format, Value, power_of_two};
use crate::ir::Scalar;

impl Format {
    /// The leading 1 of a significand, the unit of the exponent's field, and the bits of the least normal number.
    pub fn one(self) -> i64 {
        1 << self.fraction
    }

    pub fn infinity(self) -> i64 {
        (2 * self.bias + 1) << self.fraction
    }

    fn nan(self) -> i64 {
        self.infinity() | self.one() >> 1
    }

    /// What to add to a float's bits so that it counts units of the least subnormal number.
    pub fn to_units(self) -> i64 {
        (self.bias + self.fraction - 1) << self.fraction
    }

    /// The biased exponent, which is below 1 for a subnormal number, and the significand in `one..2 * one`.
    pub fn unpack(self, size: Value) -> (Value, Value) {
        let normal = size.unless(size.lt(self.one()), size.cast(self.float).bits() - self.to_units());
        (normal >> self.fraction, (normal & (self.one() - 1)) | self.one())
    }

    /// The bits of the nearest float to a significand with two more bits, of which the last is set if any later one is.
    pub fn pack<'a>(self, exponent: Value<'a>, extended: Value<'a>) -> Value<'a> {
        let dropped = (exponent.like(3) - exponent).max(2).min(self.fraction + 5);
        let rounded = (extended + (dropped.like(1) << (dropped - 1)) - 1 + ((extended >> dropped) & 1)) >> dropped;
        let [field, rounded] = [(exponent - 1).max(0).min(2 * self.bias) << self.fraction, rounded]
            .map(|part| part.cast(self.float.unsigned()));
        (field + rounded).min(self.infinity()).cast(self.float.signed())
    }

    /// `significand / one`, times 2 if `doubled` is 1.
    pub fn as_float<'a>(self, significand: Value<'a>, doubled: Value<'a>) -> Value<'a> {
        (significand + ((doubled + (self.bias - 1)) << self.fraction)).bitcast(self.float)
    }

    /// The significand of a float from 1 to 2. Just outside those it is a few units off.
    pub fn as_integer(self, float: Value) -> Value {
        float.bits() - (self.bias - 1) * self.one()
    }
}

impl Value<'_> {
    /// The bits of a float, without its sign.
    pub fn size(self) -> Self {
        self.bits() & !Format::of(self).sign()
    }

    /// The bits of a float, with only its sign.
    pub fn sign(self) -> Self {
        self.bits() & Format::of(self).sign()
    }
}

/// Of a float from 1 to 2, to within 1/99.
fn rough_reciprocal(x: Value) -> Value {
    x.mul_add(32.0 / 99.0, -16.0 / 11.0).mul_add(x, 70.0 / 33.0)
}

/// Of a float from 1 to 2. Each of Newton's steps squares the error.
fn reciprocal(x: Value) -> Value {
    let steps = if x.scalar() == Scalar::F32 { 2 } else { 3 };
    (0..steps).fold(rough_reciprocal(x), |near, _| near.mul_add((-x).mul_add(near, 1.0), near))
}

/// The whole number nearest to `a * b`, which is small, as an integer and as a float.
fn nearest_product<'a>(a: Value<'a>, b: Value<'a>) -> (Value<'a>, Value<'a>) {
    let offset = a.like(1.5 * power_of_two(Format::of(a).fraction));
    let sum = a.mul_add(b, offset);
    (sum.bits() - offset.bits(), sum - offset)
}

/// The quotient of two significands, of which the first is doubled if it is the less.
struct Estimate<'a> {
    doubled: Value<'a>,
    /// Within a hair more than ½ of the true one.
    near: Value<'a>,
    /// How far above `near` that is.
    error: Value<'a>,
    remainder: Value<'a>,
}

fn estimate<'a>(format: Format, dividend: Value<'a>, divisor: Value<'a>) -> Estimate<'a> {
    let doubled = dividend.lt(divisor).cast(divisor.scalar());
    let inverse = reciprocal(format.as_float(divisor, divisor.like(0)));
    let remainder_of = |quotient: Value<'a>| (dividend << (doubled + format.fraction)) - quotient * divisor;
    let rough = format.as_integer(format.as_float(dividend, doubled) * inverse);
    let (rest, scale) = (remainder_of(rough).cast(format.float), inverse * power_of_two(-format.fraction));
    let (step, whole) = nearest_product(rest, scale);
    Estimate { doubled, near: rough + step, error: rest.mul_add(scale, -whole), remainder: remainder_of(rough + step) }
}

/// It has no division of the device's, which is slow on some once they are asked to round to nearest.
///
/// The usual way serves where the operands are far from the ends of the range, and the result from a tie.
pub fn quotient<'a>(a: Value<'a>, b: Value<'a>) -> Value<'a> {
    let (format, is_zero) = (Format::of(a), a.size().eq(0));
    let [dividend, divisor] = [a, b].map(|operand| (operand.bits() & (format.one() - 1)) | format.one());
    let Estimate { doubled, near, error, .. } = estimate(format, dividend, divisor);
    // The signs are subtracted with the exponents, which comes to their exclusive or.
    let scale =
        (a.bits() - dividend) - (b.bits() - divisor) + ((doubled.like(format.bias - 1) - doubled) << format.fraction);
    let usual = (scale + near).unless(is_zero, a.sign() ^ b.sign()).bitcast(format.float);

    let reach = format.bias / 2 - 1;
    let [a_is_moderate, b_is_moderate] = [a, b].map(|operand| {
        let above_least = (operand.size() - ((format.bias - reach) << format.fraction)).cast(format.float.unsigned());
        above_least.lt((2 * reach) << format.fraction)
    });
    let is_usual = (a_is_moderate | is_zero) & b_is_moderate & error.abs().lt(0.5 - power_of_two(-16));
    usual.unless_rarely(is_usual ^ 1, any_quotient(a, b))
}

fn any_quotient<'a>(a: Value<'a>, b: Value<'a>) -> Value<'a> {
    let (format, sizes) = (Format::of(a), [a.size(), b.size()]);
    let [(a_exponent, dividend), (b_exponent, divisor)] = sizes.map(|size| format.unpack(size));
    let Estimate { doubled, near, remainder, .. } = estimate(format, dividend, divisor);

    // The quotient is within 1 of `near`, and never half way. Two more bits say where, for a result of any precision.
    let side = remainder.max(-1).min(1);
    let is_past_half = ((remainder * side) << 1).gt(divisor).cast(side.scalar());
    let size =
        format.pack(a_exponent - b_exponent - doubled + format.bias, (near << 2) + side * ((is_past_half << 1) + 1));

    let infinity = format.infinity();
    let [a_is_zero, b_is_zero] = sizes.map(|size| size.eq(0));
    let [a_is_infinite, b_is_infinite] = sizes.map(|size| size.eq(infinity));
    let (is_zero, is_infinite) = (a_is_zero | b_is_infinite, a_is_infinite | b_is_zero);
    let is_nan = (is_zero & is_infinite) | sizes[0].max(sizes[1]).gt(infinity);
    let size = size.unless(is_zero, 0).unless(is_infinite, infinity).unless(is_nan, format.nan());
    (size | (a.sign() ^ b.sign())).bitcast(format.float)
}

/// `estimate` gives a square root to within 7 ulps of an `f32`, which is all that Vulkan promises of an `f64` too.
pub fn root<'a>(a: Value<'a>, estimate: impl Fn(Value<'a>) -> Value<'a>) -> Value<'a> {
    let (format, size) = (Format::of(a), a.size());
    let (exponent, significand) = format.unpack(size);
    let doubled = (exponent - format.bias) & 1;

    let square = format.as_float(significand, doubled);
    let first = estimate(square);
    let steps = if format.float == Scalar::F32 { 0 } else { 2 };
    let float_root =
        (0..steps).fold(first, |near, _| (-near).mul_add(near, square).mul_add(reciprocal(first) * 0.5, near));
    let remainder_of = |root: Value<'a>| (significand << (doubled + format.fraction)) - root * root;
    let (rough, scale) = (format.as_integer(float_root), rough_reciprocal(first) * power_of_two(-format.fraction - 1));
    let near = rough + nearest_product(remainder_of(rough).cast(format.float), scale).0;

    // (near ± ½)² is near² ± near + ¼.
    let remainder = remainder_of(near);
    let [is_above, is_below] = [remainder.gt(near), (remainder + near).le(0)].map(|side| side.cast(near.scalar()));
    let bits = near + is_above - is_below + ((((exponent - format.bias) >> 1) + (format.bias - 1)) << format.fraction);
    bits.unless(a.bits().lt(0), format.nan())
        .unless(size.eq(0) | a.bits().eq(format.infinity()) | size.gt(format.infinity()), a.bits())
        .bitcast(format.float)
}
