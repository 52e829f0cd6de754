//! Keeps in variables what one iteration of an innermost loop computes and the next would compute again.
//!
//! Neighbouring points of a stencil share most of their loads and partial sums, but in different iterations, where
//! common subexpression elimination does not look. This is predictive commoning. Substituting `counter + 1` in an
//! expression gives its value in the next iteration, and since equal expressions are one node, a look-up tells whether
//! the body already computes that. The largest such expressions become variables, which are set before the loop and
//! passed on at the end of each iteration, as far as the registers last. The loop must write nothing that they read.
//!
//! Needs legal code, in which a value is one register, and whose indices are still canonical sums.
//!
//! ```text
//! for y in 0..n                          older = f(in[0])
//!   out[y] = f(in[y]) + f(in[y + 1])     for y in 0..n
//!                                          next = f(in[y + 1]); out[y] = older + next; older = next
//! ```

use indexmap::IndexMap;

use crate::ir::{
    Block, Capabilities, ExprId, Exprs, Loop, Map, Memory, Module, Scalar, Set, Stmt, Type, VarId, push_guarded,
    replace_stmts, roots_in,
};

/// The lanes of the widest register.
const MAX_TAIL: i128 = 64;

pub fn carry_values(module: &mut Module, capabilities: &Capabilities) {
    // The rest are for constants and for the values of one iteration.
    let budget = capabilities.vector_registers() * 5 / 8;
    for function in &mut module.functions {
        let exprs = &mut module.exprs;
        replace_stmts(&mut function.body, &mut |stmt, out| match stmt {
            Stmt::For(each) if is_worth_trying(exprs, &each) => {
                let carried = choose(exprs, &each, budget);
                if carried.is_empty() { out.push(Stmt::For(each)) } else { rewrite(exprs, each, &carried, out) }
            }
            _ => out.push(stmt),
        });
    }
}

/// The scalar loop that stands in for a partial vector is too short and too rare to gain.
fn is_worth_trying(exprs: &mut Exprs, each: &Loop) -> bool {
    let is_vector = |stmt: &Stmt| matches!(*stmt, Stmt::Store { value, .. } if exprs.ty(value).is_vector());
    let is_plain = each.body.iter().all(|stmt| matches!(stmt, Stmt::Store { .. } | Stmt::Prefetch(_) | Stmt::Note(_)));
    is_plain
        && (each.body.iter().any(is_vector)
            || exprs.upper_bound(each.end) > MAX_TAIL
            || exprs.as_idx(each.end).is_some())
}

/// `root` with `var` replaced as `done` says. Only indices are simplified, since the rest must stay legal.
fn moved(exprs: &mut Exprs, root: ExprId, var: VarId, done: &mut Map<ExprId, ExprId>) -> ExprId {
    let step = |exprs: &mut Exprs, id: ExprId, args: &[ExprId]| match exprs.ty(id) {
        Type::IDX => exprs.rebuild(id, args),
        ty => exprs.intern(exprs.op(id), ty, args),
    };
    exprs.transform(root, done, |exprs, id| exprs.may_use(id, var), step)
}

/// The values to carry, each with what takes its place in the next iteration.
fn choose(exprs: &mut Exprs, each: &Loop, budget: usize) -> IndexMap<ExprId, ExprId> {
    let (roots, counter) = (roots_in(&each.body), exprs.var(each.var));
    let nodes = exprs.postorder(&roots, |id| exprs.reads_memory(id));
    let present: Set<ExprId> = nodes.iter().copied().collect();
    let written: Set<VarId> = each
        .body
        .iter()
        .filter_map(|stmt| if let Stmt::Store { buffer, .. } = stmt { Some(*buffer) } else { None })
        .collect();

    let (mut shifted, mut successors) = (Map::from_iter([(counter, exprs.add(counter, 1))]), Map::default());
    for id in nodes {
        let reads_written = exprs.as_var(exprs[id].args[0]).is_some_and(|buffer| written.contains(&buffer));
        let is_known = |arg: &ExprId| !exprs.reads_memory(*arg) || successors.contains_key(arg);
        if !reads_written && exprs[id].args.iter().all(is_known) {
            let next = moved(exprs, id, each.var, &mut shifted);
            successors.extend(present.contains(&next).then_some((id, next)));
        }
    }

    let (mut carried, mut seen, mut pending) = (IndexMap::new(), Set::default(), roots);
    while let Some(id) = pending.pop() {
        if !exprs.reads_memory(id) || !seen.insert(id) {
            continue;
        }
        let is_data = !matches!(exprs.scalar(id), Scalar::Bool | Scalar::Idx | Scalar::Ptr);
        match successors.get(&id) {
            Some(&next) if next != id && is_data && carried.len() < budget => {
                carried.insert(id, next);
                pending.push(next);
            }
            _ => pending.extend(exprs.args(id)),
        }
    }
    carried
}

fn rewrite(exprs: &mut Exprs, mut each: Loop, carried: &IndexMap<ExprId, ExprId>, out: &mut Block) {
    let (zero, mut before) = (exprs.idx(0), Block::new());
    let variable = |exprs: &mut Exprs, name: &str, ty: Type, block: &mut Block| {
        let (buffer, count) = (exprs.new_var(name, Scalar::Ptr), exprs.idx(ty.lanes.into()));
        block.push(Stmt::Allocate { buffer, element: ty.scalar, count, memory: Memory::Variable });
        (buffer, exprs.load(ty, buffer, zero))
    };
    let (mut at_start, mut replaced) = (Map::from_iter([(exprs.var(each.var), each.begin)]), Map::default());
    let mut buffers = Vec::new();
    for &id in carried.keys() {
        let (buffer, value) = variable(exprs, "carried", exprs.ty(id), &mut before);
        before.push(Stmt::store(buffer, zero, moved(exprs, id, each.var, &mut at_start)));
        replaced.insert(id, value);
        buffers.push(buffer);
    }
    let mut replace = |exprs: &mut Exprs, root: ExprId| {
        let step = |exprs: &mut Exprs, id: ExprId, args: &[ExprId]| exprs.intern(exprs.op(id), exprs.ty(id), args);
        exprs.transform(root, &mut replaced, |exprs, id| exprs.reads_memory(id), step)
    };
    each.body.iter_mut().flat_map(Stmt::exprs_mut).for_each(|id| *id = replace(exprs, *id));
    // All the new values are worked out before any variable changes.
    let mut handovers = Block::new();
    for (buffer, &next) in buffers.into_iter().zip(carried.values()) {
        let (passing, value) = variable(exprs, "next", exprs.ty(next), &mut each.body);
        each.body.push(Stmt::store(passing, zero, replace(exprs, next)));
        handovers.push(Stmt::store(buffer, zero, value));
    }
    each.body.extend(handovers);
    let runs = exprs.lt(each.begin, each.end);
    before.push(Stmt::For(each));
    push_guarded(exprs, out, runs, before);
}
