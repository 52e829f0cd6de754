//! Directives for a reduction with too few points to fill a GPU, whose threads therefore share its domain.

use std::ops::Range;

use super::Writer;
use super::calls::{Factored, Loops};
use crate::auto::choices::Knob;
use crate::auto::group::Member;
use crate::auto::region;
use crate::ir::{Arg, DefinitionRef, LoopRef, Method};

/// A reduction with fewer points than this, and more steps for each, shares its domain.
const FEW_POINTS: f64 = 1024.0;
/// The steps that each thread of a sum takes. In each list, the first is the scheduler's own choice.
const SHARED_STEPS: [i64; 4] = [64, 16, 4, 256];
/// The most parts that `rfactor` makes: for a thread each, and for a block each.
const MAX_PARTS: i64 = 1024;
const STRIPS: [i64; 4] = [512, 256, 1024, 128];
const STRIP_THREADS: i64 = 256;
const MIN_STRIP_STEPS: i64 = 2048;
const UNROLLED_STEPS: i64 = 4;
/// The bins that a block counts in shared memory, and in device memory.
const MAX_SHARED_BINS: f64 = 4096.0;
const MAX_PRIVATE_BINS: f64 = 16_384.0;

impl Writer<'_, '_> {
    /// Says whether the definition is such a reduction.
    pub(super) fn share_domain(&mut self, root: &Member) -> bool {
        let (model, shape, id) = (self.model, &root.work.shape, root.definition);
        let (free, ordered): (Vec<usize>, Vec<usize>) = (0..root.loops.len()).partition(|&at| shape.is_free(at));
        let count = |loops: &[usize]| loops.iter().map(|&at| root.loops[at].extent() as f64).product::<f64>();
        let Some(last) = shape.factorable.filter(|_| count(&free) < FEW_POINTS && count(&ordered) > FEW_POINTS) else {
            return false;
        };
        let points = region::points(&model.stages[&id.stage].region);
        let has_atomics = model.program.element_types(id.stage).iter().all(|ty| ty.bits() == 32);
        match () {
            () if has_atomics
                && model.is_scatter(id)
                && points <= MAX_PRIVATE_BINS
                && 64.0 * points < count(&ordered) =>
            {
                self.count_by_blocks(root, &ordered)
            }
            () if has_atomics => self.combine_atomically(root, &ordered, &free),
            () if points <= FEW_POINTS => self.reduce_by_threads(root, last),
            () => return false,
        }
        true
    }

    fn combine_atomically(&mut self, root: &Member, ordered: &[usize], free: &[usize]) {
        let mut loops = self.loops(root);
        self.calls.add(Method::Atomic, [Arg::Update(loops.definition)]);
        let with_extent = |&at: &usize| (loops.at(at), root.loops[at].extent());
        let mut shared_out: Vec<_> = ordered.iter().chain(free).map(with_extent).collect();
        let (whole, extent) = shared_out[ordered.len() - 1];
        let count = self.model.picker.pick(Knob::UnrolledSteps, root.definition, &SHARED_STEPS);
        let (parts, steps) = self.calls.split(&mut loops, whole, count);
        shared_out[ordered.len() - 1] = (parts, (extent / count).max(1));
        self.spread(root, &mut loops, &[steps], &shared_out);
    }

    /// Each thread reduces a part of the loop at `position`.
    fn reduce_by_threads(&mut self, root: &Member, position: usize) {
        let (loops, extent) = (self.loops(root), root.loops[position].extent());
        let (size, rank) = ((extent / MAX_PARTS).max(1), self.model.stages[&root.definition.stage].region.len());
        let mut made = self.calls.factor(loops, position, size, rank);
        let inside: Vec<LoopRef> = (0..root.loops.len()).map(|at| made.partial.at(at)).collect();
        self.spread(root, &mut made.partial, &inside, &[(made.parts, extent / size)]);
        self.merge_at_root(root, made, extent / size);
    }

    /// The partial results are in device memory, and a thread merges those of a point.
    fn merge_at_root(&mut self, root: &Member, mut made: Factored, parts: i64) {
        let extents = Vec::from_iter(self.model.stages[&root.definition.stage].region.iter().map(|dim| dim.extent()));
        self.calls.add(Method::ComputeRoot, [Arg::Stage(made.stage)]);
        let mut start = Loops::new(DefinitionRef::Of(made.stage, 0), extents.len() + 1);
        let cleared: Vec<_> =
            extents.iter().chain([&parts]).enumerate().map(|(d, &extent)| (start.at(d), extent)).collect();
        self.spread(root, &mut start, &[], &cleared);
        let merged: Vec<_> = extents.iter().enumerate().map(|(d, &extent)| (made.merge.at(d + 1), extent)).collect();
        let over_parts = made.merge.at(0);
        if self.spread(root, &mut made.merge, &[over_parts], &merged).is_none() {
            self.single_threaded.insert(root.instance);
        }
        self.calls.by(Method::Unroll, over_parts, 4 * UNROLLED_STEPS);
    }

    /// Each block has a histogram of its own for a strip of the domain, so that few threads contend for a bin.
    fn count_by_blocks(&mut self, root: &Member, ordered: &[usize]) {
        let (model, id, loops) = (self.model, root.definition, self.loops(root));
        let (first, last, region) = (ordered[0], ordered[ordered.len() - 1], &model.stages[&id.stage].region);
        let extent = root.loops[last].extent();
        let step: i64 =
            ordered[..ordered.len() - 1].iter().fold(1, |all, &at| all.saturating_mul(root.loops[at].extent()));
        let size = (extent / model.picker.pick(Knob::TileHeight, id, &STRIPS)).max(MIN_STRIP_STEPS / step).max(1);
        let mut made = self.calls.factor(loops, last, size, region.len());
        self.calls.add(Method::Atomic, [Arg::Update(made.partial.definition)]);
        let turns = self.take_turns(&mut made.partial, first, 0..root.loops.len());
        self.calls.by(Method::Unroll, turns, UNROLLED_STEPS);

        // Shared memory needs a size that holds in every call.
        if model.regions_in_any_call().get(&id.stage) != Some(region) || region::points(region) > MAX_SHARED_BINS {
            self.calls.on_all(Method::GpuBlocks, [made.parts]);
            return self.merge_at_root(root, made, extent / size);
        }
        let (strips, mut start) = (made.merge.at(0), Loops::new(DefinitionRef::Of(made.stage, 0), region.len() + 1));
        self.calls.add(Method::Atomic, [Arg::Update(made.merge.definition)]);
        let order = Vec::from_iter((1..=region.len()).map(|at| made.merge.at(at)).chain([strips]));
        self.calls.reorder(&mut made.merge, &order);
        self.take_turns(&mut made.merge, 1, 1..region.len() + 1);
        self.calls.on_all(Method::GpuBlocks, [strips]);
        self.calls.add(Method::ComputeAt, [Arg::Stage(made.stage), Arg::Loop(strips)]);
        self.take_turns(&mut start, 0, 0..region.len());
    }

    /// Has a block's threads share the loop at `position`, and each run the others of `all`. Gives the loop over the turns.
    fn take_turns(&mut self, loops: &mut Loops, position: usize, all: Range<usize>) -> LoopRef {
        let whole = loops.at(position);
        let (turns, threads) = self.calls.split(loops, whole, STRIP_THREADS);
        let others = all.filter(|&at| at != position).map(|at| loops.at(at));
        let order = Vec::from_iter([turns].into_iter().chain(others).chain([threads]));
        self.calls.reorder(loops, &order);
        self.calls.on_all(Method::GpuThreads, [threads]);
        turns
    }
}
