//! Groups of stages that run a number of times, each on the result of the time before.

use tintype_runtime::ElementType;

use super::domain::first;
use super::{
    AnyDomain, AnyExpr, AnyFunc, AnyInput, Definition, Domain, Expr, Func, Graph, Idx, IntoExpr, Type, Update, Value,
};
use crate::ir::{Location, MAX_COORDINATE, Repeated, Source, StageKind, State};

/// The stage behind a [`repeat`](Domain::repeat), for a schedule to work on. Made by [`Func::steps`].
///
/// For the stages of a step, the root is the start of that step.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Steps<'g> {
    /// It has two buffers, and its first definition is the start.
    pub stage: AnyFunc<'g>,
    /// It stores a step's result. Its loops are the one over the steps, which lies outermost, and then those over the
    /// stage's dimensions.
    pub update: Update<'g>,
}

impl<'g, const N: usize> Domain<'g, N> {
    /// What an array over this domain holds after `count` steps, from `start`. `step` gets the array as it is before a
    /// step, as an input or a tuple of them, and the step's number from 0. It gives the stage that is the array after it,
    /// and may define any others on the way. The count may depend on parameters and on the shapes of inputs.
    ///
    /// Two buffers take turns. Neither the array nor the result may be read outside the domain.
    ///
    /// ```
    /// # let g = tintype::Graph::new();
    /// let (rod, count) = (g.input::<f32, 1>("rod"), g.param::<i32>("count"));
    /// let cooled = g.domain("rod", rod.origin(), rod.extents()).repeat("cooled", count.cast(), |at| rod.at(at), |now, _| {
    ///     let now = now.repeat_edge();
    ///     g.func("next", |[x]| now.at(x) + 0.25 * (now.at(x - 1) - 2.0 * now.at(x) + now.at(x + 1)))
    /// });
    /// ```
    #[track_caller]
    pub fn repeat<D: Definition<'g>>(
        self,
        name: &str,
        count: impl IntoExpr<'g, Idx>,
        start: impl FnOnce([Expr<'g, Idx>; N]) -> D,
        step: impl FnOnce(<D::Value as Value>::Inputs<'g, N>, Expr<'g, Idx>) -> Func<'g, D::Value, N>,
    ) -> Func<'g, D::Value, N> {
        let start = |at: &[Expr<'g, Idx>]| start(first(at)).untyped(self.any.graph);
        let count = count.into_expr(self.any.graph);
        Func::new(
            self.any.repeat(name, count, start, |state, number| step(D::Value::from_inputs(state), number).into()),
        )
    }

    /// As [`repeat`](Self::repeat), but it ends after a step that changes no bit, or after `limit` steps. To end at a
    /// tolerance, have the step `select` the old values once that is met.
    #[track_caller]
    pub fn repeat_until_stable<D: Definition<'g>>(
        self,
        name: &str,
        limit: impl IntoExpr<'g, Idx>,
        start: impl FnOnce([Expr<'g, Idx>; N]) -> D,
        step: impl FnOnce(<D::Value as Value>::Inputs<'g, N>) -> Func<'g, D::Value, N>,
    ) -> Func<'g, D::Value, N> {
        let (limit, start) =
            (limit.into_expr(self.any.graph), |at: &[Expr<'g, Idx>]| start(first(at)).untyped(self.any.graph));
        Func::new(self.any.repeat_until_stable(name, limit, start, |state| step(D::Value::from_inputs(state)).into()))
    }
}

impl<'g> AnyDomain<'g> {
    /// See [`Domain::repeat`].
    #[track_caller]
    pub fn repeat(
        self,
        name: &str,
        count: Expr<'g, Idx>,
        start: impl FnOnce(&[Expr<'g, Idx>]) -> Vec<AnyExpr<'g>>,
        step: impl FnOnce(&[AnyInput<'g>], Expr<'g, Idx>) -> AnyFunc<'g>,
    ) -> AnyFunc<'g> {
        self.repeat_steps(name, count, false, start, step)
    }

    /// See [`Domain::repeat_until_stable`].
    #[track_caller]
    pub fn repeat_until_stable(
        self,
        name: &str,
        limit: Expr<'g, Idx>,
        start: impl FnOnce(&[Expr<'g, Idx>]) -> Vec<AnyExpr<'g>>,
        step: impl FnOnce(&[AnyInput<'g>]) -> AnyFunc<'g>,
    ) -> AnyFunc<'g> {
        self.repeat_steps(name, limit, true, start, |state, _| step(state))
    }

    #[track_caller]
    fn repeat_steps(
        self,
        name: &str,
        count: Expr<'g, Idx>,
        may_settle: bool,
        start: impl FnOnce(&[Expr<'g, Idx>]) -> Vec<AnyExpr<'g>>,
        step: impl FnOnce(&[AnyInput<'g>], Expr<'g, Idx>) -> AnyFunc<'g>,
    ) -> AnyFunc<'g> {
        let (graph, what, rank) = (self.graph, format!("repeated stage `{name}`"), self.rank_as_box(name));
        let count =
            graph.count_of_turns(&what, count, may_settle, "`select` the old values in the steps that are not wanted");
        let (steps, coords) =
            (graph.any_domain("step", &[graph.constant(0)], &[count]), graph.new_coordinates(name, rank));
        let point = graph.variables(coords.iter().copied());
        let (start, location) = (graph.own_values(&what, &start(&point)), Location::caller());
        let kind = StageKind::Repeated(Repeated { domain: self.id, may_settle });
        let stage = graph.program_mut().add_stage(format!("{name}.steps"), location, kind, coords, start.clone());

        let mut state = Vec::new();
        let types = AnyFunc::of(graph, stage).types().into_iter().zip((0..=u8::MAX).map(Some));
        for (ty, value) in types.chain([(ElementType::I32.into(), None)]) {
            let element = if let Type::Element(element) = ty { element } else { ElementType::I32 };
            let (part, rank) = if value.is_some() { ("before", rank) } else { ("number", 0) };
            state.push(graph.any_input(&format!("{name}.{part}"), element, rank));
            graph.program_mut().inputs[state[state.len() - 1].id.index()].state = Some(State { stage, value });
        }
        // The clamp changes nothing, but bounds a read at this number.
        let number = Expr::<Idx>::new(state.pop().expect("it came last").at(&[]).cast(Type::Idx)).clamp(0, count - 1);
        let values = graph.own_like(&what, &step(&state, number).values_at(&point), &start);
        let point = graph.own_coordinates(&point);
        graph.program_mut().add_update(stage, location, point, (None, values), Some(steps.id));
        graph.any_func(name, rank, |at| AnyFunc::of(graph, stage).values_at(at))
    }
}

impl Graph {
    /// `count`, if a call's arguments decide it. A mere limit is lowered to the length of the longest domain.
    #[track_caller]
    pub(super) fn count_of_turns<'g>(
        &'g self,
        what: &str,
        count: Expr<'g, Idx>,
        is_limit: bool,
        instead: &str,
    ) -> Expr<'g, Idx> {
        let id = self.own(count.into());
        if !self.read(|program| program.depends_only_on_arguments(id)) {
            let cause = format!("the number of steps of {what} depends on data or on a coordinate");
            self.mistake(cause, format!("give the most that it can be, and {instead}"));
            return self.constant(0);
        }
        let may_be_longer = self.read(|program| program.exprs.range(id).ints().1 > MAX_COORDINATE.into());
        if is_limit && may_be_longer { count.min(MAX_COORDINATE as i32) } else { count }
    }
}

impl<'g> AnyFunc<'g> {
    /// See [`Func::steps`].
    pub fn steps(self) -> Option<Steps<'g>> {
        let (program, Source::Stage(id, _)) = (self.graph.program(), self.shape.origin?) else { return None };
        let stage =
            [id].into_iter().chain(program.stages_read_by(id)).find(|&each| program.repeated(each).is_some())?;
        let stage = AnyFunc::of(self.graph, stage);
        Some(Steps { stage, update: *stage.updates().first()? })
    }
}
