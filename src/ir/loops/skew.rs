//! `skew`: runs two loops along their diagonals, whose points may then be independent though no row's or column's are.
//!
//! With the steps outside a part of the waves, it gives tiles with slanted sides, which a stencil can take through many steps.

use super::{MAX_LANES, Nest, Transform};
use crate::ir::{Diagnostic, ExprId, Exprs, Interval, LoopId, Program, Step};

impl Nest {
    pub(super) fn skew(
        &mut self,
        program: &Program,
        ids: [LoopId; 2],
        parts: [LoopId; 2],
        factor: u32,
        directive: &Step,
    ) -> Result<(), Diagnostic> {
        let depths =
            [self.depth_of_serial(program, ids[0], directive)?, self.depth_of_serial(program, ids[1], directive)?];
        if depths[0] <= depths[1] {
            let [inner, outer] = ids.map(|id| program.describe_loop(id));
            return directive
                .refuse(format!("`skew` needs {inner} to lie inside {outer}"), "name the inner loop first");
        }
        if !(1..=MAX_LANES).contains(&factor) {
            let cause = format!("`skew` of {} has the factor {factor}", program.describe_loop(ids[0]));
            return directive.refuse(cause, format!("use one from 1 to {MAX_LANES}"));
        }
        let [inner, outer] = depths.map(|depth| self.order[depth]);
        let [wave, step] = parts.map(|id| self.add_axis(program, id, directive.location, &[inner, outer]));
        (self.order[depths[1]], self.order[depths[0]]) = (wave, step);
        self.transforms.push(Transform::Skew { inner, outer, wave, step, factor: factor.into(), is_slanted: false });
        self.last_move = Some((directive.method, directive.location));
        Ok(())
    }

    /// Finds the skews whose steps do not lie wholly inside their waves. Later skews decide where a wave is fixed.
    pub(super) fn find_slants(&mut self) {
        for position in (0..self.transforms.len()).rev() {
            let Transform::Skew { wave, step, .. } = self.transforms[position] else { continue };
            // The number of steps differs from wave to wave, and so does the extent of every loop that is made from them.
            let steps = self.derived_from(step, true);
            let is_outside = self.order[..=self.depth_that_fixes(wave)].iter().any(|axis| steps.contains(axis));
            if let Transform::Skew { is_slanted, .. } = &mut self.transforms[position] {
                *is_slanted = is_outside;
            }
        }
    }
}

/// The values of the outer loop that lie on one wave, for loops of these extents.
pub(super) fn steps_of_wave(exprs: &mut Exprs, wave: ExprId, [inner, outer]: [ExprId; 2], factor: i64) -> Interval {
    let past = exprs.sub(wave, inner);
    let past = exprs.add(past, 1);
    let (first, last, most) = (exprs.div_ceil(past, factor), exprs.div(wave, factor), exprs.sub(outer, 1));
    Interval { lo: exprs.max(first, 0), hi: exprs.min(last, most) }
}

/// The values of the inner loop, of this extent, that some waves have in some rows, and the conditions that there are any.
pub(super) fn slanted_span(
    exprs: &mut Exprs,
    [waves, rows]: [Interval; 2],
    extent: ExprId,
    factor: i64,
) -> (Interval, [ExprId; 2]) {
    let [lo, hi] = [(waves.lo, rows.hi), (waves.hi, rows.lo)].map(|(wave, row)| {
        let lag = exprs.mul(row, factor);
        exprs.sub(wave, lag)
    });
    let (guards, last) = ([exprs.ge(hi, 0), exprs.lt(lo, extent)], exprs.sub(extent, 1));
    let span = if lo == hi { Interval::point(lo) } else { Interval { lo: exprs.max(lo, 0), hi: exprs.min(hi, last) } };
    (span, guards)
}
