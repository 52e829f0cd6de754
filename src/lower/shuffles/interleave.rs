//! Interleaves registers: within each segment first, where shuffles are cheap, and then by moving whole segments.

use super::{arrange, segment_lanes};
use crate::ir::{Capabilities, ExprId, Exprs};

/// `Op::Interleave(part)` of `operands`.
pub fn interleave(exprs: &mut Exprs, capabilities: &Capabilities, operands: &[ExprId], part: usize) -> ExprId {
    let ty = exprs.ty(operands[0]);
    let segment = segment_lanes(capabilities, ty);
    let segments = usize::from(ty.lanes / segment);
    let (mut sources, mut picks) = (Vec::new(), Vec::new());
    for number in (part * segments..).take(segments) {
        let start = (number / operands.len()) as u16 * segment;
        picks.extend((start..start + segment).map(|lane| Some((sources.len(), lane))));
        sources.push(interleave_segments(exprs, capabilities, operands, segment, number % operands.len()));
    }
    match *sources {
        [low, high] => {
            let picks = picks.into_iter().flatten().map(|(source, lane)| source as u16 * ty.lanes + lane);
            exprs.shuffle(low, high, picks.collect())
        }
        _ => arrange(exprs, capabilities, &sources, &picks),
    }
}

/// Each run of `run` lanes is `Op::Interleave(part)` of those lanes of the operands.
pub fn interleave_segments(
    exprs: &mut Exprs,
    capabilities: &Capabilities,
    operands: &[ExprId],
    run: u16,
    part: usize,
) -> ExprId {
    let (count, ty) = (operands.len(), exprs.ty(operands[0]));
    let (lanes, segment) = (usize::from(ty.lanes), usize::from(run));
    let start = |lane: usize| lane / segment * segment;
    // Every machine has one instruction that alternates the lanes from the same half of two segments.
    if count.is_multiple_of(2) {
        let [even, odd] = [0, 1].map(|first| {
            let every_other: Vec<ExprId> = operands[first..].iter().copied().step_by(2).collect();
            interleave_segments(exprs, capabilities, &every_other, run, part / 2)
        });
        let pick = |lane: usize| start(lane) + (part % 2 * segment + lane % segment) / 2 + lane % 2 * lanes;
        return exprs.shuffle(even, odd, (0..lanes).map(|lane| pick(lane) as u16).collect());
    }
    let origin = |part: usize, lane: usize| {
        let position = part * segment + lane % segment;
        (position % count, (start(lane) + position / count) as u16)
    };
    if segment == lanes || count == 1 {
        let picks: Vec<_> = (0..lanes).map(|lane| Some(origin(part, lane))).collect();
        return arrange(exprs, capabilities, operands, &picks);
    }
    // An odd count has no factor in common with a segment, so one shuffle of an operand puts its lanes in place for all parts.
    let placed = |(number, &operand): (usize, &ExprId)| {
        let from = |lane: usize| (0..count).map(|part| origin(part, lane)).find(|origin| origin.0 == number);
        exprs.shuffle(operand, operand, (0..lanes).map(|lane| from(lane).expect("some part has it").1).collect())
    };
    let placed: Vec<ExprId> = operands.iter().enumerate().map(placed).collect();
    let picks: Vec<_> = (0..lanes).map(|lane| Some((origin(part, lane).0, lane as u16))).collect();
    arrange(exprs, capabilities, &placed, &picks)
}
