//! The canonical form of `Idx` sums: a constant plus multiples of atoms, in the order of their ids.

use smallvec::SmallVec;

use super::{ExprId, Exprs, Op, Type};

/// A larger factor is not multiplied into a sum, whose terms could then overflow though their total does not.
pub(super) const MAX_DISTRIBUTED: u64 = 1 << 30;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Linear {
    /// Atoms, which are anything but a sum or a multiple of up to `MAX_DISTRIBUTED`, with factors other than zero.
    pub terms: SmallVec<[(ExprId, i64); 6]>,
    pub constant: i64,
}

impl Linear {
    /// Says whether the result is exact. If not, it is right modulo 2^64.
    pub fn add_term(&mut self, atom: ExprId, factor: i64) -> bool {
        let mut is_exact = true;
        match self.terms.binary_search_by_key(&atom, |term| term.0) {
            Ok(at) => {
                self.terms[at].1 = wrapped(i128::from(self.terms[at].1) + i128::from(factor), &mut is_exact);
                if self.terms[at].1 == 0 {
                    self.terms.remove(at);
                }
            }
            Err(at) if factor != 0 => self.terms.insert(at, (atom, factor)),
            Err(_) => {}
        }
        is_exact
    }

    /// Adds `factor` times the expression `id`, and says whether the result is exact.
    pub fn add(&mut self, exprs: &Exprs, id: ExprId, factor: i64) -> bool {
        let mut is_exact = true;
        // A sum is a chain down its first operands, so few terms wait.
        let (mut next, mut pending) = (Some((id, factor)), SmallVec::<[(ExprId, i64); 8]>::new());
        while let Some((id, factor)) = next.take().or_else(|| pending.pop()) {
            let (node, times) = (&exprs[id], |value: i64| i128::from(factor) * i128::from(value));
            match (node.op, &node.args[..]) {
                (Op::Const(bits), _) => {
                    self.constant = wrapped(i128::from(self.constant) + times(bits as i64), &mut is_exact)
                }
                (Op::Add | Op::Sub, &[a, b]) => {
                    pending.push((a, factor));
                    next = Some((b, if node.op == Op::Add { factor } else { wrapped(times(-1), &mut is_exact) }));
                }
                (Op::Mul, &[a, b])
                    if let Some(scale) = exprs.as_idx(b).map(times)
                        && scale.unsigned_abs() <= MAX_DISTRIBUTED.into() =>
                {
                    next = Some((a, scale as i64))
                }
                _ => is_exact &= self.add_term(id, factor),
            }
        }
        is_exact
    }

    /// Removes and returns the terms whose atoms `pick` chooses.
    pub fn take_terms(&mut self, mut pick: impl FnMut(ExprId, i64) -> bool) -> Linear {
        let (taken, kept) = self.terms.iter().copied().partition(|term| pick(term.0, term.1));
        self.terms = kept;
        Linear { terms: taken, constant: 0 }
    }
}

fn wrapped(value: i128, is_exact: &mut bool) -> i64 {
    *is_exact &= i64::try_from(value).is_ok();
    value as i64
}

impl Exprs {
    pub fn linear(&self, id: ExprId) -> Linear {
        let mut linear = Linear::default();
        linear.add(self, id, 1);
        linear
    }

    /// `a - b`
    pub fn difference(&self, a: ExprId, b: ExprId) -> Linear {
        let mut linear = self.linear(a);
        linear.add(self, b, -1);
        linear
    }

    /// Writes the added terms, the subtracted ones, then the constant.
    pub fn sum(&mut self, linear: &Linear) -> ExprId {
        let added = linear.terms.iter().filter(|term| term.1 > 0);
        let subtracted = linear.terms.iter().filter(|term| term.1 < 0);
        self.sum_in_order(added.chain(subtracted).copied(), linear.constant)
    }

    /// A chain of additions in the order given, which the simplifier does not reorder.
    pub fn sum_in_order(&mut self, terms: impl Iterator<Item = (ExprId, i64)>, constant: i64) -> ExprId {
        let mut total = None;
        for (atom, factor) in
            terms.map(|(atom, factor)| (Some(atom), factor)).chain((constant != 0).then_some((None, constant)))
        {
            let subtract = factor < 0 && total.is_some();
            let term = match (atom, if subtract { factor.wrapping_neg() } else { factor }) {
                (None, scale) => self.idx(scale),
                (Some(atom), 1) => atom,
                (Some(atom), scale) => {
                    let scale = self.idx(scale);
                    self.intern(Op::Mul, Type::IDX, &[atom, scale])
                }
            };
            let op = if subtract { Op::Sub } else { Op::Add };
            total = Some(total.map_or(term, |total| self.intern(op, Type::IDX, &[total, term])));
        }
        total.unwrap_or_else(|| self.idx(0))
    }
}
