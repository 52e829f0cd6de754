//! NVIDIA's assembler, which turns PTX into a cubin without a GPU.

use std::process::Command;
use std::{env, fs};

use tintype_runtime::bundle::{Form, Image, Kernel};

use super::CompileError;
use super::error::no_room;

pub fn assemble(ptx: &Image, capability: u32) -> Result<Image, CompileError> {
    let form = Form::cubin(capability);
    let (name, gpu) = (env::var_os("PTXAS").filter(|name| !name.is_empty()).unwrap_or("ptxas".into()), &form.device);
    let cannot_run = |error: &dyn std::fmt::Display| {
        CompileError::toolchain(format!(
            "cannot run `{}`, which the target's `{gpu}` needs: {error}; install CUDA's toolkit or PyPI's \
             nvidia-cuda-nvcc-cu12 and name its ptxas in PTXAS, or leave `{gpu}` out and the driver will compile the PTX",
            name.display()
        ))
    };
    let program = which::which(&name).map_err(|error| cannot_run(&error))?;
    let program = std::path::absolute(program).map_err(|error| cannot_run(&error))?;
    let assemble = |kernel: &Kernel| {
        let folder = tempfile::tempdir().map_err(no_room)?;
        fs::write(folder.path().join("kernel.ptx"), &kernel.code).map_err(no_room)?;
        // A cubin may record the command, so that names no temporary folder.
        let arguments = ["--gpu-name", gpu, "--output-file", "kernel.cubin", "kernel.ptx"];
        let output = Command::new(&program).args(arguments).current_dir(&folder).output();
        let output = output.map_err(|error| cannot_run(&error))?;
        match fs::read(folder.path().join("kernel.cubin")) {
            Ok(code) if output.status.success() && !code.is_empty() => Ok(Kernel { code, ..kernel.clone() }),
            _ => Err(CompileError::toolchain(format!(
                "`{}` made no cubin of kernel `{}` for `{gpu}` ({}); name a ptxas that knows that GPU in PTXAS\n{:.4000}",
                name.display(),
                kernel.name,
                output.status,
                String::from_utf8_lossy(&output.stderr)
            ))),
        }
    };
    let kernels = ptx.kernels.iter().map(assemble).collect::<Result<_, _>>()?;
    Ok(Image { form, kernels })
}
