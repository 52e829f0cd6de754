//! Reassociates each address, so that its loop-invariant part can be hoisted.
//!
//! The simplifier's canonical order of terms takes no account of loops, so a sum may add the innermost counter first,
//! and then no partial sum is invariant. Here the terms go from the outermost loop's to the innermost's, with the
//! constant last. Placing then lifts the leading terms out of loops, and neighbouring accesses share all but the
//! constant. Simplifying would restore the canonical order, so no later pass may.
//!
//! ```text
//! for y: for x: in[x + row(y) - min + 1]        for y: for x: in[((row(y) - min) + x) + 1]
//! ```

use super::for_each_unit;
use crate::ir::{Block, ExprId, Exprs, Map, Module, Op, Stmt, Type, VarId};

pub fn order_sums(module: &mut Module) {
    for_each_unit(module, |exprs, blocks| {
        let mut orderer = Orderer { exprs, var_depths: Map::default(), depths: Map::default(), done: Map::default() };
        blocks.iter_mut().for_each(|block| orderer.block(block, 0));
    });
}

struct Orderer<'a> {
    exprs: &'a mut Exprs,
    /// How many loops enclose a variable's scope.
    var_depths: Map<VarId, u32>,
    /// The greatest of those among an expression's variables.
    depths: Map<ExprId, u32>,
    done: Map<ExprId, ExprId>,
}

impl Orderer<'_> {
    fn block(&mut self, block: &mut Block, depth: u32) {
        for stmt in block {
            stmt.exprs_mut().into_iter().for_each(|id| *id = self.expr(*id));
            if let Stmt::Store { index, .. } = stmt {
                *index = ordered(self.exprs, &self.depths, *index);
            }
            let depth = depth + u32::from(matches!(stmt, Stmt::For(_)));
            self.var_depths.extend(stmt.bound_var().map(|var| (var, depth)));
            stmt.blocks_mut().into_iter().for_each(|inner| self.block(inner, depth));
        }
    }

    fn expr(&mut self, root: ExprId) -> ExprId {
        let Orderer { exprs, var_depths, depths, done } = self;
        exprs.transform(
            root,
            done,
            |_, _| true,
            |exprs, id, args| {
                let (op, ty) = (exprs.op(id), exprs.ty(id));
                let depth = match op {
                    Op::Var(var) => var_depths.get(&var).copied(),
                    _ => args.iter().map(|arg| depths[arg]).max(),
                };
                let new = match (op, args) {
                    (Op::Load, &[buffer, index]) => {
                        let index = ordered(exprs, depths, index);
                        exprs.intern(op, ty, &[buffer, index])
                    }
                    _ => exprs.with_args(id, args),
                };
                depths.insert(new, depth.unwrap_or(0));
                new
            },
        )
    }
}

fn ordered(exprs: &mut Exprs, depths: &Map<ExprId, u32>, index: ExprId) -> ExprId {
    if exprs.ty(index) != Type::IDX {
        return index;
    }
    let mut sum = exprs.linear(index);
    // A sum cannot start with a subtraction, so terms of all outer loops count as one depth.
    let innermost = sum.terms.iter().map(|term| depths[&term.0]).max();
    sum.terms.sort_by_key(|&(atom, factor)| (Some(depths[&atom]) == innermost, factor < 0, depths[&atom]));
    exprs.sum_in_order(sum.terms.into_iter(), sum.constant)
}
