//! Reduction domains, and the reductions that can be written inside an expression.

use std::fmt;

use super::any_expr::Class;
use super::{AnyExpr, AnyFunc, Coords, Expr, Graph, Idx, Number, Type, Update};
use crate::ir::{
    self, DomainId, ExprId, Location, MAX_RANK, Op, Source, Span, StageId, StageKind, VarId, dimension_name,
};

/// A box of points in `N` dimensions that an update or an inline reduction runs over, in order, with
/// dimension 0 innermost. Made by [`Graph::domain`].
#[derive(Clone, Copy, Debug)]
pub struct Domain<'g, const N: usize> {
    any: AnyDomain<'g>,
}

/// A [`Domain`] whose rank is chosen at run time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct AnyDomain<'g> {
    pub(super) graph: &'g Graph,
    pub(super) id: DomainId,
}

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

impl fmt::Debug for AnyDomain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Domain({:?})", self.get().name)
    }
}

impl<'g, const N: usize> From<Domain<'g, N>> for AnyDomain<'g> {
    fn from(domain: Domain<'g, N>) -> Self {
        domain.any
    }
}

impl Graph {
    /// A reduction domain from its first point and its size. These may depend on parameters and on the
    /// shapes of inputs. An extent of 0 or less makes it empty.
    ///
    /// ```
    /// # let g = tintype::Graph::new();
    /// let image = g.input::<f32, 2>("image").repeat_edge();
    /// let window = g.domain("window", (-1, -1), (3, 3));
    /// let [i, j] = window.coords();
    /// let mean = g.func("mean", |[x, y]| window.sum(image.at((x + i, y + j))) / 9.0);
    /// ```
    #[track_caller]
    pub fn domain<'g, const N: usize>(
        &'g self,
        name: &str,
        origin: impl Coords<'g, N>,
        extents: impl Coords<'g, N>,
    ) -> Domain<'g, N> {
        Domain { any: self.any_domain(name, &origin.into_coords(self), &extents.into_coords(self)) }
    }

    /// [`domain`](Self::domain), with the rank chosen at run time.
    #[track_caller]
    pub fn any_domain<'g>(&'g self, name: &str, origin: &[Expr<'g, Idx>], extents: &[Expr<'g, Idx>]) -> AnyDomain<'g> {
        if origin.len() != extents.len() || !(1..=2 * MAX_RANK).contains(&origin.len()) {
            let (starts, extents) = (ir::counted(origin.len(), "start"), ir::counted(extents.len(), "extent"));
            let cause = format!("domain `{name}` has {starts} and {extents}");
            self.mistake(cause, format!("give one of each for 1 to {} dimensions", 2 * MAX_RANK));
        }
        let (mins, extents) = (self.own_coordinates(origin), self.own_coordinates(extents));
        if mins.iter().chain(&extents).any(|&end| !self.program().depends_only_on_arguments(end)) {
            let cause = format!("the range of domain `{name}` depends on a coordinate, a stage or a buffer's values");
            self.mistake(cause, "give it the widest range, and narrow that with `where_`");
        }
        let condition = self.program_mut().exprs.bool(true);
        self.new_domain(name, mins.into_iter().zip(extents).collect(), |_| condition)
    }

    fn new_domain(
        &self,
        name: &str,
        ranges: Vec<(ExprId, ExprId)>,
        condition: impl FnOnce(&[Span]) -> ExprId,
    ) -> AnyDomain<'_> {
        let span = |(d, (min, extent))| {
            let var = self.program_mut().exprs.new_coordinate(format!("{name}.{}", dimension_name(d)));
            Span { var, min, extent }
        };
        let spans: Vec<Span> = ranges.into_iter().enumerate().map(span).collect();
        let condition = condition(&spans);
        let program = &mut *self.program_mut();
        let id = program.add_domain(ir::Domain { name: name.into(), spans: spans.clone(), condition });
        program.domain_of.extend(spans.iter().map(|span| (span.var, id)));
        AnyDomain { graph: self, id }
    }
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
    /// The domain's variables. An update that uses any of them runs over the whole domain.
    pub fn coords(self) -> [Expr<'g, Idx>; N] {
        first(&self.any.coords())
    }

    /// A domain, with variables of its own, of the points where `keep` holds. Nothing else is evaluated
    /// at the other points. The condition may use the coordinates of the stage that uses the domain.
    ///
    /// ```
    /// # let g = tintype::Graph::new();
    /// let disc = g.domain("disc", (-3, -3), (7, 7)).where_(|[i, j]| (i * i + j * j).le(9));
    /// ```
    #[must_use]
    #[track_caller]
    pub fn where_(self, keep: impl FnOnce([Expr<'g, Idx>; N]) -> Expr<'g, bool>) -> Self {
        Domain { any: self.any.where_(|coords| keep(first(coords))) }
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

fn first<T: Copy, const N: usize>(items: &[T]) -> [T; N] {
    std::array::from_fn(|d| items[d])
}

impl<'g> AnyDomain<'g> {
    pub(super) fn get(self) -> ir::Domain {
        self.graph.program().domain(self.id).clone()
    }

    /// See [`Domain::coords`].
    pub fn coords(self) -> Vec<Expr<'g, Idx>> {
        self.graph.variables(self.get().spans.iter().map(|span| span.var))
    }

    /// See [`Domain::where_`].
    #[must_use]
    #[track_caller]
    pub fn where_(self, keep: impl FnOnce(&[Expr<'g, Idx>]) -> Expr<'g, bool>) -> Self {
        let (graph, old) = (self.graph, self.get());
        let ranges = old.spans.iter().map(|span| (span.min, span.extent)).collect();
        let narrowed = graph.new_domain(&old.name, ranges, |spans| {
            let exprs = &mut graph.program_mut().exprs;
            for (old, new) in old.spans.iter().zip(spans) {
                exprs.set_name(new.var, &exprs[old.var].name.clone());
            }
            let renamed: Vec<_> = old.spans.iter().zip(spans).map(|(old, new)| (old.var, exprs.var(new.var))).collect();
            exprs.substitute_verbatim(old.condition, &renamed)
        });
        let condition = graph.own(keep(&narrowed.coords()).into());
        let program = &mut *graph.program_mut();
        let earlier = &mut program.domains[narrowed.id.index()].condition;
        *earlier = program.exprs.intern(Op::And, ir::Type::BOOL, &[*earlier, condition]);
        narrowed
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
        let value = AnyExpr { graph: self.graph, id: self.graph.own(condition.into()) };
        let start = self.graph.constant(operator == Op::And).into();
        Expr::new(self.reduce(name, value, vec![start], |_, value| (Some(operator), vec![value]))[0])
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
        let start = self.graph.expr(|exprs| match operator {
            Op::Add => exprs.int(value.scalar_in(exprs), 0),
            _ => exprs.identity(operator, value.scalar_in(exprs)),
        });
        self.reduce(name, value, vec![start], |_, value| (Some(operator), vec![value]))[0]
    }

    #[track_caller]
    fn extreme(self, name: &str, operator: Op, value: AnyExpr<'g>) -> (Vec<Expr<'g, Idx>>, AnyExpr<'g>) {
        let (graph, value, spans) = (self.graph, self.operand(name, value), self.get().spans);
        let handle = |id| Expr::<Idx>::new(AnyExpr { graph, id });
        let origin = spans.iter().map(|span| handle(span.min).cast::<i32>().into());
        let worst = graph.expr(|exprs| exprs.identity(operator, value.scalar_in(exprs)));
        let results = self.reduce(name, value, origin.chain([worst]).collect(), |best, value| {
            let record = best[spans.len()];
            let [less, greater] = if operator == Op::Min { [value, record] } else { [record, value] };
            let is_better = less.node(Op::Lt, ir::Scalar::Bool, &[less.id, greater.id]);
            let here = self.coords().into_iter().map(|at| at.cast::<i32>().into()).chain([value]);
            (None, here.zip(best).map(|(here, &best)| is_better.select(here, best)).collect())
        });
        // The clamp changes nothing, but bounds a read at this point.
        let point = spans.iter().zip(&results).map(|(span, &at)| {
            Expr::new(at.cast(Type::Idx)).clamp(handle(span.min), handle(span.min) + handle(span.extent) - 1)
        });
        (point.collect(), results[spans.len()])
    }

    /// Makes a stage over the free coordinates of `value` that begins at `start` and is updated by
    /// `step`, from its values so far and `value`. Returns its values.
    #[track_caller]
    fn reduce(
        self,
        name: &str,
        value: AnyExpr<'g>,
        start: Vec<AnyExpr<'g>>,
        step: impl FnOnce(&[AnyExpr<'g>], AnyExpr<'g>) -> (Option<Op>, Vec<AnyExpr<'g>>),
    ) -> Vec<AnyExpr<'g>> {
        let (graph, mut domain, location) = (self.graph, self.get(), Location::caller());
        let ids = |values: &[AnyExpr<'g>]| values.iter().map(|value| value.id).collect::<Vec<_>>();
        let (stage, outer, inner, value) = {
            let program = &mut *graph.program_mut();
            let mut free: Vec<VarId> = program.exprs.vars_in(&[value.id, domain.condition]);
            free.retain(|&var| !program.is_argument(var) && domain.spans.iter().all(|span| span.var != var));
            free.sort_by_key(|var| (program.domain_of.contains_key(var), *var));
            let coords: Vec<VarId> = free.iter().map(|&var| program.exprs.new_var_like(var)).collect();
            let [outer, inner] = [&free, &coords].map(|vars| vars.iter().map(|&var| program.exprs.var(var)).collect());
            let (outer, inner): (Vec<ExprId>, Vec<ExprId>) = (outer, inner);
            let renamed: Vec<_> = free.into_iter().zip(inner.iter().copied()).collect();
            domain.condition = program.exprs.substitute_verbatim(domain.condition, &renamed);
            let id = program.exprs.substitute_verbatim(value.id, &renamed);
            let name = format!("{name} over {}", domain.name);
            let stage = program.add_stage(name, location, StageKind::Reduction, coords, ids(&start));
            (stage, outer, inner, AnyExpr { graph, id })
        };
        let (operator, values) = step(&read(graph, stage, &inner), value);
        let domain = graph.program_mut().add_domain(domain);
        graph.program_mut().add_update(stage, location, inner, (operator, ids(&values)), Some(domain));
        read(graph, stage, &outer)
    }
}

/// Each value of a stage at a point.
pub(super) fn read<'g>(graph: &'g Graph, stage: StageId, point: &[ExprId]) -> Vec<AnyExpr<'g>> {
    let types = graph.program().element_types(stage);
    let call = |(value, ty): (usize, ir::Scalar)| {
        graph.expr(|exprs| exprs.intern(Op::Call(Source::Stage(stage, value as u8)), ty.into(), point))
    };
    types.into_iter().enumerate().map(call).collect()
}

impl AnyExpr<'_> {
    /// `scalar`, for while the graph is borrowed.
    fn scalar_in(self, exprs: &ir::Exprs) -> ir::Scalar {
        exprs.scalar(self.id)
    }
}
