//! Input buffers.

use std::fmt;
use std::marker::PhantomData;

use tintype_runtime::ElementType;

use super::func::coordinates;
use super::{AnyExpr, Coords, Expr, Graph, Idx, Scalar};
use crate::ir::{self, InputId, Op, Source, VarId};

/// A buffer of `T` in `N` dimensions that the caller passes. Made by [`Graph::input`], or with
/// constant contents by [`Graph::table`].
#[derive(Clone, Copy)]
pub struct Input<'g, T, const N: usize> {
    pub(super) any: AnyInput<'g>,
    element: PhantomData<T>,
}

/// An [`Input`] whose type and rank are chosen at run time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct AnyInput<'g> {
    pub(crate) graph: &'g Graph,
    pub(crate) id: InputId,
}

impl<T, const N: usize> fmt::Debug for Input<'_, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.any.fmt(f)
    }
}

impl fmt::Debug for AnyInput<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Input({:?})", self.name())
    }
}

impl<'g, T, const N: usize> From<Input<'g, T, N>> for AnyInput<'g> {
    fn from(input: Input<'g, T, N>) -> Self {
        input.any
    }
}

impl<'g, T: Scalar, const N: usize> Input<'g, T, N> {
    pub(super) fn new(any: AnyInput<'g>) -> Self {
        Input { any, element: PhantomData }
    }

    /// The element at a point. A pipeline refuses a buffer that lacks a point it may read; a boundary
    /// condition such as [`repeat_edge`](Self::repeat_edge) gives a value everywhere.
    #[track_caller]
    pub fn at(self, point: impl Coords<'g, N>) -> Expr<'g, T> {
        Expr::new(self.any.at(&point.into_coords(self.any.graph)))
    }

    /// The buffer's first coordinate in each dimension.
    pub fn origin(self) -> [Expr<'g, Idx>; N] {
        let origin = self.any.origin();
        std::array::from_fn(|d| origin[d])
    }

    /// The buffer's size in each dimension.
    pub fn extents(self) -> [Expr<'g, Idx>; N] {
        let extents = self.any.extents();
        std::array::from_fn(|d| extents[d])
    }
}

impl<'g> AnyInput<'g> {
    /// See [`Input::at`].
    #[track_caller]
    pub fn at(self, point: &[Expr<'g, Idx>]) -> AnyExpr<'g> {
        let (point, element) =
            (coordinates(self.graph, || self.name(), self.rank(), point), ir::Scalar::from(self.element()));
        self.graph.expr(|exprs| exprs.intern(Op::Call(Source::Input(self.id)), element.into(), &point))
    }

    /// See [`Input::origin`].
    pub fn origin(self) -> Vec<Expr<'g, Idx>> {
        self.shape(|input| &input.mins, |_| 0, |span| span.min)
    }

    /// See [`Input::extents`].
    pub fn extents(self) -> Vec<Expr<'g, Idx>> {
        self.shape(|input| &input.extents, |extent| extent, |span| span.extent)
    }

    fn shape(
        self,
        of_buffer: fn(&ir::Input) -> &[VarId],
        of_table: fn(i64) -> i64,
        of_state: fn(&ir::Span) -> ir::ExprId,
    ) -> Vec<Expr<'g, Idx>> {
        let input = self.graph.read(|program| program.input(self.id).clone());
        let constant = |&extent: &i64| Expr::new(self.graph.expr(|exprs| exprs.idx(of_table(extent))));
        let domain = input.state.and_then(|state| self.graph.read(|program| program.stage(state.stage).kind.domain()));
        match &input.table {
            _ if let Some(id) = domain => {
                let ends = Vec::from_iter(self.graph.program().domain(id).spans.iter().map(of_state));
                self.graph.handles(&ends).into_iter().map(Expr::new).collect()
            }
            Some(table) => table.extents.iter().map(constant).collect(),
            None => self.graph.variables(of_buffer(&input).iter().copied()),
        }
    }

    /// The name that it was given, by which [`Graph::input_named`] finds it: the second of one name is `name#2`, and so on.
    pub fn name(self) -> String {
        self.graph.read(|program| program.unique_name(Source::Input(self.id)))
    }

    /// The number of dimensions.
    pub fn rank(self) -> usize {
        self.graph.read(|program| program.input(self.id).mins.len())
    }

    /// The type of its elements.
    pub fn element(self) -> ElementType {
        self.graph.program().input(self.id).element.element().expect("a buffer has an element type")
    }
}
