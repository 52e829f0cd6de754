//! Shortens a loop to the iterations that its guard lets through.
//!
//! A test in each iteration costs little, but nothing is hoisted from under it. In a slanted tile that is all the
//! arithmetic for a row's addresses and edges.
//!
//! ```text
//! for y in 0..32: if t <= y: ..        for y in max(t, 0)..32: ..
//! ```

use super::solve::{Limit, solve, worst_margin};
use crate::ir::{Exprs, Intervals, Loop, LoopKind, Partitioning, Stmt, push_guarded};

/// For a loop that lies in no vector and no kernel.
pub fn trim(exprs: &mut Exprs, each: &mut Loop) {
    let [Stmt::If { condition, then, otherwise }] = &mut each.body[..] else { return };
    if each.kind != LoopKind::Serial || each.partitioning != Partitioning::Auto || !otherwise.is_empty() {
        return;
    }
    let (mut left, mut exact) = (Vec::new(), Intervals::new(exprs, []));
    for test in exprs.conjuncts(*condition) {
        match worst_margin(exprs, test, &mut exact).and_then(|margin| solve(exprs, margin, each.var)) {
            Some(Limit::AtLeast(least)) => each.begin = exprs.max(each.begin, least),
            Some(Limit::AtMost(most)) => {
                let after = exprs.add(most, 1);
                each.end = exprs.min(each.end, after);
            }
            None => left.push(test),
        }
    }
    let (condition, body) = (exprs.all(left), std::mem::take(then));
    each.body.clear();
    push_guarded(exprs, &mut each.body, condition, body);
}
