//! The shape of lowered code.

mod passes;
mod pixels;
mod prefetches;
mod reductions;

use std::hash::{DefaultHasher, Hash, Hasher};

use tintype::{Artifact, Expr, Graph, Pipeline, Tail};

use crate::fixtures::{BoxSum, emit, rerun_with};
use crate::support::gpus::VULKAN;

#[test]
fn a_gpu_target_shows_the_injected_calls_in_order() {
    let g = Graph::new();
    let p = BoxSum::new(&g);
    let stmt = emit(&p.pipeline, &p.in_two_kernels(), "host-vulkan", Artifact::Stmt);
    let mut rest = stmt.as_str();
    for call in ["tin_initialize_kernels(", "tin_copy_to_device(", "tin_run(", "tin_run(", "tin_copy_to_host("] {
        rest = rest.split_once(call).unwrap_or_else(|| panic!("`{call}` is missing or out of order:\n{stmt}")).1;
    }
    assert_eq!(stmt.lines().filter(|line| line.starts_with("kernel ")).count(), 2, "{stmt}");
    assert!(!stmt.contains("gpu_blocks") && !stmt.contains("gpu_threads"), "{stmt}");
}

#[test]
fn a_cpu_target_never_opens_a_device() {
    let g = Graph::new();
    let p = BoxSum::new(&g);
    let stmt = emit(&p.pipeline, &p.in_strips(), "host", Artifact::Stmt);
    assert!(stmt.contains("tin_parallel_for("), "{stmt}");
    for call in ["tin_initialize_kernels", "tin_copy_to_device", "tin_run"] {
        assert!(!stmt.contains(call), "{stmt}");
    }
}

#[test]
fn embedded_kernels_pass_spirv_val() {
    let g = Graph::new();
    let p = BoxSum::new(&g);
    for schedule in [p.in_two_kernels(), p.through_shared_memory()] {
        (VULKAN.validate)(&emit(&p.pipeline, &schedule, "host-vulkan", Artifact::CSource)).unwrap();
    }
}

/// The bodies of the loops that have no loop inside.
fn innermost_loops(stmt: &str) -> Vec<String> {
    let lines: Vec<&str> = stmt.lines().collect();
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_loop = |line: &str| line.trim_start().starts_with("for ");
    let bodies = (0..lines.len()).filter(|&head| is_loop(lines[head])).map(|head| {
        lines[head + 1..].iter().copied().take_while(|line| indent(line) > indent(lines[head])).collect::<Vec<_>>()
    });
    bodies.filter(|body| !body.iter().any(|line| is_loop(line))).map(|body| body.join("\n")).collect()
}

#[test]
fn edges_leave_the_inner_loop() {
    let g = Graph::new();
    let input = g.input::<f32, 2>("input");
    let edges = [
        ("repeat_edge", input.repeat_edge()),
        ("repeat_image", input.repeat_image()),
        ("mirror_image", input.mirror_image()),
        ("mirror_interior", input.mirror_interior()),
        ("constant_exterior", input.constant_exterior(0.0)),
    ];
    for (name, src) in edges {
        let out = g.func("out", |[x, y]| src.at((x - 1, y)) + src.at((x + 1, y)));
        let mut s = g.schedule();
        s.vectorize(out.loops()[0], 8);
        let stmt = emit(&Pipeline::new("p", input, out), &s, "x86-64-linux-avx2", Artifact::Stmt);
        // Two whole vectors come in and one goes out, with no test or clamp between them.
        let is_plain = |body: &String| {
            let tests = ["min(", "max(", "clamped", "gather", "if ", "%", "/"];
            body.matches("; 8]").count() == 3 && !tests.iter().any(|test| body.contains(test))
        };
        assert!(innermost_loops(&stmt).iter().any(is_plain), "{name}:\n{stmt}");
    }
}

#[test]
fn only_huge_angles_pay_for_their_reduction() {
    let g = Graph::new();
    let (input, phase) = (g.input::<f32, 1>("input"), g.param::<f32>("phase"));
    let inner_loop = |angle: fn(Expr<'_, f32>) -> Expr<'_, f32>| {
        let out = g.func("out", |[x]| angle(input.at(x)).sin() + phase.cos());
        let mut s = g.schedule();
        s.vectorize(out.loops()[0], 8).tail(out.loops()[0], Tail::RoundUp);
        let stmt = emit(&Pipeline::new("p", (input, phase), out), &s, "x86-64-linux-avx2", Artifact::Stmt);
        innermost_loops(&stmt).into_iter().find(|body| body.contains("; 8]")).unwrap()
    };
    let any = inner_loop(|angle| angle);
    let (usual, rare) = any.split_once("if any_lane(").unwrap_or_else(|| panic!("{any}"));
    assert!(!usual.contains(">>") && rare.contains(">>") && !rare.contains("if "), "{any}");
    let small = inner_loop(|degrees| degrees.clamp(0.0, 360.0) * 0.01745);
    assert!(!small.contains("if ") && !small.contains(">>"), "{small}");
}

fn digest_of_every_artifact() -> u64 {
    let g = Graph::new();
    let p = BoxSum::new(&g);
    let mut hasher = DefaultHasher::new();
    for (schedule, target) in [(p.in_strips(), "host"), (p.through_shared_memory(), "host-vulkan")] {
        for kind in [Artifact::Stmt, Artifact::CSource, Artifact::CHeader, Artifact::HalidePython] {
            emit(&p.pipeline, &schedule, target, kind).hash(&mut hasher);
        }
    }
    for kind in [Artifact::Wgsl, Artifact::Msl, Artifact::Hlsl, Artifact::Launches] {
        emit(&p.pipeline, &p.through_shared_memory(), "host-vulkan", kind).hash(&mut hasher);
    }
    hasher.finish()
}

#[test]
fn output_is_the_same_on_every_run() {
    let digest = digest_of_every_artifact();
    // Another process has other addresses and hash seeds.
    match rerun_with(&[("TINTYPE_TEST_SECOND_RUN", "1")]) {
        None => println!("digest {digest};"),
        Some(printed) => {
            assert!(printed.contains(&format!("digest {digest};")), "{printed}");
            assert_eq!(digest_of_every_artifact(), digest);
        }
    }
}
