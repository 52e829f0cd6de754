//! The export to Halide, on which `bench/compare` rests.

use std::process::Command;

use ndarray::Array1;
use tintype::{AnyBuffer, AnyFunc, AnyInputValue, Artifact, Buffer, CompileError, ElementType, Expr, Graph, Idx};
use tintype::{Extern, Layout, Pipeline, Schedule, Storage, Tail, Target, lerp, mux, select};

use crate::shared::skip;
use crate::support::Folder;

fn export<'g, I, O>(pipeline: &Pipeline<'g, I, O>, schedule: &Schedule<'g>) -> Result<String, CompileError> {
    Ok(String::from_utf8(pipeline.emit(schedule, &Target::host(), Artifact::HalidePython)?).unwrap())
}

#[test]
fn edges_are_hinted_and_the_schedule_stands_apart() {
    let folder = Folder::new();
    folder.succeed("generate -g unsharp -o . -e halide_python target=host");
    let module = folder.text("unsharp.py");
    let (algorithm, schedule) = module.split_once("def schedule(").unwrap();
    assert_eq!(algorithm.matches("hl.clamp(hl.likely(").count(), 3);
    for directive in [".split(", ".vectorize(", ".parallel(", ".compute_at(", ".bound(", ".reorder(", ".unroll("] {
        assert!(schedule.contains(directive) && !algorithm.contains(directive), "{directive}");
    }
}

#[test]
fn every_app_exports() {
    let folder = Folder::new();
    for (app, generator) in folder.generators() {
        let command = format!("generate {generator} -o . -e halide_python target=host");
        match app.as_str() {
            "integral" => folder.refuse(&command, &["integral.rs", "Halide has no vector scans"]),
            "seam" | "edit_distance" | "heat" | "canny" => folder.refuse(&command, &["cannot be exported to Halide"]),
            _ => _ = folder.succeed(&command),
        }
    }
}

#[test]
fn floats_are_strict_only_without_fast_math() {
    let g = Graph::new();
    let pipeline = Pipeline::new("ramp", (), g.func("ramp", |[x]| x.cast::<f32>() / 3.0));
    assert!(export(&pipeline, &g.schedule()).unwrap().contains("StrictFloat"));
    assert!(!export(&pipeline.fast_math(), &g.schedule()).unwrap().contains("StrictFloat"));
}

#[test]
fn shared_nodes_are_written_once_and_names_stay_text() {
    let g = Graph::new();
    let doubling = g.func("\"); quit() #\n", |[x]| (0..100).fold(x.cast::<u32>(), |value, _| value * value + value));
    let module = export(&Pipeline::new("p", (), doubling), &g.schedule()).unwrap();
    assert!(module.lines().count() < 300);
    assert!(module.contains("quit_f0 = hl.Func(\"quit_f0\")") && !module.contains("quit()"));
}

#[test]
fn a_coordinate_wider_than_halides_is_refused() {
    let g = Graph::new();
    let input = g.input::<u32, 1>("input");
    let wide = g.func("wide", |[x]| (input.at(x).cast::<Idx>() / 3).cast::<u32>());
    let error = export(&Pipeline::new("p", input, wide), &g.schedule()).unwrap_err().to_string();
    assert!(error.contains("halide_export.rs") && error.contains("cast to i32 first"), "{error}");
}

#[test]
fn what_halide_cannot_express_is_refused() {
    let g = Graph::new();
    let (table, [r]) = (g.table("table", [2], &[1u8, 2]), g.domain("r", 0, 2).coords());
    let foreign = g.extern_stage::<u8, 1>("foreign", Extern::c("foreign"), |_| vec![]);
    let error = export(&Pipeline::new("p", (), foreign), &g.schedule()).unwrap_err().to_string();
    assert!(error.contains("extern stage `foreign` cannot be exported to Halide: its function takes"), "{error}");

    let sums = ["a", "b", "c"].map(|name| g.func(name, |[_]| 0u8));
    let [[ar, ax], [br, _], [cr, _]] = sums.map(|sum| sum.at_mut(sum.coords()).add(table.at(r)).loops());
    let mut s = g.schedule();
    let fused = s.fuse(ar, ax);
    s.specialize(s.extent(sums[0], 0).gt(8), g.schedule()).compute_with(br, cr).prefetch(table, fused, 1);
    let error = export(&Pipeline::new("p", (), sums.map(AnyFunc::from).to_vec()), &s).unwrap_err().to_string();
    let causes: Vec<_> =
        error.lines().filter_map(|line| Some(line.split_once("halide_export.rs:")?.1.split_once(": ")?.1)).collect();
    let expected = [
        "this `fuse` cannot be exported to Halide: it joins a coordinate and a domain's variable",
        "this `compute_with` cannot be exported to Halide: it merges loops over domains",
        "`specialize` cannot be exported to Halide: there it changes one stage's loops, and here the whole schedule",
        "this `prefetch` cannot be exported to Halide: Halide cannot prefetch a constant buffer",
    ];
    assert_eq!(causes, expected);
}

const RUN_EXPORT: &str = "
import halide as hl, numpy as np, exported
results = []
for algorithm in exported.define(), exported.schedule():
    outputs = [np.zeros(64) for _ in algorithm.outputs]
    call = algorithm.pipeline().compile_to_callable(algorithm.arguments, exported.target(hl.get_host_target()))
    call(np.load('in.npy'), 2.5, *outputs)
    results += outputs
np.save('out.npy', results)
";

/// Halide must give what the interpreter does, with the schedule and without. The pipeline takes 23 samples and a
/// scale, and gives `count` rows of 64 doubles.
fn assert_halide_agrees<'g>(pipeline: &Pipeline<'g>, schedule: &Schedule<'g>, count: usize) {
    let module = export(pipeline, schedule).unwrap();
    let Some(python) = std::env::var_os("HALIDE_PYTHON").filter(|path| !path.is_empty()) else {
        return skip("the check against Halide, as HALIDE_PYTHON does not name a Python that has it");
    };
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(3));
    let samples: Vec<i16> = (0..23).map(|_| random.i16(-2000..2000)).collect();
    folder.save_array("in.npy", &Array1::from(samples.clone()));
    folder.write("exported.py", module);
    let python = std::path::absolute(python).unwrap();
    assert!(Command::new(python).args(["-c", RUN_EXPORT]).current_dir(folder.path("")).status().unwrap().success());

    let samples = Buffer::from_vec(samples, [23]).unwrap();
    let mut expected: Vec<_> = (0..count).map(|_| AnyBuffer::new(ElementType::F64, &[64]).unwrap()).collect();
    pipeline.interpret(&[AnyInputValue::from(&samples), 2.5f32.into()], &mut expected).unwrap();
    for (index, actual) in folder.array::<f64>("out.npy").outer_iter().enumerate() {
        let expected = Buffer::<f64, 1>::try_from(&expected[index % count]).unwrap().read().unwrap().to_vec();
        assert_eq!(actual.as_slice().unwrap(), expected, "output {} of run {}", index % count, index / count);
    }
}

#[test]
fn halide_agrees_on_operations() {
    let g = Graph::new();
    let (input, scale) = (g.input::<i16, 1>("input"), g.param::<f32>("scale"));
    let edges = [
        input.repeat_edge(),
        input.repeat_image(),
        input.mirror_image(),
        input.mirror_interior(),
        input.constant_exterior(-7),
    ];
    let point = g.func("point", |[]| scale * 0.1);
    let pair = g.func("pair", |[x]| (edges[1].at(x), edges[2].at(x - 30) % 20));
    let values = |x| {
        let x: Expr<'_, Idx> = x;
        let (a, b) = pair.at(x);
        let real = a.cast::<f32>() * point.at(());
        let integers = [a / b, a % b, a << b, a >> b, a >> 17, !a ^ (a | 5) & b, a.abs(), -a, a.clamp(b, 99)];
        let floats = [
            real.round_ties_even(),
            real.floor(),
            real.ceil(),
            real.trunc(),
            (-real).abs().sqrt(),
            real.min(f32::INFINITY),
        ];
        let mut all = vec![
            real.cast::<u8>().cast::<f64>(),
            real.cast::<i32>().cast(),
            real.reinterpret::<u32>().cast(),
            (a.cast::<u64>() * (u64::MAX - 4)).cast::<u32>().cast(),
            a.cast::<f64>() * 0.1,
            select(!b.cast::<bool>() | (a.lt(b) ^ a.ge(9)) & a.ne(b), 1.0, 2.0),
        ];
        all.extend(integers.into_iter().chain(edges.map(|edge| edge.at(x - 20))).map(Expr::cast));
        all.extend(floats.map(Expr::cast));
        all
    };
    let count = values(g.constant(0)).len();
    let outputs: Vec<_> = (0..count).map(|index| g.func("out", |[x]| values(x)[index])).collect();
    let mut schedule = g.schedule();
    schedule.compute_root(point).compute_root(pair).bound(outputs[0].loops()[0], 0, 64);
    for output in &outputs {
        let (outer, inner) = schedule.split(output.loops()[0], 4);
        let fused = schedule.reorder([outer, inner]).fuse(outer, inner);
        schedule.vectorize(fused, 8);
    }
    let outputs: Vec<_> = outputs.into_iter().map(AnyFunc::from).collect();
    assert_halide_agrees(&Pipeline::new("all", (input, scale), outputs).untyped(), &schedule, count);
}

#[test]
fn halide_agrees_on_reductions() {
    let g = Graph::new();
    let (input, scale) = (g.input::<i16, 1>("input"), g.param::<f32>("scale"));
    let (src, weights) = (input.repeat_edge(), g.table("weights", [3, 2], &[1i16, -2, 3, 5, 8, 13]));
    let (all, taps) = (g.domain("all", 0, input.extents()[0]), g.domain("taps", (0, 0), (3, 2)));
    let ([r], [i, j]) = (all.coords(), taps.coords());

    let [counts, shared] = ["counts", "shared"].map(|name| g.func(name, |[_]| 0i16));
    let [count, share] = [counts, shared].map(|bins| bins.at_mut(input.at(r).cast::<Idx>() % 8).add(1));
    let running = g.unwritten::<i16, 1>("running");
    running.at_mut(-1).set(0);
    running.at_mut(r).set(running.at(r - 1) + input.at(r));
    let ends = g.func("ends", |[_]| (i16::MAX, i16::MAX));
    let [x] = ends.coords();
    let [before] = all.where_(|[r]| r.lt(x)).coords();
    ends.at_mut(x).min((input.at(before), -input.at(before)));
    let [bits, total] = ["bits", "total"].map(|name| g.func(name, |[]| 0i16));
    let (flip, sum) = (bits.at_mut(()).xor(input.at(r)), total.at_mut(()).add(input.at(r)));

    let values = |x| {
        let x: Expr<'_, Idx> = x;
        let ([place], _) = all.argmax(src.at(x + r) % 7);
        [
            taps.sum(weights.at((i, j)) * src.at(x + i - j)),
            taps.where_(|[i, j]| (i + j).le(x)).sum(src.at(x)),
            all.maximum(input.at(r)) + g.table("one", [], &[1i16]).at(()),
            place.cast::<i16>().require(x.ge(0), "x is", &[x.into()]).print_when(x.lt(0), "\"é\\\n", &[]),
            counts.at(x % 8) + 100 * shared.at(x % 8),
            running.at(x % 23),
            ends.at(x).0 - ends.at(x).1,
            bits.at(()) + total.at(()),
        ]
    };
    let outputs: Vec<_> = (0..8).map(|index| g.func("out", |[x]| values(x)[index].cast::<f64>()).into()).collect();
    let mut s = g.schedule();
    let (piece, _) = s.split(count.loops::<1>()[0], 5);
    let [_, piece] = s.rfactor([piece]).partial.loops();
    s.parallel(piece).atomic(share).parallel(share.loops::<1>()[0]).vectorize(flip.loops::<1>()[0], 4);
    s.rfactor(sum.loops::<1>());
    let pipeline =
        Pipeline::new("all", (input, scale), outputs as Vec<AnyFunc>).require(scale.gt(0.0), "it is positive");
    assert_halide_agrees(&pipeline.untyped(), &s, 8);
}

#[test]
fn halide_agrees_on_interleaved_stages() {
    let g = Graph::new();
    let (input, scale) = (g.input::<i16, 1>("input").with_dimensions(["time"]), g.param::<f32>("scale"));
    let (src, taps) = (input.repeat_edge(), g.domain("taps", 0, 3).with_dimensions(["lag"]));
    let tinted = g.func("tinted", |[x, y, c]| lerp(src.at(x + y).cast::<f32>(), scale, 0.25) * mux(c, [2.0, 3.0, 5.0]));
    let [x, y, c] = tinted.coords();
    let update = tinted.at_mut((x, y, c)).add(src.at(x + c * taps.coords()[0]).cast::<f32>().round());
    let out = g.func("out", |[x]| (0..3).map(|c| tinted.at((x, c, c)).cast::<f64>().powi(2)).sum::<Expr<f64>>());

    let mut s = g.schedule();
    s.interleaved(tinted, 3).vectorize(tinted.loops()[0], 8).vectorize(update.loops::<4>()[1], 4);
    assert_halide_agrees(&Pipeline::new("all", (input, scale), vec![AnyFunc::from(out)]).untyped(), &s, 1);
}

#[test]
fn halide_agrees_under_each_directive() {
    let g = Graph::new();
    let (input, scale) = (g.input::<i16, 1>("input"), g.param::<f32>("scale"));
    let src = input.repeat_edge();
    let [a, b, c] = [1, 2, 3].map(|n| g.func("plane", |[x, y]| src.at(x + n * y).cast::<f32>() * scale));
    let (rows, [r]) = (g.func("rows", |[_, _]| 0f32), g.domain("r", 0, 4).coords());
    let [x, y] = rows.coords();
    let update = rows.at_mut((x, y)).add(a.at((x + r, y)) - b.at((x, y + r)) + c.at((x, y)) + c.at((x, y + 1)));
    let out = g.func("out", |[x]| (rows.at((x, 0)) + rows.at((x, 5)) + c.at((x, 9))).cast::<f64>());
    let ([r, x, y], [ax, ay], [bx, by]) = (update.loops(), a.loops(), b.loops());

    let mut s = g.schedule();
    s.vectorize(out.loops()[0], 8).tail(out.loops()[0], Tail::ShiftInwards).layout(input, Layout::Strided);
    s.reorder([x, r, y]).vectorize(x, 4).tail(x, Tail::RoundUp).unroll(r, 2).prefetch(input, y, 1);
    s.compute_at(a, y).compute_at(b, y).hoist_storage_root(a).compute_with(bx, ax).layout(out, Layout::Strided);
    s.align_bounds(ax, 2, 1).align_storage(ax, 8).reorder_storage([by, bx]).store_in(b, Storage::Heap);
    s.never_partition(ay).never_partition(by);
    let (copy, near) = (s.clone_in(c, [rows]), s.in_(c, [out]));
    s.compute_at(copy, y).store_root(copy).fold_storage(copy.loops()[1], 2).compute_root(near);
    assert_halide_agrees(&Pipeline::new("all", (input, scale), vec![AnyFunc::from(out)]).untyped(), &s, 1);
}
