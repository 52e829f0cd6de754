//! Reductions and loops that can be written inside an expression.

use super::any_expr::Class;
use super::domain::first;
use super::fold::Fold;
use super::{AnyCombiner, AnyDomain, AnyExpr, AnyFunc, Combiner, Definition, Domain, Expr, Graph, Idx, IntoExpr};
use super::{IntoValue, Number, Type, Update, Value};
use crate::ir::{self, ExprId, Op, Operator};

/// An inline reduction, for a schedule to work on. Made by [`Func::reductions`](super::Func::reductions).
///
/// The loops over its domain are scheduled where it stands, like those of an update, and `atomic` lets floats be added in
/// any order. `rfactor` leaves the merge there, and makes a stage of the partial results. For threads, or for the loops
/// over its coordinates, place its stage first; it is then like any stage with one update.
///
/// ```
/// # let g = tintype::Graph::new();
/// let (image, taps) = (g.input::<u16, 1>("image"), g.domain("taps", 0, 5));
/// let smooth = g.func("smooth", |[x]| taps.sum(image.at(x + taps.coords()[0])));
///
/// let [tap, _x] = smooth.reductions()[0].update.loops();
/// g.schedule().unroll(tap, 5);
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Reduction<'g> {
    /// Its value. It has a dimension for each coordinate that the reduction uses, in their order, and then for each
    /// variable of another domain.
    pub stage: AnyFunc<'g>,
    /// Its loops are those over the domain, and then those over the stage's dimensions.
    pub update: Update<'g>,
}

/// Defines a reduction by an operator on both kinds of domain.
macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident: $op:ident;)*) => {
        impl<'g> AnyDomain<'g> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(self, value: AnyExpr<'g>) -> AnyExpr<'g> {
                self.fold(stringify!($name), Op::$op, value)
            }
        )*}

        impl<'g, const N: usize> Domain<'g, N> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name<T: Number>(self, value: Expr<'g, T>) -> Expr<'g, T> {
                Expr::new(self.any.$name(value.into()))
            }
        )*}
    };
}

reductions! {
    /// The sum of `value` over the domain, in order and in its own type, from 0.
    sum: Add;
    /// The product of `value` over the domain, in order and in its own type, from 1.
    product: Mul;
    /// The least `value` over the domain, passing over NaNs; with none, the type's greatest or infinity.
    minimum: Min;
    /// The greatest `value` over the domain, passing over NaNs; with none, the type's least or minus infinity.
    maximum: Max;
}

impl<'g, const N: usize> Domain<'g, N> {
    /// The combiner's identity, combined with `value` at each point of the domain in order.
    #[track_caller]
    pub fn reduce<V: Value>(self, combiner: Combiner<'g, V>, value: impl IntoValue<'g, V>) -> V::Exprs<'g> {
        V::from_untyped(&self.any.reduce(combiner.into(), &value.into_values(self.any.graph)))
    }

    /// Whether `condition` holds at any point of the domain. It is evaluated at all of them.
    #[track_caller]
    pub fn any(self, condition: Expr<'g, bool>) -> Expr<'g, bool> {
        self.any.any(condition)
    }

    /// Whether `condition` holds at every point of the domain, as it does in an empty one.
    #[track_caller]
    pub fn all(self, condition: Expr<'g, bool>) -> Expr<'g, bool> {
        self.any.all(condition)
    }

    /// The first point where `value` is at its [`minimum`](Self::minimum), and that minimum. If no value
    /// is less than the type's greatest, the point is the domain's origin.
    #[track_caller]
    pub fn argmin<T: Number>(self, value: Expr<'g, T>) -> ([Expr<'g, Idx>; N], Expr<'g, T>) {
        let (point, least) = self.any.argmin(value.into());
        (first(&point), Expr::new(least))
    }

    /// As [`argmin`](Self::argmin), for the [`maximum`](Self::maximum).
    #[track_caller]
    pub fn argmax<T: Number>(self, value: Expr<'g, T>) -> ([Expr<'g, Idx>; N], Expr<'g, T>) {
        let (point, greatest) = self.any.argmax(value.into());
        (first(&point), Expr::new(greatest))
    }
}

impl Graph {
    /// A `while` loop at each point: from `start`, replaces the state by its `step` as long as it `proceeds`, but at most
    /// `limit` times. Gives the last state. The limit may depend on parameters and on the shapes of inputs.
    ///
    /// In vectors and in kernels, the loop ends when it has ended in every lane. To schedule it, see
    /// [`Func::reductions`](super::Func::reductions).
    ///
    /// ```
    /// # let g = tintype::Graph::new();
    /// // How many steps of Collatz's sequence lead to 1.
    /// fn next(n: tintype::Expr<'_, u32>) -> tintype::Expr<'_, u32> {
    ///     tintype::select((n & 1).eq(0), n / 2, 3 * n + 1)
    /// }
    /// let steps = g.func("steps", |[x]| {
    ///     g.iterate("collatz", 1000, (x.cast::<u32>(), 0u16), |(n, _)| n.gt(1), |(n, count)| (next(n), count + 1)).1
    /// });
    /// ```
    #[track_caller]
    pub fn iterate<'g, D: Definition<'g>, R: IntoValue<'g, D::Value>>(
        &'g self,
        name: &str,
        limit: impl IntoExpr<'g, Idx>,
        start: D,
        proceeds: impl FnOnce(<D::Value as Value>::Exprs<'g>) -> Expr<'g, bool>,
        step: impl FnOnce(<D::Value as Value>::Exprs<'g>) -> R,
    ) -> <D::Value as Value>::Exprs<'g> {
        D::Value::from_untyped(&self.any_iterate(
            name,
            limit.into_expr(self),
            &start.untyped(self),
            |state| proceeds(D::Value::from_untyped(state)),
            |state| step(D::Value::from_untyped(state)).into_values(self),
        ))
    }

    /// [`iterate`](Self::iterate), with the types chosen at run time.
    #[track_caller]
    pub fn any_iterate<'g>(
        &'g self,
        name: &str,
        limit: Expr<'g, Idx>,
        start: &[AnyExpr<'g>],
        proceeds: impl FnOnce(&[AnyExpr<'g>]) -> Expr<'g, bool>,
        step: impl FnOnce(&[AnyExpr<'g>]) -> Vec<AnyExpr<'g>>,
    ) -> Vec<AnyExpr<'g>> {
        let limit = self.count_of_turns(&format!("loop `{name}`"), limit, true, "keep a count in the state");
        let what = format!("the state of `{name}`");
        let (steps, start) = (self.any_domain(name, &[self.constant(0)], &[limit]), self.own_values(&what, start));
        let (held, state) = self.placeholders(name, &start);
        let domain = ir::Domain { condition: self.own(proceeds(&state).into()), ..steps.get() };
        let values = self.own_like(&what, &step(&state), &start);
        Fold { name: "iteration", domain, start, held, operator: None, values }.build(self)
    }
}

impl<'g> AnyDomain<'g> {
    /// See [`Domain::reduce`].
    #[track_caller]
    pub fn reduce(self, combiner: AnyCombiner<'g>, values: &[AnyExpr<'g>]) -> Vec<AnyExpr<'g>> {
        let Some((operator, identity)) = combiner.operator_in(self.graph) else {
            return combiner.graph.handles(&combiner.graph.program().combiner(combiner.id).identity);
        };
        let name = self.graph.program().combiner(combiner.id).name.clone();
        self.fold_by(&name, operator, self.graph.own_like(&format!("combiner `{name}`"), values, &identity), identity)
    }

    /// See [`Domain::any`].
    #[track_caller]
    pub fn any(self, condition: Expr<'g, bool>) -> Expr<'g, bool> {
        self.quantify("any", Op::Or, condition)
    }

    /// See [`Domain::all`].
    #[track_caller]
    pub fn all(self, condition: Expr<'g, bool>) -> Expr<'g, bool> {
        self.quantify("all", Op::And, condition)
    }

    #[track_caller]
    fn quantify(self, name: &str, operator: Op, condition: Expr<'g, bool>) -> Expr<'g, bool> {
        let (value, start) =
            (self.graph.own(condition.into()), self.graph.program_mut().exprs.bool(operator == Op::And));
        Expr::new(self.fold_by(name, Operator::Each(operator), vec![value], vec![start])[0])
    }

    /// See [`Domain::argmin`].
    #[track_caller]
    pub fn argmin(self, value: AnyExpr<'g>) -> (Vec<Expr<'g, Idx>>, AnyExpr<'g>) {
        self.extreme("argmin", Op::Min, value)
    }

    /// See [`Domain::argmax`].
    #[track_caller]
    pub fn argmax(self, value: AnyExpr<'g>) -> (Vec<Expr<'g, Idx>>, AnyExpr<'g>) {
        self.extreme("argmax", Op::Max, value)
    }

    /// `value` as one of this graph's, of a type that can be accumulated.
    #[track_caller]
    fn operand(self, name: &str, value: AnyExpr<'g>) -> AnyExpr<'g> {
        let value = AnyExpr { graph: self.graph, id: self.graph.own(value) };
        match value.ty() {
            Type::Idx => value.mistaken(format!("`{name}` does not apply to Idx"), "cast it to a sized integer"),
            _ => value.unless_in(Class::NUMBER, name).unwrap_or(value),
        }
    }

    #[track_caller]
    fn fold(self, name: &str, operator: Op, value: AnyExpr<'g>) -> AnyExpr<'g> {
        let value = self.operand(name, value);
        let ty = value.scalar();
        let start =
            self.graph.expr(|exprs| if operator == Op::Add { exprs.int(ty, 0) } else { exprs.identity(operator, ty) });
        self.fold_by(name, Operator::Each(operator), vec![value.id], vec![start.id])[0]
    }

    #[track_caller]
    fn extreme(self, name: &str, operator: Op, value: AnyExpr<'g>) -> (Vec<Expr<'g, Idx>>, AnyExpr<'g>) {
        let (graph, value, spans) = (self.graph, self.operand(name, value), self.get().spans);
        let (handle, rank) = (|id| Expr::<Idx>::new(AnyExpr { graph, id }), spans.len());
        if value.ty() == Type::Idx {
            return (self.coords(), value);
        }
        let (ty, origin) = (value.scalar(), spans.iter().map(|span| handle(span.min).cast::<i32>().into()));
        let identity = Vec::from_iter(origin.chain([graph.expr(|exprs| exprs.identity(operator, ty))]));
        let mut unordered = Vec::new();
        let combiner = graph.new_combiner(name, &identity, |best, here| {
            let test = |op, a: AnyExpr<'g>, b: AnyExpr<'g>| a.node(op, ir::Scalar::Bool, &[a.id, b.id]);
            let pick =
                |is_better: AnyExpr<'g>| here.iter().zip(best).map(move |(&new, &old)| is_better.select(new, old));
            let [less, greater] = if operator == Op::Min { [here, best] } else { [best, here] };
            let is_better = test(Op::Lt, less[rank], greater[rank]);
            // Out of order, a tie goes to the point that comes first.
            let is_earlier = (1..rank).fold(test(Op::Lt, here[0], best[0]), |within, d| {
                test(Op::Lt, here[d], best[d]) | test(Op::Eq, here[d], best[d]) & within
            });
            unordered.extend(pick(is_better | test(Op::Eq, here[rank], best[rank]) & is_earlier).map(|value| value.id));
            pick(is_better).collect()
        });
        let (start, combiner) = (
            combiner.identity.clone(),
            ir::Combiner { unordered: Some(unordered), rounds: false, is_trusted: true, ..combiner },
        );
        let operator = Operator::Combiner(graph.program_mut().add_combiner(combiner));
        let here = self.coords().into_iter().map(|at| AnyExpr::from(at.cast::<i32>()).id).chain([value.id]);
        let results = self.fold_by(name, operator, here.collect(), start);
        // The clamp changes nothing, but bounds a read at this point.
        let point = spans.iter().zip(&results).map(|(span, &at)| {
            Expr::new(at.cast(Type::Idx)).clamp(handle(span.min), handle(span.min) + handle(span.extent) - 1)
        });
        (point.collect(), results[rank])
    }

    #[track_caller]
    fn fold_by(self, name: &str, operator: Operator, values: Vec<ExprId>, start: Vec<ExprId>) -> Vec<AnyExpr<'g>> {
        Fold { name, domain: self.get(), start, held: Vec::new(), operator: Some(operator), values }.build(self.graph)
    }
}
