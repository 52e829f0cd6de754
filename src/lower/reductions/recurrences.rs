//! Keeps in a variable what an innermost loop stores and then loads again.
//!
//! Each step of a scan reads what the step before wrote, and the trip through memory takes several times as long as
//! its arithmetic. For each load, the stores before it are searched backwards, on into the previous iteration, past
//! those that are a constant distance away. If the first of the others has the load's own index, its value is kept.
//! The stores stay.
//!
//! Needs outlined functions, whose indices are still canonical sums.
//!
//! ```text
//! for x in 1..n                     last = s[0]
//!   s[x] = s[x - 1] + in[x]         for x in 1..n: last = last + in[x]; s[x] = last
//! ```

use indexmap::IndexMap;

use super::Temporary;
use crate::ir::{
    Block, ExprId, Exprs, Linear, Loop, Map, Memory, Module, Op, Set, Stmt, StoreMode, VarId, push_guarded,
    replace_stmts,
};

/// A load is compared with each store to its buffer.
const MAX_STORES: usize = 64;

pub fn carry_stored_values(module: &mut Module) {
    for function in &mut module.functions {
        let (exprs, mut variables) = (&mut module.exprs, Set::default());
        replace_stmts(&mut function.body, &mut |stmt, out| match stmt {
            Stmt::For(each) if each.body.iter().all(is_simple) => rewrite(exprs, each, &variables, out),
            Stmt::Allocate { buffer, memory: Memory::Variable, .. } => {
                variables.insert(buffer);
                out.push(stmt);
            }
            _ => out.push(stmt),
        });
    }
}

fn is_simple(stmt: &Stmt) -> bool {
    matches!(
        stmt,
        Stmt::Store { mode: StoreMode::Assign, .. }
            | Stmt::Prefetch(_)
            | Stmt::Note(_)
            | Stmt::Allocate { memory: Memory::Variable, .. }
    )
}

#[derive(Clone, Copy)]
struct Store {
    /// In the loop's body.
    position: usize,
    index: ExprId,
    value: ExprId,
}

fn rewrite(exprs: &mut Exprs, mut each: Loop, variables: &Set<VarId>, out: &mut Block) {
    let mut stores: Map<VarId, Vec<Store>> = Map::default();
    for (position, stmt) in each.body.iter().enumerate() {
        if let Stmt::Store { buffer, index, value, .. } = *stmt
            && !variables.contains(&buffer)
        {
            stores.entry(buffer).or_default().push(Store { position, index, value });
        }
    }
    stores.retain(|_, all| all.len() <= MAX_STORES && !all.iter().any(|store| exprs.reads_memory(store.index)));
    let Some(&oldest) = stores.keys().min() else { return out.push(Stmt::For(each)) };

    let (mut before, mut kept) = (Block::new(), IndexMap::<usize, Temporary>::new());
    let Loop { var, begin, .. } = each;
    for (position, stmt) in each.body.iter_mut().enumerate() {
        let Stmt::Store { value, .. } = stmt else { continue };
        if !stores.keys().any(|&buffer| exprs.uses(*value, buffer)) {
            continue;
        }
        let step = |exprs: &mut Exprs, id: ExprId, args: &[ExprId]| {
            let is_plain = exprs.op(id) == Op::Load && !exprs.reads_memory(exprs[id].args[1]);
            let stores = args.first().and_then(|&buffer| stores.get(&exprs.as_var(buffer)?)).filter(|_| is_plain);
            let Some(source) = stores.and_then(|stores| source_of(exprs, var, id, position, stores)) else {
                return exprs.rebuild(id, args);
            };
            let ty = exprs.ty(id);
            let last = *kept
                .entry(source)
                .or_insert_with(|| Temporary::allocate(exprs, "last", ty, Memory::Variable, &mut before));
            if source >= position {
                let first = exprs.substitute(id, &[(var, begin)]);
                before.push(last.set(exprs, first));
            }
            last.value
        };
        let enter = |exprs: &Exprs, id| exprs.reads_memory(id) && exprs.may_use(id, oldest);
        *value = exprs.transform(*value, &mut Map::default(), enter, step);
    }
    if kept.is_empty() {
        return out.push(Stmt::For(each));
    }
    for (position, mut stmt) in std::mem::take(&mut each.body).into_iter().enumerate() {
        if let (Some(last), Stmt::Store { value, .. }) = (kept.get(&position), &mut stmt) {
            each.body.push(last.set(exprs, std::mem::replace(value, last.value)));
        }
        each.body.push(stmt);
    }
    let runs = exprs.lt(each.begin, each.end);
    before.push(Stmt::For(each));
    push_guarded(exprs, out, runs, before);
}

/// The position of the store whose latest value `load` reads, from the statement at `position`.
fn source_of(exprs: &mut Exprs, var: VarId, load: ExprId, position: usize, stores: &[Store]) -> Option<usize> {
    let (ty, index, counter) = (exprs.ty(load), exprs[load].args[1], exprs.var(var));
    // What the load reads in the next iteration is compared with what this one stores.
    let next = exprs.add(counter, 1);
    let next_index = exprs.substitute(index, &[(var, next)]);
    let earlier = stores.iter().rev().filter(|store| store.position < position).map(|store| (store, index));
    for (store, index) in earlier.chain(stores.iter().rev().map(|store| (store, next_index))) {
        let (Linear { terms, constant }, stored) = (exprs.difference(index, store.index), exprs.ty(store.value));
        let is_apart = constant >= stored.lanes.into() || constant <= -i64::from(ty.lanes);
        if !terms.is_empty() || !is_apart {
            // By then an earlier statement has replaced its value from the previous iteration.
            let is_latest = store.position >= position || store.index == exprs[load].args[1];
            return (index == store.index && stored == ty && is_latest).then_some(store.position);
        }
    }
    None
}
