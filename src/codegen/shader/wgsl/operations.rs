//! Expressions. Each is a name, a call or in brackets, so that it can be an operand as it is.

use super::Writer;
use crate::codegen::shader::identifier;
use crate::ir::{ExprId, Node, Op, Range, Scalar, recurse};

pub fn type_name(ty: Scalar) -> &'static str {
    match ty {
        Scalar::Bool => "bool",
        Scalar::F32 => "f32",
        _ if ty.bits() == 64 => "vec2<u32>",
        _ if ty.is_signed() => "i32",
        _ => "u32",
    }
}

/// Ends the names of the library's functions that come in two kinds.
fn signedness(ty: Scalar) -> &'static str {
    if ty.is_signed() { "signed64" } else { "unsigned64" }
}

/// Keeps the bits that `ty` has of a 32-bit integer, extended again.
fn wrapped(value: String, ty: Scalar) -> String {
    match 32 - ty.bits() {
        0 => value,
        // As a `u32`, whose shifts cannot overflow in any of the languages.
        spare if ty.is_signed() => format!("(bitcast<i32>(bitcast<u32>({value}) << {spare}u) >> {spare}u)"),
        _ => format!("({value} & {}u)", ty.limits().1),
    }
}

/// An integer or a bool as another integer, or as an `f32`.
pub fn convert(value: &str, from: Scalar, to: Scalar) -> String {
    match (from.bits() == 64, to.bits() == 64) {
        (true, true) => value.into(),
        (true, false) if to.is_float() => format!("float_of_{}({value})", signedness(from)),
        (true, false) => convert(&format!("{value}.x"), Scalar::U32, to),
        (false, true) if from.is_signed() => format!("extend64({value})"),
        (false, true) => format!("vec2({}, 0u)", convert(value, from, Scalar::U32)),
        _ if from == Scalar::Bool || to.is_float() => format!("{}({value})", type_name(to)),
        _ => {
            let is_alike = from.is_signed() == to.is_signed();
            let word = if is_alike { value.into() } else { format!("bitcast<{}>({value})", type_name(to)) };
            if Range::full(from).fits(to) { word } else { wrapped(word, to) }
        }
    }
}

/// The same bits as another type of the same width.
pub fn reinterpret(value: &str, from: Scalar, to: Scalar) -> String {
    match () {
        () if from == to => value.into(),
        () if from.is_float() || to.is_float() => format!("bitcast<{}>({value})", type_name(to)),
        () => convert(value, from, to),
    }
}

impl Writer<'_> {
    pub fn value(&mut self, id: ExprId) -> String {
        let &Node { op, ty, ref args } = &self.exprs[id];
        match (op, &args[..]) {
            (Op::Const(bits), _) => Self::constant(ty.scalar, bits),
            (Op::Var(var), _) => identifier(self.exprs, var),
            (Op::Load, &[buffer, index]) => {
                let buffer = self.exprs.as_var(buffer).expect("a kernel names its buffers directly");
                recurse(|| self.load(buffer, index, ty.scalar))
            }
            (Op::Misalignment, &[buffer]) => {
                self.misalignment(self.exprs.as_var(buffer).expect("it is named directly"))
            }
            _ => {
                let operands: Vec<String> = recurse(|| args.iter().map(|&arg| self.value(arg)).collect());
                self.operation(op, self.exprs.scalar(args[0]), ty.scalar, &operands)
            }
        }
    }

    pub fn constant(ty: Scalar, bits: u64) -> String {
        let float = f32::from_bits(bits as u32);
        match ty {
            Scalar::Bool => (bits != 0).to_string(),
            // The digits of an `f64` are exact, however they are parsed.
            Scalar::F32 if float.is_normal() => format!("({:?}f)", f64::from(float)),
            // WGSL has no infinite or NaN constant, and may flush a subnormal one. `x * 0` must not be folded.
            Scalar::F32 => format!("bitcast<f32>({bits:#x}u ^ zero)"),
            _ if ty.bits() == 64 => format!("vec2({}u, {}u)", bits as u32, bits >> 32),
            _ if ty.is_unsigned() => format!("{bits}u"),
            _ if (bits as i64) < 0 => format!("i32({})", bits as i64),
            _ => format!("{bits}i"),
        }
    }

    /// `from` is the type of the first operand.
    pub fn operation(&mut self, op: Op, from: Scalar, to: Scalar, operands: &[String]) -> String {
        match (op, operands) {
            _ if let Some(call) = self.call_routine(op, from, to, operands) => call,
            // WGSL's own leave the result for a NaN open.
            (Op::Min | Op::Max, [a, b]) if from.is_float() => {
                let (a, b) = (self.bind(a), self.bind(b));
                let ordered = if op == Op::Min { [a.clone(), b.clone()] } else { [b.clone(), a.clone()] };
                format!("select({b}, {a}, {})", self.operation(Op::Lt, from, Scalar::Bool, &ordered))
            }
            (Op::Select, [condition, then, otherwise]) => format!("select({otherwise}, {then}, {condition})"),
            (Op::Cast, [value]) => convert(value, from, to),
            (Op::Bitcast, [value]) => reinterpret(value, from, to),
            (Op::Convert, [value]) if to.bits() == 64 => format!("truncate64({value})"),
            (Op::Convert, [value]) => format!("{}({value})", type_name(to)),
            _ if from == Scalar::Bool => logical(op, operands),
            _ if from.is_float() => float(op, operands),
            (Op::Not, [value]) if from.is_signed() || from.bits() >= 32 => format!("(~{value})"),
            (Op::Not, [value]) => wrapped(format!("(~{value})"), from),
            (_, [a, b]) if from.bits() == 64 => self.wide(op, from, a, b),
            (_, [a, b]) => integer(op, from, a, b),
            _ => unreachable!("{op:?} is not legal on {from}"),
        }
    }

    fn wide(&mut self, op: Op, ty: Scalar, a: &str, b: &str) -> String {
        let kind = signedness(ty);
        match op {
            Op::Add => format!("add64({a}, {b})"),
            Op::Sub => format!("subtract64({a}, {b})"),
            Op::Mul => format!("multiply64({a}, {b})"),
            Op::TruncDiv => format!("divide_{kind}({a}, {b})"),
            Op::Shl => format!("shift_left64({a}, {b}.x)"),
            Op::Shr => format!("shift_{kind}({a}, {b}.x)"),
            Op::And | Op::Or | Op::Xor => infix(op, a, b),
            Op::Eq => format!("all({a} == {b})"),
            Op::Ne => format!("any({a} != {b})"),
            Op::Lt => format!("less_{kind}({a}, {b})"),
            Op::Le => format!("(!less_{kind}({b}, {a}))"),
            _ => match (op, self.bind(a), self.bind(b)) {
                (Op::Min, a, b) => format!("select({b}, {a}, less_{kind}({a}, {b}))"),
                (Op::Max, a, b) => format!("select({a}, {b}, less_{kind}({a}, {b}))"),
                (Op::TruncRem, a, b) => format!("subtract64({a}, multiply64(divide_{kind}({a}, {b}), {b}))"),
                _ => unreachable!("{op:?} is not legal on {ty}"),
            },
        }
    }
}

fn infix(op: Op, a: &str, b: &str) -> String {
    format!("({a} {} {b})", op.infix().unwrap_or_else(|| unreachable!("{op:?} is not legal here")))
}

fn logical(op: Op, operands: &[String]) -> String {
    match (op, operands) {
        (Op::Not, [a]) => format!("(!{a})"),
        (Op::Xor, [a, b]) => infix(Op::Ne, a, b),
        // False is less than true.
        (Op::Lt, [a, b]) => format!("((!{a}) & {b})"),
        (Op::Le, [a, b]) => format!("((!{a}) | {b})"),
        _ => infix(op, &operands[0], &operands[1]),
    }
}

pub fn opaque(float: &str) -> String {
    format!("opaque({float}, zero)")
}

fn float(op: Op, operands: &[String]) -> String {
    let function = match (op, operands) {
        (Op::RoughDiv, _) => return float(Op::Div, operands),
        // A compiler may take `x - x` for 0 and `x / x` for 1.
        (Op::Sub | Op::Div, [a, b]) if a == b => return float(op, &[a.clone(), opaque(b)]),
        (Op::Add | Op::Sub | Op::Mul | Op::Div, [a, b]) => return opaque(&infix(op, a, b)),
        (Op::Neg, [a]) => return opaque(&format!("-{a}")),
        (Op::Ne, _) => return format!("(!{})", float(Op::Eq, operands)),
        (Op::Eq, _) => "float_equal",
        (Op::Lt, _) => "float_less",
        (Op::Le, _) => "float_at_most",
        (Op::Abs, _) => "abs",
        (Op::Sqrt, _) => "sqrt",
        (Op::Floor, _) => "floor",
        (Op::Ceil, _) => "ceil",
        (Op::Round, _) => "round",
        (Op::Trunc, _) => "trunc",
        (Op::Fma, _) => "fma",
        _ => unreachable!("{op:?} is not legal on floats"),
    };
    format!("{function}({})", operands.join(", "))
}

fn integer(op: Op, ty: Scalar, a: &str, b: &str) -> String {
    match op {
        Op::Add | Op::Sub | Op::Mul => wrapped(infix(op, a, b), ty),
        Op::Shl => {
            let [a, count] = [a, b].map(|operand| convert(operand, ty, Scalar::U32));
            convert(&infix(op, &a, &count), Scalar::U32, ty)
        }
        Op::Shr => infix(op, a, &convert(b, ty, Scalar::U32)),
        Op::TruncDiv => infix(Op::Div, a, b),
        Op::TruncRem => infix(Op::Mod, a, b),
        Op::Min => format!("min({a}, {b})"),
        Op::Max => format!("max({a}, {b})"),
        _ => infix(op, a, b),
    }
}
