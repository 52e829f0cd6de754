use ndarray::{Array3, ArrayD};

use super::plane::{PYRAMID_MARGIN, Plane, halved, size_of_image};
use super::trial::Trial;
use super::{SIZES, repeating};

fn interpolate(image: &Array3<f32>) -> ArrayD<f64> {
    let (size @ [height, width], at) = (size_of_image(image), repeating(image));
    let down = |f: &dyn Fn(isize) -> f64, x: isize| (f(2 * x - 1) + 2.0 * f(2 * x) + f(2 * x + 1)) / 4.0;
    let up = |f: &dyn Fn(isize) -> f64, x: isize| (f(x >> 1) + f((x + 1) >> 1)) / 2.0;
    let pyramids = [0, 1, 2, 3].map(|c| {
        let mut levels = vec![Plane::new(size, 0, |y, x| at(c, y, x) * if c < 3 { at(3, y, x) } else { 1.0 })];
        for l in 1..10 {
            let fine = &levels[l - 1];
            let read = |y: isize, x: isize| match l {
                4 => fine.at(y.clamp(0, height / 8), x.clamp(0, width / 8)),
                _ => fine.at(y, x),
            };
            levels.push(Plane::new(halved(fine.size), PYRAMID_MARGIN, |y, x| down(&|y| down(&|x| read(y, x), x), y)));
        }
        levels
    });
    let filled = pyramids.each_ref().map(|levels| {
        levels.iter().zip(&pyramids[3]).rev().fold(Plane::new([1, 1], 0, |_, _| 0.0), |coarse, (level, alpha)| {
            Plane::new(level.size, 2, |y, x| {
                level.at(y, x) + (1.0 - alpha.at(y, x)) * up(&|y| up(&|x| coarse.at(y, x), x), y)
            })
        })
    });
    let output =
        |(c, y, x): (usize, usize, usize)| filled[c].at(y as isize, x as isize) / filled[3].at(y as isize, x as isize);
    Array3::from_shape_fn((3, height as usize, width as usize), output).into_dyn()
}

#[test]
fn matches_its_definition() {
    let (trial, mut random) = (Trial::new("interpolate"), fastrand::Rng::with_seed(1));
    for (height, width) in SIZES {
        // The fainter the image, the more the coarse levels count.
        for opacity in [1.0, 0.02] {
            let sample = |(c, y, x)| match c {
                3 if (x + 3 * y) % 11 == 4 => 0.0,
                3 => random.f32() * opacity,
                _ => (random.f32() + x as f32 / width as f32 + y as f32 / height as f32) / 3.0,
            };
            let image = Array3::from_shape_fn((4, height, width), sample);
            trial.expect_close(&[&image], "", &interpolate(&image));
        }
    }
}
