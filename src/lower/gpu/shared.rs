//! Packs a kernel's shared memory, so that a stage takes the place of those that are no longer needed.
//!
//! Needs each stage's own thread loops. Leaves one allocation for each element type in a block of statements.
//! Fusing the threads then puts a barrier between any two stages, which is all that the reuse needs.
//!
//! ```text
//! shared a[40]; a = ..                  shared pool[76]; pool[..] = ..
//! shared b[36]; b = a                   pool[40 + ..] = pool[..]
//! shared c[32]; c = b                   pool[..] = pool[40 + ..]
//! ```

use std::cell::LazyCell;
use std::ops::Range;

use indexmap::IndexMap;

use crate::ir::{Block, Exprs, MAX_ACCESS_BYTES, Map, Memory, Module, Op, Scalar, Stmt, VarId, last_uses, visit_mut};

pub fn pack_shared_memory(module: &mut Module) {
    let exprs = &mut module.exprs;
    visit_mut(&mut module.functions[0].body, &mut |stmt| {
        stmt.blocks_mut().into_iter().for_each(|block| pack(exprs, block))
    });
}

struct Tenant {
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
    for (element, tenants) in tenants(exprs, block) {
        let offsets = first_fit(&tenants);
        let size = tenants.iter().zip(&offsets).map(|(tenant, offset)| offset + tenant.count).max().unwrap_or(0);
        if size < tenants.iter().map(|tenant| tenant.count).sum() {
            let buffer = exprs.new_var("pool", Scalar::Ptr);
            pools.push(Stmt::Allocate { buffer, element, count: exprs.idx(size), memory: Memory::Shared });
            places.extend(tenants.iter().zip(offsets).map(|(tenant, offset)| (tenant.buffer, (buffer, offset))));
        }
    }
    if pools.is_empty() {
        return;
    }
    block.retain(|stmt| !matches!(stmt, Stmt::Allocate { buffer, .. } if places.contains_key(buffer)));
    block.splice(0..0, pools);
    let mut done = Map::default();
    visit_mut(block, &mut |stmt| {
        for root in stmt.exprs_mut() {
            *root = exprs.transform(*root, &mut done, Exprs::reads_memory, |exprs, id, args| {
                match exprs.as_var(args[0]).and_then(|buffer| places.get(&buffer)).filter(|_| exprs.op(id) == Op::Load)
                {
                    Some(&(pool, offset)) => {
                        let index = exprs.add(args[1], offset);
                        exprs.load(exprs.ty(id), pool, index)
                    }
                    None => exprs.rebuild(id, args),
                }
            });
        }
        if let Stmt::Store { buffer, index, .. } = stmt
            && let Some(&(pool, offset)) = places.get(buffer)
        {
            (*buffer, *index) = (pool, exprs.add(*index, offset));
        }
    });
}

/// The block's own shared allocations, by element type.
fn tenants(exprs: &Exprs, block: &[Stmt]) -> IndexMap<Scalar, Vec<Tenant>> {
    let last_uses = LazyCell::new(|| last_uses(exprs, block));
    let mut by_type: IndexMap<Scalar, Vec<Tenant>> = IndexMap::new();
    for (position, stmt) in block.iter().enumerate() {
        if let Stmt::Allocate { buffer, element, count, memory: Memory::Shared } = *stmt {
            let count = exprs.as_idx(count).expect("the count is a constant");
            let life = position..last_uses.get(&buffer).map_or(position, |last| last + 1);
            by_type.entry(element).or_default().push(Tenant { buffer, count, life });
        }
    }
    by_type
}

/// For each tenant in turn, the lowest offset that is free for all of its life.
fn first_fit(tenants: &[Tenant]) -> Vec<i64> {
    let mut live: Vec<(Range<i64>, usize)> = Vec::new();
    let place = |tenant: &Tenant| {
        live.retain(|&(_, end)| end > tenant.life.start);
        live.sort_by_key(|(taken, _)| taken.start);
        let skip = |offset: i64, (taken, _): &(Range<i64>, _)| {
            if offset + tenant.count > taken.start { taken.end } else { offset }
        };
        let offset = live.iter().fold(0, skip);
        live.push((offset..offset + tenant.count, tenant.life.end));
        offset
    };
    tenants.iter().map(place).collect()
}
