//! The types of the language, as Rust types and as values.

use std::fmt;

use tintype_runtime::{ElementType, f16};

use super::sealed::Sealed;
use super::{AnyExpr, AnyInput, Expr, Input};
use crate::ir;

/// The type of coordinates: an integer that never wraps. Its literals are `i32`.
///
/// A pipeline refuses a call in which a sum, difference or product of `Idx` could reach ±2^61, even on the way to a
/// smaller result. For arithmetic that wraps, such as a hash, cast to a sized integer first.
#[derive(Clone, Copy, Debug)]
pub enum Idx {}

/// The type of an [`AnyExpr`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// A type that a buffer can hold.
    Element(ElementType),
    /// See [`Idx`].
    Idx,
}

impl Type {
    pub(crate) fn ir(self) -> ir::Scalar {
        match self {
            Type::Element(element) => element.into(),
            Type::Idx => ir::Scalar::Idx,
        }
    }

    pub(crate) fn from_ir(scalar: ir::Scalar) -> Type {
        scalar.element().map_or(Type::Idx, Type::Element)
    }
}

impl From<ElementType> for Type {
    fn from(element: ElementType) -> Type {
        Type::Element(element)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ir().fmt(f)
    }
}

/// A type that an [`Expr`] can have: `bool`, an integer of 8 to 64 bits, `f16`, `f32`, `f64` or [`Idx`].
pub trait Scalar: Sealed + Copy + 'static {
    /// This type as a value.
    const TYPE: Type;
}

/// A type with arithmetic and an order: any [`Scalar`] but `bool`.
pub trait Number: Scalar {}
/// A sized integer or [`Idx`].
pub trait Integer: Number {}
/// `f16`, `f32` or `f64`.
pub trait Float: Number {}
/// A type with `&`, `|`, `^` and `!`: a sized integer or `bool`.
pub trait Bits: Scalar {}

/// An integer of 8 to 64 bits.
pub trait SizedInteger: Integer + Bits {
    /// The unsigned type of this width.
    type Unsigned: SizedInteger;
}

/// An integer of 8 to 32 bits, for which there is a type of twice the width.
pub trait Widen: SizedInteger {
    /// Twice as wide, and signed if this type is.
    type Wide: SizedInteger;
    /// Twice as wide, and signed.
    type SignedWide: SizedInteger;
}

/// A type that can weight a [`lerp`](super::lerp) of `T`: a float's own type, or any unsigned type for a
/// sized integer.
pub trait Weight<T>: Number {}

impl<T: Float> Weight<T> for T {}

macro_rules! widths {
    ($($signed:ty, $unsigned:ty $(=> $signed_wide:ty, $unsigned_wide:ty)?;)*) => {$(
        impl SizedInteger for $signed {
            type Unsigned = $unsigned;
        }
        impl SizedInteger for $unsigned {
            type Unsigned = $unsigned;
        }
        impl<T: SizedInteger> Weight<T> for $unsigned {}
        $(impl Widen for $signed {
            type Wide = $signed_wide;
            type SignedWide = $signed_wide;
        }
        impl Widen for $unsigned {
            type Wide = $unsigned_wide;
            type SignedWide = $signed_wide;
        })?
    )*};
}
widths! {
    i8, u8 => i16, u16;
    i16, u16 => i32, u32;
    i32, u32 => i64, u64;
    i64, u64;
}

macro_rules! scalars {
    ($($ty:ty = $element:ident: $($class:ident)*;)*) => {$(
        impl Sealed for $ty {}
        impl Scalar for $ty {
            const TYPE: Type = Type::Element(ElementType::$element);
        }
        $(impl $class for $ty {})*
    )*};
}
scalars! {
    bool = Bool: Bits;
    i8 = I8: Number Integer Bits;
    i16 = I16: Number Integer Bits;
    i32 = I32: Number Integer Bits;
    i64 = I64: Number Integer Bits;
    u8 = U8: Number Integer Bits;
    u16 = U16: Number Integer Bits;
    u32 = U32: Number Integer Bits;
    u64 = U64: Number Integer Bits;
    f16 = F16: Number Float;
    f32 = F32: Number Float;
    f64 = F64: Number Float;
}

impl Sealed for Idx {}
impl Scalar for Idx {
    const TYPE: Type = Type::Idx;
}
impl Number for Idx {}
impl Integer for Idx {}

/// What a stage holds at each point: a [`Scalar`], or a tuple of up to six.
pub trait Value: Sealed + 'static {
    /// What reading the stage gives: an [`Expr`], or a tuple of them.
    type Exprs<'g>: Copy;
    /// What a [repeated](super::Domain::repeat) step reads: an [`Input`], or a tuple of them.
    type Inputs<'g, const N: usize>: Copy;

    #[doc(hidden)]
    const TYPES: &[Type];

    #[doc(hidden)]
    fn from_inputs<'g, const N: usize>(inputs: &[AnyInput<'g>]) -> Self::Inputs<'g, N>;
    #[doc(hidden)]
    fn from_untyped<'g>(values: &[AnyExpr<'g>]) -> Self::Exprs<'g>;
}

impl<T: Scalar> Value for T {
    type Exprs<'g> = Expr<'g, T>;
    type Inputs<'g, const N: usize> = Input<'g, T, N>;
    const TYPES: &[Type] = &[T::TYPE];

    fn from_inputs<'g, const N: usize>(inputs: &[AnyInput<'g>]) -> Input<'g, T, N> {
        Input::new(inputs[0])
    }

    fn from_untyped<'g>(values: &[AnyExpr<'g>]) -> Expr<'g, T> {
        Expr::new(values[0])
    }
}

/// Calls a macro for each size of tuple, with a type parameter and a field for each member.
macro_rules! for_tuples {
    ($macro:ident) => {
        $macro!(2: A A2 0, B B2 1);
        $macro!(3: A A2 0, B B2 1, C C2 2);
        $macro!(4: A A2 0, B B2 1, C C2 2, D D2 3);
        $macro!(5: A A2 0, B B2 1, C C2 2, D D2 3, E E2 4);
        $macro!(6: A A2 0, B B2 1, C C2 2, D D2 3, E E2 4, F F2 5);
    };
}
pub(super) use for_tuples;

macro_rules! tuple_value {
    ($count:literal: $($ty:ident $_other:ident $field:tt),*) => {
        impl<$($ty),*> Sealed for ($($ty,)*) {}
        impl<$($ty: Scalar),*> Value for ($($ty,)*) {
            type Exprs<'g> = ($(Expr<'g, $ty>,)*);
            type Inputs<'g, const N: usize> = ($(Input<'g, $ty, N>,)*);
            const TYPES: &[Type] = &[$($ty::TYPE),*];

            fn from_inputs<'g, const N: usize>(inputs: &[AnyInput<'g>]) -> Self::Inputs<'g, N> {
                ($(Input::new(inputs[$field]),)*)
            }

            fn from_untyped<'g>(values: &[AnyExpr<'g>]) -> Self::Exprs<'g> {
                ($(Expr::new(values[$field]),)*)
            }
        }
    };
}
for_tuples!(tuple_value);
