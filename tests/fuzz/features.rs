//! What a case may have besides its directives, as the report counts it.

use tintype::Type;

use crate::case::{Arg, Case, Definition, Directive, Loop, StageKind, Update, flattened};
use crate::combiners;
use crate::draw::Theme;
use crate::draw::totals::is_scan;
use crate::expr::{Expr, ITERATION, Op, Source, element, is_float};
use crate::harness::values;

pub struct Feature {
    pub name: &'static str,
    pub is_in: fn(&Case) -> bool,
    pub is_on_gpus: bool,
    /// That of the cases in which to look for it.
    pub theme: Option<Theme>,
}

const fn feature(name: &'static str, is_on_gpus: bool, is_in: fn(&Case) -> bool) -> Feature {
    Feature { name, is_in, is_on_gpus, theme: None }
}

const fn themed(theme: Theme, name: &'static str, is_on_gpus: bool, is_in: fn(&Case) -> bool) -> Feature {
    Feature { theme: Some(theme), ..feature(name, is_on_gpus, is_in) }
}

/// Those with floats are not on every GPU. The report counts on `fast_math` being the first.
pub const FEATURES: [Feature; 42] = [
    feature("fast_math", false, |case| case.has_fast_math),
    feature("float coordinates", false, |case| case.has_fast_math && has_stored_float_coordinate(case)),
    feature("scaled coordinates", false, |case| case.coordinates().into_iter().flat_map(Expr::nodes).any(is_scaled)),
    feature("fast_ functions", false, |case| {
        has(case, |node| matches!(node.op, Op::Apply(text) if text.contains("fast_")))
    }),
    feature("stages to skip", true, has_stage_to_skip),
    feature("require", true, |case| has(case, |node| matches!(node.op, Op::Require(_)))),
    feature("checked coordinates", true, has_checked_coordinate),
    feature("print", true, |case| has(case, |node| matches!(node.op, Op::Print(_)))),
    feature("huge indices", true, |case| has(case, |node| node.as_idx().is_some_and(|value| value >= 1 << 30))),
    feature("64 bits to Idx", true, |case| has(case, is_wide_cast)),
    feature("known casts", true, |case| has(case, |node| node.op == Op::Known && !is_float(node.ty))),
    feature("known angles", false, |case| has(case, |node| node.op == Op::Known && is_float(node.ty))),
    feature("subnormals", false, |case| has(case, is_subnormal)),
    feature("inline loops", true, schedules_inline_reduction),
    themed(Theme::Scans, "vector scans", false, vectorizes_scan),
    feature("small stacks", true, |case| case.caller.has_small_stack),
    feature("large tiles", false, |case| case.caller.has_small_stack && has_large_tiles(case)),
    feature("float modes", true, |case| case.caller.float_mode.is_some()),
    feature("device failures", false, |case| case.is_simulated),
    themed(Theme::Dependences, "dependences", true, |case| {
        updates(case).any(|(id, update)| reads_elsewhere(id.stage, update))
    }),
    themed(Theme::Dependences, "moved dependences", true, |case| {
        updates(case).any(|(id, update)| reads_elsewhere(id.stage, update) && moves_domain(case, id, update))
    }),
    themed(Theme::Recursion, "recursion", true, |case| stages(case, |kind| kind == StageKind::Recursive).count() > 0),
    themed(Theme::Recursion, "moved recursion", true, |case| {
        let mut recursive = stages(case, |kind| kind == StageKind::Recursive);
        recursive.any(|stage| moves(case, |name| matches!(name, Loop::Of(it, _) if it.stage == stage)))
    }),
    themed(Theme::Recursion, "placed recursion", false, |case| {
        stored_stages(case).any(|id| case.stages.get(id).is_some_and(|stage| stage.kind == StageKind::Recursive))
    }),
    themed(Theme::Steps, "repeat", true, |case| {
        stages(case, |kind| matches!(kind, StageKind::Repeated(it) if !it.may_settle)).count() > 0
    }),
    themed(Theme::Steps, "until stable", true, |case| {
        stages(case, |kind| matches!(kind, StageKind::Repeated(it) if it.may_settle)).count() > 0
    }),
    themed(Theme::Steps, "moved steps", false, |case| {
        let mut steps = stages(case, |kind| kind == StageKind::Steps);
        steps.any(|stage| moves(case, |name| name == Loop::Of(Definition { stage, index: 1 }, 0)))
    }),
    themed(Theme::Steps, "slanted tiles", false, has_slanted_tiles),
    themed(Theme::Steps, "stages in steps", true, |case| {
        stored_stages(case).any(|id| case.repetitions_around(id).any(|it| it > id + 1))
    }),
    themed(Theme::Iteration, "iterate", true, |case| has(case, |node| matches!(node.op, Op::Reduce(ITERATION, _)))),
    themed(Theme::Combiners, "combiners", true, |case| {
        updates(case).any(|(_, update)| is_combiner(update.method))
            || has(case, |node| matches!(node.op, Op::Reduce(method, _) if is_combiner(method)))
    }),
    themed(Theme::Combiners, "moved combiners", true, |case| {
        updates(case).any(|(id, update)| is_combiner(update.method) && moves_domain(case, id, update))
    }),
    themed(Theme::Combiners, "moved inline folds", true, |case| {
        let is_fold = |method: &str| is_combiner(method) || method.starts_with("arg");
        moves(case, |name| matches!(name, Loop::OfReduction(it, 0) if is_fold(it.method)))
    }),
    themed(Theme::Scans, "combiner scans", true, |case| updates(case).any(|(_, update)| !update.earlier.is_empty())),
    themed(Theme::Vocabulary, "extended stages", true, |case| {
        stages(case, |kind| matches!(kind, StageKind::Boundary(_))).any(|id| case.stages[id].domain.is_some())
    }),
    themed(Theme::Vocabulary, "7 or 8 dimensions", true, |case| {
        stages(case, |_| true).any(|id| case.stages[id].rank > 6)
    }),
    themed(Theme::Vocabulary, "scalar calls", true, |case| has(case, |node| matches!(node.op, Op::Call(_)))),
    themed(Theme::Vocabulary, "side by side", true, |case| has(case, is_seam)),
    themed(Theme::Vocabulary, "extern tiles", false, |case| {
        let mut externs = stages(case, |kind| kind == StageKind::Extern);
        externs.any(|stage| moves(case, |name| matches!(name, Loop::Of(it, _) if it.stage == stage)))
    }),
    feature("unwritten tuples", false, |case| {
        stages(case, |kind| kind == StageKind::Unwritten).any(|id| case.stages[id].types.len() > 1)
    }),
    themed(Theme::Vocabulary, "memos", false, |case| {
        flattened(&case.schedule).iter().any(|each| each.method == "memoize")
    }),
    themed(Theme::Scans, "merged updates", false, merges_definitions),
];

fn has(case: &Case, test: fn(&Expr) -> bool) -> bool {
    case.live_nodes().into_iter().any(test)
}

fn stages(case: &Case, test: fn(StageKind) -> bool) -> impl Iterator<Item = usize> {
    case.live_stages().into_iter().filter(move |&id| test(case.stages[id].kind))
}

fn updates(case: &Case) -> impl Iterator<Item = (Definition, &Update)> {
    let of_stage = |stage: usize| (1..).map(move |index| Definition { stage, index }).zip(&case.stages[stage].updates);
    case.live_stages().into_iter().flat_map(of_stage)
}

fn is_combiner(method: &str) -> bool {
    method == "saturating_add" || combiners::find(method).is_some()
}

/// Whether an update reads its own stage at another point than it writes.
fn reads_elsewhere(stage: usize, update: &Update) -> bool {
    let mut nodes = update.exprs().flat_map(Expr::nodes);
    nodes.any(|node| node.op.source() == Some(Source::Stage(stage)) && node.args != update.point)
}

/// Whether the schedule changes the order of a loop that passes `test`, or runs it at once, or does so to one made from it.
fn moves(case: &Case, test: impl Fn(Loop) -> bool) -> bool {
    let mut made = Vec::new();
    flattened(&case.schedule).into_iter().any(|directive: &Directive| {
        let is_named = directive.loops().any(|name| test(name) || made.contains(&name));
        made.extend(directive.made.iter().filter(|_| is_named).map(|&id| Loop::Made(id)));
        let methods = ["reorder", "tile", "skew", "vectorize", "parallel", "rfactor", "gpu_blocks", "gpu_threads"];
        is_named && methods.contains(&directive.method)
    })
}

/// Whether the steps of a skew go straight between the parts of its waves.
fn has_slanted_tiles(case: &Case) -> bool {
    flattened(&case.schedule).windows(3).any(|three| {
        three.iter().map(|each| each.method).eq(["skew", "split", "reorder"])
            && three[2].loops().eq([three[1].made[1], three[0].made[1]].map(Loop::Made))
    })
}

fn moves_domain(case: &Case, id: Definition, update: &Update) -> bool {
    let rank = update.domain.as_ref().map_or(0, |domain| domain.spans().len());
    moves(case, |name| matches!(name, Loop::Of(definition, at) if definition == id && at < rank))
}

fn is_seam(node: &Expr) -> bool {
    let is_input = |side: &Expr| matches!(side.op, Op::Read(Source::Input(_), _));
    node.op == Op::Select && is_input(&node.args[1]) && node.args[0].args.first().is_some_and(|at| at.ty == Type::Idx)
}

fn merges_definitions(case: &Case) -> bool {
    flattened(&case.schedule).into_iter().any(|directive| {
        let loops: Vec<Loop> = directive.loops().collect();
        directive.method == "compute_with"
            && matches!(loops[..], [Loop::Of(a, _), Loop::Of(b, _)] if a.stage == b.stage)
    })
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
