//! The tile sizes that are tried for a definition at the root, on a CPU.

use crate::auto::choices::Knob;
use crate::auto::model::Model;
use crate::auto::region::Bounds;
use crate::auto::shape::{BlockKind, Shape};
use crate::ir::DefinitionId;

/// For each loop, how many of its iterations a task has.
pub type Sizes = Vec<i64>;

const WIDTHS: [i64; 5] = [1024, 512, 256, 128, 64];
/// For a definition with too few rows to share out.
const CHUNKS: [i64; 6] = [1 << 18, 1 << 16, 1 << 14, 1 << 12, 1 << 10, 1 << 8];
const HEIGHTS: [i64; 7] = [256, 128, 64, 32, 16, 8, 2];
/// In register tiles.
const BLOCK_WIDTHS: [i64; 2] = [1, 4];
const BLOCK_HEIGHTS: [i64; 3] = [64, 16, 4];
const DEPTHS: [i64; 3] = [16, 4, 1];

/// Those that a tuner may impose.
const SCALES: [f64; 5] = [1.0, 2.0, 0.5, 4.0, 0.25];
/// Scaled widths are multiples of this.
const WIDTH_STEP: i64 = 32;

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

pub fn candidates(shape: &Shape, loops: &[Bounds]) -> Vec<Sizes> {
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
