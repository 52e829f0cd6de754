//! Simplifies the operations that move lanes about.

use smallvec::SmallVec;

use crate::ir::{ExprId, Exprs, Op, Type, evaluate};

pub fn simplify(exprs: &mut Exprs, op: Op, ty: Type, args: &[ExprId]) -> Option<ExprId> {
    match op {
        Op::Broadcast | Op::Ramp | Op::Build if !ty.is_vector() => Some(args[0]),
        Op::Ramp if exprs.as_int(args[1]) == Some(0) => Some(exprs.broadcast(args[0], ty.lanes)),
        Op::Build if args.iter().all(|&arg| arg == args[0]) => Some(exprs.broadcast(args[0], ty.lanes)),
        Op::Extract(start) | Op::Slice(start) => part_of(exprs, args[0], start, ty),
        Op::Concat => {
            let &whole = exprs[args[0]].args.first()?;
            let halves = exprs.op(args[0]) == Op::Slice(0) && exprs.op(args[1]) == Op::Slice(ty.lanes / 2);
            (halves && exprs[args[1]].args[0] == whole && exprs.ty(whole) == ty).then_some(whole)
        }
        _ => None,
    }
}

/// A lane-wise operation on constants that differ between lanes.
pub fn fold_lanes(exprs: &mut Exprs, op: Op, ty: Type, args: &[ExprId]) -> Option<ExprId> {
    let is_leaf = |&arg: &ExprId| matches!(exprs.op(arg), Op::Build | Op::Ramp | Op::Broadcast | Op::Const(_));
    if !ty.is_vector() || !args.iter().all(is_leaf) {
        return None;
    }
    let from = exprs.scalar(args[0]);
    let operands: Vec<Vec<u64>> = args.iter().map(|&arg| exprs.constant_lanes(arg, ty.lanes)).collect::<Option<_>>()?;
    let lane = |lane: usize| {
        let constants: SmallVec<[u64; 3]> = operands.iter().map(|operand| operand[lane]).collect();
        evaluate(op, ty.scalar, from, &constants)
    };
    Some(exprs.constant_vector(ty, (0..ty.lanes.into()).map(lane)))
}

fn part_of(exprs: &mut Exprs, vector: ExprId, start: u16, ty: Type) -> Option<ExprId> {
    let half = exprs.ty(vector).lanes / 2;
    let args = exprs.args(vector);
    let (inner, start) = match exprs.op(vector) {
        _ if exprs.ty(vector) == ty => return Some(vector),
        Op::Broadcast => return Some(exprs.broadcast(args[0], ty.lanes)),
        Op::Build => return Some(exprs.build(Op::Build, ty, &args[start.into()..][..ty.lanes.into()])),
        Op::Concat => (args[usize::from(start / half)], start % half),
        Op::Slice(offset) => (args[0], offset + start),
        _ => return None,
    };
    // Unless lane counts are powers of two, the part may straddle two halves or lose its alignment.
    let is_a_slice = start.is_multiple_of(ty.lanes) && start + ty.lanes <= exprs.ty(inner).lanes;
    is_a_slice.then(|| exprs.build(if ty.is_vector() { Op::Slice(start) } else { Op::Extract(start) }, ty, &[inner]))
}
