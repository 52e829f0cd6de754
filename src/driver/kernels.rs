//! From a module's kernels to the bundle that its host code embeds.

use tintype_runtime::bundle::{self, Api, Bundle, Form, Image};

use super::{CompileError, amdgpu, ptxas};
use crate::codegen::{opencl, ptx, spirv};
use crate::ir::{
    Data, Exprs, Function, Gpu, GpuApi, Kernel, KernelSet, Module, Offloaded, Stmt, Target, VendorBinary, free_vars,
};

/// Turns the module's kernels into constant data, after which a host back end can take it.
pub fn compile_kernels(module: &mut Module, target: &Target) -> Result<(), CompileError> {
    if let Some(bundle) = bundle(module, target)? {
        embed(module, &bundle);
    }
    Ok(())
}

/// `None` if the module has no kernels.
pub fn bundle(module: &Module, target: &Target) -> Result<Option<Bundle>, CompileError> {
    let Some(offloaded) = &module.offloaded else { return Ok(None) };
    let mut images: Vec<Image> = Vec::new();
    for (Gpu { api, binaries }, set) in target.gpus.iter().zip(&offloaded.sets) {
        let _span = tracing::debug_span!("kernels", ?api).entered();
        if *api == GpuApi::Vulkan {
            set.kernels.iter().try_for_each(|kernel| spirv::check_private_memory(&set.exprs, kernel))?;
        }
        let portable = portable(set, *api);
        images.push(portable.clone());
        for wanted in binaries {
            let binary = binary(&portable, wanted)?;
            // A machine may have two devices of one model.
            if images.iter().all(|image| image.form != binary.form) {
                images.push(binary);
            }
        }
    }
    Ok(Some(Bundle { constants: offloaded.constants, has_wide_indices: target.has_large_buffers, images }))
}

fn portable(set: &KernelSet, api: GpuApi) -> Image {
    type DeviceBackend = fn(&Exprs, &Kernel) -> Vec<u8>;
    let compile: DeviceBackend = match api {
        GpuApi::Vulkan => spirv::compile,
        GpuApi::Cuda => |exprs, kernel| ptx::compile(exprs, kernel, &bundle::symbol(&kernel.name)),
        GpuApi::OpenCl => |exprs, kernel| opencl::compile(exprs, kernel, &bundle::symbol(&kernel.name)),
    };
    let kernels = kernels_of(set, |index| compile(&set.exprs, &set.kernels[index]));
    Image { form: Form::portable(api_of(api)), kernels }
}

pub fn api_of(api: GpuApi) -> Api {
    match api {
        GpuApi::Vulkan => Api::Vulkan,
        GpuApi::Cuda => Api::Cuda,
        GpuApi::OpenCl => Api::OpenCl,
    }
}

pub fn apis_of(target: &Target) -> Vec<Api> {
    target.gpus.iter().map(|gpu| api_of(gpu.api)).collect()
}

fn binary(portable: &Image, wanted: &VendorBinary) -> Result<Image, CompileError> {
    match wanted {
        VendorBinary::Cubin(capability) => ptxas::assemble(portable, *capability),
        VendorBinary::Program(device) => tintype_runtime::build_binary(portable, &format!("opencl:{device}"))
            .map_err(|error| format!("cannot build the target's `opencl_binary_{device}` on this machine: {error}"))
            .map_err(CompileError::toolchain),
        VendorBinary::CodeObject(architecture) => amdgpu::build(portable, architecture),
    }
}

/// `code` compiles the kernel with a given number.
pub fn kernels_of(set: &KernelSet, code: impl Fn(usize) -> Vec<u8>) -> Vec<bundle::Kernel> {
    let kernels = set.kernels.iter().enumerate().map(|(index, kernel)| bundle::Kernel {
        name: kernel.name.clone(),
        buffers: kernel.buffers.len() as u32,
        scalars: kernel.scalars.len() as u32,
        threads: kernel.threads,
        shared_bytes: kernel.shared_bytes(&set.exprs),
        code: code(index),
    });
    kernels.collect()
}

/// Puts `bundle` in the place of the module's kernels.
pub fn embed(module: &mut Module, bundle: &Bundle) {
    let Offloaded { bundle: data, bundle_size, .. } = module.offloaded.take().expect("it has kernels");
    let bytes = bundle.encode();
    let size = Stmt::Let { var: bundle_size, value: module.exprs.idx(bytes.len() as i64) };
    let needs_size = |function: &&mut Function| free_vars(&module.exprs, &function.body).contains(&bundle_size);
    if let Some(function) = module.functions.iter_mut().find(needs_size) {
        function.prologue.insert(0, size);
    }
    module.data[data.index()] = Data::Bytes(bytes);
}
