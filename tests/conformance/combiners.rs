//! Reductions by combiners: in parts, in vectors and atomically.

use tintype::{AnyFunc, ElementType, Graph, Idx, Input, Pipeline, Target, Update, select};

use crate::harness::{Case, Grid, Region, list};

fn on_rows<'g>(input: Input<'g, u8, 2>, out: impl Into<AnyFunc<'g>>) -> Case<'g> {
    let mut case = Case::new(list![input], vec![out.into()]);
    for size in [[0, 2], [1, 1], [16, 3], [37, 9], [300, 5]] {
        case.call(list![Grid::noise(ElementType::U8, &Region::new([0, 0], size), 1)], Region::new([0], [size[1]]));
    }
    case
}

/// `update` reduces each row of `stage` by a commutative operator.
fn in_any_order<'g>(g: &'g Graph, case: &Case<'g>, stage: AnyFunc<'g>, update: Update<'g>, out: AnyFunc<'g>) {
    let ([r, y], mut base) = (update.loops(), g.schedule());
    base.compute_root(stage);
    case.on_every_cpu(base.clone().vectorize(r, 8));
    case.on_cpu(base.clone().vectorize(r, 6).unroll(r, 2).parallel(y));
    case.on_cpu(base.clone().reorder([y, r]).vectorize(r, 4));
    for keeps_lanes in [false, true] {
        let mut s = base.clone();
        let (outer, inner) = s.split(r, 8);
        let parts = s.rfactor([if keeps_lanes { inner } else { outer }]);
        let [steps, row, part] = parts.partial.loops();
        case.on_cpu(s.clone().compute_root(parts.stage).reorder([part, steps, row]).vectorize(part, 4));
        s.compute_root(parts.stage).reorder([steps, part, row]).gpu_tile([part, row], [8, 2]);
        s.gpu_tile(parts.stage.loop_array(), [4, 4]);
        s.gpu_tile(stage.loop_array(), [4]);
        s.gpu_tile([parts.merge.loops::<2>()[1]], [4]);
        if out != stage {
            s.gpu_tile(out.loop_array(), [4]);
        }
        case.on_gpu(&s);
    }
}

#[test]
fn an_argmin_keeps_the_first_of_equal_values() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let row = g.domain("row", 0, input.extents()[0]);
    let out = g.func("out", |[y]| {
        let ([x], least) = row.argmin((input.at((row.coords()[0], y)) % 5).cast::<f32>());
        (x.cast::<i32>(), least)
    });
    let (case, reduction) = (on_rows(input, out), out.reductions()[0]);
    in_any_order(&g, &case, reduction.stage, reduction.update, out.into());
    case.on_every_cpu(g.schedule().vectorize(reduction.update.loops::<2>()[0], 16));
}

#[test]
fn an_argmax_of_a_plane_in_any_order() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let all = g.domain("all", (0, 0), input.extents());
    let ([x, y], most) = all.argmax(input.at(all.coords()) % 7);
    let out = g.func("out", |[_]| (x.cast::<i32>(), y.cast::<i32>(), most));
    let (case, [x, y]) = (on_rows(input, out), out.reductions()[0].update.loops());
    case.on_cpu(g.schedule().reorder([y, x]));
    case.on_cpu(g.schedule().reorder([y, x]).vectorize(x, 8));
    let mut s = g.schedule();
    let columns = s.rfactor([x]);
    case.on_cpu(s.vectorize(columns.partial.loops::<2>()[1], 8));
}

#[test]
fn a_sum_beside_a_minimum() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let both = g.combiner("both", (0i32, i32::MAX), |(sum, least), (a, b)| (sum + a, least.min(b))).commutative();
    let (out, [r]) = (g.func("out", |[y]| (y.cast::<i32>(), 200)), g.domain("r", 0, input.extents()[0]).coords());
    let value = input.at((r, out.coords()[0])).cast::<i32>();
    let update = out.at_mut(out.coords()).combine(both, (value, value));
    let (case, [r, y]) = (on_rows(input, out), update.loops());
    in_any_order(&g, &case, out.into(), update, out.into());
    case.on_cpu(g.schedule().atomic(update).parallel(r));
    let mut s = g.schedule();
    s.atomic(update).gpu_tile([r, y], [32, 2]);
    s.gpu_tile(out.loops(), [4]);
    case.on_gpu(&s);
}

#[test]
fn a_complex_product() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let times = g.combiner("times", (1i32, 0i32), |(a, b), (c, d)| (a * c - b * d, a * d + b * c)).commutative();
    let (out, [r]) = (g.func("out", |[_]| (3, 2)), g.domain("r", 0, input.extents()[0]).coords());
    // An odd norm keeps the product from wrapping to zero.
    let value = input.at((r, out.coords()[0])).cast::<i32>();
    let update = out.at_mut(out.coords()).combine(times, (value | 1, value & 14));
    in_any_order(&g, &on_rows(input, out), out.into(), update, out.into());
}

#[test]
fn a_saturating_sum() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let (out, [r]) = (g.func("out", |[_]| 1u8), g.domain("r", 0, input.extents()[0]).coords());
    let update = out.at_mut(out.coords()).saturating_add(input.at((r, out.coords()[0])) % 13);
    let (case, [r, y]) = (on_rows(input, out), update.loops());
    in_any_order(&g, &case, out.into(), update, out.into());
    case.on_cpu(g.schedule().atomic(update).vectorize(r, 4).parallel(r));
    let mut s = g.schedule();
    s.atomic(update).gpu_tile([r, y], [32, 2]);
    s.gpu_tile(out.loops(), [4]);
    case.on_gpu(&s);
}

#[test]
fn a_combiner_that_does_not_commute_keeps_its_parts_in_order() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let compose = g.combiner("compose", (1u32, 0u32), |(a, b), (c, d)| (a * c, b * c + d));
    let row = g.domain("row", 0, input.extents()[0]);
    let out = g.func("out", |[y]| row.reduce(compose, (31u32, input.at((row.coords()[0], y)).cast::<u32>())).1);
    let (case, [r, _], mut s) = (on_rows(input, out), out.reductions()[0].update.loops(), g.schedule());
    let (outer, inner) = s.split(r, 8);
    let (mut strided, pipeline) = (s.clone(), Pipeline::new("p", input, out));
    strided.rfactor([inner]);
    assert!(pipeline.jit(&strided, &Target::host()).is_err());
    assert!(pipeline.jit(g.schedule().vectorize(r, 8), &Target::host()).is_err());
    let parts = s.rfactor([outer]);
    case.on_cpu(s.compute_root(parts.stage).vectorize(parts.partial.loops::<3>()[2], 4));
}

#[test]
fn a_broken_promise_that_goes_unseen_is_still_safe() {
    let g = Graph::new();
    let (input, mode) = (g.input::<u8, 2>("input"), g.param::<u8>("mode"));
    let lie = g.combiner("lie", 0u8, |a, b| select(mode.eq(77), a - b * 3, a + b)).commutative();
    let row = g.domain("row", 0, input.extents()[0]);
    let table = g.func("table", |[i]| i.cast::<i32>() * 2);
    let out = g.func("out", |[y]| table.at(row.reduce(lie, input.at((row.coords()[0], y))).cast::<Idx>()));
    let mut s = g.schedule();
    s.compute_root(table).vectorize(out.reductions()[0].update.loops::<2>()[0], 8);
    let compiled = Pipeline::new("p", (input, mode), out).jit(&s, &Target::host()).unwrap();
    let (image, mut result) =
        (tintype::Buffer::from_fn([99, 9], |[x, y]| (x * y) as u8).unwrap(), tintype::Buffer::new([9]).unwrap());
    compiled.run(&tintype::Context::poisoned(), (&image, 77), &mut result).unwrap();
    assert!((0..9).all(|y| matches!(result.read().unwrap()[[y]], twice @ 0..=510 if twice % 2 == 0)));
}
