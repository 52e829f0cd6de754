//! Sums that leave loops, stay in registers, keep partial results or end in a partial vector.

use tintype::{AnyExpr, ElementType, Graph, Idx, select};

use crate::harness::{Case, Grid, Region, for_types, images, list, machines, rows, scalar};

#[test]
fn reductions_go_ahead_of_the_loops_that_they_do_not_use() {
    let g = Graph::new();
    let (input, count) = (g.input::<i32, 2>("input"), g.param::<i32>("count"));
    let (row, taps) = (g.domain("row", 0, count.cast::<Idx>()), g.domain("taps", 0, 3));
    let ([r], [t]) = (row.coords(), taps.coords());
    let source = g.func("source", |[x, y]| input.at((x, y)) / 3);
    let peak = g.func("peak", |[y]| row.maximum(source.at((r, y))));
    let total = g.func("total", |[y]| row.sum(source.at((r, y)) - peak.at(y)));
    let out = g.func("out", |[x, y]| {
        let mixed = taps.sum(source.at((x + t, y)) ^ total.at(y + 1) ^ peak.at(y + t));
        (total.at(y) + peak.at(y) + mixed, row.argmin(source.at((r, y))).0[0].cast::<i32>())
    });
    let mut case = Case::new(list![input, count], list![out]);
    for (count, width) in [(0, 5), (1, 1), (7, 0), (37, 21), (64, 40)] {
        let noise = Grid::noise(ElementType::I32, &Region::new([0, -2], [64, 8]), 1);
        case.call(list![noise, scalar(count)], Region::new([0, -2], [width, 5]));
    }
    let [x, y] = out.loops();
    case.on_every_cpu(g.schedule().vectorize(x, 16));
    case.on_cpu(g.schedule().vectorize(x, 4).parallel(x).vectorize(total.reductions()[0].update.any_loops()[0], 8));
    for site in [x, y] {
        case.check(g.schedule().vectorize(x, 8).compute_at(source, site), machines::quick_cpu());
    }
    case.check(g.schedule().reorder([y, x]).unroll(y, 2), machines::quick_cpu());
}

#[test]
fn a_reduction_stays_behind_the_condition_that_keeps_it_in_bounds() {
    let g = Graph::new();
    let (input, count) = (g.input::<i32, 1>("input"), g.param::<i32>("count"));
    let (all, some) = (g.domain("all", 0, 100_000), g.domain("some", 0, count.cast::<Idx>()));
    let everything = g.func("everything", |[y]| all.sum(input.at(all.coords()[0] + y)));
    let out = g.func("out", |[x, y]| some.sum(everything.at(y) + (x + some.coords()[0]).cast::<i32>()));
    let ([x, y], [never]) =
        (out.coords(), g.domain("never", 0, 4).where_(|[r]| r.gt(count.cast::<Idx>() + 9)).coords());
    out.at_mut((x, y)).add(everything.at(y) + never.cast::<i32>());
    let mut case = Case::new(list![input, count], list![out]);
    case.call(list![Grid::row([1i32]), scalar(0)], Region::new([0, 0], [9, 2]));
    case.on_cpu(g.schedule().vectorize(out.loops()[0], 4));
}

for_types!(partial_results_of_each_operator: u8 i32 i64);
fn partial_results_of_each_operator(element: ElementType) {
    let g = Graph::new();
    let input = g.any_input("input", element, 2);
    let pixels = g.any_domain("pixels", &input.origin(), &input.extents());
    let (value, mut s) = (input.at(&pixels.coords()), g.schedule());
    let stages = ["add", "mul", "min", "max", "and", "or"].map(|name| {
        let stage = g.any_func(name, 1, |x| vec![AnyExpr::from(x[0]).cast(element)]);
        let place = stage.at_mut(&[g.constant(1)]);
        let update = match name {
            "add" => place.add(value),
            "mul" => place.mul(value),
            "min" => place.min(value),
            "max" => place.max(value),
            "and" => place.and(value),
            _ => place.or(value),
        };
        s.vectorize(update.any_loops()[0], 16);
        if name == "add" {
            s.atomic(update).parallel(update.any_loops()[1]);
        }
        stage
    });
    let mut case = Case::new(list![input], stages.to_vec());
    for region in images() {
        case.call(list![Grid::noise(element, &region, 1)], Region::row(3));
    }
    case.on_every_cpu(&s);
}

#[test]
fn the_lanes_of_a_maximum_pass_over_nans() {
    let g = Graph::new();
    let (input, peak) = (g.input::<f32, 1>("input"), g.func("peak", |[_]| 0.5f32));
    let [r, x] = g.domain("r", (0, 0), (8, 2)).coords();
    let update = peak.at_mut(x).max(input.at(r + 8 * x));
    let mut case = Case::new(list![input], list![peak]);
    let values = (0..16).map(|at| if at % 8 < 4 { at as f32 } else { f32::NAN });
    case.call(list![Grid::row(values)], Region::row(2)).gives(0, [3.0f32, 11.0]);
    case.on_cpu(g.schedule().atomic(update).vectorize(update.loops::<2>()[0], 8));
}

#[test]
fn narrow_products_in_pairs() {
    let g = Graph::new();
    let (a, b, depth) = (g.input::<u8, 2>("a"), g.input::<i16, 2>("b"), g.param::<i32>("depth"));
    let steps = g.domain("k", -1, depth.cast::<Idx>());
    let ([k], total) = (steps.coords(), g.func("total", |[x, _]| x.cast::<i32>()));
    let [x, y] = total.coords();
    let update = total.at_mut((x, y)).add(a.at((k, y)).cast::<i32>() * b.at((x, k)).cast::<i32>());
    let dot = g.func("dot", |[x, y]| steps.sum(b.at((k, x)).cast::<i32>() * b.at((k, y)).cast::<i32>()));
    let words = g.func("words", |[x, y]| steps.sum(b.at((k, y)).cast::<i32>() * a.at((x, k)).cast::<i32>()));
    let signed = g.func("signed", |at| a.at(at).cast::<i8>());
    let bytes = g.func("bytes", |[x, y]| steps.sum(signed.at((k, y)).cast::<i32>() * b.at((x, k)).cast::<i32>()));
    let squares = g.func("squares", |[x, y]| steps.sum(a.at((x + k, y)).cast::<u32>() * a.at((x, k)).cast::<u32>()));
    let mut case = Case::new(list![a, b, depth], list![total, dot, words, bytes, squares]);
    for (depth, width) in [(-3, 16), (1, 17), (2, 3), (37, 35)] {
        let [a, b] = [ElementType::U8, ElementType::I16].map(|ty| Grid::noise(ty, &Region::new([-1, -1], [80, 40]), 1));
        case.call(list![a, b, scalar(depth)], Region::new([0, 0], [width, 5]));
    }
    let ([k, x, y], mut s) = (update.loops(), g.schedule());
    s.vectorize(dot.reductions()[0].update.any_loops()[0], 16).vectorize(squares.loops()[0], 8);
    s.vectorize(words.loops()[0], 4).compute_root(signed).vectorize(bytes.loops()[0], 32);
    let tile = s.tile([x, y], [16, 2]);
    let [x, y] = tile.inner;
    case.on_cpu(s.reorder([x, y, k]).vectorize(x, 16).unroll(y, 2));
    case.check(s.unroll(k, 2), machines::quick_cpu());
}

#[test]
fn tiles_of_sums_at_every_edge() {
    let g = Graph::new();
    let (input, radius) = (g.input::<f32, 2>("input"), g.param::<i32>("radius"));
    let (source, side) = (input.repeat_edge(), radius.cast::<Idx>());
    let window = g.domain("window", (-side, -1), (2 * side + 1, 3));
    let total = g.func("total", |[x, y]| (source.at((x, y)), 0i32));
    let ([x, y], [i, j]) = (total.coords(), window.coords());
    let (sum, count) = total.at((x, y));
    let tap = source.at((x + i, y + j));
    let update = total.at_mut((x, y)).set((sum * 0.5 + tap, select(tap.lt(sum), count + 1, count)));
    let [bright] = g.domain("bright", 0, 4).where_(|[r]| (r + x).lt(y + 9) & source.at((x, r)).gt(0.0)).coords();
    let guarded = total.at_mut((x, y)).add((source.at((x, bright)), 1));
    let mut case = Case::new(list![input, radius], list![total]);
    case.call_each(images(), |region| {
        list![Grid::noise(ElementType::F32, &Region::new([0, 0], [40, 9]), 1), scalar(region.count() as i32 % 3)]
    });
    let ([i, j, x, y], mut s) = (update.loops(), g.schedule());
    case.on_cpu(g.schedule().vectorize(x, 8).vectorize(guarded.loops::<3>()[1], 8));
    let [x, y] = s.tile([x, y], [16, 3]).inner;
    case.on_every_cpu(s.reorder([x, y, i, j]).vectorize(x, 8).unroll(x, 2).unroll(y, 3));
}

for_types!(tails_of_sums_and_updates: u8 f32 i64);
fn tails_of_sums_and_updates(element: ElementType) {
    let g = Graph::new();
    let input = g.any_input("input", element, 1);
    let taps = g.any_domain("r", &[g.constant(0)], &[g.constant(3)]);
    let out = g.any_func("out", 1, |at| vec![taps.sum(input.at(&[at[0] + taps.coords()[0]]))]);
    let update = out.at_mut(&out.coords()).mul(input.at(&out.coords()));
    let mut case = Case::new(list![input], vec![out]);
    let widths = rows().into_iter().chain([8, 9, 63].map(Region::row));
    case.call_each(widths, |row| list![Grid::noise(element, &Region::new([row.origin[0]], [row.count() + 2]), 1)]);
    case.on_every_cpu(g.schedule().vectorize(out.loops()[0], 64).vectorize(update.any_loops()[0], 32));
}

for_types!(sums_over_windows: u8 i32 f32);
fn sums_over_windows(element: ElementType) {
    let g = Graph::new();
    let (input, side) = (g.input::<u8, 2>("input"), g.param::<i32>("side"));
    let (source, taps) = (input.repeat_edge(), g.any_domain("taps", &[g.constant(-3)], &[side.cast::<Idx>()]));
    let k = taps.coords()[0];
    let down = g.any_func("down", 2, |at| vec![taps.sum(AnyExpr::from(source.at((at[0], at[1] + k))).cast(element))]);
    let out = g.any_func("out", 2, |at| vec![taps.sum(down.at(&[at[0] + k, at[1]]))]);
    let ([x, y], weight) = (<[_; 2]>::try_from(out.coords()).unwrap(), AnyExpr::from(side).cast(element));
    let update = out.at_mut(&[x, y]).add(down.at(&[x + k, y]) * weight - down.at(&[x + k + 2, y + 1]));
    let mut case = Case::new(list![input, side], vec![out]);
    for (side, width) in [(-2, 40), (3, 70), (8, 5), (9, 16), (21, 101)] {
        let noise = Grid::noise(ElementType::U8, &Region::new([0, 0], [90, 7]), 1);
        case.call(list![noise, scalar(side)], Region::new([-1, -2], [width, 6]));
    }
    let (mut s, [u, v]) = (g.schedule(), <[_; 2]>::try_from(down.loops()).unwrap());
    case.check(s.compute_root(down), machines::quick_cpu());
    s.reorder([v, u]).vectorize(u, 8).vectorize(out.loops()[0], 4).vectorize(update.any_loops()[1], 16);
    case.on_every_cpu(&s);
}
