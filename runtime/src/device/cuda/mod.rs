//! The CUDA driver. `docs/compatibility.md` says what it expects of a kernel.
//!
//! All work goes to one stream. A `MemoryId` is a device address.

mod cubin;
mod gpu;
mod graph;
mod library;
mod module;
mod staging;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ffi::{c_uint, c_void};
use std::ops::Range;

use super::driver::{Binary, Binding, Class, CudaOwner, Direction, Drain, Driver, Found, KernelId, Limits, MemoryId};
use super::replay::Replayer;
use super::transfer::CHUNK_BYTES;
use crate::bundle::{Api, Form, Kernel};
use crate::error::{Result, bail};
use gpu::{Card, Gpu};
use library::{Handle, Status};
use module::{MAX_ARGUMENTS, Module};
use staging::Staging;

const POINTER_ON_DEVICE: c_uint = 3;

pub(crate) struct Cuda {
    gpu: Gpu,
    blocks_per_axis: [u32; 3],
    /// Whether memory can be allocated and freed in the stream's order.
    has_pools: bool,
    staging: Staging,
    modules: HashMap<KernelId, Module>,
    /// The user's memory, once for each time that it is wrapped.
    wrapped: Vec<MemoryId>,
    /// What queued work may still use. Releasing it would wait, so that is put off until the stream is idle.
    retired: Vec<Retired>,
    /// Whether a graph of the user's has our kernels. Nothing says when it ends, so they stay loaded.
    has_been_captured: bool,
}

enum Retired {
    Memory(MemoryId),
    Module(Handle),
    Graph(Handle),
}

pub(super) fn find() -> Result<Vec<Found>> {
    let found = |card: Card| Found {
        name: card.name(),
        class: if card.attribute(gpu::IS_INTEGRATED) == 0 { Class::Discrete } else { Class::Integrated },
        open: Box::new(move || Ok(Box::new(Replayer::new(Cuda::on(Gpu::open(card)?))))),
    };
    Ok(Card::all()?.into_iter().map(found).collect())
}

impl Cuda {
    /// # Safety
    /// As for `Context::adopt_cuda`.
    pub(crate) unsafe fn adopt(owner: CudaOwner, stream: *mut c_void) -> Result<impl Driver + use<>> {
        // SAFETY: by the caller.
        Ok(Replayer::new(Self::on(unsafe { Gpu::adopt(owner, Handle(stream)) }?)))
    }

    fn on(gpu: Gpu) -> Self {
        super::exit::watch(Api::Cuda);
        Self {
            blocks_per_axis: gpu::BLOCKS_PER_AXIS.map(|axis| gpu.card.attribute(axis).max(1)),
            has_pools: gpu.card.attribute(gpu::HAS_MEMORY_POOLS) != 0,
            staging: Staging::EMPTY,
            modules: HashMap::new(),
            wrapped: Vec::new(),
            retired: Vec::new(),
            has_been_captured: false,
            gpu,
        }
    }

    /// The context must be current, here and in the next two.
    fn finish(&mut self) -> Result<()> {
        self.gpu.finish()?;
        self.staging.rewind();
        self.release_retired();
        Ok(())
    }

    /// For a caller that never waits, so that what it retires does not pile up.
    fn release_retired_if_idle(&mut self) {
        // SAFETY: the stream is alive.
        let is_idle = || unsafe { (self.gpu.cuda.cuStreamQuery)(self.gpu.stream) } == Status::SUCCESS;
        // The query would spoil a capture.
        if !self.retired.is_empty() && !self.gpu.is_capturing() && is_idle() {
            self.release_retired();
        }
    }

    fn release_retired(&mut self) {
        for retired in self.retired.drain(..) {
            // SAFETY: it is ours, and the stream is idle or has failed.
            unsafe {
                match retired {
                    Retired::Memory(memory) => (self.gpu.cuda.cuMemFree_v2)(memory.0),
                    Retired::Module(module) => (self.gpu.cuda.cuModuleUnload)(module),
                    Retired::Graph(graph) => (self.gpu.cuda.cuGraphExecDestroy)(graph),
                }
            };
        }
    }
}

impl Driver for Cuda {
    fn name(&self) -> String {
        self.gpu.card.name()
    }

    fn identity(&self) -> String {
        let capability = gpu::CAPABILITY.map(|part| self.gpu.card.attribute(part));
        format!("CUDA {} {capability:?} {}", self.name(), self.gpu.cuda.release())
    }

    fn limits(&self) -> Limits {
        let card = self.gpu.card;
        Limits {
            threads_per_block: card.attribute(gpu::THREADS_PER_BLOCK),
            threads_per_axis: gpu::THREADS_PER_AXIS.map(|axis| card.attribute(axis)),
            shared_bytes: card.attribute(gpu::SHARED_BYTES).max(card.attribute(gpu::SHARED_BYTES_ON_REQUEST)),
            buffers_per_kernel: MAX_ARGUMENTS,
            arguments_per_kernel: MAX_ARGUMENTS,
            buffer_bytes: crate::bundle::NARROW_BUFFER_BYTES,
            wide_buffer_bytes: u64::MAX,
            transfer_bytes: CHUNK_BYTES,
            memory_bytes: card.memory_bytes(),
        }
    }

    fn accepts(&self, api: Api) -> bool {
        api == Api::Cuda
    }

    fn has_users_queue(&self) -> bool {
        self.gpu.is_adopted
    }

    fn is_capturing(&self) -> bool {
        self.gpu.enter().is_ok_and(|_entered| self.gpu.is_capturing())
    }

    fn binary_forms(&self) -> Vec<Form> {
        cubin::forms_for(gpu::CAPABILITY.map(|part| self.gpu.card.attribute(part)))
    }

    fn allocate(&mut self, bytes: usize) -> Result<MemoryId> {
        let (_entered, cuda, mut address) = (self.gpu.enter()?, self.gpu.cuda, 0);
        self.release_retired_if_idle();
        // SAFETY: either call writes one address.
        let status = unsafe {
            match self.has_pools {
                true => (cuda.cuMemAllocAsync)(&mut address, bytes.max(1), self.gpu.stream),
                false => (cuda.cuMemAlloc_v2)(&mut address, bytes.max(1)),
            }
        };
        cuda.check(status, format_args!("allocate {bytes} bytes"))?;
        Ok(MemoryId(address))
    }

    unsafe fn wrap(&mut self, handle: u64, _: usize) -> Result<MemoryId> {
        let (_entered, mut address) = (self.gpu.enter()?, 0);
        // SAFETY: this attribute is one address.
        if unsafe { (self.gpu.cuda.cuPointerGetAttribute)(&mut address, POINTER_ON_DEVICE, handle) } != Status::SUCCESS
        {
            bail!(Argument, "the adopted CUDA context has no memory at {handle:#x} to wrap; pass a device address");
        }
        self.wrapped.push(MemoryId(address));
        Ok(MemoryId(address))
    }

    fn free(&mut self, memory: MemoryId) {
        if let Some(position) = self.wrapped.iter().rposition(|&wrapped| wrapped == memory) {
            self.wrapped.swap_remove(position);
            return;
        }
        // SAFETY: the memory is ours, and only work that is already queued uses it.
        let free_in_order = |_entered| unsafe { (self.gpu.cuda.cuMemFreeAsync)(memory.0, self.gpu.stream) };
        if !self.has_pools || self.gpu.enter().map(free_in_order) != Ok(Status::SUCCESS) {
            self.retired.push(Retired::Memory(memory));
        }
    }

    fn upload(&mut self, memory: MemoryId, range: Range<usize>, fill: &mut dyn FnMut(*mut u8)) -> Result<()> {
        let (_entered, cuda) = (self.gpu.enter()?, self.gpu.cuda);
        // A graph copies from the same address each time that it runs.
        let room = match self.gpu.is_capturing() {
            true => vec![0u128; range.len().div_ceil(size_of::<u128>())].leak().as_mut_ptr().cast(),
            false => self.staging.reserve(&self.gpu, range.len())?,
        };
        let to = memory.0 + range.start as u64;
        fill(room);
        // SAFETY: both sides have that many bytes, and the room is not used again until the copy is done.
        cuda.check(unsafe { (cuda.cuMemcpyHtoDAsync_v2)(to, room, range.len(), self.gpu.stream) }, "copy to the GPU")
    }

    fn download(&mut self, memory: MemoryId, bytes: usize, drain: Drain<'_>) -> Result<()> {
        let _entered = self.gpu.enter()?;
        self.gpu.require_running()?;
        let copied = self.staging.download(&self.gpu, memory, bytes, drain);
        // After a failure too, so that no copy is left to write over the next upload.
        let finished = self.finish();
        copied.and(finished)
    }

    unsafe fn pin(&mut self, host: *mut u8, bytes: usize, _: bool) -> bool {
        // SAFETY: by the caller. It refuses memory that is read-only or locked already, which is then staged.
        let register = |_entered| unsafe { (self.gpu.cuda.cuMemHostRegister_v2)(host, bytes, 0) };
        self.gpu.enter().map(register) == Ok(Status::SUCCESS)
    }

    fn unpin(&mut self, host: *mut u8) {
        // SAFETY: `pin` took it, and each copy was waited for.
        let _ = self.gpu.enter().map(|_entered| unsafe { (self.gpu.cuda.cuMemHostUnregister)(host) });
    }

    unsafe fn copy_pinned(&mut self, memory: MemoryId, host: *mut u8, bytes: usize, way: Direction) -> Result<()> {
        let (_entered, cuda, stream) = (self.gpu.enter()?, self.gpu.cuda, self.gpu.stream);
        self.gpu.require_running()?;
        // SAFETY: by the caller.
        let status = unsafe {
            match way {
                Direction::ToDevice => (cuda.cuMemcpyHtoDAsync_v2)(memory.0, host, bytes, stream),
                Direction::ToHost => (cuda.cuMemcpyDtoHAsync_v2)(host, memory.0, bytes, stream),
            }
        };
        cuda.check(status, "copy between the host and the GPU")?;
        self.finish()
    }

    fn load(&mut self, kernel: &Kernel, binary: Binary<'_>) -> Result<KernelId> {
        let _entered = self.gpu.enter()?;
        self.release_retired_if_idle();
        let cuda = self.gpu.cuda;
        let module = match binary {
            Binary::Unwanted => Module::load(cuda, kernel, &cubin::compile(cuda, kernel)?),
            Binary::Keep(kept) => {
                *kept = cubin::compile(cuda, kernel)?;
                Module::load(cuda, kernel, kept)
            }
            Binary::Reuse(kept) => Module::load(cuda, kernel, kept),
        }?;
        let id = KernelId(module.handle.0.addr() as u64);
        self.modules.insert(id, module);
        Ok(id)
    }

    fn unload(&mut self, kernel: KernelId) {
        let module = self.modules.remove(&kernel).filter(|_| !self.has_been_captured);
        self.retired.extend(module.map(|module| Retired::Module(module.handle)));
    }

    fn launch(&mut self, kernel: KernelId, blocks: [u32; 3], buffers: &[Binding], scalars: &[u64]) -> Result<()> {
        let _entered = self.gpu.enter()?;
        self.has_been_captured = self.has_been_captured || self.gpu.is_capturing();
        self.modules[&kernel].launch(&self.gpu, blocks, self.blocks_per_axis, buffers, scalars)
    }

    fn sync(&mut self) -> Result<()> {
        let _entered = self.gpu.enter()?;
        self.finish()
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        let Ok(_entered) = self.gpu.enter() else { return };
        _ = self.gpu.finish();
        self.release_retired();
        // SAFETY: the stream is idle or has failed.
        unsafe { self.staging.release(&self.gpu) };
    }
}
