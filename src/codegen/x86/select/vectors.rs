//! Lane-wise arithmetic on vectors, and on scalar floats, which share their registers.

use iced_x86::Mnemonic::{Vandps, Vpbroadcastb, Vxorps};

use super::constants::splat;
use super::{Selector, legal, width};
use crate::codegen::x86::capabilities::has;
use crate::codegen::x86::instructions;
use crate::codegen::x86::machine::{Arg, Form, Reg, VECTOR};
use crate::ir::{ExprId, Op, Scalar, Type};

/// How many bytes an arithmetic instruction reads.
fn operand_bytes(ty: Type) -> u32 {
    if ty.is_vector() { width(ty) } else { ty.bytes() }
}

impl Selector<'_> {
    pub fn vector_operation(&mut self, op: Op, ty: Type, args: &[ExprId]) -> Reg {
        let (exprs, bytes) = (self.exprs, width(ty));
        match (op, args) {
            (Op::Select, &[condition, then, otherwise]) => self.blend(ty, condition, then, otherwise),
            (Op::Fma, &[a, b, c]) => self.fused(ty, a, b, c),
            (_, &[a, b]) if op.is_comparison() => self.compare_into_vector(op, a, b),
            (Op::Not, &[value]) => {
                let value = self.value(value);
                self.with_constant(Op::Xor, ty, value, u64::MAX)
            }
            (Op::Neg | Op::Abs, &[value]) => {
                let sign = 1 << (ty.scalar.bits() - 1);
                let (mnemonic, bits) = if op == Op::Neg { (Vxorps, sign) } else { (Vandps, sign - 1) };
                let (value, bits) = (self.value(value), self.splat_operand(ty.scalar, bits, bytes));
                self.binary(mnemonic, bytes, value, bits)
            }
            (_, &[value]) => {
                let value = Arg::Reg(self.value(value), bytes);
                // The scalar forms take their upper lanes from one more operand.
                let mut operands = vec![value; if ty.is_vector() { 1 } else { 2 }];
                operands.extend(instructions::rounding_mode(op).map(Arg::Immediate));
                self.vector(legal(instructions::lanewise(self.features, op, ty)), bytes, &operands)
            }
            (Op::Mul, &[value, by]) if let Some(by @ 1..) = exprs.as_int(by).filter(|by| by.count_ones() == 1) => {
                let value = self.value(value);
                self.shift_lanes(Op::Shl, ty, value, Arg::Immediate(by.ilog2().into()))
            }
            (Op::Shl | Op::Shr, &[value, by]) if let Some(by) = exprs.as_idx(by) => {
                let value = self.value(value);
                self.shift_lanes(op, ty, value, Arg::Immediate(by & i64::from(ty.scalar.bits() - 1)))
            }
            (Op::And, &[shifted, mask]) if let Some((value, byte)) = self.single_byte(shifted, mask) => {
                let (value, size) = (self.value(value), ty.scalar.bytes());
                self.within_segments(value, &(0..bytes).map(|at| (at % size == 0).then_some(at + byte)).collect())
            }
            // Then legalisation left the same count in every lane.
            (Op::Shl | Op::Shr, &[value, by]) if !has(self.features, op, ty, ty) => {
                let (value, mut by) = (self.value(value), self.value(by));
                if ty.scalar.bits() < 64 {
                    let widen = legal(instructions::conversion(self.features, Scalar::U64, ty.scalar.unsigned()));
                    by = self.vector(widen, 16, &[Arg::Reg(by, 16)]);
                }
                self.shift_lanes(op, ty, value, Arg::Reg(by, 16))
            }
            (Op::Mul, &[a, b]) if instructions::lanewise(self.features, op, ty).is_none() => {
                let [a, b] = [a, b].map(|arg| self.value(arg));
                self.multiply_by_halves(ty.with_scalar(Scalar::U64), a, b)
            }
            (_, &[a, b]) => {
                let [a, b] = if instructions::commutes(op, ty.scalar) { self.best_last(a, b) } else { [a, b] };
                let (a, bytes) = (self.value(a), operand_bytes(ty));
                let b = if op == Op::MulPairs { self.operand(b, bytes) } else { self.operand_or_broadcast(b, bytes) };
                self.arithmetic(op, ty, a, b)
            }
            _ => unreachable!("{op:?} is not legal on {ty}"),
        }
    }

    /// The value and the number of its byte that `shifted & mask` keeps.
    fn single_byte(&self, shifted: ExprId, mask: ExprId) -> Option<(ExprId, u32)> {
        let (Op::Shr, &[value, by]) = (self.exprs.op(shifted), &self.exprs[shifted].args[..]) else { return None };
        let by = u32::try_from(self.exprs.as_idx(by)?).ok().filter(|&by| by < self.exprs.scalar(value).bits())?;
        (self.exprs.as_idx(mask) == Some(0xff) && by % 8 == 0).then_some((value, by / 8))
    }

    fn best_last(&self, a: ExprId, b: ExprId) -> [ExprId; 2] {
        let gain = |id: ExprId| (self.is_load(id), self.suits_last_operand(id));
        if gain(a) > gain(b) { [b, a] } else { [a, b] }
    }

    pub fn arithmetic(&mut self, op: Op, ty: Type, a: Reg, b: Arg) -> Reg {
        self.binary(legal(instructions::lanewise(self.features, op, ty)), width(ty), a, b)
    }

    pub fn on_registers(&mut self, op: Op, ty: Type, a: Reg, b: Reg) -> Reg {
        self.arithmetic(op, ty, a, Arg::Any(b, operand_bytes(ty)))
    }

    pub fn with_constant(&mut self, op: Op, ty: Type, value: Reg, bits: u64) -> Reg {
        let constant = self.constant_operand(&splat(ty.scalar, bits, width(ty)), operand_bytes(ty));
        self.arithmetic(op, ty, value, constant)
    }

    fn fused(&mut self, ty: Type, a: ExprId, b: ExprId, c: ExprId) -> Reg {
        let exprs = self.exprs;
        let signed = |id: ExprId| if exprs.op(id) == Op::Neg { (exprs[id].args[0], true) } else { (id, false) };
        let [(a, minus_a), (b, minus_b), (c, minus_c)] = [a, b, c].map(signed);
        let [a, b] = self.best_last(a, b);
        // Overwrite a value that is not needed again: a running sum, or the product so far of a polynomial.
        let into_addend = !self.suits_last_operand(c) || (self.is_load(c) && self.suits_last_operand(b));
        let [overwritten, middle, last] = if into_addend { [c, a, b] } else { [a, b, c] };
        let [overwritten, middle] = [overwritten, middle].map(|id| Arg::Reg(self.value(id), width(ty)));
        let args = [overwritten, middle, self.operand_or_broadcast(last, operand_bytes(ty))];
        self.compute(
            Form::InPlace(instructions::fused(ty, minus_a != minus_b, minus_c, into_addend)),
            VECTOR,
            width(ty),
            &args,
        )
    }

    /// `count` is an immediate, or the low 64 bits of a register.
    pub fn shift_lanes(&mut self, op: Op, ty: Type, value: Reg, count: Arg) -> Reg {
        let bits = ty.scalar.bits();
        if op == Op::Shr && ty.scalar.is_signed() && (bits == 8 || (bits == 64 && !self.is_avx512())) {
            // Extends the sign from where it has moved to.
            let unsigned = ty.with_scalar(ty.scalar.unsigned());
            let (moved, sign) =
                (self.shift_lanes(op, unsigned, value, count), self.shifted_bits(op, unsigned, 1 << (bits - 1), count));
            let flipped = self.on_registers(Op::Xor, ty, moved, sign);
            return self.on_registers(Op::Sub, ty, flipped, sign);
        }
        if bits > 8 {
            return self.binary(instructions::shift(op, ty.scalar), width(ty), value, count);
        }
        // Bytes shift as words, and then lose the bits that came from their neighbours.
        let (words, kept) = (
            self.binary(instructions::shift(op, Scalar::U16), width(ty), value, count),
            self.shifted_bits(op, ty, 0xff, count),
        );
        self.on_registers(Op::And, ty, words, kept)
    }

    /// `bits`, shifted without sign, in every lane of 8 or 64 bits.
    fn shifted_bits(&mut self, op: Op, ty: Type, bits: u64, count: Arg) -> Reg {
        let bytes = width(ty);
        if let Arg::Immediate(count) = count {
            return self.constant_register(&splat(
                ty.scalar,
                if op == Op::Shl { bits << count } else { bits >> count },
                bytes,
            ));
        }
        let unshifted = self.constant_register(&splat(Scalar::U64, bits, bytes));
        let shifted = self.binary(instructions::shift(op, Scalar::U64), bytes, unshifted, count);
        if ty.scalar.bits() == 8 { self.vector(Vpbroadcastb, bytes, &[Arg::Reg(shifted, 16)]) } else { shifted }
    }

    fn multiply_by_halves(&mut self, ty: Type, a: Reg, b: Reg) -> Reg {
        let [upper_a, upper_b] = [a, b].map(|value| self.shift_lanes(Op::Shr, ty, value, Arg::Immediate(32)));
        let [low, left, right] =
            [(a, b), (upper_a, b), (a, upper_b)].map(|(a, b)| self.on_registers(Op::MulHalves, ty, a, b));
        let middle = self.on_registers(Op::Add, ty, left, right);
        let middle = self.shift_lanes(Op::Shl, ty, middle, Arg::Immediate(32));
        self.on_registers(Op::Add, ty, low, middle)
    }
}
