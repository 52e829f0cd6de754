//! Powers with a literal exponent, which need no logarithm.
//!
//! The choice is made as the algorithm is written. Inlining and specializing make constants too, and the last bit of a
//! result may not depend on those.

use super::any_expr::Class;
use super::{AnyExpr, IntoAnyExpr};
use crate::ir::{self, MathFn, Op};

impl<'g> AnyExpr<'g> {
    /// `function` is `pow` or `fast_pow`, and `name` its method.
    #[track_caller]
    pub(super) fn power(self, name: &str, function: MathFn, exponent: impl IntoAnyExpr<'g>) -> Self {
        self.expand(name, Class::FLOAT, exponent, |base, exponent| {
            let literal = base.graph.program().exprs.as_float(exponent.id);
            // As for every function, f16 is worked out in f32 and rounded once.
            let wide = if base.scalar() == ir::Scalar::F16 { base.to(ir::Scalar::F32) } else { base };
            match literal.and_then(|literal| wide.in_two_roundings(literal)) {
                Some(power) => power.to(base.scalar()),
                None => base.binary(name, Class::FLOAT, Op::Math(function), exponent),
            }
        })
    }

    /// A third rounding would pass the error that `pow` is allowed, and so would a square on the way to a negative
    /// power, which can overflow or lose bits where the result does not.
    fn in_two_roundings(self, exponent: f64) -> Option<Self> {
        // Unlike `sqrt`, `pow` drops the sign of a zero or an infinity.
        let root = || self.eq(f64::NEG_INFINITY).select(-self, self).sqrt().abs();
        Some(match exponent {
            -1.0 => 1.0 / self,
            -0.5 => 1.0 / root(),
            0.5 => root(),
            1.0 => self,
            1.5 => self.abs() * root(),
            2.0 => self * self,
            3.0 => self * self * self,
            _ => return None,
        })
    }
}
