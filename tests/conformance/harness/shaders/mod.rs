//! Runs exported WGSL through wgpu, as its description says.

mod runtime;

use std::sync::LazyLock;

use serde_json::Value;
use tintype::{Artifact, CompileError, Pipeline, Schedule};

use self::runtime::{Run, Stop, items};
use super::memory::Memory;
use super::{Argument, Layout};
use crate::support::gpus::VULKAN;
use crate::support::{has_chosen_words, note, skip};

static DEVICE: LazyLock<Option<(wgpu::Device, wgpu::Queue)>> = LazyLock::new(|| {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()));
    let adapter = adapter.inspect_err(|error| skip(&format!("running WGSL: {error}"))).ok()?;
    note(&format!("the device for WGSL is {}", adapter.get_info().name));
    // No optional feature, but as many buffers as the device takes.
    let descriptor = wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
    Some(pollster::block_on(adapter.request_device(&descriptor)).unwrap())
});

pub fn can_run() -> bool {
    has_chosen_words("wgsl") && DEVICE.is_some()
}

pub struct Export {
    description: Value,
    kernels: Vec<wgpu::ComputePipeline>,
}

impl Export {
    /// Needs [`can_run`]. The other languages cannot run here, but must have the same entry points.
    pub fn new<'g, I, O>(pipeline: &Pipeline<'g, I, O>, schedule: &Schedule<'g>) -> Result<Export, CompileError> {
        let emit =
            |kind| pipeline.emit(schedule, &VULKAN.target(), kind).map(|bytes| String::from_utf8(bytes).unwrap());
        let description: Value = serde_json::from_str(&emit(Artifact::Launches)?).unwrap();
        let has_break = description["steps"].to_string().contains(r#""do":"break""#);
        assert_eq!(description["version"], if has_break { 2 } else { 1 });
        let (wgsl, others) = (emit(Artifact::Wgsl)?, [emit(Artifact::Msl)?, emit(Artifact::Hlsl)?]);

        let (device, _) = DEVICE.as_ref().unwrap();
        let source = wgpu::ShaderSource::Wgsl(wgsl.into());
        let module = device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
        let build = |kernel: &Value| {
            let entry = kernel["entry"].as_str().unwrap();
            assert!(others.iter().all(|source| source.contains(&format!("void {entry}("))), "{entry} is missing");
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: None,
                module: &module,
                entry_point: Some(entry),
                compilation_options: Default::default(),
                cache: None,
            })
        };
        let kernels = items(&description["kernels"]).iter().map(build).collect();
        Ok(Export { description, kernels })
    }

    /// An error is the message of a failed check.
    pub fn run(&self, arguments: &[Argument], input_layout: Layout, outputs: &mut [Memory]) -> Result<(), String> {
        self.run_with(arguments, input_layout, outputs, |_, value| value)
    }

    /// `tamper` gets each field of each buffer's description, and its true value.
    pub fn run_with(
        &self,
        arguments: &[Argument],
        input_layout: Layout,
        outputs: &mut [Memory],
        tamper: impl Fn(&str, i64) -> i64,
    ) -> Result<(), String> {
        let ((device, queue), (variables, buffers, copies)) = (DEVICE.as_ref().unwrap(), Default::default());
        let mut run = Run { device, queue, kernels: &self.kernels, variables, buffers, copies };
        let scalars = arguments
            .iter()
            .filter_map(|each| if let Argument::Scalar(scalar) = each { Some(scalar.bits) } else { None });
        for (scalar, raw) in items(&self.description["scalars"]).iter().zip(scalars) {
            let spare =
                scalar["type"].as_str().unwrap().strip_prefix('i').map_or(0, |bits| 64 - bits.parse::<u32>().unwrap());
            run.set(&scalar["variable"], (raw as i64) << spare >> spare);
        }

        let mut inputs: Vec<Memory> =
            arguments.iter().filter_map(Argument::grid).map(|grid| Memory::new(grid, input_layout)).collect();
        let (first_output, mut memories) = (inputs.len() as i64, inputs.iter_mut().chain(&mut *outputs));
        for (number, buffer) in (0..).zip(items(&self.description["buffers"])) {
            let contents = match buffer["role"].as_str().unwrap() {
                "scratch" => continue,
                "table" => run.words(&buffer["words"]),
                _ => {
                    let memory = memories.next().unwrap();
                    let mut set = |of: &Value, field, value| run.set(&of[field], tamper(field, value));
                    for (dimension, dim) in items(&buffer["dimensions"]).iter().zip(memory.buffer().dims()) {
                        set(dimension, "min", dim.min.into());
                        set(dimension, "extent", dim.extent as i64);
                        set(dimension, "stride", dim.stride as i64);
                    }
                    set(buffer, "offset", memory.origin() as i64);
                    set(buffer, "bytes", memory.bytes().len().next_multiple_of(4) as i64);
                    memory.bytes().to_vec()
                }
            };
            run.buffers.insert(number, run.upload(&contents));
        }

        match run.steps(&self.description["steps"]) {
            Err(Stop::Failed(message)) => return Err(message),
            outcome => assert!(outcome.is_err(), "the steps do not end with `return`"),
        }
        for (number, memory) in (first_output..).zip(outputs) {
            let length = memory.bytes().len();
            memory.bytes().copy_from_slice(&run.download(number)[..length]);
        }
        Ok(())
    }
}
