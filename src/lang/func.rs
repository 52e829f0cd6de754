//! Stages.

use std::fmt;
use std::marker::PhantomData;

use super::sealed::Sealed;
use super::types::for_tuples;
use super::{AnyExpr, Expr, Graph, Idx, IntoExpr, Loop, Place, Scalar, Type, Update, Value};
use crate::ir::{self, StageId};

/// A stage that holds a `V` at every point of an infinite grid of `N` dimensions. Made by [`Graph::func`].
pub struct Func<'g, V, const N: usize> {
    any: AnyFunc<'g>,
    value: PhantomData<V>,
}

/// A [`Func`] whose type and rank are chosen at run time.
#[derive(Clone, Copy)]
pub struct AnyFunc<'g> {
    pub(crate) graph: &'g Graph,
    pub(crate) id: StageId,
}

impl<V, const N: usize> Clone for Func<'_, V, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V, const N: usize> Copy for Func<'_, V, N> {}

impl<V, const N: usize> fmt::Debug for Func<'_, V, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.any.fmt(f)
    }
}

impl fmt::Debug for AnyFunc<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Func({:?})", self.graph.program().stage(self.id).name)
    }
}

impl<'g, V, const N: usize> From<Func<'g, V, N>> for AnyFunc<'g> {
    fn from(func: Func<'g, V, N>) -> Self {
        func.any
    }
}

impl<'g, V: Value, const N: usize> Func<'g, V, N> {
    pub(super) fn new(any: AnyFunc<'g>) -> Self {
        Func { any, value: PhantomData }
    }

    /// The value at a point: `f.at((x - 1, y))`, or `f.at(x)` in one dimension.
    #[track_caller]
    pub fn at(self, point: impl Coords<'g, N>) -> V::Exprs<'g> {
        V::from_untyped(&self.any.values_at(&point.into_coords(self.any.graph)))
    }

    /// The stage's own coordinates, for use in its updates.
    pub fn coords(self) -> [Expr<'g, Idx>; N] {
        let coords = self.any.coords();
        std::array::from_fn(|d| coords[d])
    }

    /// A point to update. All of a stage's updates come before any other stage reads it.
    ///
    /// ```
    /// # use tintype::{Graph, Idx};
    /// # let g = Graph::new();
    /// let image = g.input::<u8, 2>("image");
    /// let [x, y] = g.domain("pixels", image.origin(), image.extents()).coords();
    /// let histogram = g.func("histogram", |[_]| 0u32);
    /// histogram.at_mut(image.at((x, y)).cast::<Idx>()).add(1);
    /// ```
    #[track_caller]
    pub fn at_mut(self, point: impl Coords<'g, N>) -> Place<'g, V> {
        Place::new(self.any, self.any.point(&point.into_coords(self.any.graph)))
    }

    /// The stage's updates, in order.
    pub fn updates(self) -> Vec<Update<'g>> {
        self.any.updates()
    }

    /// The loops of the stage's first definition, for a schedule to work on. Dimension 0 is innermost.
    /// They also name the stage's dimensions. Each update has [loops](Update::loops) of its own.
    pub fn loops(self) -> [Loop<'g>; N] {
        let loops = self.any.loops();
        std::array::from_fn(|d| loops[d])
    }
}

impl<'g> AnyFunc<'g> {
    /// The number of dimensions.
    pub fn rank(self) -> usize {
        self.graph.program().stage(self.id).coords.len()
    }

    /// The type of each value; a tuple has several.
    pub fn types(self) -> Vec<Type> {
        self.graph.program().element_types(self.id).into_iter().map(Type::from_ir).collect()
    }

    /// The value at a point, of a stage that is not a tuple.
    #[track_caller]
    pub fn at(self, point: &[Expr<'g, Idx>]) -> AnyExpr<'g> {
        let values = self.values_at(point);
        if values.len() > 1 {
            let name = self.graph.program().stage(self.id).name.clone();
            self.graph.mistake(format!("stage `{name}` is a tuple"), "read it with `values_at`");
        }
        values[0]
    }

    /// All the values at a point.
    #[track_caller]
    pub fn values_at(self, point: &[Expr<'g, Idx>]) -> Vec<AnyExpr<'g>> {
        super::domain::read(self.graph, self.id, &self.point(point))
    }

    /// See [`Func::coords`].
    pub fn coords(self) -> Vec<Expr<'g, Idx>> {
        let vars = self.graph.program().stage(self.id).coords.clone();
        self.graph.variables(vars)
    }

    /// See [`Func::at_mut`].
    #[track_caller]
    pub fn at_mut(self, point: &[Expr<'g, Idx>]) -> Place<'g, Type> {
        Place::new(self, self.point(point))
    }

    /// See [`Func::updates`].
    pub fn updates(self) -> Vec<Update<'g>> {
        self.graph.program().stage(self.id).updates.iter().map(|&id| Update { graph: self.graph, id }).collect()
    }

    #[track_caller]
    fn point(self, point: &[Expr<'g, Idx>]) -> Vec<ir::ExprId> {
        let name = self.graph.program().stage(self.id).name.clone();
        coordinates(self.graph, &name, self.rank(), point)
    }

    /// See [`Func::loops`].
    pub fn loops(self) -> Vec<Loop<'g>> {
        self.graph.program().stage(self.id).loops.iter().map(|&id| Loop { graph: self.graph, id }).collect()
    }
}

/// The nodes of a point at which `name` is read, always `rank` of them.
#[track_caller]
pub(super) fn coordinates(graph: &Graph, name: &str, rank: usize, point: &[Expr<'_, Idx>]) -> Vec<ir::ExprId> {
    if point.len() != rank {
        let (has, given) = (ir::counted(rank, "dimension"), ir::counted(point.len(), "coordinate"));
        let cause = format!("`{name}` has {has}, but is given {given}");
        graph.mistake(cause, "give one coordinate for each dimension");
    }
    let mut ids = graph.own_coordinates(point);
    ids.resize_with(rank, || graph.program_mut().exprs.idx(0));
    ids
}

/// A point of `N` dimensions: a tuple or an array of [`Idx`] expressions and `i32` literals. In one
/// dimension the coordinate stands alone.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a point of {N} dimensions",
    note = "give one `Idx` expression or `i32` for each dimension; `cast::<Idx>()` makes a coordinate of a value"
)]
pub trait Coords<'g, const N: usize>: Sealed {
    #[doc(hidden)]
    fn into_coords(self, graph: &'g Graph) -> [Expr<'g, Idx>; N];
}

impl Sealed for () {}

impl<'g> Coords<'g, 0> for () {
    fn into_coords(self, _: &'g Graph) -> [Expr<'g, Idx>; 0] {
        []
    }
}

impl<'g> Coords<'g, 1> for Expr<'g, Idx> {
    fn into_coords(self, _: &'g Graph) -> [Expr<'g, Idx>; 1] {
        [self]
    }
}

impl<'g> Coords<'g, 1> for i32 {
    fn into_coords(self, graph: &'g Graph) -> [Expr<'g, Idx>; 1] {
        [self.into_expr(graph)]
    }
}

impl<A, const N: usize> Sealed for [A; N] {}

impl<'g, A: IntoExpr<'g, Idx>, const N: usize> Coords<'g, N> for [A; N] {
    fn into_coords(self, graph: &'g Graph) -> [Expr<'g, Idx>; N] {
        self.map(|coordinate| coordinate.into_expr(graph))
    }
}

/// What the closure that defines a stage returns: an [`Expr`], a literal, or a tuple of up to six of them.
#[diagnostic::on_unimplemented(
    message = "a stage cannot be defined as `{Self}`",
    note = "return an expression, a literal, or a tuple of two to six of them, with no `;` after it"
)]
pub trait Definition<'g>: Sealed {
    /// What the stage holds.
    type Value: Value;

    #[doc(hidden)]
    fn untyped(self, graph: &'g Graph) -> Vec<AnyExpr<'g>>;
}

impl<'g, T: Scalar> Definition<'g> for Expr<'g, T> {
    type Value = T;

    fn untyped(self, _: &'g Graph) -> Vec<AnyExpr<'g>> {
        vec![self.into()]
    }
}

macro_rules! literal_definitions {
    ($($ty:ty),*) => {$(
        impl<'g> Definition<'g> for $ty {
            type Value = $ty;

            fn untyped(self, graph: &'g Graph) -> Vec<AnyExpr<'g>> {
                vec![IntoExpr::<$ty>::into_expr(self, graph).into()]
            }
        }
    )*};
}
literal_definitions!(bool, i8, i16, i32, i64, u8, u16, u32, u64, tintype_runtime::f16, f32, f64);

macro_rules! tuples {
    ($count:literal: $($ty:ident $value:ident $field:tt),*) => {
        impl<'g, $($ty: IntoExpr<'g, Idx>),*> Coords<'g, $count> for ($($ty,)*) {
            fn into_coords(self, graph: &'g Graph) -> [Expr<'g, Idx>; $count] {
                [$(self.$field.into_expr(graph)),*]
            }
        }

        impl<'g, $($value: Scalar, $ty: Definition<'g, Value = $value>),*> Definition<'g> for ($($ty,)*) {
            type Value = ($($value,)*);

            fn untyped(self, graph: &'g Graph) -> Vec<AnyExpr<'g>> {
                [$(self.$field.untyped(graph)),*].concat()
            }
        }
    };
}
for_tuples!(tuples);
