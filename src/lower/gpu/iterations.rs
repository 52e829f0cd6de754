//! Bounds the iterations that a thread's loops make together, for a driver that has a limit on them.
//!
//! Mesa's software driver ends loops early, and in silence. A shader can notice that, but only a wait for the device
//! brings the news. With a bound that the host works out, only launches that could reach the limit need to wait.
//!
//! ```text
//! for i in 0..n: for j in 0..3: ..        min(LIMIT, (clamp(n, 0, LIMIT) + 1) * 5)
//! ```

use crate::ir::{ExprId, Exprs, ITERATION_LIMIT, Op, Scalar, Set, Stmt, VarId, recurse, visit};

/// A division of 64 bits may be a loop over them, and an atomic update a loop that other threads prolong.
const HIDDEN_ITERATIONS: i64 = 256;

/// In terms of the variables outside `body`, but for `counters`. `None` if it cannot reach the limit.
pub fn iteration_bound(exprs: &mut Exprs, body: &[Stmt], mut counters: Set<VarId>) -> Option<ExprId> {
    visit(body, &mut |stmt| counters.extend(stmt.bound_var()));
    let bound = of_block(exprs, body, &counters);
    (exprs.range(bound).ints().1 >= ITERATION_LIMIT.into()).then_some(bound)
}

fn of_block(exprs: &mut Exprs, block: &[Stmt], inner: &Set<VarId>) -> ExprId {
    let own: Vec<ExprId> = block.iter().flat_map(Stmt::exprs).copied().collect();
    let divisions = exprs.reachable(&own).into_iter().filter(|&id| is_long_division(exprs, id)).count();
    let atomics = block.iter().filter(|stmt| matches!(stmt, Stmt::Store { mode, .. } if mode.is_atomic())).count();
    let mut total = exprs.idx((divisions + atomics) as i64 * HIDDEN_ITERATIONS);
    for stmt in block {
        for nested in stmt.blocks() {
            let mut count = recurse(|| of_block(exprs, nested, inner));
            if let Stmt::For(each) = stmt {
                let [begin, end] = [each.begin, each.end].map(|id| exprs.cast(Scalar::Idx, id));
                let mut extent = exprs.sub(end, begin);
                if exprs.reads_memory(extent) || exprs.vars_in(&[extent]).iter().any(|var| inner.contains(var)) {
                    extent = exprs.idx(exprs.upper_bound(extent).clamp(0, ITERATION_LIMIT.into()) as i64);
                }
                // The test that ends a loop counts too.
                let extent = exprs.clamp(extent, 0, ITERATION_LIMIT);
                let [passes, in_each] = [extent, count].map(|id| exprs.add(id, 1));
                count = exprs.mul(passes, in_each);
            }
            total = exprs.add(total, count);
        }
    }
    exprs.min(total, ITERATION_LIMIT)
}

fn is_long_division(exprs: &Exprs, id: ExprId) -> bool {
    matches!(exprs.op(id), Op::Div | Op::Mod)
        && exprs.scalar(id).is_integer()
        && exprs.scalar(id).bits() == 64
        && exprs.as_int(exprs[id].args[1]).is_none_or(|divisor| divisor.count_ones() != 1)
}
