//! The tile sizes that are tried for a definition at the root.

use super::choices::Knob;
use super::model::Model;
use super::region::Bounds;
use super::shape::{BlockKind, Shape};
use crate::ir::DefinitionId;

/// For each loop, how many of its iterations a task has. On a GPU a task is a thread.
pub type Sizes = Vec<i64>;

const WIDTHS: [i64; 5] = [1024, 512, 256, 128, 64];
/// For a definition with too few rows to share out.
const CHUNKS: [i64; 6] = [1 << 18, 1 << 16, 1 << 14, 1 << 12, 1 << 10, 1 << 8];
const HEIGHTS: [i64; 7] = [256, 128, 64, 32, 16, 8, 2];
/// In register tiles.
const BLOCK_WIDTHS: [i64; 2] = [1, 4];
const BLOCK_HEIGHTS: [i64; 3] = [64, 16, 4];
const DEPTHS: [i64; 3] = [16, 4, 1];
const GPU_PATCHES: [[i64; 2]; 5] = [[1, 1], [4, 1], [1, 4], [4, 2], [4, 4]];

/// Those that a tuner may impose.
const OTHER_PATCHES: [[i64; 2]; 10] = [[4, 2], [4, 1], [4, 4], [1, 4], [1, 1], [2, 2], [8, 1], [8, 2], [1, 8], [4, 8]];
const SCALES: [f64; 5] = [1.0, 2.0, 0.5, 4.0, 0.25];
/// Scaled widths are multiples of this.
const WIDTH_STEP: i64 = 32;

pub fn candidates(model: &Model, id: DefinitionId, shape: &Shape, loops: &[Bounds]) -> Vec<Sizes> {
    if model.device.is_gpu { patches(model, id, shape, loops) } else { tiles(shape, loops) }
}

/// `sizes`, as a tuner has scaled them.
pub fn scaled(model: &Model, id: DefinitionId, shape: &Shape, loops: &[Bounds], sizes: &[i64]) -> Sizes {
    let mut sizes = sizes.to_vec();
    let steps = shape.block.map_or([WIDTH_STEP, 2], |block| [block.width, 2 * block.rows].map(i64::from));
    for ((at, knob), step) in [(shape.along, Knob::TileWidth), (shape.row, Knob::TileHeight)].into_iter().zip(steps) {
        let Some(at) = at.filter(|&at| shape.is_divisible(at)) else { continue };
        let scale = model.picker.pick(knob, id, &SCALES);
        if scale != 1.0 {
            sizes[at] = ((sizes[at] as f64 * scale / step as f64).ceil() as i64 * step).min(loops[at].extent());
        }
    }
    sizes
}

/// Whether a GPU's thread has several points, where it could have one.
pub fn is_optional_patch(shape: &Shape, sizes: &[i64]) -> bool {
    shape.block.is_none() && (0..sizes.len()).any(|at| shape.is_shared_out(at) && sizes[at] > 1)
}

fn tiles(shape: &Shape, loops: &[Bounds]) -> Vec<Sizes> {
    let is_divisible = |&at: &usize| shape.is_divisible(at);
    let (along, row) = (shape.along.filter(is_divisible), shape.row.filter(is_divisible));
    let planes: Vec<usize> = shape.outer.iter().copied().skip_while(|&at| Some(at) != shape.row).skip(1).collect();
    let whole = |at: usize| loops[at].extent();
    let with_whole = |at: usize, sizes: &[i64]| {
        let smaller = sizes.iter().copied().filter(|&size| size * 3 / 2 <= whole(at));
        (at, [whole(at)].into_iter().chain(smaller).collect::<Vec<i64>>())
    };
    let register_tile = shape.block.filter(|block| block.kind != BlockKind::Transpose);

    let mut choices: Vec<(usize, Vec<i64>)> = Vec::new();
    choices.extend(along.map(|at| match register_tile {
        Some(block) => (at, BLOCK_WIDTHS.map(|tiles| whole(at).min(tiles * i64::from(block.width))).into()),
        None if row.is_some_and(|row| whole(row) >= 64) || whole(at) <= 4096 => with_whole(at, &WIDTHS),
        None => with_whole(at, &CHUNKS),
    }));
    choices.extend(row.map(|at| match shape.block {
        Some(block) => with_whole(at, &BLOCK_HEIGHTS.map(|tiles| tiles * i64::from(block.rows))),
        // Short rows, as of a tall and narrow matrix, need many to make a task.
        None if whole(at) > 1 << 15 => with_whole(at, &CHUNKS),
        None => with_whole(at, &HEIGHTS),
    }));
    for (count, &at) in planes.iter().enumerate().filter(|(_, at)| is_divisible(at)) {
        choices.push(match () {
            // A volume's stencils reach into the neighbouring planes, and a convolution layer's weights serve many.
            () if count == 0 => with_whole(at, &DEPTHS),
            () if shape.factorable == Some(at) => with_whole(at, &[1]),
            () => (at, vec![1]),
        });
    }
    choices.extend(shape.channels.map(|at| with_whole(at, &[1])));
    combinations(loops.iter().map(|bounds| bounds.extent()).collect(), &choices)
}

fn combinations(first: Sizes, choices: &[(usize, Vec<i64>)]) -> Vec<Sizes> {
    let with = |sizes: &Sizes, at: usize, size: i64| [&sizes[..at], &[size], &sizes[at + 1..]].concat();
    choices.iter().fold(vec![first], |all, (at, sizes)| {
        all.iter().flat_map(|each| sizes.iter().map(|&size| with(each, *at, size))).collect()
    })
}

fn patches(model: &Model, id: DefinitionId, shape: &Shape, loops: &[Bounds]) -> Vec<Sizes> {
    let one: Sizes = (0..loops.len()).map(|at| if shape.is_shared_out(at) { 1 } else { loops[at].extent() }).collect();
    let sized = |patch: [i64; 2]| {
        let mut sizes = one.clone();
        for (at, size) in [shape.along, shape.row].into_iter().zip(patch) {
            at.into_iter()
                .filter(|&at| shape.is_shared_out(at))
                .for_each(|at| sizes[at] = size.min(loops[at].extent()));
        }
        sizes
    };
    let patches: Vec<Sizes> = match shape.block {
        Some(block) => vec![sized([block.width, block.rows].map(i64::from))],
        None if (0..loops.len()).all(|at| shape.is_free(at)) => {
            let imposed = OTHER_PATCHES.iter().filter(|_| model.body(id).taps.is_empty()).map(std::slice::from_ref);
            let options = Vec::from_iter([&GPU_PATCHES[..]].into_iter().chain(imposed));
            model.picker.pick(Knob::Patch, id, &options).iter().copied().map(sized).collect()
        }
        None => vec![one],
    };
    // Channels that share no work are better off in threads of their own.
    let channels = Vec::from_iter(shape.channels.map(|at| (at, vec![loops[at].extent(), 1])));
    patches.into_iter().flat_map(|patch| combinations(patch, &channels)).collect()
}
