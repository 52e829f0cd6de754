//! Narrows two registers into one, with the lanes in order.

use super::arrange::SEGMENT_BYTES;
use crate::ir::{ExprId, Exprs, Op, Type};

/// `Op::Pack` keeps to segments, so a shuffle follows it. If the halves were packed too, that one does for all three.
pub fn pack(exprs: &mut Exprs, ty: Type, halves: [ExprId; 2]) -> ExprId {
    let half = exprs.ty(halves[0]);
    let (operands, places) = match halves.map(|half| before_shuffle(exprs, half)) {
        [Some((low, places)), Some((high, others))] if places == others => ([low, high], places.to_vec()),
        _ => (halves, (0..half.lanes).collect()),
    };
    let operands = operands.map(|operand| exprs.cast(half.scalar, operand));
    let packed = exprs.intern(Op::Pack, ty, &operands);
    if ty.bytes() <= SEGMENT_BYTES {
        return packed;
    }
    let segment = (SEGMENT_BYTES / half.scalar.bytes()) as u16;
    let side = |side: u16| places.iter().map(move |place| (place / segment * 2 + side) * segment + place % segment);
    exprs.shuffle(packed, packed, side(0).chain(side(1)).collect())
}

/// The `Op::Pack` that `id` puts in order, and where that has each lane.
fn before_shuffle(exprs: &Exprs, id: ExprId) -> Option<(ExprId, &[u16])> {
    match (exprs.op(id), &exprs[id].args[..]) {
        (Op::Cast, &[inner]) if exprs.ty(inner).bytes() == exprs.ty(id).bytes() && exprs.scalar(inner).is_integer() => {
            before_shuffle(exprs, inner)
        }
        (Op::Shuffle(pattern), &[a, b]) if a == b && exprs.op(a) == Op::Pack => Some((a, &exprs[pattern])),
        _ => None,
    }
}
