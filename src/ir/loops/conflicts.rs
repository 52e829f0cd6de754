//! Finds the pairs of iterations of an update that can touch the same point, where one of them writes it.
//!
//! Two accesses meet only if they agree in every dimension. Where both have the same varying terms, that is an equation
//! between the terms' distances. A quotient and a remainder of one value add up to it, which is what shows a scatter
//! to be one to one. Where the terms differ, the accesses may still be shown never to meet, by a common divisor or by ranges.
//!
//! ```text
//! c(x, t) = c(x - 1, t - 1)        distance (1, 1)
//! f(2 k + 1) += f(2 k)             none: odd and even
//! ```

use indexmap::IndexMap;

use super::distances::{Distances, Relation};
use crate::ir::{ExprId, Exprs, Interval, Intervals, Linear, MAX_COORDINATE, Op, Span, StageId, VarId, gcd};

/// The distances from a write to another access of the same point.
#[derive(Clone, Debug)]
pub struct Conflict {
    pub written: Vec<ExprId>,
    /// `None` if that is a write too.
    pub read: Option<Vec<ExprId>>,
    /// The first unknowns are the definition's variables.
    pub distances: Distances,
}

pub struct Finder<'a> {
    exprs: &'a mut Exprs,
    stage: StageId,
    /// Simplified.
    spans: &'a [Span],
    /// How many pure coordinates follow the domain's variables.
    pure: usize,
    intervals: Intervals,
}

impl<'a> Finder<'a> {
    pub fn new(exprs: &'a mut Exprs, stage: StageId, spans: &'a [Span], pure: usize) -> Self {
        let scope = Vec::from_iter(spans.iter().map(|it| (it.var, Interval::from_extent(exprs, it.min, it.extent))));
        Finder { intervals: Intervals::new(exprs, scope), exprs, stage, spans, pure }
    }

    /// Both points are simplified.
    pub fn between(&mut self, written: &[ExprId], read: Option<&[ExprId]>) -> Option<Conflict> {
        let (mut distances, mut unknowns) = (Distances::default(), IndexMap::new());
        for span in self.spans {
            unknowns.insert(self.exprs.var(span.var), distances.add(self.exprs.upper_bound(span.extent) - 1));
        }
        (0..self.pure).for_each(|_| _ = distances.add(0));
        for (&first, &second) in written.iter().zip(read.unwrap_or(written)) {
            let [(terms, _), (other_terms, _)] = [first, second].map(|each| self.separate(each));
            let offset = self.exprs.difference(first, second);
            if terms == other_terms && offset.terms.is_empty() && is_moderate(&terms) {
                if terms.terms.is_empty() && offset.constant != 0 {
                    return None;
                }
                let terms = self.multiples(&terms, &mut distances, &mut unknowns);
                distances.relate(Relation::Sum(terms, offset.constant.into()));
            } else if self.never_meet(first, second) {
                return None;
            }
        }
        self.join_quotients(&mut distances, &mut unknowns);
        let (written, read) = (written.to_vec(), read.map(<[_]>::to_vec));
        Some(Conflict { written, read, distances: distances.settled()? })
    }

    fn vars_of(&self, id: ExprId) -> Vec<usize> {
        let vars = self.spans.iter().map(|span| span.var).enumerate();
        vars.filter(|&(_, var): &(usize, VarId)| self.exprs.uses(id, var)).map(|each| each.0).collect()
    }

    fn reads_own_stage(&self, id: ExprId) -> bool {
        self.exprs.sources_in(&[id]).any(|source| source.stage() == Some(self.stage))
    }

    /// The terms that can differ between iterations, and the rest.
    fn separate(&self, id: ExprId) -> (Linear, Linear) {
        let mut rest = self.exprs.linear(id);
        (rest.take_terms(|atom, _| !self.vars_of(atom).is_empty() || self.reads_own_stage(atom)), rest)
    }

    fn multiples(
        &mut self,
        sum: &Linear,
        distances: &mut Distances,
        unknowns: &mut IndexMap<ExprId, usize>,
    ) -> Vec<(usize, i128)> {
        let multiple = |&(atom, factor): &(ExprId, i64)| {
            let unknown = *unknowns.entry(atom).or_insert_with(|| {
                let Interval { lo, hi } = self.intervals.of(self.exprs, atom);
                let output = distances.add(self.exprs.upper_bound(hi) - self.exprs.lower_bound(lo));
                if !self.reads_own_stage(atom) {
                    distances.relate(Relation::Function { inputs: self.vars_of(atom), output });
                }
                output
            });
            (unknown, factor.into())
        };
        sum.terms.iter().map(multiple).collect()
    }

    /// Adds `value = k (value / k) + value % k` for each quotient and remainder.
    fn join_quotients(&mut self, distances: &mut Distances, unknowns: &mut IndexMap<ExprId, usize>) {
        let mut next = 0;
        while let Some((&atom, _)) = unknowns.get_index(next) {
            next += 1;
            let (Op::Div | Op::Mod, &[value, divisor]) = (self.exprs.op(atom), &self.exprs[atom].args[..]) else {
                continue;
            };
            let (mut sum, k) = (self.separate(value).0, self.exprs.as_idx(divisor).unwrap_or(0));
            if (1..=MAX_COORDINATE).contains(&k) && is_moderate(&sum) {
                for (op, factor) in [(Op::Div, -k), (Op::Mod, -1)] {
                    sum.add_term(self.exprs.intern(op, self.exprs.ty(atom), &[value, divisor]), factor);
                }
                let terms = self.multiples(&sum, distances, unknowns);
                distances.relate(Relation::Sum(terms, 0));
            }
        }
    }

    /// Whether one coordinate in any iteration differs from the other in every iteration.
    fn never_meet(&mut self, first: ExprId, second: ExprId) -> bool {
        let [(terms, _), (other_terms, _)] = [first, second].map(|each| self.separate(each));
        let offset = self.exprs.difference(first, second);
        let sums = [&terms, &other_terms, &offset];
        if sums.into_iter().all(is_moderate) {
            let divisor = sums.into_iter().flat_map(|sum| &sum.terms).fold(0, |all, term| gcd(all, term.1.abs()));
            if divisor > 1 && offset.constant % divisor != 0 {
                return true;
            }
        }
        let [a, b] = [first, second].map(|each| self.intervals.of(self.exprs, each));
        self.exprs.proves_at_most(a.hi, b.lo, -1) || self.exprs.proves_at_most(b.hi, a.lo, -1)
    }
}

/// Larger factors may have wrapped, and could overflow in the equations.
fn is_moderate(sum: &Linear) -> bool {
    sum.terms.iter().all(|term| term.1.unsigned_abs() <= MAX_COORDINATE as u64)
}
