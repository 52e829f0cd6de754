//! A 3×3 box filter in two passes.

use tintype::traits::{IntoExpr, Number};
use tintype::{Element, ElementType, Expr, Graph, Pipeline};

use super::scheduling::Kernel;
use super::sum;
use crate::app::{App, Channels, Input, Kind, Layout, Output, Parameter, Scheduled};
use crate::options::Options;

pub const APP: App = App {
    name: "blur",
    summary: "3×3 box filter",
    inputs: &[Input {
        name: "input",
        elements: &[ElementType::U16, ElementType::U8],
        photo: Some(Channels::Any),
        layout: Layout::Planar,
        benchmark_extents: &[2560, 1920, 1],
        benchmark_limit: 16384.0,
    }],
    output: Output::LIKE_INPUT,
    parameters: &[Parameter {
        name: "sum",
        default: "wide",
        kind: Kind::Choice(&["wide", "narrow"]),
        help: "add in twice the samples' width, or in their own, which wraps",
    }],
    benchmark_settings: &["sum=narrow"],
    build: |g, options| match (options.element(), options.word("sum")) {
        (ElementType::U8, "wide") => build::<u8, u16>(g, options),
        (ElementType::U8, _) => build::<u8, u8>(g, options),
        (_, "wide") => build::<u16, u32>(g, options),
        (_, _) => build::<u16, u16>(g, options),
    },
};

fn build<'g, Sample, Sum>(g: &'g Graph, options: &Options) -> Scheduled<'g>
where
    Sample: Element + Number,
    Sum: Number + From<u8> + IntoExpr<'g, Sum>,
{
    let input = g.input::<Sample, 3>("input");
    let src = input.repeat_edge();
    let mean = |taps: [Expr<'g, Sample>; 3]| (sum(taps.map(|tap| tap.cast::<Sum>())) / Sum::from(3)).cast::<Sample>();
    let blur_x = g.func("blur_x", |[x, y, c]| mean([x - 1, x, x + 1].map(|x| src.at((x, y, c)))));
    let blur_y = g.func("blur_y", |[x, y, c]| mean([y - 1, y, y + 1].map(|y| blur_x.at((x, y, c)))));

    let [x, y, _] = blur_y.loops();
    let mut s = g.schedule();
    if options.target.has_gpu() {
        Kernel::at_root(&mut s, blur_y, [4, 4], [32, 4]).private(&mut s, blur_x, &[4, 6]);
    } else {
        let lanes = options.target.lanes::<Sample>();
        let (strip, row) = s.split(y, 32);
        s.parallel(strip).vectorize(x, lanes).stream_stores(blur_y);
        s.store_at(blur_x, strip).compute_at(blur_x, row).vectorize(blur_x.loops()[0], lanes);
        // With a power of two, finding a row in the window takes only a mask.
        s.fold_storage(blur_x.loops()[1], 4);
    }
    (Pipeline::new(&options.function, input, blur_y).untyped(), s)
}
