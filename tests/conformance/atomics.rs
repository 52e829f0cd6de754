//! Updates from many threads at once, with each operator on each type.

use tintype::{ElementType, Graph, Idx};

use crate::harness::{Case, Grid, Region, for_types, list};

const BINS: usize = 4;

for_types!(each_operator_on: bool i8 u8 i16 u16 i32 u32 i64 u64 f32 f64);
fn each_operator_on(element: ElementType) {
    let g = Graph::new();
    let (input, keys) = (g.any_input("input", element, 1), g.input::<u8, 1>("keys"));
    let start = g.any_input("start", element, 1);
    let [r] = g.domain("r", 0, keys.extents()[0]).coords();
    let (bin, value) = (keys.at(r).cast::<Idx>() % BINS as i32, input.at(&[r]));
    let operators: &[&str] = match element {
        ElementType::Bool => &["and", "or", "xor"],
        ElementType::F32 | ElementType::F64 => &["add", "mul", "min", "max"],
        _ => &["add", "mul", "min", "max", "and", "or", "xor"],
    };
    let (mut s, mut gpu, mut stages) = (g.schedule(), g.schedule(), Vec::new());
    for &operator in operators {
        let stage = g.any_func(operator, 1, |x| vec![start.at(x)]);
        let place = stage.at_mut(&[bin]);
        let update = match operator {
            "add" => place.add(value),
            "mul" => place.mul(value),
            "min" => place.min(value),
            "max" => place.max(value),
            "and" => place.and(value),
            "or" => place.or(value),
            _ => place.xor(value),
        };
        let [r] = update.loops();
        let (piece, _) = s.atomic(update).split(r, 16);
        s.parallel(piece);
        gpu.gpu_single_thread(stage).atomic(update).gpu_tile([r], [16]);
        stages.push(stage);
    }

    // Floats are 1 and -1, which give the same sum and product in any order.
    let values = |region: &Region| match element {
        ElementType::F32 => {
            Grid::from_raw(element, region, |at| u64::from(at % 3 == 0) << 31 | u64::from(1f32.to_bits()))
        }
        ElementType::F64 => Grid::from_raw(element, region, |at| u64::from(at % 3 == 0) << 63 | 1f64.to_bits()),
        _ => Grid::noise(element, region, 1),
    };
    let (mut case, bins) = (Case::new(list![input, keys, start], stages), Region::new([0], [BINS]));
    for count in [0, 1, 9, 3000] {
        let row = Region::new([0], [count]);
        case.call(list![values(&row), Grid::noise(ElementType::U8, &row, 2), values(&bins)], bins.clone());
    }
    case.on_cpu(&s);
    if matches!(element, ElementType::I32 | ElementType::U32 | ElementType::F32) {
        case.on_gpu(&gpu);
    }
}
