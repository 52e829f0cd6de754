//! Constant bounds on `Idx` sums that look inside `min`, `max`, `select` and division, where terms
//! may cancel. The search has fuel; without it, the answer is only looser.

use super::{ExprId, Exprs, Linear, Op};

const FUEL: u32 = 48;
/// Larger factors could overflow as a sum is rewritten.
const MAX_FACTOR: i64 = 1 << 24;

impl Exprs {
    pub fn upper_bound(&self, id: ExprId) -> i128 {
        self.search_with(&Linear::default(), &[(id, 1)], i128::MIN, &mut { 4 * FUEL })
    }

    pub fn lower_bound(&self, id: ExprId) -> i128 {
        -self.search_with(&Linear::default(), &[(id, -1)], i128::MIN, &mut { 4 * FUEL })
    }

    /// Whether `a - b <= slack` can be shown.
    pub fn proves_at_most(&self, a: ExprId, b: ExprId, slack: i128) -> bool {
        self.search_with(&Linear::default(), &[(a, 1), (b, -1)], slack, &mut { FUEL }) <= slack
    }

    /// An upper bound on `start` plus the `multiples`.
    fn search_with(&self, start: &Linear, multiples: &[(ExprId, i64)], goal: i128, fuel: &mut u32) -> i128 {
        let mut sum = start.clone();
        // A sum that has wrapped, as `x - i64::MIN` does, says nothing of order.
        match multiples.iter().all(|&(id, factor)| sum.add(self, id, factor)) {
            true => self.search(&sum, goal, fuel),
            false => self.bound_from_ranges(start.terms.iter().chain(multiples), start.constant),
        }
    }

    fn bound_from_ranges<'a>(&self, multiples: impl IntoIterator<Item = &'a (ExprId, i64)>, constant: i64) -> i128 {
        multiples.into_iter().fold(i128::from(constant), |total, &(id, factor)| {
            let (lo, hi) = self.range(id).ints();
            total.saturating_add(i128::from(factor) * if factor > 0 { hi } else { lo })
        })
    }

    /// An upper bound on `sum`; the search ends once it is down to `goal`.
    fn search(&self, sum: &Linear, goal: i128, fuel: &mut u32) -> i128 {
        let plain = self.bound_from_ranges(&sum.terms, sum.constant);
        let small = sum.terms.iter().all(|term| term.1.unsigned_abs() < MAX_FACTOR as u64)
            && sum.constant.unsigned_abs() < 1 << 36;
        if plain <= goal || *fuel == 0 || !small {
            return plain;
        }
        // A sum of multiples of k is a multiple of k, which opening a division would lose.
        let k = sum.terms.iter().fold(0, |k, term| gcd(k, term.1.abs()));
        if k > 1 {
            let terms = sum.terms.iter().map(|&(atom, factor)| (atom, factor / k)).collect();
            let (k, constant) = (i128::from(k), i128::from(sum.constant));
            let goal = if goal == i128::MIN { goal } else { goal.saturating_sub(constant).div_euclid(k) };
            return plain.min(
                self.search(&Linear { terms, constant: 0 }, goal, fuel).saturating_mul(k).saturating_add(constant),
            );
        }
        // Cases that must all hold are opened first, and then what hides some: each may then pick its own way
        // through the rest.
        let opened = sum.terms.iter().filter_map(|&(atom, factor)| {
            let needs_both = self.needs_both(atom, factor)?;
            Some((needs_both, !needs_both && self.hides_cases(atom, factor), self.height(atom), atom, factor))
        });
        let Some((needs_both, _, _, atom, factor)) = opened.max() else { return plain };
        *fuel -= 1;

        let mut rest = sum.clone();
        rest.add_term(atom, -factor);
        let [.., a, b] = self[atom].args[..] else { unreachable!("these operations have two operands") };
        if self.op(atom) == Op::Div {
            // k * (a / k) lies from a - (k - 1) to a.
            let k = self.as_idx(b).expect("checked above");
            rest.terms.iter_mut().for_each(|term| term.1 *= k);
            rest.constant = rest.constant * k - factor.min(0) * (k - 1);
            let k = i128::from(k);
            let goal = goal.saturating_mul(k).saturating_add(k - 1);
            return plain.min(self.search_with(&rest, &[(a, factor)], goal, fuel).div_euclid(k));
        }
        let mut with = |value: ExprId| self.search_with(&rest, &[(value, factor)], goal, fuel);
        let first = with(a);
        plain.min(match needs_both {
            true if first >= plain || (first > goal && goal > i128::MIN / 2) => plain,
            true => first.max(with(b)),
            false if first <= goal => first,
            false => first.min(with(b)),
        })
    }

    /// Whether a bound on this term must hold for both operands. `None` if the search cannot look inside.
    fn needs_both(&self, atom: ExprId, factor: i64) -> Option<bool> {
        match self.op(atom) {
            Op::Min => Some(factor < 0),
            Op::Max => Some(factor > 0),
            Op::Select => Some(true),
            Op::Div if matches!(self.as_idx(self[atom].args[1]), Some(1..MAX_FACTOR)) => Some(false),
            _ => None,
        }
    }

    /// As the outer half of a clamp hides the inner one.
    fn hides_cases(&self, atom: ExprId, factor: i64) -> bool {
        self[atom].args.iter().any(|&operand| self.needs_both(operand, factor) == Some(true))
    }
}

pub fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
