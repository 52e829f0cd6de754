//! What this back end can do, as told to legalisation.

use crate::ir::{Capabilities, Op, Scalar, Simd, Type};

pub fn serves(simd: Simd) -> bool {
    matches!(simd, Simd::Avx2 | Simd::Avx512)
}

pub fn capabilities(simd: Simd) -> Capabilities {
    Capabilities { simd, vector_bytes: simd.vector_bytes(), fused_multiply_add: true, streamed_bytes: Some(16), has }
}

pub fn has(simd: Simd, op: Op, to: Type, from: Type) -> bool {
    use Scalar::{F32, F64, I32, I64};
    let (bits, is_avx512) = (to.scalar.bits(), simd == Simd::Avx512);
    match op {
        _ if !to.is_vector() => true,
        Op::Floor | Op::Ceil | Op::Round | Op::Trunc | Op::MulPairs | Op::MulHalves => true,
        Op::Mul => bits > 8,
        Op::MulHigh => bits == 16,
        Op::Min | Op::Max => is_avx512 || bits < 64 || to.scalar.is_float(),
        Op::Shl | Op::Shr if is_avx512 => bits > 8,
        Op::Shl | Op::Shr => bits >= 32 && (op, to.scalar) != (Op::Shr, I64),
        Op::Average => bits <= 16 && to.scalar.is_unsigned(),
        Op::SaturatingAdd | Op::SaturatingSub => bits <= 16,
        Op::Cast if to.scalar.is_integer() => is_avx512 || 2 * bits >= from.scalar.bits(),
        Op::Cast => matches!(from.scalar, I32 | F32 | F64) || (is_avx512 && from.scalar.bits() >= 32),
        Op::Convert => is_avx512 || to.scalar == I32,
        Op::Permute => bits < 64 || is_avx512 || to.bytes() == 16,
        Op::PermutePair => is_avx512 && bits > 8 && to.bytes() >= 16,
        Op::Pack => bits <= 16 && to.bytes() >= 16,
        Op::LoadFirst => is_avx512,
        // The spare lanes of narrower offsets would be read from too.
        Op::Gather => bits == 32 && matches!(from.scalar, I32 | I64) && from.bytes() >= 16,
        _ => false,
    }
}
