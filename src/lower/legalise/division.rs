//! Euclidean division and remainder, in terms of shifts, multiplies and the machine's division.
//!
//! The language's remainder is never negative, and division by zero gives zero. A machine's division truncates, traps,
//! is slow, and has no vector form. So a constant divisor becomes a shift, or a multiply by its rounded reciprocal
//! where the dividend's range makes that exact. So does one that all lanes share, with a reciprocal that is worked out at
//! run time, outside the loops (Granlund and Montgomery, 1994). Other vectors are divided in floats, where those are
//! exact. What is left is kept from the values that trap, and the result is corrected for signs unless ranges show
//! that both operands are at least zero. The rows of a folded window share one remainder.

use crate::ir::{ExprId, Exprs, Op, Scalar, Type, encode_float};

pub fn expand(exprs: &mut Exprs, op: Op, a: ExprId, b: ExprId) -> ExprId {
    match exprs.as_int(b) {
        Some(0) => b,
        Some(divisor) => by_constant(exprs, op, a, divisor),
        None if exprs.op(b) == Op::Broadcast && exprs.scalar(a).bits() <= 32 => {
            by_scalar(exprs, op, a, exprs[b].args[0])
        }
        None if let Some(result) = in_floats(exprs, op, a, b) => result,
        None if exprs.range(a).ints().0 >= 0 && exprs.range(b).ints().0 >= 0 => of_naturals(exprs, op, a, b),
        None => of_signed(exprs, op, a, b),
    }
}

/// `(a + ½) / |b|` is at least `½ / |b|` from any integer. With 4 bits to spare, no rounding on the way takes it so far.
fn in_floats(exprs: &mut Exprs, op: Op, a: ExprId, b: ExprId) -> Option<ExprId> {
    let ty = Some(exprs.ty(a)).filter(|ty| ty.is_vector())?;
    let (least, greatest) = exprs.range(a).hull(exprs.range(b)).ints();
    let types = [(Scalar::F32, Scalar::I32, 23), (Scalar::F64, Scalar::I64, 52)];
    let (float, integer, fraction_bits) = types.into_iter().find(|each| greatest.max(-least) < 1 << (each.2 - 3))?;
    // Around this number, floats are the integers, and so are their bits. Few targets convert 64-bit vectors otherwise.
    let bias = 1.5 * 2f64.powi(fraction_bits);
    let bias_bits = encode_float(float, bias) as i64;
    let [dividend, divisor] = [a, b].map(|value| {
        let value = exprs.cast(integer, value);
        let bits = exprs.add(value, bias_bits);
        let biased = exprs.bitcast(float, bits);
        exprs.sub(biased, bias)
    });
    let divisor = exprs.unary(Op::Abs, divisor);
    let (divisor, one) = (exprs.max(divisor, 1.0), exprs.int(ty.with_scalar(float), 1));
    let (middle, reciprocal) = (exprs.add(dividend, 0.5), exprs.div(one, divisor));
    let ratio = exprs.mul(middle, reciprocal);
    let ratio = exprs.sub(ratio, 0.5);
    let mut biased = exprs.add(ratio, bias);
    if op == Op::Mod {
        let floor = exprs.sub(biased, bias);
        let product = exprs.mul(floor, divisor);
        let remainder = exprs.sub(dividend, product);
        biased = exprs.add(remainder, bias);
    }
    let bits = exprs.bitcast(integer, biased);
    let result = exprs.sub(bits, bias_bits);
    let result = exprs.cast(ty.scalar, result);
    if op == Op::Mod {
        return Some(result);
    }
    let (zero, is_negative, is_defined) = (exprs.int(ty, 0), exprs.lt(b, 0), exprs.ne(b, 0));
    let negated = exprs.sub(zero, result);
    let signed = exprs.select(is_negative, negated, result);
    Some(exprs.select(is_defined, signed, zero))
}

fn of_naturals(exprs: &mut Exprs, op: Op, a: ExprId, b: ExprId) -> ExprId {
    let divisor = exprs.max(b, 1);
    if op == Op::Mod {
        return exprs.binary(Op::TruncRem, a, divisor);
    }
    let (is_defined, quotient) = (exprs.ne(b, 0), exprs.binary(Op::TruncDiv, a, divisor));
    exprs.select(is_defined, quotient, 0)
}

fn of_signed(exprs: &mut Exprs, op: Op, a: ExprId, b: ExprId) -> ExprId {
    // The machine traps on 0 and may on -1. For both, dividing by 1 and multiplying by `b` is right.
    let (is_zero, is_minus_one) = (exprs.eq(b, 0), exprs.eq(b, -1));
    let (is_special, one) = (exprs.or(is_zero, is_minus_one), exprs.int(exprs.ty(b), 1));
    let divisor = exprs.select(is_special, one, b);
    let quotient = exprs.binary(Op::TruncDiv, a, divisor);
    let product = exprs.mul(quotient, divisor);
    let remainder = exprs.sub(a, product);
    let (is_below, is_negative) = (exprs.lt(remainder, 0), exprs.lt(b, 0));
    let (plain, step) = if op == Op::Mod { (remainder, b) } else { (quotient, exprs.int(exprs.ty(b), -1)) };
    let (up, down) = (exprs.add(plain, step), exprs.sub(plain, step));
    let adjusted = exprs.select(is_negative, down, up);
    let result = exprs.select(is_below, adjusted, plain);
    if op == Op::Mod {
        return result;
    }
    let special = exprs.mul(a, b);
    exprs.select(is_special, special, result)
}

fn by_constant(exprs: &mut Exprs, op: Op, a: ExprId, divisor: i128) -> ExprId {
    let (ty, magnitude) = (exprs.ty(a), divisor.unsigned_abs());
    if op == Op::Mod && magnitude.is_power_of_two() {
        let low_bits = exprs.int(ty, magnitude as i128 - 1);
        return exprs.and(a, low_bits);
    }
    let floor = if magnitude.is_power_of_two() {
        exprs.shr(a, i64::from(magnitude.ilog2()))
    } else {
        floor_quotient(exprs, a, |exprs, a, most| natural_quotient(exprs, a, most, magnitude))
    };
    let factor = exprs.int(ty, if op == Op::Mod { magnitude as i128 } else { divisor.signum() });
    let scaled = exprs.mul(floor, factor);
    if op == Op::Mod { exprs.sub(a, scaled) } else { scaled }
}

/// The floor of a quotient by a positive divisor, from `natural`, which takes a dividend from 0 to its last argument.
fn floor_quotient(exprs: &mut Exprs, a: ExprId, natural: impl FnOnce(&mut Exprs, ExprId, u128) -> ExprId) -> ExprId {
    let (lo, hi) = exprs.range(a).ints();
    if lo >= 0 {
        return natural(exprs, a, hi as u128);
    }
    // For a negative `a`, the floor of `a / d` is `!(!a / d)`.
    let sign = exprs.shr(a, i64::from(exprs.scalar(a).bits() - 1));
    let flipped = exprs.xor(a, sign);
    let quotient = natural(exprs, flipped, hi.max(!lo) as u128);
    exprs.xor(quotient, sign)
}

/// A vector of at most 32 bits by a scalar.
fn by_scalar(exprs: &mut Exprs, op: Op, a: ExprId, divisor: ExprId) -> ExprId {
    let (ty, divisor) = (exprs.ty(a), exprs.cast(Scalar::I64, divisor));
    let in_lanes = |exprs: &mut Exprs, value: ExprId| {
        let narrow = exprs.cast(ty.scalar, value);
        exprs.broadcast(narrow, ty.lanes)
    };
    let (signum, negated) = (exprs.clamp(divisor, -1, 1), exprs.mul(divisor, -1));
    let magnitude = if ty.scalar.is_signed() { exprs.max(divisor, negated) } else { divisor };
    let magnitude = exprs.max(magnitude, 1);
    let floor = floor_quotient(exprs, a, |exprs, a, _| quotient_by_reciprocal(exprs, a, magnitude));
    // Dividing by 0 has been dividing by 1, which leaves no remainder.
    if op == Op::Mod {
        let magnitude = in_lanes(exprs, magnitude);
        let product = exprs.mul(floor, magnitude);
        return exprs.sub(a, product);
    }
    let (odd, sign) = (exprs.and(signum, 1), exprs.shr(signum, 63));
    let kept = exprs.mul(odd, -1);
    let [kept, sign] = [kept, sign].map(|mask| in_lanes(exprs, mask));
    let defined = if exprs.range(divisor).ints().0 > 0 { floor } else { exprs.and(floor, kept) };
    let flipped = exprs.xor(defined, sign);
    exprs.sub(flipped, sign)
}

/// `a / divisor` for a vector that is not negative, and a positive `i64` that is the magnitude of a value of its type.
fn quotient_by_reciprocal(exprs: &mut Exprs, a: ExprId, divisor: ExprId) -> ExprId {
    let (ty, bits) = (exprs.ty(a), i64::from(exprs.scalar(a).bits()));
    let in_lanes = |exprs: &mut Exprs, value: ExprId| {
        let narrow = exprs.cast(ty.scalar.unsigned(), value);
        exprs.broadcast(narrow, ty.lanes)
    };
    // The divisor's logarithm, rounded up, is the exponent of twice the divisor less one.
    let (doubled, one) = (exprs.mul(divisor, 2), exprs.int(Scalar::U64, 1));
    let odd = exprs.sub(doubled, 1);
    let float = exprs.cast(Scalar::F64, odd);
    let float = exprs.bitcast(Scalar::U64, float);
    let exponent = exprs.shr(float, 52);
    let logarithm = exprs.sub(exponent, 1023);
    let (power, divisor) = (exprs.binary(Op::Shl, one, logarithm), exprs.cast(Scalar::U64, divisor));
    let a = exprs.cast(ty.scalar.unsigned(), a);
    let (scaled, shift) = if ty.scalar.is_signed() {
        // With a bit to spare in the dividend and the divisor, the reciprocal fits the type.
        let unit = exprs.binary(Op::Shl, power, bits - 1);
        let below = exprs.sub(unit, 1);
        let reciprocal = exprs.binary(Op::TruncDiv, below, divisor);
        let reciprocal = exprs.add(reciprocal, 1);
        let (reciprocal, doubled) = (in_lanes(exprs, reciprocal), exprs.add(a, a));
        (exprs.binary(Op::MulHigh, doubled, reciprocal), logarithm)
    } else {
        let excess = exprs.sub(power, divisor);
        let unit = exprs.binary(Op::Shl, excess, bits);
        let reciprocal = exprs.binary(Op::TruncDiv, unit, divisor);
        let (reciprocal, first_shift) = (exprs.add(reciprocal, 1), exprs.min(logarithm, 1));
        let [reciprocal, halving] = [reciprocal, first_shift].map(|value| in_lanes(exprs, value));
        let high = exprs.binary(Op::MulHigh, a, reciprocal);
        let rest = exprs.sub(a, high);
        let half = exprs.shr(rest, halving);
        (exprs.add(half, high), exprs.sub(logarithm, first_shift))
    };
    let shift = in_lanes(exprs, shift);
    let quotient = exprs.shr(scaled, shift);
    exprs.cast(ty.scalar, quotient)
}

/// `a / divisor` for `a` from 0 to `most`, where the divisor is no power of two.
fn natural_quotient(exprs: &mut Exprs, a: ExprId, most: u128, divisor: u128) -> ExprId {
    let (ty, bits) = (exprs.ty(a), exprs.scalar(a).bits());
    // A reciprocal that is rounded up is exact as long as its error, times `a`, stays below one unit.
    let is_exact =
        |shift: u32| ((1u128 << shift).div_ceil(divisor) * divisor - (1 << shift)).saturating_mul(most) < 1 << shift;
    if !ty.is_vector()
        && let Some(shift) = (0..32).find(|&shift| is_exact(shift))
        && let reciprocal = (1u128 << shift).div_ceil(divisor)
        && reciprocal * most <= u32::MAX.into()
    {
        let word = exprs.cast(Scalar::U32, a);
        let product = exprs.mul(word, reciprocal as i64);
        let quotient = exprs.shr(product, i64::from(shift));
        return exprs.cast(ty.scalar, quotient);
    }
    // Every back end has its own way with other scalars, and no vector unit helps at 64 bits.
    if !ty.is_vector() || bits == 64 {
        let divisor = exprs.int(ty, divisor as i128);
        return exprs.binary(Op::TruncDiv, a, divisor);
    }
    let a = exprs.cast(ty.scalar.unsigned(), a);
    let times = |exprs: &mut Exprs, factor: u128| exprs.binary(Op::MulHigh, a, factor as i64);
    let reciprocal = |shift: u32| (1u128 << (bits + shift)).div_ceil(divisor);
    let quotient = match (0..=divisor.ilog2()).find(|&shift| is_exact(bits + shift)) {
        Some(shift) => {
            let high = times(exprs, reciprocal(shift));
            exprs.shr(high, i64::from(shift))
        }
        // The reciprocal needs one bit more than the type has; that bit adds `a`, without overflow.
        None => {
            let high = times(exprs, reciprocal(divisor.ilog2() + 1) - (1 << bits));
            let rest = exprs.sub(a, high);
            let half = exprs.shr(rest, 1);
            let mean = exprs.add(half, high);
            exprs.shr(mean, i64::from(divisor.ilog2()))
        }
    };
    exprs.cast(ty.scalar, quotient)
}

/// `(y + k) % n` for constants `k` and `n`, from `y % n`, which the rows of a folded window then share.
pub fn row_of_window(exprs: &mut Exprs, row: ExprId, rows: ExprId) -> Option<ExprId> {
    let count =
        exprs.as_idx(rows).filter(|&count| exprs.ty(row) == Type::IDX && count > 0 && count.count_ones() > 1)?;
    let mut base = exprs.linear(row);
    let offset =
        Some(std::mem::take(&mut base.constant)).filter(|offset| (1..1 << 16).contains(&offset.unsigned_abs()))?;
    let base = exprs.sum(&base);
    let first = expand(exprs, Op::Mod, base, rows);
    let unwrapped = exprs.add(first, offset.rem_euclid(count));
    let (fits, wrapped) = (exprs.lt(unwrapped, count), exprs.sub(unwrapped, count));
    Some(exprs.select(fits, unwrapped, wrapped))
}
