//! What each part of the source may know of the others.

mod imports;

use std::fs;
use std::path::{Path, PathBuf};

use imports::{Imports, paths_after};

/// Each of these may use itself and `ir`. The only other module is `driver`, which uses them all.
const BELOW_THE_DRIVER: [&str; 5] = ["ir", "lang", "auto", "lower", "codegen"];

/// The runtime's modules, from the bottom layer up. None uses one of a higher layer.
const RUNTIME_LAYERS: [&str; 6] = [
    "abi_types bundle element error float_mode footprint fork options overlap stack",
    "cache cpus hooks memory native_thread profile repack threads zeroed",
    "allocation device",
    "adopt context simulator",
    "buffer wrapper",
    "abi",
];

/// Each Rust file in a folder of `root`, with its path from there.
fn sources_in(root: &str, folder: &Path) -> Vec<(PathBuf, String)> {
    let start = Path::new(env!("CARGO_MANIFEST_DIR")).join(root);
    let mut files = Vec::new();
    for entry in fs::read_dir(start.join(folder)).unwrap() {
        let path = folder.join(entry.unwrap().file_name());
        if start.join(&path).is_dir() {
            files.extend(sources_in(root, &path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push((path.clone(), fs::read_to_string(start.join(path)).unwrap()));
        }
    }
    files
}

fn sources(folder: &str) -> Vec<(PathBuf, String)> {
    sources_in("src", folder.as_ref())
}

/// The first name of each path that follows `prefix`.
fn names_after(prefix: &str, source: &str) -> Vec<String> {
    paths_after(prefix, source).iter().map(|path| path[0].split(" as ").next().unwrap().to_owned()).collect()
}

#[test]
fn modules_import_only_those_below_them() {
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let name = entry.unwrap().file_name();
        assert!(
            ["lib.rs", "driver"].iter().chain(&BELOW_THE_DRIVER).any(|&known| name == known),
            "{name:?} has no rule"
        );
    }
    for module in BELOW_THE_DRIVER {
        for (path, source) in sources(module) {
            let depth = path.components().count() - usize::from(path.ends_with("mod.rs"));
            // The crate's root exports the language and the driver, so a name from there is no way round.
            let mut names = names_after("crate::", &source);
            // A `super` in an inline module of tests starts one level further down.
            names.extend(names_after(&"super::".repeat(depth), source.split("mod tests {").next().unwrap()));
            for name in names {
                assert!(name == module || name == "ir", "{} uses `{name}`", path.display());
            }
        }
    }
}

#[test]
fn the_ir_takes_only_layouts_from_the_runtime() {
    for (path, source) in sources("ir") {
        for name in names_after("tintype_runtime::", &source) {
            assert!(["abi", "Element", "ElementType"].contains(&name.as_str()), "{} uses `{name}`", path.display());
        }
    }
}

#[test]
fn the_runtime_is_in_layers_with_no_cycle() {
    let imports = Imports::new(&sources_in("runtime/src", "".as_ref()));
    if let Some(cycle) = imports.cycle() {
        panic!("modules of the runtime use each other in a cycle:\n{}", cycle.join("\n"));
    }
    let layer = |module: &str| {
        let found = RUNTIME_LAYERS.iter().position(|layer| layer.split(' ').any(|name| name == module));
        found.unwrap_or_else(|| panic!("`{module}` is in no layer"))
    };
    for (user, all_used) in &imports.0 {
        for (used, file) in all_used {
            assert!(layer(&used[0]) <= layer(&user[0]), "{} uses `{}`, of a higher layer", file.display(), used[0]);
        }
    }
}

#[test]
fn the_runtime_has_no_compiler_inside() {
    let manifest = include_str!("../../runtime/Cargo.toml");
    for dependency in ["tintype", "cranelift", "rspirv"] {
        assert!(!manifest.lines().any(|line| line.starts_with(dependency)), "it depends on {dependency}");
    }
}

#[test]
fn host_back_ends_know_nothing_of_gpus() {
    let words = "gpu device kernel offload vulkan spirv spir-v cuda ptx opencl shader workgroup barrier";
    for folder in ["codegen/c", "codegen/cranelift", "codegen/x86"] {
        let files = sources(folder);
        assert!(!files.is_empty(), "{folder} has moved");
        for (path, source) in files {
            let found: Vec<_> = words.split(' ').filter(|word| source.to_lowercase().contains(word)).collect();
            assert!(found.is_empty(), "{} says {found:?}", path.display());
        }
    }
}
