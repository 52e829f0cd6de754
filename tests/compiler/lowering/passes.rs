//! What each pass does to a small pipeline. A test has the name of its pass, and its snapshot is the difference between
//! the IR that `TINTYPE_PRINT_AFTER` prints before and after it.

use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use tintype::{Artifact, Buffer, Context, Expr, Func, Graph, Idx, Input, Pipeline, Schedule, Storage, Target, select};

use crate::fixtures::{emit, rerun_with, succeed, target};

const PRINT_AFTER: &str = "TINTYPE_PRINT_AFTER";
const CPU: &str = "x86-64-linux-avx2";
const GPU: &str = "x86-64-linux-cuda";

fn test_name() -> String {
    thread::current().name().expect("a test's thread has its name").into()
}

/// Compiles in a process of its own, and gives the passes that were printed, each with its IR. In that process, `None`.
fn printed<'g, I, O>(
    passes: &str,
    pipeline: &Pipeline<'g, I, O>,
    schedule: &Schedule<'g>,
    target: &str,
) -> Option<Vec<(String, String)>> {
    if env::var(PRINT_AFTER).is_ok_and(|set| set == passes) {
        emit(pipeline, schedule, target, Artifact::Stmt);
        return None;
    }
    Some(printed_by_rerun(passes))
}

fn printed_by_rerun(passes: &str) -> Vec<(String, String)> {
    let mut test = Command::new(env::current_exe().unwrap());
    let output = test.args([&test_name(), "--exact", "--nocapture"]).env(PRINT_AFTER, passes).output().unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{text}");
    let modules = text.split("=== p after ").skip(1).map(|module| module.split_once('\n').unwrap());
    modules.map(|(pass, ir)| (pass.into(), ir.into())).collect()
}

/// Marks in the IR, for the lines at which an excerpt starts and before which it ends.
type Marks = (&'static str, Option<&'static str>);
/// What follows the entry checks.
const WORK: Marks = ("// compute", None);
const KERNEL: Marks = ("gpu_blocks", None);
const WHOLE: Marks = ("fn p", None);

/// Leaves out messages, which hold positions in this file.
fn excerpt(ir: &str, (start, end): Marks) -> String {
    let lines = ir.lines().skip_while(|line| !line.contains(start));
    let lines = lines.take_while(|line| end.is_none_or(|end| !line.contains(end)));
    lines.map(|line| line.split('"').step_by(2).collect::<Vec<_>>().join("\"..\"") + "\n").collect()
}

/// The output of `diff`, without file names, line numbers, or the middle of a long run of new temporaries.
fn abridged(difference: &str) -> String {
    let lines: Vec<&str> =
        difference.lines().skip(3).map(|line| if line.starts_with("@@") { ".." } else { line }).collect();
    let is_new_temporary = |line: &str| line.starts_with('+') && line.contains(" let t");
    let runs = lines.chunk_by(|a, b| is_new_temporary(a) && is_new_temporary(b));
    runs.flat_map(|run| if run.len() > 4 { vec![run[0], "+ .."] } else { run.to_vec() }).collect::<Vec<_>>().join("\n")
}

/// Compares with the snapshot what the test's pass changes between `marks`.
fn assert_changes_in<'g, I, O>(marks: Marks, pipeline: &Pipeline<'g, I, O>, schedule: &Schedule<'g>, target: &str) {
    printed("all", pipeline, schedule, target).inspect(|modules| assert_snapshot(marks, modules));
}

fn assert_snapshot(marks: Marks, modules: &[(String, String)]) {
    let pass = test_name().rsplit("::").next().unwrap().replace('_', "-");
    let at = modules.iter().position(|module| module.0 == pass).expect("the pass runs");
    let [before, after] = [at.checked_sub(1), Some(at)].map(|at| {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, at.map(|at| excerpt(&modules[at].1, marks)).unwrap_or_default()).unwrap();
        file
    });
    let output = Command::new("diff").arg("-U2").args([before.path(), after.path()]).output().unwrap();
    let changes = abridged(&String::from_utf8(output.stdout).unwrap());
    assert!(!changes.is_empty(), "`{pass}` changes nothing in\n{}", modules[at].1);
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(pass, changes);
    });
}

fn assert_changes<'g>(out: Func<'g, f32, 1>, schedule: &Schedule<'g>, target: &str) {
    assert_changes_in(WORK, &Pipeline::new("p", (), out), schedule, target);
}

/// An input of a fixed size, which keeps the sizes of buffers out of the code.
fn table(g: &Graph) -> Input<'_, f32, 1> {
    g.table("in", [256], &[1.0; 256])
}

/// A schedule in which `out` has 64 points.
fn sized<'g>(g: &'g Graph, out: Func<'g, f32, 1>) -> Schedule<'g> {
    let mut s = g.schedule();
    s.bound(out.loops()[0], 0, 64);
    s
}

fn doubled(g: &Graph) -> Func<'_, f32, 1> {
    let input = table(g);
    g.func("out", |[x]| input.at(x) * 2.0)
}

/// A stage, and the sums of its points with those `distance` further on.
fn two_stages(g: &Graph, distance: i32) -> [Func<'_, f32, 1>; 2] {
    let input = table(g);
    let first = g.func("first", |[x]| input.at(x) * 2.0);
    [first, g.func("out", |[x]| first.at(x) + first.at(x + distance))]
}

#[test]
fn every_pass_has_a_test_and_an_unknown_name_lists_them() {
    if rerun_with(&[(PRINT_AFTER, "unroll,vectorise")]).is_some() {
        return;
    }
    let g = Graph::new();
    let error = Pipeline::new("p", (), doubled(&g)).emit(&g.schedule(), &target(CPU), Artifact::Stmt).unwrap_err();
    let [mistake] = error.mistakes() else { panic!("{error}") };
    assert_eq!(mistake.cause(), "TINTYPE_PRINT_AFTER names `vectorise`, which is not a pass");
    let tests = succeed(Command::new(env::current_exe().unwrap()).arg("--list"));
    for pass in mistake.remedy().split_once(": ").unwrap().1.split(", ") {
        assert!(tests.contains(&format!("::passes::{}: test", pass.replace('-', "_"))), "`{pass}` has no test here");
    }
}

#[test]
fn only_the_named_passes_are_printed_and_shared_parts_once() {
    let g = Graph::new();
    let input = table(&g);
    // As a tree, this has 2^100 leaves.
    let out = g.func("out", |[x]| (0..100).fold(input.at(x), |value, _| value * value + 1.0));
    let Some(modules) = printed("legalise, nest", &Pipeline::new("p", (), out), &sized(&g, out), CPU) else { return };
    assert_eq!(modules.iter().map(|module| &module.0).collect::<Vec<_>>(), ["nest", "legalise"]);
    assert!(modules.iter().all(|module| module.1.len() < 20_000));
}

#[test]
fn nest() {
    let g = Graph::new();
    let [first, out] = two_stages(&g, 1);
    let mut s = sized(&g, out);
    let (strip, _) = s.split(out.loops()[0], 8);
    assert_changes(out, s.compute_at(first, strip), CPU);
}

#[test]
fn fit_kernels() {
    let g = Graph::new();
    let first = g.func("first", |[x]| x.cast::<f32>());
    let out = g.func("out", |[x]| first.at(x * x));
    let mut s = sized(&g, out);
    let tile = s.gpu_tile(out.loops(), [32]);
    s.compute_at(first, tile.blocks[0]).store_in(first, Storage::Heap).gpu_threads(first.loops());
    assert_changes(out, &s, GPU);
}

#[test]
fn kernel_checks() {
    let g = Graph::new();
    let input = table(&g);
    let out = g.func("out", |[x]| input.at(x).require(input.at(x).ge(0.0), "not negative", &[]));
    let mut s = sized(&g, out);
    s.gpu_tile(out.loops(), [32]);
    assert_changes(out, &s, GPU);
}

#[test]
fn lifetimes() {
    let g = Graph::new();
    let [first, out] = two_stages(&g, 1);
    assert_changes(out, sized(&g, out).compute_root(first), CPU);
}

#[test]
fn fast_math() {
    let g = Graph::new();
    let input = table(&g);
    let out = g.func("out", |[x]| input.at(x) / 3.0 + input.at(x + 1));
    assert_changes_in(WORK, &Pipeline::new("p", (), out).fast_math(), &sized(&g, out), CPU);
}

/// `first` in a kernel, and `out` on the CPU.
fn on_both_sides(g: &Graph) -> (Func<'_, f32, 1>, Schedule<'_>) {
    let first = g.func("first", |[x]| x.cast::<f32>());
    let out = g.func("out", |[x]| first.at(x));
    let mut s = sized(g, out);
    s.compute_root(first).gpu_tile(first.loops(), [32]);
    (out, s)
}

#[test]
fn inject_copies() {
    let g = Graph::new();
    let (out, s) = on_both_sides(&g);
    assert_changes(out, &s, GPU);
}

#[test]
fn partition() {
    let g = Graph::new();
    let input = table(&g);
    let out = g.func("out", |[x]| input.at((x - 2).clamp(0, 59)));
    assert_changes(out, &sized(&g, out), CPU);
}

/// Both stages in one kernel, in which `first` is computed for each block.
fn in_one_kernel(g: &Graph, distance: i32) -> (Func<'_, f32, 1>, Schedule<'_>) {
    let [first, out] = two_stages(g, distance);
    let mut s = sized(g, out);
    let kernel = s.gpu_tile(out.loops(), [32]);
    s.compute_at(first, kernel.blocks[0]).gpu_threads(first.loops());
    (out, s)
}

#[test]
fn own_stages() {
    let g = Graph::new();
    let (out, s) = in_one_kernel(&g, 0);
    assert_changes_in(KERNEL, &Pipeline::new("p", (), out), &s, GPU);
}

#[test]
fn widen_accesses() {
    let g = Graph::new();
    let out = doubled(&g);
    let mut s = sized(&g, out);
    let (thread, lane) = s.split(out.loops()[0], 2);
    s.vectorize(lane, 2).gpu_tile([thread], [32]);
    assert_changes(out, &s, GPU);
}

#[test]
fn group_gathers() {
    let g = Graph::new();
    let (input, taps) = (table(&g), g.domain("taps", 0, 100));
    let out = g.func("out", |[x]| taps.sum(input.at((x.cast::<f32>() * 1.5).cast::<Idx>() + taps.coords()[0])));
    assert_changes(out, sized(&g, out).vectorize(out.loops()[0], 16), CPU);
}

#[test]
fn unroll() {
    let g = Graph::new();
    let out = doubled(&g);
    assert_changes(out, sized(&g, out).unroll(out.loops()[0], 2), CPU);
}

#[test]
fn vectorize() {
    let g = Graph::new();
    let out = doubled(&g);
    assert_changes(out, sized(&g, out).vectorize(out.loops()[0], 8), CPU);
}

#[test]
fn partial_results() {
    let g = Graph::new();
    let (input, out) = (table(&g), g.func("out", |[_]| 0.0f32));
    let sum = out.at_mut(0).add(input.at(g.domain("r", 0, 64).coords()));
    assert_changes(out, sized(&g, out).atomic(sum).vectorize(sum.loops::<1>()[0], 2), CPU);
}

#[test]
fn widen_sums() {
    let g = Graph::new();
    let (input, taps) = (table(&g), g.domain("r", 0, 101));
    let out = g.func("out", |[x]| taps.sum(input.at(x + taps.coords()[0])));
    assert_changes(out, sized(&g, out).vectorize(out.loops()[0], 8), CPU);
}

#[test]
fn slide_sums() {
    let g = Graph::new();
    let (input, taps) = (g.table("in", [256], &[1i32; 256]), g.domain("r", 0, 9));
    let out = g.func("out", |[x]| taps.sum(input.at(x + taps.coords()[0])).cast());
    assert_changes(out, &sized(&g, out), CPU);
}

/// The running total of 64 points, and the loop that makes it.
fn running_total(g: &Graph) -> (Func<'_, f32, 1>, tintype::Loop<'_>) {
    let (out, [r]) = (doubled(g), g.domain("r", 1, 60).coords());
    (out, out.at_mut(r).add(out.at(r - 1)).loops::<1>()[0])
}

#[test]
fn scans() {
    let g = Graph::new();
    let (out, r) = running_total(&g);
    assert_changes_in(WORK, &Pipeline::new("p", (), out).fast_math(), sized(&g, out).vectorize(r, 2), CPU);
}

#[test]
fn recurrences() {
    let g = Graph::new();
    let (out, _) = running_total(&g);
    assert_changes(out, &sized(&g, out), CPU);
}

#[test]
fn pair_products() {
    let g = Graph::new();
    let (bytes, taps) = (g.table("in", [256], &[1u8; 256]), g.domain("r", 0, 101));
    let [r] = taps.coords();
    let out = g.func("out", |[x]| taps.sum(bytes.at(x + r).cast::<i32>() * bytes.at(r).cast::<i32>()).cast());
    assert_changes(out, sized(&g, out).vectorize(out.loops()[0], 8), CPU);
}

#[test]
fn promote_to_registers() {
    let g = Graph::new();
    let [first, out] = two_stages(&g, 1);
    let mut s = sized(&g, out);
    s.compute_at(first, out.loops()[0]).unroll(first.loops()[0], 2);
    assert_changes_in(("for out.x", None), &Pipeline::new("p", (), out), &s, CPU);
}

#[test]
fn lanes() {
    let g = Graph::new();
    let (input, out) = (table(&g), g.func("out", |[_]| 0.0f32));
    let ([x], [r]) = (out.coords(), g.domain("r", 0, 2).coords());
    let sum = out.at_mut(x).add(input.at(x + r));
    let ([r, x], mut s) = (sum.loops(), sized(&g, out));
    s.atomic(sum).gpu_lanes(r).gpu_blocks([x]);
    assert_changes(out, &s, GPU);
}

#[test]
fn pack_shared_memory() {
    let g = Graph::new();
    let input = table(&g);
    let a = g.func("a", |[x]| input.at(x));
    let b = g.func("b", |[x]| a.at(x) + a.at(x + 1));
    let c = g.func("c", |[x]| b.at(x) + b.at(x + 1));
    let out = g.func("out", |[x]| c.at(x) + c.at(x + 1));
    let mut s = sized(&g, out);
    let kernel = s.gpu_tile(out.loops(), [32]);
    for stage in [a, b, c] {
        s.compute_at(stage, kernel.blocks[0]).gpu_threads(stage.loops());
    }
    assert_changes_in(KERNEL, &Pipeline::new("p", (), out), &s, GPU);
}

#[test]
fn fuse_threads() {
    let g = Graph::new();
    let (out, s) = in_one_kernel(&g, 1);
    assert_changes_in(KERNEL, &Pipeline::new("p", (), out), &s, GPU);
}

#[test]
fn forward_stores() {
    let g = Graph::new();
    let scan = g.func("scan", |[_, _]| 1.0f32);
    let ([x, _], [r]) = (scan.coords(), g.domain("r", 1, 2).coords());
    let step = scan.at_mut((x, r)).set(scan.at((x, r - 1)) + scan.at((x, r)));
    let out = g.func("out", |[x]| scan.at((x, 2)));
    let ([r, x], mut s) = (step.loops(), sized(&g, out));
    s.compute_root(scan).unroll(r, 2).gpu_tile([x], [32]);
    assert_changes(out, &s, GPU);
}

#[test]
fn offload() {
    let g = Graph::new();
    let (out, s) = on_both_sides(&g);
    assert_changes(out, &s, GPU);
}

#[test]
fn probe_device_memory() {
    let g = Graph::new();
    let first = g.func("first", |[x]| x.cast::<f32>());
    let out = g.func("out", |[x]| first.at(x));
    let mut s = sized(&g, out);
    s.compute_root(first).gpu_tile(first.loops(), [32]);
    s.gpu_tile(out.loops(), [32]);
    assert_changes_in(WHOLE, &Pipeline::new("p", (), out), &s, &format!("{GPU}-profile"));
}

#[test]
fn assume() {
    let g = Graph::new();
    let rgb = g.input::<u8, 2>("rgb");
    let out = g.func("out", |[x]| rgb.repeat_edge().at((x, 1)));
    let (x, mut s) = (out.loops()[0], g.schedule());
    s.bound(x, 0, 16).interleaved(rgb, 3).vectorize(x, 16);
    assert_changes_in(WORK, &Pipeline::new("p", rgb, out), &s, CPU);
}

#[test]
fn taps() {
    let g = Graph::new();
    let (input, taps) = (table(&g), g.domain("taps", 0, 3));
    let out = g.func("out", |[x]| {
        let value = input.at(x + taps.coords()[0]);
        taps.sum(value * value) / taps.sum(value)
    });
    assert_changes(out, sized(&g, out).vectorize(out.loops()[0], 8), CPU);
}

#[test]
fn unswitch() {
    let g = Graph::new();
    let (input, is_plain) = (table(&g), g.param::<bool>("is_plain"));
    let out = g.func("out", |[x]| select(is_plain, 0.0, (1..4).map(|k| input.at(x + k).sqrt()).sum::<Expr<f32>>()));
    assert_changes_in(WORK, &Pipeline::new("p", is_plain, out), sized(&g, out).vectorize(out.loops()[0], 8), CPU);
}

#[test]
fn flatten_pixels() {
    let g = Graph::new();
    let rgb = g.table("rgb", [3, 64], &[1u8; 192]);
    let out = g.func("out", |[x, c]| rgb.at((c, x)) / 2);
    let (x, mut s) = (out.loops()[0], g.schedule());
    s.bound(x, 0, 64).interleaved(out, 3).vectorize(x, 16);
    assert_changes_in(WORK, &Pipeline::new("p", (), out), &s, CPU);
}

#[test]
fn jam() {
    let g = Graph::new();
    let (input, taps) = (table(&g), g.domain("taps", 0, 100));
    let out = g.func("out", |[x]| taps.sum(input.at(x + taps.coords()[0])));
    assert_changes(out, sized(&g, out).unroll(out.loops()[0], 2), CPU);
}

#[test]
fn gathers() {
    let g = Graph::new();
    let curve = g.table("curve", [8], &[1.0f32; 8]);
    let out = g.func("out", |[x]| curve.at(x * 3 % 8));
    assert_changes(out, sized(&g, out).vectorize(out.loops()[0], 8), CPU);
}

#[test]
fn prefetch_rows() {
    let g = Graph::new();
    let input = g.table("in", [512, 64], &[1.0f32; 512 * 64]);
    let out = g.func("out", |[x, y]| input.at((x, y)) * 2.0);
    let ([x, y], mut s) = (out.loops(), g.schedule());
    s.bound(x, 0, 32).bound(y, 0, 64).vectorize(x, 16);
    assert_changes_in(WORK, &Pipeline::new("p", (), out), &s, CPU);
}

#[test]
fn polls() {
    if env::var(PRINT_AFTER).is_err() {
        return assert_snapshot(WORK, &printed_by_rerun("all"));
    }
    let g = Graph::new();
    let out = g.func("out", |[x, y]| (x + y).cast::<u8>());
    let ([x, y], mut s) = (out.loops(), g.schedule());
    s.bound(x, 0, 64).bound(y, 0, 64).reorder([x, y]);
    let (pipeline, mut buffer) = (Pipeline::new("p", (), out), Buffer::new([64, 64]).unwrap());
    pipeline.tuner(&Target::host(), Duration::ZERO).keeping(&s).run(&Context::new(), (), &mut buffer).unwrap();
}

#[test]
fn outline() {
    let g = Graph::new();
    let out = doubled(&g);
    assert_changes(out, sized(&g, out).parallel(out.loops()[0]), CPU);
}

#[test]
fn place_arrays() {
    let g = Graph::new();
    let [first, out] = two_stages(&g, 1);
    assert_changes_in(("allocate first", None), &Pipeline::new("p", (), out), sized(&g, out).compute_root(first), CPU);
}

#[test]
fn profile() {
    let g = Graph::new();
    let out = doubled(&g);
    assert_changes(out, &sized(&g, out), &format!("{CPU}-profile"));
}

#[test]
fn clean_up() {
    let g = Graph::new();
    let [first, out] = two_stages(&g, 1);
    let mut s = sized(&g, out);
    let (strip, _) = s.split(out.loops()[0], 8);
    s.compute_at(first, strip).store_in(first, Storage::Heap);
    assert_changes(out, &s, CPU);
}

#[test]
fn cut() {
    let g = Graph::new();
    let (mut stage, mut s) = (doubled(&g), g.schedule());
    for _ in 0..260 {
        s.compute_root(stage);
        stage = g.func("next", |[x]| stage.at(x) + 1.0);
    }
    s.bound(stage.loops()[0], 0, 2);
    assert_changes_in(("tin_parallel_for", Some("allocate")), &Pipeline::new("p", (), stage), &s, CPU);
}

#[test]
fn expand_atomics() {
    let g = Graph::new();
    let (input, out) = (table(&g), doubled(&g));
    let [r] = g.domain("r", 0, 64).coords();
    let update = out.at_mut(r / 8).mul(input.at(r));
    assert_changes_in(
        ("fn task", None),
        &Pipeline::new("p", (), out),
        sized(&g, out).atomic(update).parallel(update.loops::<1>()[0]),
        CPU,
    );
}

#[test]
fn legalise() {
    let g = Graph::new();
    let out = doubled(&g);
    assert_changes(out, sized(&g, out).vectorize(out.loops()[0], 16), CPU);
}

#[test]
fn legalise_kernels() {
    let g = Graph::new();
    let input = table(&g);
    let out = g.func("out", |[x]| input.at(x / 3));
    let mut s = sized(&g, out);
    s.gpu_tile(out.loops(), [32]);
    assert_changes_in(("kernel 0", None), &Pipeline::new("p", (), out), &s, GPU);
}

#[test]
fn fence_streams() {
    let g = Graph::new();
    let out = doubled(&g);
    assert_changes(out, sized(&g, out).vectorize(out.loops()[0], 8).stream_stores(out), CPU);
}

#[test]
fn carry() {
    let g = Graph::new();
    let [_, out] = two_stages(&g, 1);
    assert_changes(out, &sized(&g, out), CPU);
}

#[test]
fn order_sums() {
    let g = Graph::new();
    let out = doubled(&g);
    let mut s = sized(&g, out);
    let (_, inner) = s.split(out.loops()[0], 16);
    assert_changes(out, s.vectorize(inner, 8), CPU);
}

#[test]
fn relieve_pressure() {
    let g = Graph::new();
    let input = table(&g);
    let out = g.func("out", |[x, c]| (0..4).map(|k| input.at(x + k) * (c + k + 2).cast::<f32>()).sum::<Expr<f32>>());
    let ([x, c], mut s) = (out.loops(), g.schedule());
    s.bound(x, 0, 64).bound(c, 0, 2).reorder([c, x]).unroll(c, 2).vectorize(x, 64);
    assert_changes_in(WORK, &Pipeline::new("p", (), out), &s, CPU);
}

#[test]
fn place() {
    let g = Graph::new();
    let (input, gain) = (table(&g), g.param::<f32>("gain"));
    let out = g.func("out", |[x]| input.at(x) * input.at(x) * (gain + 1.0));
    assert_changes_in(WORK, &Pipeline::new("p", gain, out), &sized(&g, out), CPU);
}

#[test]
fn rare_values() {
    let g = Graph::new();
    let input = table(&g);
    let out = g.func("out", |[x]| input.at(x).sin());
    assert_changes(out, &sized(&g, out), CPU);
}

#[test]
fn early_exits() {
    let g = Graph::new();
    let out = doubled(&g);
    let [x] = out.coords();
    let [step] = g.domain("step", 0, 100).where_(|_| out.at(x).lt(1000.0)).coords();
    out.at_mut(x).add(step.cast::<f32>());
    assert_changes(out, &sized(&g, out), CPU);
}

#[test]
fn reserve_stack() {
    let g = Graph::new();
    let first = g.func("first", |[x]| x.cast::<f32>());
    let out = g.func("out", |[x]| first.at(x));
    let mut s = g.schedule();
    let [mut x] = out.loops();
    s.bound(x, 0, 1 << 18);
    // The array takes 64 KiB, and each of these loops counts for 8 more.
    for bits in (14..18).rev() {
        let (outer, inner) = s.split(x, 1 << bits);
        s.parallel(outer);
        if bits == 14 {
            s.compute_at(first, outer).store_in(first, Storage::Stack);
        }
        x = inner;
    }
    assert_changes_in(("fn p", Some("allocate")), &Pipeline::new("p", (), out), &s, CPU);
}

#[test]
fn remove_dead_code() {
    let g = Graph::new();
    let (unread, out) = (g.input::<f32, 1>("unread"), doubled(&g));
    assert_changes_in(WHOLE, &Pipeline::new("p", unread, out), &sized(&g, out), CPU);
}
