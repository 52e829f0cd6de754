//! The few declarations of the runtime's headers that a source file needs.

use tintype_runtime::ElementType;
use tintype_runtime::abi::{GENERATED_CODE_HEADER, HEADER};

use super::wrapped;
use crate::ir::{Runtime, Set};

/// clang would give each check even odds of failing, and then spill registers in loops that it thinks are seldom reached.
const COLD: &str = "__attribute__((cold)) ";

/// What `code` names, and what that names in turn. Either header may have come first.
pub fn used_by(code: &str, is_portable: bool) -> String {
    let mut needed: Set<&str> = words(code).collect();
    let headers = [("TINTYPE_RUNTIME_H", HEADER), ("TINTYPE_GENERATED_H", GENERATED_CODE_HEADER)]
        .map(|(guard, header)| (guard, Vec::from_iter(header.split("\n\n").filter_map(declaration))));
    let mut used = String::new();
    // The headers declare each name before its use.
    for (guard, all) in headers.iter().rev() {
        used.insert_str(0, "#endif\n");
        let mut constants = Vec::new();
        for text in all.iter().rev() {
            let is_function = !text.starts_with('#') && !text.starts_with("typedef");
            let name = match is_function {
                true => words(text.split('(').next().unwrap_or_default()).last(),
                false => words(text).next(),
            };
            if !name.is_some_and(|name| needed.contains(name)) {
                continue;
            }
            needed.extend(words(text));
            match text.strip_prefix("#define ") {
                Some(constant) => constants.insert(0, constant.replace(' ', " = ")),
                None if is_function => {
                    used.insert_str(0, &lines(&text.replace("struct ", "").replace("union ", ""), ", "));
                    used.insert_str(0, if name == Some("tin_error") && !is_portable { COLD } else { "" });
                }
                None => used.insert_str(0, &lines(text, "; ")),
            }
        }
        // Unlike macros, these share a line.
        if !constants.is_empty() {
            used.insert_str(0, &lines(&format!("enum {{ {} }};", constants.join(", ")), ", "));
        }
        used.insert_str(0, &format!("#ifndef {guard}\n"));
    }
    used
}

/// The headers' constants that are numbers.
fn constants() -> impl Iterator<Item = (&'static str, i128)> {
    HEADER.lines().chain(GENERATED_CODE_HEADER.lines()).filter_map(|line| {
        let (name, value) = line.strip_prefix("#define ")?.split_once(' ')?;
        Some((name, value.parse().ok()?))
    })
}

/// The name that the header gives to a status.
pub fn status_name(status: i128) -> Option<&'static str> {
    let is_status = |name: &str| name == "TIN_OK" || name.starts_with("TIN_ERROR_");
    Some(constants().find(|&(name, value)| is_status(name) && value == status)?.0)
}

/// How to spell a constant argument of one of the runtime's checks, where a number would say little.
pub fn named_argument(callee: Runtime, position: usize, value: i128) -> Option<String> {
    Some(match (callee, position) {
        (Runtime::CheckBuffer, 3) => format!("TIN_{}", ElementType::from_code(value as u32)?).to_uppercase(),
        (Runtime::CheckBuffer, 4) => format!("/* rank */ {value}"),
        (Runtime::CheckBuffer, 5) => format!("/* is_output */ {}", value != 0),
        (Runtime::CanRun, 1) if value != 0 => {
            let bits = constants().filter(|&(name, bit)| name.starts_with("TIN_NEEDS_") && value & bit != 0);
            Vec::from_iter(bits.map(|(name, _)| name)).join(" | ")
        }
        _ => return None,
    })
}

/// A paragraph's constant, type or function on one line, without comments.
fn declaration(paragraph: &str) -> Option<String> {
    let code: Vec<&str> = paragraph.lines().map(str::trim).filter(|line| !line.starts_with("//")).collect();
    let code = code.join(" ");
    (code.starts_with("#define TIN_") || code.ends_with(';')).then_some(code)
}

/// The runtime's names in `text`.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !(c.is_ascii_alphanumeric() || c == '_'));
    words.filter(|word| word.starts_with("tin_") || word.starts_with("TIN_"))
}

fn lines(text: &str, separator: &str) -> String {
    wrapped(text.split_inclusive(separator), 0) + "\n"
}
