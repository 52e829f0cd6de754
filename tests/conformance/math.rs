//! The math functions agree with the interpreter. Their accuracy is measured where they are defined.

use tintype::{AnyExpr, ElementType, Graph};

use crate::harness::pointwise::{Operation, Pointwise, operations};
use crate::harness::{Case, Grid, Region, for_types, list, machines, scalar, values};

fn check(element: ElementType, define: impl for<'g> FnOnce(AnyExpr<'g>, AnyExpr<'g>) -> Vec<Operation<'g>>) {
    let near_zero = (-20..=20).map(|step| values::from_float(element, f64::from(step) * 0.0537));
    let near_overflow = [88.7, 88.8, -87.4, -103.0, 709.7, 709.8, -708.5, -744.0, 1e9, 1e22];
    Pointwise::new(element)
        .also(near_zero)
        .also(near_overflow.map(|value| values::from_float(element, value)))
        .check(define);
}

for_types!(exponentials: f32 f64);
fn exponentials(element: ElementType) {
    check(element, |a, b| operations![a.exp(), a.log(), a.pow(b), a.sinh(), a.cosh(), a.tanh()]);
}

for_types!(trigonometry: f32 f64);
fn trigonometry(element: ElementType) {
    check(element, |a, b| operations![a.sin(), a.cos(), a.tan(), a.asin(), a.acos(), a.atan(), a.atan2(b)]);
}

for_types!(huge_angles: f16 f32 f64);
/// Vectors hold huge angles, ordinary ones or both. There is no division, so GPUs too must give the same bits.
fn huge_angles(element: ElementType) {
    let greatest = match element {
        ElementType::F16 => 15,
        ElementType::F32 => 127,
        _ => 1023,
    };
    let mut random = fastrand::Rng::with_seed(3);
    let angles = (0..600).map(|at| {
        let is_huge = at < 100 || at % 37 == 0;
        let exponent = if is_huge { random.i32(14..=greatest) } else { 2 };
        values::from_float(element, (random.f64() * 3.8 - 1.9) * 2f64.powi(exponent))
    });
    let pointwise = Pointwise::new(element).also(angles).representative(element == ElementType::F32);
    pointwise.check(|a, b| operations![a.sin(), (a.cos() * b).sin()]);
}

/// Such an angle's sine is worked out before the loop, or by the host for all threads.
#[test]
fn a_huge_angle_that_is_a_parameter() {
    let g = Graph::new();
    let angle = g.param::<f32>("angle");
    let out = g.func("out", |[x]| angle.sin() * x.cast::<f32>() + angle.cos());
    let mut case = Case::new(list![angle], list![out]);
    for value in [0.5f32, 3e7, -1e38] {
        case.call(list![scalar(value)], Region::row(19));
    }
    case.on_cpu(g.schedule().vectorize(out.loops()[0], 8));
    let mut gpu = g.schedule();
    gpu.gpu_tile(out.loops(), [32]);
    case.on_gpu(&gpu);
}

for_types!(other_bases_and_roots: f32 f64);
fn other_bases_and_roots(element: ElementType) {
    check(element, |a, b| {
        operations![a.exp2(), a.log2(), a.log10(), a.cbrt(), a.hypot(b), a.asinh(), a.acosh(), a.atanh(), a.erf()]
    });
}

for_types!(signs_and_classes: f16 f32);
fn signs_and_classes(element: ElementType) {
    Pointwise::new(element).check(|a, b| operations![a.copysign(b), a.is_nan(), a.is_finite()]);
}

#[test]
fn signs_and_classes_of_special_values() {
    let g = Graph::new();
    let u = g.input::<f64, 1>("u");
    let out = g.func("out", |[x]| (g.constant(-2.0).copysign(u.at(x)), u.at(x).is_nan(), u.at(x).is_finite()));
    let mut case = Case::new(list![u], list![out]);
    case.call(list![Grid::row([0.0, -0.0, f64::MAX, f64::NEG_INFINITY, f64::NAN, -f64::NAN])], Region::row(6));
    case.gives(0, [2.0, -2.0, 2.0, -2.0, 2.0, 2.0]).gives(1, [false, false, false, false, true, true]);
    case.gives(2, [true, true, true, false, false, false]).check(&g.schedule(), machines::quick_cpu());
}

for_types!(fast: f32 f64);
fn fast(element: ElementType) {
    check(element, |a, b| {
        let positive = a.abs().clamp(0.001, 1000);
        let angle = a.clamp(-25_000, 25_000);
        let mut all = operations![a.clamp(-80, 80).fast_exp(), positive.fast_log(), positive.fast_pow(b.clamp(-4, 4))];
        all.extend(operations![angle.fast_sin(), angle.fast_cos()]);
        all
    });
}

#[test]
fn half_precision() {
    check(ElementType::F16, |a, _| operations![a.exp(), a.log(), a.atan()]);
}
