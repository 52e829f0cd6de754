//! Takes the steps of a sum of narrow products two at a time, where one instruction multiplies and adds a pair.
//!
//! Legalising finds such pairs only within one expression, and a loop has one product in each step. Integers wrap, so
//! the terms can be grouped freely. In a loop that does nothing but add to variables, the terms of each variable are
//! gathered, from two iterations if one has an odd number of products.
//!
//! Needs accumulators in variables.
//!
//! ```text
//! for k in 0..n               for j in 0..n / 2: sum = a[2 j] * b[2 j] + a[2 j + 1] * b[2 j + 1] + sum
//!   sum = a[k] * b[k] + sum   if n % 2 == 1: sum = a[n - 1] * b[n - 1] + sum
//! ```

use indexmap::IndexMap;

use super::{Temporary, as_step_of_sum, narrow_factors};
use crate::ir::{
    Block, Capabilities, ExprId, Exprs, Loop, Memory, Module, Op, Rewriter, Scalar, Set, Stmt, StoreMode, VarId,
    push_guarded, replace_stmts,
};

pub fn pair_products(module: &mut Module, capabilities: &Capabilities) {
    for function in &mut module.functions {
        let (exprs, mut variables) = (&mut module.exprs, Set::default());
        replace_stmts(&mut function.body, &mut |stmt, out| match stmt {
            Stmt::For(each) if let Some(sums) = Sums::of(exprs, capabilities, &each.body, &variables) => {
                sums.rewrite(exprs, each, out)
            }
            Stmt::Allocate { buffer, memory: Memory::Variable, .. } => {
                variables.insert(buffer);
                out.push(stmt);
            }
            _ => out.push(stmt),
        });
    }
}

/// What one iteration adds to each variable.
struct Sums(IndexMap<VarId, (Temporary, Vec<ExprId>)>);

impl Sums {
    fn of(exprs: &Exprs, capabilities: &Capabilities, body: &[Stmt], variables: &Set<VarId>) -> Option<Sums> {
        let mut sums: IndexMap<VarId, (Temporary, Vec<ExprId>)> = IndexMap::new();
        for stmt in body.iter().filter(|stmt| !matches!(stmt, Stmt::Note(_))) {
            let &Stmt::Store { buffer, value, mode: StoreMode::Assign, .. } = stmt else { return None };
            let [term, so_far] = as_step_of_sum(exprs, buffer, value).filter(|_| variables.contains(&buffer))?;
            sums.entry(buffer).or_insert((Temporary { buffer, value: so_far }, Vec::new())).1.push(term);
        }
        let terms: Vec<ExprId> = sums.values().flat_map(|sum| sum.1.iter().copied()).collect();
        let can_pair = |&term: &ExprId| {
            narrow_factors(exprs, term).is_some()
                && capabilities.has_in_pieces(Op::MulPairs, exprs.ty(term).with_scalar(Scalar::I32))
        };
        (terms.iter().any(can_pair) && !exprs.vars_in(&terms).iter().any(|var| sums.contains_key(var)))
            .then_some(Sums(sums))
    }

    fn rewrite(&self, exprs: &mut Exprs, each: Loop, out: &mut Block) {
        let products = |terms: &[ExprId]| terms.iter().filter(|&&term| narrow_factors(exprs, term).is_some()).count();
        if self.0.values().all(|sum| products(&sum.1) % 2 == 0) {
            let counter = exprs.var(each.var);
            return out.push(Stmt::For(Loop { body: self.steps(exprs, each.var, &[counter]), ..each }));
        }
        let (zero, extent) = (exprs.idx(0), exprs.sub(each.end, each.begin));
        let (name, pairs) = (exprs[each.var].name.clone(), exprs.div(extent, 2));
        out.push(exprs.serial_loop(name, zero, pairs, |exprs, pair| {
            let offset = exprs.mul(pair, 2);
            let first = exprs.add(each.begin, offset);
            let second = exprs.add(first, 1);
            self.steps(exprs, each.var, &[first, second])
        }));
        let (last, parity, mut rest) = (exprs.sub(each.end, 1), exprs.rem(extent, 2), Block::new());
        Rewriter::substituting(exprs, each.var, last).copy(&each.body, &mut rest);
        let is_odd = [exprs.gt(extent, 0), exprs.eq(parity, 1)];
        let is_odd = exprs.all(is_odd);
        push_guarded(exprs, out, is_odd, rest);
    }

    /// One store to each variable, for the iterations in which `var` has these values.
    fn steps(&self, exprs: &mut Exprs, var: VarId, counters: &[ExprId]) -> Block {
        let step = |(sum, terms): &(Temporary, Vec<ExprId>)| {
            let all = counters.iter().flat_map(|&counter| terms.iter().map(move |&term| (term, counter)));
            let all: Vec<ExprId> = all.map(|(term, counter)| exprs.substitute(term, &[(var, counter)])).collect();
            let total = all.into_iter().chain([sum.value]).reduce(|total, term| exprs.add(total, term));
            sum.set(exprs, total.expect("it has a term"))
        };
        self.0.values().map(step).collect()
    }
}
