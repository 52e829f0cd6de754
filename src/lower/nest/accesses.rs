//! The boxes that one definition reads and writes, over a box of its variables.
//!
//! Each coordinate is bounded by interval analysis. That alone ignores the conditions of `where_`, which may be all
//! that keeps an access in bounds. So each linear comparison in them is kept as a limit on the part of it that varies,
//! and cuts down any variable or coordinate whose varying part is the same, or its negation.

use super::super::inline::{Evaluation, Facts, Trace};
use super::{Builder, Region};
use crate::ir::{
    DefinitionId, ExprId, Exprs, Interval, Intervals, Linear, MAX_COORDINATE, Op, Source, Span, Type, VarId, recurse,
};

/// `varying <= most`, which a domain's condition makes sure of.
struct Limit {
    varying: Linear,
    most: ExprId,
}

/// Bounds on the expressions of one evaluation.
pub struct Bounds {
    vars: Vec<VarId>,
    limits: Vec<Limit>,
    pub intervals: Intervals,
    /// False only where the evaluation never happens.
    pub used: ExprId,
}

/// The points of `spans`.
pub fn domain_region(exprs: &mut Exprs, spans: &[Span], used: ExprId) -> Region {
    let dims = spans.iter().map(|span| Interval::from_extent(exprs, span.min, span.extent)).collect();
    let has_points: Vec<ExprId> = spans.iter().map(|span| exprs.gt(span.extent, 0)).collect();
    Region { dims, used: also(exprs, used, has_points) }
}

/// `known` and `conditions`, without saying anything twice.
fn also(exprs: &mut Exprs, known: ExprId, mut conditions: Vec<ExprId>) -> ExprId {
    conditions.retain(|&condition| exprs.as_bool(condition) != Some(true));
    if !conditions.is_empty() {
        let said = exprs.conjuncts(known);
        conditions.retain(|condition| !said.contains(condition));
    }
    conditions.into_iter().fold(known, |all, condition| exprs.and(all, condition))
}

impl Bounds {
    fn new(exprs: &mut Exprs, vars: &[VarId], over: &Region, evaluation: &Evaluation) -> Bounds {
        let inner = domain_region(exprs, &evaluation.spans, over.used);
        let vars: Vec<VarId> = vars.iter().copied().chain(evaluation.spans.iter().map(|span| span.var)).collect();
        let mut bounds = Bounds { vars, limits: Vec::new(), intervals: Intervals::new(exprs, []), used: inner.used };
        for &condition in &evaluation.conditions {
            exprs.conjuncts(condition).into_iter().for_each(|conjunct| bounds.learn(exprs, conjunct));
        }
        let mut scope = Vec::new();
        for (var, &whole) in bounds.vars.clone().into_iter().zip(over.dims.iter().chain(&inner.dims)) {
            let (value, mut used) = (exprs.var(var), bounds.used);
            scope.push((var, bounds.limited(exprs, value, whole, &mut used)));
            bounds.used = used;
        }
        Bounds { intervals: Intervals::new(exprs, scope), ..bounds }
    }

    fn varies(&self, exprs: &Exprs, id: ExprId) -> bool {
        exprs.reads_memory(id) || self.vars.iter().any(|&var| exprs.uses(id, var))
    }

    /// The part of `sum` that varies, and the rest.
    fn separate(&self, exprs: &mut Exprs, mut sum: Linear) -> (Linear, ExprId) {
        (sum.take_terms(|atom, _| self.varies(exprs, atom)), exprs.sum(&sum))
    }

    fn learn(&mut self, exprs: &mut Exprs, condition: ExprId) {
        // Fast math or a GPU may round a float otherwise in the condition than in a coordinate.
        if exprs.reachable(&[condition]).iter().any(|&id| exprs.scalar(id).is_float()) {
            return;
        }
        if !self.varies(exprs, condition) {
            self.used = also(exprs, self.used, vec![condition]);
            return;
        }
        let pairs = match (exprs.op(condition), &exprs[condition].args[..]) {
            (_, &[a, _]) if exprs.ty(a) != Type::IDX => return,
            (Op::Lt, &[a, b]) => vec![(a, b, 1)],
            (Op::Le, &[a, b]) => vec![(a, b, 0)],
            (Op::Eq, &[a, b]) => vec![(a, b, 0), (b, a, 0)],
            _ => return,
        };
        for (less, more, gap) in pairs {
            let (varying, fixed) = self.separate(exprs, exprs.difference(less, more));
            let fixed = exprs.add(fixed, gap);
            self.limits.push(Limit { varying, most: exprs.mul(fixed, -1) });
        }
    }

    /// `whole`, which bounds `value`, cut down by the limits. If nothing is left, `used` is false.
    fn limited(&self, exprs: &mut Exprs, value: ExprId, whole: Interval, used: &mut ExprId) -> Interval {
        if self.limits.is_empty() {
            return whole;
        }
        let (varying, offset) = self.separate(exprs, exprs.linear(value));
        let negated =
            Linear { terms: varying.terms.iter().map(|&(atom, by)| (atom, by.wrapping_neg())).collect(), constant: 0 };
        let mut cut = whole;
        for limit in &self.limits {
            if limit.varying == varying {
                let most = exprs.add(offset, limit.most);
                cut.hi = exprs.min(cut.hi, most);
            } else if limit.varying == negated {
                let least = exprs.sub(offset, limit.most);
                cut.lo = exprs.max(cut.lo, least);
            }
        }
        if cut != whole {
            let has_points = exprs.le(cut.lo, cut.hi);
            *used = also(exprs, *used, vec![has_points]);
        }
        cut
    }

    /// A query's arguments go in last. As constants they would give tighter bounds than the compiled code has.
    fn around(&mut self, exprs: &mut Exprs, call: &Facts, point: &[ExprId]) -> Region {
        let mut used = self.used;
        let dims = point.iter().map(|&coordinate| {
            let whole = self.intervals.of(exprs, coordinate);
            let cut = self.limited(exprs, coordinate, whole, &mut used);
            call.apply_to(exprs, cut)
        });
        Region { dims: dims.collect(), used: call.apply(exprs, used) }
    }
}

impl Builder<'_> {
    /// What a definition evaluates over a box of its variables.
    pub(super) fn evaluations(&mut self, id: DefinitionId, over: &Region) -> Vec<(Evaluation, Bounds)> {
        let vars = self.variables(id);
        let evaluations = self.definition(id).evaluations();
        let with_bounds = |evaluation: Evaluation| {
            let mut bounds = Bounds::new(self.exprs, &vars, over, &evaluation);
            // A stage is checked for overflow only where it is read, and limits may cut that short of the intervals.
            if self.has_traces && bounds.limits.is_empty() {
                self.see_into(&self.exprs.reads_in(&evaluation.roots), &mut bounds.intervals);
            }
            (evaluation, bounds)
        };
        evaluations.into_iter().map(with_bounds).collect()
    }

    /// Bounds each of `reads` that has a trace by its definition. They come innermost first.
    fn see_into(&mut self, reads: &[ExprId], intervals: &mut Intervals) {
        for &read in reads {
            let Op::Call(Source::Stage(id, value)) = self.exprs.op(read) else { continue };
            let Some(Trace { value, reads }) = self.definitions[&id].traces.get(&value) else { continue };
            let point: Vec<Interval> = self.exprs.args(read).iter().map(|&at| intervals.of(self.exprs, at)).collect();
            let mut within = Intervals::new(self.exprs, self.program.stage(id).coords.iter().copied().zip(point));
            recurse(|| self.see_into(reads, &mut within));
            intervals.assume(self.exprs, read, &mut within, *value);
        }
    }

    /// Each read, and last what an update writes.
    pub(super) fn accesses(&mut self, id: DefinitionId, over: &Region) -> Vec<(Source, Region)> {
        let (mut found, mut evaluations) = (Vec::new(), self.evaluations(id, over));
        for (evaluation, bounds) in &mut evaluations {
            for read in self.exprs.reads_in(&evaluation.roots) {
                if let (Op::Call(source), point) = (self.exprs.op(read), self.exprs.args(read)) {
                    let region = bounds.around(self.exprs, self.call, &point);
                    found.push((
                        source,
                        if let Some(stage) = source.stage() { self.within_domain(stage, region) } else { region },
                    ));
                    self.check_bounded(id, "reads", &found[found.len() - 1]);
                }
            }
        }
        if let Some((_, bounds)) = evaluations.last_mut().filter(|_| id.index > 0) {
            let point = &self.definition(id).point;
            found.push((Source::Stage(id.stage, 0), bounds.around(self.exprs, self.call, point)));
            self.check_bounded(id, "writes", &found[found.len() - 1]);
        }
        found
    }

    fn check_bounded(&mut self, id: DefinitionId, verb: &str, (source, region): &(Source, Region)) {
        // After one, its producers' reads would all be unbounded in turn.
        if let Some(d) = region.dims.iter().position(|&dim| is_unbounded(self.exprs, dim))
            && self.parts.mistakes.is_empty()
        {
            let user =
                if id.index == 0 { format!("stage {}", self.program.describe(id)) } else { self.program.describe(id) };
            let cause = format!(
                "{user} {verb} {} at an unbounded {}",
                self.program.describe_source(*source),
                self.program.dimension(*source, d)
            );
            let remedy = match source.stage() == Some(id.stage) {
                true => "`clamp` the coordinate, or limit it with `where_`",
                false => "`clamp` the coordinate, or use a boundary condition",
            };
            self.refuse(self.definition(id).location, cause, remedy);
        }
    }
}

/// Whether the interval leaves the range of coordinates, whatever the arguments are.
fn is_unbounded(exprs: &Exprs, interval: Interval) -> bool {
    let limit = i128::from(MAX_COORDINATE);
    let span = exprs.difference(interval.hi, interval.lo);
    exprs.range(interval.lo).ints().1 < -limit
        || exprs.range(interval.hi).ints().0 > limit
        || (span.terms.is_empty() && span.constant.unsigned_abs() > 2 * MAX_COORDINATE as u64)
}
