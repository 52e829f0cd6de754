//! Arithmetic on vectors of `Idx` that keeps as much as it can scalar.
//!
//! An index is a ramp, or else a scalar plus a vector of small offsets. Their range then says how near to each other the
//! lanes' elements lie, and that 32 bits or fewer hold them.

use crate::ir::{Args, ExprId, Exprs, Op, Scalar, Type};

/// Offsets within so many of each other are worth keeping apart from the scalar even where their sum fits 32 bits.
const NEAR: i128 = 1 << 12;

pub fn ramp(exprs: &mut Exprs, base: ExprId, stride: ExprId, lanes: u16) -> ExprId {
    exprs.build(Op::Ramp, Scalar::Idx.lanes(lanes), &[base, stride])
}

pub fn spread(exprs: &mut Exprs, value: ExprId, lanes: u16) -> ExprId {
    if exprs.ty(value).is_vector() { value } else { exprs.broadcast(value, lanes) }
}

/// A scalar `Idx` clamped to limits that fit `i32`, in every lane. Its range shows those limits, so that narrow lanes
/// will hold it. A plain clamp need not: the simplifier drops what the prover finds needless.
pub fn clamped_in_lanes(exprs: &mut Exprs, value: ExprId, [lo, hi]: [i64; 2], lanes: u16) -> ExprId {
    let mut clamped = exprs.clamp(value, lo, hi);
    let (least, greatest) = exprs.range(clamped).ints();
    if least < lo.into() || greatest > hi.into() {
        let opaque = exprs.cast(Scalar::I32, clamped);
        let opaque = exprs.clamp(opaque, lo, hi);
        clamped = exprs.cast(Scalar::Idx, opaque);
    }
    exprs.broadcast(clamped, lanes)
}

/// An `Idx` as a base and a stride, if it is a straight line across the lanes.
pub fn as_line(exprs: &mut Exprs, id: ExprId) -> Option<(ExprId, ExprId)> {
    match exprs.op(id) {
        Op::Ramp => Some((exprs[id].args[0], exprs[id].args[1])),
        Op::Broadcast => Some((exprs[id].args[0], exprs.idx(0))),
        Op::Build => {
            let lanes = exprs.constant_lanes(id, 1)?;
            let stride = lanes[1].wrapping_sub(lanes[0]);
            let is_line = lanes.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == stride);
            is_line.then(|| (exprs[id].args[0], exprs.idx(stride as i64)))
        }
        _ if exprs.ty(id) == Type::IDX => Some((id, exprs.idx(0))),
        _ => None,
    }
}

/// An `Idx` as a scalar plus a vector. `apply` keeps the scalar part of a sum at its top.
pub fn split_off_scalar(exprs: &mut Exprs, id: ExprId, lanes: u16) -> (ExprId, ExprId) {
    let zero = exprs.idx(0);
    if let Some((base, stride)) = as_line(exprs, id) {
        return (base, ramp(exprs, zero, stride, lanes));
    }
    match (exprs.op(id), &exprs[id].args[..]) {
        (Op::Add, &[vector, scalar]) if exprs.op(scalar) == Op::Broadcast => (exprs[scalar].args[0], vector),
        _ => (zero, id),
    }
}

fn join(exprs: &mut Exprs, scalar: ExprId, vector: ExprId) -> ExprId {
    let lanes = exprs.ty(vector).lanes;
    if let Some((base, stride)) = as_line(exprs, vector) {
        let base = exprs.add(base, scalar);
        return ramp(exprs, base, stride, lanes);
    }
    if exprs.as_idx(scalar) == Some(0) {
        return vector;
    }
    // Unsimplified, since neighbouring taps share their offsets only if a constant stays apart from those.
    let scalar = exprs.broadcast(scalar, lanes);
    exprs.intern(Op::Add, exprs.ty(vector), &[vector, scalar])
}

/// A lane-wise operation on any mix of scalars and vectors.
pub fn apply(exprs: &mut Exprs, op: Op, scalar: Scalar, args: &[ExprId]) -> ExprId {
    let lanes = args.iter().map(|&arg| exprs.ty(arg).lanes).max().expect("it has operands");
    if let (2.., &[a, b]) = (lanes, args)
        && exprs.scalar(a) == Scalar::Idx
        && let Some(result) = index_arithmetic(exprs, op, a, b, lanes)
    {
        return result;
    }
    if let (Op::Cast, &[index]) = (op, args)
        && let Some(float) = as_float(exprs, scalar, index)
    {
        return float;
    }
    let keeps_scalar = |position: usize| op == Op::Select && position == 0;
    let args: Args = args
        .iter()
        .enumerate()
        .map(|(at, &arg)| if keeps_scalar(at) { arg } else { spread(exprs, arg, lanes) })
        .collect();
    exprs.build(op, scalar.lanes(lanes), &args)
}

/// Few targets convert 64-bit integers in vectors. The two parts have an exact sum in `f64`, which is rounded once.
fn as_float(exprs: &mut Exprs, float: Scalar, index: ExprId) -> Option<ExprId> {
    let (ty, range) = (exprs.ty(index), exprs.range(index));
    (float.is_float() && ty.scalar == Scalar::Idx && ty.is_vector() && !range.fits(Scalar::I32)).then_some(())?;
    let ((base, offsets), (lo, hi)) = (split_off_scalar(exprs, index, ty.lanes), range.ints());
    (exprs.range(offsets).fits(Scalar::I32) && hi.max(-lo) < 1 << 52).then_some(())?;
    let [base, offsets] = [base, offsets].map(|part| exprs.cast(Scalar::F64, part));
    let sum = apply(exprs, Op::Add, Scalar::F64, &[offsets, base]);
    Some(exprs.cast(float, sum))
}

fn index_arithmetic(exprs: &mut Exprs, op: Op, a: ExprId, b: ExprId, lanes: u16) -> Option<ExprId> {
    let (scalar, vector) = match (op, as_line(exprs, a), as_line(exprs, b)) {
        (Op::Add | Op::Sub, Some(a), Some(b)) => {
            let (base, stride) = (exprs.binary(op, a.0, b.0), exprs.binary(op, a.1, b.1));
            return Some(ramp(exprs, base, stride, lanes));
        }
        (Op::Mul, Some(line), Some(by)) if exprs.as_idx(by.1) == Some(0) => {
            let (base, stride) = (exprs.mul(line.0, by.0), exprs.mul(line.1, by.0));
            return Some(ramp(exprs, base, stride, lanes));
        }
        (Op::Mul | Op::Min | Op::Max, ..) if !exprs.ty(a).is_vector() => {
            return index_arithmetic(exprs, op, b, a, lanes);
        }
        // Neighbouring rows then share their vector of offsets.
        (Op::Mul, None, Some(_)) if !exprs.ty(b).is_vector() => {
            let ((scalar, vector), by) = (split_off_scalar(exprs, a, lanes), exprs.broadcast(b, lanes));
            (exprs.mul(scalar, b), exprs.mul(vector, by))
        }
        (Op::Add | Op::Sub, ..) => {
            let (a, b) = (split_off_scalar(exprs, a, lanes), split_off_scalar(exprs, b, lanes));
            (exprs.binary(op, a.0, b.0), exprs.binary(op, a.1, b.1))
        }
        (Op::Div | Op::Mod, line, _) if let Some(divisor @ 1..) = exprs.as_idx(b) => {
            let (base, offsets) = split_off_scalar(exprs, a, lanes);
            if line.is_none() && !exprs.is_regular(offsets) {
                return None;
            }
            let phase = exprs.rem(base, divisor);
            let phases = join(exprs, phase, offsets);
            (if op == Op::Div { exprs.div(base, divisor) } else { exprs.idx(0) }, exprs.binary(op, phases, divisor))
        }
        // A limit beyond the offsets' range may as well be at its end, with the excess added to the scalar.
        (Op::Min | Op::Max, ..) if !exprs.ty(b).is_vector() => {
            let Limited { base, offsets, limit, lo, hi } = Limited::new(exprs, a, b)?;
            let beyond = exprs.sub(limit, if op == Op::Min { lo } else { hi });
            let (near, excess) = (clamped_in_lanes(exprs, limit, [lo, hi], lanes), exprs.binary(op, beyond, 0));
            (exprs.add(base, excess), exprs.binary(op, offsets, near))
        }
        _ if op.is_comparison() && exprs.ty(a).is_vector() != exprs.ty(b).is_vector() => {
            let is_first = exprs.ty(a).is_vector();
            let Limited { offsets, limit, lo, hi, .. } =
                if is_first { Limited::new(exprs, a, b) } else { Limited::new(exprs, b, a) }?;
            let [below, above] = [i32::try_from(lo - 1).ok()?, i32::try_from(hi + 1).ok()?].map(i64::from);
            let near = clamped_in_lanes(exprs, limit, [below, above], lanes);
            return Some(if is_first { exprs.binary(op, offsets, near) } else { exprs.binary(op, near, offsets) });
        }
        _ => return None,
    };
    Some(join(exprs, scalar, vector))
}

/// A vector and the scalar that it is held to or compared with, both counted from the vector's scalar part.
struct Limited {
    base: ExprId,
    offsets: ExprId,
    limit: ExprId,
    /// The range of the offsets.
    lo: i64,
    hi: i64,
}

impl Limited {
    /// `None` if the operands are as good as they are.
    fn new(exprs: &mut Exprs, vector: ExprId, limit: ExprId) -> Option<Limited> {
        let (base, offsets) = split_off_scalar(exprs, vector, exprs.ty(vector).lanes);
        let (limit, operands) = (exprs.sub(limit, base), [vector, limit]);
        let (fits, (lo, hi)) = (|&id: &ExprId| exprs.range(id).fits(Scalar::I32), exprs.range(offsets).ints());
        let gains = fits(&offsets) && exprs.range(limit).is_small() && (hi - lo < NEAR || !operands.iter().all(fits));
        gains.then_some(Limited { base, offsets, limit, lo: lo as i64, hi: hi as i64 })
    }
}
