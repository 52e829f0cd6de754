//! What a thread's code comes to when none of its points is at an edge.

use indexmap::IndexMap;

use crate::ir::{
    Args, Block, ExprId, Exprs, Interval, Intervals, Loop, LoopKind, Map, Op, Rewriter, Set, Stmt, VarId, roots_in,
    visit, visit_mut,
};
use crate::lower::loops::{away_from_edges, worst_margin};

/// A copy of `body` without its clamps and tail guards, and a test, for before it, that this is the same.
/// `moving` holds the variables that the kernel binds around it.
pub fn interior(exprs: &mut Exprs, body: &[Stmt], moving: &Set<VarId>) -> (Block, ExprId) {
    let mut body = without_index_bindings(exprs, body);
    let (mut inner, mut wide, mut spans) = (Set::default(), Set::default(), Vec::new());
    let (mut guards, mut positions) = (Vec::new(), Vec::new());
    visit(&body, &mut |stmt| {
        match *stmt {
            Stmt::For(Loop { var, begin, end, kind, .. }) => {
                spans.push((var, Interval { lo: begin, hi: exprs.sub(end, 1) }));
                wide.extend((kind != LoopKind::Serial).then_some(var));
            }
            Stmt::If { condition, .. } => guards.push(condition),
            Stmt::Store { index, .. } => positions.push(index),
            _ => {}
        }
        inner.extend(stmt.bound_var());
    });
    let uses_any = |exprs: &Exprs, id, vars: &Set<VarId>| exprs.vars_in(&[id]).iter().any(|var| vars.contains(var));
    let nodes = exprs.reachable(&roots_in(&body));
    let likely: Vec<ExprId> = nodes.iter().copied().filter(|&id| exprs.op(id) == Op::Likely).collect();
    let tails = guards.iter().flat_map(|&guard| exprs.conjuncts(guard)).filter(|&id| uses_any(exprs, id, &wide));
    let expected: Set<ExprId> = tails.chain(likely.iter().flat_map(|&id| exprs.conjuncts(id))).collect();
    positions.extend(nodes.iter().filter(|&&id| exprs.op(id).is_load()).chain(&likely).chain(&guards));

    let mut intervals = Intervals::new(exprs, spans);
    let (mut replaced, mut margins) = (Map::default(), Margins::default());
    for id in exprs.reachable(&positions) {
        let args: Args = exprs[id].args.iter().map(|arg| *replaced.get(arg).unwrap_or(arg)).collect();
        let mut simpler = exprs.rebuild(id, &args);
        let moves = |exprs: &Exprs, side| uses_any(exprs, side, moving) || uses_any(exprs, side, &inner);
        if exprs.op(simpler) == exprs.op(id)
            && let Some((conditions, value)) = away_from_edges(exprs, simpler, expected.contains(&id), moves)
            && let &[condition] = &conditions[..]
            && let Some(margin) = worst_margin(exprs, condition, &mut intervals)
            && !uses_any(exprs, margin, &inner)
            && !exprs.reads_memory(margin)
            && exprs.upper_bound(margin) >= 0
        {
            margins.require(exprs, margin);
            simpler = value;
        }
        replaced.insert(id, simpler);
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

/// A copy of `body` in which the bounds of inner stages are spelled out, so that they can be tested beforehand.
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
        let tests: Vec<ExprId> = self.0.into_iter().map(|(moving, constant)| exprs.ge(moving, -constant)).collect();
        exprs.all(tests)
    }
}
