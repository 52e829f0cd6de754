//! Turns a read at a point into a load.

use super::Layout;
use crate::ir::{Boundary, ExprId, Exprs, Interval, Map, Op, VarId, likely_inside};

/// Beyond this many channels, neighbouring pixels are too far apart to be loaded together.
const MAX_STEP: i64 = 8;

/// The elements that are needed of a caller's buffer, if they are a fixed run. The entry checks have shown them to exist.
#[derive(Clone, Copy)]
pub struct PassedTable {
    pub first: ExprId,
    pub count: i64,
}

impl Layout {
    pub fn as_table(&self, exprs: &mut Exprs, needed: &[Interval]) -> Option<PassedTable> {
        let (&[needed], &[stride]) = (needed, &self.strides[..]) else { return None };
        let (count, first) = (needed.extent(exprs), self.index(exprs, &[needed.lo]));
        Some(PassedTable { first, count: exprs.as_idx(count).filter(|_| exprs.as_idx(stride) == Some(1))? })
    }

    /// No index is further from zero than this, whatever the signs of the strides.
    pub fn reach(&self, exprs: &mut Exprs) -> ExprId {
        self.dims.iter().zip(&self.strides).fold(exprs.idx(0), |reach, (dim, &stride)| {
            let (steps, negated) = (exprs.sub(dim.hi, dim.lo), exprs.mul(stride, -1));
            let length = exprs.max(stride, negated);
            let distance = exprs.mul(steps, length);
            exprs.add(reach, distance)
        })
    }
}

/// A GPU, or fast math, may round such a coordinate otherwise than the bounds assumed.
pub fn uses_floats(exprs: &Exprs, coordinate: ExprId) -> bool {
    exprs.reachable(&[coordinate]).iter().any(|&id| exprs.scalar(id).is_float())
}

/// One read of an input or a stage.
pub struct Read<'a> {
    pub call: ExprId,
    pub layout: &'a Layout,
    pub point: Vec<ExprId>,
}

impl Read<'_> {
    pub fn in_kernel(mut self, exprs: &mut Exprs) -> ExprId {
        for ((coordinate, dim), original) in self.point.iter_mut().zip(&self.layout.dims).zip(exprs.args(self.call)) {
            if uses_floats(exprs, original) {
                *coordinate = exprs.clamp(*coordinate, dim.lo, dim.hi);
            }
        }
        self.plain(exprs)
    }

    /// For a recursive stage, whose value outside its domain is discarded, and so may be any that it has. Its `own`
    /// coordinates are in its storage already.
    pub fn kept_in_storage(mut self, exprs: &mut Exprs, own: &[VarId]) -> Self {
        for (d, (coordinate, dim)) in self.point.iter_mut().zip(&self.layout.dims).enumerate() {
            if !self.layout.is_folded(d)
                && own.get(d).is_none_or(|&var| exprs.as_var(exprs[self.call].args[d]) != Some(var))
            {
                *coordinate = exprs.clamp(*coordinate, dim.lo, dim.hi);
            }
        }
        self
    }

    pub fn plain(self, exprs: &mut Exprs) -> ExprId {
        let index = self.layout.index(exprs, &self.point);
        exprs.load(exprs.ty(self.call), self.layout.buffer, index)
    }

    /// For vectors on the CPU, from a buffer that has these `dims`. Adds to what the loops may `assume`.
    /// `may_hold_more` says that its storage can reach past them, as that of a step's state does under `align_bounds`.
    pub fn for_vectors(
        mut self,
        exprs: &mut Exprs,
        dims: &[Interval],
        may_hold_more: bool,
        assumptions: &mut Map<ExprId, ExprId>,
    ) -> ExprId {
        let layout = self.layout;
        let stride = |d: usize| layout.strides.get(d).and_then(|&stride| exprs.as_idx(stride));
        // The dimension along a row, and the one that may hold its channels.
        let (along, within, step) = match (stride(0), stride(1)) {
            (Some(1), Some(step @ 2..=MAX_STEP)) => (1, 0, step),
            (Some(step @ 1..=MAX_STEP), _) => (0, dims.len() - 1, step),
            _ if let Some(dense) = (0..dims.len()).find(|&d| stride(d) == Some(1)) => (dense, dense, 1),
            _ => return self.plain(exprs),
        };
        if layout.is_folded(along) {
            return self.plain(exprs);
        }
        if step > 1
            && self.layout.folds.is_empty()
            && exprs.as_idx(layout.strides[within]) == Some(1)
            && let Some((_, channel, span)) = extended(exprs, self.point[within], dims[within], dims[within])
            && let (lo @ 0.., hi) = exprs.range(channel).ints()
            && hi < step.into()
            && span == dims[within]
        {
            let used = Interval { lo: exprs.idx(lo as i64), hi: exprs.idx(hi as i64) };
            let has_all = span.contains(exprs, used);
            // `constant_exterior` tests for the same.
            let extent = span.extent(exprs);
            let implied = [has_all, likely_inside(exprs, Exprs::build, channel, span.lo, extent)];
            assumptions
                .extend(implied.into_iter().filter(|&test| exprs.as_bool(test).is_none()).map(|test| (test, has_all)));
            self.point[within] = exprs.select(has_all, channel, self.point[within]);
        }
        let within_row = if may_hold_more { dims[along] } else { layout.dims[along] };
        let Some((boundary, x, span)) = extended(exprs, self.point[along], dims[along], within_row) else {
            return self.plain(exprs);
        };
        self.point[along] = exprs.idx(0);
        let (start, readable) = (layout.index(exprs, &self.point), layout.dims[along]);
        let args = [exprs.var(layout.buffer), start, x, span.lo, span.hi, readable.lo, readable.hi];
        exprs.build(Op::LoadExtended(boundary, step as u8), exprs.ty(self.call), &args)
    }
}

/// The boundary condition, the `x` and the span that `coordinate` comes from. It lies in `readable`, a part of `row`.
fn extended(
    exprs: &mut Exprs,
    coordinate: ExprId,
    row: Interval,
    readable: Interval,
) -> Option<(Boundary, ExprId, Interval)> {
    let limited = |exprs: &Exprs, id: ExprId, op: Op| (exprs.op(id) == op).then(|| exprs[id].args.clone());
    let floored = limited(exprs, coordinate, Op::Max)?;
    let capped = limited(exprs, floored[0], Op::Min)?;
    // The simplifier puts a constant second.
    let [x, hi] = if capped[0] == row.hi { [capped[1], capped[0]] } else { [capped[0], capped[1]] };
    let span = Interval { lo: floored[1], hi };
    let inside = limited(exprs, x, Op::Select).map(|select| select[1]);
    let folding = [Boundary::RepeatImage, Boundary::MirrorImage, Boundary::MirrorInterior];
    let folded =
        inside.and_then(|x| Some((folding.into_iter().find(|it| it.within(exprs, x, span) == coordinate)?, x, span)));
    if span != row {
        // A stage's box, a tile's whole image or a clamp written by hand, unless it keeps data within a table.
        return folded.or(Some((Boundary::RepeatEdge, x, span))).filter(|_| !exprs.reads_memory(coordinate));
    }
    if inside.is_some() {
        return folded;
    }
    // Clamping to what is readable gives the same point, and its ends are known to be coordinates.
    Some((Boundary::RepeatEdge, x, readable))
}
