//! Pipelines run tile by tile, and on buffers that are too large for a device or for its kernels' indices.

use std::io;
use std::ops::{ControlFlow, Range};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use tintype::tiles::{Plan, Shape, Sink, Source};
use tintype::{Artifact, Buffer, Context, Element, ErrorKind, Func, Graph, Input, Pipeline, Target};

use crate::harness::machines;
use crate::support::note;

const SIZE: [usize; 2] = [301, 203];
/// A few hundredths of an image.
const SMALL: u64 = 8 << 10;

fn noise() -> Buffer<'static, u8, 2> {
    let mut random = fastrand::Rng::with_seed(1);
    Buffer::from_fn(SIZE, |_| random.u8(..)).unwrap()
}

fn targets() -> Vec<Target> {
    machines::native(machines::cpu()).into_iter().chain(machines::quick_gpu()).map(|machine| machine.target).collect()
}

fn plan_of<I, O>(pipeline: &Pipeline<'_, I, O>, output: impl Into<Shape>, memory: u64) -> Result<Plan, tintype::Error> {
    pipeline.tiler(&Target::host(), memory).plan(&Context::new(), &[Shape::new(SIZE).into()], &[output.into()])
}

/// Runs it on noise, whole and in tiles, and gives the number of passes.
#[track_caller]
fn agrees<'g, T: Element + tintype::traits::Scalar + PartialEq, const N: usize>(
    image: Input<'g, u8, 2>,
    output: Func<'g, T, N>,
    extents: [usize; N],
) -> usize {
    let (pipeline, input, mut whole) = (Pipeline::new("tested", image, output), noise(), Buffer::new(extents).unwrap());
    pipeline.jit_auto(&Target::host()).unwrap().run(&Context::new(), &input, &mut whole).unwrap();
    for target in targets() {
        let (mut tiled, mut count) = (Buffer::<T, N>::new(extents).unwrap(), 0);
        let tiler = pipeline.tiler(&target, 4 * SMALL).with_progress(|_| {
            count += 1;
            ControlFlow::Continue(())
        });
        tiler.run(&Context::new(), [Source::from(&input).into()], [Sink::from(&mut tiled)]).unwrap();
        assert!(count > 2 && tiled.into_vec().unwrap() == whole.read().unwrap().to_vec(), "on {target}");
    }
    plan_of(&pipeline, extents, 4 * SMALL).unwrap().passes().len()
}

fn cross<'g>(g: &'g Graph, src: Func<'g, u8, 2>) -> Func<'g, u8, 2> {
    g.func("cross", |[x, y]| {
        src.at((x - 3, y)) + src.at((x + 2, y)) * 3 + src.at((x, y - 1)) * 5 + src.at((x, y + 4)) * 7
    })
}

#[test]
fn a_boundary_condition_applies_at_the_edge_and_not_at_a_seam() {
    let g = Graph::new();
    let image = g.input::<u8, 2>("image");
    for src in [image.repeat_edge(), image.mirror_image(), image.mirror_interior(), image.constant_exterior(9)] {
        assert_eq!(agrees(image, cross(&g, src), SIZE), 1);
    }
}

#[test]
fn a_tile_reads_just_what_it_needs() {
    let g = Graph::new();
    let image = g.input::<u8, 2>("image");
    let [width, _] = image.extents();
    let flipped = g.func("flipped", |[x, y]| image.at((width - 1 - 2 * x, y / 3)));
    let regions = |stage, tile: [Range<i32>; 2]| {
        plan_of(&Pipeline::new("p", image, stage), [150, 203], SMALL).unwrap().passes()[0].regions(&tile).concat()
    };
    assert_eq!(regions(cross(&g, image.repeat_edge()), [10..20, 200..203]), [7..22, 199..203]);
    assert_eq!(regions(cross(&g, image.mirror_image()), [0..1, 30..40]), [0..3, 29..44]);
    assert_eq!(regions(flipped, [10..20, 30..40]), [262..281, 10..14]);
    assert_eq!(agrees(image, flipped, [150, 609]), 1);
}

#[test]
fn a_reduction_over_the_whole_image_is_a_pass_of_its_own() {
    let g = Graph::new();
    let image = g.input::<u8, 2>("image");
    let all = g.domain("all", image.origin(), image.extents());
    let [rx, ry] = all.coords();
    let counts = g.func("counts", |[_]| g.constant::<u32>(7));
    counts.at_mut(image.at((rx, ry)).cast()).add(1);
    let rarity = g.func("rarity", |[x, y]| counts.at(image.at((x, y)).cast()));
    assert_eq!(agrees(image, counts, [256]), 2);
    assert_eq!(agrees(image, rarity, SIZE), 2);

    // The second total depends on the first, and of many equal points the first must win.
    let ([at_x, at_y], _) = all.argmin(rarity.at((rx, ry)));
    assert_eq!(agrees(image, g.func("rarest", |[x, y]| (x - at_x + 1000 * (y - at_y)).cast::<i32>()), SIZE), 3);
    assert_eq!(agrees(image, g.func("has_white", |[]| all.any(image.at((rx, ry)).eq(255))), []), 2);
}

#[test]
fn parts_that_do_not_commute_are_merged_in_order() {
    let g = Graph::new();
    let image = g.input::<u8, 2>("image");
    let all = g.domain("all", image.origin(), image.extents());
    let compose = g.combiner("compose", (1u32, 0u32), |(a, b), (c, d)| (a * c, b * c + d)).trusted();
    let hash = g.func("hash", |[]| all.reduce(compose, (31u32, image.at(all.coords()).cast::<u32>())).1);
    assert_eq!(agrees(image, hash, []), 2);
}

#[test]
fn a_float_sum_is_cut_within_its_bound_unless_every_bit_is_to_be_kept() {
    let g = Graph::new();
    let image = g.input::<u8, 2>("image");
    let all = g.domain("all", image.origin(), image.extents());
    let pipeline = Pipeline::new("sum", image, g.func("sum", |[]| all.sum(image.at(all.coords()).cast::<f32>() * 0.1)));
    let (input, mut sum) = (noise(), Buffer::<f32, 0>::new([]).unwrap());
    let tiler = || pipeline.tiler(&Target::host(), SMALL);
    tiler().run(&Context::new(), [Source::from(&input).into()], [Sink::from(&mut sum)]).unwrap();
    let terms =
        Vec::from_iter(input.read().unwrap().to_vec().into_iter().map(|value| f64::from(f32::from(value) * 0.1)));
    let exact: f64 = terms.iter().sum();
    assert!((f64::from(sum.read().unwrap()[[]]) - exact).abs() <= terms.len() as f64 * exact / f64::from(1 << 24));

    let refused =
        tiler().keeping_every_bit().run(&Context::new(), [Source::from(&input).into()], [Sink::from(&mut sum)]);
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Memory);
}

fn untouched<'a>() -> (Source<'a>, Sink<'a>) {
    (
        Source::new(SIZE, |_: &mut Buffer<u8, 2>| panic!("it is read")),
        Sink::new(SIZE, |_: &Buffer<u8, 2>| panic!("it is written")),
    )
}

#[test]
fn what_cannot_be_run_is_refused_before_any_work() {
    let g = Graph::new();
    let image = g.input::<u8, 2>("image");
    let refusal = |pipeline: Pipeline<_, _>| {
        let (source, sink) = untouched();
        pipeline.tiler(&Target::host(), SMALL).run(&Context::new(), [source.into()], [sink]).unwrap_err().to_string()
    };
    let src = image.repeat_edge();
    let scattered = g.func("scattered", |[x, y]| src.at((image.at((x, y)).cast() * 2, image.at((x, y)).cast())));
    let error = refusal(Pipeline::new("p", image, g.func("last", |[x, y]| scattered.at((x, y)) + 1)));
    assert!(error.contains("within 8.0 KiB") && error.contains("stage `scattered` (tiles.rs"), "{error}");

    let error = refusal(Pipeline::new("p", image, g.func("next", |[x, y]| image.at((x + 1, y)))));
    assert!(error.contains("covers x from 0 to 300, but is read from 1 to 301"), "{error}");
    let error = refusal(Pipeline::new("p", image, cross(&g, src)).require(image.extents()[0].eq(8), "8 columns"));
    assert!(error.contains("does not hold: 8 columns"), "{error}");
    let error =
        plan_of(&Pipeline::new("p", image, cross(&g, src)), Shape::new(SIZE).with_chunks([99, 99]), SMALL).unwrap_err();
    assert!(error.to_string().contains("a tile of 99 × 99 does not fit"), "{error}");
}

#[test]
fn arguments_that_do_not_fit_are_named() {
    let g = Graph::new();
    let (image, gain) = (g.input::<u8, 2>("image"), g.param::<u8>("gain"));
    let pipeline = Pipeline::new("p", (image, gain), g.func("scaled", |[x, y]| image.at((x, y)) * gain));
    let with = |element, shape: Shape| Source::any(element, shape, |_| panic!("it is read")).into();
    let (u8, u16) = (tintype::ElementType::U8, tintype::ElementType::U16);
    for (arguments, phrase) in [
        (vec![with(u8, SIZE.into())], "has 2 inputs and 1 output, but got 1 and 1"),
        (vec![with(u8, SIZE.into()), 2f32.into()], "`gain` of `p` takes a scalar of type u8"),
        (vec![2u8.into(), 2u8.into()], "`image` of `p` takes an image"),
        (vec![with(u16, SIZE.into()), 2u8.into()], "holds u8, but is given tiles of u16"),
        (vec![with(u8, [5].into()), 2u8.into()], "has rank 2"),
        (vec![with(u8, [usize::MAX, 1].into()), 2u8.into()], "within ±2^30"),
        (vec![with(u8, Shape::new(SIZE).with_chunks([0, 1])), 2u8.into()], "a size of 1 or more"),
    ] {
        let error =
            pipeline.tiler(&Target::host(), SMALL).run(&Context::new(), arguments, [untouched().1]).unwrap_err();
        assert!(error.to_string().contains(phrase), "{error}");
    }
}

#[test]
fn a_failed_read_or_write_ends_the_run_and_says_where() {
    let g = Graph::new();
    let image = g.input::<u8, 2>("image");
    let pipeline = Pipeline::new("p", image, cross(&g, image.repeat_edge()));
    let run = |[mut reads, mut writes, mut steps]: [i32; 3]| {
        let after = |left: &mut i32, code| {
            if {
                *left -= 1;
                *left
            } < 0
            {
                Err(io::Error::from_raw_os_error(code).into())
            } else {
                Ok(())
            }
        };
        let source = Source::new(SIZE, |_: &mut Buffer<u8, 2>| after(&mut reads, libc::EIO));
        let sink = Sink::new(SIZE, |_: &Buffer<u8, 2>| after(&mut writes, libc::ENOSPC));
        let watch =
            |_: &_| if after(&mut steps, 0).is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
        let error =
            pipeline.tiler(&Target::host(), SMALL).with_progress(watch).run(&Context::new(), [source.into()], [sink]);
        assert!(reads.min(writes).min(steps) == -1 && reads.max(writes).max(steps) > 990);
        error.unwrap_err().to_string()
    };
    let errors = [[2, 999, 999], [999, 2, 999], [999, 999, 2]].map(run);
    assert!(
        errors[0].starts_with("cannot read [") && errors[0].contains("input `image` of `p`: Input/output"),
        "{errors:?}"
    );
    assert!(errors[1].starts_with("cannot write [") && errors[1].contains("No space left on device"), "{errors:?}");
    assert!(errors[2].contains("stopped after 3 of"), "{errors:?}");
}

#[test]
fn reading_overlaps_writing_and_a_sink_gets_whole_chunks_within_the_budget() {
    let g = Graph::new();
    let image = g.input::<u8, 2>("image");
    let ((has_read, reads), largest, mut points) = (mpsc::channel(), Mutex::new([0; 2]), 0);
    let measure = |end: usize, extents: [usize; 2]| {
        let most = &mut largest.lock().unwrap()[end];
        *most = (extents[0] * extents[1]).max(*most);
    };
    let source = Source::new(SIZE, |tile: &mut Buffer<u8, 2>| {
        measure(0, tile.extents());
        Ok(has_read.send(())?)
    });
    let reads = Mutex::new(reads);
    let sink = Sink::new(Shape::new(SIZE).with_chunks([20, 7]), |tile: &Buffer<u8, 2>| {
        // The first write lasts until the third tile has been read.
        (0..if points == 0 { 3 } else { 0 })
            .try_for_each(|_| reads.lock().unwrap().recv_timeout(Duration::from_secs(300)))?;
        measure(1, tile.extents());
        points += tile.extents()[0] * tile.extents()[1];
        assert_eq!([tile.origin()[0] % 20, tile.origin()[1] % 7], [0, 0]);
        Ok(())
    });
    let pipeline = Pipeline::new("p", image, cross(&g, image.repeat_edge()));
    pipeline.tiler(&Target::host(), SMALL).run(&Context::new(), [source.into()], [sink]).unwrap();
    assert_eq!(points, SIZE[0] * SIZE[1]);
    assert!(2 * largest.into_inner().unwrap().iter().sum::<usize>() <= SMALL as usize);
}

#[test]
fn only_a_target_with_large_buffers_indexes_in_64_bits() {
    let g = Graph::new();
    let image = g.input::<u8, 2>("image");
    let result = cross(&g, image.repeat_edge());
    let (pipeline, mut s) = (Pipeline::new("p", image, result), g.schedule());
    s.gpu_tile(result.loops(), [32, 8]);
    let ptx = |target: &str| {
        String::from_utf8(pipeline.emit(&s, &target.parse().unwrap(), Artifact::DeviceCode).unwrap()).unwrap()
    };
    let [usual, large] = ["host-cuda", "host-cuda-large_buffers"].map(ptx);
    assert!(usual.contains("mad.wide.s32") && !usual.contains("mad.lo.s64"));
    assert!(large.contains("mad.lo.s64") && !large.contains("mad.wide.s32"));

    let (input, mut expected) = (noise(), Buffer::new(SIZE).unwrap());
    pipeline.jit(&g.schedule(), &Target::host()).unwrap().run(&Context::new(), &input, &mut expected).unwrap();
    for machine in machines::gpu() {
        let (target, mut actual) = (format!("{}-large_buffers", machine.target), Buffer::new(SIZE).unwrap());
        pipeline.jit(&s, &target.parse().unwrap()).unwrap().run(&Context::new(), &input, &mut actual).unwrap();
        assert!(actual.into_vec().unwrap() == expected.read().unwrap().to_vec(), "on {machine}");
    }
}

/// Lavapipe takes buffers of up to 128 MiB. `TINTYPE_TEST_GIB=6` tries every GPU with that many.
#[test]
fn a_buffer_beyond_what_kernels_address_is_right() {
    let asked = std::env::var("TINTYPE_TEST_GIB").ok().map(|gib| gib.parse::<usize>().unwrap() << 30);
    let (width, g) = (50_021, Graph::new());
    let height = asked.unwrap_or(129 << 20).div_ceil(width);
    let image = g.input::<u8, 2>("image");
    let (all, stored) = (g.domain("all", image.origin(), image.extents()), cross(&g, image.repeat_edge()));
    let counts = g.func("counts", |[_]| g.constant::<u32>(0));
    counts.at_mut(image.at(all.coords()).cast()).add(1);
    let result = g.func("result", |[x, y]| stored.at((x, y + 1)) ^ counts.at(image.at((x, y)).cast()).cast::<u8>());
    let (pipeline, mut s) = (Pipeline::new("p", image, result), g.schedule());
    s.compute_root(counts).compute_root(stored).gpu_tile(stored.loops(), [32, 8]);
    s.gpu_tile(result.loops(), [64, 4]);

    // Here only a stage's own buffer is large.
    let (columns, rows) = (width as i32, height as i32);
    let ramp = g.func("ramp", |[x, y]| (x * 7 + y * 13).cast::<u8>());
    let corners = g.func("corners", |[x, y]| ramp.at((x * (columns - 1), y * (rows - 1))));
    let (sparse, mut in_memory) = (Pipeline::new("sparse", (), corners), g.schedule());
    in_memory.compute_root(ramp).gpu_tile(ramp.loops(), [32, 8]);
    in_memory.gpu_tile(corners.loops(), [2, 2]);

    let is_wanted = |machine: &machines::Machine| asked.is_some() || machine.target.to_string().contains("vulkan");
    let machines = Vec::from_iter(
        machines::gpu().into_iter().filter(|it| it.target.backend() == tintype::Backend::Cranelift).filter(is_wanted),
    );
    if machines.is_empty() {
        return note("skipped: large buffers, since there is no GPU for them");
    }
    let (cpu, mut buffers) = (Context::new(), [(); 3].map(|()| Buffer::<u8, 2>::new([width, height]).unwrap()));
    let [input, expected, actual] = &mut buffers;
    let random =
        g.func("random", |[x, y]| (((x * 7919 + y * 104_729).cast::<u32>() * 2_654_435_761) >> 24).cast::<u8>());
    Pipeline::new("fill", (), random).jit_auto(&Target::host()).unwrap().run(&cpu, (), &mut *input).unwrap();
    pipeline.jit_auto(&Target::host()).unwrap().run(&cpu, &*input, &mut *expected).unwrap();
    for machine in machines {
        let (context, target) = (Context::new(), &machine.target);
        for compiled in [pipeline.jit_auto(target).unwrap(), pipeline.jit(&s, target).unwrap()] {
            actual.write().unwrap().as_mut_slice().unwrap().fill(0);
            compiled.run(&context, &*input, &mut *actual).unwrap();
            assert!(actual.read().unwrap().as_slice() == expected.read().unwrap().as_slice(), "on {machine}");
        }
        let mut found = Buffer::new([2, 2]).unwrap();
        sparse.jit(&in_memory, target).unwrap().run(&context, (), &mut found).unwrap();
        let [right, bottom] = [7 * (columns - 1), 13 * (rows - 1)];
        assert_eq!(
            found.into_vec().unwrap(),
            [0, right, bottom, right + bottom].map(|value| value as u8),
            "on {machine}"
        );
    }
}

/// With every stage stored, the simplifier sees that `image` is not needed. With `unused` inlined, bounds still count it.
#[test]
fn a_tile_runs_although_its_schedule_asks_for_more_than_it_needs() {
    let g = Graph::new();
    let image = g.input::<u8, 2>("image");
    let unused = g.func("unused", |[_, _]| g.domain("once", 0, 1).sum(image.at((0, 1)).cast::<i32>()));
    let zero = g.func("zero", |[x, y]| unused.at((x, y)).cast::<tintype::Idx>().clamp(0, 0).cast::<u8>());
    assert_eq!(agrees(image, zero, SIZE), 1);
}

#[test]
fn fast_math_leaves_alone_a_sum_that_a_coordinate_depends_on() {
    let g = Graph::new();
    let image = g.input::<u8, 2>("image");
    let all = g.domain("all", image.origin(), image.extents());
    let shift = all.sum(image.at(all.coords()).cast::<f32>() * 0.1).cast::<tintype::Idx>().clamp(0, 1);
    let pipeline = Pipeline::new("p", image, g.func("p", |[x, y]| image.repeat_edge().at((x + shift, y)))).fast_math();
    let tiler = pipeline.tiler(&Target::host(), SMALL).keeping_every_bit();
    let refused = tiler.plan(&Context::new(), &[Shape::new(SIZE).into()], &[SIZE.into()]);
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Memory);
}
