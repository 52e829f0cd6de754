//! Directives for a GPU: a kernel for each group, with a patch of points for each thread.
//!
//! A member without updates is left inlined, since the unrolled points of a patch share whatever they have in common.

use super::Writer;
use super::calls::Loops;
use crate::auto::choices::Knob;
use crate::auto::group::Member;
use crate::auto::model::Rule;
use crate::auto::region::Bounds;
use crate::ir::{Arg, LoopRef, Method, StageRef};

/// In each list, the first is the scheduler's own choice.
const BLOCK_THREADS: [i64; 4] = [128, 256, 64, 32];
const BLOCK_WIDTHS: [i64; 5] = [32, 16, 64, 8, 128];
/// The steps of a sum or a scan that are unrolled, so that their loads start together.
const UNROLLED_STEPS: [i64; 5] = [8, 16, 32, 4, 2];
const MIN_UNROLLED_LOOP: i64 = 8;
const MAX_UNROLLED_POINTS: i64 = 8;
/// A kernel with fewer threads than this has blocks of one warp, to reach every multiprocessor. Only the loads that a
/// thread starts together then hide their latency.
const FEW_THREADS: i64 = 16_384;
const FEW_BLOCK_THREADS: [i64; 3] = [32, 64, 128];
const FEW_THREADS_STEPS: [i64; 4] = [32, 16, 8, 64];

impl Writer<'_, '_> {
    pub(super) fn write_kernels(&mut self) {
        for group in &self.placed.groups {
            let root = &group.members[0];
            self.declare(root);
            let Some((tiling, ..)) = group.best(self.model).filter(|_| self.can_schedule(root)) else { continue };
            let thread = match group.members.iter().skip(1).any(|member| self.is_stored(member)) {
                false if self.share_domain(root) => continue,
                _ => self.write_kernel(root, &tiling.sizes),
            };
            for (member, part) in group.members.iter().zip(&tiling.parts).skip(1) {
                if let Some(thread) = thread.filter(|_| self.is_stored(member)) {
                    self.write_private(member, &part.task, thread);
                }
            }
        }
        // What is left has no loop to share out.
        for group in self.placed.groups.iter().filter(|group| !group.tilings.is_empty()) {
            let root = &group.members[0];
            if self.single_threaded.remove(&root.instance) {
                self.calls.add(Method::GpuSingleThread, [Arg::Stage(StageRef::Algorithm(root.definition.stage))]);
            }
        }
    }

    fn is_stored(&self, member: &Member) -> bool {
        let stage = &self.model.stages[&member.definition.stage];
        stage.bodies.len() > 1 || stage.rule != Rule::Free
    }

    /// Gives the innermost loop over threads.
    fn write_kernel(&mut self, root: &Member, sizes: &[i64]) -> Option<LoopRef> {
        let (shape, mut loops) = (&root.work.shape, self.loops(root));
        let is_ours = |at: &usize| Some(*at) != self.interleaved_loop(root);
        let (mut free, ordered): (Vec<usize>, Vec<usize>) =
            (0..sizes.len()).filter(is_ours).partition(|&at| shape.is_free(at));
        free.sort_by_key(|&at| (Some(at) != shape.along, Some(at) != shape.row, Some(at) == shape.channels));

        let (mut patch, mut shared_out) = (Vec::new(), Vec::new());
        for &at in &free {
            let whole = loops.at(at);
            let (patches, within) = self.calls.cut(&mut loops, whole, sizes[at]);
            patch.extend(within.map(|within| (within, at)));
            shared_out.push((patches, (root.loops[at].extent() as u64).div_ceil(sizes[at] as u64) as i64));
        }
        let steps = ordered.iter().map(|&at| loops.at(at));
        let inside: Vec<LoopRef> = patch.iter().map(|it| it.0).chain(steps).collect();
        let thread = self.spread(root, &mut loops, &inside, &shared_out);
        for (within, at) in patch {
            let method =
                if Some(at) == shape.along && root.definition.index == 0 { Method::Vectorize } else { Method::Unroll };
            self.calls.by(method, within, sizes[at]);
        }
        self.unroll_steps(root, &loops, if are_few(&shared_out) { &FEW_THREADS_STEPS } else { &UNROLLED_STEPS });
        self.single_threaded.extend(thread.is_none().then_some(root.instance));
        thread
    }

    /// Makes threads and blocks of loops with these extents, and orders them around those `inside`.
    pub(super) fn spread(
        &mut self,
        root: &Member,
        loops: &mut Loops,
        inside: &[LoopRef],
        shared_out: &[(LoopRef, i64)],
    ) -> Option<LoopRef> {
        let (picker, mut threads, mut blocks) = (&self.model.picker, Vec::new(), Vec::new());
        let sizes = if are_few(shared_out) { &FEW_BLOCK_THREADS[..] } else { &BLOCK_THREADS };
        let mut room = picker.pick(Knob::BlockThreads, root.definition, sizes);
        let width = picker.pick(Knob::BlockWidth, root.definition, &BLOCK_WIDTHS).min(room);
        for (axis, &(whole, extent)) in shared_out.iter().enumerate() {
            let has_rows = axis == 0 && shared_out.get(1).is_some_and(|next| next.1 >= room / width);
            let size = (extent as u64).next_power_of_two().min(if has_rows { width } else { room } as u64) as i64;
            if axis == 0 || axis == 1 && size > 1 {
                let (block, thread) = self.calls.split(loops, whole, size);
                blocks.push(block);
                threads.push(thread);
                room /= size;
            } else {
                blocks.push(whole);
            }
        }
        self.calls.reorder(loops, &[inside, &threads, &blocks].concat());
        let &thread = threads.first()?;
        let planes = blocks.split_off(blocks.len().min(2));
        blocks.extend(self.calls.fuse(&planes));
        self.calls.on_all(Method::GpuBlocks, blocks);
        self.calls.on_all(Method::GpuThreads, threads);
        Some(thread)
    }

    fn unroll_steps(&mut self, member: &Member, loops: &Loops, counts: &[i64]) {
        let first = (0..member.loops.len()).find(|&at| !member.work.shape.is_free(at));
        let is_small = member.work.size() < 100 && member.work.taps() == 0;
        if let Some(at) = first.filter(|&at| is_small && member.loops[at].extent() >= MIN_UNROLLED_LOOP) {
            let steps = self.model.picker.pick(Knob::UnrolledSteps, member.definition, counts);
            self.calls.by(Method::Unroll, loops.at(at), steps.min(member.loops[at].extent()));
        }
    }

    /// A stage that each thread computes for its own patch, in registers.
    fn write_private(&mut self, member: &Member, covered: &[Bounds], thread: LoopRef) {
        let (shape, mut loops) = (&member.work.shape, self.loops(member));
        if member.definition.index == 0 {
            let stage = self.stage(member.instance);
            self.calls.add(Method::ComputeAt, [Arg::Stage(stage), Arg::Loop(thread)]);
        }
        let (free, ordered): (Vec<usize>, Vec<usize>) = (0..covered.len()).partition(|&at| shape.is_free(at));
        let order = Vec::from_iter(free.iter().chain(&ordered).map(|&at| loops.at(at)));
        self.calls.reorder(&mut loops, &order);
        for at in free.into_iter().filter(|&at| (2..=MAX_UNROLLED_POINTS).contains(&covered[at].extent())) {
            self.calls.by(Method::Unroll, loops.at(at), covered[at].extent());
        }
        self.unroll_steps(member, &loops, &UNROLLED_STEPS);
    }
}

fn are_few(shared_out: &[(LoopRef, i64)]) -> bool {
    shared_out.iter().fold(1, |threads: i64, each| threads.saturating_mul(each.1)) < FEW_THREADS
}
