//! The schedules and targets that go into one file, and which of them can.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::{CompileError, compile};
use crate::ir::{Module, Program, Signature, Step, Target};
use crate::lower::Convention;

/// A pipeline with one schedule, for one target.
pub struct Variant<'a> {
    pub program: Program,
    pub signature: Cow<'a, Signature>,
    pub steps: Vec<Step>,
    pub target: Target,
}

impl Variant<'_> {
    /// `target` is its own, but for the back end.
    pub fn lowered(&self, target: &Target, convention: Convention) -> Result<Module, CompileError> {
        compile::lowered(&self.program, &self.signature, &self.steps, target, convention)
    }
}

/// In order of preference: for a GPU first, and then from the widest vectors down.
pub fn ordered(mut variants: Vec<Variant<'_>>) -> Result<Vec<Variant<'_>>, CompileError> {
    if variants.is_empty() {
        return Err(CompileError::unsupported("there is no variant to compile; list a schedule and a target".into()));
    }
    variants.sort_by_key(|variant| Reverse((variant.target.has_gpu(), variant.target.platform.preference())));
    for (a, b) in variants.iter().zip(&variants[1..]) {
        if let Some(cause) = conflict(a, b) {
            return Err(CompileError::unsupported(format!(
                "`{}` and `{}` cannot share a file: {cause}",
                a.target, b.target
            )));
        }
    }
    Ok(variants)
}

fn conflict(a: &Variant<'_>, b: &Variant<'_>) -> Option<&'static str> {
    let (first, second) = (&a.target, &b.target);
    Some(match () {
        () if !first.platform.has_same_abi(second.platform) => {
            "they are for different architectures; write a file for each"
        }
        () if first.is_profiled != second.is_profiled => "only one has `profile`; give it to all or to none",
        () if second.has_gpu() && first.gpus != second.gpus => {
            "they name different GPUs; name them all in one target, as in `host-cuda-vulkan`"
        }
        () if first.variant_name() == second.variant_name() => "they are for the same machine; leave one out",
        () if a.signature.parameters(&a.program) != b.signature.parameters(&b.program) => {
            "the pipeline's parameters differ between them; give it the same ones for every target"
        }
        () => return None,
    })
}
