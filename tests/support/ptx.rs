//! Holds kernels to NVIDIA's `ptxas`, which needs no GPU.

use std::ffi::OsString;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

static ASSEMBLER: LazyLock<Option<OsString>> = LazyLock::new(|| {
    let program = env::var_os("PTXAS").filter(|name| !name.is_empty()).unwrap_or("ptxas".into());
    super::has_tool(&program).then_some(program)
});

/// Assembles each kernel that emitted C source embeds.
pub fn validate(c_source: &str) -> Result<(), String> {
    let Some(assembler) = &*ASSEMBLER else { return Ok(()) };
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("kernel.ptx"), folder.path().join("kernel.cubin"));
    for (index, module) in super::bundle::modules(c_source, b".version 6.0\n")?.into_iter().enumerate() {
        fs::write(&input, &module).unwrap();
        let mut command = Command::new(assembler);
        // Optimising takes much longer, and checks nothing more.
        command.args(["--gpu-name=sm_90", "--opt-level=0", "--warning-as-error", "--output-file"]);
        let result = command.args([&output, &input]).output().unwrap();
        if !result.status.success() {
            let (complaint, text) = (String::from_utf8_lossy(&result.stderr), String::from_utf8_lossy(&module));
            let number = complaint.split([' ', ';']).skip_while(|&word| word != "line").nth(1);
            let line = number.and_then(|number| text.lines().nth(number.parse::<usize>().ok()? - 1));
            return Err(format!("ptxas refuses kernel {index}: {complaint}{}", line.unwrap_or_default()));
        }
    }
    Ok(())
}
