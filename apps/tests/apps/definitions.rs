//! Each app against a plain version of its definition, on every back end and target.

use std::f64::consts::TAU;

use ndarray::{Array2, Array3, ArrayD};

use crate::support::{COFFEE, Folder};

/// Height and width: a pixel, a row, a column, less than a vector, and several strips with a ragged end.
const SIZES: [(usize, usize); 5] = [(1, 1), (1, 19), (18, 1), (3, 5), (71, 133)];

/// Of the largest magnitude in the output. An `f32` has a precision of 6e-8.
const TOLERANCE: f64 = 1e-5;

/// Reads `(c, y, x)`, repeating the edges.
fn repeating<T: Copy + Into<f64>>(image: &Array3<T>) -> impl Fn(usize, isize, isize) -> f64 {
    let (_, height, width) = image.dim();
    let clamp = |i: isize, extent: usize| i.clamp(0, extent as isize - 1) as usize;
    move |c, y, x| image[(c, clamp(y, height), clamp(x, width))].into()
}

fn luma(image: &Array3<f32>) -> impl Fn(isize, isize) -> f64 {
    let at = repeating(image);
    move |y, x| 0.299 * at(0, y, x) + 0.587 * at(1, y, x) + 0.114 * at(2, y, x)
}

pub fn blur<T: Copy + Into<f64> + TryFrom<u32>>(image: &Array3<T>) -> ArrayD<T> {
    let at = repeating(image);
    let h = |c, y, x| (at(c, y, x - 1) + at(c, y, x) + at(c, y, x + 1)) as u32 / 3;
    let v = |c, y, x| (h(c, y - 1, x) + h(c, y, x) + h(c, y + 1, x)) / 3;
    Array3::from_shape_fn(image.dim(), |(c, y, x)| v(c, y as isize, x as isize).try_into().ok().unwrap()).into_dyn()
}

pub fn unsharp(image: &Array3<f32>, sigma: f64) -> ArrayD<f64> {
    let g = luma(image);
    let k = |i: isize| (-(i * i) as f64 / (2.0 * sigma * sigma)).exp() / (sigma * TAU.sqrt());
    let b = |y, x| (-3..=3).map(|i| k(i) * (-3..=3).map(|j| k(j) * g(y + j, x + i)).sum::<f64>()).sum::<f64>();
    let ratio = |y, x| if g(y, x) == 0.0 { 0.0 } else { (2.0 * g(y, x) - b(y, x)) / g(y, x) };
    let (_, height, width) = image.dim();
    (image.mapv(f64::from) * Array2::from_shape_fn((height, width), |(y, x)| ratio(y as isize, x as isize))).into_dyn()
}

pub fn harris(image: &Array3<f32>, k: f64) -> ArrayD<f64> {
    let g = luma(image);
    let sobel = |tap: &dyn Fn(isize) -> f64| (tap(-1) + 2.0 * tap(0) + tap(1)) / 12.0;
    let (_, height, width) = image.dim();
    let response = Array2::from_shape_fn((height, width), |(y, x)| {
        let (mut a, mut b, mut c) = (0.0, 0.0, 0.0);
        for y in y as isize - 1..=y as isize + 1 {
            for x in x as isize - 1..=x as isize + 1 {
                let ix = sobel(&|j| g(y + j, x + 1) - g(y + j, x - 1));
                let iy = sobel(&|i| g(y + 1, x + i) - g(y - 1, x + i));
                (a, b, c) = (a + ix * ix, b + iy * iy, c + ix * iy);
            }
        }
        a * b - c * c - k * (a + b) * (a + b)
    });
    response.into_dyn()
}

#[track_caller]
fn assert_close(actual: &ArrayD<f32>, expected: &ArrayD<f64>, what: &str) {
    assert_eq!(actual.shape(), expected.shape(), "{what}");
    let allowed = TOLERANCE * expected.fold(0.0, |largest: f64, value| largest.max(value.abs()));
    for ((point, &actual), expected) in actual.indexed_iter().zip(expected) {
        assert!((f64::from(actual) - expected).abs() <= allowed, "{what} at {point:?}: {actual}, not {expected}");
    }
}

/// With some black pixels, which unsharp must not divide by.
fn rgb_noise((height, width): (usize, usize)) -> Array3<f32> {
    let mut random = fastrand::Rng::with_seed(1);
    Array3::from_shape_fn((3, height, width), |(_, y, x)| if (x + 3 * y) % 11 == 4 { 0.0 } else { random.f32() })
}

fn check_blur(machine: &str) -> Option<()> {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(1));
    let run = |settings| folder.succeed_unless_no_gpu(&format!("run blur in.npy out.npy {settings} {machine}"));
    for (height, width) in SIZES {
        let bytes = Array3::from_shape_simple_fn((4, height, width), || random.u8(..));
        folder.save_array("in.npy", &bytes);
        run("")?;
        assert_eq!(folder.array::<u8>("out.npy"), blur(&bytes));
        for (settings, channels, greatest) in [("", 2, u16::MAX), ("sum=narrow", 1, (1 << 14) - 1)] {
            let words = Array3::from_shape_simple_fn((channels, height, width), || random.u16(..=greatest));
            folder.save_array("in.npy", &words);
            run(settings)?;
            assert_eq!(folder.array::<u16>("out.npy"), blur(&words));
        }
    }
    Some(())
}

fn check_float(app: &str, machine: &str, definition: impl Fn(&Array3<f32>) -> ArrayD<f64>) -> Option<()> {
    let folder = Folder::new();
    for size in SIZES {
        let image = rgb_noise(size);
        folder.save_array("in.npy", &image);
        folder.succeed_unless_no_gpu(&format!("run {app} in.npy out.npy {machine}"))?;
        assert_close(&folder.array("out.npy"), &definition(&image), &format!("{app} on {size:?}"));
    }
    Some(())
}

macro_rules! on_each_machine {
    ($($module:ident: $machine:literal,)*) => {$(
        mod $module {
            #[test]
            fn blur() {
                super::check_blur($machine);
            }

            #[test]
            fn unsharp() {
                super::check_float("unsharp", $machine, |image| super::unsharp(image, 1.5));
            }

            #[test]
            fn harris() {
                super::check_float("harris", $machine, |image| super::harris(image, 0.04));
            }
        }
    )*};
}

on_each_machine! {
    cranelift_cpu: "--backend cranelift",
    c_cpu: "--backend c",
    cranelift_vulkan: "--backend cranelift --target host-vulkan",
    c_vulkan: "--backend c --target host-vulkan",
}

#[test]
fn parameters_reach_the_pipeline() {
    let (folder, image) = (Folder::new(), rgb_noise((9, 21)));
    folder.save_array("in.npy", &image);
    folder.succeed("run unsharp in.npy out.npy sigma=0.75 --backend cranelift");
    assert_close(&folder.array("out.npy"), &unsharp(&image, 0.75), "unsharp");
    folder.succeed("run harris in.npy out.npy k=0.1 --backend cranelift gain=-500");
    assert_close(&folder.array("out.npy"), &(harris(&image, 0.1) * -500.0), "harris");
}

#[test]
fn a_photo_is_the_same_from_vulkan_as_from_the_cpu() {
    let folder = Folder::new();
    folder.write("in.png", COFFEE);
    for app in ["blur", "unsharp", "harris"] {
        let on_gpu = format!("run {app} in.png gpu.npy --backend cranelift --target host-vulkan");
        let Some(_) = folder.succeed_unless_no_gpu(&on_gpu) else { return };
        folder.succeed(&format!("run {app} in.png cpu.npy --backend cranelift"));
        match app {
            "blur" => assert!(folder.array::<u8>("gpu.npy") == folder.array::<u8>("cpu.npy"), "{app}"),
            _ => assert_close(&folder.array("gpu.npy"), &folder.array::<f32>("cpu.npy").mapv(f64::from), app),
        }
    }
}
