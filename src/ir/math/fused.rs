//! `a * b + c` with one rounding, for targets that have no such instruction or may not fuse theirs.
//!
//! The product and the sum are each split into a rounded value and its exact error. The two errors are added with
//! *rounding to odd*, which sets the last bit if anything was lost, so that the final sum rounds as the exact one would
//! (Boldo and Melquiond, 2008). That fails near overflow and underflow, where integers do the work instead.

use super::value::{self, Format, Value, power_of_two};
use crate::ir::{ExprId, Exprs};

/// Of `f32` or `f64`. It computes in their own width.
pub fn fused_multiply_add(exprs: &mut Exprs, args: &[ExprId]) -> ExprId {
    value::build(exprs, args, false, |args| {
        let (format, [a, b, c]) = (Format::of(args[0]), [args[0], args[1], args[2]]);
        let is_moderate = is_within(a, format.bias / 4) & is_within(b, format.bias / 4) & is_within(c, format.bias / 2);
        in_floats(a, b, c).unless_rarely(is_moderate ^ 1, in_integers(a, b, c))
    })
}

/// For `f16` operands as `f32`, in which their product is exact. The result rounds to the right `f16`.
pub fn fused_multiply_add_of_halves(exprs: &mut Exprs, args: &[ExprId]) -> ExprId {
    value::build(exprs, args, false, |args| sum_rounded_to_odd(args[0] * args[1], args[2]))
}

/// Whether it is zero, or its exponent is within `reach` of zero.
fn is_within(operand: Value, reach: i64) -> Value {
    let format = Format::of(operand);
    let above_least = (operand.size() - ((format.bias - reach) << format.fraction)).cast(format.float.unsigned());
    above_least.lt((2 * reach) << format.fraction) | operand.size().eq(0)
}

/// The rounded sum, and its exact error.
fn two_sum<'a>(a: Value<'a>, b: Value<'a>) -> (Value<'a>, Value<'a>) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

fn sum_rounded_to_odd<'a>(a: Value<'a>, b: Value<'a>) -> Value<'a> {
    let (format, (sum, error)) = (Format::of(a), two_sum(a, b));
    let towards_zero = sum.bits() + ((sum.bits() ^ error.bits()) >> (format.width - 1));
    sum.unless(error.abs().gt(0.0), (towards_zero | 1).bitcast(format.float))
}

fn in_floats<'a>(a: Value<'a>, b: Value<'a>, c: Value<'a>) -> Value<'a> {
    // Halves of the significands, whose products are exact.
    let [(a_high, a_low), (b_high, b_low)] = [a, b].map(|whole| {
        let scaled = whole * (power_of_two(Format::of(a).fraction / 2 + 1) + 1.0);
        let high = scaled - (scaled - whole);
        (high, whole - high)
    });
    let product = a * b;
    let product_error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low;
    let (sum, sum_error) = two_sum(c, product);
    let rest = sum_rounded_to_odd(sum_error, product_error);
    // Adding a zero could change the sign of one.
    (sum + rest).unless(rest.eq(0.0), sum)
}

/// The integer `high * 2^bits + low`, where `low` is not negative and has `bits` bits.
#[derive(Clone, Copy)]
struct Wide<'a> {
    high: Value<'a>,
    low: Value<'a>,
    bits: i64,
}

impl<'a> Wide<'a> {
    /// From a `low` of any size and sign.
    fn carried(self, high: Value<'a>, low: Value<'a>) -> Self {
        Wide { high: high + (low >> self.bits), low: low & ((1 << self.bits) - 1), ..self }
    }

    fn unless(self, condition: Value<'a>, other: Self) -> Self {
        Wide { high: self.high.unless(condition, other.high), low: self.low.unless(condition, other.low), ..self }
    }

    fn negated_if(self, condition: Value<'a>) -> Self {
        let zero = self.low.like(0);
        self.unless(condition, self.carried(zero - self.high, zero - self.low))
    }

    /// The last bit is set if any that is dropped was.
    fn shifted_right(self, count: Value<'a>) -> Self {
        let is_far = count.gt(self.bits);
        let Wide { high, low, bits } = self.unless(is_far, Wide { high: self.high.like(0), low: self.high, ..self });
        let count = count.unless(is_far, count - bits).min(bits);
        let has_dropped = any_below(low, count) | (is_far & self.low.ne(0));
        let from_high = (high << (count.like(bits) - count)) & ((1 << bits) - 1);
        Wide { high: high >> count, low: from_high | (low >> count) | has_dropped.cast(low.scalar()), bits }
    }
}

/// Whether any of the lowest `count` bits is set.
fn any_below<'a>(value: Value<'a>, count: Value<'a>) -> Value<'a> {
    (value & ((count.like(1) << count) - 1)).ne(0)
}

/// Four times the product of two significands.
fn wide_product<'a>(format: Format, a: Value<'a>, b: Value<'a>) -> Wide<'a> {
    let (digits, half) = (format.fraction + 1, format.fraction / 2 + 1);
    let [(a_high, a_low), (b_high, b_low)] =
        [a << (2 * half - digits), b].map(|whole| (whole >> half, whole & ((1 << half) - 1)));
    let middle = a_high * b_low + a_low * b_high + ((a_low * b_low) >> half);
    Wide { high: a_high * b_high + (middle >> half), low: ((a * b) & ((1 << digits) - 1)) << 2, bits: digits + 2 }
}

fn in_integers<'a>(a: Value<'a>, b: Value<'a>, c: Value<'a>) -> Value<'a> {
    let (format, sizes) = (Format::of(a), [a, b, c].map(Value::size));
    let [(a_exponent, a_digits), (b_exponent, b_digits), (c_exponent, c_digits)] =
        sizes.map(|size| format.unpack(size));
    let (product, product_exponent) =
        (wide_product(format, a_digits, b_digits), a_exponent + b_exponent - (format.bias - 1));
    let addend = Wide { high: c_digits.unless(sizes[2].eq(0), 0), low: c_digits.like(0), ..product };
    let addend_exponent = c_exponent.unless(sizes[2].eq(0), product_exponent);

    // Both end in two zeros, so bits are dropped only where the two are too far apart to cancel.
    let (exponent, addend_leads) = (product_exponent.max(addend_exponent), addend_exponent.gt(product_exponent));
    let (product_sign, lead) = (a.sign() ^ b.sign(), product.unless(addend_leads, addend));
    let other = addend.unless(addend_leads, product).shifted_right(exponent - product_exponent.min(addend_exponent));
    let other = other.negated_if(product_sign.ne(c.sign()));
    let sum = lead.carried(lead.high + other.high, lead.low + other.low);
    let sign = product_sign.unless(addend_leads, c.sign()) ^ (sum.high & format.sign());
    let sum = sum.negated_if(sum.high.lt(0));

    let is_short = sum.high.eq(0);
    let Wide { high, low, bits } = sum.unless(is_short, Wide { high: sum.low, low: sum.low.like(0), ..sum });
    // With its second bit clear, a number cannot round up to the next power of two.
    let length = ((high & ((high >> 1) ^ -1)).cast(format.float).bits() >> format.fraction) - (format.bias - 1);
    let missing = length.like(bits) - length;
    let extended = (high << missing) | (low >> length) | any_below(low, length).cast(low.scalar());
    let size = format.pack(exponent.unless(is_short, exponent - bits) - missing + 2, extended);
    let finite = (size | sign).unless(high.eq(0), 0).bitcast(format.float);

    // A product that is zero, infinite or NaN is exact. Any other must not overflow on the way to an infinite `c`.
    let is_exact = sizes[0].min(sizes[1]).eq(0) | sizes[0].max(sizes[1]).gt(format.infinity() - 1);
    finite.unless(sizes[2].gt(format.infinity() - 1), c).unless(is_exact, a * b + c)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::tape::Tape;
    use crate::ir::{Op, Scalar, decode_float, evaluate};

    /// Operands with few bits set make ties, and an addend near the product cancels it.
    fn operands(ty: Scalar, random: &mut fastrand::Rng) -> [u64; 3] {
        let (width, fraction) = (ty.bits(), [10, 23, 52][ty.bits().ilog2() as usize - 4]);
        let (top, spread) = ((1u64 << (width - 1 - fraction)) - 1, 1 << random.u32(1..width - fraction));
        let mut draw = || {
            let exponent = match random.u8(..12) {
                0 => [0, 0, 1, top - 1, top][random.usize(..5)],
                _ => (top / 2 + random.u64(..spread)).saturating_sub(spread / 2),
            };
            let sparse = (1 << random.u32(..=fraction)) | (1 << random.u32(..=fraction));
            let digits = [random.u64(..), sparse, !sparse, 0][random.usize(..4)] & ((1 << fraction) - 1);
            u64::from(random.bool()) << (width - 1) | exponent << fraction | digits
        };
        let [a, b, c] = [draw(), draw(), draw()];
        let cancelling = evaluate(Op::Mul, ty, ty, &[a, b]) ^ 1 << (width - 1) ^ random.u64(..4);
        [a, b, if random.u8(..4) == 0 { cancelling } else { c }]
    }

    #[test]
    fn each_way_gives_the_bits_of_the_instruction() {
        type Way = fn(&mut Exprs, &[ExprId]) -> ExprId;
        let only_integers: Way = |exprs, args| value::build(exprs, args, false, |v| in_integers(v[0], v[1], v[2]));
        let halves: Way = |exprs, args| {
            let singles = Vec::from_iter(args.iter().map(|&arg| exprs.cast(Scalar::F32, arg)));
            let sum = fused_multiply_add_of_halves(exprs, &singles);
            exprs.cast(Scalar::F16, sum)
        };
        let ways = [Scalar::F32, Scalar::F64]
            .into_iter()
            .flat_map(|ty| [(ty, fused_multiply_add as Way), (ty, only_integers)]);
        let samples = std::env::var("TINTYPE_MATH_SAMPLES").map_or(1500, |text| text.parse().unwrap());
        for (ty, way) in ways.chain([(Scalar::F16, halves)]) {
            let (mut exprs, mut random) = (Exprs::default(), fastrand::Rng::with_seed(1));
            let vars = ["a", "b", "c"].map(|name| exprs.new_var(name, ty));
            let args = vars.map(|var| exprs.var(var));
            let root = way(&mut exprs, &args);
            let tape = Tape::new(&exprs, &[root]);
            for _ in 0..samples {
                let operands = operands(ty, &mut random);
                let Ok(values) = tape.run::<std::convert::Infallible>(|op, _, _| match op {
                    Op::Var(var) => Ok(operands[var.index()]),
                    _ => unreachable!("an expansion is plain arithmetic"),
                });
                let (actual, expected) = (values[0], evaluate(Op::Fma, ty, ty, &operands));
                let are_nan = [actual, expected].iter().all(|&bits| decode_float(ty, bits).is_nan());
                assert!(actual == expected || are_nan, "{ty} {operands:x?} gives {actual:x}, not {expected:x}");
            }
        }
    }
}
