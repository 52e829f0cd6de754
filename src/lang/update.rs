//! Updates: definitions that change a stage after its first.

use std::fmt;
use std::marker::PhantomData;

use super::sealed::Sealed;
use super::types::for_tuples;
use super::{AnyExpr, Combiner, Graph, IntoExpr, Loop, Scalar, Type};
use crate::ir::{
    self, DefinitionRef, DomainId, ExprId, Location, Op, Operator, Program, StageId, StageKind, StageRef, UpdateId,
};

/// A point of a stage that is about to be updated. Made by [`Func::at_mut`](super::Func::at_mut).
///
/// An update runs once for each point of the [`Domain`](super::Domain) whose variables it uses, in order,
/// or just once if it uses none. If it uses one of the stage's own [`coords`](super::Func::coords), it
/// does so for every value of that. Such a coordinate must stand alone in its own dimension, both here
/// and wherever the update reads the stage.
///
/// The methods other than [`set`](Self::set) record their operator, which lets a schedule reorder the
/// update or run it in parallel. On a tuple they apply to each value.
#[must_use = "a place changes nothing until it is set or added to"]
pub struct Place<'g, V> {
    graph: &'g Graph,
    stage: StageId,
    point: Vec<ExprId>,
    value: PhantomData<V>,
}

impl<V> fmt::Debug for Place<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Place").field(&self.graph.program().stage(self.stage).name).finish()
    }
}

/// One update of a stage, for a schedule to work on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Update<'g> {
    pub(super) graph: &'g Graph,
    pub(super) id: DefinitionRef,
    pub(super) loops: usize,
}

impl fmt::Debug for Update<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Update({})", super::schedule::describe(self.graph, self.id))
    }
}

impl<'g> Update<'g> {
    /// The update's loops, innermost first: those over its domain, then those over the stage's
    /// coordinates that it uses. A schedule that uses one is refused if there are not `N`.
    ///
    /// ```
    /// # let g = tintype::Graph::new();
    /// # let (a, b) = (g.input::<f32, 2>("a"), g.input::<f32, 2>("b"));
    /// let product = g.func("product", |[_, _]| 0.0f32);
    /// let ([x, y], [k]) = (product.coords(), g.domain("k", 0, 64).coords());
    /// let accumulate = product.at_mut((x, y)).add(a.at((k, y)) * b.at((x, k)));
    ///
    /// let [k, x, y] = accumulate.loops();
    /// g.schedule().reorder([x, k, y]).vectorize(x, 8);
    /// ```
    #[track_caller]
    pub fn loops<const N: usize>(self) -> [Loop<'g>; N] {
        Loop::array(self.graph, self.id, self.loops)
    }

    /// [`loops`](Self::loops), however many there are.
    pub fn any_loops(self) -> Vec<Loop<'g>> {
        Loop::list(self.graph, self.id, self.loops)
    }
}

/// What a stage of `V` is updated with: an expression or a literal, or a tuple of them. For an
/// [`AnyFunc`](super::AnyFunc), where `V` is [`Type`], it is an [`AnyExpr`] or a `Vec` of them.
pub trait IntoValue<'g, V>: Sealed {
    #[doc(hidden)]
    fn into_values(self, graph: &'g Graph) -> Vec<AnyExpr<'g>>;
}

impl<'g, T: Scalar, A: IntoExpr<'g, T>> IntoValue<'g, T> for A {
    fn into_values(self, graph: &'g Graph) -> Vec<AnyExpr<'g>> {
        vec![self.into_expr(graph).into()]
    }
}

impl<'g> IntoValue<'g, Type> for AnyExpr<'g> {
    fn into_values(self, _: &'g Graph) -> Vec<AnyExpr<'g>> {
        vec![self]
    }
}

impl Sealed for Vec<AnyExpr<'_>> {}

impl<'g> IntoValue<'g, Type> for Vec<AnyExpr<'g>> {
    fn into_values(self, _: &'g Graph) -> Vec<AnyExpr<'g>> {
        self
    }
}

macro_rules! tuples {
    ($count:literal: $($ty:ident $value:ident $field:tt),*) => {
        impl<'g, $($value: Scalar, $ty: IntoExpr<'g, $value>),*> IntoValue<'g, ($($value,)*)> for ($($ty,)*) {
            fn into_values(self, graph: &'g Graph) -> Vec<AnyExpr<'g>> {
                vec![$(self.$field.into_expr(graph).into()),*]
            }
        }
    };
}
for_tuples!(tuples);

macro_rules! updates {
    ($($(#[$doc:meta])* $name:ident: $operator:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self, value: impl IntoValue<'g, V>) -> Update<'g> {
            let values = value.into_values(self.graph);
            self.update(stringify!($name), $operator.map(Operator::Each), &values)
        }
    )*};
}

#[allow(clippy::should_implement_trait, reason = "these are statements, not operators")]
impl<'g, V> Place<'g, V> {
    pub(super) fn new(graph: &'g Graph, stage: StageId, point: Vec<ExprId>) -> Self {
        Place { graph, stage, point, value: PhantomData }
    }

    updates! {
        /// Replaces the value. All of a tuple is worked out before any of it is replaced.
        set: None::<Op>;
        /// Adds to a number.
        add: Some(Op::Add);
        /// Multiplies a number.
        mul: Some(Op::Mul);
        /// Lowers a number to `value` if that is less, so that a NaN changes nothing.
        min: Some(Op::Min);
        /// Raises a number to `value` if that is greater, so that a NaN changes nothing.
        max: Some(Op::Max);
        /// Applies `&` to an integer or a bool.
        and: Some(Op::And);
        /// Applies `|` to an integer or a bool.
        or: Some(Op::Or);
        /// Applies `^` to an integer or a bool.
        xor: Some(Op::Xor);
    }

    /// Replaces the value by the combiner's result for it and `value`, in that order.
    #[track_caller]
    pub fn combine(self, combiner: Combiner<'g, V>, value: impl IntoValue<'g, V>) -> Update<'g> {
        let (graph, values) = (self.graph, value.into_values(self.graph));
        let operator = combiner.operator_in(graph).map(|(operator, identity)| {
            graph.own_like(&format!("combiner `{}`", graph.program().combiner(combiner.id).name), &values, &identity);
            operator
        });
        self.update("combine", operator, &values)
    }

    /// Adds to an unsigned integer, up to its type's greatest. On signed ones, the result would depend on the order.
    #[track_caller]
    pub fn saturating_add(self, value: impl IntoValue<'g, V>) -> Update<'g> {
        let (graph, values) = (self.graph, value.into_values(self.graph));
        let types = graph.program().element_types(self.stage);
        if let Some(ty) = types.iter().find(|ty| !ty.is_integer() || ty.is_signed()) {
            let cause = format!(
                "`saturating_add` does not apply to stage `{}`, which holds {ty}",
                graph.program().stage(self.stage).name
            );
            graph.mistake(cause, "use `set`, with `saturating_add` of the old value");
            return self.update("saturating_add", None, &values);
        }
        let zeros = Vec::from_iter(types.iter().map(|&ty| graph.expr(|exprs| exprs.int(ty, 0))));
        let sums = |a: &[AnyExpr<'g>], b: &[AnyExpr<'g>]| a.iter().zip(b).map(|(&a, &b)| a.saturating_add(b)).collect();
        let combiner = graph.any_combiner("saturating_add", &zeros, sums).commutative().trusted();
        self.update("saturating_add", Some(Operator::Combiner(combiner.id)), &values)
    }

    #[track_caller]
    fn update(self, method: &str, operator: Option<Operator>, values: &[AnyExpr<'g>]) -> Update<'g> {
        let (graph, stage) = (self.graph, self.stage);
        let mut values = graph.own_all(values);
        let mut mistake = check_stage(&graph.program(), stage).err();
        if let Err(wrong) = check_types(&graph.program(), stage, method, operator, &values) {
            (mistake, values) = (mistake.or(Some(wrong)), graph.program().stage(stage).values.clone());
        }
        let domain = find_domain(&graph.program(), &[&self.point[..], &values].concat());
        let (point, location) = (self.point, Location::caller());
        let id =
            graph.program_mut().add_update(stage, location, point, (operator, values), domain.clone().unwrap_or(None));
        let mistake = mistake.or(domain.err()).or_else(|| check_coordinates(&graph.program(), id).err());
        if let Some((cause, remedy)) = mistake {
            graph.mistake(cause, remedy);
        }
        let program = graph.program();
        let ir::Update { definition, loops, .. } = program.update(id);
        Update { graph, id: DefinitionRef::Of(StageRef::Algorithm(stage), definition.index), loops: loops.len() }
    }
}

/// A cause and a remedy.
type Checked<T = ()> = Result<T, (String, &'static str)>;

fn check_stage(program: &Program, id: StageId) -> Checked {
    let stage = program.stage(id);
    let name = &stage.name;
    if let Some(reader) = stage.first_reader {
        let cause = format!("stage `{name}` is updated after `{}` has read it", program.stage(reader).name);
        return Err((cause, "finish a stage before another reads it; within its own update, read it directly"));
    }
    if matches!(stage.kind, StageKind::Extern(_)) {
        return Err((format!("extern stage `{name}` is updated"), "update a stage that copies it"));
    }
    if stage.kind.domain().is_some() {
        return Err((
            format!("stage `{name}` is recursive or repeated, and is updated"),
            "update a stage that copies it",
        ));
    }
    if program.element_types(id).contains(&ir::Scalar::Idx) {
        return Err((format!("stage `{name}` holds Idx, and is updated"), "give it a sized integer, such as i32"));
    }
    Ok(())
}

fn check_types(program: &Program, id: StageId, method: &str, operator: Option<Operator>, values: &[ExprId]) -> Checked {
    let (name, held) = (&program.stage(id).name, program.element_types(id));
    let given: Vec<ir::Scalar> = values.iter().map(|&value| program.exprs.scalar(value)).collect();
    let list = |types: &[ir::Scalar]| types.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if *given != *held {
        let cause = format!("stage `{name}` holds ({}), but is updated with ({})", list(&held), list(&given));
        return Err((cause, "give one value of the same type for each"));
    }
    let applies = |ty: &ir::Scalar| match operator {
        Some(Operator::Each(Op::And | Op::Or | Op::Xor)) => !ty.is_float(),
        Some(Operator::Each(_)) => *ty != ir::Scalar::Bool,
        _ => true,
    };
    match held.iter().find(|ty| !applies(ty)) {
        Some(ty) => Err((format!("`{method}` does not apply to stage `{name}`, which holds {ty}"), "use `set`")),
        None => Ok(()),
    }
}

fn find_domain(program: &Program, roots: &[ExprId]) -> Checked<Option<DomainId>> {
    let mut domains = program.exprs.vars_in(roots).into_iter().filter_map(|var| program.domain_of.get(&var).copied());
    let Some(first) = domains.next() else { return Ok(None) };
    match domains.find(|&other| other != first) {
        Some(other) => {
            let [first, other] = [first, other].map(|id| &program.domain(id).name);
            let remedy = "make one domain with the dimensions of both; after `where_`, use the new domain's `coords`";
            Err((format!("this update uses two domains, `{first}` and `{other}`"), remedy))
        }
        None => Ok(Some(first)),
    }
}

/// The rule that lets each value of a coordinate be computed apart from the others.
fn check_coordinates(program: &Program, id: UpdateId) -> Checked {
    let (exprs, update) = (&program.exprs, program.update(id));
    let (stage, roots) = (program.stage(update.definition.stage), program.roots_of_update(update));
    let own_reads = program.reads_of(update.definition.stage, &roots);
    let used = exprs.vars_in(&roots);
    for (d, coordinate) in stage.coords.iter().enumerate().filter(|(_, coordinate)| used.contains(coordinate)) {
        let verb = match () {
            () if !update.pure.contains(&d) => "writes",
            () if own_reads.iter().any(|&read| exprs.as_var(exprs[read].args[d]) != Some(*coordinate)) => "reads",
            () => continue,
        };
        let (what, x) =
            (program.describe(update.definition), program.dimension(ir::Source::Stage(update.definition.stage, 0), d));
        let cause = format!("{what} uses the coordinate {x}, but {verb} the stage at another {x}");
        return Err((cause, "run over that dimension with a domain, which has an order"));
    }
    Ok(())
}
