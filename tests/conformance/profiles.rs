//! The target word `profile`: the same answers, and counts that can be worked out by hand.

use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use tintype::profiling::{PipelineProfile, Profile, StageProfile};
use tintype::{Buffer, BufferOf, Context, ContextOptions, Extern, Func, Graph, Idx, Pipeline, Schedule};

use crate::harness::list;
use crate::harness::machines::{self, Machine};
use crate::placement::Stencils;

fn profiled(machines: Vec<Machine>) -> Vec<Machine> {
    let profiled = |Machine { target, gpu }| Machine { target: format!("{target}-profile").parse().unwrap(), gpu };
    machines::native(machines).into_iter().map(profiled).collect()
}

#[test]
fn answers_stay_the_same() {
    let g = Graph::new();
    let p = Stencils::new(&g);
    let [x, y] = p.out.loops();
    let mut s = g.schedule();
    let (strip, row) = s.split(y, 4);
    s.parallel(strip).vectorize(x, 8).compute_root(p.wide).parallel(p.wide.loops()[1]);
    s.store_at(p.across, strip).compute_at(p.across, row);
    p.case.check(&s, profiled(machines::cpu()));

    let mut s = g.schedule();
    let tile = s.gpu_tile([x, y], [8, 4]);
    s.compute_root(p.wide).compute_at(p.across, tile.blocks[0]).gpu_threads(p.across.loops());
    p.case.check(&s, profiled(machines::quick_gpu()));
}

/// `out` is 64 by 32, and needs two more rows of `rows`.
struct Pair<'g> {
    rows: Func<'g, i32, 2>,
    out: Func<'g, i32, 2>,
    pipeline: Pipeline<'g, BufferOf<i32, 2>, BufferOf<i32, 2>>,
}

impl<'g> Pair<'g> {
    fn new(g: &'g Graph) -> Self {
        let input = g.input::<i32, 2>("input");
        let rows = g.func("rows", |[x, y]| input.at((x, y)) + 1);
        let out = g.func("out", |[x, y]| rows.at((x, y)) + rows.at((x, y + 2)));
        Pair { rows, out, pipeline: Pipeline::new("pair", input, out) }
    }

    /// Of two calls at once, and one that is refused.
    fn profile(&self, schedule: &Schedule<'g>, machine: &Machine) -> Profile {
        let compiled = self.pipeline.jit(schedule, &machine.target).unwrap();
        let context = Context::with_options(ContextOptions::default().with_threads(1));
        let call = |height| {
            let (input, mut out) = (Buffer::from_fn([64, 34], |[_, y]| y)?, Buffer::new([64, height])?);
            compiled.run(&context, &input, &mut out)?;
            Ok::<_, tintype::Error>(out.read()?[[5, 10]])
        };
        thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(|| assert_eq!(call(32).unwrap(), 24))));
        assert!(call(33).is_err());
        let profile = context.take_profile();
        assert_eq!(context.take_profile(), Profile::default());
        let [pipeline] = &profile.pipelines[..] else { panic!("{profile}") };
        assert_eq!((&*pipeline.name, pipeline.calls), ("pair", 2));
        assert_eq!(pipeline.target, machine.target.to_string());
        profile
    }
}

/// The points computed and needed in one of two calls, and the peak memory.
fn counts(pipeline: &PipelineProfile) -> Vec<(&str, u64, u64, u64)> {
    let each = pipeline.stages.iter();
    each.map(|stage| (&*stage.name, stage.points_computed / 2, stage.points_needed / 2, stage.peak_bytes)).collect()
}

#[test]
fn points_and_memory_follow_the_schedule() {
    const OUT: (&str, u64, u64, u64) = ("out", 64 * 32, 64 * 32, 0);
    let g = Graph::new();
    let p = Pair::new(&g);
    let [x, y] = p.out.loops();
    let [mut root, mut strips, mut sliding, mut tiles] = [(); 4].map(|()| g.schedule());
    root.compute_root(p.rows);
    let (strip, _) = strips.split(y, 8);
    strips.parallel(strip).compute_at(p.rows, strip);
    sliding.store_root(p.rows).compute_at(p.rows, y);
    let tile = tiles.tile([x, y], [16, 4]);
    tiles.compute_at(p.rows, tile.outer[0]).vectorize(p.rows.loops()[0], 8);
    let cases = [
        (strips, 40, 64 * 10, true),
        (root, 34, 64 * 34, true),
        (sliding, 34, 64 * 3, true),
        (tiles, 48, 16 * 6, false),
    ];
    for (index, (schedule, rows, stored, is_on_heap)) in cases.iter().enumerate() {
        for machine in profiled(if index == 0 { machines::cpu() } else { machines::quick_cpu() }) {
            let pipeline = &p.profile(schedule, &machine).pipelines[0];
            assert_eq!(counts(pipeline), [("rows", 64 * rows, 64 * 34, 4 * stored), OUT], "case {index} on {machine}");
            assert_eq!(pipeline.peak_bytes, if *is_on_heap { 4 * stored } else { 0 }, "case {index} on {machine}");
        }
    }
}

#[test]
fn kernels_and_copies_are_counted() {
    let g = Graph::new();
    let p = Pair::new(&g);
    let mut s = g.schedule();
    s.compute_root(p.rows).gpu_tile(p.rows.loops(), [8, 2]);
    s.gpu_tile([p.out.loops()[0]], [32]);
    for machine in profiled(machines::gpu()) {
        let profile = p.profile(&s, &machine);
        let pipeline = &profile.pipelines[0];
        let expected = [("rows", 64 * 34, 64 * 34, 4 * 64 * 34), ("out", 64 * 32, 64 * 32, 0)];
        assert_eq!(counts(pipeline), expected, "on {machine}");
        let launches: Vec<_> =
            pipeline.kernels.iter().map(|kernel| (kernel.name.split('.').next().unwrap(), kernel.launches)).collect();
        assert_eq!(launches, [("rows", 2), ("out", 2 * 32)], "on {machine}");
        assert!(pipeline.kernels.iter().all(|kernel| !kernel.time.is_zero() && kernel.time < pipeline.time));
        let copies = [&profile.to_device, &profile.to_host].map(|all| (all.copies, all.bytes, all.time.is_zero()));
        assert_eq!(copies, [(2, 2 * 4 * 64 * 34, false), (2, 2 * 4 * 64 * 32, false)], "on {machine}");
    }
}

/// It calls until a sample has seen the two threads, so no speed is assumed.
#[test]
fn samples_see_an_inner_stage_on_each_thread() {
    let g = Graph::new();
    let both = Arc::new(Barrier::new(2));
    let wait = Extern::rust(move |_, _| {
        both.wait();
        thread::sleep(Duration::from_millis(5));
        both.wait();
        Ok(())
    });
    let slow = g.extern_stage::<i32, 1>("slow", wait, |[_]| list![]);
    let out = g.func("out", |[x]| slow.at(x) + 1);
    let mut s = g.schedule();
    s.parallel(out.loops()[0]).compute_at(slow, out.loops()[0]);
    for machine in profiled(machines::quick_cpu()) {
        let compiled = Pipeline::new("waits", (), out).jit(&s, &machine.target).unwrap();
        let context = Context::with_options(ContextOptions::default().with_threads(2));
        let is_seen = (0..1000).any(|_| {
            compiled.run(&context, (), &mut Buffer::new([2]).unwrap()).unwrap();
            let stages: Vec<StageProfile> = context.take_profile().pipelines.remove(0).stages;
            stages[0].threads == Some(2.0) && stages[0].time > stages[1].time
        });
        assert!(is_seen, "on {machine}");
    }
}

/// With its parameter as a constant, the same stage would have other bounds.
#[test]
#[allow(clippy::single_range_in_vec_init, reason = "a region of one dimension")]
fn a_query_tells_what_the_compiled_code_does() {
    let g = Graph::new();
    let (input, scale, mask) = (g.input::<i32, 1>("input"), g.param::<f32>("scale"), g.param::<u8>("mask"));
    let source = g.func("source", |[x]| input.at(x) + 1);
    let out = g.func("out", |[x]| {
        let scaled = (x.cast::<f32>() * scale).cast::<Idx>();
        source.at(scaled) + source.at(scaled + (x.cast::<u8>() & mask).cast::<Idx>())
    });
    let (pipeline, mut s) = (Pipeline::new("resize", (input, scale, mask), out), g.schedule());
    let (tile, _) = s.split(out.loops()[0], 64);
    s.compute_at(source, tile);

    let query = pipeline.query(&s).output(out, [1024..4096]).param(scale, 0.25f32).param(mask, 3u8);
    let needed = query.region(input).unwrap().unwrap().remove(0);
    let values = Buffer::<i32, 1>::new([needed.len()]).unwrap().with_origin([needed.start]).unwrap();
    let loops = query.shape(input, [needed]).loop_nest().unwrap();
    for machine in profiled(machines::quick_cpu()) {
        let (context, mut out) = (Context::new(), Buffer::new([3072]).unwrap().with_origin([1024]).unwrap());
        pipeline.jit(&s, &machine.target).unwrap().run(&context, (&values, 0.25, 3), &mut out).unwrap();
        let profile = context.take_profile();
        let stage = profile.pipelines[0].stages.iter().find(|stage| stage.name == "source").unwrap();
        let factor = stage.points_computed as f64 / stage.points_needed as f64;
        assert!(loops.contains(&format!("compute source, {factor:.2} times over")), "{factor}\n{loops}");
    }
}
