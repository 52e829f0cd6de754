//! Turns the profiler's probes into stores and calls of the runtime.
//!
//! Needs outlined functions, whose allocations are on the heap or the stack for good. Leaves no `Probe`. Each function
//! gets words of its own from the runtime, so a stage in an inner loop costs plain stores, and no call.
//!
//! ```text
//! probe Work(p)                  profile[CURRENT] = 1
//! probe Computed(p), 8           profile[COMPUTED of 1] += 8
//! allocate p[n] on the heap      allocate p[n] on the heap; tin_profile_memory(context, profile, 1, 4 n)
//! tin_run(context, ..)           tin_profile_run(context, profile, ..)
//! ```

use std::collections::BTreeSet;

use tintype_runtime::abi::TIN_ERROR_REQUIREMENT;
use tintype_runtime::abi::profile_words::{COMPUTED, CURRENT, IDLE, NEEDED, STACK_BYTES, of_stage};

use crate::ir::{
    Block, Data, ExprId, Exprs, Function, Map, Memory, Module, Op, Probe, Program, Runtime, Scalar, StageId, Stmt,
    Type, VarId, brief, replace_stmts, text_constant, visit,
};

/// Needs offloaded kernels. Marks the life of each stage's device memory, while that still lies in one function.
pub fn probe_device_memory(module: &mut Module) {
    let (exprs, mut live) = (&mut module.exprs, Map::default());
    replace_stmts(&mut module.functions[0].body, &mut |stmt, out| {
        let change = match &stmt {
            Stmt::Call { callee: Runtime::BufferScratch, args, .. } => {
                let stage = exprs.as_var(args[1]).and_then(|buffer| exprs[buffer].stage);
                live.insert(args[3], (stage, exprs.mul(args[2], -1)));
                Some((stage, args[2]))
            }
            Stmt::Call { callee: Runtime::BufferRelease, args, .. } => live.remove(&args[1]),
            _ => None,
        };
        out.push(stmt);
        out.extend(change.map(|(stage, bytes)| Stmt::Probe { probe: Probe::Memory(stage), amount: Some(bytes) }));
    });
}

pub fn expand_probes(module: &mut Module, program: &Program) {
    let mut stages = BTreeSet::new();
    for function in &module.functions {
        visit(&function.body, &mut |stmt| {
            if let Stmt::Probe { probe: Probe::Needed(id), .. } = *stmt {
                stages.insert(id);
            }
        });
    }
    let names = stages.iter().map(|&id| program.stage(id).name.clone());
    let lines = [module.name.clone(), module.target.to_string()].into_iter().chain(names);
    let description: Vec<String> = lines.map(|line| line.replace(char::is_control, "?")).collect();
    let description = text_constant(&mut module.exprs, &mut module.data, &description.join("\n"));
    let numbers: Map<StageId, usize> = stages.into_iter().zip(1..).collect();

    // For each task, where in its closure the caller's words and stage are. A caller comes before its tasks.
    let mut handed_over = Map::default();
    for (index, function) in module.functions.iter_mut().enumerate() {
        let exprs = &mut module.exprs;
        let (context, words) = (exprs.var(function.params[0]), exprs.new_var("profile", Scalar::Ptr));
        exprs.set_volatile(words);
        let mut expander = Expander { exprs, numbers: &numbers, context, words, stack_bytes: Map::default() };
        expander.block(&mut function.body, &mut handed_over);
        match index {
            0 => expander.wrap_entry(function, description),
            _ => expander.wrap_task(function, handed_over[&index]),
        }
    }
}

/// Adds the warnings to a profiled module's description, so that its profile can show them.
pub fn list_warnings(module: &mut Module) {
    for stmt in &module.functions[0].prologue {
        if let Stmt::Call { callee: Runtime::ProfileBegin, args, .. } = stmt
            && let Op::DataAddress(id) = module.exprs.op(args[1])
            && let Data::Text(description) = &mut module.data[id.index()]
        {
            for warning in &module.warnings {
                let line = format!("{}: {}; {}", brief(warning.location()), warning.cause(), warning.remedy());
                *description += &format!("\n\t{}", line.replace(char::is_control, "?"));
            }
        }
    }
}

struct Expander<'a> {
    exprs: &'a mut Exprs,
    numbers: &'a Map<StageId, usize>,
    context: ExprId,
    words: VarId,
    /// The most that each stage takes of the function's frame.
    stack_bytes: Map<usize, i64>,
}

impl Expander<'_> {
    fn number(&self, stage: Option<StageId>) -> usize {
        stage.and_then(|id| self.numbers.get(&id)).copied().unwrap_or(0)
    }

    fn word(&mut self, position: usize) -> ExprId {
        let index = self.exprs.idx(position as i64);
        self.exprs.load(Scalar::U64, self.words, index)
    }

    fn set(&mut self, position: usize, value: ExprId) -> Stmt {
        Stmt::store(self.words, self.exprs.idx(position as i64), value)
    }

    fn set_current(&mut self, number: u64) -> Stmt {
        let value = self.exprs.constant(Scalar::U64, number);
        self.set(CURRENT, value)
    }

    fn call(&mut self, callee: Runtime, args: &[ExprId]) -> Stmt {
        Stmt::call(callee, [&[self.context, self.exprs.var(self.words)], args].concat())
    }

    fn count(&mut self, stage: StageId, counter: usize, points: ExprId) -> Stmt {
        let position = of_stage(self.number(Some(stage)), counter);
        let old = self.word(position);
        let sum = self.exprs.add(old, points);
        self.set(position, sum)
    }

    fn hold(&mut self, stage: Option<StageId>, bytes: ExprId) -> Stmt {
        let number = self.exprs.int(Scalar::U32, self.number(stage) as i128);
        self.call(Runtime::ProfileMemory, &[number, bytes])
    }

    fn probe(&mut self, probe: Probe, amount: Option<ExprId>, out: &mut Block) {
        let amount = || amount.expect("this kind of probe has an amount");
        if let Probe::Phase(stage) = probe {
            let number = self.exprs.int(Scalar::U32, self.number(stage) as i128);
            out.push(self.call(Runtime::ProfilePhase, &[number]));
        }
        out.push(match probe {
            Probe::Phase(stage) | Probe::Work(stage) => self.set_current(self.number(stage) as u64),
            Probe::Computed(stage) => self.count(stage, COMPUTED, amount()),
            Probe::Needed(stage) => self.count(stage, NEEDED, amount()),
            Probe::Memory(stage) => self.hold(stage, amount()),
        });
    }

    fn block(&mut self, block: &mut Block, handed_over: &mut Map<usize, u32>) {
        let (mut on_heap, mut on_stack) = (Map::default(), Map::default());
        for mut stmt in std::mem::take(block) {
            stmt.blocks_mut().into_iter().for_each(|inner| self.block(inner, handed_over));
            match stmt {
                Stmt::Probe { probe, amount } => self.probe(probe, amount, block),
                Stmt::Allocate { buffer, element, count, memory: memory @ (Memory::Heap | Memory::Stack) } => {
                    let (stage, bytes) = (self.exprs[buffer].stage, self.exprs.mul(count, i64::from(element.bytes())));
                    block.push(stmt);
                    if memory == Memory::Heap {
                        on_heap.insert(buffer, self.exprs.mul(bytes, -1));
                        block.push(self.hold(stage, bytes));
                    } else if stage.is_some() {
                        // A name tells the values of a tuple from copies of one value, which unrolling makes.
                        let key = (self.number(stage), self.exprs[buffer].name.clone());
                        on_stack.insert(key, self.exprs.as_idx(bytes).expect("the count is a constant"));
                    }
                }
                Stmt::Free { buffer } if let Some(&bytes) = on_heap.get(&buffer) => {
                    block.extend([self.hold(self.exprs[buffer].stage, bytes), stmt]);
                }
                Stmt::Call { callee: Runtime::InitializeKernels, .. } => {
                    block.extend([stmt, Stmt::call(Runtime::ProfileDevice, [self.context])]);
                }
                Stmt::Call { callee: Runtime::Run, args, .. } => block.push(self.call(Runtime::ProfileRun, &args[1..])),
                Stmt::Call { callee: Runtime::Repack, args, .. } => block.push(self.call(Runtime::Repack, &args[2..])),
                Stmt::Call { callee: Runtime::ParallelFor, .. } => self.parallel_loop(stmt, handed_over, block),
                _ => block.push(stmt),
            }
        }
        for &(number, _) in on_stack.keys() {
            let bytes: i64 = on_stack.iter().filter(|(key, _)| key.0 == number).map(|(_, bytes)| bytes).sum();
            self.stack_bytes.entry(number).and_modify(|most| *most = bytes.max(*most)).or_insert(bytes);
        }
    }

    /// The tasks start in the caller's stage. The caller is idle, but for the tasks that its thread runs.
    fn parallel_loop(&mut self, call: Stmt, handed_over: &mut Map<usize, u32>, out: &mut Block) {
        let Stmt::Call { args, .. } = &call else { unreachable!("the caller saw it") };
        let (Op::FunctionAddress(task), Some(Stmt::Pack { var, mut values })) = (self.exprs.op(args[1]), out.pop())
        else {
            unreachable!("outlining puts a task's closure just before the call")
        };
        let current = self.exprs.new_var("stage", Scalar::U64);
        out.push(Stmt::Let { var: current, value: self.word(CURRENT) });
        let current = self.exprs.var(current);
        handed_over.insert(task.index(), values.len() as u32);
        values.extend([self.exprs.var(self.words), current]);
        out.extend([Stmt::Pack { var, values }, self.set_current(IDLE), call, self.set(CURRENT, current)]);
    }

    /// The first statements of the body. A frame has all its storage for as long as the function runs.
    fn opening(&mut self, stage: ExprId) -> Block {
        let mut sizes: Vec<_> = self.stack_bytes.drain().collect();
        sizes.sort_unstable();
        let mut block = vec![self.set(CURRENT, stage)];
        for (number, bytes) in sizes {
            let bytes = self.exprs.int(Scalar::U64, bytes.into());
            block.push(self.set(of_stage(number, STACK_BYTES), bytes));
        }
        block
    }

    fn wrap_entry(mut self, function: &mut Function, description: ExprId) {
        let (callee, args) = (Runtime::ProfileBegin, vec![self.context, description]);
        function.prologue.push(Stmt::Call { result: Some(self.words), callee, args });
        let (words, null, no_stage) = (self.exprs.var(self.words), self.exprs.null(), self.exprs.int(Scalar::U64, 0));
        let refusal = Stmt::Return(self.exprs.int(Scalar::I32, TIN_ERROR_REQUIREMENT.into()));
        let check = Stmt::when(self.exprs.eq(words, null), vec![refusal]);
        function.body.splice(..0, [check].into_iter().chain(self.opening(no_stage)));
        function.finally.push(self.call(Runtime::ProfileEnd, &[]));
    }

    fn wrap_task(mut self, function: &mut Function, slot: u32) {
        let closure = self.exprs.var(function.params[2]);
        let parent = self.exprs.build(Op::Unpack(slot), Type::PTR, &[closure]);
        let stage = self.exprs.build(Op::Unpack(slot + 1), Scalar::U64.into(), &[closure]);
        let (callee, args) = (Runtime::ProfileBeginTask, vec![self.context, parent]);
        function.prologue.push(Stmt::Call { result: Some(self.words), callee, args });
        function.body.splice(..0, self.opening(stage));
        function.finally.push(self.call(Runtime::ProfileEndTask, &[]));
    }
}
