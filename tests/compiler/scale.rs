//! Long pipelines, explosive ones and huge buffers. `bench/compile_time.rs` times the first kind.

use tintype::{Artifact, Backend, Buffer, CompileError, Context, Graph, Idx, Pipeline, Target};

use crate::support::has_tool;

#[path = "../support/chains.rs"]
mod chains;

fn on_a_small_stack(work: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(2 << 20).spawn_scoped(scope, work).unwrap().join().unwrap()
    });
}

fn cranelift() -> Target {
    Target::host().with_backend(Backend::Cranelift)
}

#[test]
fn long_chains_compile_and_run_on_a_small_stack() {
    for (name, build) in chains::ALL {
        on_a_small_stack(|| {
            let g = Graph::new();
            let (input, output, schedule) = build(&g, if name == "squarings" { 500 } else { 300 });
            let (pipeline, image) =
                (Pipeline::new("chain", input, output), Buffer::from_fn([5, 4], |[x, y]| (x + 7 * y) as u32).unwrap());
            let [mut actual, mut expected] = [(); 2].map(|()| Buffer::new([1, 2]).unwrap());
            pipeline.jit(&schedule, &cranelift()).unwrap().run(&Context::new(), &image, &mut actual).unwrap();
            pipeline.interpret(&image, &mut expected).unwrap();
            assert_eq!(actual.into_vec().unwrap(), expected.into_vec().unwrap(), "{name}");
        });
    }
}

#[test]
fn a_deep_expression_goes_through_every_printer() {
    on_a_small_stack(|| {
        let g = Graph::new();
        let input = g.input::<f32, 1>("input");
        let out = g.func("out", |[x]| (0..4000).fold(input.at(x), |value, _| value * input.at(x + 1) + 1.0));
        for kind in [Artifact::Stmt, Artifact::CSource, Artifact::LoopNest, Artifact::HalidePython] {
            let text = Pipeline::new("deep", input, out)
                .emit(g.schedule().vectorize(out.loops()[0], 4), &cranelift(), kind)
                .unwrap();
            assert!((1..2 << 20).contains(&text.len()), "{kind} has {} bytes", text.len());
        }
    });
}

fn only_mistake(error: CompileError) -> String {
    let mistakes = error.mistakes();
    assert_eq!(mistakes.len(), 1, "{error}");
    error.to_string()
}

#[test]
fn explosive_inlining_names_a_stage_to_place() {
    let g = Graph::new();
    let input = g.input::<u32, 1>("input");
    let out =
        (0..60).fold(input.repeat_edge(), |f, index| g.func(&format!("s{index}"), |[x]| f.at(2 * x) ^ f.at(3 * x + 1)));
    let error = only_mistake(Pipeline::new("p", input, out).jit(&g.schedule(), &cranelift()).unwrap_err());
    assert!(error.contains("inlining would make stage `s59` more than 100000 operations larger"), "{error}");
    assert!(error.contains("help: place `s"), "{error}");
}

#[test]
fn explosive_unrolling_names_its_stage() {
    let g = Graph::new();
    let out = g.func("out", |[x, y, z]| (x * y + z).cast::<i32>());
    let mut s = g.schedule();
    out.loops().into_iter().for_each(|each| _ = s.unroll(each, 1000));
    let error = only_mistake(Pipeline::new("p", (), out).jit(&s, &cranelift()).unwrap_err());
    assert!(error.contains("unrolling would make more than") && error.contains("stage `out`"), "{error}");
}

/// Only the pages at the start of each row are ever touched.
#[test]
fn buffers_over_four_gibibytes() {
    const STRIDE: usize = 1 << 20;
    const ROWS: usize = 4500;
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let flipped = g.func("flipped", |[x, y]| input.at((x, ROWS as i32 - 1 - y)) + 1);
    let scattered =
        g.func("scattered", |[x, y]| flipped.at((x, y)) + input.at((0, input.at((x, y)).cast::<Idx>() * 17)));
    let mut s = g.schedule();
    s.vectorize(scattered.loops()[0], 16).parallel(scattered.loops()[1]);

    let value = |x: usize, y: usize| ((x + y) % 251) as u8;
    let [mut source, mut target] = [(); 2].map(|()| vec![0u8; STRIDE * ROWS]);
    let points = || (0..ROWS).flat_map(|y| (0..40).map(move |x| (x, y)));
    points().for_each(|(x, y)| source[x + STRIDE * y] = value(x, y));
    for backend in [Backend::Cranelift, Backend::C].into_iter().filter(|&each| each != Backend::C || has_tool("cc")) {
        points().for_each(|(x, y)| target[x + STRIDE * y] = 0);
        let compiled = Pipeline::new("p", input, scattered).jit(&s, &Target::host().with_backend(backend)).unwrap();
        let image = Buffer::from_strided(&source, [STRIDE, ROWS], [1, STRIDE as isize]).unwrap();
        let mut out = Buffer::from_strided_mut(&mut target, [40, ROWS], [1, STRIDE as isize]).unwrap();
        compiled.run(&Context::new(), &image, &mut out).unwrap();
        drop(out);
        for (x, y) in points() {
            let expected = (value(x, ROWS - 1 - y) + 1).wrapping_add(value(0, usize::from(value(x, y)) * 17));
            assert_eq!(target[x + STRIDE * y], expected, "{backend} at ({x}, {y})");
        }
    }
}
