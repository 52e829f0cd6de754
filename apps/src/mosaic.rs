//! Makes raw sensor data from a photo, for `camera_pipe`.
//!
//! A photo has been through a camera's colour matrix and tone curve already. Both are undone here, so
//! that the default settings give the photo back.

use std::array::from_fn;

use crate::apps::camera_pipe::{MARGINS, MATRIX_3200, MATRIX_7000, ORIGIN};

const COLOR_TEMP: f32 = 3700.0;
const BLACK: f32 = 25.0;
const WHITE: f32 = 1023.0;
/// The slope at 0 of the curve for a contrast of 50.
const TOE: f32 = 2.0 - std::f32::consts::SQRT_2;

/// 10-bit samples from planes of red, green and blue. Even rows are G R, and odd rows B G.
pub fn expose(rgb: &[Vec<f32>], width: usize) -> Vec<u16> {
    let weight = (1.0 / COLOR_TEMP - 1.0 / 3200.0) / (1.0 / 7000.0 - 1.0 / 3200.0);
    let matrix: [[f32; 4]; 3] =
        from_fn(|c| from_fn(|j| MATRIX_7000[c][j] * (1.0 - weight) + MATRIX_3200[c][j] * weight));
    let inverse = invert(from_fn(|c| from_fn(|j| matrix[c][j])));
    let sample = |i: usize| {
        let filter = [[1, 0], [2, 1]][i / width % 2][i % width % 2];
        let light: f32 = (0..3).map(|c| inverse[filter][c] * (linear(rgb[c][i]) - matrix[c][3])).sum();
        light.round().clamp(0.0, WHITE) as u16
    };
    (0..rgb[0].len()).map(sample).collect()
}

/// The part of a plane that the developed photo shows.
pub fn crop(plane: &[f32], width: usize) -> Vec<f32> {
    let ([left, top], height) = (ORIGIN.map(|at| at as usize), plane.len() / width);
    let rows = plane.chunks(width).skip(top).take(height.saturating_sub(MARGINS[1]));
    rows.flat_map(|row| row.iter().skip(left).take(width.saturating_sub(MARGINS[0]))).copied().collect()
}

/// The level that the tone curve, with its gamma of 2, maps to `tone`.
fn linear(tone: f32) -> f32 {
    let (tone, bend) = (tone.clamp(0.0, 1.0), 2.0 - 2.0 * TOE);
    let lower_half = |z: f32| ((TOE * TOE + 4.0 * bend * z).sqrt() - TOE) / (2.0 * bend);
    let t = if tone <= 0.5 { lower_half(tone) } else { 1.0 - lower_half(1.0 - tone) };
    BLACK + t * t * (WHITE - BLACK)
}

fn invert(matrix: [[f32; 3]; 3]) -> [[f32; 3]; 3] {
    let at = |i: usize, j: usize| matrix[i % 3][j % 3];
    let cofactor = |i, j| at(i + 1, j + 1) * at(i + 2, j + 2) - at(i + 1, j + 2) * at(i + 2, j + 1);
    let determinant: f32 = (0..3).map(|j| at(0, j) * cofactor(0, j)).sum();
    from_fn(|i| from_fn(|j| cofactor(j, i) / determinant))
}
