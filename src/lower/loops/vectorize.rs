//! Replaces each vectorized loop by statements on vectors.
//!
//! The schedule has already said that the iterations are independent, but for the elements that they `Combine`, so no
//! dependence analysis is needed. The counter becomes a ramp, and whatever depends on it becomes a vector (`widen`,
//! `stores`), with a copy for each lane of what the body allocates (`private`). The difficulty is control flow that
//! differs between lanes, since a lane that a guard turns away may have no element to load. A guard on coordinates is
//! tested once, before the body, for its worst lane; if it fails, masked or narrower vectors (`tails`) run. A
//! branch that only sets private values becomes selects, and one that is harmless in the other lanes runs if any lane
//! takes it. Any other is tested for all lanes where it stands, and runs
//! lane by lane unless it holds in all.
//!
//! Leaves vectors of any width, with a power of two of lanes. On a target without vectors the loop becomes serial.
//!
//! ```text
//! vectorized l in 0..8                 if x + 7 < n: out[x; 8] = in[x; 8] * x8(2)
//!   if x + l < n                       else: for l in 0..8: if x + l < n: out[x + l] = in[x + l] * 2
//!     out[x + l] = in[x + l] * 2
//! ```

use super::Shortfalls;
use super::interleave::merge_strided_stores;
use super::private::Private;
use super::solve::worst_margin;
use super::stores::{Store, across_lanes};
use super::tails::{Guarded, Lanes, as_guarded, masked, narrower};
use super::widen::{Loads, Widener};
use crate::ir::{
    Block, Capabilities, ExprId, Exprs, Interval, Intervals, Loop, LoopKind, Map, Module, Op, Partitioning, Rewriter,
    Set, Stmt, StoreMode, VarId, contains, push_guarded, replace_stmts,
};

/// `reaches` bounds the magnitude of the indices into each buffer that the module does not allocate.
pub fn vectorize(module: &mut Module, capabilities: &Capabilities, mut reaches: Map<VarId, ExprId>) {
    let (exprs, block) = (&mut module.exprs, &mut module.functions[0].body);
    add_allocations(block, &mut reaches);
    let loads = Loads { capabilities, reaches: &reaches };
    let mut shortfalls = Shortfalls::default();
    replace_stmts(block, &mut |stmt, out| match stmt {
        Stmt::For(each @ Loop { kind: LoopKind::Vector, .. }) if capabilities.vector_bytes == 0 => {
            out.push(Stmt::For(Loop { kind: LoopKind::Serial, ..each }));
        }
        Stmt::For(Loop { var, end, kind: LoopKind::Vector, partitioning, body, .. }) => {
            let lanes = exprs.as_idx(end).expect("its extent is the factor of a split");
            let mut first = 0;
            while first < lanes {
                let count = 1 << (lanes - first).ilog2();
                let vectorizer = Vectorizer::new(exprs, loads, var, first, count);
                let is_one_body = partitioning == Partitioning::Always && count > 1;
                let fallback = match is_one_body.then(|| vectorizer.masked(exprs, &body, Lanes::Spare)).flatten() {
                    Some(vectors) => {
                        out.extend(vectors);
                        None
                    }
                    None => vectorizer.run(exprs, &body, out),
                };
                match fallback {
                    _ if first > 0 => {}
                    Some(fallback) => fallback.report(exprs, var, &mut shortfalls),
                    None => shortfalls.met(&exprs[var]),
                }
                first += count;
            }
        }
        Stmt::For(each) => out.push(unswitched(exprs, each)),
        _ => out.push(stmt),
    });
    merge_strided_stores(exprs, block);
    module.warnings.extend(shortfalls.warnings());
}

fn add_allocations(block: &Block, reaches: &mut Map<VarId, ExprId>) {
    for stmt in block {
        match *stmt {
            Stmt::Allocate { buffer, count, .. } => _ = reaches.insert(buffer, count),
            Stmt::For(Loop { kind: LoopKind::Vector, .. }) => {}
            _ => stmt.blocks().into_iter().for_each(|inner| add_allocations(inner, reaches)),
        }
    }
}

/// Tests before a loop what chooses between vectors and scalars for all of it, since nothing is hoisted out of a branch.
fn unswitched(exprs: &mut Exprs, each: Loop) -> Stmt {
    match &each.body[..] {
        [Stmt::If { condition, then, otherwise }]
            if each.kind == LoopKind::Serial
                && !otherwise.is_empty()
                && !exprs.uses(*condition, each.var)
                && !exprs.reads_memory(*condition) =>
        {
            let [then, otherwise] = [then, otherwise].map(|body| {
                let (copy, mut out) =
                    (Loop::new(each.var, each.begin, each.end, each.kind, body.clone()), Block::new());
                Rewriter::new(exprs, each.var, Map::default()).copy(&[Stmt::For(copy)], &mut out);
                out
            });
            Stmt::If { condition: *condition, then, otherwise }
        }
        _ => Stmt::For(each),
    }
}

/// Why scalar code runs in the steady state.
#[derive(Clone, Copy)]
enum Fallback {
    NeverFull,
    Condition,
    InnerLoop,
    Update,
}

impl Fallback {
    fn report(self, exprs: &Exprs, var: VarId, shortfalls: &mut Shortfalls) {
        let (cause, remedy) = match self {
            Fallback::NeverFull => ("not all of its lanes ever have work to do", "use fewer lanes, or another loop"),
            Fallback::Condition => (
                "a condition differs between lanes, and a vector needs it to hold in all",
                "use `select` in place of `where_`, or vectorize a loop that the condition does not depend on",
            ),
            Fallback::InnerLoop => (
                "the range of a loop inside it differs between lanes",
                "reorder the loops so that the vectorized one is innermost",
            ),
            Fallback::Update => (
                "lanes may update the same element, as another lane or another thread",
                "use `rfactor` to give each its own partial result",
            ),
        };
        let cause = format!("the vectorized loop `{}` falls back to scalar code: {cause}", exprs[var].name);
        shortfalls.missed(&exprs[var], cause, remedy);
    }
}

struct Vectorizer<'a> {
    loads: Loads<'a>,
    var: VarId,
    first: i64,
    count: i64,
    widener: Widener<'a>,
    private: Private,
    /// What is bound inside the vectorized loop, so that no test before it can use it.
    inner: Set<VarId>,
    fallback: Option<Fallback>,
}

impl<'a> Vectorizer<'a> {
    /// For `count` iterations, from `var = first` on.
    fn new(exprs: &mut Exprs, loads: Loads<'a>, var: VarId, first: i64, count: i64) -> Self {
        let counter = exprs.var(var);
        let private = Private::new(exprs.sub(counter, first), count);
        let widener = Widener::new(exprs, loads, var, first, count as u16);
        Vectorizer { loads, var, first, count, widener, private, inner: Set::default(), fallback: None }
    }

    fn run(mut self, exprs: &mut Exprs, body: &[Stmt], out: &mut Block) -> Option<Fallback> {
        if self.count == 1 {
            out.extend(self.scalar_loop(exprs, body.to_vec()));
            return None;
        }
        let vectors = self.block(exprs, body.to_vec());
        let condition = exprs.all(std::mem::take(&mut self.widener.preconditions));
        if exprs.as_bool(condition) == Some(false) {
            out.extend(self.tail(exprs, body));
            return Some(Fallback::NeverFull);
        }
        // The copy renames inner counters, which other groups of lanes bind too.
        let mut then = Block::new();
        Rewriter::new(exprs, self.var, Map::default()).copy(&vectors, &mut then);
        match exprs.as_bool(condition) {
            Some(_) => out.extend(then),
            None => out.push(Stmt::If { condition, then, otherwise: self.tail(exprs, body) }),
        }
        self.fallback
    }

    /// What runs in place of a vector that cannot.
    fn tail(&self, exprs: &mut Exprs, body: &[Stmt]) -> Block {
        let in_vectors = |exprs: &mut Exprs, var, lanes, body: &[Stmt], out: &mut Block| {
            Vectorizer::new(exprs, self.loads, var, 0, lanes).run(exprs, body, out);
        };
        let lanes = self.first..self.first + self.count;
        (self.masked(exprs, body, Lanes::Taken))
            .or_else(|| narrower(exprs, self.loads.capabilities, self.var, lanes, body, in_vectors))
            .unwrap_or_else(|| self.scalar_tail(exprs, body))
    }

    fn masked(&self, exprs: &mut Exprs, body: &[Stmt], rest: Lanes) -> Option<Block> {
        let Guarded { condition, end, body } = as_guarded(exprs, self.var, body)?;
        let mut unguarded = Vectorizer::new(exprs, self.loads, self.var, self.first, self.count);
        let (vectors, count) = (unguarded.block(exprs, body.to_vec()), exprs.sub(end, self.first));
        let vectors = masked(exprs, self.loads.capabilities, vectors, count, rest)
            .filter(|_| unguarded.widener.preconditions.is_empty())?;
        let has_lanes = if rest == Lanes::Spare { exprs.bool(true) } else { exprs.gt(count, 0) };
        let mut out = Block::new();
        let tail = Stmt::when(exprs.and(condition, has_lanes), vectors);
        Rewriter::new(exprs, self.var, Map::default()).copy(&[tail], &mut out);
        Some(out)
    }

    /// A scalar loop that ends where the guard of `body` would first fail.
    fn scalar_tail(&self, exprs: &mut Exprs, body: &[Stmt]) -> Block {
        let Some(Guarded { condition, end, body }) = as_guarded(exprs, self.var, body) else {
            return self.scalar_loop(exprs, body.to_vec());
        };
        let (end, mut out) = (exprs.min(end, self.first + self.count), Block::new());
        let lanes = self.scalar_loop_until(exprs, end, body.to_vec());
        push_guarded(exprs, &mut out, condition, lanes);
        out
    }

    fn scalar_loop(&self, exprs: &mut Exprs, body: Block) -> Block {
        let end = exprs.idx(self.first + self.count);
        self.scalar_loop_until(exprs, end, body)
    }

    fn scalar_loop_until(&self, exprs: &mut Exprs, end: ExprId, body: Block) -> Block {
        let begin = exprs.idx(self.first);
        let (each, mut out) = (Stmt::For(Loop::new(self.var, begin, end, LoopKind::Serial, body)), Block::new());
        Rewriter::new(exprs, self.var, Map::default()).copy(&[each], &mut out);
        out
    }

    /// A scalar loop around one statement, whose own expressions are already private.
    fn lane_by_lane(&self, exprs: &mut Exprs, mut stmt: Stmt) -> Block {
        stmt.blocks_mut().into_iter().for_each(|inner| self.private.rewrite_all(exprs, inner));
        self.scalar_loop(exprs, vec![stmt])
    }

    fn block(&mut self, exprs: &mut Exprs, block: Block) -> Block {
        let mut out = Block::new();
        let mut checks = Block::new();
        for mut stmt in block {
            self.private.rewrite(exprs, &mut stmt);
            if matches!(stmt, Stmt::Assert { condition, .. } if exprs.uses(condition, self.var)) {
                checks.push(stmt);
                continue;
            }
            self.check(exprs, std::mem::take(&mut checks), &mut out);
            self.stmt(exprs, stmt, &mut out);
        }
        self.check(exprs, checks, &mut out);
        out
    }

    /// One test for a run of assertions that differ between lanes, and one scalar loop to find which failed.
    fn check(&mut self, exprs: &mut Exprs, checks: Block, out: &mut Block) {
        if checks.is_empty() {
            return;
        }
        let all = exprs.all(checks.iter().map(|check| *check.exprs()[0]));
        let holds = self.in_all_lanes(exprs, all);
        let (fails, search) = (exprs.not(holds), self.scalar_loop(exprs, checks));
        push_guarded(exprs, out, fails, search);
    }

    fn stmt(&mut self, exprs: &mut Exprs, mut stmt: Stmt, out: &mut Block) {
        self.inner.extend(stmt.bound_var());
        let varies = stmt.exprs().into_iter().any(|&id| exprs.uses(id, self.var));
        match stmt {
            Stmt::Store { buffer, index, value, mode } => {
                if !(Store { buffer, index, value, mode }).widen(exprs, &mut self.widener, out) {
                    self.fallback.get_or_insert(Fallback::Update);
                }
            }
            Stmt::Allocate { buffer, element, count, memory } => {
                let count = self.private.add_buffer(exprs, buffer, count);
                out.push(Stmt::Allocate { buffer, element, count, memory });
            }
            Stmt::Let { var, value } if varies => {
                for binding in self.private.add_value(exprs, var, value).into_iter().flatten() {
                    self.stmt(exprs, binding, out);
                }
            }
            Stmt::If { condition, then, otherwise } if varies => self.branch(exprs, condition, then, otherwise, out),
            Stmt::Assert { .. } if varies => self.check(exprs, vec![stmt], out),
            Stmt::Probe { probe, amount: Some(each) } => {
                let total = (self.first..self.first + self.count).fold(exprs.int(exprs.ty(each), 0), |total, lane| {
                    let lane = exprs.idx(lane);
                    let one = exprs.substitute(each, &[(self.var, lane)]);
                    exprs.add(total, one)
                });
                out.push(Stmt::Probe { probe, amount: Some(total) });
            }
            Stmt::For(_) if varies => {
                self.fallback.get_or_insert(Fallback::InnerLoop);
                out.extend(self.lane_by_lane(exprs, stmt));
            }
            _ if varies || matches!(stmt, Stmt::Print(_)) => out.extend(self.lane_by_lane(exprs, stmt)),
            _ => {
                for inner in stmt.blocks_mut() {
                    *inner = self.block(exprs, std::mem::take(inner));
                }
                out.push(stmt);
            }
        }
    }

    /// An `If` whose condition differs between lanes.
    fn branch(&mut self, exprs: &mut Exprs, condition: ExprId, then: Block, otherwise: Block, out: &mut Block) {
        let (mut varying, mut uniform) = (exprs.conjuncts(condition), Vec::new());
        if otherwise.is_empty() {
            uniform.extend(varying.extract_if(.., |&mut id| !exprs.uses(id, self.var)));
        }
        let (condition, uniform) = (exprs.all(varying.iter().copied()), exprs.all(uniform));
        let at_ends: Option<Vec<ExprId>> = varying.iter().map(|&id| self.by_margin(exprs, id)).collect();
        let is_outer = !exprs.vars_in(&varying).iter().any(|var| self.inner.contains(var));

        let body = if let (Some(tests), true) = (&at_ends, is_outer && otherwise.is_empty()) {
            self.widener.preconditions.extend(tests);
            self.block(exprs, then)
        } else if otherwise.is_empty() && self.runs_for_any_lane(exprs, condition, &then) {
            let lanes = self.widener.vector(exprs, condition);
            vec![Stmt::when(across_lanes(exprs, Op::Or, lanes), self.block(exprs, then))]
        } else if let Some(stores) = self.as_selects(exprs, condition, &then).filter(|_| otherwise.is_empty()) {
            let mut vectors = Block::new();
            stores.into_iter().for_each(|store| self.stmt(exprs, store, &mut vectors));
            vectors
        } else {
            if at_ends.is_none() && contains(&then, &|stmt| matches!(stmt, Stmt::Store { .. })) {
                self.fallback.get_or_insert(Fallback::Condition);
            }
            let otherwise = self.lane_by_lane(exprs, Stmt::If { condition, then: then.clone(), otherwise });
            vec![Stmt::If { condition: self.in_all_lanes(exprs, condition), then: self.block(exprs, then), otherwise }]
        };
        push_guarded(exprs, out, uniform, body);
    }

    /// Whether a branch may run in all lanes if its condition holds in any: because it changes nothing in the others, or
    /// because it does the same whichever lane takes it.
    fn runs_for_any_lane(&self, exprs: &Exprs, condition: ExprId, then: &[Stmt]) -> bool {
        let is_same = |stmt: &Stmt| {
            let is_uniform = |&&id: &&ExprId| !exprs.uses(id, self.var) && !exprs.reads_memory(id);
            let is_bound_inside = |&&id: &&ExprId| exprs.vars_in(&[id]).iter().any(|var| self.inner.contains(var));
            matches!(*stmt, Stmt::Store { buffer, mode: StoreMode::Assign, .. } if !self.private.owns(buffer))
                && stmt.exprs().iter().all(|id| is_uniform(id) && !is_bound_inside(id))
        };
        exprs.vars_in(&[condition]).into_iter().any(|var| exprs[var].guards_loosely) || then.iter().all(is_same)
    }

    /// `then` without its guard, if it only changes private elements, and reads no other memory than the
    /// condition does. Anything else may not exist in the lanes that the guard turns away.
    fn as_selects(&self, exprs: &mut Exprs, condition: ExprId, then: &[Stmt]) -> Option<Block> {
        let is_private = |stmt: &Stmt| matches!(*stmt, Stmt::Store { buffer, mode: StoreMode::Assign, .. } if self.private.owns(buffer));
        if !then.iter().all(is_private) {
            return None;
        }
        let tested: Set<ExprId> = exprs.reads_in(&[condition]).into_iter().collect();
        let mut stores = then.to_vec();
        self.private.rewrite_all(exprs, &mut stores);
        for store in &mut stores {
            let Stmt::Store { buffer, index, value, .. } = store else { unreachable!("checked above") };
            let exists = |read: &ExprId| {
                tested.contains(read) || exprs.as_var(exprs[*read].args[0]).is_some_and(|from| self.private.owns(from))
            };
            if exprs.uses(condition, *buffer) || !exprs.reads_in(&[*value]).iter().all(exists) {
                return None;
            }
            let old = exprs.load(exprs.ty(*value), *buffer, *index);
            *value = exprs.select(condition, *value, old);
        }
        Some(stores)
    }

    /// A scalar test that passes only if `condition` holds in every lane.
    fn in_all_lanes(&mut self, exprs: &mut Exprs, condition: ExprId) -> ExprId {
        let (mut tests, mut rest) = (Vec::new(), Vec::new());
        for id in exprs.conjuncts(condition) {
            match if exprs.uses(id, self.var) { self.by_margin(exprs, id) } else { Some(id) } {
                Some(test) => tests.push(test),
                None => rest.push(id),
            }
        }
        let rest = exprs.all(rest);
        let lanes = self.widener.vector(exprs, rest);
        tests.push(across_lanes(exprs, Op::And, lanes));
        exprs.all(tests)
    }

    /// The same for a comparison of coordinates, which takes no vector.
    fn by_margin(&self, exprs: &mut Exprs, comparison: ExprId) -> Option<ExprId> {
        let lanes = Interval { lo: exprs.idx(self.first), hi: exprs.idx(self.first + self.count - 1) };
        let mut intervals = Intervals::new(exprs, [(self.var, lanes)]);
        let margin = worst_margin(exprs, comparison, &mut intervals)?;
        Some(exprs.ge(margin, 0))
    }
}
