//! The few primitives that each GPU API provides. Everything else is written once, above them.

use std::ffi::c_void;
use std::ops::Range;

use crate::bundle::{Api, Form, Kernel};
use crate::error::Result;

/// A driver's name for a piece of device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct MemoryId(pub(crate) u64);

/// A driver's name for a loaded kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct KernelId(pub(crate) u64);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) threads_per_block: u32,
    pub(crate) threads_per_axis: [u32; 3],
    pub(crate) shared_bytes: u32,
    pub(crate) buffers_per_kernel: u32,
    /// Buffers and scalars together.
    pub(crate) arguments_per_kernel: u32,
    /// The largest buffer that a kernel can address.
    pub(crate) buffer_bytes: u64,
    /// The same for a kernel with indices of 64 bits, or 0 if the API has none.
    pub(crate) wide_buffer_bytes: u64,
    /// The most that one upload may move.
    pub(crate) transfer_bytes: usize,
    pub(crate) memory_bytes: u64,
}

/// Which way a copy goes.
#[derive(Clone, Copy)]
pub(crate) enum Direction {
    ToDevice,
    ToHost,
}

/// A buffer argument of a launch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Binding {
    pub(crate) memory: MemoryId,
    /// How much of the memory is in use.
    pub(crate) bytes: usize,
    /// Where the view's origin is, in bytes.
    pub(crate) offset: usize,
}

/// What a load does about the kernel's built form, which the disk cache keeps.
pub(crate) enum Binary<'a> {
    /// Build from the kernel's code.
    Unwanted,
    /// Build from the code, and put the result in this empty vector. Leave it empty if there is none to be had.
    Keep(&'a mut Vec<u8>),
    /// Use what was kept for the same kernel and identity, or a bundle's binary of one of the `binary_forms`: intact,
    /// but not aligned. After a failure the caller builds afresh.
    Reuse(&'a [u8]),
}

/// Reads a window of device memory from the address of a copy of it.
pub(crate) type Drain<'a> = &'a mut dyn FnMut(Range<usize>, *const u8);

/// The CUDA context of a stream that is adopted.
pub(crate) enum CudaOwner {
    /// Null for the calling thread's current one.
    Context(*mut c_void),
    /// The primary one of the GPU with this ordinal.
    Primary(i32),
}

/// The most promising first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    Discrete,
    Integrated,
    Other,
    Software,
}

/// A device that can be opened.
pub(super) struct Found {
    pub(super) name: String,
    pub(super) class: Class,
    pub(super) open: Box<dyn FnOnce() -> Result<Box<dyn Driver>>>,
}

/// An open device. Uploads, launches and downloads take effect in the order of the calls.
///
/// If work fails after it was queued, every later download must fail, since the memory may hold anything.
pub(crate) trait Driver: Send {
    fn name(&self) -> String;

    /// All that decides a kernel's binary besides the kernel: API, device, driver version and build options.
    fn identity(&self) -> String;

    fn limits(&self) -> Limits;

    /// Whether it can load the kernels of such a bundle.
    fn accepts(&self, api: Api) -> bool;

    /// Whether work goes to a queue of the user's, where it may be held up until they act.
    fn has_users_queue(&self) -> bool {
        false
    }

    /// Whether the user is recording that queue, to run its work later and any number of times.
    fn is_capturing(&self) -> bool {
        false
    }

    /// The vendor binaries that it should be able to load, the best first. That one is what `Binary::Keep` gives.
    fn binary_forms(&self) -> Vec<Form> {
        Vec::new()
    }

    /// Fails with `ErrorKind::Memory` if freeing other memory might help.
    fn allocate(&mut self, bytes: usize) -> Result<MemoryId>;

    /// Names the user's memory, which `free` gives back after submitting the work that uses it.
    ///
    /// # Safety
    /// `handle` is this API's handle of at least `bytes` bytes on this device, and is not 0.
    unsafe fn wrap(&mut self, handle: u64, bytes: usize) -> Result<MemoryId>;

    /// Does not wait, though queued work may still use the memory.
    fn free(&mut self, memory: MemoryId);

    /// Tells a driver that checks its users that memory has entered or left the pool.
    fn set_pooled(&mut self, _memory: MemoryId, _pooled: bool) {}

    /// Has `fill` write the new contents of `range` to the address it is given, before returning.
    fn upload(&mut self, memory: MemoryId, range: Range<usize>, fill: &mut dyn FnMut(*mut u8)) -> Result<()>;

    /// Waits for queued work, and has `drain` read the first `bytes`, which are not 0.
    fn download(&mut self, memory: MemoryId, bytes: usize, drain: Drain<'_>) -> Result<()>;

    /// Locks host memory for `copy_pinned`, if it can.
    ///
    /// # Safety
    /// The memory lives until `unpin`. If it `is_writable`, the driver may write again what it holds.
    unsafe fn pin(&mut self, _host: *mut u8, _bytes: usize, _is_writable: bool) -> bool {
        false
    }

    fn unpin(&mut self, _host: *mut u8) {}

    /// Copies after the queued work, and waits for that.
    ///
    /// # Safety
    /// `pin` took these bytes, the device's memory has as many, and the host's may be written if they are the target.
    unsafe fn copy_pinned(&mut self, _memory: MemoryId, _host: *mut u8, _bytes: usize, _way: Direction) -> Result<()> {
        unreachable!("nothing was pinned")
    }

    /// The kernel is within the limits.
    fn load(&mut self, kernel: &Kernel, binary: Binary<'_>) -> Result<KernelId>;

    /// The most bytes that this argument of the kernel may have, if that is less than the limits say.
    fn buffer_limit(&self, _kernel: KernelId, _buffer: usize) -> u64 {
        u64::MAX
    }

    /// Does not wait, though queued work may still use the kernel.
    fn unload(&mut self, kernel: KernelId);

    /// Queues a launch. No count of blocks is 0, and the arguments are those the kernel declares.
    fn launch(&mut self, kernel: KernelId, blocks: [u32; 3], buffers: &[Binding], scalars: &[u64]) -> Result<()>;

    /// Has the device start on what is queued, as at the end of a call. The next wait reports a failure.
    fn submit(&mut self) {}

    /// Puts in the user's queue any work that has been kept back from it.
    fn hand_over(&mut self) -> Result<()> {
        Ok(())
    }

    /// Waits for queued work.
    fn sync(&mut self) -> Result<()>;
}
