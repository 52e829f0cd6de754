//! The everyday jobs. A colour image is `(y, x, c)` here.

use std::f64::consts::PI;

use ndarray::{Array, Array2, Array3, Axis, Dimension, ShapeBuilder, s};

use super::trial::Trial;

/// Height and width: a pixel, a column, less than a vector, and two strips of several vectors with ragged ends.
const SIZES: [(usize, usize); 4] = [(1, 1), (18, 1), (3, 5), (19, 277)];

/// How far a byte may be from the exact value that it was rounded from, by way of `f32`.
const ROUNDING: f64 = 0.52;

pub fn noise<D: Dimension>(shape: impl ShapeBuilder<Dim = D>) -> Array<u8, D> {
    let mut random = fastrand::Rng::with_seed(1);
    Array::from_shape_simple_fn(shape, || random.u8(..))
}

fn images() -> impl Iterator<Item = Array3<u8>> {
    SIZES.into_iter().map(|(height, width)| noise((height, width, 3)))
}

/// Repeats the edges.
fn at<T: Copy + Into<f64>>(image: &Array3<T>, y: isize, x: isize, c: usize) -> f64 {
    let (height, width, _) = image.dim();
    image[(y.clamp(0, height as isize - 1) as usize, x.clamp(0, width as isize - 1) as usize, c)].into()
}

fn bilinear(image: &Array3<u8>, y: f64, x: f64, c: usize) -> f64 {
    let taps =
        |position: f64| [0.0, 1.0].map(|i| position.floor() + i).map(|i| (i as isize, 1.0 - (i - position).abs()));
    taps(y).iter().flat_map(|&(y, a)| taps(x).map(|(x, b)| a * b * at(image, y, x, c))).sum()
}

/// `taps` gives the positions and the weights for an output's coordinate. They are divided by their sum.
fn separable(image: &Array3<u8>, size: (usize, usize), taps: impl Fn(usize) -> Vec<(isize, f64)>) -> Array3<f64> {
    let taps: Vec<_> = (0..size.0.max(size.1)).map(taps).collect();
    let mean = |i: usize, sample: &dyn Fn(isize) -> f64| {
        taps[i].iter().map(|&(at, weight)| weight * sample(at)).sum::<f64>()
            / taps[i].iter().map(|tap| tap.1).sum::<f64>()
    };
    let down = Array3::from_shape_fn((size.0, image.dim().1, 3), |(y, x, c)| mean(y, &|y| at(image, y, x as isize, c)));
    Array3::from_shape_fn((size.0, size.1, 3), |(y, x, c)| mean(x, &|x| at(&down, y as isize, x, c)).clamp(0.0, 255.0))
}

fn square(radius: isize) -> impl Iterator<Item = (isize, isize)> {
    (-radius..=radius).flat_map(move |j| (-radius..=radius).map(move |i| (j, i)))
}

#[test]
fn nv12() {
    let trial = Trial::without_c("nv12");
    for (height, width) in SIZES {
        let (luma, chroma) = (noise((height, width)), noise((height.div_ceil(2), width.div_ceil(2), 2)));
        let expected = Array3::from_shape_fn((height, width, 3), |(y, x, c)| {
            let [u, v] = [0, 1].map(|k| i64::from(chroma[(y / 2, x / 2, k)]) - 128);
            let [of_u, of_v] = [[0, 1673527], [-409993, -852492], [2116026, 0]][c];
            let fixed = i64::from(luma[(y, x)].saturating_sub(16)) * 1220542 + of_u * u + of_v * v;
            (fixed as f64 / 1048576.0 + 0.5).floor() as u8
        });
        trial.expect(&[&luma, &chroma], "", &expected.into_dyn());
    }
}

#[test]
fn letterbox() {
    let trial = Trial::without_c("letterbox");
    for (size, fitted) in [((1, 1), [640, 640]), ((701, 23), [640, 21]), ((19, 277), [44, 640])] {
        let image = noise((size.0, size.1, 3));
        let [rows, columns] = [(size.0, fitted[0]), (size.1, fitted[1])].map(|(extent, fitted)| {
            let mut positions = vec![None; (640 - fitted) / 2];
            positions.extend((0..fitted).map(|i| Some((i as f64 + 0.5) * extent as f64 / fitted as f64 - 0.5)));
            positions.resize(640, None);
            positions
        });
        let expected = Array3::from_shape_fn((3, 640, 640), |(c, y, x)| {
            let value = rows[y].zip(columns[x]).map_or(114.0, |(y, x)| bilinear(&image, y, x, c));
            (value / 255.0 - [0.485, 0.456, 0.406][c]) / [0.229, 0.224, 0.225][c]
        });
        // An `f32` holds a position near 700 to 6e-5, and neighbours differ by up to 4.5.
        trial.expect_within(&[&image], "", &expected.into_dyn(), 5e-4);
    }
}

#[test]
fn warp_affine() {
    let trial = Trial::without_c("warp_affine");
    for image in images() {
        let expected = Array3::from_shape_fn(image.dim(), |(y, x, c)| {
            let (x, y) = (x as f64, y as f64);
            bilinear(&image, 0.125 * x + 0.87 * y - 9.0, 1.25 * x - 0.23 * y - 2.5, c)
        });
        trial.expect_within(&[&image], "ux=1.25 u0=-2.5 vx=0.125 v0=-9", &expected.into_dyn(), ROUNDING);
    }
}

#[test]
fn gaussian() {
    let trial = Trial::without_c("gaussian");
    for image in images() {
        for (sigma, radius) in [(0.5, 2), (3.0, 9)] {
            let bell = |i: isize| (-0.5 * (i as f64 / sigma).powi(2)).exp();
            let taps = |centre: usize| (-radius..=radius).map(|i| (centre as isize + i, bell(i))).collect();
            let expected = separable(&image, (image.dim().0, image.dim().1), taps);
            trial.expect_within(&[&image], &format!("sigma={sigma}"), &expected.into_dyn(), ROUNDING);
        }
    }
}

#[test]
fn median() {
    for (trial, radius) in [(Trial::without_c("median"), 1), (Trial::quick("median side=5"), 2)] {
        for image in images() {
            let expected = Array3::from_shape_fn(image.dim(), |(y, x, c)| {
                let sample = |(j, i)| at(&image, y as isize + j, x as isize + i, c) as u8;
                let mut window: Vec<_> = square(radius).map(sample).collect();
                window.sort_unstable();
                window[window.len() / 2]
            });
            trial.expect(&[&image], "", &expected.into_dyn());
        }
    }
}

#[test]
fn integral() {
    let trial = Trial::without_c("integral");
    for (height, width) in SIZES {
        let (image, mut expected) = (noise((height, width)), Array2::zeros((height + 1, width + 1)));
        expected.slice_mut(s![1.., 1..]).assign(&image.mapv(i32::from));
        for axis in [Axis(0), Axis(1)] {
            expected.accumulate_axis_inplace(axis, |before, sum| *sum += before);
        }
        trial.expect(&[&image], "", &expected.into_dyn());
    }
}

#[test]
fn adaptive_threshold() {
    let trial = Trial::without_c("adaptive_threshold");
    for size in SIZES {
        for (radius, offset) in [(1, -20), (4, 5)] {
            let image = noise(size);
            let plane = image.clone().insert_axis(Axis(2));
            let expected = Array2::from_shape_fn(size, |(y, x)| {
                let total: f64 = square(radius).map(|(j, i)| at(&plane, y as isize + j, x as isize + i, 0)).sum();
                let mean = (total / (2 * radius + 1).pow(2) as f64).round() as i32;
                if i32::from(image[(y, x)]) > mean - offset { 255u8 } else { 0 }
            });
            trial.expect(&[&image], &format!("radius={radius} offset={offset}"), &expected.into_dyn());
        }
    }
}

#[test]
fn resize() {
    let trial = Trial::without_c("resize");
    let sinc = |t: f64| if t == 0.0 { 1.0 } else { (PI * t).sin() / (PI * t) };
    for image in images() {
        for scale in [0.3f64, 1.0, 2.0] {
            let taps = |i: usize| {
                let centre = (i as f64 + 0.5) / scale - 0.5;
                let near = (-11..=11).map(|i| centre as isize + i).map(|i| (i, (i as f64 - centre) * scale.min(1.0)));
                near.filter(|(_, t)| t.abs() < 3.0).map(|(i, t)| (i, sinc(t) * sinc(t / 3.0))).collect()
            };
            let scaled = |extent: usize| ((extent as f64 * scale).round() as usize).max(1);
            let expected = separable(&image, (scaled(image.dim().0), scaled(image.dim().1)), taps);
            trial.expect_within(&[&image], &format!("scale={scale}"), &expected.into_dyn(), ROUNDING);
        }
    }
}

#[test]
fn softmax() {
    let trial = Trial::without_c("softmax");
    for size in SIZES {
        // The powers of these would overflow an `f32`.
        let scores = noise(size).mapv(|byte| 100.0 + f32::from(byte) / 32.0);
        let powers = scores.mapv(|score| f64::from(score).exp());
        trial.expect_close(&[&scores], "", &(&powers / &powers.sum_axis(Axis(1)).insert_axis(Axis(1))).into_dyn());
    }
}

#[test]
fn mat_mul_i8() {
    let trial = Trial::without_c("mat_mul_i8");
    for (height, width) in SIZES {
        for depth in [1, 37] {
            let (a, b) = (noise((height, depth)), noise((depth, width)).mapv(|byte| byte as i8));
            trial.expect(&[&a, &b], "", &a.mapv(i32::from).dot(&b.mapv(i32::from)).into_dyn());
        }
    }
}
