//! Recursions, loops and transforms that have no schedule of their own. Each `build` gives an empty one.

mod canny;
mod edit_distance;
mod fft;
mod heat;
mod mandelbrot;
mod seam;

use crate::app::App;

pub const ALL: &[App] =
    &[seam::APP, mandelbrot::APP, edit_distance::APP, heat::APP, heat::ONE_STEP, canny::APP, fft::APP];
