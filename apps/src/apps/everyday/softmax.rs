//! The softmax of each row of a matrix.

use tintype::{Graph, Pipeline};

use super::kernel;
use crate::app::{App, Input, Output, Scheduled};
use crate::options::Options;

pub const APP: App = App {
    name: "softmax",
    summary: "softmax of each row, on .npy arrays",
    inputs: &[Input { benchmark_limit: 10.0, ..Input::tensor("input", &[1024, 4096]) }],
    output: Output::NUMBERS,
    parameters: &[],
    benchmark_settings: &[],
    build,
};

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let input = g.input::<f32, 2>("input");
    let columns = g.domain("columns", 0, input.extents()[0]);
    let [k] = columns.coords();
    let peak = g.func("peak", |[y]| columns.maximum(input.at((k, y))));
    let power = g.func("power", |[x, y]| (input.at((x, y)) - peak.at(y)).exp());
    let total = g.func("total", |[y]| columns.sum(power.at((k, y))));
    let output = g.func("output", |[x, y]| power.at((x, y)) / total.at(y));

    let ([x, y], mut s) = (output.loops(), g.schedule());
    if options.target.has_gpu() {
        kernel(&mut s, peak);
        kernel(&mut s, total);
        kernel(&mut s, output);
    } else {
        let (lanes, (strip, row)) = (2 * options.target.lanes::<f32>(), s.split(y, 16));
        s.parallel(strip).vectorize(x, lanes);
        s.compute_at(power, row).vectorize(power.loops()[0], lanes);
    }
    (Pipeline::new(&options.function, input, output).fast_math().untyped(), s)
}
