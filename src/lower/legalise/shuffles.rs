//! Interleaves native vectors with shuffles of two.

use crate::ir::{ExprId, Exprs};

/// `Op::Interleave(part)` of `operands`.
pub fn interleave(exprs: &mut Exprs, operands: &[ExprId], part: usize) -> ExprId {
    let (count, lanes) = (operands.len(), usize::from(exprs.ty(operands[0]).lanes));
    // Every machine has one instruction that alternates the lanes from the same half of two vectors.
    if count.is_multiple_of(2) {
        let [even, odd] = [0, 1].map(|first| {
            let every_other: Vec<ExprId> = operands[first..].iter().copied().step_by(2).collect();
            interleave(exprs, &every_other, part / 2)
        });
        let picks = (0..lanes).map(|lane| (part % 2 * lanes / 2 + lane / 2 + lane % 2 * lanes) as u16);
        return exprs.shuffle(even, odd, picks.collect());
    }
    (1..count).fold(operands[0], |so_far, next| {
        let pick = |lane: usize| {
            let (source, operand) = ((part * lanes + lane) / count, (part * lanes + lane) % count);
            match operand {
                _ if operand == next => lanes + source,
                // The first shuffle also moves the first operand's lanes into place.
                0 if next == 1 => source,
                _ => lane,
            }
        };
        exprs.shuffle(so_far, operands[next], (0..lanes).map(|lane| pick(lane) as u16).collect())
    })
}
