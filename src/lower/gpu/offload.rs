//! Moves each kernel out of the host function, and leaves calls of the runtime in its place.
//!
//! Host back ends know nothing of GPUs, and device back ends compile the code of one thread. So each nest of block and
//! thread loops is closure-converted: its body becomes a `Kernel`, the buffers and scalars that it uses become
//! arguments, its counters become the block's and the thread's ids, and the extents of the block loops become the grid
//! of a launch.
//!
//! Needs fused thread loops and injected copies. Leaves host code with no trace of a GPU but those calls, and a
//! copy of the kernels for each API.
//!
//! ```text
//! gpu_blocks b in 0..n: gpu_threads t in 0..32        tin_initialize_kernels(context, data, size, constants, 0, program)
//!   out[32 b + t] = k                                 let arguments = [out.tracked, 0, k]
//!                                                     tin_run(context, program[0], 0, n, 1, 1, arguments)
//!                                                     finally: tin_release_kernels(context, program[0])
//! ```

use super::constants::Constants;
use super::iterations::iteration_bound;
use super::uniform::hoist_uniform_values;
use super::{Buffers, accesses, block_size, is_kernel};
use crate::ir::{
    Block, Data, ExprId, Exprs, Kernel, KernelBuffer, KernelCapabilities, KernelSet, Location, Loop, LoopKind, Map,
    Memory, Module, Offloaded, Op, Range, Rewriter, Runtime, Scalar, Stmt, Type, VarId, contains, free_vars,
    replace_stmts,
};

pub fn offload(
    module: &mut Module,
    buffers: &Buffers,
    constant_params: &[(VarId, Location)],
    apis: &[&'static KernelCapabilities],
    may_flush: bool,
) {
    let mut constants = Constants::new(&mut module.exprs, constant_params, &module.functions[0].body);
    if !contains(&module.entry().body, &is_kernel) {
        return constants.warn_of_unused(&module.exprs, constant_params, &mut module.warnings);
    }
    let bundle = module.add_data(Data::Bytes(Vec::new()));
    let (exprs, entry) = (&mut module.exprs, &mut module.functions[0]);
    let context = exprs.var(entry.params[0]);
    let (slot, bundle_size) = (exprs.new_var("program", Scalar::Ptr), exprs.new_var("bundle_size", Type::IDX));
    let (slot_address, data) = (exprs.var(slot), exprs.intern(Op::DataAddress(bundle), Type::PTR, &[]));
    let (zero, count) = (exprs.idx(0), exprs.idx(1));
    let program = exprs.load(Scalar::Ptr, slot, zero);
    entry.prologue.push(Stmt::Allocate { buffer: slot, element: Scalar::Ptr, count, memory: Memory::Stack });
    entry.prologue.push(Stmt::store(slot, zero, exprs.null()));
    entry.finally.push(Stmt::call(Runtime::ReleaseKernels, [context, program]));
    // After the entry checks and before any work, so that a missing device leaves the outputs untouched.
    let starts_work = |stmt: &Stmt| {
        matches!(
            stmt,
            Stmt::Call { callee: Runtime::BufferTrack | Runtime::BufferScratch, .. }
                | Stmt::Note(_)
                | Stmt::Store { .. }
        )
    };
    let start = entry
        .body
        .iter()
        .position(|stmt| contains(std::slice::from_ref(stmt), &starts_work))
        .expect("there is a kernel");

    let descriptors = buffers.descriptors.iter().map(|(&buffer, &own)| (exprs.var(buffer), exprs.var(own))).collect();
    let checks_iterations = apis.iter().any(|api| api.checks_iterations);
    let mut offloader = Offloader {
        exprs,
        descriptors,
        context,
        program,
        constants: &mut constants,
        may_flush,
        checks_iterations,
        kernels: Vec::new(),
    };
    let mut work = entry.body.split_off(start);
    offloader.block(&mut work);
    let kernels = offloader.kernels;
    constants.warn_of_unused(exprs, constant_params, &mut module.warnings);

    let (constants, mut values) = (constants.values, exprs.null());
    let count = constants.len() as u32;
    if count > 0 {
        let var = exprs.new_var("constants", Scalar::Ptr);
        entry.body.push(Stmt::Pack { var, values: constants });
        values = exprs.var(var);
    }
    let args = [context, data, exprs.var(bundle_size), values, exprs.int(Scalar::U32, count.into()), slot_address];
    entry.body.push(Stmt::call(Runtime::InitializeKernels, args));
    entry.body.extend(work);
    let copy = |&capabilities| KernelSet { capabilities, exprs: exprs.clone(), kernels: kernels.clone() };
    module.offloaded = Some(Offloaded { sets: apis.iter().map(copy).collect(), bundle, bundle_size, constants: count });
}

struct Offloader<'a> {
    exprs: &'a mut Exprs,
    descriptors: Map<ExprId, ExprId>,
    context: ExprId,
    program: ExprId,
    constants: &'a mut Constants,
    may_flush: bool,
    checks_iterations: bool,
    kernels: Vec<Kernel>,
}

impl Offloader<'_> {
    fn block(&mut self, block: &mut Block) {
        for mut stmt in std::mem::take(block) {
            // Each copy of a loop's body has its own variable for what it allocates.
            if let Stmt::Call { callee: Runtime::BufferScratch, args, .. } = &stmt {
                self.descriptors.insert(args[1], args[3]);
            }
            if is_kernel(&stmt) {
                self.launch(stmt, block);
            } else {
                stmt.blocks_mut().into_iter().for_each(|inner| self.block(inner));
                block.push(stmt);
            }
        }
    }

    fn launch(&mut self, nest: Stmt, out: &mut Block) {
        let exprs = &mut *self.exprs;
        let Stmt::For(Loop { var: outermost, .. }) = nest else { unreachable!("a kernel is a loop") };
        let name = exprs[outermost].name.clone();
        let mut body = vec![nest];
        let threads = block_size(&body);
        let mut counters: [Option<(VarId, ExprId)>; 6] = [None; 6];
        replace_stmts(&mut body, &mut |stmt, out| match stmt {
            Stmt::For(Loop {
                var,
                end,
                kind: kind @ (LoopKind::GpuBlocks(axis) | LoopKind::GpuThreads(axis)),
                body,
                ..
            }) => {
                counters[usize::from(axis) + if kind == LoopKind::GpuBlocks(axis) { 0 } else { 3 }] = Some((var, end));
                out.extend(body);
            }
            _ => out.push(stmt),
        });

        let counter_vars = || counters.iter().flatten().map(|counter| counter.0);
        let bound = self.checks_iterations.then(|| iteration_bound(exprs, &body, counter_vars().collect())).flatten();
        let stays = counter_vars().chain(self.constants.variables()).collect();
        hoist_uniform_values(exprs, &mut body, stays, out);
        let touched = accesses(exprs, &body);
        let (mut renamed, mut arguments) = (Map::default(), Vec::new());
        let (mut buffers, has_barriers) = (Vec::new(), contains(&body, &|stmt| *stmt == Stmt::Barrier));
        for (&buffer, access) in &touched {
            let var = exprs.new_var_like(buffer);
            renamed.insert(exprs.var(buffer), exprs.var(var));
            arguments.push(self.descriptors[&exprs.var(buffer)]);
            let is_common = exprs[buffer].is_common && access.written && has_barriers;
            buffers.push(KernelBuffer { var, element: access.element, written: access.written, is_common });
        }
        let zero = exprs.new_var("zero", Scalar::I32);
        arguments.push(exprs.int(Scalar::I32, 0));
        let (mut scalars, mut constants) = (vec![zero], Map::default());
        for outer in free_vars(exprs, &body) {
            if touched.contains_key(&outer) || counters.iter().flatten().any(|counter| counter.0 == outer) {
                continue;
            }
            let value = exprs.var(outer);
            let (inner, passed) = pass_scalar(exprs, outer);
            let inner_value = exprs.var(inner);
            renamed.insert(value, exprs.cast(exprs.scalar(value), inner_value));
            arguments.push(passed);
            scalars.push(inner);
            let ty = exprs.scalar(passed);
            constants.extend(self.constants.place_of(exprs, outer, ty).map(|place| (inner, place)));
        }
        if let Some(bound) = bound {
            scalars.push(exprs.new_var("iterations", Scalar::I32));
            arguments.push(exprs.cast(Scalar::I32, bound));
        }
        let ids: [VarId; 6] = std::array::from_fn(|position| {
            let name = format!("{}.{}", ["block", "thread"][position / 3], position % 3);
            let last = counters[position].map_or(0, |(var, _)| exprs[var].range.ints().1.min(i32::MAX.into()));
            let id = exprs.new_var_in(name, Scalar::I32.into(), Range::Int(0, last));
            if let Some((var, _)) = counters[position] {
                let value = exprs.var(id);
                renamed.insert(exprs.var(var), exprs.cast(Scalar::Idx, value));
            }
            id
        });
        let mut code = Block::new();
        Rewriter::new(exprs, VarId::new(0), renamed).copy(&body, &mut code);

        let grid = [0, 1, 2].map(|axis| counters[axis].map_or(exprs.idx(1), |(_, end)| end));
        let (packed, index) =
            (exprs.new_var("arguments", Scalar::Ptr), exprs.int(Scalar::I32, self.kernels.len() as i128));
        out.push(Stmt::Pack { var: packed, values: arguments });
        out.push(Stmt::call(
            Runtime::Run,
            [self.context, self.program, index, grid[0], grid[1], grid[2], exprs.var(packed)],
        ));
        self.kernels.push(Kernel {
            name,
            location: exprs[outermost].location,
            buffers,
            scalars,
            zero,
            constants,
            block_ids: [ids[0], ids[1], ids[2]],
            thread_ids: [ids[3], ids[4], ids[5]],
            threads,
            may_flush: self.may_flush,
            has_iteration_bound: bound.is_some(),
            body: code,
        });
    }
}

/// A kernel's parameter for a host variable, and the value to pass for it: 32 bits wide if that is enough.
fn pass_scalar(exprs: &mut Exprs, outer: VarId) -> (VarId, ExprId) {
    let value = exprs.var(outer);
    let ty = match exprs.scalar(value) {
        Scalar::F16 => Scalar::F32,
        ty if !ty.is_float() && exprs.range(value).fits(Scalar::I32) => Scalar::I32,
        ty => ty,
    };
    (exprs.new_var_in(exprs[outer].name.clone(), ty.into(), exprs[outer].range), exprs.cast(ty, value))
}
