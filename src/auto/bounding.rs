//! Finds the stages whose range of values is what bounds a coordinate.

use crate::ir::{ExprId, Exprs, Op, Program, Set, StageId};

/// Those whose values reach a coordinate other than through a `clamp`. `order` has producers first.
pub fn stages_that_bound(program: &Program, order: &[StageId]) -> Set<StageId> {
    let (exprs, mut found) = (&program.exprs, Set::default());
    for &id in order.iter().rev() {
        let mut roots: Vec<ExprId> = program.definitions_of(id).flat_map(|each| program.roots_of(each)).collect();
        let reads = exprs.reads_in(&roots);
        if !found.contains(&id) {
            roots.clear();
        }
        roots.extend(reads.into_iter().flat_map(|read| exprs.args(read)));
        roots.extend(program.stage(id).updates.iter().flat_map(|&update| &program.update(update).point));
        let reached = exprs.postorder(&roots, |node| !is_clamp(exprs, node));
        found.extend(reached.into_iter().filter_map(|node| match exprs.op(node) {
            Op::Call(source) => source.stage(),
            _ => None,
        }));
    }
    found
}

fn is_clamp(exprs: &Exprs, id: ExprId) -> bool {
    let limited = |id: ExprId, op: Op| match exprs[id].args[..] {
        [value, limit] | [limit, value] if exprs.op(id) == op && !exprs.reads_memory(limit) => Some(value),
        _ => None,
    };
    let orders = [(Op::Min, Op::Max), (Op::Max, Op::Min)];
    orders.into_iter().any(|(outer, inner)| limited(id, outer).and_then(|value| limited(value, inner)).is_some())
}
