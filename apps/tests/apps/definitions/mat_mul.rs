use ndarray::Array2;

use super::SIZES;
use super::trial::Trial;

#[test]
fn matches_its_definition() {
    let (trial, mut random) = (Trial::new("mat_mul"), fastrand::Rng::with_seed(1));
    for (height, width) in SIZES {
        for depth in [1, 37] {
            let [a, b] = [(height, depth), (depth, width)]
                .map(|shape| Array2::from_shape_simple_fn(shape, || random.f32() - 0.5));
            let product = |(y, x)| (0..depth).map(|k| f64::from(a[(y, k)]) * f64::from(b[(k, x)])).sum();
            trial.expect_close(&[&a, &b], "", &Array2::from_shape_fn((height, width), product).into_dyn());
        }
    }
}
