//! The product of two matrices of bytes, as in a quantised network.

use tintype::{ElementType, Graph, Pipeline};

use crate::app::{App, Input, Output, Scheduled};
use crate::apps::mat_mul::extents;
use crate::options::Options;

const MATRIX: Input = Input { photo: None, benchmark_extents: &[1024, 1024], ..Input::GREY };

pub const APP: App = App {
    name: "mat_mul_i8",
    summary: "matrix product of u8 and i8 into i32, on .npy arrays",
    inputs: &[MATRIX, Input { name: "b", elements: &[ElementType::I8], ..MATRIX }],
    output: Output { element: Some(ElementType::I32), extents, ..Output::NUMBERS },
    parameters: &[],
    benchmark_settings: &[],
    build,
};

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let (input, b) = (g.input::<u8, 2>("input"), g.input::<i8, 2>("b"));
    let total = g.func("total", |[_, _]| 0i32);
    let ([x, y], [k]) = (total.coords(), g.domain("k", 0, input.extents()[0]).coords());
    let accumulate = total.at_mut((x, y)).add(input.at((k, y)).cast::<i32>() * b.at((x, k)).cast::<i32>());
    let output = g.func("output", |[x, y]| total.at((x, y)));

    let ([k, x, y], mut s) = (accumulate.loops(), g.schedule());
    if options.target.has_gpu() {
        let thread = s.gpu_tile(output.loops(), [32, 8]).threads[0];
        s.compute_at(total, thread);
    } else {
        let (lanes, columns) = (2 * options.target.lanes::<i32>(), s.in_all(b));
        let tile = s.tile(output.loops(), [lanes, 4]);
        let [band, rows] = tile.outer;
        s.reorder([rows, band]).parallel(band).vectorize(tile.inner[0], lanes);
        s.compute_at(columns, band).vectorize(columns.loops()[0], lanes);
        s.compute_at(total, rows).vectorize(total.loops()[0], lanes);
        s.reorder([x, y, k]).vectorize(x, lanes).unroll(y, 4);
    }
    (Pipeline::new(&options.function, (input, b), output).untyped(), s)
}
