//! The vector types and small helper functions that a source file uses, and no others.

use indexmap::{IndexMap, IndexSet};

use super::WIDTH;
use super::instructions::{Instruction, first_lanes, first_words, named};
use super::names::{declare, scalar_type, short_type, value_member};
use crate::codegen::{c_like, x86};
use crate::ir::{Features, Op, Scalar, Type};

pub const RETURN_MACRO: &str = "#define TIN_RETURN(status) do { tin_status = (status); goto tin_finally; } while (0)\n";
const TRY_MACRO: &str = "#define TIN_TRY(call) do { if ((tin_status = (call)) != 0) goto tin_finally; } while (0)\n";
const CHECK_MACRO: &str =
    "#define TIN_CHECK(call) do { int32_t tin_code = (call); if (tin_code) return tin_code; } while (0)\n";

/// The vector types and macros of a whole file.
#[derive(Default)]
pub struct Preamble {
    aligned: IndexSet<Type>,
    unaligned: IndexSet<Type>,
    pub macros: IndexSet<&'static str>,
}

impl Preamble {
    pub fn definitions(&self) -> String {
        let typedef = |ty: Type, suffix: &str, alignment: &str| {
            let (element, name, bytes) = (scalar_type(ty.scalar), short_type(ty), ty.bytes());
            format!("typedef {element} {name}{suffix} __attribute__((vector_size({bytes}){alignment}));\n")
        };
        let aligned = self.aligned.iter().map(|&ty| typedef(ty, "", ""));
        let unaligned = self.unaligned.iter().map(|&ty| typedef(ty, "_unaligned", ", aligned(1)"));
        aligned.chain(unaligned).chain(self.macros.iter().map(|&definition| definition.into())).collect()
    }
}

/// What one module uses.
pub struct Support<'a> {
    features: Features,
    /// Starts the name of each of its helpers, tasks and tables.
    pub prefix: String,
    pub preamble: &'a mut Preamble,
    /// By name: the definition, and gcc's if that differs.
    helpers: IndexMap<String, (String, Option<String>)>,
}

impl<'a> Support<'a> {
    pub fn new(features: Features, prefix: String, preamble: &'a mut Preamble) -> Self {
        Support { features, prefix, preamble, helpers: IndexMap::new() }
    }

    pub fn is_portable(&self) -> bool {
        !self.features.has_vectors()
    }

    pub fn names_instruction(&self, op: Op, ty: Type) -> bool {
        named(self.features, op, ty, ty).is_some()
    }

    pub fn definitions(&self) -> String {
        let [mut text, mut for_clang, mut for_gcc] = [const { String::new() }; 3];
        for (definition, gccs) in self.helpers.values() {
            *if gccs.is_some() { &mut for_clang } else { &mut text } += definition;
            for_gcc.extend(gccs.as_deref());
        }
        if for_gcc.is_empty() { text } else { format!("{text}#ifdef __clang__\n{for_clang}#else\n{for_gcc}#endif\n") }
    }

    /// The name of a macro that makes a call, and leaves the function if that fails.
    pub fn status_check(&mut self, has_finally: bool) -> &'static str {
        let (name, definition) = if has_finally { ("TIN_TRY", TRY_MACRO) } else { ("TIN_CHECK", CHECK_MACRO) };
        self.preamble.macros.insert(definition);
        name
    }

    /// The name of a vector type that may lie at any address.
    pub fn unaligned(&mut self, ty: Type) -> String {
        self.preamble.unaligned.insert(ty);
        format!("{}_unaligned", short_type(ty))
    }

    /// The name of a function that makes a `tin_value`, which C++17 can initialise by its first member only.
    pub fn value(&mut self, scalar: Scalar) -> String {
        // The two share a function, whose parameter must hold either.
        let scalar = if scalar == Scalar::Bool { Scalar::U8 } else { scalar };
        let member = value_member(scalar);
        let name = format!("{}value_{member}", self.prefix);
        let head = format!("tin_value {name}({})", declare(&scalar_type(scalar), "a"));
        let body = format!("tin_value r = {{0}};\n    r.{member} = a;\n    return r;");
        self.helpers.entry(name.clone()).or_insert((function(&head, &body), None));
        name
    }

    pub fn type_name(&mut self, ty: Type) -> String {
        if !ty.is_vector() {
            return scalar_type(ty.scalar);
        }
        self.preamble.aligned.insert(ty);
        short_type(ty)
    }

    /// The name of a function that applies `op` to operands `a`, `b` and `c` of these types.
    pub fn helper(&mut self, op: Op, to: Type, operands: &[Type]) -> String {
        let from = *operands.last().expect("a helper has operands");
        let name = match op {
            Op::Cast | Op::Bitcast | Op::Gather | Op::GatherWords => {
                format!("{}{op:?}_{}_to_{}", self.prefix, short_type(from), short_type(to))
            }
            Op::AnyLane { .. } => format!("{}any_{}", self.prefix, short_type(from)),
            _ => format!("{}{op:?}_{}", self.prefix, short_type(to)),
        }
        .to_lowercase();
        if !self.helpers.contains_key(&name) {
            let param = |(&ty, name): (&Type, char)| match ty {
                Type::PTR => format!("const void *{name}"),
                _ => format!("{} {name}", self.type_name(ty)),
            };
            let params: Vec<String> = operands.iter().zip('a'..).map(param).collect();
            let head = format!("{} {name}({})", self.type_name(to), params.join(", "));
            let definitions = match named(self.features, op, to, from) {
                Some(Instruction::ForGcc(body)) => {
                    (function(&head, &self.plain(op, to, from)), Some(function(&head, &body)))
                }
                Some(Instruction::ForBoth(body)) => (function(&head, &body), None),
                Some(Instruction::Apart(clangs, gccs)) => (function(&head, &clangs), Some(function(&head, &gccs))),
                None => (function(&head, &self.plain(op, to, from)), None),
            };
            self.helpers.insert(name.clone(), definitions);
        }
        name
    }

    /// The name of a function that stores the vector `a` past the caches, which needs it to be aligned.
    pub fn stream(&mut self, ty: Type) -> String {
        let (vector, unaligned) = (self.type_name(ty), self.unaligned(ty));
        let name = format!("{}stream_{vector}", self.prefix);
        let body = format!(
            "if ((uintptr_t)place % sizeof a) *({unaligned} *)place = a;\n    \
             else __asm__(\"vmovntps %1, %0\" : \"=m\"(*({vector} *)place) : \"v\"(a));"
        );
        self.helpers.insert(name.clone(), (function(&format!("void {name}(void *place, {vector} a)"), &body), None));
        name
    }

    /// The name of a function that stores the first `count` lanes of the vector `a`.
    pub fn store_first(&mut self, ty: Type) -> String {
        let (vector, bytes) = (self.type_name(ty), ty.bytes());
        let mnemonic = x86::instructions::name(x86::instructions::masked_move(ty.scalar));
        let name = format!("{}store_first_{vector}", self.prefix);
        let place = format!("\"+m\"(*(char (*)[{bytes}])place)");
        let body = if self.features.contains(Features::AVX512) {
            format!("__asm__(\"{mnemonic} %1, %0%{{%2%}}\" : {place} : \"v\"(a), {});", first_lanes("count"))
        } else {
            let mask = first_words(ty, "count");
            format!("{mask}\n    __asm__(\"vmaskmovps %1, %2, %0\" : {place} : \"x\"(a), \"x\"(mask));")
        };
        let head = format!("void {name}(void *place, {vector} a, int64_t count)");
        self.helpers.insert(name.clone(), (function(&head, &body), None));
        name
    }

    /// The body of a helper that names no instruction.
    fn plain(&mut self, op: Op, to: Type, from: Type) -> String {
        let ty = self.type_name(to);
        let order = if op == Op::Min { "<" } else { ">" };
        let each_lane = |value: &str| {
            format!("{ty} r = a;\n    for (int i = 0; i < {}; i++) r[i] = {value};\n    return r;", to.lanes)
        };
        let blend = |support: &mut Self, mask: &str, then: &str, otherwise: &str| {
            let bits = support.type_name(to.with_scalar(to.scalar.signed()));
            format!(
                "{bits} m = ({bits})({mask});\n    return ({ty})((m & ({bits}){then}) | (~m & ({bits}){otherwise}));"
            )
        };
        match op {
            Op::Bitcast => {
                let prefix = if self.is_portable() { "" } else { "__builtin_" };
                format!("{ty} r;\n    {prefix}memcpy(&r, &a, sizeof r);\n    return r;")
            }
            Op::AnyLane { .. } => {
                let words = self.type_name(Scalar::I64.lanes(2));
                format!("return ((({words})a)[0] | (({words})a)[1]) != 0;")
            }
            Op::Min | Op::Max if !to.is_vector() => format!("return a {order} b ? a : b;"),
            // Out here, no variable of the pipeline's can hide the library's function.
            _ if !to.is_vector() => format!("return {}(a);", math_function(op, to.scalar)),
            Op::Min | Op::Max => blend(self, &format!("a {order} b"), "a", "b"),
            Op::Select => blend(self, "a", "b", "c"),
            // Subtracting keeps the sign of a zero.
            Op::Broadcast => format!("{ty} zero = {{0}};\n    return a - zero;"),
            Op::Cast => format!("return __builtin_convertvector(a, {ty});"),
            Op::Abs => {
                let bits = self.type_name(to.with_scalar(to.scalar.signed()));
                format!("return ({ty})(({bits})a & INT{}_MAX);", to.scalar.bits())
            }
            Op::MulHigh => {
                let wide = scalar_type(from.scalar.with_bits(32));
                each_lane(&format!("({})(({wide})a[i] * b[i] >> 16)", scalar_type(to.scalar)))
            }
            Op::Permute | Op::PermuteBytes => each_lane("a[b[i]]"),
            Op::Fma => format!(
                "#if __has_builtin(__builtin_elementwise_fma)\n    return __builtin_elementwise_fma(a, b, c);\n#else\n    {}\n#endif",
                each_lane(&format!("__builtin_{}(a[i], b[i], c[i])", math_function(op, to.scalar)))
            ),
            _ => each_lane(&format!("__builtin_{}(a[i])", math_function(op, to.scalar))),
        }
    }
}

/// On as few lines as it fits.
fn function(head: &str, body: &str) -> String {
    let joined = body.replace("\n    ", " ");
    let one_line = format!("static inline {head} {{ {joined} }}\n");
    match () {
        () if body.starts_with('#') => format!("static inline {head} {{\n{body}\n}}\n"),
        () if one_line.len() <= WIDTH => one_line,
        () => format!("static inline {head} {{\n    {}\n}}\n", if joined.len() + 4 <= WIDTH { &joined } else { body }),
    }
}

pub fn math_function(op: Op, ty: Scalar) -> String {
    let name = c_like::math_function(op).unwrap_or_else(|| unreachable!("{op:?} is not a library function"));
    format!("{name}{}", if ty == Scalar::F32 { "f" } else { "" })
}
