//! The loops of an inline reduction are scheduled like those of an update.

use tintype::{Buffer, Context, Graph, Idx, Pipeline, Reduction, Schedule, Tail, Target};

use crate::harness::{Case, Grid, images, list};

/// Checks each schedule of a sum over a window of 5 by 3, in which the order of integer terms does not matter.
fn with_box_sum(check: impl for<'g> Fn(&Case<'g>, Schedule<'g>, tintype::Func<'g, u32, 2>, Reduction<'g>)) {
    let g = Graph::new();
    let (input, window) = (g.input::<u32, 2>("input"), g.domain("window", [-2, -1], [5, 3]));
    let (src, [dx, dy]) = (input.repeat_edge(), window.coords());
    let out = g.func("out", |[x, y]| window.sum(src.at((x + dx, y + dy)) * (dx * 7 + dy).cast::<u32>()) + 1);
    let mut case = Case::new(list![input], list![out]);
    case.call_each(images(), |region| list![Grid::noise(tintype::ElementType::U32, region, 1)]);
    check(&case, g.schedule(), out, out.reductions()[0]);
}

#[test]
fn in_place() {
    with_box_sum(|case, mut s, out, sum| {
        let [dx, dy, _, _] = sum.update.loops();
        s.vectorize(out.loops()[0], 8);

        let mut unrolled = s.clone();
        case.on_cpu(unrolled.reorder([dy, dx]).unroll(dy, 3));

        let taps = s.fuse(dx, dy);
        let (_, group) = s.split(taps, 4);
        case.on_cpu(s.unroll(group, 4));
    });
}

#[test]
fn in_vectors_over_the_domain() {
    with_box_sum(|case, mut s, _, sum| case.on_cpu(s.vectorize(sum.update.loops::<4>()[0], 4)));
}

#[test]
fn in_a_kernel() {
    with_box_sum(|case, mut s, out, sum| {
        let [dx, dy, _, _] = sum.update.loops();
        s.unroll(dx, 2).unroll(dy, 3).gpu_tile(out.loops(), [8, 8]);
        case.on_gpu(&s);
    });
}

#[test]
fn placed_and_factored() {
    with_box_sum(|case, mut s, out, sum| {
        let [dx, dy, x, _] = sum.update.loops();
        s.compute_at(sum.stage, out.loops()[1]);

        let mut across = s.clone();
        case.on_cpu(across.reorder([x, dx, dy]).vectorize(x, 8));

        let parts = s.rfactor([dy]);
        case.on_cpu(s.compute_root(parts.stage).parallel(parts.partial.loops::<4>()[3]));
    });
}

#[test]
fn factored_in_place() {
    with_box_sum(|case, mut s, out, sum| {
        let parts = s.rfactor([sum.update.loops::<4>()[1]]);
        case.on_cpu(&s);
        case.on_cpu(s.compute_at(parts.stage, out.loops()[1]).unroll(parts.merge.loops::<3>()[0], 3));
    });
}

#[test]
fn floats_go_in_vectors_once_it_is_atomic_and_a_tail_is_checked_on_entry() {
    let g = Graph::new();
    let length = g.param::<i32>("length");
    let taps = g.domain("taps", 0, length.cast::<Idx>());
    let out = g.func("out", |[x]| taps.sum((x + taps.coords()[0]).cast::<f32>()));
    let (mut s, update) = (g.schedule(), out.reductions()[0].update);
    let [tap, _] = update.loops();
    s.atomic(update).vectorize(tap, 4).tail(tap, Tail::RoundUp);
    let pipeline = Pipeline::new("sums", length, out);
    assert!(!pipeline.query(&s).loop_nest().unwrap().contains("store"));

    let (compiled, mut sums) = (pipeline.jit(&s, &Target::host()).unwrap(), Buffer::new([2]).unwrap());
    compiled.run(&Context::new(), 8, &mut sums).unwrap();
    assert_eq!(sums.read().unwrap().to_vec(), [28.0, 36.0]);
    let error = compiled.run(&Context::new(), 9, &mut sums).unwrap_err().to_string();
    assert!(error.contains("the extent of `taps.x` to be a multiple of 4"), "{error}");
}

#[test]
fn any_and_all() {
    let g = Graph::new();
    let divisors = g.domain("divisors", 2, 8);
    let some = g.func("some", |[x]| divisors.any((x % divisors.coords()[0]).eq(0)));
    let prime = g.func("prime", |[x]| {
        let smaller = divisors.where_(|[d]| d.lt(x));
        smaller.all((x % smaller.coords()[0]).ne(0))
    });
    let mut case = Case::new(vec![], list![some, prime]);
    case.call(vec![], crate::harness::Region::new([1], [20]));
    case.gives(0, (1..21).map(|x| (2..10).any(|d| x % d == 0)));
    case.gives(1, (1..21).map(|x| (2..x).all(|d| x % d != 0)));
    case.on_cpu(g.schedule().vectorize(some.loops()[0], 8).vectorize(prime.reductions()[0].update.loops::<2>()[0], 4));
}
