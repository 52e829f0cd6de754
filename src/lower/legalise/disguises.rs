//! Keeps from NVIDIA's compilers the integer operations that they get wrong, by mixing in a zero that they cannot see.

use super::transform_block;
use crate::ir::{ExprId, Exprs, GpuApi, Kernel, Map, Op, Scalar, Set, VarId, decode_int, encode_int};

/// Comes before narrow arithmetic is widened, which would hide a factor of -1.
pub fn constants(exprs: &mut Exprs, kernel: &mut Kernel, apis: &[GpuApi]) {
    let (zero, on_vulkan, mut known) = (kernel.zero, apis.contains(&GpuApi::Vulkan), Set::default());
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
            match (op, position) {
                // `max(a, max(b, -b))` loses its negation. No instruction takes three `Idx` that need their 64 bits.
                (Op::Sub, 0) => ty != Scalar::Idx && may_be(0),
                (Op::Mul, _) => ty != Scalar::Idx && may_be(-1),
                // Where shifts swap two bytes, the result is left undefined.
                (Op::Shr, 1) => on_vulkan && (ty.bits() == 16 || (1..8).any(|bytes| may_be(8 * bytes))),
                // The lowest of 64 bits is tested wrongly, even through a cast to fewer.
                (Op::And, _) => on_vulkan && may_be(1),
                _ => false,
            }
        });
        let Some(position) = faulty.next() else { return id };
        let zero = zero_of(exprs, ty, zero);
        args[position] = exprs.xor(args[position], zero);
        exprs.rebuild(id, &args)
    });
}

/// PTX does not need this, since its narrow integers have 32 bits.
pub fn narrow_integers(exprs: &mut Exprs, kernel: &mut Kernel, apis: &[GpuApi]) {
    if apis.iter().all(|&api| api == GpuApi::Cuda) {
        return;
    }
    let disguised = |exprs: &mut Exprs, value: ExprId| {
        let zero = zero_of(exprs, exprs.scalar(value), kernel.zero);
        // Two of `^` would cancel.
        exprs.or(value, zero)
    };
    transform_block(exprs, &mut kernel.body, &mut Map::default(), |exprs, id, args| {
        let id = exprs.rebuild(id, args);
        let width = |id| Some(exprs.scalar(id)).filter(|ty| ty.is_integer()).map(Scalar::bits);
        match (exprs.op(id), &exprs[id].args[..]) {
            // An `i8` that turns out to be a negation gets the wrong sign.
            (Op::Cast, &[value]) if width(id) == Some(8) && width(value) > Some(8) => disguised(exprs, id),
            // A comparison is fused with a `max` of the same values, and comes out wrong.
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
