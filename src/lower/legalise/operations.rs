//! Expands the operations whose meaning is ours and not the machine's.

use super::{casts, division, stored_as, transform_block};
use crate::ir::{Block, ExprId, Exprs, Map, Op, Range, Scalar, Stmt, Type, math, visit_mut};

/// The instructions that `fast_math` can make use of.
#[derive(Clone, Copy)]
pub struct Floats {
    pub has_fma: bool,
    /// Whether that always rounds once, as the language's `fma` must.
    pub is_fma_exact: bool,
    pub has_rough_div: bool,
}

pub fn expand(exprs: &mut Exprs, block: &mut Block, floats: Floats) {
    visit_mut(block, &mut |stmt| match stmt {
        Stmt::Store { value, .. } => *value = exprs.cast(stored_as(exprs.scalar(*value)), *value),
        Stmt::Allocate { element, .. } => *element = stored_as(*element),
        _ => {}
    });
    transform_block(exprs, block, &mut Map::default(), |exprs, id, args| match (exprs.op(id), args) {
        (Op::Math(function), _) => math::expand(exprs, function, args, false),
        (Op::RoughMath(function), _) => math::expand(exprs, function, args, floats.has_fma),
        (Op::Fma, _) if !floats.is_fma_exact => math::fused_multiply_add(exprs, args),
        (Op::MulAdd, _) if floats.has_fma => exprs.build(Op::Fma, exprs.ty(id), args),
        (Op::MulAdd, &[a, b, c]) => {
            let product = exprs.mul(a, b);
            exprs.add(product, c)
        }
        (Op::RoughDiv, &[a, b]) if !floats.has_rough_div || exprs.scalar(id) != Scalar::F32 => exprs.div(a, b),
        (Op::Address { element, written }, _) => {
            exprs.build(Op::Address { element: stored_as(element), written }, exprs.ty(id), args)
        }
        (Op::Load | Op::Gather | Op::LoadExtended(..), _) => load(exprs, id, args),
        _ => exprs.rebuild(id, args),
    });
    // A second round, because math functions and boundary conditions expand into these.
    transform_block(exprs, block, &mut Map::default(), |exprs, id, args| {
        let (op, ty) = (exprs.op(id), exprs.ty(id));
        match (op, args) {
            (Op::Mod, &[a, b]) if let Some(row) = division::row_of_window(exprs, a, b) => row,
            (Op::Div | Op::Mod, &[a, b]) if ty.scalar.is_integer() => division::expand(exprs, op, a, b),
            (Op::Likely, &[condition]) => condition,
            // Beyond the edge, a boundary condition takes a division.
            (Op::Select, &[inside, near, far]) if is_boundary(exprs, id) => {
                let outside = exprs.not(inside);
                exprs.build(Op::RareSelect, ty, &[outside, far, near])
            }
            (Op::Cast, &[value]) => casts::expand(exprs, ty.scalar, value),
            (Op::Shl | Op::Shr, &[value, count]) => {
                let count = count_in_range(exprs, count);
                exprs.binary(op, value, count)
            }
            _ => exprs.rebuild(id, args),
        }
    });
}

/// Whether a select picks a coordinate as it is, unless that is past an edge. Vectors of `Idx` are `i64` by now.
fn is_boundary(exprs: &Exprs, select: ExprId) -> bool {
    let (ty, args) = (exprs.ty(select), &exprs[select].args);
    let divides = || exprs.reachable(&args[2..]).iter().any(|&id| exprs.op(id) == Op::Mod && exprs.ty(id) == ty);
    exprs.op(args[0]) == Op::Likely && (ty == Type::IDX || (ty.is_vector() && ty.scalar == Scalar::I64 && divides()))
}

fn load(exprs: &mut Exprs, id: ExprId, args: &[ExprId]) -> ExprId {
    let ty = exprs.ty(id);
    let stored = ty.with_scalar(stored_as(ty.scalar));
    let value = match exprs.op(id) {
        Op::LoadExtended(boundary, step) => {
            let index = boundary.index(exprs, step, args);
            exprs.build(Op::Load, stored, &[args[0], index])
        }
        op => exprs.build(op, stored, args),
    };
    exprs.cast(ty.scalar, value)
}

/// A count that is alike in all lanes stays visibly so, since machines shift faster by those.
fn count_in_range(exprs: &mut Exprs, count: ExprId) -> ExprId {
    let ty = exprs.ty(count);
    let last = i64::from(ty.scalar.bits()) - 1;
    match exprs.range(count) {
        Range::Int(0.., hi) if hi <= last.into() => count,
        _ if exprs.op(count) == Op::Broadcast => {
            let scalar = exprs.and(exprs[count].args[0], last);
            exprs.broadcast(scalar, ty.lanes)
        }
        _ => exprs.and(count, last),
    }
}
