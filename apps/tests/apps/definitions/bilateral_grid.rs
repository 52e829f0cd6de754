use ndarray::{Array2, Array3, ArrayD, Axis};

use super::trial::Trial;
use super::{SIZES, repeating};

/// The grid's index of cell 0 and of bin 0, which leaves room for the filter.
const PAD: usize = 2;

fn bilateral_grid(image: &Array3<f32>, r_sigma: f32) -> ArrayD<f64> {
    let ((_, height, width), at) = (image.dim(), repeating(image));
    let value = |y, x| at(0, y, x).clamp(0.0, 1.0);
    // In f32, because a last bit can change the bin.
    let depth = |y, x| value(y, x) as f32 * (1.0 / r_sigma);
    let shape = [height / 8, width / 8, (1.0 / r_sigma) as usize].map(|last| last + 2 + 2 * PAD);
    let (mut sums, mut counts) = (Array3::<f64>::zeros(shape), Array3::<f64>::zeros(shape));
    for (row, column) in ndarray::indices((8 * shape[0], 8 * shape[1])) {
        let [y, x] = [row, column].map(|index| index as isize - 8 * PAD as isize - 4);
        let point = [row / 8, column / 8, (depth(y, x) + 0.5) as usize + PAD];
        sums[point] += value(y, x);
        counts[point] += 1.0;
    }
    let [sums, counts] = [sums, counts].map(|grid| [2, 1, 0].into_iter().fold(grid, binomial));
    let output = Array2::from_shape_fn((height, width), |(y, x)| {
        let point = [y as f64 / 8.0, x as f64 / 8.0, depth(y as isize, x as isize).into()];
        trilinear(&sums, point) / trilinear(&counts, point)
    });
    output.into_dyn()
}

/// Takes off the padding along the axis.
fn binomial(grid: Array3<f64>, axis: usize) -> Array3<f64> {
    let length = grid.shape()[axis] - 2 * PAD;
    let tap = |i: usize| grid.slice_axis(Axis(axis), (i..i + length).into()).to_owned();
    tap(0) + 4.0 * tap(1) + 6.0 * tap(2) + 4.0 * tap(3) + tap(4)
}

fn trilinear(grid: &Array3<f64>, point: [f64; 3]) -> f64 {
    let corner = |bits: usize| {
        let index: [usize; 3] = std::array::from_fn(|d| point[d] as usize + (bits >> d & 1));
        grid[index] * (0..3).map(|d| 1.0 - (point[d] - index[d] as f64).abs()).product::<f64>()
    };
    (0..8).map(corner).sum()
}

#[test]
fn matches_its_definition() {
    let (trial, mut random) = (Trial::new("bilateral_grid"), fastrand::Rng::with_seed(1));
    for (height, width) in SIZES {
        let image = Array3::from_shape_simple_fn((1, height, width), || random.f32() * 1.2 - 0.1);
        let plane = image.index_axis(Axis(0), 0).to_owned();
        trial.expect_close(&[&plane], "", &bilateral_grid(&image, 0.1));
        trial.expect_close(&[&plane], "r_sigma=0.037", &bilateral_grid(&image, 0.037));
    }
}
