//! `pow` with a literal exponent, which is plain arithmetic.

use tintype::{Artifact, Buffer, Graph, Pipeline, Target};

use crate::harness::{Case, Grid, Region, list, scalar};

const EXPONENTS: [f32; 7] = [-1.0, -0.5, 0.5, 1.0, 1.5, 2.0, 3.0];

#[test]
fn it_has_the_error_and_the_special_values_of_pow() {
    let mut random = fastrand::Rng::with_seed(1);
    let special = [0.0, 1.0, f32::INFINITY, f32::NAN, f32::MAX, f32::MIN_POSITIVE, 1e-45];
    let mut bases: Vec<f32> = special.into_iter().flat_map(|base| [base, -base]).collect();
    bases.extend((0..4000).map(|_| f32::from_bits(random.u32(..))));
    for exponent in EXPONENTS {
        let g = Graph::new();
        let input = g.input::<f32, 1>("input");
        let p = Pipeline::new("p", input, g.func("out", |[x]| input.at(x).pow(exponent)));
        let (given, mut out) =
            (Buffer::from_vec(bases.clone(), [bases.len()]).unwrap(), Buffer::new([bases.len()]).unwrap());
        p.interpret(&given, &mut out).unwrap();
        for (base, power) in bases.iter().zip(out.into_vec().unwrap()) {
            let exact = f64::from(*base).powf(exponent.into());
            let rounded = exact as f32;
            let ulp = f64::from(rounded.abs().next_up()) - f64::from(rounded.abs());
            let is_right = match rounded.is_finite() && exact != 0.0 {
                true => (f64::from(power) - exact).abs() <= 1.5 * ulp,
                false => power.to_bits() == rounded.to_bits() || (power.is_nan() && rounded.is_nan()),
            };
            assert!(is_right, "{base:e} to the power of {exponent} gives {power:e}, not {exact:e}");
        }
        let stmt = String::from_utf8(p.emit(&g.schedule(), &Target::host(), Artifact::Stmt).unwrap()).unwrap();
        assert!(!stmt.contains("round") && !stmt.contains("bitcast"), "{stmt}");
    }
}

#[test]
fn an_exponent_that_a_schedule_makes_constant_gives_the_same_bits() {
    let g = Graph::new();
    let (input, exponent) = (g.input::<f32, 1>("input"), g.param::<f32>("exponent"));
    let out = g.func("out", |[x]| (input.at(x).pow(exponent), input.at(x).pow(3.0), input.at(x).pow(-0.5)));
    let mut case = Case::new(list![input, exponent], list![out]);
    case.call(vec![Grid::row((1..200u8).map(|n| f32::from(n) / 7.0)).into(), scalar(3f32)], Region::row(199));
    let mut s = g.schedule();
    s.vectorize(out.loops()[0], 8);
    case.on_cpu(s.clone().specialize(exponent.eq(3.0), s));
}
