//! What a specialization, a requirement or a query knows about the arguments.
//!
//! A fact is put to use by writing the argument in a form that has the same value and shows the fact. Ranges and the
//! algebra of `Idx` then carry it to all that follows from the argument.
//!
//! ```text
//! n <= 16              n is min(n, 16)
//! n % 32 == 0          n is 32 * (n / 32)
//! ```

use crate::ir::{ExprId, Exprs, InputId, Interval, MAX_COORDINATE, Map, Op, Scalar, Set};

/// Expressions, and others that they equal.
#[derive(Clone, Default)]
pub struct Facts {
    values: Map<ExprId, ExprId>,
    arguments: Map<ExprId, Known>,
    /// The argument that each form among `values` stands for.
    forms: Map<ExprId, ExprId>,
    /// The inputs whose shapes a query has not been given.
    pub shapeless: Set<InputId>,
}

/// Of a parameter, or of a buffer's origin, extent or stride.
#[derive(Clone, Copy)]
struct Known {
    /// The argument, clamped to the constants that it does not pass.
    clamped: ExprId,
    modulus: i64,
    remainder: i64,
}

impl Facts {
    pub fn insert(&mut self, id: ExprId, value: ExprId) {
        self.values.insert(id, value);
    }

    pub fn value_of(&self, id: ExprId) -> ExprId {
        *self.values.get(&id).unwrap_or(&id)
    }

    /// `root` with the facts put in at every depth.
    pub fn apply(&self, exprs: &mut Exprs, root: ExprId) -> ExprId {
        if self.values.is_empty() {
            return root;
        }
        let mut done = self.values.clone();
        exprs.transform(root, &mut done, |_, _| true, |exprs, id, args| self.value_of(exprs.rebuild(id, args)))
    }

    pub fn apply_to(&self, exprs: &mut Exprs, interval: Interval) -> Interval {
        Interval { lo: self.apply(exprs, interval.lo), hi: self.apply(exprs, interval.hi) }
    }

    pub fn learn(&mut self, exprs: &mut Exprs, condition: ExprId, holds: bool) {
        let mut pending = vec![(condition, holds)];
        while let Some((id, holds)) = pending.pop() {
            if exprs.as_constant(id).is_some() || self.values.insert(id, exprs.bool(holds)).is_some() {
                continue;
            }
            match (exprs.op(id), holds, &exprs.args(id)[..]) {
                (Op::And, true, &[a, b]) | (Op::Or, false, &[a, b]) => pending.extend([(a, holds), (b, holds)]),
                (Op::Not, _, &[a]) => pending.push((a, !holds)),
                // Two floats can be equal and yet differ, in the sign of a zero.
                (Op::Eq, true, &[a, b]) | (Op::Ne, false, &[a, b])
                    if exprs.as_constant(b).is_some() && exprs.as_float(b) != Some(0.0) =>
                {
                    self.equate(exprs, a, b);
                }
                (op @ (Op::Le | Op::Lt), _, &[a, b]) if holds || exprs.scalar(a).is_integer() => {
                    let (less, more) = if holds { (a, b) } else { (b, a) };
                    let gap = i128::from((op == Op::Lt) == holds);
                    self.limit(exprs, less, Op::Min, more, -gap);
                    self.limit(exprs, more, Op::Max, less, gap);
                }
                _ => {}
            }
        }
        self.follow_new_forms(exprs);
    }

    /// An expression whose value is known must also be recognised once its arguments are in their latest forms.
    fn follow_new_forms(&mut self, exprs: &mut Exprs) {
        let mut settled = Vec::from_iter(self.values.iter().map(|(&id, &value)| (id, value)));
        settled.retain(|&(id, value)| !exprs[id].args.is_empty() && exprs.as_constant(value).is_some());
        settled.sort_unstable();
        let mut done = self.values.clone();
        for (id, value) in settled {
            let mut args = exprs.args(id);
            args.iter_mut().for_each(|arg| *arg = exprs.transform(*arg, &mut done, |_, _| true, Exprs::rebuild));
            let renewed = exprs.rebuild(id, &args);
            if !exprs[renewed].args.is_empty() && !self.forms.contains_key(&renewed) {
                self.values.entry(renewed).or_insert(value);
            }
        }
    }

    fn equate(&mut self, exprs: &mut Exprs, id: ExprId, constant: ExprId) {
        if let Some((argument, known)) = self.argument_in(exprs, id) {
            let clamped = exprs.cast(exprs.scalar(argument), constant);
            return self.restate(exprs, argument, Known { clamped, ..known });
        }
        self.insert(id, constant);
        if let (Op::Mod, &[dividend, divisor]) = (exprs.op(id), &exprs[id].args[..])
            && let Some((argument, known)) = self.argument_in(exprs, dividend)
            && let (Some(modulus @ 2..MAX_COORDINATE), Some(remainder)) =
                (exprs.as_idx(divisor), exprs.as_idx(constant))
            && modulus > known.modulus
            && (is_narrow(exprs.scalar(argument)) || exprs.range(argument).is_small())
        {
            self.restate(exprs, argument, Known { modulus, remainder, ..known });
        }
    }

    /// Clamps an argument by `limit + gap`, which it does not pass.
    fn limit(&mut self, exprs: &mut Exprs, id: ExprId, clamp: Op, limit: ExprId, gap: i128) {
        let Some((argument, known)) = self.argument_in(exprs, id) else { return };
        let ty = exprs.scalar(argument);
        let limit = if ty.is_integer() {
            let (least, greatest) = exprs.range(limit).ints();
            let end = gap + if clamp == Op::Min { greatest } else { least };
            // A clamp that says no more than that a value is a coordinate would only be in the way.
            let is_telling = least == greatest || end.abs() < (MAX_COORDINATE / 2).into();
            (is_telling && (ty.limits().0..=ty.limits().1).contains(&end)).then(|| exprs.int(ty, end))
        } else {
            exprs.as_float(limit).filter(|&limit| limit != 0.0).map(|_| limit)
        };
        if let Some(limit) = limit {
            let clamped = exprs.binary(clamp, known.clamped, limit);
            self.restate(exprs, argument, Known { clamped, ..known });
        }
    }

    /// The argument that `id` equals, perhaps as an `Idx`, or in a form that earlier facts gave it.
    fn argument_in(&self, exprs: &Exprs, id: ExprId) -> Option<(ExprId, Known)> {
        let argument = match (exprs.op(id), &exprs[id].args[..]) {
            (Op::Var(_), _) => id,
            _ if let Some(&argument) = self.forms.get(&id) => argument,
            (Op::Cast, &[inner]) if exprs.scalar(id) == Scalar::Idx && is_narrow(exprs.scalar(inner)) => {
                self.argument_in(exprs, inner)?.0
            }
            _ => return None,
        };
        let unknown = Known { clamped: argument, modulus: 1, remainder: 0 };
        Some((argument, self.arguments.get(&argument).copied().unwrap_or(unknown)))
    }

    fn restate(&mut self, exprs: &mut Exprs, argument: ExprId, known: Known) {
        let mut forms = vec![(argument, known.clamped)];
        if known.modulus > 1 {
            // Only `Idx` has the algebra that makes use of it.
            let index = exprs.cast(Scalar::Idx, known.clamped);
            let aligned = exprs.sub(index, known.remainder);
            let count = exprs.div(aligned, known.modulus);
            let multiple = exprs.mul(count, known.modulus);
            let replaced = if exprs.scalar(argument) == Scalar::Idx { argument } else { index };
            forms.push((replaced, exprs.add(multiple, known.remainder)));
        }
        for (id, form) in forms.into_iter().filter(|&(id, _)| exprs.as_constant(id).is_none()) {
            self.insert(id, form);
            self.forms.extend(exprs.as_constant(form).is_none().then_some((form, argument)));
        }
        self.arguments.insert(argument, known);
    }
}

/// Whether a cast to `Idx` keeps every value.
fn is_narrow(ty: Scalar) -> bool {
    ty.is_integer() && ty.bits() < 64
}
