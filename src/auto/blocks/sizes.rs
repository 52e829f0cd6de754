//! The patches and the blocks that are tried for a definition at the root, and those that a stage in shared memory gets.

use super::Member;
pub use super::accesses::WARP;
use crate::auto::choices::Knob;
use crate::auto::model::Model;
use crate::auto::shape::BlockKind;

/// The likeliest first, for a tuner to impose.
const PATCHES: [[i64; 2]; 9] = [[4, 2], [4, 4], [4, 1], [1, 4], [1, 8], [2, 2], [1, 1], [2, 1], [8, 2]];
const TILES_OF_SUMS: [[i64; 2]; 9] = [[4, 8], [8, 8], [4, 4], [8, 4], [4, 10], [4, 5], [4, 20], [4, 2], [1, 1]];
const BLOCKS: [[i64; 2]; 4] = [[32, 4], [16, 8], [32, 8], [8, 16]];
const OTHER_BLOCKS: [[i64; 2]; 4] = [[64, 2], [32, 2], [8, 8], [16, 4]];
/// A kernel with fewer threads than this has blocks of one warp, to reach every multiprocessor.
pub const FEW_THREADS: f64 = 16_384.0;
/// The threads of a row that the root may leave to the margins of the stages in shared memory.
const SPARE_THREADS: [i64; 3] = [1, 2, 6];
/// The elements of a row that each of the threads which share it should have.
const ROW_SHARE: i64 = 16;
pub const MAX_ROW_THREADS: i64 = 256;
/// The turns of a row's lanes that are unrolled, so that their loads start together.
pub const UNROLLED_TURNS: i64 = 4;
/// The fewest steps that a thread takes of a sum that threads share.
pub const MIN_SHARED_STEPS: f64 = 16.0;
const MAX_PATCH_SIDE: i64 = 8;

#[derive(Clone, PartialEq)]
pub struct Sizes {
    /// For each loop, how many of its iterations a thread has.
    pub patch: Vec<i64>,
    /// Along the root's row and down its column: all threads of a block, and those that compute the root.
    pub block: [i64; 2],
    pub threads: [i64; 2],
    /// Whether a block has whole rows, which it goes along in turns.
    pub has_whole_rows: bool,
}

/// The threads that share a row of so many elements, and how many rows a block then has.
pub fn block_for_rows(model: &Model, length: i64) -> [i64; 2] {
    let most = MAX_ROW_THREADS.min(model.device.block_threads);
    let lanes = (1 << (length / ROW_SHARE).max(WARP).ilog2()).min(most);
    [lanes, (most.min(128) / lanes).max(1)]
}

pub fn candidates(model: &Model, root: &Member) -> Vec<Sizes> {
    let (id, shape, loops) = (root.definition, &root.work.shape, &root.loops);
    let axes = shape.axes().map(|at| at.filter(|&at| shape.is_free(at)));
    let one = Vec::from_iter((0..loops.len()).map(|at| if shape.is_shared_out(at) { 1 } else { loops[at].extent() }));
    let imposed = |knob: Knob, usual: &'static [[i64; 2]], others: &'static [[i64; 2]]| {
        let singles = usual.iter().chain(others).map(std::slice::from_ref);
        model.picker.pick(knob, id, &Vec::from_iter([usual].into_iter().chain(singles)))
    };
    let near = || model.program.stages_read_by(id.stage).chain([id.stage]);
    let patches = match shape.block {
        _ if model.is_left_unwritten(id) => &[[1, 8]],
        // A warp waits for the slowest of its points.
        _ if near().flat_map(|id| model.program.definitions_of(id)).any(|id| model.may_end_early(id)) => &[[1, 1]],
        _ if shape.shares_domain || !shape.is_sum || model.is_scatter(id) => &[[1, 1]],
        Some(_) => imposed(Knob::Patch, &TILES_OF_SUMS, &[]),
        None => imposed(Knob::Patch, &PATCHES, &[]),
    };
    let sized = |sides: &[i64; 2]| {
        let mut patch = one.clone();
        axes.iter()
            .zip(sides)
            .for_each(|(at, &side)| at.iter().for_each(|&at| patch[at] = side.min(loops[at].extent())));
        patch
    };
    // Of two that seem equally quick, the smaller is taken.
    let mut patches: Vec<Vec<i64>> = patches.iter().map(sized).collect();
    patches.sort_by_key(|patch| patch.iter().map(|&size| size.ilog2()).sum::<u32>());
    // Channels that share no work are better off in threads of their own.
    if let Some(at) = shape.channels.filter(|_| model.storage[&root.source()].pixels.is_none()) {
        patches.extend(patches.clone().into_iter().map(|patch| [&patch[..at], &[1], &patch[at + 1..]].concat()));
    }

    let (blocks, mut all) = (imposed(Knob::Block, &BLOCKS, &OTHER_BLOCKS), Vec::new());
    for patch in patches {
        let count = |at: usize| (loops[at].extent() as u64).div_ceil(patch[at] as u64);
        let is_few = (0..loops.len()).map(|at| count(at) as f64).product::<f64>() < FEW_THREADS;
        let [across, down] = axes.map(|at| at.map_or(1, count).next_power_of_two() as i64);
        let mut add = |block: [i64; 2], spare: i64, has_whole_rows: bool| {
            let sizes = Sizes { patch: patch.clone(), block, threads: [block[0] - spare, block[1]], has_whole_rows };
            all.extend((!all.contains(&sizes)).then_some(sizes));
        };
        for &[width, height] in blocks {
            let threads =
                if is_few && blocks.len() > 1 { WARP } else { width * height }.min(model.device.block_threads);
            let rows = (threads / width.min(across).min(threads)).min(down);
            let block = [(threads / rows).min(across), rows];
            add(block, 0, false);
            let has_margins =
                !is_few && id.index == 0 && block[0] == width && width > 8 && !shape.is_block(BlockKind::Consumer);
            SPARE_THREADS
                .iter()
                .filter(|&&spare| has_margins && 4 * spare < width)
                .for_each(|&spare| add(block, spare, false));
        }
        if let [Some(along), Some(row)] = axes
            && model.has_sums_along_rows
            && id.index == 0
            && patch[row] == 1
        {
            add(block_for_rows(model, loops[along].extent()), 0, true);
        }
    }
    all
}

/// The side of the patches with which `threads` cover `extent` points in the least time.
pub fn side(extent: i64, threads: i64, can_grow: bool, is_vector: bool) -> i64 {
    let sides =
        (1..=MAX_PATCH_SIDE).filter(|&side| (can_grow || extent % side == 0) && (!is_vector || side & (side - 1) == 0));
    // A turn costs about as much as a point.
    sides.min_by_key(|&side| (extent as u64).div_ceil((side * threads) as u64) as i64 * (side + 1)).unwrap_or(1)
}
