//! A small x86-64 back end, for vectors of 256 and 512 bits, which Cranelift lacks.
//!
//! It takes each function that holds a vector or a prefetch, whole, so no value crosses between two back ends and nothing is
//! declined. `select` chooses instructions on virtual registers, regalloc2 assigns real ones, and iced-x86 encodes.
//! The bytes go into Cranelift's module, beside the functions that have no vectors.

mod allocate;
mod capabilities;
mod emit;
mod encode;
pub mod instructions;
mod machine;
mod select;
mod spills;

pub use capabilities::{capabilities, serves};
pub use emit::{Assembled, Options, Reach};
pub use machine::Symbol;

use crate::ir::{Exprs, Features, Function, Stmt, contains, roots_in};

/// Whether `function` is this back end's to compile.
pub fn takes(exprs: &Exprs, function: &Function, features: Features) -> bool {
    // Cranelift prefetches by a load, which could fault.
    let prefetches = || contains(&function.body, &|stmt| matches!(stmt, Stmt::Prefetch(_)));
    let has_vectors = || exprs.reachable(&roots_in(&function.body)).iter().any(|&id| exprs.ty(id).is_vector());
    serves(features) && (has_vectors() || prefetches())
}

pub fn compile(exprs: &Exprs, function: &Function, options: Options) -> Result<Assembled, String> {
    let mut code = tracing::debug_span!("select").in_scope(|| select::select(exprs, function, options.features))?;
    code.remove_dead_values();
    let allocated = tracing::debug_span!("allocate").in_scope(|| allocate::allocate(&code, options.features))?;
    tracing::debug_span!("emit").in_scope(|| emit::emit(&code, &allocated, options))
}
