//! Everyday jobs, each written the plainest way and given a short schedule. They measure the compiler, so none works
//! round a weakness of it. docs/cookbook.md shows their code.

mod adaptive_threshold;
mod gaussian;
mod integral;
mod letterbox;
mod mat_mul_i8;
mod median;
mod nv12;
mod resize;
mod softmax;
mod warp_affine;

use tintype::{AnyFunc, Expr, Func, Idx, Schedule, lerp};

use crate::app::{App, Channels, Content, Input, Layout, Output};

pub const ALL: &[App] = &[
    nv12::APP,
    letterbox::APP,
    warp_affine::APP,
    gaussian::APP,
    median::APP,
    integral::APP,
    adaptive_threshold::APP,
    resize::APP,
    softmax::APP,
    mat_mul_i8::APP,
];

const RGB: Input = Input {
    photo: Some(Channels::Exactly(3)),
    layout: Layout::Interleaved,
    benchmark_extents: &[3, 1920, 1080],
    ..Input::GREY
};

const FILTERED_RGB: Output = Output { layout: Layout::Interleaved, ..Output::LIKE_INPUT };
const RESAMPLED_RGB: Output = Output { content: Content::Resampled, ..FILTERED_RGB };

fn bilinear<'g>(image: Func<'g, u8, 3>, [x, y]: [Expr<'g, f32>; 2], c: Expr<'g, Idx>) -> Expr<'g, f32> {
    let (left, top) = (x.floor().cast::<Idx>(), y.floor().cast::<Idx>());
    let row = |y| lerp(image.at((left, y, c)).cast::<f32>(), image.at((left + 1, y, c)).cast::<f32>(), x - x.floor());
    lerp(row(top), row(top + 1), y - y.floor())
}

/// Computes a stage without updates in a kernel of its own, with a thread for each pixel.
#[track_caller]
fn kernel<'g>(s: &mut Schedule<'g>, stage: impl Into<AnyFunc<'g>>) {
    let stage = stage.into();
    match stage.loops()[..] {
        [x] => _ = s.compute_root(stage).gpu_tile([x], [64]),
        [x, y] => _ = s.compute_root(stage).gpu_tile([x, y], [32, 8]),
        [x, y, c] => _ = s.compute_root(stage).reorder([c, x, y]).gpu_tile([x, y], [32, 8]),
        _ => unreachable!("no job has a stage of higher rank"),
    }
}
