//! Turns comparisons into bounds on a loop's counter.
//!
//! A comparison is rewritten as a margin, an expression that is at least zero where it holds. Interval analysis
//! replaces the counters of inner loops by their worst case. If the counter is then in just one term of the margin, by
//! itself or divided by a constant, the inequality can be solved for it.

use crate::ir::{ExprId, Exprs, Intervals, Op, Type, VarId};

#[derive(Clone, Copy, Debug)]
pub enum Limit {
    AtLeast(ExprId),
    AtMost(ExprId),
}

/// The comparisons under which the clamp or expected condition `id` is something simpler, and what it is then.
pub fn away_from_edges(
    exprs: &mut Exprs,
    id: ExprId,
    is_expected: bool,
    moves: impl Fn(&Exprs, ExprId) -> bool,
) -> Option<(Vec<ExprId>, ExprId)> {
    Some(match (exprs.op(id), &exprs.args(id)[..]) {
        (Op::Lt | Op::Le, _) if is_expected => (vec![id], exprs.bool(true)),
        (op @ (Op::Min | Op::Max), &[a, b]) if exprs.ty(id) == Type::IDX => {
            let (moving, limit) = match [a, b].map(|side| moves(exprs, side)) {
                [true, false] => (a, b),
                [false, true] => (b, a),
                _ => return None,
            };
            (vec![if op == Op::Min { exprs.le(moving, limit) } else { exprs.le(limit, moving) }], moving)
        }
        (Op::LoadExtended(_, step), &[buffer, row, x, lo, hi, ..]) => {
            let offset = exprs.mul(x, i64::from(step));
            let index = exprs.add(row, offset);
            (vec![exprs.le(lo, x), exprs.le(x, hi)], exprs.build(Op::Load, exprs.ty(id), &[buffer, index]))
        }
        _ => return None,
    })
}

/// An expression that is at least zero only if the `Idx` comparison holds throughout `intervals`.
pub fn worst_margin(exprs: &mut Exprs, comparison: ExprId, intervals: &mut Intervals) -> Option<ExprId> {
    let (op @ (Op::Lt | Op::Le), &[a, b]) = (exprs.op(comparison), &exprs[comparison].args[..]) else { return None };
    if exprs.ty(a) != Type::IDX || exprs.reads_memory(comparison) {
        return None;
    }
    let gap = exprs.sub(b, a);
    let margin = exprs.sub(gap, i64::from(op == Op::Lt));
    Some(intervals.of(exprs, margin).lo)
}

/// The values of `var` for which `margin` is at least zero, if they are all those on one side of a limit.
pub fn solve(exprs: &mut Exprs, margin: ExprId, var: VarId) -> Option<Limit> {
    let mut rest = exprs.linear(margin);
    let &[(atom, factor)] = &rest.take_terms(|atom, _| exprs.uses(atom, var)).terms[..] else { return None };
    let rest = exprs.sum(&rest);
    let room = exprs.div(rest, factor.checked_abs()?);
    let limit = if factor > 0 { Limit::AtLeast(exprs.mul(room, -1)) } else { Limit::AtMost(room) };
    match (exprs.op(atom), &exprs[atom].args[..]) {
        (Op::Var(_), _) => Some(limit),
        (Op::Div, &[dividend, divisor]) => {
            let divisor = exprs.as_idx(divisor).filter(|&divisor| divisor > 0)?;
            let margin = match limit {
                Limit::AtLeast(least) => {
                    let first = exprs.mul(least, divisor);
                    exprs.sub(dividend, first)
                }
                Limit::AtMost(most) => {
                    let start = exprs.mul(most, divisor);
                    let last = exprs.add(start, divisor - 1);
                    exprs.sub(last, dividend)
                }
            };
            solve(exprs, margin, var)
        }
        _ => None,
    }
}
