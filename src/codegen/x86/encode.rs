//! Encodes an instruction from its mnemonic and operands, and writes it out for people.
//!
//! iced-x86 wants one of several codes for each mnemonic, by encoding, width and kind of operand. The first that its
//! encoder accepts is remembered for that shape, so selection need only name mnemonics.

use std::collections::hash_map::Entry;
use std::fmt::{self, Write};
use std::sync::{LazyLock, Mutex, PoisonError};

use iced_x86::{Code, Encoder, Instruction, Mnemonic, OpKind, Register};

use crate::ir::Map;

const EVEX_PREFIX: u8 = 0x62;

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Register(Register),
    Memory(Place),
    Immediate(i64),
    /// A block's number. Its 32-bit distance ends the instruction, and is filled in later.
    Label(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub base: Register,
    pub index: Register,
    pub scale: u8,
    pub offset: i32,
    pub bytes: u32,
    pub is_broadcast: bool,
}

impl Operand {
    pub fn at(base: Register, offset: i32, bytes: u32) -> Operand {
        Operand::Memory(Place { base, index: Register::None, scale: 1, offset, bytes, is_broadcast: false })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Modifiers {
    pub mask: Option<Register>,
    pub is_zeroing: bool,
    pub is_locked: bool,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub mnemonic: Mnemonic,
    pub operands: &'a [Operand],
    pub modifiers: Modifiers,
}

/// All that decides which of iced-x86's codes applies.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shape {
    mnemonic: Mnemonic,
    operands: [(u8, u8, u8); 4],
    is_masked: bool,
    has_evex: bool,
}

/// Each `Assembler` takes a copy of those that it uses, so that threads do not meet for every instruction.
static KNOWN_CODES: LazyLock<Mutex<Map<Shape, (Code, OpKind)>>> = LazyLock::new(Mutex::default);

static CODES_BY_MNEMONIC: LazyLock<Map<Mnemonic, Vec<Code>>> = LazyLock::new(|| {
    let mut codes: Map<Mnemonic, Vec<Code>> = Map::default();
    // A 16-bit return would be accepted too.
    Code::values()
        .filter(|&code| code != Code::Retnw)
        .for_each(|code| codes.entry(code.mnemonic()).or_default().push(code));
    codes
});

pub struct Assembler {
    encoder: Encoder,
    has_evex: bool,
    length: usize,
    codes: Map<Shape, (Code, OpKind)>,
}

impl Assembler {
    pub fn new(has_evex: bool) -> Self {
        Assembler { encoder: Encoder::new(64), has_evex, length: 0, codes: Map::default() }
    }

    pub fn position(&self) -> usize {
        self.length
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.encoder.take_buffer()
    }

    /// Pads with instructions that do nothing.
    pub fn align(&mut self, alignment: usize) {
        // Intel's recommended forms.
        const NO_OPS: [&[u8]; 8] = [
            &[0x90],
            &[0x66, 0x90],
            &[0x0f, 0x1f, 0],
            &[0x0f, 0x1f, 0x40, 0],
            &[0x0f, 0x1f, 0x44, 0, 0],
            &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
            &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
            &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
        ];
        while let missing @ 1.. = self.length.next_multiple_of(alignment) - self.length {
            let padding = NO_OPS[missing.min(NO_OPS.len()) - 1];
            padding.iter().for_each(|&byte| self.encoder.write_u8(byte));
            self.length += padding.len();
        }
    }

    /// Where the displacement lies in the last instruction.
    pub fn displacement_offset(&self) -> usize {
        self.encoder.get_constant_offsets().displacement_offset()
    }

    /// An offset from `RIP` counts from the start of the code.
    pub fn encode(&mut self, request: Request<'_>) -> Result<(), String> {
        let shape = request.shape(self.has_evex);
        let (code, immediate) = match self.codes.entry(shape) {
            Entry::Occupied(own) => *own.get(),
            Entry::Vacant(own) => match KNOWN_CODES.lock().unwrap_or_else(PoisonError::into_inner).entry(shape) {
                Entry::Occupied(known) => *own.insert(*known.get()),
                Entry::Vacant(known) => {
                    let found = request.search(self.has_evex).ok_or_else(|| format!("there is no `{request}`"))?;
                    *own.insert(*known.insert(found))
                }
            },
        };
        let encoded = self.encoder.encode(&request.instruction(code, immediate), self.length as u64);
        self.length += encoded.map_err(|error| format!("`{request}`: {error}"))?;
        Ok(())
    }
}

/// Registers of one kind can stand for each other in an encoding.
fn kind(register: Register) -> u8 {
    use Register::*;
    // Some short forms take only the first general register, and only EVEX reaches past 16 vectors.
    let firsts = [AL, CL, AX, CX, EAX, ECX, RAX, RCX, RIP, XMM0, XMM16, YMM0, YMM16, ZMM0, K0];
    firsts.partition_point(|&first| first <= register) as u8
}

/// The ways to write `value`, shortest first.
fn immediate_kinds(value: i64) -> &'static [OpKind] {
    use OpKind::*;
    const ALL: [OpKind; 7] =
        [Immediate8to32, Immediate8to64, Immediate8, Immediate16, Immediate32, Immediate32to64, Immediate64];
    match value {
        -0x80..0x80 => &ALL,
        0x80..0x100 => &ALL[2..],
        -0x8000_0000..0x8000_0000 => &ALL[3..],
        _ => &ALL[6..],
    }
}

impl Request<'_> {
    fn shape(&self, has_evex: bool) -> Shape {
        let mut operands = [(0, 0, 0); 4];
        for (shape, operand) in operands.iter_mut().zip(self.operands) {
            *shape = match *operand {
                Operand::Register(register) => (1, kind(register), 0),
                Operand::Memory(place) => {
                    let vector_index = if place.index >= Register::XMM0 { kind(place.index) } else { 0 };
                    (2 + u8::from(place.is_broadcast), place.bytes as u8, vector_index)
                }
                Operand::Immediate(value) => (4, immediate_kinds(value).len() as u8, 0),
                Operand::Label(_) => (5, 0, 0),
            };
        }
        Shape { mnemonic: self.mnemonic, operands, is_masked: self.modifiers.mask.is_some(), has_evex }
    }

    fn search(&self, has_evex: bool) -> Option<(Code, OpKind)> {
        let (mut immediates, mut place) = (&[OpKind::Immediate8][..], None);
        for operand in self.operands {
            match *operand {
                Operand::Immediate(value) => immediates = immediate_kinds(value),
                Operand::Memory(memory) => place = Some(memory),
                _ => {}
            }
        }
        // Other encodings would drop these in silence.
        let needs_evex = self.modifiers.mask.is_some() || place.is_some_and(|place| place.is_broadcast);
        let serves = |&(code, immediate): &(Code, OpKind)| {
            let (instruction, mut encoder) = (self.instruction(code, immediate), Encoder::new(64));
            instruction.op_count() as usize == self.operands.len()
                && place.is_none_or(|place| instruction.memory_size().size() == place.bytes as usize)
                && encoder.encode(&instruction, 0).is_ok()
                && if encoder.take_buffer()[0] == EVEX_PREFIX { has_evex } else { !needs_evex }
        };
        let codes = CODES_BY_MNEMONIC.get(&self.mnemonic)?;
        immediates.iter().flat_map(|&immediate| codes.iter().map(move |&code| (code, immediate))).find(serves)
    }

    fn instruction(&self, code: Code, immediate: OpKind) -> Instruction {
        let mut instruction = Instruction::default();
        instruction.set_code(code);
        for (position, operand) in (0..).zip(self.operands) {
            match *operand {
                Operand::Register(register) => {
                    instruction.set_op_kind(position, OpKind::Register);
                    instruction.set_op_register(position, register);
                }
                Operand::Memory(Place { base, index, scale, offset, is_broadcast, .. }) => {
                    instruction.set_op_kind(position, OpKind::Memory);
                    instruction.set_memory_base(base);
                    instruction.set_memory_index(index);
                    instruction.set_memory_index_scale(scale.into());
                    instruction.set_memory_displacement64(i64::from(offset) as u64);
                    // With a size of 1, the encoder takes the shortest that will do.
                    instruction.set_memory_displ_size(if base == Register::RIP { 8 } else { (offset != 0).into() });
                    instruction.set_is_broadcast(is_broadcast);
                }
                Operand::Immediate(value) => {
                    instruction.set_op_kind(position, immediate);
                    instruction.set_immediate_i64(position, value);
                }
                Operand::Label(_) => {
                    instruction.set_op_kind(position, OpKind::NearBranch64);
                    // Too far for the short forms.
                    instruction.set_near_branch64(1 << 30);
                }
            }
        }
        instruction.set_op_mask(self.modifiers.mask.unwrap_or(Register::None));
        instruction.set_zeroing_masking(self.modifiers.is_zeroing);
        instruction.set_has_lock_prefix(self.modifiers.is_locked);
        instruction
    }
}

/// Close to Intel's syntax.
impl fmt::Display for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Modifiers { mask, is_zeroing, is_locked } = self.modifiers;
        let mut text = format!("{}{:?}", if is_locked { "lock " } else { "" }, self.mnemonic);
        for (position, operand) in self.operands.iter().enumerate() {
            write!(text, "{}{operand}", if position == 0 { " " } else { ", " })?;
            if let (0, Some(mask)) = (position, mask) {
                write!(text, "{{{mask:?}}}{}", if is_zeroing { "{z}" } else { "" })?;
            }
        }
        f.write_str(&text.to_lowercase())
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SIZES: [&str; 7] = ["byte", "word", "dword", "qword", "xmmword", "ymmword", "zmmword"];
        match *self {
            Operand::Register(register) => write!(f, "{register:?}"),
            Operand::Immediate(value) => write!(f, "{value}"),
            Operand::Label(block) => write!(f, "block{block}"),
            Operand::Memory(Place { base, index, scale, offset, bytes, is_broadcast }) => {
                if let Some(size) = bytes.checked_ilog2() {
                    write!(f, "{} {} ", SIZES[size as usize], if is_broadcast { "bcst" } else { "ptr" })?;
                }
                if base == Register::RIP { f.write_str("[constants") } else { write!(f, "[{base:?}") }?;
                if index != Register::None {
                    write!(f, "+{index:?}*{scale}")?;
                }
                if offset == 0 { f.write_str("]") } else { write!(f, "{offset:+}]") }
            }
        }
    }
}
