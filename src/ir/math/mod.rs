//! Math functions as plain arithmetic, so that they vectorize and agree everywhere.

use super::{ExprId, Exprs, MathFn};

/// `function` of `args`, which are floats of one type, scalar or vector. With `fused`, the result may
/// use `Op::Fma`.
pub fn expand(_exprs: &mut Exprs, _function: MathFn, args: &[ExprId], _fused: bool) -> ExprId {
    args[0]
}
