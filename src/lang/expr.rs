//! Typed expressions, and the methods that they share with untyped ones.

use std::fmt;
use std::marker::PhantomData;

use tintype_runtime::{Element, f16};

use super::any_expr::Class;
use super::sealed::Sealed;
use super::{AnyExpr, Float, Graph, Idx, Integer, IntoAnyExpr, Number, Scalar, Type, Weight};
use crate::ir::{self, MathFn, Op};

/// A value of type `T` that depends on coordinates, parameters and buffers.
///
/// Operators take an expression or a literal of the same type on either side. Integers wrap; `/` and
/// `%` are Euclidean, and give 0 for a divisor of 0; a shift count is taken modulo the width. Floats
/// follow IEEE 754, one operation at a time. Comparisons are methods, such as [`lt`](Self::lt).
///
/// `e += 1` is `e = e + 1`: it changes the Rust variable, and no stage. For that, see [`at_mut`](super::Func::at_mut).
#[derive(Clone, Copy)]
pub struct Expr<'g, T> {
    pub(super) any: AnyExpr<'g>,
    ty: PhantomData<T>,
}

impl<T> fmt::Debug for Expr<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.any.fmt(f)
    }
}

impl<'g, T> From<Expr<'g, T>> for AnyExpr<'g> {
    fn from(expr: Expr<'g, T>) -> Self {
        expr.any
    }
}

/// An expression of type `T`, or a literal of that type.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither an expression nor a literal of type `{T}`",
    note = "types never mix: convert an expression with `cast`, or a Rust number with `as`; a literal coordinate is an `i32`"
)]
pub trait IntoExpr<'g, T: Scalar>: Sealed + Copy {
    #[doc(hidden)]
    const IS_LITERAL: bool = true;

    #[doc(hidden)]
    fn into_expr(self, graph: &'g Graph) -> Expr<'g, T>;

    #[doc(hidden)]
    fn graph(self) -> Option<&'g Graph> {
        None
    }
}

impl<T> Sealed for Expr<'_, T> {}

impl<'g, T: Scalar> IntoExpr<'g, T> for Expr<'g, T> {
    const IS_LITERAL: bool = false;

    fn into_expr(self, _: &'g Graph) -> Self {
        self
    }

    fn graph(self) -> Option<&'g Graph> {
        Some(self.any.graph)
    }
}

macro_rules! literals {
    ($($ty:ty),*) => {$(
        impl<'g> IntoExpr<'g, $ty> for $ty {
            fn into_expr(self, graph: &'g Graph) -> Expr<'g, $ty> {
                let ty = <$ty as Scalar>::TYPE.ir();
                Expr::new(graph.expr(|exprs| exprs.constant(ty, ir::from_memory(ty, self.to_raw()))))
            }
        }
    )*};
}
literals!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, f32, f64);

impl<'g> IntoExpr<'g, Idx> for i32 {
    fn into_expr(self, graph: &'g Graph) -> Expr<'g, Idx> {
        Expr::new(graph.expr(|exprs| exprs.idx(self.into())))
    }
}

/// `then` where `condition` holds, else `otherwise`. Both are evaluated, so whatever either reads
/// must exist. A stored stage is skipped where all of its values would be discarded.
#[track_caller]
pub fn select<'g, T: Scalar>(
    condition: Expr<'g, bool>,
    then: impl IntoExpr<'g, T>,
    otherwise: impl IntoExpr<'g, T>,
) -> Expr<'g, T> {
    let graph = condition.any.graph;
    Expr::new(condition.any.select(then.into_expr(graph).any, otherwise.into_expr(graph)))
}

/// The value at `index`, counting from 0. Any other index gives the last. All are evaluated, but where the index is
/// known, as in an unrolled loop over channels, only its value remains.
///
/// ```
/// # let g = tintype::Graph::new();
/// let photo = g.input::<f32, 3>("photo");
/// let warmer = g.func("warmer", |[x, y, c]| photo.at((x, y, c)) * tintype::mux(c, [1.1, 1.0, 0.9]));
/// ```
#[track_caller]
pub fn mux<'g, T: Scalar>(
    index: Expr<'g, impl Integer>,
    values: impl IntoIterator<Item: IntoExpr<'g, T>>,
) -> Expr<'g, T> {
    let values: Vec<_> = values.into_iter().map(|value| value.into_expr(index.any.graph).any).collect();
    Expr::new(index.any.mux(&values).cast(T::TYPE))
}

/// The weight of a [`lerp`] of `T`: an expression of a type that can [weight](Weight) it, or a literal.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot weight a `lerp` of `{T}`",
    note = "floats take a weight of their own type; integers an unsigned one whose greatest value means 1, so 64 is a quarter for `u8`"
)]
pub trait IntoWeight<'g, T, W: Scalar>: IntoExpr<'g, W> {}

impl<'g, T, W: Scalar> IntoWeight<'g, T, W> for Expr<'g, W> {}

macro_rules! literal_weights {
    ($($weight:ty: $($ty:ty),*;)*) => {$($(impl IntoWeight<'_, $ty, $weight> for $weight {})*)*};
}
literal_weights!(u8: i8, u8; u16: i16, u16; u32: i32, u32; u64: i64, u64; f16: f16; f32: f32; f64: f64;);

/// The value that is `weight` of the way from `from` to `to`. Any two of the three may be literals.
///
/// For floats this is `from * (1 - weight) + to * weight`. Integers take a weight of any unsigned type,
/// whose greatest value means 1; the result is rounded to nearest, and so is exact at both ends. A literal weight is as
/// wide as they are.
///
/// ```
/// # let g = tintype::Graph::new();
/// let [back, front, alpha] = ["back", "front", "alpha"].map(|name| g.input::<u8, 1>(name));
/// let blend = g.func("blend", |[x]| tintype::lerp(back.at(x), front.at(x), alpha.at(x)));
/// let quarter = g.func("quarter", |[x]| tintype::lerp(back.at(x), front.at(x), 64));
/// let ramp = g.func("ramp", |[x]| tintype::lerp(0.25, 0.75, x.cast::<f32>() / 100.0));
/// ```
#[track_caller]
pub fn lerp<'g, T: Number, W: Weight<T>>(
    from: impl IntoExpr<'g, T>,
    to: impl IntoExpr<'g, T>,
    weight: impl IntoWeight<'g, T, W>,
) -> Expr<'g, T> {
    let graph = graph_of(from, to, weight);
    Expr::new(from.into_expr(graph).any.lerp(to.into_expr(graph), weight.into_expr(graph)))
}

fn graph_of<'g, T: Scalar, W: Scalar, A: IntoExpr<'g, T>, B: IntoExpr<'g, T>, C: IntoExpr<'g, W>>(
    a: A,
    b: B,
    c: C,
) -> &'g Graph {
    const { assert!(!(A::IS_LITERAL && B::IS_LITERAL && C::IS_LITERAL), "one operand must be an expression") };
    a.graph().or(b.graph()).or(c.graph()).expect("one is an expression")
}

impl<'g, T: Scalar> Expr<'g, T> {
    pub(super) fn new(any: AnyExpr<'g>) -> Self {
        Expr { any, ty: PhantomData }
    }

    /// Converts as Rust's `as` does: integers wrap, and a float is truncated and saturates, with NaN
    /// giving 0. A number becomes `true` unless it is 0. A float or a 64-bit integer that becomes an [`Idx`]
    /// saturates at the ends of `i32`, which lie beyond every coordinate.
    pub fn cast<U: Scalar>(self) -> Expr<'g, U> {
        Expr::new(self.any.cast(U::TYPE))
    }

    /// The same bits as another sized number of the same width.
    #[track_caller]
    pub fn reinterpret<U: Number>(self) -> Expr<'g, U> {
        Expr::new(self.any.reinterpret(U::TYPE))
    }
}

impl<T: Number> Expr<'_, T> {
    /// This to a whole power, by repeated squaring. Integers wrap, and floats are rounded after each product.
    #[track_caller]
    pub fn powi(self, exponent: u32) -> Self {
        Expr::new(self.any.powi(exponent))
    }
}

impl AnyExpr<'_> {
    /// See [`Expr::powi`].
    #[track_caller]
    pub fn powi(self, exponent: u32) -> Self {
        self.unless_in(Class::NUMBER, "powi").unwrap_or_else(|| match exponent {
            0 => self.int(1),
            1 => self,
            _ if exponent.is_multiple_of(2) => (self * self).powi(exponent / 2),
            _ => self * self.powi(exponent - 1),
        })
    }
}

/// Defines each method on `AnyExpr` by its body, and on `Expr` for the types of a class.
macro_rules! methods {
    ($class:ident { $($(#[$doc:meta])* fn $name:ident($this:ident $(, $arg:ident)*) -> $result:ty $body:block)* }) => {
        impl<'g> AnyExpr<'g> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name($this $(, $arg: impl IntoAnyExpr<'g>)*) -> AnyExpr<'g> $body
        )*}

        impl<'g, T: $class> Expr<'g, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(self $(, $arg: impl IntoExpr<'g, T>)*) -> Expr<'g, $result> {
                Expr::new(self.any.$name($($arg.into_expr(self.any.graph)),*))
            }
        )*}
    };
}
pub(super) use methods;

methods!(Scalar {
    /// `self == other`
    fn eq(self, other) -> bool { self.binary("eq", Class::SCALAR, Op::Eq, other) }
    /// `self != other`
    fn ne(self, other) -> bool { self.binary("ne", Class::SCALAR, Op::Ne, other) }
});

methods!(Number {
    /// `self < other`
    fn lt(self, other) -> bool { self.binary("lt", Class::NUMBER, Op::Lt, other) }
    /// `self <= other`
    fn le(self, other) -> bool { self.binary("le", Class::NUMBER, Op::Le, other) }
    /// `self > other`
    fn gt(self, other) -> bool { self.partner("gt", other).binary("gt", Class::NUMBER, Op::Lt, self) }
    /// `self >= other`
    fn ge(self, other) -> bool { self.partner("ge", other).binary("ge", Class::NUMBER, Op::Le, self) }
    /// `self` if it is less than `other`, else `other`; so `other` if either is NaN.
    fn min(self, other) -> T { self.binary("min", Class::NUMBER, Op::Min, other) }
    /// `self` if it is greater than `other`, else `other`; so `other` if either is NaN.
    fn max(self, other) -> T { self.binary("max", Class::NUMBER, Op::Max, other) }
    /// `self.min(hi).max(lo)`, which bounds even a NaN.
    fn clamp(self, lo, hi) -> T { self.min(hi).max(lo) }
    /// The magnitude, in the same type: that of the least signed integer wraps to itself.
    fn abs(self) -> T {
        match self.scalar() {
            ty if ty.is_unsigned() => self,
            ty if ty.is_signed() => self.max(-self),
            _ => self.unary("abs", Class::NUMBER, Op::Abs),
        }
    }
});

methods!(Float {
    /// The square root, correctly rounded.
    fn sqrt(self) -> T { self.unary("sqrt", Class::FLOAT, Op::Sqrt) }
    /// The nearest whole number at or below.
    fn floor(self) -> T { self.unary("floor", Class::FLOAT, Op::Floor) }
    /// The nearest whole number at or above.
    fn ceil(self) -> T { self.unary("ceil", Class::FLOAT, Op::Ceil) }
    /// The nearest whole number; ties go to the even one.
    fn round_ties_even(self) -> T { self.unary("round_ties_even", Class::FLOAT, Op::Round) }
    /// The nearest whole number; ties go away from zero, as in Rust. It costs more than [`round_ties_even`](Self::round_ties_even).
    fn round(self) -> T {
        self.unless_in(Class::FLOAT, "round").unwrap_or_else(|| {
            // With a half itself, the sum would round the greatest number below a half up to 1.
            let half = ir::encode_float(self.scalar(), 0.5);
            let nearly_half = self.graph.expr(|exprs| exprs.constant(exprs.scalar(self.id), half - 1));
            self.lt(0).select(self - nearly_half, self.gt(0).select(self + nearly_half, self)).trunc()
        })
    }
    /// `self - self.trunc()`, as in Rust.
    fn fract(self) -> T { self.unless_in(Class::FLOAT, "fract").unwrap_or_else(|| self - self.trunc()) }
    /// The nearest whole number towards zero.
    fn trunc(self) -> T { self.unary("trunc", Class::FLOAT, Op::Trunc) }
    /// Whether this is NaN.
    fn is_nan(self) -> bool {
        self.unless_in(Class::FLOAT, "is_nan").unwrap_or(self).ne(self)
    }
    /// Whether this is neither infinite nor NaN.
    fn is_finite(self) -> bool {
        self.unless_in(Class::FLOAT, "is_finite").map_or_else(|| self.abs().lt(f64::INFINITY), |wrong| wrong.eq(self))
    }
    /// This magnitude with the sign of `sign`. There -0 is negative, and NaN, whose bits vary, is positive.
    fn copysign(self, sign) -> T {
        self.expand("copysign", Class::FLOAT, sign, |value, sign| {
            let has_sign_bit = sign.reinterpret(Type::from_ir(sign.scalar().signed())).lt(0);
            (has_sign_bit & sign.eq(sign)).select(-value.abs(), value.abs())
        })
    }
    /// `self * factor + addend`, rounded once. It is one instruction with AVX2, on aarch64 and on CUDA, and some forty elsewhere.
    #[doc(alias = "mul_add")]
    fn fma(self, factor, addend) -> T {
        let addend = self.partner("fma", addend);
        self.expand("fma", Class::FLOAT, factor, |a, b| a.node(Op::Fma, a.scalar(), &[a.id, b.id, addend.id]))
    }
    /// The cube root.
    fn cbrt(self) -> T { self.unary("cbrt", Class::FLOAT, Op::Math(MathFn::Cbrt)) }
    /// The length of the vector (`self`, `other`), with no overflow or underflow on the way.
    fn hypot(self, other) -> T { self.binary("hypot", Class::FLOAT, Op::Math(MathFn::Hypot), other) }
    /// e to this power.
    fn exp(self) -> T { self.unary("exp", Class::FLOAT, Op::Math(MathFn::Exp)) }
    /// Two to this power; exact for a whole number.
    fn exp2(self) -> T { self.unary("exp2", Class::FLOAT, Op::Math(MathFn::Exp2)) }
    /// The natural logarithm.
    #[doc(alias = "ln")]
    fn log(self) -> T { self.unary("log", Class::FLOAT, Op::Math(MathFn::Log)) }
    /// The logarithm in base 2; exact for a power of two.
    fn log2(self) -> T { self.unary("log2", Class::FLOAT, Op::Math(MathFn::Log2)) }
    /// The logarithm in base 10; exact for a power of ten that the type holds.
    fn log10(self) -> T { self.unary("log10", Class::FLOAT, Op::Math(MathFn::Log10)) }
    /// This to a power, with the special cases of C's `pow`. It is far cheaper for the literals ±0.5, ±1, 1.5, 2 and 3.
    #[doc(alias = "powf")]
    fn pow(self, exponent) -> T { self.power("pow", MathFn::Pow, exponent) }
    /// The sine of an angle in radians.
    fn sin(self) -> T { self.unary("sin", Class::FLOAT, Op::Math(MathFn::Sin)) }
    /// The cosine of an angle in radians.
    fn cos(self) -> T { self.unary("cos", Class::FLOAT, Op::Math(MathFn::Cos)) }
    /// The tangent of an angle in radians.
    fn tan(self) -> T { self.unary("tan", Class::FLOAT, Op::Math(MathFn::Tan)) }
    /// The inverse sine.
    fn asin(self) -> T { self.unary("asin", Class::FLOAT, Op::Math(MathFn::Asin)) }
    /// The inverse cosine.
    fn acos(self) -> T { self.unary("acos", Class::FLOAT, Op::Math(MathFn::Acos)) }
    /// The inverse tangent.
    fn atan(self) -> T { self.unary("atan", Class::FLOAT, Op::Math(MathFn::Atan)) }
    /// The angle of the point (`x`, `self`), from -π to π.
    fn atan2(self, x) -> T { self.binary("atan2", Class::FLOAT, Op::Math(MathFn::Atan2), x) }
    /// The hyperbolic sine.
    fn sinh(self) -> T { self.unary("sinh", Class::FLOAT, Op::Math(MathFn::Sinh)) }
    /// The hyperbolic cosine.
    fn cosh(self) -> T { self.unary("cosh", Class::FLOAT, Op::Math(MathFn::Cosh)) }
    /// The hyperbolic tangent.
    fn tanh(self) -> T { self.unary("tanh", Class::FLOAT, Op::Math(MathFn::Tanh)) }
    /// The inverse hyperbolic sine.
    fn asinh(self) -> T { self.unary("asinh", Class::FLOAT, Op::Math(MathFn::Asinh)) }
    /// The inverse hyperbolic cosine.
    fn acosh(self) -> T { self.unary("acosh", Class::FLOAT, Op::Math(MathFn::Acosh)) }
    /// The inverse hyperbolic tangent.
    fn atanh(self) -> T { self.unary("atanh", Class::FLOAT, Op::Math(MathFn::Atanh)) }
    /// The error function.
    fn erf(self) -> T { self.unary("erf", Class::FLOAT, Op::Math(MathFn::Erf)) }
    /// A cheaper, rougher [`sin`](Self::sin), for angles within ±25,000.
    fn fast_sin(self) -> T { self.unary("fast_sin", Class::FLOAT, Op::Math(MathFn::FastSin)) }
    /// A cheaper, rougher [`cos`](Self::cos), for angles within ±25,000.
    fn fast_cos(self) -> T { self.unary("fast_cos", Class::FLOAT, Op::Math(MathFn::FastCos)) }
    /// A cheaper, rougher [`exp`](Self::exp).
    fn fast_exp(self) -> T { self.unary("fast_exp", Class::FLOAT, Op::Math(MathFn::FastExp)) }
    /// A cheaper, rougher [`log`](Self::log), for positive finite numbers.
    fn fast_log(self) -> T { self.unary("fast_log", Class::FLOAT, Op::Math(MathFn::FastLog)) }
    /// A cheaper, rougher [`pow`](Self::pow), for a base that is not negative.
    fn fast_pow(self, exponent) -> T { self.power("fast_pow", MathFn::FastPow, exponent) }
});
