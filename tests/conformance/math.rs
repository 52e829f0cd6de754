//! The math functions agree with the interpreter. Their accuracy is measured where they are defined.

use tintype::{AnyExpr, ElementType};

use crate::harness::pointwise::{Operation, Pointwise, operations};
use crate::harness::{for_types, values};

/// The functions are plain arithmetic, of which a GPU may round divisions and square roots loosely.
/// This allows for one of each.
const GPU_ULPS: u64 = 8;

fn check(element: ElementType, define: impl for<'g> FnOnce(AnyExpr<'g>, AnyExpr<'g>) -> Vec<Operation<'g>>) {
    let near_zero = (-20..=20).map(|step| values::from_float(element, f64::from(step) * 0.0537));
    let near_overflow = [88.7, 88.8, -87.4, -103.0, 709.7, 709.8, -708.5, -744.0, 1e9, 1e22];
    Pointwise::new(element)
        .also(near_zero)
        .also_on_cpu(near_overflow.map(|value| values::from_float(element, value)))
        .check(|a, b| define(a, b).into_iter().map(|each| each.within_gpu_ulps(GPU_ULPS)).collect());
}

for_types!(exponentials: f32 f64);
fn exponentials(element: ElementType) {
    check(element, |a, b| operations![a.exp(), a.log(), a.pow(b), a.sinh(), a.cosh(), a.tanh()]);
}

for_types!(trigonometry: f32 f64);
fn trigonometry(element: ElementType) {
    check(element, |a, b| operations![a.sin(), a.cos(), a.tan(), a.asin(), a.acos(), a.atan(), a.atan2(b)]);
}

for_types!(fast: f32 f64);
fn fast(element: ElementType) {
    check(element, |a, b| {
        let positive = a.abs().clamp(0.001, 1000);
        operations![a.clamp(-80, 80).fast_exp(), positive.fast_log(), positive.fast_pow(b.clamp(-4, 4))]
    });
}

#[test]
fn half_precision() {
    check(ElementType::F16, |a, _| operations![a.exp(), a.log(), a.atan()]);
}
