//! The Vulkan driver. `docs/compatibility.md` says what it expects of a kernel.

mod batch;
mod commands;
mod features;
mod floats;
mod gpu;
mod hazards;
mod import;
mod memory;
mod pages;
mod pipeline;
mod stream;
mod turns;

use std::collections::hash_map::{Entry, HashMap};
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use ash::vk::{self, Handle};
use smallvec::SmallVec;

use super::driver::{Binary, Binding, Direction, Drain, Driver, Found, KernelId, Limits, MemoryId};
use super::launches::Launch;
use super::replay::{Recorder, Replayer};
use super::transfer::{CHUNK_BYTES, SLOTS, Step, download_steps};
use crate::bundle::{Api, Kernel};
use crate::error::{Error, ErrorKind, Result, bail};
use commands::{ARGUMENT_BYTES, Commands, STORAGE_DESCRIPTORS};
use gpu::Gpu;
use memory::{GpuBuffer, Purpose};
use pages::Pages;
use pipeline::Pipeline;
use stream::Stream;
use turns::TurnRecord;

/// Bindings are padded to whole `uvec4`s, so that a kernel may view them as arrays of those.
const VECTOR_BYTES: usize = 16;
/// SPIR-V takes an index as signed, and kernels' indices have 32 bits.
const MAX_ELEMENTS: u64 = 1 << 31;
/// A lead takes a second submission, which costs as much as the host's part of this many launches.
const LAUNCHES_FOR_A_LEAD: usize = 16;

pub(crate) struct Vulkan {
    /// First, so that it has waited for the queue by the time the rest is dropped.
    stream: Stream,
    memories: HashMap<MemoryId, GpuBuffer>,
    /// Not the handle, since the user may wrap one buffer twice.
    last_memory: u64,
    pipelines: HashMap<KernelId, Pipeline>,
    readback: Option<GpuBuffer>,
    /// By the address that was pinned.
    pinned: HashMap<usize, Pages>,
    turns: TurnRecord,
    gpu: Arc<Gpu>,
}

pub(super) fn find() -> Result<Vec<Found>> {
    let found = |candidate: gpu::Candidate| Found {
        name: candidate.name.clone(),
        class: candidate.class,
        open: Box::new(move || Ok(Box::new(Replayer::new(Vulkan::new(Gpu::open(&candidate)?)?)))),
    };
    Ok(gpu::candidates()?.into_iter().map(found).collect())
}

impl Vulkan {
    /// # Safety
    /// As for `Context::adopt_vulkan`, but any pointer may be null.
    pub(crate) unsafe fn adopt(
        instance: *mut c_void,
        physical: *mut c_void,
        device: *mut c_void,
        create_info: *const c_void,
        queue_family: u32,
        queue: *mut c_void,
    ) -> Result<Self> {
        fn handle<T: Handle>(pointer: *mut c_void) -> T {
            T::from_raw(pointer.expose_provenance() as u64)
        }
        if [instance, physical, device, create_info.cast_mut(), queue].iter().any(|pointer| pointer.is_null()) {
            bail!(Argument, "a Vulkan handle to adopt is null; pass all four, and the device's VkDeviceCreateInfo");
        }
        // SAFETY: by the caller.
        Self::new(unsafe {
            Gpu::adopt(
                handle(instance),
                handle(physical),
                handle(device),
                &*create_info.cast(),
                queue_family,
                handle(queue),
            )
        }?)
    }

    fn new(gpu: Gpu) -> Result<Self> {
        super::exit::watch(Api::Vulkan);
        let gpu = Arc::new(gpu);
        Ok(Self {
            stream: Stream::new(&gpu)?,
            memories: HashMap::new(),
            last_memory: 0,
            pipelines: HashMap::new(),
            readback: None,
            pinned: HashMap::new(),
            turns: TurnRecord::new(&gpu)?,
            gpu,
        })
    }

    /// The storage buffers of a launch, and the slots of its uniform one.
    fn arguments(
        &self,
        pipeline: &Pipeline,
        buffers: &[Binding],
        scalars: &[u64],
    ) -> (SmallVec<[vk::DescriptorBufferInfo; 16]>, SmallVec<[u64; 128]>) {
        let describe = |binding: &Binding| vk::DescriptorBufferInfo {
            buffer: self.memories[&binding.memory].handle,
            offset: 0,
            range: whole_vectors(binding.bytes) as u64,
        };
        let record = pipeline.counts_turns.then(|| self.turns.binding());
        let offsets = buffers.iter().map(|binding| binding.offset as u64);
        (buffers.iter().map(describe).chain(record).collect(), offsets.chain(scalars.iter().copied()).collect())
    }

    fn must_check_turns(&self, pipeline: &Pipeline) -> bool {
        pipeline.counts_turns && self.gpu.is_software
    }

    fn keep(&mut self, buffer: GpuBuffer) -> MemoryId {
        self.last_memory += 1;
        self.memories.insert(MemoryId(self.last_memory), buffer);
        MemoryId(self.last_memory)
    }
}

/// Describes the failure of a Vulkan call; `action` completes "Vulkan failed to".
fn failed_to(action: &str) -> impl Fn(vk::Result) -> Error {
    move |result| {
        let (kind, remedy) = match result {
            vk::Result::ERROR_OUT_OF_HOST_MEMORY
            | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY
            | vk::Result::ERROR_TOO_MANY_OBJECTS => {
                (ErrorKind::Memory, "drop buffers that are not needed, or use smaller ones")
            }
            vk::Result::ERROR_DEVICE_LOST => {
                (ErrorKind::Device, "create a new context, and split kernels that run very long")
            }
            _ => (ErrorKind::Device, "update the GPU driver, or use a CPU target"),
        };
        Error::new(kind, format!("Vulkan failed to {action}: {result:?}; {remedy}"))
    }
}

impl Driver for Vulkan {
    fn name(&self) -> String {
        self.gpu.name.clone()
    }

    fn identity(&self) -> String {
        self.gpu.identity.clone()
    }

    fn limits(&self) -> Limits {
        let limits = &self.gpu.limits;
        let heaps = self.gpu.memory.memory_heaps_as_slice().iter();
        let local = heaps.filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        let argument_bytes = limits.max_uniform_buffer_range.min(ARGUMENT_BYTES as u32);
        let vector = VECTOR_BYTES as u32;
        Limits {
            threads_per_block: limits.max_compute_work_group_invocations,
            threads_per_axis: limits.max_compute_work_group_size,
            shared_bytes: limits.max_compute_shared_memory_size,
            // One is kept for the record of turns.
            buffers_per_kernel: STORAGE_DESCRIPTORS
                .min(limits.max_per_stage_descriptor_storage_buffers)
                .min(limits.max_descriptor_set_storage_buffers)
                .min(limits.max_per_stage_resources - 1)
                - 1,
            arguments_per_kernel: argument_bytes / vector * 2,
            buffer_bytes: (limits.max_storage_buffer_range / vector * vector).into(),
            wide_buffer_bytes: 0,
            transfer_bytes: CHUNK_BYTES,
            memory_bytes: local.map(|heap| heap.size).max().unwrap_or(0),
        }
    }

    fn accepts(&self, api: Api) -> bool {
        api == Api::Vulkan
    }

    fn has_users_queue(&self) -> bool {
        self.gpu.is_adopted
    }

    fn allocate(&mut self, bytes: usize) -> Result<MemoryId> {
        let buffer = GpuBuffer::new(&self.gpu, bytes, Purpose::Storage)?;
        Ok(self.keep(buffer))
    }

    unsafe fn wrap(&mut self, handle: u64, _: usize) -> Result<MemoryId> {
        Ok(self.keep(GpuBuffer::wrap(&self.gpu, vk::Buffer::from_raw(handle))))
    }

    fn free(&mut self, memory: MemoryId) {
        match self.memories.remove(&memory) {
            Some(buffer) if buffer.is_wrapped => self.stream.submit(),
            buffer => self.stream.retire(buffer),
        }
    }

    fn upload(&mut self, memory: MemoryId, range: Range<usize>, fill: &mut dyn FnMut(*mut u8)) -> Result<()> {
        let batch = self.stream.batch(|batch| batch.has_room_to_upload(range.len()))?;
        batch.upload(&self.memories[&memory], range, fill)?;
        if !batch.has_room_to_upload(1) {
            self.stream.submit();
        }
        Ok(())
    }

    fn download(&mut self, memory: MemoryId, bytes: usize, drain: Drain<'_>) -> Result<()> {
        let readback = match &mut self.readback {
            Some(readback) => readback,
            none => none.insert(GpuBuffer::new(&self.gpu, SLOTS * CHUNK_BYTES, Purpose::Staging)?),
        };
        let mut submissions = [0; SLOTS];
        for step in download_steps(bytes) {
            match step {
                Step::Fetch(slot, window) => {
                    let commands = &mut self.stream.batch(|_| true)?.commands;
                    commands.copy(
                        (&self.memories[&memory], window.start),
                        (readback, slot * CHUNK_BYTES),
                        window.len(),
                    );
                    commands.show_to_host();
                    submissions[slot] = self.stream.submit_with(None)?;
                }
                Step::Drain(slot, window) => {
                    self.stream.wait(submissions[slot])?;
                    drain(window, readback.mapped.wrapping_add(slot * CHUNK_BYTES));
                }
            }
        }
        self.stream.finish()
    }

    unsafe fn pin(&mut self, host: *mut u8, bytes: usize, is_writable: bool) -> bool {
        if !is_writable && !pages::is_mapped_writable(host.addr()..host.addr() + bytes) {
            return false;
        }
        let Entry::Vacant(entry) = self.pinned.entry(host.addr()) else { return false };
        // SAFETY: by the caller.
        unsafe { Pages::import(&self.gpu, host, bytes) }.map(|pages| entry.insert(pages)).is_some()
    }

    fn unpin(&mut self, host: *mut u8) {
        self.pinned.remove(&host.addr());
    }

    unsafe fn copy_pinned(&mut self, memory: MemoryId, host: *mut u8, bytes: usize, way: Direction) -> Result<()> {
        let Pages { buffer, offset } = &self.pinned[&host.addr()];
        let (on_host, on_device) = ((buffer, *offset), (&self.memories[&memory], 0));
        let commands = &mut self.stream.batch(|_| true)?.commands;
        match way {
            Direction::ToDevice => commands.copy(on_host, on_device, bytes),
            Direction::ToHost => {
                commands.copy(on_device, on_host, bytes);
                commands.show_to_host();
            }
        }
        self.stream.finish()
    }

    fn load(&mut self, kernel: &Kernel, binary: Binary<'_>) -> Result<KernelId> {
        let pipeline = Pipeline::new(&self.gpu, kernel, binary)?;
        let id = KernelId(pipeline.handle.as_raw());
        self.pipelines.insert(id, pipeline);
        Ok(id)
    }

    fn buffer_limit(&self, kernel: KernelId, buffer: usize) -> u64 {
        MAX_ELEMENTS.saturating_mul(self.pipelines[&kernel].element_bytes[buffer].into())
    }

    fn unload(&mut self, kernel: KernelId) {
        self.stream.retire(self.pipelines.remove(&kernel));
    }

    fn launch(&mut self, kernel: KernelId, blocks: [u32; 3], buffers: &[Binding], scalars: &[u64]) -> Result<()> {
        let pipeline = &self.pipelines[&kernel];
        let ((buffers, slots), must_check) =
            (self.arguments(pipeline, buffers, scalars), self.must_check_turns(pipeline));
        let commands = &mut self.stream.batch(|batch| batch.has_room_to_launch(&buffers, &slots))?.commands;
        commands.launch(pipeline, blocks, &buffers, &slots)?;
        if must_check {
            commands.show_to_host();
            self.stream.finish()?;
            // SAFETY: all that was queued has run.
            unsafe { self.turns.check(&pipeline.name, &self.gpu.name)? };
        }
        Ok(())
    }

    fn submit(&mut self) {
        // The user's queue may be waiting for them, and a few more submissions would make us wait for it.
        if !self.gpu.is_adopted {
            self.stream.submit();
        }
    }

    fn hand_over(&mut self) -> Result<()> {
        self.stream.try_submit()
    }

    fn sync(&mut self) -> Result<()> {
        self.stream.finish()
    }
}

impl Recorder for Vulkan {
    type Recording = Commands;

    fn lead(&self, launches: usize) -> usize {
        usize::from(launches >= LAUNCHES_FOR_A_LEAD)
    }

    fn record(&mut self, launches: &[Launch<'_>]) -> Option<Commands> {
        let mut commands = Commands::new(&self.gpu).ok()?;
        // SAFETY: it is new.
        unsafe { commands.begin(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE) }.ok()?;
        for launch in launches {
            let pipeline = &self.pipelines[&launch.kernel];
            let (buffers, slots) = self.arguments(pipeline, &launch.buffers, launch.scalars);
            if self.must_check_turns(pipeline) || !commands.has_room_to_launch(&buffers, &slots) {
                return None;
            }
            commands.launch(pipeline, launch.blocks, &buffers, &slots).ok()?;
        }
        commands.end().ok().map(|()| commands)
    }

    fn play(&mut self, commands: &Commands) -> Result<()> {
        self.stream.submit_with(Some(commands)).map(drop)
    }

    fn discard(&mut self, commands: Commands) {
        self.stream.retire(commands);
    }
}

/// The size of a binding that holds `bytes`. Vulkan has no empty bindings.
fn whole_vectors(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of(VECTOR_BYTES)
}
