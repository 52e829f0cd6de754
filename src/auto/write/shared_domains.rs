//! Directives for a reduction with too few points to fill a GPU, whose threads therefore share its domain.

use super::Writer;
use super::calls::Loops;
use crate::auto::blocks::sizes::{self, MAX_ROW_THREADS, MIN_SHARED_STEPS, UNROLLED_TURNS, WARP};
use crate::auto::blocks::{Blocks, Member};
use crate::auto::choices::Knob;
use crate::auto::{region, shape};
use crate::ir::{Arg, DefinitionRef, LoopRef, Method, StageRef};

// In each list, the first is the scheduler's own choice.

/// The threads among which a sum is shared, and those of a block that sums down columns.
const SUM_THREADS: [f64; 4] = [262_144.0, 65_536.0, 1e6, 16_384.0];
const COLUMN_THREADS: i64 = 128;
/// Atomic updates of one point run one after another.
const MAX_UPDATES: f64 = 2048.0;
/// The steps that each thread of a scatter takes.
const SCATTERED_STEPS: [i64; 4] = [64, 16, 4, 256];
/// Where each thread has a partial result: the columns or the strips, and all their points.
const MAX_PARTS: i64 = 256;
const MAX_PARTIAL_POINTS: i64 = 1 << 20;
const MERGED_STEPS: i64 = 32;
/// The blocks that each count a strip of a domain, and the steps in one.
const STRIPS: [i64; 4] = [512, 256, 1024, 128];
const MIN_STRIP_STEPS: i64 = 2048;
/// The most that a block counts in shared memory and in device memory, and the steps for each bin that repay either.
const MAX_SHARED_BYTES: f64 = 16_384.0;
const MAX_PRIVATE_BINS: f64 = 16_384.0;
const STEPS_A_SHARED_BIN: f64 = 8.0;
const STEPS_A_PRIVATE_BIN: f64 = 64.0;

impl Writer<'_, '_, Blocks> {
    pub(super) fn share_domain(&mut self, root: &Member) {
        let (model, shape, id) = (self.model, &root.work.shape, root.definition);
        let (mut free, ordered): (Vec<usize>, Vec<usize>) = (0..root.loops.len()).partition(|&at| shape.is_free(at));
        free.sort_by_key(|&at| Some(at) != shape.along);
        let steps: f64 = ordered.iter().map(|&at| root.loops[at].extent() as f64).product();
        let points = region::points(&model.stages[&id.stage].region);
        match () {
            () if !shape::has_atomics(model, id) && shape.is_sum && points >= shape::FEW_POINTS => {
                self.reduce_rows_by_threads(root, &ordered, &free)
            }
            () if !shape::has_atomics(model, id) => self.reduce_by_threads(root, &ordered),
            () if shape.is_sum => self.sum_by_lanes(root, &ordered, &free),
            () if model.is_scatter(id) && self.has_bins_to_share(root, steps) => {
                self.count_by_blocks(root, &ordered, true)
            }
            () if model.is_scatter(id) && points <= MAX_PRIVATE_BINS && STEPS_A_PRIVATE_BIN * points < steps => {
                self.count_by_blocks(root, &ordered, false)
            }
            () => self.combine_atomically(root, &ordered, &free),
        }
    }

    /// Lanes sum in their registers, and then make one atomic update between them. Down columns, each is by itself.
    fn sum_by_lanes(&mut self, root: &Member, ordered: &[usize], free: &[usize]) {
        let (model, mut loops, extent) = (self.model, self.loops(root), |at: usize| root.loops[at].extent());
        let [lanes, rows] = match root.work.shape.sums_along_row() {
            true => sizes::block_for_rows(model, extent(ordered[0])),
            false => [1, COLUMN_THREADS.min(model.device.block_threads)],
        };
        let mut steps = Vec::from_iter(ordered.iter().map(|&at| (loops.at(at), extent(at))));
        let (turns, lane) = self.calls.split(&mut loops, steps[0].0, lanes);
        steps[0] = (turns, (steps[0].1 / lanes).max(1));

        let (mut threads, mut blocks) = (vec![lane], Vec::from_iter(free.iter().map(|&at| loops.at(at))));
        if let Some(&first) = free.first().filter(|_| rows > 1) {
            let (outer, inner) = self.calls.split(&mut loops, blocks[0], rows.min(extent(first)));
            blocks[0] = outer;
            threads.push(inner);
        }
        let busy = lanes as f64 * free.iter().map(|&at| extent(at) as f64).product::<f64>();
        let parts = (model.picker.pick(Knob::Parts, root.definition, &SUM_THREADS) / busy)
            .min(steps.iter().map(|each| each.1 as f64).product::<f64>() / MIN_SHARED_STEPS)
            .min(MAX_UPDATES / (lanes as f64 / WARP as f64).ceil());
        if let Some((last, count)) = steps.last_mut().filter(|_| parts >= 2.0 || blocks.is_empty()) {
            let size = ((*count as f64 / parts.max(1.0)).ceil() as u64).next_power_of_two();
            let (outer, inner) = self.calls.split(&mut loops, *last, size as i64);
            *last = inner;
            blocks.insert(blocks.len().min(1), outer);
        }
        let order = Vec::from_iter(steps.iter().map(|each| each.0).chain(threads.clone()).chain(blocks.clone()));
        self.calls.reorder(&mut loops, &order);
        self.write_blocks(&blocks);
        self.write_lanes(&loops, steps[0].0, &threads);
    }

    fn combine_atomically(&mut self, root: &Member, ordered: &[usize], free: &[usize]) {
        let mut loops = self.loops(root);
        self.calls.add(Method::Atomic, [Arg::Update(loops.definition)]);
        let with_extent = |&at: &usize| (loops.at(at), root.loops[at].extent());
        let mut shared_out: Vec<_> = ordered.iter().chain(free).map(with_extent).collect();
        let (whole, extent) = shared_out[ordered.len() - 1];
        let count = self.model.picker.pick(Knob::UnrolledSteps, root.definition, &SCATTERED_STEPS);
        let (parts, steps) = self.calls.split(&mut loops, whole, count);
        shared_out[ordered.len() - 1] = (parts, (extent / count).max(1));
        self.spread(&mut loops, &[steps], &shared_out);
    }

    /// With no atomic operations, each thread reduces a strip of a column. The strips are then merged, and last the columns.
    fn reduce_by_threads(&mut self, root: &Member, ordered: &[usize]) {
        let (mut loops, count, last) = (self.loops(root), root.loops.len(), ordered[ordered.len() - 1]);
        let mut extents = self.extents_of_stage(root);
        let side = extents.iter().fold(MAX_PARTIAL_POINTS, |room, extent| room / extent).isqrt().clamp(1, MAX_PARTS);
        let (first, rows) = (loops.at(ordered[0]), loops.at(last));
        let (turns, column) = self.calls.split(&mut loops, first, side);
        let (rows, height) = if ordered.len() > 1 {
            (rows, root.loops[last].extent())
        } else {
            (turns, root.loops[last].extent() / side)
        };
        let (strip, _) = self.calls.split(&mut loops, rows, (height / side).max(1));

        let mut strips = self.calls.factor_by(&[column, strip], count, extents.len());
        let inside: Vec<LoopRef> = (0..count).map(|at| strips.partial.at(at)).collect();
        let threads = [(strips.parts, side), (strips.partial.at(count + 1), side)];
        self.spread(&mut strips.partial, &inside, &threads);
        self.calls.by(Method::Unroll, inside[0], UNROLLED_TURNS);
        extents.push(side);
        self.clear_at_root(strips.stage, &[&extents[..], &[side]].concat());

        let rank = extents.len() - 1;
        let mut columns = self.calls.factor_by(&[strips.merge.at(0)], 1 + rank, rank);
        self.clear_at_root(columns.stage, &extents);
        self.merge_by_points(&mut columns.partial, &extents);
        if !self.merge_by_points(&mut columns.merge, &extents[..rank]) {
            self.single_threaded.insert(root.instance);
        }
    }

    /// The same where there are points enough that a warp for each fills the GPU.
    fn reduce_rows_by_threads(&mut self, root: &Member, ordered: &[usize], free: &[usize]) {
        let (mut loops, extents) = (self.loops(root), self.extents_of_stage(root));
        let (first, count) = (loops.at(ordered[0]), root.loops.len());
        let (_, column) = self.calls.split(&mut loops, first, WARP);
        let mut columns = self.calls.factor_by(&[column], count, extents.len());
        let steps = Vec::from_iter(ordered.iter().map(|&at| columns.partial.at(at)));
        let rows = free.iter().map(|&at| (columns.partial.at(at), root.loops[at].extent()));
        let threads = Vec::from_iter([(columns.parts, WARP)].into_iter().chain(rows));
        self.spread(&mut columns.partial, &steps, &threads);
        self.calls.by(Method::Unroll, steps[0], 2 * UNROLLED_TURNS);
        self.clear_at_root(columns.stage, &[&extents[..], &[WARP]].concat());
        self.merge_by_points(&mut columns.merge, &extents);
    }

    fn extents_of_stage(&self, root: &Member) -> Vec<i64> {
        self.model.stages[&root.definition.stage].region.iter().map(|dim| dim.extent()).collect()
    }

    /// For partial results in device memory.
    pub(super) fn clear_at_root(&mut self, stage: StageRef, extents: &[i64]) {
        self.calls.add(Method::ComputeRoot, [Arg::Stage(stage)]);
        let mut start = Loops::new(DefinitionRef::Of(stage, 0), extents.len());
        let cleared = Vec::from_iter(extents.iter().enumerate().map(|(d, &extent)| (start.at(d), extent)));
        self.spread(&mut start, &[], &cleared);
    }

    /// A thread merges the parts of each point. `merge` has the loop over those first. Says whether there is any point.
    fn merge_by_points(&mut self, merge: &mut Loops, extents: &[i64]) -> bool {
        let (parts, points) =
            (merge.at(0), Vec::from_iter(extents.iter().enumerate().map(|(d, &extent)| (merge.at(d + 1), extent))));
        let has_threads = self.spread(merge, &[parts], &points);
        self.calls.by(Method::Unroll, parts, MERGED_STEPS);
        has_threads
    }

    /// Whether the bins of one histogram are few, and the same in every call, as shared memory needs.
    fn has_bins_to_share(&self, root: &Member, steps: f64) -> bool {
        let (model, id) = (self.model, root.definition.stage);
        let (stage, any) = (&model.stages[&id], model.regions_in_any_call());
        let dims = || (0..stage.region.len()).filter(|&d| !model.program.pure_dims(root.definition).contains(&d));
        let bins: f64 = dims().map(|d| stage.region[d].extent() as f64).product();
        dims().all(|d| any.get(&id).is_some_and(|any| any[d] == stage.region[d]))
            && stage.point_bytes * bins <= MAX_SHARED_BYTES.min(model.device.shared_bytes)
            && STEPS_A_SHARED_BIN * bins < steps
    }

    /// Each block has a histogram of its own for a strip of the domain, so that few threads contend for a bin.
    fn count_by_blocks(&mut self, root: &Member, ordered: &[usize], is_shared: bool) {
        let (model, id, loops) = (self.model, root.definition, self.loops(root));
        let (first, last, extents) = (ordered[0], ordered[ordered.len() - 1], self.extents_of_stage(root));
        let (extent, pure) = (root.loops[last].extent(), model.program.pure_dims(id));
        let step =
            ordered[..ordered.len() - 1].iter().fold(1, |all: i64, &at| all.saturating_mul(root.loops[at].extent()));
        let histograms = pure.iter().filter(|_| is_shared).map(|&d| extents[d]).fold(1, i64::saturating_mul);
        let strips = (model.picker.pick(Knob::Parts, id, &STRIPS) / histograms).max(1);
        let size = ((extent + strips - 1) / strips).max(MIN_STRIP_STEPS / step).max(1);
        let mut made = self.calls.factor(loops, last, size, extents.len());
        self.calls.add(Method::Atomic, [Arg::Update(made.partial.definition)]);
        let threads =
            (root.loops[first].extent() as u64).next_power_of_two().clamp(WARP as u64, MAX_ROW_THREADS as u64) as i64;
        let threads = threads.min(model.device.block_threads);
        let others = Vec::from_iter((1..root.loops.len()).map(|at| made.partial.at(at)));
        let counted = made.partial.at(first);
        let turns = self.take_turns(&mut made.partial, counted, &others, threads);
        let is_long = root.loops[first].extent() >= UNROLLED_TURNS * threads || ordered.len() == 1;
        self.calls.by(Method::Unroll, if is_long { turns } else { others[0] }, UNROLLED_TURNS);
        if !is_shared {
            self.calls.on_all(Method::GpuBlocks, [made.parts]);
            self.clear_at_root(made.stage, &[&extents[..], &[extent / size]].concat());
            self.merge_by_points(&mut made.merge, &extents);
            return;
        }

        let (bins, mut start): (Vec<usize>, _) = (
            (0..extents.len()).filter(|d| !pure.contains(d)).collect(),
            Loops::new(DefinitionRef::Of(made.stage, 0), extents.len() + 1),
        );
        let merged = Vec::from_iter(bins.iter().map(|&d| made.merge.at(d + 1)));
        let blocks = Vec::from_iter([0].into_iter().chain(pure.iter().map(|&d| d + 1)).map(|at| made.merge.at(at)));
        self.calls.add(Method::Atomic, [Arg::Update(made.merge.definition)]);
        self.calls.reorder(&mut made.merge, &[&merged[..], &blocks].concat());
        self.take_turns(&mut made.merge, merged[0], &merged[1..], threads);
        let block = self.write_blocks(&blocks);
        self.calls.add(Method::ComputeAt, [Arg::Stage(made.stage), Arg::Loop(block)]);
        let cleared = Vec::from_iter(bins.iter().map(|&d| start.at(d)));
        self.take_turns(&mut start, cleared[0], &cleared[1..], threads);
    }

    /// Has a block's threads share `whole`, and each run the `others`. Gives the loop over the turns.
    fn take_turns(&mut self, loops: &mut Loops, whole: LoopRef, others: &[LoopRef], threads: i64) -> LoopRef {
        let (turns, threads) = self.calls.split(loops, whole, threads);
        self.calls.reorder(loops, &[&[turns], others, &[threads]].concat());
        self.calls.on_all(Method::GpuThreads, [threads]);
        turns
    }
}
