//! The vector instructions that emitted C asks for by name.
//!
//! clang finds most of them in plain vector code, and gcc few. Inline assembly serves both, and needs no header:
//! `<immintrin.h>` takes longer to read than most pipelines take to compile.

use super::names::{scalar_type, short_type};
use crate::codegen::x86::instructions::{self as table, name};
use crate::ir::{Features, Op, Scalar, Type};

/// The body of a helper whose operands are `a`, `b` and `c`.
pub enum Instruction {
    ForGcc(String),
    ForBoth(String),
    /// For clang, and for gcc.
    Apart(String, String),
}

/// `from` is the type of the last operand.
pub fn named(features: Features, op: Op, to: Type, from: Type) -> Option<Instruction> {
    let from = if op == Op::LoadFirst { to } else { from };
    let found = match op {
        Op::AnyLane { .. } => features.contains(Features::SSE2).then(|| any_sign_bit(from)),
        Op::Mul | Op::Div if to.scalar.is_float() => Some(never_fused(features, op, to)),
        _ if !to.is_vector() || to.bytes().min(from.bytes()) < 8 => None,
        _ if features.contains(Features::AVX2) && to.bytes().max(from.bytes()) >= 16 => x86(features, op, to, from),
        _ if features.contains(Features::NEON) && to.bytes() == from.bytes() => neon(op, to, from),
        _ => None,
    };
    found.or_else(|| {
        matches!(op, Op::Permute | Op::PermuteBytes)
            .then(|| Instruction::ForGcc("return __builtin_shuffle(a, b);".into()))
    })
}

fn assembly(to: Type, text: &str, outputs: &str, inputs: &str) -> String {
    format!("{} r;\n    __asm__(\"{text}\" : {outputs} : {inputs});\n    return r;", short_type(to))
}

fn x86(features: Features, op: Op, to: Type, from: Type) -> Option<Instruction> {
    use Instruction::{ForBoth, ForGcc};
    let (bits, lanewise) = (to.scalar.bits(), || table::lanewise(features, op, to).map(name));
    let run = |text: String, inputs: &str| assembly(to, &text, "\"=v\"(r)", inputs);
    let unary = |name: String| run(format!("{name} %1, %0"), "TIN_OPERAND(a)");
    let binary = |name: String| run(format!("{name} %2, %1, %0"), "\"v\"(a), TIN_OPERAND(b)");
    Some(match op {
        Op::Min | Op::Max if to.scalar.is_float() => ForGcc(binary(lanewise()?)),
        Op::Min | Op::Max | Op::Average | Op::SaturatingAdd | Op::SaturatingSub => ForBoth(binary(lanewise()?)),
        Op::MulHigh | Op::MulPairs | Op::MulHalves | Op::Pack => ForBoth(binary(lanewise()?)),
        Op::Mul if bits == 16 => ForBoth(run(format!("{} %1, %2, %0", lanewise()?), "TIN_OPERAND(a), \"v\"(b)")),
        Op::Sqrt => ForBoth(unary(lanewise()?)),
        _ if let Some(mode) = table::rounding_mode(op) => ForBoth(unary(format!("{} ${mode},", lanewise()?))),
        Op::Cast if to.scalar.is_integer() && from.scalar.is_integer() => {
            let name = name(table::conversion(features, to.scalar, from.scalar)?);
            ForGcc(if to.bytes() > from.bytes() { unary(name) } else { run(format!("{name} %1, %0"), "\"v\"(a)") })
        }
        Op::Fma => {
            let precision = if to.scalar == Scalar::F32 { "ps" } else { "pd" };
            ForGcc(match to.bytes() {
                64 => format!("return __builtin_ia32_vfmadd{precision}512_mask(a, b, c, -1, 4);"),
                32 => format!("return __builtin_ia32_vfmadd{precision}256(a, b, c);"),
                _ => format!("return __builtin_ia32_vfmadd{precision}(a, b, c);"),
            })
        }
        Op::Permute if to.bytes() >= 32 => {
            let name = name(table::permute(features, to.scalar)?);
            ForBoth(run(format!("{name} %2, %1, %0"), "\"v\"(b), TIN_OPERAND(a)"))
        }
        Op::PermuteBytes => ForBoth(binary("vpshufb".into())),
        Op::PermutePair => ForBoth(format!(
            "__asm__(\"{} %2, %1, %0\" : \"+v\"(c) : \"v\"(a), TIN_OPERAND(b));\n    return ({})c;",
            name(table::permute_pair(features, to.scalar)?),
            short_type(to)
        )),
        Op::LoadFirst if features.contains(Features::AVX512) => {
            let place = format!("*(const char (*)[{}])((const char *)a + {} * b)", to.bytes(), bits / 8);
            ForBoth(run(
                format!("{} %1, %0%{{%2%}}%{{z%}}", name(table::masked_move(to.scalar))),
                &format!("\"m\"({place}), {}", first_lanes("c")),
            ))
        }
        Op::LoadFirst if bits >= 32 => {
            let place = format!("*(const char (*)[{}])((const char *)a + {} * b)", to.bytes(), bits / 8);
            let load = assembly(to, "vmaskmovps %1, %2, %0", "\"=x\"(r)", &format!("\"m\"({place}), \"x\"(mask)"));
            ForBoth(format!("{}\n    {load}", first_words(to, "c")))
        }
        Op::Gather if bits == 32 => return gather(to, from, 4),
        Op::GatherWords => return gather(to, from, 1),
        _ => return None,
    })
}

/// With `-ffp-contract=fast` clang disregards pragmas, but it cannot fuse a result that has passed through assembly.
/// A division by a power of two becomes a multiply too.
fn never_fused(features: Features, op: Op, ty: Type) -> Instruction {
    let name = if ty.is_vector() { short_type(ty) } else { scalar_type(ty.scalar) };
    let (value, class) =
        (if op == Op::Mul { "a * b" } else { "a / b" }, if features.contains(Features::NEON) { 'w' } else { 'v' });
    let hide = |operand: &str| format!("__asm__(\"\" : \"+{class}\"({operand}));");
    let clangs = match ty.is_vector() && ty.bytes() == 8 {
        _ if !features.has_vectors() => format!("{name} r = {value};\n{}\n    return r;", hidden_anywhere(ty)),
        // No register of x86 takes a vector of this size.
        true => format!("union {{ {name} r; double d; }} u = {{{value}}};\n    {}\n    return u.r;", hide("u.d")),
        false => format!("{name} r = {value};\n    {}\n    return r;", hide("r")),
    };
    Instruction::Apart(clangs, format!("return {value};"))
}

/// Passes `r` through assembly on a machine that is not known yet.
fn hidden_anywhere(ty: Type) -> String {
    let [x86, arm, memory] = ['x', 'w', 'm'].map(|class| format!("    __asm__(\"\" : \"+{class}\"(r));"));
    match ty.is_vector() {
        true => memory,
        false => format!("#if defined(__SSE2__)\n{x86}\n#elif defined(__aarch64__)\n{arm}\n#else\n{memory}\n#endif"),
    }
}

/// For every x86.
fn any_sign_bit(mask: Type) -> Instruction {
    let name = ["pmovmskb128", "pmovmskb256", "cvtb2mask512"][(mask.bytes() / 16).ilog2() as usize];
    let bytes = format!("char __attribute__((vector_size({})))", mask.bytes());
    Instruction::ForBoth(format!("return __builtin_ia32_{name}(({bytes})a) != 0;"))
}

/// From the pointer `a`, the index `b` and the offsets `c`, in units of `scale` bytes. Assembly could not say which memory it reads.
fn gather(to: Type, offsets: Type, scale: u8) -> Option<Instruction> {
    let (clangs, gccs, mask) = match (offsets.scalar, offsets.lanes) {
        (Scalar::I32, 16) => ("gathersiv16si", "gathersiv16si", "0xffff"),
        (Scalar::I64, 8) => ("gatherdiv16si", "gatherdiv16si", "0xff"),
        (Scalar::I32, 8) => ("gatherd_d256", "gathersiv8si", "~none"),
        (Scalar::I64, 4) => ("gatherq_d256", "gatherdiv4si256", "~none"),
        _ => return None,
    };
    let body = |name: &str| {
        let vector = |element: &str, ty: Type| format!("{element} __attribute__((vector_size({})))", ty.bytes());
        let steps = vector(if offsets.scalar == Scalar::I32 { "int" } else { "long long" }, offsets);
        format!(
            "{} none = {{0}};\n    return ({})__builtin_ia32_{name}(none, (const int *)(const void *)((const char *)a + {scale} * b), ({steps})c, {mask}, {scale});",
            vector("int", to),
            short_type(to)
        )
    };
    Some(if clangs == gccs { Instruction::ForBoth(body(gccs)) } else { Instruction::Apart(body(clangs), body(gccs)) })
}

/// The mask operand for as many lanes as the variable `count` says.
pub fn first_lanes(count: &str) -> String {
    format!("\"Yk\"(__builtin_ia32_bzhi_di(~0ull, {count}))")
}

/// For AVX2: a statement that declares `mask`, for as many lanes of `ty` as the variable `count` says.
pub fn first_words(ty: Type, count: &str) -> String {
    let lanes: Vec<String> = (0..ty.bytes() / 4).map(|word| (4 * word / ty.scalar.bytes()).to_string()).collect();
    let words = format!("typedef int32_t words __attribute__((vector_size({})));", ty.bytes());
    format!("{words}\n    words lanes = {{{}}}, mask = lanes < (int32_t){count};", lanes.join(", "))
}

fn neon(op: Op, to: Type, from: Type) -> Option<Instruction> {
    let shape = |ty: Type| format!("{}{}", ty.lanes, ["b", "h", "s", "d"][ty.scalar.bytes().ilog2() as usize]);
    let (all, half, bits) = (shape(to), shape(to.with_lanes(to.lanes / 2)), to.scalar.bits());
    let sign = if to.scalar.is_signed() { "s" } else { "u" };
    let (a, both) = ("\"w\"(a)", "\"w\"(a), \"w\"(b)");
    let unary = |name: &str| assembly(to, &format!("{name} %0.{all}, %1.{all}"), "\"=w\"(r)", a);
    let binary = |name: &str| assembly(to, &format!("{sign}{name} %0.{all}, %1.{all}, %2.{all}"), "\"=w\"(r)", both);
    Some(Instruction::ForBoth(match op {
        Op::Sqrt => unary("fsqrt"),
        Op::Round => unary("frintn"),
        Op::Floor => unary("frintm"),
        Op::Ceil => unary("frintp"),
        Op::Trunc => unary("frintz"),
        Op::Fma => {
            assembly(to, &format!("fmla %0.{all}, %1.{all}, %2.{all}"), "\"=w\"(r)", &format!("{both}, \"0\"(c)"))
        }
        Op::SaturatingAdd => binary("qadd"),
        Op::SaturatingSub => binary("qsub"),
        _ if bits == 64 || to.scalar.is_float() => return None,
        Op::Min => binary("min"),
        Op::Max => binary("max"),
        Op::Average => binary("rhadd"),
        Op::HalvingAdd => binary("hadd"),
        Op::Distance => binary("abd"),
        _ if to.bytes() < 16 => return None,
        Op::MulHigh => {
            let wide = shape(to.scalar.with_bits(2 * bits).lanes(to.lanes / 2));
            let text = format!(
                "{sign}mull %0.{wide}, %2.{half}, %3.{half}; {sign}mull2 %1.{wide}, %2.{all}, %3.{all}; \
                 uzp2 %0.{all}, %0.{all}, %1.{all}"
            );
            format!("{} high;\n    {}", short_type(to), assembly(to, &text, "\"=&w\"(r), \"=w\"(high)", both))
        }
        Op::PermuteBytes => assembly(to, "tbl %0.16b, {%1.16b}, %2.16b", "\"=w\"(r)", both),
        Op::Pack => {
            let (name, wide) = (if to.scalar.is_signed() { "sqxtn" } else { "sqxtun" }, shape(from));
            assembly(to, &format!("{name} %0.{half}, %1.{wide}; {name}2 %0.{all}, %2.{wide}"), "\"=&w\"(r)", both)
        }
        _ => return None,
    }))
}
