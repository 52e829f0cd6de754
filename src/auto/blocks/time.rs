//! The time of a kernel. It is bound by its instructions, by the first-level cache, by memory, and by how long one thread
//! takes. Those overlap, so the greatest counts most.

use smallvec::SmallVec;

use super::accesses::{Reach, Traffic, WARP};
use super::sizes::{MIN_SHARED_STEPS, UNROLLED_TURNS};
use super::{Blocks, Level, Member, Part, Run};
use crate::auto::model::Model;
use crate::auto::region;
use crate::ir::Source;

/// The operations that a thread's unrolled code may have.
const MAX_THREAD_OPERATIONS: f64 = 4000.0;
/// How many times as long code is taken to be if it has a `require`, with its branches.
const CHECK_LENGTH: f64 = 20.0;
/// How many times dearer a boundary condition is if it mirrors or repeats the image, which takes a division.
const WRAPPING: f64 = 4.0;
/// How often lowering may copy a nest of loops for its edges.
const EDGE_COPIES: f64 = 8.0;
/// What a thread that holds far too many values slows down by.
const SPILLS: f64 = 4.0;
/// The bytes of all the device's registers, and those that any thread takes.
const REGISTER_BYTES: f64 = 3.4e7;
const LEAST_THREAD_BYTES: f64 = 128.0;

/// Of an average thread.
#[derive(Default)]
struct Thread {
    instructions: f64,
    /// The instructions that it waits for at barriers, where other warps have more to do.
    idle: f64,
    /// The further ones of a thread at an edge, which may be the last to finish.
    at_edge: f64,
    lines: f64,
    /// The steps that each wait for their loads.
    waits: f64,
    /// The length of its code.
    operations: f64,
    held_bytes: f64,
}

pub fn of_kernel(model: &Model, blocks: &Blocks, members: &[&Member]) -> f64 {
    let (costs, root, mut thread) = (&model.device.costs, members[0], Thread::default());
    if model.is_left_unwritten(root.definition) {
        return blocks.count;
    }
    let level_of = |source: Source| {
        let index = members.iter().position(|member| member.source() == source.whole())?;
        (index > 0).then(|| blocks.parts[index].level)
    };
    // For each buffer in device memory, the bytes that a block touches.
    let mut fetched: SmallVec<[(Source, f64); 8]> = SmallVec::new();
    for (index, (member, part)) in members.iter().zip(&blocks.parts).enumerate() {
        let in_memory = member.facts.reaches.iter().filter(|reach| level_of(reach.source) != Some(Level::Thread));
        for run in &part.runs {
            let before = thread.instructions;
            thread.compute(model, member, part, run, index == 0);
            in_memory
                .clone()
                .for_each(|reach| thread.access(model, member, run, reach, level_of(reach.source).is_some()));
            let own = thread.instructions - before;
            thread.idle += own * (run.times.ceil() / run.times - 1.0);
            thread.meet_edges(model, member, run, own);
        }
        for reach in in_memory.filter(|reach| level_of(reach.source).is_none()) {
            let whole = |at: usize| part.block.get(at).map_or(member.work.vars()[at].extent, |dim| dim.extent() as f64);
            match fetched.iter_mut().find(|each| each.0 == reach.source) {
                Some(each) => each.1 = each.1.max(reach.bytes_over(whole)),
                None => fetched.push((reach.source, reach.bytes_over(whole))),
            }
        }
    }
    let (mut cached, mut streamed) = (0.0, 0.0);
    for (source, bytes) in fetched {
        let whole = model.storage[&source.whole()].points * f64::from(model.program.element_of(source).bytes());
        cached += bytes * blocks.count;
        streamed += model.device.streamed(whole.min(bytes * blocks.count));
    }
    let mut threads = blocks.count * (blocks.sizes.block[0] * blocks.sizes.block[1]) as f64;
    let mut launches = 1.0;
    if root.work.shape.shares_domain {
        let parts = (blocks.parts[0].runs[0].times / MIN_SHARED_STEPS).max(1.0);
        [&mut thread.instructions, &mut thread.lines, &mut thread.waits].into_iter().for_each(|each| *each /= parts);
        (threads, launches) = (threads * parts, 1.2);
    }

    let spilled = (1.0 - costs.gpu_registers / thread.held_bytes).max(0.0);
    // Long code overflows the cache of instructions, and takes the driver long to compile.
    let checks = if model.stages[&root.definition.stage].has_effects { CHECK_LENGTH } else { 1.0 };
    let length = (checks * thread.operations / MAX_THREAD_OPERATIONS).max(1.0);
    let instructions = (thread.instructions + costs.gpu_thread) * (1.0 + SPILLS * spilled) * length.powi(3);
    let partial = partial_warps(model, blocks, root);
    let slowest = if partial > 0.0 { costs.gpu_tail } else { 1.0 };
    let waves = (threads
        * (LEAST_THREAD_BYTES + (thread.held_bytes + costs.gpu_live * thread.operations).min(costs.gpu_registers))
        / REGISTER_BYTES)
        .max(1.0);
    let bounds = [
        instructions * threads * (1.0 + costs.gpu_tail * partial),
        costs.gpu_line * thread.lines * threads,
        (costs.gpu_cached_byte * cached).max(costs.gpu_streamed_byte * streamed),
        ((instructions + thread.idle) * costs.gpu_threads + costs.gpu_wait * thread.waits.max(1.0))
            * (waves - 1.0 + slowest)
            + thread.at_edge * costs.gpu_threads / 2.0,
    ];
    launches * costs.gpu_launch
        + bounds
            .iter()
            .map(|bound| bound.powf(1.0 + costs.gpu_overlap))
            .sum::<f64>()
            .powf(1.0 / (1.0 + costs.gpu_overlap))
}

/// The length of a member's unrolled code.
fn operations(member: &Member, run: &Run) -> f64 {
    let (work, points) = (&member.work, region::points(&run.code));
    let channels = work.shape.channels.map_or(1.0, |at| run.code[at].extent() as f64);
    // Each point would have loops of its own, which share nothing, and are copied for their edges.
    let loops = if work.rolled_steps() > 1.0 { (points / channels - 1.0) * MAX_THREAD_OPERATIONS } else { 0.0 };
    work.totals.unrolled_operations * points / channels.sqrt() + loops
}

impl Blocks {
    /// How far a domain is unrolled was settled before anything was inlined into it, or it into anything else.
    pub fn has_room_for_steps(&self, members: &[Member]) -> bool {
        let runs =
            members.iter().zip(&self.parts).flat_map(|(member, part)| part.runs.iter().map(move |run| (member, run)));
        let copies = |member: &Member| if member.work.rolled_steps() > 1.0 { EDGE_COPIES } else { 1.0 };
        runs.map(|(member, run)| copies(member) * operations(member, run)).sum::<f64>() <= 1.5 * MAX_THREAD_OPERATIONS
    }
}

/// The share of the warps in which a thread has only a part of its patch.
fn partial_warps(model: &Model, blocks: &Blocks, root: &Member) -> f64 {
    let (shape, run) = (&root.work.shape, &blocks.parts[0].runs[0]);
    let is_ragged = |&at: &usize| {
        shape.is_free(at) && root.loops[at].extent() % blocks.sizes.patch[at] != 0 && !root.can_grow(model, at)
    };
    let share = |at: usize| (run.warp[at].extent() as f64 / root.loops[at].extent() as f64).min(1.0);
    (0..root.loops.len()).filter(is_ragged).map(share).sum()
}

impl Thread {
    fn compute(&mut self, model: &Model, member: &Member, part: &Part, run: &Run, is_root: bool) {
        let (work, points) = (&member.work, region::points(&run.code));
        let loads: f64 = member.facts.reaches.iter().map(|reach| reach.counted).sum();
        let share = points * run.times / region::points(&member.loops);
        self.instructions += (member.cost_in(&run.code) - loads).max(0.0) * share;
        self.operations += operations(member, run);
        let taps = work.rolled_steps();
        // What is inlined waits along with its reader.
        let has_loops = is_root || part.level != Level::Thread || member.definition.index > 0;
        let together = if work.shape.sums_along_row() { UNROLLED_TURNS as f64 } else { 1.0 };
        let rounds = if has_loops && member.facts.reaches.len() > 1 { (run.times / together).ceil() } else { 0.0 };
        self.waits += rounds + run.times * (taps - 1.0) + if work.totals.gathers { run.times.min(1.0) } else { 0.0 };

        let stage = &model.stages[&member.definition.stage];
        if member.definition.index == usize::from(is_root) && (part.level == Level::Thread || is_root) {
            self.held_bytes += stage.point_bytes.max(4.0) * points;
        }
        if part.level != Level::Thread && !is_root {
            let exchanges = if work.shape.sums_along_row() { f64::from(WARP.ilog2()) } else { run.times.ceil() };
            self.instructions += model.device.costs.gpu_barrier * exchanges;
        }
    }

    /// A warp at the edge of an input runs its code a second time, with the boundary condition.
    fn meet_edges(&mut self, model: &Model, member: &Member, run: &Run, interior: f64) {
        let totals = member.work.totals;
        if totals.clamped > 0 && !member.work.shape.shares_domain {
            let clamps = region::points(&run.code) * run.times * totals.clamped as f64;
            let edge = interior + clamps * model.device.costs.gpu_edge * if totals.wraps { WRAPPING } else { 1.0 };
            let share = |at: usize| 2.0 * run.warp[at].extent() as f64 / member.loops[at].extent() as f64;
            self.instructions += edge * member.work.shape.axes().into_iter().flatten().map(share).sum::<f64>().min(1.0);
            self.at_edge += edge;
        }
    }

    fn access(&mut self, model: &Model, member: &Member, run: &Run, reach: &Reach, is_shared: bool) {
        let (vars, shape) = (member.work.vars(), &member.work.shape);
        let extent =
            |loops: &region::Region, at: usize| loops.get(at).map_or(vars[at].unrolled, |dim| dim.extent() as f64);
        let is_rolled = |at: usize| member.work.is_rolled(at);
        // As for the offsets of a search, in a stage that has a dimension for those.
        let is_offset = |at: usize| {
            shape.is_free(at) && shape.along != Some(at) && run.code[at].extent() < member.loops[at].extent().min(2)
        };
        let is_own_sum = reach.source.whole() == member.source() && member.definition.index > 0 && shape.is_sum;
        let Traffic { instructions, lines } = reach.traffic(
            |at| extent(&run.code, at),
            |at| extent(&run.warp, at),
            |at| is_rolled(at) && vars[at].unrolled % 4.0 != 0.0 || is_offset(at),
            is_shared,
        );
        let taps =
            (run.code.len()..vars.len()).filter(|&at| reach.uses(at)).map(|at| vars[at].extent / vars[at].unrolled);
        // Sums stay in registers until their last step.
        let times = if is_own_sum { 1.0 } else { run.times * taps.product::<f64>() };
        self.instructions += model.device.costs.gpu_access * instructions * times;
        self.instructions += model.device.costs.gpu_buffer * if run.search.is_some() { 1.0 } else { run.times };
        self.lines += lines * times;
        self.operations += instructions;
    }
}
