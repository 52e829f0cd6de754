//! Places each stage, and checks that its place encloses every use of it.

use indexmap::IndexSet;

use super::{Plan, Requests, Site, StagePlan};
use crate::ir::{Diagnosed, Diagnostic, Level, LoopKind, Map, Program, Signature, Source, StageId, unless_mistaken};

/// Passes and back ends recurse over nested loops.
const MAX_DEPTH: usize = 100;

pub(super) fn place(
    program: &Program,
    signature: &Signature,
    order: &[StageId],
    mut requests: Map<StageId, Requests>,
) -> Diagnosed<Plan> {
    let mut plan = Plan { order: Vec::new(), stages: Map::default() };
    let mut mistakes = Vec::new();
    // For each stage, those that read it once inlining is done.
    let mut consumers: Map<StageId, IndexSet<StageId>> = Map::default();
    for &id in order.iter().rev() {
        let Requests { nest, level, bounds, first_step } = requests.remove(&id).expect("each stage comes once");
        let (name, is_output) = (&program.stage(id).name, signature.outputs.contains(&id));
        let mut readers = consumers.remove(&id).unwrap_or_default();
        if is_output || first_step.is_some() {
            let site = match (level, first_step) {
                (Some((Level::Inside(_), step)), _) if is_output => {
                    let cause = format!("stage `{name}` is an output, so all of it must be computed");
                    Err(Diagnostic::new(step.location, cause, "remove this `compute_at`"))
                }
                (Some((Level::Inside(at), step)), _) => site_for(program, &plan, id, &readers, at, step).map(Some),
                (None, Some(step)) if !is_output => {
                    let cause =
                        format!("`{}` is applied to stage `{name}`, which is inlined and has no loops", step.method);
                    Err(Diagnostic::new(step.location, cause, "place it with `compute_root` or `compute_at`"))
                }
                _ => Ok(None),
            };
            let site = site.unwrap_or_else(|mistake| {
                mistakes.push(mistake);
                None
            });
            let placed_at = level.map_or(program.stage(id).location, |(_, step)| step.location);
            plan.stages.insert(id, StagePlan { nest, site, placed_at, bounds });
            plan.order.push(id);
            if let Some(mistake) = check_nesting(program, &plan, id) {
                return Err([mistakes, vec![mistake]].concat());
            }
            readers = IndexSet::from([id]);
        }
        let producers: IndexSet<Source> = program.sources_of(id).collect();
        for source in producers {
            if let Source::Stage(producer, _) = source {
                consumers.entry(producer).or_default().extend(&readers);
            }
        }
    }
    plan.order.reverse();
    unless_mistaken(plan, mistakes)
}

fn site_for(
    program: &Program,
    plan: &Plan,
    id: StageId,
    readers: &IndexSet<StageId>,
    at: crate::ir::LoopId,
    step: &crate::ir::Step,
) -> Result<Site, Diagnostic> {
    let host = program.loop_name(at).stage;
    let (name, host_name) = (&program.stage(id).name, &program.stage(host).name);
    let refuse = |reason: String, remedy: String| {
        let cause = format!("stage `{name}` cannot be computed at {}: {reason}", program.describe_loop(at));
        Err(Diagnostic::new(step.location, cause, remedy))
    };
    let better = || match enclosing_all(plan, readers) {
        Some(site) => {
            let axis = plan.stage(site.stage).nest.loops().nth(site.depth).expect("a site is a loop");
            format!(
                "compute it at loop `{}` of `{}`, at a loop around that, or at the root",
                axis.name,
                program.stage(site.stage).name
            )
        }
        None => "use `compute_root`, since no loop encloses all its uses".into(),
    };
    // Consumers are placed first, so a host that is not placed yet is no consumer, or is inlined.
    if plan.is_inlined(host) {
        let reason = match program.producers_of(host).contains(&id) {
            true => format!("`{host_name}` is inlined and has no loops"),
            false => format!("`{host_name}` does not use it"),
        };
        return refuse(reason, better());
    }
    let site = Site { stage: host, depth: plan.stage(host).nest.depth_of(program, at, step)? };
    match readers.iter().find(|&&reader| !is_inside(plan, reader, site)) {
        Some(&reader) => refuse(format!("`{}` uses it outside that loop", program.stage(reader).name), better()),
        None => Ok(site),
    }
}

/// The sites around the place where a stage's values are worked out, innermost first.
fn sites_of_body(plan: &Plan, stage: StageId) -> impl Iterator<Item = Site> {
    let innermost = plan.stage(stage).nest.order.len().checked_sub(1).map(|depth| Site { stage, depth });
    innermost.into_iter().chain(plan.sites_around(stage))
}

fn is_inside(plan: &Plan, stage: StageId, site: Site) -> bool {
    sites_of_body(plan, stage).any(|around| around.stage == site.stage && around.depth >= site.depth)
}

/// The innermost site that encloses all of `stages` and can hold another.
fn enclosing_all(plan: &Plan, stages: &IndexSet<StageId>) -> Option<Site> {
    let candidates = sites_of_body(plan, *stages.first()?).flat_map(|site| {
        let loops = plan.stage(site.stage).nest.loops().take(site.depth + 1);
        let usable = loops.take_while(|axis| axis.kind != LoopKind::Vector).count();
        (0..usable).rev().map(move |depth| Site { depth, ..site })
    });
    candidates.into_iter().find(|&site| stages.iter().all(|&stage| is_inside(plan, stage, site)))
}

fn check_nesting(program: &Program, plan: &Plan, id: StageId) -> Option<Diagnostic> {
    let (name, stage) = (&program.stage(id).name, plan.stage(id));
    if plan.loops_around(id).count() + stage.nest.order.len() > MAX_DEPTH {
        let cause = format!("stage `{name}` lies more than {MAX_DEPTH} loops deep");
        return Some(Diagnostic::new(stage.placed_at, cause, "compute it, or a stage around it, further out"));
    }
    if let Some(lanes) = plan.loops_around(id).find(|axis| axis.kind == LoopKind::Vector) {
        let cause = format!("stage `{name}` is computed inside the vectorized loop `{}`", lanes.name);
        return Some(Diagnostic::new(
            stage.placed_at,
            cause,
            "compute it at the loop over vectors, and vectorize it too",
        ));
    }
    let mut within_lanes = stage.nest.loops().skip_while(|axis| axis.kind != LoopKind::Vector);
    let axis = within_lanes.find(|axis| axis.kind.is_concurrent())?;
    let cause = format!(
        "loop `{}` of `{name}` is {}, but lies inside a vectorized loop",
        axis.name,
        super::loops::describe(axis.kind)
    );
    Some(Diagnostic::new(axis.location, cause, "`reorder` it outside"))
}
