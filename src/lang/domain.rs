//! Domains: the boxes that updates, reductions and recursions run over.

use std::fmt;

use super::{Coords, Expr, Graph, Idx};
use crate::ir::{self, DomainId, ExprId, Op, Span, dimension_name};

const MAX_DIMENSIONS: usize = 12;

/// A box of points in `N` dimensions that an update or an inline reduction runs over, in order, with
/// dimension 0 innermost. Made by [`Graph::domain`].
#[derive(Clone, Copy, Debug)]
pub struct Domain<'g, const N: usize> {
    pub(super) any: AnyDomain<'g>,
}

/// A [`Domain`] whose rank is chosen at run time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct AnyDomain<'g> {
    pub(super) graph: &'g Graph,
    pub(super) id: DomainId,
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
        if origin.len() != extents.len() || !(1..=MAX_DIMENSIONS).contains(&origin.len()) {
            let (starts, extents) = (ir::counted(origin.len(), "start"), ir::counted(extents.len(), "extent"));
            let cause = format!("domain `{name}` has {starts} and {extents}");
            self.mistake(cause, format!("give one of each for 1 to {} dimensions", MAX_DIMENSIONS));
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
}

pub(super) fn first<T: Copy, const N: usize>(items: &[T]) -> [T; N] {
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
}
