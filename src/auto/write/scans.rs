//! Directives for a scan whose steps are shared out: in chunks where it has too few rows, or among a GPU's lanes.

use super::Writer;
use super::calls::{Calls, Loops};
use crate::auto::blocks::Blocks;
use crate::auto::choices::Knob;
use crate::auto::group::{Member, Tiling};
use crate::auto::shape;
use crate::auto::tasks::Tasks;
use crate::ir::{Arg, DefinitionRef, LoopRef, Method, StageRef};

/// In each list, the first is the scheduler's own choice. A task's chunk stays in the first cache, and a thread's in registers.
const TASK_STEPS: [i64; 3] = [4096, 16_384, 1024];
const THREAD_STEPS: [i64; 3] = [16, 8, 32];
/// A thread takes this many steps in less time than another level of launches.
const MAX_SERIAL_STEPS: i64 = 256;
/// The lanes of a row, the rows of a block, and the steps whose loads start together.
const LANE_BLOCKS: [[i64; 3]; 4] = [[32, 4, 8], [128, 1, 8], [32, 4, 16], [256, 1, 4]];

/// What `factor_scan` leaves. The loops are those of the updates.
struct Chunks {
    stages: [StageRef; 3],
    within: Loops,
    totals: Loops,
    carries: Loops,
    merge: Loops,
}

impl Chunks {
    /// The scan's loop is the first of `loops`, and has so many `others`.
    fn new(calls: &mut Calls, loops: &Loops, others: usize, size: i64) -> Chunks {
        let call = calls.by(Method::FactorScan, loops.at(0), size);
        let stages = [0, 1, 2].map(|index| StageRef::Made(call, index));
        let [within, totals, carries] =
            [0, 1, 2].map(|at| Loops::new(DefinitionRef::Of(stages[at], 1), others + 2 - at / 2));
        Chunks { stages, within, totals, carries, merge: Loops::new(DefinitionRef::Merge(call), others + 2) }
    }
}

fn extents<T: Tiling>(root: &Member<T>) -> Vec<i64> {
    root.loops.iter().map(|bounds| bounds.extent()).collect()
}

impl Writer<'_, '_, Tasks> {
    pub(super) fn write_chunks(&mut self, root: &Member<Tasks>) {
        let (model, id, loops) = (self.model, root.definition, self.loops(root));
        let size = model.picker.pick(Knob::Parts, id, &TASK_STEPS);
        let (Chunks { stages, within, totals, merge, .. }, lanes) =
            (Chunks::new(&mut self.calls, &loops, root.loops.len() - 1, size), self.tuned_lanes(root, size));
        self.calls.add(Method::ComputeAt, [Arg::Stage(stages[0]), Arg::Loop(merge.at(1))]);
        [&totals, &merge].into_iter().for_each(|loops| _ = self.calls.add(Method::Parallel, [Arg::Loop(loops.at(1))]));
        let mut vectors = vec![merge.at(0), LoopRef::Of(DefinitionRef::Of(stages[0], 0), 0)];
        vectors.extend([within.at(0), totals.at(0)].into_iter().filter(|_| shape::is_running_total(model, id)));
        vectors.into_iter().for_each(|steps| _ = self.calls.by(Method::Vectorize, steps, lanes));
    }
}

impl Writer<'_, '_, Blocks> {
    pub(super) fn write_scan_by_lanes(&mut self, root: &Member<Blocks>) {
        let (mut loops, length) = (self.loops(root), root.loops[0].extent());
        let [lanes, rows, unrolled] = self.model.picker.pick(Knob::Parts, root.definition, &LANE_BLOCKS);
        let mut blocks = Vec::from_iter((0..root.loops.len()).map(|at| loops.at(at)));
        let (steps, lane) = self.calls.split(&mut loops, blocks.remove(0), lanes);
        let (block, row) = self.calls.split(&mut loops, blocks[0], rows);
        blocks[0] = block;
        self.calls.reorder(&mut loops, &[&[lane, steps, row], &blocks[..]].concat());
        self.write_blocks(&blocks);
        self.calls.add(Method::GpuLanes, [Arg::Loop(lane)]);
        self.calls.on_all(Method::GpuThreads, [row]);
        self.calls.by(Method::Unroll, steps, unrolled.min((length + lanes - 1) / lanes));
    }

    /// Each thread has a chunk, and the chunks' carries are cut again until they are few.
    pub(super) fn write_chunks(&mut self, root: &Member<Blocks>) {
        let (mut loops, mut extents) = (self.loops(root), extents(root));
        let (size, others) = (self.model.picker.pick(Knob::Parts, root.definition, &THREAD_STEPS), extents.len() - 1);
        let from = |loops: &Loops, first: usize, extents: &[i64]| {
            Vec::from_iter((first..).zip(extents).map(|(at, &extent)| (loops.at(at), extent)))
        };
        let mut last = None;
        while last.is_none() || extents[0] > MAX_SERIAL_STEPS {
            let Chunks { stages, within, mut totals, carries, mut merge } =
                Chunks::new(&mut self.calls, &loops, others, size);
            extents[0] = (extents[0] + size - 1) / size;
            let [kernel, _] = [&mut merge, &mut totals].map(|loops| {
                let (steps, shared_out) = (loops.at(0), from(loops, 1, &extents));
                self.spread_over(loops, &[steps], &shared_out)
            });
            let thread = kernel.expect("there is a loop over chunks").thread;
            self.calls.add(Method::ComputeAt, [Arg::Stage(stages[0]), Arg::Loop(thread)]);
            self.calls.by(Method::Vectorize, merge.at(0), size);
            let cleared = LoopRef::Of(DefinitionRef::Of(stages[0], 0), 0);
            [(within.at(0), size), (totals.at(0), size), (cleared, size + 1)]
                .into_iter()
                .for_each(|(steps, count)| _ = self.calls.by(Method::Unroll, steps, count));
            stages[1..].iter().for_each(|&stage| self.clear_at_root(stage, &extents));
            (loops, last) = (carries, Some(stages[2]));
        }
        let (steps, rows) = (loops.at(0), from(&loops, 1, &extents[1..]));
        if !self.spread(&mut loops, &[steps], &rows) {
            self.calls.add(Method::GpuSingleThread, Vec::from_iter(last.map(Arg::Stage)));
        }
        self.calls.by(Method::Unroll, steps, size);
    }
}
