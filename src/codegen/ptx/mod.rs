//! The PTX back end: one kernel becomes one module of text, which CUDA's driver compiles.
//!
//! The entry has one parameter, an array of 8-byte slots: the address of each buffer's first element, then
//! the scalars, then three numbers to add to the block's place, so that a grid beyond the device's limits
//! can be launched in parts.

mod atomics;
mod memory;
mod operations;
mod statements;
mod values;

use self::memory::Place;
use self::values::{Class, Lanes, Value};
use crate::ir::{Exprs, Kernel, Map, Scalar, VarId};

/// Drivers compile it for every later GPU too.
const HEADER: &str = ".version 6.0\n.target sm_60\n.address_size 64\n";

/// Writes the body of a kernel.
struct Writer<'a> {
    exprs: &'a Exprs,
    body: String,
    /// How many there are of each `Class`.
    registers: [u32; 3],
    labels: u32,
    /// The label after each open loop.
    loop_exits: Vec<String>,
    vars: Map<VarId, Value>,
    vectors: Map<VarId, Lanes>,
    subgroup_width: u32,
    places: Map<VarId, Place>,
}

/// Writes one instruction, with the arguments of `format!`.
macro_rules! emit {
    ($writer:expr, $($instruction:tt)+) => {
        $writer.instruction(format_args!($($instruction)+))
    };
}
use emit;

/// `symbol`, an identifier, names the entry. No other name of the user's reaches the text.
pub fn compile(exprs: &Exprs, kernel: &Kernel, symbol: &str) -> Vec<u8> {
    let mut writer = Writer {
        exprs,
        body: String::new(),
        registers: [0; 3],
        labels: 0,
        loop_exits: Vec::new(),
        vars: Map::default(),
        vectors: Map::default(),
        subgroup_width: kernel.warp_width(),
        places: Map::default(),
    };
    writer.declare_allocations(&kernel.body);
    let argument_bytes = writer.read_arguments(kernel);
    writer.statements(&kernel.body);
    emit!(writer, "ret");

    let [x, y, z] = kernel.threads;
    let mut text = format!("{HEADER}\n.extern .shared .align 16 .b8 shared_memory[];\n\n");
    text += &format!(".visible .entry {symbol}(.param .align 8 .b8 arguments[{argument_bytes}])\n");
    // Otherwise the driver may give each thread more registers than a block of this size can have.
    text += &format!(".reqntid {x}, {y}, {z}\n{{\n");
    for (class, count) in Class::ALL.into_iter().zip(writer.registers).filter(|&(_, count)| count > 0) {
        text += &format!("\t.reg .{class} {}<{count}>;\n", class.prefix());
    }
    (text + &writer.body + "}\n").into_bytes()
}

impl Writer<'_> {
    fn instruction(&mut self, text: std::fmt::Arguments<'_>) {
        self.body += &format!("\t{text};\n");
    }

    /// Gives the size of the parameter.
    fn read_arguments(&mut self, kernel: &Kernel) -> usize {
        let mut size = 0;
        let mut read_slot = |writer: &mut Self, scalar: Scalar| {
            let value = writer.register(scalar);
            emit!(writer, "ld.param.{} {value}, [arguments+{size}]", Class::of(scalar));
            size += 8;
            value
        };
        for buffer in &kernel.buffers {
            let generic = read_slot(self, Scalar::U64);
            let base = self.compute("cvta.to.global.u64", Scalar::U64, &[generic]);
            self.places.insert(buffer.var, Place::Global { base, element: buffer.element, written: buffer.written });
        }
        for &var in &kernel.scalars {
            let value = read_slot(self, self.exprs[var].ty.scalar);
            if let Some(number) = kernel.constants.get(&var) {
                // The runtime completes this instruction, after which the driver drops the load.
                self.body += &format!("\t// constant {number}: mov.{} {value}\n", Class::of(self.exprs[var].ty.scalar));
            }
            self.vars.insert(var, value);
        }
        for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
            let first = read_slot(self, Scalar::U32);
            let [block, thread] = [(); 2].map(|()| self.register(Scalar::I32));
            emit!(self, "mov.u32 {block}, %ctaid.{name}");
            emit!(self, "add.s32 {block}, {block}, {first}");
            emit!(self, "mov.u32 {thread}, %tid.{name}");
            self.vars.extend([(kernel.block_ids[axis], block), (kernel.thread_ids[axis], thread)]);
        }
        size
    }
}
