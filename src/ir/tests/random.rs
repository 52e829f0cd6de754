//! Random values and random expressions, and their evaluation.

use fastrand::Rng;

use crate::ir::Scalar::{self, *};
use crate::ir::interpret::{Tape, Values};
use crate::ir::{ExprId, Exprs, Map, Op, Range, Type, VarId, decode_float, decode_int, encode_float, encode_int};

pub const TYPES: [Scalar; 13] = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, Idx];

/// `Idx` must not overflow, so no random one may pass this.
const MAX_INDEX: i128 = 1 << 33;

pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("TINTYPE_IR_CASES").map_or(usual, |text| text.parse().unwrap())
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Canonical bits: small, at an edge of the type, or anything.
pub fn value(rng: &mut Rng, ty: Scalar) -> u64 {
    let (least, greatest) = ty.limits();
    match (rng.u8(0..4), ty.is_float()) {
        (0, true) => encode_float(ty, f64::from(rng.i8(-9..10)) / 2.0),
        (1, true) => encode_float(ty, pick(rng, &[0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN])),
        (2, true) => {
            let magnitudes = [1, encode_float(ty, f64::INFINITY) - 1, encode_float(ty, 255.5), encode_float(ty, 3e9)];
            pick(rng, &magnitudes) | (rng.u64(0..2) << (ty.bits() - 1))
        }
        (_, true) => encode_int(ty.unsigned(), rng.i128(..)),
        (0, false) => encode_int(ty, rng.i128(-1..3)),
        (1, false) => encode_int(ty, rng.i128(-4..10)),
        _ if ty == Idx => encode_int(ty, rng.i128(-40..41)),
        (2, false) => encode_int(ty, pick(rng, &[least, least + 1, greatest - 1, greatest, ty.bits().into()])),
        _ => encode_int(ty, rng.i128(..) >> rng.u32(64..128)),
    }
}

pub fn value_in(rng: &mut Rng, ty: Scalar, range: Range) -> u64 {
    let bits = value(rng, ty);
    match range {
        _ if is_within(ty, bits, range) => bits,
        Range::Int(lo, hi) => {
            let inner = rng.i128(lo..=hi);
            encode_int(ty, pick(rng, &[lo, hi, inner]))
        }
        Range::Float(lo, hi) => encode_float(ty, pick(rng, &[lo, hi])),
        Range::AnyFloat => unreachable!("it holds every value"),
    }
}

pub fn is_within(ty: Scalar, bits: u64, range: Range) -> bool {
    match range {
        Range::Int(lo, hi) => (lo..=hi).contains(&decode_int(ty, bits)),
        Range::Float(lo, hi) => (lo..=hi).contains(&decode_float(ty, bits)),
        Range::AnyFloat => true,
    }
}

pub fn is_nan(ty: Scalar, bits: u64) -> bool {
    ty.is_float() && decode_float(ty, bits).is_nan()
}

/// One NaN is as good as another.
pub fn same_value(ty: Scalar, a: u64, b: u64) -> bool {
    a == b || (is_nan(ty, a) && is_nan(ty, b))
}

/// The values of variables, and a seed for what memory holds.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub vars: Map<VarId, u64>,
    pub memory: u64,
}

impl State {
    /// Evaluates one lane.
    pub fn run(&self, tape: &Tape) -> Values {
        let values = tape.run(|op, ty, args| match op {
            Op::Var(var) => Ok(self.vars[&var]),
            Op::Broadcast => Ok(args[0]),
            Op::Load => Ok(value(&mut Rng::with_seed(self.memory ^ args[1]), ty)),
            _ => Err(op),
        });
        values.unwrap()
    }
}

/// Makes expressions without the simplifier. They share nodes, and keep to a few types and
/// operations, so that these meet often.
pub struct Generator {
    pub rng: Rng,
    pub exprs: Exprs,
    pub vars: Vec<VarId>,
    pub types: Vec<Scalar>,
    pub ops: Vec<Op>,
    pub lanes: u16,
    made: Vec<ExprId>,
}

pub const OPS: [Op; 32] = {
    use Op::*;
    [
        Add, Sub, Mul, Div, Mod, Min, Max, And, Or, Xor, Not, Shl, Shr, Eq, Ne, Lt, Le, Select, Cast, Bitcast, Neg,
        Abs, Sqrt, Floor, Ceil, Round, Trunc, Likely, Fma, MulHigh, TruncDiv, Load,
    ]
};

impl Generator {
    pub fn new(seed: u64) -> Generator {
        let mut rng = Rng::with_seed(seed);
        let types = vec![pick(&mut rng, &TYPES), pick(&mut rng, &TYPES), Idx];
        let ops = OPS.into_iter().filter(|&op| op == Op::Cast || rng.bool()).collect();
        Generator { rng, exprs: Exprs::default(), vars: Vec::new(), types, ops, lanes: 1, made: Vec::new() }
    }

    pub fn new_var(&mut self, ty: Scalar, range: Range) -> VarId {
        let var = self.exprs.new_var_in("", ty.lanes(self.lanes), range);
        self.vars.push(var);
        self.made.push(self.exprs.var(var));
        var
    }

    /// Lets later expressions use `id`, with these odds against each other node.
    pub fn share(&mut self, id: ExprId, odds: usize) {
        self.made.extend(vec![id; odds]);
    }

    pub fn state(&mut self) -> State {
        let vars = self.vars.iter().map(|&var| {
            let variable = &self.exprs[var];
            (var, value_in(&mut self.rng, variable.ty.scalar, variable.range))
        });
        State { vars: vars.collect(), memory: self.rng.u64(..) }
    }

    pub fn any_type(&mut self) -> Scalar {
        pick(&mut self.rng, &self.types)
    }

    pub fn expr(&mut self, ty: Scalar, depth: u32) -> ExprId {
        if depth == 0 || self.rng.u8(0..8) == 0 {
            return self.leaf(ty);
        }
        for _ in 0..20 {
            let op = pick(&mut self.rng, &self.ops);
            let Some(args) = self.operands(op, ty, depth - 1) else { continue };
            let id = self.exprs.intern(op, ty.lanes(self.lanes), &args);
            if ty != Idx || is_small(self.exprs.range(id)) {
                self.made.push(id);
                return id;
            }
        }
        self.leaf(ty)
    }

    fn leaf(&mut self, ty: Scalar) -> ExprId {
        let of_type = self.made.iter().filter(|&&id| self.exprs.scalar(id) == ty).copied();
        let known: Vec<ExprId> = of_type.collect();
        match self.rng.u8(0..10) {
            0..3 => self.exprs.constant(ty.lanes(self.lanes), value(&mut self.rng, ty)),
            3..9 if !known.is_empty() => pick(&mut self.rng, &known),
            _ => {
                let range = self.range(ty);
                let var = self.new_var(ty, range);
                self.exprs.var(var)
            }
        }
    }

    pub fn range(&mut self, ty: Scalar) -> Range {
        let [a, b] = [(); 2].map(|()| value(&mut self.rng, ty));
        if ty != Idx && self.rng.bool() {
            return Range::full(ty);
        }
        let [a, b] = [a, b].map(|bits| self.exprs.constant(ty, bits));
        self.exprs.range(a).hull(self.exprs.range(b))
    }

    /// `None` if `op` cannot give `ty`.
    fn operands(&mut self, op: Op, ty: Scalar, depth: u32) -> Option<Vec<ExprId>> {
        use Op::*;
        let other = self.any_type();
        let is_sized = |ty| !matches!(ty, Bool | Idx);
        let is_mask = self.lanes > 1 && is_sized(other) && ty == other.signed();
        let types = match op {
            Add | Sub | Mul | Div | Min | Max if ty != Bool => vec![ty; 2],
            Mod if ty.is_integer() => vec![ty; 2],
            Shl | Shr | MulHigh | TruncDiv if ty.is_integer() && is_sized(ty) => vec![ty; 2],
            And | Or | Xor if !ty.is_float() && ty != Idx => vec![ty; 2],
            Not if !ty.is_float() && ty != Idx => vec![ty],
            Eq | Ne | Lt | Le if ty == Bool || is_mask => vec![other; 2],
            Select => vec![Bool, ty, ty],
            // As in the language, floats and 64-bit integers become `Idx` by way of `i32`.
            Cast if ty == Idx && (other.is_float() || other.bits() == 64) => vec![I32],
            Cast => vec![other],
            Bitcast if is_sized(ty) => {
                let alike = TYPES.into_iter().filter(|&from| is_sized(from) && from.bits() == ty.bits());
                vec![pick(&mut self.rng, &alike.collect::<Vec<_>>())]
            }
            Neg | Abs | Sqrt | Floor | Ceil | Round | Trunc if ty.is_float() => vec![ty],
            Fma if ty.is_float() => vec![ty; 3],
            Likely if ty == Bool => vec![ty],
            Load if is_sized(ty) && self.lanes == 1 => {
                return Some(vec![self.exprs.constant(Type::PTR, 0), self.expr(Idx, depth.min(1))]);
            }
            _ => return None,
        };
        Some(types.into_iter().map(|ty| self.expr(ty, depth)).collect())
    }
}

fn is_small(range: Range) -> bool {
    let (lo, hi) = range.ints();
    -MAX_INDEX < lo && hi < MAX_INDEX
}

/// `root` made again through the simplifier.
pub fn simplified(exprs: &mut Exprs, root: ExprId, done: &mut Map<ExprId, ExprId>) -> ExprId {
    exprs.transform(root, done, |_, _| true, |exprs, id, args| exprs.build(exprs.op(id), exprs.ty(id), args))
}

/// The nodes under `root`, one a line, for the message of a failure.
pub fn listing(exprs: &Exprs, root: ExprId) -> String {
    let line = |id: ExprId| {
        let args: Vec<usize> = exprs[id].args.iter().map(|arg| arg.index()).collect();
        format!("{}: {} = {:?}{args:?} in {:?}\n", id.index(), exprs.ty(id), exprs.op(id), exprs.range(id))
    };
    exprs.reachable(&[root]).into_iter().map(line).collect()
}
