//! Passes that put work on a GPU. What they leave in host code is ordinary calls of the runtime.

mod copies;
mod offload;
mod threads;

pub use copies::inject_copies;
pub use offload::offload;
pub use threads::fuse_threads;

use indexmap::IndexMap;

use crate::ir::{Exprs, LoopKind, Map, Scalar, Stmt, VarId, roots_in, visit};

/// Which `tin_buffer` describes each pointer whose memory may be on a device.
#[derive(Default)]
pub struct Buffers {
    descriptors: Map<VarId, VarId>,
}

impl Buffers {
    pub fn add_argument(&mut self, buffer: VarId, descriptor: VarId) {
        self.descriptors.insert(buffer, descriptor);
    }
}

fn is_kernel(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::For(each) if matches!(each.kind, LoopKind::GpuBlocks(_)))
}

#[derive(Clone, Copy)]
struct Access {
    element: Scalar,
    read: bool,
    written: bool,
}

/// How `block` uses each buffer that it does not allocate.
fn accesses(exprs: &Exprs, block: &[Stmt]) -> IndexMap<VarId, Access> {
    let mut found: IndexMap<VarId, Access> = IndexMap::new();
    let untouched = |element| Access { element, read: false, written: false };
    for read in exprs.reads_in(&roots_in(block)) {
        if let (crate::ir::Op::Load | crate::ir::Op::Gather | crate::ir::Op::LoadClamped, Some(buffer)) =
            (exprs.op(read), exprs.as_var(exprs[read].args[0]))
        {
            found.entry(buffer).or_insert(untouched(exprs.scalar(read))).read = true;
        }
    }
    let mut local = crate::ir::Set::default();
    visit(block, &mut |stmt| match *stmt {
        Stmt::Store { buffer, value, .. } => {
            found.entry(buffer).or_insert(untouched(exprs.scalar(value))).written = true
        }
        Stmt::Allocate { buffer, .. } => _ = local.insert(buffer),
        _ => {}
    });
    found.retain(|buffer, _| !local.contains(buffer));
    found
}
