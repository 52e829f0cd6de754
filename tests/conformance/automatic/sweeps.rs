//! Automatic schedules for what must be computed in order.

use tintype::{ElementType, Graph, Idx, Machine, Pipeline, select};

use super::{CPU, GPU, Job, assert_has};
use crate::harness::trial::{Given, Shape, Trial};
use crate::harness::{Layout, list, machines};

#[test]
fn a_recursion_by_rows_is_vectorized_along_them() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let cost = g.domain("image", input.origin(), input.extents()).recursive(
        "cost",
        |[_, _]| 9i32,
        |cost, [x, y]| input.at((x, y)).cast::<i32>() + cost.at((x - 1, y - 1)).min(cost.at((x + 1, y - 1))),
    );
    let job = Job::new(&g, input, cost);
    assert_has(&job.checked(ElementType::U8), &["vectorize(x,"]);
    assert_has(&job.for_gpu(), &["gpu_threads"]);
}

#[test]
fn a_wavefront_goes_along_diagonals_of_points_or_of_tiles() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let paths = g.domain("image", input.origin(), input.extents()).recursive(
        "paths",
        |[_, _]| 1i32,
        |paths, [x, y]| input.at((x, y)).cast::<i32>() + paths.at((x - 1, y)).min(paths.at((x, y - 1))),
    );
    let [width, height] = input.extents();
    let corner = g.func("corner", |[_]| paths.at((width - 1, height - 1)));
    assert_has(&Job::new(&g, input, corner).checked(ElementType::U8), &["skew(x, y, 1)", "vectorize(y_step"]);
    assert_has(&Job::new(&g, input, paths).checked(ElementType::U8), &["skew(x_outer, y_outer, 1)", "parallel("]);
}

#[test]
fn a_recursion_along_rows_takes_several_at_a_time() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let image = g.domain("image", input.origin(), input.extents());
    let hash = image.recursive("hash", |[_, _]| 1u8, |hash, [x, y]| hash.at((x + 1, y)) * 31 + input.at((x, y)));
    assert_has(&Job::new(&g, input, hash).checked(ElementType::U8), &["unroll(", "parallel("]);
}

#[test]
fn large_steps_follow_each_other_through_the_cache() {
    let g = Graph::new();
    let (input, source) = (g.input::<i32, 2>("input"), g.table("source", [4], &[1, 5, 2, 7]).repeat_image());
    let forcing = g.func("forcing", |[x, y]| source.at(x) * source.at(y) + source.at(x + y) * 3 - 1);
    let out = g.domain("image", input.origin(), input.extents()).repeat(
        "out",
        g.constant(9),
        |at| input.at(at),
        |now, _| {
            let now = now.repeat_edge();
            g.func("next", |[x, y]| now.at((x, y - 1)) + now.at((x + 1, y)) * now.at((x, y + 1)) + forcing.at((x, y)))
        },
    );
    assert_has(&Job::new(&g, input, out).checked(ElementType::I32), &["skew(", "parallel(", "compute_root(forcing)"]);
}

#[test]
fn a_volume_takes_its_steps_in_slanted_tiles() {
    let g = Graph::new();
    let input = g.input::<i32, 3>("input");
    let out = g.domain("volume", input.origin(), input.extents()).repeat(
        "out",
        g.constant(5),
        |at| input.at(at),
        |now, _| {
            let now = now.repeat_edge();
            g.func("next", |[x, y, z]| {
                now.at((x - 1, y + 1, z)) + now.at((x + 1, y, z - 2)) * now.at((x, y - 1, z + 1))
            })
        },
    );
    // Rows of whole vectors go in pairs.
    for (width, is_paired) in [(256, true), (250, false)] {
        let (pipeline, volume) = (Pipeline::new("p", input, out), [0..width, 0..256, 0..256]);
        let none = g.schedule();
        let typical = pipeline.query(&none).shape(input, volume.clone()).output(out, volume);
        let schedule = pipeline.auto_schedule_for(&typical, &CPU.parse().unwrap(), &Machine::default()).unwrap();
        assert_has(&schedule.to_string(), &["skew(z, step_x_inner, 2)", "skew(y, ", "parallel("]);
        assert_eq!(schedule.to_string().contains("compute_at(next"), is_paired, "{schedule}");
        let mut trial = Trial::new(list![input], list![out]);
        for extents in [[48, 31, 37], [1, 1, 1], [35, 2, 19]] {
            let shape = || Shape::new([-3, 1, 2], extents, Layout::Dense, 1);
            trial.call(vec![Given::Buffer(ElementType::I32, shape())], vec![shape()]);
        }
        trial.passes_on(&schedule, machines::every_cpu().into_iter().take(1).collect());
    }
}

#[test]
fn points_that_iterate_and_steps_that_settle() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let halved = g.func("halved", |at| g.iterate("halve", 8, input.at(at), |n| (n & 1).eq(0), |n| n / 2));
    let image = g.domain("image", input.origin(), input.extents());
    let out = image.repeat_until_stable(
        "out",
        1000,
        |at| halved.at(at),
        |now| {
            let left = now.repeat_edge();
            g.func("next", |[x, y]| select(now.at((x, y)).gt(99), now.at((x, y)).max(left.at((x - 1, y))), 0))
        },
    );
    assert_has(&Job::new(&g, input, out).checked(ElementType::U8), &["vectorize("]);
}

#[test]
fn a_long_scan_is_cut_into_chunks() {
    let g = Graph::new();
    let input = g.input::<u8, 1>("input");
    let compose = g.combiner("compose", (1u32, 0u32), |(a, b), (c, d)| (a * c, b * c + d)).trusted();
    let [r] = g.domain("r", 0, input.extents()).coords();
    let (maps, sums) = (g.func("maps", |[_]| (1u32, 0u32)), g.unwritten::<u32, 1>("sums"));
    maps.at_mut(r).set(compose.apply(maps.at(r - 1), (31u32, input.at(r).cast::<u32>())));
    sums.at_mut(r).set(sums.at(r - 1) + maps.at(r).1);
    let out = g.func("out", |[x]| sums.at(x.cast::<i32>().cast::<Idx>()));

    let mut trial = Trial::new(list![input], list![out]);
    for length in [1, 9000] {
        let row = Shape::new([0], [length], Layout::Dense, 1);
        trial.call(vec![Given::Buffer(ElementType::U8, row.clone())], vec![row]);
    }
    let (none, all, machine) = (g.schedule(), 0..1 << 24, Machine::new(8, [32 << 10, 1 << 20, 32 << 20]));
    let typical =
        trial.pipeline().query(&none).shape(input, std::slice::from_ref(&all)).output(out, std::slice::from_ref(&all));
    let [cpu, gpu] =
        [CPU, GPU].map(|it| trial.pipeline().auto_schedule_for(&typical, &it.parse().unwrap(), &machine).unwrap());
    assert_eq!(cpu.to_string().matches("factor_scan").count(), 2, "{cpu}");
    assert_has(&gpu.to_string(), &["factor_scan"]);
    trial.passes_on(&cpu, machines::quick_cpu());
    trial.passes_on_gpu(&gpu);
}

#[test]
fn a_combiner_that_passes_its_samples_by_luck_keeps_its_order() {
    let g = Graph::new();
    let input = g.input::<u8, 1>("input");
    let lucky = g.combiner("lucky", 0u32, |a, b| select(b.eq(200), a * 3 + b, a + b)).commutative();
    let all = g.domain("all", 0, input.extents());
    let ([r], sums) = (all.coords(), g.unwritten::<u32, 1>("sums"));
    sums.at_mut(r).set(lucky.apply(sums.at(r - 1), input.at(r).cast::<u32>()));
    let total = g.func("total", |[]| all.reduce(lucky, input.at(r).cast::<u32>()));
    let out = g.func("out", |[x]| sums.at(x.cast::<i32>().cast::<Idx>()) + total.at(()));

    let mut trial = Trial::new(list![input], list![out]);
    let row = Shape::new([0], [9000], Layout::Dense, 1);
    trial.call(vec![Given::Buffer(ElementType::U8, row.clone())], vec![row]);
    let (none, all, machine) = (g.schedule(), 0..1 << 24, Machine::new(8, [32 << 10, 1 << 20, 32 << 20]));
    let typical =
        trial.pipeline().query(&none).shape(input, std::slice::from_ref(&all)).output(out, std::slice::from_ref(&all));
    let [cpu, gpu] =
        [CPU, GPU].map(|it| trial.pipeline().auto_schedule_for(&typical, &it.parse().unwrap(), &machine).unwrap());
    trial.passes_on(&cpu, machines::quick_cpu());
    trial.passes_on_gpu(&gpu);
}

#[test]
fn lanes_share_the_rows_of_a_running_total_and_of_a_combiner() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let columns = g.domain("columns", 0, input.extents()[0]);
    let ([r], sums) = (columns.coords(), g.unwritten::<u32, 2>("sums"));
    let [_, y] = sums.coords();
    sums.at_mut((r, y)).set(sums.at((r - 1, y)) + input.at((r, y)).cast::<u32>());
    let brightest = g.func("brightest", |[y]| columns.argmax(input.at((r, y))).0[0].cast::<u32>());
    let out = g.func("out", |[x, y]| sums.at((x, y)) + brightest.at(y));

    let mut trial = Trial::new(list![input], list![out]);
    for size in [[1, 1], [300, 5]] {
        let image = Shape::new([0, 0], size, Layout::Dense, 1);
        trial.call(vec![Given::Buffer(ElementType::U8, image.clone())], vec![image]);
    }
    let (none, all) = (g.schedule(), [0..4096, 0..4096]);
    let typical = trial.pipeline().query(&none).shape(input, &all).output(out, &all);
    let gpu = trial.pipeline().auto_schedule_for(&typical, &GPU.parse().unwrap(), &Machine::default()).unwrap();
    assert_has(&gpu.to_string(), &["gpu_lanes(", "rfactor("]);
    trial.passes_on_gpu(&gpu);
}
