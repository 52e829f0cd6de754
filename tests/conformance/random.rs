//! Random numbers are the same everywhere, and pass tests of uniformity and independence.
//!
//! Each statistic is scaled to about a standard normal one, and must be within five deviations.

use tintype::{Buffer, Context, Expr, Graph, Idx, Pipeline, Target};

use crate::harness::{Case, Region, images, list, machines, scalar};

const LIMIT: f64 = 5.0;
const SIDE: usize = 256;

/// `define` on a square around the origin.
fn square(define: impl for<'g> FnOnce(&'g Graph, [Expr<'g, Idx>; 2]) -> Expr<'g, u32>) -> Vec<u32> {
    let g = Graph::new();
    let out = g.func("out", |[x, y]| define(&g, [x - SIDE as i32 / 2, y - SIDE as i32 / 2]));
    let mut values = Buffer::new([SIDE; 2]).unwrap();
    let compiled = Pipeline::new("random", (), out).jit(&g.schedule(), &Target::host()).unwrap();
    compiled.run(&Context::new(), (), &mut values).unwrap();
    values.into_vec().unwrap()
}

/// Noise over coordinates, over a seed and a coordinate, over seeds alone, and on a coarse lattice.
fn fields() -> [Vec<u32>; 4] {
    [
        square(|g, [x, y]| g.random_u32(0, (x, y))),
        square(|g, [x, y]| g.random_u32(y.cast::<u32>(), x)),
        square(|g, [x, y]| g.random_u32((x + y * SIDE as i32).cast::<u32>(), ())),
        square(|g, [x, y]| g.random_u32(9, (3, x * 65_536, y * 1024))),
    ]
}

/// With mean 0 and variance 1.
fn standardised(value: u32) -> f64 {
    (f64::from(value) / 2f64.powi(32) - 0.5) * 12f64.sqrt()
}

fn chi_square(bytes: impl Iterator<Item = u8>) -> f64 {
    let mut counts = [0.0; 256];
    bytes.for_each(|byte| counts[usize::from(byte)] += 1.0);
    let expected = counts.iter().sum::<f64>() / 256.0;
    (counts.iter().map(|count| (count - expected).powi(2) / expected).sum::<f64>() - 255.0) / 510f64.sqrt()
}

#[test]
fn values_are_uniform() {
    for (field, values) in fields().iter().enumerate() {
        let mean = values.iter().map(|&value| standardised(value)).sum::<f64>() / SIDE as f64;
        assert!(mean.abs() < LIMIT, "field {field}: the mean is {mean} deviations out");
        for shift in [0, 8, 16, 24] {
            let score = chi_square(values.iter().map(|value| (value >> shift) as u8));
            assert!(score.abs() < LIMIT, "field {field}: the byte at {shift} scores {score}");
        }
    }
}

#[test]
fn neighbours_are_independent() {
    for (field, values) in fields().iter().enumerate() {
        for lag in [1, 2, SIDE - 1, SIDE, SIDE + 1] {
            let pairs = || values.iter().zip(&values[lag..]);
            let products = pairs().map(|(&a, &b)| standardised(a) * standardised(b));
            let correlation = products.sum::<f64>() / (pairs().len() as f64).sqrt();
            let [low, high] =
                [0, 28].map(|at| chi_square(pairs().map(|(a, b)| (((a >> at) & 15) * 16 + ((b >> at) & 15)) as u8)));
            let scores = [correlation, low, high];
            assert!(scores.iter().all(|score| score.abs() < LIMIT), "field {field} at lag {lag}: {scores:?}");
        }
    }
}

#[test]
fn each_input_bit_flips_each_output_bit_half_the_time() {
    for input in 0..3 {
        // Row `y` flips bit `y % 32`. Operands are multiples of 3, so that no pair of them comes up twice.
        let flips = square(|g, [x, y]| {
            let mut operands = [x * 3, y * 3, (x + y) * 3].map(|operand| operand.cast::<u32>());
            let hash = |[seed, x, y]: [_; 3]| g.random_u32(seed, [x, y].map(Expr::<u32>::cast::<Idx>));
            let before = hash(operands);
            operands[input] ^= 1 << y.cast::<u32>();
            before ^ hash(operands)
        });
        for (from, to) in (0..32).flat_map(|from| (0..32).map(move |to| (from, to))) {
            let flipped: u32 = flips.chunks(SIDE).skip(from).step_by(32).flatten().map(|bits| (bits >> to) & 1).sum();
            let trials = (SIDE * SIDE / 32) as f64;
            let score = (2.0 * f64::from(flipped) - trials) / trials.sqrt();
            assert!(score.abs() < LIMIT, "bit {from} of input {input} on bit {to}: {score}");
        }
    }
}

#[test]
fn rows_are_not_copies_and_coordinates_do_not_commute() {
    let mut values = square(|g, [x, y]| g.random_u32(1, (x, y)));
    values.sort_unstable();
    values.dedup();
    // Chance gives half a repeat.
    assert!(SIDE * SIDE - values.len() <= 5, "only {} values", values.len());
}

/// The hash may never change, since pictures made with it would.
fn documented(seed: u32, point: &[i32]) -> u32 {
    let mix = |v: u32| {
        let v = (v ^ (v >> 16)).wrapping_mul(0xbb67_ae85);
        let v = (v ^ (v >> 15)).wrapping_mul(0x510e_527f);
        v ^ (v >> 16)
    };
    let start = mix(mix(seed.wrapping_add(0x6a09_e667)));
    point.iter().rev().fold(start, |state, &at| mix(state ^ mix(at.cast_unsigned().wrapping_add(0x3c6e_f373))))
}

#[test]
fn every_machine_and_schedule_gives_the_documented_hash() {
    let g = Graph::new();
    let seed = g.param::<u32>("seed");
    let out = g.func("out", |[x, y]| (g.random_u32(seed, (x, y)), g.random_f32(seed, (x, y))));
    let mut case = Case::new(list![seed], list![out]);
    let region = Region::new([-9, -2], [19, 5]);
    let wanted: Vec<u32> = (0..region.count()).map(|at| documented(u32::MAX, &region.point(at))).collect();
    case.call_each(images(), |_| vec![scalar(5u32)]).call(vec![scalar(u32::MAX)], region);
    case.gives(0, wanted.clone()).gives(1, wanted.iter().map(|bits| (bits >> 8) as f32 / 16_777_216.0));

    let [x, y] = out.loops();
    case.check(&g.schedule(), machines::quick_cpu());
    case.on_cpu(g.schedule().vectorize(x, 8).parallel(y));
    let mut gpu = g.schedule();
    gpu.gpu_tile([x, y], [8, 4]);
    case.check_kernels(&gpu, machines::quick_gpu());
}
