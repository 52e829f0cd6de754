//! Runs each routine on the worst devices that the APIs allow.

use fastrand::Rng;

use super::{FORMULAS, Routine, Steps};
use crate::ir::Scalar::{self, Bool, F32, F64};
use crate::ir::{ExprId, Map, Op, Stmt, VarId, decode_float, evaluate};

struct Device<'a> {
    routine: &'a Routine,
    vars: Map<VarId, u64>,
    flushes: bool,
    fuses: bool,
    /// In ulps of an `f32`.
    root_error: i64,
}

fn fraction_bits(ty: Scalar) -> u32 {
    if ty == F32 { 23 } else { 52 }
}

impl Device<'_> {
    fn flushed(&self, ty: Scalar, bits: u64) -> u64 {
        let sign = 1 << (ty.bits() - 1);
        if self.flushes && ty.is_float() && (bits & !sign) >> fraction_bits(ty) == 0 { bits & sign } else { bits }
    }

    fn apply(&self, op: Op, to: Scalar, from: Scalar, args: &[u64]) -> u64 {
        let flushed: Vec<u64> = args.iter().map(|&arg| self.flushed(from, arg)).collect();
        let result = match op {
            Op::Bitcast | Op::Select => return evaluate(op, to, from, args),
            Op::Fma if !self.fuses => self.apply(Op::Add, to, to, &[self.apply(Op::Mul, to, to, &args[..2]), args[2]]),
            Op::Sqrt => {
                evaluate(op, to, from, &flushed).wrapping_add_signed(self.root_error << (fraction_bits(to) - 23))
            }
            _ => evaluate(op, to, from, &flushed),
        };
        self.flushed(to, result)
    }

    fn value(&self, id: ExprId) -> u64 {
        let (exprs, args) = (&self.routine.exprs, self.routine.exprs.args(id));
        match exprs.op(id) {
            Op::Const(bits) => bits,
            Op::Var(var) => self.vars[&var],
            op => {
                let values: Vec<u64> = args.iter().map(|&arg| self.value(arg)).collect();
                self.apply(op, exprs.scalar(id), exprs.scalar(args[0]), &values)
            }
        }
    }

    fn run(&mut self, steps: &Steps) -> u64 {
        for binding in &steps.bindings {
            let &Stmt::Let { var, value } = binding else { unreachable!() };
            self.vars.insert(var, self.value(value));
        }
        self.value(steps.value)
    }

    /// Also says whether it took the rare way.
    fn call(&mut self, operands: &[u64]) -> (u64, bool) {
        let routine @ &Routine { op, from, to, own, .. } = self.routine;
        self.vars.extend(routine.operands.iter().copied().zip(operands.iter().copied()));
        self.vars.extend(own.map(|own| (own, self.apply(op, to, from, operands))));
        let usual = self.run(&routine.usual);
        let rare = routine.rare.as_ref().filter(|(condition, _)| self.value(*condition) != 0);
        rare.map_or((usual, false), |(_, steps)| (self.run(steps), true))
    }
}

/// Mostly near the ends of the range, and near where products, quotients and casts leave it.
fn awkward(ty: Scalar, rng: &mut Rng) -> u64 {
    let (fraction, bias) = (fraction_bits(ty), if ty == F32 { 127 } else { 1023 });
    let exponents = [0, 0, 1, rng.u64(..60), bias - rng.u64(..60), bias + rng.u64(..3), bias / 2 + rng.u64(..4) - 2];
    let others = [bias.saturating_sub(rng.u64(120..155)), 2 * bias, 2 * bias + 1, rng.u64(..2 * bias)];
    let exponent = rng.choice([&exponents[..], &others].concat()).unwrap();
    let (few, all) = (rng.u64(..8), (1 << fraction) - 1);
    let fractions = [0, few, all - few, few << (fraction - 3), rng.u64(..=all), rng.u64(..=all) >> rng.u32(..fraction)];
    u64::from(rng.bool()) << (ty.bits() - 1) | exponent << fraction | rng.choice(fractions).unwrap()
}

fn ordinary(ty: Scalar, rng: &mut Rng) -> u64 {
    evaluate(Op::Cast, ty, F64, &[(rng.f64() * 200.0 - 100.0).to_bits()])
}

/// Gives how many calls took the rare way.
fn check(op: Op, from: Scalar, calls: usize, draw: fn(Scalar, &mut Rng) -> u64) -> usize {
    let other = if from == F32 { F64 } else { F32 };
    let to = if op.is_comparison() { Bool } else { [from, other][usize::from(op == Op::Cast)] };
    let (routine, mut rng) = (Routine::of(op, from, to, false).unwrap(), Rng::with_seed(1));
    let is_rare = |_: &usize| {
        let operands: Vec<u64> = routine.operands.iter().map(|_| draw(from, &mut rng)).collect();
        let (flushes, fuses, root_error) = (rng.u8(..4) > 0, rng.bool(), rng.i64(-7..=7));
        let (got, is_rare) = Device { routine, vars: Map::default(), flushes, fuses, root_error }.call(&operands);
        let expected = evaluate(op, to, from, &operands);
        let is_nan = |bits| to.is_float() && decode_float(to, bits).is_nan();
        let name = &routine.name;
        assert!(
            got == expected || (is_nan(got) && is_nan(expected)),
            "{name}{operands:x?} is {got:x}, not {expected:x}"
        );
        is_rare
    };
    (0..calls).filter(is_rare).count()
}

fn calls() -> usize {
    std::env::var("TINTYPE_IR_CASES").map_or(3000, |count| count.parse().unwrap())
}

#[test]
fn every_routine_gives_the_bits_of_ieee() {
    for (op, ..) in FORMULAS {
        for ty in [F32, F64] {
            check(op, ty, calls(), awkward);
        }
    }
}

#[test]
fn ordinary_numbers_take_the_usual_way() {
    for (op, ..) in FORMULAS {
        for ty in [F32, F64] {
            assert!(check(op, ty, calls() / 3, ordinary) <= calls() / 1000, "{op:?} of {ty}");
        }
    }
}
