//! One layer of a neural network: a 3×3 convolution, a bias and a rectifier.

use anyhow::{Result, ensure};
use tintype::{Graph, Pipeline};

use super::scheduling::{Kernel, in_registers, patches, register_tile};
use crate::app::{App, Input, Output, Scheduled};
use crate::options::Options;

pub const APP: App = App {
    name: "conv_layer",
    summary: "3×3 convolution with a bias and ReLU, on .npy arrays",
    inputs: &[
        Input::tensor("input", &[128, 102, 82, 5]),
        Input::tensor("filter", &[128, 3, 3, 128]),
        Input::tensor("bias", &[128]),
    ],
    output: Output { extents, ..Output::NUMBERS },
    parameters: &[],
    benchmark_settings: &[],
    build,
};

/// The number of channels, in and out, that the GPU schedule is specialized for.
const DEPTH: i32 = 128;

fn extents(inputs: &[&[usize]], _: &Options) -> Result<Vec<usize>> {
    let &[&[depth, width, height, batch], &[channels, i, j, k], &[biases]] = inputs else {
        unreachable!("ranks are checked")
    };
    ensure!(
        width >= 3 && height >= 3,
        "the input's shape is ({batch}, {height}, {width}, {depth}); give (n, y, x, k) with y and x at least 3"
    );
    ensure!(
        [i, j, k] == [3, 3, depth],
        "`filter` has the shape ({k}, {j}, {i}, {channels}); give ({depth}, 3, 3, c) for an input of {depth} channels"
    );
    ensure!(biases == channels, "`bias` has {biases} elements; give one for each of the filter's {channels} channels");
    Ok(vec![channels, width - 2, height - 2, batch])
}

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let (input, filter, bias) = (g.input::<f32, 4>("input"), g.input::<f32, 4>("filter"), g.input::<f32, 1>("bias"));
    // The edges let a schedule compute whole tiles, whatever the sizes.
    let (src, weights, offsets) = (input.repeat_edge(), filter.repeat_edge(), bias.repeat_edge());
    let total = g.func("total", |[c, _, _, _]| offsets.at(c));
    let window = g.domain("window", (input.origin()[0], 0, 0), (input.extents()[0], 3, 3));
    let ([c, x, y, n], [k, i, j]) = (total.coords(), window.coords());
    let accumulate = total.at_mut((c, x, y, n)).add(weights.at((c, i, j, k)) * src.at((k, x + i, y + j, n)));
    let output = g.func("output", |at: [_; 4]| total.at(at).max(0.0));

    let mut s = g.schedule();
    let [c, x, y, n] = output.loops();
    if options.target.has_gpu() {
        let (patch, rows) = ([4, 20], s.bound(c, 0, filter.extents()[0]).fuse(y, n));
        let [channels, pixels] = patches(&mut s, [c, x], patch);
        let grid = s.gpu_tile([channels, pixels, rows], [16, 1, 4]);
        let [k, i, j, c, x, _, _] = accumulate.loops();
        let (group, k) = s.split(k, 4);
        // In this order, NVIDIA's assembler finds the fewest conflicts between banks of registers.
        s.reorder([c, k, i, x, group, j]).unroll(i, 3).unroll(k, 4);
        Kernel { block: grid.blocks[0], thread: grid.threads[0] }.sums(&mut s, total, [c, x], patch);

        // Known strides make every address in the inner loop a constant offset.
        let strides = [(input, &[1, DEPTH][..]), (filter, &[1, DEPTH, 3 * DEPTH, 9 * DEPTH])];
        let mut is_usual = input.extents()[0].eq(DEPTH) & filter.extents()[0].eq(DEPTH);
        for (buffer, strides) in strides {
            is_usual =
                strides.iter().enumerate().fold(is_usual, |all, (d, &stride)| all & s.stride(buffer, d).eq(stride));
        }
        s.specialize(is_usual, s.clone());
    } else {
        let [width, _] = register_tile(&options.target);
        // Five pixels divide the usual widths, and leave registers to spare.
        let size = [width, 5];
        let tile = s.bound(c, 0, filter.extents()[0]).tile([c, x], size);
        let (band, row) = s.split(y, 20);
        s.reorder([tile.outer[1], row, tile.outer[0]]).never_partition(tile.outer[1]);
        s.vectorize(tile.inner[0], options.target.lanes::<f32>().min(width));
        let task = s.fuse(tile.outer[0], band);
        let task = s.fuse(task, n);
        // Each task lays its weights out in the order in which every tile reads them.
        let [c, i, j, k] = weights.loops();
        s.parallel(task).compute_at(weights, task).reorder_storage([c, k, i, j]).vectorize(c, width);
        s.compute_at(offsets, task);

        let [k, i, j, c, x, _, _] = accumulate.loops();
        s.reorder([c, x, k, i, j]).unroll(k, 4);
        in_registers(&mut s, total, output, tile.outer[1], [c, x], size);
    }
    (Pipeline::new(&options.function, (input, filter, bias), output).fast_math().untyped(), s)
}
