//! The driver over a user's own device.

use std::collections::HashSet;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::custom::{CustomDevice, DeviceBinding, DeviceKernel};
use super::driver::{Binary, Binding, Drain, Driver, KernelId, Limits, MemoryId};
use super::opencl_c::Flaws;
use super::transfer::windows;
use super::{spirv, turns};
use crate::bundle::{self, Api, Kernel};
use crate::error::{Error, ErrorKind, ExternError, Result, panic_message};

/// The device refuses for itself what is too much for it. Only the buffers' limit is the kernels' own, which index in
/// 32 bits and may leave a constant below 2^16 out of an index.
use crate::bundle::NARROW_BUFFER_BYTES;

const LIMITS: Limits = Limits {
    threads_per_block: u32::MAX,
    threads_per_axis: [u32::MAX; 3],
    shared_bytes: u32::MAX,
    buffers_per_kernel: u32::MAX,
    arguments_per_kernel: u32::MAX,
    buffer_bytes: NARROW_BUFFER_BYTES,
    wide_buffer_bytes: 0,
    transfer_bytes: 4 << 20,
    // This sizes only the pool.
    memory_bytes: 1 << 30,
};

/// The least that a device is asked for.
const RECORD_BYTES: usize = 16;

pub(crate) struct Registered {
    device: Guarded,
    api: Api,
    /// Holds a copy on its way, with the gaps that the host's buffer may have.
    staging: Vec<u8>,
    /// The user's own memory, once for each buffer that wraps it.
    wrapped: Vec<MemoryId>,
    /// The kernels that say whether their loops were cut short. They take the record as a last buffer.
    counting: HashSet<KernelId>,
    record: Option<MemoryId>,
    /// Whether the record may say so. Once it has, it stays so, since any later result may rest on what was lost.
    is_record_due: bool,
}

/// Keeps the user's panics from unwinding through the runtime's locks and destructors.
struct Guarded {
    name: String,
    /// Present until the drop.
    device: Option<Box<dyn CustomDevice>>,
}

impl Guarded {
    /// `action` completes "failed to".
    fn call<T>(
        &mut self,
        action: &str,
        call: impl FnOnce(&mut dyn CustomDevice) -> Result<T, ExternError>,
    ) -> Result<T> {
        let device = self.device.as_deref_mut().expect("it has not been dropped");
        let cause = match catch_unwind(AssertUnwindSafe(|| call(device).map_err(|error| error.to_string()))) {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(cause)) => cause,
            Err(panic) => format!("it panicked: {}", panic_message(&*panic)),
        };
        Err(Error::new(ErrorKind::Device, format!("the device `{}` failed to {action}: {cause}", self.name)))
    }

    /// Its caller has nobody to report a failure to.
    fn release(&mut self, call: impl FnOnce(&mut dyn CustomDevice)) {
        let device = self.device.as_deref_mut().expect("it has not been dropped");
        _ = catch_unwind(AssertUnwindSafe(|| call(device)));
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        _ = catch_unwind(AssertUnwindSafe(|| drop(self.device.take())));
    }
}

impl Registered {
    pub(crate) fn new(name: &str, api: Api, device: Box<dyn CustomDevice>) -> Self {
        let device = Guarded { name: name.into(), device: Some(device) };
        let (staging, wrapped, counting) = Default::default();
        Self { device, api, staging, wrapped, counting, record: None, is_record_due: false }
    }

    fn record(&mut self) -> Result<MemoryId> {
        if let Some(record) = self.record {
            return Ok(record);
        }
        let (record, fresh) = (self.allocate(RECORD_BYTES)?, turns::FRESH.map(u32::to_le_bytes));
        let filled = self.device.call("upload a buffer", |device| device.upload(record.0, 0, fresh.as_flattened()));
        filled.map(|()| *self.record.insert(record)).inspect_err(|_| self.free(record))
    }

    fn check_record(&mut self) -> Result<()> {
        let Some(record) = self.record.filter(|_| self.is_record_due) else { return Ok(()) };
        let mut words = [[0; 4]; 2];
        self.device.call("download a buffer", |device| device.download(record.0, 0, words.as_flattened_mut()))?;
        turns::check(words.map(u32::from_le_bytes), "a kernel", &self.device.name)?;
        self.is_record_due = false;
        Ok(())
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        self.record.take().into_iter().for_each(|record| self.free(record));
    }
}

fn room(staging: &mut Vec<u8>, bytes: usize) -> &mut [u8] {
    staging.resize(bytes.max(staging.len()), 0);
    &mut staging[..bytes]
}

impl Driver for Registered {
    fn name(&self) -> String {
        self.device.name.clone()
    }

    /// It gives no binaries, so the disk cache has nothing under this.
    fn identity(&self) -> String {
        "registered".into()
    }

    fn limits(&self) -> Limits {
        LIMITS
    }

    fn accepts(&self, api: Api) -> bool {
        api == self.api
    }

    fn allocate(&mut self, bytes: usize) -> Result<MemoryId> {
        let memory = self.device.call(&format!("allocate {bytes} bytes"), |device| device.allocate(bytes));
        memory.map(MemoryId).map_err(|error| Error::new(ErrorKind::Memory, error.to_string()))
    }

    unsafe fn wrap(&mut self, handle: u64, _bytes: usize) -> Result<MemoryId> {
        self.wrapped.push(MemoryId(handle));
        Ok(MemoryId(handle))
    }

    fn free(&mut self, memory: MemoryId) {
        match self.wrapped.iter().position(|&own| own == memory) {
            Some(index) => _ = self.wrapped.swap_remove(index),
            None => self.device.release(|device| device.deallocate(memory.0)),
        }
    }

    fn upload(&mut self, memory: MemoryId, range: Range<usize>, fill: &mut dyn FnMut(*mut u8)) -> Result<()> {
        let data = room(&mut self.staging, range.len());
        fill(data.as_mut_ptr());
        self.device.call("upload a buffer", |device| device.upload(memory.0, range.start, data))
    }

    fn download(&mut self, memory: MemoryId, bytes: usize, drain: Drain<'_>) -> Result<()> {
        self.check_record()?;
        for window in windows(bytes, LIMITS.transfer_bytes) {
            let data = room(&mut self.staging, window.len());
            self.device.call("download a buffer", |device| device.download(memory.0, window.start, data))?;
            drain(window, data.as_ptr());
        }
        Ok(())
    }

    fn load(&mut self, kernel: &Kernel, _binary: Binary<'_>) -> Result<KernelId> {
        let &Kernel { ref name, buffers, scalars, threads, shared_bytes, ref code } = kernel;
        let entry = &if self.api == Api::Vulkan { "main".into() } else { bundle::symbol(name) };
        // Nothing is known of the device, so the kernel takes every care.
        let careful = match self.api {
            Api::Vulkan => spirv::with_record_as_buffer(code).filter(|_| scalars > 0),
            Api::OpenCl => Some(Flaws::ALL.declared_in(code)),
            _ => None,
        };
        let records = usize::from(self.api == Api::Vulkan && careful.is_some());
        let (code, buffers, scalars) =
            (careful.as_ref().unwrap_or(code), buffers as usize + records, scalars as usize - records);
        let kernel = DeviceKernel { name, entry, code, buffers, scalars, threads, shared_bytes };
        let id = self.device.call(&format!("load kernel `{name}`"), |device| device.load(&kernel)).map(KernelId)?;
        self.counting.extend((records > 0).then_some(id));
        Ok(id)
    }

    fn unload(&mut self, kernel: KernelId) {
        self.counting.remove(&kernel);
        self.device.release(|device| device.unload(kernel.0));
    }

    fn launch(&mut self, kernel: KernelId, blocks: [u32; 3], buffers: &[Binding], scalars: &[u64]) -> Result<()> {
        let bind = |buffer: &Binding| DeviceBinding { memory: buffer.memory.0, offset: buffer.offset };
        let (mut buffers, mut scalars) = (Vec::from_iter(buffers.iter().map(bind)), scalars);
        if self.counting.contains(&kernel) {
            buffers.push(DeviceBinding { memory: self.record()?.0, offset: 0 });
            (scalars, self.is_record_due) = (&scalars[1..], true);
        }
        self.device.call("launch a kernel", |device| device.launch(kernel.0, blocks, &buffers, scalars))
    }

    fn sync(&mut self) -> Result<()> {
        self.device.call("finish its work", |device| device.synchronize())?;
        self.check_record()
    }
}
