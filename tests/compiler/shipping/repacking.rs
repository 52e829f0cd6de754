//! A buffer that does not lie as its pipeline was compiled for is copied, and not in silence.

use std::sync::{Arc, Mutex};

use tintype::{Artifact, Buffer, Context, Graph, Pipeline, Target};

use super::project::{Project, RUNTIMES};
use crate::support::has_tool;

#[test]
fn each_runtime_copies_and_warns_once_of_a_large_buffer() {
    if !has_tool("gcc") {
        return;
    }
    let g = Graph::new();
    let photo = g.input::<u16, 3>("100%d");
    let bright = g.func("bright", |[x, y, c]| photo.at((x, y, c)) + 1);
    let ([x, y, _], mut s) = (bright.loops(), g.schedule());
    let line = line!() + 1;
    s.interleaved(photo, 3).interleaved(bright, 3).parallel(y).vectorize(x, 8);
    let warning = |buffer, channels, pixels| {
        format!(
            "warning: repacking.rs:{line}: `brighten` copies {buffer} in each call, since its channels have the stride \
             {channels} and its pixels {pixels}, not 1 and 3\n  help: say how it lies in memory, with `interleaved` or `layout`\n"
        )
    };
    let (right, input, output) =
        ("status 0, 0 wrong\n", warning("input `100%d`", 1, 4), warning("output `bright`", 7070, 1));

    let (pipeline, mut project) =
        (Pipeline::new("brighten", photo, bright).untyped(), Project::new("main.c", include_str!("repacking.c")));
    project.add_pipeline("brighten", &pipeline, &[(&s, Target::host())], Artifact::CSource);
    for runtime in RUNTIMES {
        project.build(&["gcc", "-std=c11"], runtime);
        let printed = String::from_utf8(project.command(&[]).output().unwrap().stderr).unwrap();
        assert_eq!(printed, [right, right, &input, right, &output, right].concat(), "{runtime:?}");
    }
}

#[test]
fn an_undeclared_layout_is_reported_and_profiled() {
    let g = Graph::new();
    let photo = g.input::<u8, 3>("photo");
    let (dark, mut s) = (g.func("dark", |[x, y, c]| photo.at((x, y, c)) / 2), g.schedule());
    let line = line!() + 1;
    s.vectorize(dark.loops()[0], 16);
    let compiled = Pipeline::new("darken", photo, dark).jit(&s, &"host-profile".parse().unwrap()).unwrap();

    let lines = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&lines);
    let context = Context::new().with_printer(move |line| sink.lock().unwrap().push(line.to_owned()));
    let rgb = Buffer::from_fn([3, 100, 60], |[c, x, y]| (c + x + y) as u8).unwrap().permute([1, 2, 0]).unwrap();
    let mut out = Buffer::new([100, 60, 3]).unwrap();
    (0..2).for_each(|_| compiled.run(&context, &rgb, &mut out).unwrap());
    assert_eq!(out.read().unwrap()[[99, 59, 2]], 80);

    let start = format!(
        "warning: repacking.rs:{line}: `darken` copies input `photo` in each call, since its first dimension has the stride 3,"
    );
    let lines = lines.lock().unwrap();
    assert!(matches!(&lines[..], [only] if only.starts_with(&start)), "{lines:?}");
    let profile = context.take_profile();
    let [(name, all)] = &profile.pipelines[0].repacks[..] else { panic!("{profile}") };
    assert_eq!((&name[..], all.copies, all.bytes), ("photo", 2, 36_000));
    assert!(profile.to_string().contains("(copy of photo)"), "{profile}");
}
