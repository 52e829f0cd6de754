use ndarray::{Array2, Array3, ArrayD};

use super::trial::Trial;
use super::{SIZES, luma, rgb_noise};

pub fn harris(image: &Array3<f32>, k: f64) -> ArrayD<f64> {
    let g = luma(image);
    let sobel = |tap: &dyn Fn(isize) -> f64| (tap(-1) + 2.0 * tap(0) + tap(1)) / 12.0;
    let (_, height, width) = image.dim();
    let response = Array2::from_shape_fn((height, width), |(y, x)| {
        let (mut a, mut b, mut c) = (0.0, 0.0, 0.0);
        for y in y as isize - 1..=y as isize + 1 {
            for x in x as isize - 1..=x as isize + 1 {
                let ix = sobel(&|j| g(y + j, x + 1) - g(y + j, x - 1));
                let iy = sobel(&|i| g(y + 1, x + i) - g(y - 1, x + i));
                (a, b, c) = (a + ix * ix, b + iy * iy, c + ix * iy);
            }
        }
        a * b - c * c - k * (a + b) * (a + b)
    });
    response.into_dyn()
}

#[test]
fn matches_its_definition() {
    let trial = Trial::new("harris");
    for image in SIZES.map(rgb_noise) {
        trial.expect_close(&[&image], "", &harris(&image, 0.04));
    }
}
