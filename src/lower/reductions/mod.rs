//! Passes that shorten the chain from each step of a reduction or a scan to the next.

mod chains;
mod pairs;
mod partial;
mod recurrences;
mod scans;
mod windows;

pub use chains::widen_sums;
pub use pairs::pair_products;
pub use partial::keep_partial_results;
pub use recurrences::carry_stored_values;
pub use scans::expand_scans;
pub use windows::slide_sums;

use crate::ir::{Block, ExprId, Exprs, Map, Memory, Op, Scalar, Stmt, Type, VarId};

/// One value that is loaded and stored whole.
#[derive(Clone, Copy)]
struct Temporary {
    buffer: VarId,
    /// A load of it.
    value: ExprId,
}

impl Temporary {
    fn allocate(exprs: &mut Exprs, name: &str, ty: Type, memory: Memory, out: &mut Block) -> Temporary {
        let (buffer, zero, count) = (exprs.new_var(name, Scalar::Ptr), exprs.idx(0), exprs.idx(ty.lanes.into()));
        out.push(Stmt::Allocate { buffer, element: ty.scalar, count, memory });
        Temporary { buffer, value: exprs.load(ty, buffer, zero) }
    }

    fn set(self, exprs: &mut Exprs, value: ExprId) -> Stmt {
        Stmt::store(self.buffer, exprs.idx(0), value)
    }
}

/// The factors of `id`, if it is a vector of 32-bit products of values that fit `i16`.
fn narrow_factors(exprs: &Exprs, id: ExprId) -> Option<[ExprId; 2]> {
    let (ty, &[a, b]) = (exprs.ty(id), &exprs[id].args[..]) else { return None };
    let is_product = exprs.op(id) == Op::Mul && ty.is_vector() && ty.scalar.bits() == 32;
    (is_product && [a, b].iter().all(|&factor| exprs.range(factor).fits(Scalar::I16))).then_some([a, b])
}

/// The term and the old value, if `value` adds an integer to what `buffer` holds.
fn as_step_of_sum(exprs: &Exprs, buffer: VarId, value: ExprId) -> Option<[ExprId; 2]> {
    let (Op::Add, &[a, b]) = (exprs.op(value), &exprs[value].args[..]) else { return None };
    let is_old = |id: ExprId| exprs.op(id) == Op::Load && exprs.as_var(exprs[id].args[0]) == Some(buffer);
    [[a, b], [b, a]].into_iter().find(|operands| is_old(operands[1]) && exprs.scalar(value).is_integer())
}

/// A variable for `inner + step * outer`, and `roots` with that in place of `inner`. Those that no longer use `outer`
/// depend on the two counters only through it.
fn counter_sum(exprs: &mut Exprs, inner: VarId, outer: VarId, step: i64, roots: &[ExprId]) -> (VarId, Vec<ExprId>) {
    let [near, far] = [inner, outer].map(|var| exprs.var(var));
    let start = exprs.mul(far, step);
    let sum = exprs.add(start, near);
    let var = exprs.new_var_in("", Type::IDX, exprs.range(sum));
    let sum = exprs.var(var);
    let mut done = Map::from_iter([(near, exprs.sub(sum, start))]);
    let moved = |&root: &ExprId| exprs.transform(root, &mut done, |exprs, id| exprs.may_use(id, inner), Exprs::rebuild);
    (var, roots.iter().map(moved).collect())
}
