//! Reduces every expression to what a back end takes, so that no back end has to.
//!
//! Needs outlined functions and kernels. Leaves the legal code that `ir::verify` describes. Each step
//! works on the result of the one before:
//!
//! 1. `narrow`: `Idx` vectors, and a kernel's addresses, in 32 bits where that is exact;
//! 2. `half`: `f16` as 16-bit integers, with arithmetic in `f32`;
//! 3. `idioms`: integer vectors in the fewest bits, and by fixed-point instructions;
//! 4. `operations`: math functions, Euclidean division, saturating casts and bools in memory;
//! 5. `masks`: vectors of bools as integer masks;
//! 6. `split`: vectors of the target's width, and only the vector operations that it has.
//!
//! Kernels have no vector arithmetic, so they take steps 1, 2 and 4, and then `words` and `workarounds`.

mod casts;
mod division;
mod fixed_point;
mod half;
mod idioms;
mod loads;
mod masks;
mod narrow;
mod operations;
mod split;
mod substitutes;
mod swaps;
mod words;
mod workarounds;

pub use masks::any_lane;
use operations::Floats;
pub use swaps::expand_atomics;

use crate::ir::{Block, Capabilities, ExprId, Exprs, KernelSet, Map, Module, Scalar, Stmt, visit_mut};

pub fn legalise_host(module: &mut Module, host: &Capabilities) {
    let exprs = &mut module.exprs;
    let mut halves = half::Halves::default();
    for function in &mut module.functions {
        halves.lower_params(exprs, function);
        for block in [&mut function.prologue, &mut function.body, &mut function.finally] {
            narrow::narrow(exprs, block, false, &[]);
            halves.lower(exprs, block);
            idioms::find(exprs, block, host);
            operations::expand(
                exprs,
                block,
                Floats {
                    has_fma: host.fused_multiply_add,
                    is_fma_exact: host.fused_multiply_add,
                    has_rough_div: false,
                },
            );
            masks::lower(exprs, block);
            split::split(exprs, block, host);
        }
    }
}

pub fn legalise_kernels(module: &mut Module) {
    let has_large_buffers = module.target.has_large_buffers;
    for KernelSet { capabilities: api, exprs, kernels } in module.kernel_sets_mut() {
        let floats = Floats { has_fma: api.fused_multiply_add, is_fma_exact: api.exact_fma, has_rough_div: true };
        for kernel in kernels {
            let large =
                kernel.buffers.iter().map(|buffer| buffer.var).filter(|_| has_large_buffers && api.wide_indices);
            narrow::narrow(exprs, &mut kernel.body, true, &Vec::from_iter(large));
            half::Halves::default().lower(exprs, &mut kernel.body);
            operations::expand(exprs, &mut kernel.body, floats);
            workarounds::hide_constants(exprs, kernel, api);
            words::wrap_once(exprs, &mut kernel.body);
            workarounds::hide_narrow_integers(exprs, kernel, api);
            kernel.buffers.iter_mut().for_each(|buffer| buffer.element = stored_as(buffer.element));
        }
    }
}

/// The type in which memory holds `element`.
pub fn stored_as(element: Scalar) -> Scalar {
    match element {
        Scalar::Bool => Scalar::U8,
        Scalar::F16 => Scalar::U16,
        Scalar::Idx => Scalar::I64,
        _ => element,
    }
}

/// The value of type `element` that has been loaded as `stored_as(element)`.
pub fn from_stored(exprs: &mut Exprs, element: Scalar, stored: ExprId) -> ExprId {
    if element == Scalar::F16 { exprs.bitcast(element, stored) } else { exprs.cast(element, stored) }
}

/// Rebuilds every expression of `block` from its leaves up.
fn transform_block(
    exprs: &mut Exprs,
    block: &mut Block,
    done: &mut Map<ExprId, ExprId>,
    mut step: impl FnMut(&mut Exprs, ExprId, &[ExprId]) -> ExprId,
) {
    visit_mut(block, &mut |stmt: &mut Stmt| {
        for id in stmt.exprs_mut() {
            *id = exprs.transform(*id, done, |_, _| true, &mut step);
        }
    });
}
