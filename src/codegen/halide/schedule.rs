//! Writes `schedule()`: one call of Halide's for each directive.

use super::expression::Body;
use super::{function, names};
use crate::ir::{Diagnosed, Directive, Level, LoopId, LoopKind, Program, Signature, StageId, Step};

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
        // A schedule may also speak of stages that only another pipeline of the graph uses.
        let Some(stage) = subject(program, &step.directive).filter(|stage| stages.binary_search(stage).is_ok()) else {
            continue;
        };
        let call = method_call(&mut body, program, step);
        body.line(format!("{}.{call}", names::stage(program, stage)));
    }
    Ok(function("schedule(algorithm, tail=hl.TailStrategy.Auto)", DOC, &body.finish()?))
}

/// The stage that a directive changes.
fn subject(program: &Program, directive: &Directive) -> Option<StageId> {
    let owner = |&id: &LoopId| program.loop_name(id).stage;
    match directive {
        Directive::ComputeAt(stage, _) => Some(*stage),
        Directive::Reorder(loops) => loops.first().map(owner),
        Directive::Split { whole: id, .. }
        | Directive::Fuse { inner: id, .. }
        | Directive::Mark(id, _)
        | Directive::Bound { dimension: id, .. } => Some(owner(id)),
    }
}

fn method_call(body: &mut Body<'_>, program: &Program, step: &Step) -> String {
    // Halide knows a variable by its name alone.
    let var = |id: LoopId| format!("hl.Var(\"{}\")", names::variable(program, id));
    let vars = |ids: &[LoopId]| ids.iter().map(|&id| var(id)).collect::<Vec<_>>().join(", ");
    match step.directive {
        Directive::Split { whole, outer, inner, factor } => {
            format!("split({}, {factor}, tail)", vars(&[whole, outer, inner]))
        }
        Directive::Fuse { inner, outer, fused } => format!("fuse({})", vars(&[inner, outer, fused])),
        Directive::Reorder(ref loops) => format!("reorder({})", vars(loops)),
        Directive::Mark(id, kind) => {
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
        Directive::ComputeAt(_, Level::Root) => "compute_root()".into(),
        Directive::ComputeAt(_, Level::Inside(level)) => {
            format!("compute_at({}, {})", names::stage(program, program.loop_name(level).stage), var(level))
        }
        Directive::Bound { dimension, min, extent } => {
            let [min, extent] = [min, extent].map(|value| body.value(value, step.location));
            format!("bound({}, {min}, {extent})", var(dimension))
        }
    }
}
