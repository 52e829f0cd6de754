//! Finds a crate's public names in its source, which costs far less than running rustdoc.
//!
//! It relies on rustfmt's layout, and on the lint by which every public item has documentation.

use super::{Names, read, sources, words};

/// Macros whose documented entries become methods, and of which types.
const MACROS: [(&str, &[&str]); 3] =
    [("methods!(", &["Expr", "AnyExpr"]), ("reductions! {", &["Domain", "AnyDomain"]), ("updates! {", &["Place"])];

/// What `lib.rs` in `folder` exports, and the members that the sources at `paths` give those types.
pub fn names(package: &str, folder: &str, paths: &[&str]) -> Names {
    let (mut names, mut types) = (Names::new(), Vec::new());
    let (root, mut module) = (read(format!("{folder}/lib.rs")), package.to_owned());
    for line in lines(&root).into_iter().filter(|line| !line.is_hidden) {
        let mut exported = Vec::new();
        if let Some(list) = line.code.strip_prefix("pub use ") {
            assert!(list.ends_with(';') && !list.contains('*'), "name each export, within one line: {list}");
            exported.extend(list.rsplit("::").next().unwrap().split(',').map(str::to_owned));
        } else if let Some(rest) = line.code.strip_prefix("pub mod ") {
            let name = words(rest).next().unwrap();
            module = format!("{package}::{name}");
            if rest.ends_with(';') {
                let source = read(format!("{folder}/{name}.rs"));
                let items = source.lines().filter_map(|line| line.strip_prefix("pub "));
                exported.extend(items.filter_map(declared).map(str::to_owned));
            }
        }
        for entry in exported {
            let (own, public) = (words(&entry).next().unwrap(), words(&entry).last().unwrap());
            names.insert((module.clone(), public.into()));
            types.push((own.to_owned(), format!("{module}::{public}")));
        }
        if line.code == "}" || line.code.starts_with("pub mod ") && line.code.ends_with(';') {
            module = package.into();
        }
    }
    for (owner, member) in paths.iter().flat_map(sources).flat_map(|source| members(&source)) {
        names.extend(types.iter().filter(|(own, _)| *own == owner).map(|(_, path)| (path.clone(), member.clone())));
    }
    names
}

struct Line<'a> {
    code: &'a str,
    indent: usize,
    is_documented: bool,
    is_hidden: bool,
}

/// Those with code, each with what the comments and attributes above it say.
fn lines(source: &str) -> Vec<Line<'_>> {
    let (mut all, mut is_documented, mut is_hidden) = (Vec::new(), false, false);
    let mut rest = source.lines();
    while let Some(line) = rest.next() {
        let code = line.trim_start();
        if code.starts_with("#[") && code.ends_with('(') {
            rest.find(|line| line.trim_start() == ")]");
        }
        is_documented |= code.starts_with("///");
        is_hidden |= code == "#[doc(hidden)]";
        if !code.is_empty() && !code.starts_with("//") && !code.starts_with("#[") {
            all.push(Line { code, indent: line.len() - code.len(), is_documented, is_hidden });
            (is_documented, is_hidden) = (false, false);
        }
    }
    all
}

/// The name that a declaration gives.
fn declared(code: &str) -> Option<&str> {
    words(code).find(|word| !["const", "enum", "fn", "struct", "trait", "type", "unsafe"].contains(word))
}

/// The type of an inherent `impl`.
fn implemented(code: &str) -> Option<&str> {
    let mut depth = 0;
    let mut header = code.strip_prefix("impl")?.chars().map(|c| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        (c, depth)
    });
    let start = "impl".len() + header.position(|at| at == (' ', 0))?;
    words(&code[start..]).next().filter(|_| !code.contains(" for "))
}

/// Each public method, field and variant, after its type.
fn members(source: &str) -> Vec<(String, String)> {
    let (all, mut found) = (lines(source), Vec::new());
    for (index, head) in all.iter().enumerate().filter(|(_, line)| !line.is_hidden) {
        let (owners, prefix) = match head.code {
            code if code.starts_with("impl") => (Vec::from_iter(implemented(code)), "pub "),
            code if code.starts_with("pub struct ") => (Vec::from_iter(declared(&code[4..])), "pub "),
            code if code.starts_with("pub enum ") || code.starts_with("pub trait ") => {
                (Vec::from_iter(declared(&code[4..])), "")
            }
            code => {
                (MACROS.iter().filter(|each| code.starts_with(each.0)).flat_map(|each| each.1.to_vec()).collect(), "")
            }
        };
        let is_inside = |line: &&Line<'_>| line.indent > head.indent || ["where", "{"].contains(&line.code);
        let body = all[index + 1..].iter().take_while(is_inside).filter(|line| line.is_documented && !line.is_hidden);
        for name in body.filter_map(|line| declared(line.code.strip_prefix(prefix)?)) {
            found.extend(owners.iter().map(|&owner| (owner.into(), name.into())));
        }
    }
    found
}
