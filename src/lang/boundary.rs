//! Boundary conditions: stages that extend an input, or a box of a stage, to every point.
//!
//! Each ends in a clamp, which bounds the access, and which loop partitioning removes away from the edges.

use super::{
    AnyDomain, AnyExpr, AnyFunc, AnyInput, Domain, Expr, Func, Graph, Idx, Input, IntoAnyExpr, IntoExpr, IntoValue,
    Scalar, Value,
};
use crate::ir::{self, Boundary, ExprId, Exprs, likely_inside};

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

/// The values at a point.
type Reader<'g> = Box<dyn Fn(&[Coordinate<'g>]) -> Vec<AnyExpr<'g>> + 'g>;

/// What a boundary condition extends: an input, or the part of a stage in a box.
struct Bounded<'g> {
    graph: &'g Graph,
    /// Not the unique one, whose number depends on the rest of the graph.
    name: String,
    spans: Vec<Span<'g>>,
    read: Reader<'g>,
}

impl<'g> Bounded<'g> {
    fn of_input(input: AnyInput<'g>) -> Self {
        let spans = input.origin().into_iter().zip(input.extents()).map(|(min, extent)| Span { min, extent }).collect();
        let name = input.graph.read(|program| program.input(input.id).name.clone());
        Bounded { graph: input.graph, name, spans, read: Box::new(move |point| vec![input.at(point)]) }
    }

    #[track_caller]
    fn of_stage(stage: AnyFunc<'g>, domain: AnyDomain<'g>) -> Self {
        let (graph, id) = (stage.graph, stage.in_algorithm());
        let (name, handle) =
            (graph.read(|program| program.stage(id).name.clone()), |id| Expr::new(AnyExpr { graph: domain.graph, id }));
        let ends = |span: &ir::Span| graph.handles(&graph.own_coordinates(&[handle(span.min), handle(span.extent)]));
        let mut spans = Vec::from_iter(
            domain
                .get()
                .spans
                .iter()
                .map(ends)
                .map(|ends| Span { min: Expr::new(ends[0]), extent: Expr::new(ends[1]) }),
        );
        if domain.rank_as_box(&name) != stage.rank() {
            graph.mistake(
                format!("stage `{name}` and the domain that bounds it differ in their dimensions"),
                "give it one of the same rank",
            );
            spans.resize(stage.rank(), Span { min: graph.constant(0), extent: graph.constant(1) });
        }
        Bounded { graph, name, spans, read: Box::new(move |point| stage.values_at(point)) }
    }

    fn at(&self, boundary: Boundary, point: &[Coordinate<'g>]) -> Vec<AnyExpr<'g>> {
        (self.read)(&Vec::from_iter(self.spans.iter().zip(point).map(|(span, &x)| span.apply(boundary, x))))
    }

    #[track_caller]
    fn remapped(self, kind: &str, boundary: Boundary) -> AnyFunc<'g> {
        self.graph.any_func(&format!("{}.{kind}", self.name), self.spans.len(), |point| self.at(boundary, point))
    }

    #[track_caller]
    fn surrounded(self, outside: &[AnyExpr<'g>]) -> AnyFunc<'g> {
        self.graph.any_func(&format!("{}.constant_exterior", self.name), self.spans.len(), |point| {
            let inside = self.spans.iter().zip(point).map(|(span, &x)| span.likely_contains(x)).reduce(|a, b| a & b);
            let values = self.at(Boundary::RepeatEdge, point).into_iter().zip(outside);
            values
                .map(|(value, &outside)| inside.map_or(value, |inside| AnyExpr::from(inside).select(value, outside)))
                .collect()
        })
    }
}

macro_rules! boundaries {
    ($($name:ident: $boundary:ident;)*) => {
        impl<'g> AnyInput<'g> {$(
            #[doc = concat!("See [`Input::", stringify!($name), "`].")]
            #[track_caller]
            pub fn $name(self) -> AnyFunc<'g> {
                Bounded::of_input(self).remapped(stringify!($name), Boundary::$boundary)
            }
        )*}

        impl<'g> AnyFunc<'g> {$(
            #[doc = concat!("See [`Func::", stringify!($name), "`].")]
            #[track_caller]
            pub fn $name(self, domain: AnyDomain<'g>) -> AnyFunc<'g> {
                Bounded::of_stage(self, domain).remapped(stringify!($name), Boundary::$boundary)
            }
        )*}

        impl<'g, V: Value, const N: usize> Func<'g, V, N> {$(
            #[doc = concat!("[`Input::", stringify!($name), "`], of the part of this stage that lies in `domain`.")]
            #[track_caller]
            pub fn $name(self, domain: Domain<'g, N>) -> Self {
                Func::new(AnyFunc::from(self).$name(domain.into()))
            }
        )*}
    };
}

boundaries! {
    repeat_edge: RepeatEdge;
    repeat_image: RepeatImage;
    mirror_image: MirrorImage;
    mirror_interior: MirrorInterior;
}

impl<'g> AnyInput<'g> {
    /// See [`Input::constant_exterior`].
    #[track_caller]
    pub fn constant_exterior(self, value: impl IntoAnyExpr<'g>) -> AnyFunc<'g> {
        Bounded::of_input(self).surrounded(&[self.at(&self.origin()).partner("constant_exterior", value)])
    }
}

impl<'g> AnyFunc<'g> {
    /// See [`Func::constant_exterior`].
    #[track_caller]
    pub fn constant_exterior(self, domain: AnyDomain<'g>, values: &[AnyExpr<'g>]) -> AnyFunc<'g> {
        let id = self.in_algorithm();
        let like = self.graph.program().stage(id).values.clone();
        let outside = self.graph.own_like(&format!("stage `{}`", self.name()), values, &like);
        Bounded::of_stage(self, domain).surrounded(&self.graph.handles(&outside))
    }
}

impl<'g, V: Value, const N: usize> Func<'g, V, N> {
    /// [`Input::constant_exterior`], of the part of this stage that lies in `domain`.
    #[track_caller]
    pub fn constant_exterior(self, domain: Domain<'g, N>, value: impl IntoValue<'g, V>) -> Self {
        let stage = AnyFunc::from(self);
        Func::new(stage.constant_exterior(domain.into(), &value.into_values(stage.graph)))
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
