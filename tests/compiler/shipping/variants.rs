//! One function with code for several machines.

use tintype::{Artifact, Backend, CompileErrorKind, Func, Graph, Pipeline, Schedule, Target};
use tintype_runtime::abi::{TIN_ERROR_NO_DEVICE, TIN_ERROR_REQUIREMENT};

use super::project::{Project, Runtime};
use crate::fixtures::target;
use crate::support::gpus::GPUS;
use crate::support::has_tool;
use crate::support::programs::succeed;

struct Ramp<'g> {
    graph: &'g Graph,
    stage: Func<'g, f32, 1>,
    pipeline: Pipeline<'g>,
}

impl<'g> Ramp<'g> {
    /// Rounding and a table give each variant helpers and data of its own.
    fn new(graph: &'g Graph) -> Self {
        let one = graph.table("one", [2], &[1.0f32, 1.0]);
        let stage = graph.func("ramp", |[x]| (x.cast::<f32>() * 0.25).floor() + one.at(x % 2));
        Ramp { graph, stage, pipeline: Pipeline::new("ramp", (), stage).untyped() }
    }

    fn in_tasks(&self, tasks: u32) -> Schedule<'g> {
        let (mut s, [x]) = (self.graph.schedule(), self.stage.loops());
        let (task, inner) = s.split(x, 240 / tasks);
        s.parallel(task).vectorize(inner, 16);
        s
    }

    fn on_a_gpu(&self) -> Schedule<'g> {
        let mut s = self.graph.schedule();
        s.gpu_tile(self.stage.loops(), [16]);
        s
    }

    fn project(&self, variants: &[(Schedule<'g>, Target)], kind: Artifact) -> Project {
        let mut project = Project::new("main.c", include_str!("which_variant.c"));
        project.add_pipeline(
            "ramp",
            &self.pipeline,
            &Vec::from_iter(variants.iter().map(|(s, t)| (s, t.clone()))),
            kind,
        );
        project
    }
}

/// Each has as many tasks as its place here, counted from 2, since a loop of one task goes to no hook.
const LEVELS: [&str; 5] =
    ["x86-64-linux", "x86-64-linux-sse41", "x86-64-linux-avx2", "x86-64-linux-avx512", "x86-64-linux-avx512_vbmi"];

#[test]
#[cfg(target_arch = "x86_64")]
fn each_cpu_takes_the_widest_variant_that_it_can_run() {
    if !["gcc", "clang", "qemu-x86_64"].into_iter().all(has_tool) {
        return;
    }
    let g = Graph::new();
    let ramp = Ramp::new(&g);
    let native = 2 + LEVELS.iter().position(|level| *level == Target::host().to_string()).unwrap();
    for (backend, kind, compiler, runtime) in [
        (Backend::C, Artifact::CSource, "gcc", Runtime::PlainC),
        (Backend::C, Artifact::CSource, "clang", Runtime::PlainC),
        (Backend::Cranelift, Artifact::Object, "gcc", Runtime::Library),
    ] {
        let variant = |(level, tasks)| (ramp.in_tasks(tasks), target(level).with_backend(backend));
        let project = ramp.project(&Vec::from_iter(LEVELS.into_iter().zip(2..).map(variant)), kind);
        project.build(&[compiler, "-std=c11"], runtime);
        assert_eq!(project.output(), format!("{native} tasks, 240 right"), "{backend}, {compiler}");
        for (cpu, tasks) in [("qemu64", 2), ("Nehalem", 3), ("Haswell", 4)] {
            let output = succeed(&mut project.command(&["qemu-x86_64", "-cpu", cpu]));
            assert_eq!(output, format!("{tasks} tasks, 240 right"), "{backend}, {compiler}, {cpu}");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_cpu_that_is_too_old_gets_an_error() {
    if !["gcc", "qemu-x86_64"].into_iter().all(has_tool) {
        return;
    }
    let g = Graph::new();
    let ramp = Ramp::new(&g);
    for backend in [Backend::C, Backend::Cranelift] {
        let project = ramp.project(&[(ramp.in_tasks(1), target(LEVELS[2]).with_backend(backend))], Artifact::Object);
        project.build(&["gcc", "-std=c11"], Runtime::PlainC);
        let output = succeed(&mut project.command(&["qemu-x86_64", "-cpu", "qemu64"]));
        let cause = "`ramp` was built for x86-64-linux-avx2, which needs a newer CPU";
        assert!(output.starts_with(&format!("error {TIN_ERROR_REQUIREMENT}: {cause}")), "{output}");
    }
}

#[test]
fn the_context_chooses_between_the_cpu_and_a_gpu() {
    if !has_tool("gcc") {
        return;
    }
    let g = Graph::new();
    let ramp = Ramp::new(&g);
    for (gpu, backend) in GPUS.into_iter().zip([Backend::Cranelift, Backend::C, Backend::C]) {
        let variants = [(ramp.in_tasks(5), Target::host()), (ramp.on_a_gpu(), gpu.target())];
        let project = ramp.project(&variants.map(|(s, t)| (s, t.with_backend(backend))), Artifact::Object);
        project.build(&["gcc", "-std=c11"], Runtime::Library);
        assert_eq!(succeed(project.command(&[]).arg("cpu")), "5 tasks, 240 right");
        assert_eq!(succeed(&mut project.command(&["TINTYPE_DEVICE=cpu"])), "5 tasks, 240 right");
        // A missing GPU is no reason to use the CPU.
        let missing = succeed(&mut project.command(&["TINTYPE_DEVICE=no such device"]));
        assert!(missing.starts_with(&format!("error {TIN_ERROR_NO_DEVICE}: ")), "{missing}");
        if gpu.is_present() {
            assert_eq!(project.output(), "0 tasks, 240 right");
        }
    }
}

#[test]
fn the_plain_runtime_takes_the_cpu_variant_only_if_that_is_chosen() {
    if !has_tool("gcc") {
        return;
    }
    let g = Graph::new();
    let ramp = Ramp::new(&g);
    let variants = [(ramp.on_a_gpu(), target("host-vulkan")), (ramp.in_tasks(5), Target::host())];
    let refusal = format!("error {TIN_ERROR_NO_DEVICE}: tin_runtime.c drives no GPU");
    for (count, expected) in [(2, "5 tasks, 240 right"), (1, &refusal)] {
        let project = ramp.project(&variants[..count], Artifact::CSource);
        project.build(&["gcc", "-std=c11"], Runtime::PlainC);
        let unchosen = succeed(&mut project.command(&["-u", "TINTYPE_DEVICE"]));
        assert!(unchosen.starts_with(&refusal), "{unchosen}");
        for chosen in [project.command(&[]).arg("cpu"), &mut project.command(&["TINTYPE_DEVICE=cpu"])].map(succeed) {
            assert!(chosen.starts_with(expected), "{chosen}");
        }
    }
}

#[test]
fn variants_that_cannot_share_a_file_are_refused() {
    let g = Graph::new();
    let ramp = Ramp::new(&g);
    let s = g.schedule();
    for (targets, cause) in [
        (&[][..], "there is no variant to compile"),
        (&["x86-64-linux", "arm-64-linux"], "they are for different architectures"),
        (&["x86-64-linux", "portable"], "they are for different architectures"),
        (&["x86-64-linux", "x86-64-linux-avx2", "x86-64-linux"], "they are for the same machine"),
        (&["x86-64-linux-avx2-cuda", "x86-64-linux-vulkan"], "they name different GPUs"),
    ] {
        let variants = targets.iter().map(|spelling| (&s, target(spelling)));
        let error = ramp.pipeline.emitter(variants).unwrap_err();
        assert_eq!((error.kind(), error.mistakes()), (CompileErrorKind::Unsupported, &[][..]), "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
}
