//! The heat equation in an insulated box, by explicit steps over seven points.

use tintype::{ElementType, Expr, Func, Graph, Pipeline};

use crate::app::{App, Input, Kind, Output, Parameter, Scheduled};
use crate::options::Options;

const RATE: Parameter = Parameter {
    name: "rate",
    default: "0.125",
    // Above a sixth, the steps are unstable.
    kind: Kind::Argument(ElementType::F32, 0.0..=0.166),
    help: "the share of a difference that flows to a neighbour in a step",
};

pub const APP: App = App {
    name: "heat",
    summary: "steps of the heat equation in three dimensions, on .npy arrays",
    inputs: &[Input::tensor("input", &[256, 256, 256])],
    output: Output::NUMBERS,
    parameters: &[
        RATE,
        Parameter { name: "steps", default: "32", kind: Kind::Argument(ElementType::I32, 0.0..=1e6), help: "how many" },
    ],
    benchmark_settings: &[],
    build,
};

pub const ONE_STEP: App = App {
    name: "heat_step",
    summary: "one step of heat, for a caller that has the loop",
    parameters: &[RATE],
    build: build_one_step,
    ..APP
};

fn step<'g>(g: &'g Graph, now: tintype::Input<'g, f32, 3>, rate: Expr<'g, f32>) -> Func<'g, f32, 3> {
    let (origin, extents) = (now.origin(), now.extents());
    g.func("next", |point: [_; 3]| {
        // A cell at a wall is its own neighbour there.
        let neighbours = |d: usize| {
            let (mut before, mut after) = (point, point);
            before[d] = (point[d] - 1).max(origin[d]);
            after[d] = (point[d] + 1).min(origin[d] + extents[d] - 1);
            now.at(before) + now.at(after)
        };
        (1.0 - 6.0 * rate) * now.at(point) + rate * (neighbours(0) + neighbours(1) + neighbours(2))
    })
}

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let (input, rate, steps) = (g.input::<f32, 3>("input"), g.param::<f32>("rate"), g.param::<i32>("steps"));
    let cells = g.domain("cells", input.origin(), input.extents());
    let output = cells.repeat("output", steps.cast(), |at| input.at(at), |now, _| step(g, now, rate));
    (Pipeline::new(&options.function, (input, rate, steps), output).fast_math().untyped(), g.schedule())
}

fn build_one_step<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let (input, rate) = (g.input::<f32, 3>("input"), g.param::<f32>("rate"));
    (Pipeline::new(&options.function, (input, rate), step(g, input, rate)).fast_math().untyped(), g.schedule())
}
