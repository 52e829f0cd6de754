//! The names that users give to dimensions.

use tintype::{Buffer, Context, Graph, Pipeline, Target};

#[test]
fn stages_take_over_names_and_loop_nests_schedules_and_messages_use_them() {
    let g = Graph::new();
    let sound = g.input::<i32, 2>("sound").with_dimensions(["time", "channel"]);
    let taps = g.domain("taps", 0, 3).with_dimensions(["lag"]).where_(|[lag]| lag.ne(1));
    let echo = g.func("echo", |[t, c]| taps.sum(sound.at((2 * t + taps.coords()[0], c))));
    let turned = g.func("turned", |[c, t]| echo.at((t, c)) + echo.at((t + 1, c)));
    let sheared = g.func("sheared", |[i, j]| turned.at((i, i + j)));
    let [i, j] = sheared.coords();
    sheared.at_mut((i, j)).add(1);
    let pipeline = Pipeline::new("p", sound, sheared);

    let (mut s, [_, time]) = (g.schedule(), turned.loops());
    let copy = s.clone_in(echo, [turned]);
    s.compute_root(turned).compute_at(copy, time).store_root(copy);
    let loops = pipeline.query(&s).loop_nest().unwrap();
    let expected = ["for turned.time", "for turned.channel", "for echo.clone.time", "time folded", "for taps.lag"];
    assert!(expected.iter().all(|line| loops.contains(line)), "{loops}");
    assert_eq!(["sheared.channel", "sheared.y"].map(|name| loops.matches(name).count()), [2, 2], "{loops}");
    assert!(s.to_string().contains("let [_, time] = turned.loop_array()"), "{s}");

    sheared.with_dimensions(["i", "j"]);
    assert_eq!(pipeline.query(&s).loop_nest().unwrap().matches("for sheared.j").count(), 2);
    let error = pipeline.jit(s.clone().vectorize(time, 0), &Target::host()).unwrap_err().to_string();
    assert!(error.contains("loop `time` of `turned`"), "{error}");
    let [given, mut out] = [[20, 1], [2, 2]].map(|extents| Buffer::new(extents).unwrap());
    let compiled = pipeline.jit(&s, &Target::host()).unwrap();
    let error = compiled.run(&Context::new(), &given, &mut out).unwrap_err().to_string();
    assert!(error.contains("it covers channel from 0 to 0"), "{error}");
}

#[test]
fn no_two_dimensions_of_a_stage_take_one_name() {
    let g = Graph::new();
    let row = g.input::<u8, 1>("row").with_dimensions(["time"]);
    let pairs = g.func("pairs", |[a, b]| row.at(a) ^ row.at(b));
    let loops = Pipeline::new("p", row, pairs).query(&g.schedule()).loop_nest().unwrap();
    assert!(loops.contains("for pairs.y") && loops.contains("for pairs.x"), "{loops}");
}
