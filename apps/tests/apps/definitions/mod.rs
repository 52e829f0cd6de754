//! Each app against a plain version of its definition, on every back end and target.

mod bilateral_grid;
mod blur;
mod camera_pipe;
mod conv_layer;
mod everyday;
mod harris;
mod hist;
mod iir_blur;
mod interpolate;
mod local_laplacian;
mod mat_mul;
mod max_filter;
mod nl_means;
mod plane;
mod stencil_chain;
mod trial;
mod unscheduled;
mod unsharp;

use ndarray::Array3;

pub use self::{blur::blur, harris::harris, trial::assert_close, unsharp::unsharp};

/// Height and width: a pixel, a row, a column, less than a vector, and several strips with a ragged end.
/// The next has aligned rows, and the last two span several of the largest tiles.
const SIZES: [(usize, usize); 8] = [(1, 1), (1, 19), (18, 1), (3, 5), (71, 133), (24, 64), (2, 1100), (530, 2)];

/// Reads `(c, y, x)`, repeating the edges.
fn repeating<T: Copy + Into<f64>>(image: &Array3<T>) -> impl Fn(usize, isize, isize) -> f64 {
    let (_, height, width) = image.dim();
    let clamp = |i: isize, extent: usize| i.clamp(0, extent as isize - 1) as usize;
    move |c, y, x| image[(c, clamp(y, height), clamp(x, width))].into()
}

fn luma(image: &Array3<f32>) -> impl Fn(isize, isize) -> f64 {
    let at = repeating(image);
    move |y, x| 0.299 * at(0, y, x) + 0.587 * at(1, y, x) + 0.114 * at(2, y, x)
}

/// With some black pixels, which unsharp must not divide by.
pub fn rgb_noise((height, width): (usize, usize)) -> Array3<f32> {
    let mut random = fastrand::Rng::with_seed(1);
    Array3::from_shape_fn((3, height, width), |(_, y, x)| if (x + 3 * y) % 11 == 4 { 0.0 } else { random.f32() })
}
