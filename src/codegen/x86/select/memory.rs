//! Loads and stores, and the operands that stand for a load.

use iced_x86::Mnemonic::*;

use super::{Selector, class_of, width};
use crate::codegen::layout::{SLOT_BYTES, field_offset};
use crate::codegen::x86::instructions::masked_move;
use crate::codegen::x86::machine::{Arg, Base, Condition, Exit, Form, GENERAL, MASK, Memory, RAX, Reg, VECTOR};
use crate::ir::{ExprId, Op, Scalar, StoreMode, Type, VarId};

const LOCKED: [(Op, iced_x86::Mnemonic); 4] = [(Op::Add, Add), (Op::And, And), (Op::Or, Or), (Op::Xor, Xor)];

impl Selector<'_> {
    fn variable(&self, buffer: ExprId) -> Option<Reg> {
        self.variables.get(&self.exprs.as_var(buffer)?).copied()
    }

    pub fn is_load(&self, id: ExprId) -> bool {
        self.exprs.op(id) == Op::Load && self.variable(self.exprs[id].args[0]).is_none()
    }

    /// Where `id` lies, if it is a load of just so many bytes.
    pub fn place_of(&mut self, id: ExprId, bytes: u32) -> Option<Memory> {
        let node = &self.exprs[id];
        (self.is_load(id) && node.ty.bytes() == bytes)
            .then(|| self.element(node.args[0], node.args[1], node.ty.scalar, bytes))
    }

    /// The last operand of a vector instruction that reads `bytes` of it.
    pub fn operand(&mut self, id: ExprId, bytes: u32) -> Arg {
        let node = &self.exprs[id];
        if let Some(constant) = self.constant_bytes(id) {
            return self.constant_operand(&constant, bytes);
        }
        match (node.op, &node.args[..]) {
            (Op::Cast, &[inner]) if self.keeps_bits(id) => self.operand(inner, bytes),
            _ => self.place_of(id, bytes).map_or_else(|| Arg::Any(self.value(id), bytes), Arg::Memory),
        }
    }

    /// The same, where the instruction's lanes are those of `id`, and it can repeat one from memory.
    pub fn operand_or_broadcast(&mut self, id: ExprId, bytes: u32) -> Arg {
        let node = &self.exprs[id];
        let lane = node.ty.scalar.bytes();
        if self.is_avx512()
            && node.op == Op::Broadcast
            && lane >= 4
            && let Some(place) = self.place_of(node.args[0], lane)
        {
            return Arg::Memory(Memory { is_broadcast: true, ..place });
        }
        self.operand(id, bytes)
    }

    /// Whether `id` saves an instruction, or may save a register, as the last operand.
    pub fn suits_last_operand(&self, id: ExprId) -> bool {
        let node = &self.exprs[id];
        match node.op {
            Op::Const(_) => true,
            Op::Broadcast => self.suits_last_operand(node.args[0]),
            Op::Cast => self.keeps_bits(id) && self.suits_last_operand(node.args[0]),
            Op::Var(var) => self.vars.get(&var).is_some_and(|&reg| self.is_invariant(reg)),
            _ => self.is_load(id),
        }
    }

    fn keeps_bits(&self, cast: ExprId) -> bool {
        let (to, from) = (self.exprs.scalar(cast), self.exprs.scalar(self.exprs[cast].args[0]));
        to.is_integer() && from.is_integer() && to.bits() == from.bits()
    }

    pub fn read(&mut self, op: Op, ty: Type, args: &[ExprId]) -> Reg {
        let place = match op {
            Op::Load if let Some(value) = self.variable(args[0]) => return value,
            Op::Field(_) | Op::Unpack(_) => self.start_of(args[0], ty.bytes()),
            Op::GatherWords => self.element(args[0], args[1], Scalar::U8, ty.bytes()),
            _ => self.element(args[0], args[1], ty.scalar, ty.bytes()),
        };
        match op {
            Op::Load => self.load(ty, place),
            Op::Field(field) => self.load(ty, Memory { offset: place.offset + field_offset(field), ..place }),
            Op::Unpack(slot) => self.load(ty, Memory { offset: place.offset + slot as i32 * SLOT_BYTES, ..place }),
            Op::LoadFirst if !self.is_avx512() => {
                let args = [self.first_words(ty, args[2]), Arg::Memory(Memory { bytes: width(ty), ..place })];
                self.fresh(Form::Plain(Vmaskmovps), VECTOR, width(ty), &args)
            }
            Op::LoadFirst => {
                let args = [Arg::Memory(Memory { bytes: width(ty), ..place }), self.first_lanes(args[2])];
                self.fresh(Form::Zeroing(masked_move(ty.scalar)), VECTOR, width(ty), &args)
            }
            Op::Gather => self.gather(ty, place, args[2], 4),
            Op::GatherWords => self.gather(ty, place, args[2], 1),
            _ => unreachable!("{op:?} is not legal"),
        }
    }

    /// Reads only the bytes of `ty`.
    pub fn load(&mut self, ty: Type, place: Memory) -> Reg {
        let source = Arg::Memory(place);
        match ty.bytes() {
            _ if class_of(ty) == GENERAL => self.extended(source, ty.scalar),
            2 => self.vector(Vpbroadcastw, 16, &[source]),
            4 => self.vector(Vmovss, 16, &[source]),
            8 => self.vector(Vmovsd, 16, &[source]),
            bytes => self.vector(Vmovups, bytes, &[source]),
        }
    }

    pub fn write(&mut self, place: Memory, value: Reg) {
        let args = [Arg::Memory(place), Arg::Reg(value, place.bytes), Arg::Immediate(0)];
        match place.bytes {
            _ if value.class() == GENERAL => self.effect(Form::Plain(Mov), &args[..2]),
            2 => self.effect(Form::Plain(Vpextrw), &args),
            4 => self.effect(Form::Plain(Vmovss), &args[..2]),
            8 => self.effect(Form::Plain(Vmovsd), &args[..2]),
            _ => self.effect(Form::Plain(Vmovups), &args[..2]),
        }
    }

    fn first_lanes(&mut self, count: ExprId) -> Arg {
        let (count, ones) = (self.value(count), self.integer_constant(-1));
        let bits = self.general(Bzhi, &[Arg::Reg(ones, 8), Arg::Reg(count, 8)]);
        Arg::Reg(self.mask(Kmovq, &[Arg::Reg(bits, 8)]), 8)
    }

    /// For AVX2, which masks 32 bits at a time.
    fn first_words(&mut self, ty: Type, count: ExprId) -> Arg {
        let (bytes, count) = (width(ty), self.value(count));
        let lanes: Vec<u8> = (0..bytes / 4).flat_map(|word| (4 * word / ty.scalar.bytes()).to_le_bytes()).collect();
        let (count, lanes) = (self.in_vector(count), self.constant_operand(&lanes, bytes));
        let counts = self.vector(Vpbroadcastd, bytes, &[Arg::Reg(count, 16)]);
        Arg::Reg(self.binary(Vpcmpgtd, bytes, counts, lanes), bytes)
    }

    fn gather(&mut self, ty: Type, start: Memory, offsets: ExprId, scale: u8) -> Reg {
        let start = if start.index.is_some() { Memory::at(Base::Reg(self.lea(start)), 0, 0) } else { start };
        let steps = self.exprs.ty(offsets);
        let place = Memory { index: Some((self.value(offsets), steps.bytes() as u8)), scale, bytes: 4, ..start };
        let scratch = Arg::Reg(self.new_register(if self.is_avx512() { MASK } else { VECTOR }), width(ty));
        let mnemonic = if steps.scalar == Scalar::I32 { Vpgatherdd } else { Vpgatherqd };
        self.fresh(Form::Gather(mnemonic), VECTOR, width(ty), &[Arg::Memory(place), scratch])
    }

    pub fn store(&mut self, buffer: VarId, index: ExprId, value: ExprId, mode: StoreMode) {
        if mode == StoreMode::Assign
            && let Some(term) = self.increment(buffer, index, value)
        {
            return self.add_to_memory(buffer, index, term);
        }
        let (ty, value) = (self.exprs.ty(value), self.value(value));
        let place = self.element_from(self.start_of_var(buffer, ty.bytes()), index, ty.scalar);
        match mode {
            StoreMode::Assign => self.write(place, value),
            StoreMode::Stream => self.stream(place, value),
            StoreMode::First(count) if !self.is_avx512() => {
                let place = Arg::Memory(Memory { bytes: width(ty), ..place });
                let args = [place, self.first_words(ty, count), Arg::Reg(value, width(ty))];
                self.effect(Form::Plain(Vmaskmovps), &args);
            }
            StoreMode::First(count) => {
                let place = Arg::Memory(Memory { bytes: width(ty), ..place });
                let args = [place, Arg::Reg(value, width(ty)), self.first_lanes(count)];
                self.effect(Form::Masked(masked_move(ty.scalar)), &args);
            }
            StoreMode::Atomic(op) if let Some(&(_, mnemonic)) = LOCKED.iter().find(|each| each.0 == op) => {
                self.effect(Form::Locked(mnemonic), &[Arg::Memory(place), Arg::Reg(value, place.bytes)]);
            }
            // A narrow instruction leaves the upper bits of the register, which are zeros in what is expected.
            StoreMode::Swap { expected, found } => {
                let (expected, result) = (Arg::In(self.value(expected), RAX), self.new_register(GENERAL));
                let args = [Arg::Memory(place), Arg::Reg(value, place.bytes), expected, Arg::Out(result, RAX)];
                self.effect(Form::Locked(Cmpxchg), &args);
                self.vars.insert(found, result);
            }
            _ => unreachable!("{mode:?} is not legal"),
        }
    }

    /// The constant that `value` adds to the integer that it replaces, as in a histogram.
    fn increment(&self, buffer: VarId, index: ExprId, value: ExprId) -> Option<ExprId> {
        let exprs = self.exprs;
        let (Op::Add, &[old, term]) = (exprs.op(value), &exprs[value].args[..]) else { return None };
        let is_old =
            self.is_load(old) && exprs.as_var(exprs[old].args[0]) == Some(buffer) && exprs[old].args[1] == index;
        let is_small = exprs.as_int(term).is_some_and(|term| i8::try_from(term).is_ok());
        (is_old && is_small && class_of(exprs.ty(value)) == GENERAL).then_some(term)
    }

    fn add_to_memory(&mut self, buffer: VarId, index: ExprId, term: ExprId) {
        let ty = self.exprs.ty(term);
        let place = self.element_from(self.start_of_var(buffer, ty.bytes()), index, ty.scalar);
        let args = [Arg::Memory(place), self.integer_operand(term)];
        self.effect(Form::Plain(Add), &args);
    }

    /// The instruction faults on an address that is not aligned.
    fn stream(&mut self, place: Memory, value: Reg) {
        let (address, [aligned, unaligned, after]) = (self.lea(place), [(); 3].map(|()| self.new_block()));
        let args = [Arg::Memory(Memory::at(Base::Reg(address), 0, place.bytes)), Arg::Reg(value, place.bytes)];
        self.effect(Form::Plain(Test), &[Arg::Reg(address, 1), Arg::Immediate((place.bytes - 1).into())]);
        self.end(Exit::Branch(Condition::Equal, [aligned, unaligned]));
        for (block, mnemonic) in [(aligned, Vmovntps), (unaligned, Vmovups)] {
            self.begin(block);
            self.effect(Form::Plain(mnemonic), &args);
            self.end(Exit::Jump(after, Vec::new()));
        }
        self.begin(after);
    }
}
