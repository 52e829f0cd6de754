//! Running on a device that the user opened, or drives.

use std::ffi::c_void;

use crate::Context;
use crate::bundle::Api;
use crate::device::driver::CudaOwner;
use crate::device::{CustomDevice, Registered, apis};
use crate::error::Result;

impl Context {
    /// Makes this context, which has run no GPU pipeline yet, use your Vulkan device and queue.
    ///
    /// The handles are a `VkInstance`, `VkPhysicalDevice`, `VkDevice` and `VkQueue`. `create_info` points to the
    /// device's `VkDeviceCreateInfo`, and is read only now, to learn which features kernels may use.
    ///
    /// Work is submitted in batches, and at the latest by [`synchronize`](Self::synchronize) or when a
    /// [wrapped](crate::Buffer::from_device) buffer is dropped. Barriers order it with your own submissions.
    ///
    /// # Safety
    /// The handles belong together, and come from the system's loader. The instance asked for Vulkan 1.2 or later.
    /// They outlive this context and every buffer that it copies to the device, and nothing else uses the queue
    /// while a thread uses or drops one of those.
    pub unsafe fn adopt_vulkan(
        &self,
        instance: *mut c_void,
        physical_device: *mut c_void,
        device: *mut c_void,
        create_info: *const c_void,
        queue_family: u32,
        queue: *mut c_void,
    ) -> Result<()> {
        // SAFETY: by the caller.
        let driver =
            unsafe { apis::adopt_vulkan(instance, physical_device, device, create_info, queue_family, queue) }?;
        self.0.devices.adopt(driver)
    }

    /// Makes this context, which has run no GPU pipeline yet, use your CUDA context and stream.
    ///
    /// `context` is a `CUcontext`, or null for the calling thread's current one. `stream` is a `CUstream` or
    /// `cudaStream_t`, or null for the default stream. Work joins it as it is asked for, in order with your own.
    ///
    /// # Safety
    /// The stream belongs to the CUDA context. Both outlive this context and every buffer that it copies to the device.
    pub unsafe fn adopt_cuda(&self, context: *mut c_void, stream: *mut c_void) -> Result<()> {
        // SAFETY: by the caller.
        self.0.devices.adopt(unsafe { apis::adopt_cuda(CudaOwner::Context(context), stream) }?)
    }

    /// As [`adopt_cuda`](Self::adopt_cuda), for a stream of CUDA's runtime library, or of a framework that is built on it.
    /// `device` is the number that `cudaSetDevice` takes.
    ///
    /// # Safety
    /// The stream belongs to that device, and outlives this context and every buffer that it copies there.
    pub unsafe fn adopt_cuda_stream(&self, device: i32, stream: *mut c_void) -> Result<()> {
        // SAFETY: by the caller.
        self.0.devices.adopt(unsafe { apis::adopt_cuda(CudaOwner::Primary(device), stream) }?)
    }

    /// Makes this context, which has run no GPU pipeline yet, use your in-order `cl_command_queue`, with its
    /// `cl_context` and device. Work joins the queue as it is asked for, in order with your own.
    ///
    /// # Safety
    /// The queue is alive, and comes from the system's loader. It is retained, so you may release it afterwards.
    pub unsafe fn adopt_opencl(&self, queue: *mut c_void) -> Result<()> {
        // SAFETY: by the caller.
        self.0.devices.adopt(unsafe { apis::adopt_opencl(queue) }?)
    }

    /// Makes this context, which has run no GPU pipeline yet, use a device of your own for pipelines compiled for
    /// `api`. The runtime needs no feature for that API. The device is dropped with the last of the context and the
    /// buffers that have memory on it.
    ///
    /// # Safety
    /// The device keeps memory intact, and runs kernels as `api` defines them: host code may use their results as
    /// indices without a check.
    pub unsafe fn register_device(&self, name: &str, api: Api, device: impl CustomDevice + 'static) -> Result<()> {
        self.0.devices.adopt(Box::new(Registered::new(name, api, Box::new(device))))
    }
}
