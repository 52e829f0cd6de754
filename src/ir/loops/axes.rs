//! The arithmetic of splits, fuses and skews: from loop counters back to a stage's coordinates.

use super::skew::{slanted_span, steps_of_wave};
use super::{AxisId, Nest, Transform};
use crate::ir::{ExprId, Exprs, Interval, LoopKind, Map, Op, Tail, VarId};

/// The loops of one definition over one box of its variables.
pub struct Axes<'a> {
    nest: &'a Nest,
    mins: Vec<ExprId>,
    /// By axis.
    extents: Vec<ExprId>,
    /// By the inner axis of a split, how many iterations a whole piece has.
    pieces: Map<AxisId, ExprId>,
    /// Of the loops that are open, by depth. `None` stands for a loop of one iteration.
    counters: Vec<Option<VarId>>,
    on_gpu: bool,
}

impl<'a> Axes<'a> {
    /// `import` brings one of the nest's `sizes` into this arena.
    pub fn new(
        exprs: &mut Exprs,
        nest: &'a Nest,
        dims: &[Interval],
        on_gpu: bool,
        import: impl Fn(ExprId) -> ExprId,
    ) -> Self {
        let pieces = nest.transforms.iter().filter_map(|transform| match *transform {
            Transform::Split { inner, factor, size: Some(size), .. } => {
                Some((inner, exprs.clamp(import(size), 1, factor)))
            }
            Transform::Split { inner, factor, .. } => Some((inner, exprs.idx(factor))),
            _ => None,
        });
        let pieces = pieces.collect();
        let extents = dims.iter().map(|dim| dim.extent(exprs)).collect();
        let mut axes =
            Axes { nest, mins: dims.iter().map(|dim| dim.lo).collect(), extents, pieces, counters: Vec::new(), on_gpu };
        axes.measure(exprs, &[]);
        axes
    }

    /// Works out the extents of the axes that transforms made. Those of a wave's steps depend on the `spans`.
    fn measure(&mut self, exprs: &mut Exprs, spans: &[Option<Interval>]) {
        let extents = &mut self.extents;
        extents.truncate(self.mins.len());
        // Transforms made their axes in this order.
        for transform in &self.nest.transforms {
            match *transform {
                Transform::Split { whole, inner, .. } => {
                    let piece = self.pieces[&inner];
                    let spare = exprs.sub(piece, 1);
                    let padded = exprs.add(extents[whole], spare);
                    extents.extend([exprs.div(padded, piece), piece])
                }
                Transform::Unit => extents.push(exprs.idx(1)),
                Transform::Fuse { inner, outer, .. } => extents.push(exprs.mul(extents[inner], extents[outer])),
                Transform::Skew { inner, outer, wave, factor, is_slanted, .. } => {
                    let (lag, across) = (exprs.mul(extents[outer], factor), exprs.div_ceil(extents[inner], factor));
                    let (waves, mut steps) = (exprs.add(extents[inner], lag), exprs.min(extents[outer], across));
                    if is_slanted {
                        steps = extents[outer];
                    } else if let Some(&Some(Interval { lo, hi })) = spans.get(wave)
                        && lo == hi
                    {
                        let count = steps_of_wave(exprs, lo, [extents[inner], extents[outer]], factor).extent(exprs);
                        steps = exprs.min(count, steps);
                    }
                    extents.extend([exprs.sub(waves, factor), steps]);
                }
            }
        }
    }

    /// The extent of the outermost loop that is not open.
    pub fn next_extent(&self) -> ExprId {
        self.extents[self.nest.order[self.counters.len()]]
    }

    pub fn open(&mut self, exprs: &mut Exprs, counter: Option<VarId>) {
        self.counters.push(counter);
        if self.nest.transforms.iter().any(|transform| matches!(transform, Transform::Skew { .. })) {
            let spans = self.spans(exprs).0;
            self.measure(exprs, &spans);
        }
    }

    /// The values covered while the open loops stand still, and the conditions under
    /// which there are any.
    pub fn covered(&self, exprs: &mut Exprs) -> (Vec<Interval>, Vec<ExprId>) {
        let (spans, guards) = self.spans(exprs);
        let dims = self.mins.iter().enumerate().map(|(d, &min)| {
            let mut span = self.span(exprs, &spans, d);
            if self.nest.descends(d) {
                let last = exprs.sub(self.extents[d], 1);
                span = Interval { lo: exprs.sub(last, span.hi), hi: exprs.sub(last, span.lo) };
            }
            Interval { lo: exprs.add(min, span.lo), hi: exprs.add(min, span.hi) }
        });
        (dims.collect(), guards)
    }

    /// The same for the counters of all axes. `None` stands for the whole of one.
    fn spans(&self, exprs: &mut Exprs) -> (Vec<Option<Interval>>, Vec<ExprId>) {
        let mut spans: Vec<Option<Interval>> = vec![None; self.extents.len()];
        for (&axis, counter) in self.nest.order.iter().zip(&self.counters) {
            spans[axis] = Some(Interval::point(if let Some(var) = counter { exprs.var(*var) } else { exprs.idx(0) }));
        }
        let mut guards = Vec::new();
        for transform in self.nest.transforms.iter().rev() {
            match *transform {
                Transform::Split { whole, outer, inner, tail, .. } if spans[outer].or(spans[inner]).is_some() => {
                    let factor = self.pieces[&inner];
                    let [across, within] = [outer, inner].map(|axis| self.span(exprs, &spans, axis));
                    let extent = self.extents[whole];
                    let tail = tail.map(|asked| asked.value);
                    let remainder = exprs.rem(extent, factor);
                    let has_tail = exprs.as_idx(remainder) != Some(0);
                    let [lo, mut hi] = [(across.lo, within.lo), (across.hi, within.hi)].map(|(part, offset)| {
                        let mut start = exprs.mul(part, factor);
                        let last_start = exprs.sub(extent, factor);
                        match tail {
                            _ if !has_tail => {}
                            Some(Tail::ShiftInwards) => start = exprs.min(start, last_start),
                            None if self.shifts_inwards(outer, inner) => start = exprs.clamp(start, 0, last_start),
                            _ => {}
                        }
                        exprs.add(start, offset)
                    });
                    if matches!(tail, None | Some(Tail::Guard)) && has_tail {
                        if exprs.as_idx(within.lo) != Some(0) {
                            guards.push(exprs.lt(lo, extent));
                        }
                        if hi != lo {
                            let last = exprs.sub(extent, 1);
                            hi = exprs.min(hi, last);
                        }
                    }
                    spans[whole] = Some(Interval { lo, hi });
                }
                Transform::Fuse { inner, outer, fused } if let Some(Interval { lo, hi }) = spans[fused] => {
                    // The `max` tells the simplifier what it cannot see: that a region is never empty.
                    let row = exprs.max(self.extents[inner], 1);
                    spans[outer] = Some(Interval { lo: exprs.div(lo, row), hi: exprs.div(hi, row) });
                    spans[inner] = (lo == hi).then(|| Interval::point(exprs.rem(lo, row)));
                }
                Transform::Skew { inner, outer, wave, step, factor, is_slanted: true } => {
                    spans[outer] = spans[step];
                    if let Some(waves) = spans[wave] {
                        let rows = self.span(exprs, &spans, step);
                        let (span, is_inside) = slanted_span(exprs, [waves, rows], self.extents[inner], factor);
                        spans[inner] = Some(span);
                        guards.extend(is_inside);
                    }
                }
                Transform::Skew { inner, outer, wave, step, factor, .. }
                    if let Some(Interval { lo: wave, .. }) = spans[wave].filter(|span| span.lo == span.hi) =>
                {
                    let all = steps_of_wave(exprs, wave, [self.extents[inner], self.extents[outer]], factor);
                    // Short rows leave some waves empty.
                    guards.extend((factor > 1).then(|| exprs.le(all.lo, all.hi)));
                    let rows = spans[step]
                        .map_or(all, |it| Interval { lo: exprs.add(all.lo, it.lo), hi: exprs.add(all.lo, it.hi) });
                    let [lo, hi] = [rows.hi, rows.lo].map(|row| {
                        let lag = exprs.mul(row, factor);
                        exprs.sub(wave, lag)
                    });
                    (spans[outer], spans[inner]) = (Some(rows), Some(Interval { lo, hi }));
                }
                _ => {}
            }
        }
        guards.retain(|&guard| exprs.as_bool(guard) != Some(true));
        (spans, guards)
    }

    fn span(&self, exprs: &mut Exprs, spans: &[Option<Interval>], axis: AxisId) -> Interval {
        spans[axis].unwrap_or_else(|| Interval { lo: exprs.idx(0), hi: exprs.sub(self.extents[axis], 1) })
    }

    /// Whether the last vector overlaps the one before it rather than run past the end. That writes
    /// some values twice, which an update must not do, nor two threads at once, nor a recursion that has moved on.
    fn shifts_inwards(&self, outer: AxisId, inner: AxisId) -> bool {
        self.nest.axes[inner].kind == LoopKind::Vector
            && self.nest.definition.index == 0
            && !self.on_gpu
            && !self.nest.order[self.nest.depth_that_fixes(outer)..].iter().any(|&axis| self.nest.axes[axis].carries)
            && (self.nest.loops().all(|axis| !axis.is_ordered) || self.nest.order.contains(&outer))
            && !self.nest.any_loop_from(outer, |axis| axis.kind.is_concurrent())
    }

    /// An earlier `end` for the innermost open loop that does the work of `guard`, if it can have one.
    pub fn guard_as_end(&self, exprs: &mut Exprs, end: ExprId, guard: ExprId) -> Option<ExprId> {
        let depth = self.counters.len() - 1;
        let kind = |depth: usize| self.nest.axes[self.nest.order[depth]].kind;
        let var = self.counters[depth].filter(|_| matches!(kind(depth), LoopKind::Serial | LoopKind::Parallel))?;
        let (Op::Lt, &[position, extent]) = (exprs.op(guard), &exprs[guard].args[..]) else { return None };
        if exprs.ty(position) != crate::ir::Type::IDX {
            return None;
        }
        let counter = exprs.var(var);
        let mut start = exprs.linear(position);
        let &[(_, step @ 1..=crate::ir::MAX_COORDINATE)] = &start.take_terms(|atom, _| atom == counter).terms[..]
        else {
            return None;
        };
        let start = exprs.sum(&start);
        // The lanes of a vector share one loop.
        let lanes =
            (0..depth).filter(|&depth| kind(depth) == LoopKind::Vector).filter_map(|depth| self.counters[depth]);
        if lanes.chain([var]).any(|var| exprs.uses(start, var) || exprs.uses(extent, var)) {
            return None;
        }
        // In this form the `min` clamps a moving value, which is what partitioning looks for.
        let reach = exprs.mul(end, step);
        let stop = exprs.add(start, reach);
        let stop = exprs.min(stop, extent);
        let length = exprs.sub(stop, start);
        Some(exprs.div_ceil(length, step))
    }
}
