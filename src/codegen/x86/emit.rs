//! Lays out the frame, the blocks and the constants, and writes the allocated instructions.
//!
//! From the stack pointer up, which is aligned to 64 bytes: outgoing arguments, spills, locals, saved registers.

use std::fmt::Write;

use cranelift_codegen::gimli::write::CallFrameInstruction as Rule;
use cranelift_codegen::gimli::{self, X86_64};
use iced_x86::Mnemonic::{self, *};
use iced_x86::Register::{self, R11, RBP, RIP, RSP};
use regalloc2::{Allocation, Block, Edit, Function, InstOrEdit, PReg};
use smallvec::SmallVec;

use super::allocate::{Allocated, CALLEE_SAVED, SPILL_SLOT_BYTES};
use super::encode::{Assembler, Modifiers, Operand, Place, Request};
use super::machine::{Arg, Base, Code, Exit, Form, GENERAL, Inst, Memory, Symbol, VECTOR};
use super::spills::without_redundant_spills;
use crate::ir::Features;

const LOOP_ALIGNMENT: usize = 32;
/// Less than a guard page, with room for what aligning the stack skips.
const PROBE_STEP: i64 = 2048;

#[derive(Clone, Copy)]
pub struct Options {
    pub features: Features,
    pub is_position_independent: bool,
    pub wants_listing: bool,
}

/// How an instruction's last bytes lead to a symbol.
#[derive(Clone, Copy)]
pub enum Reach {
    /// Eight bytes of address.
    Absolute,
    /// Four bytes of distance: to the symbol, or to its entry in the global offset table.
    Relative,
    ThroughTable,
}

pub struct Assembled {
    pub bytes: Vec<u8>,
    /// How many of those come before the constants.
    pub code_bytes: u32,
    /// With the position of the bytes to fill in.
    pub references: Vec<(usize, Reach, Symbol)>,
    /// With the position from which each holds.
    pub unwind_rules: Vec<(u32, Rule)>,
    pub listing: Option<String>,
}

impl Assembled {
    /// That of the constants after the code.
    pub const ALIGNMENT: usize = 64;
}

struct Emitter<'a> {
    code: &'a Code,
    options: Options,
    assembler: Assembler,
    spills: i32,
    locals: i32,
    references: Vec<(usize, Reach, Symbol)>,
    unwind_rules: Vec<(u32, Rule)>,
    /// The positions of 32-bit distances: to a block, and to the pool.
    jumps: Vec<(usize, usize)>,
    pool_uses: Vec<usize>,
    listing: Option<String>,
}

type Emitted = Result<(), String>;

pub fn emit(code: &Code, allocated: &Allocated<'_>, options: Options) -> Result<Assembled, String> {
    let aligned = |bytes: u64| bytes.next_multiple_of(Assembled::ALIGNMENT as u64);
    let spills = aligned(code.outgoing_bytes);
    let locals = spills + aligned((allocated.output.num_spillslots * SPILL_SLOT_BYTES) as u64);
    let mut emitter = Emitter {
        code,
        options,
        assembler: Assembler::new(options.features.contains(Features::AVX512)),
        spills: spills as i32,
        locals: locals as i32,
        references: Vec::new(),
        unwind_rules: Vec::new(),
        jumps: Vec::new(),
        pool_uses: Vec::new(),
        listing: options.wants_listing.then(String::new),
    };
    emitter.prologue((locals + aligned(code.local_bytes)) as i64)?;
    let starts = emitter.blocks(allocated)?;
    emitter.assembler.align(Assembled::ALIGNMENT);

    let Emitter { assembler, references, unwind_rules, jumps, pool_uses, listing, .. } = emitter;
    let mut bytes = assembler.finish();
    let pool = bytes.len() as i32;
    for (at, block) in jumps {
        bytes[at..at + 4].copy_from_slice(&(starts[block] as i32 - (at as i32 + 4)).to_le_bytes());
    }
    for at in pool_uses {
        let distance = bytes[at..].first_chunk_mut().expect("it was just written");
        *distance = (i32::from_le_bytes(*distance) + pool).to_le_bytes();
    }
    bytes.extend(&code.pool);
    Ok(Assembled { bytes, code_bytes: pool as u32, references, unwind_rules, listing })
}

fn register(reg: PReg, bytes: u32) -> Register {
    let number = reg.hw_enc() as u32;
    match (reg.class(), bytes) {
        // `AH` to `BH` come between.
        (GENERAL, 1) => Register::AL + if number < 4 { number } else { number + 4 },
        (GENERAL, 2) => Register::AX + number,
        (GENERAL, 4) => Register::EAX + number,
        (GENERAL, _) => Register::RAX + number,
        (VECTOR, 64) => Register::ZMM0 + number,
        (VECTOR, 32) => Register::YMM0 + number,
        (VECTOR, _) => Register::XMM0 + number,
        _ => Register::K0 + number,
    }
}

fn callee_saved() -> [Operand; 5] {
    CALLEE_SAVED.map(|number| Operand::Register(register(PReg::new(number, GENERAL), 8)))
}

/// DWARF numbers the first eight registers in an order of its own.
fn in_dwarf(number: usize) -> gimli::Register {
    let first =
        [X86_64::RAX, X86_64::RCX, X86_64::RDX, X86_64::RBX, X86_64::RSP, X86_64::RBP, X86_64::RSI, X86_64::RDI];
    first.get(number).copied().unwrap_or(gimli::Register(number as u16))
}

impl Emitter<'_> {
    /// Tells unwinders what the last instruction did. Offsets count from the caller's stack pointer.
    fn describe(&mut self, rules: impl IntoIterator<Item = Rule>) {
        let position = self.assembler.position() as u32;
        self.unwind_rules.extend(rules.into_iter().map(|rule| (position, rule)));
    }

    fn write(&mut self, mnemonic: Mnemonic, operands: &[Operand]) -> Emitted {
        self.write_with(mnemonic, operands, Modifiers::default())
    }

    fn write_with(&mut self, mnemonic: Mnemonic, operands: &[Operand], modifiers: Modifiers) -> Emitted {
        let (request, start) = (Request { mnemonic, operands, modifiers }, self.assembler.position());
        self.assembler.encode(request)?;
        for operand in operands {
            match *operand {
                Operand::Label(block) => self.jumps.push((self.assembler.position() - 4, block)),
                Operand::Memory(Place { base: RIP, .. }) => {
                    self.pool_uses.push(start + self.assembler.displacement_offset())
                }
                _ => {}
            }
        }
        self.list(format_args!("    {request}"));
        Ok(())
    }

    fn list(&mut self, line: std::fmt::Arguments<'_>) {
        if let Some(listing) = &mut self.listing {
            writeln!(listing, "{line}").expect("a string takes any text");
        }
    }

    fn prologue(&mut self, frame: i64) -> Emitted {
        let [rbp, rsp, r11] = [RBP, RSP, R11].map(Operand::Register);
        self.write(Push, &[rbp])?;
        self.describe([Rule::CfaOffset(16), Rule::Offset(X86_64::RBP, -16)]);
        self.write(Mov, &[rbp, rsp])?;
        self.describe([Rule::CfaRegister(X86_64::RBP)]);
        callee_saved().into_iter().try_for_each(|saved| self.write(Push, &[saved]))?;
        self.describe(CALLEE_SAVED.into_iter().zip(3..).map(|(saved, slot)| Rule::Offset(in_dwarf(saved), -8 * slot)));
        self.write(And, &[rsp, Operand::Immediate(-(Assembled::ALIGNMENT as i64))])?;
        // Touching each page in turn means that an overflow meets the guard page.
        for _ in 0..frame / PROBE_STEP {
            self.write(Sub, &[rsp, Operand::Immediate(PROBE_STEP)])?;
            self.write(Mov, &[Operand::at(RSP, 0, 8), r11])?;
        }
        self.write(Sub, &[rsp, Operand::Immediate(frame % PROBE_STEP)])
    }

    fn epilogue(&mut self) -> Emitted {
        self.write(Vzeroupper, &[])?;
        self.write(Lea, &[Operand::Register(RSP), Operand::at(RBP, -8 * CALLEE_SAVED.len() as i32, 0)])?;
        callee_saved().into_iter().rev().try_for_each(|saved| self.write(Pop, &[saved]))?;
        self.write(Pop, &[Operand::Register(RBP)])?;
        // What was popped is still in the red zone. Other blocks may follow, with the whole frame.
        self.describe([Rule::RememberState, Rule::Cfa(X86_64::RSP, 8)]);
        self.write(Ret, &[])?;
        self.describe([Rule::RestoreState]);
        Ok(())
    }

    /// Returns where each block starts.
    fn blocks(&mut self, Allocated { flat, output }: &Allocated<'_>) -> Result<Vec<usize>, String> {
        let code = self.code;
        let source = |block: Block| &code.blocks[code.layout[block.index()]];
        let steps = without_redundant_spills(flat, output);
        // Most blocks that were made for the allocator's moves got none.
        let only_jumps: Vec<bool> = (0..flat.num_blocks())
            .map(Block::new)
            .map(|block| matches!(source(block).exit, Exit::Jump(..)) && steps[block.index()].len() == 1)
            .collect();
        let destination = |mut block: Block| {
            while only_jumps[block.index()] {
                block = flat.block_succs(block)[0];
            }
            block.index()
        };
        let mut starts = vec![0; flat.num_blocks()];
        let mut kept = (0..flat.num_blocks()).filter(|&block| !only_jumps[block]).peekable();
        while let Some(block) = kept.next().map(Block::new) {
            if source(block).starts_innermost_loop {
                self.assembler.align(LOOP_ALIGNMENT);
            }
            starts[block.index()] = self.assembler.position();
            self.list(format_args!("block{}:", block.index()));
            for step in &steps[block.index()] {
                match *step {
                    InstOrEdit::Edit(&Edit::Move { from, to }) => self.copy(from, to)?,
                    InstOrEdit::Inst(number) if let Some(inst) = flat.insts[number.index()] => {
                        self.inst(inst, output.inst_allocs(number))?
                    }
                    InstOrEdit::Inst(_) => {}
                }
            }
            let next = kept.peek().copied();
            let mut targets = flat.block_succs(block).iter().map(|&to| destination(to));
            let (first, second) = (targets.next(), targets.next());
            let last = match (&source(block).exit, first.zip(second)) {
                (&Exit::Branch(condition, _), Some((then, otherwise))) => {
                    let (condition, taken, last) = if first == next {
                        (condition.opposite(), otherwise, then)
                    } else {
                        (condition, then, otherwise)
                    };
                    self.write(condition.jump(), &[Operand::Label(taken)])?;
                    Some(last)
                }
                _ => first,
            };
            if let Some(to) = last.filter(|_| last != next) {
                self.write(Jmp, &[Operand::Label(to)])?;
            }
        }
        Ok(starts)
    }

    fn operand(&self, allocation: Allocation, bytes: u32) -> Operand {
        match allocation.as_stack() {
            Some(slot) => Operand::at(RSP, self.spills + (slot.index() * SPILL_SLOT_BYTES) as i32, bytes),
            None => Operand::Register(assigned(allocation, bytes)),
        }
    }

    fn copy(&mut self, from: Allocation, to: Allocation) -> Emitted {
        let (mnemonic, bytes) = match from.as_reg().or(to.as_reg()).expect("one side is a register").class() {
            GENERAL => (Mov, 8),
            VECTOR => (Vmovaps, self.options.features.vector_bytes()),
            _ => (Kmovq, 8),
        };
        self.write(mnemonic, &[self.operand(to, bytes), self.operand(from, bytes)])
    }

    fn place(&self, memory: Memory, next: &mut impl FnMut() -> Allocation) -> Place {
        let Memory { scale, offset, bytes, is_broadcast, .. } = memory;
        let (base, start) = match memory.base {
            Base::Reg(_) => (assigned(next(), 8), 0),
            Base::Locals => (RSP, self.locals),
            Base::Outgoing => (RSP, 0),
            // Past the saved frame pointer and the return address.
            Base::Incoming => (RBP, 16),
            Base::Pool => (RIP, 0),
        };
        let index = memory.index.map_or(Register::None, |(_, bytes)| assigned(next(), bytes.into()));
        Place { base, index, scale, offset: start + offset, bytes, is_broadcast }
    }

    fn inst(&mut self, inst: &Inst, allocations: &[Allocation]) -> Emitted {
        let mut rest = allocations.iter().copied();
        let mut next = || rest.next().expect("each register has an allocation");
        let mut operands: SmallVec<[Operand; 5]> = SmallVec::new();
        operands.extend(inst.result.map(|(_, bytes)| self.operand(next(), bytes)));
        for &arg in &inst.args {
            match arg {
                Arg::Reg(_, bytes) | Arg::Any(_, bytes) => operands.push(self.operand(next(), bytes)),
                Arg::Memory(memory) => operands.push(Operand::Memory(self.place(memory, &mut next))),
                Arg::Immediate(value) => operands.push(Operand::Immediate(value)),
                Arg::In(..) | Arg::Out(..) => _ = next(),
            }
        }
        match (inst.form, &operands[..]) {
            (Form::Plain(mnemonic), all) | (Form::InPlace(mnemonic), [_, all @ ..]) => self.write(mnemonic, all),
            (Form::Masked(mnemonic) | Form::Zeroing(mnemonic), &[ref others @ .., Operand::Register(mask)]) => {
                let is_zeroing = matches!(inst.form, Form::Zeroing(_));
                self.write_with(mnemonic, others, Modifiers { mask: Some(mask), is_zeroing, is_locked: false })
            }
            (Form::Locked(mnemonic), all) => {
                self.write_with(mnemonic, all, Modifiers { is_locked: true, ..Modifiers::default() })
            }
            (Form::Gather(mnemonic), &[result, memory, scratch @ Operand::Register(mask)]) => {
                // Otherwise it would wait for the register's last value.
                self.write(Vxorps, &[result; 3])?;
                if self.options.features.contains(Features::AVX512) {
                    let any = Operand::Register(Register::K0);
                    self.write(Kxnorw, &[scratch, any, any])?;
                    self.write_with(mnemonic, &[result, memory], Modifiers { mask: Some(mask), ..Modifiers::default() })
                } else {
                    self.write(Vpcmpeqd, &[scratch; 3])?;
                    self.write(mnemonic, &[result, memory, scratch])
                }
            }
            (Form::ZeroVector, &[result]) => self.write(Vxorps, &[result; 3]),
            (Form::Address(symbol), &[result]) => self.address(result, self.code.symbols[symbol].clone()),
            (Form::Call, target) => {
                // The callee may use SSE, which is slow while the upper halves are in use.
                self.write(Vzeroupper, &[])?;
                self.write(Call, target)
            }
            (Form::Entry, _) => Ok(()),
            (Form::Return, _) => self.epilogue(),
            _ => unreachable!("{inst:?} is ill-formed"),
        }
    }

    fn address(&mut self, result: Operand, symbol: Symbol) -> Emitted {
        let (mnemonic, source, reach, bytes) = match symbol {
            _ if !self.options.is_position_independent => (Mov, Operand::Immediate(i64::MAX), Reach::Absolute, 8),
            Symbol::Runtime(..) => (Mov, Operand::at(RIP, 0, 8), Reach::ThroughTable, 4),
            _ => (Lea, Operand::at(RIP, 0, 0), Reach::Relative, 4),
        };
        self.assembler.encode(Request { mnemonic, operands: &[result, source], modifiers: Modifiers::default() })?;
        let name = match &symbol {
            _ if self.listing.is_none() => String::new(),
            Symbol::Function(function) => format!("task{}", function.index()),
            Symbol::Data(data) => format!("data{}", data.index()),
            Symbol::Runtime(callee, _) => format!("{callee:?}"),
        };
        self.list(format_args!("    mov {}, offset {name}", result.to_string().to_lowercase()));
        self.references.push((self.assembler.position() - bytes, reach, symbol));
        Ok(())
    }
}

fn assigned(allocation: Allocation, bytes: u32) -> Register {
    register(allocation.as_reg().expect("the operand asked for a register"), bytes)
}
