//! Takes several steps of a repeated stage in one pass through memory, on a CPU.
//!
//! A volume goes in `slanted` tiles. Otherwise the outermost dimension is cut into slabs, and each step
//! follows one slab behind the step before. So a slab is still in the shared cache when the next step reads it.

use super::Writer;
use super::calls::Loops;
use super::slanted::Tiles;
use crate::auto::choices::Knob;
use crate::auto::tasks::{Member, Tasks};
use crate::ir::{LoopRef, Method};

/// Of the size of a slab or a tile, and the share of the last cache that those in flight may take. The first of each is the
/// scheduler's own choice.
const SCALES: [f64; 4] = [1.0, 2.0, 0.5, 4.0];
const CACHE_SHARES: [f64; 4] = [0.25, 0.125, 0.5, 0.0];
/// Of a slab, for each thread.
const THREAD_BYTES: f64 = 131_072.0;
const MAX_STEPS: f64 = 32.0;
/// Those of four steps and their two neighbours, in both buffers.
const MIN_SLABS: f64 = 12.0;

pub enum Passes {
    Slabs(Slabs),
    Tiles(Tiles),
}

pub struct Slabs {
    /// The position of the loop, and its iterations in one slab.
    at: usize,
    thickness: i64,
    steps: i64,
}

impl Writer<'_, '_, Tasks> {
    /// If the definition takes steps, and they would each go through memory.
    pub(super) fn passes(&self, root: &Member) -> Option<Passes> {
        let (model, id, shape) = (self.model, root.definition, &root.work.shape);
        let (count, at) = (model.count_of_steps(id)?, shape.outer.last().copied().or(shape.along)?);
        let reaches = model.scratch.borrow_mut().reach_of_step(id.stage);
        let (reach, steps) = (reaches[at]?, MAX_STEPS.min(count as f64));
        let (bytes, cache, extent) = (model.bytes_of(id.stage), model.device.cache_bytes[2], root.loops[at].extent());
        let room = model.picker.pick(Knob::SkewedSteps, id, &CACHE_SHARES) * cache;
        let scale = model.picker.pick(Knob::Slab, id, &SCALES);
        (steps > 1.0 && room > 0.0 && 4.0 * bytes > cache).then_some(())?;
        if let Some(tiles) = self.tiles(root, &reaches, steps as i64, scale) {
            return Some(Passes::Tiles(tiles));
        }
        let wanted = (scale * THREAD_BYTES * model.device.threads).min(room / MIN_SLABS);
        let thickness = ((wanted / bytes * extent as f64).round() as i64).max(reach).max(1);
        let steps = (room / (2.0 * bytes * thickness as f64 / extent as f64) - 2.0).min(steps) as i64;
        (steps > 1).then_some(Passes::Slabs(Slabs { at, thickness, steps }))
    }

    /// Leaves `loops` and the `extents` as those of one slab, and the `sizes` as those of its tasks.
    pub(super) fn cut_slabs(
        &mut self,
        root: &Member,
        slabs: &Slabs,
        loops: &mut Loops,
        [extents, sizes]: [&mut [i64]; 2],
    ) {
        let outer = self.calls.narrow(loops, slabs.at, slabs.thickness);
        let others = Vec::from_iter((0..extents.len()).map(|at| loops.at(at)).chain([outer]));
        self.calls.reorder(loops, &others);
        extents[slabs.at] = slabs.thickness;
        sizes.copy_from_slice(extents);
        let (shape, mut wanted) = (&root.work.shape, self.model.device.threads as i64);
        for at in shape.row.into_iter().chain(shape.outer.iter().copied()).chain(shape.along) {
            let parts = wanted.min(sizes[at]);
            (sizes[at], wanted) = ((sizes[at] + parts - 1) / parts, (wanted + parts - 1) / parts);
        }
        let split = self.calls.by(Method::Split, LoopRef::Of(loops.definition, 0), slabs.steps);
        self.calls.skew(loops, outer, LoopRef::Made(split, 1), 1);
    }
}
