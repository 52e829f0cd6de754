//! Passes that shorten the chain from each step of a reduction or a scan to the next.

mod pairs;
mod partial;
mod recurrences;
mod scans;

pub use pairs::pair_products;
pub use partial::keep_partial_results;
pub use recurrences::carry_stored_values;
pub use scans::expand_scans;

use crate::ir::{Block, ExprId, Exprs, Memory, Scalar, Stmt, Type, VarId};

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
    let is_product = exprs.op(id) == crate::ir::Op::Mul && ty.is_vector() && ty.scalar.bits() == 32;
    (is_product && [a, b].iter().all(|&factor| exprs.range(factor).fits(Scalar::I16))).then_some([a, b])
}
