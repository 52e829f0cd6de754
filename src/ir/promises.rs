//! Tries a combiner's promises on sample values: that it is associative, has its identity, and perhaps commutes.

use std::convert::Infallible;

use super::tape::{MathTapes, Tape, Values};
use super::{Combiner, Exprs, Op, Scalar, VarId, decode_float, decode_int, encode_float, encode_int, evaluate};

/// The triples of values that are tried.
const TRIALS: usize = 200;

impl Combiner {
    /// Looks for values of its operands and its parameters on which it breaks a promise.
    pub fn find_fault(&self, exprs: &Exprs) -> Option<String> {
        if exprs.reachable(&self.roots()).into_iter().any(|id| matches!(exprs.op(id), Op::Mistake(_))) {
            return None;
        }
        let operands = [&self.earlier[..], &self.later].concat();
        let mut parameters = exprs.vars_in(&self.roots());
        parameters.retain(|var| !operands.contains(var));
        let vars: Vec<VarId> = [&parameters[..], &operands].concat();
        let types = Vec::from_iter(self.values.iter().map(|&value| exprs.scalar(value)));
        let [identity, values] = [&self.identity, &self.values].map(|roots| Tape::new(exprs, roots));
        let (mut math, mut dice) = (MathTapes::default(), Dice(1));
        (0..TRIALS).find_map(|_| {
            let settings = Values::from_iter(parameters.iter().map(|&var| dice.setting(exprs[var].ty.scalar)));
            let mut run = |tape: &Tape, a: &[u64], b: &[u64]| {
                let given = |var| settings.iter().chain(a).chain(b).zip(&vars).find(|it| *it.1 == var);
                let Ok(values) = tape.run_nodes::<Infallible>(|id, args| {
                    let (to, from) = (exprs.scalar(id), exprs.scalar(*exprs[id].args.first().unwrap_or(&id)));
                    Ok(match exprs.op(id) {
                        Op::Var(var) => *given(var).expect("an identity uses only parameters").0,
                        Op::Math(function) => math.evaluate(function, to, args),
                        op => evaluate(op, to, from, args),
                    })
                });
                values
            };
            let identity = run(&identity, &[], &[]);
            let mut combine = |a: &Values, b: &Values| run(&values, a, b);
            let [a, b, c] = [(); 3].map(|()| dice.operand(&types));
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
            let shown = Vec::from_iter(shown.iter().map(|it| show(&types, it))).join(" and ");
            let setting = |(&var, &bits): (&VarId, &u64)| {
                format!(", with `{}` = {}", exprs[var].name, show(&[exprs[var].ty.scalar], &[bits]))
            };
            Some(format!("{law}: try {shown}{}", String::from_iter(parameters.iter().zip(&settings).map(setting))))
        })
    }
}

/// A linear congruential generator, so that every compile tries the same values.
struct Dice(u32);

impl Dice {
    /// A number below 8, and one below 4.
    fn roll(&mut self) -> (u32, i128) {
        self.0 = self.0.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (self.0 >> 29, i128::from(self.0 >> 26 & 3))
    }

    /// Floats are small, and hardly round. A tuple that has any is positive throughout, which suits counts and weights.
    fn operand(&mut self, types: &[Scalar]) -> Values {
        let has_floats = types.iter().any(|ty| ty.is_float());
        let draw = |&ty: &Scalar| match self.roll() {
            (0..3, small) if ty.is_float() && types.len() == 1 => encode_float(ty, (-1 - small) as f64),
            (_, small) if ty.is_float() => encode_float(ty, (small + 1) as f64),
            (_, small) if ty == Scalar::Bool => small as u64 & 1,
            (_, small) if has_floats => encode_int(ty, small + 1),
            (0, small) => encode_int(ty, ty.limits().0 + small),
            (1, small) => encode_int(ty, ty.limits().1 - small),
            (kind, small) => encode_int(ty, small + i128::from(kind) - 4),
        };
        types.iter().map(draw).collect()
    }

    /// A parameter's value: positive, as a scale or a modulus is.
    fn setting(&mut self, ty: Scalar) -> u64 {
        match self.roll().0 {
            kind if ty.is_float() => encode_float(ty, f64::from(kind + 1) / 4.0),
            kind if ty == Scalar::Bool => u64::from(kind & 1),
            kind => encode_int(ty, i128::from(kind) + 1),
        }
    }
}

/// Floats may differ by some hundreds of roundings, which leaves room for the errors of math functions.
fn differ(types: &[Scalar], a: &Values, b: &Values) -> bool {
    types.iter().zip(a.iter().zip(b)).any(|(&ty, (&a, &b))| {
        let tolerance = match ty {
            Scalar::F16 => 0.02,
            Scalar::F32 => 3e-5,
            // Part of it may be worked out in f32.
            Scalar::F64 => 3e-6,
            _ => return a != b,
        };
        let [a, b] = [a, b].map(|bits| decode_float(ty, bits));
        (a - b).abs() > tolerance * a.abs().max(b.abs()).max(1.0)
    })
}

fn show(types: &[Scalar], values: &[u64]) -> String {
    let one = |(&ty, &bits): (&Scalar, &u64)| match ty {
        Scalar::Bool => (bits != 0).to_string(),
        _ if ty.is_float() => format!("{:?}", decode_float(ty, bits)),
        _ => decode_int(ty, bits).to_string(),
    };
    let list = Vec::from_iter(types.iter().zip(values).map(one)).join(", ");
    if types.len() == 1 { list } else { format!("({list})") }
}
