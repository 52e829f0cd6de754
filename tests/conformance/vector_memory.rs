//! Vectors that are looked up in small tables, gathered, masked or streamed.

use tintype::{AnyDomain, ElementType, Graph, Idx, select};

use crate::harness::{Case, Grid, Region, for_types, list, machines, rows, scalar};

for_types!(tables_of_every_size: u8 i16 f32 u64);
fn tables_of_every_size(element: ElementType) {
    // On each side of one vector, of two, and of the most that is not gathered.
    look_up(element, 64, &[3, 16, 17, 33, 64, 100, 256, 257, 1024, 2049]);
}

for_types!(tables_for_as_many_lanes_as_bytes: u16 f32 u64);
fn tables_for_as_many_lanes_as_bytes(element: ElementType) {
    look_up(element, 64 * element.bytes() as u32, &[100, 128, 200, 256, 600]);
}

for_types!(tables_for_narrow_vectors: u8 i16 f32 u64);
fn tables_for_narrow_vectors(element: ElementType) {
    look_up(element, 16, &[2, 3, 5, 9, 17]);
}

fn look_up(element: ElementType, vector_bytes: u32, sizes: &[i32]) {
    let g = Graph::new();
    let (entries, keys) = (g.any_input("entries", element, 1), g.input::<u16, 1>("keys"));
    let (mut s, mut values) = (g.schedule(), Vec::new());
    for &size in sizes {
        let table = g.any_func(&format!("table{size}"), 1, |x| vec![entries.at(x)]);
        s.compute_root(table);
        values.push((table, size));
    }
    let out = g.any_func("out", 1, |x| {
        let key = keys.at(x[0]).cast::<Idx>();
        let mut all: Vec<_> = values.iter().map(|&(table, size)| table.at(&[key % size - 1])).collect();
        all.push(entries.at(&[key % 2000]));
        all
    });
    let mut case = Case::new(list![entries, keys], vec![out]);
    let entries = || Grid::noise(element, &Region::new([-1], [2049]), 1);
    case.call_each(rows(), |row| list![entries(), Grid::noise(ElementType::U16, row, 2)]);
    case.on_every_cpu(s.vectorize(out.loops()[0], vector_bytes / element.bytes() as u32));
}

for_types!(tables_that_the_caller_passes: u8 i16 f32);
fn tables_that_the_caller_passes(element: ElementType) {
    for size in [8, 20, 32, 256] {
        let g = Graph::new();
        let (entries, keys) = (g.any_input("entries", element, 1), g.input::<u8, 1>("keys"));
        let out = g.any_func("out", 1, |x| vec![entries.at(&[keys.at(x[0]).cast::<Idx>() % size - 3])]);
        let mut case = Case::new(list![entries, keys], vec![out]);
        for margin in [0, 2] {
            let entries = || Grid::noise(element, &Region::new([-3], [size as usize]).grown(margin), 1);
            case.call_each([Region::row(150)], |row| list![entries(), Grid::noise(ElementType::U8, row, 2)]);
        }
        case.check(g.schedule().vectorize(out.loops()[0], 64), machines::quick_cpu());
    }
}

for_types!(a_wide_comparison_chooses_narrow_lanes_in_order: i16 i32 f32 i64);
fn a_wide_comparison_chooses_narrow_lanes_in_order(element: ElementType) {
    let g = Graph::new();
    let (a, b) = (g.any_input("a", element, 1), g.any_input("b", element, 1));
    let out = g.func("out", |[x]| select(a.at(&[x]).lt(b.at(&[x])).typed::<bool>(), 255u8, x.cast::<u8>()));
    let mut case = Case::new(list![a, b], list![out]);
    case.call_each([Region::row(150)], |row| list![Grid::noise(element, row, 1), Grid::noise(element, row, 2)]);
    for lanes in [32, 64] {
        case.on_every_cpu(g.schedule().vectorize(out.loops()[0], lanes));
    }
}

for_types!(taps_from_lanes_that_lie_close_or_far: u8 i16 f32 f64);
fn taps_from_lanes_that_lie_close_or_far(element: ElementType) {
    let g = Graph::new();
    let (input, step, count) = (g.any_input("input", element, 1), g.param::<f32>("step"), g.param::<i32>("count"));
    let stored = g.any_func("stored", 1, |x| vec![input.repeat_edge().at(x)]);
    let taps = g.domain("taps", 0, count.cast::<Idx>());
    let out = g.any_func("out", 1, |x| {
        let first = (x[0].cast::<f32>() * step).floor().cast::<Idx>() + 2 * taps.coords()[0];
        let limited = (x[0].cast::<f32>() * step).cast::<Idx>().clamp(-9000, 9000) + taps.coords()[0];
        let [left, right] = [0, 1].map(|side| stored.at(&[first + side]) + stored.at(&[limited - side]));
        vec![AnyDomain::from(taps).maximum(left - right)]
    });
    let mut case = Case::new(list![input, step, count], vec![out]);
    for (step, count) in [(0.1f32, 3), (0.9, 1), (1.9, 2), (2.1, 2), (5.0, 2), (-0.5, 2), (0.5, 0)] {
        case.call(list![Grid::noise(element, &Region::row(700), 1), scalar(step), scalar(count)], Region::row(140));
    }
    case.on_every_cpu(g.schedule().compute_root(stored).vectorize(out.loops()[0], 32));
}

for_types!(windows_that_move: u8 f32);
fn windows_that_move(element: ElementType) {
    let g = Graph::new();
    let (input, keys) = (g.any_input("input", element, 1), g.input::<u8, 1>("keys"));
    let stored = g.any_func("stored", 1, |x| vec![input.at(x)]);
    let digits = g.table("digits", [5], &[3u16, 1, 4, 1, 5]);
    let out = g.any_func("out", 1, |x| {
        let (x, key) = (x[0], keys.at(x[0]).cast::<Idx>());
        let mut all = [x / 2, (x + 1) / 3, x + key % 7 - 3, x / 8 - key % 2].map(|at| stored.at(&[at])).to_vec();
        all.push(digits.at(key % 5).into());
        all
    });
    let mut case = Case::new(list![input, keys], vec![out]);
    let input = || Grid::noise(element, &Region::new([-80], [160]), 1);
    case.call_each(rows(), |row| list![input(), Grid::noise(ElementType::U8, row, 2)]);
    case.on_every_cpu(g.schedule().compute_root(stored).vectorize(out.loops()[0], 32));
}

for_types!(partial_vectors_keep_to_their_buffers: u8 i16 f32 f64);
fn partial_vectors_keep_to_their_buffers(element: ElementType) {
    let g = Graph::new();
    let (input, bytes) = (g.any_input("input", element, 1), g.input::<u8, 1>("bytes"));
    let out = g.any_func("out", 1, |x| vec![input.at(x)]);
    let (x, [r]) = (out.coords()[0], g.domain("r", 0, 3).coords());
    let byte = tintype::AnyExpr::from(bytes.at(x + r)).cast(element);
    let update = out.at_mut(&[x]).add(byte / input.at(&[x]));
    let mut case = Case::new(list![input, bytes], vec![out]);
    case.call_each(rows(), |row| {
        list![
            Grid::noise(element, row, 1),
            Grid::noise(ElementType::U8, &Region::new([row.origin[0]], [row.count() + 2]), 2)
        ]
    });
    for lanes in [16, 64] {
        case.on_cpu(g.schedule().vectorize(out.loops()[0], lanes).vectorize(update.any_loops()[1], lanes));
    }
}

#[test]
fn streamed_stores_reach_other_threads() {
    let g = Graph::new();
    let input = g.input::<u16, 2>("input");
    let doubled = g.func("doubled", |[x, y]| input.at((x, y)) * 2);
    let out = g.func("out", |[x, y]| doubled.at((x, y + 1)) - doubled.at((x + 1, y - 1)));
    let mut case = Case::new(list![input], list![out]);
    let regions = [[1, 1], [128, 7], [131, 9]].map(|extents| Region::new([0, 0], extents));
    case.call_each(regions, |region| list![Grid::noise(ElementType::U16, &region.grown(1), 1)]);
    let mut s = g.schedule();
    for stage in [doubled, out] {
        let [x, y] = stage.loops();
        s.compute_root(stage).stream_stores(stage).vectorize(x, 32).parallel(y);
    }
    case.on_every_cpu(&s);
}
