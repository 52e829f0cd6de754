use ndarray::{Array2, Array3, ArrayD};

use super::plane::{Plane, size_of_image};
use super::trial::Trial;
use super::{SIZES, repeating, rgb_noise};

fn nl_means(image: &Array3<f32>, patch: isize, search: isize, sigma: f64) -> ArrayD<f64> {
    let (size, at, reach) = (size_of_image(image), repeating(image), patch / 2);
    let rgb = Plane::new(size, 0, |y, x| [0, 1, 2].map(|c| at(c, y, x)));
    let mut totals = Array3::<f64>::zeros(image.dim());
    let mut weights = Array2::<f64>::zeros((image.dim().1, image.dim().2));
    for (j, i) in (-search / 2..=search / 2).flat_map(|j| (-search / 2..=search / 2).map(move |i| (j, i))) {
        let distance = Plane::new(size, reach, |y, x| {
            let (a, b) = (rgb.at(y, x), rgb.at(y + j, x + i));
            (a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2) + (a[2] - b[2]).powi(2)
        });
        let columns =
            Plane::new(size, reach, |y, x| (y - reach..y + reach + 1).map(|y| distance.at(y, x)).sum::<f64>());
        for ((row, column), total) in weights.indexed_iter_mut() {
            let (y, x) = (row as isize, column as isize);
            let distance: f64 = (x - reach..x + reach + 1).map(|x| columns.at(y, x)).sum();
            let weight = (-distance / (sigma * patch as f64).powi(2)).exp();
            *total += weight;
            for (c, twin) in rgb.at(y + j, x + i).into_iter().enumerate() {
                totals[(c, row, column)] += weight * twin;
            }
        }
    }
    (totals / weights).mapv(|mean| mean.clamp(0.0, 1.0)).into_dyn()
}

#[test]
fn matches_its_definition() {
    let trial = Trial::new("nl_means");
    for size in SIZES {
        // With little contrast, so that twins have weight, and across 1, so that the clamp has work.
        let image = rgb_noise(size) * 0.2 + 0.87;
        trial.expect_close(&[&image], "", &nl_means(&image, 7, 7, 0.12));
    }
    let image = rgb_noise((9, 21));
    Trial::quick("nl_means patch=3 search=5").expect_close(&[&image], "sigma=0.5", &nl_means(&image, 3, 5, 0.5));
}
