//! Every standard app's schedules give the same code once saved and loaded, and once printed as Rust and compiled.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use tintype::{Artifact, Graph};

use crate::options::Options;
use crate::shared::has_tool;
use crate::shared::programs::{rust_compiler, succeed};

const TARGETS: [&str; 2] = ["x86-64-linux-avx2", "x86-64-linux-cuda"];

fn each_app() -> impl Iterator<Item = Options> {
    let for_each_target = |app| TARGETS.map(|target| Options::for_benchmark(app, target.parse().unwrap()).unwrap());
    crate::apps::STANDARD.iter().flat_map(for_each_target)
}

#[test]
fn saved_and_loaded() {
    for options in each_app() {
        let (first, second) = (Graph::new(), Graph::new());
        let [(pipeline, schedule), (other, _)] = [&first, &second].map(|g| (options.app.build)(g, &options));
        let loaded = other.schedule_from_json(&pipeline.schedule_to_json(&schedule).unwrap()).unwrap();
        let [before, after] = [(&pipeline, &schedule), (&other, &loaded)]
            .map(|(pipeline, schedule)| pipeline.emit(schedule, &options.target, Artifact::Stmt).unwrap());
        assert!(before == after, "{} for {}", options.app.name, options.target);
    }
}

/// The same record of calls, apart from where each was written, compiles to the same code.
const PASTED: &str = r#"
type Printed = for<'g> fn(&'g tintype::Graph) -> Result<tintype::Schedule<'g>, tintype::Diagnostic>;

fn check(app: &str, target: &str, printed: Printed) {
    let options = options::Options::for_benchmark(apps::find(app).unwrap(), target.parse().unwrap()).unwrap();
    let g = tintype::Graph::new();
    let (pipeline, original) = (options.app.build)(&g, &options);
    let [before, after] = [original, printed(&g).unwrap()].map(|schedule| {
        let json = pipeline.schedule_to_json(&schedule).unwrap();
        json.split("\"at\":").map(|piece| piece.split_once(']').unwrap().1).collect::<String>()
    });
    assert_eq!(before, after, "{app} for {target}");
    println!("{app} {target}");
}
"#;

#[test]
fn printed_and_pasted() {
    if !has_tool("cargo") {
        return;
    }
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut program = format!("#[allow(dead_code)] #[path = {sources:?}] mod program {{\n");
    program += "pub mod app; pub mod apps; pub mod options; }\nuse program::*;\n";
    let mut calls = String::new();
    for (index, options) in each_app().enumerate() {
        let g = Graph::new();
        writeln!(program, "mod printed_{index} {{ pub {} }}", (options.app.build)(&g, &options).1).unwrap();
        writeln!(calls, "check({:?}, \"{}\", printed_{index}::schedule);", options.app.name, options.target).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let (source, binary) = (folder.path().join("pasted.rs"), folder.path().join("pasted"));
    fs::write(&source, format!("{program}{PASTED}fn main() {{\n{calls}}}\n")).unwrap();
    succeed(rust_compiler(&["tintype", "anyhow"]).args(["-D", "warnings", "-o"]).args([&binary, &source]));
    assert_eq!(succeed(&mut Command::new(binary)).lines().count(), each_app().count());
}
