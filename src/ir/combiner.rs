//! The operators of updates: the built-in ones, and the associative combiners that users define.

use super::tape::{MathTapes, Tape, Values};
use super::{
    Diagnostic, ExprId, Exprs, Location, Op, Program, Scalar, Update, VarId, decode_float, decode_int, evaluate,
    id_type,
};

id_type!(CombinerId);

/// The triples of values on which a combiner's promises are tried.
const TRIALS: usize = 200;
/// How far apart two ways to combine small floats may be.
const TOLERANCE: f64 = 0.02;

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

    /// Looks for values on which it breaks a promise. One that uses a parameter is taken on trust.
    pub fn find_fault(&self, exprs: &Exprs) -> Option<String> {
        let operands = [&self.earlier[..], &self.later].concat();
        let nodes = exprs.reachable(&self.roots());
        let is_known = |&id: &ExprId| match exprs.op(id) {
            Op::Var(var) => operands.contains(&var),
            op => !matches!(op, Op::Mistake(_)),
        };
        nodes.iter().all(is_known).then_some(())?;
        let mut math = MathTapes::default();
        let mut run = |tape: &Tape, a: &Values, b: &Values| {
            let Ok(values) = tape.run_nodes::<std::convert::Infallible>(|id, args| {
                Ok(match exprs.op(id) {
                    Op::Var(var) => *a.iter().chain(b).zip(&operands).find(|it| *it.1 == var).expect("it is known").0,
                    Op::Math(function) => math.evaluate(function, exprs.scalar(id), args),
                    op => evaluate(op, exprs.scalar(id), exprs.scalar(id), args),
                })
            });
            values
        };
        let identity = run(&Tape::new(exprs, &self.identity), &Values::new(), &Values::new());
        let (tape, types) =
            (Tape::new(exprs, &self.values), Vec::from_iter(self.values.iter().map(|&it| exprs.scalar(it))));
        let mut combine = |a: &Values, b: &Values| run(&tape, a, b);
        let mut seed = 1u32;
        (0..TRIALS).find_map(|_| {
            let [a, b, c] = [(); 3].map(|()| sample(&types, &mut seed));
            let (ab, bc, b_alone) = (combine(&a, &b), combine(&b, &c), combine(&identity, &b));
            let (law, shown) = match () {
                () if differ(&types, &combine(&ab, &c), &combine(&a, &bc)) => ("is not associative", vec![a, b, c]),
                () if differ(&types, &combine(&a, &identity), &a) => ("has the wrong identity", vec![a]),
                () if differ(&types, &combine(&a, &b_alone), &ab) => ("has the wrong identity", vec![a, b]),
                () if self.unordered.is_some() && differ(&types, &combine(&b, &a), &ab) => {
                    ("is not commutative", vec![a, b])
                }
                () => return None,
            };
            Some(format!("{law}: try {}", Vec::from_iter(shown.iter().map(|it| show(&types, it))).join(" and ")))
        })
    }
}

/// Beside floats, only small positive numbers, which suit counts and weights and hardly round.
fn sample(types: &[Scalar], seed: &mut u32) -> Values {
    let has_floats = types.iter().any(|ty| ty.is_float());
    let draw = |&ty: &Scalar| {
        *seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let (kind, small) = (*seed >> 29, i128::from(*seed >> 26 & 3));
        match kind {
            _ if ty.is_float() => super::encode_float(ty, (small + 1) as f64),
            _ if ty == Scalar::Bool => small as u64 & 1,
            _ if has_floats => super::encode_int(ty, small + 1),
            0 => super::encode_int(ty, ty.limits().0 + small),
            1 => super::encode_int(ty, ty.limits().1 - small),
            _ => super::encode_int(ty, small + i128::from(kind) - 4),
        }
    };
    types.iter().map(draw).collect()
}

fn differ(types: &[Scalar], a: &Values, b: &Values) -> bool {
    types.iter().zip(a.iter().zip(b)).any(|(&ty, (&a, &b))| {
        let gap = |a: f64, b: f64| (a - b).abs() > TOLERANCE * a.abs().max(b.abs()).max(1.0);
        if ty.is_float() { gap(decode_float(ty, a), decode_float(ty, b)) } else { a != b }
    })
}

fn show(types: &[Scalar], values: &Values) -> String {
    let one = |(&ty, &bits): (&Scalar, &u64)| match ty {
        Scalar::Bool => (bits != 0).to_string(),
        _ if ty.is_float() => format!("{:?}", decode_float(ty, bits)),
        _ => decode_int(ty, bits).to_string(),
    };
    let list = Vec::from_iter(types.iter().zip(values).map(one)).join(", ");
    if types.len() == 1 { list } else { format!("({list})") }
}

impl Program {
    pub fn combiner(&self, id: CombinerId) -> &Combiner {
        &self.combiners[id.index()]
    }

    pub fn add_combiner(&mut self, combiner: Combiner) -> CombinerId {
        self.combiners.push(combiner);
        CombinerId::new(self.combiners.len() - 1)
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
        let Combiner { name, fault, unordered, .. } = self.combiner_of(update)?;
        match (fault, unordered) {
            (Some(fault), _) => {
                Some((format!("combiner `{name}` {fault}"), "mend the combiner, or keep the loops serial"))
            }
            (_, None) => Some((
                format!("combiner `{name}` is not declared commutative"),
                "use `commutative` if it is, or `rfactor` the outermost loops of the domain",
            )),
            _ => None,
        }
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
