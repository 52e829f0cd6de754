//! A SPIR-V kernel, built for the device.

use std::collections::HashMap;
use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk;

use super::failed_to;
use super::floats;
use super::gpu::Gpu;
use crate::bundle::Kernel;
use crate::device::driver::Binary;
use crate::device::spirv::{HEADER_WORDS, OP_DECORATE, OP_SPEC_CONSTANT_FALSE, instructions, words_of};
use crate::error::{Result, bail};

const SPIRV_MAGIC: u32 = 0x0723_0203;
const OP_TYPE_STRUCT: u32 = 30;
const OP_TYPE_POINTER: u32 = 32;
const OP_VARIABLE: u32 = 59;
const ARRAY_STRIDE: u32 = 6;
const NON_WRITABLE: u32 = 24;
const BINDING: u32 = 33;

pub(super) struct Pipeline {
    gpu: Arc<Gpu>,
    pub(super) handle: vk::Pipeline,
    pub(super) layout: vk::PipelineLayout,
    pub(super) set_layout: vk::DescriptorSetLayout,
    pub(super) name: String,
    /// Whether its last binding is a `TurnRecord`.
    pub(super) counts_turns: bool,
    /// For each buffer, whether it may write that.
    pub(super) writes: Vec<bool>,
    /// For each buffer, the size of what it indexes that by.
    pub(super) element_bytes: Vec<u32>,
}

/// Binding 0 holds the arguments, and the rest are the buffers.
pub(super) fn descriptor_type(binding: u32) -> vk::DescriptorType {
    match binding {
        0 => vk::DescriptorType::UNIFORM_BUFFER,
        _ => vk::DescriptorType::STORAGE_BUFFER,
    }
}

impl Pipeline {
    pub(super) fn new(gpu: &Arc<Gpu>, kernel: &Kernel, binary: Binary<'_>) -> Result<Self> {
        let words = checked_words(gpu, kernel)?;
        let action = format!("build kernel `{}` for {}", kernel.name, gpu.name);
        let failed = failed_to(&action);
        let (device, compute) = (&gpu.device, vk::ShaderStageFlags::COMPUTE);
        let mut pipeline = Self {
            gpu: Arc::clone(gpu),
            handle: vk::Pipeline::null(),
            layout: vk::PipelineLayout::null(),
            set_layout: vk::DescriptorSetLayout::null(),
            name: kernel.name.to_string(),
            counts_turns: instructions(&words[HEADER_WORDS..]).any(|each| each.0 == OP_SPEC_CONSTANT_FALSE),
            writes: written_buffers(&words[HEADER_WORDS..], kernel.buffers),
            element_bytes: element_bytes(&words[HEADER_WORDS..], kernel.buffers),
        };

        let describe = |binding| {
            vk::DescriptorSetLayoutBinding::default()
                .binding(binding)
                .descriptor_type(descriptor_type(binding))
                .descriptor_count(1)
                .stage_flags(compute)
        };
        let bindings: Vec<_> = (0..=kernel.buffers + u32::from(pipeline.counts_turns)).map(describe).collect();
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        // SAFETY: the number of buffers is within the device's limits.
        pipeline.set_layout = unsafe { device.create_descriptor_set_layout(&info, None) }.map_err(&failed)?;

        let set_layouts = [pipeline.set_layout];
        let first_block = [vk::PushConstantRange::default().stage_flags(compute).size(size_of::<[u32; 3]>() as u32)];
        let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&set_layouts).push_constant_ranges(&first_block);
        // SAFETY: every device has room for 12 bytes of push constants.
        pipeline.layout = unsafe { device.create_pipeline_layout(&info, None) }.map_err(&failed)?;

        let cache = PipelineCache::new(device, &binary).map_err(&failed)?;
        let is_software = vk::Bool32::from(gpu.is_software).to_ne_bytes();
        let entries = [vk::SpecializationMapEntry { constant_id: 0, offset: 0, size: is_software.len() }];
        let constants = vk::SpecializationInfo::default().map_entries(&entries).data(&is_software);
        // SAFETY: a bundle is part of a compiled pipeline, trusted like its host code to be valid
        // and to match this layout. A pipeline does not need its module once it is built.
        unsafe {
            let info = vk::ShaderModuleCreateInfo::default().code(&words);
            let module = device.create_shader_module(&info, None).map_err(&failed)?;
            let stage = vk::PipelineShaderStageCreateInfo::default().stage(compute).module(module).name(c"main");
            let stage = stage.specialization_info(&constants);
            let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(pipeline.layout);
            let built = device.create_compute_pipelines(cache.handle, &[info], None);
            device.destroy_shader_module(module, None);
            pipeline.handle = built.map_err(|(_, result)| failed(result))?[0];
        }
        if let Binary::Keep(kept) = binary {
            // SAFETY: for `Keep` the cache is not null.
            *kept = unsafe { device.get_pipeline_cache_data(cache.handle) }.unwrap_or_default();
        }
        Ok(pipeline)
    }
}

/// Carries one kernel's binary into or out of the driver.
struct PipelineCache<'a> {
    device: &'a ash::Device,
    handle: vk::PipelineCache,
}

impl<'a> PipelineCache<'a> {
    fn new(device: &'a ash::Device, binary: &Binary<'_>) -> VkResult<Self> {
        // Copied, because a driver may expect the alignment of an allocation.
        let data = match binary {
            Binary::Unwanted => return Ok(Self { device, handle: vk::PipelineCache::null() }),
            Binary::Keep(_) => Vec::new(),
            Binary::Reuse(data) => data.to_vec(),
        };
        let info = vk::PipelineCacheCreateInfo::default();
        let info = if data.is_empty() { info } else { info.initial_data(&data) };
        // SAFETY: any data is just what a driver of this identity gave.
        Ok(Self { device, handle: unsafe { device.create_pipeline_cache(&info, None) }? })
    }
}

impl Drop for PipelineCache<'_> {
    fn drop(&mut self) {
        // SAFETY: a pipeline does not need the cache that it was built with. A null handle is ignored.
        unsafe { self.device.destroy_pipeline_cache(self.handle, None) }
    }
}

/// A buffer may have several variables, and is written unless they are all `NonWritable`.
fn written_buffers(words: &[u32], buffers: u32) -> Vec<bool> {
    let decorations: Vec<_> = instructions(words).filter(|each| each.0 == OP_DECORATE).map(|each| each.1).collect();
    let writes = |binding: u32| {
        let is_writable = |variable: u32| !decorations.contains(&&[variable, NON_WRITABLE][..]);
        decorations
            .iter()
            .any(|each| matches!(**each, [variable, BINDING, at] if at == binding && is_writable(variable)))
    };
    (1..=buffers).map(writes).collect()
}

/// The least stride of the arrays that each buffer is declared as.
fn element_bytes(words: &[u32], buffers: u32) -> Vec<u32> {
    let (mut strides, mut bindings, mut least) = (HashMap::new(), HashMap::new(), vec![u32::MAX; buffers as usize]);
    // Each id is declared before it is used, so a stride passes from an array to its block, pointer and variable.
    for instruction in instructions(words) {
        match instruction {
            (OP_DECORATE, &[array, ARRAY_STRIDE, stride]) => _ = strides.insert(array, stride),
            (OP_DECORATE, &[variable, BINDING, binding @ (1..)]) => _ = bindings.insert(variable, binding as usize - 1),
            (OP_TYPE_STRUCT, &[outer, .., inner]) | (OP_TYPE_POINTER, &[outer, _, inner]) => {
                strides.extend(strides.get(&inner).map(|&stride| (outer, stride)));
            }
            (OP_VARIABLE, &[pointer, variable, ..]) => {
                if let Some(least) = bindings.get(&variable).and_then(|&buffer| least.get_mut(buffer)) {
                    *least = strides.get(&pointer).map_or(1, |&stride| stride.min(*least));
                }
            }
            _ => {}
        }
    }
    least
}

fn checked_words(gpu: &Gpu, kernel: &Kernel) -> Result<Vec<u32>> {
    let words = words_of(&kernel.code);
    if !kernel.code.len().is_multiple_of(size_of::<u32>()) || words.len() <= HEADER_WORDS || words[0] != SPIRV_MAGIC {
        bail!(Argument, "kernel `{}` is not SPIR-V; compile the pipeline again", kernel.name);
    }
    if let Some(feature) = gpu.features.first_missing(&words[HEADER_WORDS..]) {
        bail!(
            Device,
            "kernel `{}` needs the Vulkan feature {feature}, which {} lacks; use other types in \
             this stage, or compute it on the CPU",
            kernel.name,
            gpu.name
        );
    }
    let (header, module) = words.split_at(HEADER_WORDS);
    Ok([header, &floats::for_device(module, &gpu.features.floats, gpu.features.driver)].concat())
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        let device = &self.gpu.device;
        // SAFETY: the stream holds a pipeline until no queued work uses it. Null handles are
        // ignored.
        unsafe {
            device.destroy_pipeline(self.handle, None);
            device.destroy_pipeline_layout(self.layout, None);
            device.destroy_descriptor_set_layout(self.set_layout, None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_written_if_any_of_its_variables_may_be() {
        let binds =
            [(10, 0), (11, 1), (12, 2), (13, 2), (14, 3)].map(|(id, at)| [4 << 16 | OP_DECORATE, id, BINDING, at]);
        let read_only = [11, 12].map(|id| [3 << 16 | OP_DECORATE, id, NON_WRITABLE]);
        assert_eq!(written_buffers(&[binds.as_flattened(), read_only.as_flattened()].concat(), 3), [false, true, true]);
    }

    #[test]
    fn a_buffer_is_indexed_by_its_narrowest_view() {
        // The binding and the stride of each variable.
        let views = [(0, 16), (1, 1), (1, 16), (2, 16), (2, 4)];
        let declare = |(number, (binding, stride)): (u32, (u32, u32))| {
            let [array, block, pointer, variable] = [0, 1, 2, 3].map(|id| 4 * number + id);
            [
                &[4 << 16 | OP_DECORATE, array, ARRAY_STRIDE, stride][..],
                &[4 << 16 | OP_DECORATE, variable, BINDING, binding],
                &[3 << 16 | OP_TYPE_STRUCT, block, array],
                &[4 << 16 | OP_TYPE_POINTER, pointer, 12, block],
                &[4 << 16 | OP_VARIABLE, pointer, variable, 12],
            ]
            .concat()
        };
        assert_eq!(element_bytes(&Vec::from_iter((1..).zip(views).flat_map(declare)), 2), [1, 4]);
    }
}
