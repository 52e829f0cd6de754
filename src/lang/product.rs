//! The 128-bit product of two 64-bit integers, for which there is no type.

use super::AnyExpr;

#[derive(Clone, Copy)]
pub(super) struct Product<'g> {
    /// In the factors' type.
    pub high: AnyExpr<'g>,
    /// Always unsigned.
    low: AnyExpr<'g>,
}

impl<'g> Product<'g> {
    /// Long multiplication in digits of 32 bits.
    pub fn of(a: AnyExpr<'g>, b: AnyExpr<'g>) -> Self {
        let digits = |value: AnyExpr<'g>| (value >> 32, value & value.int(u32::MAX.into()));
        let ((a1, a0), (b1, b0)) = (digits(a.unsigned()), digits(b.unsigned()));
        let (carry, middle) = digits(a1 * b0 + ((a0 * b0) >> 32));
        let high = (a1 * b1 + carry + ((a0 * b1 + middle) >> 32)).to(a.scalar());
        // Read as unsigned, a negative factor is 2⁶⁴ too great.
        Product { high: high - (sign_fill(a) & b) - (sign_fill(b) & a), low: (a * b).unsigned() }
    }

    /// Adds a `u64`.
    pub fn plus(self, addend: AnyExpr<'g>) -> Self {
        let low = self.low + addend;
        Product { high: low.lt(addend).select(self.high + 1, self.high), low }
    }

    /// Shifts by `count` modulo 128, and saturates to the factors' type.
    pub fn shift_right(self, count: AnyExpr<'g>, to_nearest: bool) -> AnyExpr<'g> {
        let (high, mut low) = self.shifted(count);
        let fits = high.eq(sign_fill(low));
        if to_nearest {
            let carry = (self.low >> 63).to(count.scalar());
            let doubled = Product { high: (self.high << 1) | carry, low: self.low << 1 };
            low = low.saturating_add(doubled.shifted(count).1 & 1);
        }
        fits.select(low, sign_fill(high) ^ high.greatest())
    }

    /// The high and low words of `self >> count`, both in the factors' type.
    fn shifted(self, count: AnyExpr<'g>) -> (AnyExpr<'g>, AnyExpr<'g>) {
        let is_far = (count & 64).ne(0);
        let upper = self.high >> count;
        // Two steps, so that a count of 0 shifts the whole high word out.
        let lower = (self.low >> count.unsigned()).to(count.scalar()) | (self.high << 1 << !count);
        (is_far.select(sign_fill(self.high), upper), is_far.select(upper, lower))
    }
}

/// All ones if the value is negative, else 0.
fn sign_fill(value: AnyExpr<'_>) -> AnyExpr<'_> {
    if value.scalar().is_signed() { value >> 63 } else { value.int(0) }
}
