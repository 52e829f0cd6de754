//! How types, constants and users' names are spelt. No name of a user's becomes code.

use crate::ir::{Scalar, decode_float, decode_int};

/// Each driver adds built-ins and macros of its own, so every name gets a prefix that none of them has. The empty name,
/// which asks for a temporary, stays empty.
pub fn identifier(name: &str) -> String {
    let plain: String = name.chars().take(60).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if plain.is_empty() { plain } else { format!("v_{plain}") }
}

pub fn comment(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii_alphanumeric() || " .,:-".contains(c) { c } else { '_' }).collect()
}

pub fn type_name(ty: Scalar) -> &'static str {
    match ty {
        Scalar::Bool => "bool",
        Scalar::I8 => "char",
        Scalar::I16 => "short",
        Scalar::I32 => "int",
        Scalar::I64 | Scalar::Idx => "long",
        Scalar::U8 => "uchar",
        Scalar::U16 => "ushort",
        Scalar::U32 => "uint",
        Scalar::U64 => "ulong",
        Scalar::F32 => "float",
        Scalar::F64 => "double",
        Scalar::F16 | Scalar::Ptr => unreachable!("a kernel has no value of type {ty}"),
    }
}

/// It has the type `ty`, or `int` if that is wider.
pub fn constant(ty: Scalar, bits: u64) -> String {
    if ty.is_float() {
        return match (ty, decode_float(ty, bits)) {
            (Scalar::F32, f64::INFINITY) => "INFINITY".into(),
            (Scalar::F32, f64::NEG_INFINITY) => "-INFINITY".into(),
            (Scalar::F32, value) if value.is_nan() => format!("as_float({bits:#x}u)"),
            (Scalar::F32, value) => format!("{:?}f", value as f32),
            (_, value) if value.is_finite() => format!("{value:?}"),
            _ => format!("as_double({bits:#x}UL)"),
        };
    }
    match (ty, decode_int(ty, bits)) {
        (Scalar::Bool, value) => (value != 0).to_string(),
        // The magnitude alone would have a wider type.
        (Scalar::I32 | Scalar::I64 | Scalar::Idx, value) if value == ty.limits().0 => {
            format!("{}_MIN", type_name(ty).to_uppercase())
        }
        (Scalar::I64 | Scalar::Idx, value) => format!("{value}L"),
        (Scalar::U32, value) => format!("{value}u"),
        (Scalar::U64, value) => format!("{value}UL"),
        (_, value) => value.to_string(),
    }
}
