//! Vulkan buffers, each with memory of its own.

use std::ptr;
use std::sync::Arc;

use ash::vk::{self, BufferUsageFlags as Usage, MemoryPropertyFlags as Flags};

use super::failed_to;
use super::gpu::Gpu;
use crate::error::{Result, bail};

pub(super) const TRANSFER: Usage = Usage::from_raw(Usage::TRANSFER_SRC.as_raw() | Usage::TRANSFER_DST.as_raw());
pub(super) const MAPPABLE: Flags = Flags::from_raw(Flags::HOST_VISIBLE.as_raw() | Flags::HOST_COHERENT.as_raw());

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
    /// It destroys whatever handles it is then given.
    pub(super) fn unmade(gpu: &Arc<Gpu>) -> Self {
        let (handle, memory) = Default::default();
        Self { gpu: Arc::clone(gpu), handle, memory, mapped: ptr::null_mut(), is_wrapped: false }
    }

    pub(super) fn wrap(gpu: &Arc<Gpu>, handle: vk::Buffer) -> Self {
        let mut buffer = Self::unmade(gpu);
        (buffer.handle, buffer.is_wrapped) = (handle, true);
        buffer
    }

    pub(super) fn new(gpu: &Arc<Gpu>, bytes: usize, purpose: Purpose) -> Result<Self> {
        if bytes as u64 > gpu.max_allocation_bytes {
            bail!(
                Memory,
                "a buffer needs {bytes} bytes on {}, which allocates at most {} at once; use \
                 smaller buffers, or a CPU target",
                gpu.name,
                gpu.max_allocation_bytes
            );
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
        let mut buffer = Self::unmade(gpu);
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
    }
}
