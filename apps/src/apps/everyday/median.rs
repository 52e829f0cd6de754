//! The median of a square of pixels, by a sorting network.

use tintype::{Expr, Graph, Pipeline};

use super::{FILTERED_RGB, RGB, kernel};
use crate::app::{App, Kind, Parameter, Scheduled};
use crate::options::Options;

pub const APP: App = App {
    name: "median",
    summary: "median filter",
    inputs: &[RGB],
    output: FILTERED_RGB,
    parameters: &[Parameter { name: "side", default: "3", kind: Kind::Side(1..=7), help: "the side of the square" }],
    benchmark_settings: &[],
    build,
};

/// Batcher's odd-even merge sort. The compiler drops the comparisons that the median does not depend on.
fn sort(values: &mut [Expr<'_, u8>]) {
    let count = values.len();
    for level in 0..count.next_power_of_two().ilog2() {
        let run = 1 << level;
        for gap in (0..=level).rev().map(|power| 1 << power) {
            for i in gap % run..count - gap {
                let j = i + gap;
                if (i - gap % run) & gap == 0 && i / (2 * run) == j / (2 * run) {
                    (values[i], values[j]) = (values[i].min(values[j]), values[i].max(values[j]));
                }
            }
        }
    }
}

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let side = options.number("side") as i32;
    let input = g.input::<u8, 3>("input");
    let src = input.repeat_edge();
    let output = g.func("output", |[x, y, c]| {
        let tap = |i| src.at((x + (i % side - side / 2), y + (i / side - side / 2), c));
        let mut window: Vec<_> = (0..side * side).map(tap).collect();
        sort(&mut window);
        window[window.len() / 2]
    });

    let ([x, y, _], mut s) = (output.loops(), g.schedule());
    s.interleaved(input, 3).interleaved(output, 3);
    if options.target.has_gpu() {
        kernel(&mut s, output);
    } else {
        let (strip, _) = s.split(y, 16);
        s.parallel(strip).vectorize(x, options.target.lanes::<u8>());
    }
    (Pipeline::new(&options.function, input, output).untyped(), s)
}
