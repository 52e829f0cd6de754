//! A video frame in NV12 to RGB, by BT.601 in fixed point.

use anyhow::{Result, ensure};
use tintype::{Graph, Pipeline, mux};

use super::{RESAMPLED_RGB, kernel};
use crate::app::{App, Input, Layout, Output, Scheduled};
use crate::options::Options;

const LUMA: Input = Input { photo: None, ..Input::GREY };

pub const APP: App = App {
    name: "nv12",
    summary: "NV12 to RGB, from .npy arrays",
    inputs: &[LUMA, Input { name: "chroma", layout: Layout::Interleaved, benchmark_extents: &[2, 960, 540], ..LUMA }],
    output: Output { extents, ..RESAMPLED_RGB },
    parameters: &[],
    benchmark_settings: &[],
    build,
};

fn extents(inputs: &[&[usize]], _: &Options) -> Result<Vec<usize>> {
    let &[&[width, height], chroma] = inputs else { unreachable!("ranks are checked") };
    let (columns, rows) = (width.div_ceil(2), height.div_ceil(2));
    ensure!(chroma == [2, columns, rows], "`chroma` does not fit the input; give it the shape ({rows}, {columns}, 2)");
    Ok(vec![3, width, height])
}

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let (input, chroma) = (g.input::<u8, 2>("input"), g.input::<u8, 3>("chroma"));
    let output = g.func("output", |[x, y, c]| {
        let luma = (input.at((x, y)).cast::<i32>() - 16).max(0) * 1220542;
        let [u, v] = [0, 1].map(|k| chroma.at((x / 2, y / 2, k)).cast::<i32>() - 128);
        let colour = mux(c, [1673527 * v, -852492 * v - 409993 * u, 2116026 * u]);
        ((luma + colour + (1 << 19)) >> 20).saturating_cast::<u8>()
    });

    let ([x, y, _], mut s) = (output.loops(), g.schedule());
    s.interleaved(chroma, 2).interleaved(output, 3);
    if options.target.has_gpu() {
        kernel(&mut s, output);
    } else {
        let (strip, _) = s.split(y, 16);
        s.parallel(strip).vectorize(x, options.target.lanes::<u8>());
    }
    (Pipeline::new(&options.function, (input, chroma), output).untyped(), s)
}
