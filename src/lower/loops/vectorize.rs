//! Replaces each vectorized loop by statements on vectors.
//!
//! Needs loops whose iterations are independent. Leaves vectors of any width, with a power of two of
//! lanes. What must be true of all lanes is tested once, and a scalar loop runs where it is not.
//!
//! ```text
//! vectorized l in 0..8                 if x + 7 < n: out[x; 8] = in[x; 8] * x8(2)
//!   if x + l < n                       else: for l in 0..8: if x + l < n: out[x + l] = in[x + l] * 2
//!     out[x + l] = in[x + l] * 2
//! ```

use super::solve::{conjuncts, worst_margin};
use super::widen::{Address, Widener};
use crate::ir::{
    Block, ExprId, Exprs, Interval, Intervals, Loop, LoopKind, Map, Module, Rewriter, Stmt, VarId, replace_stmts,
};

pub fn vectorize(module: &mut Module) {
    let exprs = &mut module.exprs;
    replace_stmts(&mut module.functions[0].body, &mut |stmt, out| match stmt {
        Stmt::For(Loop { var, end, kind: LoopKind::Vector, body, .. }) => {
            let lanes = exprs.as_idx(end).expect("its extent is the factor of a split");
            let mut first = 0;
            while first < lanes {
                let count = 1 << (lanes - first).ilog2();
                Vectorizer::run(exprs, var, first, count, &body, out);
                first += count;
            }
        }
        _ => out.push(stmt),
    });
}

struct Vectorizer {
    var: VarId,
    first: i64,
    count: i64,
    widener: Widener,
    /// The counters of the loops between the vectorized one and the current statement.
    inner: Vec<VarId>,
}

impl Vectorizer {
    /// Appends `count` iterations of `body`, from `var = first` on.
    fn run(exprs: &mut Exprs, var: VarId, first: i64, count: i64, body: &[Stmt], out: &mut Block) {
        let mut vectorizer =
            Vectorizer { var, first, count, widener: Widener::new(exprs, var, first, count as u16), inner: Vec::new() };
        if count == 1 {
            return vectorizer.scalar_loop(exprs, body, out);
        }
        let mut vectors = Block::new();
        vectorizer.block(exprs, body, &mut vectors);
        let condition = exprs.all(std::mem::take(&mut vectorizer.widener.preconditions));
        let (mut then, mut otherwise) = (Block::new(), Block::new());
        // The copy renames inner counters, which other groups of lanes bind too.
        match exprs.as_bool(condition) {
            Some(true) => Rewriter::new(exprs, var, Map::default()).copy(&vectors, out),
            Some(false) => vectorizer.scalar_loop(exprs, body, out),
            None => {
                Rewriter::new(exprs, var, Map::default()).copy(&vectors, &mut then);
                vectorizer.scalar_loop(exprs, body, &mut otherwise);
                out.push(Stmt::If { condition, then, otherwise });
            }
        }
    }

    fn scalar_loop(&self, exprs: &mut Exprs, body: &[Stmt], out: &mut Block) {
        let (begin, end) = (exprs.idx(self.first), exprs.idx(self.first + self.count));
        let each = Stmt::For(Loop { var: self.var, begin, end, kind: LoopKind::Serial, body: body.to_vec() });
        Rewriter::new(exprs, self.var, Map::default()).copy(&[each], out);
    }

    fn block(&mut self, exprs: &mut Exprs, block: &[Stmt], out: &mut Block) {
        for stmt in block {
            let varies = stmt.exprs().into_iter().any(|&id| exprs.uses(id, self.var));
            match stmt {
                Stmt::Store { buffer, index, value } => self.store(exprs, *buffer, *index, *value, out),
                Stmt::If { condition, then, otherwise }
                    if varies
                        && otherwise.is_empty()
                        && let Some(all) = self.in_all_lanes(exprs, *condition) =>
                {
                    self.widener.preconditions.push(all);
                    self.block(exprs, then, out);
                }
                _ if varies => self.scalar_loop(exprs, std::slice::from_ref(stmt), out),
                _ => {
                    let mut copy = stmt.clone();
                    self.inner.extend(stmt.bound_var());
                    for inner in copy.blocks_mut() {
                        self.block(exprs, &std::mem::take(inner), inner);
                    }
                    out.push(copy);
                }
            }
        }
    }

    /// A test, made before the vector code, which passes only if `condition` holds in every lane.
    fn in_all_lanes(&self, exprs: &mut Exprs, condition: ExprId) -> Option<ExprId> {
        if self.inner.iter().any(|&var| exprs.uses(condition, var)) {
            return None;
        }
        let lanes = Interval { lo: exprs.idx(self.first), hi: exprs.idx(self.first + self.count - 1) };
        let mut intervals = Intervals::new(exprs, [(self.var, lanes)]);
        let mut tests = Vec::new();
        for comparison in conjuncts(exprs, condition) {
            let margin = worst_margin(exprs, comparison, &mut intervals)?;
            tests.push(exprs.ge(margin, 0));
        }
        Some(exprs.all(tests))
    }

    fn store(&mut self, exprs: &mut Exprs, buffer: VarId, index: ExprId, value: ExprId, out: &mut Block) {
        let value = self.widener.vector(exprs, value);
        if let Address::Dense(index) = self.widener.address(exprs, index) {
            return out.push(Stmt::Store { buffer, index, value });
        }
        for lane in 0..self.count {
            let counter = exprs.idx(self.first + lane);
            let index = exprs.substitute(index, &[(self.var, counter)]);
            out.push(Stmt::Store { buffer, index, value: exprs.extract(value, lane as u16) });
        }
    }
}
