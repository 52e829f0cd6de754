//! The Mandelbrot set: how many steps of `z² + c` take each point beyond a radius of 2.

use tintype::{ElementType, Graph, Idx, Pipeline, select};

use crate::app::{App, Kind, Output, Parameter, Scheduled};
use crate::options::Options;

const POSITION: Kind = Kind::Argument(ElementType::F32, -1e6..=1e6);

pub const APP: App = App {
    name: "mandelbrot",
    summary: "a picture of the Mandelbrot set; INPUT is `-`",
    inputs: &[],
    output: Output {
        element: Some(ElementType::U8),
        extents: |_, options| Ok(["width", "height"].map(|name| options.number(name) as usize).to_vec()),
        ..Output::LIKE_INPUT
    },
    parameters: &[
        Parameter { name: "width", default: "1920", kind: Kind::OutputExtent, help: "in pixels" },
        Parameter { name: "height", default: "1080", kind: Kind::OutputExtent, help: "in pixels" },
        Parameter { name: "left", default: "-2.5", kind: POSITION, help: "the real part at the first column" },
        Parameter { name: "top", default: "-1", kind: POSITION, help: "the imaginary part at the first row" },
        Parameter {
            name: "scale",
            default: "512",
            kind: Kind::Argument(ElementType::F32, 1.0..=1e9),
            help: "the pixels in a length of 1",
        },
        Parameter {
            name: "steps",
            default: "256",
            kind: Kind::Argument(ElementType::I32, 1.0..=1e6),
            help: "after so many, a point counts as inside",
        },
    ],
    benchmark_settings: &[],
    build,
};

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let [left, top, scale] = ["left", "top", "scale"].map(|name| g.param::<f32>(name));
    let steps = g.param::<i32>("steps");
    let output = g.func("output", |[x, y]| {
        let (c_re, c_im) = (x.cast::<f32>() / scale + left, y.cast::<f32>() / scale + top);
        let (_, _, count) = g.iterate(
            "orbit",
            steps.cast::<Idx>(),
            (0f32, 0f32, 0i32),
            |(re, im, _)| (re * re + im * im).le(4.0),
            |(re, im, count)| (re * re - im * im + c_re, 2.0 * re * im + c_im, count + 1),
        );
        select(count.lt(steps), count.saturating_cast::<u8>(), 0)
    });
    (Pipeline::new(&options.function, (left, top, scale, steps), output).untyped(), g.schedule())
}
