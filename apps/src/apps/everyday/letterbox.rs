//! What a neural network wants of a photo: fitted into a square, padded, normalised and planar.

use tintype::{ElementType, Expr, Graph, Idx, Pipeline, mux, select};

use super::{RGB, bilinear, kernel};
use crate::app::{App, Output, Scheduled};
use crate::options::Options;

const SIDE: i32 = 640;

pub const APP: App = App {
    name: "letterbox",
    summary: "bilinear fit into 640×640, padded and normalised, to a planar .npy array",
    inputs: &[RGB],
    output: Output {
        element: Some(ElementType::F32),
        extents: |_, _| Ok(vec![SIDE as usize, SIDE as usize, 3]),
        ..Output::NUMBERS
    },
    parameters: &[],
    benchmark_settings: &[],
    build,
};

/// Along one axis: where a pixel's centre lies in the input, and whether the picture covers it.
fn place<'g>(i: Expr<'g, Idx>, extent: Expr<'g, Idx>, longest: Expr<'g, Idx>) -> (Expr<'g, f32>, Expr<'g, bool>) {
    let fitted = ((extent * SIDE + longest / 2) / longest).max(1);
    let i = i - (SIDE - fitted) / 2;
    ((i.cast::<f32>() + 0.5) * (extent.cast::<f32>() / fitted.cast::<f32>()) - 0.5, i.ge(0) & i.lt(fitted))
}

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let input = g.input::<u8, 3>("input");
    let (src, [width, height, _]) = (input.repeat_edge(), input.extents());
    let output = g.func("output", |[x, y, c]| {
        let ((u, has_column), (v, has_row)) = (place(x, width, width.max(height)), place(y, height, width.max(height)));
        let value = select(has_column & has_row, bilinear(src, [u, v], c), 114.0);
        (value / 255.0 - mux(c, [0.485, 0.456, 0.406])) / mux(c, [0.229, 0.224, 0.225])
    });

    let ([x, y, c], mut s) = (output.loops(), g.schedule());
    s.interleaved(input, 3).bound(c, 0, 3).reorder([c, x, y]).unroll(c, 3);
    if options.target.has_gpu() {
        kernel(&mut s, output);
    } else {
        let (strip, _) = s.split(y, 16);
        s.parallel(strip).vectorize(x, options.target.lanes::<u8>());
    }
    (Pipeline::new(&options.function, input, output).fast_math().untyped(), s)
}
