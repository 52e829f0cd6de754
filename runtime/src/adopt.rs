//! Running on a device that the user opened.

use std::ffi::c_void;

use crate::Context;
use crate::device::Vulkan;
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
        let driver = unsafe { Vulkan::adopt(instance, physical_device, device, create_info, queue_family, queue) }?;
        self.0.devices.adopt(Box::new(driver))
    }
}
