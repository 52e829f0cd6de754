//! Resampling by a Lanczos filter of three lobes, which widens when the picture shrinks.

use std::f32::consts::PI;

use anyhow::Result;
use tintype::{ElementType, Expr, Graph, Idx, Pipeline, select};

use super::{RESAMPLED_RGB, RGB, kernel};
use crate::app::{App, Kind, Output, Parameter, Scheduled};
use crate::options::Options;

pub const APP: App = App {
    name: "resize",
    summary: "Lanczos 3 resampling",
    inputs: &[RGB],
    output: Output { extents, ..RESAMPLED_RGB },
    parameters: &[Parameter {
        name: "scale",
        default: "0.5",
        kind: Kind::Argument(ElementType::F32, 0.01..=8.0),
        help: "the output's size over the input's",
    }],
    benchmark_settings: &[],
    build,
};

fn extents(inputs: &[&[usize]], options: &Options) -> Result<Vec<usize>> {
    let scaled = |d: usize| (inputs[0][d] as f64 * options.number("scale")).round().max(1.0) as usize;
    Ok(vec![3, scaled(1), scaled(2)])
}

fn lanczos(t: Expr<'_, f32>) -> Expr<'_, f32> {
    let lobes = 3.0 * (PI * t).sin() * (PI * t / 3.0).sin() / (PI * PI * t * t);
    select(t.eq(0.0), 1.0, select(t.abs().lt(3.0), lobes, 0.0))
}

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let (input, scale) = (g.input::<u8, 3>("input"), g.param::<f32>("scale"));
    let (src, radius) = (input.repeat_edge(), 3.0 / scale.min(1.0));
    let taps = g.domain("taps", 0, (2.0 * radius).ceil().cast::<Idx>());
    let [k] = taps.coords();
    let centre = g.func("centre", |[i]| (i.cast::<f32>() + 0.5) / scale - 0.5);
    let first = |i| (centre.at(i) - radius).ceil().cast::<Idx>();
    let raw = g.func("raw", |[i, tap]| lanczos(((first(i) + tap).cast::<f32>() - centre.at(i)) * scale.min(1.0)));
    let weight = g.func("weight", |[i, tap]| raw.at((i, tap)) / taps.sum(raw.at((i, k))));
    let down = g.func("down", |[x, y, c]| taps.sum(weight.at((y, k)) * src.at((x, first(y) + k, c)).cast::<f32>()));
    let output =
        g.func("output", |[x, y, c]| (taps.sum(weight.at((x, k)) * down.at((first(x) + k, y, c))) + 0.5).cast::<u8>());

    let ([x, y, _], mut s) = (output.loops(), g.schedule());
    s.interleaved(input, 3).interleaved(down, 3).interleaved(output, 3).compute_root(raw).compute_root(weight);
    if options.target.has_gpu() {
        kernel(&mut s, raw);
        kernel(&mut s, weight);
        kernel(&mut s, down);
        kernel(&mut s, output);
    } else {
        let (lanes, (strip, row)) = (2 * options.target.lanes::<f32>(), s.split(y, 8));
        // The rows of a strip share where each column starts.
        s.parallel(strip).reorder([row, x]).vectorize(x, lanes);
        s.compute_at(down, strip).vectorize(down.loops()[0], lanes);
        let [i, tap] = weight.loops();
        s.vectorize(raw.loops()[0], lanes).reorder([tap, i]).vectorize(i, lanes);
    }
    (Pipeline::new(&options.function, (input, scale), output).fast_math().untyped(), s)
}
