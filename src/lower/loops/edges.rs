//! Keeps a load in vectors where some of its lanes lie beyond the edge of a row.
//!
//! A boundary condition makes the lanes' elements a gather. But it never moves neighbouring pixels further apart, so the
//! lanes of a register still fall within a short window of the row. That window is loaded and permuted. It is moved
//! inwards where it would leave the row, which must be at least as long as it is. `repeat_image` jumps from one end to
//! the other, so it takes two windows.
//!
//! ```text
//! in[clamp(x + l, lo, hi)]        w = clamp(x, lo, hi - 7); permute(in[w; 8], clamp(x + l, lo, hi) - w)
//! ```

use super::indices::{clamped_in_lanes, split_off_scalar};
use crate::ir::{Boundary, Capabilities, ExprId, Exprs, Interval, Op, Type, VarId, likely_inside};
use crate::lower::legalise::{from_stored, stored_as};
use crate::lower::shuffles::Permuter;

/// Lanes that lie further apart than this on average are cheaper to load one by one.
const MAX_SPACING: i64 = 4;

/// An `Op::LoadExtended` whose lanes are regular.
#[derive(Clone, Copy)]
pub struct EdgeLoad {
    ty: Type,
    buffer: VarId,
    step: i64,
    /// The index of the first channel that is read, in the pixel at 0.
    row: ExprId,
    /// How far each lane's channel is from that, and the furthest of them.
    channels: ExprId,
    last_channel: i64,
    /// The least `x`, how far each lane's is from that, and the furthest of them.
    x: ExprId,
    pixels: ExprId,
    reach: i64,
    readable: Interval,
    permuter: Permuter,
    piece: u16,
}

/// Where the lanes' elements are.
struct Mapped {
    /// The pixel that the rest count from.
    origin: ExprId,
    elements: ExprId,
    /// For each register: no element is less than the first, nor further from that than the second.
    windows: Vec<(ExprId, i64)>,
}

impl EdgeLoad {
    /// `args` are the operation's, of which only the row and `x` may be vectors.
    pub fn new(
        exprs: &mut Exprs,
        capabilities: &Capabilities,
        ty: Type,
        step: u8,
        args: &[ExprId],
    ) -> Option<EdgeLoad> {
        let &[buffer, row, x, _, _, first, last] = args else { unreachable!("these are its operands") };
        let (piece, step) = (capabilities.piece_of(ty.with_scalar(stored_as(ty.scalar))), i64::from(step));
        let [(row, channels, last_channel), (x, pixels, reach)] =
            [from_least(exprs, row, ty)?, from_least(exprs, x, ty)?];
        // Only the channels that some lane reads are known to exist.
        let reads_all = exprs.constant_lanes(channels, 1).is_some() || cycles(exprs, channels);
        let is_dense = reads_all && last_channel < step && reach * step < MAX_SPACING * i64::from(ty.lanes);
        let permuter = Permuter::new(capabilities, piece).filter(|_| is_dense)?;
        let (buffer, readable, piece) = (exprs.as_var(buffer)?, Interval { lo: first, hi: last }, piece.lanes);
        Some(EdgeLoad { ty, buffer, step, row, channels, last_channel, x, pixels, reach, readable, permuter, piece })
    }

    /// The vector, and the condition under which it is right.
    pub fn load(self, exprs: &mut Exprs, boundary: Boundary, span: Interval) -> Option<(ExprId, ExprId)> {
        let (extent, offset) = (span.extent(exprs), exprs.sub(self.x, span.lo));
        let (value, fits) = match boundary {
            Boundary::RepeatEdge => return self.clamped(exprs, span),
            Boundary::RepeatImage => {
                let phase = remainder(exprs, offset, extent);
                let before = exprs.add(span.lo, phase);
                let [before, after] = [before, exprs.sub(before, extent)].map(|x| EdgeLoad { x, ..self });
                let (before, after) = (before.clamped(exprs, self.readable)?, after.clamped(exprs, self.readable)?);
                let room = exprs.sub(extent, phase);
                let room = clamped_in_lanes(exprs, room, [0, self.reach + 1], self.ty.lanes);
                let is_before = exprs.lt(self.pixels, room);
                (exprs.select(is_before, before.0, after.0), before.1)
            }
            Boundary::MirrorImage | Boundary::MirrorInterior => {
                let mapped = self.mirrored(exprs, span, i64::from(boundary == Boundary::MirrorImage));
                self.permuted(exprs, mapped)?
            }
        };
        // The lanes then pass at most one edge.
        let is_long = exprs.gt(extent, self.reach + 1);
        Some((value, exprs.and(fits, is_long)))
    }

    fn clamped(self, exprs: &mut Exprs, span: Interval) -> Option<(ExprId, ExprId)> {
        let furthest = exprs.sub(span.lo, self.reach);
        let origin = exprs.clamp(self.x, furthest, span.hi);
        let ends = [span.lo, span.hi].map(|end| exprs.sub(end, origin));
        let [least, greatest] = ends.map(|end| {
            let start = self.start_of(exprs, end, [0, self.reach]);
            exprs.add(start, self.channels)
        });
        let [lo, hi] = ends.map(|end| {
            let distance = exprs.clamp(end, 0, self.reach);
            exprs.mul(distance, self.step)
        });
        let unmoved = self.elements(exprs, 1);
        let window = |start: u16| {
            let (first, last) = self.range_in_piece(exprs, unmoved, start);
            let (first, length) = (exprs.idx(first), (last - first).max(self.last_channel));
            (exprs.clamp(first, lo, hi), length)
        };
        let windows = self.starts().map(window).collect();
        let elements = exprs.clamp(unmoved, least, greatest);
        self.permuted(exprs, Mapped { origin, elements, windows })
    }

    /// `repeats` is 1 if the outermost pixel appears twice. From the first lane on, pixels rise, fall and rise again.
    fn mirrored(self, exprs: &mut Exprs, span: Interval, repeats: i64) -> Mapped {
        let (last, offset) = (exprs.sub(span.hi, span.lo), exprs.sub(self.x, span.lo));
        let half = exprs.add(last, repeats);
        let period = exprs.mul(half, 2);
        let (phase, turn) = (remainder(exprs, offset, period), exprs.sub(period, repeats));
        let lines = [phase, exprs.sub(turn, phase), exprs.sub(phase, period)];
        let first = exprs.min(lines[0], lines[1]);
        let least = exprs.sub(first, self.reach);
        let lines = lines.map(|line| exprs.sub(line, least));
        let folded = |exprs: &mut Exprs, [rising, falling, again]: [ExprId; 3], [up, down]: [ExprId; 2]| {
            let (rising, falling, again) = (exprs.add(up, rising), exprs.add(down, falling), exprs.add(up, again));
            exprs.clamp(rising, again, falling)
        };
        let window = |start: u16| {
            let (first, last) = self.range_in_piece(exprs, self.pixels, start);
            let [a, b] = [first, last].map(|pixel| {
                let steps = [exprs.idx(pixel), exprs.idx(-pixel)];
                folded(exprs, lines, steps)
            });
            // The lowest that a path between the two can get, a pixel at a time.
            let sum = exprs.add(a, b);
            let sum = exprs.sub(sum, last - first);
            let lowest = exprs.div_ceil(sum, 2);
            (exprs.mul(lowest, self.step), (last - first) * self.step + self.last_channel)
        };
        let windows = self.starts().map(window).collect();
        // Every pixel is from 0 to twice the reach, so a line that is further off decides none.
        let lines = lines.map(|line| self.start_of(exprs, line, [-self.reach, 3 * self.reach]));
        let steps = [1, -1].map(|direction| self.elements(exprs, direction));
        Mapped { origin: exprs.add(span.lo, least), elements: folded(exprs, lines, steps), windows }
    }

    fn permuted(self, exprs: &mut Exprs, Mapped { origin, elements, windows }: Mapped) -> Option<(ExprId, ExprId)> {
        let (stored, part) = (stored_as(self.ty.scalar), i64::from(self.permuter.part));
        let longest = (windows.iter().map(|window| window.1).max()? / part + 1) * part;
        if longest > 1 << stored.bits().min(16) {
            return None;
        }
        let [origin, first, last] = [origin, self.readable.lo, self.readable.hi].map(|x| exprs.mul(x, self.step));
        let end = exprs.add(last, self.last_channel + 1);
        let piece = |(start, (lowest, reach)): (u16, (ExprId, i64))| {
            let count = reach / part + 1;
            let (wanted, latest) = (exprs.add(origin, lowest), exprs.sub(end, count * part));
            let window = exprs.clamp(wanted, first, latest);
            let (index, shift) = (exprs.add(self.row, window), exprs.sub(origin, window));
            let load = |number: i64| {
                let index = exprs.add(index, number * part);
                exprs.load(stored.lanes(self.permuter.part), self.buffer, index)
            };
            let parts: Vec<ExprId> = (0..count).map(load).collect();
            let (elements, shift) =
                (exprs.regular_part(elements, start, self.piece), exprs.broadcast(shift, self.piece));
            let picks = exprs.add(elements, shift);
            self.permuter.permute(exprs, &parts, picks)
        };
        let pieces: Vec<ExprId> = self.starts().zip(windows).map(piece).collect();
        let (value, room) = (exprs.concat(&pieces), exprs.sub(end, first));
        Some((from_stored(exprs, self.ty.scalar, value), exprs.ge(room, longest)))
    }

    fn starts(self) -> impl Iterator<Item = u16> {
        (0..self.ty.lanes).step_by(self.piece.into())
    }

    fn range_in_piece(self, exprs: &mut Exprs, vector: ExprId, start: u16) -> (i64, i64) {
        let part = exprs.regular_part(vector, start, self.piece);
        let (lo, hi) = exprs.range(part).ints();
        (lo as i64, hi as i64)
    }

    /// Each lane's element, if the pixels go in this direction from 0.
    fn elements(self, exprs: &mut Exprs, direction: i64) -> ExprId {
        let starts = exprs.mul(self.pixels, direction * self.step);
        exprs.add(starts, self.channels)
    }

    /// The first element of a pixel that lies between the limits, in every lane.
    fn start_of(self, exprs: &mut Exprs, pixel: ExprId, limits: [i64; 2]) -> ExprId {
        let start = exprs.mul(pixel, self.step);
        clamped_in_lanes(exprs, start, limits.map(|limit| limit * self.step), self.ty.lanes)
    }
}

/// Near the row it needs no division.
fn remainder(exprs: &mut Exprs, offset: ExprId, period: ExprId) -> ExprId {
    let (before, both) = (exprs.mul(period, -1), exprs.mul(period, 2));
    let (is_near, is_before) = (likely_inside(exprs, Exprs::build, offset, before, both), exprs.lt(offset, 0));
    let (shift, far) = (exprs.select(is_before, period, 0), exprs.rem(offset, period));
    let near = exprs.add(offset, shift);
    exprs.select(is_near, near, far)
}

/// A regular `Idx` as a scalar, a vector of distances from that which are not negative, and a bound on those.
fn from_least(exprs: &mut Exprs, id: ExprId, ty: Type) -> Option<(ExprId, ExprId, i64)> {
    let (scalar, vector) = split_off_scalar(exprs, id, ty.lanes);
    let (lo, hi) = exprs.range(vector).ints();
    let is_small = hi.max(-lo) < 1 << 16 && exprs.is_regular(vector);
    is_small.then(|| (exprs.add(scalar, lo as i64), exprs.sub(vector, lo as i64), (hi - lo) as i64))
}

/// Whether `channels` is a remainder that takes all its values, wherever it starts.
fn cycles(exprs: &Exprs, channels: ExprId) -> bool {
    let (Op::Mod, &[ramp, count]) = (exprs.op(channels), &exprs[channels].args[..]) else { return false };
    exprs.op(ramp) == Op::Ramp
        && exprs.as_idx(exprs[ramp].args[1]) == Some(1)
        && exprs.as_idx(count).is_some_and(|count| (1..=exprs.ty(ramp).lanes.into()).contains(&count))
}
