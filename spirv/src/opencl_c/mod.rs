//! Writes OpenCL C.
//!
//! Each result becomes a variable, each instruction a statement and each branch a `goto`, from which the driver's
//! compiler recovers the SSA form that it was given. Integers are unsigned, and are cast where an instruction has a
//! sign. The only text that a module gives to the output is its kernels' names, which are checked, and `printf`'s
//! strings, which are escaped.

mod arithmetic;
mod built_ins;
mod call_graph;
mod composites;
mod constants;
mod control_flow;
mod conversions;
mod extended;
mod fold;
mod functions;
mod groups;
mod images;
mod instructions;
mod kernels;
mod memory;
mod numeric;
mod pointers;
mod printf;
mod synchronisation;
mod types;
mod values;
mod variables;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use rspirv::spirv::Op;

use crate::error::{Result, unsupported};
use crate::limits;
use crate::read::{Id, Instruction, Sections};
use functions::{Body, Signature};
use types::Types;
use values::Value;

/// An OpenCL C program.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Source {
    /// Its source code, in ASCII with no NUL.
    pub text: String,
    /// The options to build it with, such as `-cl-std=CL1.2`, with spaces between them.
    pub options: String,
}

struct Writer<'a> {
    sections: &'a Sections,
    /// The bits of the specialisation constants that were set.
    chosen: &'a HashMap<u32, u64>,
    types: Types,
    values: HashMap<Id, Rc<Value>>,
    signatures: HashMap<Id, Signature>,
    /// The function that is being written.
    body: Body,
    /// The work-group and built-in variables that it has used so far.
    used: BTreeSet<Id>,
    /// What comes before the functions.
    declarations: String,
    declared_names: HashSet<String>,
    functions: String,
    extensions: BTreeSet<&'static str>,
    needs_opencl_2: bool,
    bytes_spent: usize,
}

pub fn translate(sections: &Sections, chosen: &HashMap<u32, u64>) -> Result<Source> {
    let mut writer = Writer {
        sections,
        chosen,
        types: Types::default(),
        values: HashMap::new(),
        signatures: HashMap::new(),
        body: Body::default(),
        used: BTreeSet::new(),
        declarations: String::new(),
        declared_names: HashSet::new(),
        functions: String::new(),
        extensions: BTreeSet::new(),
        needs_opencl_2: false,
        bytes_spent: 0,
    };
    kernels::check_names(&sections.kernels)?;
    writer.declare_forward_pointers()?;
    for global in &sections.globals {
        writer.global(global)?;
    }
    let call_graph = call_graph::CallGraph::new(sections)?;
    for function in &call_graph.callees_first {
        writer.function(function, call_graph.may_contract(function))?;
    }
    for kernel in &sections.kernels {
        writer.kernel(kernel)?;
    }
    Ok(writer.finish())
}

impl Writer<'_> {
    fn global(&mut self, instruction: &Instruction) -> Result<()> {
        match instruction.op {
            Op::TypeForwardPointer => Ok(()),
            Op::ExtInst if self.is_debug_information(instruction) => Ok(()),
            Op::Variable => self.global_variable(instruction),
            _ if instruction.result_type == 0 => self.declare_type(instruction),
            _ => self.constant(instruction),
        }
    }

    /// Counts text that is about to be copied, since a small module can ask for a vast amount of it.
    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.bytes_spent += bytes;
        if self.bytes_spent > limits::SOURCE_BYTES {
            return Err(unsupported!("the translation passes the limit of {} MiB", limits::SOURCE_BYTES >> 20));
        }
        Ok(())
    }

    fn declare(&mut self, declaration: &str) -> Result<()> {
        self.declarations.extend([declaration, "\n"]);
        self.spend(declaration.len())
    }

    fn finish(self) -> Source {
        let mut text = String::from("// Translated from SPIR-V by tintype-spirv.\n");
        for extension in &self.extensions {
            text += &format!("#pragma OPENCL EXTENSION {extension} : enable\n");
        }
        let bits = self.sections.pointer_bits;
        text += &format!("typedef char spv_needs_{bits}_bit_addresses[sizeof(size_t) * 8 == {bits} ? 1 : -1];\n");
        // Many types are declared and never used, so only the text can tell.
        let is_generic = [&self.declarations, &self.functions].iter().any(|part| part.contains(types::GENERIC));
        if is_generic {
            text += pointers::GENERIC_MACROS;
        }
        if self.functions.contains(extended::LANES) {
            text += extended::LANES_MACRO;
        }
        text.extend([self.declarations, self.functions]);
        let standard = if self.needs_opencl_2 || is_generic { "2.0" } else { "1.2" };
        Source { text, options: format!("-cl-std=CL{standard}") }
    }
}

fn refuse(instruction: &Instruction) -> crate::Error {
    unsupported!("the instruction Op{:?}", instruction.op)
}

fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
