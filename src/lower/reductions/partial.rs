//! Gives a reduction that is vectorized along its own loop a vector of partial results.
//!
//! Vectorizing leaves a store that combines all the lanes into one element, which takes a chain of shuffles in each
//! step. The schedule has shown that the order does not matter. So around the outermost loop that leaves the index
//! alone and only combines into the buffer, each lane accumulates by itself, and the lanes meet once, afterwards. Since
//! it does not matter which lane a term goes to either, neighbouring narrow products are summed as they are made.
//!
//! Needs vectorized code. Leaves no `Combine`, and only scalar atomic stores.
//!
//! ```text
//! for r: sum[0] add= in[8 r; 8]        partial = x8(0); for r: partial = in[8 r; 8] + partial
//!                                      sum[0] = (partial[0..4] + partial[4..8]).. + sum[0]
//! ```

use indexmap::IndexMap;

use super::{Temporary, narrow_factors};
use crate::ir::{
    Block, Capabilities, ExprId, Exprs, Loop, LoopKind, Map, Memory, Module, Op, Scalar, Set, Stmt, StoreMode, Type,
    VarId, contains, roots_in, visit, visit_mut,
};
use crate::lower::loops::{Store, across_lanes};

pub fn keep_partial_results(module: &mut Module, capabilities: &Capabilities) {
    rewrite(&mut module.exprs, capabilities, &mut module.functions[0].body);
}

fn operator(mode: StoreMode) -> Option<Op> {
    if let StoreMode::Combine(op) | StoreMode::Atomic(op) = mode { Some(op) } else { None }
}

/// The store and its operator, if it combines the lanes of a vector into one element.
fn as_fold(exprs: &Exprs, stmt: &Stmt) -> Option<(Store, Op)> {
    let &Stmt::Store { buffer, index, value, mode } = stmt else { return None };
    Some((Store { buffer, index, value, mode }, operator(mode).filter(|_| exprs.ty(value).is_vector())?))
}

fn identities(exprs: &mut Exprs, op: Op, ty: Type) -> ExprId {
    let identity = exprs.identity(op, ty.scalar);
    exprs.broadcast(identity, ty.lanes)
}

fn rewrite(exprs: &mut Exprs, capabilities: &Capabilities, block: &mut Block) {
    for mut stmt in std::mem::take(block) {
        let mut after = Block::new();
        if let Stmt::For(each @ Loop { kind: LoopKind::Serial, .. }) = &mut stmt
            && contains(&each.body, &|stmt| as_fold(exprs, stmt).is_some())
        {
            accumulate(exprs, capabilities, each, block, &mut after);
        }
        stmt.blocks_mut().into_iter().for_each(|inner| rewrite(exprs, capabilities, inner));
        if let Some((mut store, op)) = as_fold(exprs, &stmt) {
            if matches!(op, Op::Min | Op::Max) && exprs.scalar(store.value).is_float() {
                // A NaN as the second operand would hide the other lane.
                let extreme = identities(exprs, op, exprs.ty(store.value));
                store.value = exprs.binary(op, store.value, extreme);
            }
            stmt = Store { value: across_lanes(exprs, op, store.value), ..store }.stmt();
        }
        if let Stmt::Store { buffer, index, value, mode } = stmt {
            stmt = Store { buffer, index, value, mode }.spelled_out(exprs).stmt();
        }
        block.push(stmt);
        block.extend(after);
    }
}

/// Redirects to partial results the stores whose lanes can wait for the end of the loop.
fn accumulate(exprs: &mut Exprs, capabilities: &Capabilities, each: &mut Loop, before: &mut Block, after: &mut Block) {
    let (mut inside, mut modes) = (Set::from_iter([each.var]), Map::<VarId, Option<StoreMode>>::default());
    let mut has_threads = false;
    visit(&each.body, &mut |stmt| {
        inside.extend(stmt.bound_var());
        match *stmt {
            Stmt::Store { buffer, mode, .. } => {
                modes.entry(buffer).and_modify(|all| *all = all.filter(|&all| all == mode)).or_insert(Some(mode));
            }
            Stmt::For(Loop { kind, .. }) => has_threads |= kind.is_concurrent(),
            _ => {}
        }
    });
    if has_threads {
        return;
    }
    let read: Set<VarId> = exprs.vars_in(&roots_in(&each.body)).into_iter().collect();

    let mut partials: IndexMap<(VarId, ExprId, Type), (Store, Op)> = IndexMap::new();
    visit_mut(&mut each.body, &mut |stmt| {
        let Some((store @ Store { buffer, index, value, .. }, op)) = as_fold(exprs, stmt) else { return };
        let moves = exprs.reads_memory(index) || exprs.vars_in(&[index]).iter().any(|var| inside.contains(var));
        if moves || inside.contains(&buffer) || read.contains(&buffer) || modes[&buffer].is_none() {
            return;
        }
        let value = in_pairs(exprs, capabilities, op, value).unwrap_or(value);
        let ty = exprs.ty(value);
        let partial = partials.entry((buffer, index, ty)).or_insert_with(|| {
            let (partial, start) =
                (Temporary::allocate(exprs, "partial", ty, Memory::Register, before), identities(exprs, op, ty));
            before.push(partial.set(exprs, start));
            (Store { value: partial.value, ..store }, op)
        });
        let so_far = partial.0.value;
        let buffer = exprs.as_var(exprs[so_far].args[0]).expect("it is a load of a temporary");
        let next = exprs.binary(op, value, so_far);
        *stmt = Temporary { buffer, value: so_far }.set(exprs, next);
    });

    for (store, op) in partials.into_values() {
        let (total, scalar) = (across_lanes(exprs, op, store.value), exprs.scalar(store.value));
        // If no step ran, the element may not exist.
        let [found, idle] = [total, exprs.identity(op, scalar)].map(|value| {
            if scalar.is_float() { exprs.bitcast(Scalar::integer(false, scalar.bits()), value) } else { value }
        });
        let store = Store { value: total, ..store }.spelled_out(exprs).stmt();
        after.push(Stmt::when(exprs.ne(found, idle), vec![store]));
    }
}

/// A vector with the same sum as the products `value`, in half as many lanes.
fn in_pairs(exprs: &mut Exprs, capabilities: &Capabilities, op: Op, value: ExprId) -> Option<ExprId> {
    let (factors, ty) = (narrow_factors(exprs, value)?, exprs.ty(value));
    let pairs = Scalar::I32.lanes(ty.lanes / 2);
    if op != Op::Add || !capabilities.has_in_pieces(Op::MulPairs, pairs) {
        return None;
    }
    let [a, b] = factors.map(|factor| {
        let words = exprs.cast(Scalar::I16, factor);
        exprs.build(Op::Bitcast, pairs, &[words])
    });
    let sums = exprs.binary(Op::MulPairs, a, b);
    Some(exprs.cast(ty.scalar, sums))
}
