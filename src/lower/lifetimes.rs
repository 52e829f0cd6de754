//! When storage is freed, and which of it lives on the stack.

use crate::ir::{Block, Exprs, Map, Memory, Module, Scalar, Set, Stmt, VarId, free_vars, replace_stmts, visit_mut};

const MAX_STACK_ALLOCATION: i64 = 32 << 10;
const MAX_FRAME: i64 = 128 << 10;

/// Needs heap allocations without `Free`. Leaves one for each, after its last use.
///
/// ```text
/// allocate a; a = ..; allocate b; b = a; out = b      allocate a; a = ..; allocate b; b = a; free a; out = b; free b
/// ```
pub fn free_after_last_use(module: &mut Module) {
    let body = &mut module.functions[0].body;
    insert_frees(&module.exprs, body);
    visit_mut(body, &mut |stmt| stmt.blocks_mut().into_iter().for_each(|block| insert_frees(&module.exprs, block)));
}

fn insert_frees(exprs: &Exprs, block: &mut Block) {
    // The allocation that each pointer may refer to.
    let mut owners: Map<VarId, VarId> = Map::default();
    let mut last_uses: indexmap::IndexMap<VarId, usize> = indexmap::IndexMap::new();
    for (position, stmt) in block.iter().enumerate() {
        if let Stmt::Allocate { buffer, memory: Memory::Heap, .. } = *stmt {
            owners.insert(buffer, buffer);
            last_uses.insert(buffer, position);
        } else if !owners.is_empty() {
            for var in free_vars(exprs, std::slice::from_ref(stmt)) {
                let Some(&owner) = owners.get(&var) else { continue };
                last_uses.insert(owner, position);
                owners.extend(
                    stmt.bound_var().filter(|&alias| exprs[alias].ty == Scalar::Ptr.into()).map(|alias| (alias, owner)),
                );
            }
        }
    }
    last_uses.sort_by(|_, a, _, b| a.cmp(b));
    let mut frees = last_uses.into_iter().peekable();
    for (position, stmt) in std::mem::take(block).into_iter().enumerate() {
        block.push(stmt);
        block.extend(
            std::iter::from_fn(|| frees.next_if(|free| free.1 == position)).map(|(buffer, _)| Stmt::Free { buffer }),
        );
    }
}

/// Moves small heap allocations of constant size to the stack, while the function's frame has room.
pub fn promote_to_stack(module: &mut Module) {
    for function in &mut module.functions {
        let (mut room, mut promoted) = (MAX_FRAME, Set::default());
        replace_stmts(&mut function.body, &mut |mut stmt, out| {
            match &mut stmt {
                Stmt::Allocate { buffer, element, count, memory: memory @ Memory::Heap } => {
                    let bytes = module.exprs.as_idx(*count).map(|count| count.saturating_mul(element.bytes().into()));
                    if let Some(bytes) = bytes.filter(|bytes| (1..=room.min(MAX_STACK_ALLOCATION)).contains(bytes)) {
                        room -= bytes;
                        *memory = Memory::Stack;
                        promoted.insert(*buffer);
                    }
                }
                Stmt::Free { buffer } if promoted.contains(buffer) => return,
                _ => {}
            }
            out.push(stmt);
        });
    }
}
