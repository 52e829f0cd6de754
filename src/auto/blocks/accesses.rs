//! What the loads and stores of a thread cost, given its patch.
//!
//! The points of a patch share the elements that they have in common, and take up to four with one instruction. An
//! instruction then keeps the cache busy for each line that the threads of a warp touch.

use indexmap::IndexMap;
use smallvec::SmallVec;

use crate::auto::model::Model;
use crate::auto::region::{Bounds, Footprint, Region};
use crate::auto::work::Work;
use crate::ir::{DefinitionId, ExprId, Source};

const LINE_BYTES: f64 = 128.0;
const WIDEST_BYTES: f64 = 16.0;
pub const WARP: i64 = 32;
/// The further instructions for a run of elements that starts or ends between two vectors.
const RAGGED_ENDS: f64 = 1.25;
/// The share of one more line that a warp touches in device memory, if it reads at an offset.
const STRADDLED: f64 = 0.75;
/// A loop's effect on a box is measured over this many steps.
const PROBE: i64 = 9;

type Extents = SmallVec<[f64; 6]>;
/// What accesses must have in common to share elements: their buffer, whether they depend on data, and their rolled loops.
type Kind = (Source, bool, u64);
/// Their points, and what the definition's work counts for them.
type Reads<'a> = (Vec<&'a [ExprId]>, f64);

/// How the box that a definition touches of one buffer grows with its loops and taps.
#[derive(Clone)]
pub struct Reach {
    pub source: Source,
    /// If its coordinates depend on data, the share of the lines in the box that it touches.
    spread: Option<f64>,
    /// Whether its strides are known, so that it may take several elements at once.
    is_wide: bool,
    /// Of one evaluation.
    distinct: f64,
    base: Extents,
    /// For each loop or tap that moves it.
    growth: Vec<(usize, Extents)>,
    /// What the definition's work counts for it, having no patch to go by.
    pub counted: f64,
    bytes: f64,
    dense: usize,
    /// The dimension of an interleaved buffer's channels, and their number.
    pixels: Option<(usize, f64)>,
}

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub instructions: f64,
    pub lines: f64,
}

/// A box of `size` iterations near the middle. An even one starts where a patch would, and an odd one where halves differ.
pub fn typical(whole: Bounds, size: i64) -> Bounds {
    let middle = whole.middle(size);
    let lo = middle.lo.div_euclid(8) * 8 - size % 2;
    if lo < whole.lo { middle } else { Bounds { lo, hi: lo + middle.extent() - 1 } }
}

/// Those of its loads, and last those of the definition's own point.
pub fn reaches(model: &Model, id: DefinitionId, work: &Work, loops: &Region) -> Vec<Reach> {
    let (exprs, point) = (&model.program.exprs, &model.body(id).point[..]);
    let mut groups: IndexMap<Kind, Reads> = IndexMap::new();
    for (source, read, cost) in work.loads(exprs) {
        let group = groups.entry((source, work.is_irregular(&exprs[read].args), work.rolled_in(read))).or_default();
        group.0.push(&exprs[read].args);
        group.1 += cost;
    }
    let values = model.program.stage(id.stage).values.len();
    let own = (0..values).map(|value| {
        (
            (Source::Stage(id.stage, value as u8), work.is_irregular(point), 0),
            (vec![point], work.totals.of_point / values as f64),
        )
    });
    let vars = Vec::from_iter(work.vars().iter().map(|each| each.var));
    let whole: Region =
        loops.iter().copied().chain(vars[loops.len()..].iter().map(|&var| model.bounds_of_var(var))).collect();
    let one: Region = whole.iter().map(|&bounds| typical(bounds, 1)).collect();

    let reach = |((source, is_irregular, _), (points, counted)): (Kind, Reads)| {
        let mut footprint =
            Footprint::new(exprs, &model.known, &vars, &points[..if is_irregular { 1 } else { points.len() }]);
        let mut extents =
            |loops: &Region| Extents::from_iter(footprint.over(loops).iter().map(|dim| dim.extent() as f64));
        let base = extents(&one);
        let is_used = |&at: &usize| points.iter().copied().flatten().any(|&each| exprs.uses(each, vars[at]));
        let grow = |at: usize| {
            let mut longer = one.clone();
            longer[at] = typical(whole[at], PROBE);
            let steps = (longer[at].extent() - 1).max(1) as f64;
            (at, extents(&longer).iter().zip(&base).map(|(long, short)| (long - short).max(0.0) / steps).collect())
        };
        let (growth, storage) = ((0..vars.len()).filter(is_used).map(grow).collect(), model.storage[&source.whole()]);
        let inside = storage.inside.zip(source.stage()).map(|(d, id)| (d, model.stages[&id].region[d].extent() as f64));
        let pixels = storage.pixels.map(|pixels| (pixels.within, f64::from(pixels.channels))).or(inside);
        let bytes = f64::from(model.program.element_of(source).bytes());
        let spread = is_irregular.then_some(model.device.costs.gpu_scattered);
        Reach {
            source,
            spread,
            is_wide: inside.is_none(),
            distinct: points.len() as f64,
            base,
            growth,
            counted,
            bytes,
            dense: storage.dense,
            pixels,
        }
    };
    groups.into_iter().chain(own).map(reach).collect()
}

impl Reach {
    pub fn uses(&self, at: usize) -> bool {
        self.growth.iter().any(|each| each.0 == at)
    }

    /// Whether its coordinates depend on data, and on one of some loops.
    pub fn is_irregular_in(&self, is_chosen: impl Fn(usize) -> bool) -> bool {
        self.spread.is_some() && self.growth.iter().any(|each| is_chosen(each.0))
    }

    /// `extent` gives that of each loop and tap.
    fn extents(&self, extent: impl Fn(usize) -> f64) -> Extents {
        let mut extents = self.base.clone();
        for (at, growth) in &self.growth {
            let steps = extent(*at) - 1.0;
            extents.iter_mut().zip(growth).for_each(|(extent, rate)| *extent += rate * steps);
        }
        extents
    }

    fn evaluations(&self, extent: impl Fn(usize) -> f64) -> f64 {
        self.distinct * self.growth.iter().map(|each| extent(each.0)).product::<f64>()
    }

    pub fn bytes_over(&self, extent: impl Fn(usize) -> f64 + Copy) -> f64 {
        self.bytes * self.evaluations(extent).min(self.extents(extent).iter().product())
    }

    /// Of a thread's straight-line code, given what that and the code of its whole warp cover. `slides` is whether a loop
    /// around the code moves it by less than a vector.
    pub fn traffic(
        &self,
        code: impl Fn(usize) -> f64 + Copy,
        warp: impl Fn(usize) -> f64,
        slides: impl Fn(usize) -> bool,
        is_shared: bool,
    ) -> Traffic {
        let (own, all) = (self.extents(code), self.extents(warp));
        let points: f64 = own.iter().product();
        let Some(&length) = own.get(self.dense) else { return Traffic { instructions: 1.0, lines: 1.0 } };
        let (channels, spacing) = self.pixels.map_or((1.0, 1.0), |(within, count)| (own[within], count));
        let is_row = |d: usize| d != self.dense && self.pixels.is_none_or(|pixels| pixels.0 != d);
        let rows_along = |d: usize| 1.0 + (all[d] - own[d]) / (own[d] - self.base[d] + 1.0);
        if let Some(share) = self.spread {
            let rows: f64 = (0..all.len()).filter(|&d| is_row(d)).map(|d| self.base[d] - 1.0 + rows_along(d)).product();
            let lines = rows * (all[self.dense] * spacing * self.bytes / LINE_BYTES).max(1.0);
            let instructions = self.evaluations(code);
            return Traffic { instructions, lines: instructions * (share * lines.min(WARP as f64)).max(1.0) };
        }
        let along = || self.growth.iter().map(|(at, growth)| (*at, growth[self.dense])).filter(|it| it.1 > 0.0);
        let stride = along().map(|(at, rate)| rate * code(at)).fold(0.0, f64::max);
        let lanes = match stride * spacing {
            _ if !self.is_wide || channels < spacing || along().any(|(at, _)| slides(at)) => 1.0,
            elements if elements.round() % 4.0 == 0.0 && elements > 1.0 => 4.0,
            elements if elements.round() % 2.0 == 0.0 && elements > 1.0 => 2.0,
            _ => 1.0,
        };
        let lanes = (WIDEST_BYTES / self.bytes).min(lanes);
        let elements = self.evaluations(code).min(points);
        let run = if elements < points { stride.clamp(1.0, length) } else { length } * channels;
        let ends = if lanes > 1.0 && length > stride + 0.5 { RAGGED_ENDS } else { 0.0 };
        let instructions = elements / run * (run / lanes + ends).min(run);

        let rows: f64 = (0..own.len()).filter(|&d| is_row(d)).map(rows_along).product();
        let span = ((all[self.dense] - length) * spacing + lanes) * self.bytes;
        let is_shifted = length > stride + 0.5 || along().any(|(at, _)| slides(at));
        let span = span + if is_shifted && !is_shared { STRADDLED * span.min(LINE_BYTES) } else { 0.0 };
        Traffic { instructions, lines: instructions * (rows * (span / LINE_BYTES).max(1.0)).min(WARP as f64) }
    }
}
