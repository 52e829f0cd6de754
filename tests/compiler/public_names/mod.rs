//! Holds the names that users rely on, which `names.txt` lists. Once released, a name stays for good.

mod rust;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use tintype::{AnyBuffer, Artifact, CompileError, Compiled, Context, ContextOptions, Error, Extern, Graph, ParseError};
use tintype::{Target, gpu, profiling};

// A private field could take these traits away, with no change to any name.
const _: () = {
    const fn moves<T: Send>() {}
    const fn is_shared<T: Send + Sync + 'static>() {}
    moves::<Graph>();
    is_shared::<(Compiled, Target, Extern, Context, ContextOptions, AnyBuffer<'static>)>();
    is_shared::<(CompileError, ParseError, Error, gpu::DeviceInfo, profiling::Profile)>();
    is_shared::<(tintype_spirv::Module, tintype_spirv::Source, tintype_spirv::Error, tintype_spirv::BuildError)>();
};

/// Each name, after what it belongs to.
type Names = BTreeSet<(String, String)>;

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// The text of a file, or of each Rust file in a folder, but for tests.
fn sources(path: impl AsRef<Path>) -> Vec<String> {
    match fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(&path)) {
        _ if path.as_ref().file_stem().is_some_and(|stem| stem == "tests") => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => path.as_ref().extension().filter(|&ending| ending == "rs").map(|_| read(&path)).into_iter().collect(),
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn found() -> Names {
    let mut names = Names::new();
    let mut add = |owner: &str, name: &str| _ = names.insert((owner.into(), name.into()));

    // Stored object files call what only generated code uses, so that stays too.
    for header in ["runtime/include/tintype_runtime.h", "runtime/c/tintype_generated.h"] {
        let text = read(header);
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//")).flat_map(words);
        code.filter(|word| word.to_lowercase().starts_with("tin_")).for_each(|name| add(header, name));
    }
    for manifest in ["Cargo.toml", "runtime/Cargo.toml"] {
        let text = read(manifest);
        let table = text.lines().skip_while(|&line| line != "[features]").take_while(|line| !line.is_empty());
        let features = table.filter_map(|line| Some(line.split_once(" = [")?.0)).filter(|name| !name.starts_with('_'));
        features.for_each(|name| add(manifest, name));
    }
    for source in sources("runtime/src") {
        let variables = source.split('"').filter(|text| text.starts_with("TINTYPE_") && words(text).count() == 1);
        variables.for_each(|name| add("environment", name));
    }
    let refusal = "".parse::<Artifact>().unwrap_err().to_string();
    words(refusal.split_once("choose from").unwrap().1).for_each(|name| add("generator -e", name));

    let compiler = ["src/lang", "src/driver", "src/ir/diagnostic.rs", "src/ir/schedule.rs", "src/ir/target.rs"];
    names.extend(rust::names("tintype", "src", &compiler));
    names.extend(rust::names("tintype_runtime", "runtime/src", &["runtime/src"]));
    names.extend(rust::names("tintype_spirv", "spirv/src", &["spirv/src"]));
    names
}

/// An owner starts a line, and its names are on the indented lines below.
fn listed() -> Names {
    let (mut names, mut owner) = (Names::new(), "");
    for line in include_str!("names.txt").lines() {
        match line.strip_prefix(' ') {
            Some(list) => names.extend(list.split_whitespace().map(|name| (owner.into(), name.into()))),
            None => owner = line,
        }
    }
    names
}

#[test]
fn none_is_removed() {
    let gone = &listed() - &found();
    assert!(gone.is_empty(), "users rely on these, so bring them back, as deprecated if need be: {gone:?}");
}

#[test]
fn none_is_added_by_accident() {
    let new = &found() - &listed();
    assert!(new.is_empty(), "hide these, or add them to names.txt and keep them for good: {new:?}");
}
