//! Three jobs in plain Rust, on one thread and without intrinsics, as a C library for bench/compare.
//!
//! Each loop's slices have one length, so no bounds check is left in it. A function named `_in_lanes` is rearranged so
//! that LLVM vectorizes it. `seam` needs no rearranging.

use std::mem::swap;
use std::slice::{from_raw_parts, from_raw_parts_mut};

/// # Safety
///
/// `pixels` and `costs` are separate images of this size, without padding, and at least 2 wide.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn seam(pixels: *const u8, costs: *mut i32, width: usize, height: usize) {
    // SAFETY: the caller's promise.
    let (pixels, costs) =
        unsafe { (from_raw_parts(pixels, width * height), from_raw_parts_mut(costs, width * height)) };
    let mut rows = costs.chunks_exact_mut(width).zip(pixels.chunks_exact(width));
    let Some((mut above, first)) = rows.next() else { return };
    above.iter_mut().zip(first).for_each(|(cost, &pixel)| *cost = pixel.into());
    for (row, pixels) in rows {
        seam_row(row, above, pixels);
        above = row;
    }
}

/// As arguments, the slices are known not to overlap.
#[inline(never)]
fn seam_row(row: &mut [i32], above: &[i32], pixels: &[u8]) {
    let last = row.len() - 1;
    row[0] = above[0].min(above[1]) + i32::from(pixels[0]);
    for ((cost, near), &pixel) in row[1..last].iter_mut().zip(above.windows(3)).zip(&pixels[1..last]) {
        *cost = near[0].min(near[1]).min(near[2]) + i32::from(pixel);
    }
    row[last] = above[last - 1].min(above[last]) + i32::from(pixels[last]);
}

#[repr(C)]
pub struct View {
    left: f32,
    top: f32,
    scale: f32,
    steps: u32,
}

impl View {
    fn point(&self, x: usize, y: usize) -> (f32, f32) {
        (x as f32 / self.scale + self.left, y as f32 / self.scale + self.top)
    }

    fn shade(&self, count: u32) -> u8 {
        if count < self.steps { count.min(255) as u8 } else { 0 }
    }
}

/// # Safety
///
/// `picture` has this size, without padding.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mandelbrot(picture: *mut u8, width: usize, height: usize, view: &View) {
    // SAFETY: the caller's promise.
    for (y, row) in unsafe { from_raw_parts_mut(picture, width * height) }.chunks_exact_mut(width).enumerate() {
        for (x, pixel) in row.iter_mut().enumerate() {
            let ((c_re, c_im), mut re, mut im, mut count) = (view.point(x, y), 0f32, 0f32, 0);
            while count < view.steps && re * re + im * im <= 4.0 {
                (re, im, count) = (re * re - im * im + c_re, 2.0 * re * im + c_im, count + 1);
            }
            *pixel = view.shade(count);
        }
    }
}

/// # Safety
///
/// As for [`mandelbrot`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mandelbrot_in_lanes(picture: *mut u8, width: usize, height: usize, view: &View) {
    /// Four vectors, so that no step waits for the one before.
    const LANES: usize = if cfg!(target_feature = "avx512f") { 64 } else { 32 };
    const STEPS_A_TEST: u32 = 4;
    // SAFETY: the caller's promise.
    for (y, row) in unsafe { from_raw_parts_mut(picture, width * height) }.chunks_exact_mut(width).enumerate() {
        for (group, pixels) in row.chunks_mut(LANES).enumerate() {
            let c_re: [f32; LANES] = std::array::from_fn(|lane| view.point(group * LANES + lane, y).0);
            let (c_im, mut re, mut im, mut counts) = (view.point(0, y).1, [0f32; LANES], [0f32; LANES], [0u32; LANES]);
            for step in 0..view.steps {
                // A point that has left never returns, so its orbit may go on.
                for lane in 0..LANES {
                    let (re_squared, im_squared) = (re[lane] * re[lane], im[lane] * im[lane]);
                    (re[lane], im[lane]) = (re_squared - im_squared + c_re[lane], 2.0 * re[lane] * im[lane] + c_im);
                    counts[lane] += u32::from(re_squared + im_squared <= 4.0);
                }
                if step % STEPS_A_TEST == STEPS_A_TEST - 1
                    && counts.iter().fold(0u32, |most, &count| most.max(count)) <= step
                {
                    break;
                }
            }
            pixels.iter_mut().zip(counts).for_each(|(pixel, count)| *pixel = view.shade(count));
        }
    }
}

/// Row by row, in place.
///
/// # Safety
///
/// `a` has `n` bytes and `b` has `m`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn edit_distance(a: *const u8, n: usize, b: *const u8, m: usize) -> u32 {
    // SAFETY: the caller's promise.
    let (a, b) = unsafe { (from_raw_parts(a, n), from_raw_parts(b, m)) };
    let (mut row, mut left) = (Vec::from_iter(1..=n as u32), n as u32);
    for (j, letter) in (0..).zip(b) {
        let mut diagonal = j;
        left = j + 1;
        for (cell, other) in row.iter_mut().zip(a) {
            left = (diagonal + u32::from(letter != other)).min(*cell + 1).min(left + 1);
            (diagonal, *cell) = (*cell, left);
        }
    }
    left
}

/// Diagonal by diagonal, in 16 bits.
///
/// # Safety
///
/// As for [`edit_distance`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn edit_distance_in_lanes(a: *const u8, n: usize, b: *const u8, m: usize) -> u32 {
    // SAFETY: the caller's promise.
    let (a, b) = unsafe { (from_raw_parts(a, n), from_raw_parts(b, m)) };
    // With this padding, a diagonal is whole vectors. Nothing depends on the cells past its end.
    const LANES: usize = 64;
    let a = [a, &[0; LANES]].concat();
    let backwards = Vec::from_iter(b.iter().rev().copied().chain([0; LANES]));
    // Element i of diagonal d is for the first i bytes of `a` and the first d − i of `b`.
    let [mut older, mut old, mut new] = [(); 3].map(|()| vec![0u16; n + 1 + LANES]);
    for d in 1..=n + m {
        let (first, end) = (d.saturating_sub(m).max(1), d.min(n + 1));
        if first < end {
            let end = first + (end - first).next_multiple_of(LANES);
            let letters = (&a[first - 1..], &backwards[m + first - d..]);
            edit_diagonal(&mut new[first..end], &old[first - 1..], &older[first - 1..], letters.0, letters.1);
        }
        new[0] = d as u16;
        new[d.min(n + 1)] = d as u16;
        swap(&mut older, &mut old);
        swap(&mut old, &mut new);
    }
    old[n].into()
}

#[inline(never)]
fn edit_diagonal(new: &mut [u16], old: &[u16], older: &[u16], a: &[u8], b: &[u8]) {
    for (((cell, near), diagonal), (a, b)) in new.iter_mut().zip(old.windows(2)).zip(older).zip(a.iter().zip(b)) {
        *cell = (diagonal + u16::from(a != b)).min(near[0].min(near[1]) + 1);
    }
}
