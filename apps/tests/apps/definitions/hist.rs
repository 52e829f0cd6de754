use ndarray::{Array2, Array3, ArrayD};

use super::SIZES;
use super::trial::Trial;

fn hist(image: &Array3<u8>) -> ArrayD<u8> {
    let ((_, height, width), rgb) = (image.dim(), image.mapv(f32::from));
    let luma = Array2::from_shape_fn((height, width), |(y, x)| {
        0.299 * rgb[(0, y, x)] + 0.587 * rgb[(1, y, x)] + 0.114 * rgb[(2, y, x)]
    });
    let counts: Vec<_> = (0..256).map(|bin| luma.iter().filter(|&&luma| luma as usize <= bin).count()).collect();
    let output = Array3::from_shape_fn(image.dim(), |(c, y, x)| {
        let grey = luma[(y, x)];
        let (cr, cb) = (0.713 * (rgb[(0, y, x)] - grey), 0.564 * (rgb[(2, y, x)] - grey));
        let level = 255.0 * counts[grey as usize] as f32 / luma.len() as f32;
        [level + 1.4 * cr, level - 0.343 * cb - 0.711 * cr, level + 1.765 * cb][c] as u8
    });
    output.into_dyn()
}

#[test]
fn matches_its_definition() {
    let (trial, mut random) = (Trial::new("hist"), fastrand::Rng::with_seed(1));
    for (height, width) in SIZES {
        // With black and white, for the bins at the ends.
        let sample = |(_, y, x)| [0, 255].get((x + 3 * y + 5) % 11).copied().unwrap_or_else(|| random.u8(..));
        let image = Array3::from_shape_fn((3, height, width), sample);
        trial.expect(&[&image], "", &hist(&image));
    }
}
