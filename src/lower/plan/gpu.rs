//! Checks that the GPU loops of a schedule form kernels.

use super::{Axis, Plan};
use crate::ir::{DefinitionId, Diagnostic, LoopKind, Program, Signature, StageId, Storage, Target};

/// A GPU is never left idle in silence, and never used unasked.
pub fn check_target<'a>(
    program: &Program,
    signature: &Signature,
    mut plans: impl Iterator<Item = &'a Plan>,
    target: &Target,
) -> Result<(), Diagnostic> {
    match (plans.find_map(first_gpu_loop), target.has_gpu()) {
        (None, true) => {
            let cause =
                format!("target `{target}` has a GPU, but the schedule of `{}` puts nothing on it", signature.name);
            Err(Diagnostic::new(signature.location, cause, "use `gpu_tile` or `gpu_blocks`, or a target without a GPU"))
        }
        (Some((id, axis)), false) => {
            let cause = format!("stage `{}` has GPU loops, but target `{target}` has no GPU", program.stage(id).name);
            Err(Diagnostic::new(axis.location, cause, "compile for a target such as `host-vulkan`"))
        }
        _ => Ok(()),
    }
}

fn first_gpu_loop(plan: &Plan) -> Option<(StageId, &Axis)> {
    let loops_of = |id: StageId| plan.stage(id).nests.iter().flat_map(|nest| nest.loops());
    plan.order.iter().find_map(|&id| Some((id, loops_of(id).find(|axis| axis.kind.is_gpu())?)))
}

pub(super) fn check(program: &Program, plan: &Plan) -> Vec<Diagnostic> {
    let check = |&id: &StageId| {
        check_stage(program, plan, id)?;
        program.definitions_of(id).try_for_each(|definition| check_loops(program, plan, definition))
    };
    plan.order.iter().map(check).filter_map(Result::err).collect()
}

fn is_blocks(axis: &Axis) -> bool {
    matches!(axis.kind, LoopKind::GpuBlocks(_))
}

fn is_threads(axis: &Axis) -> bool {
    axis.kind.thread_axis().is_some()
}

fn check_stage(program: &Program, plan: &Plan, id: StageId) -> Result<(), Diagnostic> {
    let (name, stage) = (&program.stage(id).name, plan.stage(id));
    let around = |test: fn(&Axis) -> bool| plan.loops_from(stage.site).any(test);
    if let Some(site) = stage.site
        && around(is_blocks)
        && plan.nest(site.definition).loops().skip(site.depth + 1).any(is_blocks)
    {
        let cause = format!("stage `{name}` is computed between two loops over GPU blocks");
        return Err(Diagnostic::new(stage.placed_at, cause, "compute it at the innermost of them, `blocks[0]`"));
    }
    if around(is_blocks) && stage.nests[0].is_extern {
        let cause = format!("extern stage `{name}` is computed inside a GPU kernel");
        return Err(Diagnostic::new(stage.placed_at, cause, "compute it outside the loops over blocks"));
    }
    match stage.storage {
        Some(storage)
            if plan.is_used_on_gpu(crate::ir::Source::Stage(id, 0))
                && storage.value != Storage::Heap
                && !around(is_threads) =>
        {
            let cause = format!("stage `{name}` cannot be stored in {:?}: GPU threads share it", storage.value);
            let remedy = "remove the `store_in`; a block's stage gets registers wherever it can";
            Err(Diagnostic::new(storage.location, cause, remedy))
        }
        _ => Ok(()),
    }
}

fn check_loops(program: &Program, plan: &Plan, id: DefinitionId) -> Result<(), Diagnostic> {
    let around = |test: fn(&Axis) -> bool| plan.loops_from(plan.stage(id.stage).site).any(test);
    let loops: Vec<&Axis> = plan.nest(id).loops().collect();
    for (depth, axis) in loops.iter().enumerate() {
        let within = |test: fn(&Axis) -> bool| around(test) || loops[..depth].iter().any(|axis| test(axis));
        let mut location = axis.location;
        let (problem, remedy) = match axis.kind {
            LoopKind::GpuBlocks(_) if around(is_blocks) => {
                ("is over GPU blocks, inside another kernel", "use only `gpu_threads` here")
            }
            LoopKind::GpuBlocks(_) if within(is_blocks) && !is_blocks(loops[depth - 1]) => {
                ("is over GPU blocks, but not next to the other such loops", "`reorder` them together")
            }
            _ if is_threads(axis) && !within(is_blocks) => (
                "is over GPU threads, outside any `gpu_blocks`",
                "use `gpu_tile`, or compute the stage at a consumer's block loop",
            ),
            _ if is_threads(axis) && around(is_threads) => (
                "is over GPU threads, but the stage is computed by a single thread",
                "compute the stage at the block loop",
            ),
            LoopKind::Parallel if within(is_blocks) => ("is parallel, inside a GPU kernel", "use `gpu_threads`"),
            _ if let Some(asked) = axis.partitioning.filter(|_| axis.kind.is_gpu() || within(is_blocks)) => {
                location = asked.location;
                ("has a directive about partitioning, inside a GPU kernel", "remove that directive")
            }
            _ => continue,
        };
        let cause = format!("loop `{}` of {} {problem}", axis.name, program.describe(id));
        return Err(Diagnostic::new(location, cause, remedy));
    }
    Ok(())
}
