//! IEEE's results on a device that may take a subnormal operand or result for zero.
//!
//! Each formula is given `own`, the device's result, and keeps it unless a subnormal number could have played a part.
//! Otherwise it scales the operands into the normal range through their bits, works there, and scales the result back.

use super::value::{Format, Value, power_of_two};
use crate::ir::Scalar::{F32, F64, I32};

/// Whether a size is below `limit`, and not 0.
fn is_small<'a>(size: Value<'a>, limit: i64) -> Value<'a> {
    (size - 1).cast(size.scalar().unsigned()).lt(limit - 1)
}

fn is_subnormal(x: Value) -> Value {
    is_small(x.size(), Format::of(x).one())
}

/// A small float, in units of the least subnormal number.
fn in_units(x: Value) -> Value {
    let (format, size) = (Format::of(x), x.size());
    let scaled = (size + format.to_units()).unless(size.lt(format.one()), size.cast(format.float).bits());
    (scaled | x.sign()).bitcast(format.float)
}

/// The nearest whole number of units of 2^`exponent` in a float that has few enough of them.
fn count_units(x: Value, exponent: i64) -> Value {
    let aligner = x.like(power_of_two(Format::of(x).fraction + exponent));
    (x.size().bitcast(x.scalar()) + aligner).bits() - aligner.bits()
}

/// `combine` adds or subtracts. A subnormal result of that is exact, so nothing is rounded twice.
pub fn sum<'a>(own: Value<'a>, [a, b]: [Value<'a>; 2], combine: fn(Value<'a>, Value<'a>) -> Value<'a>) -> Value<'a> {
    let (format, units) = (Format::of(a), combine(in_units(a), in_units(b)));
    let scaled = units.size() - format.to_units();
    let size = scaled.unless(scaled.lt(format.one()), count_units(units, 0));
    // Beside a larger operand, a subnormal one is less than half an ulp, and no cancellation goes so deep.
    let is_tiny = is_small(a.size().max(b.size()), (format.fraction + 3) * format.one());
    own.unless_rarely(is_tiny, (size | units.sign()).bitcast(format.float))
}

pub fn product<'a>(own: Value<'a>, [a, b]: [Value<'a>; 2]) -> Value<'a> {
    let (format, [least, greatest]) = (Format::of(a), [a.size().min(b.size()), a.size().max(b.size())]);
    let [(a_exponent, left), (b_exponent, right)] = [least, greatest].map(|size| format.unpack(size));
    let rounded = format.as_float(left, left.like(0)) * format.as_float(right, left.like(0));
    let (exponent, near) = format.unpack(rounded.bits());
    let doubled = exponent - format.bias;
    // The remainder is small, and so is exact although the products in it wrap.
    let side = (left * right - (near << (doubled + format.fraction))).max(-1).min(1);
    let size = format.pack(a_exponent + b_exponent + doubled - format.bias, (near << 2) + side);
    let size = size.unless(greatest.gt(format.infinity() - 1), greatest);
    let is_tiny = least.ne(0) & least.min(own.size()).lt(format.one());
    own.unless_rarely(is_tiny, (size | (a.sign() ^ b.sign())).bitcast(format.float))
}

/// Integers that compare as two numbers do.
pub fn in_order(operands: [Value; 2]) -> [Value; 2] {
    operands.map(|x| x.bits().unless(x.bits().lt(0), x.bits().like(Format::of(x).sign()) - x.bits()))
}

/// `round` gives a whole number, and so the same for a subnormal number as for a tiny normal one.
pub fn whole<'a>(own: Value<'a>, a: Value<'a>, round: fn(Value<'a>) -> Value<'a>) -> Value<'a> {
    own.unless_rarely(is_subnormal(a), round((a.bits() | Format::of(a).one()).bitcast(a.scalar())))
}

/// The least subnormal `f32` is two to this power.
const LEAST_SINGLE: i64 = -149;

pub fn to_double<'a>(own: Value<'a>, single: Value<'a>) -> Value<'a> {
    own.unless_rarely(is_subnormal(single), in_units(single).cast(F64) * power_of_two(LEAST_SINGLE))
}

pub fn to_single<'a>(own: Value<'a>, double: Value<'a>) -> Value<'a> {
    let bits = count_units(double, LEAST_SINGLE).cast(I32) | (double.sign() >> 32).cast(I32);
    own.unless_rarely(is_small(double.size(), f64::from(f32::MIN_POSITIVE).to_bits() as i64), bits.bitcast(F32))
}
