//! Fetches a few bytes for each lane, as vectors of 32-bit words.
//!
//! A fetch that is longer than what a caller's buffer is known to have may reach outside it. It is then moved back so that
//! it stays within the aligned words that hold the wanted bytes, which cannot be on another page.

use super::Gather;
use crate::ir::{ExprId, Exprs, Op, Scalar, Type};

pub const WORD: i64 = 4;

/// Whether the offsets fit 32 bits when they count bytes. The vectorizer sees to that for those that it narrows.
pub fn is_near(exprs: &Exprs, gather: Gather) -> bool {
    let (lo, hi) = exprs.range(gather.offsets).ints();
    exprs.scalar(gather.offsets) == Scalar::I32 || hi.max(-lo) * i128::from(gather.ty.scalar.bytes()) < 1 << 30
}

/// By how many elements a fetch of `bytes` moves back in each lane, if it is `spare` elements longer than is needed.
pub fn step_back(exprs: &mut Exprs, gather: Gather, bytes: i64, spare: ExprId) -> ExprId {
    let (size, pointer) = (i64::from(gather.ty.scalar.bytes()), exprs.var(gather.buffer));
    let address = exprs.bitcast(Scalar::U64, pointer);
    let address = exprs.shr(address, i64::from(size.ilog2()));
    let [address, skipped, offsets] = [address, gather.index, gather.offsets].map(|part| exprs.cast(Scalar::I32, part));
    let start = exprs.add(address, skipped);
    let start = exprs.broadcast(start, gather.ty.lanes);
    let addresses = exprs.add(offsets, start);
    let misalignment = exprs.and(addresses, bytes / size - 1);
    exprs.min(misalignment, spare)
}

/// The gather from `back` elements earlier.
pub fn moved_back(exprs: &mut Exprs, gather: Gather, back: ExprId) -> Gather {
    let offsets = exprs.cast(Scalar::I32, gather.offsets);
    Gather { offsets: exprs.sub(offsets, back), ..gather }
}

/// The words that start with each lane's element, by the instruction.
pub fn gathered(exprs: &mut Exprs, Gather { ty, buffer, index, offsets }: Gather) -> ExprId {
    let (size, offsets) = (i64::from(ty.scalar.bytes()), exprs.cast(Scalar::I32, offsets));
    let args = [exprs.var(buffer), exprs.mul(index, size), exprs.mul(offsets, size)];
    exprs.build(Op::GatherWords, ty.with_scalar(Scalar::U32), &args)
}

/// `words` without their first `count` elements.
pub fn without_first(exprs: &mut Exprs, words: ExprId, element: Scalar, count: ExprId) -> ExprId {
    let bits = exprs.mul(count, i64::from(element.bits()));
    let bits = exprs.cast(Scalar::U32, bits);
    exprs.shr(words, bits)
}

/// The `bytes` that start with the element of each lane from `start` on, in registers of type `piece`. Each 16 bytes of
/// those have the four lanes that end up there, so no shuffle has to leave them.
pub fn loaded(exprs: &mut Exprs, piece: Type, gather: Gather, start: u16, bytes: i64) -> Vec<ExprId> {
    let (chunk, count) =
        (gather.ty.with_lanes((bytes / i64::from(gather.ty.scalar.bytes())) as u16), (bytes / WORD) as u16);
    let register = |number: u16| {
        let lanes = (start..start + piece.lanes).filter(|lane| lane % 4 * count / 4 == number);
        let load = |lane: u16| {
            let offset = in_lane(exprs, gather.offsets, lane);
            let index = exprs.add(gather.index, offset);
            exprs.load(chunk, gather.buffer, index)
        };
        let chunks: Vec<ExprId> = lanes.map(load).collect();
        let joined = exprs.concat(&chunks);
        exprs.build(Op::Bitcast, piece, &[joined])
    };
    (0..count).map(register).collect()
}

/// One offset as an `Idx`. Extracting is slow, so it takes two at once, and before they are widened or scaled.
pub fn in_lane(exprs: &mut Exprs, offsets: ExprId, lane: u16) -> ExprId {
    let (ty, fits) = (exprs.ty(offsets), exprs.range(offsets).fits(Scalar::I32));
    let value = match (exprs.op(offsets), &exprs[offsets].args[..]) {
        (Op::Ramp, _) => exprs.regular_part(offsets, lane, 1),
        // At index 0 it may be a variable, which is only loaded whole.
        (Op::Load, &[buffer, index]) if exprs.as_idx(index) != Some(0) => {
            let index = exprs.add(index, i64::from(lane));
            exprs.build(Op::Load, ty.with_lanes(1), &[buffer, index])
        }
        (Op::Cast, &[narrow]) if exprs.range(narrow).fits(ty.scalar) && exprs.op(narrow) == Op::Load => {
            in_lane(exprs, narrow, lane)
        }
        _ if fits => {
            let narrow = exprs.cast(Scalar::I32, offsets);
            let pairs = exprs.build(Op::Bitcast, Scalar::I64.lanes(ty.lanes / 2), &[narrow]);
            let pair = exprs.extract(pairs, lane / 2);
            if lane % 2 == 1 { exprs.shr(pair, 32) } else { exprs.cast(Scalar::I32, pair) }
        }
        (Op::Mul, &[steps, stride]) if exprs.op(stride) == Op::Broadcast => {
            let (stride, steps) = (exprs[stride].args[0], in_lane(exprs, steps, lane));
            exprs.mul(steps, stride)
        }
        _ => exprs.extract(offsets, lane),
    };
    exprs.cast(Scalar::Idx, value)
}

/// Each lane's word of this number, from the registers that `loaded` gives.
pub fn transposed(exprs: &mut Exprs, mut registers: Vec<ExprId>, mut word: u16) -> ExprId {
    let lanes = exprs.ty(registers[0]).lanes;
    // Each round keeps the even words or the odd ones.
    while registers.len() > 1 {
        let pick = |lane: u16| lane % 4 / 2 * lanes + lane / 4 * 4 + lane % 2 * 2 + word % 2;
        let halve = |pair: &[ExprId]| exprs.shuffle(pair[0], pair[1], (0..lanes).map(pick).collect());
        registers = registers.chunks(2).map(halve).collect();
        word /= 2;
    }
    registers[0]
}

/// The element at `byte`. Its range shows that it fits, so a cast to a wider type skips the narrow one.
pub fn part_of_word(exprs: &mut Exprs, element: Scalar, words: ExprId, byte: i64) -> ExprId {
    let (bits, below) = (i64::from(element.bits()), 8 * byte);
    if bits == 32 {
        return exprs.bitcast(element, words);
    }
    let value = if element.is_signed() {
        let signed = exprs.cast(Scalar::I32, words);
        let at_top = exprs.binary(Op::Shl, signed, 32 - bits - below);
        exprs.shr(at_top, 32 - bits)
    } else {
        let shifted = exprs.shr(words, below);
        if bits + below == 32 { shifted } else { exprs.and(shifted, (1 << bits) - 1) }
    };
    exprs.cast(element, value)
}
