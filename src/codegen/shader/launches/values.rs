//! Host expressions, in the few operations that the format has.
//!
//! Every value is a 64-bit integer: the canonical bits of `ir::evaluate`. Float operations take the bits of an `f64`,
//! which has enough of them that rounding again to `f32` gives what rounding once would.

use serde_json::{Value, json};

use super::Describer;
use crate::codegen::shader::identifier;
use crate::ir::{ExprId, Field, Node, Op, Range, Scalar, recurse};

/// An `f64` holds every integer up to this size, and many parsers of JSON hold numbers in nothing else.
const EXACT: i64 = 1 << 53;

fn constant(bits: u64) -> Value {
    match bits as i64 {
        value if value.unsigned_abs() < EXACT as u64 => json!(value),
        value => json!(["or", ["shl", value >> 32, 32], bits as u32]),
    }
}

fn float(value: f64) -> Value {
    constant(value.to_bits())
}

fn sign_bit(ty: Scalar) -> Value {
    constant(1 << (ty.bits() - 1))
}

/// Keeps the bits that `ty` has, extended again.
fn wrapped(value: Value, ty: Scalar) -> Value {
    match 64 - ty.bits() {
        0 => value,
        spare if ty.is_signed() => json!(["shr", ["shl", value, spare], spare]),
        spare => json!(["and", value, u64::MAX >> spare]),
    }
}

fn widened(value: &Value, from: Scalar) -> Value {
    if from == Scalar::F32 { json!(["widen", value]) } else { value.clone() }
}

fn narrowed(value: Value, to: Scalar) -> Value {
    if to == Scalar::F32 { json!(["narrow", value]) } else { value }
}

fn less(a: &Value, b: &Value, ty: Scalar) -> Value {
    match ty {
        _ if ty.is_float() => json!(["flt", widened(a, ty), widened(b, ty)]),
        Scalar::U64 => json!(["lt", ["xor", a, sign_bit(ty)], ["xor", b, sign_bit(ty)]]),
        _ => json!(["lt", a, b]),
    }
}

fn equal(a: &Value, b: &Value, ty: Scalar) -> Value {
    if ty.is_float() { json!(["feq", widened(a, ty), widened(b, ty)]) } else { json!(["eq", a, b]) }
}

/// A `u64` shifted right.
fn shifted_down(value: &Value, count: &Value) -> Value {
    json!(["and", ["shr", value, count], ["sub", ["shl", 2, ["sub", 63, count]], 1]])
}

impl Describer<'_> {
    pub fn value(&mut self, id: ExprId) -> Value {
        let &Node { op, ty, ref args } = &self.exprs[id];
        match (op, &args[..]) {
            (Op::Const(bits), _) => constant(bits),
            (Op::Var(var), _) => identifier(self.exprs, var).into(),
            (Op::Field(field), &[descriptor]) => {
                let (d, name) = match field {
                    Field::Min(d) => (d, "min"),
                    Field::Extent(d) => (d, "extent"),
                    Field::Stride(d) => (d, "stride"),
                    Field::Host | Field::Allocation => unreachable!("a pointer has no value"),
                };
                self.buffers[self.number(descriptor)]["dimensions"][usize::from(d)][name].clone()
            }
            (Op::Load, &[buffer, _]) if !self.numbers.contains_key(&self.var(buffer)) => {
                identifier(self.exprs, self.var(buffer)).into()
            }
            (Op::Load, &[buffer, index]) => json!(["word", self.number(buffer), self.value(index)]),
            // This asks whether an output must be copied back to the host, which is the user's affair.
            (Op::Eq, &[pointer, _]) if self.exprs.scalar(pointer) == Scalar::Ptr => json!(0),
            (Op::Cast, &[value]) if self.exprs.range(value).fits(ty.scalar) && !ty.scalar.is_float() => {
                self.value(value)
            }
            _ => {
                let operands = recurse(|| args.iter().map(|&arg| self.value(arg)).collect());
                self.operation(op, self.exprs.scalar(args[0]), ty.scalar, self.exprs.range(args[0]), operands)
            }
        }
    }

    /// `from` and `range` are those of the first operand.
    fn operation(&mut self, op: Op, from: Scalar, to: Scalar, range: Range, mut operands: Vec<Value>) -> Value {
        // These repeat their operands.
        if from.is_float() || from == Scalar::U64 || to.is_float() || op == Op::TruncRem {
            operands = operands.into_iter().map(|operand| self.bind(operand)).collect();
        }
        match (op, &operands[..]) {
            (Op::Select, [condition, then, otherwise]) => json!(["select", condition, then, otherwise]),
            (Op::Eq, [a, b]) => equal(a, b, from),
            (Op::Ne, [a, b]) => json!(["xor", equal(a, b, from), 1]),
            (Op::Lt, [a, b]) => less(a, b, from),
            (Op::Le, [a, b]) if from.is_float() => json!(["or", less(a, b, from), equal(a, b, from)]),
            (Op::Le, [a, b]) => json!(["xor", less(b, a, from), 1]),
            (Op::Min, [a, b]) if from.is_float() || from == Scalar::U64 => json!(["select", less(a, b, from), a, b]),
            (Op::Max, [a, b]) if from.is_float() || from == Scalar::U64 => json!(["select", less(b, a, from), a, b]),
            (Op::Bitcast, [value]) => wrapped(value.clone(), to),
            (Op::Cast, [value]) if from.is_float() => narrowed(widened(value, from), to),
            (Op::Cast, [value]) if to.is_float() => narrowed(self.float_of(value, range, to), to),
            (Op::Cast, [value]) => wrapped(value.clone(), to),
            (Op::Neg, [value]) => json!(["xor", value, sign_bit(from)]),
            (Op::Abs, [value]) => json!(["and", value, constant((1 << (from.bits() - 1)) - 1)]),
            _ if from.is_float() => {
                let operands: Vec<Value> = operands.iter().map(|operand| widened(operand, from)).collect();
                narrowed(float_operation(op, to, &operands), to)
            }
            (Op::Not, [value]) => {
                json!(["xor", value, constant(if from.is_signed() { !0 } else { from.limits().1 as u64 })])
            }
            (_, [a, b]) => self.integer_operation(op, from, a, b),
            _ => unreachable!("{op:?} is not legal on {from}"),
        }
    }

    fn integer_operation(&mut self, op: Op, ty: Scalar, a: &Value, b: &Value) -> Value {
        match op {
            Op::Add => wrapped(json!(["add", a, b]), ty),
            Op::Sub => wrapped(json!(["sub", a, b]), ty),
            Op::Mul => wrapped(json!(["mul", a, b]), ty),
            Op::Shl => wrapped(json!(["shl", a, b]), ty),
            Op::Shr if ty == Scalar::U64 => shifted_down(a, b),
            Op::Shr => json!(["shr", a, b]),
            Op::And => json!(["and", a, b]),
            Op::Or => json!(["or", a, b]),
            Op::Xor => json!(["xor", a, b]),
            Op::Min => json!(["min", a, b]),
            Op::Max => json!(["max", a, b]),
            // Twice the quotient of half the dividend is at most one short.
            Op::TruncDiv if ty == Scalar::U64 => {
                let even =
                    self.bind(json!(["select", ["lt", b, 0], 0, ["shl", ["div", shifted_down(a, &json!(1)), b], 1]]));
                json!(["add", even, ["xor", less(&json!(["sub", a, ["mul", even, b]]), b, ty), 1]])
            }
            Op::TruncDiv => json!(["div", a, b]),
            Op::TruncRem => json!(["sub", a, ["mul", self.integer_operation(Op::TruncDiv, ty, a, b), b]]),
            _ => unreachable!("{op:?} is not legal on {ty}"),
        }
    }

    /// An integer as an `f64` from which `to` is rightly rounded.
    fn float_of(&mut self, value: &Value, range: Range, to: Scalar) -> Value {
        // Before bits are dropped, one that stays records whether any was set.
        let sticky = |value: &Value, bits: u32| {
            let low = (1 << bits) - 1;
            json!(["and", ["or", value, ["add", ["and", value, low], low]], !low])
        };
        let (least, most) = range.ints();
        let mut value = value.clone();
        if to == Scalar::F32 && most.max(-least) > EXACT.into() {
            let is_exact =
                json!(["and", ["lt", if least < 0 { 1 - EXACT } else { -1 }, value], ["lt", value, EXACT - 1]]);
            value = self.bind(json!(["select", is_exact, value, sticky(&value, 11)]));
        }
        if range.fits(Scalar::I64) {
            return json!(["itof", value]);
        }
        let half = shifted_down(&sticky(&value, 1), &json!(1));
        json!(["select", ["lt", value, 0], ["fmul", ["itof", half], float(2.0)], ["itof", value]])
    }
}

/// The operands are `f64`.
fn float_operation(op: Op, to: Scalar, operands: &[Value]) -> Value {
    let sign = sign_bit(Scalar::F64);
    let magnitude = |value: &Value| json!(["and", value, constant(u64::MAX >> 1)]);
    let with_sign_of = |value: &Value, whole: Value| json!(["or", whole, ["and", value, sign]]);
    match (op, operands) {
        (Op::Add, [a, b]) => json!(["fadd", a, b]),
        (Op::Sub, [a, b]) => json!(["fsub", a, b]),
        (Op::Mul, [a, b]) => json!(["fmul", a, b]),
        (Op::Div, [a, b]) => json!(["fdiv", a, b]),
        (Op::Sqrt, [a]) => json!(["fsqrt", a]),
        (Op::Floor, [a]) => json!(["ffloor", a]),
        (Op::Ceil, [a]) => json!(["xor", ["ffloor", ["xor", a, sign]], sign]),
        (Op::Trunc, [a]) => with_sign_of(a, json!(["ffloor", magnitude(a)])),
        // From 2^52 on every `f64` is whole, so adding that does the rounding.
        (Op::Round, [a]) => {
            let whole = float((EXACT / 2) as f64);
            let rounded = with_sign_of(a, json!(["fsub", ["fadd", magnitude(a), whole], whole]));
            json!(["select", ["flt", magnitude(a), whole], rounded, a])
        }
        (Op::Convert, [a]) if to == Scalar::U64 => {
            let top = float(-(i64::MIN as f64));
            let excess = json!(["select", ["flt", a, top], 0, top]);
            json!(["xor", ["ftoi", ["fsub", a, excess]], ["select", ["flt", a, top], 0, sign]])
        }
        (Op::Convert, [a]) => json!(["ftoi", a]),
        _ => unreachable!("{op:?} is not legal on floats"),
    }
}
