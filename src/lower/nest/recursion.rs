//! What a recursive stage must compute, and how little of that it must keep.
//!
//! A point needs those that it reads, and so on back to the edge of the domain. So a region grows to that edge, in each
//! direction in which a read lies. If the outermost ordered loop sweeps one dimension, or the diagonals of two, all but
//! the last few of its iterations are dead, unless a consumer wants them. That dimension is then folded into a ring.
//!
//! ```text
//! out() = f(n, m)            allocate f[n + 1, 2]; for y in 0..=m: for x in 0..=n: f[x, y % 2] = ..
//! skew(x, y, 1)              allocate f[m + 1, 4]; for wave: for y: f[y, wave % 4] = ..
//! ```

use super::layout::Diagonals;
use super::sites::Realization;
use super::sliding::Slide;
use super::{Builder, Region};
use crate::ir::loops::Transform;
use crate::ir::{Exprs, Interval, MAX_COORDINATE, Recursion, StageId};

/// Beyond this many diagonals, a consumer wants so much of the stage that rows suit it better.
const MAX_DIAGONALS: i128 = 64;

impl Builder<'_> {
    /// The part of `region` that a recursive stage holds. It has a point even if the domain has none, for reads to discard.
    pub(super) fn within_domain(&mut self, id: StageId, mut region: Region) -> Region {
        if self.program.recursion(id).is_some() {
            for (dim, edges) in region.dims.iter_mut().zip(&self.definitions[&id].domain) {
                [dim.lo, dim.hi] = [dim.lo, dim.hi].map(|end| self.exprs.clamp(end, edges.lo, edges.hi));
            }
        }
        region
    }

    /// `required`, and all that its points read of their own stage at any remove.
    pub(super) fn with_ancestors(&mut self, id: StageId, mut required: Region) -> Region {
        let Some(recursion) = self.program.recursion(id) else { return required };
        if self.plan.stage(id).dims.iter().any(|dim| dim.bound.is_some() || dim.alignment.is_some()) {
            required = self.within_domain(id, required);
        }
        for (d, (dim, edges)) in required.dims.iter_mut().zip(&self.definitions[&id].domain).enumerate() {
            let ([is_below, is_above], last) = (recursion.reaches(d), self.exprs.max(edges.hi, edges.lo));
            *dim = Interval { lo: if is_below { edges.lo } else { dim.lo }, hi: if is_above { last } else { dim.hi } };
        }
        required
    }

    /// Narrows the window of a recursive stage to what its consumers have `asked` for, and what its last points read.
    pub(super) fn forget_early_rows(&mut self, realization: &mut Realization, asked: &Region, slide: Option<&Slide>) {
        let (id, all) = (realization.id, realization.around_window.clone());
        let Some(recursion) = self.program.recursion(id).filter(|_| !self.signature.outputs.contains(&id)) else {
            return;
        };
        let (nest, dims) = (self.plan.nest(id.first_definition()), &self.plan.stage(id).dims);
        let sign = |d: usize| if recursion.descends(d) { -1 } else { 1 };
        if let Some(d) = (0..all.len()).find(|&d| nest.axes[d].is_ordered && nest.sweeps(d))
            && slide
                .is_none_or(|slide| slide.may_fold == Some(d) && slide.direction == Some((d, recursion.descends(d))))
            && let Some(window) = live(self.exprs, recursion, &[(d, sign(d))], &asked.dims, &all)
        {
            let window = times(self.exprs, window, sign(d));
            (realization.window.dims[d], realization.around_window[d], realization.may_fold) =
                (window, window, Some(d));
        }
        for transform in nest.transforms.iter().filter(|_| slide.is_none() && dims.iter().all(|dim| dim.fold.is_none()))
        {
            if let Transform::Skew { inner, outer, wave, factor, .. } = *transform
                && inner.max(outer) < all.len()
                && nest.sweeps(wave)
                && let multiples = [(inner, sign(inner)), (outer, factor * sign(outer))]
                && let Some(window) = live(self.exprs, recursion, &multiples, &asked.dims, &all)
                && let extent = window.extent(self.exprs)
                && let most @ 1..=MAX_DIAGONALS = self.exprs.upper_bound(extent)
            {
                realization.diagonals = Some((Diagonals { multiples }, (most as u64).next_power_of_two() as i64));
            }
        }
    }
}

/// The values of a sum of multiples of the coordinates that are kept at once, while a loop takes that sum up through `all`.
fn live(
    exprs: &mut Exprs,
    recursion: &Recursion,
    multiples: &[(usize, i64)],
    asked: &[Interval],
    all: &[Interval],
) -> Option<Interval> {
    let depth = i64::try_from(-recursion.spread(multiples)[0]).ok().filter(|&depth| depth <= MAX_COORDINATE)?;
    let [asked, all] = [asked, all].map(|dims| {
        multiples.iter().fold(Interval::point(exprs.idx(0)), |sum, &(d, factor)| {
            let term = times(exprs, dims[d], factor);
            Interval { lo: exprs.add(sum.lo, term.lo), hi: exprs.add(sum.hi, term.hi) }
        })
    });
    let oldest = exprs.sub(all.hi, depth);
    Some(Interval { lo: exprs.min(asked.lo, oldest), hi: all.hi })
}

fn times(exprs: &mut Exprs, interval: Interval, factor: i64) -> Interval {
    let [a, b] = [interval.lo, interval.hi].map(|end| exprs.mul(end, factor));
    if factor < 0 { Interval { lo: b, hi: a } } else { Interval { lo: a, hi: b } }
}
