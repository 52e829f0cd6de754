//! Keeps from Vulkan's drivers the constants and indices that lead their compilers astray.

use rspirv::spirv::{GlslStd450Op as Glsl, Op as Opcode, Word};

use super::Writer;
use crate::ir::{ExprId, Op, Scalar};

impl Writer<'_> {
    pub fn operand(&mut self, id: ExprId, position: usize) -> Word {
        let (op, operand) = (self.exprs.op(id), self.exprs[id].args[position]);
        let (ty, value) = (self.exprs.scalar(operand), self.value(operand));
        match (op, self.exprs.as_constant(operand)) {
            // Mesa's lavapipe folds `x * 0` and `x + 0` whatever the execution mode says, which is wrong for NaN,
            // infinities and negative zero.
            (Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Fma, Some(0)) if ty.is_float() => self.hidden_zero(ty),
            // NVIDIA's finds where shifts swap two bytes, and then leaves the result undefined.
            (Op::Shr, Some(count)) if position == 1 && (ty.bits() == 16 || count % 8 == 0) => self.disguised(value, ty),
            // It also tests the lowest of 64 bits wrongly, even through a cast to fewer.
            (Op::And, Some(1)) if ty.is_integer() => self.disguised(value, ty),
            _ => value,
        }
    }

    /// How many elements `bytes` are. NVIDIA's compiler fuses a constant shift with the addition of an index,
    /// and may then take two such sums for one.
    pub fn in_elements(&mut self, bytes: Word, element: Scalar) -> Word {
        let count = self.module.word(element.bytes().ilog2());
        let count = self.disguised(count, Scalar::U32);
        self.module.emit(Opcode::ShiftRightLogical, Scalar::U32, &[bytes, count])
    }

    /// The same index into a thread's own array. To keep such an array in registers, NVIDIA's compiler takes the index
    /// apart, as if no step of it could wrap.
    pub fn private_index(&mut self, index: Word, length: u32) -> Word {
        let last = self.module.word(length.saturating_sub(1));
        self.extended(Glsl::UMin, Scalar::U32, &[index, last])
    }

    fn hidden_zero(&mut self, ty: Scalar) -> Word {
        self.cast(self.vars[&self.zero], Scalar::U32, ty)
    }

    fn disguised(&mut self, value: Word, ty: Scalar) -> Word {
        let zero = self.hidden_zero(ty);
        self.module.emit(Opcode::BitwiseXor, ty, &[value, zero])
    }
}
