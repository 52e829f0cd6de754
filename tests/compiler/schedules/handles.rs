//! What a binding to another language needs: untyped handles that are owned, and a pipeline's parts by name.

use std::collections::HashSet;
use std::thread;

use tintype::{AnyFunc, AnyInput, Artifact, Graph, Location, Owned, Pipeline, Schedule};

use super::Sampler;
use crate::fixtures::{emit, target};

#[test]
fn a_pipeline_lists_its_parts() {
    let g = Graph::new();
    let pipeline = Sampler::new(&g).pipeline;
    g.func("unused", |[x]| x.cast::<u8>());
    let names = |stages: Vec<AnyFunc<'_>>| stages.iter().map(|stage| stage.name()).collect::<Vec<_>>();
    let stages = ["image.repeat_edge", "grey", "sum over taps", "across", "down", "counts", "out"];
    assert_eq!(HashSet::<String>::from_iter(names(pipeline.stages())), stages.map(String::from).into());
    assert_eq!(names(pipeline.outputs()), ["out"]);
    let [image, gain] = pipeline.parameters()[..] else { panic!() };
    assert_eq!((image.name(), image.input().map(|input| input.rank())), (Some("image".into()), Some(3)));
    assert!(Owned::new(image) == Owned::new(pipeline.parameters()[0]) && Owned::new(image) != Owned::new(gain));
    assert_eq!((gain.name(), gain.input().is_some(), gain.scalar().is_some()), (Some("gain".into()), false, true));
}

#[test]
#[allow(clippy::mutable_key_type, reason = "a graph is hashed by its address")]
fn owned_handles_outlive_their_graph_and_cross_threads() {
    let (pipeline, schedule, out, code): (Owned<Pipeline>, Owned<Schedule>, Owned<AnyFunc>, _) = {
        let g = Graph::new();
        let sampler = Sampler::new(&g);
        let code = emit(&sampler.pipeline, &sampler.for_gpu(), "x86-64-linux-cuda", Artifact::Stmt);
        let schedule = Owned::new(sampler.for_gpu());
        (Owned::new(sampler.pipeline), schedule, Owned::new(AnyFunc::from(sampler.out)), code)
    };
    let checks = thread::spawn(move || {
        assert_eq!(emit(&pipeline.get(), &schedule.get(), "x86-64-linux-cuda", Artifact::Stmt), code);
        let stages: HashSet<Owned<AnyFunc>> = pipeline.get().stages().into_iter().map(Owned::new).collect();
        assert!(stages.contains(&out));
        assert!(!stages.contains(&Owned::new(AnyFunc::from(Sampler::new(&Graph::new()).out))));
    });
    checks.join().unwrap();
}

#[test]
fn another_language_supplies_its_own_positions() {
    let g = Graph::new();
    let ramp = g.func("ramp", |[x]| x.cast::<u8>());
    let mut s = g.schedule();
    Location::new("filter.py", 12, 5).blame(|| s.split(ramp.loops()[0], 0));
    let error = Pipeline::new("ramp", (), ramp).emit(&s, &target("x86-64-linux"), Artifact::Stmt).unwrap_err();
    assert!(error.to_string().contains("filter.py:12"), "{error}");
}

#[test]
fn a_parameter_of_another_type_is_an_error_that_spoils_nothing() {
    let g = Graph::new();
    let sampler = Sampler::new(&g);
    assert!(g.typed_param_named::<f32>("gain").unwrap_err().to_string().contains("`gain` is i32, not f32"));
    assert!(sampler.pipeline.query(&g.schedule()).loop_nest().is_ok());
}

#[test]
#[allow(clippy::single_range_in_vec_init, reason = "a region of one dimension")]
fn a_loop_nest_assumes_a_size_for_each_output_that_is_not_named() {
    let g = Graph::new();
    let [a, b] = ["a", "b"].map(|name| g.func(name, |[x]| x.cast::<u8>()));
    let (pipeline, s) = (Pipeline::new("p", (), (a, b)), g.schedule());
    let loops = pipeline.query(&s).output(a, [0..9]).loop_nest().unwrap();
    assert!(["assuming b[1024]", "a.x in 0..9", "b.x in 0..1024"].iter().all(|line| loops.contains(line)), "{loops}");
}

#[test]
fn a_name_finds_its_own_stage_and_tells_what_a_schedule_made() {
    let g = Graph::new();
    let stages = ["f", "f#2", "f", "f"].map(|name| AnyFunc::from(g.func(name, |[x]| x.cast::<u8>())));
    assert_eq!(stages.map(AnyFunc::name), ["f", "f#2", "f#3", "f#4"]);
    assert!(stages.iter().all(|stage| g.stage_named(&stage.name()).unwrap() == *stage));
    let inputs = ["f", "f"].map(|name| AnyInput::from(g.input::<u8, 1>(name)));
    assert!(inputs.iter().all(|input| g.input_named(&input.name()).unwrap() == *input));

    let (sampler, mut s) = (Sampler::new(&g), g.schedule());
    let (wrapper, clone) = (s.in_all(AnyInput::from(sampler.image)), s.clone_in(sampler.counts, [sampler.out]));
    let partial = s.rfactor([clone.updates()[0].loops::<2>()[1]]).stage;
    assert_eq!([wrapper, s.in_all(partial)].map(AnyFunc::name), ["image.in", "counts.clone.partial.in"]);
}

#[test]
fn a_summary_gives_footprints_and_recomputation() {
    let g = Graph::new();
    let Sampler { grey, across, down, out, gain, pipeline, .. } = Sampler::new(&g);
    let ([_, y], mut s) = (out.loops(), g.schedule());
    s.compute_at(across, y).compute_at(down, y).compute_at(grey, y).store_root(grey);
    s.specialize(gain.eq(1), g.schedule());
    let summary = pipeline.query(&s).output(out, [0..100, 0..4]).summary().unwrap();
    let stage = |name: &str| summary.stages.iter().find(|stage| stage.name == name).unwrap();

    assert_eq!(summary.assumed, [("image".into(), vec![1024, 1024, 3])]);
    assert_eq!(stage("across").enclosing_loops, [("out.y".into(), Some(4))]);
    // Rows are padded to 64 bytes.
    assert_eq!((stage("across").recomputation, stage("across").footprints[0].bytes), (Some(1.6), Some(2 * 112 * 4)));
    let window = &stage("grey").footprints[0];
    assert_eq!((&window.extents[..], &window.folded[..]), (&[Some(112), Some(3)][..], &[1][..]));
    assert_eq!(stage("grey").inlined, [[("image.repeat_edge".into(), 1)]]);
    assert!(stage("out").footprints.is_empty());
    assert_eq!(Vec::from_iter(summary.specializations[0].iter().map(|stage| &*stage.name)), ["counts", "out"]);
}

#[test]
fn messages_tell_apart_the_stages_of_a_pipeline_that_share_a_name() {
    let g = Graph::new();
    let [_, first] = ["out", "step"].map(|name| g.func(name, |[x]| x.cast::<u8>()));
    let second = g.func("step", |[x]| first.at(x) + 1);
    let pipeline = Pipeline::new("p", (), g.func("out", |[x]| second.at(x)));
    let error = pipeline.query(g.schedule().compute_at(second, first.loops()[0])).loop_nest().unwrap_err().to_string();
    assert!(error.contains("stage `step#2` cannot be computed at loop `x` of `step`"), "{error}");
    assert!(error.contains("loop `x` of `out`"), "{error}");
}
