//! The operations that are one instruction of AVX2 or AVX-512.
//!
//! Selection, the capabilities that legalisation is told of, and the inline assembly of emitted C all read this table.
//! A row has the mnemonics for lanes of 8, 16, 32 and 64 bits.

use iced_x86::Mnemonic::{self, INVALID as NONE, *};

use crate::ir::{Features, Op, Scalar, Type};

pub fn by_size(scalar: Scalar, row: [Mnemonic; 4]) -> Mnemonic {
    row[scalar.bytes().ilog2() as usize]
}

/// A row for floats has a scalar `f32` and `f64`, and then vectors of them.
pub fn by_float(ty: Type, row: [Mnemonic; 4]) -> Mnemonic {
    row[2 * usize::from(ty.is_vector()) + usize::from(ty.scalar == Scalar::F64)]
}

/// As an assembler spells it.
pub fn name(mnemonic: Mnemonic) -> String {
    format!("{mnemonic:?}").to_lowercase()
}

fn if_any(mnemonic: Mnemonic) -> Option<Mnemonic> {
    (mnemonic != NONE).then_some(mnemonic)
}

/// Marks the entries that only AVX-512 has.
fn only_avx512(features: Features) -> impl Fn(Mnemonic) -> Mnemonic {
    move |mnemonic| if features.contains(Features::AVX512) { mnemonic } else { NONE }
}

fn only_vbmi(features: Features, mnemonic: Mnemonic) -> Mnemonic {
    if features.contains(Features::VBMI) { mnemonic } else { NONE }
}

/// The instruction for an `op` that gives a `ty`, if the CPU has one.
pub fn lanewise(features: Features, op: Op, ty: Type) -> Option<Mnemonic> {
    let (is_avx512, avx512) = (features.contains(Features::AVX512), only_avx512(features));
    if ty.scalar.is_float() {
        let row = match op {
            Op::Add => [Vaddss, Vaddsd, Vaddps, Vaddpd],
            Op::Sub => [Vsubss, Vsubsd, Vsubps, Vsubpd],
            Op::Mul => [Vmulss, Vmulsd, Vmulps, Vmulpd],
            Op::Div => [Vdivss, Vdivsd, Vdivps, Vdivpd],
            Op::Min => [Vminss, Vminsd, Vminps, Vminpd],
            Op::Max => [Vmaxss, Vmaxsd, Vmaxps, Vmaxpd],
            Op::Sqrt => [Vsqrtss, Vsqrtsd, Vsqrtps, Vsqrtpd],
            Op::Floor | Op::Ceil | Op::Round | Op::Trunc if is_avx512 => {
                [Vrndscaless, Vrndscalesd, Vrndscaleps, Vrndscalepd]
            }
            Op::Floor | Op::Ceil | Op::Round | Op::Trunc => [Vroundss, Vroundsd, Vroundps, Vroundpd],
            _ => return None,
        };
        return Some(by_float(ty, row));
    }
    let row = match (op, ty.scalar.is_signed()) {
        (Op::Add, _) => [Vpaddb, Vpaddw, Vpaddd, Vpaddq],
        (Op::Sub, _) => [Vpsubb, Vpsubw, Vpsubd, Vpsubq],
        (Op::Mul, _) => [NONE, Vpmullw, Vpmulld, avx512(Vpmullq)],
        (Op::Min, true) => [Vpminsb, Vpminsw, Vpminsd, avx512(Vpminsq)],
        (Op::Min, false) => [Vpminub, Vpminuw, Vpminud, avx512(Vpminuq)],
        (Op::Max, true) => [Vpmaxsb, Vpmaxsw, Vpmaxsd, avx512(Vpmaxsq)],
        (Op::Max, false) => [Vpmaxub, Vpmaxuw, Vpmaxud, avx512(Vpmaxuq)],
        (Op::And, _) if is_avx512 => [Vpandd, Vpandd, Vpandd, Vpandq],
        (Op::Or, _) if is_avx512 => [Vpord, Vpord, Vpord, Vporq],
        (Op::Xor, _) if is_avx512 => [Vpxord, Vpxord, Vpxord, Vpxorq],
        (Op::And, _) => [Vpand; 4],
        (Op::Or, _) => [Vpor; 4],
        (Op::Xor, _) => [Vpxor; 4],
        (Op::Shl, _) => [NONE, avx512(Vpsllvw), Vpsllvd, Vpsllvq],
        (Op::Shr, true) => [NONE, avx512(Vpsravw), Vpsravd, avx512(Vpsravq)],
        (Op::Shr, false) => [NONE, avx512(Vpsrlvw), Vpsrlvd, Vpsrlvq],
        (Op::MulHigh, true) => [NONE, Vpmulhw, NONE, NONE],
        (Op::MulHigh, false) => [NONE, Vpmulhuw, NONE, NONE],
        (Op::Average, false) => [Vpavgb, Vpavgw, NONE, NONE],
        (Op::SaturatingAdd, true) => [Vpaddsb, Vpaddsw, NONE, NONE],
        (Op::SaturatingAdd, false) => [Vpaddusb, Vpaddusw, NONE, NONE],
        (Op::SaturatingSub, true) => [Vpsubsb, Vpsubsw, NONE, NONE],
        (Op::SaturatingSub, false) => [Vpsubusb, Vpsubusw, NONE, NONE],
        (Op::MulPairs, _) => [NONE, NONE, Vpmaddwd, NONE],
        (Op::MulHalves, true) => [NONE, NONE, NONE, Vpmuldq],
        (Op::MulHalves, false) => [NONE, NONE, NONE, Vpmuludq],
        (Op::Pack, true) => [Vpacksswb, Vpackssdw, NONE, NONE],
        (Op::Pack, false) => [Vpackuswb, Vpackusdw, NONE, NONE],
        // These two are AVX2's, which give vectors.
        (Op::Eq, _) => [Vpcmpeqb, Vpcmpeqw, Vpcmpeqd, Vpcmpeqq],
        (Op::Lt, _) => [Vpcmpgtb, Vpcmpgtw, Vpcmpgtd, Vpcmpgtq],
        _ => return None,
    };
    if_any(by_size(ty.scalar, row))
}

/// The immediate of a rounding instruction, with 8 added, which suppresses the inexact exception.
pub fn rounding_mode(op: Op) -> Option<i64> {
    (8..).zip([Op::Round, Op::Floor, Op::Ceil, Op::Trunc]).find_map(|(mode, each)| (each == op).then_some(mode))
}

/// Picks lanes by a vector of indices, across a register of 32 bytes or more.
pub fn permute(features: Features, scalar: Scalar) -> Option<Mnemonic> {
    let avx512 = only_avx512(features);
    if_any(by_size(scalar, [only_vbmi(features, Vpermb), avx512(Vpermw), Vpermd, avx512(Vpermq)]))
}

/// Picks lanes from two registers, and overwrites the indices.
pub fn permute_pair(features: Features, scalar: Scalar) -> Option<Mnemonic> {
    if_any(by_size(scalar, [only_vbmi(features, Vpermi2b), Vpermi2w, Vpermi2d, Vpermi2q].map(only_avx512(features))))
}

/// AVX-512's move of the lanes that a mask chooses.
pub fn masked_move(scalar: Scalar) -> Mnemonic {
    by_size(scalar, [Vmovdqu8, Vmovdqu16, Vmovdqu32, Vmovdqu64])
}

pub fn commutes(op: Op, scalar: Scalar) -> bool {
    match op {
        // Of two floats that do not compare, the second is taken.
        Op::Min | Op::Max => !scalar.is_float(),
        Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor => true,
        _ => matches!(op, Op::MulHigh | Op::Average | Op::SaturatingAdd | Op::MulPairs | Op::MulHalves),
    }
}

/// By a count that all lanes share.
pub fn shift(op: Op, scalar: Scalar) -> Mnemonic {
    let row = match (op, scalar.is_signed()) {
        (Op::Shl, _) => [NONE, Vpsllw, Vpslld, Vpsllq],
        (_, true) => [NONE, Vpsraw, Vpsrad, Vpsraq],
        (_, false) => [NONE, Vpsrlw, Vpsrld, Vpsrlq],
    };
    by_size(scalar, row)
}

/// Between vectors of different types. From a float to an integer it truncates, and does not saturate.
pub fn conversion(features: Features, to: Scalar, from: Scalar) -> Option<Mnemonic> {
    use Scalar::*;
    let avx512 = only_avx512(features);
    if_any(match (from, to) {
        (F32, F64) => Vcvtps2pd,
        (F64, F32) => Vcvtpd2ps,
        (F16, _) | (_, F16) => NONE,
        (_, F32) if from.is_signed() => by_size(from, [NONE, NONE, Vcvtdq2ps, avx512(Vcvtqq2ps)]),
        (_, F32) => avx512(by_size(from, [NONE, NONE, Vcvtudq2ps, Vcvtuqq2ps])),
        (_, F64) if from.is_signed() => by_size(from, [NONE, NONE, Vcvtdq2pd, avx512(Vcvtqq2pd)]),
        (_, F64) => avx512(by_size(from, [NONE, NONE, Vcvtudq2pd, Vcvtuqq2pd])),
        (F32, _) if to.is_signed() => by_size(to, [NONE, NONE, Vcvttps2dq, avx512(Vcvttps2qq)]),
        (F32, _) => avx512(by_size(to, [NONE, NONE, Vcvttps2udq, Vcvttps2uqq])),
        (F64, _) if to.is_signed() => by_size(to, [NONE, NONE, Vcvttpd2dq, avx512(Vcvttpd2qq)]),
        (F64, _) => avx512(by_size(to, [NONE, NONE, Vcvttpd2udq, Vcvttpd2uqq])),
        _ if to.bits() < from.bits() => avx512(match from.bits() {
            16 => Vpmovwb,
            32 => by_size(to, [Vpmovdb, Vpmovdw, NONE, NONE]),
            _ => by_size(to, [Vpmovqb, Vpmovqw, Vpmovqd, NONE]),
        }),
        (I8, _) => by_size(to, [NONE, Vpmovsxbw, Vpmovsxbd, Vpmovsxbq]),
        (U8, _) => by_size(to, [NONE, Vpmovzxbw, Vpmovzxbd, Vpmovzxbq]),
        (I16, _) => by_size(to, [NONE, NONE, Vpmovsxwd, Vpmovsxwq]),
        (U16, _) => by_size(to, [NONE, NONE, Vpmovzxwd, Vpmovzxwq]),
        (I32, _) => by_size(to, [NONE, NONE, NONE, Vpmovsxdq]),
        (U32, _) => by_size(to, [NONE, NONE, NONE, Vpmovzxdq]),
        _ => NONE,
    })
}

/// `a * b + c` with either part negated, into the register of `c` or else that of `a`.
pub fn fused(ty: Type, negates_product: bool, negates_addend: bool, into_addend: bool) -> Mnemonic {
    let row = match (negates_product, negates_addend, into_addend) {
        (false, false, true) => [Vfmadd231ss, Vfmadd231sd, Vfmadd231ps, Vfmadd231pd],
        (false, false, false) => [Vfmadd213ss, Vfmadd213sd, Vfmadd213ps, Vfmadd213pd],
        (false, true, true) => [Vfmsub231ss, Vfmsub231sd, Vfmsub231ps, Vfmsub231pd],
        (false, true, false) => [Vfmsub213ss, Vfmsub213sd, Vfmsub213ps, Vfmsub213pd],
        (true, false, true) => [Vfnmadd231ss, Vfnmadd231sd, Vfnmadd231ps, Vfnmadd231pd],
        (true, false, false) => [Vfnmadd213ss, Vfnmadd213sd, Vfnmadd213ps, Vfnmadd213pd],
        (true, true, true) => [Vfnmsub231ss, Vfnmsub231sd, Vfnmsub231ps, Vfnmsub231pd],
        (true, true, false) => [Vfnmsub213ss, Vfnmsub213sd, Vfnmsub213ps, Vfnmsub213pd],
    };
    by_float(ty, row)
}
