//! The host code as JSON, which a user's own runtime interprets. `docs/shaders.md` defines the format.
//!
//! ```text
//! tin_buffer_scratch(context, p, 4 n, p.tracked)        {"do": "allocate", "buffer": 2, "bytes": ..}
//! tin_copy_to_device(context, p.tracked)
//! tin_run(context, program, 0, n, 1, 1, arguments)      {"do": "for", .., "by": 65535, "steps": [{"do": "launch", ..}]}
//! ```

mod arguments;
mod steps;
mod values;

use serde_json::{Value, json};

use super::interface::Interface;
use super::{kernels, wgsl};
use crate::ir::{DataId, ExprId, Exprs, Kernel, Map, Module, VarId};

/// The versions of the format. A description has the lowest that can express it, so that older runtimes take it.
const FIRST_VERSION: u32 = 1;
const WITH_BREAK: u32 = 2;

struct Describer<'a> {
    module: &'a Module,
    exprs: &'a Exprs,
    buffers: Vec<Value>,
    /// The buffer that each descriptor or pointer stands for.
    numbers: Map<VarId, usize>,
    tables: Map<DataId, usize>,
    packs: Map<VarId, &'a [ExprId]>,
    /// Of the block being written.
    steps: Vec<Value>,
    temporaries: usize,
    version: u32,
}

pub fn describe(module: &Module) -> Value {
    let (exprs, (buffers, numbers, tables, packs, steps)) = (&module.exprs, Default::default());
    let mut describer =
        Describer { module, exprs, buffers, numbers, tables, packs, steps, temporaries: 0, version: FIRST_VERSION };
    let scalars = describer.declare_arguments();
    // The prologue and `finally` only keep the records of our own runtime.
    describer.statements(&module.entry().body);
    let (exprs, kernels) = kernels(module);
    let kernels = kernels.iter().enumerate().map(|(index, kernel)| describe_kernel(exprs, index, kernel));
    json!({
        "version": describer.version,
        "name": module.name,
        "scalars": scalars,
        "buffers": describer.buffers,
        "kernels": kernels.collect::<Vec<_>>(),
        "steps": describer.steps,
    })
}

fn describe_kernel(exprs: &Exprs, index: usize, kernel: &Kernel) -> Value {
    let Interface { entry, buffers, .. } = Interface::new(exprs, index, kernel);
    let access = buffers.iter().map(|(_, buffer)| if buffer.written { "read_write" } else { "read" });
    let access = access.chain(kernel.has_iteration_bound.then_some("read_write"));
    // Metal takes these sizes only in multiples of 16.
    let shared = wgsl::workgroup_bytes(exprs, kernel).into_iter().map(|bytes| bytes.next_multiple_of(16));
    json!({
        "name": kernel.name,
        "entry": entry,
        "workgroup_size": kernel.threads,
        "bindings": std::iter::once("uniform").chain(access).collect::<Vec<_>>(),
        "workgroup_bytes": shared.collect::<Vec<_>>(),
    })
}

impl Describer<'_> {
    fn new_name(&mut self) -> String {
        self.temporaries += 1;
        format!("v{}", self.temporaries)
    }

    /// `value` in a form that is cheap to repeat.
    fn bind(&mut self, value: Value) -> Value {
        if !value.is_array() {
            return value;
        }
        let name = self.new_name();
        self.steps.push(json!({ "do": "let", "variable": name, "value": value }));
        name.into()
    }

    fn nested(&mut self, fill: impl FnOnce(&mut Self)) -> Vec<Value> {
        let outer = std::mem::take(&mut self.steps);
        fill(self);
        std::mem::replace(&mut self.steps, outer)
    }

    fn number(&self, pointer: ExprId) -> usize {
        self.numbers[&self.var(pointer)]
    }

    fn var(&self, pointer: ExprId) -> VarId {
        self.exprs.as_var(pointer).expect("a pointer is named directly")
    }
}
