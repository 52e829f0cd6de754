//! Where a schedule may make a `require` or a `print` act.
//!
//! Each acts at least where the interpreter's does. A schedule also computes the rest of the box around the points
//! that are needed, and more if it has tails or bounds. Here are found the ones for which that box is known.

use crate::case::{Case, StageKind, flattened};
use crate::expr::{Expr, Op, Source};

/// Their labels, as `Trial::confine` takes them.
pub fn labels(case: &Case) -> Vec<String> {
    let has = |methods: &[&str]| flattened(&case.schedule).iter().any(|each| methods.contains(&each.method));
    let may_widen = has(&["tail", "bound", "align_bounds", "interleaved"]);
    let (mut boxed, mut confined, mut free) = (Vec::new(), Vec::new(), Vec::new());
    for id in case.live_stages().into_iter().rev() {
        let stage = &case.stages[id];
        // All of an output is needed, and no more of it is computed, though more of a clone or of partial results may be.
        let may_grow = stage.is_boxed() || has(&["clone_in"]) || (may_widen && has(&["rfactor", "factor_scan"]));
        let is_exact = case.outputs.contains(&id) && !may_grow;
        let is_boxed = stage.updates.is_empty()
            && !stage.is_boxed()
            && (is_exact || (!may_widen && is_only_shifted(case, id, &boxed)));
        boxed.extend((is_boxed && stage.kind == StageKind::Plain).then_some(id));
        // The interpreter skips what a later update overwrites.
        let last: Vec<&Expr> =
            stage.updates.last().map_or(stage.values.iter().collect(), |last| last.exprs().collect());
        let direct: Vec<&Expr> = last.into_iter().flat_map(outside_reductions).collect();
        for node in stage.exprs().flat_map(Expr::nodes).filter(|node| node.op != Op::Known) {
            let is_direct = direct.iter().any(|&each| std::ptr::eq(each, node));
            let is_confined = || is_direct && (is_exact || (is_boxed && follows_box(node)));
            node.op
                .label()
                .into_iter()
                .for_each(|label| if is_confined() { &mut confined } else { &mut free }.push(label));
        }
    }
    // An expression may have been copied, with its label.
    confined.retain(|label| !free.contains(label));
    confined.sort();
    confined.dedup();
    confined
}

/// The labels of the prints whose values depend on the state or the number of a step, as `Trial::vary` takes them.
pub fn varying_labels(case: &Case) -> Vec<String> {
    let (mut stages, mut labels) = (Vec::new(), Vec::new());
    for (id, stage) in case.stages.iter().enumerate() {
        let is_state = |input: usize| {
            case.repetitions_around(id).map(|outer| &case.stages[outer]).any(|outer| {
                matches!(outer.kind, StageKind::Repeated(it) if (it.first_input..it.first_input + outer.types.len()).contains(&input))
            })
        };
        let varies = |expr: &Expr, stages: &[usize]| {
            expr.nodes().into_iter().any(|node| match node.op {
                Op::Step(_) => true,
                Op::Read(Source::Input(input), _) => is_state(input),
                Op::Read(Source::Stage(read), _) => stages.contains(&read),
                _ => false,
            })
        };
        if case.repetitions_around(id).next().is_some() && stage.exprs().any(|expr| varies(expr, &stages)) {
            stages.push(id);
            let prints = stage.exprs().flat_map(Expr::nodes).filter(|node| matches!(node.op, Op::Print(_)));
            labels.extend(prints.filter(|node| varies(&node.args[0], &stages)).filter_map(|node| node.op.label()));
        }
    }
    labels.sort();
    labels.dedup();
    labels
}

/// An inline reduction or a call may be a stage of its own, which is computed whether or not it is read.
fn outside_reductions(expr: &Expr) -> Vec<&Expr> {
    let inner =
        expr.args.iter().filter(|_| !matches!(expr.op, Op::Reduce(..) | Op::Call(_))).flat_map(outside_reductions);
    [expr].into_iter().chain(inner).collect()
}

/// Whether only `boxed` stages read this one, and each at a fixed distance from its own point.
fn is_only_shifted(case: &Case, id: usize, boxed: &[usize]) -> bool {
    let is_read = |node: &&Expr| node.op.source() == Some(Source::Stage(id));
    let is_shift = |arg: &Expr| arg.base_and_offset().0.is_none_or(|base| matches!(base.op, Op::Coordinate(_)));
    case.live_stages().into_iter().all(|reader| {
        let exprs = || case.stages[reader].exprs();
        let reads = exprs().flat_map(Expr::nodes).filter(is_read).count();
        let direct = exprs().flat_map(outside_reductions).filter(is_read);
        reads == 0 || (boxed.contains(&reader) && direct.filter(|read| read.args.iter().all(is_shift)).count() == reads)
    })
}

/// Whether it cannot act in the box around some points, but beyond the box around those of them where it acts.
fn follows_box(remark: &Expr) -> bool {
    let condition = &remark.args[1];
    let is_half_space = matches!(condition.op, Op::Apply("a.le(b)" | "a.ge(b)"))
        && matches!(condition.args[0].op, Op::Coordinate(_))
        && condition.args[1].free_variables().is_empty();
    condition.free_variables().is_empty() || (is_half_space && matches!(remark.op, Op::Require(_)))
}
