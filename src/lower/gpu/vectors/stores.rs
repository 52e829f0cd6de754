//! Moves a vectorized loop's stores after its arithmetic, so that unrolling leaves them side by side.
//!
//! ```text
//! vectorized l: a[x + l] = f(l); b[x + l] = g(l)        vectorized l: p[l] = f(l); q[l] = g(l)
//!                                                       vectorized l: a[x + l] = p[l]
//!                                                       vectorized l: b[x + l] = q[l]
//! ```

use std::slice;

use super::facts::Facts;
use crate::ir::{Block, Exprs, Loop, Memory, Set, Stmt, StoreMode, Type, visit};
use crate::lower::gpu::accesses;
use crate::lower::loops::unroll_block;

/// Appends the loop, and then one for each run of stores that nothing later in the body depends on. Lanes are independent, so
/// none misses what another stores.
pub fn with_stores_last(exprs: &mut Exprs, facts: &Facts, lanes: &mut Loop, out: &mut Block) {
    unroll_block(exprs, &mut lanes.body, true);
    let mut inner = Set::default();
    visit(&lanes.body, &mut |stmt| inner.extend(stmt.bound_var()));
    let (lane, mut needed, mut late) = (exprs.var(lanes.var), Set::default(), Vec::new());
    for stmt in lanes.body.iter_mut().rev() {
        if let Stmt::Store { buffer, index, value, mode: StoreMode::Assign } = *stmt
            && facts.lanes(buffer, exprs.scalar(value)) > 1
            && !needed.contains(&buffer)
            && !exprs.reads_memory(index)
            && !exprs.vars_in(&[index]).iter().any(|var| inner.contains(var))
        {
            let (held, element) = (exprs.new_var("", Type::PTR), exprs.scalar(value));
            out.push(Stmt::Allocate { buffer: held, element, count: lanes.end, memory: Memory::Register });
            *stmt = Stmt::store(held, lane, value);
            late.push(Stmt::store(buffer, index, exprs.load(element, held, lane)));
        }
        needed.extend(accesses(exprs, slice::from_ref(stmt)).into_keys());
    }
    out.push(Stmt::For(lanes.clone()));
    late.reverse();
    // The channels of an interleaved pixel lie between those of two lanes.
    let runs = late.chunk_by(|a, b| match (a, b) {
        (&Stmt::Store { buffer, index, .. }, &Stmt::Store { buffer: other, index: next, .. }) => {
            let gap = exprs.sub(next, index);
            buffer == other && exprs.as_idx(gap) == Some(1)
        }
        _ => false,
    });
    out.extend(runs.map(|stores| Stmt::For(Loop { body: stores.to_vec(), ..*lanes })));
}
