//! Takes a volume through the steps of a repeated stage tile by tile, on a CPU.
//!
//! A tile has whole rows, and moves back by the step's reach as it goes through the steps. It then needs only the tiles before
//! it, so a diagonal of them runs in parallel, and each step finds the one before in the caches.
//!
//! ```text
//! for diagonal: parallel tile: for step: for z, y in the tile - step: for x
//! ```

use super::Writer;
use super::calls::Loops;
use super::tasks::{LIGHT_OPERATIONS, Rows};
use crate::auto::choices::Knob;
use crate::auto::model::Rule;
use crate::auto::tasks::{Member, Tasks};
use crate::ir::{Arg, DefinitionRef, LoopRef, Method, Op, Source, StageId, StageRef};

/// The diagonals near the corners leave threads idle, unless there are so many tiles along a side for each.
const TILES_A_THREAD: f64 = 4.0;
/// In reaches. Each step of a tile reads a margin that other tiles wrote, which must be small beside it.
const MIN_SIDE: f64 = 8.0;
/// Across the planes, where those margins take no more than this share of the last cache.
const THIN_SIDE: f64 = 4.0;
const TRAIL_SHARE: f64 = 0.75;
const MAX_REACH: i64 = 32;
/// So many planes of a tile are to fit a core's cache: those that a stencil reads and writes, with room to spare.
const CACHED_PLANES: f64 = 8.0;

pub struct Tiles {
    /// Across the planes, and across the rows.
    sides: [Side; 2],
    steps: i64,
}

struct Side {
    /// The position of the loop.
    at: usize,
    reach: i64,
    length: i64,
}

impl Writer<'_, '_, Tasks> {
    /// In the two outermost loops, if those are long enough to have several.
    pub(super) fn tiles(&self, root: &Member, reaches: &[Option<i64>], steps: i64, scale: f64) -> Option<Tiles> {
        let (&[.., rows, planes], device) = (&root.work.shape.outer[..], &self.model.device) else { return None };
        let extent = |at: usize| root.loops[at].extent() as f64;
        let row_bytes = self.model.bytes_of(root.definition.stage) / (extent(rows) * extent(planes));
        let reach = |at: usize| reaches[at].filter(|&reach| reach <= MAX_REACH).map(|reach| reach.max(1) as f64);
        let (deep, down) = (reach(planes)?, reach(rows)?);
        // The planes that a tile leaves for the next one, in both buffers.
        let trail = 2.0 * (steps as f64 + THIN_SIDE) * deep * extent(rows) * row_bytes;
        let longest = device.cache_bytes[1] / (CACHED_PLANES * row_bytes);
        let lengths = if trail <= TRAIL_SHARE * device.cache_bytes[2] {
            // Each thread then keeps to its own rows, and has a like share of every diagonal.
            [THIN_SIDE * deep * scale, ((extent(rows) + steps as f64 * down) / device.threads).max(MIN_SIDE * down)]
        } else {
            (MIN_SIDE * down <= 2.0 * longest).then_some(())?;
            [(planes, deep), (rows, down)].map(|(at, reach)| {
                ((extent(at) / (TILES_A_THREAD * device.threads)).min(longest) * scale).max(MIN_SIDE * reach)
            })
        };
        // Even, for pairs of planes.
        let [thickness, height] = lengths.map(|length| (length / 2.0).ceil() * 2.0);
        let has_enough =
            extent(planes) >= thickness * device.threads && extent(rows) >= MIN_SIDE * down * device.threads;
        let side = |at, reach: f64, length: f64| Side { at, reach: reach as i64, length: length as i64 };
        has_enough.then(|| Tiles { sides: [side(planes, deep, thickness), side(rows, down, height)], steps })
    }

    /// Gives the loops over a tile's steps and over its rows. `is_alone` is whether no other stage is computed in those.
    pub(super) fn write_tiles(
        &mut self,
        root: &Member,
        tiles: &Tiles,
        is_alone: bool,
        is_parallel: bool,
    ) -> (Option<LoopRef>, Option<LoopRef>) {
        let (mut loops, mut extents) = (self.loops(root), Vec::from_iter(root.loops.iter().map(|it| it.extent())));
        let split = self.calls.by(Method::Split, LoopRef::Of(loops.definition, 0), tiles.steps);
        let mut step = loops.surround(LoopRef::Made(split, 1));
        let [outer, inner] = tiles.sides.each_ref().map(|&Side { at, reach, length }| {
            step = self.calls.slant(&mut loops, at, step, reach);
            extents[at] = length;
            self.calls.narrow(&mut loops, at, length)
        });
        let around = [step, inner, outer];
        let row = match self.stage_to_pair(root).filter(|_| is_alone) {
            Some(next) => {
                self.pair_planes(root, next, &mut loops, &around);
                None
            }
            None => self.write_inside(root, &mut loops, &around, &extents, Rows::Many),
        };
        if is_parallel {
            let (_, tile) = self.calls.skew(&mut loops, inner, outer, 1);
            self.calls.add(Method::Parallel, [Arg::Loop(tile)]);
        }
        (Some(step), row)
    }

    /// The inlined stage that a step stores, if it is so light that loads bound it. Its rows must be whole vectors, since
    /// its tail would be scalar.
    fn stage_to_pair(&self, root: &Member) -> Option<StageId> {
        let (model, work, shape) = (self.model, &root.work, &root.work.shape);
        let value = model.program.update_at(root.definition)?.values[0];
        let Op::Call(Source::Stage(next, _)) = model.program.exprs.op(value) else { return None };
        let mut members = self.placed.groups.iter().flat_map(|group| &group.members);
        let is_inlined = model.stages.get(&next)?.rule == Rule::Free
            && members.all(|member| member.definition.stage != next)
            && model.program.body_of_step(root.definition.stage).contains(&next);
        let extent = root.loops[shape.along?].extent();
        let is_plain = shape.is_vector && shape.outer.len() + 1 == root.loops.len() && !work.has_taps();
        let suits = is_inlined && is_plain && extent % self.tuned_lanes(root, extent) == 0;
        let is_light = work.totals.operations <= LIGHT_OPERATIONS;
        (suits && is_light != model.picker.flips(Knob::UnrolledRows, root.definition)).then_some(next)
    }

    /// Computes a vector of two planes at a time. They share their loads only if `next` holds both before either is stored.
    fn pair_planes(&mut self, root: &Member, next: StageId, loops: &mut Loops, around: &[LoopRef]) {
        let (shape, next) = (&root.work.shape, StageRef::Algorithm(next));
        let (along, planes) = (shape.along.expect("it has vectors"), shape.outer[shape.outer.len() - 1]);
        let lanes = self.tuned_lanes(root, root.loops[along].extent());
        let (vectors, pairs) = (self.calls.narrow(loops, along, lanes), self.calls.narrow(loops, planes, 2));
        let mut order = vec![loops.at(along), loops.at(planes), vectors];
        order.extend(shape.outer.iter().map(|&at| if at == planes { pairs } else { loops.at(at) }));
        order.extend(around);
        self.calls.reorder(loops, &order);
        self.calls.add(Method::ComputeAt, [Arg::Stage(next), Arg::Loop(vectors)]);
        let own = |at: usize| LoopRef::Of(DefinitionRef::Of(next, 0), at);
        for [along, planes] in [[order[0], order[1]], [own(along), own(planes)]] {
            self.calls.by(Method::Vectorize, along, lanes);
            self.calls.by(Method::Unroll, planes, 2);
        }
    }
}
