//! Keeps from NVIDIA's compilers the integer operations that they get wrong, by mixing in a zero that they cannot see.
//!
//! | they get wrong | so a kernel has |
//! |---|---|
//! | `max(a, max(b, -b))`, which loses its negation | `zero - b` |
//! | the sign of an `i8` that they find to be a negation | `i8(a) \| zero` |
//! | a comparison of 16 bits beside a `max` of the same values | `a < (b \| zero)` |

use super::transform_block;
use crate::ir::{Block, ExprId, Exprs, Map, Op, Scalar, VarId, encode_int};

/// Comes before narrow arithmetic is widened, which would hide a factor of -1.
pub fn negations(exprs: &mut Exprs, block: &mut Block, zero: VarId) {
    transform_block(exprs, block, &mut Map::default(), |exprs, id, args| {
        let id = exprs.rebuild(id, args);
        let ty = exprs.scalar(id);
        let negated = match (exprs.op(id), &exprs[id].args[..]) {
            // An `Idx` that is left needs its 64 bits, and no instruction takes three of those.
            _ if !ty.is_integer() || ty == Scalar::Idx => return id,
            (Op::Sub, &[from, value]) if exprs.as_int(from) == Some(0) => value,
            (Op::Mul, &[value, by]) if exprs.as_constant(by) == Some(encode_int(ty, -1)) => value,
            _ => return id,
        };
        let zero = zero_of(exprs, ty, zero);
        exprs.sub(zero, negated)
    });
}

/// PTX does not need this, since its narrow integers have 32 bits.
pub fn narrow_integers(exprs: &mut Exprs, block: &mut Block, zero: VarId) {
    let disguised = |exprs: &mut Exprs, value: ExprId| {
        let zero = zero_of(exprs, exprs.scalar(value), zero);
        // Two of `^` would cancel.
        exprs.or(value, zero)
    };
    transform_block(exprs, block, &mut Map::default(), |exprs, id, args| {
        let id = exprs.rebuild(id, args);
        let width = |id| Some(exprs.scalar(id)).filter(|ty| ty.is_integer()).map(Scalar::bits);
        match (exprs.op(id), &exprs[id].args[..]) {
            (Op::Cast, &[value]) if width(id) == Some(8) && width(value) > Some(8) => disguised(exprs, id),
            (op, &[a, b]) if op.is_comparison() && matches!(width(a), Some(8 | 16)) => {
                let is_second = exprs.as_constant(a).is_none();
                let args = if is_second { [a, disguised(exprs, b)] } else { [disguised(exprs, a), b] };
                exprs.rebuild(id, &args)
            }
            _ => id,
        }
    });
}

fn zero_of(exprs: &mut Exprs, ty: Scalar, zero: VarId) -> ExprId {
    let zero = exprs.var(zero);
    exprs.cast(ty, zero)
}
