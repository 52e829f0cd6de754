//! Expressions, as instructions.

use rspirv::dr::Operand;
use rspirv::spirv::{Decoration, GlslStd450Op as Glsl, Op as Opcode, Word};
use smallvec::SmallVec;

use super::{IN_ORDER, Writer};
use crate::ir::{ExprId, Node, Op, Scalar, recurse};

impl Writer<'_> {
    pub fn value(&mut self, id: ExprId) -> Word {
        let &Node { op, ty, ref args } = &self.exprs[id];
        match op {
            Op::Const(bits) => {
                let constant = self.module.constant(ty.scalar, bits);
                self.floats.extend(self.exprs.as_float(id).map(|value| (constant, value)));
                constant
            }
            Op::Convert => {
                let float = recurse(|| self.truncated(args[0]));
                self.operation(op, self.exprs.scalar(args[0]), ty.scalar, &[float])
            }
            Op::Var(var) => self.vars[&var],
            Op::Load => recurse(|| {
                let buffer = self.buffer(args[0]);
                let position = self.position(buffer, args[1]);
                self.load(buffer, position, 0, ty.scalar)
            }),
            Op::Extract(lane) => self.lanes(args[0])[usize::from(lane)],
            Op::Misalignment => self.misalignment(self.buffer(args[0])),
            Op::SubgroupWidth => match self.subgroup {
                Some(subgroup) => subgroup.width,
                None => self.module.word(1),
            },
            Op::TruncDiv | Op::TruncRem if ty.scalar.bits() == 64 => recurse(|| self.divide_long(op, args[0], args[1])),
            // Without a sign to extend, widening is one instruction.
            Op::Cast if ty.scalar.is_integer() && self.is_never_negative(args[0]) => {
                let value = recurse(|| self.value(args[0]));
                self.cast(value, self.exprs.scalar(args[0]).unsigned(), ty.scalar)
            }
            _ => {
                let operands: SmallVec<[Word; 3]> = recurse(|| args.iter().map(|&arg| self.operand(op, arg)).collect());
                self.operation(op, self.exprs.scalar(args[0]), ty.scalar, &operands)
            }
        }
    }

    fn is_never_negative(&self, id: ExprId) -> bool {
        self.exprs.scalar(id).is_signed() && self.exprs.range(id).ints().0 >= 0
    }

    /// `from` is the type of the first operand.
    pub fn operation(&mut self, op: Op, from: Scalar, to: Scalar, operands: &[Word]) -> Word {
        match op {
            Op::Round | Op::Trunc | Op::Floor | Op::Ceil if to == Scalar::F64 => self.round_double(op, operands[0]),
            _ if let Some(result) = self.call_routine(op, from, to, operands) => result,
            Op::Select => self.module.emit(Opcode::Select, to, operands),
            Op::Cast => self.cast(operands[0], from, to),
            Op::Bitcast => self.bitcast(operands[0], from, to),
            Op::Convert if to.is_signed() => self.module.emit(Opcode::ConvertFToS, to, operands),
            Op::Convert => self.module.emit(Opcode::ConvertFToU, to, operands),
            _ if from == Scalar::Bool => self.logical(op, operands),
            _ if from.is_float() => self.float(op, to, operands),
            _ => self.integer(op, from, to, operands),
        }
    }

    pub fn extended(&mut self, function: Glsl, result: Scalar, operands: &[Word]) -> Word {
        let (ty, glsl) = (self.module.scalar(result), self.module.glsl);
        let operands = operands.iter().map(|&operand| Operand::IdRef(operand));
        self.module.builder.ext_inst(ty, None, glsl, function as u32, operands).expect(IN_ORDER)
    }

    fn logical(&mut self, op: Op, operands: &[Word]) -> Word {
        let opcode = match op {
            Op::And => Opcode::LogicalAnd,
            Op::Or => Opcode::LogicalOr,
            Op::Not => Opcode::LogicalNot,
            Op::Eq => Opcode::LogicalEqual,
            Op::Xor | Op::Ne => Opcode::LogicalNotEqual,
            // False is less than true.
            Op::Lt | Op::Le => {
                let first_is_false = self.logical(Op::Not, &operands[..1]);
                return self.logical(if op == Op::Lt { Op::And } else { Op::Or }, &[first_is_false, operands[1]]);
            }
            _ => unreachable!("{op:?} is not legal on bools"),
        };
        self.module.emit(opcode, Scalar::Bool, operands)
    }

    pub fn float(&mut self, op: Op, to: Scalar, operands: &[Word]) -> Word {
        let result = match op {
            Op::Add => self.module.emit(Opcode::FAdd, to, operands),
            Op::Sub => self.module.emit(Opcode::FSub, to, operands),
            Op::Mul => self.module.emit(Opcode::FMul, to, operands),
            Op::Div | Op::RoughDiv => self.module.emit(Opcode::FDiv, to, operands),
            Op::Neg => self.module.emit(Opcode::FNegate, to, operands),
            Op::Eq => self.module.emit(Opcode::FOrdEqual, to, operands),
            Op::Ne => self.module.emit(Opcode::FUnordNotEqual, to, operands),
            Op::Lt => self.module.emit(Opcode::FOrdLessThan, to, operands),
            Op::Le => self.module.emit(Opcode::FOrdLessThanEqual, to, operands),
            Op::Abs => self.extended(Glsl::FAbs, to, operands),
            Op::Sqrt => self.extended(Glsl::Sqrt, to, operands),
            Op::Floor => self.extended(Glsl::Floor, to, operands),
            Op::Ceil => self.extended(Glsl::Ceil, to, operands),
            Op::Round => self.extended(Glsl::RoundEven, to, operands),
            Op::Trunc => self.extended(Glsl::Trunc, to, operands),
            Op::Fma => self.extended(Glsl::Fma, to, operands),
            // GLSL's own leave the result for a NaN open.
            Op::Min | Op::Max => {
                let ordered = if op == Op::Min { [operands[0], operands[1]] } else { [operands[1], operands[0]] };
                let takes_first = self.operation(Op::Lt, to, Scalar::Bool, &ordered);
                self.module.emit(Opcode::Select, to, &[takes_first, operands[0], operands[1]])
            }
            _ => unreachable!("{op:?} is not legal on floats"),
        };
        self.forbid_contraction(op, result);
        result
    }

    pub fn forbid_contraction(&mut self, op: Op, result: Word) {
        if matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Div | Op::RoughDiv | Op::Neg | Op::Fma) {
            self.module.builder.decorate(result, Decoration::NoContraction, []);
        }
    }

    fn integer(&mut self, op: Op, from: Scalar, to: Scalar, operands: &[Word]) -> Word {
        let signed = from.is_signed();
        let opcode = match (op, signed) {
            (Op::Add, _) => Opcode::IAdd,
            (Op::Sub, _) => Opcode::ISub,
            (Op::Mul, _) => Opcode::IMul,
            (Op::And, _) => Opcode::BitwiseAnd,
            (Op::Or, _) => Opcode::BitwiseOr,
            (Op::Xor, _) => Opcode::BitwiseXor,
            (Op::Not, _) => Opcode::Not,
            (Op::Shl, _) => Opcode::ShiftLeftLogical,
            (Op::Shr, true) => Opcode::ShiftRightArithmetic,
            (Op::Shr, false) => Opcode::ShiftRightLogical,
            (Op::Eq, _) => Opcode::IEqual,
            (Op::Ne, _) => Opcode::INotEqual,
            (Op::Lt, true) => Opcode::SLessThan,
            (Op::Lt, false) => Opcode::ULessThan,
            (Op::Le, true) => Opcode::SLessThanEqual,
            (Op::Le, false) => Opcode::ULessThanEqual,
            (Op::TruncDiv, true) => Opcode::SDiv,
            (Op::TruncDiv, false) => Opcode::UDiv,
            (Op::TruncRem, false) => Opcode::UMod,
            // Vulkan leaves `OpSRem` undefined for negative operands.
            (Op::TruncRem, true) => {
                let quotient = self.module.emit(Opcode::SDiv, to, operands);
                let multiple = self.module.emit(Opcode::IMul, to, &[quotient, operands[1]]);
                return self.module.emit(Opcode::ISub, to, &[operands[0], multiple]);
            }
            (Op::Min, _) => return self.extended(if signed { Glsl::SMin } else { Glsl::UMin }, to, operands),
            (Op::Max, _) => return self.extended(if signed { Glsl::SMax } else { Glsl::UMax }, to, operands),
            (Op::MulHigh, _) => {
                let half = self.module.scalar(to);
                let halves = self.module.builder.type_struct([half, half]);
                let multiply = if signed { Opcode::SMulExtended } else { Opcode::UMulExtended };
                let product = self.module.emit_typed(multiply, halves, operands);
                return self.module.builder.composite_extract(half, None, product, [1]).expect(IN_ORDER);
            }
            _ => unreachable!("{op:?} is not legal on {from}"),
        };
        self.module.emit(opcode, to, operands)
    }

    pub fn cast(&mut self, value: Word, from: Scalar, to: Scalar) -> Word {
        let opcode = match (from.is_float(), to.is_float()) {
            _ if from == Scalar::Bool => {
                let (one, zero) = (self.module.constant(to, 1), self.module.constant(to, 0));
                return self.module.emit(Opcode::Select, to, &[value, one, zero]);
            }
            (false, true) if from.is_signed() => Opcode::ConvertSToF,
            (false, true) => Opcode::ConvertUToF,
            _ if from.bits() == to.bits() => return value,
            (true, _) => Opcode::FConvert,
            _ if from.is_signed() && to.bits() == 64 => return self.extend_sign_by_words(value, from),
            _ if from.is_signed() => Opcode::SConvert,
            _ => Opcode::UConvert,
        };
        self.module.emit(opcode, to, &[value])
    }

    /// Mesa 22.3 gets the comparison of a 64-bit `OpSConvert` with a constant wrong.
    fn extend_sign_by_words(&mut self, value: Word, from: Scalar) -> Word {
        let (low, sign_bit) = (self.cast(value, from, Scalar::I32), self.module.word(31));
        let high = self.module.emit(Opcode::ShiftRightArithmetic, Scalar::I32, &[low, sign_bit]);
        self.module.join_words(low, high, Scalar::I64)
    }

    pub fn bitcast(&mut self, value: Word, from: Scalar, to: Scalar) -> Word {
        match (from, to) {
            _ if self.module.scalar(from) == self.module.scalar(to) => value,
            // A SPIR-V bool has no bits.
            (Scalar::Bool, _) => self.cast(value, from, to),
            (_, Scalar::Bool) => {
                let zero = self.module.constant(from, 0);
                self.module.emit(Opcode::INotEqual, to, &[value, zero])
            }
            _ => self.module.emit(Opcode::Bitcast, to, &[value]),
        }
    }
}
