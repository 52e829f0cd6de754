//! The product of two matrices.

use anyhow::{Result, ensure};
use tintype::{Graph, Pipeline};

use super::scheduling::{Kernel, in_registers, register_tile};
use crate::app::{App, Input, Output, Scheduled};
use crate::options::Options;

pub const APP: App = App {
    name: "mat_mul",
    summary: "matrix product, on .npy arrays",
    inputs: &[Input::tensor("input", &[1024, 1024]), Input::tensor("b", &[1024, 1024])],
    output: Output { extents, ..Output::NUMBERS },
    parameters: &[],
    benchmark_settings: &[],
    build,
};

pub fn extents(inputs: &[&[usize]], _: &Options) -> Result<Vec<usize>> {
    let &[&[depth, height], &[width, rows]] = inputs else { unreachable!("ranks are checked") };
    ensure!(rows == depth, "`b` has {rows} rows; give it one for each of the input's {depth} columns");
    Ok(vec![width, height])
}

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let (a, b) = (g.input::<f32, 2>("input"), g.input::<f32, 2>("b"));
    // The edges let a schedule compute whole tiles, whatever the sizes.
    let (left, right) = (a.repeat_edge(), b.repeat_edge());
    let total = g.func("total", |[_, _]| 0.0f32);
    let ([x, y], [k]) = (total.coords(), g.domain("k", a.origin()[0], a.extents()[0]).coords());
    let accumulate = total.at_mut((x, y)).add(left.at((k, y)) * right.at((x, k)));
    let output = g.func("output", |[x, y]| total.at((x, y)));

    let mut s = g.schedule();
    if options.target.has_gpu() {
        // Patches alone are too few to hide the latency of their loads, so several threads share each sum.
        let (patch, unrolled, parts) = ([4, 8], 8, 4);
        let (group, _) = s.bound(output.loops()[0], 0, b.extents()[0]).split(accumulate.loops::<3>()[0], unrolled);
        let (_, part) = s.split(group, parts);
        let shares = s.rfactor([part]);
        let (stored, [k, turn, x, y, _]) = (s.in_all(shares.stage), shares.partial.loops());
        s.reorder([x, y, k, turn]).unroll(k, unrolled);
        Kernel::at_root(&mut s, stored, patch, [16, 8]).sums(&mut s, shares.stage, [x, y], patch);

        let [part, x, _] = shares.merge.loops();
        s.unroll(x, 4).unroll(part, parts);
        Kernel::at_root(&mut s, output, [4, 1], [32, 4]).private(&mut s, total, &[4, 1]);
    } else {
        let size @ [width, _] = register_tile(&options.target);
        let [x, y] = output.loops();
        let tile = s.bound(x, 0, b.extents()[0]).tile([x, y], size);
        let (band, rows) = s.split(tile.outer[1], 64);
        s.reorder([rows, tile.outer[0]])
            .never_partition(rows)
            .vectorize(tile.inner[0], options.target.lanes::<f32>().min(width));
        // Each task copies its columns of `b` together, since whole rows would crowd a few sets of the cache.
        let task = s.fuse(tile.outer[0], band);
        s.parallel(task).compute_at(right, task).vectorize(right.loops()[0], width);

        let [k, x, y] = accumulate.loops();
        s.reorder([x, y, k]);
        in_registers(&mut s, total, output, rows, [x, y], size);
    }
    (Pipeline::new(&options.function, (a, b), output).fast_math().untyped(), s)
}
