//! Correct kernels that a GPU's driver compiles wrongly without a workaround. Only that GPU can fail these.

use tintype::{AnyExpr, AnyFunc, Artifact, ElementType, Graph, Idx, Schedule};

use crate::harness::pointwise::{Pointwise, operations};
use crate::harness::trial::{Given, Shape, Trial};
use crate::harness::{Layout, for_types, list, values};

for_types!(moved_bits: i16 u16 u32 i64);
fn moved_bits(element: ElementType) {
    use ElementType::*;
    let width = values::bits(element) as i32;
    Pointwise::new(element).check(|a, b| {
        let (word, half) = (b.cast(U32) & 0xffff, a.cast(U16));
        let byte = |at: i32| ((a ^ b) >> (8 * at)).cast(U8).cast(element);
        let reversed = |step: i32| {
            let field = |at: i32| ((a >> at) & ((1 << step) - 1)) << (width - step - at);
            (0..width).step_by(step as usize).map(field).reduce(|all, field| all | field).unwrap()
        };
        operations![
            (a + 1).rotate_left(8),
            (a + 2).rotate_right(width / 2),
            (a << 8) | (b >> (width - 8)),
            (half << 8) ^ (half >> 8),
            half * 256 + half / 256,
            (!half << 8) | ((!half >> 4) >> 4),
            (word << 8 | word >> 8).cast(U16),
            ((byte(0) << 8) | byte(1)).cast(U16),
            ((byte(2) << 8) | byte(3)).cast(U16),
            reversed(1),
            reversed(8),
            (a & 1).cast(I32) * b.cast(I32),
            (b.cast(I32) & 1) * a.cast(I32),
        ]
    });
}

for_types!(negations: i8 u8 i16 i32 i64);
fn negations(element: ElementType) {
    use ElementType::*;
    // A negation that has a second use is not folded away, so these take two kernels.
    Pointwise::new(element).check(|a, b| {
        operations![a.max(b.abs()), b.min((b + 1).min(-a)), (-(a ^ b)).cast(I8).cast(I16), (!(a | b).cast(I8) + 1) >> 1]
    });
    Pointwise::new(element)
        .check(|a, b| operations![a.cast(I32).max(b.cast(I32).abs()), (-a).cast(I16), a.lt(-b).select(a + 7, -b)]);
}

#[test]
fn a_maximum_of_16_bits_is_compared() {
    Pointwise::new(ElementType::I16)
        .check(|a, b| operations![a % b.max(0), (a + 1).gt(b).select(a, (a + 1).max(b) * 3)]);
}

for_types!(the_low_half_of_a_converted_float: i64 u64);
fn the_low_half_of_a_converted_float(element: ElementType) {
    use ElementType::*;
    Pointwise::new(element)
        .check(|a, b| operations![a.cast(F32).cast(element).cast(I32), b.cast(F32).cast(element).cast(U16)]);
}

#[test]
fn folded_parameters_get_the_workarounds_that_literals_do() {
    let g = Graph::new();
    let (input, [nought, eight]) = (g.input::<i32, 1>("input"), ["nought", "eight"].map(|name| g.param::<i32>(name)));
    let out = g.func("out", |[x]| {
        let (half, count) = (input.at(x + 2).cast::<u16>(), eight.cast::<u16>());
        (input.at(x).max(input.at(x + 1).max(nought - input.at(x + 1))), (half << count) | (half >> count))
    });
    let mut s = g.schedule();
    s.gpu_constant(nought).gpu_constant(eight).gpu_tile(out.loops(), [32]);
    let row = |length| Shape::new([0], [length], Layout::Dense, 1);
    Trial::new(list![input, nought, eight], list![out])
        .call(vec![Given::Buffer(ElementType::I32, row(52)), Given::scalar(0), Given::scalar(8)], vec![row(50)])
        .passes_on_gpu(&s);
}

#[test]
fn an_unsigned_word_is_widened_and_shifted() {
    use ElementType::*;
    Pointwise::new(U32).check(|a, b| operations![a.cast(I64) << 3, b.cast(I32).cast(U64) << 3]);
}

for_types!(long_divisions_follow_each_other: i64 u64);
fn long_divisions_follow_each_other(element: ElementType) {
    use ElementType::*;
    Pointwise::new(element).check(|a, b| {
        let (first, divisor) = (a.cast(U16).cast(I64) % b.cast(U16).cast(I64), b >> (a >> 8));
        let second = (2 - a.cast(U16).cast(I64)) % first;
        // The shifts give operands of every length.
        operations![
            (second * (first + 15)).cast(U32),
            a / divisor,
            (a >> b) % divisor,
            (a / divisor * divisor) % divisor
        ]
    });
}

#[test]
fn two_coordinates_are_divided_in_one_iteration() {
    let g = Graph::new();
    let phase = g.func("phase", |[x, _]| ((x + 1) % 3).cast::<i16>().cast::<u8>());
    let out = g.func("out", |[x, _]| phase.at((x, 0)).cast::<i16>());
    let mut s = g.schedule();
    let copy = s.in_(phase, [AnyFunc::from(out)]);
    let tile = s.compute_root(copy).tile(copy.loops(), [8, 2]);
    let points = s.gpu_blocks(tile.outer).compute_at(phase, tile.inner[1]).fuse(phase.loops()[0], phase.loops()[1]);
    s.unroll(points, 2);
    Trial::new(list![], list![out]).call(vec![], vec![Shape::new([0, 0], [6, 1], Layout::Dense, 89)]).passes_on_gpu(&s);
}

#[test]
fn the_lowest_bit_of_a_long_counter_picks_a_row() {
    let g = Graph::new();
    let input = g.input::<i32, 3>("input");
    let mirrored = input.mirror_image();
    let out = g.func("out", |[x, y, z]| mirrored.at((0, 0, z + 1)) - mirrored.at((x, y, z)));
    let mut s = g.schedule();
    s.compute_at(mirrored, out.loops()[2]).store_root(mirrored).gpu_single_thread(mirrored);
    let point = |seed| Shape::new([0, 0, 0], [1, 1, 1], Layout::Dense, seed);
    Trial::new(list![input], list![out])
        .call(vec![Given::Buffer(ElementType::I32, point(20))], vec![point(34)])
        .passes_on_gpu(&s);
}

#[test]
fn a_private_array_is_indexed_by_a_remainder() {
    let g = Graph::new();
    let ones = g.func("ones", |[_, _, _]| g.constant::<i32>(1));
    let out = g.func("out", |[x, y, z]| ones.at((x, y, z % 3)).cast::<i16>());
    let ([x, y, z], mut s) = (out.loops(), g.schedule());
    let (block, lane) = s.vectorize(x, 2).split(x, 1);
    s.reorder([y, z, lane, block]).gpu_blocks([block]).gpu_lanes(lane).compute_at(ones, y);
    Trial::new(list![], list![out])
        .call(vec![], vec![Shape::new([0, 0, -1], [1, 1, 1], Layout::Dense, 58)])
        .passes_on_gpu(&s);
}

/// Each thread looks a value up in a table of its own, in two unrolled iterations of each of its bodies.
fn look_up_privately<R>(
    element: ElementType,
    length: i32,
    then: impl for<'g> FnOnce(&Trial<'g>, &Schedule<'g>) -> R,
) -> R {
    let g = Graph::new();
    let input = g.input::<u16, 1>("input");
    let table = g.any_func("table", 1, |k| vec![AnyExpr::from(k[0] * 7).cast(element)]);
    let out = g.any_func("out", 1, |x| vec![table.at(&[input.at(x[0]).cast::<Idx>() % length])]);
    let mut s = g.schedule();
    let (thread, step) = s.split(out.loops()[0], 2);
    s.unroll(step, 2).compute_at(table, step).gpu_tile([thread], [4]);
    let (row, mut trial) = (|seed| Shape::new([0], [11], Layout::Dense, seed), Trial::new(list![input], list![out]));
    then(trial.call(vec![Given::Buffer(ElementType::U16, row(1))], vec![row(2)]), &s)
}

for_types!(a_thread_has_as_much_memory_as_vulkan_is_allowed: u8 u16 i32 i64);
fn a_thread_has_as_much_memory_as_vulkan_is_allowed(element: ElementType) {
    look_up_privately(element, 12288 / element.bytes() as i32, |trial, s| trial.passes_on_gpu(s));
}

#[test]
fn more_memory_for_a_thread_is_refused_on_vulkan_alone() {
    look_up_privately(ElementType::I32, 3073, |trial, s| {
        let emit = |target: &str| trial.pipeline().emit(s, &target.parse().unwrap(), Artifact::CSource);
        let error = emit("host-vulkan").unwrap_err();
        let [mistake] = error.mistakes() else { panic!("{error}") };
        assert!(
            mistake.cause().ends_with("stores 12292 bytes for itself, but the limit on Vulkan is 12288"),
            "{error}"
        );
        assert_eq!(mistake.location().file(), file!());
        emit("host-cuda").unwrap();
    });
}

#[test]
fn two_rows_of_one_buffer_have_addresses_of_their_own() {
    let g = Graph::new();
    let rows = g.func("rows", |[_, y]| (y.cast::<u16>().cast::<i32>(), g.constant::<i32>(1)));
    let [never] = g.domain("never", 0, 0).coords();
    rows.at_mut((never, never)).add((1, 1));
    let out = g.func("out", |[x, y]| (rows.at((x, y - 2)).0 + rows.at((x, y)).0) ^ rows.at((x, y)).1);
    let corner = g.func("corner", |[_, _]| g.constant::<i32>(8));
    corner.at_mut((0, 0)).xor(rows.at((0, 0)).0);
    let ([x, y], mut s) = (out.loops(), g.schedule());
    let (block, lane) = s.vectorize(x, 4).split(x, 2);
    s.reorder([y, lane, block]).gpu_blocks([block]).gpu_lanes(lane).split(y, 2);
    let shapes = vec![Shape::new([0, 0], [4, 2], Layout::Spread, 91), Shape::new([0, 0], [1, 1], Layout::Dense, 48)];
    Trial::new(list![], list![out, corner]).call(vec![], shapes).passes_on_gpu(&s);
}

/// On Vulkan, NVIDIA makes one instruction of a plain comparison and the choice after it, and that flushes.
#[test]
fn a_clamp_by_constants_keeps_subnormal_numbers() {
    Pointwise::new(ElementType::F32).check(|a, _| {
        operations![a.min(1.0), a.max(-1.0), a.clamp(-2.0, 3.0), a.max(0.0), a.abs(), a.lt(0.5).select(a, 0.5)]
    });
    Pointwise::new(ElementType::F32).check(|a, b| {
        operations![a.min(0.0), a.max(-0.0), a.le(-2.0), a.min(b), a.lt(b), a.clamp(0.0, 9.0).cast(ElementType::U8)]
    });
}
