//! Rust's operators on expressions, with a literal on either side.

use std::{iter, ops};

use tintype_runtime::f16;

use super::any_expr::Class;
use super::{AnyExpr, Bits, Expr, Graph, Idx, Integer, IntoAnyExpr, IntoExpr, Number};
use crate::ir::Op;

macro_rules! operator {
    ($trait:ident $method:ident $symbol:literal $op:ident: $($bound:ident)+, $class:ident, [$($literal:ty => $ty:ty),*]) => {
        impl<'g, B: IntoAnyExpr<'g>> ops::$trait<B> for AnyExpr<'g> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: B) -> Self {
                self.binary($symbol, Class::$class, Op::$op, other)
            }
        }

        impl<'g, T: $($bound+)+, B: IntoExpr<'g, T>> ops::$trait<B> for Expr<'g, T> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: B) -> Self {
                Expr::new(self.any.$method(other.into_expr(self.any.graph)))
            }
        }

        $(impl<'g> ops::$trait<Expr<'g, $ty>> for $literal {
            type Output = Expr<'g, $ty>;

            #[track_caller]
            fn $method(self, other: Expr<'g, $ty>) -> Expr<'g, $ty> {
                IntoExpr::<$ty>::into_expr(self, other.any.graph).$method(other)
            }
        })*

        operator!(untyped $trait $method $symbol i32);
        operator!(untyped $trait $method $symbol f64);
    };
    (untyped $trait:ident $method:ident $symbol:literal $literal:ty) => {
        impl<'g> ops::$trait<AnyExpr<'g>> for $literal {
            type Output = AnyExpr<'g>;

            #[track_caller]
            fn $method(self, other: AnyExpr<'g>) -> AnyExpr<'g> {
                other.partner($symbol, self).$method(other)
            }
        }
    };
}

/// Defines operators whose literals are the sized integers and those listed.
macro_rules! operators {
    ($($head:tt),*: $bounds:tt, $class:ident, $more:tt) => {$(operators!(one $head $bounds $class $more);)*};
    (one ($($head:tt)*) ($($bound:ident)+) $class:ident [$($literal:ty => $ty:ty),*]) => {
        operator!($($head)*: $($bound)+, $class, [
            i8 => i8, i16 => i16, i32 => i32, i64 => i64, u8 => u8, u16 => u16, u32 => u32, u64 => u64 $(, $literal => $ty)*
        ]);
    };
}

operators!((Add add "+" Add), (Sub sub "-" Sub), (Mul mul "*" Mul), (Div div "/" Div):
    (Number), NUMBER, [i32 => Idx, f16 => f16, f32 => f32, f64 => f64]);
operators!((Rem rem "%" Mod): (Integer), INTEGER, [i32 => Idx]);
operators!((BitAnd bitand "&" And), (BitOr bitor "|" Or), (BitXor bitxor "^" Xor): (Bits), BITS, [bool => bool]);
operators!((Shl shl "<<" Shl), (Shr shr ">>" Shr): (Integer Bits), SIZED_INTEGER, []);

macro_rules! assignments {
    ($($trait:ident $method:ident $plain:ident $apply:ident;)*) => {$(
        assignments!(one [B] AnyExpr<'_>, $trait $method $plain $apply);
        assignments!(one [T: Copy, B] Expr<'_, T>, $trait $method $plain $apply);
    )*};
    (one [$($generics:tt)*] $ty:ty, $trait:ident $method:ident $plain:ident $apply:ident) => {
        impl<$($generics)*> ops::$trait<B> for $ty
        where
            Self: ops::$plain<B, Output = Self>,
        {
            #[track_caller]
            fn $method(&mut self, other: B) {
                *self = ops::$plain::$apply(*self, other);
            }
        }
    };
}

assignments! {
    AddAssign add_assign Add add;
    SubAssign sub_assign Sub sub;
    MulAssign mul_assign Mul mul;
    DivAssign div_assign Div div;
    RemAssign rem_assign Rem rem;
    BitAndAssign bitand_assign BitAnd bitand;
    BitOrAssign bitor_assign BitOr bitor;
    BitXorAssign bitxor_assign BitXor bitxor;
    ShlAssign shl_assign Shl shl;
    ShrAssign shr_assign Shr shr;
}

macro_rules! folds {
    ($($trait:ident $method:ident $symbol:tt;)*) => {$(
        /// From the left, in the expressions' own type. With none there is no graph to hold a result, which is a mistake.
        impl iter::$trait for AnyExpr<'_> {
            fn $method<I: Iterator<Item = Self>>(terms: I) -> Self {
                terms.reduce(|total, term| total $symbol term).unwrap_or_else(Graph::empty_fold)
            }
        }

        /// From the left, in the expressions' own type. With none there is no graph to hold a result, which is a mistake.
        impl<T: Number> iter::$trait for Expr<'_, T> {
            fn $method<I: Iterator<Item = Self>>(terms: I) -> Self {
                Expr::new(<AnyExpr as iter::$trait>::$method(terms.map(AnyExpr::from)).cast(T::TYPE))
            }
        }
    )*};
}

folds! {
    Sum sum +;
    Product product *;
}

impl ops::Neg for AnyExpr<'_> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        if self.scalar().is_integer() { 0 - self } else { self.unary("-", Class::NUMBER, Op::Neg) }
    }
}

impl<T: Number> ops::Neg for Expr<'_, T> {
    type Output = Self;

    fn neg(self) -> Self {
        Expr::new(-self.any)
    }
}

impl ops::Not for AnyExpr<'_> {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        self.unary("!", Class::BITS, Op::Not)
    }
}

impl<T: Bits> ops::Not for Expr<'_, T> {
    type Output = Self;

    fn not(self) -> Self {
        Expr::new(!self.any)
    }
}

#[cfg(test)]
mod tests {
    use crate::lang::{Graph, lerp, mux, select};

    #[test]
    fn sums_products_choices_and_literal_weights_are_their_plain_forms() {
        let g = Graph::new();
        let ([a, b, c], [n, m]) =
            (["a", "b", "c"].map(|name| g.param::<f32>(name)), ["n", "m"].map(|name| g.param::<i16>(name)));
        let pairs = [
            ([a, b, c].into_iter().sum(), a + b + c),
            ([a, b, c].into_iter().product(), a * b * c),
            (mux(n, [a, b, c]), select(n.eq(0), a, select(n.eq(1), b, c))),
            (a * mux(n, [0.5, 2.0]), a * select(n.eq(0), 0.5, 2.0)),
            (lerp(a, b, 0.25), lerp(a, b, g.constant(0.25f32))),
            (lerp(1.0, b, 0.25), lerp(g.constant(1f32), b, g.constant(0.25f32))),
            (lerp(n, m, 40_000).cast(), lerp(n, m, g.constant(40_000u16)).cast()),
        ];
        pairs.into_iter().for_each(|(short, plain)| assert_eq!(short.any.id, plain.any.id));
    }

    #[test]
    fn an_assignment_is_its_operator() {
        let g = Graph::new();
        let (a, b) = (g.param::<u8>("a"), g.param::<u8>("b"));
        macro_rules! check {
            ($($assign:tt $plain:tt),*) => {$(
                let (mut typed, mut untyped) = (a, a.any);
                typed $assign b;
                untyped $assign 3;
                assert_eq!((typed.any.id, untyped.id), ((a $plain b).any.id, (a $plain 3).any.id));
            )*};
        }
        check!(+= +, -= -, *= *, /= /, %= %, &= &, |= |, ^= ^, <<= <<, >>= >>);
    }
}
