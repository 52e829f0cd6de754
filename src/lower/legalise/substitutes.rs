//! Other ways to do the vector operations that a back end lacks.

use crate::ir::{Capabilities, ExprId, Exprs, Op, Scalar, Type};

/// The same value by other vector operations, if there is a way.
pub fn substitute(exprs: &mut Exprs, capabilities: &Capabilities, id: ExprId) -> Option<ExprId> {
    let (op, ty, args) = (exprs.op(id), exprs.ty(id), exprs.args(id));
    let from = exprs.scalar(args[0]);
    let cast = |exprs: &mut Exprs, to: Scalar, value: ExprId| exprs.intern(Op::Cast, ty.with_scalar(to), &[value]);
    match op {
        Op::Min | Op::Max => {
            let order = if op == Op::Min { [args[0], args[1]] } else { [args[1], args[0]] };
            let is_first = exprs.intern(Op::Lt, ty.with_scalar(from.signed()), &order);
            Some(exprs.intern(Op::Select, ty, &[is_first, args[0], args[1]]))
        }
        Op::Cast if from.is_integer() && ty.scalar.is_integer() => {
            let step = from.with_bits(if from.bits() < ty.scalar.bits() { from.bits() * 2 } else { from.bits() / 2 });
            let partway = cast(exprs, step, args[0]);
            Some(cast(exprs, ty.scalar, partway))
        }
        Op::MulHigh if from.bits() == 32 && ty.lanes >= 4 && capabilities.has_in_pieces(Op::MulHalves, pairs(ty)) => {
            let [a, b] = [args[0], args[1]].map(|arg| exprs.build(Op::Bitcast, pairs(ty), &[arg]));
            let upper = |exprs: &mut Exprs, value: ExprId| {
                let unsigned = exprs.cast(Scalar::U64, value);
                let upper = exprs.shr(unsigned, 32);
                exprs.cast(pairs(ty).scalar, upper)
            };
            let (even, [a, b]) = (exprs.binary(Op::MulHalves, a, b), [a, b].map(|arg| upper(exprs, arg)));
            let odd = exprs.binary(Op::MulHalves, a, b);
            let (even, odd) = (upper(exprs, even), exprs.and(odd, -1 << 32));
            let both = exprs.or(even, odd);
            Some(exprs.build(Op::Bitcast, ty, &[both]))
        }
        Op::Mul | Op::MulHigh if from.is_integer() && from.bits() <= if op == Op::Mul { 8 } else { 32 } => {
            let wide = from.with_bits(from.bits() * 2);
            let [a, b] = [args[0], args[1]].map(|arg| exprs.cast(wide, arg));
            let product = exprs.mul(a, b);
            let part = exprs.shr(product, if op == Op::Mul { 0 } else { i64::from(from.bits()) });
            Some(cast(exprs, from, part))
        }
        // A quotient that is no integer is too far from one to round to it, if the float has bits to spare.
        Op::TruncDiv | Op::TruncRem
            if from.bits() < 32 || args.iter().all(|&arg| exprs.range(arg).fits(Scalar::I32)) =>
        {
            let is_short = |&arg: &ExprId| matches!(exprs.range(arg).ints(), (lo, hi) if hi.max(-lo) < 1 << 23);
            let float = if args.iter().all(is_short) { Scalar::F32 } else { Scalar::F64 };
            let [a, b] = [args[0], args[1]].map(|arg| exprs.cast(Scalar::I32, arg)).map(|arg| cast(exprs, float, arg));
            let quotient = exprs.div(a, b);
            let quotient = exprs.intern(Op::Convert, ty.with_scalar(Scalar::I32), &[quotient]);
            let quotient = exprs.cast(ty.scalar, quotient);
            let product = exprs.mul(quotient, args[1]);
            Some(if op == Op::TruncDiv { quotient } else { exprs.sub(args[0], product) })
        }
        Op::Shl | Op::Shr if from.bits() < 32 && capabilities.has_in_pieces(op, ty.with_scalar(from.with_bits(32))) => {
            let wide = from.with_bits(from.bits() * 2);
            let operands = [args[0], args[1]].map(|arg| cast(exprs, wide, arg));
            let shifted = exprs.intern(op, ty.with_scalar(wide), &operands);
            Some(cast(exprs, from, shifted))
        }
        _ => None,
    }
}

/// Each two 32-bit lanes as one.
fn pairs(ty: Type) -> Type {
    ty.scalar.with_bits(64).lanes(ty.lanes / 2)
}
