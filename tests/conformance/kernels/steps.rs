//! Serial steps inside a kernel, between which threads may pass values.

use tintype::{ElementType, Graph, Storage};

use crate::harness::{Case, Grid, Region, list, machines};

fn noise<'g>(mut case: Case<'g>, sizes: [[usize; 3]; 3]) -> Case<'g> {
    let regions = sizes.map(|size| Region::new([0; 3], size));
    case.call_each(regions, |region| list![Grid::noise(ElementType::I32, region, 1)]);
    case
}

#[test]
fn a_thread_reads_what_its_neighbours_stored_in_the_step_before() {
    let g = Graph::new();
    let input = g.input::<i32, 3>("input");
    let ([width, height, _], cells) = (input.extents(), g.func("cells", |at| input.at(at)));
    let ([x, t], z) = (g.domain("r", (1, 1), (width - 2, height - 1)).coords(), cells.coords()[2]);
    let [x, t, z] = cells.at_mut((x, t, z)).set(cells.at((x - 1, t - 1, z)) + cells.at((x + 1, t - 1, z))).loops();
    let case = noise(Case::new(list![input], list![cells]), [[3, 2, 1], [20, 7, 3], [300, 4, 2]]);
    // The steps lie between the blocks and the threads, or between two loops over threads.
    for is_between_threads in [false, true] {
        let mut s = g.schedule();
        let (block, layer) = s.split(z, 2);
        s.gpu_tile(cells.loops(), [8, 2, 2]);
        s.reorder(if is_between_threads { [x, t, layer, block] } else { [x, layer, t, block] });
        s.gpu_blocks([block]).gpu_threads([x, layer]).unroll(t, 2);
        case.on_simulator(&s);
        case.check_kernels(&s, if is_between_threads { machines::gpu() } else { machines::quick_gpu() });
    }
}

#[test]
fn threads_that_write_one_point_in_different_steps_keep_their_order() {
    let g = Graph::new();
    let input = g.input::<i32, 3>("input");
    let last = g.func("last", |at| input.at(at));
    let ([x, t], [_, y, z]) = (g.domain("r", (0, 0), (8, 4)).coords(), last.coords());
    let [x, ..] = last.at_mut((x + t, y, z)).set(input.at((x, y, z)) + t.cast::<i32>()).loops::<4>();
    let out = g.func("out", |at| last.at(at));
    let case = noise(Case::new(list![input], list![out]), [[11, 1, 1], [12, 2, 1], [16, 3, 2]]);
    let ([_, y, z], mut s) = (out.loops(), g.schedule());
    s.gpu_blocks([y, z]).compute_at(last, y).gpu_threads([x]);
    case.on_simulator(&s);
    case.on_simulator(s.store_in(last, Storage::Heap));
    case.on_gpu(&s);
}

#[test]
fn threads_that_keep_to_their_own_points_need_no_barrier() {
    let g = Graph::new();
    let input = g.input::<i32, 3>("input");
    let sums = g.func("sums", |at| input.at(at));
    let ([x, _, z], [t]) = (sums.coords(), g.domain("t", 1, input.extents()[1] - 1).coords());
    let [t, x, z] = sums.at_mut((x, t, z)).add(sums.at((x, t - 1, z))).loops();
    let case = noise(Case::new(list![input], list![sums]), [[1, 1, 1], [20, 7, 3], [70, 4, 2]]);
    let mut s = g.schedule();
    let (block, thread) = s.split(x, 32);
    s.gpu_tile(sums.loops(), [8, 2, 2]);
    s.reorder([thread, t, block, z]).gpu_blocks([block, z]).gpu_threads([thread]);
    assert!(!case.kernel_code(&s).contains("barrier"));
    case.on_simulator(&s);
}

#[test]
fn a_block_can_take_all_the_steps_of_a_repeated_stage() {
    let g = Graph::new();
    let input = g.input::<i32, 3>("input");
    let result = g.domain("volume", input.origin(), input.extents()).repeat(
        "result",
        g.constant(3),
        |at| input.at(at),
        |now, _| {
            let now = now.repeat_edge();
            g.func("next", |[x, y, z]| now.at((x - 1, y, z)) + now.at((x + 1, y - 1, z)) * 3)
        },
    );
    let out = g.func("out", |at| result.at(at));
    let case = noise(Case::new(list![input], list![out]), [[1, 1, 1], [20, 3, 2], [9, 2, 1]]);
    let (steps, mut s) = (result.steps().unwrap(), g.schedule());
    let [step, x, y, z] = steps.update.loops();
    let (step, once) = s.split(step, 1);
    s.gpu_tile(out.loops(), [8, 2, 2]);
    s.gpu_tile(steps.stage.loop_array(), [8, 2, 2]);
    s.reorder([x, y, z, step, once]).gpu_blocks([once]).gpu_threads([x]);
    case.on_simulator(&s);
    case.check_kernels(&s, machines::quick_gpu());
}
