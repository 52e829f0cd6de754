//! For tests: a custom device that hands its work to one of the runtime's drivers, and so runs real kernels.

use std::collections::HashMap;

use super::custom::{CustomDevice, DeviceBinding, DeviceKernel};
use super::driver::{Binary, Binding, Driver, KernelId, MemoryId};
use super::{Choice, spirv};
use crate::bundle::{Api, Kernel};
use crate::error::{Error, ExternError};

pub(crate) struct Forwarding {
    driver: Box<dyn Driver>,
    sizes: HashMap<u64, usize>,
}

impl Forwarding {
    pub(crate) fn open(api: Api) -> Result<Self, Error> {
        Ok(Self { driver: Choice::new(None).open(&[api])?, sizes: HashMap::new() })
    }
}

impl CustomDevice for Forwarding {
    fn allocate(&mut self, bytes: usize) -> Result<u64, ExternError> {
        let MemoryId(memory) = self.driver.allocate(bytes)?;
        self.sizes.insert(memory, bytes);
        Ok(memory)
    }

    fn deallocate(&mut self, memory: u64) {
        self.driver.free(MemoryId(memory));
    }

    fn upload(&mut self, memory: u64, offset: usize, data: &[u8]) -> Result<(), ExternError> {
        // SAFETY: the driver gives room for the range.
        let mut fill = |room: *mut u8| unsafe { room.copy_from_nonoverlapping(data.as_ptr(), data.len()) };
        Ok(self.driver.upload(MemoryId(memory), offset..offset + data.len(), &mut fill)?)
    }

    fn download(&mut self, memory: u64, offset: usize, data: &mut [u8]) -> Result<(), ExternError> {
        let mut all = Vec::new();
        self.driver.download(MemoryId(memory), offset + data.len(), &mut |window, copy| {
            // SAFETY: the copy holds the window.
            all.extend(unsafe { std::slice::from_raw_parts(copy, window.len()) });
        })?;
        data.copy_from_slice(&all[offset..]);
        Ok(())
    }

    fn load(&mut self, kernel: &DeviceKernel<'_>) -> Result<u64, ExternError> {
        let &DeviceKernel { name, code, buffers, scalars, threads, shared_bytes, .. } = kernel;
        // A user's device would run those functions, which the driver could otherwise take out.
        let code = if self.driver.accepts(Api::Vulkan) { spirv::with_plain_functions(code) } else { code.into() };
        let kernel =
            Kernel { name: name.into(), buffers: buffers as u32, scalars: scalars as u32, threads, shared_bytes, code };
        Ok(self.driver.load(&kernel, Binary::Unwanted)?.0)
    }

    fn unload(&mut self, kernel: u64) {
        self.driver.unload(KernelId(kernel));
    }

    fn launch(
        &mut self,
        kernel: u64,
        blocks: [u32; 3],
        buffers: &[DeviceBinding],
        scalars: &[u64],
    ) -> Result<(), ExternError> {
        let bind = |&DeviceBinding { memory, offset }| Binding {
            memory: MemoryId(memory),
            bytes: self.sizes[&memory],
            offset,
        };
        let buffers: Vec<Binding> = buffers.iter().map(bind).collect();
        Ok(self.driver.launch(KernelId(kernel), blocks, &buffers, scalars)?)
    }

    fn synchronize(&mut self) -> Result<(), ExternError> {
        Ok(self.driver.sync()?)
    }
}
