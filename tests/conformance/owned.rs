//! Stages of a GPU block that stay in its threads' registers, and those that look alike but must be shared.

use tintype::{ElementType, Graph, Schedule, Tail};

use crate::harness::{Case, Grid, Region, for_types, list, machines, rows};

#[track_caller]
fn check<'g>(case: &Case<'g>, s: &Schedule<'g>, shared_stages: usize) {
    let code = case.kernel_code(s);
    let kernels = &code[code.find("\nkernel ").unwrap()..];
    assert_eq!(kernels.matches("in shared memory").count(), shared_stages, "{code}");
    assert!(!kernels.contains("on the stack"), "{code}");
    case.check_kernels(s, machines::quick_gpu());
}

#[test]
fn sums_stay_in_registers_while_their_operands_are_shared() {
    let g = Graph::new();
    let (a, b) = (g.input::<i32, 2>("a"), g.input::<i32, 2>("b"));
    let (left, right, total) = (a.repeat_edge(), b.repeat_edge(), g.func("total", |[_, _]| 7));
    let ([x, y], [k]) = (total.coords(), g.domain("k", 0, a.extents()[0]).coords());
    let accumulate = total.at_mut((x, y)).add(left.at((k, y)) * right.at((x, k)));
    let out = g.func("out", |[x, y]| total.at((x, y)));
    let mut case = Case::new(list![a, b], list![out]);
    for [width, height, depth] in [[1, 1, 1], [32, 16, 8], [37, 21, 11]] {
        let noise = |extents, seed| Grid::noise(ElementType::I32, &Region::new([0, 0], extents), seed);
        case.call(list![noise([depth, height], 1), noise([width, depth], 2)], Region::new([0, 0], [width, height]));
    }
    for tail in [Tail::RoundUp, Tail::Guard] {
        let (mut s, [k, x, y]) = (g.schedule(), accumulate.loops());
        let patch = s.tile(out.loops(), [4, 2]);
        let kernel = s.vectorize(patch.inner[0], 4).unroll(patch.inner[1], 2).gpu_tile(patch.outer, [4, 4]);
        let (step, k) = s.compute_at(total, kernel.blocks[0]).reorder([x, y, k]).split(k, 4);
        for (loops, inside) in [(total.loops(), None), ([x, y], Some(k))] {
            let patch = s.tile(loops, [4, 2]);
            s.unroll(patch.inner[0], 4).unroll(patch.inner[1], 2).tail(patch.outer[0], tail).tail(patch.outer[1], tail);
            if let Some(k) = inside {
                s.reorder([k, patch.outer[0], patch.outer[1]]);
            }
            s.gpu_threads(patch.outer);
        }
        s.compute_at(right, step).gpu_threads(right.loops());
        check(&case, &s, 1);
    }
}

for_types!(a_point_for_each_thread_of: bool i8 f16 f64);
fn a_point_for_each_thread_of(element: ElementType) {
    let g = Graph::new();
    let input = g.any_input("input", element, 1);
    let staged = g.any_func("staged", 1, |p| vec![input.at(p)]);
    let out = g.any_func("out", 1, |p| vec![staged.at(p)]);
    let mut case = Case::new(list![input], vec![out]);
    case.call_each(rows(), |row| list![Grid::noise(element, row, 1)]);
    let mut s = g.schedule();
    let tile = s.gpu_tile([out.loops()[0]], [32]);
    check(&case, s.compute_at(staged, tile.blocks[0]).gpu_threads([staged.loops()[0]]), 0);
}

#[test]
fn points_that_change_hands_are_shared() {
    let regions = [Region::new([0, 0], [1, 1]), Region::new([-3, 2], [19, 9])];
    for change in ["a neighbour's", "other axes", "other patches", "one thread", "one row of threads"] {
        let g = Graph::new();
        let p = g.func("p", |[x, y]| (5 * x + 77 * y).cast::<i32>());
        let out = g.func("out", |[x, y]| p.at((x, y)) + p.at((x + i32::from(change == "a neighbour's"), y)));
        let mut case = Case::new(list![], list![out]);
        case.call_each(regions.clone(), |_| list![]);
        let (mut s, [x, y]) = (g.schedule(), p.loops());
        let tile = s.gpu_tile(out.loops(), [4, 4]);
        s.compute_at(p, tile.blocks[0]);
        match change {
            "other axes" => s.reorder([y, x]).gpu_threads([y, x]),
            "other patches" => {
                let (pair, x) = s.split(x, 2);
                s.unroll(x, 2).gpu_threads([pair, y])
            }
            "one thread" => s.unroll(x, 4).unroll(y, 4),
            "one row of threads" => s.reorder([y, x]).unroll(y, 4).gpu_threads([x]),
            _ => s.gpu_threads([x, y]),
        };
        check(&case, &s, 1);
    }
}
