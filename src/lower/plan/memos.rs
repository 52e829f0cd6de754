//! Checks `memoize`: a stage's values can be kept between calls only if the call's scalars decide them.

use super::Plan;
use crate::ir::{Diagnostic, Op, Program, Source, StageId, StageKind, Step};

pub(super) fn add(program: &Program, plan: &mut Plan, id: StageId, step: &Step) -> Result<(), Diagnostic> {
    let refuse = |reason: &str, remedy: &str| {
        step.refuse(format!("stage `{}` cannot be memoized: {reason}", program.stage(id).name), remedy)
    };
    for used in program.stages_used_by(&[id]) {
        let is_passed = |source: &Source| matches!(*source, Source::Input(input) if program.input(input).is_passed());
        let (stage, remedy) = (program.stage(used), "memoize a stage that depends only on parameters and tables");
        if let Some(input) = program.sources_read_by(used).find(is_passed) {
            return refuse(&format!("it depends on the contents of {}", program.describe_source(input)), remedy);
        }
        if matches!(stage.kind, StageKind::Extern(_)) {
            return refuse(&format!("it depends on extern stage `{}`", stage.name), remedy);
        }
        if program.has_remark(used, |op| matches!(op, Op::Print(_))) {
            return refuse(&format!("`{}` prints, which each call must do", stage.name), "remove the `print`");
        }
    }
    if plan.stage(id).site.is_some() {
        return refuse("it is computed inside a loop", "compute it at the root, and outside any repeated step");
    }
    if plan.is_merged(id) {
        return refuse("it shares its loops with another stage", "remove the `compute_with`");
    }
    plan.memoized.insert(id);
    Ok(())
}
