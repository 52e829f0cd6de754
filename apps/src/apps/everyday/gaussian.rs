//! A Gaussian blur whose width is given in each call.

use tintype::{ElementType, Graph, Idx, Pipeline};

use super::{FILTERED_RGB, RGB, kernel};
use crate::app::{App, Kind, Parameter, Scheduled};
use crate::options::Options;

pub const APP: App = App {
    name: "gaussian",
    summary: "separable Gaussian blur, out to 3 sigma",
    inputs: &[RGB],
    output: FILTERED_RGB,
    parameters: &[Parameter {
        name: "sigma",
        default: "3",
        kind: Kind::Argument(ElementType::F32, 0.1..=100.0),
        help: "the standard deviation, in pixels",
    }],
    benchmark_settings: &[],
    build,
};

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let (input, sigma) = (g.input::<u8, 3>("input"), g.param::<f32>("sigma"));
    let (src, radius) = (input.repeat_edge(), (3.0 * sigma).ceil().cast::<Idx>());
    let taps = g.domain("taps", -radius, 2 * radius + 1);
    let [k] = taps.coords();
    let bell = g.func("bell", |[i]| (-(i * i).cast::<f32>() / (2.0 * sigma * sigma)).exp());
    let weight = g.func("weight", |[i]| bell.at(i) / taps.sum(bell.at(k)));
    let down = g.func("down", |[x, y, c]| taps.sum(weight.at(k) * src.at((x, y + k, c)).cast::<f32>()));
    let output = g.func("output", |[x, y, c]| (taps.sum(weight.at(k) * down.at((x + k, y, c))) + 0.5).cast::<u8>());

    let ([x, y, _], mut s) = (output.loops(), g.schedule());
    s.interleaved(input, 3).interleaved(down, 3).interleaved(output, 3).compute_root(weight);
    if options.target.has_gpu() {
        s.gpu_single_thread(weight.reductions()[0].stage);
        kernel(&mut s, weight);
        kernel(&mut s, down);
        kernel(&mut s, output);
    } else {
        let (lanes, (strip, row)) = (options.target.lanes::<u8>(), s.split(y, 16));
        s.parallel(strip).vectorize(x, lanes);
        s.compute_at(down, row).vectorize(down.loops()[0], lanes);
    }
    (Pipeline::new(&options.function, (input, sigma), output).fast_math().untyped(), s)
}
