//! What a C program sees of both runtimes: errors for every misuse, and hooks.

use tintype::{AnyFunc, Artifact, Backend, Graph, Pipeline, Target};
use tintype_runtime::abi::{TIN_ERROR_ARGUMENT, TIN_ERROR_BOUNDS, TIN_ERROR_MEMORY, TIN_ERROR_VERSION};

use super::project::{Project, RUNTIMES, Runtime, plain_c_runtime};
use crate::fixtures::{BoxSum, emit};
use crate::support::has_tool;

const GCC: &[&str] = &["gcc", "-std=c11"];

fn shift(g: &Graph) -> Pipeline<'_> {
    let input = g.input::<u16, 1>("input");
    Pipeline::new("shift", input, g.func("output", |[x]| input.at(x) + input.at(x + 1))).untyped()
}

#[test]
fn each_misuse_gives_a_code_and_a_message_and_writes_nothing() {
    if !has_tool("gcc") {
        return;
    }
    let expected = [
        ("no context", TIN_ERROR_ARGUMENT, "the context is null"),
        ("right", 0, ""),
        ("null input", TIN_ERROR_ARGUMENT, "is null; pass a buffer"),
        ("null output", TIN_ERROR_ARGUMENT, "is null; pass a buffer"),
        ("null memory", TIN_ERROR_ARGUMENT, "null host pointer"),
        ("mistyped", TIN_ERROR_ARGUMENT, "holds f32 elements; pass a buffer of u16"),
        ("unknown type", TIN_ERROR_ARGUMENT, "unknown element type 99"),
        ("wrong rank", TIN_ERROR_ARGUMENT, "has rank 2; pass a buffer of rank 1"),
        ("huge rank", TIN_ERROR_ARGUMENT, "has 1000 dimensions"),
        ("misaligned", TIN_ERROR_ARGUMENT, "is misaligned"),
        ("overlapping", TIN_ERROR_ARGUMENT, "overlaps"),
        ("folded", TIN_ERROR_ARGUMENT, "several elements one address"),
        ("read-only", TIN_ERROR_ARGUMENT, "is read-only"),
        ("undersized", TIN_ERROR_BOUNDS, "32"),
        ("negative", TIN_ERROR_BOUNDS, "has extent -1"),
        ("huge stride", TIN_ERROR_BOUNDS, "spans more than 2^60 bytes"),
        ("far away", TIN_ERROR_BOUNDS, "between -2^30 and 2^30"),
        ("newer buffer", TIN_ERROR_VERSION, "has ABI version 3"),
        ("newer options", TIN_ERROR_ARGUMENT, "TIN_ABI_VERSION"),
    ];
    let g = Graph::new();
    let pipeline = shift(&g);
    for (backend, runtime) in [Backend::C, Backend::Cranelift].into_iter().flat_map(|b| RUNTIMES.map(|r| (b, r))) {
        let mut project = Project::new("main.c", include_str!("misuse.c"));
        let target = Target::host().with_backend(backend);
        project.add_pipeline("shift", &pipeline, &[(&g.schedule(), target)], Artifact::Object);
        project.build(GCC, runtime);
        let output = project.output();
        assert_eq!(output.lines().count(), expected.len(), "{output}");
        for (line, (what, status, cause)) in output.lines().zip(expected) {
            let start = format!("{what}: {status}, {}: ", if status == 0 { "written" } else { "untouched" });
            let is_right = line.strip_prefix(&start).is_some_and(|message| message.contains(cause));
            assert!(is_right, "{backend} with {runtime:?}: {line}");
        }
    }
}

#[test]
fn a_header_tells_outputs_from_inputs_and_declares_only_what_users_call() {
    let g = Graph::new();
    let header = emit(&shift(&g), &g.schedule(), "host", Artifact::CHeader);
    assert!(header.contains(", const tin_buffer *input_buffer, tin_buffer *output_buffer);"), "{header}");
    assert!(header.contains("tin_error(") && !header.contains("tin_check_buffer"), "{header}");
}

#[test]
fn any_overlap_among_many_outputs_is_found() {
    if !has_tool("gcc") {
        return;
    }
    let g = Graph::new();
    let [a, b] = ["b0", "b1"].map(|name| g.input::<u8, 1>(name));
    let outputs = (2..6).map(|i| AnyFunc::from(g.func(&format!("b{i}"), |[x]| a.at(x) * i + b.at(x))));
    let pipeline = Pipeline::new("spread", (a, b), Vec::from_iter(outputs)).untyped();
    for runtime in RUNTIMES {
        let mut project = Project::new("main.c", include_str!("overlaps.c"));
        project.add_pipeline("spread", &pipeline, &[(&g.schedule(), Target::host())], Artifact::CSource);
        project.build(GCC, runtime);
        let output = project.output();
        let mut lines = output.lines();
        for (later, other) in (0..6).flat_map(|later| (0..=later).map(move |other| (later, other))) {
            let line = lines.next().unwrap();
            let is_right = match line.split_once(" overlaps ") {
                Some((left, right)) => left.contains(&format!("`b{later}`")) && right.contains(&format!("`b{other}`")),
                None => line.is_empty() && (later == other || later < 2),
            };
            assert!(is_right, "b{later} over b{other}: {line}");
        }
    }
}

#[test]
fn a_pipeline_refuses_an_older_runtime() {
    if !has_tool("gcc") {
        return;
    }
    let g = Graph::new();
    let pipeline = shift(&g);
    let mut project = Project::new("main.c", include_str!("misuse.c"));
    project.add_pipeline("shift", &pipeline, &[(&g.schedule(), Target::host())], Artifact::CSource);
    // As a later compiler would write it.
    let source = String::from_utf8(pipeline.emit(&g.schedule(), &Target::host(), Artifact::CSource).unwrap()).unwrap();
    project.add("shift.c", source.replace("\"shift\", 2u)", "\"shift\", 3u)"));
    for runtime in RUNTIMES {
        project.build(GCC, runtime);
        let expected = format!("right: {TIN_ERROR_VERSION}, untouched: `shift` was built for ABI version 3, but");
        let output = project.output();
        assert!(output.contains(&expected), "{runtime:?}: {output}");
    }
}

#[test]
fn a_later_runtime_takes_an_earlier_program() {
    if !has_tool("gcc") {
        return;
    }
    let g = Graph::new();
    let p = BoxSum::new(&g);
    let mut project = Project::new("main.c", include_str!("hooks.c"));
    project.add_pipeline("box_sum", &p.pipeline, &[(&p.in_strips(), Target::host())], Artifact::CSource);
    // As it would be after a release that adds an option.
    let mut runtime = String::from_utf8(plain_c_runtime()).unwrap();
    for (now, later) in [
        ("#define TIN_ABI_VERSION ", "#define TIN_ABI_VERSION 9"),
        ("} tin_context_options;", "char more[99]; } tin_context_options;"),
    ] {
        assert!(runtime.contains(now));
        runtime = runtime.replace(now, later);
    }
    project.add("later.c", runtime);
    project.build(GCC, Runtime::Added);
    assert!(project.output().starts_with("status 0, 3 tasks"));
}

#[test]
fn a_pipeline_and_a_program_of_version_1_still_run() {
    if !has_tool("gcc") {
        return;
    }
    let project = Project::new("main.c", concat!(include_str!("version_1/shift.c"), include_str!("version_1/main.c")));
    for runtime in RUNTIMES {
        project.build(GCC, runtime);
        assert_eq!(project.output(), "status 0: 3 6 12\n", "{runtime:?}");
    }
}

#[test]
fn a_child_of_fork_uses_and_frees_its_parents_context() {
    if !has_tool("gcc") {
        return;
    }
    let g = Graph::new();
    let p = BoxSum::new(&g);
    let mut project = Project::new("main.c", include_str!("forks.c"));
    project.add_pipeline("box_sum", &p.pipeline, &[(&p.in_strips(), Target::host())], Artifact::Object);
    for runtime in RUNTIMES {
        project.build(&["gcc", "-std=c11", "-fopenmp"], runtime);
        assert_eq!(project.output(), "status 0, sum 5\nstatus 0, sum 10\nstatus 0, sum 15\n", "{runtime:?}");
    }
}

#[test]
fn hooks_take_over_memory_and_threads_and_may_fail() {
    if !has_tool("gcc") {
        return;
    }
    let g = Graph::new();
    let p = BoxSum::new(&g);
    let mut project = Project::new("main.c", include_str!("hooks.c"));
    project.add_pipeline("box_sum", &p.pipeline, &[(&p.in_strips(), Target::host())], Artifact::StaticLibrary);
    for runtime in RUNTIMES {
        project.build(GCC, runtime);
        let output = project.output();
        let lines: Vec<&str> = output.lines().collect();
        assert_eq!(lines[0], "status 0, 3 tasks, 3 allocated, 3 freed, sum 22", "{runtime:?}");
        assert_eq!(
            lines[1],
            format!("status {TIN_ERROR_MEMORY}, 3 tasks, 1 allocated, 1 freed, sum 22"),
            "{runtime:?}"
        );
        assert!(lines[2].contains("no memory for `across`: "), "{runtime:?}: {output}");
        assert!(lines[2].contains("bytes for an intermediate stage"), "{runtime:?}: {output}");
    }
}

#[test]
fn a_cpp_buffer_takes_one_integer_of_any_type_for_each_dimension() {
    let project = Project::new("main.cpp", include_str!("buffers.cpp"));
    let include = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/runtime/include");
    for compiler in ["g++", "clang++"].into_iter().filter(|compiler| has_tool(compiler)) {
        project.build(&[compiler, "-std=c++17", "-Wconversion", "-pedantic", include], Runtime::Library);
        assert_eq!(project.output(), "15 8 5 1\n1\n", "{compiler}");
    }
}

#[test]
fn a_device_that_fails_never_leaves_lent_memory_wrong_in_silence() {
    if !has_tool("g++") {
        return;
    }
    let g = Graph::new();
    let p = BoxSum::new(&g);
    let mut project = Project::new("main.cpp", include_str!("failing_device.cpp"));
    let target = "host-opencl".parse().unwrap();
    project.add_pipeline("box_sum", &p.pipeline, &[(&p.in_two_kernels(), target)], Artifact::CSource);
    let include = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/runtime/include");
    project.build(&["g++", "-std=c++17", include], Runtime::Library);
    let output = project.command(&[]).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    assert!(printed.starts_with(&"status 5, holding 7\n".repeat(2)), "{printed}");
    assert!(!output.status.success() && printed.contains("could not be copied back"), "{printed}");
}

#[test]
fn each_runtime_keeps_the_memoized_stages_that_were_used_last() {
    if !has_tool("gcc") {
        return;
    }
    let g = Graph::new();
    let gain = g.param::<i32>("gain");
    let ramp = g.func("ramp", |[x]| x.cast::<i32>() * gain);
    let kept = g.func("kept", |[x]| ramp.at(x) + 1);
    let (pipeline, mut s) = (Pipeline::new("curve", gain, g.func("output", |[x]| kept.at(x))).untyped(), g.schedule());
    s.compute_root(ramp).memoize(kept);
    for (backend, runtime) in [Backend::C, Backend::Cranelift].into_iter().flat_map(|b| RUNTIMES.map(|r| (b, r))) {
        let mut project = Project::new("main.c", include_str!("memos.c"));
        project.add_pipeline("curve", &pipeline, &[(&s, Target::host().with_backend(backend))], Artifact::Object);
        project.build(GCC, runtime);
        assert_eq!(project.output().trim(), "2 1 2 1 1 2", "{backend} with {runtime:?}");
    }
}
