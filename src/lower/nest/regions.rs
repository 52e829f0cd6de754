//! Bounds inference: which points of its producers a stage needs.
//!
//! A stage is defined everywhere, so what to compute must follow from what is read. Stages are visited consumers first.
//! Interval analysis of a consumer's coordinates gives a box for each read (`accesses`), and a producer's region is the
//! hull of those. Within a stage the definitions go last to first, since an update may read more of its own stage than
//! it was asked for, and a split may round a region up. Intervals cannot express an empty box, so each region has a
//! condition under which it is needed at all.

use super::Builder;
use super::accesses::domain_region;
use crate::ir::{DefinitionId, ExprId, Exprs, Interval, Map, Source, StageId};

/// A box of points. It is not empty where `used` holds, and means nothing elsewhere.
#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    pub dims: Vec<Interval>,
    pub used: ExprId,
}

impl Region {
    pub fn hull(&self, exprs: &mut Exprs, other: &Region) -> Region {
        let dims = self.dims.iter().zip(&other.dims).map(|(&mine, &theirs)| {
            let both = mine.hull(exprs, theirs);
            if self.used == other.used {
                return both;
            }
            let mut pick = |both, mine, theirs| {
                let if_mine_is_used = exprs.select(other.used, both, mine);
                exprs.select(self.used, if_mine_is_used, theirs)
            };
            Interval { lo: pick(both.lo, mine.lo, theirs.lo), hi: pick(both.hi, mine.hi, theirs.hi) }
        });
        Region { dims: dims.collect(), used: exprs.or(self.used, other.used) }
    }
}

/// How a region allows for tails that run past it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// The region is computed in one piece.
    Exact,
    /// It is computed in pieces, any of which may run over.
    Covering,
}

/// The regions that are required of inputs and stages. The values of a tuple are computed together.
#[derive(Clone, Default)]
pub struct Needs {
    regions: Map<Source, Region>,
    /// When a value of a stage may matter, as `skipping` finds it.
    pub wants: Map<StageId, ExprId>,
}

impl Needs {
    pub fn of(&self, source: Source) -> Option<Region> {
        self.regions.get(&source.whole()).cloned()
    }

    pub fn of_stage(&self, id: StageId) -> Option<Region> {
        self.of(Source::Stage(id, 0))
    }

    /// In no order.
    pub fn into_regions(self) -> impl Iterator<Item = (Source, Region)> {
        self.regions.into_iter()
    }

    pub fn add(&mut self, exprs: &mut Exprs, source: Source, region: Region) {
        let region = self.regions.get(&source.whole()).map(|earlier| earlier.hull(exprs, &region)).unwrap_or(region);
        self.regions.insert(source.whole(), region);
    }
}

impl Builder<'_> {
    /// `required`, as `bound` fixes it.
    pub(super) fn bounded(&self, id: StageId, mut required: Region) -> Region {
        for (dim, bound) in required.dims.iter_mut().zip(&self.definitions[&id].bounds) {
            *dim = bound.unwrap_or(*dim);
        }
        required
    }

    /// `region`, as `align_bounds` widens it.
    pub(super) fn aligned(&mut self, id: StageId, mut region: Region) -> Region {
        for (dim, asked) in region.dims.iter_mut().zip(&self.plan.stage(id).dims) {
            let Some([modulus, remainder]) = asked.alignment.map(|alignment| alignment.value) else { continue };
            let [lo, hi] = [(dim.lo, 0), (dim.hi, modulus - 1)].map(|(end, within)| {
                let shifted = self.exprs.sub(end, remainder);
                let piece = self.exprs.div(shifted, modulus);
                let start = self.exprs.mul(piece, modulus);
                self.exprs.add(start, remainder + within)
            });
            *dim = Interval { lo, hi };
        }
        region
    }

    /// The box of a definition's variables when it works on `region` of its stage.
    pub(super) fn variables_over(&mut self, id: DefinitionId, region: &Region) -> Region {
        let spans = &self.definition(id).spans;
        let mut variables = domain_region(self.exprs, spans, region.used);
        variables.dims.extend(self.program.pure_dims(id).into_iter().map(|d| region.dims[d]));
        variables
    }

    /// The region that each definition of a stage works on, so that the last gives `region`; each covers
    /// those after it. What they read of others goes in `needs`.
    pub(super) fn cover(&mut self, stage: StageId, mut region: Region, fit: Fit, needs: &mut Needs) -> Vec<Region> {
        let (mut regions, want) = (Vec::new(), self.settle_want(stage, needs));
        for id in self.program.definitions_of(stage).rev() {
            let pure = self.program.pure_dims(id);
            for (&d, demand) in pure.iter().zip(&self.plan.nest(id).demands[self.definition(id).spans.len()..]) {
                let Some(demand) = *demand else { continue };
                // A `bound` is the same for every piece.
                let fit =
                    if self.definitions[&stage].bounds[d].is_some() && regions.is_empty() { Fit::Exact } else { fit };
                region.dims[d] = self.with_tail((id, d), region.dims[d], demand, fit);
            }
            regions.push(region.clone());
            let variables = self.variables_over(id, &region);
            self.pass_on_wants(id, &variables, want, needs);
            for (source, touched) in self.accesses(id, &variables) {
                if source.stage() != Some(stage) {
                    needs.add(self.exprs, source, touched);
                    continue;
                }
                for (d, dim) in region.dims.iter_mut().enumerate().filter(|(d, _)| !pure.contains(d)) {
                    let both = dim.hull(self.exprs, touched.dims[d]);
                    let when = if touched.used == region.used { self.exprs.bool(true) } else { touched.used };
                    *dim = Interval {
                        lo: self.exprs.select(when, both.lo, dim.lo),
                        hi: self.exprs.select(when, both.hi, dim.hi),
                    };
                }
            }
        }
        regions.reverse();
        regions
    }
}
