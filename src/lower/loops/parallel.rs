//! Moves the body of each parallel loop into a function that the runtime's threads call.
//!
//! This is closure conversion. The body's free variables are packed in an array on the caller's stack, which lasts
//! because the call returns only when all iterations have ended. The new function, a task, unpacks them into variables
//! of its own. It may have parallel loops too, and is outlined in its turn.
//!
//! ```text
//! parallel y in 0..n: out[y] = k        let closure = [out, k]
//!                                       tin_parallel_for(context, task1, 0, n, closure)
//!                                       fn task1(context, y, closure): closure.0[y] = closure.1
//! ```

use indexmap::IndexSet;
use tintype_runtime::abi::TIN_OK;

use crate::ir::{
    Block, Exprs, Function, FunctionId, Loop, LoopKind, Map, Module, Op, Rewriter, Runtime, Scalar, Stmt, Type, VarId,
    free_vars, visit,
};
use crate::lower::gpu::declare_descriptor;

pub fn outline_parallel_loops(module: &mut Module) {
    // Tasks join the list as they are made, and may have parallel loops of their own.
    let mut index = 0;
    while index < module.functions.len() {
        let mut body = std::mem::take(&mut module.functions[index].body);
        outline_block(module, module.functions[index].params[0], &mut body);
        module.functions[index].body = body;
        index += 1;
    }
}

fn outline_block(module: &mut Module, context: VarId, block: &mut Block) {
    for mut stmt in std::mem::take(block) {
        if let Stmt::For(each @ Loop { kind: LoopKind::Parallel, .. }) = stmt {
            outline_with(module, context, &each, &scratch_descriptors(&module.exprs, &each.body), None, block);
        } else {
            stmt.blocks_mut().into_iter().for_each(|inner| outline_block(module, context, inner));
            block.push(stmt);
        }
    }
}

/// Those of the device memory that `body` allocates.
fn scratch_descriptors(exprs: &Exprs, body: &[Stmt]) -> IndexSet<VarId> {
    let mut descriptors = IndexSet::new();
    visit(body, &mut |stmt| {
        if let Stmt::Call { callee: Runtime::BufferScratch, args, .. } = stmt {
            descriptors.extend(exprs.as_var(args[3]));
        }
    });
    descriptors
}

/// The status of the call goes to `result`.
pub(super) fn outline(module: &mut Module, context: VarId, each: &Loop, result: Option<VarId>, out: &mut Block) {
    outline_with(module, context, each, &IndexSet::new(), result, out);
}

/// Each iteration has its own copy of `descriptors`.
fn outline_with(
    module: &mut Module,
    context: VarId,
    each: &Loop,
    descriptors: &IndexSet<VarId>,
    result: Option<VarId>,
    out: &mut Block,
) {
    let exprs = &mut module.exprs;
    let mut captured = free_vars(exprs, &each.body);
    captured.retain(|&var| var != each.var && var != context && !descriptors.contains(&var));

    let params = [exprs.new_var_like(context), exprs.new_var_like(each.var), exprs.new_var("closure", Scalar::Ptr)];
    let mut renamed =
        Map::from_iter([(exprs.var(context), exprs.var(params[0])), (exprs.var(each.var), exprs.var(params[1]))]);
    let (mut prologue, mut finally) = (Block::new(), Block::new());
    for &outer in descriptors {
        let (own, context) = (exprs.new_var_like(outer), exprs.var(params[0]));
        declare_descriptor(exprs, context, own, &mut prologue, &mut finally);
        renamed.insert(exprs.var(outer), exprs.var(own));
    }
    for (slot, &outer) in captured.iter().enumerate() {
        let (var, closure) = (exprs.new_var_like(outer), exprs.var(params[2]));
        prologue.push(Stmt::Let { var, value: exprs.build(Op::Unpack(slot as u32), exprs[var].ty, &[closure]) });
        renamed.insert(exprs.var(outer), exprs.var(var));
    }
    let mut body = Block::new();
    Rewriter::new(exprs, VarId::new(0), renamed).copy(&each.body, &mut body);
    body.push(Stmt::Return(exprs.int(Scalar::I32, TIN_OK.into())));

    let task = exprs.intern(Op::FunctionAddress(FunctionId::new(module.functions.len())), Type::PTR, &[]);
    let closure = exprs.new_var("closure", Scalar::Ptr);
    out.push(Stmt::Pack { var: closure, values: captured.into_iter().map(|var| exprs.var(var)).collect() });
    let args = vec![exprs.var(context), task, each.begin, each.end, exprs.var(closure)];
    out.push(Stmt::Call { result, callee: Runtime::ParallelFor, args });
    let description = exprs[each.var].name.clone();
    module.functions.push(Function { description, params: params.into(), prologue, body, finally });
}
