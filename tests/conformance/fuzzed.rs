//! Faults that the fuzzer found, as it shrank them.

use tintype::*;

use crate::harness::machines;
use crate::harness::trial::*;
use crate::harness::{Case, Layout, Region, list};

#[test]
fn floats_are_compared_in_unaligned_memory() {
    let g = Graph::new();
    let input = g.input::<f64, 1>("input");
    let out = g.func("out", |[x]| input.at(x).ge(1.0) ^ input.at(x + 3).gt(2.0));
    let mut trial = Trial::new(list![input], list![out]);
    let shape = |extent| Shape::new([0], [extent], Layout::Dense, 0);
    trial.call(vec![Given::Buffer(ElementType::F64, shape(11))], vec![shape(8)]);
    trial.passes(g.schedule().vectorize(out.loops()[0], 2));
}

#[test]
fn merged_loops_are_unrolled_when_either_stage_may_be_empty() {
    let g = Graph::new();
    let (a, b) = (g.func("a", |[x, y]| (x + y).cast::<u8>()), g.func("b", |[x, y]| (x - y).cast::<u8>()));
    let mut s = g.schedule();
    s.unroll(a.loops()[1], 2).unroll(b.loops()[1], 3).compute_with(a.loops()[0], b.loops()[0]);
    let mut trial = Trial::new(list![], list![a, b]);
    for heights in [[5, 4], [0, 7], [3, 0]] {
        trial.call(vec![], heights.map(|height| Shape::new([0, 0], [3, height], Layout::Dense, 1)).into());
    }
    trial.passes(&s);
}

#[test]
fn an_unwritten_output_is_not_cloned() {
    let g = Graph::new();
    let held = g.unwritten::<u16, 1>("held");
    let copy = g.func("copy", |[x]| held.at(x));
    let mut trial = Trial::new(list![], list![held, copy]);
    trial.call(vec![], [1, 2].map(|seed| Shape::new([0], [4], Layout::Dense, seed)).into());
    let (mut wrapped, mut cloned) = (g.schedule(), g.schedule());
    wrapped.in_(held, [copy]);
    trial.passes(&wrapped);
    cloned.clone_in(held, [copy]);
    let cause = "`clone_in` would change the result: output `held` starts from the caller's values";
    assert_eq!(trial.outcome(&cloned, &Target::host()), Outcome::Refused(cause.into()));
}

#[test]
fn a_kernel_and_its_storage_are_in_an_unrolled_loop() {
    let g = Graph::new();
    let inner = g.func("inner", |[x, y]| (x + 10 * y).cast::<u8>());
    let out = g.func("out", |[x, y]| inner.at((x, y)) + inner.at((x + 1, y)));
    let mut s = g.schedule();
    let (_, row) = s.split(out.loops()[1], 2);
    s.unroll(row, 2).compute_at(inner, row).gpu_blocks([inner.loops()[0]]);
    let mut trial = Trial::new(list![], list![out]);
    trial.call(vec![], vec![Shape::new([0, 0], [5, 3], Layout::Dense, 1)]);
    trial.passes_on_gpu(&s);
}

#[test]
fn a_kernel_updates_a_point_again_and_again_from_a_buffer_of_its_type() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let bits = g.func("bits", |[_]| 1u8);
    let ([x], [r]) = (bits.coords(), g.domain("r", 0, input.extents()[0]).coords());
    let update = bits.at_mut(x).xor(input.at((r, x)));
    let mut s = g.schedule();
    s.gpu_tile([update.loops::<2>()[1]], [2]);
    let mut trial = Trial::new(list![input], list![bits]);
    let given = Given::Buffer(ElementType::U8, Shape::new([0, 0], [5, 7], Layout::Dense, 1));
    trial.call(vec![given], vec![Shape::new([0], [7], Layout::Dense, 2)]);
    trial.passes_on_gpu(&s);
}

#[test]
fn a_few_threads_work_between_barriers_in_a_loop() {
    let g = Graph::new();
    let step = g.func("step", |[_, _]| g.constant::<f16>(f16::ONE));
    let total = g.func("total", |[_, _]| 7.0f64);
    let [x, y] = total.coords();
    let [r] = g.domain("r", 0, 1).where_(|_| y.cast::<bool>()).coords();
    let [_, across, down] = total.at_mut((x, y)).add(step.at((r, y)).cast::<u8>().cast::<f64>()).loops();
    let out = g.func("out", |[x, y]| total.at((x, y)));
    let ([x, y], mut s) = (out.loops(), g.schedule());
    let ((block, within), (_, pair)) = (s.split(x, 2), s.split(down, 2));
    s.reorder([within, y, block]).gpu_blocks([block]).compute_at(total, y).compute_at(step, y);
    let mut case = Case::new(list![], list![out]);
    case.call(list![], Region::new([0, 0], [3, 2])).on_gpu(s.gpu_threads([across, pair]));
    case.on_gpu(s.gpu_threads(total.loops()));
}

#[test]
fn scalar_stores_to_interleaved_channels_all_arrive() {
    let g = Graph::new();
    let ones = g.func("ones", |[_, _]| 1u16);
    let ([x, c], mut s) = (ones.loops(), g.schedule());
    s.layout(ones, tintype::Layout::Interleaved(4)).reorder([c, x]).unroll(c, 4).vectorize(x, 8);
    Trial::new(list![], list![ones]).call(vec![], vec![Shape::new([0, 0], [10, 4], Layout::Dense, 79)]).passes(&s);
}

#[test]
fn guarded_lanes_load_nothing_past_the_end() {
    let g = Graph::new();
    let ones = g.func("ones", |[_]| 1u16);
    let mixed = g.extern_stage::<u32, 1>("mixed", mixer(vec![(0, vec![1])]), |[x]| list![ones.at(x + 1)]);
    let wide = g.func("wide", |[x]| mixed.at(x).cast::<u64>());
    let mut s = g.schedule();
    let (outer, inner) = s.split(wide.loops()[0], 3);
    s.vectorize(inner, 8).unroll(outer, 2).tail(outer, Tail::RoundUp);
    Trial::new(list![], list![wide])
        .call(vec![], vec![Shape::new([0], [7], Layout::Dense, 91)])
        .passes_on(&s, machines::native(machines::every_cpu()));
}

#[test]
fn a_copy_of_an_unbounded_index_keeps_its_value() {
    let g = Graph::new();
    let cube = g.func("cube", |[x]| x * x * x);
    let copy = g.func("copy", |[x]| cube.at(x));
    let out = g.func("out", |[x]| copy.at(x).cast::<i32>());
    let mut s = g.schedule();
    s.compute_root(cube).compute_root(copy);
    Trial::new(list![], list![out]).call(vec![], vec![Shape::new([0], [4], Layout::Dense, 45)]).passes(&s);
}

#[test]
fn a_huge_stage_that_only_an_empty_domain_reads_gets_no_memory() {
    let g = Graph::new();
    let (keys, huge) = (g.func("keys", |[x]| x.cast::<i16>()), g.func("huge", |[x, y, z]| (x + y + z).cast::<i32>()));
    let (out, [r]) = (g.func("out", |[_]| 1), g.domain("r", 0, 0).coords());
    out.at_mut(0).add(huge.at([0, 1, 2].map(|d| keys.at(r + d).cast::<Idx>() / 8)));
    let mut s = g.schedule();
    s.compute_root(keys).compute_root(huge);
    Trial::new(list![], list![out]).call(vec![], vec![Shape::new([0], [1], Layout::Dense, 50)]).passes(&s);
}

#[test]
fn an_index_keeps_its_bounds_through_a_chain_of_stored_stages() {
    let g = Graph::new();
    let first = g.func("first", |[x]| (x % 3).cast::<i32>());
    let second = g.func("second", |[x]| first.at(x).cast::<Idx>() + 1);
    let third = g.func("third", |[x]| (second.at(x) + second.at(x + 1)).cast::<i32>());
    let table = g.func("table", |[x, y]| (x * 10 + y).cast::<i32>());
    let out = g.func("out", |[x]| table.at([x, x + 1].map(|x| third.at(x).cast::<Idx>())));
    let mut s = g.schedule();
    s.compute_root(first).compute_root(second).compute_root(third).compute_root(table);
    Trial::new(list![], list![out]).call(vec![], vec![Shape::new([0], [5], Layout::Dense, 50)]).passes(&s);
}

#[test]
fn a_stored_copy_of_a_value_with_one_bound_still_indexes() {
    let g = Graph::new();
    let wide = g.table::<i64, 1>("wide", [3], &[-9, 2, 1 << 40]).repeat_edge();
    let capped = g.func("capped", |[x]| wide.at(x).min(5));
    let keys = g.func("keys", |[x]| capped.at(x));
    let table = g.func("table", |[x]| (x * 10).cast::<i32>());
    let out = g.func("out", |[x]| table.at(keys.at(x).clamp(0, 5).cast::<Idx>()));
    let mut s = g.schedule();
    s.compute_root(capped).compute_root(keys).compute_root(table);
    Trial::new(list![], list![out]).call(vec![], vec![Shape::new([0], [3], Layout::Dense, 50)]).passes(&s);
}

#[test]
fn gcc_compiles_a_division_of_strided_bytes() {
    let g = Graph::new();
    let input = g.input::<i8, 2>("input");
    let (total, [r]) = (g.func("total", |[_, _]| 1i8), g.domain("r", 0, 1).coords());
    let fifth = g.func("fifth", |[_, y]| input.at((0, y)).cast::<u8>() / 5);
    let ([x, y], mut s) = (total.coords(), g.schedule());
    let update = total.at_mut((x, y)).add(fifth.at((r, y)).cast::<i8>());
    s.vectorize(update.loops::<3>()[2], 32);
    let mut trial = Trial::new(list![input], list![total]);
    let shape = |seed| Shape::new([0, 0], [2, 40], Layout::Dense, seed);
    trial
        .call(vec![Given::Buffer(ElementType::I8, shape(91))], vec![shape(49)])
        .passes_on(&s, machines::native(machines::every_cpu()));
}

#[test]
fn a_stored_coordinate_is_exact_under_fast_math() {
    let g = Graph::new();
    let input = g.input::<f32, 1>("input");
    let last_bits = g.func("last_bits", |[x]| (x.cast::<f32>() / 7.0 * 1073741824.0).cast::<i64>() % 7);
    let out = g.func("out", |[x]| input.at(last_bits.at(x).cast::<Idx>()));
    let row = |extent| Shape::new([0], [extent], Layout::Dense, 9);
    let mut trial = Trial::new(list![input], list![out]);
    trial.call(vec![Given::Buffer(ElementType::F32, row(7))], vec![row(40)]).fast_math(&[0.0]);
    trial.called_by(Caller { has_small_stack: true, float_mode: Some(FloatMode::RoundUp) });
    trial.passes(g.schedule().compute_root(last_bits));
}

#[test]
fn a_failure_of_the_device_leaves_an_output_as_it_was_or_done() {
    let g = Graph::new();
    let ramp = g.func("ramp", |[x]| x.cast::<u16>());
    let mut trial = Trial::new(list![], list![ramp]);
    trial.call(vec![], vec![Shape::new([0], [3], Layout::Dense, 56)]);
    trial.passes_on_simulator(g.schedule().gpu_blocks(ramp.loops()), "host-vulkan");
    assert!(trial.events().contains(&Event::DeviceFailed));
}

#[test]
fn an_overflow_is_refused_in_a_stored_stage_whose_value_is_unused() {
    let g = Graph::new();
    let huge = g.func("huge", |[x]| (x * (1 << 30) * (1 << 30)).cast::<i64>());
    let copy = g.func("copy", |[x]| huge.at(x));
    let out = g.func("out", |[x]| select(g.constant::<bool>(false), copy.at(x), 1));
    let [fitting, overflowing] = [2, 3].map(|extent| {
        let mut trial = Trial::new(list![], list![out]);
        trial.call(vec![], vec![Shape::new([0], [extent], Layout::Dense, 57)]);
        trial
    });
    let mut s = g.schedule();
    for stored in [huge, copy] {
        assert_eq!(fitting.outcome(s.compute_root(stored), &Target::host()), Outcome::Agreed);
        let outcome = overflowing.outcome(&s, &Target::host());
        assert!(matches!(&outcome, Outcome::Refused(cause) if cause.contains("could overflow")), "{outcome:?}");
    }
}

#[test]
fn the_gap_between_two_taps_may_depend_on_the_first() {
    let g = Graph::new();
    let image = g.input::<u8, 1>("image");
    let next = g.func("next", |[x]| image.at(x + (image.at(x) & 1).cast::<Idx>()));
    let out = g.func("out", |[x, _]| next.at(x / 4));
    let mut trial = Trial::new(list![image], list![out]);
    let input = Given::Buffer(ElementType::U8, Shape::new([0], [12], Layout::Dense, 60));
    trial.call(vec![input], vec![Shape::new([0, 0], [40, 3], Layout::Dense, 45)]);
    for lanes in [2, 16] {
        let mut s = g.schedule();
        let points = s.fuse(out.loops()[0], out.loops()[1]);
        s.vectorize(points, lanes);
        trial.passes(&s);
    }
}

#[test]
fn a_merged_loop_that_never_runs_asks_nothing_of_a_window() {
    let g = Graph::new();
    let f2 = g.func("f2", |[_, _]| g.constant::<i16>(1));
    let f3 = g.func("f3", |[_, _]| (g.constant::<u32>(1), g.constant::<u32>(1)));
    let [_, y] = f3.coords();
    let r3 = g.domain("r3", 0, 2).coords();
    f3.at_mut((r3[0], y)).set(
        g.combiner("affine", (g.constant::<u32>(1), g.constant::<u32>(0)), |(a0, a1), (b0, b1)| {
            (a0 * b0, (a1 * b0) + b1)
        })
        .apply(
            (f3.at((r3[0] - 1, y)).0, f3.at((r3[0] - 1, y)).1),
            (f2.at((r3[0] + 1, 0)).cast::<u32>(), f2.at((r3[0], 2)).cast::<u32>() + f2.at((r3[0], y)).cast::<u32>()),
        ),
    );
    let mut s = g.schedule();
    let FactoredScan { within: Reduction { stage: f8, .. }, totals: Reduction { stage: f9, .. }, .. } =
        s.factor_scan(f3.updates()[0].any_loops()[0], 16);
    let f11 = s.in_all(f2);
    let l41 = s.fuse(f9.updates()[0].any_loops()[1], f9.updates()[0].any_loops()[2]);
    let Tile { outer: [l42, l44], .. } = s.tile([f9.updates()[0].any_loops()[0], l41], [8, 4]);
    let l46 = s.fuse(l42, l44);
    s.unroll(l46, 2);
    s.reorder([f8.updates()[0].any_loops()[2], f8.updates()[0].any_loops()[1], f8.updates()[0].any_loops()[0]]);
    s.compute_with(f8.updates()[0].any_loops()[0], l46);
    s.compute_at(f11, l46);
    s.store_root(f11);
    let mut trial = Trial::new(list![], list![f3]);
    trial.call(vec![], vec![Shape::new([0, -4], [1, 1], Layout::Dense, 10)]);
    trial.passes(&s);
}

#[test]
fn lanes_past_a_tail_that_moves_with_a_wave_store_no_sums() {
    let g = Graph::new();
    let count = g.param::<i32>("count");
    for has_condition in [false, true] {
        let out = g.func("out", |[_]| (g.constant::<u32>(5), g.constant::<u32>(1)));
        let ([x], domain) = (out.coords(), g.domain("r", (0, 0), (1, count.cast::<Idx>())));
        let r = if has_condition { domain.where_(|r| r[1].ne(1)).coords() } else { domain.coords() };
        out.at_mut(x).add((1, (r[0] + r[1]).cast::<u32>()));
        let (loops, mut s) = (out.updates()[0].any_loops(), g.schedule());
        let (pairs, lanes) = s.split(loops[0], 2);
        s.skew(pairs, loops[1], 2);
        s.vectorize(lanes, 2);
        let mut trial = Trial::new(list![count], list![out]);
        for count in [1, 4] {
            trial.call(vec![Given::scalar::<i32>(count)], vec![Shape::new([0], [3], Layout::Dense, 60)]);
        }
        trial.passes(&s);
    }
}

#[test]
fn waves_are_skewed_with_a_loop_that_is_made_from_their_steps() {
    let g = Graph::new();
    let input = g.input::<i64, 2>("input");
    let out = g.func("out", |[_, _]| g.constant::<i64>(1));
    let [x, y] = out.coords();
    let [r] = g.domain("r", 0, input.extents()[1]).coords();
    let latest = g.combiner("latest", g.constant::<i64>(0), |a, b| select(b.ne(0), b, a)).trusted();
    out.at_mut((x, y)).combine(latest, r.cast::<i64>());
    let mut s = g.schedule();
    let loops = s.rfactor([out.updates()[0].any_loops()[0]]).merge.any_loops();
    let (first, step) = s.skew(loops[1], loops[2], 1);
    let (second, step) = s.skew(loops[0], step, 1);
    let (tiles, within) = s.split(second, 2);
    s.reorder([within, step]);
    s.skew(tiles, first, 1);
    let mut trial = Trial::new(list![input], list![out]);
    let shape = |extents| Shape::new([0, 0], extents, Layout::Dense, 63);
    trial.call(vec![Given::Buffer(ElementType::I64, shape([1, 2]))], vec![shape([2, 2])]);
    trial.passes(&s);
}

#[test]
fn waves_are_fused_with_a_loop_that_is_made_from_their_steps() {
    let g = Graph::new();
    let out = g.func("out", |[_, _]| g.constant::<i32>(1));
    let ([x, y], [r]) = (out.coords(), g.domain("r", 0, 1).coords());
    out.at_mut((x, y)).add(r.cast::<i32>() + 1);
    let (loops, mut s) = (out.updates()[0].any_loops(), g.schedule());
    let (first, step) = s.skew(loops[1], loops[2], 1);
    let (rows, row) = s.split(first, 2);
    s.reorder([row, step]);
    let (second, step) = s.skew(loops[0], step, 1);
    let (columns, column) = s.split(second, 2);
    s.reorder([column, step]);
    s.fuse(columns, rows);
    s.reorder([step, row]);
    let mut trial = Trial::new(list![], list![out]);
    for extents in [[3, 3], [5, 12]] {
        trial.call(vec![], vec![Shape::new([0, -2], extents, Layout::Dense, 80)]);
    }
    trial.passes(&s);
}

#[test]
fn fused_slanted_tiles_of_a_repeated_stage_are_skewed_again() {
    let g = Graph::new();
    let stepped = g.domain("cells", (0, -6), (1, 10)).repeat(
        "stepped",
        g.constant::<Idx>(3),
        |[_, _]| g.constant::<u8>(1),
        |_, step| g.func("next", |[_, _]| step.cast::<u8>()),
    );
    let out = g.func("out", |[_, _]| stepped.at((0, 3)));
    let (loops, mut s) = (stepped.steps().unwrap().stage.updates()[0].any_loops(), g.schedule());
    let (first, step) = s.skew(loops[2], loops[0], 1);
    let (rows, row) = s.split(first, 2);
    s.reorder([row, step]);
    let (second, step) = s.skew(loops[1], step, 1);
    let (columns, column) = s.split(second, 2);
    let tiles = s.fuse(columns, rows);
    let (_, tile) = s.skew(row, tiles, 2);
    s.reorder([column, step, tile]);
    let mut trial = Trial::new(list![], list![out]);
    trial.call(vec![], vec![Shape::new([0, 0], [1, 1], Layout::Dense, 86)]);
    trial.passes(&s);
}

#[test]
fn a_point_is_printed_in_a_step_that_does_not_need_it() {
    let g = Graph::new();
    let mut printer = None;
    let out = g.domain("cells", 0, 1).repeat(
        "out",
        g.constant::<Idx>(2),
        |[_]| g.constant::<i16>(1),
        |now, _| {
            let edged = now.repeat_edge();
            let shown = g.func("shown", |[x]| edged.at(x).print_when(g.constant::<bool>(true), "line", &[x.into()]));
            printer = Some(shown);
            g.func("next", |[_]| g.constant::<i16>(1) - shown.at((now.at(0) % 2).cast::<Idx>()))
        },
    );
    let mut trial = Trial::new(list![], list![out]);
    trial.vary(&["line"]).call(vec![], vec![Shape::new([0], [1], Layout::Dense, 18)]);
    trial.passes(g.schedule().compute_root(printer.unwrap()));
}

#[test]
fn lanes_that_only_a_guard_keeps_apart_do_not_copy_their_sums() {
    let g = Graph::new();
    let out = g.func("out", |[_]| g.domain("r", (0, 0), (1, 2)).sum(g.constant::<i32>(1)));
    let (mut s, loops) = (g.schedule(), g.stage_named("sum over r").unwrap().updates()[0].any_loops());
    let (wave, step) = s.skew(loops[0], loops[1], 2);
    let (second, _) = s.skew(step, wave, 1);
    s.vectorize(second, 2);
    let mut trial = Trial::new(list![], list![out]);
    trial.call(vec![], vec![Shape::new([0], [1], Layout::Dense, 91)]);
    trial.passes(&s);
}

#[test]
fn a_stage_that_decides_whether_a_loop_checks_is_not_skipped() {
    let g = Graph::new();
    let (input, is_wanted) = (g.input::<i16, 1>("input"), g.param::<bool>("is_wanted"));
    let start = input.mirror_interior();
    let out = g.func("out", |[x]| {
        let checked = |_| start.at(x).cast::<u32>().require(x.cast::<bool>(), "check", &[x.into()]);
        let last = g.iterate("r", 1, -start.at(0).cast::<u32>(), |held| held.cast::<i8>().lt(18), checked);
        select(is_wanted, last.cast::<i32>(), g.constant::<i32>(1))
    });
    let mut trial = Trial::new(list![input, is_wanted], list![out]);
    let values = Given::Buffer(ElementType::I16, Shape::new([0], [1], Layout::Dense, 18));
    trial.call(vec![values, Given::scalar::<bool>(false)], vec![Shape::new([0], [1], Layout::Dense, 87)]);
    trial.passes(g.schedule().compute_root(start));
}

#[test]
fn a_kernel_chooses_between_an_input_and_what_it_has_just_written() {
    let g = Graph::new();
    let input = g.input::<u64, 2>("input");
    let out = g.domain("r", (0, 0), (9, 1)).recursive(
        "out",
        |[x, y]| (input.at((x, y)), g.constant::<u64>(1)),
        |own, [x, y]| (g.constant::<u64>(1), own.at((x, y - 1)).0 + own.at((x - 1, y)).0),
    );
    let mut trial = Trial::new(list![input], list![out]);
    let values = Given::Buffer(ElementType::U64, Shape::new([-1, -1], [10, 2], Layout::Dense, 82));
    trial.call(vec![values], vec![Shape::new([0, 0], [9, 1], Layout::Dense, 70)]);
    trial.passes_on_gpu(g.schedule().gpu_single_thread(out));
}

#[test]
fn the_constants_of_a_kernel_s_index_wrap_as_they_are_summed() {
    let g = Graph::new();
    let cells = g.domain("r", (1, 0), (13, 2));
    let one = g.constant::<u16>(1);
    let out = cells.repeat("out", g.constant::<Idx>(0), |[_, _]| one, |_, _| g.func("next", |[_, _]| one));
    let mut s = g.schedule();
    s.skew(out.loops()[0], out.loops()[1], 3);
    let mut trial = Trial::new(list![], list![out]);
    trial.call(vec![], vec![Shape::new([1, 0], [13, 2], Layout::Dense, 63)]);
    trial.passes_on_gpu(s.gpu_single_thread(out));
}

#[test]
fn a_step_repeats_the_edge_of_its_domain_although_its_storage_is_wider() {
    let (g, mut source) = (Graph::new(), None);
    let cells = g.domain("r", (0, 0), (4, 3));
    let out = cells.repeat(
        "out",
        g.constant::<Idx>(2),
        |[x, _]| x.cast::<f32>(),
        |now, _| {
            let src = *source.insert(now.repeat_edge());
            g.func("next", |[x, y]| src.at((x + 1, y)) + src.at((x - 2, y)))
        },
    );
    let (src, mut s) = (source.unwrap(), g.schedule());
    s.align_bounds(out.steps().unwrap().stage.loops()[0], 8, 3).compute_root(src).vectorize(src.loops()[0], 4);
    Trial::new(list![], list![out]).call(vec![], vec![Shape::new([0, 0], [4, 3], Layout::Dense, 21)]).passes(&s);
}

#[test]
fn fast_math_leaves_alone_a_coordinate_that_an_inlined_stage_uses_only_as_a_value() {
    let g = Graph::new();
    let image = g.input::<f64, 2>("image");
    let ninth = g.func("ninth", |[x, y]| image.at((x, 0)) / 9.0 - y.cast::<i8>().cast::<f64>());
    let out =
        g.func("out", |[x, y]| ninth.at((0, ((ninth.at((x, y)) * 2f64.powi(52)).cast::<i64>() % 5).cast::<Idx>())));
    let (mut trial, shape) =
        (Trial::new(list![image], list![out]), |seed| Shape::new([0, 0], [64, 1], Layout::Dense, seed));
    trial.call(vec![Given::Buffer(ElementType::F64, shape(34))], vec![shape(62)]);
    trial.fast_math(&[1e-12]).passes(&g.schedule());
}

#[test]
fn a_simulated_kernel_is_not_compiled_again_for_a_large_buffer() {
    let g = Graph::new();
    let image = g.input::<u8, 2>("image");
    let src = image.repeat_edge();
    let out = g.domain("r", (0, 0), (1, 1)).recursive(
        "out",
        |[_, _]| g.constant::<i32>(1),
        |_, [_, y]| src.at((0, y.cast::<i32>().abs().cast::<Idx>())).cast::<i32>(),
    );
    let (mut trial, shape) = (Trial::new(list![image], list![out]), Shape::new([0, 0], [1, 1], Layout::Dense, 38));
    trial.call(vec![Given::Buffer(ElementType::U8, shape.clone())], vec![shape]);
    let mut s = g.schedule();
    s.gpu_single_thread(out).compute_at(src, out.loops()[1]);
    let outcome = trial.simulated_outcome(&s, &"host-opencl".parse().unwrap());
    assert!(matches!(&outcome, Outcome::Refused(cause) if cause.contains("limit of the simulator")), "{outcome:?}");
}

#[test]
fn a_reduction_of_an_iteration_s_state_is_made_again_in_each_step() {
    let g = Graph::new();
    let twice = g.func("twice", |[x]| g.domain("r", 0, 2).sum(x.cast::<i8>()));
    let stepped = g.func("stepped", |[x]| {
        g.iterate("steps", 5, x.cast::<i8>(), |_| g.constant(true), |now| twice.at(now.cast::<Idx>()))
    });
    let tested = g.func("tested", |[x]| {
        g.iterate("steps", 50, x.cast::<i8>(), |now| twice.at(now.cast::<Idx>()).lt(30), |now| now + 1)
    });
    let row = || Shape::new([0], [20], Layout::Dense, 31);
    let mut trial = Trial::new(list![], list![stepped, tested]);
    trial.call(vec![], vec![row(), row()]).passes(&g.schedule());
    trial.passes(g.schedule().vectorize(stepped.loops()[0], 8).vectorize(tested.loops()[0], 8));
}

#[test]
fn the_start_of_an_iteration_is_not_read_ahead_of_one_that_takes_no_steps() {
    let g = Graph::new();
    let (image, count, always) = (g.input::<i32, 2>("image"), g.param::<i32>("count"), g.constant(true));
    let out = g.func("out", |[y]| {
        let inner = g.iterate("inner", 3, image.at((0, y)), |_| always, |now| now * 3);
        g.iterate("outer", count.cast::<Idx>(), g.constant::<i32>(1), |_| always, |now| now + inner)
    });
    let mut trial = Trial::new(list![image, count], list![out]);
    for (count, first) in [(2, 0), (0, 1), (0, 1 << 28)] {
        let image = Given::Buffer(ElementType::I32, Shape::new([0, 0], [1, 1], Layout::Dense, 88));
        trial.call(vec![image, Given::scalar::<i32>(count)], vec![Shape::new([first], [1], Layout::Dense, 73)]);
    }
    trial.passes(&g.schedule());
}

#[test]
fn a_condition_on_an_iteration_s_state_or_result_holds_for_each_lane_by_itself() {
    let g = Graph::new();
    let table = g.table::<i32, 1>("table", [4], &[5, 7, 11, 13]);
    let rest = g.func("rest", |[x]| g.iterate("steps", 9, x.cast::<i32>(), |now| now.gt(2), |now| now - 3));
    let marked = g.func("marked", |[_]| g.constant::<i32>(1));
    let [at] = g.domain("r", 0, 20).where_(|[at]| rest.at(at).gt(0)).coords();
    marked.at_mut(at).set(7);
    let if_odd = g.func("if_odd", |[k]| {
        let terms = g.domain("terms", 0, 4).where_(|_| (k.cast::<i32>() % 2).eq(1));
        terms.sum(table.at(terms.coords()))
    });
    let summed = g.func("summed", |[x]| {
        g.iterate("steps", 4, x.cast::<i32>(), |now| now.lt(100), |now| now + 1 + if_odd.at(now.cast::<Idx>()))
    });
    let (mut s, row) = (g.schedule(), || Shape::new([0], [20], Layout::Dense, 49));
    s.vectorize(marked.updates()[0].any_loops()[0], 4).vectorize(summed.loops()[0], 4);
    Trial::new(list![], list![marked, summed]).call(vec![], vec![row(), row()]).passes(&s);
}
