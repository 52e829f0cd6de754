//! Turns an expression of a lane's number into a vector.
//!
//! Widening each operation would be right, but would make every address a vector of 64-bit indices, and every load a
//! gather. So an index is kept as a scalar base plus a vector of small offsets, or better as a ramp, for as long as the
//! arithmetic allows (`indices`). A ramp of stride 1 is then a dense access. What does not depend on the lane stays
//! scalar, and is broadcast where it meets a vector.
//!
//! Offsets that may be large, such as a row times its stride, still fit 32 bits in any buffer of less than 2 GiB. So the
//! vectors take that for granted, as one of their preconditions.

use super::edges::EdgeLoad;
use super::indices::{apply, as_line, ramp, split_off_scalar, spread};
use crate::ir::{Args, Boundary, Capabilities, ExprId, Exprs, Interval, Map, Op, Scalar, Type, VarId};

/// The part of an index that stays out of narrowed offsets, so that neighbouring taps share them, is at most this.
const MAX_DISPLACEMENT: i64 = 1 << 12;

#[derive(Clone, Copy)]
pub enum Address {
    /// Consecutive elements from this index.
    Dense(ExprId),
    /// A vector of offsets from some scalar index.
    Scattered(ExprId),
}

impl Address {
    /// The distance from each lane's element to the next one's.
    pub fn constant_stride(self, exprs: &mut Exprs) -> Option<i64> {
        match self {
            Address::Dense(_) => Some(1),
            Address::Scattered(offsets) => as_line(exprs, offsets).and_then(|(_, stride)| exprs.as_idx(stride)),
        }
    }
}

/// What decides how a vector is loaded.
#[derive(Clone, Copy)]
pub struct Loads<'a> {
    pub capabilities: &'a Capabilities,
    /// For each buffer from outside the vectorized loop, a bound on the magnitude of its indices.
    pub reaches: &'a Map<VarId, ExprId>,
}

pub struct Widener<'a> {
    var: VarId,
    first: i64,
    pub lanes: u16,
    loads: Loads<'a>,
    /// What does not differ between lanes stays scalar.
    done: Map<ExprId, ExprId>,
    /// What the vectors made so far rely on.
    pub preconditions: Vec<ExprId>,
}

impl<'a> Widener<'a> {
    pub fn new(exprs: &mut Exprs, loads: Loads<'a>, var: VarId, first: i64, lanes: u16) -> Self {
        let (base, one) = (exprs.idx(first), exprs.idx(1));
        let done = Map::from_iter([(exprs.var(var), ramp(exprs, base, one, lanes))]);
        Widener { var, first, lanes, loads, done, preconditions: Vec::new() }
    }

    pub fn vector(&mut self, exprs: &mut Exprs, root: ExprId) -> ExprId {
        let wide = self.widened(exprs, root);
        spread(exprs, wide, self.lanes)
    }

    pub fn address(&mut self, exprs: &mut Exprs, index: ExprId) -> Address {
        let index = self.widened(exprs, index);
        address(exprs, index, self.lanes)
    }

    /// `root` in one lane, as scalar code.
    pub fn in_lane(&self, exprs: &mut Exprs, root: ExprId, lane: u16) -> ExprId {
        let counter = exprs.idx(self.first + i64::from(lane));
        exprs.substitute(root, &[(self.var, counter)])
    }

    fn widened(&mut self, exprs: &mut Exprs, root: ExprId) -> ExprId {
        for id in exprs.postorder(&[root], |id| !self.done.contains_key(&id) && exprs.may_use(id, self.var)) {
            let args: Args = exprs[id].args.iter().map(|arg| *self.done.get(arg).unwrap_or(arg)).collect();
            let ty = exprs.ty(id).with_lanes(self.lanes);
            let wide = match exprs.op(id) {
                _ if !args.iter().any(|&arg| exprs.ty(arg).is_vector()) => id,
                Op::Load => self.load(exprs, ty, args[0], args[1]),
                Op::LoadExtended(boundary, step) => self.load_extended(exprs, id, boundary, step, &args),
                op => apply(exprs, op, ty.scalar, &args),
            };
            self.done.insert(id, wide);
        }
        *self.done.get(&root).unwrap_or(&root)
    }

    fn load(&mut self, exprs: &mut Exprs, ty: Type, buffer: ExprId, index: ExprId) -> ExprId {
        if let Address::Dense(index) = address(exprs, index, ty.lanes) {
            return exprs.build(Op::Load, ty, &[buffer, index]);
        }
        let (index, offsets) = self.gathered(exprs, ty, buffer, index);
        exprs.build(Op::Gather, ty, &[buffer, index, offsets])
    }

    /// The scalar index and the offsets of a gather.
    fn gathered(&mut self, exprs: &mut Exprs, ty: Type, buffer: ExprId, index: ExprId) -> (ExprId, ExprId) {
        let (mut index, mut offsets) = split_off_scalar(exprs, index, ty.lanes);
        let most = i64::from(i32::MAX) / i64::from(if ty.scalar.bytes() < 4 { ty.scalar.bytes() } else { 1 });
        let (lo, hi) = exprs.range(offsets).ints();
        if hi.max(-lo) >= (most / 2).into()
            && exprs.op(offsets) != Op::Ramp
            && let Some(&reach) = exprs.as_var(buffer).and_then(|buffer| self.loads.reaches.get(&buffer))
            && let is_small = exprs.le(reach, most - 2 * MAX_DISPLACEMENT)
            && exprs.as_bool(is_small) != Some(false)
        {
            self.preconditions.push(is_small);
            let displacement = exprs.linear(index).constant.clamp(-MAX_DISPLACEMENT, MAX_DISPLACEMENT);
            let rest = exprs.sub(index, displacement);
            let rest = exprs.broadcast(rest, ty.lanes);
            let whole = exprs.add(offsets, rest);
            (index, offsets) = (exprs.idx(displacement), exprs.cast(Scalar::I32, whole));
        }
        (index, offsets)
    }

    fn load_extended(
        &mut self,
        exprs: &mut Exprs,
        id: ExprId,
        boundary: Boundary,
        step: u8,
        args: &[ExprId],
    ) -> ExprId {
        let (ty, span) = (exprs.ty(id).with_lanes(self.lanes), Interval { lo: args[3], hi: args[4] });
        if exprs.ty(args[2]).is_vector()
            && ![span.lo, span.hi].iter().any(|&end| exprs.ty(end).is_vector())
            && let Some(load) = EdgeLoad::new(exprs, self.loads.capabilities, ty, step, args)
            && let Some((value, precondition)) = load.load(exprs, boundary, span)
            && exprs.as_bool(precondition) != Some(false)
        {
            self.preconditions.push(precondition);
            return value;
        }
        // A target that cannot permute these elements cannot gather them either, and scalar indices cost it less.
        if exprs.op(args[2]) == Op::Ramp && !self.loads.capabilities.has_in_pieces(Op::Permute, ty) {
            let lanes: Args = (0..self.lanes).map(|lane| self.in_lane(exprs, id, lane)).collect();
            return exprs.build(Op::Build, ty, &lanes);
        }
        let mut scalars = exprs.args(id);
        let is_second_tap = boundary == Boundary::RepeatEdge && exprs.linear(scalars[2]).constant == 1;
        if is_second_tap && exprs.ty(args[2]).is_vector() && exprs.op(args[2]) != Op::Ramp {
            // As the first tap and a gap, so that one fetch can serve both.
            scalars[2] = exprs.sub(scalars[2], 1);
            let inside = [exprs.le(scalars[3], scalars[2]), exprs.lt(scalars[2], scalars[4])];
            let (inside, pixel) = (exprs.all(inside), exprs.idx(step.into()));
            let (gap, index) = (exprs.select(inside, pixel, 0), boundary.index(exprs, step, &scalars));
            let (gap, index) = (self.vector(exprs, gap), self.widened(exprs, index));
            let (index, offsets) = self.gathered(exprs, ty, args[0], index);
            let gap = exprs.cast(exprs.scalar(offsets), gap);
            let offsets = exprs.intern(Op::Add, exprs.ty(offsets), &[offsets, gap]);
            return exprs.build(Op::Gather, ty, &[args[0], index, offsets]);
        }
        let index = boundary.index(exprs, step, &scalars);
        let index = self.widened(exprs, index);
        self.load(exprs, ty, args[0], index)
    }
}

fn address(exprs: &mut Exprs, index: ExprId, lanes: u16) -> Address {
    let (base, offsets) = split_off_scalar(exprs, index, lanes);
    match as_line(exprs, offsets) {
        Some((_, stride)) if exprs.as_idx(stride) == Some(1) => Address::Dense(base),
        _ => Address::Scattered(offsets),
    }
}
