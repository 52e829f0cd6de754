//! Look-ups in a few vectors' worth of memory, which are loaded whole and permuted.
//!
//! The range of the offsets, or the size of the buffer, shows that all lanes fall within those vectors. They hold more
//! than the lanes pick, which could leave a caller's buffer. So that must be known to have whole vectors.

use super::{Gather, Owned};
use crate::ir::{Capabilities, ExprId, Exprs, Op, Scalar, Type};
use crate::lower::shuffles::{Permuter, arrange};

pub fn look_up(exprs: &mut Exprs, capabilities: &Capabilities, owned: &mut Owned, gather: Gather) -> Option<ExprId> {
    let Gather { ty, buffer, index, offsets } = gather;
    (exprs.op(offsets) != Op::Ramp).then_some(())?;
    let (passed, each, (lo, hi)) =
        (owned.passed.get(&buffer).copied(), i64::from(ty.scalar.bytes()), exprs.range(offsets).ints());
    let window = i64::try_from((hi - lo + 1) * i128::from(each)).unwrap_or(i64::MAX);
    let whole = match passed {
        Some(table) => Some(table.count.saturating_mul(each)),
        None => owned.get(buffer)?.bytes.filter(|&bytes| bytes <= window),
    };
    let needed = whole.unwrap_or(window);

    // A permute of words reaches much further than a shuffle of bytes within 16.
    let words = capabilities.piece_of(ty.with_scalar(Scalar::U16));
    let has_pairs = |ty| capabilities.has_in_pieces(Op::PermutePair, ty);
    let by_words = each == 1 && needed > words.bytes().into() && has_pairs(words) && !has_pairs(ty);
    let piece = if by_words { words } else { capabilities.piece_of(ty) };
    let (permuter, unit) = (Permuter::new(capabilities, piece)?, i64::from(piece.scalar.bytes()));
    if !(1..=permuter.largest_table() * unit).contains(&needed) {
        return None;
    }
    let part_bytes = i64::from(permuter.part) * unit;
    let count = (needed + part_bytes - 1) / part_bytes;
    let first = match passed {
        Some(table) => (needed % part_bytes == 0).then_some(table.first)?,
        None => {
            owned.get(buffer)?.read_past_end(count * part_bytes - whole.unwrap_or(0));
            // No lane need have the least offset, so that might lie before the buffer.
            let first = if whole.is_some() { exprs.idx(0) } else { exprs.add(index, lo as i64) };
            exprs.max(first, 0)
        }
    };
    let part = |number: i64| {
        let start = exprs.add(first, number * part_bytes / each);
        let loaded = exprs.load(ty.with_lanes((part_bytes / each) as u16), buffer, start);
        exprs.build(Op::Bitcast, piece.with_lanes(permuter.part), &[loaded])
    };
    let parts: Vec<ExprId> = (0..count).map(part).collect();
    let shift = exprs.sub(index, first);
    let shift = exprs.cast(exprs.scalar(offsets), shift);
    let shift = exprs.broadcast(shift, ty.lanes);
    let picks = exprs.add(offsets, shift);
    let picks = exprs.cast(if each == 1 && needed > 256 { Scalar::I16 } else { piece.scalar.signed() }, picks);
    let numbers = if by_words { exprs.shr(picks, 1) } else { picks };
    if !by_words && let Some(picked) = by_planes(exprs, capabilities, ty, &parts, numbers) {
        return Some(picked);
    }
    let picked = gather.in_pieces(exprs, piece.lanes, |exprs, start| {
        let numbers = exprs.slice(numbers, start, piece.lanes);
        permuter.permute(exprs, &parts, numbers)
    });
    if !by_words {
        return Some(picked);
    }
    let (is_upper, upper) = (exprs.and(picks, 1), exprs.shr(picked, 8));
    let is_upper = exprs.ne(is_upper, 0);
    let bytes = exprs.select(is_upper, upper, picked);
    Some(exprs.cast(ty.scalar, bytes))
}

/// Looks up each byte of the elements in a table of its own, and interleaves the results. A permute of bytes serves
/// several times the lanes, from as many times the entries. The planes are invariant, and so are made before the loop.
fn by_planes(
    exprs: &mut Exprs,
    capabilities: &Capabilities,
    ty: Type,
    parts: &[ExprId],
    picks: ExprId,
) -> Option<ExprId> {
    let (size, bytes) = (ty.scalar.bytes() as usize, Scalar::U8.lanes(capabilities.vector_bytes as u16));
    let is_worthwhile = size > 1 && ty.lanes >= bytes.lanes && parts.len() >= 2 * size;
    let permuter =
        Permuter::new(capabilities, bytes).filter(|permuter| is_worthwhile && permuter.part == bytes.lanes)?;
    let registers: Vec<ExprId> = parts.iter().map(|&part| exprs.build(Op::Bitcast, bytes, &[part])).collect();
    let plane = |byte: usize| {
        let part = |sources: &[ExprId]| {
            let length = usize::from(bytes.lanes);
            let pick = |at: usize| (at < sources.len() * length).then_some((at / length, (at % length) as u16));
            arrange(exprs, capabilities, sources, &Vec::from_iter((0..length).map(|lane| pick(lane * size + byte))))
        };
        let table: Vec<ExprId> = registers.chunks(size).map(part).collect();
        let piece = |start: u16| {
            let picks = exprs.slice(picks, start, bytes.lanes);
            permuter.permute(exprs, &table, picks)
        };
        let pieces: Vec<ExprId> = (0..ty.lanes).step_by(bytes.lanes.into()).map(piece).collect();
        exprs.concat(&pieces)
    };
    let planes: Vec<ExprId> = (0..size).map(plane).collect();
    let part = |number: usize| {
        let interleaved = exprs.build(Op::Interleave(number as u16), bytes.with_lanes(ty.lanes), &planes);
        exprs.build(Op::Bitcast, ty.with_lanes(ty.lanes / size as u16), &[interleaved])
    };
    let parts: Vec<ExprId> = (0..size).map(part).collect();
    Some(exprs.concat(&parts))
}
