//! Names that serve both as Python identifiers and, in quotes, as Halide's names.
//!
//! Each ends in a letter for its kind and its number, so that no two are equal and none is a keyword.

use crate::ir::{InputId, LoopId, ParamId, Program, Scalar, StageId};

pub fn stage(program: &Program, id: StageId) -> String {
    identifier(&program.stage(id).name, 'f', id.index())
}

pub fn input(program: &Program, id: InputId) -> String {
    identifier(&program.input(id).name, 'i', id.index())
}

pub fn param(program: &Program, id: ParamId) -> String {
    identifier(&program.param(id).name, 'p', id.index())
}

pub fn variable(program: &Program, id: LoopId) -> String {
    identifier(&program.loop_name(id).name, 'v', id.index())
}

/// Keeps only the ASCII letters and digits of the user's text, so it cannot become code.
fn identifier(text: &str, kind: char, number: usize) -> String {
    let text = text.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    format!("{}{kind}{number}", words.flat_map(|word| [word, "_"]).collect::<String>())
}

pub fn halide_type(ty: Scalar) -> String {
    match ty {
        Scalar::Bool => "hl.Bool()".into(),
        Scalar::Idx => "hl.Int(32)".into(),
        _ if ty.is_float() => format!("hl.Float({})", ty.bits()),
        _ if ty.is_signed() => format!("hl.Int({})", ty.bits()),
        _ => format!("hl.UInt({})", ty.bits()),
    }
}
