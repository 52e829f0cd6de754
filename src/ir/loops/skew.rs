//! `skew`: runs two loops along their diagonals, whose points may then be independent though no row's or column's are.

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
        self.transforms.push(Transform::Skew { inner, outer, wave, step, factor: factor.into() });
        self.last_move = Some((directive.method, directive.location));
        Ok(())
    }

    /// How many steps a wave has is known only inside the loops over the waves.
    pub(super) fn check_waves_are_outside(&self, program: &Program) -> Result<(), Diagnostic> {
        for transform in &self.transforms {
            let Transform::Skew { wave, step, .. } = *transform else { continue };
            let steps = self.made_from(step);
            if self.order[..=self.depth_that_fixes(wave)].iter().any(|axis| steps.contains(axis)) {
                let (owner, [wave, step]) = (program.describe(self.definition), [wave, step].map(|it| &self.axes[it]));
                let cause = format!("loop `{}` of {owner} must lie wholly inside loop `{}`", step.name, wave.name);
                return Err(Diagnostic::new(
                    wave.location,
                    cause,
                    "keep the two loops that `skew` returns in that order",
                ));
            }
        }
        Ok(())
    }
}

/// The values of the outer loop that lie on one wave, for loops of these extents.
pub(super) fn steps_of_wave(exprs: &mut Exprs, wave: ExprId, [inner, outer]: [ExprId; 2], factor: i64) -> Interval {
    let past = exprs.sub(wave, inner);
    let past = exprs.add(past, 1);
    let (first, last, most) = (exprs.div_ceil(past, factor), exprs.div(wave, factor), exprs.sub(outer, 1));
    Interval { lo: exprs.max(first, 0), hi: exprs.min(last, most) }
}
