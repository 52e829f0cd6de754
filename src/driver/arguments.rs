//! The typing of a pipeline's parameters and outputs, and of the values passed for them.

use std::marker::PhantomData;

use smallvec::SmallVec;
use tintype_runtime::abi::tin_buffer;
use tintype_runtime::{AnyBuffer, Buffer, Element, ElementType, f16};

use crate::lang::{AnyExpr, AnyFunc, AnyInput, Expr, Func, Input, Scalar};

/// Stands for a buffer in the type of a [`Pipeline`](crate::Pipeline) or a [`Compiled`](crate::Compiled).
///
/// ```
/// # use tintype::{BufferOf, Compiled};
/// /// Takes an image and a gain, and fills an image.
/// struct Scaler(Compiled<(BufferOf<u8, 2>, f32), BufferOf<u8, 2>>);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct BufferOf<T, const N: usize>(PhantomData<T>);

/// Stands for parameters or outputs whose types are checked at run time.
#[derive(Clone, Copy, Debug)]
pub enum Untyped {}

/// An input or a scalar parameter of any type.
#[derive(Clone, Copy, Debug)]
pub struct AnyParameter<'g>(pub(super) Handle<'g>);

#[derive(Clone, Copy, Debug)]
pub(super) enum Handle<'g> {
    Input(AnyInput<'g>),
    Scalar(AnyExpr<'g>),
}

/// A buffer or a scalar of any type, to pass for an [`AnyParameter`].
#[derive(Clone, Copy, Debug)]
pub struct AnyInputValue<'a>(pub(super) Passed<'a>);

#[derive(Clone, Copy, Debug)]
pub(super) enum Passed<'a> {
    Buffer(&'a AnyBuffer<'a>),
    Scalar(ElementType, u64),
}

/// The methods behind the public traits. Other crates can neither call nor implement them.
pub(super) mod private {
    use super::*;

    pub type Values<'a> = SmallVec<[AnyInputValue<'a>; 8]>;
    pub type Descriptors = SmallVec<[tin_buffer; 2]>;

    pub trait ListParameters<'g> {
        fn list(self, all: &mut Vec<AnyParameter<'g>>);
    }

    pub trait ListOutputs<'g> {
        fn list(self, all: &mut Vec<AnyFunc<'g>>);
    }

    pub trait ListValues<'a> {
        fn list(self, all: &mut Values<'a>);
    }

    pub trait ListBuffers {
        /// The descriptors are valid, and nothing else uses their memory, while `self` is borrowed.
        fn list(&mut self, all: &mut Descriptors);
    }
}
use private::*;

/// What a pipeline takes: an [`Input`], a [`param`](crate::Graph::param), a tuple of two to eight of these
/// or of such tuples, `()`, or a `Vec` of [`AnyParameter`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a pipeline's parameters",
    note = "give `()`, one input or parameter by itself, or a tuple of two to eight; for more, nest tuples"
)]
pub trait Parameters<'g>: ListParameters<'g> {
    /// The same shape, with [`BufferOf`] for each input and the Rust type for each scalar.
    type Types;
}

/// What a pipeline computes: a [`Func`], a tuple of two to eight of them or of such tuples, or a `Vec` of [`AnyFunc`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a pipeline's outputs",
    note = "give one stage by itself, or a tuple of two to eight; for more, nest tuples"
)]
pub trait Outputs<'g>: ListOutputs<'g> {
    /// The same shape, with a [`BufferOf`] for each value.
    type Types;
}

/// What is passed for parameters of the types `I`: a `&Buffer` for each input and a number for each
/// scalar, in the same shape. For [`Untyped`], a slice of [`AnyInputValue`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not match the pipeline's parameters, `{I}`",
    note = "pass a `&Buffer` for each input and a number for each scalar, in the order given to `Pipeline::new`"
)]
pub trait InputValues<'a, I>: ListValues<'a> {}

/// What is passed for outputs of the types `O`: a `&mut Buffer` for each value, in the same shape.
/// For [`Untyped`], a mutable slice of [`AnyBuffer`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not match the pipeline's outputs, `{O}`",
    note = "pass a `&mut Buffer` for each value, in the order given to `Pipeline::new`"
)]
pub trait OutputBuffers<O>: ListBuffers {}

/// A call's arguments, in order. The descriptors are valid for as long as `outputs` lives.
pub(super) fn listed<'a>(inputs: impl ListValues<'a>, outputs: &mut impl ListBuffers) -> (Values<'a>, Descriptors) {
    let (mut values, mut buffers) = (Values::new(), Descriptors::new());
    inputs.list(&mut values);
    outputs.list(&mut buffers);
    (values, buffers)
}

impl<'g> AnyParameter<'g> {
    /// The name that it was given, as `name#2` if it is the second of that name. An expression that is no parameter has none.
    pub fn name(self) -> Option<String> {
        match self.0 {
            Handle::Input(input) => Some(input.name()),
            Handle::Scalar(expr) => expr.as_param().map(|id| expr.graph.program().unique_param_name(id)),
        }
    }

    /// The input, if it is one.
    pub fn input(self) -> Option<AnyInput<'g>> {
        if let Handle::Input(input) = self.0 { Some(input) } else { None }
    }

    /// The scalar, if it is one.
    pub fn scalar(self) -> Option<AnyExpr<'g>> {
        if let Handle::Scalar(expr) = self.0 { Some(expr) } else { None }
    }
}

impl<'g> From<AnyInput<'g>> for AnyParameter<'g> {
    fn from(input: AnyInput<'g>) -> Self {
        Self(Handle::Input(input))
    }
}

impl<'g> From<AnyExpr<'g>> for AnyParameter<'g> {
    fn from(param: AnyExpr<'g>) -> Self {
        Self(Handle::Scalar(param))
    }
}

impl<'g, T, const N: usize> From<Input<'g, T, N>> for AnyParameter<'g> {
    fn from(input: Input<'g, T, N>) -> Self {
        AnyInput::from(input).into()
    }
}

impl<'g, T> From<Expr<'g, T>> for AnyParameter<'g> {
    fn from(param: Expr<'g, T>) -> Self {
        AnyExpr::from(param).into()
    }
}

impl<'g, T, const N: usize> ListParameters<'g> for Input<'g, T, N> {
    fn list(self, all: &mut Vec<AnyParameter<'g>>) {
        all.push(self.into());
    }
}

impl<'g, T, const N: usize> Parameters<'g> for Input<'g, T, N> {
    type Types = BufferOf<T, N>;
}

impl<'g, T> ListParameters<'g> for Expr<'g, T> {
    fn list(self, all: &mut Vec<AnyParameter<'g>>) {
        all.push(self.into());
    }
}

impl<'g, T: Element> Parameters<'g> for Expr<'g, T> {
    type Types = T;
}

impl<'g> ListParameters<'g> for Vec<AnyParameter<'g>> {
    fn list(self, all: &mut Vec<AnyParameter<'g>>) {
        all.extend(self);
    }
}

impl<'g> Parameters<'g> for Vec<AnyParameter<'g>> {
    type Types = Untyped;
}

impl<'g, V, const N: usize> ListOutputs<'g> for Func<'g, V, N> {
    fn list(self, all: &mut Vec<AnyFunc<'g>>) {
        all.push(self.into());
    }
}

impl<'g, T: Element + Scalar, const N: usize> Outputs<'g> for Func<'g, T, N> {
    type Types = BufferOf<T, N>;
}

impl<'g> ListOutputs<'g> for Vec<AnyFunc<'g>> {
    fn list(self, all: &mut Vec<AnyFunc<'g>>) {
        all.extend(self);
    }
}

impl<'g> Outputs<'g> for Vec<AnyFunc<'g>> {
    type Types = Untyped;
}

impl<'a> From<&'a AnyBuffer<'a>> for AnyInputValue<'a> {
    fn from(buffer: &'a AnyBuffer<'a>) -> Self {
        Self(Passed::Buffer(buffer))
    }
}

impl<'a, T: Element, const N: usize> From<&'a Buffer<'a, T, N>> for AnyInputValue<'a> {
    fn from(buffer: &'a Buffer<'a, T, N>) -> Self {
        buffer.as_any().into()
    }
}

impl<'a, T: Element, const N: usize> ListValues<'a> for &'a Buffer<'a, T, N> {
    fn list(self, all: &mut Values<'a>) {
        all.push(self.into());
    }
}

impl<'a, T: Element, const N: usize> InputValues<'a, BufferOf<T, N>> for &'a Buffer<'a, T, N> {}

macro_rules! scalar_values {
    ($($ty:ty),*) => {$(
        impl From<$ty> for AnyInputValue<'_> {
            fn from(value: $ty) -> Self {
                Self(Passed::Scalar(<$ty as Element>::TYPE, value.to_raw()))
            }
        }

        impl<'a> ListValues<'a> for $ty {
            fn list(self, all: &mut Values<'a>) {
                all.push(self.into());
            }
        }

        impl InputValues<'_, $ty> for $ty {}
    )*};
}
scalar_values!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, f32, f64);

impl<T: Element, const N: usize> ListBuffers for &mut Buffer<'_, T, N> {
    fn list(&mut self, all: &mut Descriptors) {
        all.push(self.descriptor());
    }
}

impl<T: Element, const N: usize> OutputBuffers<BufferOf<T, N>> for &mut Buffer<'_, T, N> {}

macro_rules! untyped_lists {
    ($([$($generics:tt)*] $values:ty, $buffers:ty;)*) => {$(
        impl<'a, $($generics)*> ListValues<'a> for &$values {
            fn list(self, all: &mut Values<'a>) {
                all.extend_from_slice(self);
            }
        }

        impl<'a, $($generics)*> InputValues<'a, Untyped> for &$values {}

        impl<$($generics)*> ListBuffers for &mut $buffers {
            fn list(&mut self, all: &mut Descriptors) {
                all.extend(self.iter().map(AnyBuffer::descriptor));
            }
        }

        impl<$($generics)*> OutputBuffers<Untyped> for &mut $buffers {}
    )*};
}
untyped_lists! {
    [] [AnyInputValue<'a>], [AnyBuffer<'_>];
    [] Vec<AnyInputValue<'a>>, Vec<AnyBuffer<'_>>;
    [const N: usize] [AnyInputValue<'a>; N], [AnyBuffer<'_>; N];
}

impl<'g> ListParameters<'g> for () {
    fn list(self, _: &mut Vec<AnyParameter<'g>>) {}
}

impl Parameters<'_> for () {
    type Types = ();
}

impl<'a> ListValues<'a> for () {
    fn list(self, _: &mut Values<'a>) {}
}

impl InputValues<'_, ()> for () {}

/// Implements the traits for tuples of each length from that of the list down to two.
macro_rules! tuples {
    ($last:tt) => {};
    ($first:tt $($rest:tt)+) => {
        tuple!($first $($rest)+);
        tuples!($($rest)+);
    };
}

macro_rules! tuple {
    ($(($member:ident $types:ident $name:ident))+) => {
        impl<'g, $($member: ListParameters<'g>),+> ListParameters<'g> for ($($member,)+) {
            fn list(self, all: &mut Vec<AnyParameter<'g>>) {
                let ($($name,)+) = self;
                $($name.list(all);)+
            }
        }

        impl<'g, $($member: Parameters<'g>),+> Parameters<'g> for ($($member,)+) {
            type Types = ($($member::Types,)+);
        }

        impl<'g, $($member: ListOutputs<'g>),+> ListOutputs<'g> for ($($member,)+) {
            fn list(self, all: &mut Vec<AnyFunc<'g>>) {
                let ($($name,)+) = self;
                $($name.list(all);)+
            }
        }

        impl<'g, $($member: Outputs<'g>),+> Outputs<'g> for ($($member,)+) {
            type Types = ($($member::Types,)+);
        }

        impl<'g, $($member: Element + Scalar,)+ const N: usize> Outputs<'g> for Func<'g, ($($member,)+), N> {
            type Types = ($(BufferOf<$member, N>,)+);
        }

        impl<'a, $($member: ListValues<'a>),+> ListValues<'a> for ($($member,)+) {
            fn list(self, all: &mut Values<'a>) {
                let ($($name,)+) = self;
                $($name.list(all);)+
            }
        }

        impl<'a, $($types, $member: InputValues<'a, $types>),+> InputValues<'a, ($($types,)+)> for ($($member,)+) {}

        impl<$($member: ListBuffers),+> ListBuffers for ($($member,)+) {
            fn list(&mut self, all: &mut Descriptors) {
                let ($($name,)+) = self;
                $($name.list(all);)+
            }
        }

        impl<$($types, $member: OutputBuffers<$types>),+> OutputBuffers<($($types,)+)> for ($($member,)+) {}
    };
}
tuples!((A A2 a) (B B2 b) (C C2 c) (D D2 d) (E E2 e) (F F2 f) (G G2 g) (H H2 h));
