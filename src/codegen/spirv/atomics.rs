//! Atomic updates. Vulkan has them on 32-bit integers, so memory that takes one is declared as those.

use rspirv::spirv::{LoopControl, MemorySemantics, Op as Opcode, Scope, StorageClass, Word};

use super::{IN_ORDER, Writer};
use crate::ir::{ExprId, Op, Scalar, Set, Stmt, StoreMode, VarId, visit};

pub fn updated_atomically(body: &[Stmt]) -> Set<VarId> {
    let mut buffers = Set::default();
    visit(body, &mut |stmt| {
        if let Stmt::Store { buffer, mode: StoreMode::Atomic(_), .. } = *stmt {
            buffers.insert(buffer);
        }
    });
    buffers
}

impl Writer<'_> {
    pub fn update_atomically(&mut self, buffer: VarId, index: ExprId, op: Op, value: ExprId) {
        let (scalar, value) = (self.exprs.scalar(value), self.value(value));
        let position = self.position(buffer, index);
        let pointer = self.element(buffer, position, 0);
        let is_shared = self.arrays[&buffer].class == StorageClass::Workgroup;
        let scope = self.module.word(if is_shared { Scope::Workgroup } else { Scope::Device } as u32);
        let place = [pointer, scope, self.module.word(MemorySemantics::RELAXED.bits())];
        let opcode = match (op, scalar) {
            (Op::Mul, _) | (_, Scalar::F32) => return self.retry_until_alone(place, op, scalar, value),
            (Op::Add, _) => Opcode::AtomicIAdd,
            (Op::Min, Scalar::I32) => Opcode::AtomicSMin,
            (Op::Max, Scalar::I32) => Opcode::AtomicSMax,
            (Op::Min, _) => Opcode::AtomicUMin,
            (Op::Max, _) => Opcode::AtomicUMax,
            (Op::And, _) => Opcode::AtomicAnd,
            (Op::Or, _) => Opcode::AtomicOr,
            (Op::Xor, _) => Opcode::AtomicXor,
            _ => unreachable!("{op:?} is no update's operator"),
        };
        self.module.emit(opcode, Scalar::U32, &[&place[..], &[value]].concat());
    }

    /// `place` is the pointer, the scope and the memory order.
    fn retry_until_alone(&mut self, place: [Word; 3], op: Op, scalar: Scalar, value: Word) {
        let (word, before) = (self.module.scalar(Scalar::U32), self.block);
        let first = self.module.emit(Opcode::AtomicLoad, Scalar::U32, &place);
        let [header, step, after, found] = std::array::from_fn(|_| self.module.builder.id());

        self.jump(header, header);
        let expected = self.module.builder.phi(word, None, [(first, before), (found, step)]).expect(IN_ORDER);
        let old = self.bitcast(expected, Scalar::U32, scalar);
        let new = self.operation(op, scalar, scalar, &[value, old]);
        let (new, [pointer, scope, order]) = (self.bitcast(new, scalar, Scalar::U32), place);
        let builder = &mut self.module.builder;
        builder
            .atomic_compare_exchange(word, Some(found), pointer, scope, order, order, new, expected)
            .expect(IN_ORDER);
        let was_alone = self.module.emit(Opcode::IEqual, Scalar::Bool, &[found, expected]);
        self.module.builder.loop_merge(after, step, LoopControl::NONE, []).expect(IN_ORDER);
        self.module.builder.branch_conditional(was_alone, after, step, []).expect(IN_ORDER);
        self.begin(step);
        self.jump(header, after);
    }
}
