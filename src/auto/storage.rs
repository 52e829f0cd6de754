//! The order in memory of each stage, should it be stored.
//!
//! A stage is stored in planes, with its first long dimension innermost, or the one that its readers go along if an output is
//! turned. There are four exceptions. Stages that treat all
//! channels alike between interleaved images are interleaved too, so that no vector is shuffled. And a stage that is
//! scanned along its rows is stored by columns, so that a vector can take a step of many scans at once. The operand
//! of a contraction is stored along the lanes that load it. And on a GPU, a grid of bins that the data chooses among has
//! each cell's bins side by side, since the threads of a warp are in a few cells, but in any bin.

use super::MAX_CHANNELS;
use super::body::Read;
use super::choices::Knob;
use super::model::{Model, Rule};
use super::region::{self, Bounds};
use super::shape::BlockKind;
use crate::ir::{Argument, InputId, Map, Pixels, Set, Source, StageId};

const MAX_BINS: i64 = 64;
const MIN_CELL_POINTS: f64 = 16.0;

#[derive(Clone, Copy, Default)]
pub struct Storage {
    /// The dimension along which neighbours lie side by side.
    pub dense: usize,
    /// The one to put next, if the order of the others matters.
    pub next: Option<usize>,
    /// A few channels to put before even the first, of a stage that is not an image.
    pub inside: Option<usize>,
    /// If the channels are inside even that.
    pub pixels: Option<Pixels>,
    pub points: f64,
}

/// `lent` is what extern stages read.
pub fn choose(model: &Model, lent: &Set<Source>) -> Map<Source, Storage> {
    let mut all = Map::default();
    for (index, input) in model.program.inputs.iter().enumerate() {
        let source = Source::Input(InputId::new(index));
        let is_passed = model.task.signature.arguments.contains(&Argument::Input(InputId::new(index)));
        let points = match &input.table {
            _ if let Some(state) = input.state => model
                .stages
                .get(&state.stage)
                .filter(|_| state.value.is_some())
                .map_or(1.0, |it| region::points(&it.region)),
            Some(table) => table.extents.iter().map(|&extent| extent as f64).product(),
            None if is_passed => input.extents.iter().map(|var| model.known.vars[var].ints().1 as f64).product(),
            None => continue,
        };
        let pixels = model.given.pixels.get(&source).copied();
        all.insert(
            source,
            Storage {
                dense: pixels.map(|pixels| pixels.along).or(model.given.dense.get(&source).copied()).unwrap_or(0),
                next: None,
                inside: None,
                pixels,
                points,
            },
        );
    }
    let is_ours = |id: StageId| is_ours(model, lent, id);
    let (interleaved, bins, turned) = (interleaved_stages(model, is_ours), bins(model), turned(model));
    for (&id, stage) in &model.stages {
        let source = Source::Stage(id, 0);
        let pixels = model.given.pixels.get(&source).or(interleaved.get(&id)).copied();
        let long = || {
            turned
                .get(&id)
                .copied()
                .into_iter()
                .chain(0..stage.region.len())
                .filter(|&d| stage.region[d].extent() > MAX_CHANNELS)
        };
        let dense = long().find(|&d| !is_scanned_by_steps(model, id, d)).or(long().next());
        let bins = bins.get(&id).copied().filter(|_| is_ours(id));
        let inside = (0..stage.region.len())
            .find(|&d| bins.is_some_and(|bins| bins != d) && stage.region[d].extent() <= MAX_CHANNELS);
        let dense = pixels.map(|pixels| pixels.along).or(bins.or(dense).filter(|_| is_ours(id)));
        let dense = dense.or(model.given.dense.get(&source).copied()).unwrap_or(0);
        all.insert(source, Storage { dense, next: None, inside, pixels, points: region::points(&stage.region) });
    }
    all
}

fn is_ours(model: &Model, lent: &Set<Source>, id: StageId) -> bool {
    !matches!(model.stages[&id].rule, Rule::AsWritten | Rule::Placed)
        && !model.task.signature.outputs.contains(&id)
        && !lent.contains(&Source::Stage(id, 0))
        && !model.given.stored.contains(&id)
        && model.program.stage(id).kind.domain().is_none()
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
            if let Some(id) = read.source.stage().filter(|&id| is_ours(model, lent, id) && storage.pixels.is_none())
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

/// For each stage that leads to an output with another dense dimension than its first, the dimension that moves along that.
fn turned(model: &Model) -> Map<StageId, usize> {
    let mut found = Map::from_iter(model.given.dense.iter().filter_map(|(source, &d)| Some((source.stage()?, d))));
    for (&id, stage) in model.stages.iter().rev() {
        let Some(var) = found.get(&id).map(|&d| model.program.stage(id).coords[d]) else { continue };
        for read in stage.bodies.iter().flat_map(|body| &body.reads) {
            let along =
                model.program.exprs[read.node].args.iter().position(|&each| model.program.exprs.uses(each, var));
            if let Some((producer, d)) = read.source.stage().zip(along) {
                found.entry(producer).or_insert(d);
            }
        }
    }
    found
}

/// For each grid, its dimension of bins. It is read at a coordinate that depends on data, by far more points than it has cells.
fn bins(model: &Model) -> Map<StageId, usize> {
    let (exprs, mut found) = (&model.program.exprs, Map::default());
    // By stage, a dimension along which its points are chosen by data, and by how many.
    let mut gathered: Map<StageId, (usize, f64)> = Map::default();
    for (&id, stage) in model.stages.iter().rev().filter(|_| model.device.is_gpu) {
        let (own, points) = (gathered.get(&id).copied(), region::points(&stage.region));
        if let Some((d, readers)) = own.filter(|_| stage.region.len() > 2) {
            let extent = stage.region[d].extent();
            let is_grid = extent <= MAX_BINS && readers >= MIN_CELL_POINTS * points / extent as f64;
            found.extend((is_grid && !model.picker.flips(Knob::Planar, None)).then_some((id, d)));
        }
        for read in stage.bodies.iter().flat_map(|body| &body.reads) {
            let point = || exprs[read.node].args.iter().copied();
            let passed = own.and_then(|(d, readers)| {
                Some((point().position(|each| exprs.uses(each, model.program.stage(id).coords[d]))?, readers))
            });
            let chosen = point().position(|each| exprs.reads_memory(each)).map(|d| (d, points));
            gathered.extend(read.source.stage().zip(chosen.or(passed)));
        }
    }
    found
}

fn interleaved_stages(model: &Model, is_ours: impl Fn(StageId) -> bool) -> Map<StageId, Pixels> {
    let (exprs, given, mut found) = (&model.program.exprs, &model.given, Map::default());
    if given.pixels.is_empty() || model.device.is_gpu || model.picker.flips(Knob::Planar, None) {
        return found;
    }
    // `interleaved` fixes the range of the channels, so that range must hold in every call.
    let regions = model.regions_in_any_call();

    let pixels_of = |found: &Map<StageId, Pixels>, source: Source| {
        given.pixels.get(&source).or_else(|| found.get(&source.stage()?)).copied()
    };
    let reads_of = |id: StageId| {
        let reads = model.stages[&id].bodies.iter().flat_map(|body| &body.reads);
        reads.filter(move |read| read.source.stage() != Some(id))
    };
    // Whether a stage with its `own` pixels reads the same channel of `theirs`.
    let is_alike = |id: StageId, own: Pixels, read: &Read, theirs: Pixels| {
        own.channels == theirs.channels
            && exprs.uses(exprs[read.node].args[theirs.within], model.program.stage(id).coords[own.within])
    };
    for &id in model.stages.keys().filter(|&&id| is_ours(id)) {
        let Some(region) = regions.get(&id).filter(|region| region.len() > 1) else { continue };
        let follows = |read: &Read| {
            let theirs = pixels_of(&found, read.source)?;
            let own = Pixels { within: if theirs.within == 0 { 0 } else { region.len() - 1 }, ..theirs };
            let is_whole = region[own.within] == Bounds { lo: 0, hi: i64::from(own.channels) - 1 };
            let fits = own.channels > 1 && is_whole && model.is_pure(id, own.within) && is_alike(id, own, read, theirs);
            // A wrapper is never stored that way, but passes the layout on.
            (fits || model.is_wrapper(id)).then_some(own)
        };
        if let Some(pixels) = reads_of(id).find_map(follows) {
            found.insert(id, pixels);
        }
    }
    for &id in model.stages.keys().rev() {
        let own = pixels_of(&found, Source::Stage(id, 0));
        for (read, producer) in reads_of(id).filter_map(|read| Some(read).zip(read.source.stage())) {
            if !own.zip(found.get(&producer)).is_some_and(|(own, &theirs)| is_alike(id, own, read, theirs)) {
                found.remove(&producer);
            }
        }
    }
    found
}
