//! Stages that are defined in terms of themselves.

use super::{AnyDomain, AnyExpr, AnyFunc, Definition, Domain, Expr, Func, Graph, Idx, IntoValue};
use crate::ir::{self, ExprId, Exprs, Location, Op, Recursion, StageId, StageKind, likely_inside};

impl<'g, const N: usize> Domain<'g, N> {
    /// A stage that may read itself. Inside the domain it is `step`, which gets the stage and the coordinates. Everywhere
    /// else it is `base`, which is evaluated wherever the stage is read, as both sides of a `select` are.
    ///
    /// The recursion must be seen to end: with the dimensions in some order, each upwards or downwards, every read lies
    /// before the point itself. So a read of the row before may be at any x. Only what is needed is computed, and only
    /// the rows that are still to be read are kept. As an output, it must lie within the domain.
    ///
    /// ```
    /// # use tintype::select;
    /// # let g = tintype::Graph::new();
    /// let (a, b) = (g.input::<u8, 1>("a"), g.input::<u8, 1>("b"));
    /// let ([n], [m]) = (a.extents(), b.extents());
    /// let edits = g.domain("pairs", (0, 0), (n, m)).recursive(
    ///     "edits",
    ///     |[i, j]| (i + j + 2).cast::<i32>(),
    ///     |edits, [i, j]| {
    ///         let changed = edits.at((i - 1, j - 1)) + a.at(i).ne(b.at(j)).cast::<i32>();
    ///         changed.min(edits.at((i - 1, j)).min(edits.at((i, j - 1))) + 1)
    ///     },
    /// );
    /// let distance = g.func("distance", |[]| edits.at((n - 1, m - 1)));
    /// ```
    #[track_caller]
    pub fn recursive<D: Definition<'g>, R: IntoValue<'g, D::Value>>(
        self,
        name: &str,
        base: impl FnOnce([Expr<'g, Idx>; N]) -> D,
        step: impl FnOnce(Func<'g, D::Value, N>, [Expr<'g, Idx>; N]) -> R,
    ) -> Func<'g, D::Value, N> {
        let (graph, point) = (self.any.graph, super::domain::first::<Expr<'g, Idx>, N>);
        let base = |at: &[Expr<'g, Idx>]| base(point(at)).untyped(graph);
        Func::new(self.any.recursive(name, base, |own, at| step(Func::new(own), point(at)).into_values(graph)))
    }
}

impl<'g> AnyDomain<'g> {
    /// See [`Domain::recursive`].
    #[track_caller]
    pub fn recursive(
        self,
        name: &str,
        base: impl FnOnce(&[Expr<'g, Idx>]) -> Vec<AnyExpr<'g>>,
        step: impl FnOnce(AnyFunc<'g>, &[Expr<'g, Idx>]) -> Vec<AnyExpr<'g>>,
    ) -> AnyFunc<'g> {
        let (graph, what, rank) = (self.graph, format!("recursive stage `{name}`"), self.rank_as_box(name));
        let base = graph.any_func(&format!("{name}.base"), rank, base);
        let (base, coords) = (base.in_algorithm(), graph.new_coordinates(name, rank));
        let like = graph.handles(&graph.program().stage(base).values);
        let zeros = Vec::from_iter(graph.own_values(&what, &like).into_iter().map(|value| {
            let exprs = &mut graph.program_mut().exprs;
            exprs.int(exprs.ty(value), 0)
        }));
        let (sweep, offsets) = ((0..rank).rev().map(|d| (d, false)).collect(), Vec::new());
        let kind = StageKind::Recursive(Recursion { domain: self.id, base, sweep, offsets });
        let id = graph.program_mut().add_stage(name.into(), Location::caller(), kind, coords.clone(), zeros.clone());
        let stage = AnyFunc::of(graph, id);
        let values = graph.own_like(&what, &step(stage, &graph.variables(coords)), &zeros);

        let program = graph.program();
        let others =
            Vec::from_iter(program.exprs.sources_in(&values).filter_map(ir::Source::stage).filter(|&it| it != id));
        let between = others.into_iter().find(|&other| program.producers_of(&[other]).contains(&id));
        let between = between.map(|other| program.stage(other).name.clone());
        drop(program);
        if let Some(other) = between {
            let remedy = "read it directly, or in a sum or its like over a constant box of at most 256 points; else write an update";
            graph.mistake(format!("{what} reads itself through `{other}`"), remedy);
            return stage;
        }
        let outcome = graph.program_mut().define_recursion(id, values);
        if let Err(reads) = outcome {
            let cause =
                format!("{what} cannot be shown to end: no order puts `{}` before the point", reads.join("` and `"));
            graph.mistake(
                cause,
                "make each read step back in one dimension, and forward in none that goes outside that; `.min(x - 1)` shows it",
            );
        }
        stage
    }

    /// Its rank, where a stage is defined over all of it.
    #[track_caller]
    pub(super) fn rank_as_box(self, name: &str) -> usize {
        let domain = self.get();
        if self.graph.read(|program| program.exprs.as_bool(domain.condition)) != Some(true) {
            let cause = format!("stage `{name}` is defined over domain `{}`, which has a `where_`", domain.name);
            self.graph.mistake(cause, "use the whole box, and a `select` in the definition");
        }
        domain.spans.len()
    }
}

/// Each value of a stage at a point, with the base case of a recursion.
pub(super) fn read<'g>(graph: &'g Graph, id: StageId, point: &[ExprId]) -> Vec<AnyExpr<'g>> {
    let program = &mut *graph.program_mut();
    let mut values = program.read(id, point);
    if let Some(&Recursion { domain, base, .. }) = program.recursion(id) {
        let (spans, outside, exprs) =
            (program.domain(domain).spans.clone(), program.read(base, point), &mut program.exprs);
        let inside = Vec::from_iter(
            spans.iter().zip(point).map(|(it, &x)| likely_inside(exprs, Exprs::intern, x, it.min, it.extent)),
        );
        let inside = inside.into_iter().reduce(|a, b| exprs.intern(Op::And, ir::Type::BOOL, &[a, b]));
        let inside = inside.unwrap_or_else(|| exprs.bool(true));
        for (value, outside) in values.iter_mut().zip(outside) {
            *value = exprs.intern(Op::Select, exprs.ty(outside), &[inside, *value, outside]);
        }
    }
    graph.handles(&values)
}
