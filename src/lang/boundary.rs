//! Boundary conditions: stages that extend an input to every point.
//!
//! Each ends in a clamp, which bounds the access, and which loop partitioning removes away from the edges.

use super::{AnyExpr, AnyFunc, AnyInput, Expr, Func, Idx, Input, IntoAnyExpr, IntoExpr, Scalar};
use crate::ir::{Boundary, ExprId, Exprs, likely_inside};

type Coordinate<'g> = Expr<'g, Idx>;

/// One dimension of a buffer.
#[derive(Clone, Copy)]
struct Span<'g> {
    min: Coordinate<'g>,
    extent: Coordinate<'g>,
}

impl<'g> Span<'g> {
    fn apply(self, boundary: Boundary, x: Coordinate<'g>) -> Coordinate<'g> {
        Expr::new(self.build(x, |exprs, [x, min, extent]| boundary.coordinate(exprs, Exprs::intern, x, min, extent)))
    }

    fn likely_contains(self, x: Coordinate<'g>) -> Expr<'g, bool> {
        Expr::new(self.build(x, |exprs, [x, min, extent]| likely_inside(exprs, Exprs::intern, x, min, extent)))
    }

    fn build(self, x: Coordinate<'g>, make: impl FnOnce(&mut Exprs, [ExprId; 3]) -> ExprId) -> AnyExpr<'g> {
        let operands = [x, self.min, self.extent].map(AnyExpr::from);
        operands[0].graph.expr(|exprs| make(exprs, operands.map(|operand| operand.id)))
    }
}

impl<'g> AnyInput<'g> {
    /// See [`Input::repeat_edge`].
    #[track_caller]
    pub fn repeat_edge(self) -> AnyFunc<'g> {
        self.remapped("repeat_edge", Boundary::RepeatEdge)
    }

    /// See [`Input::repeat_image`].
    #[track_caller]
    pub fn repeat_image(self) -> AnyFunc<'g> {
        self.remapped("repeat_image", Boundary::RepeatImage)
    }

    /// See [`Input::mirror_image`].
    #[track_caller]
    pub fn mirror_image(self) -> AnyFunc<'g> {
        self.remapped("mirror_image", Boundary::MirrorImage)
    }

    /// See [`Input::mirror_interior`].
    #[track_caller]
    pub fn mirror_interior(self) -> AnyFunc<'g> {
        self.remapped("mirror_interior", Boundary::MirrorInterior)
    }

    /// See [`Input::constant_exterior`].
    #[track_caller]
    pub fn constant_exterior(self, value: impl IntoAnyExpr<'g>) -> AnyFunc<'g> {
        let spans = self.spans();
        let outside = self.at(&self.origin()).partner("constant_exterior", value);
        self.graph.any_func(&self.name_for("constant_exterior"), spans.len(), |point| {
            let clamped: Vec<_> =
                spans.iter().zip(point).map(|(span, &x)| span.apply(Boundary::RepeatEdge, x)).collect();
            let inside = spans.iter().zip(point).map(|(span, &x)| span.likely_contains(x)).reduce(|a, b| a & b);
            let value = self.at(&clamped);
            vec![inside.map_or(value, |inside| AnyExpr::from(inside).select(value, outside))]
        })
    }

    #[track_caller]
    fn remapped(self, kind: &str, boundary: Boundary) -> AnyFunc<'g> {
        let spans = self.spans();
        self.graph.any_func(&self.name_for(kind), spans.len(), |point| {
            vec![self.at(&spans.iter().zip(point).map(|(&span, &x)| span.apply(boundary, x)).collect::<Vec<_>>())]
        })
    }

    /// Not from `name`, whose number depends on the rest of the graph.
    fn name_for(self, kind: &str) -> String {
        self.graph.read(|program| format!("{}.{kind}", program.input(self.id).name))
    }

    fn spans(self) -> Vec<Span<'g>> {
        self.origin().into_iter().zip(self.extents()).map(|(min, extent)| Span { min, extent }).collect()
    }
}

/// Each of these needs a buffer that is not empty. The examples extend the row `a b c d`.
impl<'g, T: Scalar, const N: usize> Input<'g, T, N> {
    /// Repeats the nearest element: `a a | a b c d | d d`.
    #[track_caller]
    pub fn repeat_edge(self) -> Func<'g, T, N> {
        Func::new(self.any.repeat_edge())
    }

    /// Tiles the plane with the buffer: `c d | a b c d | a b`. Regions are boxes, so an output that crosses a seam needs
    /// the buffer from end to end in that dimension.
    #[track_caller]
    pub fn repeat_image(self) -> Func<'g, T, N> {
        Func::new(self.any.repeat_image())
    }

    /// Reflects about the buffer's edges: `b a | a b c d | d c`.
    #[track_caller]
    pub fn mirror_image(self) -> Func<'g, T, N> {
        Func::new(self.any.mirror_image())
    }

    /// Reflects about the outermost elements: `c b | a b c d | c b`.
    #[track_caller]
    pub fn mirror_interior(self) -> Func<'g, T, N> {
        Func::new(self.any.mirror_interior())
    }

    /// Has one value everywhere outside: `v v | a b c d | v v`.
    #[track_caller]
    pub fn constant_exterior(self, value: impl IntoExpr<'g, T>) -> Func<'g, T, N> {
        Func::new(self.any.constant_exterior(value.into_expr(self.any.graph)))
    }
}
