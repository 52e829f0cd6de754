//! Reads that are not one element after another: strided, reversed, repeated and data-dependent.

use tintype::{AnyFunc, ElementType, Expr, Graph, Idx, select};

use crate::harness::{Case, Grid, Region, for_types, images, list, machines, rows, scalar};

/// Tries a stage's first loop in scalars, in vectors and on the GPU.
fn check_along_x<'g>(g: &'g Graph, case: &Case<'g>, stage: impl Into<AnyFunc<'g>>, lanes: u32) {
    let x = stage.into().loops()[0];
    case.check(&g.schedule(), machines::quick_cpu());
    case.on_cpu(g.schedule().vectorize(x, lanes));
    case.check(g.schedule().vectorize(x, 3), machines::quick_cpu());
    let mut gpu = g.schedule();
    gpu.gpu_tile([x], [16]);
    case.check_kernels(&gpu, machines::quick_gpu());
}

for_types!(strides: u8 i16 f32 u64);
fn strides(element: ElementType) {
    let g = Graph::new();
    let input = g.any_input("input", element, 1);
    let out = g.any_func("out", 1, |point| {
        let x = point[0];
        let places = [x * 2, x * 2 + 1, x * 3 - 1, x * 4, 5 - x, 1 - x * 2, x / 2, (x + 1) / 3, x % 5, g.constant(3)];
        places.map(|place| input.at(&[place])).into()
    });
    let mut case = Case::new(list![input], vec![out]);
    case.call_each(rows(), |_| list![Grid::noise(element, &Region::new([-280], [533]), 1)]);
    check_along_x(&g, &case, out, 16);
}

for_types!(gathers: u8 i16 f32 f64);
fn gathers(element: ElementType) {
    let g = Graph::new();
    let (table, picks) = (g.any_input("table", element, 1), g.input::<u8, 1>("picks"));
    let out = g.any_func("out", 1, |point| {
        let (x, pick) = (point[0], picks.at(point[0]));
        let places = [
            pick.cast::<Idx>(),
            (pick & 3).cast(),
            pick.cast::<i8>().cast(),
            (pick.cast::<f32>() * 0.7 - 20.0).clamp(-10.0, 100.0).cast(),
            x + (pick % 8).cast::<Idx>(),
            x.clamp(-3, 40),
        ];
        places.map(|place| table.at(&[place])).into()
    });
    let mut case = Case::new(list![table, picks], vec![out]);
    let entries = Region::new([-128], [384]);
    case.call_each(rows(), |row| list![Grid::noise(element, &entries, 1), Grid::noise(ElementType::U8, row, 2)]);
    check_along_x(&g, &case, out, 16);
}

#[test]
fn neighbours_are_gathered_at_an_index_that_is_in_a_register() {
    let g = Graph::new();
    let (table, picks, count) = (g.input::<f32, 1>("table"), g.input::<u8, 1>("picks"), g.param::<i32>("count"));
    let taps = g.domain("taps", 0, count.cast::<Idx>());
    let out = g.func("out", |[x]| {
        let place = taps.sum(picks.repeat_edge().at(x + taps.coords()[0])).cast::<Idx>();
        table.at(place) + table.at(place + 1) * 2.0
    });
    let mut case = Case::new(list![table, picks, count], list![out]);
    let (entries, bytes) = (Region::row(257), Region::row(40));
    case.call_each(rows(), |_| {
        list![Grid::noise(ElementType::F32, &entries, 1), Grid::noise(ElementType::U8, &bytes, 2), scalar(2i32)]
    });
    check_along_x(&g, &case, out, 8);
}

#[test]
fn transposed_and_diagonal_reads() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let source = input.repeat_edge();
    let out = g.func("out", |[x, y]| source.at((y, x)) - source.at((x, x)) + source.at((x + y, 3)));
    let mut case = Case::new(list![input], list![out]);
    case.call_each(images(), |_| list![Grid::noise(ElementType::I32, &Region::new([-11, -8], [30, 21]), 1)]);
    check_along_x(&g, &case, out, 8);
}

#[test]
fn upsampling_interleaves_two_stages() {
    let g = Graph::new();
    let input = g.input::<u8, 1>("input");
    let between = g.func("between", |[x]| input.at(x) / 2 + input.at(x + 1) / 2);
    let out = g.func("out", |[x]| select((x % 2).eq(0), input.at(x / 2), between.at(x / 2)));
    let mut case = Case::new(list![input], list![out]);
    case.call_each(rows(), |_| list![Grid::noise(ElementType::U8, &Region::new([-35], [68]), 1)]);
    check_along_x(&g, &case, out, 32);

    let [x] = out.loops();
    case.on_every_cpu(g.schedule().unroll(x, 2).vectorize(x, 16).compute_root(between));
}

#[test]
fn coordinates_as_values() {
    let g = Graph::new();
    let out = g.func("out", |[x, y]| {
        let large: Expr<'_, Idx> = x * 100_003 + y;
        let checker = ((x / 3 + y) % 2).eq(0);
        (large.cast::<i64>(), large.cast::<u8>(), large.cast::<f32>(), (large / (y + 1)).cast::<i32>(), checker)
    });
    let mut case = Case::new(list![], list![out]);
    case.call_each(images(), |_| list![]);
    check_along_x(&g, &case, out, 16);
}

#[test]
fn channels_of_a_colour_image() {
    let g = Graph::new();
    let input = g.input::<u8, 3>("input");
    let out = g.func("out", |[x, y, c]| input.at((x, y, 2 - c)) / 2 + input.at((x, y, 1)) / 4);
    let mut case = Case::new(list![input], list![out]);
    let regions = [[0, 2, 3], [1, 1, 3], [15, 2, 3], [37, 3, 3]].map(|extents| Region::new([-4, 2, 0], extents));
    case.call_each(regions, |region| list![Grid::noise(ElementType::U8, region, 1)]);

    let [x, y, c] = out.loops();
    case.on_cpu(g.schedule().bound(c, 0, 3).reorder([c, x, y]).unroll(c, 3).vectorize(x, 16));
    case.on_cpu(g.schedule().bound(c, 0, 3).reorder([c, x, y]).vectorize(c, 3));
    let mut gpu = g.schedule();
    gpu.gpu_tile([x, y, c], [8, 2, 2]);
    case.on_gpu(&gpu);
}
