//! Fetches neighbouring elements together, and narrow ones as parts of a word.
//!
//! The channels of a pixel, or the taps of a filter, are gathered at the same offsets from indices that differ by small
//! constants. Up to 4 bytes of them are one gather of words. Up to 16 are one load for each lane, and a transposition.
//!
//! The two taps of a bilinear sample are neighbours too, but for the edge, where a clamp makes them one pixel. The
//! vectorizer writes the second as the first plus a gap, which is a pixel or nothing. One fetch covers both, and a shuffle
//! that depends on the gap takes them apart.

use indexmap::IndexMap;

use super::words::{self, WORD};
use super::{Gather, Owned, split_off_constant};
use crate::ir::{Capabilities, ExprId, Exprs, Map, Op, Scalar, Set, Type, VarId};
use crate::lower::shuffles::interleave_segments;

const MAX_CLUSTER_BYTES: i64 = 16;

/// The elements that are fetched with a gather's own, as distances from that.
#[derive(Clone, Copy)]
struct Cluster {
    first: i64,
    last: i64,
}

/// Two clusters of one shape.
#[derive(Clone, Copy)]
struct Pair {
    /// The gather of the first element.
    near: ExprId,
    gap: ExprId,
}

#[derive(Default)]
pub struct Neighbours {
    clusters: Map<ExprId, Cluster>,
    /// For each gather of a pair, and whether it is in the far cluster.
    pairs: Map<ExprId, (Pair, bool)>,
}

impl Neighbours {
    pub fn survey(exprs: &mut Exprs, gathers: &[(ExprId, Gather)]) -> Neighbours {
        let mut groups: IndexMap<_, Vec<(i64, ExprId)>> = IndexMap::new();
        for &(id, Gather { ty, buffer, index, offsets }) in gathers {
            let (place, constant) = split_off_constant(exprs, index);
            groups.entry((ty, buffer, place, offsets)).or_default().push((constant, id));
        }
        groups.values_mut().for_each(|group| group.sort_unstable());
        let mut found = Neighbours::default();
        for (&(ty, buffer, place, offsets), group) in &groups {
            let (mut rest, size) = (&group[..], i64::from(ty.scalar.bytes()));
            while let Some(&(first, _)) = rest.first() {
                let count = rest.partition_point(|each| each.0.abs_diff(first) < (MAX_CLUSTER_BYTES / size) as u64);
                let last = rest[count - 1].0;
                let cluster = |&(at, id): &(i64, ExprId)| (id, Cluster { first: first - at, last: last - at });
                found.clusters.extend(rest[..count].iter().map(cluster));
                rest = &rest[count..];
            }
            let bytes = (group[group.len() - 1].0 - group[0].0 + 1) * size;
            if let Some((near, gap)) = split_off_gap(exprs, offsets)
                && let Some(partner) = groups.get(&(ty, buffer, place, near))
                && partner.iter().map(|each| each.0).eq(group.iter().map(|each| each.0))
                && bytes <= WORD
                && i128::from(bytes) + exprs.range(gap).ints().1 * i128::from(size) <= (2 * WORD).into()
                && !found.pairs.contains_key(&partner[0].1)
            {
                let pair = Pair { near: partner[0].1, gap };
                found.pairs.extend(partner.iter().map(|each| (each.1, (pair, false))));
                found.pairs.extend(group.iter().map(|each| (each.1, (pair, true))));
            }
        }
        // The near taps wait for the gap, so that must not wait for them, directly or through another pair.
        let paired = Set::from_iter(found.pairs.keys().copied());
        found.pairs.retain(|_, (pair, _)| !exprs.reads_in(&[pair.gap]).iter().any(|read| paired.contains(read)));
        found
    }

    /// The gather `id`, if it is one of a pair. `replace` gives what an expression has become.
    pub fn fetch_in_pair(
        &self,
        exprs: &mut Exprs,
        capabilities: &Capabilities,
        id: ExprId,
        mut replace: impl FnMut(&mut Exprs, ExprId) -> ExprId,
    ) -> Option<ExprId> {
        let (&(pair, is_far), Cluster { first, last }) = (self.pairs.get(&id)?, self.clusters[&id]);
        let (mut args, gap) = (exprs.args(pair.near), replace(exprs, pair.gap));
        args[1..].iter_mut().for_each(|arg| *arg = replace(exprs, *arg));
        let near =
            Gather::of(exprs, pair.near, &args).filter(|&near| near.ty.lanes >= 4 && words::is_near(exprs, near))?;
        let (size, piece) =
            (i64::from(near.ty.scalar.bytes()), capabilities.piece_of(near.ty.with_scalar(Scalar::U32)));
        let (gap, count) = (exprs.cast(Scalar::I32, gap), last - first + 1);
        let fetched = match (i128::from(count) + exprs.range(gap).ints().1) * i128::from(size) {
            ..=4 if can_gather(capabilities, piece) => WORD,
            _ if capabilities.has_in_pieces(Op::PermuteBytes, bytes_of(piece)) => 2 * WORD,
            _ => return None,
        };
        let spare = exprs.int(exprs.ty(gap), (fetched / size - count).into());
        let spare = exprs.sub(spare, gap);
        let back = words::step_back(exprs, near, fetched, spare);
        let (whole, starts) = (words::moved_back(exprs, near, back), [back, exprs.add(back, gap)]);
        let word = if fetched == WORD {
            let both = words::gathered(exprs, whole);
            words::without_first(exprs, both, near.ty.scalar, starts[usize::from(is_far)])
        } else {
            let picks = starts.map(|start| picks_of_word(exprs, start, size));
            near.in_pieces(exprs, piece.lanes, |exprs, start| {
                let picks = picks.map(|picks| exprs.slice(picks, start, piece.lanes));
                let mut registers = words::loaded(exprs, piece, whole, start, fetched);
                for (half, register) in (0..).zip(&mut registers) {
                    let lane = |lane: u16| lane % 2 * piece.lanes + lane / 4 * 4 + 2 * half + lane % 4 / 2;
                    let picks = exprs.shuffle(picks[0], picks[1], (0..piece.lanes).map(lane).collect());
                    let operands = [*register, picks].map(|each| exprs.build(Op::Bitcast, bytes_of(piece), &[each]));
                    let ordered = exprs.intern(Op::PermuteBytes, bytes_of(piece), &operands);
                    *register = exprs.build(Op::Bitcast, piece, &[ordered]);
                }
                words::transposed(exprs, registers, is_far.into())
            })
        };
        Some(words::part_of_word(exprs, near.ty.scalar, word, -first * size))
    }

    /// `gather` is what `id` has become, and `counter` is that of the innermost loop around it.
    pub fn fetch(
        &self,
        exprs: &mut Exprs,
        capabilities: &Capabilities,
        owned: &mut Owned,
        id: ExprId,
        gather: Gather,
        counter: Option<VarId>,
    ) -> Option<ExprId> {
        let (Cluster { first, last }, size) = (self.clusters[&id], i64::from(gather.ty.scalar.bytes()));
        let (bytes, piece) = ((last - first + 1) * size, capabilities.piece_of(gather.ty.with_scalar(Scalar::U32)));
        if size > WORD || (size == WORD && first == last) || piece.lanes < 4 {
            return None;
        }
        if size < WORD && bytes == MAX_CLUSTER_BYTES && i64::from(gather.ty.bytes()) >= bytes {
            return Some(transposed_square(exprs, capabilities, gather, first));
        }
        let storage = owned.get(gather.buffer);
        // Without padding, two fetches that overlap cover the cluster exactly.
        let fetched = WORD.max(1 << if storage.is_some() { (2 * bytes - 1).ilog2() } else { bytes.ilog2() });
        let start = if (1 - first) * size <= fetched { first } else { last + 1 - fetched / size };
        let (whole, byte) = (Gather { index: exprs.add(gather.index, start), ..gather }, -start * size);
        let is_gathered = fetched == WORD && can_gather(capabilities, piece) && words::is_near(exprs, gather);
        let word = match storage.is_some() || bytes >= WORD {
            true if is_gathered => words::gathered(exprs, whole),
            false if is_gathered => {
                let spare = exprs.int(gather.ty.with_scalar(Scalar::I32), ((WORD - bytes) / size).into());
                let back = words::step_back(exprs, whole, WORD, spare);
                let moved = words::moved_back(exprs, whole, back);
                let word = words::gathered(exprs, moved);
                words::without_first(exprs, word, gather.ty.scalar, back)
            }
            true if first < last => {
                let whole = hoistable(exprs, whole, counter);
                whole.in_pieces(exprs, piece.lanes, |exprs, start| {
                    let registers = words::loaded(exprs, piece, whole, start, fetched);
                    words::transposed(exprs, registers, (byte / WORD) as u16)
                })
            }
            _ => return None,
        };
        storage.into_iter().for_each(|storage| storage.read_past_end(fetched));
        Some(words::part_of_word(exprs, gather.ty.scalar, word, byte % WORD))
    }
}

/// From a cluster of 16 bytes of narrow elements that starts at `first`, as in a tile of a transposed image.
fn transposed_square(exprs: &mut Exprs, capabilities: &Capabilities, gather: Gather, first: i64) -> ExprId {
    let (piece, start) = (capabilities.piece_of(gather.ty), exprs.add(gather.index, first));
    let side = MAX_CLUSTER_BYTES as u16 / piece.scalar.bytes() as u16;
    gather.in_pieces(exprs, piece.lanes, |exprs, first_lane| {
        let row = |number: u16| {
            let load = |lane: u16| {
                let offset = words::in_lane(exprs, gather.offsets, first_lane + lane);
                let index = exprs.add(start, offset);
                exprs.load(piece.with_lanes(side), gather.buffer, index)
            };
            let segments: Vec<ExprId> = (number..piece.lanes).step_by(side.into()).map(load).collect();
            exprs.concat(&segments)
        };
        let rows: Vec<ExprId> = (0..side).map(row).collect();
        interleave_segments(exprs, capabilities, &rows, side, -first as usize)
    })
}

fn can_gather(capabilities: &Capabilities, words: Type) -> bool {
    capabilities.has(Op::Gather, words, words.with_scalar(Scalar::I32))
}

fn bytes_of(register: Type) -> Type {
    Scalar::I8.lanes(register.bytes() as u16)
}

/// Offsets as other offsets and a small gap that is not negative.
fn split_off_gap(exprs: &Exprs, offsets: ExprId) -> Option<(ExprId, ExprId)> {
    let (Op::Add, &[near, gap]) = (exprs.op(offsets), &exprs[offsets].args[..]) else { return None };
    matches!(exprs.range(gap).ints(), (0.., ..8)).then_some((near, gap))
}

/// The numbers of the bytes of a word that is `start` elements into a lane's 8 bytes, with two lanes in each 16.
fn picks_of_word(exprs: &mut Exprs, start: ExprId, size: i64) -> ExprId {
    let ty = exprs.ty(start);
    let first = exprs.mul(start, size * 0x0101_0101);
    let steps = exprs.constant_vector(ty, (0..u64::from(ty.lanes)).map(|lane| 0x0302_0100 + lane % 2 * 0x0808_0808));
    // Past the cluster a pick may leave the 16 bytes.
    let picks = exprs.add(first, steps);
    exprs.and(picks, 0x0f0f_0f0f)
}

/// The vectorizer adds the scalar part of an index to offsets that it narrows. This gives the two back.
pub fn unnarrowed(exprs: &Exprs, narrowed: ExprId) -> Option<(ExprId, ExprId)> {
    let (Scalar::I32, Op::Cast, &[sum]) = (exprs.scalar(narrowed), exprs.op(narrowed), &exprs[narrowed].args[..])
    else {
        return None;
    };
    let (Scalar::Idx, Op::Add, &[offsets, scalar]) = (exprs.scalar(sum), exprs.op(sum), &exprs[sum].args[..]) else {
        return None;
    };
    (exprs.op(scalar) == Op::Broadcast).then(|| (offsets, exprs[scalar].args[0]))
}

/// If only the scalar part changes in the innermost loop, then without it each lane's offset is extracted once, before the loop.
fn hoistable(exprs: &mut Exprs, gather: Gather, counter: Option<VarId>) -> Gather {
    match unnarrowed(exprs, gather.offsets) {
        Some((offsets, scalar)) if counter.is_some_and(|counter| !exprs.uses(offsets, counter)) => {
            Gather { index: exprs.add(gather.index, scalar), offsets, ..gather }
        }
        _ => gather,
    }
}
