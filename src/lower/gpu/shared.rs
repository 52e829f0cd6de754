//! Packs a kernel's shared memory, so that a stage takes the place of those that are no longer needed.
//!
//! Shared memory is small, and the more a block takes, the fewer blocks run at once; yet a kernel cannot free any. So
//! each allocation gets a live range, from its statement to its last use, and those of one element type are placed in
//! one pool by first fit.
//!
//! Needs each stage's own thread loops. Fusing the threads then puts a barrier between any two stages, which is all
//! that the reuse needs.
//!
//! ```text
//! shared a[40]; a = ..                  shared pool[76]; pool[..] = ..
//! shared b[36]; b = a                   pool[40 + ..] = pool[..]
//! shared c[32]; c = b                   pool[..] = pool[40 + ..]
//! ```

use std::cell::LazyCell;
use std::ops::Range;

use indexmap::IndexMap;

use super::move_accesses;
use crate::ir::{
    Block, Exprs, MAX_ACCESS_BYTES, Map, Memory, Module, Scalar, Stmt, VarId, last_uses, shared_bytes_in, visit_mut,
};

pub fn pack_shared_memory(module: &mut Module) {
    let exprs = &mut module.exprs;
    visit_mut(&mut module.functions[0].body, &mut |stmt| {
        stmt.blocks_mut().into_iter().for_each(|block| pack(exprs, block))
    });
}

struct Array {
    buffer: VarId,
    count: i64,
    /// The positions of the statements that use it.
    life: Range<usize>,
}

fn pack(exprs: &mut Exprs, block: &mut Block) {
    for stmt in &mut *block {
        if let Stmt::Allocate { element, count, memory: Memory::Shared, .. } = stmt {
            // Then each can start where the last one ends, and be aligned for vectors.
            let lanes = i64::from(MAX_ACCESS_BYTES / element.bytes());
            let vectors = exprs.div_ceil(*count, lanes);
            *count = exprs.mul(vectors, lanes);
        }
    }
    let mut places: Map<VarId, (VarId, i64)> = Map::default();
    let mut pools = Block::new();
    for (element, arrays) in arrays_in(exprs, block) {
        let offsets = first_fit(&arrays);
        let size = arrays.iter().zip(&offsets).map(|(array, offset)| offset + array.count).max().unwrap_or(0);
        if size < arrays.iter().map(|array| array.count).sum() {
            let buffer = exprs.new_var("pool", Scalar::Ptr);
            if arrays.iter().any(|array| exprs[array.buffer].is_common) {
                exprs.set_common(buffer);
            }
            pools.push(Stmt::Allocate { buffer, element, count: exprs.idx(size), memory: Memory::Shared });
            places.extend(arrays.iter().zip(offsets).map(|(array, offset)| (array.buffer, (buffer, offset))));
        }
    }
    if pools.is_empty() {
        return;
    }
    block.retain(|stmt| !matches!(stmt, Stmt::Allocate { buffer, .. } if places.contains_key(buffer)));
    block.splice(0..0, pools);
    move_accesses(exprs, block, |exprs, buffer, index| {
        places.get(&buffer).map(|&(pool, offset)| (pool, exprs.add(index, offset)))
    });
}

/// The block's own shared allocations, by element type.
fn arrays_in(exprs: &Exprs, block: &[Stmt]) -> IndexMap<Scalar, Vec<Array>> {
    let last_uses = LazyCell::new(|| last_uses(exprs, block));
    let mut by_type: IndexMap<Scalar, Vec<Array>> = IndexMap::new();
    for (position, stmt) in block.iter().enumerate() {
        if let Stmt::Allocate { buffer, element, count, memory: Memory::Shared } = *stmt {
            let count = exprs.as_idx(count).expect("the count is a constant");
            let life = position..last_uses.get(&buffer).map_or(position, |last| last + 1);
            by_type.entry(element).or_default().push(Array { buffer, count, life });
        }
    }
    by_type
}

/// For each array, in order, the lowest offset that is free for all of its life.
fn first_fit(arrays: &[Array]) -> Vec<i64> {
    let mut live: Vec<(Range<i64>, usize)> = Vec::new();
    let place = |array: &Array| {
        live.retain(|&(_, end)| end > array.life.start);
        live.sort_by_key(|(taken, _)| taken.start);
        let skip = |offset: i64, (taken, _): &(Range<i64>, _)| {
            if offset + array.count > taken.start { taken.end } else { offset }
        };
        let offset = live.iter().fold(0, skip);
        live.push((offset..offset + array.count, array.life.end));
        offset
    };
    arrays.iter().map(place).collect()
}

/// Of any kernel, before stages have moved to registers or taken each other's places.
pub fn most_shared_bytes(module: &mut Module) -> u32 {
    let mut most = 0;
    super::for_each_kernel(module, |exprs, body| most = most.max(shared_bytes_in(exprs, body)));
    most
}
