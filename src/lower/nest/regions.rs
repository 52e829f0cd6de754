//! Bounds inference: which points of its producers a stage needs.

use super::Builder;
use crate::ir::{
    Diagnostic, ExprId, Exprs, InputId, Interval, Intervals, MAX_COORDINATE, Map, Op, Source, StageId, dimension_name,
};

/// A box of points. It is not empty where `used` holds, and means nothing elsewhere.
#[derive(Clone, Debug)]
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

/// The regions that are required of inputs and stages.
#[derive(Default)]
pub struct Needs(Map<Source, Region>);

impl Needs {
    pub fn of_stage(&self, id: StageId) -> Option<Region> {
        self.0.get(&Source::Stage(id, 0)).cloned()
    }

    pub fn of_input(&self, id: InputId) -> Option<Region> {
        self.0.get(&Source::Input(id)).cloned()
    }

    fn add(&mut self, exprs: &mut Exprs, source: Source, region: Region) {
        // The values of a tuple are computed together.
        let key = if let Source::Stage(id, _) = source { Source::Stage(id, 0) } else { source };
        let region = self.0.get(&key).map(|earlier| earlier.hull(exprs, &region)).unwrap_or(region);
        self.0.insert(key, region);
    }
}

impl Builder<'_> {
    /// What is computed of a stage when `required` is needed.
    pub(super) fn computed_region(&mut self, id: StageId, mut required: Region) -> Region {
        for (dim, bound) in required.dims.iter_mut().zip(&self.definitions[&id].bounds) {
            if let Some(bound) = bound {
                *dim = Interval::from_extent(&mut self.exprs, bound.min, bound.extent);
            }
        }
        required
    }

    pub(super) fn intervals_over(&mut self, id: StageId, region: &Region) -> Intervals {
        Intervals::new(&mut self.exprs, self.program.stage(id).coords.iter().copied().zip(region.dims.iter().copied()))
    }

    /// Adds what a stage reads in order to compute `region`.
    pub(super) fn add_reads(&mut self, id: StageId, region: &Region, needs: &mut Needs) {
        let mut intervals = self.intervals_over(id, region);
        for read in self.exprs.reads_in(&self.definitions[&id].values) {
            let Op::Call(source) = self.exprs.op(read) else { unreachable!("an algorithm reads by calls") };
            let dims: Vec<Interval> =
                self.exprs.args(read).iter().map(|&arg| intervals.of(&mut self.exprs, arg)).collect();
            if let Some(d) = dims.iter().position(|&dim| is_unbounded(&self.exprs, dim)) {
                self.report_unbounded(id, source, d);
            }
            needs.add(&mut self.exprs, source, Region { dims, used: region.used });
        }
    }

    fn report_unbounded(&mut self, id: StageId, source: Source, dimension: usize) {
        let read = match source {
            Source::Input(input) => format!("input `{}`", self.program.input(input).name),
            Source::Stage(stage, _) => format!("stage `{}`", self.program.stage(stage).name),
        };
        let (stage, dimension) = (self.program.stage(id), dimension_name(dimension));
        let cause = format!("stage `{}` reads {read} at an unbounded {dimension}", stage.name);
        // Its producers' reads would all be unbounded in turn.
        if self.mistakes.is_empty() {
            self.mistakes.push(Diagnostic::new(
                stage.location,
                cause,
                "`clamp` the coordinate, or use a boundary condition",
            ));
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
