use ndarray::{Array3, ArrayD};

use super::SIZES;
use super::trial::Trial;

/// A point beyond an edge repeats one that is nearer, so only the image's own pixels count.
fn max_filter(image: &Array3<f32>, radius: usize) -> ArrayD<f32> {
    let ((_, height, width), samples) = (image.dim(), image.as_slice().unwrap());
    let is_inside = |dx: usize, dy: usize| ((dx * dx + dy * dy) as f64) < (radius as f64 + 0.25).powi(2);
    let reaches: Vec<_> = (0..=radius).map(|dy| (0..=radius).rfind(|&dx| is_inside(dx, dy)).unwrap()).collect();
    let output = Array3::from_shape_fn(image.dim(), |(c, y, x)| {
        let mut most = f32::NEG_INFINITY;
        for row in y.saturating_sub(radius)..height.min(y + radius + 1) {
            let (reach, start) = (reaches[row.abs_diff(y)], (c * height + row) * width);
            most = samples[start + x.saturating_sub(reach)..start + width.min(x + reach + 1)]
                .iter()
                .fold(most, |a, &b| a.max(b));
        }
        most
    });
    output.into_dyn()
}

#[test]
fn matches_its_definition() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = |(height, width)| Array3::from_shape_simple_fn((3, height, width), || random.f32() - 1.0);
    let trial = Trial::new("max_filter");
    for image in SIZES.map(&mut noise) {
        trial.expect(&[&image], "", &max_filter(&image, 26));
    }
    let image = noise((20, 21));
    for radius in [0, 1, 4] {
        Trial::quick(&format!("max_filter radius={radius}")).expect(&[&image], "", &max_filter(&image, radius));
    }
}
