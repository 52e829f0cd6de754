//! Passes that put work on a GPU. What they leave in host code is ordinary calls of the runtime.

mod checks;
mod constants;
mod copies;
mod exported;
mod fit;
mod iterations;
mod lanes;
mod offload;
mod offsets;
mod owned;
mod ownership;
mod prints;
mod round_trips;
mod scans;
mod shared;
mod storage;
mod threads;
mod uniform;
mod vectors;

pub use checks::report_failed_checks;
pub use constants::constant_params;
pub use copies::{declare_descriptor, inject_copies};
pub use exported::check_all_on_gpu;
pub use lanes::exchange_between_lanes;
pub use offload::offload;
pub use owned::keep_owned_stages_in_registers;
pub use round_trips::updates_left_on_cpu;
pub use scans::forward_stores;
pub use shared::{most_shared_bytes, pack_shared_memory};
pub use storage::fit_kernels;
pub use threads::fuse_threads;
pub use vectors::widen_accesses;

use indexmap::IndexMap;

use crate::ir::{
    Block, ExprId, Exprs, Linear, Loop, LoopKind, Map, Module, Op, Scalar, Set, Stmt, StoreMode, VarId, contains,
    roots_in, visit, visit_mut,
};

/// The most threads that a block can have on any device.
pub const MAX_THREADS: u32 = 1024;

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

/// Replaces each kernel by what `each` appends to its second argument.
fn replace_kernels(block: &mut Block, each: &mut impl FnMut(Stmt, &mut Block)) {
    for mut stmt in std::mem::take(block) {
        if is_kernel(&stmt) {
            each(stmt, block);
        } else {
            stmt.blocks_mut().into_iter().for_each(|inner| replace_kernels(inner, each));
            block.push(stmt);
        }
    }
}

/// Calls `each` on what a block runs, in every kernel.
fn for_each_kernel(module: &mut Module, each: impl FnMut(&mut Exprs, &mut Block)) {
    for_each_block_body(&mut module.exprs, &mut module.functions[0].body, each);
}

fn for_each_block_body(exprs: &mut Exprs, host: &mut Block, mut each: impl FnMut(&mut Exprs, &mut Block)) {
    visit_mut(host, &mut |stmt| {
        if is_kernel(stmt)
            && let Stmt::For(Loop { body, .. }) = stmt
            && !contains(body, &is_kernel)
        {
            each(exprs, body);
        }
    });
}

pub fn is_scan(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Store { mode: StoreMode::Scan(..), .. })
}

pub fn thread_axis(stmt: &Stmt) -> Option<(usize, &Loop)> {
    let Stmt::For(each) = stmt else { return None };
    Some((each.kind.thread_axis()?, each))
}

fn thread_count(each: &Loop) -> u32 {
    each.threads.expect("it is a loop over threads")
}

/// The most threads that any loop in `body` needs along each axis.
fn block_size(body: &[Stmt]) -> [u32; 3] {
    let mut sizes = [1; 3];
    visit(body, &mut |stmt| {
        if let Some((axis, each)) = thread_axis(stmt) {
            sizes[axis] = sizes[axis].max(thread_count(each));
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

/// A float as an integer, and anything else as it is.
fn bits_of(exprs: &mut Exprs, value: ExprId) -> ExprId {
    let ty = exprs.scalar(value);
    if ty.is_float() { exprs.bitcast(ty.unsigned(), value) } else { value }
}

/// The bits of a scalar as one `u32` or two, the low ones first.
fn to_words(exprs: &mut Exprs, value: ExprId) -> Vec<ExprId> {
    let bits = bits_of(exprs, value);
    let mut words = vec![exprs.cast(Scalar::U32, bits)];
    if exprs.scalar(value).bits() == 64 {
        let bits = exprs.cast(Scalar::U64, bits);
        let high = exprs.shr(bits, 32);
        words.push(exprs.cast(Scalar::U32, high));
    }
    words
}

/// Undoes `to_words`, given each word in turn.
fn from_words(exprs: &mut Exprs, ty: Scalar, mut next: impl FnMut(&mut Exprs) -> ExprId) -> ExprId {
    let mut whole = next(exprs);
    if ty.bits() == 64 {
        let [low, high] = [whole, next(exprs)].map(|half| exprs.cast(Scalar::U64, half));
        let high = exprs.binary(Op::Shl, high, 32);
        whole = exprs.or(high, low);
    }
    if !ty.is_float() {
        return exprs.cast(ty, whole);
    }
    let bits = exprs.cast(ty.unsigned(), whole);
    exprs.bitcast(ty, bits)
}

/// `index`, with the sums that its variables stand for, as far as a bounded search finds them.
fn expand_bindings(exprs: &Exprs, values: &Map<VarId, ExprId>, index: ExprId) -> Linear {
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

/// Points loads and stores at the buffer and index that `moved` gives for theirs, where it gives any.
fn move_accesses(
    exprs: &mut Exprs,
    block: &mut Block,
    moved: impl Fn(&mut Exprs, VarId, ExprId) -> Option<(VarId, ExprId)>,
) {
    let mut done = Map::default();
    visit_mut(block, &mut |stmt| {
        for root in stmt.exprs_mut() {
            *root = exprs.transform(*root, &mut done, Exprs::reads_memory, |exprs, id, args| {
                let buffer = exprs.as_var(args[0]).filter(|_| exprs.op(id) == Op::Load);
                match buffer.and_then(|buffer| moved(exprs, buffer, args[1])) {
                    Some((buffer, index)) => exprs.load(exprs.ty(id), buffer, index),
                    None => exprs.rebuild(id, args),
                }
            });
        }
        if let Stmt::Store { buffer, index, .. } = stmt
            && let Some(place) = moved(exprs, *buffer, *index)
        {
            (*buffer, *index) = place;
        }
    });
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
