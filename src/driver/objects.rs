//! Machine code in files, from either host back end.

use std::io::Cursor;

use ar_archive_writer::{ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, write_archive_to_stream};

use super::{CompileError, c_compiler};
use crate::codegen::cranelift;
use crate::ir::{Backend, Module};

pub fn object(module: &Module) -> Result<Vec<u8>, CompileError> {
    match module.target.backend() {
        Backend::Cranelift => cranelift::object(module).map_err(CompileError::toolchain),
        Backend::C => c_compiler::object(module),
    }
}

pub fn assembly(module: &Module) -> Result<String, CompileError> {
    match module.target.backend() {
        Backend::Cranelift => cranelift::assembly(module).map_err(CompileError::toolchain),
        Backend::C => c_compiler::assembly(module),
    }
}

pub fn division_of_work(module: &Module) -> Option<String> {
    (module.target.backend() == Backend::Cranelift).then(|| cranelift::division_of_work(module)).flatten()
}

/// It holds no runtime, so that a program can link any number of them.
pub fn static_library(name: &str, object: &[u8]) -> Result<Vec<u8>, CompileError> {
    let member = NewArchiveMember::new(object, &DEFAULT_OBJECT_READER, format!("{name}.o"));
    let mut archive = Cursor::new(Vec::new());
    write_archive_to_stream(&mut archive, &[member], ArchiveKind::Gnu, false, None)
        .map_err(|cause| CompileError::toolchain(format!("cannot make a library of the object file: {cause}")))?;
    Ok(archive.into_inner())
}
