//! C and C++ programs, built from the emitted source, its header and the runtime's static library alone.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use tintype::{Artifact, Graph};

use crate::fixtures::{BoxSum, emit, has_vulkan, succeed};
use crate::support::has_tool;

/// Cargo built it beside this binary, under a name with a hash. The newest has the present source.
fn static_library() -> PathBuf {
    let beside = fs::read_dir(env::current_exe().unwrap().parent().unwrap()).unwrap().map(Result::unwrap);
    let libraries = beside.filter(|entry| {
        entry.file_name().to_str().is_some_and(|name| name.starts_with("libtintype_runtime") && name.ends_with(".a"))
    });
    libraries.max_by_key(|entry| entry.metadata().unwrap().modified().unwrap()).expect("cargo built the library").path()
}

fn build_and_run(compiler: &str, standard: &str, extension: &str) {
    if !(has_tool(compiler) && has_vulkan()) {
        return;
    }
    let (g, folder) = (Graph::new(), tempfile::tempdir().unwrap());
    let p = BoxSum::new(&g);
    let emitted = |kind| emit(&p.pipeline, &p.in_two_kernels(), "host-vulkan", kind);
    let sources = ["box_sum", "caller"].map(|stem| format!("{stem}.{extension}"));
    fs::write(folder.path().join("box_sum.h"), emitted(Artifact::CHeader)).unwrap();
    fs::write(folder.path().join(&sources[0]), emitted(Artifact::CSource)).unwrap();
    fs::write(folder.path().join(&sources[1]), include_str!("box_sum_caller.c")).unwrap();

    let mut build = Command::new(compiler);
    build.args([standard, "-O2", "-Wall", "-Wextra", "-Werror", "-o", "caller"]).args(sources).arg(static_library());
    succeed(build.args(["-lpthread", "-ldl", "-lm"]).current_dir(&folder));
    let printed = succeed(&mut Command::new(folder.path().join("caller")));
    let pixels = 37 * 19;
    assert_eq!(printed, format!("plain: {pixels} right\nstill on the GPU: 0 right\ncopied back: {pixels} right\n"));
}

#[test]
fn a_c_program_runs_two_stages_on_vulkan() {
    build_and_run("gcc", "-std=c11", "c");
}

#[test]
fn a_cpp_program_runs_two_stages_on_vulkan() {
    build_and_run("g++", "-std=c++17", "cpp");
}
