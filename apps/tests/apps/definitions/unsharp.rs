use std::f64::consts::TAU;

use ndarray::{Array2, Array3, ArrayD};

use super::trial::Trial;
use super::{SIZES, luma, rgb_noise};

pub fn unsharp(image: &Array3<f32>, sigma: f64) -> ArrayD<f64> {
    let g = luma(image);
    let k = |i: isize| (-(i * i) as f64 / (2.0 * sigma * sigma)).exp() / (sigma * TAU.sqrt());
    let b = |y, x| (-3..=3).map(|i| k(i) * (-3..=3).map(|j| k(j) * g(y + j, x + i)).sum::<f64>()).sum::<f64>();
    let ratio = |y, x| if g(y, x) == 0.0 { 0.0 } else { (2.0 * g(y, x) - b(y, x)) / g(y, x) };
    let (_, height, width) = image.dim();
    (image.mapv(f64::from) * Array2::from_shape_fn((height, width), |(y, x)| ratio(y as isize, x as isize))).into_dyn()
}

#[test]
fn matches_its_definition() {
    let trial = Trial::new("unsharp");
    for image in SIZES.map(rgb_noise) {
        trial.expect_close(&[&image], "", &unsharp(&image, 1.5));
    }
}
