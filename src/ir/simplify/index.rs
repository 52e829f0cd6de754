//! The algebra of `Idx`, which keeps its value as a mathematical integer. No constant or factor wraps on the way.

use crate::ir::linear::MAX_DISTRIBUTED;
use crate::ir::{ExprId, Exprs, Linear, Op, Range, Scalar, Type};

pub fn simplify(exprs: &mut Exprs, op: Op, args: &[ExprId]) -> Option<ExprId> {
    let &[a, b] = args else { return None };
    let mut sum = Linear::default();
    let is_exact = match (op, exprs.as_idx(b)) {
        (Op::Add | Op::Sub, _) => sum.add(exprs, a, 1) && sum.add(exprs, b, if op == Op::Add { 1 } else { -1 }),
        (Op::Mul, Some(factor)) => factor.unsigned_abs() <= MAX_DISTRIBUTED && sum.add(exprs, a, factor),
        (Op::Div | Op::Mod, Some(divisor @ 1..)) => return divide(exprs, op, a, divisor),
        (Op::Eq | Op::Ne, _) => {
            let difference = exprs.difference(a, b);
            return difference.terms.is_empty().then(|| exprs.bool((difference.constant == 0) == (op == Op::Eq)));
        }
        _ => return None,
    };
    if !is_exact {
        return Some(exprs.intern(op, Type::IDX, args));
    }
    let sum = without_remainder(exprs, &sum).unwrap_or(sum);
    Some(exprs.sum(&sum))
}

/// `k (a / k) + a % k = a`, which is the index of interleaved pixels whose loops are fused.
fn without_remainder(exprs: &Exprs, sum: &Linear) -> Option<Linear> {
    sum.terms.iter().filter(|term| exprs.op(term.0) == Op::Mod).find_map(|&(remainder, factor)| {
        let operands = &exprs[remainder].args;
        let multiple = exprs.as_idx(operands[1]).filter(|&divisor| divisor > 0)?.checked_mul(factor)?;
        let is_quotient = |atom: ExprId| exprs.op(atom) == Op::Div && exprs[atom].args == *operands;
        let &(quotient, _) = sum.terms.iter().find(|term| term.1 == multiple && is_quotient(term.0))?;
        let mut shorter = sum.clone();
        shorter.take_terms(|atom, _| atom == remainder || atom == quotient);
        shorter.add(exprs, operands[0], factor).then_some(shorter)
    })
}

/// Takes whole multiples of the divisor out of the dividend: `(4x + y + 5) / 4 = x + 1 + (y + 1) / 4`.
fn divide(exprs: &mut Exprs, op: Op, dividend: ExprId, divisor: i64) -> Option<ExprId> {
    let mut rest = Linear::default();
    rest.add(exprs, dividend, 1).then_some(())?;
    let mut whole = rest.take_terms(|_, factor| factor % divisor == 0);
    whole.terms.iter_mut().for_each(|term| term.1 /= divisor);
    whole.constant = rest.constant.div_euclid(divisor);
    rest.constant = rest.constant.rem_euclid(divisor);

    let remainder = exprs.sum(&rest);
    // The whole dividend fits 64 bits, but a part of it need not.
    if exprs.range(remainder) == Range::full(Scalar::Idx) {
        return None;
    }
    let (lo, hi) = exprs.range(remainder).ints();
    let quotient = lo.div_euclid(divisor.into());
    let settled = (quotient == hi.div_euclid(divisor.into())).then_some(quotient as i64);
    let by = exprs.idx(divisor);
    let part = match (op, settled) {
        (Op::Mod, Some(quotient)) => return Some(exprs.sub(remainder, quotient.checked_mul(divisor)?)),
        (Op::Mod, None) => return Some(exprs.intern(op, Type::IDX, &[remainder, by])),
        (_, Some(quotient)) => exprs.idx(quotient),
        (_, None) => {
            merge_divisions(exprs, &rest, divisor).unwrap_or_else(|| exprs.intern(op, Type::IDX, &[remainder, by]))
        }
    };
    whole.add(exprs, part, 1).then(|| exprs.sum(&whole))
}

/// `(a / j + c) / k = (a + cj) / jk`, which keeps the bounds of a pyramid shallow.
fn merge_divisions(exprs: &mut Exprs, dividend: &Linear, divisor: i64) -> Option<ExprId> {
    let &[(atom, 1)] = &dividend.terms[..] else { return None };
    let (Op::Div, &[inner, first]) = (exprs.op(atom), &exprs[atom].args[..]) else { return None };
    let first = exprs.as_idx(first).filter(|&first| first > 0)?;
    let both = first.checked_mul(divisor).filter(|&both| both < 1 << 24)?;
    let shifted = exprs.add(inner, dividend.constant * first);
    Some(exprs.div(shifted, both))
}
