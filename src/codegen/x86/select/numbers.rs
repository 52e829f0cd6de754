//! Casts between types.

use iced_x86::Mnemonic::*;

use super::{Selector, class_of, legal, width};
use crate::codegen::x86::instructions::conversion;
use crate::codegen::x86::machine::{Arg, Condition, Form, GENERAL, Reg, VECTOR};
use crate::ir::{ExprId, Op, Scalar, Type, encode_float};

impl Selector<'_> {
    pub fn in_vector(&mut self, bits: Reg) -> Reg {
        self.vector(Vmovq, 16, &[Arg::Reg(bits, 8)])
    }

    /// The first lane of `vector`.
    pub fn in_general(&mut self, vector: Reg, scalar: Scalar) -> Reg {
        let bits = self.general(Vmovq, &[Arg::Reg(vector, 16)]);
        self.wrapped(bits, scalar)
    }

    pub fn bitcast(&mut self, ty: Type, operand: ExprId) -> Reg {
        let value = self.value(operand);
        match (value.class(), class_of(ty)) {
            (GENERAL, GENERAL) => self.wrapped(value, ty.scalar),
            (GENERAL, _) => self.in_vector(value),
            (_, GENERAL) => self.in_general(value, ty.scalar),
            _ => value,
        }
    }

    pub fn cast(&mut self, ty: Type, operand: ExprId) -> Reg {
        let (to, from) = (ty.scalar, self.exprs.scalar(operand));
        if ty.is_vector() {
            return self.cast_vector(ty, operand);
        }
        let value = self.value(operand);
        match (from.is_float(), to.is_float()) {
            _ if from == to => value,
            (true, true) => {
                self.binary(if to == Scalar::F64 { Vcvtss2sd } else { Vcvtsd2ss }, 16, value, Arg::Reg(value, 16))
            }
            (true, false) => self.float_to_integer(value, from, to),
            (false, true) => self.integer_to_float(value, from, to),
            _ if to.limits().0 <= from.limits().0 && from.limits().1 <= to.limits().1 => value,
            _ => self.wrapped(value, to),
        }
    }

    fn cast_vector(&mut self, ty: Type, operand: ExprId) -> Reg {
        let source = self.exprs.ty(operand);
        let (to, from) = (ty.scalar, source.scalar);
        let are_integers = to.is_integer() && from.is_integer();
        if from == to || (are_integers && to.bits() == from.bits()) {
            return self.value(operand);
        }
        if !are_integers || to.bits() > from.bits() {
            let read = width(ty).max(width(source)) * from.bytes() / to.bytes().max(from.bytes());
            let operand = self.operand(operand, read);
            return self.vector(legal(conversion(self.features, to, from)), width(ty), &[operand]);
        }
        let value = self.value(operand);
        if let Some(narrow) = conversion(self.features, to, from) {
            return self.vector(narrow, width(ty), &[Arg::Reg(value, width(source))]);
        }
        let low_bytes = (0..ty.bytes()).map(|byte| byte / to.bytes() * from.bytes() + byte % to.bytes());
        self.shuffle_bytes([value; 2], width(source), low_bytes)
    }

    fn float_to_integer(&mut self, value: Reg, from: Scalar, to: Scalar) -> Reg {
        let mnemonic = if from == Scalar::F32 { Vcvttss2si } else { Vcvttsd2si };
        let signed = self.general(mnemonic, &[Arg::Reg(value, 16)]);
        // Legalisation has seen to it that the value fits.
        if to != Scalar::U64 {
            return signed;
        }
        // From 2^63 on that gives the top bit alone, and the other bits come from what lies beyond.
        let beyond = self.with_constant(Op::Sub, from.into(), value, encode_float(from, 2f64.powi(63)));
        let beyond = self.general(mnemonic, &[Arg::Reg(beyond, 16)]);
        let is_large = self.update(Sar, signed, Arg::Immediate(63));
        let rest = self.update(And, beyond, Arg::Any(is_large, 8));
        self.update(Or, rest, Arg::Any(signed, 8))
    }

    fn integer_to_float(&mut self, value: Reg, from: Scalar, to: Scalar) -> Reg {
        let mnemonic = if to == Scalar::F32 { Vcvtsi2ss } else { Vcvtsi2sd };
        let zero = self.compute(Form::ZeroVector, VECTOR, 16, &[]);
        let signed = self.binary(mnemonic, 16, zero, Arg::Any(value, 8));
        if from != Scalar::U64 {
            return signed;
        }
        // From 2^63 on, half is converted and doubled. Keeping the lowest bit makes it round as the whole would.
        let (half, lowest) = (self.update(Shr, value, Arg::Immediate(1)), self.update(And, value, Arg::Immediate(1)));
        let half = self.update(Or, half, Arg::Any(lowest, 8));
        let half = self.binary(mnemonic, 16, zero, Arg::Any(half, 8));
        let doubled = self.on_registers(Op::Add, to.into(), half, half);
        let [large, small] = [doubled, signed].map(|float| self.in_general(float, Scalar::U64));
        self.effect(Form::Plain(Cmp), &[Arg::Any(value, 8), Arg::Immediate(0)]);
        let bits = self.choose(Condition::Less, large, small);
        self.in_vector(bits)
    }
}
