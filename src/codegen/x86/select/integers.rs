//! Scalar integers, bools and conditions.

use iced_x86::Mnemonic::{self, *};

use super::Selector;
use crate::codegen::x86::machine::{Arg, Condition, Form, GENERAL, RAX, RDX, Reg};
use crate::ir::{ExprId, Node, Op, Scalar};

impl Selector<'_> {
    /// `source` has the size of `scalar`.
    pub fn extended(&mut self, source: Arg, scalar: Scalar) -> Reg {
        let (mnemonic, bytes) = match (scalar.bytes(), scalar.is_signed()) {
            (8, _) => (Mov, 8),
            (4, true) => (Movsxd, 8),
            (4, false) => (Mov, 4),
            (_, true) => (Movsx, 8),
            (_, false) => (Movzx, 4),
        };
        self.compute(Form::Plain(mnemonic), GENERAL, bytes, &[source])
    }

    /// The low bits of `value`, as a `scalar`.
    pub fn wrapped(&mut self, value: Reg, scalar: Scalar) -> Reg {
        if scalar.bytes() == 8 { value } else { self.extended(Arg::Any(value, scalar.bytes()), scalar) }
    }

    pub fn integer_operand(&mut self, id: ExprId) -> Arg {
        match self.exprs.as_constant(id).map(|bits| i32::try_from(bits as i64)) {
            Some(Ok(small)) => Arg::Immediate(small.into()),
            _ => self.place_of(id, 8).map_or_else(|| Arg::Any(self.value(id), 8), Arg::Memory),
        }
    }

    pub fn in_register(&mut self, operand: Arg) -> Reg {
        match operand {
            Arg::Reg(reg, _) | Arg::Any(reg, _) => reg,
            Arg::Immediate(value) => self.integer_constant(value),
            _ => self.general(Mov, &[operand]),
        }
    }

    pub fn integer_operation(&mut self, id: ExprId) -> Reg {
        let exprs = self.exprs;
        let &Node { op, ty, ref args } = &exprs[id];
        match (op, &args[..]) {
            _ if self.is_sum(id) => {
                let sum = self.sum(id);
                self.total(sum)
            }
            (Op::Eq | Op::Ne, &[a, b]) if exprs.scalar(a).is_float() && a != b => {
                self.compare_floats(a, b);
                let (conditions, merge) = match op {
                    Op::Eq => ([Condition::Equal, Condition::Ordered], And),
                    _ => ([Condition::NotEqual, Condition::Unordered], Or),
                };
                let [first, second] = conditions.map(|condition| self.flag(condition));
                self.update(merge, first, Arg::Any(second, 8))
            }
            _ if op.is_comparison() => {
                let condition = self.condition(id);
                self.flag(condition)
            }
            (Op::Select, &[condition, then, otherwise]) => {
                let [then, otherwise] = [then, otherwise].map(|side| self.value(side));
                let condition = self.condition(condition);
                self.choose(condition, then, otherwise)
            }
            (Op::Not, &[value]) => {
                let ones = if ty.scalar == Scalar::Bool { 1 } else { -1 };
                let value = self.value(value);
                let flipped = self.update(Xor, value, Arg::Immediate(ones));
                if ty.scalar.is_unsigned() { self.wrapped(flipped, ty.scalar) } else { flipped }
            }
            (_, &[a, b]) => {
                let (a, b) = (self.value(a), self.integer_operand(b));
                self.integer_binary(op, ty.scalar, a, b)
            }
            _ => unreachable!("{op:?} is not legal on {ty}"),
        }
    }

    pub fn integer_binary(&mut self, op: Op, scalar: Scalar, a: Reg, b: Arg) -> Reg {
        let is_signed = scalar.is_signed();
        let shift_right = if is_signed { [Sar, Sarx] } else { [Shr, Shrx] };
        let unwrapped = match (op, b) {
            (Op::Add, _) => self.update(Add, a, b),
            (Op::Sub, _) => self.update(Sub, a, b),
            (Op::Mul, Arg::Immediate(_)) => self.general(Imul, &[Arg::Any(a, 8), b]),
            (Op::Mul, _) => self.update(Imul, a, b),
            (Op::Shl, _) => self.shift([Shl, Shlx], a, b),
            (Op::Shr, _) => return self.shift(shift_right, a, b),
            (Op::And, _) => return self.update(And, a, b),
            (Op::Or, _) => return self.update(Or, a, b),
            (Op::Xor, _) => return self.update(Xor, a, b),
            (Op::Min | Op::Max, _) => {
                let b = self.in_register(b);
                self.effect(Form::Plain(Cmp), &[Arg::Reg(a, 8), Arg::Any(b, 8)]);
                let less = if is_signed { Condition::Less } else { Condition::Below };
                return self.choose(if op == Op::Min { less.opposite() } else { less }, b, a);
            }
            (Op::MulHigh, _) if scalar.bits() == 64 => return self.upper_product(is_signed, a, b),
            (Op::MulHigh, _) => {
                let product = self.integer_binary(Op::Mul, Scalar::I64, a, b);
                return self.shift(shift_right, product, Arg::Immediate(scalar.bits().into()));
            }
            (Op::TruncDiv, Arg::Immediate(divisor @ 2..)) if scalar != Scalar::U64 => return self.quotient(a, divisor),
            (Op::TruncDiv | Op::TruncRem, _) => return self.divide(is_signed, a, b)[usize::from(op == Op::TruncRem)],
            _ => unreachable!("{op:?} is not legal on {scalar}"),
        };
        self.wrapped(unwrapped, scalar)
    }

    fn shift(&mut self, [by_constant, by_register]: [Mnemonic; 2], value: Reg, count: Arg) -> Reg {
        if let Arg::Immediate(count) = count {
            return self.update(by_constant, value, Arg::Immediate(count & 63));
        }
        let count = self.in_register(count);
        self.general(by_register, &[Arg::Any(value, 8), Arg::Reg(count, 8)])
    }

    fn upper_product(&mut self, is_signed: bool, a: Reg, b: Arg) -> Reg {
        let (b, [low, high]) = (self.in_register(b), [(); 2].map(|()| self.new_register(GENERAL)));
        let args = [Arg::Reg(a, 8), Arg::In(b, RAX), Arg::Out(low, RAX), Arg::Out(high, RDX)];
        self.effect(Form::Plain(if is_signed { Imul } else { Mul }), &args);
        high
    }

    /// By a reciprocal of 65 bits, as Granlund and Montgomery give it for signed integers.
    fn quotient(&mut self, a: Reg, divisor: i64) -> Reg {
        let shift = (divisor - 1).ilog2();
        let reciprocal = self.integer_constant(((1u128 << (64 + shift)) / divisor as u128 + 1) as i64);
        let high = self.upper_product(true, a, Arg::Reg(reciprocal, 8));
        let sum = self.update(Add, high, Arg::Any(a, 8));
        let floor = self.update(Sar, sum, Arg::Immediate(shift.into()));
        let sign = self.update(Sar, a, Arg::Immediate(63));
        self.update(Sub, floor, Arg::Any(sign, 8))
    }

    /// The quotient and the remainder.
    fn divide(&mut self, is_signed: bool, a: Reg, b: Arg) -> [Reg; 2] {
        let b = self.in_register(b);
        let upper = if is_signed { self.update(Sar, a, Arg::Immediate(63)) } else { self.integer_constant(0) };
        let [quotient, remainder] = [(); 2].map(|()| self.new_register(GENERAL));
        let args =
            [Arg::Reg(b, 8), Arg::In(a, RAX), Arg::In(upper, RDX), Arg::Out(quotient, RAX), Arg::Out(remainder, RDX)];
        self.effect(Form::Plain(if is_signed { Idiv } else { Div }), &args);
        [quotient, remainder]
    }

    /// Sets the flags. Only moves may come between this and their use.
    pub fn condition(&mut self, id: ExprId) -> Condition {
        let exprs = self.exprs;
        match (exprs.op(id), &exprs[id].args[..]) {
            (Op::Not, &[inner]) => self.condition(inner).opposite(),
            (Op::AnyLane { .. }, &[mask]) => self.any_lane(mask),
            // The other way round, a NaN would pass.
            (op @ (Op::Lt | Op::Le), &[a, b]) if exprs.scalar(a).is_float() => {
                self.compare_floats(b, a);
                if op == Op::Lt { Condition::Above } else { Condition::AboveOrEqual }
            }
            (op @ (Op::Eq | Op::Ne), &[a, b]) if exprs.scalar(a).is_float() && a == b => {
                self.compare_floats(a, a);
                if op == Op::Eq { Condition::Ordered } else { Condition::Unordered }
            }
            (op, &[a, b]) if op.is_comparison() && !exprs.scalar(a).is_float() => {
                let args = [Arg::Reg(self.value(a), 8), self.integer_operand(b)];
                self.effect(Form::Plain(Cmp), &args);
                match (op, exprs.scalar(a).is_signed()) {
                    (Op::Eq, _) => Condition::Equal,
                    (Op::Ne, _) => Condition::NotEqual,
                    (Op::Lt, true) => Condition::Less,
                    (Op::Lt, false) => Condition::Below,
                    (_, true) => Condition::LessOrEqual,
                    (_, false) => Condition::BelowOrEqual,
                }
            }
            _ => {
                let value = self.value(id);
                self.effect(Form::Plain(Cmp), &[Arg::Any(value, 4), Arg::Immediate(0)]);
                Condition::NotEqual
            }
        }
    }

    fn compare_floats(&mut self, a: ExprId, b: ExprId) {
        let bytes = self.exprs.ty(a).bytes();
        let args = [Arg::Reg(self.value(a), bytes), self.operand(b, bytes)];
        self.effect(Form::Plain(if bytes == 4 { Vucomiss } else { Vucomisd }), &args);
    }

    /// 1 or 0. It leaves the flags as they are.
    pub fn flag(&mut self, condition: Condition) -> Reg {
        let byte = self.fresh(Form::Plain(condition.set()), GENERAL, 1, &[]);
        self.wrapped(byte, Scalar::U8)
    }

    pub fn choose(&mut self, condition: Condition, then: Reg, otherwise: Reg) -> Reg {
        self.fresh(
            Form::InPlace(condition.conditional_move()),
            GENERAL,
            8,
            &[Arg::Reg(otherwise, 8), Arg::Any(then, 8)],
        )
    }
}
