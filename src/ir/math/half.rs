//! Conversions to and from f16, held as its `u16` bits, for targets without the type. None depends on
//! denormal f32 values, which GPUs flush to zero.

use super::value::{Format, Value, build, power_of_two};
use crate::ir::{ExprId, Exprs, Scalar};

const FRACTION: i64 = 10;
const BIAS: i64 = 15;
const SIGN: i64 = 0x8000;
const LEAST_NORMAL: i64 = 1 << FRACTION;
const INFINITY: i64 = 0x7c00;
const NAN: i64 = 0x7e00;
/// A denormal counts units of two to this power.
const DENORMAL_UNIT: i64 = 1 - BIAS - FRACTION;

pub fn half_to_f32(exprs: &mut Exprs, bits: ExprId) -> ExprId {
    build(exprs, &[bits], false, |args| widen(args[0]))
}

fn widen(bits: Value) -> Value {
    let bits = bits.cast(Scalar::I32);
    let magnitude = bits & (SIGN - 1);
    let denormal = magnitude.cast(Scalar::F32) * power_of_two(DENORMAL_UNIT);
    let single = Format::of(denormal);
    let rebias = (single.bias - BIAS) << single.fraction;
    // Twice the difference of the biases takes one greatest exponent to the other.
    let rebias = magnitude.like(rebias).unless(magnitude.gt(INFINITY - 1), 2 * rebias);
    let normal = (magnitude << (single.fraction - FRACTION)) + rebias;
    let unsigned = normal.unless(magnitude.lt(LEAST_NORMAL), denormal.bits());
    (unsigned | ((bits & SIGN) << 16)).bitcast(Scalar::F32)
}

/// Rounds to nearest, ties to even.
pub fn half_from_f32(exprs: &mut Exprs, value: ExprId) -> ExprId {
    build(exprs, &[value], false, |args| narrow(args[0]))
}

/// Rounds once, which a conversion by way of f32 would not.
pub fn half_from_f64(exprs: &mut Exprs, value: ExprId) -> ExprId {
    build(exprs, &[value], false, |args| narrow(args[0]))
}

fn narrow(value: Value) -> Value {
    let format = Format::of(value);
    let dropped = format.fraction - FRACTION;
    let magnitude = value.bits() & !format.sign();
    let rebias = (BIAS - format.bias) << format.fraction;
    let under_half = (1 << (dropped - 1)) - 1;
    let normal = ((magnitude + (rebias + under_half) + ((magnitude >> dropped) & 1)) >> dropped).min(INFINITY);
    // The last place of this sum is worth one denormal unit, so the addition does the rounding.
    let aligner = value.like(power_of_two(format.fraction + DENORMAL_UNIT));
    let denormal = (magnitude.bitcast(format.float) + aligner).bits() - aligner.bits();
    let unsigned = normal
        .unless(magnitude.lt(value.like(power_of_two(1 - BIAS)).bits()), denormal)
        .unless(magnitude.gt(value.like(f64::INFINITY).bits()), NAN);
    (unsigned | ((value.bits() >> (format.width - 16)) & SIGN)).cast(Scalar::U16)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::interpret::Tape;
    use crate::ir::{Op, decode_float, encode_float, evaluate};

    type Conversion = fn(&mut Exprs, ExprId) -> ExprId;

    fn assert_casts(conversion: Conversion, from: Scalar, to: Scalar, inputs: impl Iterator<Item = u64>) {
        let mut exprs = Exprs::default();
        let var = exprs.new_var("", if from == Scalar::F16 { Scalar::U16 } else { from });
        let operand = exprs.var(var);
        let result = conversion(&mut exprs, operand);
        let tape = Tape::new(&exprs, &[result]);
        for input in inputs {
            let got = tape.run::<()>(|_, _, _| Ok(input)).unwrap()[0];
            let wanted = evaluate(Op::Cast, to, from, &[input]);
            let both_nan = decode_float(to, got).is_nan() && decode_float(to, wanted).is_nan();
            assert!(got == wanted || both_nan, "{from} {input:#x} gave {got:#x}, not {wanted:#x}");
        }
    }

    /// Each f16, each tie between two, the neighbours of the ties, and the extremes of `ty`.
    fn hard_cases(ty: Scalar) -> impl Iterator<Item = u64> {
        let half = |bits: u64| decode_float(Scalar::F16, bits).min(65536.0);
        let sign = 1 << (ty.bits() - 1);
        let infinity = encode_float(ty, f64::INFINITY);
        let ties = (0..INFINITY as u64).flat_map(move |bits| {
            let tie = encode_float(ty, (half(bits) + half(bits + 1)) / 2.0);
            let sign = if bits % 3 == 0 { sign } else { 0 };
            [encode_float(ty, half(bits)), tie - 1, tie, tie + 1].map(|case| case | sign)
        });
        let extremes = [0, 1, encode_float(ty, 1e5), infinity - 1, infinity, infinity + 1, sign - 1];
        ties.chain(extremes.into_iter().flat_map(move |case| [case, case | sign]))
    }

    #[test]
    fn every_half_widens_exactly() {
        assert_casts(half_to_f32, Scalar::F16, Scalar::F32, 0..1 << 16);
    }

    #[test]
    fn f32_rounds_to_the_nearest_half() {
        assert_casts(half_from_f32, Scalar::F32, Scalar::F16, hard_cases(Scalar::F32));
    }

    #[test]
    fn f64_rounds_once() {
        assert_casts(half_from_f64, Scalar::F64, Scalar::F16, hard_cases(Scalar::F64));
    }
}
