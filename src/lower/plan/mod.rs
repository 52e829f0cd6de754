//! Checks a schedule, and works out from its directives each stage's loops and place.

mod gpu;
mod levels;
mod loops;

pub use loops::{Axis, AxisId, Nest, Transform};

use super::algorithm::{self, Scope};
use crate::ir::{
    Diagnosed, Diagnostic, Directive, ExprId, Level, Location, LoopId, Map, Program, Signature, StageId, Step, Target,
    unless_mistaken,
};

/// The body of one loop of a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub stage: StageId,
    /// The loop's place in the nest, from the outside.
    pub depth: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Bound {
    pub min: ExprId,
    pub extent: ExprId,
    pub location: Location,
}

/// A stage that is computed into a buffer.
#[derive(Debug)]
pub struct StagePlan {
    pub nest: Nest,
    /// `None` for the root.
    pub site: Option<Site>,
    /// Where the schedule placed it.
    pub placed_at: Location,
    pub bounds: Vec<Option<Bound>>,
}

#[derive(Debug)]
pub struct Plan {
    /// The stages that are not inlined, producers first.
    pub order: Vec<StageId>,
    stages: Map<StageId, StagePlan>,
}

impl Plan {
    pub fn stage(&self, id: StageId) -> &StagePlan {
        &self.stages[&id]
    }

    pub fn is_inlined(&self, id: StageId) -> bool {
        !self.stages.contains_key(&id)
    }

    /// The sites that enclose a stage, innermost first: one in each stage that it is computed within.
    pub fn sites_around(&self, id: StageId) -> impl Iterator<Item = Site> {
        std::iter::successors(self.stage(id).site, |site| self.stage(site.stage).site)
    }

    /// The loops that enclose a stage.
    pub fn loops_around(&self, id: StageId) -> impl Iterator<Item = &Axis> {
        self.sites_around(id).flat_map(|site| self.stage(site.stage).nest.loops().take(site.depth + 1))
    }

    pub fn runs_on_gpu(&self, id: StageId) -> bool {
        self.loops_around(id).chain(self.stage(id).nest.loops()).any(|axis| axis.kind.is_gpu())
    }
}

/// What the directives say of one stage.
struct Requests<'a> {
    nest: Nest,
    level: Option<(Level, &'a Step)>,
    bounds: Vec<Option<Bound>>,
    first_step: Option<&'a Step>,
}

pub fn plan(program: &Program, signature: &Signature, steps: &[Step], target: &Target) -> Diagnosed<Plan> {
    let (order, mut mistakes) = algorithm::examine(program, signature);
    let mut requests: Map<StageId, Requests> = Map::default();
    for &id in &order {
        let bounds = vec![None; program.stage(id).coords.len()];
        requests.insert(id, Requests { nest: Nest::new(program, id), level: None, bounds, first_step: None });
    }
    let scope = Scope::new(program, signature);
    let mut spoilt = Vec::new();
    for step in steps {
        let Some(stage) = subject(program, &step.directive) else { continue };
        // After one mistake about a stage, its other directives would only echo it.
        if spoilt.contains(&stage) {
            continue;
        }
        let outcome = match requests.get_mut(&stage) {
            Some(requests) => record(program, &scope, requests, step),
            None => {
                let (name, pipeline) = (&program.stage(stage).name, &signature.name);
                let cause =
                    format!("`{}` is applied to stage `{name}`, which pipeline `{pipeline}` does not use", step.method);
                Err(Diagnostic::new(step.location, cause, "remove the directive"))
            }
        };
        if let Err(mistake) = outcome {
            mistakes.push(mistake);
            spoilt.push(stage);
        }
    }
    if !spoilt.is_empty() {
        return unless_mistaken((), mistakes).map(|()| unreachable!("there is a mistake"));
    }
    let plan = levels::place(program, signature, &order, requests).map_err(|more| [mistakes.clone(), more].concat())?;
    mistakes.extend(gpu::check(program, signature, &plan, target));
    unless_mistaken(plan, mistakes)
}

/// The stage that a directive is about.
fn subject(program: &Program, directive: &Directive) -> Option<StageId> {
    let owner = |id: LoopId| program.loop_name(id).stage;
    match *directive {
        Directive::Split { whole: id, .. }
        | Directive::Fuse { inner: id, .. }
        | Directive::Mark(id, _)
        | Directive::Bound { dimension: id, .. } => Some(owner(id)),
        Directive::Reorder(ref loops) => loops.first().copied().map(owner),
        Directive::ComputeAt(stage, _) => Some(stage),
    }
}

fn record<'a>(program: &Program, scope: &Scope, requests: &mut Requests<'a>, step: &'a Step) -> Result<(), Diagnostic> {
    requests.first_step.get_or_insert(step);
    let refuse = |cause: String, remedy: &str| Err(Diagnostic::new(step.location, cause, remedy));
    match step.directive {
        Directive::ComputeAt(stage, level) => match requests.level.replace((level, step)) {
            Some((earlier, first)) if earlier != level => {
                let cause = format!("stage `{}` was already placed, at {}", program.stage(stage).name, first.location);
                refuse(cause, "keep one `compute_at` or `compute_root`")
            }
            _ => Ok(()),
        },
        Directive::Bound { dimension, min, extent } => {
            let name = program.describe_loop(dimension);
            let stage = program.stage(program.loop_name(dimension).stage);
            let Some(d) = stage.loops.iter().position(|&id| id == dimension) else {
                return refuse(
                    format!("{name} is not one of the stage's dimensions"),
                    "give `bound` a loop from `loops`",
                );
            };
            if [min, extent].iter().any(|&id| program.exprs.reads_memory(id)) {
                return refuse(
                    format!("the bound of {name} reads a buffer or a stage"),
                    "use constants, parameters and inputs' sizes",
                );
            }
            if requests.bounds[d].replace(Bound { min, extent, location: step.location }).is_some() {
                return refuse(format!("{name} already has a bound"), "keep one");
            }
            scope.check(&format!("the bound of {name}"), step.location, &[min, extent], &[]).map_or(Ok(()), Err)
        }
        _ => requests.nest.apply(program, step),
    }
}
