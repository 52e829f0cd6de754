//! The table of seam carving: the cost of the cheapest path from the top row to each pixel.

use tintype::{ElementType, Graph, Pipeline, select};

use crate::app::{App, Input, Output, Scheduled};
use crate::options::Options;

pub const APP: App = App {
    name: "seam",
    summary: "cost of the cheapest seam down to each pixel, to a .npy array",
    inputs: &[Input::GREY],
    output: Output { element: Some(ElementType::I32), ..Output::NUMBERS },
    parameters: &[],
    benchmark_settings: &[],
    build,
};

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let input = g.input::<u8, 2>("input");
    let [_, top] = input.origin();
    let cost = g.domain("image", input.origin(), input.extents()).recursive(
        "cost",
        // A seam may start anywhere above the image, and may not leave its sides.
        |[_, y]| select(y.lt(top), g.constant::<i32>(0), i32::MAX),
        |cost, [x, y]| {
            let above = cost.at((x - 1, y - 1)).min(cost.at((x, y - 1))).min(cost.at((x + 1, y - 1)));
            above + input.at((x, y)).cast::<i32>()
        },
    );
    (Pipeline::new(&options.function, input, cost).untyped(), g.schedule())
}
