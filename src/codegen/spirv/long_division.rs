//! Division of 64-bit integers, as a product with the divisor's reciprocal.
//!
//! NVIDIA's driver calls a routine for it, even with a constant divisor, and may lose one call's result in the next.

use rspirv::spirv::{GlslStd450Op as Glsl, Word};

use super::Writer;
use crate::ir::Op::{self, *};
use crate::ir::{ExprId, Scalar};

/// Each doubles the 14 good bits of the first estimate.
const NEWTON_STEPS: usize = 3;

impl Writer<'_> {
    /// `op` is `TruncDiv` or `TruncRem`, and `b` is not zero.
    pub fn divide_long(&mut self, op: Op, a: ExprId, b: ExprId) -> Word {
        let [(dividend, a_sign), (divisor, b_sign)] = [a, b].map(|id| self.magnitude_and_sign(id));
        let reciprocal = match self.exprs.as_int(b) {
            Some(constant) => self.long(u64::MAX / (constant.unsigned_abs() as u64).max(1)),
            None => self.reciprocal(divisor),
        };
        let mut quotient = self.unsigned(MulHigh, dividend, reciprocal);
        let product = self.unsigned(Mul, quotient, divisor);
        let mut remainder = self.unsigned(Sub, dividend, product);
        // The reciprocal is at most 2 too small, and so is the quotient.
        for _ in 0..2 {
            let is_short = self.operation(Le, Scalar::U64, Scalar::Bool, &[divisor, remainder]);
            let (step, less) = (self.cast(is_short, Scalar::Bool, Scalar::U64), self.unsigned(Sub, remainder, divisor));
            quotient = self.unsigned(Add, quotient, step);
            remainder = self.operation(Select, Scalar::Bool, Scalar::U64, &[is_short, less, remainder]);
        }
        let (result, signs) = if op == TruncDiv { (quotient, [a_sign, b_sign]) } else { (remainder, [a_sign, None]) };
        signs.into_iter().flatten().fold(result, |value, sign| self.with_sign(value, sign))
    }

    /// `2^64 / divisor`, approached from below.
    fn reciprocal(&mut self, divisor: Word) -> Word {
        let (highest, [zero, one, top_bit, low_bits]) =
            (self.highest_bit(divisor), [0, 1, 63, 48].map(|n| self.long(n)));
        let zeros = self.unsigned(Sub, top_bit, highest);
        let normal = self.unsigned(Shl, divisor, zeros);
        let leading = self.unsigned(Shr, normal, low_bits);
        let leading = self.unsigned(Add, leading, one);
        let words = [self.module.word(u32::MAX), self.cast(leading, Scalar::U64, Scalar::U32)];
        let estimate = self.operation(TruncDiv, Scalar::U32, Scalar::U32, &words);
        let (estimate, scale) = (self.cast(estimate, Scalar::U32, Scalar::U64), self.long(47));
        let estimate = self.unsigned(Shl, estimate, scale);
        let negated = self.unsigned(Sub, zero, divisor);
        (0..NEWTON_STEPS).fold(self.unsigned(Shr, estimate, highest), |reciprocal, _| {
            let shortfall = self.unsigned(Mul, negated, reciprocal);
            let correction = self.unsigned(MulHigh, reciprocal, shortfall);
            self.unsigned(Add, reciprocal, correction)
        })
    }

    fn highest_bit(&mut self, value: Word) -> Word {
        let half = self.long(32);
        let [low, high] = [value, self.unsigned(Shr, value, half)].map(|part| {
            let word = self.cast(part, Scalar::U64, Scalar::U32);
            self.extended(Glsl::FindUMsb, Scalar::I32, &[word])
        });
        // A word of 0 gives -1, which stays that.
        let half = self.module.word(32);
        let high = self.operation(Or, Scalar::I32, Scalar::I32, &[high, half]);
        let highest = self.operation(Max, Scalar::I32, Scalar::I32, &[low, high]);
        self.cast(highest, Scalar::U32, Scalar::U64)
    }

    /// The sign is 0 or all ones, unless the value is never negative.
    fn magnitude_and_sign(&mut self, id: ExprId) -> (Word, Option<Word>) {
        let (value, top_bit) = (self.value(id), self.long(63));
        let sign = (self.exprs.range(id).ints().0 < 0)
            .then(|| self.operation(Shr, Scalar::I64, Scalar::I64, &[value, top_bit]));
        (sign.map_or(value, |sign| self.with_sign(value, sign)), sign)
    }

    fn with_sign(&mut self, value: Word, sign: Word) -> Word {
        let flipped = self.unsigned(Xor, value, sign);
        self.unsigned(Sub, flipped, sign)
    }

    fn long(&mut self, value: u64) -> Word {
        self.module.constant(Scalar::U64, value)
    }

    fn unsigned(&mut self, op: Op, a: Word, b: Word) -> Word {
        self.operation(op, Scalar::U64, Scalar::U64, &[a, b])
    }
}
