//! One command buffer, with the descriptors, arguments and staging memory that its commands use.
//! All of it is used again once the batch has run, so a launch allocates nothing.

use std::ops::Range;
use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};
use smallvec::SmallVec;

use super::gpu::Gpu;
use super::memory::{GpuBuffer, Purpose};
use super::pipeline::{Pipeline, descriptor_type};
use super::{failed_to, whole_vectors};
use crate::error::Result;

const LAUNCHES: u32 = 128;
pub(super) const STORAGE_DESCRIPTORS: u32 = 1024;
pub(super) const ARGUMENT_BYTES: usize = 64 << 10;
pub(super) const STAGING_BYTES: usize = 8 << 20;
/// Keeps copies from staging memory on the fast path of both processors.
const STAGING_ALIGNMENT: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Idle,
    Recording,
    Submitted,
}

#[derive(Default)]
struct Used {
    launches: u32,
    storage_descriptors: u32,
    argument_bytes: usize,
    staging_bytes: usize,
}

pub(super) struct Batch {
    gpu: Arc<Gpu>,
    pub(super) phase: Phase,
    command_pool: vk::CommandPool,
    commands: vk::CommandBuffer,
    fence: vk::Fence,
    descriptor_pool: vk::DescriptorPool,
    arguments: GpuBuffer,
    staging: Option<GpuBuffer>,
    used: Used,
    /// Objects to drop once this batch, and so every earlier one, has run.
    pub(super) retired: Vec<Box<dyn Send>>,
}

impl Batch {
    pub(super) fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let mut batch = Self {
            gpu: Arc::clone(gpu),
            phase: Phase::Idle,
            command_pool: vk::CommandPool::null(),
            commands: vk::CommandBuffer::null(),
            fence: vk::Fence::null(),
            descriptor_pool: vk::DescriptorPool::null(),
            arguments: GpuBuffer::new(gpu, ARGUMENT_BYTES, Purpose::Arguments)?,
            staging: None,
            used: Used::default(),
            retired: Vec::new(),
        };
        let (device, failed) = (&gpu.device, failed_to("set up a command buffer"));
        let sizes = [
            vk::DescriptorPoolSize { ty: descriptor_type(0), descriptor_count: LAUNCHES },
            vk::DescriptorPoolSize { ty: descriptor_type(1), descriptor_count: STORAGE_DESCRIPTORS },
        ];
        // SAFETY: each info is complete, and names only the device's own queue family and objects.
        unsafe {
            let info = vk::CommandPoolCreateInfo::default()
                .flags(vk::CommandPoolCreateFlags::TRANSIENT)
                .queue_family_index(gpu.queue_family);
            batch.command_pool = device.create_command_pool(&info, None).map_err(&failed)?;
            let info =
                vk::CommandBufferAllocateInfo::default().command_pool(batch.command_pool).command_buffer_count(1);
            batch.commands = device.allocate_command_buffers(&info).map_err(&failed)?[0];
            batch.fence = device.create_fence(&<_>::default(), None).map_err(&failed)?;
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(LAUNCHES).pool_sizes(&sizes);
            batch.descriptor_pool = device.create_descriptor_pool(&info, None).map_err(&failed)?;
        }
        Ok(batch)
    }

    pub(super) fn begin(&mut self) -> VkResult<()> {
        if self.phase == Phase::Idle {
            let info = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
            // SAFETY: an idle batch's command buffer is in its initial state.
            unsafe { self.gpu.device.begin_command_buffer(self.commands, &info)? };
            self.phase = Phase::Recording;
            self.fence_off_user();
        }
        Ok(())
    }

    pub(super) fn submit(&mut self) -> VkResult<()> {
        if self.phase == Phase::Recording {
            self.fence_off_user();
            let commands = [self.commands];
            let info = vk::SubmitInfo::default().command_buffers(&commands);
            // SAFETY: the fence is unsignalled, and the driver's lock guards the queue.
            unsafe {
                self.gpu.device.end_command_buffer(self.commands)?;
                self.gpu.device.queue_submit(self.gpu.queue, &[info], self.fence)?;
            }
            self.phase = Phase::Submitted;
        }
        Ok(())
    }

    /// Waits for the batch if it was submitted, and makes it idle.
    pub(super) fn recycle(&mut self) -> VkResult<()> {
        if self.phase == Phase::Submitted {
            let device = &self.gpu.device;
            // SAFETY: nothing is reset before the fence says that the batch has run.
            unsafe {
                device.wait_for_fences(&[self.fence], true, u64::MAX)?;
                device.reset_fences(&[self.fence])?;
                device.reset_command_pool(self.command_pool, <_>::default())?;
                device.reset_descriptor_pool(self.descriptor_pool, <_>::default())?;
            }
            self.phase = Phase::Idle;
            self.used = Used::default();
            self.retired.clear();
        }
        Ok(())
    }

    /// Orders the batch with whatever the user submits to their queue, or reads through a mapping.
    fn fence_off_user(&self) {
        if self.gpu.is_adopted {
            let after = Access::MEMORY_READ | Access::MEMORY_WRITE | Access::HOST_READ;
            let barrier = [vk::MemoryBarrier::default().src_access_mask(Access::MEMORY_WRITE).dst_access_mask(after)];
            let (device, all) = (&self.gpu.device, Stage::ALL_COMMANDS);
            // SAFETY: the batch is recording.
            unsafe {
                device.cmd_pipeline_barrier(self.commands, all, all | Stage::HOST, <_>::default(), &barrier, &[], &[])
            };
        }
    }

    /// Makes what follows wait for all that was queued before, in earlier batches too.
    fn barrier(&self, next: Stage, access: Access) {
        let barrier = vk::MemoryBarrier::default()
            .src_access_mask(Access::SHADER_WRITE | Access::TRANSFER_WRITE)
            .dst_access_mask(access);
        let (before, flags) = (Stage::COMPUTE_SHADER | Stage::TRANSFER, <_>::default());
        let device = &self.gpu.device;
        // SAFETY: the batch is recording.
        unsafe {
            device.cmd_pipeline_barrier(self.commands, before, next, flags, &[barrier], &[], &[]);
        }
    }

    fn copy(&self, from: (&GpuBuffer, usize), to: (&GpuBuffer, usize), bytes: usize) {
        self.barrier(Stage::TRANSFER, Access::TRANSFER_READ | Access::TRANSFER_WRITE);
        let region = vk::BufferCopy { src_offset: from.1 as u64, dst_offset: to.1 as u64, size: bytes as u64 };
        let device = &self.gpu.device;
        // SAFETY: the batch is recording, and the region is not empty and lies in both buffers.
        unsafe { device.cmd_copy_buffer(self.commands, from.0.handle, to.0.handle, &[region]) };
    }

    pub(super) fn has_room_to_upload(&self, bytes: usize) -> bool {
        self.used.staging_bytes + bytes <= STAGING_BYTES
    }

    pub(super) fn upload(&mut self, to: &GpuBuffer, range: Range<usize>, fill: &mut dyn FnMut(*mut u8)) -> Result<()> {
        assert!(self.has_room_to_upload(range.len()));
        if self.staging.is_none() {
            self.staging = Some(GpuBuffer::new(&self.gpu, STAGING_BYTES, Purpose::Staging)?);
        }
        let staging = self.staging.as_ref().expect("just made");
        let offset = self.used.staging_bytes;
        fill(staging.mapped.wrapping_add(offset));
        self.copy((staging, offset), (to, range.start), range.len());
        self.used.staging_bytes += range.len().next_multiple_of(STAGING_ALIGNMENT);
        Ok(())
    }

    /// The host can read `range` at the start of `to` once the batch has run.
    pub(super) fn download(&mut self, from: &GpuBuffer, range: Range<usize>, to: &GpuBuffer) {
        assert!(range.len() <= STAGING_BYTES);
        self.copy((from, range.start), (to, 0), range.len());
        self.show_to_host();
    }

    pub(super) fn show_to_host(&self) {
        self.barrier(Stage::HOST, Access::HOST_READ);
    }

    pub(super) fn has_room_to_launch(&self, buffers: &[vk::DescriptorBufferInfo], slots: &[u64]) -> bool {
        self.used.launches < LAUNCHES
            && self.used.storage_descriptors + buffers.len() as u32 <= STORAGE_DESCRIPTORS
            && self.used.argument_bytes + whole_vectors(size_of_val(slots)) <= ARGUMENT_BYTES
    }

    pub(super) fn launch(
        &mut self,
        pipeline: &Pipeline,
        blocks: [u32; 3],
        buffers: &[vk::DescriptorBufferInfo],
        slots: &[u64],
    ) -> Result<()> {
        assert!(self.has_room_to_launch(buffers, slots));
        let arguments = self.store_arguments(slots);
        let set = self.describe(pipeline, &arguments, buffers)?;
        self.barrier(Stage::COMPUTE_SHADER, Access::SHADER_READ | Access::SHADER_WRITE);

        let (device, commands, layout) = (&self.gpu.device, self.commands, pipeline.layout);
        let compute = vk::PipelineBindPoint::COMPUTE;
        // SAFETY: the batch is recording, and the set has the pipeline's layout.
        unsafe {
            device.cmd_bind_pipeline(commands, compute, pipeline.handle);
            device.cmd_bind_descriptor_sets(commands, compute, layout, 0, &[set], &[]);
        }
        // A grid beyond the device's limit goes in pieces, each told where it starts.
        let most = self.gpu.limits.max_compute_work_group_count;
        let pieces = |axis: usize| {
            let starts = (0..blocks[axis]).step_by(most[axis] as usize);
            starts.map(move |start| (start, most[axis].min(blocks[axis] - start)))
        };
        for (z, depth) in pieces(2) {
            for (y, height) in pieces(1) {
                for (x, width) in pieces(0) {
                    let first = [x, y, z].map(u32::to_ne_bytes);
                    let stage = vk::ShaderStageFlags::COMPUTE;
                    // SAFETY: the layout has these push constants, and the counts are in range.
                    unsafe {
                        device.cmd_push_constants(commands, layout, stage, 0, first.as_flattened());
                        device.cmd_dispatch(commands, width, height, depth);
                    }
                }
            }
        }
        Ok(())
    }

    fn store_arguments(&mut self, slots: &[u64]) -> vk::DescriptorBufferInfo {
        let (offset, bytes) = (self.used.argument_bytes, size_of_val(slots));
        // SAFETY: there is room, and no recorded command uses this part of the buffer.
        unsafe {
            let to = self.arguments.mapped.add(offset);
            to.copy_from_nonoverlapping(slots.as_ptr().cast(), bytes);
        }
        let alignment = self.gpu.limits.min_uniform_buffer_offset_alignment as usize;
        self.used.argument_bytes += whole_vectors(bytes).next_multiple_of(alignment);
        vk::DescriptorBufferInfo {
            buffer: self.arguments.handle,
            offset: offset as u64,
            range: whole_vectors(bytes) as u64,
        }
    }

    fn describe(
        &mut self,
        pipeline: &Pipeline,
        arguments: &vk::DescriptorBufferInfo,
        buffers: &[vk::DescriptorBufferInfo],
    ) -> Result<vk::DescriptorSet> {
        let (device, layouts) = (&self.gpu.device, [pipeline.set_layout]);
        let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(self.descriptor_pool).set_layouts(&layouts);
        let mut set = vk::DescriptorSet::null();
        // SAFETY: the pool has room for the one set. (ash's wrapper would allocate a `Vec`.)
        unsafe { (device.fp_v1_0().allocate_descriptor_sets)(device.handle(), &info, &mut set) }
            .result()
            .map_err(failed_to("bind the buffers of a kernel"))?;
        self.used.launches += 1;
        self.used.storage_descriptors += buffers.len() as u32;

        let write = |(binding, buffer)| {
            vk::WriteDescriptorSet::default()
                .dst_set(set)
                .dst_binding(binding)
                .descriptor_type(descriptor_type(binding))
                .buffer_info(std::slice::from_ref(buffer))
        };
        let all = std::iter::once(arguments).chain(buffers);
        let writes: SmallVec<[_; 17]> = (0..).zip(all).map(write).collect();
        // SAFETY: the set is fresh and has these bindings, and each range lies in its buffer.
        unsafe { device.update_descriptor_sets(&writes, &[]) };
        Ok(set)
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let device = &self.gpu.device;
        // SAFETY: the stream waits for the queue before it drops a batch. Null handles are ignored.
        unsafe {
            device.destroy_command_pool(self.command_pool, None);
            device.destroy_descriptor_pool(self.descriptor_pool, None);
            device.destroy_fence(self.fence, None);
        }
    }
}
