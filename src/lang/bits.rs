//! Counting and rotating bits, written with the plain operators.

use super::any_expr::Class;
use super::expr::methods;
use super::{AnyExpr, Expr, IntoAnyExpr, IntoExpr, SizedInteger};

methods!(SizedInteger {
    /// How many bits are set.
    fn count_ones(self) -> T { self.count("count_ones", |bits| bits) }
    /// How many bits are above the highest that is set; the width for 0.
    fn leading_zeros(self) -> T {
        self.count("leading_zeros", |bits| {
            !(0..bits.width().ilog2()).fold(bits, |smeared, step| smeared | (smeared >> (1 << step)))
        })
    }
    /// How many bits are below the lowest that is set; the width for 0.
    fn trailing_zeros(self) -> T { self.count("trailing_zeros", |bits| !bits & (bits - 1)) }
    /// Shifts left, and brings the bits that leave back in at the right. The count is taken modulo the width.
    fn rotate_left(self, count) -> T {
        self.expand("rotate_left", Class::SIZED_INTEGER, count, |value, count| both_ways(value, count, -count))
    }
    /// Shifts right, and brings the bits that leave back in at the left. The count is taken modulo the width.
    fn rotate_right(self, count) -> T {
        self.expand("rotate_right", Class::SIZED_INTEGER, count, |value, count| both_ways(value, -count, count))
    }
});

fn both_ways<'g>(value: AnyExpr<'g>, left: AnyExpr<'g>, right: AnyExpr<'g>) -> AnyExpr<'g> {
    (value << left) | (value.unsigned() >> right.unsigned()).to(value.scalar())
}

impl AnyExpr<'_> {
    /// Counts the bits that `mark` sets, given this value as unsigned.
    #[track_caller]
    fn count(self, name: &str, mark: impl FnOnce(Self) -> Self) -> Self {
        if let Some(mistake) = self.unless_in(Class::SIZED_INTEGER, name) {
            return mistake;
        }
        let (bits, width) = (mark(self.unsigned()), self.width());
        let each_byte = |byte: i128| bits.int(byte * 0x0101_0101_0101_0101);
        // Each field holds the count of its own bits, and fields merge in pairs.
        let twos = bits - ((bits >> 1) & each_byte(0x55));
        let fours = (twos & each_byte(0x33)) + ((twos >> 2) & each_byte(0x33));
        let bytes = (fours + (fours >> 4)) & each_byte(0x0f);
        let total = (3..width.ilog2()).fold(bytes, |sums, step| sums + (sums >> (1 << step)));
        // The `min` changes no value. It tells bounds inference how long a table of counts must be.
        (total & 0x7f).min(width).to(self.scalar())
    }
}
