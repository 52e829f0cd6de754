//! Orders the work of neighbouring stores so that what they share need not wait in registers.
//!
//! Values are computed in the order of the statements. When vectors are several registers wide, the first channel of
//! every piece then comes before the second channel of any, and all that the channels share is live at once. Here each
//! piece's value goes right after the one with which it shares most, if the statements' own order would run out of
//! registers and this one needs fewer.
//!
//! Needs legal code, just before placing. The new bindings only make that pass compute their values early, and are dead.
//!
//! ```text
//! red[0] = f(a); red[1] = f(b)              let _ = f(a); let _ = g(a); let _ = f(b); let _ = g(b)
//! green[0] = g(a); green[1] = g(b)          red[0] = f(a); ..
//! ```

use indexmap::IndexSet;

use crate::ir::{Block, Capabilities, ExprId, Exprs, Map, Module, Op, Set, Stmt, Type, VarId, variable_types};

/// Constants and other invariants take about this many registers.
const RESERVED: usize = 3;

pub fn relieve_pressure(module: &mut Module, capabilities: &Capabilities) {
    for function in &mut module.functions {
        let variables = variable_types(&module.exprs, &function.body);
        relieve_in(&mut module.exprs, &mut function.body, &variables, capabilities.vector_registers() - RESERVED);
    }
}

fn relieve_in(exprs: &mut Exprs, block: &mut Block, variables: &Map<VarId, Type>, registers: usize) {
    block.iter_mut().flat_map(Stmt::blocks_mut).for_each(|inner| relieve_in(exprs, inner, variables, registers));
    let vector = |exprs: &Exprs, stmt: &Stmt| match *stmt {
        Stmt::Store { buffer, value, .. } if exprs.ty(value).is_vector() => Some((buffer, value)),
        _ => None,
    };
    let mut start = 0;
    while start < block.len() {
        let stores: Vec<(VarId, ExprId)> = block[start..].iter().map_while(|stmt| vector(exprs, stmt)).collect();
        let order = better_order(exprs, &stores, variables, registers).unwrap_or_default();
        let count = order.len();
        let bindings = order.into_iter().map(|value| Stmt::Let { var: exprs.new_var("", exprs.ty(value)), value });
        block.splice(start..start, bindings.collect::<Block>());
        start += count + stores.len() + 1;
    }
}

fn is_data(exprs: &Exprs, id: ExprId) -> bool {
    exprs.ty(id).is_vector() && exprs.reads_memory(id)
}

fn better_order(
    exprs: &Exprs,
    stores: &[(VarId, ExprId)],
    variables: &Map<VarId, Type>,
    registers: usize,
) -> Option<Vec<ExprId>> {
    (stores.len() > 1).then_some(())?;
    let values: Vec<ExprId> = stores.iter().map(|store| store.1).collect();
    // A variable has its register all along, and its new value takes that over.
    let assigned: Set<ExprId> =
        stores.iter().filter(|store| variables.contains_key(&store.0)).map(|store| store.1).collect();
    let peak = |early: &[ExprId]| assigned.len() + peak_of(exprs, early, &values, &assigned);
    let before = Some(peak(&[])).filter(|&peak| peak > registers)?;

    let (mut written, mut seen) = (Set::default(), Set::default());
    for &(buffer, value) in stores {
        let reads = exprs.postorder(&[value], |id| exprs.reads_memory(id) && seen.insert(id));
        let is_stale = |&id: &ExprId| exprs.as_var(exprs[id].args[0]).is_some_and(|read| written.contains(&read));
        (!reads.iter().any(is_stale)).then_some(())?;
        written.insert(buffer);
    }
    Some(by_affinity(exprs, &pieces_of(exprs, &values))).filter(|order| peak(order) < before)
}

/// The values, or where those are packed from wider ones, these.
fn pieces_of(exprs: &Exprs, values: &[ExprId]) -> Vec<ExprId> {
    let is_assembly = |id: ExprId| matches!(exprs.op(id), Op::Pack | Op::Shuffle(_) | Op::Cast | Op::Bitcast);
    let mut pieces = IndexSet::new();
    for value in values {
        let mut packs = exprs.postorder(&[*value], is_assembly);
        packs.retain(|&id| exprs.op(id) == Op::Pack);
        let is_packed = |id: ExprId| exprs.postorder(&[id], is_assembly).iter().any(|&id| exprs.op(id) == Op::Pack);
        pieces.extend(packs.iter().flat_map(|&pack| exprs.args(pack)).filter(|&piece| !is_packed(piece)));
        pieces.extend(packs.is_empty().then_some(*value));
    }
    pieces.into_iter().collect()
}

/// Each piece follows the earlier one that computes most of what it uses.
fn by_affinity(exprs: &Exprs, pieces: &[ExprId]) -> Vec<ExprId> {
    let (mut makers, mut leaders): (Map<ExprId, usize>, Vec<usize>) = Default::default();
    for (number, &piece) in pieces.iter().enumerate() {
        let own = exprs.postorder(&[piece], |id| exprs.reads_memory(id) && !makers.contains_key(&id));
        let operands = own.iter().flat_map(|&id| &exprs[id].args).filter(|&&arg| is_data(exprs, arg));
        let mut others: Vec<usize> = operands.filter_map(|arg| Some(leaders[*makers.get(arg)?])).collect();
        others.sort_unstable();
        leaders.push(others.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).map_or(number, |run| run[0]));
        makers.extend(own.into_iter().map(|id| (id, number)));
    }
    let mut order: Vec<(usize, ExprId)> = leaders.into_iter().zip(pieces.iter().copied()).collect();
    order.sort_by_key(|each| each.0);
    order.into_iter().map(|each| each.1).collect()
}

/// How many vectors other than `assigned` are live at once, if `early` are computed before `stored`.
fn peak_of(exprs: &Exprs, early: &[ExprId], stored: &[ExprId], assigned: &Set<ExprId>) -> usize {
    let (mut steps, mut seen): (Vec<(Option<ExprId>, &[ExprId])>, _) = (Vec::new(), Set::default());
    for (number, root) in early.iter().chain(stored).enumerate() {
        let new = exprs.postorder(&[*root], |id| is_data(exprs, id) && seen.insert(id));
        steps.extend(new.into_iter().map(|id| (Some(id), &exprs[id].args[..])));
        steps.extend((number >= early.len()).then_some((None, std::slice::from_ref(root))));
    }
    let (mut live, mut peak) = (Set::<ExprId>::default(), 0);
    for (made, used) in steps.into_iter().rev() {
        made.iter().for_each(|id| _ = live.remove(id));
        live.extend(used.iter().filter(|&&id| is_data(exprs, id) && !assigned.contains(&id)));
        peak = peak.max(live.len());
    }
    peak
}
