//! Black and white from an unevenly lit picture: each pixel against the mean of a box around it.

use tintype::{ElementType, Graph, Idx, Pipeline, select};

use super::kernel;
use crate::app::{App, Input, Kind, Output, Parameter, Scheduled};
use crate::options::Options;

pub const APP: App = App {
    name: "adaptive_threshold",
    summary: "each pixel against the mean of a box",
    inputs: &[Input::GREY],
    output: Output::LIKE_INPUT,
    parameters: &[
        Parameter {
            name: "radius",
            default: "15",
            // A column's sum must fit 16 bits.
            kind: Kind::Argument(ElementType::I32, 1.0..=127.0),
            help: "how far the box reaches",
        },
        Parameter {
            name: "offset",
            default: "5",
            kind: Kind::Argument(ElementType::I32, -255.0..=255.0),
            help: "how far below the mean a pixel turns black",
        },
    ],
    benchmark_settings: &[],
    build,
};

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let input = g.input::<u8, 2>("input");
    let (radius, offset) = (g.param::<i32>("radius"), g.param::<i32>("offset"));
    let (src, side) = (input.repeat_edge(), 2 * radius + 1);
    let taps = g.domain("taps", -radius.cast::<Idx>(), side.cast::<Idx>());
    let [k] = taps.coords();
    let down = g.func("down", |[x, y]| taps.sum(src.at((x, y + k)).cast::<u16>()));
    let output = g.func("output", |[x, y]| {
        let (total, area) = (taps.sum(down.at((x + k, y)).cast::<i32>()), side * side);
        let mean = (total + area / 2) / area;
        select(input.at((x, y)).cast::<i32>().gt(mean - offset), 255u8, 0u8)
    });

    let ([x, y], mut s) = (output.loops(), g.schedule());
    if options.target.has_gpu() {
        kernel(&mut s, down);
        kernel(&mut s, output);
    } else {
        let (lanes, (strip, _), [u, v]) = (2 * options.target.lanes::<u8>(), s.split(y, 64), down.loops());
        s.parallel(strip).vectorize(x, lanes);
        s.compute_at(down, strip).reorder([v, u]).vectorize(u, lanes);
    }
    (Pipeline::new(&options.function, (input, radius, offset), output).untyped(), s)
}
