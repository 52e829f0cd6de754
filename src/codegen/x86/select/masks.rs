//! Comparisons and blends. With AVX-512, a mask stays in a `k` register until something needs it as a vector.

use iced_x86::Mnemonic::*;

use super::{Selector, width};
use crate::codegen::x86::instructions::{by_float, by_size, masked_move};
use crate::codegen::x86::machine::{Arg, Condition, Form, GENERAL, MASK, Reg, VECTOR};
use crate::ir::{ExprId, Op, Type};

/// The immediate of `vcmpps` and `vpcmpd`.
fn predicate(op: Op) -> Arg {
    Arg::Immediate(match op {
        Op::Eq => 0,
        Op::Lt => 1,
        Op::Le => 2,
        _ => 4,
    })
}

impl Selector<'_> {
    /// Whether `id` is computed in a `k` register.
    pub fn is_mask(&self, id: ExprId) -> bool {
        let node = &self.exprs[id];
        let takes_masks = || node.args.iter().all(|&arg| self.is_mask(arg));
        let from = || self.exprs.ty(node.args[0]);
        match node.op {
            _ if !self.is_avx512() || !node.ty.is_vector() || node.ty.scalar.is_float() => false,
            Op::Eq | Op::Ne | Op::Lt | Op::Le => true,
            Op::Var(var) => self.vars[&var].class() == MASK,
            Op::And | Op::Or | Op::Xor | Op::Not | Op::Slice(_) => takes_masks(),
            Op::Cast => (from().scalar.is_signed() || node.ty.bytes() <= from().bytes()) && takes_masks(),
            Op::Concat => from().lanes >= 8 && takes_masks(),
            _ => false,
        }
    }

    pub fn mask_operation(&mut self, op: Op, ty: Type, args: &[ExprId]) -> Reg {
        if matches!(op, Op::Eq | Op::Ne)
            && self.exprs.op(args[0]) == Op::And
            && self.exprs.as_constant(args[1]) == Some(0)
        {
            let row = match op {
                Op::Eq => [Vptestnmb, Vptestnmw, Vptestnmd, Vptestnmq],
                _ => [Vptestmb, Vptestmw, Vptestmd, Vptestmq],
            };
            let (bits, bytes) = (self.exprs.args(args[0]), width(ty));
            let operands = [Arg::Reg(self.value(bits[0]), bytes), self.operand(bits[1], bytes)];
            return self.mask(by_size(ty.scalar, row), &operands);
        }
        if op.is_comparison() {
            let from = self.exprs.ty(args[0]);
            let mnemonic = match from.scalar {
                scalar if scalar.is_float() => by_float(from, [Vcmpss, Vcmpsd, Vcmpps, Vcmppd]),
                scalar if scalar.is_signed() => by_size(scalar, [Vpcmpb, Vpcmpw, Vpcmpd, Vpcmpq]),
                scalar => by_size(scalar, [Vpcmpub, Vpcmpuw, Vpcmpud, Vpcmpuq]),
            };
            let (a, b) = (Arg::Reg(self.value(args[0]), width(from)), self.operand_or_broadcast(args[1], width(from)));
            return self.mask(mnemonic, &[a, b, predicate(op)]);
        }
        if op == Op::Cast || op == Op::Slice(0) {
            return self.value_or_mask(args[0]);
        }
        let masks: Vec<Arg> = args.iter().map(|&arg| Arg::Reg(self.value_or_mask(arg), 8)).collect();
        match op {
            Op::And => self.mask(Kandq, &masks),
            Op::Or => self.mask(Korq, &masks),
            Op::Xor => self.mask(Kxorq, &masks),
            Op::Not => self.mask(Knotq, &masks),
            Op::Slice(start) => self.mask(Kshiftrq, &[masks[0], Arg::Immediate(start.into())]),
            _ => self.mask([Kunpckbw, Kunpckwd, Kunpckdq][(ty.lanes / 16).ilog2() as usize], &[masks[1], masks[0]]),
        }
    }

    pub fn mask_to_vector(&mut self, mask: Reg, ty: Type) -> Reg {
        self.vector(by_size(ty.scalar, [Vpmovm2b, Vpmovm2w, Vpmovm2d, Vpmovm2q]), width(ty), &[Arg::Reg(mask, 8)])
    }

    /// AVX2 has only `==` and a signed `>` for integers.
    pub fn compare_into_vector(&mut self, op: Op, a: ExprId, b: ExprId) -> Reg {
        let ty = self.exprs.ty(a);
        let bytes = width(ty);
        if ty.scalar.is_float() {
            let args = [Arg::Reg(self.value(a), bytes), self.operand(b, bytes), predicate(op)];
            return self.vector(by_float(ty, [Vcmpss, Vcmpsd, Vcmpps, Vcmppd]), bytes, &args);
        }
        let (mut sides, is_equality) = ([a, b].map(|side| self.value(side)), matches!(op, Op::Eq | Op::Ne));
        if ty.scalar.is_unsigned() && !is_equality {
            sides = sides.map(|side| self.with_constant(Op::Xor, ty, side, 1 << (ty.scalar.bits() - 1)));
        }
        // The table's instruction for `Lt` takes its operands the other way round.
        let [first, second] = if op == Op::Lt { [sides[1], sides[0]] } else { sides };
        let result = self.on_registers(if is_equality { Op::Eq } else { Op::Lt }, ty, first, second);
        if matches!(op, Op::Ne | Op::Le) { self.with_constant(Op::Xor, ty, result, u64::MAX) } else { result }
    }

    pub fn blend(&mut self, ty: Type, condition: ExprId, then: ExprId, otherwise: ExprId) -> Reg {
        let (mask, bytes) = (self.blend_mask(condition, ty), width(ty));
        if self.is_avx512() && self.exprs.as_constant(otherwise) == Some(0) {
            let args = [self.operand(then, bytes), Arg::Reg(mask, 8)];
            return self.compute(Form::Zeroing(masked_move(ty.scalar)), VECTOR, bytes, &args);
        }
        let args = [Arg::Reg(self.value(otherwise), bytes), self.operand(then, bytes), Arg::Reg(mask, bytes)];
        let form = match self.is_avx512() {
            true => Form::Masked(by_size(ty.scalar, [Vpblendmb, Vpblendmw, Vpblendmd, Vpblendmq])),
            false => Form::Plain(by_size(ty.scalar, [Vpblendvb, Vpblendvb, Vblendvps, Vblendvpd])),
        };
        self.compute(form, VECTOR, bytes, &args)
    }

    pub fn any_lane(&mut self, mask: ExprId) -> Condition {
        let ty = self.exprs.ty(mask);
        let mask = Arg::Reg(self.blend_mask(mask, ty), ty.bytes());
        let (bits, count) = match self.is_avx512() {
            true => (self.general(Kmovq, &[mask]), ty.lanes),
            false => (self.compute(Form::Plain(Vpmovmskb), GENERAL, 4, &[mask]), 32),
        };
        // A `k` register may hold anything beyond its lanes.
        let (tested, bytes) = (|bytes| Arg::Reg(bits, bytes), u32::from(count / 8).max(4));
        let lanes = if count < 32 { Arg::Immediate((1 << count) - 1) } else { tested(bytes) };
        self.effect(Form::Plain(Test), &[tested(bytes), lanes]);
        Condition::NotEqual
    }

    fn blend_mask(&mut self, condition: ExprId, ty: Type) -> Reg {
        let mask = self.value_or_mask(condition);
        match (mask.class(), self.is_avx512()) {
            (GENERAL, is_avx512) => {
                let ones = self.compute(Form::InPlace(Neg), GENERAL, 8, &[Arg::Reg(mask, 8)]);
                if is_avx512 {
                    return self.mask(Kmovq, &[Arg::Reg(ones, 8)]);
                }
                let low = self.in_vector(ones);
                self.vector(Vpbroadcastq, width(ty), &[Arg::Reg(low, 16)])
            }
            (VECTOR, true) => {
                self.mask(by_size(ty.scalar, [Vpmovb2m, Vpmovw2m, Vpmovd2m, Vpmovq2m]), &[Arg::Reg(mask, width(ty))])
            }
            _ => mask,
        }
    }
}
