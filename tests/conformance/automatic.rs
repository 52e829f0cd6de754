//! Automatic schedules: that they keep the answer, what they make of each kind of stage, and when `jit_auto` compiles.

mod sweeps;

use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use tintype::{
    AnyFunc, AnyInput, Artifact, Buffer, Context, ElementType, ErrorKind, Expr, Func, Graph, Idx, Input, Machine,
};
use tintype::{Generators, Pipeline, Schedule, Target};

use crate::harness::trial::{Given, Shape, Trial};
use crate::harness::{Layout, list, machines};

const CPU: &str = "x86-64-linux-avx2";
const GPU: &str = "host-vulkan";

/// A pipeline of one image.
struct Job<'g> {
    g: &'g Graph,
    input: AnyInput<'g>,
    out: AnyFunc<'g>,
    has_fast_math: bool,
}

impl<'g> Job<'g> {
    fn new(g: &'g Graph, input: impl Into<AnyInput<'g>>, out: impl Into<AnyFunc<'g>>) -> Self {
        Job { g, input: input.into(), out: out.into(), has_fast_math: false }
    }

    fn pipeline(&self) -> Pipeline<'g> {
        let pipeline = Pipeline::new("job", list![self.input], list![self.out]);
        if self.has_fast_math { pipeline.fast_math() } else { pipeline }
    }

    fn completed(&self, given: &Schedule<'g>, side: i32, target: &str) -> Schedule<'g> {
        let (pipeline, region) = (self.pipeline(), |rank: usize| [0..side, 0..side, 0..3][..rank].to_vec());
        let typical = pipeline.query(given).shape(self.input, region(self.input.rank()));
        let typical = typical.output(self.out, region(self.out.rank()));
        pipeline.auto_schedule_for(&typical, &target.parse().unwrap(), &Machine::default()).unwrap()
    }

    fn for_gpu(&self) -> String {
        self.completed(&self.g.schedule(), 2000, GPU).to_string()
    }

    /// The schedule for large images, once it has given the interpreter's answer on small ones, as has one for GPUs.
    fn checked(&self, element: ElementType) -> String {
        let mut trial = Trial::new(list![self.input], list![self.out]);
        for extents in [[70, 41, 3], [1, 1, 3], [260, 9, 3]] {
            let shape = |rank: usize| {
                let mut shape = Shape::new([0; 3], extents, Layout::Dense, extents[0] as u64);
                shape.region.origin.truncate(rank);
                shape.region.extents.truncate(rank);
                shape
            };
            trial.call(vec![Given::Buffer(element, shape(self.input.rank()))], vec![shape(self.out.rank())]);
        }
        let (none, schedule) = (self.g.schedule(), self.completed(&self.g.schedule(), 2000, CPU));
        trial.passes_on(&schedule, machines::every_cpu().into_iter().take(1).collect());
        trial.passes_on_gpu(&self.completed(&none, 2000, GPU));
        schedule.to_string()
    }
}

#[track_caller]
fn assert_has(schedule: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| schedule.contains(part)), "{parts:?} are not all in {schedule}");
}

fn blurred<'g>(g: &'g Graph, input: Input<'g, f32, 2>) -> [Func<'g, f32, 2>; 2] {
    let src = input.repeat_edge();
    let across = g.func("across", |[x, y]| (src.at((x - 1, y)) + src.at((x, y)) + src.at((x + 1, y))) / 3.0);
    [across, g.func("down", |[x, y]| across.at((x, y - 1)) + across.at((x, y)) + across.at((x, y + 1)))]
}

#[test]
fn a_stencil_slides_in_parallel_strips_unless_the_call_is_small() {
    let g = Graph::new();
    let input = g.input("input");
    let job = Job::new(&g, input, blurred(&g, input)[1]);
    assert_has(&job.checked(ElementType::F32), &["parallel", "vectorize", "store_at(across"]);
    assert!(!job.completed(&g.schedule(), 64, CPU).to_string().contains("parallel"));
}

#[test]
fn a_short_reduction_to_one_value_stays_on_the_gpu() {
    let g = Graph::new();
    let input = g.input::<f32, 2>("input");
    let rows = g.domain("rows", 0, input.extents()[1].min(300));
    let top = g.func("top", |[]| rows.maximum(input.at((0, rows.coords()[0]))).sqrt());
    let job = Job::new(&g, input, g.func("out", |at: [_; 2]| input.at(at) / top.at(())));
    job.checked(ElementType::F32);
    let code = job.pipeline().emit(&job.completed(&g.schedule(), 2000, GPU), &GPU.parse().unwrap(), Artifact::Stmt);
    assert!(!String::from_utf8(code.unwrap()).unwrap().contains("tin_claim_on_host"));
}

#[test]
fn a_costly_curve_becomes_a_table() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let curve = g.func("curve", |[i]| i.cast::<f32>().pow(0.45));
    let out = g.func("out", |at: [_; 2]| curve.at(input.at(at).cast::<Idx>()));
    assert_has(&Job::new(&g, input, out).checked(ElementType::U8), &["compute_root(curve)"]);
}

#[test]
fn a_table_that_checks_its_index_is_not_computed_where_nothing_reads_it() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let curve = g.func("curve", |[i]| i.cast::<f32>().pow(0.45).require(i.ne(2), "it is odd", &[]));
    let out = g.func("out", |at: [_; 2]| curve.at((input.at(at) | 1).cast::<Idx>()));
    assert!(!Job::new(&g, input, out).checked(ElementType::U8).contains("curve"));
}

#[test]
fn threads_have_histograms_of_their_own() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let counts = g.func("counts", |[_]| 0u32);
    counts.at_mut(input.at(g.domain("pixels", (0, 0), input.extents()).coords()).cast::<Idx>()).add(1);
    let out = g.func("out", |at: [_; 2]| counts.at(input.at(at).cast::<Idx>()));
    assert_has(&Job::new(&g, input, out).checked(ElementType::U8), &["rfactor", "parallel"]);
}

#[test]
fn a_product_with_a_transpose_has_register_tiles_and_a_turned_operand() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let (src, columns) = (input.repeat_edge(), g.domain("columns", 0, input.extents()[0]));
    let [k] = columns.coords();
    let out = g.func("out", |[x, y]| columns.sum(src.at((k, x)) * src.at((k, y))));
    assert_has(&Job::new(&g, input, out).checked(ElementType::I32), &["unroll(y_inner, 4)", "reorder_storage([y, x])"]);
}

#[test]
fn a_scan_along_rows_is_stored_by_columns() {
    let g = Graph::new();
    let input = g.input::<f32, 2>("input");
    let smooth = g.func("smooth", |at: [_; 2]| input.at(at));
    let ([_, y], [k]) = (smooth.coords(), g.domain("steps", 1, input.extents()[0] - 1).coords());
    smooth.at_mut((k, y)).set(0.75 * smooth.at((k - 1, y)) + smooth.at((k, y)));
    let out = g.func("out", |at: [_; 2]| smooth.at(at).abs());
    assert_has(&Job::new(&g, input, out).checked(ElementType::F32), &["reorder_storage([y, x])", "vectorize(y,"]);
}

#[test]
fn only_fast_math_lets_a_float_sum_change_its_order() {
    let g = Graph::new();
    let input = g.input::<f32, 2>("input");
    let pixels = g.domain("pixels", (0, 0), input.extents());
    let exact = Job::new(&g, input, g.func("total", |[]| pixels.sum(input.at(pixels.coords()))));
    let schedule = exact.checked(ElementType::F32);
    assert!(["rfactor", "atomic", "vectorize"].iter().all(|method| !schedule.contains(method)), "{schedule}");
    let fast = Job { has_fast_math: true, ..exact };
    assert_has(&fast.completed(&g.schedule(), 2000, CPU).to_string(), &["rfactor", "vectorize", "parallel"]);
}

/// Sums of 17 by 17.
fn wide_sum<'g>(g: &'g Graph, from: Func<'g, f32, 2>) -> Func<'g, f32, 2> {
    let roots = g.func("roots", |at| from.at(at).abs().sqrt());
    let down = g.func("down", |[x, y]| (0..17).map(|k| roots.at((x, y + k))).sum::<Expr<f32>>());
    g.func("out", |[x, y]| (0..17).map(|k| down.at((x + k, y))).sum::<Expr<f32>>())
}

/// The least difference of a 9×9 patch from those to its right.
fn searched<'g>(g: &'g Graph, input: Input<'g, u8, 2>) -> Func<'g, u32, 2> {
    let (src, shifts) = (input.repeat_edge(), g.domain("shifts", 1, 12));
    let miss = g.func("miss", |[x, y, d]| src.at((x, y)).absd(src.at((x + d, y))).cast::<u32>());
    let down = g.func("down", |[x, y, d]| (-4..=4).map(|k| miss.at((x, y + k, d))).sum::<Expr<u32>>());
    let patch = g.func("patch", |[x, y, d]| (-4..=4).map(|k| down.at((x + k, y, d))).sum::<Expr<u32>>());
    g.func("out", |[x, y]| shifts.minimum(patch.at((x, y, shifts.coords()[0]))))
}

#[test]
fn a_block_shares_a_wide_stencil_as_far_as_the_device_allows() {
    let g = Graph::new();
    let input = g.input("input");
    let job = Job::new(&g, input, wide_sum(&g, input.repeat_edge()));
    job.checked(ElementType::F32);
    let (pipeline, none, target) = (job.pipeline(), g.schedule(), GPU.parse().unwrap());
    let code_for = |machine: Machine| {
        let typical = pipeline.query(&none).shape(input, [0..2000, 0..2000]).output(job.out, [0..2000, 0..2000]);
        let schedule = pipeline.auto_schedule_for(&typical, &target, &machine).unwrap();
        let kernels = pipeline.emit(&schedule, &target, Artifact::Stmt).unwrap();
        (schedule.to_string(), String::from_utf8(kernels).unwrap().contains("in shared memory"))
    };
    assert!(code_for(Machine::default()).1);
    let (schedule, shares) = code_for(Machine::default().with_gpu_limits(8, 0));
    assert!(!shares && ![", 16)", ", 32)"].iter().any(|threads| schedule.contains(threads)), "{schedule}");
}

#[test]
fn shared_memory_is_counted_for_a_whole_block_however_thin_the_typical_call() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let (pipeline, none, target) =
        (Pipeline::new("search", input, searched(&g, input)), g.schedule(), GPU.parse().unwrap());
    for (height, limit) in [(5, 2000), (5, 16_384), (6, 32_768), (9000, 4096)] {
        let (out, region) = (g.stage_named("out").unwrap(), [0..45_000 / height, 0..height]);
        let typical = pipeline.query(&none).shape(input, &region).output(out, &region);
        let schedule =
            pipeline.auto_schedule_for(&typical, &target, &Machine::default().with_gpu_limits(256, limit)).unwrap();
        let code = String::from_utf8(pipeline.emit(&schedule, &target, Artifact::Stmt).unwrap()).unwrap();
        let counts = code.lines().filter_map(|line| line.strip_suffix("] in shared memory")?.rsplit_once("[u32; "));
        assert!(4 * counts.map(|(_, count)| count.parse::<usize>().unwrap()).sum::<usize>() <= limit, "{schedule}");
    }
}

#[test]
fn domains_that_inlining_puts_inside_each_other_are_not_all_unrolled() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let (src, cube, [i, j]) =
        (input.repeat_edge(), g.domain("cube", [0; 3], [4; 3]), g.domain("square", [0; 2], [7; 2]).coords());
    let [u, v, w] = cube.coords();
    // Its coordinates have no bounds, so it cannot be stored.
    let (near, out) = (g.func("near", |[x, y]| cube.sum(src.at((x + u + w, y + v)))), g.func("out", |[_, _]| 0i32));
    let [x, y] = out.coords();
    out.at_mut((x, y)).add((0..6).map(|k| near.at((src.at((x + i, y + j + k)).cast::<Idx>(), y))).sum::<Expr<i32>>());
    let schedule = Job::new(&g, input, out).for_gpu();
    assert!(!schedule.contains("unroll(cube") && !schedule.contains("unroll(square"), "{schedule}");
}

#[test]
fn a_stage_is_rounded_up_only_behind_a_boundary_condition() {
    let g = Graph::new();
    let input = g.input("input");
    let job = Job::new(&g, input, wide_sum(&g, g.func("bare", |at| input.at(at))));
    let mut trial = Trial::new(list![job.input], list![job.out]);
    let shape = |extents| Shape::new([0; 2], extents, Layout::Dense, 1);
    trial.call(vec![Given::Buffer(ElementType::F32, shape([147, 59]))], vec![shape([131, 43])]);
    trial.passes_on_gpu(&job.completed(&g.schedule(), 2000, GPU));
    assert!(!["RoundUp", "align_bounds"].iter().any(|word| job.for_gpu().contains(word)));
}

#[test]
fn a_search_goes_over_a_tile_one_offset_at_a_time() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let job = Job::new(&g, input, searched(&g, input));
    assert_has(&job.checked(ElementType::U8), &["compute_at(down, shifts_x)"]);
    assert_has(&job.for_gpu(), &["compute_at(down, shifts_x)"]);
}

#[test]
fn lanes_share_a_row_in_the_kernel_that_reads_its_sum() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let row = g.domain("row", 0, input.extents()[0]);
    let total = g.func("total", |[y]| row.sum(input.at((row.coords()[0], y))));
    let job = Job::new(&g, input, g.func("out", |[x, y]| input.at((x, y)) - total.at(y)));
    job.checked(ElementType::I32);
    assert_has(&job.for_gpu(), &["gpu_lanes"]);
    assert_eq!(job.for_gpu().matches("gpu_blocks").count(), 1);
}

#[test]
fn threads_share_a_whole_image_or_its_columns_with_or_without_atomic_operations() {
    for (element, is_whole, means) in
        [(ElementType::U8, true, "rfactor"), (ElementType::U32, true, "gpu_lanes"), (ElementType::U32, false, "atomic")]
    {
        let g = Graph::new();
        let input = g.any_input("input", element, 2);
        let domain =
            g.any_domain("all", &input.origin()[usize::from(!is_whole)..], &input.extents()[usize::from(!is_whole)..]);
        let least = g.any_func("least", 1, |at| {
            vec![domain.minimum(input.at(&[&at[..usize::from(!is_whole)], &domain.coords()].concat()))]
        });
        let job = Job::new(&g, input, least);
        job.checked(element);
        assert_has(&job.for_gpu(), &[means]);
    }
}

#[test]
fn floats_that_choose_from_a_table_through_a_mask_may_be_stored() {
    let g = Graph::new();
    let input = g.input::<f32, 2>("input");
    let blur = |from, n: i32| {
        let from: Func<f32, 2> = from;
        g.func(&format!("s{n}"), |[x, y]| from.at((x - n, y)) + from.at((x + n, y + 1)) + from.at((x, y - n)))
    };
    let (smooth, curve) = ((1..13).fold(input.repeat_edge(), blur), g.func("curve", |[i]| i.cast::<f32>().sqrt()));
    let job = Job::new(&g, input, g.func("out", |at| curve.at((smooth.at(at).cast::<i32>() & 255).cast::<Idx>())));
    assert_has(&job.for_gpu(), &["compute_root(s"]);
}

#[test]
fn stages_between_interleaved_images_are_interleaved() {
    let g = Graph::new();
    let input = g.input::<u8, 3>("input");
    let (src, taps) = (input.repeat_edge(), g.domain("taps", -3, 7));
    let [k] = taps.coords();
    let down = g.func("down", |[x, y, c]| taps.maximum(src.at((x, y + k, c))));
    let (out, mut given) = (g.func("out", |[x, y, c]| taps.maximum(down.at((x + k, y, c)))), g.schedule());
    given.interleaved(input, 3).interleaved(out, 3);
    assert_has(&Job::new(&g, input, out).completed(&given, 2000, CPU).to_string(), &["interleaved(down, 3)"]);
}

#[test]
fn the_users_directives_are_kept() {
    let g = Graph::new();
    let input = g.input("input");
    let ([across, down], mut at_root, mut arranged) = (blurred(&g, input), g.schedule(), g.schedule());
    let job = Job::new(&g, input, down);
    at_root.compute_root(across);
    let schedule = job.completed(&at_root, 2000, CPU).to_string();
    assert!(schedule.matches("parallel").count() == 2 && !schedule.contains("compute_at(across"), "{schedule}");
    arranged.unroll(down.loops()[1], 2);
    let schedule = job.completed(&arranged, 2000, CPU).to_string();
    assert!(schedule.contains("unroll(y, 2)") && schedule.matches("parallel").count() <= 1, "{schedule}");
}

#[test]
fn the_schedule_is_the_same_each_time_and_can_be_saved() {
    let g = Graph::new();
    let input = g.input("input");
    let job = Job::new(&g, input, blurred(&g, input)[1]);
    let (schedule, pipeline) = (job.completed(&g.schedule(), 2000, CPU), job.pipeline());
    assert_eq!(job.completed(&g.schedule(), 2000, CPU), schedule);
    assert_eq!(pipeline.schedule_from_json(&pipeline.schedule_to_json(&schedule).unwrap()).unwrap(), schedule);
}

#[test]
fn a_query_of_another_pipeline_is_refused() {
    let g = Graph::new();
    let input = g.input("input");
    let ([first, second], none) = (blurred(&g, input).map(|out| Pipeline::new("p", input, out)), g.schedule());
    let error = first.auto_schedule(&second.query(&none), &Target::host()).unwrap_err();
    assert!(error.to_string().contains("the typical call is not one of pipeline `p`"), "{error}");
}

#[test]
fn a_chain_that_is_too_long_to_inline_is_scheduled() {
    let g = Graph::new();
    let input = g.input::<u16, 2>("input");
    let step = |last, n: i32| {
        let last: Func<u16, 2> = last;
        g.func(&format!("s{n}"), |[x, y]| last.at((x + 1, y)) ^ (last.at((x, y + 1)) + last.at((x - 1, y - 1))))
    };
    let job = Job::new(&g, input, (0..100).fold(input.repeat_edge(), step));
    assert!(job.pipeline().query(&g.schedule()).summary().is_err());
    let summary = job.pipeline().query(&job.completed(&g.schedule(), 1024, CPU)).summary().unwrap();
    assert!(summary.stages.iter().filter(|stage| !stage.footprints.is_empty()).count() > 30);
}

#[test]
fn threads_share_the_code_and_odd_sizes_stop_compiling() {
    let g = Graph::new();
    let ramp = g.func("ramp", |[x, y]| (x + 3 * y).cast::<i32>());
    let compiled = Pipeline::new("ramp", (), ramp).jit_auto(&Target::host()).unwrap();
    let stream = |seed: u64| {
        let (mut random, context) = (fastrand::Rng::with_seed(seed), Context::new());
        for _ in 0..150 {
            let [width, height] = [(); 2].map(|()| 9 + (random.usize(..500) >> random.u32(..8)));
            let mut out = Buffer::new([width, height]).unwrap();
            compiled.run(&context, (), &mut out).unwrap();
            assert_eq!(out.read().unwrap()[[width as i32 - 1, height as i32 - 1]] as usize, width + 3 * height - 4);
        }
    };
    thread::scope(|scope| (0..3).for_each(|seed| _ = scope.spawn(move || stream(seed))));
    assert!((2..=12).contains(&compiled.kinds_of_call()), "{}", compiled.kinds_of_call());
}

#[test]
fn each_layout_gets_code_that_needs_no_copy() {
    let g = Graph::new();
    let input = g.input::<u8, 3>("input");
    let compiled = Pipeline::new("p", input, g.func("out", |at| input.at(at) / 2)).jit_auto(&Target::host()).unwrap();
    let lines = Arc::new(Mutex::new(Vec::new()));
    let printed = Arc::clone(&lines);
    let context = Context::new().with_printer(move |line| printed.lock().unwrap().push(line.to_owned()));
    let value = |[x, y, c]: [i32; 3]| (x + 7 * y + 50 * c) as u8;
    let planar = |channels| Buffer::from_fn([300, 200, channels], value).unwrap();
    let pixels = |channels| Buffer::from_fn([channels, 300, 200], |[c, x, y]| value([x, y, c])).unwrap();
    let interleaved = |channels| pixels(channels).permute([1, 2, 0]).unwrap();
    let calls =
        [(planar(3), planar(3)), (interleaved(3), interleaved(3)), (interleaved(4), planar(3)), (planar(7), planar(7))];
    for (count, (image, mut out)) in calls.into_iter().enumerate() {
        compiled.run(&context, &image, &mut out).unwrap();
        assert_eq!(
            (out.read().unwrap()[[299, 100, 2]], compiled.kinds_of_call()),
            (value([299, 100, 2]) / 2, count + 1)
        );
    }
    assert_eq!(*lines.lock().unwrap(), [""; 0]);
}

#[test]
fn column_major_buffers_are_read_down_their_columns_with_no_copy() {
    let g = Graph::new();
    let input = g.input("input");
    let pipeline = Pipeline::new("p", input, blurred(&g, input)[1]);
    let lines = Arc::new(Mutex::new(Vec::new()));
    let printed = Arc::clone(&lines);
    let context = Context::new().with_printer(move |line| printed.lock().unwrap().push(line.to_owned()));
    let value = |[x, y]: [i32; 2]| ((x * 31 + y * 17) % 101) as f32;
    let rows = || Buffer::from_fn([500, 300], value).unwrap();
    let columns = || Buffer::from_fn([300, 500], |[y, x]| value([x, y])).unwrap().permute([1, 0]).unwrap();
    let mut expected = rows();
    pipeline.jit(&g.schedule(), &Target::host()).unwrap().run(&context, &rows(), &mut expected).unwrap();
    let expected = expected.into_vec().unwrap();
    for target in
        [Target::host()].into_iter().chain(machines::quick_gpu().into_iter().map(|machine| machine.target).take(1))
    {
        let compiled = pipeline.jit_auto(&target).unwrap();
        for (image, mut out) in [(columns(), columns()), (columns(), rows()), (rows(), columns())] {
            compiled.run(&context, &image, &mut out).unwrap();
            assert!(out.into_vec().unwrap() == expected, "{target}");
        }
    }
    assert_eq!(*lines.lock().unwrap(), [""; 0]);

    // What is made for columns still takes rows.
    let schedule = pipeline.auto_schedule_like(&CPU.parse().unwrap(), &columns(), &mut columns()).unwrap();
    assert_has(&schedule.to_string(), &["DenseAlong(1)", "vectorize(y"]);
    let mut out = rows();
    pipeline.jit(&schedule, &Target::host()).unwrap().run(&context, &rows(), &mut out).unwrap();
    assert!(out.into_vec().unwrap() == expected);
    assert!(lines.lock().unwrap()[0].contains("its dimension 1 has the stride 500"));
}

#[test]
fn channels_may_come_first_and_be_many() {
    let g = Graph::new();
    let input = g.input::<u8, 3>("input");
    let src = input.mirror_interior();
    let across = g.func("across", |[c, x, y]| src.at((c, x - 1, y)) / 2 + src.at((c, x + 1, y)) / 2);
    let pipeline =
        Pipeline::new("p", input, g.func("out", |[c, x, y]| across.at((c, x, y - 1)).max(across.at((c, x, y + 1)))));
    let (target, context) = (Target::host(), Context::new());
    let plain = pipeline.jit(&g.schedule(), &target).unwrap();
    for channels in [2, 3, 5, 8] {
        let image = || Buffer::from_fn([channels, 301, 40], |[c, x, y]| (x * x + 7 * y + 50 * c) as u8).unwrap();
        let (mut out, mut expected) = (image(), image());
        let schedule = pipeline.auto_schedule_like(&target, &image(), &mut out).unwrap();
        assert_has(&schedule.to_string(), &[&format!("ChannelsFirst({channels})"), "vectorize(y, "]);
        let compiled = pipeline.jit(&schedule, &target).unwrap();
        compiled.run(&context, &image(), &mut out).unwrap();
        plain.run(&context, &image(), &mut expected).unwrap();
        assert_eq!(out.read().unwrap().to_vec(), expected.read().unwrap().to_vec());
    }
}

#[test]
fn a_directive_that_is_only_for_a_cpu_is_refused_for_a_gpu() {
    let g = Graph::new();
    let ramp = g.func("ramp", |[x, y]| (x + y).cast::<u8>());
    let (pipeline, mut given) = (Pipeline::new("ramp", (), ramp), g.schedule());
    given.stream_stores(ramp);
    let error = pipeline.auto_schedule(&pipeline.query(&given), &"host-vulkan".parse().unwrap()).unwrap_err();
    assert!(error.to_string().contains("cannot be streamed"), "{error}");
}

#[test]
fn an_input_need_only_cover_the_points_that_are_read() {
    let g = Graph::new();
    let input = g.input::<f32, 1>("input");
    // The box around the diagonal would need the input from -999 to 999.
    let costly = g.func("costly", |[x, y]| input.at(x - y).tanh().exp());
    let window = g.domain("window", (0, 0), (9, 9));
    let [i, j] = window.coords();
    let out = g.func("out", |[x]| window.sum(costly.at((x / 500 + i, x / 500 + j))));
    let compiled = Pipeline::new("p", input, out).jit_auto(&Target::host()).unwrap();
    let (context, mut result) = (Context::new(), Buffer::new([5000]).unwrap());
    let zeros = |reach: i32| Buffer::new([2 * reach as usize + 1]).unwrap().with_origin([-reach]).unwrap();
    compiled.run(&context, &zeros(8), &mut result).unwrap();
    assert_eq!(result.read().unwrap()[[4999]], 81.0);
    let error = compiled.run(&context, &zeros(7), &mut result).unwrap_err();
    assert!(error.kind() == ErrorKind::Bounds && error.to_string().contains("read from -8 to 8"), "{error}");
}

#[test]
fn mistakes_in_the_algorithm_are_reported_before_any_call() {
    let g = Graph::new();
    let unlisted = g.input::<u8, 1>("unlisted");
    let error = Pipeline::new("p", (), g.func("out", |[x]| unlisted.at(x))).jit_auto(&Target::host()).unwrap_err();
    assert!(error.to_string().contains("`unlisted`, which pipeline `p` does not take"), "{error}");
}

#[test]
fn a_generator_takes_it_with_one_flag() {
    let has_threads = |flag: &str| {
        let generators = Generators::new().with("ramp", "Counts up", |g, _| {
            Ok((Pipeline::new("ramp", (), g.func("ramp", |[x, y]| (x + y).cast::<f32>().sqrt())), g.schedule()))
        });
        let folder = tempfile::tempdir().unwrap();
        let words =
            ["generator", "-g", "ramp", "-e", "stmt", "-o", folder.path().to_str().unwrap(), "target=host", flag];
        assert_eq!(generators.run(words.into_iter().filter(|word| !word.is_empty())), ExitCode::SUCCESS);
        fs::read_to_string(folder.path().join("ramp.stmt")).unwrap().contains("parallel_for")
    };
    let flags = ["", "--auto-schedule", "--auto-schedule=16x16", "--auto-schedule=4000x3000"];
    assert_eq!(flags.map(has_threads), [false, true, false, true]);
}
