//! Host statements and calls of the runtime, as steps.

use serde_json::{Value, json};

use super::{Describer, WITH_BREAK};
use crate::codegen::shader::interface::{Interface, Word};
use crate::codegen::shader::{identifier, kernels};
use crate::ir::{Data, ExprId, ITERATION_LIMIT, Loop, Message, Op, Runtime, Scalar, Stmt, recurse};

/// The most blocks along one axis that every API launches at once.
const MAX_BLOCKS: i128 = 65_535;

impl<'a> Describer<'a> {
    pub fn statements(&mut self, block: &'a [Stmt]) {
        recurse(|| block.iter().for_each(|stmt| self.statement(stmt)));
    }

    fn statement(&mut self, stmt: &'a Stmt) {
        let step = match *stmt {
            Stmt::Let { var, value } if self.exprs.scalar(value) != Scalar::Ptr => {
                json!({ "do": "let", "variable": identifier(self.exprs, var), "value": self.value(value) })
            }
            Stmt::If { condition, ref then, ref otherwise } => {
                let [then, otherwise] = [then, otherwise].map(|block| self.nested(|this| this.statements(block)));
                if then.is_empty() && otherwise.is_empty() {
                    return;
                }
                json!({ "do": "if", "condition": self.value(condition), "then": then, "else": otherwise })
            }
            Stmt::For(Loop { var, begin, end, ref body, .. }) => {
                let (variable, from, to) = (identifier(self.exprs, var), self.value(begin), self.value(end));
                let steps = self.nested(|this| this.statements(body));
                json!({ "do": "for", "variable": variable, "from": from, "to": to, "by": 1, "steps": steps })
            }
            Stmt::Assert { condition, ref message, .. } => {
                json!({ "do": "check", "condition": self.value(condition), "message": self.message(message) })
            }
            // What is no buffer is a variable.
            Stmt::Store { buffer, value, .. } if !self.numbers.contains_key(&buffer) => {
                json!({ "do": "let", "variable": identifier(self.exprs, buffer), "value": self.value(value) })
            }
            // With every stage in a kernel, the host writes only the records of checks.
            Stmt::Store { buffer, index, value, .. } => {
                let (index, value) = (self.value(index), self.value(value));
                json!({ "do": "write", "buffer": self.numbers[&buffer], "word": index, "value": value })
            }
            Stmt::Break => {
                self.version = self.version.max(WITH_BREAK);
                json!({ "do": "break" })
            }
            Stmt::Return(_) => json!({ "do": "return" }),
            Stmt::Call { callee, ref args, .. } => return self.call(callee, &args[1..]),
            Stmt::Pack { var, ref values } => return self.packs.extend([(var, &values[..])]),
            Stmt::Let { .. } | Stmt::Allocate { .. } | Stmt::Free { .. } | Stmt::Prefetch(_) | Stmt::Note(_) => return,
            Stmt::Probe { .. } => unreachable!("an export is not profiled"),
            Stmt::EndOfChecks => unreachable!("injecting the copies removes it"),
            Stmt::Print(_) | Stmt::Barrier | Stmt::Fence | Stmt::Exchange { .. } => {
                unreachable!("the host of an export has no {stmt:?}")
            }
        };
        self.steps.push(step);
    }

    /// Text, and between its parts the values.
    fn message(&mut self, Message { format, values }: &Message) -> Vec<Value> {
        let (mut parts, mut text, mut values, mut rest) = (Vec::new(), String::new(), values.iter(), format.chars());
        while let Some(next) = rest.next() {
            if next != '%' || rest.next() == Some('%') {
                text.push(next);
                continue;
            }
            let id = *values.next().expect("each placeholder has a value");
            let ty =
                Some(self.exprs.scalar(id)).filter(|ty| ty.is_float() || *ty == Scalar::U64).unwrap_or(Scalar::I64);
            parts
                .extend([std::mem::take(&mut text).into(), json!({ "type": ty.to_string(), "value": self.value(id) })]);
        }
        parts.push(text.into());
        parts
    }

    /// `args` are those after the context.
    fn call(&mut self, callee: Runtime, args: &[ExprId]) {
        match (callee, args) {
            (Runtime::BufferTrack, &[given, tracked]) => {
                let number = self.packs.get(&self.var(given)).copied().map(|descriptor| self.table(descriptor));
                self.numbers.insert(self.var(tracked), number.unwrap_or_else(|| self.number(given)));
            }
            (Runtime::BufferScratch, &[host, bytes, tracked]) => {
                let buffer = *self.numbers.entry(self.var(tracked)).or_insert(self.buffers.len());
                if buffer == self.buffers.len() {
                    self.buffers.push(json!({ "role": "scratch" }));
                }
                self.numbers.extend(self.exprs.as_var(host).map(|host| (host, buffer)));
                // No API binds an empty buffer.
                let bytes = json!(["max", ["and", ["add", self.value(bytes), 3], -4], 4]);
                self.steps.push(json!({ "do": "allocate", "buffer": buffer, "bytes": bytes }));
            }
            (Runtime::BufferRelease | Runtime::CopyToHost, &[descriptor]) => {
                let (buffer, verb) =
                    (self.number(descriptor), if callee == Runtime::CopyToHost { "read" } else { "free" });
                if self.buffers[buffer]["role"] == "scratch" {
                    self.steps.push(json!({ "do": verb, "buffer": buffer }));
                }
            }
            (Runtime::Run, &[_, kernel, x, y, z, arguments]) => {
                let kernel = self.exprs.as_idx(kernel).expect("a kernel's number is a constant") as usize;
                self.launch(kernel, [x, y, z], self.packs[&self.var(arguments)]);
            }
            (Runtime::CheckBuffer | Runtime::CheckDisjoint | Runtime::CheckAllDisjoint, _) => {}
            (Runtime::InitializeKernels, _) => {}
            (Runtime::BeginOutput | Runtime::EndOutputs, _) => {}
            (Runtime::CopyToDevice | Runtime::ClaimOnDevice | Runtime::ClaimOnHost, _) => {}
            _ => unreachable!("the host of an export does not call {callee:?}"),
        }
    }

    /// The buffer for the table that has this descriptor.
    fn table(&mut self, descriptor: &[ExprId]) -> usize {
        let address = |&id: &ExprId| if let Op::DataAddress(data) = self.exprs.op(id) { Some(data) } else { None };
        let data = descriptor.iter().find_map(address).expect("a table's descriptor has its address");
        *self.tables.entry(data).or_insert_with(|| {
            let Data::Bytes(bytes) = &self.module.data[data.index()] else { unreachable!("a table is not text") };
            let word = |bytes: &[u8]| bytes.iter().rev().fold(0u32, |word, &byte| word << 8 | u32::from(byte));
            let mut words: Vec<u32> = bytes.chunks(4).map(word).collect();
            words.resize(words.len().max(1), 0);
            self.buffers.push(json!({ "role": "table", "words": words }));
            self.buffers.len() - 1
        })
    }

    fn launch(&mut self, index: usize, blocks: [ExprId; 3], arguments: &[ExprId]) {
        let (kernel_exprs, kernels) = kernels(self.module);
        let kernel = &kernels[index];
        let (descriptors, scalars) = arguments.split_at(kernel.buffers.len());
        // Only the kernels say what a table or a scratch buffer holds.
        for (&descriptor, buffer) in descriptors.iter().zip(&kernel.buffers) {
            let number = self.number(descriptor);
            if self.buffers[number].get("name").is_none() {
                self.buffers[number]["name"] = kernel_exprs[buffer.var].name.as_str().into();
                self.buffers[number]["type"] = buffer.element.to_string().into();
            }
        }

        // A loop along an axis launches a large grid in parts, and an empty one not at all.
        let (mut loops, mut firsts, mut grid) = (Vec::new(), Vec::new(), Vec::new());
        for blocks in blocks {
            let ((least, most), count) = (self.exprs.range(blocks).ints(), self.value(blocks));
            if least >= 1 && most <= MAX_BLOCKS {
                firsts.push(json!(0));
                grid.push(count);
                continue;
            }
            let (count, first) = (self.bind(count), self.new_name());
            firsts.push(json!(first));
            grid.push(json!(["min", ["sub", count, first], MAX_BLOCKS]));
            loops.push((first, count));
        }

        let Interface { buffers, words, .. } = Interface::new(kernel_exprs, index, kernel);
        let uniforms = words.into_iter().map(|word| match word {
            Word::Zero => json!(0),
            Word::FirstBlock(axis) => firsts[axis].clone(),
            Word::Offset(place) => {
                self.buffers[self.number(descriptors[place])].get("offset").cloned().unwrap_or(json!(0))
            }
            Word::Low(number) => self.value(scalars[number]),
            Word::High(number) => json!(["shr", self.value(scalars[number]), 32]),
        });
        let uniforms: Vec<Value> = uniforms.collect();
        let flag = kernel.has_iteration_bound.then_some(self.buffers.len());
        let buffers = Vec::from_iter(buffers.iter().map(|&(place, _)| self.number(descriptors[place])).chain(flag));
        let launch = json!({ "do": "launch", "kernel": index, "grid": grid, "uniforms": uniforms, "buffers": buffers });
        let launch = loops.into_iter().fold(launch, |inner, (first, count)| {
            json!({ "do": "for", "variable": first, "from": 0, "to": count, "by": MAX_BLOCKS, "steps": [inner] })
        });
        match (flag, scalars) {
            (Some(flag), &[.., bound]) => self.checked_launch(launch, &kernel.name, flag, bound),
            _ => self.steps.push(launch),
        }
    }

    /// Waits for the launch only if `bound` says that it could reach the limit. `flag` is the number of the next buffer.
    fn checked_launch(&mut self, launch: Value, kernel: &str, flag: usize, bound: ExprId) {
        self.buffers.push(json!({ "role": "scratch", "name": "cut_short", "type": "u32" }));
        let is_long = json!(["lt", ITERATION_LIMIT - 1, self.value(bound)]);
        let message = format!(
            "kernel `{kernel}` needs more turns of its loops in one thread, but the device's limit is {ITERATION_LIMIT}; \
             spread the work over more threads, or use another device"
        );
        let check = json!({ "do": "check", "condition": ["eq", ["word", flag, 0], 0], "message": [message] });
        let (clear, read) =
            (json!({ "do": "write", "buffer": flag, "word": 0, "value": 0 }), json!({ "do": "read", "buffer": flag }));
        self.steps.extend([
            json!({ "do": "allocate", "buffer": flag, "bytes": 4 }),
            json!({ "do": "if", "condition": is_long, "then": [clear, launch, read, check], "else": [launch] }),
            json!({ "do": "free", "buffer": flag }),
        ]);
    }
}
