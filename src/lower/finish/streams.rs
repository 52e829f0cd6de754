//! Keeps the streamed stores that the back end has, and completes them before another thread can read them.
//!
//! A streamed (non-temporal) store bypasses the caches, and is not ordered with other stores, so the end of a task does
//! not publish it. A fence does, but is too slow for an inner loop. Another thread can take over only at a call or a
//! return, so one fence goes before the first of those after any streamed store. A store that is too narrow to stream
//! becomes a plain one. So does one of less than a cache line that takes turns with stores to other places: a CPU that
//! writes out half-filled lines can be several times slower than with no streaming at all.
//!
//! ```text
//! for x: out[16 * x; 16] stream= ..          for x: out[16 * x; 16] stream= ..
//! for x: out[x] stream= ..                   fence
//! return 0                                   for x: out[x] = ..; return 0
//! ```

use crate::ir::{Block, Capabilities, ExprId, Exprs, Module, Stmt, StoreMode, VarId, contains};

const CACHE_LINE_BYTES: u32 = 64;

pub fn fence_streams(module: &mut Module, capabilities: &Capabilities) {
    for function in &mut module.functions {
        keep_useful_streams(&module.exprs, &mut function.body, capabilities.streamed_bytes.unwrap_or(u32::MAX));
        insert_fences(&mut function.body);
    }
}

fn keep_useful_streams(exprs: &Exprs, block: &mut Block, least_bytes: u32) {
    let streamed = |stmt: &Stmt| match *stmt {
        Stmt::Store { buffer, index, value, mode: StoreMode::Stream } => Some((buffer, index, exprs.ty(value).lanes)),
        _ => None,
    };
    let stores: Vec<(VarId, ExprId, u16)> = block.iter().filter_map(streamed).collect();
    let is_one_run = stores.windows(2).all(|pair| {
        let distance = exprs.difference(pair[1].1, pair[0].1);
        pair[0].0 == pair[1].0 && distance.terms.is_empty() && distance.constant == i64::from(pair[0].2)
    });
    let least = if is_one_run { least_bytes } else { least_bytes.max(CACHE_LINE_BYTES) };
    for stmt in block {
        match stmt {
            Stmt::Store { value, mode: mode @ StoreMode::Stream, .. } if exprs.ty(*value).bytes() < least => {
                *mode = StoreMode::Assign
            }
            _ => stmt.blocks_mut().into_iter().for_each(|inner| keep_useful_streams(exprs, inner, least_bytes)),
        }
    }
}

/// Other threads come in only by a call, or once the function has returned.
fn insert_fences(block: &mut Block) {
    let mut is_pending = false;
    for mut stmt in std::mem::take(block) {
        let alone = std::slice::from_ref(&stmt);
        let streams = contains(alone, &|stmt| matches!(stmt, Stmt::Store { mode: StoreMode::Stream, .. }));
        let leaves = contains(alone, &|stmt| matches!(stmt, Stmt::Call { .. } | Stmt::Return(_)));
        if leaves {
            block.extend(std::mem::take(&mut is_pending).then_some(Stmt::Fence));
            stmt.blocks_mut().into_iter().filter(|_| streams).for_each(insert_fences);
        }
        is_pending |= streams && !leaves;
        block.push(stmt);
    }
    block.extend(is_pending.then_some(Stmt::Fence));
}
