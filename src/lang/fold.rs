//! Builds an inline reduction or a loop at each point, as a hidden stage with one update.

use super::{AnyExpr, Graph};
use crate::ir::{self, ExprId, Location, Op, Operator, StageId, StageKind, VarId};

const MAX_WRITTEN_OUT: i64 = 256;

/// From `start`, at each point of the domain, the state becomes `operator(values, state)`.
pub(super) struct Fold<'a> {
    pub name: &'a str,
    pub domain: ir::Domain,
    pub start: Vec<ExprId>,
    /// What stands for the state in the values and the condition.
    pub held: Vec<VarId>,
    pub operator: Option<Operator>,
    pub values: Vec<ExprId>,
}

impl Fold<'_> {
    /// Makes a stage over the free coordinates, and gives its values.
    #[track_caller]
    pub fn build(self, graph: &Graph) -> Vec<AnyExpr<'_>> {
        let written_out = self.written_out(&mut graph.program_mut());
        if let Some(values) = written_out {
            return graph.handles(&values);
        }
        let Fold { name, mut domain, mut start, held, operator, mut values } = self;
        let (name, location, program) =
            (format!("{name} over {}", domain.name), Location::caller(), &mut *graph.program_mut());
        let own = Vec::from_iter(domain.spans.iter().map(|span| span.var).chain(held.iter().copied()));
        let free = free_coordinates(program, &name, &[&start[..], &values, &[domain.condition]].concat(), &own);
        let coords: Vec<VarId> = free.iter().map(|&var| program.exprs.new_var_like(var)).collect();
        let [outer, inner] =
            [&free, &coords].map(|vars| Vec::from_iter(vars.iter().map(|&var| program.exprs.var(var))));
        let mut renamed: Vec<_> = free.into_iter().zip(inner.iter().copied()).collect();
        start.iter_mut().for_each(|root| *root = program.exprs.substitute_verbatim(*root, &renamed));
        let stage = program.add_stage(name, location, StageKind::Reduction, coords, start);
        renamed.extend(held.into_iter().zip(program.read(stage, &inner)));
        for root in values.iter_mut().chain([&mut domain.condition]) {
            *root = program.exprs.substitute_verbatim(*root, &renamed);
        }
        let domain = program.add_domain(domain);
        program.add_update(stage, location, inner, (operator, values), Some(domain));
        graph.handles(&program.read(stage, &outer))
    }

    /// The result as one expression, if it is a short reduction that no stage could hold: its terms use the state of a loop
    /// around it, or a recursive stage that is still being defined.
    fn written_out(&self, program: &mut ir::Program) -> Option<Vec<ExprId>> {
        let (operator, exprs) = (self.operator?, &program.exprs);
        let is_state = |var: VarId| exprs[var].ty != ir::Type::IDX && !program.is_argument(var);
        let is_unfinished = |id: StageId| program.recursion(id).is_some_and(|recursion| recursion.offsets.is_empty());
        let needs_it = exprs.vars_in(&self.values).into_iter().any(is_state)
            || exprs.sources_in(&self.values).filter_map(ir::Source::stage).any(is_unfinished);
        if !needs_it || exprs.as_bool(self.domain.condition) != Some(true) {
            return None;
        }
        let (spans, exprs) = (&self.domain.spans, &mut program.exprs);
        let constant = |span: &ir::Span| {
            let extent = exprs.simplified(span.extent, &mut ir::Map::default());
            exprs.as_idx(extent).map(|extent| extent.max(0))
        };
        let extents: Vec<i64> = spans.iter().map(constant).collect::<Option<_>>()?;
        let count = extents.iter().copied().fold(1, i64::saturating_mul);
        let step = |state: Vec<ExprId>, mut rest: i64| {
            let exprs = &mut program.exprs;
            let coordinate = |(span, &extent): (&ir::Span, &i64)| {
                let offset = exprs.idx(rest % extent);
                rest /= extent;
                (span.var, exprs.intern(Op::Add, ir::Type::IDX, &[span.min, offset]))
            };
            let point = Vec::from_iter(spans.iter().zip(&extents).map(coordinate));
            let terms = Vec::from_iter(self.values.iter().map(|&value| exprs.substitute_verbatim(value, &point)));
            program.combine(operator, &state, &terms)
        };
        (count <= MAX_WRITTEN_OUT).then(|| (0..count).fold(self.start.clone(), step))
    }
}

/// The dimensions of a hidden stage: the variables in `roots` that are not its `own`, with those of domains last.
#[track_caller]
pub(super) fn free_coordinates(program: &mut ir::Program, what: &str, roots: &[ExprId], own: &[VarId]) -> Vec<VarId> {
    let mut free = program.exprs.vars_in(roots);
    free.retain(|var| !program.is_argument(*var) && !own.contains(var));
    if let Some(&var) = free.iter().find(|&&var| program.exprs[var].ty != ir::Type::IDX) {
        let cause = format!("the {what} uses the state of `{}`, which is around it", program.exprs[var].name);
        let remedy =
            "make the outer loop an update or a `repeat`; only a reduction over at most 256 fixed points can stay";
        program.mistakes.push(ir::Diagnostic::new(Location::caller(), cause, remedy));
    }
    free.sort_by_key(|var| (program.domain_of.contains_key(var), *var));
    free
}
