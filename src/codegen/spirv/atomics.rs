//! Atomic updates. Vulkan has them on integers of 32 and 64 bits, so memory that takes one is declared as those. A
//! buffer of narrower elements is bound once more, as words.

use rspirv::spirv::{Capability, MemorySemantics, Op as Opcode, Scope, StorageClass};

use super::Writer;
use crate::ir::{ExprId, Op, Scalar, StoreMode, VarId};

fn opcode(op: Op, scalar: Scalar) -> Opcode {
    match (op, scalar.is_signed()) {
        (Op::Add, _) => Opcode::AtomicIAdd,
        (Op::Min, true) => Opcode::AtomicSMin,
        (Op::Max, true) => Opcode::AtomicSMax,
        (Op::Min, false) => Opcode::AtomicUMin,
        (Op::Max, false) => Opcode::AtomicUMax,
        (Op::And, _) => Opcode::AtomicAnd,
        (Op::Or, _) => Opcode::AtomicOr,
        (Op::Xor, _) => Opcode::AtomicXor,
        _ => unreachable!("an atomic {op:?} is not legal"),
    }
}

impl Writer<'_> {
    pub fn update_atomically(&mut self, buffer: VarId, index: ExprId, mode: StoreMode, value: ExprId) {
        let (scalar, value) = (self.exprs.scalar(value), self.value(value));
        if scalar.bits() == 64 {
            self.module.require(Capability::Int64Atomics, None);
        }
        let position = self.position(buffer, index);
        let pointer = self.view_pointer(buffer, position, scalar.into());
        let pointer = pointer.unwrap_or_else(|| self.element(buffer, position, 0));
        let is_shared = self.arrays[&buffer].class == StorageClass::Workgroup;
        let scope = self.module.word(if is_shared { Scope::Workgroup } else { Scope::Device } as u32);
        let order = self.module.word(MemorySemantics::RELAXED.bits());
        let (var, opcode, operands) = match mode {
            StoreMode::Atomic(op) => (None, opcode(op, scalar), vec![value]),
            StoreMode::Claim(var) => (Some(var), Opcode::AtomicIAdd, vec![value]),
            StoreMode::Swap { expected, found } => {
                (Some(found), Opcode::AtomicCompareExchange, vec![order, value, self.value(expected)])
            }
            _ => unreachable!("{mode:?} is not legal"),
        };
        let found = self.module.emit(opcode, scalar, &[&[pointer, scope, order][..], &operands].concat());
        self.vars.extend(var.map(|var| (var, found)));
    }
}
