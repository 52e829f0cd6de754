//! Shader export, for users who bring their own runtime: the kernels as source, and the host code as JSON.
//!
//! The kernels are written once, as WGSL, which naga checks and translates. So the MSL and the HLSL come from the
//! very text that the tests run.

mod interface;
mod launches;
mod translate;
mod wgsl;

pub use translate::Language;

use crate::ir::{Capabilities, Diagnosed, Diagnostic, Exprs, Features, Kernel, Location, Module, Scalar, VarId};
use crate::ir::{roots_in, unless_mistaken, updated_atomically};

/// Of the host, which is the user's interpreter of the JSON. It computes no stage, and so sees no vector.
pub const CAPABILITIES: Capabilities = Capabilities {
    features: Features::empty(),
    vector_bytes: 16,
    fused_multiply_add: false,
    streamed_bytes: None,
    prefetches_anywhere: false,
    has: |_, _, _, _| false,
};

/// The most characters of a user's name that an identifier keeps.
const LONGEST_NAME: usize = 40;

/// Refuses the kernels that no shader can express. The other functions take only a module that passes.
pub fn check(module: &Module, pipeline: Location) -> Diagnosed<()> {
    let (exprs, kernels) = kernels(module);
    let refuse = |kernel: &Kernel| {
        let (lacked, remedy) = match () {
            () if exprs.reachable(&roots_in(&kernel.body)).into_iter().any(|id| exprs.scalar(id) == Scalar::F64) => {
                ("f64 values", "use f32 in that stage and in what it reads")
            }
            () if updated_atomically(exprs, &kernel.body).values().any(|ty| ty.bits() == 64) => {
                ("atomic updates of 64 bits", "use `rfactor`, or a narrower type")
            }
            () => return None,
        };
        let cause = format!("the kernel of `{}` has {lacked}, which shaders lack", kernel.name);
        Some(Diagnostic::new(kernel.location.unwrap_or(pipeline), cause, remedy))
    };
    unless_mistaken((), kernels.iter().filter_map(refuse).collect())
}

/// One entry point for each kernel. An error is naga's.
pub fn source(module: &Module, language: Language) -> Result<String, String> {
    translate::translate(wgsl::write(module), language)
}

pub fn launches(module: &Module) -> String {
    format!("{}\n", launches::describe(module))
}

/// With the arena that holds their expressions.
fn kernels(module: &Module) -> (&Exprs, &[Kernel]) {
    module.kernel_sets().first().map_or((&module.exprs, &[]), |set| (&set.exprs, &set.kernels))
}

/// The letters and digits of `name`, in words joined by `_`. It starts with a letter.
fn spelled(name: &str) -> String {
    let name: String = name.trim_start_matches(|c: char| !c.is_ascii_alphabetic()).chars().take(LONGEST_NAME).collect();
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "t".into() } else { words.join("_") }
}

/// It ends in `_` and a number, as no keyword does, and no name of our own.
fn identifier(exprs: &Exprs, var: VarId) -> String {
    format!("{}_{}", spelled(&exprs[var].name), var.index())
}
