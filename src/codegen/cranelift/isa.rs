//! What the machine can do, as told to Cranelift and to legalisation.

use cranelift_codegen::isa::{OwnedTargetIsa, lookup_by_name};
use cranelift_codegen::settings::{self, Configurable};

use crate::codegen::x86;
use crate::ir::{Capabilities, Features, Module, Op, Platform, Scalar, Target, Type};

pub const VECTOR_BYTES: u32 = 16;

const SETTINGS: [(&str, &str); 5] = [
    ("opt_level", "none"),
    ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
    ("enable_probestack", "true"),
    ("probestack_strategy", "inline"),
    ("unwind_info", "false"),
];

/// Cranelift's settings for each feature beyond a baseline.
const FEATURE_SETTINGS: [(Features, &[&str]); 4] = [
    (Features::SSE41, &["has_sse3", "has_ssse3", "has_sse41"]),
    (Features::AVX2, &["has_sse42", "has_avx", "has_avx2"]),
    (Features::FMA, &["has_fma"]),
    (Features::AVX512, &["has_avx512f", "has_avx512dq", "has_avx512vl"]),
];

/// With the platform's features and no others. Portable code is compiled for this machine's baseline.
pub fn for_platform(platform: Platform, settings: &[(&str, &str)]) -> Result<OwnedTargetIsa, String> {
    let mut flags = settings::builder();
    for (name, value) in SETTINGS.iter().chain(settings) {
        flags.set(name, value).map_err(|error| error.to_string())?;
    }
    let triple = platform.triple().or_else(|| Platform::host().triple()).expect("this machine has one");
    let mut isa = lookup_by_name(&triple).map_err(|error| error.to_string())?;
    let added = platform.features - platform.baseline().features;
    for feature in FEATURE_SETTINGS.iter().filter(|each| added.contains(each.0)).flat_map(|each| each.1) {
        isa.enable(feature).map_err(|error| error.to_string())?;
    }
    isa.finish(settings::Flags::new(flags)).map_err(|error| error.to_string())
}

/// Whether it is an x86 without SSE4.1, for which Cranelift turns rounding and shuffles into library calls.
pub fn lacks_sse41(features: Features) -> bool {
    features.contains(Features::SSE2) && !features.contains(Features::SSE41)
}

pub fn capabilities(target: &Target) -> Capabilities {
    let features = target.platform.features;
    if x86::serves(features) {
        return x86::capabilities(features);
    }
    Capabilities {
        features,
        vector_bytes: if features.has_vectors() { VECTOR_BYTES } else { 0 },
        fused_multiply_add: features.contains(Features::FMA),
        streamed_bytes: None,
        prefetches_anywhere: false,
        has,
    }
}

fn has(features: Features, op: Op, to: Type, from: Type) -> bool {
    use Scalar::{F32, F64, I32, U32};
    let bits = to.scalar.bits();
    match op {
        _ if !to.is_vector() => true,
        Op::Floor | Op::Ceil | Op::Round | Op::Trunc | Op::Permute | Op::PermuteBytes if lacks_sse41(features) => false,
        Op::Average => to.scalar.is_unsigned() && bits <= 16,
        Op::SaturatingAdd | Op::SaturatingSub => bits <= 16,
        Op::Mul | Op::Floor | Op::Ceil | Op::Round | Op::Trunc => true,
        Op::MulHigh => matches!(bits, 16 | 32),
        Op::Min | Op::Max => to.scalar.is_float() || bits < 64,
        Op::Cast if to.scalar.is_integer() && from.scalar.is_integer() => {
            bits.max(from.scalar.bits()) <= 2 * bits.min(from.scalar.bits())
        }
        Op::Cast => matches!((from.scalar, to.scalar), (I32 | U32 | F64, F32) | (I32 | F32, F64)),
        Op::Convert => (from.scalar, to.scalar) == (F32, I32),
        Op::Permute => bits == 32,
        Op::PermuteBytes => to.bytes() == VECTOR_BYTES,
        _ => false,
    }
}

/// Says which functions go to the x86 back end, if any do.
pub fn division_of_work(module: &Module) -> Option<String> {
    let (mut wide, mut narrow) = (Vec::new(), Vec::new());
    for function in &module.functions {
        let list =
            if x86::takes(&module.exprs, function, module.target.platform.features) { &mut wide } else { &mut narrow };
        let name = format!("`{}`", function.description.escape_debug());
        if !list.contains(&name) {
            list.push(name);
        }
    }
    let rest = if narrow.is_empty() { String::new() } else { format!("; Cranelift compiles {}", narrow.join(", ")) };
    (!wide.is_empty()).then(|| format!("the x86 back end compiles {}{rest}", wide.join(", ")))
}
