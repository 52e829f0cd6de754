//! The memory in which kernels say that their loops were cut short.

use std::sync::Arc;

use ash::vk;

use super::gpu::Gpu;
use super::memory::{GpuBuffer, Purpose};
use crate::device::turns::{self, FRESH};
use crate::error::Result;

pub(super) struct TurnRecord(GpuBuffer);

impl TurnRecord {
    pub(super) fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let mut record = Self(GpuBuffer::new(gpu, size_of_val(&FRESH), Purpose::Record)?);
        // SAFETY: nothing is queued that uses it.
        unsafe { record.take() };
        Ok(record)
    }

    pub(super) fn binding(&self) -> vk::DescriptorBufferInfo {
        vk::DescriptorBufferInfo { buffer: self.0.handle, offset: 0, range: vk::WHOLE_SIZE }
    }

    /// # Safety
    /// No queued kernel may write the record.
    pub(super) unsafe fn check(&mut self, kernel: &str, device: &str) -> Result<()> {
        // SAFETY: by the caller.
        turns::check(unsafe { self.take() }, &format!("kernel `{kernel}`"), device)
    }

    /// # Safety
    /// As for `check`.
    unsafe fn take(&mut self) -> [u32; 2] {
        // SAFETY: the mapping has this size, and is aligned to 64 bytes or more.
        unsafe { self.0.mapped.cast::<[u32; 2]>().replace(FRESH) }
    }
}
