//! `gpu_lanes`, with loops narrower and wider than the subgroups of any device.

use tintype::{ElementType, Graph, Schedule};

use crate::harness::{Case, Grid, Region, for_types, list, machines, rows};

#[track_caller]
fn check<'g>(case: &Case<'g>, s: &Schedule<'g>, exchanges: bool) {
    let code = case.kernel_code(s);
    assert_eq!([code.contains("exchange("), code.contains("exchange nothing")], [exchanges, !exchanges], "{code}");
    case.check_kernels(s, machines::quick_gpu());
}

#[test]
fn lanes_combine_before_an_atomic_update() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let [r] = g.domain("r", 0, input.extents()[0]).coords();
    let (sums, least) = (g.func("sums", |[_]| 5.0f32), g.func("least", |[_]| 1000i32));
    let ([y], [z]) = (sums.coords(), least.coords());
    let updates = [sums.at_mut(y).add((input.at((r, y)) & 7).cast::<f32>()), least.at_mut(z).min(input.at((r, z)))];
    let mut case = Case::new(list![input], list![sums, least]);
    for (length, count) in [(0, 2), (1, 1), (7, 5), (200, 9)] {
        case.call(list![Grid::noise(ElementType::I32, &Region::new([0, 0], [length, count]), 1)], Region::row(count));
    }
    for (lanes, rows) in [(4, 8), (5, 1), (32, 2), (128, 1)] {
        let mut s = g.schedule();
        for update in updates {
            let [r, y] = update.loops();
            let ((step, lane), (block, row)) = (s.atomic(update).split(r, lanes), s.split(y, rows));
            s.reorder([step, lane, row, block]).gpu_blocks([block]).gpu_threads([row]).gpu_lanes(lane);
        }
        check(&case, &s, true);
    }
}

for_types!(neighbours_of: bool i8 f16 f32 i64 f64);
fn neighbours_of(element: ElementType) {
    let g = Graph::new();
    let input = g.any_input("input", element, 2);
    let staged = g.any_func("staged", 2, |p| vec![input.at(p)]);
    let out = g.any_func("out", 2, |p| [-1, 0, 1].map(|dx| staged.at(&[p[0] + dx, p[1]])).into());
    let mut case = Case::new(list![input], vec![out]);
    let regions = [Region::new([0, 0], [1, 1]), Region::new([-7, 2], [71, 9])];
    case.call_each(regions, |region| list![Grid::noise(element, &region.grown(1), 1)]);
    for size in [[6, 4], [30, 2], [62, 1]] {
        let mut s = g.schedule();
        let tile = s.gpu_tile([out.loops()[0], out.loops()[1]], size);
        s.gpu_lanes(tile.threads[0]).compute_at(staged, tile.blocks[0]);
        check(&case, s.gpu_lanes(staged.loops()[0]).gpu_threads([staged.loops()[1]]), true);
    }
}

#[test]
fn a_chain_of_stages_with_an_update_stays_in_registers() {
    let g = Graph::new();
    let p = g.func("p", |[x]| 5 * x.cast::<i32>());
    let update = p.at_mut(p.coords()[0]).mul(3);
    let q = g.func("q", |[x]| p.at(x) - 2 * p.at(x + 1));
    let out = g.func("out", |[x]| q.at(x + 1) * q.at(x) + p.at(x + 2));
    let mut case = Case::new(list![], list![out]);
    case.call_each(rows(), |_| list![]);
    let mut s = g.schedule();
    let tile = s.gpu_tile(out.loops(), [6]);
    for stage in [p, q] {
        s.compute_at(stage, tile.blocks[0]).gpu_lanes(stage.loops()[0]);
    }
    check(&case, s.gpu_lanes(update.loops::<1>()[0]).gpu_lanes(tile.threads[0]), true);
}

#[test]
fn what_lanes_cannot_reach_goes_through_shared_memory() {
    let g = Graph::new();
    let p = g.func("p", |[x, y]| (5 * x + 100 * y).cast::<i32>());
    let below = g.func("below", |[x, y]| p.at((x + 1, y + 1)) + p.at((x, y)));
    let taps = g.domain("r", 0, 3);
    let window = g.func("window", |[x, y]| taps.sum(p.at((x + taps.coords()[0], y))));
    for out in [below, window] {
        let mut case = Case::new(list![], list![out]);
        case.call(list![], Region::new([3, -2], [19, 7]));
        let mut s = g.schedule();
        let tile = s.gpu_tile(out.loops(), [6, 2]);
        s.gpu_lanes(tile.threads[0]).compute_at(p, tile.blocks[0]);
        check(&case, s.gpu_lanes(p.loops()[0]).gpu_threads([p.loops()[1]]), false);
    }
}
