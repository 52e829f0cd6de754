//! Grids, shared memory, and pipelines that are partly on the CPU.

use tintype::{ElementType, Graph};

use crate::harness::{Case, Grid, for_types, images, list, rows};
use crate::placement::Stencils;

#[test]
fn shapes_of_grid() {
    let g = Graph::new();
    let p = Stencils::new(&g);
    let [x, y] = p.out.loops();
    p.case.on_gpu(g.schedule().gpu_blocks([x, y]));

    let mut s = g.schedule();
    s.gpu_tile([y, x], [3, 5]);
    p.case.on_gpu(&s);

    let mut s = g.schedule();
    let points = s.fuse(x, y);
    s.gpu_tile([points], [64]);
    p.case.on_gpu(&s);
}

#[test]
fn a_launch_for_each_row() {
    let g = Graph::new();
    let p = Stencils::new(&g);
    let [x, y] = p.out.loops();
    let mut s = g.schedule();
    s.gpu_tile([x], [32]);
    p.case.on_gpu(&s);
    s.compute_at(p.across, y).gpu_tile(p.across.loops(), [16, 2]);
    p.case.on_gpu(&s);
}

#[test]
fn several_points_for_each_thread() {
    let g = Graph::new();
    let p = Stencils::new(&g);
    let [x, y] = p.out.loops();
    let mut s = g.schedule();
    let own = s.tile([x, y], [2, 3]);
    let tile = s.gpu_tile(own.outer, [8, 2]);
    p.case.on_gpu(s.unroll(own.inner[0], 2));
    p.case.on_gpu(s.compute_at(p.across, tile.threads[0]));

    let mut s = g.schedule();
    s.vectorize(x, 4).gpu_tile([x, y], [8, 4]);
    p.case.on_gpu(&s);
}

#[test]
fn each_stage_on_either_side() {
    let g = Graph::new();
    let p = Stencils::new(&g);
    for on_gpu in 1..8 {
        let mut s = g.schedule();
        s.compute_root(p.wide).compute_root(p.across);
        for (stage, [x, y]) in [p.wide.loops(), p.across.loops(), p.out.loops()].into_iter().enumerate() {
            if on_gpu >> stage & 1 == 1 {
                s.gpu_tile([x, y], [8, 4]);
            } else {
                s.parallel(y);
            }
        }
        p.case.on_gpu(&s);
    }
}

#[test]
fn shared_memory() {
    let g = Graph::new();
    let p = Stencils::new(&g);
    let mut s = g.schedule();
    let tile = s.gpu_tile(p.out.loops(), [8, 4]);
    p.case.on_gpu(s.compute_at(p.across, tile.blocks[0]).gpu_threads(p.across.loops()));
    // Without threads of its own, a stage is left to one thread of the block.
    p.case.on_gpu(s.compute_at(p.wide, tile.blocks[0]));
    p.case.on_gpu(s.clone().gpu_threads([p.wide.loops()[0]]));
    p.case.on_gpu(s.gpu_threads(p.wide.loops()));
}

#[test]
fn shared_memory_holds_what_is_read_through_a_clamp() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let src = input.repeat_edge();
    let out = g.func("out", |[x, y]| src.at((x - 1, y + 1)) ^ src.at((x + 1, y - 1)) ^ src.at((x, y)));
    let mut case = Case::new(list![input], list![out]);
    case.call_each(images(), |region| list![Grid::noise(ElementType::U8, region, 1)]);
    let mut s = g.schedule();
    let (tile, staged) = (s.gpu_tile(out.loops(), [8, 4]), s.in_all(input));
    case.on_gpu(s.compute_at(staged, tile.blocks[0]).gpu_threads(staged.loops()));
}

for_types!(shared_memory_of: bool i8 f16 u64 f64);
fn shared_memory_of(element: ElementType) {
    let g = Graph::new();
    let input = g.any_input("input", element, 1);
    let staged = g.any_func("staged", 1, |x| vec![input.at(x)]);
    let out = g.any_func("out", 1, |x| vec![staged.at(&[x[0] - 2]), staged.at(&[x[0] + 2])]);
    let mut case = Case::new(list![input], vec![out]);
    case.call_each(rows(), |row| list![Grid::noise(element, &row.grown(2), 1)]);

    let mut s = g.schedule();
    let tile = s.gpu_tile([out.loops()[0]], [24]);
    case.on_gpu(s.compute_at(staged, tile.blocks[0]).gpu_threads(staged.loops()));
}

#[test]
fn updates_on_either_side() {
    let g = Graph::new();
    let (input, weights) = (g.input::<i32, 1>("input"), g.table("weights", [3], &[3i32, -5, 7]));
    let [r] = g.domain("r", 0, 3).coords();
    let sum = g.func("sum", |[x]| input.at(x));
    let [x] = sum.coords();
    let blurred = sum.at_mut(x).add(input.at(x + r) * weights.at(r));
    let out = g.func("out", |[x]| sum.at(x - 1) ^ sum.at(x));
    let [x] = out.coords();
    let tripled = out.at_mut(x).mul(3);
    let mut case = Case::new(list![input], list![out]);
    case.call_each(rows(), |row| list![Grid::noise(ElementType::I32, &row.grown(2), 1)]);

    let loops = [sum.loops()[0], blurred.loops::<2>()[1], out.loops()[0], tripled.loops::<1>()[0]];
    for on_gpu in [0b0001, 0b0010, 0b0101, 0b1010, 0b1111] {
        let mut s = g.schedule();
        s.compute_root(sum);
        for index in (0..4).filter(|index| on_gpu >> index & 1 == 1) {
            s.gpu_tile([loops[index]], [8]);
        }
        case.on_gpu(&s);
    }

    let mut s = g.schedule();
    let tile = s.gpu_tile(out.loops(), [8]);
    case.on_gpu(s.compute_at(sum, tile.blocks[0]));
    case.on_gpu(s.gpu_threads([loops[1]]));
    case.on_gpu(s.gpu_threads([loops[0]]).reorder([loops[1], blurred.loops::<2>()[0]]));
}

#[test]
fn each_specialization_on_its_own_side() {
    let g = Graph::new();
    let (input, table) = (g.input::<i32, 1>("input"), g.table("table", [2], &[11i32, 13]));
    let taps = g.domain("r", 0, 3);
    let near = g.func("near", |[x]| taps.sum(input.at(x + taps.coords()[0])));
    let out = g.func("out", |[x]| near.at(x - 1) * table.at(x % 2) - near.at(x));
    let mut case = Case::new(list![input], list![out]);
    case.call_each(rows(), |row| list![Grid::noise(ElementType::I32, &row.grown(2), 1)]);

    let [mut on_cpu, mut on_gpu, mut in_blocks] = [(); 3].map(|()| g.schedule());
    on_cpu.compute_root(near).vectorize(out.loops()[0], 4);
    on_gpu.compute_root(near).gpu_tile(out.loops(), [8]);
    let tile = in_blocks.gpu_tile(out.loops(), [8]);
    in_blocks.compute_at(near, tile.blocks[0]);
    let width = input.extents()[0];
    case.on_gpu(in_blocks.specialize(width.lt(8), on_cpu).specialize(width.gt(40), on_gpu));
}
