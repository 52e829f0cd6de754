//! Stages inside kernels whose storage or threads have no small constant bound.

use tintype::{Buffer, Context, ElementType, ErrorKind, Graph, Idx, Pipeline, Storage, select};

use crate::harness::{Case, Grid, Region, images, list, machines, rows, scalar};

#[test]
fn threads_share_a_stage_through_device_memory() {
    let g = Graph::new();
    let p = g.func("p", |[x]| (x * x).cast::<i32>());
    let out = g.func("out", |[x]| p.at(x + 1) - p.at(x - 1));
    let mut case = Case::new(list![], list![out]);
    case.call_each(rows(), |_| list![]).gives(0, (-70..61).map(|x| 4 * x));
    for steps in [1, 3] {
        // Each step overwrites what the last one read.
        let mut s = g.schedule();
        let (step, thread) = s.split(out.loops()[0], 32);
        let (block, step) = s.split(step, steps);
        s.gpu_blocks([block]).gpu_threads([thread]);
        s.compute_at(p, step).store_in(p, Storage::Heap).gpu_threads(p.loops());
        let code = case.kernel_code(&s);
        assert!(code.contains("barrier") && !code.contains("in shared memory"), "{code}");
        case.on_gpu(&s);
        case.on_simulator(&s);
    }
}

#[test]
fn each_thread_has_its_own_part_of_device_memory() {
    let g = Graph::new();
    let (input, radius) = (g.input::<u8, 2>("input"), g.param::<i32>("radius"));
    let source = input.repeat_edge();
    let sums = g.func("sums", |[x, y]| source.at((x, y)));
    let [x, y] = sums.coords();
    sums.at_mut((x, y)).add(source.at((x, y + 1)));
    let taps = g.domain("taps", 0, radius.cast::<Idx>());
    let out = g.func("out", |[x, y]| taps.sum(sums.at((x + taps.coords()[0], y))));
    let mut case = Case::new(list![input, radius], list![out]);
    for radius in [0, 1, 9] {
        let regions = images().into_iter().skip(3).step_by(2);
        case.call_each(regions, |region| list![Grid::noise(ElementType::U8, region, 1), scalar(radius)]);
    }
    let mut s = g.schedule();
    let tile = s.gpu_tile(out.loops(), [8, 2]);
    case.on_gpu(s.compute_at(sums, tile.threads[0]));
    case.on_simulator(s.store_in(sums, Storage::Heap));
}

#[test]
fn storage_is_sized_by_the_block_that_needs_most() {
    let g = Graph::new();
    let p = g.func("p", |[k]| k.cast::<i32>());
    let out = g.func("out", |[x]| p.at(x * x / 64));
    let mut case = Case::new(list![], list![out]);
    case.call_each(rows(), |_| list![]);
    // These blocks need more than shared memory has.
    case.call(list![], Region::new([9000], [70])).gives(0, (9000..9070).map(|x| x * x / 64));
    for has_threads in [false, true] {
        let mut s = g.schedule();
        let tile = s.gpu_tile(out.loops(), [32]);
        s.compute_at(p, tile.blocks[0]);
        if has_threads {
            s.gpu_threads(p.loops());
        }
        assert!(case.kernel_code(&s).contains("in shared memory"));
        case.on_gpu(&s);
        case.as_shaders(&s);
        case.on_simulator(&s);
    }
}

#[test]
fn storage_is_sized_by_a_parameter_or_by_an_update_of_one_point() {
    let g = Graph::new();
    let (input, reach) = (g.input::<i16, 2>("input"), g.param::<i32>("reach"));
    let (source, far) = (input.repeat_edge(), reach.cast::<Idx>());
    let p = g.func("p", |[x, y]| source.at((x, y)) ^ 5);
    let q = g.func("q", |[x, y]| source.at((x, y)));
    q.at_mut((3, q.coords()[1])).set(77);
    let out = g.func("out", |[x, y]| p.at((x - far, y)) + p.at((x + far, y + far)) - q.at((x, y)));
    let mut case = Case::new(list![input, reach], list![out]);
    for (reach, region) in [(0, 0), (0, 4), (-2, 3), (3, 6), (70, 5)] {
        let region = images()[region].clone();
        case.call(list![Grid::noise(ElementType::I16, &region.grown(1), 1), scalar(reach)], region);
    }
    let mut s = g.schedule();
    let tile = s.gpu_tile(out.loops(), [16, 4]);
    for stage in [p, q] {
        s.compute_at(stage, tile.blocks[0]).gpu_threads(stage.loops());
    }
    case.on_gpu(&s);
    case.on_simulator(&s);
}

#[test]
fn storage_beyond_a_kernels_indices_is_an_error() {
    let g = Graph::new();
    let reach = g.param::<i32>("reach");
    let p = g.func("p", |[x, y]| (x + y).cast::<i32>());
    let out = g.func("out", |[x]| p.at((x, x)) + p.at((x + reach.cast::<Idx>(), x + reach.cast::<Idx>())));
    let mut s = g.schedule();
    let tile = s.gpu_tile(out.loops(), [8]);
    s.compute_at(p, tile.blocks[0]);
    for machine in machines::quick_gpu() {
        let compiled = Pipeline::new("p", reach, out).jit(&s, &machine.target).unwrap();
        let error = compiled.run(&Context::new(), 20_000, &mut Buffer::new([64]).unwrap()).unwrap_err();
        assert!(error.kind() == ErrorKind::Memory && error.to_string().starts_with("`p` would need"), "{error}");
    }
}

#[test]
fn a_stage_read_through_a_mirror_shares_the_blocks_threads() {
    let g = Graph::new();
    fn mirror(at: tintype::Expr<'_, Idx>, extent: i32) -> tintype::Expr<'_, Idx> {
        let phase = at % (2 * extent);
        select(phase.lt(extent), phase, 2 * extent - 1 - phase).clamp(0, extent - 1)
    }
    let p = g.func("p", |[x, y]| (x * 1000 + y).cast::<i32>());
    let out =
        g.func("out", |[x, y]| p.at((mirror(x - 1, 200), mirror(y, 100))) + p.at((mirror(x, 200), mirror(y + 1, 100))));
    let mut case = Case::new(list![], list![out]);
    case.call(list![], Region::new([-9, 95], [20, 11]));
    let mut s = g.schedule();
    let tile = s.gpu_tile(out.loops(), [16, 8]);
    case.on_gpu(s.compute_at(p, tile.blocks[0]).gpu_threads(p.loops()));
}

#[test]
fn a_row_of_any_length_can_be_one_blocks_threads() {
    let g = Graph::new();
    let input = g.input::<f32, 2>("input");
    let out = g.func("out", |[x, y]| input.at((x, y)) * 3.0);
    let mut case = Case::new(list![input], list![out]);
    let regions = [[0, 2], [1, 1], [256, 2], [1500, 3]].map(|size| Region::new([-4, 0], size));
    case.call_each(regions, |region| list![Grid::noise(ElementType::F32, region, 1)]);
    let [x, y] = out.loops();
    case.on_gpu(g.schedule().gpu_blocks([y]).gpu_threads([x]));
}

#[test]
fn a_coordinate_stays_exact_under_fast_math_where_threads_take_turns() {
    let g = Graph::new();
    let thirds = g.func("thirds", |[x]| (x + 1).cast::<f32>() / 3.0);
    let table = g.func("table", |[k]| k.cast::<i32>());
    let out = g.func("out", |[x, y]| table.at((thirds.at(x + y) * 8_388_608.0).cast::<i32>().cast::<Idx>() % 7));
    let mut case = Case::new(list![], list![out]).with_fast_math();
    case.call(list![], Region::new([0, 0], [30, 2]));
    let ([x, y], mut s) = (out.loops(), g.schedule());
    case.on_simulator(s.gpu_blocks([y]).gpu_threads([x]).compute_at(thirds, x).compute_root(table));
}
