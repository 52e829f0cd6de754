//! The discrete Fourier transform of a matrix of complex numbers, by Stockham's passes.

use std::f64::consts::TAU;

use anyhow::{Result, ensure};
use tintype::{Expr, Func, Graph, Idx, Pipeline, mux};

use crate::app::{App, Input, Kind, Output, Parameter, Scheduled};
use crate::options::Options;

pub const APP: App = App {
    name: "fft",
    summary: "Fourier transform of a complex matrix, on .npy arrays",
    inputs: &[Input::tensor("input", &[2, 1024, 1024])],
    output: Output { extents, ..Output::NUMBERS },
    parameters: &[
        Parameter { name: "width", default: "1024", kind: Kind::PowerOfTwo(1), help: "which `run` takes from INPUT" },
        Parameter { name: "height", default: "1024", kind: Kind::PowerOfTwo(2), help: "which `run` takes from INPUT" },
    ],
    benchmark_settings: &[],
    build,
};

fn extents(inputs: &[&[usize]], _: &Options) -> Result<Vec<usize>> {
    let parts = inputs[0][0];
    ensure!(parts == 2, "the last axis has {parts} elements; give it 2, the real part and the imaginary");
    Ok(inputs[0].to_vec())
}

const RADIX: i32 = 4;

type Complex<'g> = (Expr<'g, f32>, Expr<'g, f32>);
type Matrix<'g> = Func<'g, (f32, f32), 2>;

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let input = g.input::<f32, 3>("input");
    let [width, height] = ["width", "height"].map(|name| options.number(name) as i32);
    let turned = g.func("turned", |[y, x]| (input.at((0, x, y)), input.at((1, x, y))));
    let rows = transform_columns(g, "rows", turned, width);
    let both = transform_columns(g, "columns", g.func("upright", |[x, y]| rows.at((y, x))), height);
    let output = g.func("output", |[part, x, y]| mux(part, <[_; 2]>::from(both.at((x, y)))));
    (Pipeline::new(&options.function, input, output).fast_math().untyped(), g.schedule())
}

/// The columns do not meet, so vectors can run across them.
fn transform_columns<'g>(g: &'g Graph, name: &str, mut matrix: Matrix<'g>, length: i32) -> Matrix<'g> {
    let roots = Vec::from_iter((0..length).flat_map(|k| root(k, length)));
    let roots = g.table(&format!("{name}_roots"), [2, length as usize], &roots);
    // Each pass joins `radix` transforms of length `done` into one.
    let mut done = 1;
    while done < length {
        let radix = RADIX.min(length / done);
        let pass = g.func(&format!("{name}_{}", done * radix), |[x, k, butterfly]| {
            let term = |r: i32| {
                let value = matrix.at((x, butterfly + r * (length / radix)));
                let turn: Expr<'g, Idx> = butterfly % done * (r * (length / done / radix));
                if r == 0 || done == 1 { value } else { product(value, (roots.at((0, turn)), roots.at((1, turn)))) }
            };
            let (re, im): (Vec<_>, Vec<_>) =
                small_transform(g, &Vec::from_iter((0..radix).map(term))).into_iter().unzip();
            (mux(k, re), mux(k, im))
        });
        matrix = g.func("in_order", |[x, y]| pass.at((x, y / done % radix, y / (done * radix) * done + y % done)));
        done *= radix;
    }
    matrix
}

/// Written out in full, by halves.
fn small_transform<'g>(g: &'g Graph, values: &[Complex<'g>]) -> Vec<Complex<'g>> {
    let length = values.len() as i32;
    if length == 1 {
        return values.to_vec();
    }
    let [even, odd] =
        [0, 1].map(|first| small_transform(g, &Vec::from_iter(values[first..].iter().step_by(2).copied())));
    let turn = |(k, value): (i32, Complex<'g>)| match k {
        0 => value,
        _ if 4 * k == length => (value.1, -value.0),
        _ => product(value, root(k, length).map(|part| g.constant(part)).into()),
    };
    let pairs = Vec::from_iter(even.into_iter().zip((0..).zip(odd).map(turn)));
    let sums = pairs.iter().map(|(a, b)| (a.0 + b.0, a.1 + b.1));
    sums.chain(pairs.iter().map(|(a, b)| (a.0 - b.0, a.1 - b.1))).collect()
}

fn root(k: i32, length: i32) -> [f32; 2] {
    let angle = -TAU * f64::from(k) / f64::from(length);
    [angle.cos() as f32, angle.sin() as f32]
}

fn product<'g>(a: Complex<'g>, b: Complex<'g>) -> Complex<'g> {
    (a.0 * b.0 - a.1 * b.1, a.0 * b.1 + a.1 * b.0)
}
