//! Vector loads and stores in kernels, on buffers that allow them and on those that do not.

use tintype::{Artifact, ElementType, Graph, Pipeline, Schedule};

use crate::harness::trial::{Given, Shape, Trial};
use crate::harness::{Case, Grid, Layout, Region, for_types, list, machines};

/// The first two are aligned, if they are dense. The padding of 5 aligns the rows of the third.
fn regions() -> [Region; 5] {
    [([0, 0], [64, 5]), ([-8, 3], [44, 9]), ([0, 0], [35, 6]), ([1, 0], [41, 3]), ([0, 0], [3, 1])]
        .map(|(origin, extents)| Region::new(origin, extents))
}

/// Each of `wide` is the start of a vector's access, and `lanes` says how wide.
#[track_caller]
fn check<'g>(case: &Case<'g>, s: &Schedule<'g>, wide: &[&str], lanes: usize) {
    let code = case.kernel_code(s);
    for buffer in wide {
        let is_wide = |rest: &str| rest.split(']').next().unwrap().ends_with(&format!("; {lanes}"));
        let mut accesses = code.match_indices(buffer).map(|(at, _)| &code[at..]);
        assert!(accesses.any(is_wide), "no vector of {buffer} in\n{code}");
    }
    assert!(!code.contains("warning"), "{code}");
    case.check_kernels(s, machines::quick_gpu());
}

for_types!(a_stencil_of: u8 i16 f16 i32 f32 u64 f64);
fn a_stencil_of(element: ElementType) {
    let g = Graph::new();
    let input = g.any_input("input", element, 2);
    let src = input.repeat_edge();
    let out = g.any_func("out", 2, |p| {
        let tap = |dx, dy| src.at(&[p[0] + dx, p[1] + dy]);
        vec![tap(-1, 0).max(tap(0, 0)).min(tap(1, 0)).max(tap(0, 1))]
    });
    let mut case = Case::new(list![input], vec![out]);
    case.call_each(regions(), |region| list![Grid::noise(element, region, 1)]);
    let ([x, y], mut s) = ([0, 1].map(|d| out.loops()[d]), g.schedule());
    s.vectorize(x, 4).gpu_tile([x, y], [4, 2]);
    check(&case, &s, &["input", "out"], (16 / element.bytes()).min(4));
}

#[test]
fn a_view_that_starts_between_vectors() {
    let g = Graph::new();
    let input = g.input::<i32, 1>("input");
    let out = g.func("out", |[x]| input.at(x) * 3);
    let mut s = g.schedule();
    s.vectorize(out.loops()[0], 4).gpu_tile(out.loops(), [4]);
    let whole = tintype::Buffer::from_fn([64], |[x]| x).unwrap();
    for machine in machines::quick_gpu() {
        let compiled = Pipeline::new("p", input, out).jit(&s, &machine.target).unwrap();
        let context = tintype::Context::new();
        for (from, to) in [(0, 0), (1, 0), (0, 3), (2, 2), (4, 8)] {
            let mut all = tintype::Buffer::<i32, 1>::new([64]).unwrap();
            let source = whole.crop([from], [40]).unwrap().with_origin([0]).unwrap();
            let mut target = all.crop_mut([to], [40]).unwrap().with_origin([0]).unwrap();
            compiled.run(&context, &source, &mut target).unwrap();
            drop(target);
            let expected = (0..64).map(|x| if (to..to + 40).contains(&x) { 3 * (x - to + from) } else { 0 });
            assert_eq!(all.into_vec().unwrap(), expected.collect::<Vec<_>>(), "{machine}");
        }
    }
}

#[test]
fn shared_memory_and_a_tile_of_sums_in_registers() {
    let g = Graph::new();
    let (a, b) = (g.input::<i32, 2>("left"), g.input::<i32, 2>("right"));
    let [k] = g.domain("k", 0, 6).coords();
    let sum = g.func("sum", |[_, _]| 0i32);
    let [x, y] = sum.coords();
    let update = sum.at_mut((x, y)).add(a.at((k, y)) * b.at((x, k)));
    let out = g.func("out", |[x, y]| sum.at((x, y)));
    let mut case = Case::new(list![a, b], list![out]);
    case.call_each(regions(), |Region { origin, extents }| {
        let [left, right] =
            [Region::new([0, origin[1]], [6, extents[1]]), Region::new([origin[0], 0], [extents[0], 6])];
        list![Grid::noise(ElementType::I32, &left, 1), Grid::noise(ElementType::I32, &right, 2)]
    });

    let mut s = g.schedule();
    let own = s.tile(out.loops(), [4, 2]);
    let tile = s.vectorize(own.inner[0], 4).unroll(own.inner[1], 2).gpu_tile(own.outer, [4, 2]);
    let [k, x, y] = update.loops();
    s.compute_at(sum, tile.threads[0]).unroll(sum.loops()[0], 4).unroll(sum.loops()[1], 2);
    s.reorder([x, y, k]).vectorize(x, 4).unroll(y, 2);
    check(&case, &s, &["right", "out"], 4);

    let staged = s.in_all(b);
    s.compute_at(staged, tile.blocks[0]).vectorize(staged.loops()[0], 4).gpu_threads(staged.loops());
    check(&case, &s, &["right.in", "out"], 4);
}

#[test]
fn an_update_in_place_through_scratch_memory() {
    let g = Graph::new();
    let input = g.input::<u16, 2>("input");
    let f = g.func("doubled", |[x, y]| input.at((x, y)));
    let [x, y] = f.coords();
    let update = f.at_mut((x, y)).add(input.at((x, y)));
    let out = g.func("out", |[x, y]| f.at((x, y)) + f.at((x + 1, y)));
    let mut case = Case::new(list![input], list![out]);
    case.call_each(regions(), |region| list![Grid::noise(ElementType::U16, &region.grown(4), 1)]);
    let mut s = g.schedule();
    for loops in [f.loops(), update.loops(), out.loops()] {
        s.compute_root(f).vectorize(loops[0], 8).gpu_tile(loops, [2, 2]);
    }
    check(&case, &s, &["input", "doubled", "out"], 4);
}

#[test]
fn a_patch_that_resamples_reads_each_element_once_at_an_even_origin() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let src = input.repeat_edge();
    let out = g.func("out", |[x, y]| src.at((x / 2, y / 2)) + src.at(((x + 1) / 2, y / 2)) * (x % 2).cast::<i32>());
    let mut case = Case::new(list![input], list![out]);
    case.call_each(regions(), |_| list![Grid::noise(ElementType::I32, &Region::new([-2, 0], [28, 5]), 1)]);
    let mut s = g.schedule();
    let patch = s.tile(out.loops(), [4, 2]);
    s.vectorize(patch.inner[0], 4).unroll(patch.inner[1], 2).gpu_tile(patch.outer, [4, 2]);
    check(&case, &s, &["out"], 4);
    let code = case.kernel_code(&s);
    let interior = code.split_once("\nkernel ").unwrap().1.split_once("} else {").unwrap().0;
    let reads =
        interior.lines().filter(|line| !line.contains("misalignment")).map(|line| line.matches("input[").count());
    assert!((1..=3).contains(&reads.sum::<usize>()), "{interior}");
}

#[test]
fn pixels_whose_layout_is_declared() {
    let g = Graph::new();
    let input = g.input::<u8, 3>("input");
    let src = input.repeat_edge();
    let out = g.func("out", |[x, y, c]| src.at((x + 1, y, c)) ^ src.at((x, y, 2 - c)));
    let ([x, y, _], mut s) = (out.loops(), g.schedule());
    s.interleaved(input, 3).interleaved(out, 3).vectorize(x, 4).gpu_tile([x, y], [4, 2]);
    let mut trial = Trial::new(list![input], list![out]);
    for (layout, width) in [(Layout::Interleaved, 64), (Layout::Interleaved, 35), (Layout::Dense, 64)] {
        let shape = || Shape::new([0; 3], [width, 5, 3], layout, 1);
        trial.call(vec![Given::Buffer(ElementType::U8, shape())], vec![shape()]);
    }
    trial.passes_on_gpu(&s);
    let code = Pipeline::new("p", input, out).emit(&s, &"host-cuda".parse().unwrap(), Artifact::Stmt).unwrap();
    let code = String::from_utf8(code).unwrap();
    assert_eq!(
        code.lines().filter(|line| line.trim_start().starts_with("out[") && line.contains("; 4] = ")).count(),
        3,
        "{code}"
    );
}

#[test]
fn an_output_is_summed_in_registers() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let (src, out, [k]) =
        (input.repeat_edge(), g.func("out", |[x, _]| x.cast::<i32>()), g.domain("k", 0, input.extents()[1]).coords());
    let [x, y] = out.coords();
    let sum = out.at_mut((x, y)).add(src.at((x, k)) * src.at((k, y)));
    let mut case = Case::new(list![input], list![out]);
    case.call_each(regions(), |region| list![Grid::noise(ElementType::I32, region, 1)]);
    let ([k, x, y], mut s) = (sum.loops(), g.schedule());
    let tile = s.tile([x, y], [4, 2]);
    s.reorder([tile.inner[0], tile.inner[1], k]).vectorize(tile.inner[0], 4).unroll(tile.inner[1], 2);
    s.gpu_tile(tile.outer, [4, 2]);
    s.gpu_tile(out.loops(), [8, 8]);
    assert!(case.kernel_code(&s).contains("out.sums"));
    check(&case, &s, &["out"], 4);
}
