//! Turns, scales and shifts a picture, with bilinear sampling.

use tintype::{ElementType, Graph, Pipeline};

use super::{RESAMPLED_RGB, RGB, bilinear, kernel};
use crate::app::{App, Kind, Parameter, Scheduled};
use crate::options::Options;

const fn entry(name: &'static str, default: &'static str, help: &'static str) -> Parameter {
    Parameter { name, default, kind: Kind::Argument(ElementType::F32, -1e6..=1e6), help }
}

pub const APP: App = App {
    name: "warp_affine",
    summary: "affine warp, which reads the input at (u, v)",
    inputs: &[RGB],
    output: RESAMPLED_RGB,
    parameters: &[
        entry("ux", "0.87", "what a step along x adds to u"),
        entry("uy", "-0.23", "what a step along y adds to u"),
        entry("u0", "200", "u at the output's origin"),
        entry("vx", "0.23", "what a step along x adds to v"),
        entry("vy", "0.87", "what a step along y adds to v"),
        entry("v0", "-100", "v at the output's origin"),
    ],
    benchmark_settings: &[],
    build,
};

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let input = g.input::<u8, 3>("input");
    let [ux, uy, u0, vx, vy, v0] = ["ux", "uy", "u0", "vx", "vy", "v0"].map(|name| g.param::<f32>(name));
    let src = input.repeat_edge();
    let output = g.func("output", |[x, y, c]| {
        let (x, y) = (x.cast::<f32>(), y.cast::<f32>());
        (bilinear(src, [ux * x + uy * y + u0, vx * x + vy * y + v0], c) + 0.5).cast::<u8>()
    });

    let ([x, y, _], mut s) = (output.loops(), g.schedule());
    s.interleaved(input, 3).interleaved(output, 3);
    if options.target.has_gpu() {
        kernel(&mut s, output);
    } else {
        let (strip, _) = s.split(y, 16);
        s.parallel(strip).vectorize(x, options.target.lanes::<u8>());
    }
    (Pipeline::new(&options.function, (input, ux, uy, u0, vx, vy, v0), output).fast_math().untyped(), s)
}
