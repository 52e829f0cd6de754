//! The schedules of one graph never affect each other.

use std::thread;

use tintype::{AnyParameter, Artifact, ElementType, Graph, Owned, Pipeline};

use crate::fixtures::{emit, target};

const KINDS: usize = 5;

fn small_pipeline(g: &Graph) -> Pipeline<'_> {
    let [rx, ry] = g.domain("r", [0, 0], [4, 4]).coords();
    let (ramp, total) = (g.func("ramp", |[x]| x.cast::<u8>()), g.func("total", |[]| 0u8));
    total.at_mut(()).add(ramp.at(rx + ry));
    Pipeline::new("total", (), total).untyped()
}

/// Each kind of schedule makes loops and stages. The last two are mistaken.
fn outcome<'g>(g: &'g Graph, pipeline: &Pipeline<'g>, kind: usize) -> Result<Vec<u8>, String> {
    let [ramp, total] = ["ramp", "total"].map(|name| g.stage_named(name).unwrap());
    let (mut s, update) = (g.schedule(), total.updates()[0]);
    let (pair, _) = s.split(update.loops::<2>()[1], 2);
    let wrapper = s.in_all(ramp);
    let stored = match kind {
        0 => wrapper,
        1 => s.rfactor([pair]).stage,
        2 => s.clone_in(ramp, [wrapper]),
        3 => s.rfactor([pair, ramp.loops()[0]]).stage,
        _ => s.rfactor([update.loops::<7>()[0]]).stage,
    };
    pipeline.emit(s.compute_root(stored), &target("x86-64-linux"), Artifact::Stmt).map_err(|error| error.to_string())
}

#[test]
fn a_thousand_compile_on_threads_as_each_would_alone() {
    let in_own_graph = |kind| {
        let g = Graph::new();
        outcome(&g, &small_pipeline(&g), kind)
    };
    let alone: [_; KINDS] = std::array::from_fn(in_own_graph);
    assert_eq!(alone.each_ref().map(Result::is_ok), [true, true, true, false, false], "{alone:?}");

    let g = Graph::new();
    let (pipeline, before) = (small_pipeline(&g), format!("{g:?}"));
    thread::scope(|scope| {
        for first in 0..4 {
            let (g, pipeline, alone) = (&g, &pipeline, &alone);
            scope.spawn(move || {
                for number in (first..1000).step_by(4) {
                    assert!(outcome(g, pipeline, number % KINDS) == alone[number % KINDS], "schedule {number}");
                }
            });
        }
    });
    // Nothing has piled up for later compiles to carry.
    assert_eq!(format!("{g:?}"), before);
    assert!(g.stage_named("ramp.in").is_err());
}

#[test]
fn a_clone_shares_the_handles_so_far_and_no_later_one() {
    let g = Graph::new();
    let ramp = g.func("ramp", |[x]| x.cast::<u8>());
    let (pipeline, mut first) = (Pipeline::new("ramp", (), ramp), g.schedule());
    let (outer, inner) = first.split(ramp.loops()[0], 64);
    let mut second = first.clone();
    let (_, later) = first.split(inner, 8);
    second.parallel(outer);
    assert!(emit(&pipeline, &second, "x86-64-linux", Artifact::LoopNest).contains("parallel"));
    assert!(!emit(&pipeline, &first, "x86-64-linux", Artifact::LoopNest).contains("parallel"));

    second.unroll(later, 8);
    let error = pipeline.emit(&second, &target("x86-64-linux"), Artifact::Stmt).unwrap_err().to_string();
    assert!(error.contains("another schedule"), "{error}");
}

#[test]
fn a_mistake_in_a_condition_or_a_bound_fails_only_what_uses_it() {
    let (g, other) = (Graph::new(), Graph::new());
    let (count, gain) = (g.any_param("count", ElementType::I32), g.any_param("gain", ElementType::F32));
    let ramp = g.func("ramp", |[x]| x.cast::<u8>());
    let pipeline = Pipeline::new("ramp", vec![AnyParameter::from(count), gain.into()], ramp);
    let wrapper = g.schedule().in_all(ramp);
    let conditions = [
        (count.lt(gain).typed(), "the operands of `lt` are i32 and f32"),
        (count.lt(0.5).typed(), "the literal 0.5 is not a value of i32"),
        (count.is_nan().typed(), "`is_nan` does not apply to i32"),
        (count.typed::<bool>(), "this expression is i32, not bool"),
        (count.lt(other.param::<i32>("theirs")).typed(), "another `Graph`"),
        (wrapper.at(0).eq(0), "a stage that a schedule made"),
        (g.schedule().extent(wrapper, 0).eq(0), "a stage that a schedule made"),
    ];
    for (condition, cause) in conditions {
        let refusals = [
            pipeline.query(g.schedule().specialize(condition, g.schedule())).loop_nest(),
            pipeline.query(g.schedule().bound(ramp.loops()[0], 0, condition.cast())).loop_nest(),
            pipeline.clone().require(condition, "it holds").query(&g.schedule()).loop_nest(),
        ];
        for error in refusals.map(|refusal| refusal.unwrap_err().to_string()) {
            assert!(error.contains(cause), "{error}");
        }
        pipeline.query(&g.schedule()).loop_nest().unwrap();
    }
}

#[test]
fn schedules_and_pipelines_are_equal_if_they_are_written_alike() {
    let g = Graph::new();
    let sampler = super::Sampler::new(&g);
    let (pipeline, schedule) = (&sampler.pipeline, sampler.for_cpu());
    let loaded = pipeline.schedule_from_json(&pipeline.schedule_to_json(&schedule).unwrap()).unwrap();
    assert!(loaded == schedule && Owned::new(loaded) == Owned::new(sampler.for_cpu()));
    assert!(sampler.for_gpu() != schedule && g.schedule() != Graph::new().schedule());
    let parallel = |which: usize| {
        let mut s = g.schedule();
        let outers = sampler.out.loops().map(|whole| s.split(whole, 8).0);
        s.parallel(outers[which]);
        Owned::new(s)
    };
    assert!(parallel(0) == parallel(0) && parallel(0) != parallel(1));

    let again = Pipeline::new("sampler", (sampler.image, sampler.gain), sampler.out).untyped();
    assert!(Owned::new(again.clone()) == Owned::new(pipeline.clone()));
    assert!(Owned::new(again.fast_math()) != Owned::new(pipeline.clone()));
}
