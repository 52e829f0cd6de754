//! Translates expressions: the dispatch, and the operations that scalars and vectors share.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, types};

use super::address::ACCESS;
use super::function::{Translator, machine_type};
use crate::codegen::layout::{SLOT_BYTES, field_offset};
use crate::ir::{ExprId, Features, Node, Op, Scalar, Type, recurse, to_memory};

impl Translator<'_, '_> {
    /// Operands are computed just before their user, which keeps few registers live.
    pub fn value(&mut self, id: ExprId) -> Value {
        let exprs = self.exprs;
        let &Node { op, ty, ref args } = &exprs[id];
        match (op, &args[..]) {
            (Op::Var(var), _) => self.vars[&var],
            (Op::Const(bits), _) => self.constant(ty.scalar, bits),
            (Op::FunctionAddress(function), _) => {
                let function = self.symbols.function(function, self.at.func);
                self.at.ins().func_addr(types::I64, function)
            }
            (Op::DataAddress(data), _) => {
                let data = self.symbols.data(data, self.at.func);
                self.at.ins().symbol_value(types::I64, data)
            }
            _ => recurse(|| self.operation(op, ty, args)),
        }
    }

    fn operation(&mut self, op: Op, ty: Type, args: &[ExprId]) -> Value {
        let from = self.exprs.ty(args[0]);
        match op {
            Op::Load => return self.variable(args[0]).unwrap_or_else(|| self.load(ty, args[0], args[1])),
            Op::Address { element, .. } => {
                let buffer = self.value(args[0]);
                return self.element_address(buffer, args[1], element);
            }
            Op::Broadcast => return self.broadcast(ty, args[0]),
            Op::Build => return self.build(ty, args),
            Op::Cast if ty.is_vector() => return self.cast_vector(ty, args[0]),
            _ => {}
        }
        let values: smallvec::SmallVec<[Value; 3]> = args.iter().map(|&arg| self.value(arg)).collect();
        match (op, &values[..]) {
            (Op::Field(field), &[buffer]) => self.at.ins().load(machine_type(ty), ACCESS, buffer, field_offset(field)),
            (Op::Unpack(slot), &[array]) => {
                self.at.ins().load(machine_type(ty), ACCESS, array, slot as i32 * SLOT_BYTES)
            }
            (Op::Cast, &[value]) => self.cast_scalar(value, from.scalar, ty.scalar),
            (Op::Convert, &[value]) if ty.is_vector() => self.convert_vector(value),
            (Op::Convert, &[value]) => self.convert_scalar(value, ty.scalar),
            (Op::Bitcast, &[value]) => self.bitcast(value, from, ty),
            (Op::Extract(lane), &[vector]) => self.at.ins().extractlane(vector, lane as u8),
            (Op::Slice(lane), &[vector]) if !ty.is_vector() => self.at.ins().extractlane(vector, lane as u8),
            (Op::Slice(start), &[vector]) => self.slice(vector, u32::from(start) * ty.scalar.bytes()),
            (Op::AnyLane { .. }, &[mask]) => self.at.ins().vany_true(mask),
            (Op::Concat, &[low, high]) => self.concat(low, high, from),
            (Op::Shuffle(pattern), &[a, b]) => self.shuffle(a, b, ty, &self.exprs[pattern]),
            (Op::Permute | Op::PermuteBytes, &[values, indices]) => self.permute(values, indices, ty),
            (Op::Select, &[condition, a, b]) => self.select(condition, a, b),
            (Op::Fma, &[a, b, c]) => self.at.ins().fma(a, b, c),
            (_, &[a, b]) if op.is_comparison() => self.compare(op, from.scalar, a, b),
            (_, &[value]) => self.unary(op, ty.scalar, value),
            (_, &[a, b]) if ty.scalar.is_float() => self.float_binary(op, a, b),
            (_, &[a, b]) => self.integer_binary(op, ty, a, b),
            _ => unreachable!("{op:?} is not legal"),
        }
    }

    pub fn constant(&mut self, scalar: Scalar, bits: u64) -> Value {
        match scalar {
            Scalar::F32 => self.at.ins().f32const(Ieee32::with_bits(bits as u32)),
            Scalar::F64 => self.at.ins().f64const(Ieee64::with_bits(bits)),
            _ => self.at.ins().iconst(machine_type(scalar), to_memory(scalar, bits) as i64),
        }
    }

    fn unary(&mut self, op: Op, scalar: Scalar, value: Value) -> Value {
        let ins = self.at.ins();
        match op {
            Op::Not if scalar == Scalar::Bool => ins.bxor_imm_u(value, 1),
            Op::Not => ins.bnot(value),
            Op::Neg => ins.fneg(value),
            Op::Abs => ins.fabs(value),
            Op::Sqrt => ins.sqrt(value),
            Op::Floor => ins.floor(value),
            Op::Ceil => ins.ceil(value),
            Op::Round => ins.nearest(value),
            Op::Trunc => ins.trunc(value),
            _ => unreachable!("{op:?} is not legal"),
        }
    }

    pub fn float_binary(&mut self, op: Op, a: Value, b: Value) -> Value {
        match op {
            Op::Add => self.at.ins().fadd(a, b),
            Op::Sub => self.at.ins().fsub(a, b),
            Op::Mul => self.at.ins().fmul(a, b),
            Op::Div => self.at.ins().fdiv(a, b),
            // Cranelift knows exactly these shapes as x86's one-instruction minimum and maximum.
            Op::Min | Op::Max => {
                let (lesser, greater) = if op == Op::Min { (a, b) } else { (b, a) };
                let condition = self.at.ins().fcmp(FloatCC::LessThan, lesser, greater);
                self.select(condition, a, b)
            }
            _ => unreachable!("{op:?} is not legal on floats"),
        }
    }

    pub fn integer_binary(&mut self, op: Op, ty: Type, a: Value, b: Value) -> Value {
        match op {
            Op::Mul if let Some(factor) = self.uniform_constant(b).filter(|factor| factor.is_power_of_two()) => {
                return self.at.ins().ishl_imm_u(a, i64::from(factor.ilog2()));
            }
            Op::Mul if ty.is_vector() => return self.multiply_vectors(ty, a, b),
            Op::MulHigh if ty.is_vector() => return self.multiply_high_vectors(ty, a, b),
            _ => {}
        }
        let b = if matches!(op, Op::Shl | Op::Shr) && ty.is_vector() { self.uniform_lane(b, ty.scalar) } else { b };
        let ins = self.at.ins();
        match (op, ty.scalar.is_signed()) {
            (Op::Add, _) => ins.iadd(a, b),
            (Op::Sub, _) => ins.isub(a, b),
            (Op::Mul, _) => ins.imul(a, b),
            (Op::And, _) => ins.band(a, b),
            (Op::Or, _) => ins.bor(a, b),
            (Op::Xor, _) => ins.bxor(a, b),
            (Op::Shl, _) => ins.ishl(a, b),
            (Op::Shr, true) => ins.sshr(a, b),
            (Op::Shr, false) => ins.ushr(a, b),
            (Op::Min, true) => ins.smin(a, b),
            (Op::Min, false) => ins.umin(a, b),
            (Op::Max, true) => ins.smax(a, b),
            (Op::Max, false) => ins.umax(a, b),
            (Op::Average, _) => ins.avg_round(a, b),
            (Op::SaturatingAdd, true) => ins.sadd_sat(a, b),
            (Op::SaturatingAdd, false) => ins.uadd_sat(a, b),
            (Op::SaturatingSub, true) => ins.ssub_sat(a, b),
            (Op::SaturatingSub, false) => ins.usub_sat(a, b),
            (Op::MulHigh, true) => ins.smulhi(a, b),
            (Op::MulHigh, false) => ins.umulhi(a, b),
            (Op::TruncDiv, true) => ins.sdiv(a, b),
            (Op::TruncDiv, false) => ins.udiv(a, b),
            (Op::TruncRem, true) => ins.srem(a, b),
            (Op::TruncRem, false) => ins.urem(a, b),
            _ => unreachable!("{op:?} is not legal on {ty}"),
        }
    }

    fn compare(&mut self, op: Op, scalar: Scalar, a: Value, b: Value) -> Value {
        let (float, signed) = match op {
            Op::Eq => (FloatCC::Equal, IntCC::Equal),
            Op::Ne => (FloatCC::NotEqual, IntCC::NotEqual),
            Op::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
            _ => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
        };
        let ty = self.type_of(b);
        match scalar {
            // Without AVX, `cmpps` faults on unaligned memory, yet Cranelift would fold a load into it.
            _ if scalar.is_float() && ty.is_vector() && !self.features.intersects(Features::AVX2 | Features::NEON) => {
                let b = self.at.ins().bitcast(ty, MemFlagsData::new(), b);
                self.at.ins().fcmp(float, a, b)
            }
            _ if scalar.is_float() => self.at.ins().fcmp(float, a, b),
            _ if scalar.is_signed() => self.at.ins().icmp(signed, a, b),
            _ => self.at.ins().icmp(signed.unsigned(), a, b),
        }
    }

    fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        if !self.type_of(condition).is_vector() {
            return self.at.ins().select(condition, a, b);
        }
        let mask = self.reinterpret(condition, self.type_of(a));
        self.at.ins().bitselect(mask, a, b)
    }

    pub fn resize_integer(&mut self, value: Value, from: Scalar, to: Scalar) -> Value {
        match to.bits().cmp(&from.bits()) {
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Less => self.at.ins().ireduce(machine_type(to), value),
            _ if from.is_signed() => self.at.ins().sextend(machine_type(to), value),
            _ => self.at.ins().uextend(machine_type(to), value),
        }
    }

    fn cast_scalar(&mut self, value: Value, from: Scalar, to: Scalar) -> Value {
        match (from, to) {
            _ if from == to => value,
            (Scalar::F32, Scalar::F64) => self.at.ins().fpromote(types::F64, value),
            (Scalar::F64, Scalar::F32) => self.at.ins().fdemote(types::F32, value),
            _ if !to.is_float() => self.resize_integer(value, from, to),
            _ if from.is_signed() => self.at.ins().fcvt_from_sint(machine_type(to), value),
            _ => self.at.ins().fcvt_from_uint(machine_type(to), value),
        }
    }

    /// The saturating forms, because a hoisted conversion may see a value that its guard would have
    /// rejected, and the others trap. In range they cost the same.
    fn convert_scalar(&mut self, value: Value, to: Scalar) -> Value {
        match to {
            Scalar::U64 => self.at.ins().fcvt_to_uint_sat(types::I64, value),
            Scalar::U32 => {
                let wide = self.at.ins().fcvt_to_sint_sat(types::I64, value);
                self.at.ins().ireduce(types::I32, wide)
            }
            _ => self.at.ins().fcvt_to_sint_sat(machine_type(to), value),
        }
    }
}
