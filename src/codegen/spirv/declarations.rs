//! Types, constants and capabilities, each declared once and only when it is used.

use rspirv::dr::{Builder, InsertPoint, Instruction, Operand};
use rspirv::spirv::{Capability, Op as Opcode, StorageClass, Word};

use super::IN_ORDER;
use crate::ir::{Map, Scalar, Set, Type, to_memory};

/// An instruction's length has 16 bits, so a name cannot be of any length.
const LONGEST_NAME: usize = 200;

pub struct Declarations {
    pub builder: Builder,
    /// The extended instructions of GLSL.
    pub glsl: Word,
    types: Map<Scalar, Word>,
    pointers: Map<(StorageClass, Word), Word>,
    constants: Map<(Word, u64), Word>,
    capabilities: Set<Capability>,
}

/// Every integer is declared unsigned: it is the instructions that have a sign.
fn representative(scalar: Scalar) -> Scalar {
    if scalar.is_integer() { scalar.unsigned() } else { scalar }
}

impl Declarations {
    pub fn new() -> Self {
        let mut builder = Builder::new();
        builder.set_version(1, 3);
        builder.capability(Capability::Shader);
        let glsl = builder.ext_inst_import("GLSL.std.450");
        let (types, pointers, constants, capabilities) = Default::default();
        Declarations { builder, glsl, types, pointers, constants, capabilities }
    }

    pub fn require(&mut self, capability: Capability, extension: Option<&str>) {
        if self.capabilities.insert(capability) {
            self.builder.capability(capability);
            if let Some(extension) = extension {
                self.builder.extension(extension);
            }
        }
    }

    pub fn uses(&self, scalar: Scalar) -> bool {
        self.types.contains_key(&representative(scalar))
    }

    pub fn scalar(&mut self, scalar: Scalar) -> Word {
        let scalar = representative(scalar);
        if let Some(&id) = self.types.get(&scalar) {
            return id;
        }
        match scalar {
            Scalar::U8 => self.require(Capability::Int8, None),
            Scalar::U16 => self.require(Capability::Int16, None),
            Scalar::U64 => self.require(Capability::Int64, None),
            Scalar::F64 => self.require(Capability::Float64, None),
            Scalar::F16 | Scalar::Ptr => unreachable!("a kernel has no value of type {scalar}"),
            _ => {}
        }
        let id = match scalar {
            Scalar::Bool => self.builder.type_bool(),
            _ if scalar.is_float() => self.builder.type_float(scalar.bits(), None),
            _ => self.builder.type_int(scalar.bits(), 0),
        };
        self.types.insert(scalar, id);
        id
    }

    pub fn words(&mut self, count: u32) -> Word {
        self.vector(Scalar::U32.lanes(count as u16))
    }

    /// A scalar, if it has one lane.
    pub fn vector(&mut self, ty: Type) -> Word {
        let scalar = self.scalar(ty.scalar);
        if ty.is_vector() { self.builder.type_vector(scalar, ty.lanes.into()) } else { scalar }
    }

    pub fn array(&mut self, element: Word, count: u32) -> Word {
        // SPIR-V has no empty array.
        let count = self.word(count.max(1));
        self.builder.type_array(element, count)
    }

    pub fn pointer(&mut self, class: StorageClass, pointee: Word) -> Word {
        *self.pointers.entry((class, pointee)).or_insert_with(|| self.builder.type_pointer(None, class, pointee))
    }

    /// A variable of the function goes in the current block, any other among the declarations.
    pub fn variable(&mut self, class: StorageClass, ty: Word) -> Word {
        let (pointer, id) = (self.pointer(class, ty), self.builder.id());
        let variable = Instruction::new(Opcode::Variable, Some(pointer), Some(id), vec![Operand::StorageClass(class)]);
        match class {
            StorageClass::Function => self.builder.insert_into_block(InsertPoint::End, variable).expect(IN_ORDER),
            _ => self.builder.insert_types_global_values(InsertPoint::End, variable),
        }
        id
    }

    pub fn constant(&mut self, scalar: Scalar, bits: u64) -> Word {
        let (ty, bits) = (self.scalar(scalar), to_memory(scalar, bits));
        *self.constants.entry((ty, bits)).or_insert_with(|| match scalar {
            Scalar::Bool if bits == 0 => self.builder.constant_false(ty),
            Scalar::Bool => self.builder.constant_true(ty),
            _ if scalar.bits() == 64 => self.builder.constant_bit64(ty, bits),
            _ => self.builder.constant_bit32(ty, bits as u32),
        })
    }

    pub fn word(&mut self, value: u32) -> Word {
        self.constant(Scalar::U32, value.into())
    }

    /// The only way for a user's text into the module.
    pub fn name(&mut self, id: Word, name: &str) {
        if !name.is_empty() {
            self.builder.name(id, name.chars().filter(|&c| c != '\0').take(LONGEST_NAME).collect::<String>());
        }
    }

    /// Appends an instruction whose operands are all ids.
    pub fn emit_typed(&mut self, opcode: Opcode, ty: Word, operands: &[Word]) -> Word {
        let id = self.builder.id();
        let operands = operands.iter().map(|&operand| Operand::IdRef(operand)).collect();
        let instruction = Instruction::new(opcode, Some(ty), Some(id), operands);
        self.builder.insert_into_block(InsertPoint::End, instruction).expect(IN_ORDER);
        id
    }

    pub fn emit(&mut self, opcode: Opcode, result: Scalar, operands: &[Word]) -> Word {
        let ty = self.scalar(result);
        self.emit_typed(opcode, ty, operands)
    }

    /// A 64-bit value from its halves.
    pub fn join_words(&mut self, low: Word, high: Word, result: Scalar) -> Word {
        let ty = self.words(2);
        let pair = self.emit_typed(Opcode::CompositeConstruct, ty, &[low, high]);
        self.emit(Opcode::Bitcast, result, &[pair])
    }

    /// A pointer to the scalar that `path` leads to, inside `variable`.
    pub fn access(&mut self, class: StorageClass, scalar: Scalar, variable: Word, path: &[Word]) -> Word {
        let pointee = self.scalar(scalar);
        let pointer = self.pointer(class, pointee);
        self.emit_typed(Opcode::AccessChain, pointer, &[&[variable], path].concat())
    }
}
