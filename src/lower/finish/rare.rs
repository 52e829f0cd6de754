//! Puts the costly side of each `RareSelect` behind a branch, with the bindings that nothing else needs.
//!
//! Some math functions have a slow path that almost no argument takes, such as the reduction of a huge angle.
//! Expressions have no control flow, so a select would compute it every time. After placing, the bindings that only
//! such a path uses can be told from the rest. They are copied into a branch that runs if any lane needs it. Inside the
//! branch there is still a select, so no lane's result depends on its neighbours.
//!
//! Needs placed code, in which each `RareSelect` is the whole of a `Let` and has left the loops that it could. The
//! original bindings stay behind, dead.
//!
//! ```text
//! let t = costly(x)                            rare = cheap(x)
//! let y = rare_select(c, t * t, cheap(x))      if any_lane(c): let u = costly(x); rare = select(c, u * u, rare)
//!                                              let y = rare
//! ```

use super::for_each_unit;
use crate::ir::{
    Block, ExprId, Exprs, Map, Memory, Module, Op, Scalar, Set, Stmt, Type, VarId, contains, replace_stmts, visit,
};
use crate::lower::legalise::any_lane;

pub fn branch_to_rare_values(module: &mut Module) {
    for_each_unit(module, |exprs, blocks| {
        for block in blocks {
            if !contains(block, &|stmt| rare_operands(exprs, stmt).is_some()) {
                continue;
            }
            let movable = rarely_needed(exprs, block);
            replace_stmts(block, &mut |mut stmt, out| {
                if let (Some(args), Stmt::Let { value, .. }) = (rare_operands(exprs, &stmt), &mut stmt) {
                    *value = branch(exprs, args, &movable, out);
                }
                out.push(stmt);
            });
        }
    });
}

fn rare_operands(exprs: &Exprs, stmt: &Stmt) -> Option<[ExprId; 3]> {
    let &Stmt::Let { value, .. } = stmt else { return None };
    exprs[value].args[..].try_into().ok().filter(|_| exprs.op(value) == Op::RareSelect)
}

/// The bindings that only rare sides use, and that have the same value wherever they are made.
fn rarely_needed(exprs: &Exprs, block: &Block) -> Map<VarId, ExprId> {
    let (mut bindings, mut always) = (Map::default(), Vec::new());
    visit(block, &mut |stmt| match (rare_operands(exprs, stmt), stmt) {
        (Some([condition, _, otherwise]), _) => always.extend([condition, otherwise]),
        (_, &Stmt::Let { var, value }) if !exprs.reads_memory(value) && exprs.ty(value) != Type::PTR => {
            bindings.insert(var, value);
        }
        _ => always.extend(stmt.exprs()),
    });
    for var in needed_by(exprs, always, &bindings) {
        bindings.remove(&var);
    }
    bindings
}

/// Those of `bindings` that `roots` depend on, each after those that it depends on.
fn needed_by(exprs: &Exprs, roots: Vec<ExprId>, bindings: &Map<VarId, ExprId>) -> Vec<VarId> {
    let (mut order, mut seen) = (Vec::new(), Set::default());
    let mut pending: Vec<(VarId, bool)> = exprs.vars_in(&roots).into_iter().rev().map(|var| (var, false)).collect();
    while let Some((var, operands_done)) = pending.pop() {
        if operands_done {
            order.push(var);
        } else if let Some(&value) = bindings.get(&var).filter(|_| seen.insert(var)) {
            pending.push((var, true));
            pending.extend(exprs.vars_in(&[value]).into_iter().rev().map(|var| (var, false)));
        }
    }
    order
}

/// Gives the value that the statements leave.
fn branch(exprs: &mut Exprs, args: [ExprId; 3], movable: &Map<VarId, ExprId>, out: &mut Block) -> ExprId {
    let ([condition, then, otherwise], ty) = (args, exprs.ty(args[1]));
    let (buffer, count, zero) = (exprs.new_var("rare", Scalar::Ptr), exprs.idx(ty.lanes.into()), exprs.idx(0));
    let result = exprs.load(ty, buffer, zero);
    out.push(Stmt::Allocate { buffer, element: ty.scalar, count, memory: Memory::Variable });
    out.push(Stmt::store(buffer, zero, otherwise));

    // Several branches may need one binding, so each makes its own.
    let (mut arm, mut renamed) = (Block::new(), Vec::new());
    for var in needed_by(exprs, vec![then], movable) {
        let copy = exprs.new_var_like(var);
        arm.push(Stmt::Let { var: copy, value: exprs.substitute_verbatim(movable[&var], &renamed) });
        renamed.push((var, exprs.var(copy)));
    }
    let (then, mask) = (exprs.substitute_verbatim(then, &renamed), exprs.ty(condition));
    let chosen = if mask.is_vector() { exprs.intern(Op::Select, ty, &[condition, then, result]) } else { then };
    arm.push(Stmt::store(buffer, zero, chosen));
    out.push(Stmt::when(any_lane(exprs, condition, true), arm));
    result
}
