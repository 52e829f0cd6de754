use ndarray::{Array2, ArrayD};

use super::SIZES;
use super::trial::Trial;

fn stencil_chain(image: &Array2<u16>) -> ArrayD<u16> {
    let (height, width) = image.dim();
    let inside = |index: usize, extent: usize| index.saturating_sub(64).min(extent - 1);
    let mut stage =
        Array2::from_shape_fn((height + 128, width + 128), |(y, x)| image[(inside(y, height), inside(x, width))]);
    for _ in 0..32 {
        // Wrapping sums are exact, so the weights can be applied along one axis and then the other.
        stage = weigh_rows(&weigh_rows(&stage));
    }
    stage.into_dyn()
}

/// Applies 1 2 3 4 5 along each row, and transposes.
fn weigh_rows(stage: &Array2<u16>) -> Array2<u16> {
    let (height, width) = stage.dim();
    let mut sums = vec![0; (width - 4) * height];
    for (y, row) in stage.as_slice().unwrap().chunks(width).enumerate() {
        for x in 0..width - 4 {
            let sum = row[x] as u32
                + 2 * row[x + 1] as u32
                + 3 * row[x + 2] as u32
                + 4 * row[x + 3] as u32
                + 5 * row[x + 4] as u32;
            sums[x * height + y] = sum as u16;
        }
    }
    Array2::from_shape_vec((width - 4, height), sums).unwrap()
}

#[test]
fn matches_its_definition() {
    let (trial, mut random) = (Trial::new("stencil_chain"), fastrand::Rng::with_seed(1));
    for size in SIZES {
        let image = Array2::from_shape_simple_fn(size, || random.u16(..));
        trial.expect(&[&image], "", &stencil_chain(&image));
    }
}
