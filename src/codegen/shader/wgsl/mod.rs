//! Kernels as WGSL that needs no extension.
//!
//! Every value is a bool, an `f32`, an `i32` or a `u32`, or for 64 bits a `vec2<u32>`. A narrower integer is kept
//! extended to 32 bits.

mod memory;
mod operations;
mod routines;
mod statements;

use self::memory::Array;
pub use self::memory::workgroup_bytes;
use self::operations::{convert, type_name};
use super::interface::{Interface, Word};
use super::{identifier, kernels};
use crate::ir::math::Routine;
use crate::ir::{Exprs, Kernel, Map, Module, Scalar, VarId};

/// Functions, with a blank line between them. Each comes after those that it calls.
const LIBRARY: &str = include_str!("library.wgsl");

/// Writes one kernel at a time.
struct Writer<'a> {
    exprs: &'a Exprs,
    interface: Interface,
    globals: String,
    body: String,
    depth: usize,
    temporaries: usize,
    arrays: Map<VarId, Array>,
    may_flush: bool,
    fences_device_memory: bool,
    /// Those that the kernels have called, by name. `None` inside one, where operations are plain.
    routines: Option<Map<&'static str, &'static Routine>>,
}

pub fn write(module: &Module) -> String {
    let (exprs, kernels) = kernels(module);
    let (interface, globals, body, arrays) = Default::default();
    let routines = Some(Map::default());
    let mut writer = Writer {
        exprs,
        interface,
        globals,
        body,
        depth: 1,
        temporaries: 0,
        arrays,
        may_flush: false,
        fences_device_memory: false,
        routines,
    };
    let mut text: String = kernels.iter().enumerate().map(|(index, kernel)| writer.kernel(index, kernel)).collect();
    text += &writer.define_routines();
    for function in LIBRARY.rsplit("\n\n") {
        let (_, header) = function.split_once("fn ").expect("it is a function");
        if text.contains(header.split_inclusive('(').next().expect("it has a name")) {
            text += &format!("\n{}\n", function.trim_end());
        }
    }
    format!("// The kernels of `{}`, written by tintype.\n{text}", module.name.escape_default())
}

impl Writer<'_> {
    fn kernel(&mut self, index: usize, kernel: &Kernel) -> String {
        (self.interface, self.temporaries) = (Interface::new(self.exprs, index, kernel), 0);
        (self.may_flush, self.fences_device_memory) = (kernel.may_flush, kernel.fences_device_memory());
        self.read_arguments(kernel);
        self.declare_arrays(kernel);
        self.statements(&kernel.body);
        if kernel.has_iteration_bound {
            self.check_iteration_limit();
        }

        let (globals, body) = (std::mem::take(&mut self.globals), std::mem::take(&mut self.body));
        let (entry, [x, y, z]) = (&self.interface.entry, kernel.threads);
        let ids = "@builtin(workgroup_id) block_id: vec3<u32>, @builtin(local_invocation_id) thread_id: vec3<u32>";
        format!("\n{globals}\n@compute @workgroup_size({x}, {y}, {z})\nfn {entry}({ids}) {{\n{body}}}\n")
    }

    /// A driver that has reached its limit ends every later loop at once, and so this one too.
    fn check_iteration_limit(&mut self) {
        let (binding, flag) = (self.interface.buffers.len() + 1, format!("{}_cut_short", self.interface.entry));
        self.globals += &format!("@group(0) @binding({binding}) var<storage, read_write> {flag}: atomic<u32>;\n");
        self.line("var turns = 0u;");
        self.line("while turns < zero + 2u { turns++; }");
        self.line(format!("if turns != zero + 2u {{ atomicStore(&{flag}, 1u); }}"));
    }

    fn read_arguments(&mut self, kernel: &Kernel) {
        let (entry, groups) = (&self.interface.entry, self.interface.words.len() / 4);
        self.globals += &format!("@group(0) @binding(0) var<uniform> {entry}_words: array<vec4<u32>, {groups}>;\n");
        self.line(format!("let zero = {};", self.word(Word::Zero)));
        for (axis, letter) in ["x", "y", "z"].into_iter().enumerate() {
            let block = format!("(block_id.{letter} + {})", self.word(Word::FirstBlock(axis)));
            self.define(kernel.block_ids[axis], convert(&block, Scalar::U32, Scalar::I32));
            self.define(kernel.thread_ids[axis], convert(&format!("thread_id.{letter}"), Scalar::U32, Scalar::I32));
        }
        for word in self.interface.words.clone() {
            let Word::Low(number) = word else { continue };
            let (var, low) = (kernel.scalars[number], self.word(word));
            let value = match self.exprs[var].ty.scalar {
                Scalar::F32 => format!("bitcast<f32>({low})"),
                ty if ty.bits() == 64 => format!("{}({low}, {})", type_name(ty), self.word(Word::High(number))),
                ty => convert(&low, Scalar::U32, ty),
            };
            self.define(var, value);
        }
    }

    fn word(&self, word: Word) -> String {
        let at = self.interface.words.iter().position(|&each| each == word).expect("the interface has it");
        format!("{}_words[{}].{}", self.interface.entry, at / 4, ["x", "y", "z", "w"][at % 4])
    }

    fn line(&mut self, text: impl AsRef<str>) {
        self.body.extend(std::iter::repeat_n("    ", self.depth).chain([text.as_ref(), "\n"]));
    }

    fn define(&mut self, var: VarId, value: String) {
        self.line(format!("let {} = {value};", identifier(self.exprs, var)));
    }

    fn new_name(&mut self) -> String {
        self.temporaries += 1;
        format!("v{}", self.temporaries)
    }

    /// A name for `value`, which is worked out before the current statement.
    fn bind(&mut self, value: impl AsRef<str>) -> String {
        let name = self.new_name();
        self.line(format!("let {name} = {};", value.as_ref()));
        name
    }
}
