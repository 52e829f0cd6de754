//! The tuner. Nothing here depends on which candidate wins, unless the loser is slower by orders of magnitude.

use std::ops::ControlFlow;
use std::time::Duration;

use tintype::{
    Buffer, BufferOf, Context, ContextOptions, ErrorKind, Func, Graph, Pipeline, Target, TuneError, TuneProgress, Tuner,
};

use crate::harness::machines;

/// The tests end the search themselves.
const AMPLE: Duration = Duration::from_secs(3600);

type Filter<'g> = Pipeline<'g, BufferOf<u16, 2>, BufferOf<u16, 2>>;

fn after(count: usize) -> impl FnMut(&TuneProgress) -> ControlFlow<()> {
    move |progress| if progress.candidates < count { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}

fn blur(g: &Graph) -> (Filter<'_>, Func<'_, u16, 2>) {
    let image = g.input::<u16, 2>("image");
    let src = image.repeat_edge();
    let across = g.func("across", |[x, y]| (src.at((x - 1, y)) + src.at((x, y)) + src.at((x + 1, y))) / 3);
    let down = g.func("down", |[x, y]| (across.at((x, y - 1)) + across.at((x, y)) + across.at((x, y + 1))) / 3);
    (Pipeline::new("blur", image, down), across)
}

fn picture(side: usize) -> Buffer<'static, u16, 2> {
    Buffer::from_fn([side, side], |[x, y]| (x * 31 + y * y) as u16 % 4096).unwrap()
}

fn tunes_without_touching_the_buffers(target: &Target) {
    let (g, context, image) = (Graph::new(), Context::new(), picture(300));
    let (pipeline, _) = blur(&g);
    // Upside down, and with room between the rows.
    let mut memory = vec![7u16; 320 * 200];
    let mut out = Buffer::from_strided_mut(&mut memory, [290, 200], [1, -320]).unwrap().with_origin([5, 40]).unwrap();
    let tuned = pipeline.tuner(target, AMPLE).with_progress(after(6)).run(&context, &image, &mut out).unwrap();
    assert!(tuned.progress.candidates == 6 && tuned.progress.speedup >= 1.0, "{}", tuned.progress);
    drop(out);
    assert!(memory.iter().all(|&element| element == 7));
    assert_eq!(image.read().unwrap().to_vec(), picture(300).read().unwrap().to_vec());

    // The result is right for other sizes too.
    let result = |schedule, target| {
        let mut out = Buffer::new([77, 45]).unwrap();
        pipeline.jit(schedule, target).unwrap().run(&context, &image, &mut out).unwrap();
        out.read().unwrap().to_vec()
    };
    assert_eq!(result(&tuned.schedule, target), result(&g.schedule(), &Target::host()));
}

#[test]
fn it_leaves_the_buffers_alone_and_keeps_the_answer() {
    for machine in machines::native(machines::cpu()).into_iter().chain(machines::quick_gpu()) {
        tunes_without_touching_the_buffers(&machine.target);
    }
}

#[test]
fn it_keeps_the_directives_that_it_is_given() {
    let g = Graph::new();
    let ((pipeline, across), mut partial) = (blur(&g), g.schedule());
    partial.compute_root(across).vectorize(across.loops()[0], 2);
    let tuner = pipeline.tuner(&Target::host(), AMPLE).keeping(&partial).with_progress(after(8));
    let text = tuner.run(&Context::new(), &picture(300), &mut picture(300)).unwrap().schedule.to_string();
    assert!(text.contains("compute_root(across)") && text.contains("vectorize(x, 2)"), "{text}");
}

#[test]
fn a_schedule_that_would_take_hours_is_interrupted() {
    let (g, context) = (Graph::new(), Context::poisoned());
    let image = g.input::<u16, 2>("image");
    let (src, all) = (image.repeat_edge(), g.domain("all", 0, 1 << 22));
    let total = g.func("total", |[_]| 0u16);
    total.at_mut(total.coords()[0]).add(src.at((all.coords()[0] % 1000, all.coords()[0] / 1000)));
    let out = g.func("out", |[x, y]| image.at((x, y)) + total.at(0));
    let (pipeline, mut absurd) = (Pipeline::new("offset", image, out), g.schedule());
    absurd.compute_at(total, out.loops()[0]);

    let tuner = pipeline.tuner(&Target::host(), AMPLE).against(&absurd).with_progress(after(1));
    let tuned = tuner.run(&context, &picture(1000), &mut picture(1000)).unwrap();
    assert!(tuned.schedule != absurd && tuned.progress.time.is_some());
    // So is the first schedule, once the budget is spent.
    let tuner = pipeline.tuner(&Target::host(), Duration::from_millis(50)).keeping(&absurd);
    assert_eq!(tuner.run(&context, &picture(1000), &mut picture(1000)).unwrap().progress.time, None);
    assert_eq!(context.live_host_allocations(), 0);
}

#[test]
fn the_result_is_kept_for_jit_auto_and_the_next_tuner() {
    let (g, folder, target) = (Graph::new(), tempfile::tempdir().unwrap(), Target::host());
    let (pipeline, _) = blur(&g);
    let options = || ContextOptions::default().with_cache_dir(folder.path()).with_disk_cache_bytes(1 << 20);
    let hits_of = |work: &dyn Fn(&Context)| {
        let context = Context::with_options(options());
        work(&context);
        context.cache_counts().disk_hits
    };
    let tune = |context: &Context| {
        let tuner = pipeline.tuner(&target, AMPLE).with_progress(after(3));
        tuner.run(context, &picture(300), &mut picture(300)).unwrap();
    };
    let run = |context: &Context, side: usize| {
        pipeline.jit_auto(&target).unwrap().run(context, &picture(side), &mut picture(side)).unwrap();
    };
    assert_eq!([hits_of(&tune), hits_of(&tune)], [0, 1]);
    assert_eq!([hits_of(&|context| run(context, 300)), hits_of(&|context| run(context, 20))], [1, 0]);
}

#[test]
fn a_rival_that_wins_is_returned_and_not_cached() {
    let (g, folder, target) = (Graph::new(), tempfile::tempdir().unwrap(), Target::host());
    let (image, all) = (g.input::<u16, 2>("image"), g.domain("all", 0, 4));
    let src = image.repeat_edge();
    let slow = g.func("slow", |[x, y]| all.sum(src.at((x, y)) / (all.coords()[0] + 1).cast::<u16>()));
    let out = g.func("out", |[x, y]| slow.at((x, y)) + 1);
    let (pipeline, mut kept, mut rival) = (Pipeline::new("p", image, out), g.schedule(), g.schedule());
    // Every candidate computes each point thousands of times.
    kept.compute_at(slow, out.loops()[0]).align_bounds(slow.loops()[0], 4096, 0);
    rival.bound(out.loops()[0], 0, 64);

    let options = ContextOptions::default().with_cache_dir(folder.path()).with_disk_cache_bytes(1 << 20);
    let (context, tuner) = (Context::with_options(options), || pipeline.tuner(&target, AMPLE).keeping(&kept));
    let tune = |tuner: Tuner<_, _>, side| {
        let tuned = tuner.with_progress(after(1)).run(&context, &picture(64), &mut picture(side));
        tuned.map(|tuned| tuned.schedule.to_string())
    };
    assert_eq!(tune(tuner().against(&rival), 64).unwrap(), rival.to_string());
    assert_ne!(tune(tuner(), 64).unwrap(), rival.to_string());
    assert!(matches!(tune(tuner().against(&rival), 60), Err(TuneError::Run(_))));
}

#[test]
fn a_call_that_fails_is_its_error() {
    let g = Graph::new();
    let image = g.input::<u16, 2>("image");
    let pipeline = Pipeline::new("shift", image, g.func("out", |[x, y]| image.at((x + 1, y))));
    let error = pipeline.tuner(&Target::host(), AMPLE).run(&Context::new(), &picture(8), &mut picture(8)).unwrap_err();
    assert!(matches!(&error, TuneError::Run(error) if error.kind() == ErrorKind::Bounds), "{error}");
}

#[test]
fn the_loop_nest_says_what_was_chosen_until_the_schedule_changes() {
    let g = Graph::new();
    let ((pipeline, across), target) = (blur(&g), Target::host());
    let mut schedule = pipeline.auto_schedule_like(&target, &picture(2000), &mut picture(2000)).unwrap();
    let nest = pipeline.query(&schedule).loop_nest().unwrap();
    assert!(
        nest.starts_with("scheduled automatically, expecting ") && nest.contains("\n  down: at the root, "),
        "{nest}"
    );
    schedule.align_storage(across.loops()[0], 16);
    assert!(!pipeline.query(&schedule).loop_nest().unwrap().contains("expecting"));
}
