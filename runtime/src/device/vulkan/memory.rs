//! Vulkan buffers, each with memory of its own.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ash::vk::{self, BufferUsageFlags as Usage, MemoryPropertyFlags as Flags};

use super::failed_to;
use super::gpu::Gpu;
use super::import::TRANSFER;
use crate::device::transfer::SLOTS;
use crate::error::{Error, ErrorKind, Excess, Result, bail};

pub(super) const MAPPABLE: Flags = Flags::from_raw(Flags::HOST_VISIBLE.as_raw() | Flags::HOST_COHERENT.as_raw());

/// Allocations that only staging memory may take, so that buffers can still be copied when no more can be made.
const KEPT_FOR_STAGING: u32 = SLOTS as u32 + 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// The elements of a buffer.
    Storage,
    /// Elements on their way from or to the host.
    Staging,
    /// The scalar arguments of launches.
    Arguments,
    /// A few words that both kernels and the host read and write.
    Record,
}

pub(super) struct GpuBuffer {
    gpu: Arc<Gpu>,
    pub(super) handle: vk::Buffer,
    pub(super) memory: vk::DeviceMemory,
    /// Coherent, so it needs no flushing. Null for storage.
    pub(super) mapped: *mut u8,
    /// Whether it is the user's to destroy.
    pub(super) is_wrapped: bool,
}

// SAFETY: a mapping belongs to no thread.
unsafe impl Send for GpuBuffer {}

impl GpuBuffer {
    /// It counts as one allocation, and destroys whatever handles it is then given.
    pub(super) fn unmade(gpu: &Arc<Gpu>, purpose: Purpose) -> Result<Self> {
        // Passing this limit is invalid use, which a driver need not report.
        let limit = gpu.limits.max_memory_allocation_count;
        let kept = if purpose == Purpose::Staging { 0 } else { KEPT_FOR_STAGING };
        // The driver's lock keeps other threads out.
        if gpu.allocations.load(Relaxed) >= limit.saturating_sub(kept) {
            bail!(
                Memory,
                "each buffer on {} takes an allocation, and its limit of {limit} (maxMemoryAllocationCount) is reached; \
                 drop buffers that are not needed, or use crops of a few large ones",
                gpu.name
            );
        }
        gpu.allocations.fetch_add(1, Relaxed);
        let (handle, memory) = Default::default();
        Ok(Self { gpu: Arc::clone(gpu), handle, memory, mapped: ptr::null_mut(), is_wrapped: false })
    }

    pub(super) fn wrap(gpu: &Arc<Gpu>, handle: vk::Buffer) -> Self {
        Self { gpu: Arc::clone(gpu), handle, memory: <_>::default(), mapped: ptr::null_mut(), is_wrapped: true }
    }

    pub(super) fn new(gpu: &Arc<Gpu>, bytes: usize, purpose: Purpose) -> Result<Self> {
        if bytes as u64 > gpu.max_allocation_bytes {
            let message = format!(
                "a buffer needs {bytes} bytes on {}, which allocates at most {} at once; work in tiles, or on the CPU",
                gpu.name, gpu.max_allocation_bytes
            );
            return Err(Error::new(ErrorKind::Memory, message).with_excess(Excess::Device));
        }
        // The specification guarantees a memory type with the required flags.
        let (usage, required, preferred) = match purpose {
            Purpose::Storage => (Usage::STORAGE_BUFFER | TRANSFER, Flags::DEVICE_LOCAL, Flags::empty()),
            Purpose::Staging => (TRANSFER, MAPPABLE, Flags::HOST_CACHED),
            Purpose::Record => (Usage::STORAGE_BUFFER, MAPPABLE, Flags::empty()),
            Purpose::Arguments => (Usage::UNIFORM_BUFFER, MAPPABLE, Flags::DEVICE_LOCAL),
        };
        let action = format!("allocate {bytes} bytes on {}", gpu.name);
        let failed = failed_to(&action);
        let device = &gpu.device;
        let mut buffer = Self::unmade(gpu, purpose)?;
        let info = vk::BufferCreateInfo::default().size(bytes as u64).usage(usage);
        // SAFETY: the size is not 0, and the memory meets the buffer's requirements.
        unsafe {
            buffer.handle = device.create_buffer(&info, None).map_err(&failed)?;
            let needs = device.get_buffer_memory_requirements(buffer.handle);
            let mut memory = allocate(gpu, needs, required | preferred);
            if memory.is_err() && !preferred.is_empty() {
                memory = allocate(gpu, needs, required);
            }
            buffer.memory = memory.map_err(&failed)?;
            device.bind_buffer_memory(buffer.handle, buffer.memory, 0).map_err(&failed)?;
            if purpose != Purpose::Storage {
                let mapped = device.map_memory(buffer.memory, 0, vk::WHOLE_SIZE, <_>::default());
                buffer.mapped = mapped.map_err(&failed)?.cast();
            }
        }
        Ok(buffer)
    }
}

impl Gpu {
    /// The first that fits, since drivers list the plainer and faster ones first.
    pub(super) fn memory_type(&self, needs: vk::MemoryRequirements, flags: Flags) -> Option<u32> {
        let usable = Flags::DEVICE_LOCAL | MAPPABLE | Flags::HOST_CACHED;
        let fits = |&(index, candidate): &(u32, &vk::MemoryType)| {
            needs.memory_type_bits & (1 << index) != 0
                && candidate.property_flags.contains(flags)
                && usable.contains(candidate.property_flags)
                && self.memory.memory_heaps[candidate.heap_index as usize].size >= needs.size
        };
        (0..).zip(self.memory.memory_types_as_slice()).find(fits).map(|(index, _)| index)
    }
}

fn allocate(gpu: &Gpu, needs: vk::MemoryRequirements, flags: Flags) -> ash::prelude::VkResult<vk::DeviceMemory> {
    let index = gpu.memory_type(needs, flags).ok_or(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)?;
    let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
    // SAFETY: the type exists, needs no extension, and has a heap that is large enough.
    unsafe { gpu.device.allocate_memory(&info, None) }
}

impl Drop for GpuBuffer {
    fn drop(&mut self) {
        if self.is_wrapped {
            return;
        }
        // SAFETY: the stream holds a buffer until no queued work uses it. Null handles are ignored.
        unsafe {
            self.gpu.device.destroy_buffer(self.handle, None);
            self.gpu.device.free_memory(self.memory, None);
        }
        self.gpu.allocations.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Vulkan, gpu};
    use super::*;
    use crate::{Buffer, Context, ErrorKind};

    #[test]
    fn the_count_of_allocations_stays_within_the_limit() -> Result<()> {
        const LIMIT: u32 = 20;
        if crate::tests::vulkan::set_up().is_none() {
            return Ok(());
        }
        let mut gpu = Gpu::open(&gpu::candidates()?[0])?;
        gpu.limits.max_memory_allocation_count = LIMIT;
        let (driver, context) = (Vulkan::new(gpu)?, Context::new());
        let gpu = Arc::clone(&driver.gpu);
        context.0.devices.adopt(Box::new(driver))?;
        let on_device = |value: u8, bytes: usize| {
            let buffer = Buffer::from_vec(vec![value; bytes], [bytes])?;
            buffer.copy_to_device(&context)?;
            // SAFETY: both are alive.
            context.check(unsafe { crate::abi::tin_claim_on_device(context.as_raw(), &buffer.descriptor()) })?;
            Ok(buffer)
        };
        let buffers: Vec<_> = (0..LIMIT as u8).map_while(|value| on_device(value, 16).ok()).collect();
        let refusal: crate::Error = on_device(0, 16).unwrap_err();
        assert!(refusal.kind() == ErrorKind::Memory && refusal.to_string().contains("limit of 20"), "{refusal}");
        assert!(buffers.len() >= 5);
        for (value, buffer) in (0..).zip(buffers) {
            assert_eq!(buffer.into_vec()?, [value; 16]);
        }
        assert!(gpu.allocations.load(Relaxed) <= LIMIT);
        // The pool gives way to another size.
        assert_eq!(on_device(7, 4096)?.into_vec()?, [7; 4096]);
        Ok(())
    }
}
