//! From a program to a module that a host back end takes, and from there to files.

use std::fmt;
use std::str::FromStr;

use tintype_runtime::bundle::{self, Api, Bundle};

use super::CompileError;
use crate::codegen::{c, cranelift, halide, spirv};
use crate::ir::{Backend, Data, Diagnostic, GpuApi, Module, Offloaded, Program, Signature, Step, Stmt, Target};
use crate::lower::{self, Convention};

/// A kind of file that [`Pipeline::emit`](crate::Pipeline::emit) writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Artifact {
    /// `stmt`: the lowered code, for people to read. Its form may change.
    Stmt,
    /// `c_source`: the pipeline as C11 that also compiles as C++. It links with the runtime's static library.
    CSource,
    /// `c_header`: the declarations of the pipeline and the runtime.
    CHeader,
    /// `halide_python`: the algorithm and its schedule in Halide's Python API, for comparing the two
    /// compilers. Its form may change.
    HalidePython,
}

impl Artifact {
    const ALL: [(Artifact, &str, &str); 4] = [
        (Artifact::Stmt, "stmt", "stmt"),
        (Artifact::CSource, "c_source", "c"),
        (Artifact::CHeader, "c_header", "h"),
        (Artifact::HalidePython, "halide_python", "py"),
    ];

    /// The usual ending of the file's name, without a dot.
    pub fn extension(self) -> &'static str {
        Self::ALL[self as usize].2
    }
}

impl fmt::Display for Artifact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::ALL[*self as usize].1)
    }
}

impl FromStr for Artifact {
    type Err = crate::ParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::ALL.iter().find(|entry| entry.1 == text).map(|entry| entry.0).ok_or_else(|| {
            let known = Self::ALL.map(|entry| entry.1).join(", ");
            crate::ParseError(format!("there is no kind of output `{text}`; choose from {known}"))
        })
    }
}

pub fn emit(
    program: &Program,
    signature: &Signature,
    steps: &[Step],
    target: &Target,
    artifact: Artifact,
) -> Result<Vec<u8>, CompileError> {
    let is_c = matches!(artifact, Artifact::CSource | Artifact::CHeader);
    if is_c && !c::is_function_name(&signature.name) {
        let cause = format!("`{}` cannot be the name of a C function", signature.name.escape_debug());
        let remedy = "use letters, digits and `_`, start with a letter, and avoid C's own names and the prefix `tin_`";
        return Err(vec![Diagnostic::new(signature.location, cause, remedy)].into());
    }
    let target = if is_c { target.with_backend(Backend::C) } else { *target };
    let mut module = lowered(program, signature, steps, &target, Convention::Typed)?;
    let text = match artifact {
        Artifact::Stmt => module.to_string(),
        Artifact::CHeader => c::header(&module),
        Artifact::CSource => {
            compile_kernels(&mut module, &target)?;
            c::source(&module, &target)
        }
        Artifact::HalidePython => halide::python(program, signature, steps)?,
    };
    Ok(text.into_bytes())
}

pub fn lowered(
    program: &Program,
    signature: &Signature,
    steps: &[Step],
    target: &Target,
    convention: Convention,
) -> Result<Module, CompileError> {
    let capabilities = match target.backend() {
        Backend::Cranelift => cranelift::capabilities(target),
        Backend::C => c::capabilities(target),
    };
    Ok(lower::lower(program, signature, steps, target, &capabilities, convention)?)
}

/// Turns the module's kernels into constant data, after which a host back end can take it.
pub fn compile_kernels(module: &mut Module, target: &Target) -> Result<(), CompileError> {
    let Some(GpuApi::Vulkan) = target.gpu else { return Ok(()) };
    let _span = tracing::debug_span!("spirv").entered();
    bundle_kernels(module, Api::Vulkan, |module, index| {
        spirv::compile(&module.exprs, &module.offloaded.as_ref().expect("it has kernels").kernels[index])
    });
    Ok(())
}

/// `code` compiles the kernel with a given number.
pub fn bundle_kernels(module: &mut Module, api: Api, code: impl Fn(&Module, usize) -> Vec<u8>) {
    let Some(Offloaded { kernels, bundle, bundle_size }) = &module.offloaded else { return };
    let kernels = kernels.iter().enumerate().map(|(index, kernel)| bundle::Kernel {
        name: kernel.name.clone(),
        buffers: kernel.buffers.len() as u32,
        scalars: kernel.scalars.len() as u32,
        threads: kernel.threads,
        shared_bytes: kernel.shared_bytes(&module.exprs),
        code: code(module, index),
    });
    let bytes = Bundle { api, kernels: kernels.collect() }.encode();
    let size = Stmt::Let { var: *bundle_size, value: module.exprs.idx(bytes.len() as i64) };
    module.functions[0].prologue.insert(0, size);
    module.data[bundle.index()] = Data::Bytes(bytes);
    module.offloaded = None;
}
