//! Directives for a sweep, on a CPU and on a GPU.

use super::Writer;
use super::calls::Loops;
use crate::auto::blocks::Blocks;
use crate::auto::choices::Knob;
use crate::auto::group::{Member, Tiling};
use crate::auto::sweeps::{Role, Scan, Sweep, Wavefront};
use crate::auto::tasks::Tasks;
use crate::auto::{MAX_CHANNELS, region};
use crate::ir::{Arg, LoopRef, Method, Source};

/// The work that is worth threads: in all, and between two waits for each other.
const MIN_SHARED_COST: f64 = 1e5;
const MIN_STEP_COST: f64 = 4e4;
/// A strip of columns should be whole cache lines, and long enough for the prefetcher.
const STRIP_GRAIN: i64 = 64;
const TASKS_A_THREAD: f64 = 2.0;
/// In each list, the first is the scheduler's own choice. Rows take turns in a loop whose steps each wait for the last.
const INTERLEAVED_ROWS: [i64; 3] = [4, 8, 2];
const WAVE_TILES: [[i64; 2]; 3] = [[256, 64], [128, 32], [512, 128]];
/// On a GPU, a step with more points than this is a launch. One with fewer is a barrier in a single block.
const MAX_BLOCK_POINTS: f64 = 16_384.0;

/// One of a sweep's loops.
#[derive(Clone, Copy)]
struct Axis {
    handle: LoopRef,
    extent: i64,
    role: Role,
    /// Whether it moves along the rows in memory.
    is_dense: bool,
}

impl<T: Tiling> Writer<'_, '_, T> {
    /// The axes are innermost first. The wavefront's are skewed if `skews`.
    fn axes(&mut self, root: &Member<T>, sweep: &Sweep, skews: bool) -> (Loops, Vec<Axis>) {
        let (model, mut loops) = (self.model, self.loops(root));
        loops.start_in_order(sweep.loops.iter().map(|each| each.0));
        let (body, storage) = (model.body(root.definition), model.storage[&Source::Stage(root.definition.stage, 0)]);
        let axis = |&(at, role): &(usize, Role)| Axis {
            handle: loops.at(at),
            extent: root.loops[at].extent(),
            role,
            is_dense: model.program.exprs.uses(body.point[storage.dense], body.loops[at]),
        };
        let mut axes =
            Vec::from_iter(sweep.loops.iter().filter(|each| Some(each.0) != self.interleaved_loop(root)).map(axis));
        if let Some(Wavefront { inner, outer, factor, .. }) = sweep.wavefront.filter(|_| skews)
            && let [Some(inner), Some(outer)] =
                [inner, outer].map(|at| axes.iter().position(|it| it.handle == loops.at(at)))
        {
            let (wave, step) = self.calls.skew(&mut loops, axes[inner].handle, axes[outer].handle, factor);
            let [width, height] = [axes[inner].extent, axes[outer].extent];
            axes[inner] = Axis { handle: step, extent: width.min(height), role: Role::Within, is_dense: true };
            axes[outer] = Axis { handle: wave, extent: width + factor * height, role: Role::Serial, is_dense: false };
        }
        (loops, axes)
    }
}

fn handles(axes: &[Axis], test: impl Fn(&Axis) -> bool) -> Vec<LoopRef> {
    axes.iter().filter(|axis| test(axis)).map(|axis| axis.handle).collect()
}

fn points(axes: &[Axis], test: impl Fn(&Axis) -> bool) -> f64 {
    axes.iter().filter(|axis| test(axis)).map(|axis| axis.extent as f64).product()
}

impl Writer<'_, '_, Tasks> {
    pub(super) fn write_sweep(&mut self, root: &Member<Tasks>, sweep: &Sweep) {
        if sweep.scan.is_some() {
            return self.write_chunks(root);
        }
        let (model, id, cost) = (self.model, root.definition, root.work.totals.cost);
        let (mut loops, mut axes) = self.axes(root, sweep, sweep.wavefront.is_some_and(|it| it.is_ring));
        let is_long = |axis: &Axis| axis.role != Role::Serial && axis.extent > MAX_CHANNELS;
        let along = axes.iter().position(|axis| is_long(axis) && axis.is_dense);
        let wants_threads =
            model.device.threads > 1.0 && (cost > MIN_SHARED_COST) != model.picker.flips(Knob::Parallel, id);

        // Loops that threads can keep for the whole sweep are best, and whole rows are better than strips.
        let step_cost = cost / points(&axes, |axis| axis.role == Role::Serial);
        let is_shared = |&at: &usize| match axes[at].role {
            Role::Idle => axes[at].extent >= if Some(at) == along { 2 * STRIP_GRAIN } else { 2 },
            Role::Within => step_cost > MIN_STEP_COST && is_long(&axes[at]),
            Role::Serial => false,
        };
        let merit = |&at: &usize| (axes[at].role == Role::Idle, axes[at].extent > MAX_CHANNELS, Some(at) != along, at);
        let shared = (0..axes.len()).filter(is_shared).max_by_key(merit).filter(|_| wants_threads);
        let task = shared.map(|at| {
            let grain = if Some(at) == along { STRIP_GRAIN } else { 1 };
            let size =
                (axes[at].extent as f64 / (TASKS_A_THREAD * model.device.threads * grain as f64)).ceil() as i64 * grain;
            let (task, inside) = self.calls.split(&mut loops, axes[at].handle, size);
            (axes[at].handle, axes[at].extent) = (inside, size);
            Axis { handle: task, ..axes[at] }
        });

        let rows = axes.iter().position(is_long).filter(|_| along.is_none());
        let count = model.picker.pick(Knob::UnrolledRows, id, &INTERLEAVED_ROWS);
        let copies = rows.map(|at| {
            let (outer, copies) = self.calls.split(&mut loops, axes[at].handle, count);
            axes[at].handle = outer;
            copies
        });
        let innermost = copies.or(along.map(|at| axes[at].handle));
        let others = |role: Role| handles(&axes, |axis| axis.role == role && Some(axis.handle) != innermost);
        let task_as = |role: Role| Vec::from_iter(task.filter(|task| task.role == role).map(|task| task.handle));
        let [within, serial, idle] = [Role::Within, Role::Serial, Role::Idle];
        let order =
            [Vec::from_iter(innermost), others(within), task_as(within), others(serial), others(idle), task_as(idle)];
        self.calls.reorder(&mut loops, &order.concat());
        if let Some(copies) = copies {
            self.calls.by(Method::Unroll, copies, count);
        }
        if let Some(axis) = along.map(|at| axes[at]) {
            let lanes = self.tuned_lanes(root, axis.extent);
            self.calls.by(Method::Vectorize, axis.handle, lanes);
        }
        match (task, sweep.wavefront) {
            (Some(task), _) => _ = self.calls.add(Method::Parallel, [Arg::Loop(task.handle)]),
            (None, Some(wavefront)) if wants_threads && !wavefront.is_ring && innermost.is_none() => {
                self.write_wave_of_tiles(root, &mut loops, wavefront)
            }
            _ => {}
        }
    }

    /// The tiles of a diagonal run in parallel.
    fn write_wave_of_tiles(
        &mut self,
        root: &Member<Tasks>,
        loops: &mut Loops,
        Wavefront { inner, outer, .. }: Wavefront,
    ) {
        let (model, id) = (self.model, root.definition);
        let sizes = model.picker.pick(Knob::TileWidth, id, &WAVE_TILES);
        let is_one_sided = model.program.recursion(id.stage).is_some_and(|it| it.reaches(inner) != [true; 2]);
        if is_one_sided && [inner, outer].into_iter().zip(sizes).all(|(at, size)| root.loops[at].extent() >= 4 * size) {
            let [(across, x), (down, y)] = [(inner, sizes[0]), (outer, sizes[1])].map(|(at, size)| {
                let whole = loops.at(at);
                self.calls.split(loops, whole, size)
            });
            self.calls.reorder(loops, &[x, y, across, down]);
            let (_, tiles) = self.calls.skew(loops, across, down, 1);
            self.calls.add(Method::Parallel, [Arg::Loop(tiles)]);
        }
    }
}

impl Writer<'_, '_, Blocks> {
    pub(super) fn write_sweep(&mut self, root: &Member<Blocks>, sweep: &Sweep) {
        match sweep.scan {
            Some(Scan::Chunks) => return self.write_chunks(root),
            Some(Scan::Lanes) => return self.write_scan_by_lanes(root),
            None => {}
        }
        let has_many_rows = region::points(&Vec::from_iter(
            sweep.loops.iter().filter(|it| it.1 == Role::Idle).map(|it| root.loops[it.0]),
        )) > MAX_BLOCK_POINTS;
        let (mut loops, mut axes) = self.axes(root, sweep, !has_many_rows);
        let serial = handles(&axes, |axis| axis.role == Role::Serial);
        axes.retain(|axis| axis.role != Role::Serial);
        axes.sort_by_key(|axis| !axis.is_dense);
        let extents = Vec::from_iter(axes.iter().map(|axis| (axis.handle, axis.extent)));
        let Some(&row) = axes.iter().find(|axis| axis.role == Role::Within) else {
            if !self.spread(&mut loops, &serial, &extents) {
                self.single_threaded.insert(root.instance);
            }
            return;
        };
        if points(&axes, |axis| axis.role == Role::Within) > MAX_BLOCK_POINTS || serial.is_empty() {
            self.calls.reorder(&mut loops, &[handles(&axes, |_| true), serial].concat());
            self.spread(&mut loops, &[], &extents);
            return;
        }
        let count = (row.extent as u64).next_power_of_two().min(self.model.device.block_threads as u64) as i64;
        let (turns, threads) = self.calls.split(&mut loops, row.handle, count);
        let (mut serial, mut blocks) = (serial, handles(&axes, |axis| axis.role == Role::Idle));
        if blocks.is_empty() {
            let (steps, once) = self.calls.split(&mut loops, serial[0], 1);
            (serial[0], blocks) = (steps, vec![once]);
        }
        let others = handles(&axes, |axis| axis.role == Role::Within && axis.handle != row.handle);
        self.calls.reorder(&mut loops, &[&[turns], &others[..], &[threads], &serial, &blocks].concat());
        self.write_blocks(&blocks);
        self.calls.on_all(Method::GpuThreads, [threads]);
    }
}
