//! Loads and stores of vectors. A buffer is bound once more for each type of vector that is accessed in it.
//!
//! Shared memory cannot have two types, so it is accessed lane by lane, which drivers merge again.

use rspirv::spirv::{Op as Opcode, StorageClass, Word};
use smallvec::{SmallVec, smallvec};

use super::{IN_ORDER, Writer};
use crate::ir::{ExprId, MAX_ACCESS_BYTES, Node, Op, Scalar, Type, VarId, recurse};

pub type Lanes = SmallVec<[Word; 4]>;

impl Writer<'_> {
    pub fn lanes(&mut self, id: ExprId) -> Lanes {
        let &Node { op, ty, ref args } = &self.exprs[id];
        recurse(|| match op {
            Op::Var(var) => self.vectors[&var].clone(),
            Op::Load => self.load_vector(self.buffer(args[0]), args[1], ty),
            Op::Broadcast => smallvec![self.value(args[0]); ty.lanes.into()],
            _ => args.iter().map(|&lane| self.value(lane)).collect(),
        })
    }

    /// Every binding starts on a multiple of 16 bytes.
    pub fn misalignment(&mut self, buffer: VarId) -> Word {
        let array = self.arrays[&buffer];
        let last = self.module.word(MAX_ACCESS_BYTES / array.element.bytes() - 1);
        self.module.emit(Opcode::BitwiseAnd, Scalar::U32, &[array.origin.expect("others are aligned"), last])
    }

    fn load_vector(&mut self, buffer: VarId, index: ExprId, ty: Type) -> Lanes {
        let position = self.position(buffer, index);
        let Some(pointer) = self.view_pointer(buffer, position, ty) else {
            return (0..ty.lanes).map(|lane| self.load(buffer, position, lane, ty.scalar)).collect();
        };
        let (vector_type, scalar) = (self.module.vector(ty), self.module.scalar(ty.scalar));
        let vector = self.module.emit_typed(Opcode::Load, vector_type, &[pointer]);
        let extract = |lane| self.module.builder.composite_extract(scalar, None, vector, [lane]).expect(IN_ORDER);
        (0..ty.lanes.into()).map(extract).collect()
    }

    pub fn store_vector(&mut self, buffer: VarId, index: ExprId, value: ExprId) {
        let (ty, lanes, position) = (self.exprs.ty(value), self.lanes(value), self.position(buffer, index));
        let Some(pointer) = self.view_pointer(buffer, position, ty) else {
            return (0..).zip(lanes).for_each(|(lane, value)| self.store(buffer, position, lane, ty.scalar, value));
        };
        let vector_type = self.module.vector(ty);
        let vector = self.module.emit_typed(Opcode::CompositeConstruct, vector_type, &lanes);
        self.module.builder.store(pointer, vector, None, []).expect(IN_ORDER);
    }

    /// Into the buffer's binding for items of `ty`, which span several elements, if it has one.
    pub fn view_pointer(&mut self, buffer: VarId, position: Word, ty: Type) -> Option<Word> {
        let variable = *self.views.get(&(buffer, ty))?;
        let elements = ty.bytes() / self.arrays[&buffer].element.bytes();
        let [member, shift] = [0, elements.ilog2()].map(|value| self.module.word(value));
        let position = self.module.emit(Opcode::ShiftRightLogical, Scalar::U32, &[position, shift]);
        let vector = self.module.vector(ty);
        let pointer = self.module.pointer(StorageClass::StorageBuffer, vector);
        Some(self.module.emit_typed(Opcode::AccessChain, pointer, &[variable, member, position]))
    }
}
