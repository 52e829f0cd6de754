//! The tests by which a thread learns that its addresses are aligned.
//!
//! An index is a sum of the thread's place, of products with strides, and of origins. The first must be a multiple of
//! the vector's length by its constant factors. The others are the same for every thread, so they are tested at run time.

use indexmap::IndexSet;

use super::facts::Facts;
use crate::ir::{Block, ExprId, Exprs, Map, Op, Scalar, Set, Type, VarId, visit_mut};
use crate::lower::gpu::expand_bindings;

/// Accesses of one buffer whose indices differ by constants.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Row {
    pub buffer: VarId,
    pub element: Scalar,
    pub base: ExprId,
}

/// `None` unless the element would be aligned in every thread, were all origins and strides multiples of `lanes`.
/// The tests come before the thread's body, so they cannot use the `inner` variables that it binds.
pub fn alignment_tests(
    exprs: &mut Exprs,
    facts: &Facts,
    inner: &Set<VarId>,
    row: Row,
    start: i64,
    lanes: i64,
) -> Option<Vec<ExprId>> {
    let mut index = expand_bindings(exprs, &facts.values, row.base);
    index.take_terms(|_, factor| factor % lanes == 0);
    let is_uniform = |exprs: &Exprs, id| !exprs.vars_in(&[id]).iter().any(|var| facts.varying.contains(var));
    let mut multiples = Vec::new();
    for (atom, _) in index.take_terms(|atom, _| exprs.op(atom) == Op::Mul).terms {
        multiples.push(exprs.args(atom).into_iter().rfind(|&factor| is_uniform(exprs, factor))?);
    }
    let is_aligned = (std::mem::take(&mut index.constant) + start) % lanes == 0;
    let origin = exprs.sum(&index);
    let varies = |var: &VarId| inner.contains(var) || facts.counters.contains(var);
    if !is_aligned || exprs.reads_memory(origin) || exprs.vars_in(&[origin]).iter().any(varies) {
        return None;
    }
    let mut origin = exprs.cast(Scalar::I32, origin);
    if facts.global.contains(&row.buffer) {
        let buffer = exprs.var(row.buffer);
        let misalignment = exprs.build(Op::Misalignment, Scalar::I32.into(), &[buffer]);
        origin = exprs.add(origin, misalignment);
    }
    let is_multiple = |value| {
        let value = exprs.cast(Scalar::I32, value);
        let remainder = exprs.and(value, lanes - 1);
        exprs.eq(remainder, 0)
    };
    Some(multiples.into_iter().chain([origin]).map(is_multiple).collect())
}

/// Takes the origins of the caller's buffers out of divisions by small powers of two, and adds the tests that allow it.
/// Neighbouring points of a resampling are then seen to read the same elements.
pub fn assume_aligned_origins(exprs: &mut Exprs, facts: &Facts, body: &mut Block, tests: &mut IndexSet<ExprId>) {
    let mut step = |exprs: &mut Exprs, id: ExprId, args: &[ExprId]| {
        let (op @ (Op::Div | Op::Mod), Type::IDX) = (exprs.op(id), exprs.ty(id)) else {
            return exprs.rebuild(id, args);
        };
        let Some(divisor @ (2 | 4 | 8)) = exprs.as_idx(args[1]) else { return exprs.rebuild(id, args) };
        let mut rest = expand_bindings(exprs, &facts.values, args[0]);
        let origin = rest.take_terms(|atom, _| exprs.as_var(atom).is_some_and(|var| facts.origins.contains(&var)));
        if origin.terms.is_empty() {
            return exprs.rebuild(id, args);
        }
        let (origin, rest) = (exprs.sum(&origin), exprs.sum(&rest));
        let phase = exprs.rem(origin, divisor);
        let is_aligned = exprs.eq(phase, 0);
        tests.extend(exprs.as_bool(is_aligned).is_none().then_some(is_aligned));
        let (whole, part) = (exprs.div(origin, divisor), exprs.binary(op, rest, divisor));
        if op == Op::Div { exprs.add(whole, part) } else { part }
    };
    let mut done = Map::default();
    visit_mut(body, &mut |stmt| {
        stmt.exprs_mut().into_iter().for_each(|id| *id = exprs.transform(*id, &mut done, |_, _| true, &mut step));
    });
}
