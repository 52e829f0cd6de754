//! Finds the stages whose range of values is what bounds a coordinate.

use crate::ir::{ExprId, Exprs, Op, Program, Set, Source, StageId};

/// A stage can be computed for every value of 16 bits.
const MAX_TABLE: i128 = 1 << 16;

/// Those whose values reach a coordinate other than through a `clamp`, or a type or a mask that bounds it well enough.
/// `order` has producers first.
pub fn stages_that_bound(program: &Program, order: &[StageId], growable: &Set<(StageId, usize)>) -> Set<StageId> {
    let (exprs, mut found) = (&program.exprs, Set::default());
    for &id in order.iter().rev() {
        let mut roots: Vec<ExprId> = program.definitions_of(id).flat_map(|each| program.roots_of(each)).collect();
        let reads = exprs.reads_in(&roots);
        if !found.contains(&id) {
            roots.clear();
        }
        for read in reads {
            let Op::Call(source) = exprs.op(read) else { continue };
            let is_bounded = |d: usize, coordinate: ExprId| {
                let (lo, hi) = exprs.range(coordinate).ints();
                match source {
                    Source::Stage(producer, _) => growable.contains(&(producer, d)) && hi - lo <= MAX_TABLE,
                    Source::Input(id) => {
                        program.input(id).table.as_ref().is_some_and(|it| lo >= 0 && hi < it.extents[d].into())
                    }
                }
            };
            roots.extend(
                exprs[read].args.iter().enumerate().filter(|(d, each)| !is_bounded(*d, **each)).map(|each| *each.1),
            );
        }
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
