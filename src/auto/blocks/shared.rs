//! A stage that the threads of a block compute together.

use smallvec::smallvec;

use super::{Blocks, Level, Member, Part, sizes};
use crate::auto::MAX_CHANNELS;
use crate::auto::group::Step;
use crate::auto::model::Model;
use crate::auto::region::{self, Region};

/// Lowering's bounds may be a little wider than ours.
const SHARED_MEMORY_SHARE: f64 = 0.85;

impl Blocks {
    /// With the new stage in shared memory.
    pub(super) fn sharing(
        &self,
        model: &Model,
        members: &[&Member],
        level: Level,
        block: &Region,
        step: Option<&Step>,
    ) -> Option<Blocks> {
        let (new, [width, height]) = (&members[self.parts.len()..], self.sizes.block);
        let stage = &model.stages[&new[0].definition.stage];
        let is_sum = matches!(new, [_, update] if update.work.shape.sums_along_row() && level == Level::Block);
        let has_shuffled_storage = model.storage[&new[0].source()].pixels.is_some();
        ((is_sum || new.len() == 1)
            && !has_shuffled_storage
            && new.iter().all(|member| member.work.shape.along.is_some()))
        .then_some(())?;
        self.has_constant_size(model, members, level).then_some(())?;
        let (mut region, steps) = match (level, step) {
            (Level::Step(_), Some(step)) => (step.loops.clone(), step.count),
            _ => (block.clone(), 1.0),
        };

        let (mut blocks, mut all) = (self.clone(), block.clone());
        for member in new {
            let (shape, index, mut loops) =
                (&member.work.shape, blocks.parts.len(), model.loops_over(member.definition, &region));
            let is_inside = |at: usize| shape.channels == Some(at) && loops[at].extent() <= MAX_CHANNELS;
            let is_whole = |at: usize| is_inside(at) || !shape.is_free(at) && shape.along != Some(at);
            let mut patch =
                Vec::from_iter((0..loops.len()).map(|at| if is_whole(at) { loops[at].extent() } else { 1 }));
            let (axes, mut turns) = (shape.axes(), 1.0);
            for (axis, at) in axes.into_iter().enumerate().filter_map(|(axis, at)| Some((axis, at?))) {
                let (extent, threads) = (loops[at].extent(), [width, height][axis]);
                if !is_sum {
                    patch[at] = sizes::side(extent, threads, member.can_grow(model, at), axis == 0);
                    let added = (patch[at] - extent % patch[at]) % patch[at];
                    [&mut loops, &mut region, &mut all].into_iter().for_each(|each| each[at].hi += added);
                }
                // A warp with no points waits, and one with a few takes as long as a full one.
                let needed = (loops[at].extent() / patch[at]) as f64 / threads as f64;
                turns *= if axis == 0 { needed.ceil() } else { needed };
            }
            turns *= (0..loops.len())
                .filter(|&at| !axes.contains(&Some(at)))
                .map(|at| (loops[at].extent() / patch[at]) as f64)
                .product::<f64>();
            let mut run = member.run(index, &loops, &patch, axes, width);
            run.times *= turns * steps;
            let step = if let Level::Step(search) = level { Some(Step { search, count: steps, loops }) } else { None };
            blocks.push(
                member,
                Part { level, block: model.loops_over(member.definition, &all), step, runs: smallvec![run] },
            );
        }
        blocks.shared_bytes += stage.point_bytes * region::points(&region);
        if let Level::Step(search) = level
            && !self.has_steps(search)
        {
            // Its sums should stay in registers, but need not.
            let search = &model.stages[&members[search].definition.stage];
            blocks.shared_bytes += search.point_bytes * region::points(&self.parts[0].block)
                / members[0].work.shape.channels.map_or(1.0, |at| self.sizes.patch[at] as f64);
        }
        (blocks.shared_bytes <= SHARED_MEMORY_SHARE * model.device.shared_bytes).then_some(blocks)
    }
}
