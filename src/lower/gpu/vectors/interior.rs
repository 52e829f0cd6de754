//! What a thread's code comes to when none of its points is at an edge.
//!
//! Clamps and tail guards cost every thread, though few are near an edge. On a CPU, partitioning splits the loop; a
//! grid has no loop to split, so each thread tests for itself. Each clamp or guard has a margin, the distance from its
//! edge. Interval analysis gives the least margin over the thread's own loops, and where none of those is negative the
//! clamps and guards can go.

use indexmap::IndexMap;

use crate::ir::{
    Args, Block, ExprId, Exprs, Interval, Intervals, Loop, LoopKind, Map, Op, Rewriter, Set, Stmt, VarId, roots_in,
    visit, visit_mut,
};
use crate::lower::loops::{away_from_edges, worst_margin};

/// Which edges a thread keeps away from.
#[derive(Clone, Copy, PartialEq)]
pub enum Edges {
    /// Those of what it computes, so that it has no tail guards.
    Computed,
    /// Those of what it reads as well, so that it has no clamps.
    Read,
}

/// A copy of `body` for a thread that is away from `edges`, and a test, for before it, that this is the same.
/// `varying` holds the variables that the kernel binds around it.
pub fn interior(exprs: &mut Exprs, body: &[Stmt], varying: &Set<VarId>, edges: Edges) -> (Block, ExprId) {
    let mut body = without_index_bindings(exprs, body);
    let (mut inner, mut wide, mut spans) = (Set::default(), Set::default(), Vec::new());
    let (mut guards, mut positions) = (Vec::new(), Vec::new());
    visit(&body, &mut |stmt| {
        match *stmt {
            Stmt::For(Loop { var, begin, end, kind, .. }) => {
                spans.push((var, Interval { lo: begin, hi: exprs.sub(end, 1) }));
                positions.extend([begin, end]);
                wide.extend((kind != LoopKind::Serial).then_some(var));
            }
            Stmt::If { condition, .. } => guards.push(condition),
            Stmt::Store { index, .. } => positions.push(index),
            _ => {}
        }
        inner.extend(stmt.bound_var());
    });
    let uses_any = |exprs: &Exprs, id, vars: &Set<VarId>| exprs.vars_in(&[id]).iter().any(|var| vars.contains(var));
    let nodes = if edges == Edges::Read { exprs.reachable(&roots_in(&body)) } else { Vec::new() };
    let likely: Vec<ExprId> = nodes.iter().copied().filter(|&id| exprs.op(id) == Op::Likely).collect();
    let guards: Vec<ExprId> = guards.into_iter().flat_map(|guard| exprs.conjuncts(guard)).collect();
    let tails = guards.iter().copied().filter(|&id| uses_any(exprs, id, &wide));
    let expected: Set<ExprId> = tails.chain(likely.iter().flat_map(|&id| exprs.conjuncts(id))).collect();
    positions.extend(nodes.iter().filter(|&&id| exprs.op(id).is_load()).chain(&likely));

    let mut intervals = Intervals::new(exprs, spans);
    let (mut replaced, mut margins) = (Map::default(), Margins::default());
    let mut resolve = |exprs: &mut Exprs, id: ExprId, is_expected: bool| {
        let varies = |exprs: &Exprs, side| uses_any(exprs, side, varying) || uses_any(exprs, side, &inner);
        let (conditions, value) = away_from_edges(exprs, id, is_expected, varies)?;
        let &[condition] = &conditions[..] else { return None };
        let margin = worst_margin(exprs, condition, &mut intervals)?;
        let can_hold =
            !uses_any(exprs, margin, &inner) && !exprs.reads_memory(margin) && exprs.upper_bound(margin) >= 0;
        can_hold.then(|| margins.require(exprs, margin)).map(|()| value)
    };
    // Taken before its operands are simplified, a guard asks only that the thread have all its points, and not its block.
    for guard in guards {
        match expected.contains(&guard).then(|| resolve(exprs, guard, true)).flatten() {
            Some(holds) => _ = replaced.insert(guard, holds),
            // One that a thread tests only once may hold though its block is at an edge.
            None => positions.extend(uses_any(exprs, guard, &inner).then_some(guard)),
        }
    }
    for id in exprs.postorder(&positions, |id| !replaced.contains_key(&id)) {
        let args: Args = exprs[id].args.iter().map(|arg| *replaced.get(arg).unwrap_or(arg)).collect();
        let simpler = exprs.rebuild(id, &args);
        let resolved = (exprs.op(simpler) == exprs.op(id)).then(|| resolve(exprs, simpler, expected.contains(&id)));
        replaced.insert(id, resolved.flatten().unwrap_or(simpler));
    }
    visit_mut(&mut body, &mut |stmt| {
        for id in stmt.exprs_mut() {
            *id = exprs.transform(*id, &mut replaced, |_, _| true, Exprs::rebuild);
        }
    });
    let mut copy = Block::new();
    Rewriter::new(exprs, VarId::new(0), Map::default()).copy(&body, &mut copy);
    (copy, margins.all_hold(exprs))
}

/// A copy of `body` in which the bounds of inner stages are substituted, so that they can be tested beforehand.
fn without_index_bindings(exprs: &mut Exprs, body: &[Stmt]) -> Block {
    let mut values: Vec<(VarId, ExprId)> = Vec::new();
    let mut body = body.to_vec();
    visit_mut(&mut body, &mut |stmt| {
        stmt.exprs_mut().into_iter().for_each(|id| *id = exprs.substitute(*id, &values));
        if let Stmt::Let { var, value } = *stmt
            && !exprs.reads_memory(value)
        {
            values.push((var, value));
        }
    });
    body
}

/// Expressions that must not be negative. Of those that differ by a constant, only the least matters.
#[derive(Default)]
struct Margins(IndexMap<ExprId, i64>);

impl Margins {
    fn require(&mut self, exprs: &mut Exprs, margin: ExprId) {
        let constant = exprs.linear(margin).constant;
        let least = self.0.entry(exprs.sub(margin, constant)).or_insert(constant);
        *least = constant.min(*least);
    }

    fn all_hold(self, exprs: &mut Exprs) -> ExprId {
        let tests: Vec<ExprId> = self.0.into_iter().map(|(rest, constant)| exprs.ge(rest, -constant)).collect();
        exprs.all(tests)
    }
}
