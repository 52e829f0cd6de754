//! Runs emitted C in this process, by way of the system's C compiler.

use std::ffi::OsString;
use std::process::Command;
use std::{env, fs};

use libloading::Library;

use super::imports;
use crate::codegen::c;
use crate::ir::{Module, Target};

/// The entry function's address, and the library that holds it.
pub fn jit(module: &Module, target: &Target) -> Result<(*const u8, Library), String> {
    let no_room =
        |error| format!("cannot write to the temporary folder: {error}; set TMPDIR to one that can be written");
    let folder = tempfile::tempdir().map_err(no_room)?;
    let (source, object) = (folder.path().join("pipeline.c"), folder.path().join("pipeline.so"));
    fs::write(&source, indirections() + &c::source(module, target)).map_err(no_room)?;

    let compiler = env::var_os("CC").filter(|name| !name.is_empty()).unwrap_or_else(|| OsString::from("cc"));
    let mut command = Command::new(&compiler);
    command
        .args(["-std=c11", "-O2", "-fno-math-errno", "-fPIC", "-shared", "-pipe"])
        .arg(&source)
        .arg("-o")
        .arg(&object)
        .arg("-lm");
    let compiler = compiler.display();
    let output = command.output().map_err(|error| {
        format!(
            "cannot run the C compiler `{compiler}`: {error}; install gcc or clang, name one in CC, or choose the \
             Cranelift back end, which needs none"
        )
    })?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(format!(
            "the C compiler `{compiler}` failed ({}); name gcc or clang in CC, or choose the Cranelift back end\n{complaint:.4000}",
            output.status
        ));
    }
    load(&object, &module.name).map_err(|error| {
        format!("cannot load what `{compiler}` compiled: {error}; set TMPDIR to a folder that allows programs to run")
    })
}

/// A program does not export the runtime's symbols, so the library calls them through pointers.
fn indirections() -> String {
    let pointer = |(name, _)| format!("__typeof__({name}) *import_{name};\n#define {name} import_{name}\n");
    imports::declarations() + &imports::symbols().map(pointer).collect::<String>()
}

fn load(object: &std::path::Path, entry: &str) -> Result<(*const u8, Library), libloading::Error> {
    // SAFETY: the library is our own C. It has no initialisers, and each import is a pointer variable.
    unsafe {
        let library = Library::new(object)?;
        for (name, address) in imports::symbols() {
            library.get::<*mut *const u8>(format!("import_{name}").as_str())?.write(address);
        }
        let entry = *library.get::<*const u8>(entry)?;
        Ok((entry, library))
    }
}
