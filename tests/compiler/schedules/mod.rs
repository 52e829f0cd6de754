//! Schedules as data: each owns what it makes, and can be printed, saved and loaded.

mod dimensions;
mod handles;
mod independence;
mod interleaved;
mod saved;

use tintype::{Func, Graph, Idx, Input, Layout, Pipeline, Schedule, Storage, Tail, Update};

/// An algorithm with something for every method of a schedule to work on.
struct Sampler<'g> {
    graph: &'g Graph,
    image: Input<'g, u8, 3>,
    gain: tintype::Expr<'g, i32>,
    grey: Func<'g, i32, 2>,
    across: Func<'g, i32, 2>,
    down: Func<'g, i32, 2>,
    counts: Func<'g, i32, 1>,
    count: Update<'g>,
    out: Func<'g, i32, 2>,
    pipeline: Pipeline<'g>,
}

impl<'g> Sampler<'g> {
    fn new(g: &'g Graph) -> Self {
        let (image, gain) = (g.input::<u8, 3>("image"), g.param::<i32>("gain"));
        let (src, taps) = (image.repeat_edge(), g.domain("taps", 0, 5));
        let grey = g.func("grey", |[x, y]| src.at((x, y, 1)).cast::<i32>());
        let across = g.func("across", |[x, y]| taps.sum(grey.at((x + taps.coords()[0], y))));
        let down = g.func("down", |[x, y]| grey.at((x, y - 1)) + grey.at((x, y + 1)));
        let counts = g.func("counts", |[_]| g.constant(0i32));
        let [rx, ry] = g.domain("pixels", [0, 0], [image.extents()[0], image.extents()[1]]).coords();
        let count = counts.at_mut(image.at((rx, ry, 0)).cast::<Idx>()).add(1);
        let out = g.func("out", |[x, y]| {
            across.at((x, y)) + across.at((x, y + 1)) + down.at((x, y)) * gain + counts.at(x.clamp(0, 255))
        });
        let pipeline = Pipeline::new("sampler", (image, gain), out).untyped();
        Sampler { graph: g, image, gain, grey, across, down, counts, count, out, pipeline }
    }

    /// With [`for_gpu`](Self::for_gpu), it calls every method.
    fn for_cpu(&self) -> Schedule<'g> {
        let Sampler { image, gain, grey, across, down, counts, count, out, .. } = *self;
        let ([x, y], mut s) = (out.loops(), self.graph.schedule());
        let tile = s.tile([x, y], [64, 16]);
        let tiles = s.fuse(tile.outer[0], tile.outer[1]);
        s.parallel(tiles).vectorize(tile.inner[0], 8).tail(tile.outer[1], Tail::Guard).stream_stores(out);
        s.never_partition(tile.inner[1]).prefetch(counts, tile.inner[1], 2).bound(counts.loops()[0], 0, 256);

        s.compute_at(across, tile.inner[1]).store_at(across, tiles).fold_storage(across.loops()[1], 2);
        s.always_partition(across.loops()[0]).unroll(across.reductions()[0].update.loops::<3>()[0], 5);
        s.compute_at(down, tiles).store_in(down, Storage::Stack).align_bounds(down.loops()[0], 8, 0);
        let (copy, own_grey) = (s.in_(grey, [across]), s.clone_in(grey, [down]));
        let ([x, y], [own_x, own_y]) = (copy.loops(), own_grey.loops());
        s.compute_at(copy, tiles).reorder([y, x]).reorder_storage([y, x]).align_storage(y, 4);
        s.compute_at(own_grey, tiles).hoist_storage(own_grey, tiles).reorder([own_y, own_x]).compute_with(own_x, x);

        let [_, ry] = count.loops();
        let (strip, _) = s.split(ry, 32);
        let parts = s.rfactor([strip]);
        s.compute_root(parts.stage).store_root(parts.stage).hoist_storage_root(parts.stage);
        s.parallel(parts.partial.loops::<3>()[2]).vectorize(parts.merge.loops::<2>()[1], 8);

        let mut interleaved = self.graph.schedule();
        let staged = interleaved.in_all(image);
        interleaved.layout(image, Layout::Interleaved(3)).compute_root(staged);
        s.specialize(
            s.stride(image, 0).eq(3) & (gain * 2).lt(9) & s.extent(out, 0).ge(image.extents()[0] / 2),
            interleaved,
        );
        s
    }

    fn for_gpu(&self) -> Schedule<'g> {
        let Sampler { gain, across, down, counts, count, out, .. } = *self;
        let mut s = self.graph.schedule();
        let tile = s.gpu_tile(out.loops(), [32, 4]);
        s.compute_at(across, tile.blocks[0]).gpu_threads(across.loops()).gpu_constant(gain);
        let [x, y] = down.loops();
        let (warps, lanes) = s.split(x, 32);
        s.compute_root(down).gpu_blocks([warps, y]).gpu_lanes(lanes);
        s.gpu_single_thread(counts).atomic(count).gpu_tile(count.loops(), [16, 16]);
        s
    }
}
