//! Which memory a stage is stored in, and whether it fits there.

use super::Builder;
use crate::ir::loops::Axis;
use crate::ir::{ExprId, LoopKind, Memory, Scalar, StageId, Storage};

/// How many bytes a schedule may put on the stack for one stage.
pub const MAX_STACK_BYTES: i64 = 256 << 10;

impl Builder<'_> {
    pub(super) fn memory_for(&self, id: StageId) -> Memory {
        let stage = self.plan.stage(id);
        let within =
            |test: fn(LoopKind) -> bool| self.plan.loops_from(stage.allocation_site).any(|axis| test(axis.kind));
        match stage.storage.map(|asked| asked.value) {
            Some(Storage::Heap) => Memory::Heap,
            Some(Storage::Stack) => Memory::Stack,
            Some(Storage::Register) => Memory::Register,
            None if within(|kind| kind.thread_axis().is_some()) => Memory::Stack,
            None if within(LoopKind::is_gpu) => Memory::Shared,
            None => Memory::Any,
        }
    }

    /// Whether each of several threads computes all of the stage for itself.
    fn lies_between_threads(&self, id: StageId) -> bool {
        let is_threads = |axis: &Axis| axis.kind.thread_axis().is_some();
        let site = self.plan.stage(id).allocation_site;
        self.plan.loops_from(site).any(is_threads)
            && site.is_some_and(|site| self.plan.nest(site.definition).loops().skip(site.depth + 1).any(is_threads))
    }

    pub(super) fn check_size(&mut self, id: StageId, memory: Memory, element: Scalar, count: ExprId) {
        let bytes = self.exprs.as_idx(count).map(|count| count.saturating_mul(element.bytes().into()));
        let (name, stage) = (&self.program.stage(id).name, self.plan.stage(id));
        let is_for_launch = memory == Memory::Heap || (bytes.is_none() && stage.storage.is_none());
        match stage.storage {
            _ if is_for_launch && self.lies_between_threads(id) => {
                let cause =
                    format!("stage `{name}` needs device memory, but is stored between two loops over GPU threads");
                self.refuse(
                    stage.placed_at,
                    cause,
                    "compute it at the innermost of them, `threads[0]`, or at the block",
                );
            }
            _ if memory.may_be_heap() => {}
            Some(asked) if bytes.is_none_or(|bytes| bytes > MAX_STACK_BYTES) => {
                let (storage, most) = (asked.value, MAX_STACK_BYTES >> 10);
                let cause = format!(
                    "stage `{name}` cannot be stored in {storage:?}: its size has no small constant bound (at most {most} KiB)"
                );
                self.refuse(asked.location, cause, "store it within a smaller tile, or `bound` its other dimensions");
            }
            // The automatic scheduler has reckoned with a constant size.
            None if bytes.is_none() && self.is_automatic(stage.placed_at) => {
                let cause = format!(
                    "stage `{name}` is computed inside a GPU kernel, but its size there has no small constant bound"
                );
                let remedy = "compute it within a smaller tile, `bound` its other dimensions, `require` a range of the parameters that size it, or use `compute_root`";
                self.refuse(stage.placed_at, cause, remedy);
            }
            _ => {}
        }
    }
}
