//! Removes bindings that nothing uses, and blocks left with nothing to do.

use super::for_each_unit;
use crate::ir::{Block, ExprId, Exprs, Module, Set, Stmt, VarId};

pub fn remove_dead_bindings(module: &mut Module) {
    for_each_unit(module, |exprs, blocks| {
        let mut used = Set::default();
        blocks.iter_mut().rev().for_each(|block| sweep(exprs, block, &mut used));
    });
}

fn sweep(exprs: &Exprs, block: &mut Block, used: &mut Set<VarId>) {
    for mut stmt in std::mem::take(block).into_iter().rev() {
        stmt.blocks_mut().into_iter().for_each(|inner| sweep(exprs, inner, used));
        let is_live = match &stmt {
            Stmt::Let { var, .. } | Stmt::Pack { var, .. } | Stmt::Allocate { buffer: var, .. } => used.contains(var),
            Stmt::For(_) | Stmt::If { .. } => stmt.blocks().iter().any(|inner| !inner.is_empty()),
            _ => true,
        };
        if is_live {
            let roots: Vec<ExprId> = stmt.exprs().into_iter().copied().collect();
            used.extend(exprs.vars_in(&roots));
            if let Stmt::Store { buffer, .. } = stmt {
                used.insert(buffer);
            }
            block.push(stmt);
        }
    }
    block.reverse();
}
