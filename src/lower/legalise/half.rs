//! Holds each `f16` as its 16 bits. Arithmetic goes through `f32`, which has enough bits that rounding
//! twice gives the same result as rounding once.

use super::transform_block;
use crate::ir::math::{fused_multiply_add_of_halves, half_from_f32, half_from_f64, half_to_f32};
use crate::ir::{Args, Block, ExprId, Exprs, Function, Map, Op, Scalar, Stmt, VarId, visit_mut};

/// Remembers the variables that it has given a new type, from one block of a function to the next.
#[derive(Default)]
pub struct Halves {
    done: Map<ExprId, ExprId>,
}

impl Halves {
    pub fn lower_params(&mut self, exprs: &mut Exprs, function: &mut Function) {
        function.params.iter_mut().for_each(|var| self.retype(exprs, var));
    }

    pub fn lower(&mut self, exprs: &mut Exprs, block: &mut Block) {
        visit_mut(block, &mut |stmt| {
            if let Stmt::Let { var, .. } = stmt {
                self.retype(exprs, var);
            }
        });
        transform_block(exprs, block, &mut self.done, lower_node);
    }

    fn retype(&mut self, exprs: &mut Exprs, var: &mut VarId) {
        if exprs[*var].ty.scalar == Scalar::F16 {
            let old = exprs.var(*var);
            *var = exprs.new_var(exprs[*var].name.clone(), exprs[*var].ty.with_scalar(Scalar::U16));
            self.done.insert(old, exprs.var(*var));
        }
    }
}

fn lower_node(exprs: &mut Exprs, id: ExprId, args: &[ExprId]) -> ExprId {
    let (op, ty) = (exprs.op(id), exprs.ty(id));
    let gives_half = ty.scalar == Scalar::F16;
    let takes_half = exprs[id].args.first().is_some_and(|&arg| exprs.scalar(arg) == Scalar::F16);
    if !gives_half && !takes_half {
        return exprs.rebuild(id, args);
    }
    let bits = if gives_half { ty.with_scalar(Scalar::U16) } else { ty };
    match op {
        _ if !op.is_lanewise() => exprs.build(op, bits, args),
        Op::Select | Op::Bitcast => exprs.build(op, bits, args),
        Op::Neg => exprs.xor(args[0], 0x8000),
        Op::Abs => exprs.and(args[0], 0x7fff),
        Op::Cast if exprs.scalar(args[0]) == Scalar::F64 => half_from_f64(exprs, args[0]),
        // An integer that `f32` must round is far beyond the largest `f16`.
        Op::Cast if gives_half => {
            let single = exprs.cast(Scalar::F32, args[0]);
            half_from_f32(exprs, single)
        }
        _ => {
            let singles: Args = args.iter().map(|&arg| half_to_f32(exprs, arg)).collect();
            let result = match op {
                Op::Fma => fused_multiply_add_of_halves(exprs, &singles),
                _ => exprs.build(op, if gives_half { ty.with_scalar(Scalar::F32) } else { ty }, &singles),
            };
            if gives_half { half_from_f32(exprs, result) } else { result }
        }
    }
}
