//! Writes `schedule()`: one call of Halide's for each directive.

use super::expression::Body;
use super::{function, names};
use crate::ir::{
    Diagnosed, DimensionDirective, Directive, Level, LoopDirective, LoopId, LoopKind, Placement, Program, Signature,
    StageId, Step,
};

const DOC: &str = "Applies tintype's schedule. The default tail is the fastest, but needs outputs as large as a split.";

pub fn schedule(program: &Program, signature: &Signature, stages: &[StageId], steps: &[Step]) -> Diagnosed<String> {
    let mut body = Body::new(program);
    for (index, &argument) in signature.arguments.iter().enumerate() {
        let name = body.bind_argument(argument);
        body.line(format!("{name} = algorithm.arguments[{index}]"));
    }
    for &stage in stages {
        body.line(format!("{0} = algorithm.stages[\"{0}\"]", names::stage(program, stage)));
    }
    for step in steps {
        let subject = subject(program, &step.directive);
        // A schedule may also speak of stages that only another pipeline of the graph uses.
        if subject.is_some_and(|stage| stages.binary_search(&stage).is_err()) {
            continue;
        }
        match subject.zip(method_call(&mut body, program, step)) {
            Some((stage, call)) => body.line(format!("{}.{call}", names::stage(program, stage))),
            None => body.refuse(step.location, &format!("`{}`", step.method)),
        }
    }
    Ok(function("schedule(algorithm, tail=hl.TailStrategy.Auto)", DOC, &body.finish()?))
}

fn owner(program: &Program, id: LoopId) -> StageId {
    program.loop_name(id).definition.stage
}

/// The stage that a directive changes, among the kinds that can be exported.
fn subject(program: &Program, directive: &Directive) -> Option<StageId> {
    match directive {
        Directive::Place(stage, ..) => Some(*stage),
        Directive::Loops(change) => change.loops().first().map(|&id| owner(program, id)),
        Directive::Dimension(id, _) => Some(owner(program, *id)),
        _ => None,
    }
}

fn method_call(body: &mut Body<'_>, program: &Program, step: &Step) -> Option<String> {
    // Halide knows a variable by its name alone.
    let var = |id: LoopId| format!("hl.Var(\"{}\")", names::variable(program, id));
    let vars = |ids: &[LoopId]| ids.iter().map(|&id| var(id)).collect::<Vec<_>>().join(", ");
    Some(match step.directive {
        Directive::Loops(LoopDirective::Split { whole, outer, inner, factor }) => {
            format!("split({}, {factor}, tail)", vars(&[whole, outer, inner]))
        }
        Directive::Loops(LoopDirective::Fuse { inner, outer, fused }) => {
            format!("fuse({})", vars(&[inner, outer, fused]))
        }
        Directive::Loops(LoopDirective::Reorder(ref loops)) => format!("reorder({})", vars(loops)),
        Directive::Loops(LoopDirective::Mark(id, kind)) => {
            // Halide gives out the axes of a grid or a block by nesting, innermost first.
            let method = match kind {
                LoopKind::Serial => "serial",
                LoopKind::Parallel => "parallel",
                LoopKind::Unrolled => "unroll",
                LoopKind::Vector => "vectorize",
                LoopKind::GpuBlocks(_) => "gpu_blocks",
                LoopKind::GpuThreads(_) => "gpu_threads",
            };
            format!("{method}({})", var(id))
        }
        Directive::Place(_, Placement::Compute, Level::Root) => "compute_root()".into(),
        Directive::Place(_, Placement::Compute, Level::Inside(level)) => {
            format!("compute_at({}, {})", names::stage(program, owner(program, level)), var(level))
        }
        Directive::Dimension(dimension, DimensionDirective::Bound { min, extent }) => {
            let [min, extent] = [min, extent].map(|value| body.value(value, step.location));
            format!("bound({}, {min}, {extent})", var(dimension))
        }
        _ => return None,
    })
}
