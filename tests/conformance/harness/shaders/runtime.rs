//! A runtime such as a user writes: it knows `docs/shaders.md` and wgpu, and nothing of tintype.

use std::collections::HashMap;

use serde_json::Value;
use wgpu::util::{BufferInitDescriptor, DeviceExt};
use wgpu::{BufferUsages, ComputePipeline, Device, Queue};

/// Why a list of steps ended early.
pub enum Stop {
    Returned,
    LeftLoop,
    Failed(String),
}

/// One call of a pipeline.
pub struct Run<'a> {
    pub device: &'a Device,
    pub queue: &'a Queue,
    pub kernels: &'a [ComputePipeline],
    pub variables: HashMap<String, i64>,
    pub buffers: HashMap<i64, wgpu::Buffer>,
    /// What `read` steps have brought to the host.
    pub copies: HashMap<i64, Vec<u8>>,
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

impl Run<'_> {
    pub fn set(&mut self, variable: &Value, value: i64) {
        self.variables.insert(variable.as_str().unwrap().into(), value);
    }

    pub fn upload(&self, contents: &[u8]) -> wgpu::Buffer {
        let usage = BufferUsages::STORAGE | BufferUsages::UNIFORM | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        self.device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage })
    }

    pub fn download(&self, buffer: i64) -> Vec<u8> {
        let (sender, receiver) = std::sync::mpsc::channel();
        let slice = self.buffers[&buffer].slice(..);
        wgpu::util::DownloadBuffer::read_buffer(self.device, self.queue, &slice, move |bytes| {
            sender.send(bytes.unwrap().to_vec()).unwrap();
        });
        self.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
        receiver.recv().unwrap()
    }

    pub fn words(&self, values: &Value) -> Vec<u8> {
        items(values).iter().flat_map(|value| (self.value(value) as u32).to_le_bytes()).collect()
    }

    fn value(&self, expression: &Value) -> i64 {
        let (operation, operands) = match expression {
            Value::Array(parts) => (parts[0].as_str().unwrap(), &parts[1..]),
            Value::String(variable) => return self.variables[variable],
            number => return number.as_i64().filter(|number| number.abs() < 1 << 53).unwrap(),
        };
        let [a, b, c] = [0, 1, 2].map(|place| operands.get(place).map_or(0, |operand| self.value(operand)));
        let ([x, y], bits) = ([a, b].map(|bits| f64::from_bits(bits as u64)), |float: f64| float.to_bits() as i64);
        match operation {
            "add" => a.wrapping_add(b),
            "sub" => a.wrapping_sub(b),
            "mul" => a.wrapping_mul(b),
            "div" => a / b,
            "min" => a.min(b),
            "max" => a.max(b),
            "and" => a & b,
            "or" => a | b,
            "xor" => a ^ b,
            "shl" => a << b,
            "shr" => a >> b,
            "lt" => (a < b).into(),
            "eq" => (a == b).into(),
            "select" => [c, b][a as usize],
            "fadd" => bits(x + y),
            "fsub" => bits(x - y),
            "fmul" => bits(x * y),
            "fdiv" => bits(x / y),
            "fsqrt" => bits(x.sqrt()),
            "ffloor" => bits(x.floor()),
            "flt" => (x < y).into(),
            "feq" => (x == y).into(),
            "itof" => bits(a as f64),
            "ftoi" if x.is_finite() => (x as i128).try_into().unwrap(),
            "widen" => bits(f32::from_bits(a as u32).into()),
            "narrow" => (x as f32).to_bits().into(),
            "word" => u32::from_le_bytes(self.copies[&a].as_chunks().0[b as usize]).into(),
            _ => panic!("{expression} has no value"),
        }
    }

    pub fn steps(&mut self, steps: &Value) -> Result<(), Stop> {
        for step in items(steps) {
            let field = |name: &str| self.value(&step[name]);
            match step["do"].as_str().unwrap() {
                "let" => self.set(&step["variable"], field("value")),
                "if" => self.steps(&step[if field("condition") != 0 { "then" } else { "else" }])?,
                "for" => {
                    for turn in (field("from")..field("to")).step_by(field("by") as usize) {
                        self.set(&step["variable"], turn);
                        match self.steps(&step["steps"]) {
                            Err(Stop::LeftLoop) => break,
                            outcome => outcome?,
                        }
                    }
                }
                "check" if field("condition") != 0 => {}
                "check" => {
                    return Err(Stop::Failed(items(&step["message"]).iter().map(|part| self.text(part)).collect()));
                }
                "break" => return Err(Stop::LeftLoop),
                "return" => return Err(Stop::Returned),
                // Not zeros, on which nothing may rely.
                "allocate" => {
                    _ = self.buffers.insert(field("buffer"), self.upload(&vec![0xcd; field("bytes") as usize]))
                }
                "free" => _ = self.buffers.remove(&field("buffer")).unwrap(),
                "write" => {
                    let (buffer, word) = (&self.buffers[&field("buffer")], (field("value") as u32).to_le_bytes());
                    self.queue.write_buffer(buffer, 4 * field("word") as u64, &word);
                }
                "read" => _ = self.copies.insert(field("buffer"), self.download(field("buffer"))),
                "launch" => self.launch(step),
                _ => panic!("{step} is no step"),
            }
        }
        Ok(())
    }

    fn text(&self, part: &Value) -> String {
        match part["type"].as_str().map(|ty| (ty, self.value(&part["value"]))) {
            None => part.as_str().unwrap().into(),
            Some(("f32", bits)) => f32::from_bits(bits as u32).to_string(),
            Some(("f64", bits)) => f64::from_bits(bits as u64).to_string(),
            Some(("u64", bits)) => (bits as u64).to_string(),
            Some((_, value)) => value.to_string(),
        }
    }

    fn launch(&self, step: &Value) {
        let kernel = &self.kernels[self.value(&step["kernel"]) as usize];
        let uniforms = self.upload(&self.words(&step["uniforms"]));
        let buffers = items(&step["buffers"]).iter().map(|buffer| &self.buffers[&self.value(buffer)]);
        let entry =
            |(buffer, binding)| wgpu::BindGroupEntry { binding, resource: wgpu::Buffer::as_entire_binding(buffer) };
        let entries: Vec<_> = [&uniforms].into_iter().chain(buffers).zip(0..).map(entry).collect();
        let layout = &kernel.get_bind_group_layout(0);
        let group =
            self.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries });
        let [x, y, z] = [0, 1, 2].map(|axis| self.value(&step["grid"][axis]) as u32);
        assert!([x, y, z].iter().all(|blocks| (1..=65_535).contains(blocks)), "{step}");

        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(kernel);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(x, y, z);
        drop(pass);
        self.queue.submit([encoder.finish()]);
    }
}
