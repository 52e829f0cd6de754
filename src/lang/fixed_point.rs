//! Integer arithmetic that widens, saturates, halves or rounds, written with the plain operators.
//!
//! An expansion stays in its operands' width where it can, since that takes the fewest vector registers.

use super::any_expr::Class;
use super::expr::methods;
use super::product::Product;
use super::{AnyExpr, Expr, IntoAnyExpr, IntoExpr, Number, SizedInteger, Type, Widen};
use crate::ir;

methods!(Widen {
    /// The exact sum, in the type of twice the width.
    fn widening_add(self, other) -> T::Wide {
        self.expand("widening_add", Class::WIDEN, other, |a, b| a.widened() + b.widened())
    }
    /// The exact difference, in the signed type of twice the width.
    fn widening_sub(self, other) -> T::SignedWide {
        self.expand("widening_sub", Class::WIDEN, other, |a, b| {
            let wide = a.widened().scalar().signed();
            a.to(wide) - b.to(wide)
        })
    }
    /// The exact product, in the type of twice the width.
    fn widening_mul(self, other) -> T::Wide {
        self.expand("widening_mul", Class::WIDEN, other, |a, b| a.widened() * b.widened())
    }
});

methods!(SizedInteger {
    /// The sum, or the end of the type that it passes.
    fn saturating_add(self, other) -> T {
        self.expand("saturating_add", Class::SIZED_INTEGER, other, |a, b| match a.scalar().is_signed() {
            true => a.clamp(a.least() - b.min(0), a.greatest() - b.max(0)) + b,
            false => a.min(!b) + b,
        })
    }
    /// The difference, or the end of the type that it passes.
    fn saturating_sub(self, other) -> T {
        self.expand("saturating_sub", Class::SIZED_INTEGER, other, |a, b| match a.scalar().is_signed() {
            true => a.clamp(a.least() + b.max(0), a.greatest() + b.min(0)) - b,
            false => a.max(b) - b,
        })
    }
    /// Half the exact sum, rounded down.
    fn halving_add(self, other) -> T {
        self.expand("halving_add", Class::SIZED_INTEGER, other, |a, b| (a & b) + ((a ^ b) >> 1))
    }
    /// Half the exact sum, rounded up.
    fn rounding_halving_add(self, other) -> T {
        self.expand("rounding_halving_add", Class::SIZED_INTEGER, other, |a, b| (a | b) - ((a ^ b) >> 1))
    }
    /// Half the exact difference, rounded down. In an unsigned type, a negative result wraps.
    fn halving_sub(self, other) -> T {
        self.expand("halving_sub", Class::SIZED_INTEGER, other, |a, b| ((a ^ b) >> 1) - (!a & b))
    }
    /// The distance between the two, in the unsigned type of their width, which always holds it.
    #[doc(alias = "abs_diff")]
    fn absd(self, other) -> T::Unsigned {
        self.expand("absd", Class::SIZED_INTEGER, other, |a, b| (a.max(b) - a.min(b)).unsigned())
    }
    /// `self >> count`, rounded to nearest with ties upwards. The count is taken modulo the width.
    fn rounding_shift_right(self, count) -> T {
        self.expand("rounding_shift_right", Class::SIZED_INTEGER, count, rounding_shift_right)
    }
    /// The exact product shifted right, then saturated. The count is taken modulo twice the width.
    fn mul_shift_right(self, other, count) -> T {
        let count = self.partner("mul_shift_right", count);
        self.expand("mul_shift_right", Class::SIZED_INTEGER, other, |a, b| match a.width() {
            64 => Product::of(a, b).shift_right(count, false),
            _ => (a.widening_mul(b) >> count.widened()).saturating_cast(a.ty()),
        })
    }
    /// [`mul_shift_right`](Self::mul_shift_right), rounded to nearest with ties upwards.
    fn rounding_mul_shift_right(self, other, count) -> T {
        let count = self.partner("rounding_mul_shift_right", count);
        self.expand("rounding_mul_shift_right", Class::SIZED_INTEGER, other, |a, b| match a.width() {
            64 => Product::of(a, b).shift_right(count, true),
            _ => rounding_shift_right(a.widening_mul(b), count.widened()).saturating_cast(a.ty()),
        })
    }
});

impl<'g, T: Number> Expr<'g, T> {
    /// The nearest value that `U` holds. A float is truncated first, and NaN gives 0.
    ///
    /// Bounds inference follows it exactly, so the result can index a table.
    ///
    /// ```
    /// # let g = tintype::Graph::new();
    /// let (image, curve) = (g.input::<u8, 1>("image"), g.input::<u8, 1>("curve"));
    /// let edges = g.func("edges", |[x]| {
    ///     let step = image.at(x + 1).widening_sub(image.at(x)) * 4;
    ///     curve.at(step.saturating_cast::<u8>().cast())
    /// });
    /// ```
    pub fn saturating_cast<U: SizedInteger>(self) -> Expr<'g, U> {
        Expr::new(self.any.saturating_cast(U::TYPE))
    }
}

impl<'g> AnyExpr<'g> {
    /// See [`Expr::saturating_cast`].
    #[track_caller]
    pub fn saturating_cast(self, to: impl Into<Type>) -> AnyExpr<'g> {
        let (from, to) = (self.scalar(), to.into().ir());
        if !to.is_integer() || to == ir::Scalar::Idx {
            let cause = format!("`saturating_cast` cannot give {to}");
            return self.mistaken(cause, "choose a sized integer, or use `cast`").to(to);
        }
        if let Some(mistake) = self.unless_in(Class::NUMBER, "saturating_cast") {
            return mistake.to(to);
        }
        if from.is_float() {
            return self.to(to);
        }
        let ((least, greatest), (lo, hi)) = (from.limits(), to.limits());
        let capped = if hi < greatest { self.min(self.int(hi)) } else { self };
        if lo > least { capped.max(self.int(lo)) } else { capped }.to(to)
    }

    /// See [`lerp`](super::lerp); this expression is the value at a weight of 0. A literal weight has
    /// this expression's type, made unsigned if that is an integer.
    #[track_caller]
    pub fn lerp(self, to: impl IntoAnyExpr<'g>, weight: impl IntoAnyExpr<'g>) -> AnyExpr<'g> {
        let to = self.partner("lerp", to);
        if self.scalar().is_float() {
            let weight = self.partner("lerp", weight);
            return self * (1 - weight) + to * weight;
        }
        if let Some(mistake) = self.unless_in(Class::SIZED_NUMBER, "lerp") {
            return mistake;
        }
        let weight = weight.into_any_expr(self.graph, Type::from_ir(self.scalar().unsigned()));
        if !weight.scalar().is_unsigned() {
            let cause = format!("`lerp` of {} has a weight of {}", self.ty(), weight.ty());
            return self.mistaken(cause, "use an unsigned weight, whose greatest value means 1");
        }
        let weight = AnyExpr { graph: self.graph, id: self.graph.own(weight) };
        // The divisor is odd, so there are no ties, and rounding a distance is alike in both directions.
        let step = fraction_of(self.absd(to), weight).to(self.scalar());
        self.lt(to).select(self + step, self - step)
    }

    fn widened(self) -> Self {
        self.to(self.scalar().with_bits(2 * self.scalar().bits()))
    }
}

/// Adding the half before shifting could overflow.
fn rounding_shift_right<'g>(value: AnyExpr<'g>, count: AnyExpr<'g>) -> AnyExpr<'g> {
    let known = value.graph.read(|program| program.exprs.as_int(count.id));
    match known.map(|count| count.rem_euclid(value.width().into()) as i32) {
        Some(0) => value,
        // This uses the value once, so its bounds are exact.
        Some(count @ 2..) => ((value >> (count - 1)) + 1) >> 1,
        Some(_) => (value >> 1) + (value & 1),
        None => (value >> count) + ((value << 1 >> count) & 1),
    }
}

/// `value * weight / max`, rounded to nearest, where `max` is the greatest weight. Both are unsigned.
fn fraction_of<'g>(value: AnyExpr<'g>, weight: AnyExpr<'g>) -> AnyExpr<'g> {
    let value = if value.width() < weight.width() { value.to(weight.scalar()) } else { value };
    // Repeating a narrow weight's bits keeps the fraction that it means.
    let weight = weight.to(value.scalar()) * value.int(value.scalar().limits().1 / weight.scalar().limits().1);
    // For t = p + 2ⁿ⁻¹, the nearest integer to p / (2ⁿ - 1) is (t + (t >> n)) >> n.
    let (width, half) = (value.width(), 1 << (value.width() - 1));
    if width == 64 {
        let biased = Product::of(value, weight).plus(value.int(half));
        return biased.plus(biased.high).high;
    }
    let product = value.widening_mul(weight);
    let biased = product + product.int(half);
    (biased + (biased >> width)) >> width
}
