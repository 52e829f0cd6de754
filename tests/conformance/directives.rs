//! Each directive that rearranges one stage's loops, alone and on top of the others.

use tintype::{ElementType, Graph, Loop, Schedule};

use crate::harness::{Case, Grid, Region, images, list};

/// The input has exactly the points that are needed, so a loop that runs over is refused or seen.
fn check(regions: impl IntoIterator<Item = Region>, arrange: impl for<'g> FnOnce(&mut Schedule<'g>, [Loop<'g>; 2])) {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let out =
        g.func("out", |[x, y]| input.at((x - 1, y + 1)) * 3 - input.at((x + 1, y - 1)) + (x * 7 + y).cast::<i32>());
    let mut case = Case::new(list![input], list![out]);
    case.call_each(regions, |region| list![Grid::noise(ElementType::I32, &region.grown(1), 1)]);
    let mut schedule = g.schedule();
    arrange(&mut schedule, out.loops());
    case.on_cpu(&schedule);
}

/// Defines a test for each way to arrange the loops.
macro_rules! schedules {
    ($($name:ident: |$s:ident, $loops:pat_param| $body:expr;)+) => {$(
        #[test]
        fn $name() {
            check(images(), |$s, $loops| {
                $body;
            });
        }
    )+};
}

schedules! {
    split: |s, [x, y]| (s.split(x, 4), s.split(y, 3));
    split_by_one_and_by_more_than_all: |s, [x, y]| (s.split(x, 1), s.split(y, 1000));
    split_the_outer_part: |s, [x, _]| {
        let (outer, _) = s.split(x, 3);
        s.split(outer, 4)
    };
    split_the_inner_part_unevenly: |s, [x, _]| {
        let (_, inner) = s.split(x, 7);
        s.split(inner, 3)
    };
    split_the_inner_part_by_more_and_turn_it_inside_out: |s, [x, _]| {
        let (outer, inner) = s.split(x, 3);
        let (middle, innermost) = s.split(inner, 4);
        s.reorder([outer, innermost, middle])
    };
    reorder: |s, [x, y]| s.reorder([y, x]);
    tile: |s, [x, y]| s.tile([x, y], [8, 3]);
    tile_twice: |s, [x, y]| {
        let large = s.tile([x, y], [12, 6]);
        let small = s.tile(large.inner, [8, 4]);
        s.vectorize(small.inner[0], 4).unroll(small.inner[1], 2)
    };
    fuse: |s, [x, y]| s.fuse(x, y);
    fuse_then_split_and_vectorize: |s, [x, y]| {
        let fused = s.fuse(x, y);
        let (outer, inner) = s.split(fused, 20);
        s.parallel(outer).vectorize(inner, 4)
    };
    fuse_the_parts_of_a_split: |s, [x, _]| {
        let (outer, inner) = s.split(x, 5);
        s.fuse(inner, outer)
    };
    fuse_tiles_in_parallel: |s, [x, y]| {
        let tile = s.tile([x, y], [16, 4]);
        let tiles = s.fuse(tile.outer[0], tile.outer[1]);
        s.parallel(tiles).vectorize(tile.inner[0], 8)
    };
    unroll: |s, [x, y]| s.unroll(x, 3).unroll(y, 2);
    vectorize_by_one: |s, [x, _]| s.vectorize(x, 1);
    vectorize_by_seven: |s, [x, _]| s.vectorize(x, 7);
    vectorize_by_several_registers: |s, [x, _]| s.vectorize(x, 48);
    vectorize_across_rows: |s, [x, y]| s.reorder([y, x]).vectorize(y, 4);
    vectorize_around_a_serial_loop: |s, [_, y]| s.vectorize(y, 4);
    vectorize_then_unroll: |s, [x, _]| s.vectorize(x, 8).unroll(x, 2);
    unroll_then_vectorize: |s, [x, _]| s.unroll(x, 2).vectorize(x, 8);
    parallel: |s, [_, y]| s.parallel(y);
    parallel_inside_parallel: |s, [x, y]| s.vectorize(x, 4).parallel(x).parallel(y);
    parallel_inside_serial: |s, [_, y]| {
        let (_, inner) = s.split(y, 4);
        s.parallel(inner)
    };
}

#[test]
fn bound() {
    let regions = [0, 1, 6].map(|height| Region::new([-2, 3], [12, height]));
    check(regions, |s, [x, _]| {
        s.bound(x, -2, 12).vectorize(x, 8).unroll(x, 2);
    });
}
