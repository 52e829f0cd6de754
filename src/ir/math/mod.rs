//! Math functions as plain arithmetic, so that they vectorize and agree everywhere. Each reads
//! no memory, and computes in its own width. `docs/arithmetic.md` gives their errors.

mod angles;
mod coefficients;
mod exponential;
mod fused;
mod half;
mod logarithm;
mod power;
mod roots;
mod rounding;
mod routines;
mod subnormals;
#[cfg(test)]
mod tests;
mod trigonometry;
mod value;

pub use fused::{fused_multiply_add, fused_multiply_add_of_halves};
pub use half::{half_from_f32, half_from_f64, half_to_f32};
pub use routines::{Routine, Steps};
use value::Value;

use super::{ExprId, Exprs, MathFn, Scalar};

/// `function` of `args`, which are floats of one type, scalar or vector. With `fused`, the result may
/// use `Op::Fma`.
pub fn expand(exprs: &mut Exprs, function: MathFn, args: &[ExprId], fused: bool) -> ExprId {
    value::build(exprs, args, fused, |args| match args[0].scalar() {
        Scalar::F16 => {
            let widened: Vec<Value> = args.iter().map(|arg| arg.cast(Scalar::F32)).collect();
            apply(function, &widened).cast(Scalar::F16)
        }
        _ => apply(function, args),
    })
}

fn apply<'a>(function: MathFn, args: &[Value<'a>]) -> Value<'a> {
    let x = args[0];
    match function {
        MathFn::Exp => exponential::exp(x),
        MathFn::Log => logarithm::log(x),
        MathFn::Pow => power::pow(x, args[1]),
        MathFn::Sin => trigonometry::sin(x),
        MathFn::Cos => trigonometry::cos(x),
        MathFn::Tan => trigonometry::tan(x),
        MathFn::Asin => trigonometry::asin(x),
        MathFn::Acos => trigonometry::acos(x),
        MathFn::Atan => trigonometry::atan(x),
        MathFn::Atan2 => trigonometry::atan2(x, args[1]),
        MathFn::Sinh => exponential::sinh(x),
        MathFn::Cosh => exponential::cosh(x),
        MathFn::Tanh => exponential::tanh(x),
        MathFn::Exp2 => exponential::exp2(x),
        MathFn::Log2 => logarithm::log2(x),
        MathFn::Log10 => power::log10(x),
        MathFn::Cbrt => roots::cbrt(x),
        MathFn::Hypot => roots::hypot(x, args[1]),
        MathFn::Asinh => logarithm::asinh(x),
        MathFn::Acosh => logarithm::acosh(x),
        MathFn::Atanh => logarithm::atanh(x),
        MathFn::Erf => exponential::erf(x),
        MathFn::FastSin => trigonometry::fast_sin(x),
        MathFn::FastCos => trigonometry::fast_cos(x),
        MathFn::FastExp => exponential::fast_exp(x),
        MathFn::FastLog => logarithm::fast_log(x),
        MathFn::FastPow => power::fast_pow(x, args[1]),
    }
}
