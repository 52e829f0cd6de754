//! Recursive stages: their directions, their base cases, and the rings that they are kept in.

use tintype::{Artifact, Buffer, Context, ElementType, Func, Graph, Idx, Input, Pipeline, Schedule, Target, select};

use crate::harness::{Case, Grid, Region, list};

const SIZES: [[usize; 2]; 5] = [[0, 2], [1, 1], [3, 40], [37, 9], [131, 21]];

fn on_noise<'g>(input: Input<'g, u8, 2>, out: Func<'g, i32, 2>) -> Case<'g> {
    let mut case = Case::new(list![input], list![out]);
    case.call_each(SIZES.map(|size| Region::new([-2, 3], size)), |region| {
        list![Grid::noise(ElementType::U8, region, 1)]
    });
    case
}

fn loop_nest<'g, I, O>(pipeline: &Pipeline<'g, I, O>, schedule: &Schedule<'g>) -> String {
    String::from_utf8(pipeline.emit(schedule, &Target::host(), Artifact::LoopNest).unwrap()).unwrap()
}

#[test]
fn edit_distance_keeps_two_rows_or_four_diagonals() {
    let g = Graph::new();
    let (a, b) = (g.input::<u8, 1>("a"), g.input::<u8, 1>("b"));
    let ([n], [m]) = (a.extents(), b.extents());
    let edits = g.domain("pairs", (0, 0), (n, m)).recursive(
        "edits",
        |[i, j]| (i + j + 2).cast::<i32>(),
        |edits, [i, j]| {
            let changed = edits.at((i - 1, j - 1)) + (a.at(i) % 3).ne(b.at(j) % 3).cast::<i32>();
            changed.min(edits.at((i - 1, j)).min(edits.at((i, j - 1))) + 1)
        },
    );
    let out = g.func("out", |[]| edits.at((n - 1, m - 1)));
    let (mut case, one) = (Case::new(list![a, b], list![out]), Region::new([], []));
    let text = |length: usize, seed| Grid::noise(ElementType::U8, &Region::new([0], [length]), seed);
    case.call(list![text(0, 1), text(5, 2)], one.clone()).gives(0, [5]);
    case.call(list![text(40, 1), text(40, 1)], one.clone()).gives(0, [0]);
    for [n, m] in [[0, 0], [1, 1], [7, 90], [90, 7], [70, 61]] {
        case.call(list![text(n, 1), text(m, 2)], one.clone());
    }
    let ([i, j], pipeline, mut s) = (edits.loops(), Pipeline::new("p", (a, b), out), g.schedule());
    let peak_bytes = |s: &Schedule| {
        let (context, text) = (Context::new(), Buffer::new([1024]).unwrap());
        let compiled = pipeline.jit(s, &"host-profile".parse().unwrap()).unwrap();
        compiled.run(&context, (&text, &text), &mut Buffer::new([]).unwrap()).unwrap();
        context.take_profile().pipelines[0].peak_bytes
    };
    case.on_cpu(&s);
    assert!(loop_nest(&pipeline, &s).contains("i32[1024, 2]"), "{}", loop_nest(&pipeline, &s));
    assert!(peak_bytes(&s) < 3 * 4 * 1024);
    let (wave, step) = s.skew(i, j, 1);
    case.on_every_cpu(s.clone().vectorize(step, 8));
    assert!(loop_nest(&pipeline, &s).contains("i32[4, 1024]"), "{}", loop_nest(&pipeline, &s));
    assert!(peak_bytes(s.clone().vectorize(step, 8)) < 5 * 4 * 1024);
    let ((waves, once), (turns, thread)) = (s.split(wave, 1), s.split(step, 32));
    s.reorder([turns, thread, waves, once]).gpu_blocks([once]).gpu_threads([thread]).gpu_single_thread(out);
    case.on_gpu(&s);
}

#[test]
fn seams_as_an_output() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let cost = g.domain("image", input.origin(), input.extents()).recursive(
        "cost",
        |[_, y]| select(y.lt(input.origin()[1]), g.constant::<i32>(0), 1 << 20),
        |cost, [x, y]| {
            input.at((x, y)).cast::<i32>()
                + cost.at((x - 1, y - 1)).min(cost.at((x, y - 1))).min(cost.at((x + 1, y - 1)))
        },
    );
    let (case, [x, _], mut s) = (on_noise(input, cost), cost.loops(), g.schedule());
    case.on_every_cpu(g.schedule().vectorize(x, 16));
    case.on_cpu(g.schedule().vectorize(x, 4).parallel(x));
    s.gpu_tile([x], [32]);
    case.on_gpu(&s);
}

#[test]
fn a_recursion_slides_and_folds_in_either_direction() {
    for direction in [1, -1] {
        let g = Graph::new();
        let input = g.input::<u8, 2>("input");
        let sums = g.domain("image", input.origin(), input.extents()).recursive(
            "sums",
            |[x, y]| ((x - y).cast::<i32>(), 1u8),
            |sums, [x, y]| {
                let ((near, step), (far, _)) = (sums.at((x, y - direction)), sums.at((x - 1, y - 2 * direction)));
                (near * 3 + far + step.cast::<i32>(), step ^ input.at((x, y)))
            },
        );
        let out = g.func("out", |[x, y]| sums.at((x + 1, y - 1)).0 - sums.at((x, y + 1)).0);
        let (case, [x, y], [own_x, own_y]) = (on_noise(input, out), out.loops(), sums.loops());
        case.on_cpu(g.schedule().vectorize(own_x, 8).vectorize(x, 8));
        case.on_cpu(g.schedule().compute_at(sums, y));
        case.on_cpu(g.schedule().store_root(sums).compute_at(sums, x));
        let mut s = g.schedule();
        case.on_every_cpu(s.store_root(sums).compute_at(sums, y).vectorize(own_x, 8));
        let nest = loop_nest(&Pipeline::new("p", input, out), &s);
        assert_eq!(nest.contains("i32[1024, 3]"), direction == 1, "{nest}");
        let mut s = g.schedule();
        let (strip, row) = s.split(y, 4);
        case.on_cpu(s.clone().store_root(sums).compute_at(sums, row));
        case.on_cpu(s.parallel(strip).store_at(sums, strip).compute_at(sums, row).unroll(own_y, 2));
    }
}

#[test]
fn a_read_anywhere_in_the_row_before() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let best = g.domain("table", input.origin(), input.extents()).recursive(
        "best",
        |[_, _]| 0i32,
        |best, [room, item]| {
            let weight = input.at((room, item)) % 9;
            best.at((room, item - 1)).max(best.at((room - weight.cast::<Idx>(), item - 1)) + weight.cast::<i32>())
        },
    );
    on_noise(input, best).on_cpu(g.schedule().vectorize(best.loops()[0], 8));
}

#[test]
fn columns_first_and_tiles_along_diagonals() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let image = g.domain("image", input.origin(), input.extents());
    let value = |at: [_; 2]| input.at(at).cast::<i32>();
    let leftward = image.recursive(
        "leftward",
        |[_, _]| 7i32,
        |f, [x, y]| f.at((x + 1, y - 1)) - f.at((x + 1, y + 1)) + value([x, y]),
    );
    let both = image.recursive(
        "both",
        |[_, _]| 1i32,
        |f, [x, y]| f.at((x - 1, y)).min(f.at((x, y + 1))) + leftward.at((x, y)),
    );
    let (case, mut s) = (on_noise(input, both), g.schedule());
    let tile = s.tile(both.loops(), [8, 4]);
    let (_, tiles) = s.skew(tile.outer[0], tile.outer[1], 1);
    case.on_cpu(s.parallel(tiles).vectorize(leftward.loops()[1], 4));
}

#[test]
fn short_reductions_may_read_the_recursion_or_the_state_of_a_loop() {
    let g = Graph::new();
    let (input, taps) = (g.input::<u8, 2>("input"), g.domain("taps", (-2, -2), (5, 2)));
    let [i, j] = taps.coords();
    let best = g.domain("table", input.origin(), input.extents()).recursive(
        "best",
        |[x, _]| x.cast::<i32>(),
        |best, [x, y]| {
            let ([from, _], least) = taps.argmin(best.at((x + i, y + j)) + (i * i).cast::<i32>());
            let halved = |n| taps.sum(n >> (i + 7).cast::<i32>());
            let start = input.at((x, y)).cast::<i32>() * 99;
            least + from.cast::<i32>() + g.iterate("shrunk", 9, start, |n| n.gt(50), halved)
        },
    );
    let case = on_noise(input, best);
    case.on_cpu(g.schedule().vectorize(best.loops()[0], 8));

    let image = Buffer::from_fn([1, 1], |_| 3u8).unwrap();
    let mut out = Buffer::new([1, 1]).unwrap();
    let compiled = Pipeline::new("best", input, best).jit(&g.schedule(), &Target::host()).unwrap();
    compiled.run(&Context::new(), &image, &mut out).unwrap();
    // The least of x + x² is 0, first at -1. The loop takes 297 to 2 (9 + 4 + 2 + 1 + 0).
    assert_eq!(out.read().unwrap()[[0, 0]], -1 + 32);
}
