//! How far the tails of a stage run past what is asked of it.
//!
//! A tail without a guard makes a region larger. If the stage is computed in pieces, any piece may run over, and the
//! loops further out must allow for that before the pieces are known: by 15 points for vectors of 16, and again for each
//! stage of a chain. Yet pieces often have a constant size, and may not run over at all. So such a schedule's regions are
//! first inferred in a trial, which makes no code, and the overruns that it finds are what the outer loops allow.
//! It also finds the loops at which a stage is already down to one piece, whose tail is then known exactly.

use tintype_runtime::abi::TIN_ERROR_BOUNDS;

use super::arguments::Arguments;
use super::{Builder, Fit, Parts};
use crate::ir::loops::Demand;
use crate::ir::{Block, DefinitionId, ExprId, Exprs, Interval, Map, Message, Scalar, Set, Signature, StageId};
use crate::lower::plan::Site;
use crate::lower::variants::Variant;

/// A smaller overrun changes the pieces of the stages further out, so trials go on until they agree.
const MAX_TRIALS: usize = 6;

/// A definition, and a dimension in which it is pure.
pub type Tailed = (DefinitionId, usize);

#[derive(Clone, Default, PartialEq)]
pub struct Overruns {
    /// Where they are less than the tails could make them.
    most: Map<Tailed, i64>,
    /// The sites inside which no loop cuts the dimension any further.
    undivided: Set<(Tailed, Option<Site>)>,
}

/// By how much the last piece that was inferred runs over, and the most that its tails could.
#[derive(Clone, Copy)]
struct Overrun {
    piece: Interval,
    excess: ExprId,
    worst: i64,
}

/// What inferring the regions has shown.
#[derive(Default)]
pub struct Tails {
    pieces: Map<Tailed, Overrun>,
    /// What the pieces were to cover, at each site further out.
    wholes: Map<(Tailed, Option<Site>), Vec<Interval>>,
}

impl Tails {
    /// Whether the last piece is all that was to be covered, at each site where a trial found so.
    fn agree_with(&self, overruns: &Overruns, tailed: Tailed) -> bool {
        let mut keys = overruns.undivided.iter().filter(|key| key.0 == tailed);
        keys.all(|key| {
            self.wholes
                .get(key)
                .is_none_or(|wholes| wholes.last() == self.pieces.get(&tailed).map(|found| &found.piece))
        })
    }

    fn overruns(&self, exprs: &Exprs) -> Overruns {
        let most = self.pieces.iter().filter_map(|(&tailed, &Overrun { excess, worst, .. })| {
            let most = exprs.upper_bound(excess).max(0);
            (most < worst.into()).then_some((tailed, most as i64))
        });
        let undivided = self.wholes.iter().filter(|((tailed, _), wholes)| {
            self.pieces.get(tailed).is_some_and(|found| wholes.iter().all(|&whole| whole == found.piece))
        });
        Overruns { most: most.collect(), undivided: undivided.map(|(&key, _)| key).collect() }
    }
}

/// Sets the variant's overruns.
pub fn find_overruns(signature: &Signature, variant: &mut Variant, exprs: &Exprs) {
    let stages = || variant.plan.order.iter().map(|&id| variant.plan.stage(id));
    let tailed = stages().filter(|stage| stage.nests.iter().any(|nest| nest.demands.iter().any(Option::is_some)));
    let sites: Set<Site> = tailed.filter_map(|stage| stage.site).collect();
    if sites.is_empty() {
        return;
    }
    // Within one site, only a window that slides allows for the overruns of other stages.
    let needs_one_trial = sites.len() == 1 && stages().all(|stage| stage.store_site == stage.site);
    let exprs = &mut exprs.clone();
    let context = exprs.new_var("context", Scalar::Ptr);
    let passed = Arguments::new(&variant.program, signature, exprs).buffers;
    for _ in 0..MAX_TRIALS {
        let mut parts = Parts::default();
        let builder = Builder::new(signature, variant, None, context, exprs, &mut parts);
        Builder { is_trial: true, ..builder }.root(&passed);
        let found = parts.tails.overruns(exprs);
        if std::mem::replace(&mut variant.overruns, found) == variant.overruns || needs_one_trial {
            return;
        }
    }
    variant.overruns = Overruns::default();
}

impl<'a> Builder<'a> {
    /// The stages whose regions are inferred at the root. A trial needs none before the first that has others inside.
    pub(super) fn stages_to_infer(&self) -> &'a [StageId] {
        let is_host = |&id: &StageId| {
            self.plan.stage(id).site.is_none() && self.program.definitions_of(id).any(|each| self.has_guests(each))
        };
        &self.plan.order[if self.is_trial { self.plan.order.iter().position(is_host).unwrap_or(0) } else { 0 }..]
    }

    /// `dim`, with room for what its tails add.
    pub(super) fn with_tail(&mut self, tailed: Tailed, dim: Interval, demand: Demand, fit: Fit) -> Interval {
        let (exprs, Demand { multiple_of, at_least, .. }) = (&mut *self.exprs, demand);
        let worst = at_least - 1 + multiple_of - 1;
        if fit == Fit::Covering {
            let key = (tailed, self.open.last().map(|open| open.site));
            self.parts.tails.wholes.entry(key).or_default().push(dim);
            if !self.overruns.undivided.contains(&key) {
                return Interval {
                    lo: dim.lo,
                    hi: exprs.add(dim.hi, *self.overruns.most.get(&tailed).unwrap_or(&worst)),
                };
            }
        }
        let mut extent = dim.extent(exprs);
        if at_least > 1 {
            extent = exprs.max(extent, at_least);
        }
        let pieces = exprs.div_ceil(extent, multiple_of);
        let extent = exprs.mul(pieces, multiple_of);
        let rounded = Interval::from_extent(exprs, dim.lo, extent);
        if fit == Fit::Exact && self.plan.stage(tailed.0.stage).site.is_some() {
            self.parts
                .tails
                .pieces
                .insert(tailed, Overrun { piece: dim, excess: exprs.sub(rounded.hi, dim.hi), worst });
        }
        rounded
    }

    /// Tests what a trial found, should the prover not find it again. Memory depends on it.
    pub(super) fn check_overruns(&mut self, id: DefinitionId, used: ExprId, out: &mut Block) {
        for d in self.program.pure_dims(id) {
            debug_assert!(
                self.is_trial || self.parts.tails.agree_with(self.overruns, (id, d)),
                "a piece is divided after all"
            );
            let (Some(&allowed), Some(found)) =
                (self.overruns.most.get(&(id, d)), self.parts.tails.pieces.get(&(id, d)))
            else {
                continue;
            };
            if self.exprs.upper_bound(found.excess) > allowed.into() {
                let text = format!("a tail of {} runs too far; use `Tail::Guard`", self.program.describe(id));
                let fits = self.exprs.le(found.excess, allowed);
                self.require(used, fits, TIN_ERROR_BOUNDS, Message::new(text), out);
            }
        }
    }
}
