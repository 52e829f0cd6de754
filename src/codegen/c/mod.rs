//! The C back end: C11 that is also C++, with the vector extensions of gcc 12 and clang unless it is portable.

mod declarations;
mod expressions;
mod functions;
mod instructions;
mod names;
mod support;
mod temporaries;

use std::fmt::Write;

pub use functions::parameter_names;
use indexmap::IndexSet;
pub use names::{is_function_name, scalar_type};
use support::{Preamble, Support};
use tintype_runtime::abi::HEADER;

use crate::ir::{Capabilities, Data, Features, Module, Op, Platform, Runtime, Stmt, Target, Type, roots_in, visit};

pub fn capabilities(target: &Target) -> Capabilities {
    fn has(features: Features, op: Op, to: Type, from: Type) -> bool {
        let are_integers = to.scalar.is_integer() && from.scalar.is_integer();
        match op {
            // Left to itself, gcc makes dozens of instructions of a cast that skips a width.
            Op::Cast if are_integers && to.bytes() > 2 * from.bytes() => features.vector_bytes() >= 32,
            Op::Cast if are_integers && 2 * to.bytes() < from.bytes() => features.vector_bytes() >= 64,
            Op::MulHigh if to.scalar.bits() == 16 => features.has_vectors(),
            Op::MulHigh | Op::Average | Op::HalvingAdd | Op::Distance | Op::SaturatingAdd | Op::SaturatingSub => {
                instructions::named(features, op, to, from).is_some()
            }
            Op::MulPairs | Op::MulHalves | Op::PermutePair | Op::Pack | Op::Gather | Op::LoadFirst => {
                instructions::named(features, op, to, from).is_some()
            }
            _ => true,
        }
    }
    let features = target.platform.features;
    Capabilities {
        features,
        vector_bytes: if features.has_vectors() { features.vector_bytes() } else { 0 },
        fused_multiply_add: features.contains(Features::FMA),
        streamed_bytes: features.contains(Features::AVX2).then_some(16),
        prefetches_anywhere: features.has_vectors(),
        has,
    }
}

/// Declares the pipeline, and the runtime for its callers.
pub fn header(module: &Module) -> String {
    let name = &module.name;
    let guard = format!("TINTYPE_PIPELINE_{name}_H");
    let parameters: String = module.parameters.iter().map(|each| format!(" *   {}\n", names::describe(each))).collect();
    format!(
        "/* The pipeline `{name}`, written by tintype. */\n\n#ifndef {guard}\n#define {guard}\n\n{HEADER}\n\
         #include <stdbool.h>\n\n{OPEN_C_LINKAGE}\n\
         /**\n * Returns TIN_OK, or an error that tin_error_message explains.\n *\n{parameters} */\n\
         {};\n\n{CLOSE_C_LINKAGE}\n#endif\n",
        functions::entry_prototype(module)
    )
}

const OPEN_C_LINKAGE: &str = "#ifdef __cplusplus\nextern \"C\" {\n#endif\n";
const CLOSE_C_LINKAGE: &str = "#ifdef __cplusplus\n}\n#endif\n";

/// Lines are filled up to this many columns.
const WIDTH: usize = 120;

/// Joins the pieces, which keep their separators, for a statement that starts at `column`.
fn wrapped(pieces: impl IntoIterator<Item = impl AsRef<str>>, column: usize) -> String {
    let (mut text, mut at) = (String::new(), column);
    for piece in pieces {
        let piece = piece.as_ref();
        if at + piece.trim_end().len() > WIDTH && !text.is_empty() {
            at = column + 4;
            text = format!("{}\n{:at$}", text.trim_end(), "");
        }
        text += piece;
        at += piece.len();
    }
    text
}

/// Defines the pipeline. It needs no header of ours and no compiler flags.
pub fn source(module: &Module) -> String {
    let (mut preamble, mut code) = (Preamble::default(), String::new());
    for variant in &module.variants {
        // Each has helpers of its own, compiled for its instructions.
        let mut prefix = "tin_".to_owned();
        if module.variants.len() > 1 {
            prefix += &(variant.target.variant_name() + "_");
            code += &format!("/* The variant for {}. */\n\n", variant.target);
        }
        code += &definitions(variant, Support::new(variant.target.platform.features, prefix, &mut preamble), "static ");
        code += "\n";
    }
    code += &definitions(module, Support::new(module.target.platform.features, "tin_".into(), &mut preamble), "");

    let is_portable = module.target.platform == Platform::PORTABLE;
    let library: &[&str] = if is_portable { &["math", "string"] } else { &[] };
    let includes = ["stdalign", "stdbool", "stddef", "stdint"].iter().chain(library);
    let preamble = preamble.definitions();
    let flag_check = if flags_matter(module) { NO_PART_OF_FAST_MATH } else { "" };
    let sections = [
        format!("/* The pipeline `{}` for {}, written by tintype. */\n", module.name, module.targets()),
        includes.map(|name| format!("#include <{name}.h>\n")).collect(),
        OPEN_C_LINKAGE.to_owned() + &declarations::used_by(&code, is_portable),
        extern_prototypes(module),
        format!("{NO_FAST_MATH}{flag_check}{}{OPEN_OPTIONS}", if is_portable { ONLY_64_BITS } else { "" }),
        preamble,
        format!("{code}\n{CLOSE_OPTIONS}{CLOSE_C_LINKAGE}"),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

/// A module's own helpers, data and functions. `linkage` goes before its entry.
fn definitions(module: &Module, mut support: Support<'_>, linkage: &str) -> String {
    // Tasks follow their callers in the module, so in reverse each is defined before its use.
    let mut functions: Vec<String> =
        (0..module.functions.len()).rev().map(|index| functions::define(module, index, &mut support)).collect();
    functions.last_mut().expect("it has an entry").insert_str(0, linkage);
    let (open, close) = target_pragmas(module.target.platform).unwrap_or_default();
    let sections = [open, support.definitions(), data(module, &support.prefix), functions.join("\n"), close];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

/// Whether a part of `-ffast-math` could change a result. It cannot touch products of integers, as in the checks of sizes.
fn flags_matter(module: &Module) -> bool {
    let exprs = &module.exprs;
    let blocks = module.functions.iter().flat_map(|function| [&function.prologue, &function.body, &function.finally]);
    let nodes = exprs.reachable(&blocks.flat_map(|block| roots_in(block)).collect::<Vec<_>>());
    let is_at_risk = |id| exprs.scalar(id).is_float() && !matches!(exprs.op(id), Op::Const(_) | Op::Cast | Op::Mul);
    nodes.into_iter().any(is_at_risk) || module.variants.iter().any(flags_matter)
}

/// A `clamp` must bound even a NaN, or a look-up by a float could leave its table.
const NO_FAST_MATH: &str = r#"#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "compile this without -ffast-math, which could undo its bounds; use the pipeline's fast_math instead"
#endif
"#;

/// clang has no macro for these flags, and its pragmas do not reach the code generator. So this looks for their effects,
/// which only the optimiser can show.
const NO_PART_OF_FAST_MATH: &str = r#"#if defined(__clang__) && defined(__OPTIMIZE__) && !defined(TIN_HAS_CHECKED_FLAGS)
#define TIN_HAS_CHECKED_FLAGS
#if __has_attribute(error)
__attribute__((error("compile this without -fassociative-math or any other part of -ffast-math; use the pipeline's fast_math instead")))
#endif
void tin_needs_no_part_of_fast_math(void);
#define TIN_SEEM_EQUAL(a, b) ({ union { float f; uint32_t u; } l = {a}, r = {b}; __builtin_constant_p(l.u ^ r.u); })
__attribute__((used)) static void tin_check_flags(float x) {
    if (__extension__(TIN_SEEM_EQUAL(x + 0.0f, x) || TIN_SEEM_EQUAL(x / 3.0f, x * (1.0f / 3.0f))
        || TIN_SEEM_EQUAL(x * 3.0f * 5.0f, x * 15.0f) || __builtin_constant_p(x != x) || __builtin_constant_p(__builtin_isinf(x))))
        tin_needs_no_part_of_fast_math();
}
#endif
"#;

const ONLY_64_BITS: &str = "#if UINTPTR_MAX != UINT64_MAX\n#error \"this pipeline needs a 64-bit machine\"\n#endif\n";

/// These keep the compiler from fusing a multiply with an add, and gcc from any other change to how floats round.
const OPEN_OPTIONS: &str = r#"#if defined(__GNUC__) && !defined(__clang__)
/* gcc warns of accesses on paths that the checks at entry rule out. */
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#pragma GCC push_options
/* The schedule says what is vectorized. gcc 12's own vectorizer has given wrong values and stray loads,
   and its partial redundancy elimination can use a vector's lanes before they are loaded. */
#pragma GCC optimize("fp-contract=off", "no-tree-loop-vectorize", "no-tree-pre")
#pragma GCC optimize("no-unsafe-math-optimizations", "no-associative-math", "no-reciprocal-math", "signed-zeros")
#define TIN_OPERAND "vm"
#else
#pragma STDC FP_CONTRACT OFF
#define TIN_OPERAND "v"
#endif
"#;

const CLOSE_OPTIONS: &str = "#if defined(__GNUC__) && !defined(__clang__)\n#pragma GCC pop_options\n#endif\n";

/// The pragmas before and after code that needs more than its architecture's baseline.
fn target_pragmas(platform: Platform) -> Option<(String, String)> {
    let names = platform.extensions().flat_map(|extension| extension.rustc_features);
    // C compilers spell the others as rustc does.
    let features = names.map(|&name| if name == "bmi1" { "bmi" } else { name }).collect::<Vec<_>>().join(",");
    if features.is_empty() {
        return None;
    }
    // With its generic tuning, gcc loads a 512-bit vector again for each use, although it has registers to spare.
    let has_avx512 = platform.features.contains(Features::AVX512);
    let tuning = if has_avx512 { ",tune=skylake-avx512,prefer-vector-width=512" } else { "" };
    let open = format!(
        r#"#ifdef __clang__
#pragma clang attribute push(__attribute__((target("{features}"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("{features}{tuning}")
#endif
"#
    );
    Some((open, "#ifdef __clang__\n#pragma clang attribute pop\n#else\n#pragma GCC pop_options\n#endif\n".into()))
}

fn extern_prototypes(module: &Module) -> String {
    let mut symbols = IndexSet::new();
    for module in module.variants.iter().chain([module]) {
        for function in &module.functions {
            visit(&function.body, &mut |stmt| {
                if let Stmt::Call { callee: callee @ Runtime::Extern(_), .. } = stmt {
                    symbols.insert(callee.symbol(module));
                }
            });
        }
    }
    let prototype = |symbol| format!("int32_t {symbol}(tin_context *context, const tin_buffer *buffers);\n");
    symbols.iter().map(prototype).collect()
}

fn data(module: &Module, prefix: &str) -> String {
    let mut text = String::new();
    for (index, data) in module.data.iter().enumerate() {
        let Data::Bytes(bytes) = data else { continue };
        let rows = bytes.chunks(32).map(|row| row.iter().map(|byte| format!("{byte},")).collect::<String>());
        let rows = rows.collect::<Vec<_>>().join("\n    ");
        writeln!(text, "alignas(64) static const uint8_t {prefix}data{index}[] = {{\n    {rows}\n}};")
            .expect("a string takes any text");
    }
    text
}
