//! The five boundary conditions, near the edges of an input and far beyond them.

use tintype::{Artifact, ElementType, Func, Graph, Input, Pipeline};

use crate::harness::{Case, Grid, Region, list, machines};

/// `extended` is the row `1 2 3 4` from five before its start to five after its end.
fn check(extend: impl for<'g> Fn(Input<'g, u16, 2>) -> Func<'g, u16, 2>, extended: [u16; 14]) {
    let g = Graph::new();
    let input = g.input::<u16, 2>("input");
    let source = extend(input);
    let copy = g.func("copy", |[x, y]| source.at((x, y)));
    let taps = g.func("taps", |[x, y]| source.at((x - 2, y + 1)) + source.at((x + 3, y - 1)) * 3);
    let mut case = Case::new(list![input], list![copy, taps]);

    let row = Grid::from_raw(ElementType::U16, &Region::new([0, 0], [4, 1]), |index| index as u64 + 1);
    case.call(list![row], Region::new([-5, 0], [14, 1])).gives(0, extended);
    for (origin, extents) in [([0, 0], [1, 1]), ([-3, 4], [2, 3]), ([5, -2], [16, 2]), ([-9, 1], [75, 6])] {
        let own = Region::new(origin, extents);
        let others = [Region::new([-200, 40], [37, 2]), Region::new([300, -50], [5, 3]), Region::new([0, 0], [0, 0])];
        let regions = [own.clone(), own.grown(5), Region::new([-45, 0], [150, 2])].into_iter().chain(others);
        case.call_each(regions, |_| list![Grid::noise(ElementType::U16, &own, 1)]);
    }

    let (mut narrow, mut wide, mut gpu) = (g.schedule(), g.schedule(), g.schedule());
    for stage in [copy, taps] {
        let [x, y] = stage.loops();
        narrow.vectorize(x, 5);
        wide.vectorize(x, 16).parallel(y);
        gpu.gpu_tile([x, y], [16, 4]);
    }
    case.check(&g.schedule(), machines::quick_cpu());
    case.check(&narrow, machines::quick_cpu());
    case.on_cpu(&wide);
    case.on_gpu(&gpu);
}

#[test]
fn repeat_edge() {
    check(|input| input.repeat_edge(), [1, 1, 1, 1, 1, 1, 2, 3, 4, 4, 4, 4, 4, 4]);
}

#[test]
fn repeat_image() {
    check(|input| input.repeat_image(), [4, 1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3, 4, 1]);
}

#[test]
fn mirror_image() {
    check(|input| input.mirror_image(), [4, 4, 3, 2, 1, 1, 2, 3, 4, 4, 3, 2, 1, 1]);
}

#[test]
fn mirror_interior() {
    check(|input| input.mirror_interior(), [2, 3, 4, 3, 2, 1, 2, 3, 4, 3, 2, 1, 2, 3]);
}

#[test]
fn constant_exterior() {
    check(|input| input.constant_exterior(9), [9, 9, 9, 9, 9, 1, 2, 3, 4, 9, 9, 9, 9, 9]);
}

#[test]
fn only_the_interior_unrolls_a_long_reduction() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let (source, r) = (input.repeat_edge(), g.domain("r", [-3, -3], [7, 7]));
    let [i, j] = r.coords();
    let best = g.func("best", |[x, y]| {
        let ([u, v], value) = r.argmax(source.at((x + i, y + j)));
        (value, (u + 7 * v).cast::<i32>())
    });
    let ([u, v, ..], mut s) = (best.reductions()[0].update.loops::<4>(), g.schedule());
    s.vectorize(best.loops()[0], 16);
    let size = |s: &_| {
        Pipeline::new("p", input, best).emit(s, &"x86-64-linux-avx2".parse().unwrap(), Artifact::Stmt).unwrap().len()
    };
    let by_rows = size(s.unroll(u, 7));
    // One of ten copies of the body grows sevenfold. The others are edges and tails.
    let whole = size(s.unroll(v, 7));
    assert!((2 * by_rows..4 * by_rows).contains(&whole), "{by_rows} and {whole}");

    let (mut case, own) = (Case::new(list![input], list![best]), Region::new([-9, 1], [50, 8]));
    case.call_each([own.clone(), Region::new([-12, 0], [5, 2])], |_| list![Grid::noise(ElementType::U8, &own, 1)]);
    case.check(&s, machines::quick_cpu());
}
