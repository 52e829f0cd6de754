//! Lets a loop nest take for granted what is almost always true of a call, and keeps a plain copy for the other calls.
//!
//! A boundary condition applies to every dimension, so a read of an image clamps its channel too. That hides that the
//! channels are neighbours in memory, though it changes nothing unless the image lacks some. The nest makes such a
//! coordinate a select on a condition that is fixed for the call. Here the condition is tested once, around the loops.
//! The copy for the rare case is scalar and rolled, so that it adds little code.
//!
//! ```text
//! for x, vectorized: .. in[3 x + (has_all ? c : clamp(c))]       if has_all: for x, vectorized: .. in[3 x + c]
//!                                                                else: for x: .. in[3 x + clamp(c)]
//! ```

use std::slice;

use indexmap::IndexSet;

use crate::ir::{
    Block, ExprId, Exprs, Loop, LoopKind, Map, Module, Partitioning, Rewriter, Stmt, VarId, contains, roots_in,
    visit_mut,
};

pub fn assume(module: &mut Module, assumptions: &Map<ExprId, ExprId>) {
    if !assumptions.is_empty() {
        assume_in(&mut module.exprs, &mut module.functions[0].body, assumptions);
    }
}

fn assume_in(exprs: &mut Exprs, block: &mut Block, assumptions: &Map<ExprId, ExprId>) {
    for stmt in block {
        let (nest, is_kernel) =
            (slice::from_ref(stmt), |stmt: &Stmt| matches!(stmt, Stmt::For(each) if each.kind.is_gpu()));
        if !matches!(stmt, Stmt::For(_)) || contains(nest, &is_kernel) {
            stmt.blocks_mut().into_iter().for_each(|inner| assume_in(exprs, inner, assumptions));
            continue;
        }
        let mut made = exprs.reachable(&roots_in(nest));
        made.retain(|id| assumptions.contains_key(id));
        if made.is_empty() {
            continue;
        }
        let (mut then, mut otherwise) = (Block::new(), nest.to_vec());
        let known = Map::from_iter(made.iter().map(|&test| (test, exprs.bool(true))));
        Rewriter::new(exprs, VarId::new(0), known).copy(nest, &mut then);
        visit_mut(&mut otherwise, &mut |stmt| {
            if let Stmt::For(Loop { kind, partitioning, .. }) = stmt {
                *partitioning = Partitioning::Never;
                *kind = if *kind == LoopKind::Parallel { *kind } else { LoopKind::Serial };
            }
        });
        *stmt = Stmt::If {
            condition: exprs.all(made.iter().map(|test| assumptions[test]).collect::<IndexSet<_>>()),
            then,
            otherwise,
        };
    }
}
