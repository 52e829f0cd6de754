//! Warns of an update that was left on the CPU amid kernels.
//!
//! Each update has loops of its own, and it is easy to give GPU loops to a stage and forget those. The answer is
//! right, but the call then waits for the GPU and copies whole buffers to the host, which can take far longer than the work.

use crate::ir::{DefinitionId, Diagnostic, Set, Source, StageId};
use crate::lower::variants::Variant;

pub fn updates_left_on_cpu(Variant { program, plan, .. }: &Variant) -> Vec<Diagnostic> {
    if !plan.has_kernels() {
        return Vec::new();
    }
    let readers = |stage: StageId| plan.readers(Source::Stage(stage, 0));
    let has_kernel = |&stage: &StageId| program.definitions_of(stage).any(|id| plan.runs_on_gpu(id));
    let fed_by_kernels: Set<DefinitionId> = plan.order.iter().copied().filter(has_kernel).flat_map(readers).collect();
    let is_amid_kernels = |&id: &DefinitionId| {
        let feeds_a_kernel = || readers(id.stage).any(|reader| plan.runs_on_gpu(reader));
        !plan.runs_on_gpu(id) && (has_kernel(&id.stage) || (fed_by_kernels.contains(&id) && feeds_a_kernel()))
    };
    let warn = |id: DefinitionId| {
        let cause = format!(
            "{} runs on the CPU amid kernels, so each call waits for the GPU and copies buffers to the host",
            program.describe(id)
        );
        let remedy =
            "give the update's own loops `gpu_tile`, with `atomic` if threads would collide, or `gpu_single_thread`";
        Some(Diagnostic::new(program.update_at(id)?.location, cause, remedy))
    };
    plan.order
        .iter()
        .flat_map(|&stage| program.definitions_of(stage))
        .filter(is_amid_kernels)
        .filter_map(warn)
        .collect()
}
