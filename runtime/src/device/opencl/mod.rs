//! The OpenCL driver. `docs/compatibility.md` says what it expects of a kernel.
//!
//! All work goes to one in-order queue. A `MemoryId` is a `cl_mem`, and a `KernelId` a `cl_kernel`.

mod events;
mod hardware;
mod kernel;
mod library;
mod mapping;
mod object;
mod queue;
mod staging;

use std::collections::HashMap;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::{self, null};

use super::driver::{Binary, Binding, Direction, Drain, Driver, Found, KernelId, Limits, MemoryId};
use super::exit;
use crate::bundle::{Api, Form, Kernel, Kind};
use crate::error::{Result, bail};
use events::{Event, Unconfirmed};
use hardware::Hardware;
use kernel::Built;
use library::Handle;
use mapping::Mapping;
use object::{Object, Properties};
use queue::Queue;
use staging::Staging;

const MEM_READ_WRITE: u64 = 1;
const MEM_TYPE: u32 = 0x1100;
const MEM_SIZE: u32 = 0x1102;
const MEM_CONTEXT: u32 = 0x1106;
const MEM_OBJECT_BUFFER: u32 = 0x10F0;
const MIGRATE_WITHOUT_CONTENT: u64 = 1 << 1;

pub(crate) struct OpenCl {
    kernels: HashMap<KernelId, Built>,
    /// Made for the first copy.
    staging: Option<Staging>,
    pinned: Vec<Mapping>,
    queued: Unconfirmed,
    /// Since the last call ended.
    launches: u64,
    /// Last, so that it outlives the rest.
    queue: Queue,
}

pub(super) fn find() -> Result<Vec<Found>> {
    let found = |device: Hardware| Found {
        name: device.name(),
        class: device.class(),
        open: Box::new(move || Ok(Box::new(OpenCl::on(Queue::open(device)?)))),
    };
    Ok(Hardware::all()?.into_iter().map(found).collect())
}

fn handle_of(memory: MemoryId) -> Handle {
    Handle(ptr::with_exposed_provenance_mut(memory.0 as usize))
}

/// Hands the reference to the caller, until `free`.
fn id_of(buffer: Object) -> MemoryId {
    MemoryId(ManuallyDrop::new(buffer).handle.0.expose_provenance() as u64)
}

impl OpenCl {
    /// # Safety
    /// As for `Context::adopt_opencl`, but the queue may be null.
    pub(crate) unsafe fn adopt(queue: *mut c_void) -> Result<Self> {
        // SAFETY: by the caller.
        Ok(Self::on(unsafe { Queue::adopt(Handle(queue)) }?))
    }

    fn on(queue: Queue) -> Self {
        exit::watch(Api::OpenCl);
        Self {
            kernels: HashMap::new(),
            staging: None,
            pinned: Vec::new(),
            queued: Unconfirmed::default(),
            launches: 0,
            queue,
        }
    }

    fn staging(&mut self) -> Result<(&mut Staging, &Queue, &mut Unconfirmed)> {
        let staging = match &mut self.staging {
            Some(staging) => staging,
            none => none.insert(Staging::new(&self.queue)?),
        };
        Ok((staging, &self.queue, &mut self.queued))
    }
}

impl Driver for OpenCl {
    fn name(&self) -> String {
        self.queue.device.name()
    }

    fn identity(&self) -> String {
        self.queue.device.identity()
    }

    fn limits(&self) -> Limits {
        self.queue.device.limits()
    }

    fn accepts(&self, api: Api) -> bool {
        api == Api::OpenCl
    }

    fn has_users_queue(&self) -> bool {
        self.queue.is_adopted
    }

    /// OpenCL promises nothing of a binary on another device or driver, and a driver need not notice one.
    fn binary_forms(&self) -> Vec<Form> {
        let own = Form { api: Api::OpenCl, kind: Kind::ProgramBinary, device: self.identity() };
        let code_object = self.queue.device.amd_architecture().map(|architecture| Form::code_object(&architecture));
        [own].into_iter().chain(code_object).collect()
    }

    fn allocate(&mut self, bytes: usize) -> Result<MemoryId> {
        let buffer = self.queue.buffer(MEM_READ_WRITE, bytes.max(1))?;
        // A driver may put off allocating until first use, when it would be too late to free the pool and try again.
        let (cl, queue) = (self.queue.cl, self.queue.handle());
        // SAFETY: the buffer is alive.
        self.queued.add(unsafe {
            Event::of(cl, format_args!("allocate {bytes} bytes"), |event| {
                (cl.clEnqueueMigrateMemObjects)(queue, 1, &buffer.handle, MIGRATE_WITHOUT_CONTENT, 0, null(), event)
            })
        }?)?;
        Ok(id_of(buffer))
    }

    unsafe fn wrap(&mut self, handle: u64, bytes: usize) -> Result<MemoryId> {
        let (cl, memory) = (self.queue.cl, handle_of(MemoryId(handle)));
        // SAFETY: by the caller.
        let properties = unsafe { Properties::of(cl.clGetMemObjectInfo, memory) };
        if properties.one::<u32>(MEM_TYPE) != MEM_OBJECT_BUFFER || self.queue.context() != properties.one(MEM_CONTEXT) {
            bail!(Argument, "the cl_mem to wrap is not a buffer of the adopted queue's cl_context; pass one that is");
        }
        let size: usize = properties.one(MEM_SIZE);
        if size < bytes {
            bail!(Argument, "the cl_mem to wrap has {size} bytes, but its elements take {bytes}; check the extents");
        }
        // SAFETY: by the caller.
        unsafe { Object::share(memory, cl.clRetainMemObject, cl.clReleaseMemObject) }.map(id_of)
    }

    fn free(&mut self, memory: MemoryId) {
        self.kernels.values_mut().for_each(Built::forget_arguments);
        if !exit::has_begun() {
            // SAFETY: this is the reference that `allocate` or `wrap` made. Queued work holds its own.
            unsafe { (self.queue.cl.clReleaseMemObject)(handle_of(memory)) };
        }
    }

    fn upload(&mut self, memory: MemoryId, range: Range<usize>, fill: &mut dyn FnMut(*mut u8)) -> Result<()> {
        let (staging, queue, queued) = self.staging()?;
        let room = staging.reserve(queue, range.len())?;
        fill(room);
        // SAFETY: both sides have that many bytes, and the room is not used again until the copy is done.
        queued.add(unsafe { queue.copy(handle_of(memory), range, room, Direction::ToDevice) }?)?;
        queue.flush()
    }

    fn download(&mut self, memory: MemoryId, bytes: usize, drain: Drain<'_>) -> Result<()> {
        let (staging, queue, queued) = self.staging()?;
        let copied = staging.download(queue, queued, handle_of(memory), bytes, drain);
        // After a failure too, so that no copy is left to write over the next upload.
        let finished = self.sync();
        copied.and(finished)
    }

    unsafe fn pin(&mut self, host: *mut u8, bytes: usize, is_writable: bool) -> bool {
        let addresses = host.addr()..host.addr() + bytes;
        // To map a buffer, a driver may copy its own version of it to the host.
        if !is_writable || self.pinned.iter().any(|other| other.overlaps(&addresses)) {
            return false;
        }
        // SAFETY: by the caller, and `unpin` waits.
        unsafe { Mapping::over(&self.queue, host, bytes) }.map(|mapping| self.pinned.push(mapping)).is_ok()
    }

    fn unpin(&mut self, host: *mut u8) {
        let mapping = self.pinned.extract_if(.., |mapping| mapping.start == host).next();
        if let Some(mapping) = mapping.filter(|_| !exit::has_begun()) {
            mapping.unmap(&self.queue);
        }
    }

    unsafe fn copy_pinned(&mut self, memory: MemoryId, host: *mut u8, bytes: usize, way: Direction) -> Result<()> {
        // Nothing may reach the user's memory from a kernel that failed.
        self.queued.confirm()?;
        // SAFETY: by the caller, and the copy is waited for.
        let copy = unsafe { self.queue.copy(handle_of(memory), 0..bytes, host, way) }?;
        let finished = self.sync();
        copy.wait("copy between the host and the device").and(finished)
    }

    fn load(&mut self, kernel: &Kernel, binary: Binary<'_>) -> Result<KernelId> {
        let built = Built::new(&self.queue, kernel, binary)?;
        let id = KernelId(built.kernel.handle.0.addr() as u64);
        self.kernels.insert(id, built);
        Ok(id)
    }

    fn unload(&mut self, kernel: KernelId) {
        self.kernels.remove(&kernel);
    }

    fn launch(&mut self, kernel: KernelId, blocks: [u32; 3], buffers: &[Binding], scalars: &[u64]) -> Result<()> {
        let kernel = self.kernels.get_mut(&kernel).expect("it is loaded");
        kernel.launch(&self.queue, &mut self.queued, blocks, buffers, scalars)?;
        self.launches += 1;
        // The first kernel starts at once, and ever more of the rest share the cost of a flush.
        if self.launches.is_power_of_two() { self.queue.flush() } else { Ok(()) }
    }

    fn submit(&mut self) {
        let launches = std::mem::take(&mut self.launches);
        if launches > 0 && !launches.is_power_of_two() && !exit::has_begun() {
            _ = self.queue.flush();
        }
    }

    fn sync(&mut self) -> Result<()> {
        // First, so that the early commands are confirmed while the device runs the later ones.
        let confirmed = self.queued.confirm();
        let finished = self.queue.finish();
        if finished.is_ok() {
            self.staging.iter_mut().for_each(Staging::rewind);
        }
        confirmed.and(self.queued.note(finished))
    }
}

impl Drop for OpenCl {
    fn drop(&mut self) {
        if exit::has_begun() {
            return;
        }
        _ = self.queue.finish();
        if let Some(staging) = self.staging.take() {
            staging.memory.unmap(&self.queue);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::opencl::set_up;

    #[test]
    fn a_binary_that_the_driver_rejects_is_an_error_and_no_more() -> Result<()> {
        let Some((_, kernel)) = set_up() else { return Ok(()) };
        for device in find()? {
            let (mut driver, mut binary) = ((device.open)()?, Vec::new());
            assert!(driver.load(&kernel, Binary::Reuse(&[0x55; 4096])).is_err());
            driver.load(&kernel, Binary::Keep(&mut binary))?;
            driver.load(&Kernel { code: Vec::new(), ..kernel.clone() }, Binary::Reuse(&binary))?;
        }
        Ok(())
    }
}
