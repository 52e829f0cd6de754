//! Works around the integer operations that an API's drivers compile wrongly.
//!
//! Each `DriverFault` is an optimisation that goes wrong once the driver has recognised a pattern. Spelling the pattern
//! another way does not help, since the driver simplifies it back. So every kernel takes an argument that is always 0,
//! which the driver cannot know. Mixing that into one operand makes the operand opaque, for an instruction or two. An
//! API gets this only for the faults that its `KernelCapabilities` list.
//!
//! ```text
//! 0 - x; y & 1        (0 ^ zero) - x; y & (1 ^ zero)
//! ```

use super::transform_block;
use crate::ir::DriverFault::{
    ByteSwap, LowestBit, NarrowComparison, NarrowedConversion, NegatedByte, NegationInMaximum, WrappedOffset,
};
use crate::ir::{ExprId, Exprs, Kernel, KernelCapabilities, Map, Op, Scalar, Set, VarId, decode_int, encode_int};

/// Smaller constants are taken not to add up to 2^31. Larger ones come from the bias of narrowed coordinates.
const LARGE_OFFSET: i128 = 1 << 24;

/// Comes before narrow arithmetic is widened, which would hide a factor of -1.
pub fn hide_constants(exprs: &mut Exprs, kernel: &mut Kernel, api: &KernelCapabilities) {
    let (zero, mut known) = (kernel.zero, Set::default());
    transform_block(exprs, &mut kernel.body, &mut Map::default(), |exprs, id, args| {
        let id = exprs.rebuild(id, args);
        let (op, ty, mut args) = (exprs.op(id), exprs.scalar(id), exprs.args(id));
        // The driver is given the values of `gpu_constant` too.
        let is_known = match op {
            Op::Const(_) => true,
            Op::Var(var) => kernel.constants.contains_key(&var),
            _ => op.is_lanewise() && args.iter().all(|arg| known.contains(arg)),
        };
        known.extend(is_known.then_some(id));
        if is_known || !ty.is_integer() {
            return id;
        }
        let mut faulty = (0..args.len()).filter(|&position| known.contains(&args[position])).filter(|&position| {
            let may_be = |value: i128| {
                let (lo, hi) = exprs.range(args[position]).ints();
                (lo..=hi).contains(&decode_int(ty, encode_int(ty, value)))
            };
            let is_large = exprs.as_int(args[position]).is_some_and(|value| value.abs() >= LARGE_OFFSET);
            match (op, position) {
                (Op::Add | Op::Sub, _) if is_large && ty == Scalar::I32 => api.has_fault(WrappedOffset),
                // No instruction takes the maximum of three `Idx` that need their 64 bits.
                (Op::Sub, 0) => api.has_fault(NegationInMaximum) && ty != Scalar::Idx && may_be(0),
                (Op::Mul, _) => api.has_fault(NegationInMaximum) && ty != Scalar::Idx && may_be(-1),
                (Op::Shr, 1) => api.has_fault(ByteSwap) && (ty.bits() == 16 || (1..8).any(|bytes| may_be(8 * bytes))),
                (Op::And, _) => api.has_fault(LowestBit) && may_be(1),
                _ => false,
            }
        });
        let Some(position) = faulty.next() else { return id };
        let zero = zero_of(exprs, ty, zero);
        args[position] = exprs.xor(args[position], zero);
        exprs.rebuild(id, &args)
    });
}

/// Comes after narrow arithmetic is widened, which makes more casts.
pub fn hide_narrow_integers(exprs: &mut Exprs, kernel: &mut Kernel, api: &KernelCapabilities) {
    let opaque = |exprs: &mut Exprs, value: ExprId| {
        let zero = zero_of(exprs, exprs.scalar(value), kernel.zero);
        // Two of `^` would cancel.
        exprs.or(value, zero)
    };
    transform_block(exprs, &mut kernel.body, &mut Map::default(), |exprs, id, args| {
        let id = exprs.rebuild(id, args);
        let width = |id| Some(exprs.scalar(id)).filter(|ty| ty.is_integer()).map(Scalar::bits);
        match (exprs.op(id), &exprs[id].args[..]) {
            (Op::Cast, &[value]) if api.has_fault(NegatedByte) && width(id) == Some(8) && width(value) > Some(8) => {
                opaque(exprs, id)
            }
            // Unlike `|`, a shift cannot be done on the low half alone.
            (Op::Convert, _) if api.has_fault(NarrowedConversion) && width(id) == Some(64) => {
                let zero = zero_of(exprs, exprs.scalar(id), kernel.zero);
                exprs.binary(Op::Shr, id, zero)
            }
            (op, &[a, b])
                if api.has_fault(NarrowComparison) && op.is_comparison() && matches!(width(a), Some(8 | 16)) =>
            {
                let is_second = exprs.as_constant(a).is_none();
                let args = if is_second { [a, opaque(exprs, b)] } else { [opaque(exprs, a), b] };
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
