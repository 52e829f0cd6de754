//! Lets a tuner interrupt a schedule that takes too long.
//!
//! The outer loops call a function that fails once a flag is set, and the usual handling of failures then frees the
//! memory and ends the other tasks. A call spills the vector registers, so the two innermost levels get none, unless the
//! nest has no more. Kernels run to their end.
//!
//! ```text
//! for y                    for y
//!   for x: ..                tin_jit_poll(context, flag)
//!                            for x: ..
//! ```

use crate::ir::{Block, ExprId, Function, Module, Op, Runtime, Scalar, Stmt, Type};

/// Loops that lie deeper may be inside a register tile.
const POLLED_LEVELS: usize = 3;

/// The flag is one more of the entry's packed arguments.
pub fn insert_polls(module: &mut Module) {
    let (exprs, slot) = (&mut module.exprs, module.parameters.len() + module.externs.len());
    let Function { params, prologue, body, .. } = &mut module.functions[0];
    let (flag, packed) = (exprs.new_var("flag", Scalar::Ptr), exprs.var(params[1]));
    prologue.push(Stmt::Let { var: flag, value: exprs.build(Op::Unpack(slot as u32), Type::PTR, &[packed]) });
    poll_in(body, 0, [exprs.var(params[0]), exprs.var(flag)]);
}

/// Gives how deep the block's own loops go.
fn poll_in(block: &mut Block, depth: usize, args: [ExprId; 2]) -> usize {
    let height = |stmt: &mut Stmt| match stmt {
        Stmt::For(each) => {
            let inside = poll_in(&mut each.body, depth + 1, args);
            if depth < POLLED_LEVELS && inside > depth.min(1) {
                each.body.insert(0, Stmt::call(Runtime::Poll, args));
            }
            inside + 1
        }
        _ => stmt.blocks_mut().into_iter().map(|inner| poll_in(inner, depth, args)).max().unwrap_or(0),
    };
    block.iter_mut().map(height).max().unwrap_or(0)
}
