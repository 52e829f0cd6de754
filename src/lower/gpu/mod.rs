//! Passes that put work on a GPU. What they leave in host code is ordinary calls of the runtime.

mod checks;
mod constants;
mod copies;
mod exported;
mod interior;
mod lanes;
mod offload;
mod owned;
mod scans;
mod shared;
mod threads;
mod uniform;
mod vectors;

pub use checks::report_failed_checks;
pub use constants::constant_params;
pub use copies::inject_copies;
pub use exported::check_all_on_gpu;
pub use lanes::exchange_between_lanes;
pub use offload::offload;
pub use owned::keep_owned_stages_in_registers;
pub use scans::forward_stores;
pub use shared::pack_shared_memory;
pub use threads::fuse_threads;
pub use vectors::widen_accesses;

use std::ops::Range;

use indexmap::IndexMap;

use crate::ir::{
    Block, ExprId, Exprs, Linear, Loop, LoopKind, Map, Module, Op, Scalar, Set, Stmt, VarId, contains, roots_in, visit,
    visit_mut,
};

/// Which `tin_buffer` describes each pointer whose memory may be on a device.
#[derive(Default)]
pub struct Buffers {
    descriptors: Map<VarId, VarId>,
    kept: Set<VarId>,
}

impl Buffers {
    pub fn add_argument(&mut self, buffer: VarId, descriptor: VarId) {
        self.descriptors.insert(buffer, descriptor);
    }

    /// Marks an output that starts from what the caller put in it.
    pub fn keep_contents(&mut self, buffer: VarId) {
        self.kept.insert(buffer);
    }
}

fn is_kernel(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::For(each) if matches!(each.kind, LoopKind::GpuBlocks(_)))
}

/// Calls `each` on what a block runs, in every kernel.
fn for_each_kernel(module: &mut Module, mut each: impl FnMut(&mut Exprs, &mut Block)) {
    visit_mut(&mut module.functions[0].body, &mut |stmt| {
        if is_kernel(stmt)
            && let Stmt::For(Loop { body, .. }) = stmt
            && !contains(body, &is_kernel)
        {
            each(&mut module.exprs, body);
        }
    });
}

fn thread_axis(stmt: &Stmt) -> Option<(usize, &Loop)> {
    let Stmt::For(each) = stmt else { return None };
    Some((each.kind.thread_axis()?, each))
}

/// The most threads that any loop in `body` needs along each axis.
fn block_size(exprs: &Exprs, body: &[Stmt]) -> [i64; 3] {
    let mut sizes = [1; 3];
    visit(body, &mut |stmt| {
        if let Some((axis, each)) = thread_axis(stmt) {
            sizes[axis] = sizes[axis].max(exprs[each.var].range.ints().1 as i64 + 1);
        }
    });
    sizes
}

fn counters_of_lanes(block: &[Stmt]) -> Vec<VarId> {
    let mut counters = Vec::new();
    visit(block, &mut |stmt| {
        if let Stmt::For(Loop { var, kind: LoopKind::GpuLanes, .. }) = *stmt {
            counters.push(var);
        }
    });
    counters
}

/// Whether no element of a buffer belongs to two threads, or to two slots of one. A slot is the first thread's
/// element, and for each axis a pitch and a number of threads.
fn has_one_owner_each(slots: impl Iterator<Item = (i64, [(i64, i64); 3])>) -> bool {
    let mut elements =
        slots.flat_map(|(first, [x, y, z])| spread(spread(spread([first], x.0, 0..x.1), y.0, 0..y.1), z.0, 0..z.1));
    let mut seen = Set::default();
    elements.all(|element| seen.insert(element))
}

fn spread(starts: impl IntoIterator<Item = i64>, pitch: i64, steps: Range<i64>) -> impl Iterator<Item = i64> {
    starts
        .into_iter()
        .flat_map(move |start| steps.clone().map(move |step| start.wrapping_add(step.wrapping_mul(pitch))))
}

/// `index`, with the sums that its variables stand for, as far as a bounded search finds them.
fn spelled_out(exprs: &Exprs, values: &Map<VarId, ExprId>, index: ExprId) -> Linear {
    const MOST_LEVELS: usize = 64;
    let (mut index, value) = (exprs.linear(index), |atom| values.get(&exprs.as_var(atom)?).copied());
    for _ in 0..MOST_LEVELS {
        let bound = index.take_terms(|atom, _| value(atom).is_some()).terms;
        if bound.is_empty() {
            break;
        }
        for (atom, factor) in bound {
            index.add(exprs, value(atom).expect("it was taken for its value"), factor);
        }
    }
    index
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
    let roots = roots_in(block);
    let pointers = exprs.postorder(&roots, |id| exprs.scalar(id) == Scalar::Ptr);
    for id in exprs.reads_in(&roots).into_iter().chain(pointers) {
        let (element, written) = match exprs.op(id) {
            Op::Address { element, written } => (element, written),
            op if op.is_load() => (exprs.scalar(id), false),
            _ => continue,
        };
        if let Some(buffer) = exprs.as_var(exprs[id].args[0]) {
            let access = found.entry(buffer).or_insert(untouched(element));
            *(if written { &mut access.written } else { &mut access.read }) = true;
        }
    }
    let mut local = Set::default();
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
