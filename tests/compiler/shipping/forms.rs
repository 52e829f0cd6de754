//! The forms of a pipeline's code, alone and together.

use std::process::Command;

use tintype::{Artifact, Backend, Graph, Pipeline, Schedule, Target};

use super::project::{Project, Runtime};
use crate::fixtures::{emit, succeed, target};
use crate::support::has_tool;

const NAMES: [&str; 4] = ["first", "second", "third", "fourth"];
const PRINTED: &str = "10 26 38\n10 26 38\n10 26 38\n10 26 38\n";

/// It has vectors, helpers, a table and a parallel task, so each file has the same private names.
fn roots<'g>(g: &'g Graph, name: &str) -> (Pipeline<'g>, Schedule<'g>) {
    let (gain, rows) = (g.param::<f32>("gain"), g.table("rows", [3], &[5.0f32, 10.0, 15.0]));
    let output = g.func("output", |[x, y]| (x.cast::<f32>().sqrt().floor() + rows.at(y.clamp(0, 2))) * gain);
    let (mut s, [x, y]) = (g.schedule(), output.loops());
    s.parallel(y).vectorize(x, 8);
    (Pipeline::new(name, gain, output).untyped(), s)
}

fn project(main: &str, forms: [(Target, Artifact); 4]) -> Project {
    let mut project = Project::new(main, include_str!("many.c"));
    for (name, (target, kind)) in NAMES.into_iter().zip(forms) {
        let g = Graph::new();
        let (pipeline, schedule) = roots(&g, name);
        project.add_pipeline(name, &pipeline, &[(&schedule, target)], kind);
    }
    project
}

#[test]
fn sources_objects_and_libraries_from_both_back_ends_link_into_one_program() {
    for (compiler, standard, main, source) in
        [("gcc", "-std=c11", "main.c", Artifact::CSource), ("clang++", "-std=c++17", "main.cpp", Artifact::CppSource)]
    {
        if !has_tool(compiler) {
            continue;
        }
        let [c, cranelift] = [Backend::C, Backend::Cranelift].map(|backend| Target::host().with_backend(backend));
        let forms = [
            (c.clone(), source),
            (cranelift.clone(), Artifact::Object),
            (c, Artifact::StaticLibrary),
            (cranelift, Artifact::StaticLibrary),
        ];
        let project = project(main, forms);
        project.build(&[compiler, standard], Runtime::Library);
        assert_eq!(project.output(), PRINTED, "{compiler}");
    }
}

#[test]
fn the_portable_form_is_iso_c() {
    let g = Graph::new();
    let (pipeline, schedule) = roots(&g, "first");
    let source = emit(&pipeline, &schedule, "portable", Artifact::CSource);
    if !has_tool("gcc") {
        return;
    }
    // What a compiler sees if it is neither gcc nor clang, without its own headers.
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&file, source.replace("#include", "//")).unwrap();
    let source = succeed(Command::new("gcc").args(["-E", "-P", "-U__GNUC__"]).arg(file.path()));
    assert!(source.contains("int32_t first("), "{source}");
    for extension in ["__attribute__", "__builtin", "__asm__"] {
        assert!(!source.contains(extension), "{extension} is in\n{source}");
    }
    let project = project("main.c", NAMES.map(|_| (target("portable"), Artifact::CSource)));
    for compiler in ["gcc", "clang"].into_iter().filter(|compiler| has_tool(compiler)) {
        project.build(&[compiler, "-std=c11", "-pedantic-errors"], Runtime::PlainC);
        assert_eq!(project.output(), PRINTED, "{compiler}");
    }
}

#[test]
fn the_rust_wrapper_names_nothing_hidden() {
    let g = Graph::new();
    let (pipeline, schedule) = roots(&g, "first");
    let wrapper = emit(&pipeline, &schedule, "host", Artifact::Rust);
    for path in wrapper.split("::tintype_runtime::").skip(1) {
        assert!(["Context", "Buffer", "Error", "wrapper::"].iter().any(|name| path.starts_with(name)), "{path}");
    }
    assert!(!["context.", "output."].iter().any(|method| wrapper.contains(method)), "{wrapper}");
}
