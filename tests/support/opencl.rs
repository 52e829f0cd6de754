//! Holds kernels to clang's reading of OpenCL C 1.2, which needs no device and takes far less time than PoCL.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

/// Debian's PoCL brings a clang that has only a numbered name.
static CLANG: LazyLock<Option<String>> = LazyLock::new(|| {
    let mut numbered = (14..30).rev().map(|version| format!("clang-{version}"));
    let program = numbered.find(|name| Command::new(name).arg("--version").output().is_ok()).unwrap_or("clang".into());
    super::has_tool(&program).then_some(program)
});

/// Checks each kernel that emitted C source embeds.
pub fn validate(c_source: &str) -> Result<(), String> {
    let Some(clang) = &*CLANG else { return Ok(()) };
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(clang);
    // Code may compare a value with itself or with its type's limit, and need not use every block's and thread's place.
    command.args([
        "-cl-std=CL1.2",
        "-fsyntax-only",
        "-Werror",
        "-Wall",
        "-Wno-tautological-compare",
        "-Wno-unused-variable",
    ]);
    for (index, program) in super::bundle::modules(c_source, b"/* OpenCL C")?.into_iter().enumerate() {
        let path = folder.path().join(format!("{index}.cl"));
        fs::write(&path, program).unwrap();
        command.arg(path);
    }
    let result = command.output().unwrap();
    if result.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&result.stderr).into_owned()) }
}
