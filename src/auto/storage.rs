//! The order in memory of each stage, should it be stored.
//!
//! A stage is stored in planes, with its first long dimension innermost. There are three exceptions. Stages that treat all
//! channels alike between interleaved images are interleaved too, so that no vector is shuffled. And a stage that is
//! scanned along its rows is stored by columns, so that a vector can take a step of many scans at once. The operand
//! of a contraction is stored along the lanes that load it.

use super::MAX_CHANNELS;
use super::choices::Knob;
use super::model::{Model, Rule};
use super::region::{self, Bounds};
use super::shape::BlockKind;
use crate::ir::{Argument, InputId, Map, Set, Source, StageId};

#[derive(Clone, Copy, Default)]
pub struct Storage {
    /// The dimension along which neighbours lie side by side.
    pub dense: usize,
    /// The one to put next, if the order of the others matters.
    pub next: Option<usize>,
    /// If the last dimension is inside even that, how many elements it takes up.
    pub channels: Option<u32>,
    pub points: f64,
}

/// `lent` is what extern stages read.
pub fn choose(model: &Model, lent: &Set<Source>) -> Map<Source, Storage> {
    let mut all = Map::default();
    for (index, input) in model.program.inputs.iter().enumerate() {
        let source = Source::Input(InputId::new(index));
        let is_passed = model.task.signature.arguments.contains(&Argument::Input(InputId::new(index)));
        let points = match &input.table {
            Some(table) => table.extents.iter().map(|&extent| extent as f64).product(),
            None if is_passed => input.extents.iter().map(|var| model.known.vars[var].ints().1 as f64).product(),
            None => continue,
        };
        all.insert(
            source,
            Storage { dense: 0, next: None, channels: model.given.channels.get(&source).copied(), points },
        );
    }
    let is_ours = |id: StageId| is_ours(model, lent, id);
    let interleaved = interleaved_stages(model, is_ours);
    for (&id, stage) in &model.stages {
        let source = Source::Stage(id, 0);
        let channels = model.given.channels.get(&source).or(interleaved.get(&id)).copied();
        let long = || (0..stage.region.len()).filter(|&d| stage.region[d].extent() > MAX_CHANNELS);
        let dense = long().find(|&d| !is_scanned_by_steps(model, id, d)).or(long().next());
        let dense = dense.filter(|_| is_ours(id) && channels.is_none()).unwrap_or(0);
        all.insert(source, Storage { dense, next: None, channels, points: region::points(&stage.region) });
    }
    all
}

fn is_ours(model: &Model, lent: &Set<Source>, id: StageId) -> bool {
    !matches!(model.stages[&id].rule, Rule::AsWritten | Rule::Placed)
        && !model.task.signature.outputs.contains(&id)
        && !lent.contains(&Source::Stage(id, 0))
        && !model.given.stored.contains(&id)
}

/// The operands that contractions load in vectors, each with its dimensions along the lanes and along the first sum.
pub fn for_register_tiles(model: &Model, lent: &Set<Source>) -> Vec<(StageId, usize, Option<usize>)> {
    let (exprs, mut found) = (&model.program.exprs, Vec::new());
    let definitions = model.stages.values().flat_map(|stage| stage.bodies.iter().zip(&stage.shapes));
    for (body, shape) in definitions.filter(|(_, shape)| shape.is_block(BlockKind::Contraction) && !model.device.is_gpu)
    {
        for read in &body.reads {
            let along = |at: usize| exprs[read.node].args.iter().position(|&each| exprs.uses(each, body.loops[at]));
            let storage = model.storage[&read.source];
            if let Some(id) = read.source.stage().filter(|&id| is_ours(model, lent, id) && storage.channels.is_none())
                && let Some(dense) = shape.along.and_then(along)
                && model.stages[&id].bodies.len() == 1
            {
                found.push((id, dense, along(shape.inner[0]).filter(|&d| d != dense)));
            }
        }
    }
    found
}

/// Whether an update goes along a dimension a point at a time.
fn is_scanned_by_steps(model: &Model, id: StageId, d: usize) -> bool {
    let updates = model.program.stage(id).updates.iter().map(|&update| model.program.update(update));
    let mut along = updates.filter(|update| update.domain.is_some() && !update.pure.contains(&d));
    along.any(|update| !model.program.commutes(update) && !super::shape::is_running_total(model, update.definition))
}

fn interleaved_stages(model: &Model, is_ours: impl Fn(StageId) -> bool) -> Map<StageId, u32> {
    let (exprs, given, mut found) = (&model.program.exprs, &model.given, Map::default());
    if given.channels.is_empty() || model.device.is_gpu || model.picker.flips(Knob::Planar, None) {
        return found;
    }
    // `interleaved` fixes the range of the channels, so that range must hold in every call.
    let regions = model.regions_in_any_call();

    // Each read of another stage or of an input, and whether it is of the reader's own channel.
    let reads_of = |id: StageId| {
        let channel = model.program.stage(id).coords.last().copied();
        let reads = model.stages[&id].bodies.iter().flat_map(|body| &body.reads);
        reads.filter(move |read| read.source.stage() != Some(id)).map(move |read| {
            let last = exprs[read.node].args.last();
            (read.source, last.zip(channel).is_some_and(|(&last, channel)| exprs.uses(last, channel)))
        })
    };
    let channels = |found: &Map<StageId, u32>, source: Source| {
        given.channels.get(&source).or_else(|| found.get(&source.stage()?)).copied()
    };
    for &id in model.stages.keys().filter(|&&id| is_ours(id)) {
        // A wrapper is never stored that way, but passes the layout on.
        if let Some(count) =
            reads_of(id).next().filter(|_| model.is_wrapper(id)).and_then(|read| channels(&found, read.0))
        {
            found.insert(id, count);
        } else if let Some([_, .., Bounds { lo: 0, hi: last @ 1..MAX_CHANNELS }]) =
            regions.get(&id).map(|region| &region[..])
            && let count = *last as u32 + 1
            && model.is_pure(id, regions[&id].len() - 1)
            && reads_of(id).any(|(source, is_alike)| is_alike && channels(&found, source) == Some(count))
        {
            found.insert(id, count);
        }
    }
    for &id in model.stages.keys().rev() {
        let own = channels(&found, Source::Stage(id, 0));
        for (producer, is_alike) in reads_of(id).filter_map(|(source, is_alike)| Some((source.stage()?, is_alike))) {
            if !is_alike || found.get(&producer).copied() != own {
                found.remove(&producer);
            }
        }
    }
    found
}
