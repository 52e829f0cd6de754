//! What kernels do beyond a thread for each point: atomics in shared memory, scans, packing and checks.

mod exits;
mod hosts;
mod prints;
mod scans;
mod steps;
mod storage;

use tintype::{Artifact, Buffer, Context, ElementType, ErrorKind, Graph, Idx, Pipeline};

use crate::harness::{Case, Grid, Region, list, machines, rows, scalar};
use crate::support::gpus::CUDA;

#[test]
fn a_histogram_private_to_each_block_and_its_running_total() {
    let g = Graph::new();
    let keys = g.input::<u8, 1>("keys");
    let bins = g.func("bins", |[_]| 0u32);
    let count = bins.at_mut(keys.at(g.domain("r", 0, keys.extents()[0]).coords()[0]).cast::<Idx>() / 8).add(1);
    let totals = g.func("totals", |[x]| bins.at(x));
    let [i] = g.domain("i", 1, 31).coords();
    totals.at_mut(i).add(totals.at(i - 1));
    let mut case = Case::new(list![keys], list![totals]);
    for count in [0, 1, 700] {
        case.call(list![Grid::noise(ElementType::U8, &Region::row(count), 1)], Region::row(32));
    }
    let mut s = g.schedule();
    let (piece, _) = s.split(count.loops::<1>()[0], 256);
    let factored = s.rfactor([piece]);
    let ([piece, bin], [within, _]) = (factored.merge.loops(), factored.partial.loops());
    s.atomic(factored.merge).reorder([bin, piece]).gpu_blocks([piece]).gpu_threads([bin]);
    s.bound(bins.loops()[0], 0, 32).gpu_single_thread(bins).gpu_single_thread(totals);
    s.compute_at(factored.stage, piece).gpu_threads([factored.stage.loops()[0]]);
    case.on_gpu(s.atomic(factored.partial).gpu_threads([within]));
}

#[test]
fn a_stage_takes_the_shared_memory_of_one_that_is_done() {
    let g = Graph::new();
    let mut stages = vec![g.func("s0", |[x]| x.cast::<i32>())];
    for index in 1..7 {
        let (near, far) = (stages[index - 1], stages[index.saturating_sub(2)]);
        stages.push(g.func(&format!("s{index}"), |[x]| near.at(x) * 3 + near.at(x + 1) + far.at(x + 1)));
    }
    let (out, mut s) = (stages.pop().unwrap(), g.schedule());
    let tile = s.gpu_tile(out.loops(), [32]);
    for stage in stages {
        s.compute_at(stage, tile.blocks[0]).gpu_threads(stage.loops());
    }
    Case::new(list![], list![out]).call_each(rows(), |_| list![]).on_gpu(&s);
    let code = Pipeline::new("p", (), out).emit(&s, &"host-vulkan".parse().unwrap(), Artifact::Stmt).unwrap();
    let code = String::from_utf8(code).unwrap();
    let allocations: Vec<&str> =
        code.lines().filter(|line| line.contains("allocate") && line.contains("shared")).collect();
    // Three stages are alive at a time, each padded to 16 bytes.
    assert!(matches!(allocations[..], [only] if only.contains(&(40 + 40 + 36).to_string())), "{code}");
}

/// CUDA gives a block more than 48 KiB only on request.
#[test]
fn shared_memory_of_several_widths_fills_56_kib() {
    let g = Graph::new();
    let narrow = g.func("narrow", |[x, y]| (x * 7 + y).cast::<i8>());
    let wide = g.func("wide", |[x, y]| narrow.at((x + 1, y)).cast::<f64>() / 3.0);
    let out = g.func("out", |[x, y]| wide.at((x, y)) + wide.at((x, y + 98)) * narrow.at((x, y)).cast::<f64>());
    let mut s = g.schedule();
    let tile = s.gpu_tile(out.loops(), [64, 2]);
    s.compute_at(narrow, tile.blocks[0]).gpu_threads([narrow.loops()[0]]);
    s.compute_at(wide, tile.blocks[0]).gpu_threads([wide.loops()[0]]);
    let on_cuda = machines::gpu().into_iter().filter(|machine| machine.gpu.is_some_and(|gpu| gpu.name == CUDA.name));
    Case::new(list![], list![out]).call(list![], Region::new([-3, 1], [70, 5])).check_kernels(&s, on_cuda.collect());
}

#[test]
fn an_atomic_sum_keeps_subnormal_numbers() {
    let g = Graph::new();
    let total = g.func("total", |[_]| 0.0f32);
    let [r] = g.domain("r", 0, 300).coords();
    // Every partial sum is exact, so the order cannot matter.
    let update = total.at_mut(r % 2).add(r.cast::<f32>() * f32::from_bits(1));
    let mut s = g.schedule();
    s.gpu_single_thread(total).atomic(update).gpu_tile(update.loops::<1>(), [64]);
    Case::new(list![], list![total]).call(list![], Region::row(2)).check_kernels(&s, machines::gpu());
}

#[test]
fn the_first_failed_check_in_a_kernel_reaches_the_caller() {
    let g = Graph::new();
    let input = g.input::<f32, 2>("input");
    let out = g.func("out", |[x, y]| {
        let value = input.at((x, y));
        (value * 2.0).require(value.ge(0.0), "negative", &[(x - 50).into(), y.into(), value.into()])
    });
    let (pipeline, mut s) = (Pipeline::new("p", input, out), g.schedule());
    s.gpu_tile(out.loops(), [8, 4]);
    let good = Buffer::from_fn([70, 30], |[x, y]| (x + y) as f32).unwrap();
    let bad = Buffer::from_fn([70, 30], |[x, y]| if x >= 11 && y >= 9 { -0.5 * x as f32 } else { 1.0 }).unwrap();
    let mut out = Buffer::new([70, 30]).unwrap();
    let expected = pipeline.interpret(&bad, &mut out).unwrap_err();
    assert!(expected.to_string().ends_with("negative -39 9 -5.5"), "{expected}");
    for machine in machines::gpu() {
        let (compiled, context) = (pipeline.jit(&s, &machine.target).unwrap(), Context::new());
        let mut out = Buffer::new([70, 30]).unwrap();
        let error = compiled.run(&context, &bad, &mut out).unwrap_err();
        assert_eq!((error.kind(), error.to_string()), (ErrorKind::Requirement, expected.to_string()), "{machine}");
        compiled.run(&context, &good, &mut out).unwrap();
        assert_eq!(out.read().unwrap()[[69, 29]], 196.0);
    }
}

#[test]
fn long_loops_finish_or_fail() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let all = g.domain("all", (0, 0), input.extents());
    let out = g.func("out", |[x]| all.sum(input.at(all.coords()).cast::<u32>() + x.cast::<u32>()));
    let (pipeline, mut s) = (Pipeline::new("p", input, out), g.schedule());
    s.gpu_tile(out.loops(), [8]);
    for machine in machines::quick_gpu() {
        let (compiled, context) = (pipeline.jit(&s, &machine.target).unwrap(), Context::new());
        for side in [250, 300, 20] {
            let (ones, mut out) = (Buffer::from_fn([side; 2], |_| 1).unwrap(), Buffer::new([3]).unwrap());
            match compiled.run(&context, &ones, &mut out) {
                Ok(()) => assert_eq!(out.into_vec().unwrap(), [1, 2, 3].map(|each| each * side.pow(2) as u32)),
                Err(error) => {
                    assert!(side == 300 && context.device_name().unwrap().contains("llvmpipe"), "{machine}: {error}");
                    assert!(error.to_string().starts_with("kernel `out") && error.to_string().contains("65535"));
                }
            }
        }
    }
}

#[test]
fn names_that_mean_something_in_a_kernel_stay_names() {
    let g = Graph::new();
    let (input, step) = (g.input::<f32, 1>("global"), g.param::<f32>("M_PI_F"));
    let mut stages = vec![g.func("*/ #error\n/*", |[x]| input.at(x))];
    for name in ["barrier", "get_local_id", "float4", "__local", "memory0", "t1", "min", "min", "min_of_floats"] {
        let last = *stages.last().unwrap();
        stages.push(g.func(name, |[x]| last.at(x).min(last.at(x + 1)) + step));
    }
    let (out, mut s) = (stages.pop().unwrap(), g.schedule());
    let tile = s.gpu_tile(out.loops(), [8]);
    for stage in stages {
        s.compute_at(stage, tile.blocks[0]).gpu_threads(stage.loops());
    }
    let values = Grid::from_raw(ElementType::F32, &Region::row(29), |x| (x as f32).to_bits().into());
    let mut case = Case::new(list![input, step], list![out]);
    case.call(list![values, scalar(2.0f32)], Region::row(20)).gives(0, (18..38).map(|x| x as f32));
    case.check_kernels(&s, machines::every_gpu());
}

#[test]
fn an_unrolled_scan_loads_before_it_stores() {
    let g = Graph::new();
    let (input, step) = (g.input::<i32, 2>("input"), g.param::<i32>("step"));
    let sums = g.func("sums", |at: [_; 2]| input.at(at));
    let ([x, _], [r]) = (sums.coords(), g.domain("r", 1, input.extents()[1] - 1).coords());
    let down = sums.at_mut((x, r)).add(sums.at((x, r - 1)) * 3);
    // These rows are all the same one if the step is 0.
    let row = r * step.clamp(0, 1).cast::<Idx>();
    let again = sums.at_mut((x, row)).set(sums.at((x, row)) * 5 + 1);
    let out = g.func("out", |at: [_; 2]| sums.at(at));
    let mut case = Case::new(list![input, step], list![out]);
    for step in [0, 1] {
        let region = Region::new([-3, 0], [37, 19]);
        case.call(list![Grid::noise(ElementType::I32, &region, 1), scalar::<i32>(step)], region);
    }
    let mut s = g.schedule();
    s.gpu_tile(sums.loops(), [8, 4]);
    for [r, x] in [down.loops(), again.loops()] {
        s.unroll(r, 8).gpu_tile([x], [32]);
    }
    s.gpu_tile(out.loops(), [8, 4]);
    case.on_gpu(&s);
    let code = case.kernel_code(&s);
    let scan: Vec<&str> = code.split("\nkernel ").nth(2).unwrap().lines().map(str::trim).collect();
    let first_store = scan.iter().position(|line| line.starts_with("sums")).unwrap();
    assert_eq!(scan[..first_store].iter().filter(|line| line.contains("= sums")).count(), 9, "{code}");
}

#[test]
fn the_host_works_out_what_all_threads_share() {
    let g = Graph::new();
    let (input, gain) = (g.input::<f32, 1>("input"), g.param::<f32>("gain"));
    let out = g.func("out", |[x]| input.at(x) * (gain.sqrt() / 3.0));
    let mut case = Case::new(list![input, gain], list![out]);
    case.call_each(rows(), |row| list![Grid::noise(ElementType::F32, row, 1), scalar(7.0f32)]);
    let mut s = g.schedule();
    s.gpu_tile(out.loops(), [32]);
    case.on_gpu(&s);
    let code = case.kernel_code(&s);
    let (host, kernel) = code.split_once("\nkernel ").unwrap();
    assert!(host.contains("sqrt(") && !kernel.contains("sqrt("), "{code}");
}

#[test]
fn a_requirement_bounds_what_a_block_shares() {
    let g = Graph::new();
    let (input, reach) = (g.input::<i32, 1>("input"), g.param::<i32>("reach"));
    let src = input.repeat_edge();
    let out = g.func("out", |[x]| src.at(x) - src.at(x + reach.cast::<Idx>()));
    let pipeline =
        Pipeline::new("p", (input, reach), out).require(reach.ge(0), "it is ahead").require(reach.lt(9), "it is near");
    let mut s = g.schedule();
    let tile = s.gpu_tile(out.loops(), [16]);
    s.compute_at(src, tile.blocks[0]).gpu_threads(src.loops());
    s.specialize(reach.eq(3), s.clone());
    let code = String::from_utf8(pipeline.emit(&s, &"host-vulkan".parse().unwrap(), Artifact::Stmt).unwrap()).unwrap();
    assert!(code.contains("[i32; 20] in shared") && code.contains("[i32; 24] in shared"), "{code}");
    let squares = Buffer::from_fn([50], |[x]| x * x).unwrap();
    for machine in machines::quick_gpu() {
        let (compiled, context) = (pipeline.jit(&s, &machine.target).unwrap(), Context::new());
        let mut out = Buffer::new([40]).unwrap();
        assert_eq!(compiled.run(&context, (&squares, 9), &mut out).unwrap_err().kind(), ErrorKind::Requirement);
        compiled.run(&context, (&squares, 8), &mut out).unwrap();
        assert_eq!(
            out.into_vec().unwrap(),
            (0..40).map(|x| x * x - (x + 8) * (x + 8)).collect::<Vec<_>>(),
            "{machine}"
        );
    }
}

/// A device may round these loosely, and then seldom by much, so this takes many operands.
#[test]
fn quotients_and_roots_have_the_cpus_bits() {
    for element in [ElementType::F32, ElementType::F64] {
        let g = Graph::new();
        let [a, b] = ["a", "b"].map(|name| g.any_input(name, element, 1));
        let out = g.any_func("out", 1, |x| vec![a.at(x) / b.at(x), a.at(x) / 255, a.at(x).sqrt()]);
        let (mut case, mut s, row) = (Case::new(list![a, b], vec![out]), g.schedule(), Region::new([0], [20_000]));
        // Any bits are a float of any size. An f64 stays between 1 and 2, since a device may flush those.
        let [kept, set] =
            if element == ElementType::F32 { [u32::MAX.into(), 0] } else { [(1 << 52) - 1, 1f64.to_bits()] };
        let mut rng = fastrand::Rng::with_seed(1);
        let [a, b] = [(); 2].map(|()| Vec::from_iter((0..row.count()).map(|_| rng.u64(..) & kept | set)));
        case.call(
            list![Grid::from_raw(element, &row, |at| a[at]), Grid::from_raw(element, &row, |at| b[at])],
            row.clone(),
        );
        s.gpu_tile([out.loops()[0]], [64]);
        case.on_gpu(&s);
    }
}

#[test]
fn guards_and_clamps_hold_far_beyond_32_bits() {
    let g = Graph::new();
    let (high, low) = (g.param::<i32>("high"), g.param::<i32>("low"));
    let base = high.cast::<Idx>() * (1 << 20) + low.cast::<Idx>();
    let out = g.func("out", |[x]| {
        let (near, edge) = (x + base, low.cast::<Idx>() + 3);
        let values = [near.min(edge), near.max(edge), (base - x).clamp(edge - 9, edge), near.max(base + 2) - x];
        let tests = [near.lt(edge), near.le(edge), near.eq(edge), (base - x).lt(5), (x * 2).ne(base)];
        let total = values.into_iter().fold(x.cast::<i64>(), |total, value| total * 3 + value.cast::<i64>());
        tests.into_iter().fold(total, |total, test| total * 2 + test.cast::<i64>())
    });
    let mut case = Case::new(list![high, low], list![out]);
    for high in [0, 1024, -1024, 2048, -2048, 4096, i32::MAX, i32::MIN] {
        for (low, origin) in [(0, -4), (-7, 1 << 29), (i32::MAX, 0), (i32::MIN, -1 << 29)] {
            case.call(vec![scalar(high), scalar(low)], Region::new([origin], [9]));
        }
    }
    let mut s = g.schedule();
    s.gpu_tile(out.loops(), [4]);
    case.on_gpu(&s);
}
