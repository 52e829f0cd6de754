//! Directives for a GPU: a kernel for each group, with a patch of points for each thread.
//!
//! A member without updates is left inlined, since the unrolled points of a patch share whatever they have in common.

use super::Writer;
use super::calls::Loops;
use crate::auto::choices::Knob;
use crate::auto::group::Member;
use crate::auto::model::Rule;
use crate::auto::region::{self, Bounds};
use crate::ir::{Arg, DefinitionRef, LoopRef, Method, StageRef};

/// In each list, the first is the scheduler's own choice.
const BLOCK_THREADS: [i64; 4] = [128, 256, 64, 32];
const BLOCK_WIDTHS: [i64; 5] = [32, 16, 64, 8, 128];
/// The steps of a sum or a scan that are unrolled, so that their loads start together.
const UNROLLED_STEPS: [i64; 5] = [8, 16, 32, 4, 2];
const MAX_UNROLLED_POINTS: i64 = 8;
/// A reduction with fewer points than this, and more steps for each, shares its domain among threads.
const FEW_POINTS: f64 = 1024.0;
/// The steps that each thread then takes, and the most parts that `rfactor` makes.
const SHARED_STEPS: [i64; 4] = [16, 64, 4, 256];
const MAX_PARTS: i64 = 1024;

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
        self.unroll_steps(root, &loops);
        self.single_threaded.extend(thread.is_none().then_some(root.instance));
        thread
    }

    /// Makes threads and blocks of loops with these extents, and orders them around those `inside`.
    fn spread(
        &mut self,
        root: &Member,
        loops: &mut Loops,
        inside: &[LoopRef],
        shared_out: &[(LoopRef, i64)],
    ) -> Option<LoopRef> {
        let (picker, mut threads, mut blocks) = (&self.model.picker, Vec::new(), Vec::new());
        let mut room = picker.pick(Knob::BlockThreads, root.definition, &BLOCK_THREADS);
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

    fn unroll_steps(&mut self, member: &Member, loops: &Loops) {
        let first = (0..member.loops.len()).find(|&at| !member.work.shape.is_free(at));
        let is_small = member.work.size() < 100 && member.work.taps() == 0;
        if let Some(at) = first.filter(|&at| is_small && member.loops[at].extent() >= 4 * UNROLLED_STEPS[0]) {
            let steps = self.model.picker.pick(Knob::UnrolledSteps, member.definition, &UNROLLED_STEPS);
            self.calls.by(Method::Unroll, loops.at(at), steps);
        }
    }

    /// A stage that each thread computes for its own patch, in registers.
    fn write_private(&mut self, member: &Member, covered: &[Bounds], thread: LoopRef) {
        let (shape, loops) = (&member.work.shape, self.loops(member));
        if member.definition.index == 0 {
            let stage = self.stage(member.instance);
            self.calls.add(Method::ComputeAt, [Arg::Stage(stage), Arg::Loop(thread)]);
        }
        let (free, ordered): (Vec<usize>, Vec<usize>) = (0..covered.len()).partition(|&at| shape.is_free(at));
        self.calls.reorder(&loops, &Vec::from_iter(free.iter().chain(&ordered).map(|&at| loops.at(at))));
        for at in free.into_iter().filter(|&at| (2..=MAX_UNROLLED_POINTS).contains(&covered[at].extent())) {
            self.calls.by(Method::Unroll, loops.at(at), covered[at].extent());
        }
        self.unroll_steps(member, &loops);
    }

    /// Has threads share the domain of a reduction that has few points, and says whether it did.
    fn share_domain(&mut self, root: &Member) -> bool {
        let (shape, stage) = (&root.work.shape, &self.model.stages[&root.definition.stage]);
        let (free, ordered): (Vec<usize>, Vec<usize>) = (0..root.loops.len()).partition(|&at| shape.is_free(at));
        let count = |loops: &[usize]| loops.iter().map(|&at| root.loops[at].extent() as f64).product::<f64>();
        let Some(last) = shape.factorable.filter(|_| count(&free) < FEW_POINTS && count(&ordered) > FEW_POINTS) else {
            return false;
        };
        let mut loops = self.loops(root);
        let with_extent = |loops: &Loops, at: usize| (loops.at(at), root.loops[at].extent());
        if self.model.program.element_types(root.definition.stage).iter().all(|ty| ty.bits() == 32) {
            self.calls.add(Method::Atomic, [Arg::Update(loops.definition)]);
            let mut shared_out: Vec<_> = ordered.iter().chain(&free).map(|&at| with_extent(&loops, at)).collect();
            let (whole, extent) = shared_out[ordered.len() - 1];
            let count = self.model.picker.pick(Knob::UnrolledSteps, root.definition, &SHARED_STEPS);
            let (parts, steps) = self.calls.split(&mut loops, whole, count);
            shared_out[ordered.len() - 1] = (parts, (extent / count).max(1));
            self.spread(root, &mut loops, &[steps], &shared_out);
            return true;
        }
        if region::points(&stage.region) > FEW_POINTS {
            return false;
        }
        let size = (root.loops[last].extent() / MAX_PARTS).max(1);
        let mut made = self.calls.factor(loops, last, size, stage.region.len());
        let parts = root.loops[last].extent() / size;
        let inside: Vec<LoopRef> = (0..root.loops.len()).map(|at| made.partial.at(at)).collect();
        self.spread(root, &mut made.partial, &inside, &[(made.parts, parts)]);
        let mut start = Loops::new(DefinitionRef::Of(made.stage, 0), stage.region.len() + 1);
        let (points, last) =
            (Vec::from_iter((0..stage.region.len()).map(|d| start.at(d))), start.at(stage.region.len()));
        self.spread(root, &mut start, &points, &[(last, parts)]);
        let merged: Vec<_> =
            stage.region.iter().enumerate().map(|(d, dim)| (made.merge.at(d + 1), dim.extent())).collect();
        let over_parts = made.merge.at(0);
        if self.spread(root, &mut made.merge, &[over_parts], &merged).is_none() {
            self.single_threaded.insert(root.instance);
        }
        true
    }
}
