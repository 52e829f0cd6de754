//! What the loops and the effects of a definition need when it runs in a GPU kernel.

use super::Builder;
use crate::ir::{DefinitionId, ExprId, Location, Loop, LoopKind};
use crate::lower::plan::Site;

const MAX_THREADS: i128 = 1024;

impl Builder<'_> {
    /// For any loop, before its body is built.
    pub(super) fn check_threads(&mut self, site: Site, end: ExprId) {
        let (axis, most) = (self.plan.axis(site), self.exprs.upper_bound(end).max(1));
        if axis.kind.thread_axis().is_some() && most > MAX_THREADS {
            let (name, owner) = (&axis.name, self.program.describe(site.definition));
            let cause = format!(
                "loop `{name}` of {owner} is over GPU threads, but may have more than {MAX_THREADS} iterations"
            );
            self.refuse(axis.location, cause, "split it, and make threads of the inner part");
        }
    }

    /// A loop of a definition that runs on the GPU.
    pub(super) fn in_kernel(&mut self, site: Site, each: Loop) -> Loop {
        // `check_threads` has refused any more.
        let threads = each.kind.thread_axis().map(|_| self.exprs.upper_bound(each.end).clamp(1, MAX_THREADS) as u32);
        // A thread's vectors would load what their own lanes have yet to store.
        let is_scan = self.plan.axis(site).is_ordered && self.plan.nest(site.definition).vectorized_scan().is_some();
        let kind = if each.kind == LoopKind::Vector && is_scan { LoopKind::Unrolled } else { each.kind };
        Loop { threads, kind, ..each }
    }

    /// For a `print` in a definition that runs on the GPU. Says whether it can run.
    pub(super) fn check_kernel_print(&mut self, id: DefinitionId, location: Location) -> bool {
        let cause = format!("this `print` would run in the GPU kernel of {}", self.program.describe(id));
        self.refuse(location, cause, "remove it, or compute its stage on the CPU");
        false
    }
}
