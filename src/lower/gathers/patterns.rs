//! Gathers whose lanes lie at constant distances from one place, or from a few, as dense loads and constant shuffles.
//!
//! A stride has one such place. `x / 2` has two, since the parity of the first `x` is known only at run time: the even
//! lanes read consecutive elements from one, and the odd lanes from the other. Loads stay between the first and the
//! last element that the block reads from each place, so they suit a caller's buffer.

use indexmap::IndexMap;

use super::{Gather, split_off_constant};
use crate::ir::{Capabilities, ExprId, Exprs, Map, Op, VarId};
use crate::lower::shuffles::{Permuter, arrange, segment_lanes};

pub const MAX_PHASES: usize = 4;
/// Lanes that lie further apart than this on average need a load each anyway.
const MAX_SPACING: i128 = 16;
/// Spans this close together are in one row, so the elements between them exist too.
const MAX_GAP: i64 = 16;

/// The lanes of one gather that are at constant distances from each other.
struct Phase {
    /// The offset that the distances count from.
    origin: ExprId,
    /// Each lane's number and distance.
    lanes: Vec<(u16, i64)>,
    /// The least and greatest distances that may be read.
    readable: (i64, i64),
}

pub struct Patterns {
    gathers: Map<ExprId, Vec<Phase>>,
}

impl Patterns {
    pub fn survey(exprs: &mut Exprs, gathers: &[(ExprId, Gather)]) -> Patterns {
        let (mut found, mut by_offsets) = (Vec::new(), Map::default());
        let mut spans: IndexMap<(VarId, ExprId), Vec<(i64, i64)>> = IndexMap::new();
        for &(id, gather) in gathers {
            let phases = by_offsets.entry(gather.offsets).or_insert_with(|| phases_of(exprs, gather.offsets));
            for (&origin, lanes) in phases.iter().flatten() {
                let start = exprs.add(gather.index, origin);
                let (place, constant) = split_off_constant(exprs, start);
                let distances = || lanes.iter().map(|lane| lane.1);
                let readable = distances().min().zip(distances().max()).expect("a phase has lanes");
                spans.entry((gather.buffer, place)).or_default().push((constant + readable.0, constant + readable.1));
                found.push((id, (gather.buffer, place), constant, Phase { origin, lanes: lanes.clone(), readable }));
            }
        }
        spans.values_mut().for_each(join_spans);
        let mut gathers: Map<ExprId, Vec<Phase>> = Map::default();
        for (id, place, constant, phase) in found {
            let spans = &spans[&place];
            let (first, last) = spans[spans.partition_point(|span| span.1 < constant + phase.readable.0)];
            gathers.entry(id).or_default().push(Phase { readable: (first - constant, last - constant), ..phase });
        }
        Patterns { gathers }
    }

    /// `gather` is what `id` has become.
    pub fn load(
        &self,
        exprs: &mut Exprs,
        capabilities: &Capabilities,
        id: ExprId,
        gather: Gather,
        most_phases: usize,
    ) -> Option<ExprId> {
        let phases = self.gathers.get(&id).filter(|phases| phases.len() <= most_phases)?;
        let piece = capabilities.piece_of(gather.ty);
        // Even a short vector is best shuffled out of a whole register.
        let longest = phases.iter().map(|phase| phase.window(16 / piece.scalar.bytes() as u16)).max()?;
        let register = piece.with_lanes(piece.lanes.max(longest));
        let segment = segment_lanes(capabilities, register);
        let period =
            if exprs.op(gather.offsets) == Op::Ramp { exprs.as_idx(exprs[gather.offsets].args[1])? } else { 1 };
        let plan = |start: u16| Segment::plan(phases, start..start + segment.min(piece.lanes), segment, period.abs());
        let segments: Vec<Segment> = (0..gather.ty.lanes).step_by(segment.into()).map(plan).collect();
        if segments.iter().any(|each| each.windows.len() > usize::from(piece.lanes.min(segment) / 2).max(4)) {
            return None;
        }
        Some(gather.in_pieces(exprs, piece.lanes, |exprs, start| {
            let segments = &segments[usize::from(start / segment)..][..usize::from(register.lanes / segment)];
            let rounds = segments.iter().map(|each| each.windows.len()).max().expect("a register has segments");
            let source = |round: usize| {
                let load = |each: &Segment| {
                    let (phase, distance) = each.windows[round.min(each.windows.len() - 1)];
                    let (start, lanes) = (exprs.add(gather.index, phases[phase].origin), phases[phase].window(segment));
                    let start = exprs.add(start, distance);
                    let loaded = exprs.load(piece.with_lanes(lanes), gather.buffer, start);
                    exprs.repeated(loaded, segment)
                };
                let windows: Vec<ExprId> = segments.iter().map(load).collect();
                exprs.concat(&windows)
            };
            let sources: Vec<ExprId> = (0..rounds).map(source).collect();
            let mut picks = vec![None; register.lanes.into()];
            for (first, each) in (0..).step_by(segment.into()).zip(segments) {
                for &(lane, round, from) in &each.picks {
                    picks[usize::from(lane - start)] = Some((round, first + from));
                }
            }
            let arranged = arrange(exprs, capabilities, &sources, &picks);
            exprs.slice(arranged, 0, piece.lanes)
        }))
    }
}

impl Phase {
    /// How many elements one load reads, up to `most`.
    fn window(&self, most: u16) -> u16 {
        1 << (self.readable.1 - self.readable.0 + 1).min(most.into()).ilog2()
    }
}

/// Where the lanes of one segment of a register come from.
#[derive(Default)]
struct Segment {
    /// The phase of each load, and the distance at which it starts.
    windows: Vec<(usize, i64)>,
    /// A lane of the gather, its window, and its place in that.
    picks: Vec<(u16, usize, u16)>,
}

impl Segment {
    /// Windows start at a multiple of `period` where they can, so that the channels of a pixel share them.
    fn plan(phases: &[Phase], lanes: std::ops::Range<u16>, most: u16, period: i64) -> Segment {
        let mut segment = Segment::default();
        for (number, phase) in phases.iter().enumerate() {
            let (length, (first, last)) = (i64::from(phase.window(most)), phase.readable);
            let mut wanted: Vec<(i64, u16)> =
                phase.lanes.iter().filter(|lane| lanes.contains(&lane.0)).map(|&(lane, at)| (at, lane)).collect();
            wanted.sort_unstable();
            let mut start = None;
            for (distance, lane) in wanted {
                if start.is_none_or(|start| distance >= start + length) {
                    let shared = start.map_or(distance - (distance - first) % period.max(1), |start| start + length);
                    let next = (if distance < shared + length { shared } else { distance }).min(last - length + 1);
                    segment.windows.push((number, next));
                    start = Some(next);
                }
                let round = segment.windows.len() - 1;
                segment.picks.push((lane, round, (distance - segment.windows[round].1) as u16));
            }
        }
        segment
    }
}

/// The lanes of `offsets`, with their distances, by the origin that they share.
fn phases_of(exprs: &mut Exprs, offsets: ExprId) -> Option<IndexMap<ExprId, Vec<(u16, i64)>>> {
    let (lanes, (lo, hi)) = (exprs.ty(offsets).lanes, exprs.range(offsets).ints());
    if hi - lo > MAX_SPACING * i128::from(lanes) || exprs.reads_memory(offsets) || !exprs.is_regular(offsets) {
        return None;
    }
    if let Some(constants) = exprs.constant_lanes(offsets, lanes) {
        return Some(IndexMap::from([(exprs.idx(0), (0..).zip(constants.into_iter().map(|at| at as i64)).collect())]));
    }
    let mut phases: IndexMap<ExprId, Vec<(u16, i64)>> = IndexMap::new();
    for lane in 0..lanes {
        let offset = exprs.regular_part(offsets, lane, 1);
        let (origin, distance) = split_off_constant(exprs, offset);
        phases.entry(origin).or_default().push((lane, distance));
        if phases.len() > MAX_PHASES {
            return None;
        }
    }
    Some(phases)
}

/// Sorts them, and joins those that overlap or nearly do.
fn join_spans(spans: &mut Vec<(i64, i64)>) {
    spans.sort_unstable();
    spans.dedup_by(|next, kept| {
        let is_near = next.0 <= kept.1 + MAX_GAP;
        kept.1 = if is_near { kept.1.max(next.1) } else { kept.1 };
        is_near
    });
}

/// `x / n` for a larger `n`, whose few elements two loads cover: one from the first lane's, and one up to the last lane's.
pub fn load_slow_ramp(exprs: &mut Exprs, capabilities: &Capabilities, gather: Gather) -> Option<ExprId> {
    let Gather { ty, buffer, index, offsets } = gather;
    let (Op::Div, &[ramp, divisor]) = (exprs.op(offsets), &exprs[offsets].args[..]) else { return None };
    let divisor = exprs.as_idx(divisor).filter(|&divisor| divisor > 1 && exprs.op(ramp) == Op::Ramp)?;
    let (phase, stride) = (exprs[ramp].args[0], exprs.as_idx(exprs[ramp].args[1])?);
    let (least, greatest) = exprs.range(phase).ints();
    let piece = capabilities.piece_of(ty);
    let permuter = Permuter::new(capabilities, piece)?;
    // The first lane's offset is 0, and the last one's is this or one more.
    let reach = (i64::from(ty.lanes) - 1) / divisor;
    let half = 1 << (reach + 1).ilog2();
    if stride != 1 || least < 0 || greatest >= divisor.into() || 2 * half > permuter.part.into() {
        return None;
    }
    let last = exprs.regular_part(offsets, ty.lanes - 1, 1);
    let second = exprs.sub(last, half - 1);
    let halves = [index, exprs.add(index, second)].map(|start| exprs.load(ty.with_lanes(half as u16), buffer, start));
    let table = exprs.concat(&halves);
    let table = exprs.repeated(table, permuter.part);
    let overlap = exprs.sub(second, half);
    let (overlap, is_first) = (exprs.broadcast(overlap, ty.lanes), exprs.lt(offsets, half));
    let moved = exprs.sub(offsets, overlap);
    let picks = exprs.select(is_first, offsets, moved);
    let picks = exprs.cast(ty.scalar.signed(), picks);
    Some(gather.in_pieces(exprs, piece.lanes, |exprs, start| {
        let picks = exprs.slice(picks, start, piece.lanes);
        permuter.permute(exprs, &[table], picks)
    }))
}
