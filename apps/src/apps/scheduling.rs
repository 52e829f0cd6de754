//! Pieces of schedule that several apps use.

use tintype::traits::Scalar;
use tintype::{AnyFunc, Func, Loop, Schedule, Storage, Tail, Target};

/// The loops over a stage's strips of rows, and over the rows of one.
#[derive(Clone, Copy)]
pub struct Strips<'g> {
    pub strip: Loop<'g>,
    pub row: Loop<'g>,
}

impl<'g> Strips<'g> {
    /// Computes a stage at the root, with a task for each `height` rows. Any channels take turns at a row.
    #[track_caller]
    pub fn new(s: &mut Schedule<'g>, stage: impl Into<AnyFunc<'g>>, height: u32) -> Self {
        let stage = stage.into();
        let loops = stage.loops();
        s.compute_root(stage).reorder([&loops[2..], &loops[1..2]].concat());
        let (strip, row) = s.split(loops[1], height);
        s.parallel(strip);
        Strips { strip, row }
    }

    /// Computes, for each row, what the rows before it in the strip did not need of a stage.
    #[track_caller]
    pub fn slide<'s>(self, s: &'s mut Schedule<'g>, stage: impl Into<AnyFunc<'g>>) -> &'s mut Schedule<'g> {
        let stage = stage.into();
        s.store_at(stage, self.strip).compute_at(stage, self.row)
    }

    /// Computes, for each row, all that it needs of a stage.
    #[track_caller]
    pub fn per_row<'s>(self, s: &'s mut Schedule<'g>, stage: impl Into<AnyFunc<'g>>) -> &'s mut Schedule<'g> {
        let stage = stage.into();
        s.hoist_storage(stage, self.strip).compute_at(stage, self.row)
    }
}

/// Computes a stage a column of vectors at a time, so that each row takes over what the one above has worked out.
#[track_caller]
pub fn down_columns<'g>(s: &mut Schedule<'g>, [x, y]: [Loop<'g>; 2], lanes: u32, tail: Tail) {
    let (column, lane) = s.split(x, lanes);
    s.tail(column, tail).reorder([lane, y, column]).vectorize(lane, lanes);
}

/// Writes out the even and the odd points of a dimension, which settles `x / 2` and `x % 2` at compile
/// time. Gives the loops over the pairs and within one.
#[track_caller]
pub fn unroll_pairs<'g>(s: &mut Schedule<'g>, x: Loop<'g>) -> (Loop<'g>, Loop<'g>) {
    let (pair, parity) = s.align_bounds(x, 2, 0).split(x, 2);
    s.unroll(parity, 2);
    (pair, parity)
}

/// The columns and rows of `f32` sums that fit in the vector registers, beside one row of operands.
pub fn register_tile(target: &Target) -> [u32; 2] {
    match target.lanes::<f32>() {
        16 => [64, 6],
        8 => [16, 6],
        _ => [8, 5],
    }
}

/// Keeps a tile of `total` in registers, at a loop of its `consumer`. `update` has the loops of its update
/// along the tile, which must lie inside those over the domain.
#[track_caller]
pub fn in_registers<'g, const N: usize>(
    s: &mut Schedule<'g>,
    total: Func<'g, f32, N>,
    consumer: Func<'g, f32, N>,
    level: Loop<'g>,
    update: [Loop<'g>; 2],
    [width, height]: [u32; 2],
) {
    // Registers are stored whole, so that a consumer can take part of the tile.
    let stored = s.in_(total, [consumer]);
    s.compute_at(total, level).store_in(total, Storage::Register);
    s.compute_at(stored, level);
    for loops in [&total.loops()[..], &update, &stored.loops()] {
        s.vectorize(loops[0], width)
            .unroll(loops[1], height)
            .tail(loops[0], Tail::RoundUp)
            .tail(loops[1], Tail::RoundUp);
    }
}

/// The loops of a kernel at which other stages can be computed: once for a block, or by each thread for itself.
#[derive(Clone, Copy)]
pub struct Kernel<'g> {
    pub block: Loop<'g>,
    pub thread: Loop<'g>,
}

/// Gives each thread a patch of points, whose rows it loads and stores as vectors. Gives the loops over the patches.
#[track_caller]
pub fn patches<'g>(s: &mut Schedule<'g>, loops: [Loop<'g>; 2], patch @ [width, height]: [u32; 2]) -> [Loop<'g>; 2] {
    let tile = s.tile(loops, patch);
    if width > 1 {
        s.vectorize(tile.inner[0], width);
    }
    s.unroll(tile.inner[1], height);
    tile.outer
}

impl<'g> Kernel<'g> {
    /// A kernel over two loops, and over all that lie outside them, with a patch for each thread.
    #[track_caller]
    pub fn new(s: &mut Schedule<'g>, loops: &[Loop<'g>], patch: [u32; 2], threads: [u32; 2]) -> Self {
        let patches = patches(s, [loops[0], loops[1]], patch);
        let tile = s.tile(patches, threads);
        let planes = loops[2..].iter().copied().reduce(|inner, outer| s.fuse(inner, outer));
        s.gpu_blocks(tile.outer.into_iter().chain(planes).collect::<Vec<_>>()).gpu_threads(tile.inner);
        Kernel { block: tile.outer[0], thread: tile.inner[0] }
    }

    /// The same for a stage that is computed at the root.
    #[track_caller]
    pub fn at_root(s: &mut Schedule<'g>, stage: impl Into<AnyFunc<'g>>, patch: [u32; 2], threads: [u32; 2]) -> Self {
        let stage = stage.into();
        Kernel::new(s.compute_root(stage), &stage.loops(), patch, threads)
    }

    /// The same for a stage with `channels` planes, all of which each thread computes.
    #[track_caller]
    pub fn over_pixels<T: Scalar>(
        s: &mut Schedule<'g>,
        stage: Func<'g, T, 3>,
        channels: u32,
        patch: [u32; 2],
        threads: [u32; 2],
    ) -> Self {
        let [x, y, c] = stage.loops();
        Kernel::new(s.compute_root(stage).reorder([c, x, y]).unroll(c, channels), &[x, y], patch, threads)
    }

    /// Each thread computes what it needs of a stage, which has these extents, in its registers.
    #[track_caller]
    pub fn private(self, s: &mut Schedule<'g>, stage: impl Into<AnyFunc<'g>>, extents: &[u32]) {
        let stage = stage.into();
        s.compute_at(stage, self.thread);
        for (each, &extent) in stage.loops().into_iter().zip(extents) {
            s.unroll(each, extent);
        }
    }

    /// Each thread keeps a patch of `total` in its registers. `update` has the loops of its update along the patch.
    #[track_caller]
    pub fn sums(self, s: &mut Schedule<'g>, total: impl Into<AnyFunc<'g>>, update: [Loop<'g>; 2], patch: [u32; 2]) {
        let total = total.into();
        s.compute_at(total, self.thread);
        for loops in [&total.loops()[..2], &update] {
            for (&each, extent) in loops.iter().zip(patch) {
                s.unroll(each, extent).tail(each, Tail::RoundUp);
            }
        }
    }

    /// The threads of a block compute a stage in shared memory, a patch each.
    #[track_caller]
    pub fn shared(self, s: &mut Schedule<'g>, stage: impl Into<AnyFunc<'g>>, patch: [u32; 2]) {
        let (stage, level) = (stage.into(), self.block);
        let [x, y, ref others @ ..] = stage.loops()[..] else { unreachable!("it is an image") };
        s.compute_at(stage, level).reorder([others, &[x, y]].concat());
        if patch[0] > 1 {
            s.align_storage(x, patch[0]);
        }
        let patches = patches(s, [x, y], patch);
        s.gpu_threads(patches);
    }
}

/// Computes a small stage at the root in a kernel of its own, with a thread for each point.
#[track_caller]
pub fn gpu_pass<'g>(s: &mut Schedule<'g>, stage: impl Into<AnyFunc<'g>>) {
    let stage = stage.into();
    match stage.loops()[..] {
        [x] => _ = s.compute_root(stage).gpu_tile([x], [64]),
        _ => _ = Kernel::at_root(s, stage, [1, 1], [32, 4]),
    }
}
