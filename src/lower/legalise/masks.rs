//! Replaces vectors of bools by masks.
//!
//! Most vector units have no vector of bools: a comparison gives lanes of all ones or all zeros, as wide as its
//! operands, and a select needs them as wide as the values that it chooses between. So each vector of bools becomes
//! signed integers of the width that it was compared at, and is resized wherever it meets another width.

use super::transform_block;
use crate::ir::{Args, Block, ExprId, Exprs, Map, Op, Scalar, Type};

pub fn lower(exprs: &mut Exprs, block: &mut Block) {
    transform_block(exprs, block, &mut Map::default(), lower_node);
}

fn lower_node(exprs: &mut Exprs, id: ExprId, args: &[ExprId]) -> ExprId {
    let is_bools = |id: ExprId| exprs.scalar(id) == Scalar::Bool && exprs.ty(id).is_vector();
    let (op, ty) = (exprs.op(id), exprs.ty(id));
    let gives_bools = is_bools(id);
    if !gives_bools && !exprs[id].args.first().is_some_and(|&arg| is_bools(arg)) {
        return exprs.rebuild(id, args);
    }
    let takes_bools = exprs[id].args.iter().all(|&arg| is_bools(arg));
    match (op, args) {
        (Op::Broadcast, &[condition]) => {
            let mask = scalar_mask(exprs, condition);
            exprs.broadcast(mask, ty.lanes)
        }
        (Op::Select | Op::RareSelect, &[condition, then, otherwise]) => {
            let [then, otherwise] = if gives_bools { alike(exprs, then, otherwise) } else { [then, otherwise] };
            let condition =
                if exprs.ty(condition).is_vector() { resize(exprs, condition, exprs.scalar(then)) } else { condition };
            exprs.build(op, exprs.ty(then), &[condition, then, otherwise])
        }
        (Op::Cast, &[mask]) => {
            let mask = resize(exprs, mask, ty.scalar);
            let bit = exprs.and(mask, 1);
            exprs.cast(ty.scalar, bit)
        }
        (Op::Extract(lane), &[mask]) => {
            let mask = exprs.extract(mask, lane);
            exprs.ne(mask, 0)
        }
        (Op::AnyLane { .. }, _) => exprs.intern(op, ty, args),
        (Op::Slice(start), &[mask]) => exprs.slice(mask, start, ty.lanes),
        (Op::Build, _) => {
            let masks: Args = args.iter().map(|&condition| scalar_mask(exprs, condition)).collect();
            exprs.build(op, ty.with_scalar(Scalar::I8), &masks)
        }
        (Op::Interleave(_), _) => {
            let masks: Args = args.iter().map(|&mask| resize(exprs, mask, Scalar::I8)).collect();
            exprs.build(op, ty.with_scalar(Scalar::I8), &masks)
        }
        (Op::Not, &[mask]) => exprs.not(mask),
        (_, &[a, b]) => {
            let operands = if takes_bools { alike(exprs, a, b) } else { [a, b] };
            exprs.build(op, ty.with_scalar(exprs.scalar(operands[0]).signed()), &operands)
        }
        _ => unreachable!("{op:?} does not apply to bools"),
    }
}

fn scalar_mask(exprs: &mut Exprs, condition: ExprId) -> ExprId {
    let ones = exprs.int(Scalar::I8, -1);
    exprs.select(condition, ones, 0)
}

/// Two masks at one width: that of the first, unless it is the cheaper to resize.
fn alike(exprs: &mut Exprs, a: ExprId, b: ExprId) -> [ExprId; 2] {
    let like = exprs.scalar(if exprs.op(a) == Op::Broadcast { b } else { a });
    [a, b].map(|mask| resize(exprs, mask, like))
}

fn resize(exprs: &mut Exprs, mask: ExprId, like: Scalar) -> ExprId {
    if exprs.op(mask) != Op::Broadcast {
        return exprs.cast(like.signed(), mask);
    }
    let scalar = exprs.cast(like.signed(), exprs[mask].args[0]);
    exprs.broadcast(scalar, exprs.ty(mask).lanes)
}

/// Whether any lane of a legal condition is set, in legal code.
pub fn any_lane(exprs: &mut Exprs, condition: ExprId, is_rare: bool) -> ExprId {
    match exprs.ty(condition) {
        Type::BOOL => condition,
        mask if mask.bytes() >= 16 => exprs.intern(Op::AnyLane { is_rare }, Type::BOOL, &[condition]),
        mask => {
            let word = Type::from(Scalar::integer(false, 8 * mask.bytes()));
            let sides = [exprs.intern(Op::Bitcast, word, &[condition]), exprs.int(word, 0)];
            exprs.intern(Op::Ne, Type::BOOL, &sides)
        }
    }
}
