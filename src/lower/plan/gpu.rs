//! Checks that the GPU loops of a schedule form kernels.

use super::{Axis, Plan};
use crate::ir::{Diagnostic, LoopKind, Program, Signature, StageId, Target};

pub(super) fn check(program: &Program, signature: &Signature, plan: &Plan, target: &Target) -> Vec<Diagnostic> {
    let first =
        plan.order.iter().find_map(|&id| Some((id, plan.stage(id).nest.loops().find(|axis| axis.kind.is_gpu())?)));
    match (first, target.has_gpu()) {
        (None, false) => Vec::new(),
        (None, true) => {
            let cause =
                format!("target `{target}` has a GPU, but the schedule of `{}` puts nothing on it", signature.name);
            vec![Diagnostic::new(
                signature.location,
                cause,
                "use `gpu_tile` or `gpu_blocks`, or a target without a GPU",
            )]
        }
        (Some((id, axis)), false) => {
            let cause = format!("stage `{}` has GPU loops, but target `{target}` has no GPU", program.stage(id).name);
            vec![Diagnostic::new(axis.location, cause, "compile for a target such as `host-vulkan`")]
        }
        (Some(_), true) => plan.order.iter().filter_map(|&id| check_stage(program, plan, id).err()).collect(),
    }
}

fn is_blocks(axis: &Axis) -> bool {
    matches!(axis.kind, LoopKind::GpuBlocks(_))
}

fn is_threads(axis: &Axis) -> bool {
    matches!(axis.kind, LoopKind::GpuThreads(_))
}

fn check_stage(program: &Program, plan: &Plan, id: StageId) -> Result<(), Diagnostic> {
    let (name, stage) = (&program.stage(id).name, plan.stage(id));
    let around = |test: fn(&Axis) -> bool| plan.loops_around(id).any(test);
    if let Some(site) = stage.site
        && around(is_blocks)
        && plan.stage(site.stage).nest.loops().skip(site.depth + 1).any(is_blocks)
    {
        let cause = format!("stage `{name}` is computed between two loops over GPU blocks");
        return Err(Diagnostic::new(stage.placed_at, cause, "compute it at the innermost of them, `blocks[0]`"));
    }
    let loops: Vec<&Axis> = stage.nest.loops().collect();
    for (depth, axis) in loops.iter().enumerate() {
        let within = |test: fn(&Axis) -> bool| around(test) || loops[..depth].iter().any(|axis| test(axis));
        let (problem, remedy) = match axis.kind {
            LoopKind::GpuBlocks(_) if around(is_blocks) => {
                ("is over GPU blocks, inside another kernel", "use only `gpu_threads` here")
            }
            LoopKind::GpuBlocks(_) if within(|axis| axis.kind == LoopKind::Parallel) => {
                ("is over GPU blocks, inside a parallel loop", "make the outer loop serial")
            }
            LoopKind::GpuBlocks(_) if within(is_blocks) && !is_blocks(loops[depth - 1]) => {
                ("is over GPU blocks, but not next to the other such loops", "`reorder` them together")
            }
            LoopKind::GpuThreads(_) if !within(is_blocks) => (
                "is over GPU threads, outside any `gpu_blocks`",
                "use `gpu_tile`, or compute the stage at a consumer's block loop",
            ),
            LoopKind::GpuThreads(_) if around(is_threads) => (
                "is over GPU threads, but the stage is computed by a single thread",
                "compute the stage at the block loop",
            ),
            LoopKind::Parallel if within(is_blocks) => ("is parallel, inside a GPU kernel", "use `gpu_threads`"),
            _ => continue,
        };
        return Err(Diagnostic::new(axis.location, format!("loop `{}` of `{name}` {problem}", axis.name), remedy));
    }
    Ok(())
}
