//! The GPU APIs that this build of the runtime has. One that its features leave out has no devices, and says why.

#![cfg_attr(
    not(all(feature = "vulkan", feature = "cuda", feature = "opencl")),
    allow(unused_variables, reason = "an absent API ignores the handles to adopt")
)]

use std::ffi::c_void;

use super::driver::{CudaOwner, Driver, Found};
use crate::bundle::Api;
use crate::error::{Result, bail};
use crate::fork::FirstUser;

/// Lists an API's devices. With none it fails, and says what to install.
pub(super) type Find = fn() -> Result<Vec<Found>>;

pub(super) const APIS: &[(Api, Find)] = &[
    (Api::Vulkan, cfg_select! { feature = "vulkan" => super::vulkan::find, _ => || absent(Api::Vulkan) }),
    (Api::Cuda, cfg_select! { feature = "cuda" => super::cuda::find, _ => || absent(Api::Cuda) }),
    (Api::OpenCl, cfg_select! { feature = "opencl" => super::opencl::find, _ => || absent(Api::OpenCl) }),
];

/// Comes before any use of an API's library. A forked child inherits a driver's state without its threads, and so would
/// wait for them for ever, even on a device that it opened itself.
pub(super) fn start(api: Api) -> Result<()> {
    static STARTERS: [FirstUser; APIS.len()] = [const { FirstUser::new() }; _];
    if APIS.iter().zip(&STARTERS).any(|(entry, starter)| entry.0 == api && !starter.is_this_process()) {
        bail!(
            NoDevice,
            "this process was forked after its parent started {api}, whose driver does not survive a fork; fork before \
             listing or using devices, or start the child with exec"
        );
    }
    Ok(())
}

#[cfg(not(all(feature = "vulkan", feature = "cuda", feature = "opencl")))]
fn absent<T>(api: Api) -> Result<T> {
    let (feature, option) = (api.to_string().to_lowercase(), api.to_string().to_uppercase());
    bail!(
        NoDevice,
        "this tintype runtime was built without {api}; build it with the Cargo feature `{feature}` or the CMake option \
         TINTYPE_{option}=LOAD, or use another target"
    )
}

/// # Safety
/// As for `Context::adopt_vulkan`, but any handle may be null.
pub(crate) unsafe fn adopt_vulkan(
    instance: *mut c_void,
    physical_device: *mut c_void,
    device: *mut c_void,
    create_info: *const c_void,
    queue_family: u32,
    queue: *mut c_void,
) -> Result<Box<dyn Driver>> {
    start(Api::Vulkan)?;
    cfg_select! {
        feature = "vulkan" => {
            use super::vulkan::Vulkan;
            // SAFETY: by the caller.
            Ok(Box::new(unsafe { Vulkan::adopt(instance, physical_device, device, create_info, queue_family, queue) }?))
        }
        _ => absent(Api::Vulkan),
    }
}

/// # Safety
/// As for `Context::adopt_cuda`.
pub(crate) unsafe fn adopt_cuda(owner: CudaOwner, stream: *mut c_void) -> Result<Box<dyn Driver>> {
    start(Api::Cuda)?;
    cfg_select! {
        feature = "cuda" => {
            // SAFETY: by the caller.
            Ok(Box::new(unsafe { super::cuda::Cuda::adopt(owner, stream) }?))
        }
        _ => absent(Api::Cuda),
    }
}

/// # Safety
/// As for `Context::adopt_opencl`, but the queue may be null.
pub(crate) unsafe fn adopt_opencl(queue: *mut c_void) -> Result<Box<dyn Driver>> {
    start(Api::OpenCl)?;
    cfg_select! {
        feature = "opencl" => {
            // SAFETY: by the caller.
            Ok(Box::new(unsafe { super::opencl::OpenCl::adopt(queue) }?))
        }
        _ => absent(Api::OpenCl),
    }
}
