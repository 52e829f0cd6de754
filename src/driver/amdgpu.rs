//! Code objects for AMD's GPUs, which clang makes of OpenCL C without a GPU.

use tintype_runtime::bundle::{Form, Image, Kernel};
use tintype_spirv::Source;

use super::CompileError;

/// What the runtime gives a driver that can round correctly, as all these GPUs can.
const OPTIONS: &str = "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt";

pub fn build(opencl_c: &Image, architecture: &str) -> Result<Image, CompileError> {
    let build = |kernel: &Kernel| match Source::new(String::from_utf8_lossy(&kernel.code), OPTIONS)
        .to_amdgpu(architecture)
    {
        Ok(code) => Ok(Kernel { code, ..kernel.clone() }),
        Err(error) => Err(CompileError::toolchain(format!(
            "cannot build kernel `{}` for the target's `{architecture}`, without which the driver would compile the OpenCL C: \
             {error}",
            kernel.name
        ))),
    };
    let kernels = opencl_c.kernels.iter().map(build).collect::<Result<_, _>>()?;
    Ok(Image { form: Form::code_object(architecture), kernels })
}
