//! Finds the dimensions along which a stage can be computed further than it is needed, with no need of more input.
//!
//! That is so where all that depends on the coordinate ends in a boundary condition. Such a stage may be rounded up to
//! whole vectors or patches.

use super::given::Given;
use crate::ir::{ExprId, Exprs, Input, Op, Program, Set, Source, StageId, StageKind};

/// Pairs of a stage and a dimension. `order` has producers first.
pub fn growable(program: &Program, order: &[StageId], outputs: &[StageId], given: &Given) -> Set<(StageId, usize)> {
    let (exprs, mut found) = (&program.exprs, Set::default());
    for &id in order {
        let stage = program.stage(id);
        if given.mentions(id)
            || outputs.contains(&id)
            || matches!(stage.kind, StageKind::Extern(_))
            || stage.kind.domain().is_some()
            || program.has_effects(id)
        {
            continue;
        }
        let roots: Vec<ExprId> = program.definitions_of(id).flat_map(|each| program.roots_of(each)).collect();
        let reads = exprs.reads_in(&roots);
        for (d, &var) in stage.coords.iter().enumerate() {
            let is_safe = |&read: &ExprId| {
                let mut moving = exprs[read].args.iter().enumerate().filter(|(_, at)| exprs.uses(**at, var));
                moving.all(|(along, &coordinate)| match exprs.op(read) {
                    Op::Call(Source::Stage(producer, _)) => {
                        (producer, along) == (id, d) || found.contains(&(producer, along))
                    }
                    Op::Call(Source::Input(input)) => is_inside(exprs, coordinate, program.input(input), along),
                    _ => false,
                })
            };
            let is_pure = stage.updates.iter().map(|&update| program.update(update)).all(|update| {
                update.pure.contains(&d) && update.point.iter().filter(|&&each| exprs.uses(each, var)).count() == 1
            });
            if is_pure && reads.iter().all(is_safe) {
                found.insert((id, d));
            }
        }
    }
    found
}

/// Whether it has the form in which every boundary condition ends: `max(min(_, origin + extent - 1), origin)`.
fn is_inside(exprs: &Exprs, coordinate: ExprId, input: &Input, d: usize) -> bool {
    let operands =
        |id: ExprId, op: Op| <[ExprId; 2]>::try_from(&exprs[id].args[..]).ok().filter(|_| exprs.op(id) == op);
    let matches = || {
        let [capped, first] = operands(coordinate, Op::Max)?;
        let [end, one] = operands(operands(capped, Op::Min)?[1], Op::Sub)?;
        let [origin, extent] = operands(end, Op::Add)?;
        let is_own = exprs.as_var(origin)? == input.mins[d] && exprs.as_var(extent)? == input.extents[d];
        Some(is_own && first == origin && exprs.as_idx(one) == Some(1))
    };
    matches() == Some(true)
}
