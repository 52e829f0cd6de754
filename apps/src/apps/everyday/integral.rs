//! The summed-area table: at each point, the sum of the pixels above and to the left of it.

use tintype::{ElementType, Graph, Pipeline};

use super::kernel;
use crate::app::{App, Input, Output, Scheduled};
use crate::options::Options;

pub const APP: App = App {
    name: "integral",
    summary: "summed-area table, to a .npy array",
    inputs: &[Input::GREY],
    output: Output {
        element: Some(ElementType::I32),
        extents: |inputs, _| Ok(inputs[0].iter().map(|extent| extent + 1).collect()),
        ..Output::NUMBERS
    },
    parameters: &[],
    benchmark_settings: &[],
    build,
};

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let input = g.input::<u8, 2>("input");
    let [width, height] = input.extents();
    let ([i], [j]) = (g.domain("column", 0, width).coords(), g.domain("row", 0, height).coords());

    let across = g.unwritten::<i32, 2>("across");
    let [_, y] = across.coords();
    across.at_mut((0, y)).set(0);
    let along = across.at_mut((i + 1, y)).set(across.at((i, y)) + input.at((i, y)).cast::<i32>());

    let output = g.unwritten::<i32, 2>("output");
    let [x, _] = output.coords();
    output.at_mut((x, 0)).set(0);
    let down = output.at_mut((x, j + 1)).set(output.at((x, j)) + across.at((x, j)));

    let ([row, x], mut s) = (down.loops(), g.schedule());
    if options.target.has_gpu() {
        kernel(&mut s, across);
        for update in [across.updates(), output.updates()].concat() {
            s.gpu_tile([*update.any_loops().last().expect("it has a free coordinate")], [64]);
        }
    } else {
        let lanes = 2 * options.target.lanes::<i32>();
        s.reorder([x, row]).vectorize(x, lanes);
        s.compute_at(across, row).hoist_storage_root(across).vectorize(along.loops::<2>()[0], lanes);
    }
    (Pipeline::new(&options.function, input, output).untyped(), s)
}
