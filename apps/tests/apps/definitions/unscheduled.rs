//! The apps without a hand schedule, under the one that is chosen for each benchmark.

use std::f64::consts::TAU;

use ndarray::{Array1, Array2, Array3, arr0};

use super::everyday::noise;
use super::trial::Trial;

/// Height and width: a pixel, a column, less than a vector, and two strips of several vectors with ragged ends.
const SIZES: [(usize, usize); 4] = [(1, 1), (18, 1), (3, 5), (37, 277)];

#[test]
fn seam() {
    let trial = Trial::by_default_without_c("seam");
    for image in SIZES.map(noise) {
        let mut costs = image.mapv(i32::from);
        for (y, x) in ndarray::indices(image.dim()).into_iter().filter(|&(y, _)| y > 0) {
            let above = (x.saturating_sub(1)..=x + 1).filter_map(|x| costs.get((y - 1, x)).copied()).min();
            costs[(y, x)] += above.unwrap();
        }
        trial.expect(&[&image], "", &costs.into_dyn());
    }
}

#[test]
fn mandelbrot() {
    let trial = Trial::by_default_without_c("mandelbrot");
    for ((height, width), steps) in SIZES.into_iter().zip([256, 1, 9, 1000]) {
        let expected = Array2::from_shape_fn((height, width), |(y, x)| {
            let c = (x as f32 / 100.0 - 2.125, y as f32 / 100.0 + 0.0625);
            let next = |&(re, im): &(f32, f32)| Some((re * re - im * im + c.0, 2.0 * re * im + c.1));
            let mut orbit = std::iter::successors(Some((0.0, 0.0)), next).take(steps);
            orbit.position(|(re, im)| re * re + im * im > 4.0).map_or(0, |count| count.min(255) as u8)
        });
        let view = format!("width={width} height={height} steps={steps} left=-2.125 top=0.0625 scale=100");
        trial.expect(&[], &view, &expected.into_dyn());
    }
}

fn levenshtein(a: &Array1<u8>, b: &Array1<u8>) -> u16 {
    let mut table = Array2::from_shape_fn((a.len() + 1, b.len() + 1), |(i, j)| (i + j) as u16);
    for (i, j) in ndarray::indices((a.len(), b.len())) {
        let ways = [table[(i, j)] + u16::from(a[i] != b[j]), table[(i + 1, j)] + 1, table[(i, j + 1)] + 1];
        table[(i + 1, j + 1)] = ways.into_iter().min().unwrap();
    }
    table[(a.len(), b.len())]
}

#[test]
fn edit_distance() {
    let trial = Trial::by_default_without_c("edit_distance");
    for (n, m) in [(0, 5), (1, 1), (7, 150), (150, 7), (131, 170)] {
        let (a, b) = (noise(n) % 4, noise(m) / 64);
        trial.expect(&[&a, &b], "", &arr0(levenshtein(&a, &b)).into_dyn());
    }
}

fn heat_step(now: &Array3<f64>, rate: f64) -> Array3<f64> {
    Array3::from_shape_fn(now.dim(), |point| {
        let (point, mut flow) = (<[usize; 3]>::from(point), 0.0);
        for (d, offset) in (0..3).flat_map(|d| [(d, -1), (d, 1)]) {
            let mut other = point;
            other[d] = point[d].wrapping_add_signed(offset);
            flow += now.get(other).map_or(0.0, |other| other - now[point]);
        }
        now[point] + rate * flow
    })
}

#[test]
fn heat() {
    let [repeated, single] = ["heat", "heat_step"].map(Trial::by_default_without_c);
    for (shape, steps) in [((1, 1, 1), 2), ((4, 3, 5), 0), ((3, 35, 2), 3), ((19, 5, 53), 17)] {
        let start = noise(shape).mapv(f32::from);
        let after = |steps| (0..steps).fold(start.mapv(f64::from), |now, _| heat_step(&now, 0.15)).into_dyn();
        repeated.expect_close(&[&start], &format!("rate=0.15 steps={steps}"), &after(steps));
        single.expect_close(&[&start], "rate=0.15", &after(1));
    }
}

/// With a stack of the pixels to follow, and OpenCV's test of the angle in 32 bits.
fn canny_edges(image: &Array2<u8>, low: i32, high: i32) -> Array2<u8> {
    let (height, width) = (image.nrows() as isize, image.ncols() as isize);
    let pixel =
        |y: isize, x: isize| i32::from(image[(y.clamp(0, height - 1) as usize, x.clamp(0, width - 1) as usize)]);
    let gradients = Array2::from_shape_fn(image.dim(), |(y, x)| {
        let (y, x, taps) = (y as isize, x as isize, [(-1, 1), (0, 2), (1, 1)]);
        let dx: i32 = taps.iter().map(|(k, weight)| weight * (pixel(y + k, x + 1) - pixel(y + k, x - 1))).sum();
        let dy: i32 = taps.iter().map(|(k, weight)| weight * (pixel(y + 1, x + k) - pixel(y - 1, x + k))).sum();
        (dx, dy)
    });
    let moved = |(y, x): (usize, usize), j, i| (y.wrapping_add_signed(j), x.wrapping_add_signed(i));
    let size = |point| gradients.get(point).map_or(0, |(dx, dy)| dx.abs() + dy.abs());
    let is_ridge = |point| {
        let ((dx, dy), own, near) = (gradients[point], size(point), |j, i| size(moved(point, j, i)));
        match dy.abs() << 15 {
            rise if rise < dx.abs() * 13573 => own > near(0, -1) && own >= near(0, 1),
            rise if rise > dx.abs() * (13573 + 65536) => own > near(-1, 0) && own >= near(1, 0),
            _ if (dx < 0) == (dy < 0) => own > near(-1, -1) && own > near(1, 1),
            _ => own > near(-1, 1) && own > near(1, -1),
        }
    };
    let mut edges = Array2::zeros(image.dim());
    let mut stack = Vec::from_iter(ndarray::indices(image.dim()).into_iter().filter(|&point| size(point) > high));
    while let Some(point) = stack.pop() {
        if size(point) > low && edges[point] == 0 && is_ridge(point) {
            edges[point] = 255;
            stack.extend((-1..=1).flat_map(|j| (-1..=1).map(move |i| moved(point, j, i))));
        }
    }
    edges
}

#[test]
fn canny() {
    let trial = Trial::by_default_without_c("canny");
    for image in SIZES.map(noise) {
        // With few greys, neighbours often tie.
        let coarse = &image / 128 * 100;
        trial.expect(&[&image], "low=900 high=200", &canny_edges(&image, 200, 900).into_dyn());
        trial.expect(&[&coarse], "low=0 high=500", &canny_edges(&coarse, 0, 500).into_dyn());
    }

    // This edge winds up and down through three words, and is strong only at its right end.
    let wave = Array2::from_shape_fn((24, 150), |(y, x)| {
        let contrast = 10 + 3 * x.saturating_sub(140);
        ((y as f64 - 12.0 + 7.0 * (x as f64 / 4.0).sin()).clamp(0.0, 2.0) * contrast as f64) as u8
    });
    let [expected, only_strong] = [30, 200].map(|low| canny_edges(&wave, low, 200));
    assert!(expected.column(1).iter().any(|&pixel| pixel > 0));
    assert!(only_strong.indexed_iter().all(|((_, x), &pixel)| x > 130 || pixel == 0));
    trial.expect(&[&wave], "low=30 high=200", &expected.into_dyn());
}

/// By the definition, along the second axis, which then comes first.
fn transform_and_transpose(matrix: &Array3<f64>) -> Array3<f64> {
    let (height, width, _) = matrix.dim();
    Array3::from_shape_fn((width, height, 2), |(k, y, part)| {
        let term = |x: usize| {
            let (sin, cos) = (-TAU * (k * x) as f64 / width as f64).sin_cos();
            let (re, im) = (matrix[(y, x, 0)], matrix[(y, x, 1)]);
            [re * cos - im * sin, re * sin + im * cos][part]
        };
        (0..width).map(term).sum()
    })
}

#[test]
fn fft() {
    for (height, width) in [(1, 1), (2, 4), (32, 64)] {
        let command = format!("fft width={width} height={height}");
        let trial = if width > 4 { Trial::by_default_without_c(&command) } else { Trial::quick(&command) };
        let matrix = noise((height, width, 2)).mapv(|byte| f32::from(byte) - 127.5);
        let expected = transform_and_transpose(&transform_and_transpose(&matrix.mapv(f64::from)));
        trial.expect_close(&[&matrix], "", &expected.into_dyn());
    }
}
