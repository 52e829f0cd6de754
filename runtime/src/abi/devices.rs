//! Entry points that list, choose and adopt devices.

use std::ffi::{CStr, c_char, c_void};

use super::{enter, versions};
use crate::abi_types::*;
use crate::context::Services;
use crate::device::driver::CudaOwner;
use crate::device::{Choice, apis};
use crate::error::bail;

/// Describes the machine's device number `position`, counting from 0 through all APIs. Set
/// `info->version` first. Returns `TIN_ERROR_NO_DEVICE` after the last one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_describe_device(
    context: *mut tin_context,
    position: u32,
    info: *mut tin_device_info,
) -> i32 {
    let body = |_: &Services| {
        if info.is_null() {
            bail!(Argument, "the device description to fill in is null; pass its address");
        }
        // SAFETY: it is valid. A wrong version must not pass for the end of the list.
        let version = unsafe { versions::check(info, "tin_device_info") }?;
        let devices = crate::gpu::devices();
        let Some(device) = devices.get(position as usize) else {
            bail!(NoDevice, "there is no device {position}; this machine has {}", devices.len());
        };
        let mut name = [0; _];
        let fitting = device.name.floor_char_boundary(name.len() - 1);
        name.iter_mut().zip(device.name[..fitting].bytes()).for_each(|(to, from)| *to = from as c_char);
        let (api, index, is_software) = (device.api as u32, device.index as u32, device.is_software.into());
        // SAFETY: it is writable.
        unsafe { info.write(tin_device_info { version, api, index, is_software, name }) };
        Ok(())
    };
    // SAFETY: the context is null or live.
    unsafe { enter(context, body) }
}

/// Opens a device for a context that has run no GPU pipeline yet, whatever `TINTYPE_DEVICE` says.
/// `choice` is an API in lower case ("vulkan"), a device's index or part of its name, or both with
/// a colon between ("vulkan:1"). "cpu" opens nothing, and picks pipelines' CPU variants.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_choose_device(context: *mut tin_context, choice: *const c_char) -> i32 {
    let body = |services: &Services| {
        if choice.is_null() {
            bail!(Argument, "the choice of device is null; pass a string");
        }
        // SAFETY: it is a C string.
        let text = unsafe { CStr::from_ptr(choice) }.to_string_lossy();
        services.devices.choose(Choice::new(Some(&text)))
    };
    // SAFETY: the context is null or live.
    unsafe { enter(context, body) }
}

/// Makes a context that has run no GPU pipeline yet use your `VkInstance` (of Vulkan 1.2 or later),
/// `VkPhysicalDevice`, `VkDevice` and `VkQueue`. `create_info` is the device's `VkDeviceCreateInfo`,
/// and is read only now, to learn which features kernels may use.
///
/// They must outlive the context and its tracked buffers, and nothing else may use the queue during
/// a call on one of those. Work is submitted in batches, and at the latest by `tin_synchronize` or
/// when a wrapped buffer is released. Barriers order it with your own submissions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_adopt_vulkan(
    context: *mut tin_context,
    instance: *mut c_void,
    physical_device: *mut c_void,
    device: *mut c_void,
    create_info: *const c_void,
    queue_family: u32,
    queue: *mut c_void,
) -> i32 {
    // SAFETY: the context is null or live, and the caller vouches for the handles.
    unsafe {
        enter(context, |services| {
            let driver = apis::adopt_vulkan(instance, physical_device, device, create_info, queue_family, queue)?;
            services.devices.adopt(driver)
        })
    }
}

/// Makes a context that has run no GPU pipeline yet use your `CUcontext`, or with NULL the calling
/// thread's current one, and your `CUstream` or `cudaStream_t` in it, or with NULL its default stream.
///
/// They must outlive the context and its tracked buffers. Work joins the stream as it is asked for,
/// in order with your own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_adopt_cuda(
    context: *mut tin_context,
    cuda_context: *mut c_void,
    stream: *mut c_void,
) -> i32 {
    // SAFETY: the context is null or live, and the caller vouches for the handles.
    unsafe {
        enter(context, |services| services.devices.adopt(apis::adopt_cuda(CudaOwner::Context(cuda_context), stream)?))
    }
}

/// Makes a context that has run no GPU pipeline yet use your in-order `cl_command_queue`, with its
/// `cl_context` and device, and retains it. Work joins the queue as it is asked for, in order with your own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_adopt_opencl(context: *mut tin_context, queue: *mut c_void) -> i32 {
    // SAFETY: the context is null or live, and the caller vouches for the queue.
    unsafe { enter(context, |services| services.devices.adopt(apis::adopt_opencl(queue)?)) }
}
