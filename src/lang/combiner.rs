//! Associative operators that users define.

use std::fmt;
use std::marker::PhantomData;

use super::{AnyExpr, Definition, Graph, IntoValue, Type, Value};
use crate::ir::{self, CombinerId, ExprId, Location, Op, Operator, VarId};

/// An associative way to make one `V` of two, which lets a schedule cut a reduction or a scan into parts. Made by
/// [`Graph::combiner`].
pub struct Combiner<'g, V> {
    pub(super) graph: &'g Graph,
    pub(super) id: CombinerId,
    pub(super) value: PhantomData<V>,
}

/// A [`Combiner`] whose types are chosen at run time.
pub type AnyCombiner<'g> = Combiner<'g, Type>;

impl<V> Clone for Combiner<'_, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Combiner<'_, V> {}

impl<V> fmt::Debug for Combiner<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Combiner({:?})", self.graph.program().combiner(self.id).name)
    }
}

impl Graph {
    /// An operator for [`Domain::reduce`](super::Domain::reduce) and [`Place::combine`](super::Place::combine). `combine`
    /// gets the earlier value and the later one, and may use only those, constants and parameters. `identity` changes
    /// nothing that it is combined with.
    ///
    /// It should be associative, but for the rounding of floats. That is tried on some values, and a combiner that fails
    /// runs only in order. Passing proves nothing, so an automatic schedule also keeps the order unless the combiner is
    /// [`trusted`](Combiner::trusted). A directive that regroups a wrong one changes the answer, but is never unsafe.
    ///
    /// ```
    /// # let g = tintype::Graph::new();
    /// let (re, im) = (g.input::<f32, 1>("re"), g.input::<f32, 1>("im"));
    /// let times = g.combiner("times", (1f32, 0f32), |(a, b), (c, d)| (a * c - b * d, a * d + b * c)).commutative();
    /// let all = g.domain("all", 0, re.extents());
    /// let product = g.func("product", |[]| all.reduce(times, (re.at(all.coords()), im.at(all.coords()))));
    /// ```
    #[track_caller]
    pub fn combiner<'g, D: Definition<'g>, R: IntoValue<'g, D::Value>>(
        &'g self,
        name: &str,
        identity: D,
        combine: impl FnOnce(<D::Value as Value>::Exprs<'g>, <D::Value as Value>::Exprs<'g>) -> R,
    ) -> Combiner<'g, D::Value> {
        let untyped = |a: &[AnyExpr<'g>], b: &[AnyExpr<'g>]| {
            combine(D::Value::from_untyped(a), D::Value::from_untyped(b)).into_values(self)
        };
        Combiner::new(self, self.any_combiner(name, &identity.untyped(self), untyped).id)
    }

    /// [`combiner`](Self::combiner), with the types chosen at run time.
    #[track_caller]
    pub fn any_combiner<'g>(
        &'g self,
        name: &str,
        identity: &[AnyExpr<'g>],
        combine: impl FnOnce(&[AnyExpr<'g>], &[AnyExpr<'g>]) -> Vec<AnyExpr<'g>>,
    ) -> AnyCombiner<'g> {
        let mut combiner = self.new_combiner(name, identity, combine);
        combiner.fault = self.read(|program| combiner.find_fault(&program.exprs));
        Combiner::new(self, self.program_mut().add_combiner(combiner))
    }

    #[track_caller]
    pub(super) fn new_combiner<'g>(
        &'g self,
        name: &str,
        identity: &[AnyExpr<'g>],
        combine: impl FnOnce(&[AnyExpr<'g>], &[AnyExpr<'g>]) -> Vec<AnyExpr<'g>>,
    ) -> ir::Combiner {
        let (what, identity) = (format!("combiner `{name}`"), self.own_values(&format!("combiner `{name}`"), identity));
        let [(earlier, a), (later, b)] = [(); 2].map(|()| self.placeholders(name, &identity));
        let mut values = self.own_like(&what, &combine(&a, &b), &identity);
        let program = self.program();
        let is_plain = |root: &ExprId| {
            program.exprs.reachable(&[*root]).into_iter().all(|id| match program.exprs.op(id) {
                _ if program.exprs.scalar(id) == ir::Scalar::Idx => false,
                Op::Var(var) => program.is_argument(var) || earlier.contains(&var) || later.contains(&var),
                op => !matches!(op, Op::Call(_) | Op::Require(_) | Op::Print(_)),
            })
        };
        let is_valid = values.iter().all(is_plain) && identity.iter().all(|&it| program.depends_only_on_arguments(it));
        let rounds = identity.iter().any(|&value| program.exprs.scalar(value).is_float());
        drop(program);
        if !is_valid {
            let cause = format!("{what} uses more than its operands, constants and parameters, or has an Idx");
            self.mistake(cause, "work the rest out in the values that it combines");
            values = a.iter().map(|operand| operand.id).collect();
        }
        self.program_mut().adopt_mistakes_in(&[&identity[..], &values].concat());
        let (name, location) = (name.into(), Location::caller());
        let (unordered, is_trusted, fault) = (None, false, None);
        ir::Combiner { name, location, earlier, later, identity, values, unordered, rounds, is_trusted, fault }
    }

    /// A variable of each value's type.
    pub(super) fn placeholders(&self, name: &str, like: &[ExprId]) -> (Vec<VarId>, Vec<AnyExpr<'_>>) {
        let exprs = &mut self.program_mut().exprs;
        let vars = Vec::from_iter(like.iter().map(|&value| exprs.new_var(name, exprs.ty(value))));
        let values = vars.iter().map(|&var| AnyExpr { graph: self, id: exprs.var(var) }).collect();
        (vars, values)
    }
}

impl<'g, V> Combiner<'g, V> {
    fn new(graph: &'g Graph, id: CombinerId) -> Self {
        Combiner { graph, id, value: PhantomData }
    }

    /// The same, with the further promise that its operands can trade places. Vectors along the domain, `atomic` and most
    /// uses of `rfactor` need that.
    #[must_use]
    pub fn commutative(self) -> Self {
        let program = &mut *self.graph.program_mut();
        let mut combiner = program.combiner(self.id).clone();
        combiner.unordered = Some(combiner.values.clone());
        combiner.fault = combiner.find_fault(&program.exprs);
        Combiner::new(self.graph, program.add_combiner(combiner))
    }

    /// The same, which automatic schedules may regroup on your word that it keeps its promises for every value.
    ///
    /// One that applies a built-in operator to each value needs no such word. One with floats needs `fast_math` instead.
    #[must_use]
    pub fn trusted(self) -> Self {
        let program = &mut *self.graph.program_mut();
        let combiner = ir::Combiner { is_trusted: true, ..program.combiner(self.id).clone() };
        Combiner::new(self.graph, program.add_combiner(combiner))
    }

    /// It as an operator of `graph`, and its identity. One from another graph is a mistake.
    #[track_caller]
    pub(super) fn operator_in(self, graph: &Graph) -> Option<(Operator, Vec<ExprId>)> {
        if self.graph != graph {
            graph.program_mut().mistakes.push(Graph::stranger(Location::caller()));
            return None;
        }
        Some((Operator::Combiner(self.id), graph.program().combiner(self.id).identity.clone()))
    }

    #[track_caller]
    fn apply_untyped(self, earlier: &[AnyExpr<'g>], later: &[AnyExpr<'g>]) -> Vec<AnyExpr<'g>> {
        let (graph, combiner) = (self.graph, self.graph.program().combiner(self.id).clone());
        let what = format!("combiner `{}`", combiner.name);
        let (earlier, later) =
            (graph.own_like(&what, earlier, &combiner.identity), graph.own_like(&what, later, &combiner.identity));
        let values = graph.program_mut().combine(Operator::Combiner(self.id), &earlier, &later);
        graph.handles(&values)
    }
}

impl<'g, V: Value> Combiner<'g, V> {
    /// Combines two values. An update that sets each point to this, of the point before and a term, is a scan that
    /// [`Schedule::factor_scan`](super::Schedule::factor_scan) can run in parallel.
    #[track_caller]
    pub fn apply(self, earlier: impl IntoValue<'g, V>, later: impl IntoValue<'g, V>) -> V::Exprs<'g> {
        V::from_untyped(&self.apply_untyped(&earlier.into_values(self.graph), &later.into_values(self.graph)))
    }
}

impl<'g> AnyCombiner<'g> {
    /// See [`Combiner::apply`].
    #[track_caller]
    pub fn any_apply(self, earlier: &[AnyExpr<'g>], later: &[AnyExpr<'g>]) -> Vec<AnyExpr<'g>> {
        self.apply_untyped(earlier, later)
    }
}

impl<'g, V: Value> From<Combiner<'g, V>> for AnyCombiner<'g> {
    fn from(combiner: Combiner<'g, V>) -> Self {
        Combiner::new(combiner.graph, combiner.id)
    }
}
