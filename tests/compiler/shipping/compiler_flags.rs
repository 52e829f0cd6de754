//! Flags of the user's build that would change how emitted C rounds.

use std::fs;
use std::process::Command;

use tintype::{Artifact, Graph, Pipeline};

use crate::fixtures::{emit, succeed};
use crate::support::has_tool;

/// Multiplies, and divisions that could become them, before adds: as scalars, and in vectors of each width.
fn source(target: &str) -> String {
    let g = Graph::new();
    let (singles, doubles) = (g.input::<f32, 1>("singles"), g.input::<f64, 1>("doubles"));
    let stages = ["pairs", "wide"].map(|name| {
        g.func(name, |[x]| {
            let (single, double) = (singles.at(x), doubles.at(x));
            (single * single + single / 4.0 + single / 3.0, double * double - double)
        })
    });
    let mut s = g.schedule();
    s.vectorize(stages[0].loops()[0], 2).vectorize(stages[1].loops()[0], 16);
    emit(&Pipeline::new("sums", (singles, doubles), (stages[0], stages[1])), &s, target, Artifact::CSource)
}

fn assembly(source: &str, command: &str) -> String {
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    fs::write(&file, source).unwrap();
    let (compiler, flags) = command.split_once(' ').unwrap();
    let strict = ["-O2", "-Wall", "-Werror", "-ffreestanding", "-S", "-o", "-"];
    succeed(Command::new(compiler).args(flags.split(' ')).args(strict).arg(file.path()))
}

#[test]
fn clang_fuses_nothing_even_when_told_to() {
    if !has_tool("clang") {
        return;
    }
    for (target, machine, multiply) in [
        ("x86-64-linux", "x86_64-linux-gnu -march=haswell", "vmulps"),
        ("x86-64-linux-avx512", "x86_64-linux-gnu", "vmulps"),
        ("arm-64-linux", "aarch64-linux-gnu", "fmul"),
        ("portable", "x86_64-linux-gnu -march=haswell", "vmul"),
        ("portable", "aarch64-linux-gnu -isystem /usr/aarch64-linux-gnu/include", "fmul"),
    ] {
        let code = assembly(&source(target), &format!("clang -ffp-contract=fast --target={machine}"));
        let fused = ["fmadd", "fmsub", "fnmadd", "fnmsub", "fmla", "fmls"].map(|name| code.contains(name));
        assert!(code.contains(multiply) && !fused.contains(&true), "{target}: {fused:?}");
    }
}

#[test]
fn clang_refuses_each_part_of_fast_math() {
    if !has_tool("clang") {
        return;
    }
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    fs::write(&file, source("host")).unwrap();
    for flags in
        ["-fassociative-math -fno-signed-zeros", "-freciprocal-math", "-fno-honor-nans", "-fno-honor-infinities"]
    {
        let mut command = Command::new("clang");
        let output = command.args(flags.split(' ')).args(["-O2", "-S", "-o", "-"]).arg(file.path()).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && printed.contains("any other part of -ffast-math"), "{flags}: {printed}");
    }
}

#[test]
fn an_unoptimised_build_is_not_taken_for_fast_math() {
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    fs::write(&file, source("host")).unwrap();
    for compiler in ["gcc", "clang"].into_iter().filter(|compiler| has_tool(compiler)) {
        let assembly = succeed(Command::new(compiler).args(["-O0", "-S", "-o", "-"]).arg(file.path()));
        assert!(assembly.contains("sums:") && !assembly.contains("fast_math"), "{compiler}");
    }
}

#[test]
fn gcc_writes_the_same_code_whatever_it_is_allowed() {
    if has_tool("gcc") {
        let source = source("host");
        let [strict, loose] = ["-ffp-contract=off", "-ffp-contract=fast -funsafe-math-optimizations"]
            .map(|flags| assembly(&source, &format!("gcc {flags}")));
        let code = |text: &str| Vec::from_iter(text.lines().filter(|line| !line.contains(".c\"")).map(String::from));
        assert_eq!(code(&strict), code(&loose));
    }
}
