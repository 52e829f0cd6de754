//! What this back end can do, as told to legalisation.

use super::instructions;
use crate::ir::{Capabilities, Features, Op, Scalar, Type};

pub fn serves(features: Features) -> bool {
    features.contains(Features::AVX2)
}

pub fn capabilities(features: Features) -> Capabilities {
    Capabilities {
        features,
        vector_bytes: features.vector_bytes(),
        fused_multiply_add: features.contains(Features::FMA),
        streamed_bytes: Some(16),
        prefetches_anywhere: true,
        has,
    }
}

/// What is one instruction, and the few operations that selection builds from several.
pub fn has(features: Features, op: Op, to: Type, from: Type) -> bool {
    let bits = to.scalar.bits();
    let converts = || instructions::conversion(features, to.scalar, from.scalar).is_some();
    match op {
        _ if !to.is_vector() => true,
        // From the products of their halves.
        Op::Mul if bits == 64 => true,
        // A shuffle of bytes halves their width.
        Op::Cast if to.scalar.is_integer() => 2 * bits >= from.scalar.bits() || converts(),
        Op::Cast | Op::Convert => converts(),
        // `vpermilps` and `vpermilpd` serve 16 bytes.
        Op::Permute => {
            (bits >= 32 && to.bytes() == 16)
                || (to.bytes() >= 16 && instructions::permute(features, to.scalar).is_some())
        }
        Op::PermuteBytes => true,
        Op::PermutePair | Op::Pack if to.bytes() < 16 => false,
        Op::PermutePair => instructions::permute_pair(features, to.scalar).is_some(),
        Op::LoadFirst => bits >= 32 || features.contains(Features::AVX512),
        // The unused lanes of narrower offsets would be read from too.
        Op::Gather => bits == 32 && matches!(from.scalar, Scalar::I32 | Scalar::I64) && from.bytes() >= 16,
        _ => instructions::lanewise(features, op, to).is_some(),
    }
}
