//! Finds the sweeps: recursions, long scans, and updates whose rows follow each other though one row's points are independent.
//!
//! Tiles would cut across their dependences, so they have loops of their own, and no stage is computed inside those.

use super::model::{Model, Rule};
use super::region;
use crate::ir::loops::{Nest, Running};
use crate::ir::{DefinitionId, MAX_RANK, Recursion, Source};

const MAX_SKEW: i64 = 4;
/// Chunks take two passes and several launches. That pays for scans this long, whose rows leave most threads idle.
const MIN_CPU_STEPS: i64 = 1 << 17;
const MIN_THREADS_A_ROW: f64 = 4.0;
const MIN_GPU_STEPS: i64 = 4096;
const MANY_GPU_ROWS: f64 = 256.0;
const MIN_LANE_SCAN_STEPS: i64 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Its iterations are independent, wherever it lies.
    Idle,
    /// They are so within one iteration of the serial loops.
    Within,
    Serial,
}

#[derive(Clone)]
pub struct Sweep {
    /// The loops' positions as they first stand, innermost first.
    pub loops: Vec<(usize, Role)>,
    pub wavefront: Option<Wavefront>,
    pub scan: Option<Scan>,
}

/// How the steps of a scan along the first loop are shared out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scan {
    Chunks,
    /// A GPU's lanes work out each row together.
    Lanes,
}

/// Two serial loops whose diagonals are independent.
#[derive(Clone, Copy)]
pub struct Wavefront {
    pub inner: usize,
    pub outer: usize,
    pub factor: i64,
    /// Whether consumers read so few points that the stage is stored by diagonals.
    pub is_ring: bool,
}

pub fn find(model: &Model, id: DefinitionId, nest: &mut Nest) -> Option<Sweep> {
    let scan = is_worth_chunks(model, id)
        .then_some(Scan::Chunks)
        .or_else(|| suits_lanes(model, id, nest).then_some(Scan::Lanes));
    if scan.is_some() {
        return Some(Sweep { loops: Vec::new(), wavefront: None, scan });
    }
    let recursion = model.program.recursion(id.stage);
    if recursion.is_none()
        && (nest.may_reorder() || nest.scan_axis().is_some() || model.program.repeated(id.stage).is_some())
    {
        return None;
    }
    nest.find_carriers();
    let role = |&at: &usize| match (nest.axes[at].is_ordered, nest.axes[at].carries) {
        (false, _) => (at, Role::Idle),
        (true, false) => (at, Role::Within),
        (true, true) => (at, Role::Serial),
    };
    let loops = Vec::from_iter(nest.order.iter().rev().map(role));
    let has_rows = loops.iter().any(|each| each.1 == Role::Within);
    let wavefront = recursion.filter(|_| !has_rows).and_then(|recursion| wavefront(model, id, recursion, &loops));
    (has_rows || recursion.is_some()).then_some(Sweep { loops, wavefront, scan: None })
}

/// Whether it is a running total along rows in memory, where a thread for each row would touch a cache line of its own.
fn suits_lanes(model: &Model, id: DefinitionId, nest: &Nest) -> bool {
    let (stage, body, storage) = (&model.stages[&id.stage], model.body(id), model.storage[&Source::Stage(id.stage, 0)]);
    model.device.is_gpu
        && nest.scan_axis() == Some(0)
        && nest.axes.len() > 1
        && nest.axes[1..].iter().all(|axis| !axis.is_ordered)
        && matches!(stage.rule, Rule::Stored | Rule::Root)
        && storage.pixels.is_none()
        && model.program.exprs.uses(body.point[storage.dense], body.loops[0])
        && model.loops_over(id, &stage.region)[0].extent() >= MIN_LANE_SCAN_STEPS
}

fn is_worth_chunks(model: &Model, id: DefinitionId) -> bool {
    let (stage, device) = (&model.stages[&id.stage], &model.device);
    let loops = model.loops_over(id, &stage.region);
    let (Some(update), Some((steps, rows))) = (model.program.update_at(id), loops.split_first()) else { return false };
    let is_long = match device.is_gpu {
        true => steps.extent() >= MIN_GPU_STEPS && region::points(rows) < MANY_GPU_ROWS,
        false => steps.extent() >= MIN_CPU_STEPS && MIN_THREADS_A_ROW * region::points(rows) <= device.threads,
    };
    is_long
        && matches!(stage.rule, Rule::Stored | Rule::Root)
        && model.storage[&Source::Stage(id.stage, 0)].pixels.is_none()
        && !model.given.names_readers
        && rows.len() + 2 <= MAX_RANK
        && (model.may_reorder_floats(id.stage) || !model.program.element_types(id.stage).iter().any(|ty| ty.is_float()))
        && update.pure.len() == rows.len()
        && Running::of(&mut model.scratch.borrow_mut(), update).is_some_and(|it| it.fault(&model.program).is_none())
}

fn wavefront(model: &Model, id: DefinitionId, recursion: &Recursion, loops: &[(usize, Role)]) -> Option<Wavefront> {
    let serial = Vec::from_iter(loops.iter().filter(|each| each.1 == Role::Serial).map(|each| each.0));
    let [inner, outer] = serial[..] else { return None };
    let ahead = |read: &[[i128; 2]], d: usize| Recursion::ahead(read, (d, recursion.descends(d)));
    let suits = |&factor: &i64| {
        recursion.offsets.iter().all(|read| ahead(read, inner) + i128::from(factor) * ahead(read, outer) < 0)
    };
    let (exprs, others) = (&model.program.exprs, model.stages.iter().filter(|each| *each.0 != id.stage));
    let is_read_at_corner = others.flat_map(|each| &each.1.bodies).all(|body| {
        let vars = || body.loops.iter().copied().chain(body.taps.iter().map(|tap| tap.var));
        let mut reads = body.reads.iter().filter(|read| read.source == Source::Stage(id.stage, 0));
        reads.all(|read| [inner, outer].iter().all(|&d| vars().all(|var| !exprs.uses(exprs[read.node].args[d], var))))
    });
    let is_ring = is_read_at_corner && !model.task.signature.outputs.contains(&id.stage);
    Some(Wavefront { inner, outer, factor: (1..=MAX_SKEW).find(suits)?, is_ring })
}
