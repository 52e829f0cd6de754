//! Loops that end early: at each point, and over a group of stages.

use tintype::{ElementType, Func, Graph, Idx, Input, Pipeline, Target, select};

use crate::harness::{Case, Grid, Region, list, scalar};

const SIZES: [[usize; 2]; 5] = [[0, 2], [1, 1], [3, 40], [37, 9], [70, 21]];

fn on_noise<'g>(
    input: Input<'g, u8, 2>,
    count: tintype::Expr<'g, i32>,
    out: Func<'g, u8, 2>,
    counts: [i32; 5],
) -> Case<'g> {
    let mut case = Case::new(list![input, count], list![out]);
    for (size, count) in SIZES.into_iter().cycle().skip(2).zip(counts).chain([(SIZES[4], 0), (SIZES[3], -3)]) {
        let region = Region::new([-2, 3], size);
        case.call(list![Grid::noise(ElementType::U8, &region, 1), scalar(count)], region);
    }
    case
}

#[test]
fn each_point_iterates_while_its_condition_holds() {
    let g = Graph::new();
    let (input, limit) = (g.input::<u8, 2>("input"), g.param::<i32>("limit"));
    let next = g.table("next", [256], &Vec::from_iter((0..=255u8).map(|at| at.wrapping_mul(5).wrapping_add(3))));
    let out = g.func("out", |at| {
        let start = (input.at(at), 0u8, 1f32);
        let (_, count, size) = g.iterate(
            "walk",
            limit.cast::<Idx>(),
            start,
            |(at, _, _)| at.gt(30),
            |(at, count, size)| (next.at(at.cast::<Idx>()), count + 1, size * 1.5 - at.cast::<f32>()),
        );
        count ^ size.abs().cast::<u8>()
    });
    let (case, [x, y], walk) = (on_noise(input, limit, out, [1000, 5, 9, 1, 2]), out.loops(), out.reductions()[0]);
    case.on_every_cpu(g.schedule().vectorize(x, 16));
    case.on_cpu(g.schedule().vectorize(x, 4).unroll(y, 2).unroll(walk.update.any_loops()[0], 2));
    case.on_cpu(g.schedule().compute_at(walk.stage, y).vectorize(walk.update.any_loops()[1], 8));
    let mut s = g.schedule();
    s.gpu_tile([x, y], [16, 4]);
    case.on_gpu(&s);
}

#[test]
fn steps_take_turns_in_two_buffers() {
    let g = Graph::new();
    let (input, count) = (g.input::<u8, 2>("input"), g.param::<i32>("count"));
    let (image, mut body) = (g.domain("image", input.origin(), input.extents()), None);
    let fixed = g.func("fixed", |at| input.at(at) / 3);
    let result = image.repeat(
        "result",
        count.cast(),
        |at| (input.at(at), 1i32),
        |(now, total), step| {
            let now = now.repeat_edge();
            let across = *body.insert(g.func("across", |[x, y]| now.at((x - 1, y)) + now.at((x + 1, y)) * 3));
            g.func("next", |[x, y]| {
                let value = across.at((x, y - 1)) ^ (across.at((x, y + 1)) + fixed.at((x, y)));
                (value + step.cast::<u8>(), total.at((x, y)) * 3 + value.cast::<i32>())
            })
        },
    );
    let out = g.func("out", |at| result.at(at).0 + (result.at(at).1 >> 3).cast::<u8>());
    let (case, across, steps) = (on_noise(input, count, out, [4, 7, 10, 1, 2]), body.unwrap(), result.steps().unwrap());
    let [step, x, y] = steps.update.loops();
    case.on_every_cpu(g.schedule().vectorize(x, 16).compute_root(fixed));
    case.on_cpu(
        g.schedule().compute_root(across).vectorize(across.loops()[0], 8).parallel(y).hoist_storage_root(across),
    );
    case.on_cpu(
        g.schedule().store_root(across).compute_at(across, y).unroll(step, 2).compute_at(steps.stage, out.loops()[1]),
    );

    let mut s = g.schedule();
    let ((_, within), (slabs, row)) = (s.split(step, 3), s.split(y, 4));
    let (_, turn) = s.skew(slabs, within, 1);
    case.on_cpu(s.compute_at(across, turn).parallel(row).vectorize(x, 8));

    let mut s = g.schedule();
    s.compute_root(across).gpu_tile([x, y], [8, 8]);
    [across.into(), steps.stage, out.into()].into_iter().for_each(|stage| _ = s.gpu_tile(stage.loop_array(), [8, 8]));
    case.on_gpu(&s);
}

#[test]
fn slanted_tiles_go_through_several_steps() {
    let g = Graph::new();
    let (input, count) = (g.input::<u8, 2>("input"), g.param::<i32>("count"));
    let mut body = None;
    let out = g.domain("image", input.origin(), input.extents()).repeat(
        "out",
        count.cast(),
        |at| input.at(at),
        |now, _| {
            let now = now.repeat_edge();
            let across = *body.insert(g.func("across", |[x, y]| now.at((x - 1, y)) + now.at((x + 1, y)) * 3));
            g.func("next", |[x, y]| across.at((x, y - 2)) ^ (across.at((x, y + 2)) + now.at((x, y))))
        },
    );
    let (case, across) = (on_noise(input, count, out, [4, 7, 10, 1, 2]), body.unwrap());
    let [step, x, y] = out.steps().unwrap().update.loops();
    let tiled = |lag_of_rows| {
        let mut s = g.schedule();
        let (_, step) = s.split(step, 5);
        let (rows, step) = s.skew(y, step, lag_of_rows);
        let (columns, step) = s.skew(x, step, 1);
        let ((down, y), (along, x)) = (s.split(rows, 6), s.split(columns, 16));
        s.reorder([x, y, step, along, down]);
        (s, [x, y, step, along, down])
    };
    let (mut s, [x, y, step, along, down]) = tiled(2);
    case.on_every_cpu(s.clone().vectorize(x, 8));
    case.on_cpu(s.clone().compute_root(across).unroll(y, 2));
    let pipeline = Pipeline::new("p", (input, count), out);
    for wrong in
        [s.clone().parallel(along), s.clone().parallel(down), s.clone().reorder([step, y]).parallel(y), &tiled(1).0]
    {
        assert!(pipeline.jit(wrong, &Target::host()).is_err());
    }
    let (_, tiles) = s.skew(along, down, 1);
    case.on_cpu(s.parallel(tiles).store_at(across, step).compute_at(across, y));
}

#[test]
fn steps_end_when_nothing_changes() {
    let g = Graph::new();
    let (input, limit) = (g.input::<u8, 2>("input"), g.param::<i32>("limit"));
    let image = g.domain("image", input.origin(), input.extents());
    let out = image.repeat_until_stable(
        "out",
        limit.cast::<Idx>(),
        |at| input.at(at),
        |now| {
            let now = now.constant_exterior(0);
            g.func("spread", |[x, y]| {
                let most = now.at((x - 1, y)).max(now.at((x + 1, y))).max(now.at((x, y - 1))).max(now.at((x, y)));
                select(input.at((x, y)).gt(80), most, 0)
            })
        },
    );
    // Were it not to end, each of these would take minutes.
    let (case, steps) = (on_noise(input, limit, out, [1 << 30, (1 << 30) - 1, 1 << 30, 1, 2]), out.steps().unwrap());
    let [_, x, y] = steps.update.loops();
    case.on_every_cpu(g.schedule().vectorize(x, 16).parallel(y));
    case.on_cpu(&g.schedule());
    let mut s = g.schedule();
    s.gpu_tile([x, y], [8, 8]);
    [steps.stage, out.into()].into_iter().for_each(|stage| _ = s.gpu_tile(stage.loop_array(), [8, 8]));
    case.on_gpu(&s);
}

#[test]
fn steps_within_steps_and_a_recursion_in_each() {
    let g = Graph::new();
    let (input, count) = (g.input::<u8, 2>("input"), g.param::<i32>("count"));
    let image = g.domain("image", input.origin(), input.extents());
    let out = image.repeat(
        "outer",
        count.cast(),
        |at| input.at(at),
        |outer, _| {
            image.repeat(
                "inner",
                g.constant(3),
                |at| outer.at(at),
                |inner, step| {
                    image.recursive(
                        "down",
                        |[_, _]| 1u8,
                        |down, [x, y]| {
                            down.at((x, y - 1)) * 3 + inner.at((x, y)) + outer.at((x, y)) + step.cast::<u8>()
                        },
                    )
                },
            )
        },
    );
    on_noise(input, count, out, [2, 3, 1, 1, 2]).on_cpu(&g.schedule());
}
