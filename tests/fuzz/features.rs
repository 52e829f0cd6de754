//! What a case may have besides its directives, as the report counts it.

use tintype::Type;

use crate::case::{Arg, Case, Loop, flattened};
use crate::draw::totals::is_scan;
use crate::expr::{Expr, Op, Source, element, is_float};
use crate::harness::values;

pub struct Feature {
    pub name: &'static str,
    pub is_in: fn(&Case) -> bool,
    pub is_on_gpus: bool,
}

const fn feature(name: &'static str, is_on_gpus: bool, is_in: fn(&Case) -> bool) -> Feature {
    Feature { name, is_in, is_on_gpus }
}

/// Those with floats are not on every GPU. The report counts on `fast_math` being the first.
pub const FEATURES: [Feature; 19] = [
    feature("fast_math", false, |case| case.has_fast_math),
    feature("float coordinates", false, |case| case.has_fast_math && has_stored_float_coordinate(case)),
    feature("scaled coordinates", false, |case| case.coordinates().into_iter().flat_map(Expr::nodes).any(is_scaled)),
    feature("fast_ functions", false, |case| {
        has(case, |node| matches!(node.op, Op::Apply(text) if text.contains("fast_")))
    }),
    feature("stages to skip", true, has_stage_to_skip),
    feature("require", true, |case| has(case, |node| matches!(node.op, Op::Require(_)))),
    feature("checked coordinates", true, has_checked_coordinate),
    feature("print", false, |case| has(case, |node| matches!(node.op, Op::Print(_)))),
    feature("huge indices", true, |case| has(case, |node| node.as_idx().is_some_and(|value| value >= 1 << 30))),
    feature("64 bits to Idx", true, |case| has(case, is_wide_cast)),
    feature("known casts", true, |case| has(case, |node| node.op == Op::Known && !is_float(node.ty))),
    feature("known angles", false, |case| has(case, |node| node.op == Op::Known && is_float(node.ty))),
    feature("subnormals", false, |case| has(case, is_subnormal)),
    feature("inline loops", true, schedules_inline_reduction),
    feature("vector scans", false, vectorizes_scan),
    feature("small stacks", true, |case| case.caller.has_small_stack),
    feature("large tiles", false, |case| case.caller.has_small_stack && has_large_tiles(case)),
    feature("float modes", true, |case| case.caller.float_mode.is_some()),
    feature("device failures", false, |case| case.is_simulated),
];

fn has(case: &Case, test: fn(&Expr) -> bool) -> bool {
    case.live_nodes().into_iter().any(test)
}

fn is_scaled(node: &Expr) -> bool {
    let has_param = || node.args[1].nodes().iter().any(|inner| matches!(inner.op, Op::Param(_)));
    is_float(node.ty) && matches!(node.op, Op::Apply("a * b" | "a / b")) && has_param()
}

fn is_wide_cast(node: &Expr) -> bool {
    let is_wide = |ty| !is_float(ty) && element(ty).bytes() == 8;
    node.op == Op::Cast && node.ty == Type::Idx && is_wide(node.args[0].ty)
}

fn is_subnormal(node: &Expr) -> bool {
    is_float(node.ty) && matches!(node.op, Op::Constant(bits) if values::is_subnormal(element(node.ty), bits))
}

fn stored_stages(case: &Case) -> impl Iterator<Item = usize> {
    flattened(&case.schedule).into_iter().filter_map(|each| match (each.method, &each.args[..]) {
        ("compute_root" | "compute_at", [Arg::Source(Source::Stage(id)), ..]) => Some(*id),
        _ => None,
    })
}

/// Whether every read of some stored stage is on one side of a `select`.
fn has_stage_to_skip(case: &Case) -> bool {
    let nodes = case.live_nodes();
    stored_stages(case).any(|id| {
        let is_read = |node: &&Expr| matches!(node.op, Op::Read(Source::Stage(read), _) if read == id);
        let count = nodes.iter().copied().filter(is_read).count();
        let mut sides = nodes.iter().filter(|node| node.op == Op::Select).flat_map(|node| &node.args[1..]);
        count > 0 && sides.any(|side| side.nodes().into_iter().filter(is_read).count() == count)
    })
}

fn has_stored_float_coordinate(case: &Case) -> bool {
    let stored = stored_stages(case);
    let behind = case.stages_behind_coordinates();
    let mut exprs = stored.filter(|id| behind.contains(id)).flat_map(|id| case.stages[id].exprs());
    exprs.any(|expr| expr.nodes().iter().any(|node| is_float(node.ty) && matches!(node.op, Op::Apply(_))))
}

fn has_checked_coordinate(case: &Case) -> bool {
    let behind = case.stages_behind_coordinates().into_iter().flat_map(|id| case.stages[id].exprs());
    behind.chain(case.coordinates()).flat_map(Expr::nodes).any(|node| matches!(node.op, Op::Require(_)))
}

fn has_large_tiles(case: &Case) -> bool {
    let mut args = flattened(&case.schedule).into_iter().flat_map(|directive| &directive.args);
    args.any(|arg| matches!(arg, Arg::Sizes(sizes) if sizes[0] >= 64))
}

fn vectorizes_scan(case: &Case) -> bool {
    flattened(&case.schedule).into_iter().any(|directive| match (directive.method, &directive.args[..]) {
        ("vectorize", [Arg::Loop(Loop::Of(definition, 0)), ..]) if definition.index > 0 => (case.stages)
            .get(definition.stage)
            .is_some_and(|stage| is_scan(&stage.updates[definition.index - 1], definition.stage)),
        _ => false,
    })
}

fn schedules_inline_reduction(case: &Case) -> bool {
    let mut args = flattened(&case.schedule).into_iter().flat_map(|directive| &directive.args);
    args.any(|arg| matches!(arg, Arg::Loop(Loop::OfReduction(..))))
}
