//! The last passes, which leave statements that map one to one onto a back end's.

mod carry;
mod dead;
mod exits;
mod failures;
mod place;
mod pressure;
mod rare;
mod streams;
mod sums;

pub use carry::carry_values;
pub use dead::remove_dead_bindings;
pub use exits::leave_settled_loops;
pub use failures::expand_failures;
pub use place::place_expressions;
pub use pressure::relieve_pressure;
pub use rare::branch_to_rare_values;
pub use streams::fence_streams;
pub use sums::order_sums;

use crate::ir::{Block, Exprs, Module};

/// Calls `each` on the blocks of every function and kernel, in the order in which they run.
fn for_each_unit(module: &mut Module, mut each: impl FnMut(&mut Exprs, &mut [&mut Block])) {
    for function in &mut module.functions {
        each(&mut module.exprs, &mut [&mut function.prologue, &mut function.body, &mut function.finally]);
    }
    for set in module.kernel_sets_mut() {
        set.kernels.iter_mut().for_each(|kernel| each(&mut set.exprs, &mut [&mut kernel.body]));
    }
}
