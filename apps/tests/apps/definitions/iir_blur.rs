use ndarray::{Array3, ArrayD, Axis};

use super::trial::Trial;
use super::{SIZES, rgb_noise};

fn iir_blur(image: &Array3<f32>, alpha: f64) -> ArrayD<f64> {
    let mut blur = image.mapv(f64::from);
    for axis in [1, 2] {
        for mut line in blur.lanes_mut(Axis(axis)) {
            for i in 1..line.len() {
                line[i] = (1.0 - alpha) * line[i - 1] + alpha * line[i];
            }
            for i in (0..line.len() - 1).rev() {
                line[i] = (1.0 - alpha) * line[i + 1] + alpha * line[i];
            }
        }
    }
    blur.into_dyn()
}

#[test]
fn matches_its_definition() {
    let trial = Trial::new("iir_blur");
    for image in SIZES.map(rgb_noise) {
        trial.expect_close(&[&image], "", &iir_blur(&image, 0.1));
        trial.expect_close(&[&image], "alpha=0.6", &iir_blur(&image, 0.6));
    }
}
