//! Recognises an update that is a running total, which can be vectorized though each step needs the one before.

use crate::ir::{ExprId, Exprs, Linear, Map, Op, Operator, Program, Scalar, Set, Source, Update, VarId};

/// `stage(point) = operator(term, previous)`, in the program's arena.
#[derive(Clone, Copy, Debug)]
pub struct Scan {
    /// Which variable of the domain it runs along.
    pub position: usize,
    pub operator: Op,
    /// It reads nothing that an earlier step along that variable writes.
    pub term: ExprId,
    /// The read of what the step before wrote.
    pub previous: ExprId,
}

impl Scan {
    /// `var` is the domain's variable at `position`.
    pub(super) fn of(
        program: &mut Program,
        update: &Update,
        (position, var): (usize, VarId),
        may_reorder_floats: bool,
    ) -> Option<Scan> {
        let (condition, exprs, mut done) =
            (program.domain(update.domain?).condition, &mut program.exprs, Map::default());
        let mut simplified = |exprs: &mut Exprs, coordinate: ExprId| exprs.simplified(coordinate, &mut done);
        let (own, &[mut value]) = (Op::Call(Source::Stage(update.definition.stage, 0)), &update.values[..]) else {
            return None;
        };
        let ty = exprs.ty(value);
        let is_exact = ty.scalar.is_integer();
        let suits = is_exact || (may_reorder_floats && matches!(ty.scalar, Scalar::F32 | Scalar::F64));
        if !suits || exprs.as_bool(condition) != Some(true) {
            return None;
        }
        if let Some(operator) = update.operator {
            let Operator::Each(operator) = operator else { return None };
            let old = exprs.intern(own, ty, &update.point);
            value = exprs.intern(operator, ty, &[value, old]);
        }
        let operator = match exprs.op(value) {
            Op::Add | Op::Sub => Op::Add,
            Op::Mul => Op::Mul,
            // Which of two floats is the less depends on their order, if one is a NaN.
            op @ (Op::Min | Op::Max | Op::And | Op::Or | Op::Xor) if is_exact => op,
            _ => return None,
        };

        let point: Vec<ExprId> = update.point.iter().map(|&coordinate| simplified(exprs, coordinate)).collect();
        let (along, direction) = direction(exprs, &point, var)?;
        let mut previous = None;
        for read in exprs.reads_in(&[value]) {
            if exprs.op(read) != own {
                continue;
            }
            let coordinates = exprs.args(read);
            let offset = |(&coordinate, &written): (&ExprId, &ExprId)| {
                let coordinate = simplified(exprs, coordinate);
                let Linear { terms, constant } = exprs.difference(coordinate, written);
                terms.is_empty().then_some(constant)
            };
            let mut offsets: Vec<Option<i64>> = coordinates.iter().zip(&point).map(offset).collect();
            let steps_ahead = offsets.remove(along).map(|offset| offset.saturating_mul(direction));
            let is_in_other_row = offsets.iter().flatten().any(|&offset| offset != 0);
            match steps_ahead {
                _ if is_in_other_row => {}
                Some(0..) => {}
                Some(-1) if previous.is_none() && offsets.iter().all(Option::is_some) => previous = Some(read),
                _ => return None,
            }
        }
        let previous = previous?;
        Some(Scan { position, operator, term: without(exprs, operator, value, previous)?, previous })
    }
}

/// The one dimension in which `point` depends on `var`, and whether it rises (1) or falls (-1) with each step.
pub(super) fn direction(exprs: &Exprs, point: &[ExprId], var: VarId) -> Option<(usize, i64)> {
    let moving: Vec<usize> = (0..point.len()).filter(|&d| exprs.uses(point[d], var)).collect();
    let &[along] = &moving[..] else { return None };
    let terms = exprs.linear(point[along]).take_terms(|atom, _| exprs.uses(atom, var)).terms;
    let &[(atom, step @ (1 | -1))] = &terms[..] else { return None };
    let is_fixed = !point.iter().any(|&coordinate| exprs.reads_memory(coordinate));
    (exprs.as_var(atom) == Some(var) && is_fixed).then_some((along, step))
}

/// What `operator` combines with `operand` to give `value`, if that is the only use of it.
fn without(exprs: &mut Exprs, operator: Op, value: ExprId, operand: ExprId) -> Option<ExprId> {
    let mut users = Set::from_iter([operand]);
    for id in exprs.postorder(&[value], |id| exprs.reads_memory(id)) {
        if exprs[id].args.iter().any(|arg| users.contains(arg)) {
            users.insert(id);
        }
    }
    let (mut node, mut replaced) = (value, Map::default());
    while node != operand {
        let &[a, b] = &exprs[node].args[..] else { return None };
        if exprs.op(node) == operator && [a, b].contains(&operand) {
            replaced.insert(node, if a == operand { b } else { a });
        }
        node = match [a, b].map(|side| users.contains(&side)) {
            [true, false] if exprs.op(node) == operator || (exprs.op(node), operator) == (Op::Sub, Op::Add) => a,
            [false, true] if exprs.op(node) == operator => b,
            _ => return None,
        };
    }
    replaced.insert(operand, exprs.identity(operator, exprs.scalar(value)));
    let verbatim = |exprs: &mut Exprs, id, args: &[ExprId]| exprs.intern(exprs.op(id), exprs.ty(id), args);
    Some(exprs.transform(value, &mut replaced, |_, id| users.contains(&id), verbatim))
}
