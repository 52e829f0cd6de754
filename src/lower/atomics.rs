//! Updates of one element, by any formula, while other threads update it too.

use crate::ir::{Block, ExprId, Exprs, Scalar, Stmt, StoreMode, VarId};

/// Replaces an element by what `new` makes of it, in one step. `new` may be worked out several times, and must read
/// `buffer` nowhere else. In a vectorized loop the lanes take their turns.
#[allow(dead_code, reason = "the nest is about to call it")]
pub fn atomic_update(
    exprs: &mut Exprs,
    buffer: VarId,
    index: ExprId,
    element: Scalar,
    new: impl FnOnce(&mut Exprs, ExprId) -> ExprId,
) -> Block {
    let old = exprs.load(element, buffer, index);
    vec![Stmt::Store { buffer, index, value: new(exprs, old), mode: StoreMode::Exclusive }]
}
