//! The README and the pages under `docs/` lead to each other and to files that exist, and their examples are tested.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::manual::{Block, Invocation, blocks, pages, root};
use crate::support::programs::succeed;

/// A page without its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

fn links(page: &Path) -> Vec<String> {
    prose(page).split("](").skip(1).map(|rest| rest.split(')').next().unwrap().into()).collect()
}

/// The anchor of each heading, as GitHub spells it.
fn anchors(page: &Path) -> Vec<String> {
    let spell = |heading: &str| {
        let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.chars().filter(|&c| c.is_alphanumeric() || "-_".contains(c)).collect()
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(spell).collect()
}

#[test]
fn the_readme_lists_every_page() {
    let listed: Vec<_> = links(&root().join("README.md")).iter().map(|link| root().join(link)).collect();
    let missing: Vec<_> = pages().into_iter().skip(1).filter(|page| !listed.contains(page)).collect();
    assert!(missing.is_empty(), "add these to the README's table: {missing:?}");
}

#[test]
fn no_link_is_dead() {
    let mut dead = Vec::new();
    for page in pages() {
        for link in links(&page).iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !file.exists() || !anchor.is_empty() && !anchors(&file).iter().any(|own| own == anchor) {
                dead.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(dead.is_empty(), "{dead:#?}");
}

fn read(file: &str) -> String {
    fs::read_to_string(root().join(file)).unwrap()
}

/// Files that tests build and run, which the manual may quote.
const QUOTED: [&str; 9] = [
    "examples/cargo/build.rs",
    "examples/cargo/src/main.rs",
    "examples/cmake/CMakeLists.txt",
    "examples/cmake/main.cpp",
    "examples/make/main.c",
    "spirv/tests/spirv/library.rs",
    "tests/compiler/box_sum_caller.c",
    "tests/compiler/profile_caller.c",
    "tests/compiler/shipping/halide_caller.cpp",
];

/// Whether the file has these lines in order, at any indentation. A line of comment may stand for lines left out.
fn is_excerpt(code: &str, file: &str) -> bool {
    let [quoted, whole] = [code, file].map(|text| text.lines().map(str::trim).filter(|line| !line.is_empty()));
    let (quoted, whole) = (Vec::from_iter(quoted), Vec::from_iter(whole));
    let is_comment = |line: &&str| ["//", "/*", "# "].iter().any(|mark| line.starts_with(mark));
    let mut runs = quoted.split(is_comment).filter(|run| !run.is_empty());
    let after = |rest: usize, run: &[&str]| {
        Some(rest + whole[rest..].windows(run.len()).position(|lines| lines == run)? + run.len())
    };
    runs.try_fold(0, after).is_some()
}

/// Programs whose commands the tests of the apps, the examples and the SPIR-V tool run, straight from the manual.
const RUN_BY_TESTS: [&str; 4] = ["tintype-apps", "generator", "cc", "tintype-spirv"];

/// Scripts that run the tests or the benchmarks, which a test cannot do, and the file that reads the options of each.
const SCRIPTS: [(&str, &[&str]); 8] = [
    ("scripts/test", &["scripts/test"]),
    ("scripts/gpu-pack", &["scripts/gpu-pack"]),
    ("gpu-tests/run", &["scripts/gpu-run"]),
    ("bench/chart", &["bench/chart"]),
    ("bench/from_python/run", &["bench/from_python/run"]),
    ("bench/from_python/large_images", &["bench/from_python/large_images"]),
    ("bench/compare", &["bench/comparison/console.py"]),
    ("pack/run", &["bench/comparison/packed.py", "bench/comparison/gpu/run.py"]),
];

/// What has nothing of ours to check: the shell's words, `perf report`, CMake's and pip's own options, and stand-ins for programs.
const FOREIGN: [&str; 8] = ["", "for", "cd", "report", "cmake", "pip", "./your-program", "./tests"];

/// Whether a test runs the command, or else all that it names of this project exists.
fn is_checked(call: &Invocation, workspace: &str) -> bool {
    let variables = read("docs/environment.md");
    let is_documented = |name: &String| !name.starts_with("TINTYPE_") || variables.contains(&format!("`{name}`"));
    let names_a_target = |pair: &[String]| {
        !["-p", "--test", "--bench"].contains(&&*pair[0]) || workspace.contains(&format!(r#""name":"{}""#, pair[1]))
    };
    let is_sound = match (&*call.program, SCRIPTS.iter().find(|(name, _)| *name == call.program)) {
        (_, Some((_, files))) => {
            let source = String::from_iter(files.iter().map(|file| read(file)));
            call.options().all(|option| source.contains(option))
        }
        ("cargo", _) => call.arguments.windows(2).all(names_a_target),
        (program, _) => RUN_BY_TESTS.contains(&program) || FOREIGN.contains(&program),
    };
    is_sound && call.variables.iter().all(is_documented)
}

/// What to do about a block that nothing tests.
fn remedy(block: &Block, workspace: &str) -> Option<&'static str> {
    let is_quoted = || QUOTED.iter().any(|file| is_excerpt(&block.code, &read(file)));
    match &*block.language {
        "rust" | "rust,no_run" => {
            let is_included = read("src/lib.rs").contains(&format!(r#"include_str!("../{}")"#, block.page));
            (!is_included).then_some("include its page in src/lib.rs, which makes it a doctest")
        }
        // `python/tests` runs every such block.
        "python" => None,
        // `text` is for synopses.
        "sh" | "text" => {
            let are_checked = block.invocations().iter().all(|call| is_checked(call, workspace));
            (!are_checked).then_some("mend what it names, or have a test run its program")
        }
        _ => (!is_quoted()).then_some("make it an excerpt of a file in `QUOTED`"),
    }
}

#[test]
fn every_block_of_code_is_tested() {
    let mut metadata = Command::new(env!("CARGO"));
    let workspace = succeed(metadata.args(["metadata", "--no-deps", "--format-version=1"]).current_dir(root()));
    let describe = |block: &Block| Some(format!("{}: {}\n{}", block.page, remedy(block, &workspace)?, block.code));
    let untested = Vec::from_iter(blocks().iter().filter_map(describe));
    assert!(untested.is_empty(), "{}", untested.join("\n"));
    for page in pages() {
        assert!(!prose(&page).contains("\n\n    "), "{} has an indented block; fence it", page.display());
    }
}

#[test]
fn an_untested_block_is_noticed() {
    for (language, code) in [
        ("rust", "let x = 1;"),
        ("rust,ignore", "let baseline = Target::host();"),
        ("c", "tin_context_free(context);\n/* ... */\nint main(void) {"),
        ("c", "int main(void) {\ntin_context_free(context);"),
        ("json", "{ \"version\": 1 }"),
        ("text", "let x = 1;"),
        ("sh", "make install"),
        ("sh", "scripts/test --sooner"),
        ("sh", "cargo test --test absent"),
        ("sh", "TINTYPE_ABSENT=1 cargo test"),
    ] {
        let block = Block { page: "docs/new.md".into(), language: language.into(), code: code.into() };
        assert!(remedy(&block, "").is_some(), "{code}");
    }
}
