//! The export to Halide, on which `bench/compare` rests.

use std::process::Command;

use ndarray::Array1;
use tintype::{AnyBuffer, AnyFunc, AnyInputValue, Artifact, Buffer, CompileError, ElementType, Expr, Graph, Idx};
use tintype::{Pipeline, Schedule, Target, select};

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
    assert!(module.lines().count() < 250);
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

const RUN_EXPORT: &str = "
import halide as hl, numpy as np, exported
algorithm = exported.define()
exported.schedule(algorithm)
outputs = [np.zeros(64) for _ in algorithm.outputs]
call = hl.Pipeline(algorithm.outputs).compile_to_callable(algorithm.arguments, exported.target(hl.get_host_target()))
call(np.load('in.npy'), 2.5, *outputs)
np.save('out.npy', outputs)
";

#[test]
fn halide_computes_what_the_interpreter_does() {
    let Some(python) = std::env::var_os("HALIDE_PYTHON").filter(|path| !path.is_empty()) else {
        return skip("the check against Halide, as HALIDE_PYTHON does not name a Python that has it");
    };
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
        let floats =
            [real.round(), real.floor(), real.ceil(), real.trunc(), (-real).abs().sqrt(), real.min(f32::INFINITY)];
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
    let pipeline = Pipeline::new("all", (input, scale), outputs).untyped();

    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(3));
    let samples: Vec<i16> = (0..23).map(|_| random.i16(-2000..2000)).collect();
    folder.save_array("in.npy", &Array1::from(samples.clone()));
    folder.write("exported.py", export(&pipeline, &schedule).unwrap());
    let python = std::path::absolute(python).unwrap();
    assert!(Command::new(python).args(["-c", RUN_EXPORT]).current_dir(folder.path("")).status().unwrap().success());

    let samples = Buffer::from_vec(samples, [23]).unwrap();
    let mut expected: Vec<_> = (0..count).map(|_| AnyBuffer::new(ElementType::F64, &[64]).unwrap()).collect();
    pipeline.interpret(&[AnyInputValue::from(&samples), 2.5f32.into()], &mut expected).unwrap();
    for (index, (actual, expected)) in folder.array::<f64>("out.npy").outer_iter().zip(expected).enumerate() {
        let expected = Buffer::<f64, 1>::try_from(expected).unwrap().into_vec().unwrap();
        assert_eq!(actual.as_slice().unwrap(), expected, "output {index}");
    }
}
