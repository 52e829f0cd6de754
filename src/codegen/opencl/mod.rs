//! The OpenCL back end: one kernel becomes one program in OpenCL C 1.2.
//!
//! Its parameters are as the runtime's OpenCL driver passes them: for each buffer its memory and the byte offset of its
//! first element, then the scalars, then the place of the first block, so that a vast grid can be launched in parts.
//! All but the memory are `ulong`s, because the driver does not know the scalars' types.

mod expressions;
mod helpers;
mod names;
mod routines;
mod statements;

use indexmap::IndexSet;

use self::names::{comment, identifier, type_name};
use crate::ir::{Exprs, Kernel, KernelBuffer, MAX_ACCESS_BYTES, Map, Memory, Names, Scalar, Stmt, Type, VarId, visit};

const AXES: [&str; 3] = ["x", "y", "z"];

/// Writes the body of a kernel.
struct Writer<'a> {
    exprs: &'a Exprs,
    names: Names,
    /// Where each buffer that the kernel allocates lives.
    memories: Map<VarId, Memory>,
    /// The definitions of the functions that the body calls.
    helpers: IndexSet<String>,
    /// The names of those that are routines.
    routines: IndexSet<&'static str>,
    /// As for the kernel. `None` in a routine, where operations are plain.
    may_flush: Option<bool>,
    has_doubles: bool,
    fences_device_memory: bool,
    has_wide_atomics: bool,
    warp_width: u32,
    text: String,
}

/// `symbol` names the kernel's function.
pub fn compile(exprs: &Exprs, kernel: &Kernel, symbol: &str) -> Vec<u8> {
    let mut writer = Writer::new(exprs, kernel.warp_width(), Some(kernel.may_flush));
    writer.fences_device_memory = kernel.fences_device_memory();
    writer.declare_shared_memory(&kernel.body);
    let parameters = writer.read_arguments(kernel).join(",\n    ");
    writer.block(1, &kernel.body);

    let (stage, [x, y, z], body) = (comment(&kernel.name), kernel.threads, writer.text);
    // The runtime looks for these lines, to name an extension that the device lacks.
    let extensions = [(writer.has_doubles, "cl_khr_fp64"), (writer.has_wide_atomics, "cl_khr_int64_base_atomics")];
    let extensions = extensions.iter().filter(|each| each.0).map(|each| each.1);
    let extensions: String = extensions.map(|name| format!("#pragma OPENCL EXTENSION {name} : enable\n")).collect();
    let helpers: String = writer.helpers.iter().flat_map(|helper| [helper, "\n\n"]).collect();
    format!(
        "/* OpenCL C for the stage {stage}, written by tintype. */\n\n\
         #pragma OPENCL FP_CONTRACT OFF\n{extensions}\n{helpers}\
         kernel __attribute__((reqd_work_group_size({x}, {y}, {z})))\n\
         void {symbol}(\n    {parameters}\n) {{\n{body}}}\n"
    )
    .into_bytes()
}

impl<'a> Writer<'a> {
    fn new(exprs: &'a Exprs, warp_width: u32, may_flush: Option<bool>) -> Self {
        let (names, memories, helpers, routines, text) = Default::default();
        Writer {
            exprs,
            names,
            memories,
            helpers,
            routines,
            may_flush,
            has_doubles: false,
            fences_device_memory: false,
            has_wide_atomics: false,
            warp_width,
            text,
        }
    }

    fn name(&mut self, var: VarId) -> String {
        self.names.of(var, || identifier(&self.exprs[var].name))
    }

    fn type_name(&mut self, ty: Scalar) -> &'static str {
        self.has_doubles |= ty == Scalar::F64;
        type_name(ty)
    }

    /// Of a scalar too.
    fn vector_name(&mut self, ty: Type) -> String {
        let scalar = self.type_name(ty.scalar);
        if ty.is_vector() { format!("{scalar}{}", ty.lanes) } else { scalar.into() }
    }

    fn line(&mut self, depth: usize, line: &str) {
        self.text.extend([&"    ".repeat(depth), line, "\n"]);
    }

    /// OpenCL C allows local memory only in a kernel's outermost block.
    fn declare_shared_memory(&mut self, body: &[Stmt]) {
        visit(body, &mut |stmt| {
            let &Stmt::Allocate { buffer, element, count, memory } = stmt else { return };
            self.memories.insert(buffer, memory);
            if memory == Memory::Shared {
                let array = self.array(buffer, element, count);
                self.line(1, &format!("local {array} __attribute__((aligned({MAX_ACCESS_BYTES})));"));
            }
        });
    }

    /// Binds the kernel's variables, and gives its parameters.
    fn read_arguments(&mut self, kernel: &Kernel) -> Vec<String> {
        let mut parameters = Vec::new();
        let is_written = |id| kernel.buffers.iter().any(|each| each.written && self.exprs.as_var(id) == Some(each.var));
        let reads = self.exprs.reads_in(&crate::ir::roots_in(&kernel.body));
        let reads_back = reads.iter().any(|&read| self.exprs[read].args.first().is_some_and(|&base| is_written(base)));
        for (index, &KernelBuffer { var, element, written, is_common }) in kernel.buffers.iter().enumerate() {
            let pointer = format!("global {}{} *", if written { "" } else { "const " }, self.type_name(element));
            let bytes = format!("global {}uchar *", if written { "" } else { "const " });
            // What one argument writes, no other touches: the checks at entry see to it. A compiler may take
            // `restrict` to rule out other threads too.
            // NVIDIA merges a choice of two loads into one, which goes through the read-only cache if either could.
            let restrict = if is_common || (reads_back && !written) { "" } else { "restrict " };
            parameters.push(format!("{pointer}{restrict}memory{index}, ulong offset{index}"));
            let name = self.name(var);
            self.line(1, &format!("{pointer}{name} = ({pointer})(({bytes})memory{index} + offset{index});"));
        }
        for (index, &var) in kernel.scalars.iter().enumerate() {
            parameters.push(format!("ulong scalar{index}"));
            if let Some(number) = kernel.constants.get(&var) {
                // The runtime defines it.
                let name = format!("TIN_CONSTANT_{number}");
                self.text += &format!("#ifdef {name}\n    scalar{index} = {name};\n#endif\n");
            }
            let value = match self.exprs[var].ty.scalar {
                Scalar::F32 => format!("as_float((uint)scalar{index})"),
                Scalar::F64 => format!("as_double(scalar{index})"),
                integer => format!("({})scalar{index}", type_name(integer)),
            };
            self.bind(1, var, &value);
        }
        parameters.push(AXES.map(|axis| format!("ulong first_block_{axis}")).join(", "));
        for (index, axis) in AXES.into_iter().enumerate() {
            self.bind(1, kernel.block_ids[index], &format!("(int)(first_block_{axis} + get_group_id({index}))"));
            self.bind(1, kernel.thread_ids[index], &format!("(int)get_local_id({index})"));
        }
        parameters
    }
}
