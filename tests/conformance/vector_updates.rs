//! Updates and inline reductions inside vectorized loops.

mod scans;
mod sums;

use tintype::{ElementType, Graph, Idx, Pipeline, Target, select};

use crate::harness::{Case, Grid, Region, for_types, images, list, machines, rows};

#[test]
fn inline_reductions_keep_one_accumulator_for_each_lane() {
    let g = Graph::new();
    let input = g.input::<f32, 2>("input");
    let (source, window) = (input.repeat_edge(), g.domain("r", (-1, -1), (3, 3)));
    let out = g.func("out", |[x, y]| {
        let at = |[i, j]: [_; 2]| source.at((x + i, y + j));
        let positive = window.where_(|point| at(point).gt(0.0));
        let bright = window.where_(|[i, _]| source.at((x + i, y)).gt(0.0));
        let corner = window.where_(|[i, j]| (x + i).lt(j + 9));
        let ([i, _], least) = window.argmin(at(window.coords()));
        let [a, b, c, d] = [window, positive, bright, corner].map(|domain| domain.sum(at(domain.coords())));
        (a, b, c - d, i.cast::<i8>(), least)
    });
    let mut case = Case::new(list![input], list![out]);
    case.call_each(images(), |_| list![Grid::noise(ElementType::F32, &Region::new([-11, -8], [60, 21]), 1)]);
    let [x, _] = out.loops();
    case.on_cpu(g.schedule().vectorize(x, 16));
    case.check(g.schedule().vectorize(x, 7), machines::quick_cpu());
}

for_types!(lanes_that_share_an_element: bool u8 i16 u32 i64);
fn lanes_that_share_an_element(element: ElementType) {
    let g = Graph::new();
    let (input, keys) = (g.any_input("input", element, 1), g.input::<u8, 1>("keys"));
    let [r] = g.domain("r", 0, keys.extents()[0]).coords();
    let (mut s, mut stages) = (g.schedule(), Vec::new());
    let places = [g.constant(2), (keys.at(r) % 4).cast::<Idx>(), r / 64, r % 3];
    for (number, place) in places.into_iter().enumerate() {
        let stage = g.any_func(&format!("total{number}"), 1, |x| vec![input.at(x)]);
        let (place, value) = (stage.at_mut(&[place]), input.at(&[r]));
        let update = if element == ElementType::Bool { place.xor(value) } else { place.add(value) };
        s.vectorize(update.any_loops()[0], 32);
        stages.push(stage);
    }
    let mut case = Case::new(list![input, keys], stages);
    for count in [0, 1, 32, 201] {
        let keys = Grid::noise(ElementType::U8, &Region::row(count), 2);
        case.call(list![Grid::noise(element, &Region::row(201), 1), keys], Region::row(4));
    }
    case.on_every_cpu(&s);
}

#[test]
fn a_tuple_is_read_before_it_changes() {
    let g = Graph::new();
    let input = g.input::<i16, 1>("input");
    let pair = g.func("pair", |[x]| (input.at(x), input.at(x) / 3, input.at(x).gt(0)));
    let ([x], [r]) = (pair.coords(), g.domain("r", 0, 3).coords());
    let (a, b, flag) = pair.at(x);
    let update = pair.at_mut(x).set((select(flag, b, a + r.cast::<i16>()), a - b, a.lt(b)));
    let mut case = Case::new(list![input], list![pair]);
    case.call_each(rows(), |row| list![Grid::noise(ElementType::I16, row, 1)]);
    let [r, x] = update.loops();
    case.on_every_cpu(g.schedule().vectorize(x, 32));
    case.on_cpu(g.schedule().reorder([x, r]).vectorize(x, 8));
}

#[test]
fn strided_and_guarded_updates() {
    let g = Graph::new();
    let input = g.input::<i32, 1>("input");
    let out = g.func("out", |[x]| input.at(x));
    let all = g.domain("r", 0, 40);
    let ([r], [odd]) = (all.coords(), all.where_(|[r]| (input.at(r) % 16).ne(0)).coords());
    let updates = [
        out.at_mut(r * 2).add(input.at(r)),
        out.at_mut(100 - r).set(out.at(100 - r) * 3),
        out.at_mut(odd + 7).max(input.at(odd + 1)),
    ];
    let (mut case, row) = (Case::new(list![input], list![out]), Region::row(101));
    case.call(list![Grid::noise(ElementType::I32, &row, 1)], row);
    let mut s = g.schedule();
    updates.iter().for_each(|update| _ = s.vectorize(update.any_loops()[0], 8));
    case.on_every_cpu(&s);
}

#[test]
fn scalar_code_in_the_steady_state_is_reported() {
    let g = Graph::new();
    let input = g.input::<u8, 1>("input");
    let all = g.domain("r", 0, input.extents()[0]);
    let ([r], [bright]) = (all.coords(), all.where_(|[r]| input.at(r).gt(9)).coords());
    let counts = g.func("counts", |[_]| g.constant(0u32));
    let updates = [
        counts.at_mut(0).add(input.at(r).cast::<u32>()),
        counts.at_mut(input.at(r).cast::<Idx>()).add(1),
        counts.at_mut(bright).add(1),
    ];
    let pipeline = Pipeline::new("counts", input, counts);
    let [sum, histogram, guarded] = updates.map(|update| {
        let compiled = pipeline.jit(g.schedule().vectorize(update.any_loops()[0], 8), &Target::host()).unwrap();
        compiled.warnings().iter().map(|warning| warning.cause().to_owned()).collect::<Vec<_>>()
    });
    assert_eq!(sum, [""; 0]);
    for (causes, reason) in [(histogram, "lanes may update the same element"), (guarded, "a condition differs")] {
        let expected = format!("falls back to scalar code: {reason}");
        assert!(matches!(&causes[..], [cause] if cause.contains(&expected)), "{causes:?}");
    }
}

for_types!(accumulators_of_every_width: u8 i16 f16 f64);
fn accumulators_of_every_width(element: ElementType) {
    let g = Graph::new();
    let input = g.any_input("input", element, 1);
    let window = g.any_domain("r", &[g.constant(0)], &[g.constant(5)]);
    let out = g.any_func("out", 1, |at| vec![window.maximum(input.at(&[at[0] + window.coords()[0]]))]);
    let mut case = Case::new(list![input], vec![out]);
    case.call_each(rows(), |row| list![Grid::noise(element, &row.grown(4), 1)]);
    let x = out.loops()[0];
    case.on_every_cpu(g.schedule().vectorize(x, 64));
    if element == ElementType::I16 {
        let mut gpu = g.schedule();
        let (pair, lanes) = gpu.split(x, 2);
        gpu.vectorize(lanes, 2).gpu_tile([pair], [16]);
        case.on_gpu(&gpu);
    }
}
