//! Directives for a GPU: a kernel for each group, with a patch of points for each thread.

use super::Writer;
use super::calls::Loops;
use crate::auto::blocks::sizes::{FEW_THREADS, Sizes, UNROLLED_TURNS};
use crate::auto::blocks::{Blocks, Level, Member, Part};
use crate::auto::choices::Knob;
use crate::auto::group::Group;
use crate::auto::shape;
use crate::ir::{Arg, DefinitionRef, LoopRef, Map, Method, Source, StageRef, Tail};

const USUAL_BLOCK: [i64; 2] = [32, 4];

/// The innermost loops over a kernel's blocks and over its threads.
#[derive(Clone, Copy)]
pub(super) struct Kernel {
    block: LoopRef,
    pub thread: LoopRef,
}

/// A definition's loops, once each has been cut into patches.
struct Patches {
    /// Those within a patch, each with its position and extent.
    within: Vec<(LoopRef, usize, i64)>,
    /// By position, those over the patches, and over the domain.
    around: Vec<LoopRef>,
}

impl Writer<'_, '_, Blocks> {
    pub fn write_kernels(&mut self) {
        for group in &self.placed.groups {
            let root = &group.members[0];
            self.declare(root);
            let best = group.best(self.model);
            if best.is_some_and(|(tiling, _)| !tiling.has_room_for_steps(&group.members)) {
                for member in &group.members {
                    let reductions = member.work.vars().iter().filter_map(|var| var.reduction);
                    self.rolled.extend(reductions.chain([member.definition.stage]));
                }
            }
            match best.filter(|_| self.can_schedule(root)) {
                Some(_) if root.work.shape.shares_domain => self.share_domain(root),
                Some((tiling, _)) => self.write_kernel(group, tiling),
                None if let Some(sweep) =
                    root.work.shape.sweep.as_ref().filter(|_| self.placed.instances[root.instance].is_at_root) =>
                {
                    self.write_sweep(root, sweep)
                }
                None => {}
            }
        }
        // What is left has no loop to share out.
        for member in self.placed.groups.iter().flat_map(|group| &group.members) {
            if self.single_threaded.remove(&member.instance) {
                self.calls.add(Method::GpuSingleThread, [Arg::Stage(StageRef::Algorithm(member.definition.stage))]);
            }
        }
        for (&reduction, steps) in self.model.unrolled_taps.iter().filter(|each| {
            !self.rolled.contains(each.0) && !self.stages.values().any(|&it| it == StageRef::Algorithm(*each.0))
        }) {
            let update = DefinitionRef::Of(StageRef::Algorithm(reduction), 1);
            for (at, &count) in steps.iter().enumerate().filter(|each| *each.1 > 1) {
                self.calls.by(Method::Unroll, LoopRef::Of(update, at), count);
            }
        }
    }

    fn write_kernel(&mut self, group: &Group<Blocks>, tiling: &Blocks) {
        let root = &group.members[0];
        let Some(kernel) = self.write_root(root, &tiling.sizes) else {
            // There is no loop to compute the others at. One that cannot be inlined would be left to the host.
            let is_stored = |member: &&Member| self.model.stages[&member.definition.stage].inlined.is_none();
            let stored = group.members[1..].iter().filter(is_stored);
            self.single_threaded.extend(stored.chain([root]).map(|member| member.instance));
            return;
        };
        let mut threads = Map::from_iter([(0, kernel.thread)]);
        for (index, (member, part)) in group.members.iter().zip(&tiling.parts).enumerate().skip(1) {
            // The steps are those of its update, which follows its first definition.
            let is_search = tiling.has_steps(index + usize::from(member.definition.index == 0));
            let level = match part.level {
                Level::Thread if !member.needs_storage(self.model) => continue,
                Level::Thread if !is_search => threads[&part.runs[0].owner],
                Level::Thread | Level::Block => kernel.block,
                Level::Step(search) => self.loops(&group.members[search]).at(0),
            };
            self.declare(member);
            if member.definition.index == 0 {
                let stage = self.stage(member.instance);
                self.calls.add(Method::ComputeAt, [Arg::Stage(stage), Arg::Loop(level)]);
            }
            match part.level {
                Level::Thread if is_search => self.write_search(member, root, &tiling.sizes),
                Level::Thread => self.write_private(member, part),
                Level::Block | Level::Step(_) => {
                    _ = threads.insert(index, self.write_shared(member, part, tiling.sizes.block))
                }
            }
        }
    }

    /// Cuts the free loops into patches of these sizes.
    fn cut_patches(&mut self, member: &Member, loops: &mut Loops, size: impl Fn(usize) -> i64) -> Patches {
        let (shape, count) = (&member.work.shape, member.loops.len());
        let mut patches = Patches { within: Vec::new(), around: (0..count).map(|at| loops.at(at)).collect() };
        for at in self.free_loops(member).into_iter().filter(|&at| size(at) > 1) {
            let (around, within) = self.calls.split(loops, patches.around[at], size(at));
            patches.within.push((within, at, size(at)));
            patches.around[at] = around;
        }
        // A patch is stored in the order of memory.
        let storage = self.model.storage[&Source::Stage(member.definition.stage, 0)];
        patches.within.sort_by_key(|each| {
            !(Some(each.1) == shape.channels && (storage.pixels.is_some() || storage.inside.is_some()))
        });
        patches
    }

    /// The row first, and the channels last.
    fn free_loops(&self, member: &Member) -> Vec<usize> {
        let shape = &member.work.shape;
        let is_ours = |&at: &usize| shape.is_free(at) && Some(at) != self.interleaved_loop(member);
        let mut free: Vec<usize> = (0..member.loops.len()).filter(is_ours).collect();
        free.sort_by_key(|&at| (Some(at) != shape.along, Some(at) != shape.row, Some(at) == shape.channels));
        free
    }

    fn steps_of(&self, member: &Member, loops: &Loops) -> Vec<LoopRef> {
        (0..member.loops.len()).filter(|&at| !member.work.shape.is_free(at)).map(|at| loops.at(at)).collect()
    }

    /// Writes out a patch, with wide loads and stores along the row if it is in memory, and the steps that go with it.
    fn unroll(&mut self, member: &Member, loops: &Loops, patches: &Patches, is_in_memory: bool) {
        let (shape, vars) = (&member.work.shape, member.work.vars());
        for &(within, at, size) in &patches.within {
            let is_wide = is_in_memory && Some(at) == shape.along && size % 2 == 0;
            self.calls.by(if is_wide { Method::Vectorize } else { Method::Unroll }, within, size);
        }
        let is_rolled = self.rolled.contains(&member.definition.stage);
        for at in (0..member.loops.len()).filter(|&at| !is_rolled && !shape.is_free(at) && vars[at].unrolled > 1.0) {
            self.calls.by(Method::Unroll, loops.at(at), vars[at].unrolled as i64);
        }
    }

    fn write_root(&mut self, root: &Member, sizes: &Sizes) -> Option<Kernel> {
        let (shape, mut loops) = (&root.work.shape, self.loops(root));
        for at in [shape.along, shape.row]
            .into_iter()
            .flatten()
            .filter(|&at| root.can_grow(self.model, at) && sizes.patch[at] > 1)
        {
            self.calls.add(
                Method::AlignBounds,
                [Arg::Loop(loops.at(at)), Arg::Number(sizes.patch[at] as u32), Arg::Number(0)],
            );
        }
        let patches = self.cut_patches(root, &mut loops, |at| sizes.patch[at]);
        // A block's number is never a constant, so a loop that has one patch stays inside.
        let is_one_patch = |&at: &usize| {
            self.model.is_bound(root.definition, at)
                && sizes.patch[at] == root.loops[at].extent()
                && Some(at) == shape.channels
        };
        let (whole, mut free): (Vec<usize>, Vec<usize>) = self.free_loops(root).into_iter().partition(is_one_patch);
        let whole = if free.is_empty() { std::mem::replace(&mut free, whole) } else { whole };
        let whole = whole.into_iter().map(|at| patches.around[at]);
        let inside =
            Vec::from_iter(patches.within.iter().map(|it| it.0).chain(self.steps_of(root, &loops)).chain(whole));
        let threads_along =
            |at: usize| shape.axes().iter().position(|&axis| axis == Some(at)).map_or(1, |axis| sizes.threads[axis]);
        let shared_out = Vec::from_iter(free.into_iter().map(|at| (patches.around[at], threads_along(at))));
        let kernel = self.launch(&mut loops, &inside, &shared_out, sizes.has_whole_rows);
        self.unroll(root, &loops, &patches, true);
        // An atomic update does not wait for the one before.
        let may_be_atomic = self.model.is_scatter(root.definition)
            && shape.factorable.is_some()
            && shape::has_atomics(self.model, root.definition);
        if may_be_atomic && self.model.picker.flips(Knob::Atomic, root.definition) {
            self.calls.add(Method::Atomic, [Arg::Update(loops.definition)]);
        }
        kernel
    }

    /// Makes threads and blocks of some loops, each with its threads in a block, and orders them around those `inside`.
    fn launch(
        &mut self,
        loops: &mut Loops,
        inside: &[LoopRef],
        shared_out: &[(LoopRef, i64)],
        has_whole_rows: bool,
    ) -> Option<Kernel> {
        let (mut threads, mut blocks) = (Vec::new(), Vec::new());
        for (axis, &(whole, count)) in shared_out.iter().enumerate() {
            let parts = (axis == 0 || count > 1).then(|| self.calls.split(loops, whole, count));
            blocks.push(parts.map_or(whole, |parts| parts.0));
            threads.extend(parts.map(|parts| parts.1));
        }
        self.calls.reorder(loops, &[inside, &threads, &blocks].concat());
        let &thread = threads.first()?;
        let block = self.write_blocks(&blocks[usize::from(has_whole_rows)..]);
        self.calls.on_all(Method::GpuThreads, threads);
        Some(Kernel { block, thread })
    }

    /// The loops are adjacent, and the innermost comes first. Gives that.
    pub(super) fn write_blocks(&mut self, loops: &[LoopRef]) -> LoopRef {
        let (own_axes, planes) = loops.split_at(loops.len().min(2));
        let planes = self.calls.fuse(planes);
        self.calls.on_all(Method::GpuBlocks, own_axes.iter().copied().chain(planes));
        loops[0]
    }

    /// A kernel with a thread for each iteration of loops with these extents. Says whether there was any.
    pub(super) fn spread(&mut self, loops: &mut Loops, inside: &[LoopRef], extents: &[(LoopRef, i64)]) -> bool {
        self.spread_over(loops, inside, extents).is_some()
    }

    pub(super) fn spread_over(
        &mut self,
        loops: &mut Loops,
        inside: &[LoopRef],
        extents: &[(LoopRef, i64)],
    ) -> Option<Kernel> {
        let is_few = extents.iter().map(|each| each.1 as f64).product::<f64>() < FEW_THREADS;
        let ([width, height], has_rows) = (USUAL_BLOCK, extents.get(1).is_some_and(|next| next.1 >= USUAL_BLOCK[1]));
        let mut room = if is_few { width } else { width * height }.min(self.model.device.block_threads);
        let share = |(axis, &(whole, extent)): (usize, &(LoopRef, i64))| {
            let most = [if has_rows { width.min(room) } else { room }, room, 1][axis.min(2)];
            let count = most.min((extent as u64).next_power_of_two() as i64);
            room /= count;
            (whole, count)
        };
        self.launch(loops, inside, &Vec::from_iter(extents.iter().enumerate().map(share)), false)
    }

    /// A stage that each thread computes for its own patch, in registers.
    fn write_private(&mut self, member: &Member, part: &Part) {
        let (mut loops, code) = (self.loops(member), &part.runs[0].code);
        let free = self.free_loops(member);
        let order = [free.iter().map(|&at| loops.at(at)).collect(), self.steps_of(member, &loops)].concat();
        self.calls.reorder(&mut loops, &order);
        let within = free.into_iter().map(|at| (loops.at(at), at, code[at].extent())).filter(|each| each.2 > 1);
        self.unroll(member, &loops, &Patches { within: within.collect(), around: Vec::new() }, false);
    }

    /// A sum whose domain lies outside the threads. Each has the patch that it has of the root, which keeps that in its registers.
    fn write_search(&mut self, member: &Member, root: &Member, sizes: &Sizes) {
        let mut loops = self.loops(member);
        let steps = self.steps_of(member, &loops);
        let patches = self.cut_patches(member, &mut loops, |at| sizes.patch[at - steps.len()]);
        let axes = root
            .work
            .shape
            .axes()
            .into_iter()
            .zip(sizes.threads)
            .filter_map(|(at, count)| Some((at? + steps.len(), count)));
        let threads = axes
            .enumerate()
            .filter(|(axis, each)| *axis == 0 || each.1 > 1)
            .filter_map(|(_, each)| patches.around.get(each.0).copied());
        let threads: Vec<LoopRef> = threads.collect();
        let others = patches.around.iter().copied().filter(|each| !threads.contains(each) && !steps.contains(each));
        let order = Vec::from_iter(
            patches.within.iter().map(|it| it.0).chain(others).chain(threads.clone()).chain(steps.clone()),
        );
        self.calls.reorder(&mut loops, &order);
        self.calls.on_all(Method::GpuThreads, threads);
        self.unroll(member, &loops, &patches, false);
    }

    /// A stage that the threads of a block compute in shared memory, in as many turns as it takes. Gives the innermost loop over them.
    fn write_shared(&mut self, member: &Member, part: &Part, block: [i64; 2]) -> LoopRef {
        let (shape, mut loops, code) = (&member.work.shape, self.loops(member), &part.runs[0].code);
        let mut patches = self.cut_patches(member, &mut loops, |at| code[at].extent());
        for &(_, at, size) in &patches.within {
            if member.can_grow(self.model, at) && shape.channels != Some(at) {
                self.calls.add(Method::Tail, [Arg::Loop(patches.around[at]), Arg::Tail(Tail::RoundUp)]);
            }
            if Some(at) == shape.along {
                self.calls.by(Method::AlignStorage, loops.at(at), size.min(4));
            }
        }
        let mut threads = Vec::new();
        for (at, count) in shape.axes().into_iter().zip(block).filter_map(|(at, count)| Some((at?, count))) {
            let needed = (part.covered()[at].extent() / code[at].extent()).min(count);
            let (turns, thread) =
                self.calls.split(&mut loops, patches.around[at], if shape.is_free(at) { needed } else { count });
            patches.around[at] = turns;
            threads.push(thread);
        }
        let (outside, steps): (Vec<usize>, Vec<usize>) = (0..code.len()).partition(|&at| shape.is_free(at));
        let of = |positions: Vec<usize>| positions.into_iter().map(|at| patches.around[at]);
        let order = Vec::from_iter(
            patches.within.iter().map(|it| it.0).chain(of(steps)).chain(threads.clone()).chain(of(outside)),
        );
        self.calls.reorder(&mut loops, &order);
        match shape.along.filter(|_| shape.sums_along_row()) {
            Some(along) => self.write_lanes(&loops, patches.around[along], &threads),
            None => _ = self.calls.on_all(Method::GpuThreads, threads.clone()),
        }
        self.unroll(member, &loops, &patches, member.definition.index == 0);
        threads[0]
    }

    /// The first of the `threads` are lanes, which each take `turns` at a sum and then combine their results.
    pub(super) fn write_lanes(&mut self, loops: &Loops, turns: LoopRef, threads: &[LoopRef]) {
        self.calls.add(Method::Atomic, [Arg::Update(loops.definition)]);
        self.calls.add(Method::GpuLanes, [Arg::Loop(threads[0])]);
        if threads.len() > 1 {
            self.calls.on_all(Method::GpuThreads, threads[1..].iter().copied());
        }
        self.calls.by(Method::Unroll, turns, UNROLLED_TURNS);
    }
}
