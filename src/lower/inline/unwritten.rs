//! Finds the points of an unwritten stage that need no zero, because an update sets them before any read.
//!
//! A stage with no first definition starts from zeros, and clearing it can cost as much as the scan that fills it. An
//! update that assigns unconditionally, at coordinates that are each fixed or one variable plus an offset, fills a box.
//! If it reads its own stage only at earlier steps, no zero in that box is ever seen. The zeros are then stored only
//! outside those boxes.
//!
//! ```text
//! f(x, 0) = ..                                f(x, y) = 0 only where y < 0 or y >= n
//! f(x, r) = .. f(x, r - 1) .., r in 1..n
//! ```

use super::Definition;
use crate::ir::{ExprId, Exprs, Interval, Op, StageId, VarId};

/// The condition on `coords` under which a point may be read before it is written.
pub fn needs_zero(exprs: &mut Exprs, stage: StageId, coords: &[VarId], updates: &[Definition]) -> ExprId {
    let mut needed = exprs.bool(true);
    for update in updates {
        let mut own_reads = exprs.reads_in(&update.roots());
        own_reads.retain(|&read| matches!(exprs.op(read), Op::Call(source) if source.stage() == Some(stage)));
        let Some(is_set) = points_set_first(exprs, coords, update, &own_reads) else { break };
        let elsewhere = exprs.not(is_set);
        needed = exprs.and(needed, elsewhere);
        // What it reads might lie where a later update writes.
        if !own_reads.is_empty() {
            break;
        }
    }
    needed
}

/// The box that `update` fills, if it reads none of that before it has written it.
fn points_set_first(exprs: &mut Exprs, coords: &[VarId], update: &Definition, own_reads: &[ExprId]) -> Option<ExprId> {
    if update.operator.is_some() || exprs.as_bool(update.condition) != Some(true) {
        return None;
    }
    let (mut unused, mut tests, mut looks_back) = (update.spans.clone(), Vec::new(), own_reads.is_empty());
    for (d, (&written, &coordinate)) in update.point.iter().zip(coords).enumerate() {
        if exprs.as_var(written) == Some(coordinate) {
            continue;
        }
        let vars = || coords.iter().copied().chain(update.spans.iter().map(|span| span.var));
        let mut offset = exprs.linear(written);
        let moving = offset.take_terms(|atom, _| exprs.reads_memory(atom) || vars().any(|var| exprs.uses(atom, var)));
        let offset = exprs.sum(&offset);
        let filled = match moving.terms[..] {
            [] => Interval::point(offset),
            [(atom, 1)] => {
                let span = unused.remove(unused.iter().position(|span| exprs.as_var(atom) == Some(span.var))?);
                let is_earlier = |&read: &ExprId| exprs.proves_at_most(exprs[read].args[d], written, -1);
                looks_back |= update.spans.len() == 1 && own_reads.iter().all(is_earlier);
                let min = exprs.add(span.min, offset);
                Interval::from_extent(exprs, min, span.extent)
            }
            _ => return None,
        };
        let here = Interval::point(exprs.var(coordinate));
        let is_inside = filled.contains(exprs, here);
        // Partitioning then leaves the loop nothing to do between the ends.
        tests.push(if moving.terms.is_empty() { is_inside } else { exprs.unary(Op::Likely, is_inside) });
    }
    (unused.is_empty() && looks_back).then(|| exprs.all(tests))
}
