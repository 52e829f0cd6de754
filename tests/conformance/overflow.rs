//! `Idx` has one meaning and one limit: compiled code refuses every call in which the interpreter overflows.

use tintype::{Buffer, BufferOf, Context, ErrorKind, Expr, Graph, Idx, Pipeline, Schedule, select};

use crate::harness::{Case, Grid, Region, list, machines};

type Index<'g> = Expr<'g, Idx>;

fn power_of_two(g: &Graph, exponent: u32) -> Index<'_> {
    (0..exponent).fold(g.constant::<Idx>(1), |power, _| power * 2)
}

/// The call with `seed` is refused as too large, and leaves its output alone.
#[track_caller]
fn assert_refused<'g>(pipeline: &Pipeline<'g, u32, BufferOf<i64, 1>>, schedule: &Schedule<'g>, seed: u32) {
    for machine in machines::native(machines::cpu()) {
        let mut out = Buffer::from_vec(vec![7; 3], [3]).unwrap();
        let error = pipeline.jit(schedule, &machine.target).unwrap().run(&Context::new(), seed, &mut out).unwrap_err();
        assert!(error.kind() == ErrorKind::Bounds && error.to_string().contains("overflow"), "on {machine}: {error}");
        assert_eq!(out.into_vec().unwrap(), [7; 3]);
    }
}

#[track_caller]
fn assert_overflows<'g>(pipeline: &Pipeline<'g, u32, BufferOf<i64, 1>>, schedule: &Schedule<'g>, seed: u32) {
    let error = pipeline.interpret(seed, &mut Buffer::new([3]).unwrap()).unwrap_err();
    assert!(error.kind() == ErrorKind::Bounds && error.to_string().contains("overflows"), "{error}");
    assert_refused(pipeline, schedule, seed);
}

#[test]
#[allow(clippy::erasing_op, reason = "the simplifier is to erase it")]
fn an_overflow_is_refused_even_if_it_simplifies_away() {
    let values: [for<'g> fn(&'g Graph, Index<'g>, Index<'g>) -> Index<'g>; 7] = [
        |g, x, _| (x - power_of_two(g, 63)).min(5),
        |g, x, _| (x * power_of_two(g, 60) / (1 << 30)).clamp(0, 7),
        |g, x, seed| select((seed * power_of_two(g, 32)).ge(0), x, -x),
        |g, x, _| x + power_of_two(g, 40) * power_of_two(g, 40),
        |_, x, seed| x + seed * seed - seed * seed,
        |_, x, seed| x + seed * seed * 0,
        |g, x, _| -power_of_two(g, 63) % (x + 3),
    ];
    for value in values {
        let g = Graph::new();
        let seed = g.param::<u32>("seed");
        let large = g.func("large", |[x]| value(&g, x, seed.cast()));
        let out = g.func("out", |[x]| large.at(x).cast::<i64>());
        let pipeline = Pipeline::new("p", seed, out);
        assert_overflows(&pipeline, &g.schedule(), u32::MAX);
        assert_refused(&pipeline, g.schedule().compute_root(large).vectorize(out.loops()[0], 2), u32::MAX);
    }
}

#[test]
fn so_is_one_in_a_domain_a_requirement_a_bound_or_a_specialization() {
    let g = Graph::new();
    let seed = g.param::<u32>("seed");
    // It would wrap to 0 for a seed of 2^31.
    let wrapped = seed.cast::<Idx>() * seed.cast::<Idx>() * 4;
    let r = g.domain("r", 0, wrapped + 2);
    let summed = g.func("summed", |[x]| r.sum((x + r.coords()[0]).cast::<i64>()));
    assert_overflows(&Pipeline::new("p", seed, summed), &g.schedule(), 1 << 31);

    let ramp = g.func("ramp", |[x]| x.cast::<i64>());
    let pipeline = Pipeline::new("p", seed, ramp);
    assert_overflows(&pipeline.clone().require(wrapped.lt(5), "it is small"), &g.schedule(), 1 << 31);
    assert_refused(&pipeline, g.schedule().bound(ramp.loops()[0], wrapped, 3), 1 << 31);
    assert_refused(&pipeline, g.schedule().specialize(wrapped.eq(0), g.schedule()), 1 << 31);
}

#[test]
fn large_values_below_the_limit_are_exact() {
    let g = Graph::new();
    let huge = power_of_two(&g, 58);
    let out = g.func("out", |[x]| ((((x - 1_000_000) * huge + 5) / 3) % 1000).cast::<i32>());
    let mut case = Case::new(list![], list![out]);
    let expected = (-7..8).map(|x: i64| ((x << 58) + 5).div_euclid(3).rem_euclid(1000) as i32);
    case.call(list![], Region::new([999_993], [15])).gives(0, expected);
    case.on_cpu(&g.schedule());
    case.on_cpu(g.schedule().vectorize(out.loops()[0], 4).unroll(out.loops()[0], 2));
    let mut s = g.schedule();
    s.gpu_tile(out.loops(), [4]);
    case.on_gpu(&s);
}

#[test]
fn a_wide_integer_saturates_as_it_becomes_an_index() {
    let g = Graph::new();
    let (signed, unsigned) = (g.input::<i64, 1>("signed"), g.input::<u64, 1>("unsigned"));
    let table = g.table("table", [4], &[10u8, 11, 12, 13]);
    let out = g.func("out", |[x]| {
        let [a, b] = [signed.at(x).cast::<Idx>(), unsigned.at(x).cast::<Idx>()];
        (table.at(a.clamp(0, 3)), table.at(b.clamp(0, 3)), a.cast::<i64>())
    });
    let mut case = Case::new(list![signed, unsigned], list![out]);
    let rows =
        list![Grid::row([(1i64 << 32) + 1, 2, 2 - (1 << 32), i64::MIN]), Grid::row([u64::MAX, 1, 1 << 32, 1 << 31])];
    case.call(rows, Region::row(4)).gives(0, [13u8, 12, 10, 10]).gives(1, [13u8, 11, 13, 13]);
    case.gives(2, [i32::MAX, 2, i32::MIN, i32::MIN].map(i64::from));
    case.on_cpu(&g.schedule());
    case.on_cpu(g.schedule().vectorize(out.loops()[0], 4));
    let mut s = g.schedule();
    s.gpu_tile(out.loops(), [4]);
    case.on_gpu(&s);
}

#[test]
fn the_limits_of_a_wide_integer_bound_it_as_an_index() {
    let g = Graph::new();
    let (places, table) = (g.input::<i64, 1>("places"), g.input::<u8, 1>("table"));
    let size = table.extents()[0].cast::<i64>();
    let out = g.func("out", |[x]| {
        let (at, last) = (places.at(x), size - 1);
        let from_float = (at.cast::<f64>() / 2.0).clamp(0.0, last.cast::<f64>()).cast::<i64>();
        let [a, b, c] = [at.min(last).max(0), at % size, from_float].map(|index| table.at(index.cast::<Idx>()));
        (a, b, c)
    });
    let mut case = Case::new(list![places, table], list![out]);
    let rows = list![Grid::row([(1i64 << 32) + 1, 3, -1, i64::MIN]), Grid::row([10u8, 11, 12, 13])];
    case.call(rows, Region::row(4)).gives(0, [13u8, 13, 10, 10]).gives(1, [11u8, 13, 13, 10]);
    case.gives(2, [13u8, 11, 10, 10]);
    case.on_cpu(&g.schedule());
    case.on_cpu(g.schedule().vectorize(out.loops()[0], 4));
}

#[test]
fn the_interpreter_refuses_a_domain_beyond_the_coordinates() {
    let g = Graph::new();
    let seed = g.param::<u32>("seed");
    let r = g.domain("r", 0, seed.cast::<Idx>());
    let out = g.func("out", |[x]| r.sum((x + r.coords()[0]).cast::<i64>()));
    let error = Pipeline::new("p", seed, out).interpret(u32::MAX, &mut Buffer::new([1]).unwrap()).unwrap_err();
    assert_eq!(error.to_string(), "`r.x` runs from 0 to 4294967294, but coordinates must lie within ±2^30");
}
