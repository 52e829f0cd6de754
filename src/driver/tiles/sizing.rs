//! Chooses the size of a pass's tiles.
//!
//! It starts from one tile for everything, and halves the dimension that adds the least reading until a tile fits. It then
//! goes on while that is nearly free, since small tiles stay in the cache and let reading overlap with computing. The search
//! looks at a few tiles only, so the result is checked against all of them, and any that is too large joins those few.

use std::ops::Range;

use tintype_runtime::{Context, Error, ErrorKind};

use super::Options;
use super::pass::{Image, Pass, middle_tile, tile_at, tiles};
use super::shape::{extents, origin, points};
use crate::driver::kernels;
use crate::ir::{Source, brief, shown_bytes};
use crate::lower::Work;

const MAX_TILES: f64 = (1 << 22) as f64;
/// Tiles that each need much of the image may fit, and yet would never be done. Unless they are few, they may cost only this many
/// times what one tile for everything would.
const MAX_REPETITION: f64 = 1000.0;
const FEW_TILES: f64 = 1000.0;
/// The chunks of an image that shrinks get no smaller than this along any dimension.
const LEAST_SHRUNK_CHUNK: usize = 64;
/// A tile that needs no more than this many times its own points is not to blame for not fitting.
const NEAR: f64 = 16.0;
/// A tile of this many bytes is not worth making smaller. A GPU needs more, and so does a store, which decodes several chunks at once.
const COMFORTABLE_BYTES: f64 = (16 << 20) as f64;
const COMFORTABLE_STORE_BYTES: f64 = (64 << 20) as f64;
const COMFORTABLE_GPU_BYTES: f64 = (128 << 20) as f64;
/// How much more the pass may cost for the sake of that.
const COMFORT_COST: f64 = 1.05;
/// And for the sake of tiles that are made of whole chunks.
const WHOLE_CHUNKS_COST: f64 = 2.0;
/// Costs are in bytes read. These are those of starting a tile, and a run of neighbouring elements.
const TILE_COST: f64 = (64 << 10) as f64;
const RUN_COST: f64 = 512.0;

/// What the size of a tile should be a multiple of, in one dimension.
#[derive(Clone, Copy)]
struct Grain {
    size: usize,
    /// Whether it must be, as for a sink's chunks.
    is_fixed: bool,
}

struct Search<'a> {
    pass: &'a Pass,
    grains: Vec<Option<Grain>>,
    start: Vec<usize>,
    /// A point of each tile that is looked at.
    samples: Vec<Vec<i32>>,
    /// The most bytes in one buffer.
    buffer_limit: f64,
    comfortable_bytes: f64,
}

/// `kept` bytes of the budget are taken already. Gives the cost of the pass.
pub fn choose_tile(pass: &mut Pass, kept: f64, options: &Options, context: &Context) -> Result<f64, Error> {
    let budget = options.memory as f64 - kept;
    let (mut search, mut room) = (Search::new(pass, options, context)?, budget);
    let size = loop {
        let size = search.size_within(room).map_err(|least| search.refusal(&least, options.memory))?;
        let buffers = search.buffer_bytes(&size);
        let (needed, largest) = search.with_scratch(&size, buffers, budget, context);
        if needed > budget || largest > search.buffer_limit {
            room = buffers * (budget / needed).min(search.buffer_limit / largest).min(0.75);
            continue;
        }
        search.sample_largest_tiles(&size);
        if search.fits(&size, budget - (needed - buffers)) {
            break size;
        }
        room = room.min(budget - (needed - buffers));
    };
    let cost = search.cost(&size);
    set_tile(pass, size);
    Ok(cost)
}

pub fn set_tile(pass: &mut Pass, size: Vec<usize>) {
    let chunk = |(grain, &size): (Option<Grain>, &usize)| grain.map_or(size, |grain| grain.size.min(size));
    (pass.chunks, pass.tile) = (grains(pass).into_iter().zip(&size).map(chunk).collect(), size);
}

/// A dimension with no chunks of its own takes those of the input's dimension that it most likely follows.
fn grains(pass: &Pass) -> Vec<Option<Grain>> {
    let (rank, own) = (pass.rank(), pass.writes[0].1.shape.chunks.as_ref());
    let chunked = pass.reads.iter().filter_map(|(_, image)| Some((image.shape.region(), image.shape.chunks.as_ref()?)));
    let chunked = Vec::from_iter(chunked);
    let grain = |(d, whole): (usize, &Range<i32>)| {
        if let Some(&size) = own.and_then(|chunks| chunks.get(d)) {
            return Some(Grain { size, is_fixed: true });
        }
        let (position, count) = if d < rank { (d, rank) } else { (d - rank, pass.space.len() - rank) };
        let choices = chunked.iter().flat_map(|(region, chunks)| {
            let in_place = move |theirs: usize| theirs == position && region.len() == count;
            region
                .iter()
                .zip(*chunks)
                .enumerate()
                .map(move |(theirs, (range, &size))| (range.len(), size, in_place(theirs)))
        });
        let is_related =
            |&(extent, _, is_in_place): &(usize, usize, bool)| is_in_place || d >= rank || extent == whole.len();
        let (extent, size, _) = choices.filter(is_related).min_by_key(|&(extent, _, is_in_place)| {
            (extent != whole.len(), !is_in_place, extent.abs_diff(whole.len()))
        })?;
        // An image that shrinks keeps its number of chunks, and one that is only cropped keeps their size.
        let shrinkage = (extent as f64 / whole.len() as f64).max(1.0);
        Some(Grain {
            size: if shrinkage < 1.5 {
                size
            } else {
                ((size as f64 / shrinkage).round() as usize).max(size.min(LEAST_SHRUNK_CHUNK))
            },
            is_fixed: false,
        })
    };
    pass.space.iter().enumerate().map(grain).collect()
}

impl<'a> Search<'a> {
    fn new(pass: &'a Pass, options: &Options, context: &Context) -> Result<Self, Error> {
        let (grains, mut start, has_gpu) = (grains(pass), extents(&pass.space), options.target.has_gpu());
        let free = if pass.is_ordered { pass.rank() } else { start.len() };
        for (size, grain) in start.iter_mut().zip(&grains).take(if options.groups_chunks { 0 } else { free }) {
            *size = grain.map_or(*size, |grain| grain.size.min(*size));
        }
        let at = |pick: fn(&Range<i32>) -> i32| pass.space.iter().map(pick).collect();
        let samples = vec![at(|all| all.start), at(|all| all.start.midpoint(all.end - 1)), at(|all| all.end - 1)];
        let buffer_limit = if has_gpu { context.buffer_limit(&kernels::apis_of(&options.target))? } else { u64::MAX };
        let comfortable_bytes = match grains.iter().any(Option::is_some) {
            _ if has_gpu => COMFORTABLE_GPU_BYTES,
            true => COMFORTABLE_STORE_BYTES,
            false => COMFORTABLE_BYTES,
        };
        Ok(Search { pass, grains, start, samples, buffer_limit: buffer_limit as f64, comfortable_bytes })
    }

    /// Or else the smallest size that was tried.
    fn size_within(&self, room: f64) -> Result<Vec<usize>, Vec<usize>> {
        match [false, true].map(|may_cut_chunks| self.shrink(room, may_cut_chunks)) {
            [Ok(whole), Ok(cut)] if self.cost(&whole) > WHOLE_CHUNKS_COST * self.cost(&cut) => Ok(cut),
            [whole, cut] => whole.or(cut),
        }
    }

    fn shrink(&self, room: f64, may_cut_chunks: bool) -> Result<Vec<usize>, Vec<usize>> {
        let mut size = self.start.clone();
        while !self.fits(&size, room) {
            let smaller = self.halved(&size, may_cut_chunks).filter(|smaller| self.is_bearable(smaller));
            size = smaller.ok_or(size)?;
        }
        let most = self.cost(&size) * COMFORT_COST;
        while self.buffer_bytes(&size) > self.comfortable_bytes
            && let Some(smaller) = self.halved(&size, false)
            && self.cost(&smaller) <= most
            && self.is_bearable(&smaller)
            && self.fits(&smaller, room)
        {
            size = smaller;
        }
        if self.is_bearable(&size) { Ok(size) } else { Err(size) }
    }

    fn is_bearable(&self, size: &[usize]) -> bool {
        let (count, whole) = (self.count(size), extents(&self.pass.space));
        count < FEW_TILES || (count <= MAX_TILES && self.cost(size) <= MAX_REPETITION * self.cost(&whole))
    }

    /// The cheapest size with one dimension halved, and of equals the outermost.
    fn halved(&self, size: &[usize], may_cut_chunks: bool) -> Option<Vec<usize>> {
        let halve = |d: usize| {
            let half = match self.grains[d] {
                Some(grain) if size[d] > grain.size => size[d].div_ceil(2 * grain.size) * grain.size,
                Some(grain) if grain.is_fixed || !may_cut_chunks => size[d],
                _ => size[d].div_ceil(2),
            };
            let smaller = [&size[..d], &[half], &size[d + 1..]].concat();
            (half < size[d] && self.pass.can_cut(size, d)).then(|| (self.cost(&smaller), smaller))
        };
        (0..size.len()).rev().filter_map(halve).min_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
    }

    fn count(&self, size: &[usize]) -> f64 {
        self.pass.space.iter().zip(size).map(|(whole, &size)| whole.len().div_ceil(size) as f64).product()
    }

    fn cost(&self, size: &[usize]) -> f64 {
        let (pass, tile) = (self.pass, middle_tile(&self.pass.space, size));
        let reads =
            pass.reads.iter().zip(pass.regions(&tile)).map(|((_, image), region)| transfer_cost(image, &region));
        let writes = pass.writes.iter().map(|(_, image)| transfer_cost(image, &tile[..pass.rank()]));
        let work = pass.reach.work(&tile).into_iter().map(|work| volume(&work.computed));
        // Tiles at the far edges are cut short.
        reads.chain(writes).chain(work).sum::<f64>() * points(&pass.space) / points(&tile)
            + TILE_COST * self.count(size)
    }

    /// The most that each image's buffer holds, over the samples.
    fn buffers(&self, size: &[usize]) -> Vec<f64> {
        let pass = self.pass;
        let mut most = vec![0f64; pass.reads.len()];
        for point in &self.samples {
            let regions = pass.regions(&tile_at(&pass.space, size, point));
            for ((most, (_, image)), region) in most.iter_mut().zip(&pass.reads).zip(regions) {
                *most = most.max(image.bytes(&region));
            }
        }
        let tile = middle_tile(&pass.space, size);
        most.extend(pass.writes.iter().map(|(_, image)| image.bytes(&tile[..pass.rank()])));
        most
    }

    /// While one tile is computed, the next is read and the last written.
    fn buffer_bytes(&self, size: &[usize]) -> f64 {
        self.buffers(size).iter().sum::<f64>() * self.count(size).min(2.0)
    }

    fn fits(&self, size: &[usize], room: f64) -> bool {
        self.buffer_bytes(size) <= room && self.buffers(size).iter().all(|&bytes| bytes <= self.buffer_limit)
    }

    /// The bytes of the buffers and the stages together, and of the largest stage.
    fn with_scratch(&self, size: &[usize], buffers: f64, budget: f64, context: &Context) -> (f64, f64) {
        let (pass, algorithm) = (self.pass, &self.pass.code.algorithm);
        let totals = |stages: Vec<f64>| (buffers + stages.iter().sum::<f64>(), stages.into_iter().fold(0.0, f64::max));
        let stored = |point: &Vec<i32>| {
            let mut work = pass.reach.work(&tile_at(&pass.space, size, point));
            work.retain(|work| !algorithm.signature.outputs.contains(&work.stage));
            totals(
                work.iter()
                    .map(|work| volume(&work.computed) * self.point_bytes(Source::Stage(work.stage, 0)))
                    .collect(),
            )
        };
        let stored = Vec::from_iter(self.samples.iter().map(stored));
        let (middle, most) =
            (stored[1], stored.iter().copied().max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are some"));
        if most.0 <= budget && most.1 <= self.buffer_limit {
            return most;
        }
        // A schedule mostly keeps far less than every stage. Other tiles than the typical one are taken to be in proportion.
        let scale = if middle.0 > buffers { (most.0 - buffers) / (middle.0 - buffers) } else { 1.0 };
        let scratch = pass.code.scratch(context, &pass.typical(size));
        scratch.map_or(most, |stages| totals(stages.into_iter().map(|bytes| bytes * scale).collect()))
    }

    fn point_bytes(&self, source: Source) -> f64 {
        let program = &self.pass.code.algorithm.program;
        match source {
            Source::Input(id) => program.input(id).element.bytes().into(),
            Source::Stage(id, _) => program.element_types(id).iter().map(|ty| f64::from(ty.bytes())).sum(),
        }
    }

    fn sample_largest_tiles(&mut self, size: &[usize]) {
        let mut largest = vec![(0.0, self.samples[0].clone()); self.pass.reads.len()];
        for tile in tiles(&self.pass.space, size) {
            for (most, region) in largest.iter_mut().zip(self.pass.regions(&tile)) {
                if points(&region) > most.0 {
                    *most = (points(&region), origin(&tile));
                }
            }
        }
        self.samples.extend(largest.into_iter().map(|most| most.1));
    }

    /// Names the stage that needs the most beyond what is asked of it, and the most that a tile needs of anything.
    fn refusal(&self, size: &[usize], memory: u64) -> Error {
        let (pass, program) = (self.pass, &self.pass.code.algorithm.program);
        let needs = |Work { stage, asked, computed, reads }: Work| {
            let all = [(Source::Stage(stage, 0), computed)].into_iter().chain(reads);
            all.map(move |(source, needed)| (volume(&needed) / volume(&asked).max(1.0), stage, source, needed))
        };
        let work = self.samples.iter().flat_map(|point| pass.reach.work(&tile_at(&pass.space, size, point)));
        let needs = Vec::from_iter(work.flat_map(needs));
        // Of equals, the first is nearest to the output.
        let culprit = needs.iter().rev().max_by(|a, b| a.0.total_cmp(&b.0)).expect("there is an output").1;
        let sizes =
            needs.iter().map(|(_, _, source, needed)| (volume(needed) * self.point_bytes(*source), source, needed));
        let (bytes, &source, needed) = sizes.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there is an output");
        let shown = |sizes: &[usize]| Vec::from_iter(sizes.iter().map(usize::to_string)).join(" × ");
        let (stage, tile) = (program.stage(culprit), if size.is_empty() { "1".into() } else { shown(size) });
        let cause = match volume(needed) <= NEAR * size.iter().map(|&extent| extent as f64).product::<f64>() {
            true => format!(
                ": a tile of {tile} does not fit, and a smaller one would cut the output's chunks, or make more than 2^22 \
                 tiles; allow more memory, or use smaller chunks"
            ),
            false => format!(
                ", since stage `{}` ({}) reaches too far: a tile of {tile} needs {} points of {}, which alone take {}; allow \
                 more memory, or limit what that stage reads",
                stage.name,
                brief(stage.location),
                shown(&Vec::from_iter(needed.iter().flatten().map(|range| range.clone().count()))),
                program.describe_source(source),
                shown_bytes(bytes),
            ),
        };
        let message = format!(
            "`{}` cannot be tiled within {}{cause}",
            pass.code.algorithm.signature.name,
            shown_bytes(memory as f64)
        );
        Error::new(ErrorKind::Memory, message)
    }
}

fn volume(needed: &Option<Vec<Range<i64>>>) -> f64 {
    needed.as_ref().map_or(0.0, |region| region.iter().map(|range| range.clone().count() as f64).product())
}

/// Whole chunks are read, or else runs of neighbours.
fn transfer_cost(image: &Image, region: &[Range<i32>]) -> f64 {
    let whole = image.shape.region();
    let Some(chunks) = image.shape.chunks.as_ref().filter(|_| points(region) > 0.0) else {
        let order = image.shape.order();
        let outer = order.iter().skip_while(|&&d| region[d] == whole[d]).skip(1);
        return image.bytes(region) + RUN_COST * outer.map(|&d| region[d].len() as f64).product::<f64>();
    };
    let [first, last] =
        [origin(region), region.iter().map(|range| range.end - 1).collect()].map(|at| tile_at(&whole, chunks, &at));
    image.bytes(&Vec::from_iter(first.iter().zip(last).map(|(first, last)| first.start..last.end)))
}
