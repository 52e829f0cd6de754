//! When storage is freed, and which of it lives on the stack.

use crate::ir::{Block, Exprs, Map, Memory, Module, Scalar, Set, Stmt, VarId, free_vars, visit_mut};

const MAX_STACK_ALLOCATION: i64 = 32 << 10;
const MAX_FRAME: i64 = 128 << 10;

/// Needs allocations without `Free`. Leaves one for each that may be on the heap, after its last use.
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
    // The allocations that each pointer may lead to. An extern stage's descriptors lead to several.
    let mut owners: Map<VarId, Vec<VarId>> = Map::default();
    let mut last_uses: indexmap::IndexMap<VarId, usize> = indexmap::IndexMap::new();
    for (position, stmt) in block.iter().enumerate() {
        if let Stmt::Allocate { buffer, memory, .. } = *stmt
            && memory.may_be_heap()
        {
            owners.insert(buffer, vec![buffer]);
            last_uses.insert(buffer, position);
        } else if !owners.is_empty() {
            let vars = free_vars(exprs, std::slice::from_ref(stmt));
            let used: Vec<VarId> = vars.iter().filter_map(|var| owners.get(var)).flatten().copied().collect();
            last_uses.extend(used.iter().map(|&owner| (owner, position)));
            let alias = stmt.bound_var().filter(|&alias| exprs[alias].ty == Scalar::Ptr.into());
            owners.extend(alias.map(|alias| (alias, used)));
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

/// Leaves no `Memory::Any`: what is small and of constant size goes on the stack, while the function's
/// frame has room, and the rest on the heap.
pub fn promote_to_stack(module: &mut Module) {
    for function in &mut module.functions {
        promote(&module.exprs, &mut function.body, MAX_FRAME);
    }
}

/// Returns the room that is left.
fn promote(exprs: &Exprs, block: &mut Block, mut room: i64) -> i64 {
    let mut promoted = Set::default();
    for stmt in block.iter_mut() {
        if let Stmt::Allocate { buffer, element, count, memory: memory @ Memory::Any } = stmt {
            *memory = Memory::Heap;
            let bytes = exprs.as_idx(*count).map(|count| count.saturating_mul(element.bytes().into()));
            if let Some(bytes) = bytes.filter(|bytes| (1..=room.min(MAX_STACK_ALLOCATION)).contains(bytes)) {
                room -= bytes;
                *memory = Memory::Stack;
                promoted.insert(*buffer);
            }
        }
        let left = stmt.blocks_mut().into_iter().fold(room, |room, inner| promote(exprs, inner, room));
        // Only one specialization runs, so each may have all the room.
        if !stmt.is_early_exit() {
            room = left;
        }
    }
    block.retain(|stmt| !matches!(stmt, Stmt::Free { buffer } if promoted.contains(buffer)));
    room
}
