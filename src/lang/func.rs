//! Stages.

use std::fmt;
use std::marker::PhantomData;

use super::sealed::Sealed;
use super::types::for_tuples;
use super::{AnyExpr, Expr, Graph, Idx, IntoExpr, Loop, Place, Reduction, Scalar, Steps, Type, Update, Value};
use crate::ir::{self, DefinitionRef, Diagnostic, Location, StageId, StageKind, StageRef};

/// The cause and the remedy, where a stage that a schedule made is read or updated.
const MADE_STAGE: (&str, &str) =
    ("the algorithm uses a stage that a schedule made", "use the stage that it was made from");

/// A stage that holds a `V` at every point of an infinite grid of `N` dimensions. Made by [`Graph::func`].
pub struct Func<'g, V, const N: usize> {
    any: AnyFunc<'g>,
    value: PhantomData<V>,
}

/// A [`Func`] whose type and rank are chosen at run time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct AnyFunc<'g> {
    pub(crate) graph: &'g Graph,
    pub(crate) id: StageRef,
    pub(super) shape: Shape,
}

/// What a handle can tell of its stage. The graph knows nothing of one that a schedule made.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    /// What has the same types in the algorithm. `None` after a mistake.
    pub(super) origin: Option<ir::Source>,
    pub(super) derivation: Derivation,
    pub(super) rank: usize,
    pub(super) updates: Updates,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Updates {
    None,
    Like(StageId),
    One { loops: usize },
}

/// The calls that led from a stage's origin to it, as three bits each with the latest lowest, so that handles stay `Copy`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Derivation(u64);

impl Derivation {
    pub const NONE: Derivation = Derivation(0);
    const WORDS: [&str; 6] = ["in", "clone", "partial", "within", "totals", "carries"];

    /// `word` is what the call adds to the stage's name.
    pub fn then(self, word: &str) -> Derivation {
        let position = Self::WORDS.iter().position(|&each| each == word).expect("a schedule makes no other stage");
        Derivation(self.0 << 3 | (position as u64 + 1))
    }

    fn suffix(self) -> String {
        let digits = (0..u64::BITS / 3).rev().filter_map(|place| ((self.0 >> (3 * place)) as usize & 7).checked_sub(1));
        digits.flat_map(|position| [".", Self::WORDS[position]]).collect()
    }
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
        write!(f, "Func({:?})", self.name())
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
    #[track_caller]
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
        self.any.place(&point.into_coords(self.any.graph))
    }

    /// The stage's updates, in order.
    pub fn updates(self) -> Vec<Update<'g>> {
        self.any.updates()
    }

    /// The inline reductions in the stage's definitions, such as a [`sum`](super::Domain::sum), in the order in which they
    /// were written.
    pub fn reductions(self) -> Vec<Reduction<'g>> {
        self.any.reductions()
    }

    /// What holds the steps, if this stage is the result of a [`repeat`](super::Domain::repeat).
    pub fn steps(self) -> Option<Steps<'g>> {
        self.any.steps()
    }

    /// The loops of the stage's first definition, for a schedule to work on. Dimension 0 is innermost.
    /// They also name the stage's dimensions. Each update has [loops](Update::loops) of its own.
    pub fn loops(self) -> [Loop<'g>; N] {
        let loops = self.any.loops();
        std::array::from_fn(|d| loops[d])
    }
}

impl<'g> AnyFunc<'g> {
    /// A stage of the algorithm.
    pub(crate) fn of(graph: &'g Graph, id: StageId) -> Self {
        let (origin, rank) = (Some(ir::Source::Stage(id, 0)), graph.read(|program| program.stage(id).coords.len()));
        AnyFunc {
            graph,
            id: StageRef::Algorithm(id),
            shape: Shape { origin, derivation: Derivation::NONE, rank, updates: Updates::Like(id) },
        }
    }

    /// For what only a stage of the algorithm can do. Any other is a mistake, and gets a stand-in.
    #[track_caller]
    pub(super) fn in_algorithm(self) -> StageId {
        let StageRef::Algorithm(id) = self.id else {
            self.graph.mistake(MADE_STAGE.0, MADE_STAGE.1);
            let zeros = self.types().into_iter().map(|ty| self.graph.expr(|exprs| exprs.int(ty.ir(), 0)));
            return self.graph.any_func(&self.name(), self.rank(), |_| zeros.collect()).in_algorithm();
        };
        id
    }

    /// The name that it was given, by which [`Graph::stage_named`] finds it: the second of one name is `name#2`, and so
    /// on. A stage that a schedule made is like `name.in`, `name.clone` or `name.partial`.
    pub fn name(self) -> String {
        let origin =
            self.shape.origin.map_or("?".into(), |origin| self.graph.read(|program| program.unique_name(origin)));
        origin + &self.shape.derivation.suffix()
    }

    /// The number of dimensions.
    pub fn rank(self) -> usize {
        self.shape.rank
    }

    /// The type of each value; a tuple has several.
    pub fn types(self) -> Vec<Type> {
        let program = self.graph.program();
        match self.shape.origin {
            Some(ir::Source::Stage(id, _)) => program.element_types(id).into_iter().map(Type::from_ir).collect(),
            Some(input) => vec![Type::from_ir(program.element_of(input))],
            None => vec![Type::Idx],
        }
    }

    /// The value at a point, of a stage that is not a tuple.
    #[track_caller]
    pub fn at(self, point: &[Expr<'g, Idx>]) -> AnyExpr<'g> {
        let values = self.values_at(point);
        if values.len() > 1 {
            return values[0].mistaken(format!("stage `{}` is a tuple", self.name()), "read it with `values_at`");
        }
        values[0]
    }

    /// All the values at a point.
    #[track_caller]
    pub fn values_at(self, point: &[Expr<'g, Idx>]) -> Vec<AnyExpr<'g>> {
        let StageRef::Algorithm(id) = self.id else {
            let mistake = Diagnostic::new(Location::caller(), MADE_STAGE.0, MADE_STAGE.1);
            return self
                .types()
                .into_iter()
                .map(|ty| self.graph.mistaken_expr(mistake.clone(), ty.ir(), &[]))
                .collect();
        };
        super::recursion::read(self.graph, id, &self.point(point))
    }

    /// See [`Func::coords`].
    #[track_caller]
    pub fn coords(self) -> Vec<Expr<'g, Idx>> {
        let id = self.in_algorithm();
        let vars = self.graph.program().stage(id).coords.clone();
        self.graph.variables(vars)
    }

    /// See [`Func::at_mut`].
    #[track_caller]
    pub fn at_mut(self, point: &[Expr<'g, Idx>]) -> Place<'g, Type> {
        self.place(point)
    }

    #[track_caller]
    fn place<V>(self, point: &[Expr<'g, Idx>]) -> Place<'g, V> {
        Place::new(self.graph, self.in_algorithm(), self.point(point))
    }

    /// See [`Func::updates`].
    pub fn updates(self) -> Vec<Update<'g>> {
        let program = self.graph.program();
        let loops = match self.shape.updates {
            Updates::None => Vec::new(),
            Updates::Like(id) => program.definitions_of(id).skip(1).map(|each| program.loops_of(each).len()).collect(),
            Updates::One { loops } => vec![loops],
        };
        let update = |(loops, index)| Update { graph: self.graph, id: DefinitionRef::Of(self.id, index), loops };
        loops.into_iter().zip(1..).map(update).collect()
    }

    /// See [`Func::reductions`].
    pub fn reductions(self) -> Vec<Reduction<'g>> {
        let (program, Updates::Like(id)) = (self.graph.program(), self.shape.updates) else { return Vec::new() };
        let is_inline = |&read: &StageId| matches!(program.stage(read).kind, StageKind::Reduction);
        let stages = std::collections::BTreeSet::from_iter(program.stages_read_by(id).filter(is_inline));
        let stages = stages.into_iter().map(|id| AnyFunc::of(self.graph, id));
        stages.map(|stage| Reduction { stage, update: stage.updates()[0] }).collect()
    }

    #[track_caller]
    fn point(self, point: &[Expr<'g, Idx>]) -> Vec<ir::ExprId> {
        coordinates(self.graph, || self.name(), self.rank(), point)
    }

    /// See [`Func::loops`].
    pub fn loops(self) -> Vec<Loop<'g>> {
        Loop::list(self.graph, DefinitionRef::Of(self.id, 0), self.rank())
    }

    /// [`loops`](Self::loops), to be taken apart as `let [x, y]`. A schedule that uses one is refused if there are not `N`.
    #[track_caller]
    pub fn loop_array<const N: usize>(self) -> [Loop<'g>; N] {
        Loop::array(self.graph, DefinitionRef::Of(self.id, 0), self.rank())
    }
}

/// The nodes of a point at which a buffer is read, always `rank` of them.
#[track_caller]
pub(super) fn coordinates(
    graph: &Graph,
    name: impl FnOnce() -> String,
    rank: usize,
    point: &[Expr<'_, Idx>],
) -> Vec<ir::ExprId> {
    let ids = graph.own_coordinates(point);
    if point.len() == rank {
        return ids;
    }
    let (has, given) = (ir::counted(rank, "dimension"), ir::counted(point.len(), "coordinate"));
    let (cause, remedy) =
        (format!("`{}` has {has}, but is given {given}", name()), "give one coordinate for each dimension");
    if rank == 0 {
        graph.mistake(cause, remedy);
        return Vec::new();
    }
    vec![graph.mistaken_expr(Diagnostic::new(Location::caller(), cause, remedy), ir::Scalar::Idx, &ids).id; rank]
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
        impl<'g, $($value: Scalar, $ty: Definition<'g, Value = $value>),*> Definition<'g> for ($($ty,)*) {
            type Value = ($($value,)*);

            fn untyped(self, graph: &'g Graph) -> Vec<AnyExpr<'g>> {
                [$(self.$field.untyped(graph)),*].concat()
            }
        }
    };
}
for_tuples!(tuples);

macro_rules! points {
    ($count:literal: $($ty:ident $_value:ident $field:tt),*) => {
        impl<'g, $($ty: IntoExpr<'g, Idx>),*> Coords<'g, $count> for ($($ty,)*) {
            fn into_coords(self, graph: &'g Graph) -> [Expr<'g, Idx>; $count] {
                [$(self.$field.into_expr(graph)),*]
            }
        }
    };
}
for_tuples!(points);
points!(7: A A2 0, B B2 1, C C2 2, D D2 3, E E2 4, F F2 5, G G2 6);
points!(8: A A2 0, B B2 1, C C2 2, D D2 3, E E2 4, F F2 5, G G2 6, H H2 7);
impl<A, B, C, D, E, F, G> Sealed for (A, B, C, D, E, F, G) {}
impl<A, B, C, D, E, F, G, H> Sealed for (A, B, C, D, E, F, G, H) {}
