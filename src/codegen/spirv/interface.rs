//! What a kernel is given, as the runtime's Vulkan driver lays it out, and the memory it declares.
//!
//! - Binding 0 is a uniform block of 8-byte slots: for each buffer the byte offset of its first
//!   element within its binding, then the scalars.
//! - Bindings from 1 on are the buffers. A kernel with loops has one more, for [`iteration_limit`](super::iteration_limit).
//! - A scalar that is the pipeline's constant `n` comes from the specialization constants `2n + 1` and, for a high
//!   half, `2n + 2`. Its slot is not read.
//! - Three words of push constants are added to the block's place, so that a grid beyond the device's
//!   limits can be launched in parts.

use indexmap::IndexSet;
use rspirv::dr::Operand;
use rspirv::spirv::{BuiltIn, Capability, Decoration, Op as Opcode, StorageClass, Word};

use super::declarations::Declarations;
use super::private::Private;
use super::{IN_ORDER, Writer, subgroups};
use crate::ir::{ExprId, Exprs, Kernel, Map, Memory, Scalar, Stmt, Type, VarId, roots_in, visit};

/// The kernel's global variables.
pub struct Interface {
    slots: Word,
    /// With the type that each is declared to hold.
    buffers: Vec<(Word, Scalar)>,
    pub views: Map<(VarId, Type), Word>,
    subgroups: Option<[Word; 4]>,
    first_block: Word,
    block_id: Word,
    thread_id: Word,
}

/// Memory that loads and stores can name.
#[derive(Clone, Copy)]
pub struct Array {
    variable: Word,
    pub class: StorageClass,
    pub element: Scalar,
    /// In a storage buffer, where index 0 is.
    pub origin: Option<Word>,
    /// Of any other.
    length: u32,
}

pub fn decorate(module: &mut Declarations, id: Word, decoration: Decoration, value: u32) {
    module.builder.decorate(id, decoration, [Operand::LiteralBit32(value)]);
}

/// A structure of members at these offsets, for the host to fill. Each is a type of its own, because NVIDIA's driver
/// takes `NonWritable` on one variable to hold for all of its type.
pub fn block(module: &mut Declarations, members: &[(Word, u32)]) -> Word {
    let block = module.builder.id();
    module.builder.type_struct_id(Some(block), members.iter().map(|member| member.0));
    module.builder.decorate(block, Decoration::Block, []);
    for (index, &(_, offset)) in (0..).zip(members) {
        module.builder.member_decorate(block, index, Decoration::Offset, [Operand::LiteralBit32(offset)]);
    }
    block
}

fn specialization_constant(module: &mut Declarations, number: u32) -> Word {
    let word = module.scalar(Scalar::U32);
    let constant = module.builder.spec_constant_bit32(word, 0);
    decorate(module, constant, Decoration::SpecId, number);
    constant
}

fn array_of(module: &mut Declarations, item: Type) -> Word {
    match item.scalar.bytes() {
        1 => module.require(Capability::StorageBuffer8BitAccess, Some("SPV_KHR_8bit_storage")),
        2 => module.require(Capability::StorageBuffer16BitAccess, None),
        _ => {}
    }
    let element = module.vector(item);
    let array = module.builder.type_runtime_array(element);
    decorate(module, array, Decoration::ArrayStride, item.bytes());
    array
}

pub fn binding(module: &mut Declarations, class: StorageClass, block: Word, number: u32) -> Word {
    let variable = module.variable(class, block);
    decorate(module, variable, Decoration::DescriptorSet, 0);
    decorate(module, variable, Decoration::Binding, number);
    variable
}

/// The types of the vectors that are loaded from each buffer, or stored to it.
fn vector_accesses(exprs: &Exprs, body: &[Stmt]) -> IndexSet<(VarId, Type)> {
    let loads = exprs.reads_in(&roots_in(body)).into_iter();
    let mut all: IndexSet<_> = loads.filter_map(|id| Some((exprs.as_var(exprs[id].args[0])?, exprs.ty(id)))).collect();
    visit(body, &mut |stmt| {
        if let Stmt::Store { buffer, value, .. } = *stmt {
            all.insert((buffer, exprs.ty(value)));
        }
    });
    all.retain(|(_, ty)| ty.is_vector());
    all
}

pub fn built_in(module: &mut Declarations, which: BuiltIn, ty: Word) -> Word {
    let variable = module.variable(StorageClass::Input, ty);
    module.builder.decorate(variable, Decoration::BuiltIn, [Operand::BuiltIn(which)]);
    variable
}

impl Interface {
    pub fn declare(
        module: &mut Declarations,
        exprs: &Exprs,
        kernel: &Kernel,
        atomic: &Map<VarId, Scalar>,
    ) -> Interface {
        // The elements of a uniform array are 16 bytes apart, so each holds two slots.
        let pair = module.words(4);
        let pairs = module.array(pair, (kernel.buffers.len() + kernel.scalars.len()).div_ceil(2) as u32);
        decorate(module, pairs, Decoration::ArrayStride, 16);
        let slots = block(module, &[(pairs, 0)]);
        let slots = binding(module, StorageClass::Uniform, slots, 0);

        let (mut arrays, mut views, mut buffers) = (Map::default(), Map::default(), Vec::new());
        let accessed = vector_accesses(exprs, &kernel.body);
        for (number, buffer) in (1..).zip(&kernel.buffers) {
            let (mut held, mut items) = (buffer.element, Vec::new());
            match atomic.get(&buffer.var) {
                Some(&word) if word.bytes() > held.bytes() => items.push(Type::from(word)),
                Some(_) => held = held.unsigned(),
                None => {}
            }
            items.extend(accessed.iter().filter(|access| access.0 == buffer.var).map(|access| access.1));
            let mut bind = |item: Type| {
                let array = *arrays.entry(module.vector(item)).or_insert_with(|| array_of(module, item));
                let ty = block(module, &[(array, 0)]);
                let variable = binding(module, StorageClass::StorageBuffer, ty, number);
                // Without it, no barrier makes one thread's store visible to another.
                if buffer.is_common {
                    module.builder.decorate(variable, Decoration::Coherent, []);
                }
                if !buffer.written {
                    module.builder.decorate(variable, Decoration::NonWritable, []);
                } else if !items.is_empty() {
                    module.builder.decorate(variable, Decoration::Aliased, []);
                }
                variable
            };
            buffers.push((bind(held.into()), held));
            views.extend(items.iter().map(|&item| ((buffer.var, item), bind(item))));
        }

        let (word, place) = (module.scalar(Scalar::U32), module.words(3));
        let first_block = block(module, &[(word, 0), (word, 4), (word, 8)]);
        Interface {
            slots,
            buffers,
            views,
            subgroups: kernel.exchanges().then(|| subgroups::declare(module)),
            first_block: module.variable(StorageClass::PushConstant, first_block),
            block_id: built_in(module, BuiltIn::WorkgroupId, place),
            thread_id: built_in(module, BuiltIn::LocalInvocationId, place),
        }
    }

    pub fn built_ins(&self) -> Vec<Word> {
        [self.block_id, self.thread_id].into_iter().chain(self.subgroups.into_iter().flatten()).collect()
    }
}

impl Writer<'_> {
    /// Comes first, because a function's variables must open its first block.
    pub fn declare_allocations(&mut self, kernel: &Kernel, atomic: &Map<VarId, Scalar>) {
        let (private, mut declared) = (Private::of(self.exprs, kernel), Map::default());
        visit(&kernel.body, &mut |stmt| {
            let &Stmt::Allocate { buffer, element, count, memory } = stmt else { return };
            let class = if memory == Memory::Shared { StorageClass::Workgroup } else { StorageClass::Function };
            let element = match element {
                Scalar::Bool | Scalar::F16 => element.unsigned(),
                _ if atomic.contains_key(&buffer) => element.unsigned(),
                _ => element,
            };
            let count = self.exprs.as_idx(count).expect("the count is a constant");
            let (ty, length) = (self.module.scalar(element), count.max(0).try_into().unwrap_or(u32::MAX));
            let ty = self.module.array(ty, length);
            let variable = match private.places.get(&buffer) {
                Some(place) => *declared.entry((place, ty)).or_insert_with(|| self.module.variable(class, ty)),
                None => self.module.variable(class, ty),
            };
            self.bind_array(buffer, Array { variable, class, element, origin: None, length });
        });
    }

    pub fn read_arguments(&mut self, interface: &Interface, kernel: &Kernel) {
        for (slot, &var) in (kernel.buffers.len() as u32..).zip(&kernel.scalars) {
            let value = self.assemble(self.exprs[var].ty.scalar, |this, half| match kernel.constants.get(&var) {
                Some(number) => specialization_constant(&mut this.module, 2 * number + 1 + half),
                None => this.read_slot(interface, slot, half),
            });
            self.vars.insert(var, value);
        }
        for (slot, (buffer, &(variable, element))) in (0..).zip(kernel.buffers.iter().zip(&interface.buffers)) {
            let bytes = self.read_slot(interface, slot, 0);
            let (origin, class) = (Some(self.in_elements(bytes, buffer.element)), StorageClass::StorageBuffer);
            self.bind_array(buffer.var, Array { variable, class, element, origin, length: 0 });
        }
        for (axis, (&block_id, &thread_id)) in (0..).zip(kernel.block_ids.iter().zip(&kernel.thread_ids)) {
            let first = self.read_word(StorageClass::PushConstant, interface.first_block, &[axis]);
            let within = self.read_word(StorageClass::Input, interface.block_id, &[axis]);
            let block = self.module.emit(Opcode::IAdd, Scalar::U32, &[first, within]);
            let thread = self.read_word(StorageClass::Input, interface.thread_id, &[axis]);
            self.vars.extend([(block_id, block), (thread_id, thread)]);
        }
        if let Some(built_ins) = interface.subgroups {
            self.number_threads_by_subgroup(built_ins, kernel);
        }
    }

    fn bind_array(&mut self, var: VarId, array: Array) {
        self.module.name(array.variable, &self.exprs[var].name);
        self.arrays.insert(var, array);
    }

    pub fn read_word(&mut self, class: StorageClass, variable: Word, path: &[u32]) -> Word {
        let path: Vec<Word> = path.iter().map(|&step| self.module.word(step)).collect();
        let pointer = self.module.access(class, Scalar::U32, variable, &path);
        self.module.emit(Opcode::Load, Scalar::U32, &[pointer])
    }

    fn read_slot(&mut self, interface: &Interface, slot: u32, half: u32) -> Word {
        self.read_word(StorageClass::Uniform, interface.slots, &[0, slot / 2, slot % 2 * 2 + half])
    }

    /// A scalar from its low word, 0, and if it has one its high word, 1.
    fn assemble(&mut self, scalar: Scalar, word: impl Fn(&mut Self, u32) -> Word) -> Word {
        let low = word(self, 0);
        if scalar.bits() == 32 {
            return self.bitcast(low, Scalar::U32, scalar);
        }
        let high = word(self, 1);
        self.module.join_words(low, high, scalar)
    }

    pub fn buffer(&self, id: ExprId) -> VarId {
        self.exprs.as_var(id).expect("a kernel names its buffers directly")
    }

    /// Where an element is in its variable.
    pub fn position(&mut self, buffer: VarId, index: ExprId) -> Word {
        let (value, varies) = (self.value(index), self.exprs.as_constant(index).is_none());
        let index = self.cast(value, self.exprs.scalar(index), Scalar::I32);
        match self.arrays[&buffer] {
            Array { origin: Some(origin), .. } => self.module.emit(Opcode::IAdd, Scalar::U32, &[origin, index]),
            Array { class: StorageClass::Function, length, .. } if varies => self.private_index(index, length),
            _ => index,
        }
    }

    /// A pointer to the element that is `lane` past `position`.
    pub fn element(&mut self, buffer: VarId, mut position: Word, lane: u16) -> Word {
        let Array { variable, class, element, origin, .. } = self.arrays[&buffer];
        if lane > 0 {
            let lane = self.module.word(lane.into());
            position = self.module.emit(Opcode::IAdd, Scalar::U32, &[position, lane]);
        }
        let path = if origin.is_some() { &[self.module.word(0), position][..] } else { &[position] };
        self.module.access(class, element, variable, path)
    }

    pub fn load(&mut self, buffer: VarId, position: Word, lane: u16, scalar: Scalar) -> Word {
        let (pointer, element) = (self.element(buffer, position, lane), self.arrays[&buffer].element);
        let value = self.module.emit(Opcode::Load, element, &[pointer]);
        self.bitcast(value, element, scalar)
    }

    pub fn store(&mut self, buffer: VarId, position: Word, lane: u16, scalar: Scalar, value: Word) {
        let pointer = self.element(buffer, position, lane);
        let value = self.bitcast(value, scalar, self.arrays[&buffer].element);
        self.module.builder.store(pointer, value, None, []).expect(IN_ORDER);
    }
}
