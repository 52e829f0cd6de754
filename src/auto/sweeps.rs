//! Finds the sweeps: recursions, and updates whose rows follow each other though the points of one row are independent.
//!
//! Tiles would cut across their dependences, so they have loops of their own, and no stage is computed inside those.

use super::model::Model;
use crate::ir::loops::Nest;
use crate::ir::{DefinitionId, Recursion, Source};

const MAX_SKEW: i64 = 4;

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
    (has_rows || recursion.is_some()).then_some(Sweep { loops, wavefront })
}

fn wavefront(model: &Model, id: DefinitionId, recursion: &Recursion, loops: &[(usize, Role)]) -> Option<Wavefront> {
    let serial = Vec::from_iter(loops.iter().filter(|each| each.1 == Role::Serial).map(|each| each.0));
    let [inner, outer] = serial[..] else { return None };
    let ahead = |read: &Vec<[i128; 2]>, d: usize| if recursion.descends(d) { -read[d][0] } else { read[d][1] };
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
