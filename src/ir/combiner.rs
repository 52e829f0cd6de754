//! The operators of updates: the built-in ones, and the associative combiners that users define.

use super::{Diagnostic, ExprId, Exprs, Location, Op, Program, Scalar, Update, VarId, id_type};

id_type!(CombinerId);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// `op(value, old)`, for each value of a tuple.
    Each(Op),
    Combiner(CombinerId),
}

#[derive(Clone, Debug)]
pub struct Combiner {
    pub name: String,
    pub location: Location,
    /// The operands.
    pub earlier: Vec<VarId>,
    pub later: Vec<VarId>,
    pub identity: Vec<ExprId>,
    pub values: Vec<ExprId>,
    /// What gives the same result though the operands come in any order, if anything does.
    pub unordered: Option<Vec<ExprId>>,
    /// Whether regrouping it may change the rounding of floats.
    pub rounds: bool,
    /// Whether its promises are known to hold, or its user vouches for them. Trying them on samples proves nothing.
    pub is_trusted: bool,
    /// A promise that it was seen to break.
    pub fault: Option<String>,
}

impl Combiner {
    pub fn roots(&self) -> Vec<ExprId> {
        self.identity.iter().chain(&self.values).chain(self.unordered.iter().flatten()).copied().collect()
    }

    pub fn roots_mut(&mut self) -> impl Iterator<Item = &mut ExprId> {
        self.identity.iter_mut().chain(&mut self.values).chain(self.unordered.iter_mut().flatten())
    }

    /// Why it cannot be regrouped, and the remedy.
    pub fn broken_promise(&self) -> Option<(String, &'static str)> {
        let cause = format!("combiner `{}` {}", self.name, self.fault.as_ref()?);
        Some((cause, "mend the combiner for every value of its types, or keep the loops serial"))
    }

    /// `values` or `unordered`, for these operands. `substitute` is `Exprs::substitute` or its verbatim form.
    pub fn apply(
        &self,
        exprs: &mut Exprs,
        values: &[ExprId],
        [earlier, later]: [&[ExprId]; 2],
        substitute: fn(&mut Exprs, ExprId, &[(VarId, ExprId)]) -> ExprId,
    ) -> Vec<ExprId> {
        let operands = self.earlier.iter().chain(&self.later).copied().zip(earlier.iter().chain(later).copied());
        let operands = Vec::from_iter(operands);
        values.iter().map(|&value| substitute(exprs, value, &operands)).collect()
    }

    /// For each value, if it is a built-in operator on that value of the operands alone.
    pub fn operators(&self, exprs: &Exprs) -> Option<Vec<Op>> {
        let operator = |((&value, &earlier), &later): ((&ExprId, &VarId), &VarId)| {
            let operands = Vec::from_iter(exprs[value].args.iter().map(|&arg| exprs.as_var(arg)));
            let is_swapped = operands == [Some(earlier), Some(later)];
            let is_valid = match exprs.op(value) {
                // Which operand a NaN displaces depends on their order.
                Op::Min | Op::Max if exprs.scalar(value).is_float() => !is_swapped,
                op => matches!(op, Op::Add | Op::Mul | Op::Min | Op::Max | Op::And | Op::Or | Op::Xor),
            };
            (is_valid && (is_swapped || operands == [Some(later), Some(earlier)])).then(|| exprs.op(value))
        };
        self.values.iter().zip(&self.earlier).zip(&self.later).map(operator).collect()
    }
}

impl Program {
    pub fn combiner(&self, id: CombinerId) -> &Combiner {
        &self.combiners[id.index()]
    }

    pub fn add_combiner(&mut self, combiner: Combiner) -> CombinerId {
        self.combiners.push(combiner);
        CombinerId::new(self.combiners.len() - 1)
    }

    /// Has each combiner run in order unless its promises can be relied on. One that rounds is regrouped only under `fast_math`.
    pub fn keep_doubtful_combiners_in_order(&mut self) {
        for combiner in &mut self.combiners {
            if !(combiner.is_trusted || combiner.rounds || combiner.operators(&self.exprs).is_some()) {
                combiner.fault.get_or_insert_with(|| "is not `trusted`".into());
            }
        }
    }

    pub fn combiner_of(&self, update: &Update) -> Option<&Combiner> {
        if let Operator::Combiner(id) = update.operator? { Some(self.combiner(id)) } else { None }
    }

    /// Whether the update's steps can be grouped in any way, but for the rounding of floats.
    pub fn associates(&self, update: &Update) -> bool {
        update.operator.is_some()
            && self.combiner_of(update).is_none_or(|combiner| combiner.fault.is_none())
            && self.reads_of(update.definition.stage, &self.roots_of_update(update)).is_empty()
    }

    /// Whether they can also come in any order.
    pub fn commutes(&self, update: &Update) -> bool {
        self.associates(update) && self.combiner_of(update).is_none_or(|combiner| combiner.unordered.is_some())
    }

    /// Whether another grouping may round floats otherwise.
    pub fn rounds(&self, update: &Update) -> bool {
        let has_floats = self.element_types(update.definition.stage).iter().any(|ty| ty.is_float());
        self.combiner_of(update).map_or(has_floats, |combiner| combiner.rounds)
    }

    /// A reason and a remedy, if it is the update's combiner that needs its steps in order.
    pub fn why_ordered(&self, update: &Update) -> Option<(String, &'static str)> {
        let combiner = self.combiner_of(update)?;
        let is_ordered = || {
            let cause = format!("combiner `{}` is not declared commutative", combiner.name);
            (cause, "use `commutative` if it is, or `rfactor` the outermost loops of the domain")
        };
        combiner.broken_promise().or_else(|| combiner.unordered.is_none().then(is_ordered))
    }

    /// The refusal of a directive that would reorder the update's steps.
    pub fn order_matters(&self, update: &Update, method: &str, location: Location) -> Diagnostic {
        let cause = format!("`{method}` would change the result of {}", self.describe(update.definition));
        match self.why_ordered(update) {
            Some((reason, remedy)) => Diagnostic::new(location, format!("{cause}: {reason}"), remedy),
            None => Diagnostic::new(
                location,
                format!("{cause}, whose order matters"),
                "write it with an operator such as `add`, or with `combine`, without reading the stage",
            ),
        }
    }

    pub fn identity_of(&mut self, operator: Operator, types: &[Scalar]) -> Vec<ExprId> {
        match operator {
            Operator::Each(op) => types.iter().map(|&ty| self.exprs.identity(op, ty)).collect(),
            Operator::Combiner(id) => self.combiner(id).identity.clone(),
        }
    }

    /// The operator on two values, with nothing simplified.
    pub fn combine(&mut self, operator: Operator, earlier: &[ExprId], later: &[ExprId]) -> Vec<ExprId> {
        let Program { exprs, combiners, .. } = self;
        match operator {
            Operator::Each(op) => {
                earlier.iter().zip(later).map(|(&old, &new)| exprs.intern(op, exprs.ty(old), &[new, old])).collect()
            }
            Operator::Combiner(id) => {
                let combiner = &combiners[id.index()];
                combiner.apply(exprs, &combiner.values, [earlier, later], Exprs::substitute_verbatim)
            }
        }
    }

    /// What stands for a commutative operator once its steps are out of order.
    pub fn unordered(&mut self, operator: Operator) -> Operator {
        let Operator::Combiner(id) = operator else { return operator };
        match self.combiner(id).clone() {
            Combiner { unordered: Some(values), .. } if values != self.combiner(id).values => {
                Operator::Combiner(self.add_combiner(Combiner { values, ..self.combiner(id).clone() }))
            }
            _ => operator,
        }
    }
}
