//! Running totals along `gpu_lanes`, with rows of lanes narrower and wider than the subgroups of any device.

use tintype::{ElementType, Graph, Loop, Schedule};

use crate::harness::{Case, Grid, Region, for_types, list, machines};

const SIZES: [[usize; 2]; 4] = [[0, 2], [1, 1], [37, 3], [300, 5]];

/// A block has `rows` of `lanes` each, and takes `unrolled` steps at a time.
fn in_lanes<'g>(s: &mut Schedule<'g>, [along, y]: [Loop<'g>; 2], [lanes, rows, unrolled]: [u32; 3]) {
    let ((step, lane), (block, row)) = (s.split(along, lanes), s.split(y, rows));
    s.gpu_blocks([block]).gpu_threads([row]).gpu_lanes(lane).unroll(step, unrolled);
}

for_types!(running_totals_of_each_operator: u8 i32 u64);
fn running_totals_of_each_operator(element: ElementType) {
    let g = Graph::new();
    let input = g.any_input("input", element, 2);
    let width = input.extents()[0];
    let ([r], mut s) = (g.domain("r", 1, width - 1).coords(), g.schedule());
    let shapes =
        [("add", [32, 2, 4]), ("mul", [4, 8, 1]), ("min", [128, 1, 2]), ("xor", [6, 3, 3]), ("back", [1, 2, 2])];
    let stages = shapes.map(|(name, shape)| {
        let stage = g.any_func(name, 2, |at| vec![input.at(at)]);
        let y = stage.coords()[1];
        let (place, previous) = (stage.at_mut(&[r, y]), stage.at(&[r - 1, y]));
        let update = match name {
            "add" => place.add(previous),
            "mul" => place.mul(previous),
            "min" => place.min(previous),
            "xor" => place.xor(previous),
            _ => stage.at_mut(&[width - 1 - r, y]).set(stage.at(&[width - r, y]) - input.at(&[r, y])),
        };
        s.any_gpu_tile(&stage.loops(), &[8, 4]);
        in_lanes(&mut s, update.loops(), shape);
        stage
    });
    let mut case = Case::new(list![input], stages.to_vec());
    case.call_each(SIZES.map(|size| Region::new([0, 0], size)), |region| list![Grid::noise(element, region, 1)]);
    case.check_kernels(&s, if element == ElementType::I32 { machines::gpu() } else { machines::quick_gpu() });
    case.on_simulator(&s);
}

#[test]
fn a_sum_along_rows_keeps_its_carry_in_a_register_and_a_whole_block_can_share_a_row() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let sums = g.unwritten::<f32, 2>("sums");
    let ([_, y], [r]) = (sums.coords(), g.domain("r", 1, input.extents()[0] - 1).coords());
    let first = sums.at_mut((0, y)).set(input.at((0, y)).cast::<f32>());
    let update = sums.at_mut((r, y)).set(sums.at((r - 1, y)) + input.at((r, y)).cast::<f32>());
    // Small whole numbers have the same sum in any order.
    let mut case = Case::new(list![input], list![sums]).with_fast_math();
    let regions = [[1, 1], [300, 5], [4500, 2]].map(|size| Region::new([0, 0], size));
    case.call_each(regions, |region| list![Grid::noise(ElementType::U8, region, 1)]);
    for shape in [[32, 4, 8], [256, 1, 4], [1024, 1, 2]] {
        let mut s = g.schedule();
        s.gpu_tile(first.loops(), [8]);
        in_lanes(&mut s, update.loops(), shape);
        case.check_kernels(&s, machines::quick_gpu());
        let code = case.kernel_code(&s);
        assert!(code.contains("exchange(") && !code.contains("exchange nothing"), "{code}");
    }
}

#[test]
fn a_row_may_read_the_one_before_it() {
    let g = Graph::new();
    let (input, table) = (g.input::<u8, 2>("input"), g.unwritten::<u32, 2>("table"));
    let [x, y] = g.domain("pixels", (0, 0), input.extents()).coords();
    let before = table.at((x, y - 1)) + table.at((x - 1, y)) - table.at((x - 1, y - 1));
    let update = table.at_mut((x, y)).set(input.at((x, y)).cast::<u32>() + before);
    let out = g.func("out", |at| table.at(at));
    let mut case = Case::new(list![input], list![out]);
    case.call_each(SIZES.map(|size| Region::new([0, 0], size)), |region| {
        list![Grid::noise(ElementType::U8, region, 1)]
    });
    let mut s = g.schedule();
    let ((step, lane), tile) = (s.split(update.loops::<2>()[0], 64), s.gpu_tile(out.loops(), [32, 8]));
    s.unroll(step, 2).gpu_lanes(lane).compute_at(table, tile.blocks[0]);
    case.check_kernels(&s, machines::quick_gpu());

    let ([x, y], mut s) = (update.loops(), g.schedule());
    let ((step, lane), (row, once)) = (s.split(x, 64), s.split(y, 1));
    s.gpu_tile(out.loops(), [32, 8]);
    s.gpu_tile(table.loops(), [32, 8]);
    s.reorder([lane, step, row, once]).unroll(step, 2).gpu_lanes(lane).gpu_blocks([once]);
    case.on_gpu(&s);
    case.on_simulator(&s);
}

#[test]
fn rows_may_take_turns_in_one_row_of_lanes() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let (sums, taps) = (g.func("sums", |at| input.at(at)), g.domain("taps", 0, 3));
    let ([_, y], [r]) = (sums.coords(), g.domain("r", 1, input.extents()[0] - 1).coords());
    let term = taps.sum(input.at((r, y)) >> taps.coords()[0].cast::<i32>());
    let update = sums.at_mut((r, y)).set(sums.at((r - 1, y)) + term);
    let mut case = Case::new(list![input], list![sums]);
    case.call_each(SIZES.map(|size| Region::new([0, 0], size)), |region| {
        list![Grid::noise(ElementType::I32, region, 1)]
    });
    for place in 0..3 {
        let ([along, y], mut s) = (update.loops(), g.schedule());
        let ((step, lane), (block, row)) = (s.split(along, 16), s.split(y, 2));
        let mut order = vec![lane, step];
        order.insert(place, row);
        s.gpu_tile(sums.loops(), [8, 4]);
        s.reorder(order).gpu_blocks([block]).gpu_lanes(lane).unroll(row, 2);
        case.check_kernels(&s, machines::quick_gpu());
        case.on_simulator(&s);
    }
}
