//! Updates from many threads at once, with each operator on each type.

use tintype::{ElementType, Graph, Idx};

use crate::harness::{Case, Grid, Region, for_types, list};

const BINS: usize = 4;

for_types!(each_operator_on: bool i8 u8 i16 u16 i32 u32 i64 u64 f16 f32 f64);
fn each_operator_on(element: ElementType) {
    let g = Graph::new();
    let (input, keys) = (g.any_input("input", element, 1), g.input::<u8, 1>("keys"));
    let start = g.any_input("start", element, 1);
    let [r] = g.domain("r", 0, keys.extents()[0]).coords();
    let (bin, value) = (keys.at(r).cast::<Idx>() % BINS as i32, input.at(&[r]));
    let operators: &[&str] = match element {
        ElementType::Bool => &["and", "or", "xor"],
        ElementType::F16 | ElementType::F32 | ElementType::F64 => &["add", "mul", "min", "max"],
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
        ElementType::F16 => Grid::from_raw(element, region, |at| u64::from(at % 3 == 0) << 15 | 0x3c00),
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
    case.on_gpu(&gpu);
}

for_types!(in_shared_memory_and_between_lanes: bool i8 u16 f16 i64 f64);
fn in_shared_memory_and_between_lanes(element: ElementType) {
    let g = Graph::new();
    let (input, keys) = (g.any_input("input", element, 2), g.input::<u8, 1>("keys"));
    let [r] = g.domain("r", 0, 40).coords();
    let [sums, least] = ["sums", "least"].map(|name| g.any_func(name, 2, |p| vec![input.at(p)]));
    let updates = [sums, least].map(|stage| {
        let y = stage.coords()[1];
        // All the lanes of `least` go to one point.
        let bin = if stage == sums { keys.at(r).cast::<Idx>() % BINS as i32 } else { g.constant::<Idx>(1) };
        let (place, value) = (stage.at_mut(&[bin, y]), input.at(&[r, y]));
        match (element, stage == sums) {
            (ElementType::Bool, true) => place.xor(value),
            (ElementType::Bool, false) => place.and(value),
            (_, true) => place.add(value),
            (_, false) => place.min(value),
        }
    });
    let out = g.any_func("out", 2, |p| vec![sums.at(p), least.at(p)]);
    let all = Region::new([0, 0], [40, 3]);
    let values = match element {
        ElementType::F16 => Grid::from_raw(element, &all, |at| u64::from(at % 3 == 0) << 15 | 0x3c00),
        ElementType::F64 => Grid::from_raw(element, &all, |at| (at as f64 % 7.0).to_bits()),
        _ => Grid::noise(element, &all, 1),
    };
    let mut case = Case::new(list![input, keys], vec![out]);
    case.call(list![values, Grid::noise(ElementType::U8, &Region::row(40), 2)], Region::new([0, 0], [BINS, 3]));
    let (mut s, [x, y]) = (g.schedule(), [0, 1].map(|d| out.loops()[d]));
    s.bound(x, 0, BINS as i32).gpu_blocks([y]).gpu_threads([x]);
    for (stage, update) in [sums, least].into_iter().zip(updates) {
        s.compute_at(stage, y).vectorize(stage.loops()[0], 4).atomic(update).gpu_lanes(update.any_loops()[0]);
    }
    case.on_gpu(&s);
}

for_types!(a_histogram_has_every_count_in: u8 f16 u64);
fn a_histogram_has_every_count_in(element: ElementType) {
    let g = Graph::new();
    let keys = g.input::<u8, 1>("keys");
    let [r] = g.domain("r", 0, keys.extents()[0]).coords();
    let counts = g.any_func("counts", 1, |_| vec![g.any_constant(element, 0)]);
    let update =
        counts.at_mut(&[keys.at(r).cast::<Idx>() % 13]).add(tintype::AnyExpr::from(g.constant::<i32>(1)).cast(element));
    let out = g.func("out", |[x]| counts.at(&[x]).cast(ElementType::I32).typed::<i32>());
    let mut case = Case::new(list![keys], list![out]);
    let keys = Grid::from_raw(ElementType::U8, &Region::row(13 * 200), |at| at as u64 % 13);
    case.call(list![keys], Region::row(13)).gives(0, [200i32; 13]);
    let ([r], mut cpu, mut gpu) = (update.loops(), g.schedule(), g.schedule());
    let (piece, _) = cpu.compute_root(counts).atomic(update).split(r, 50);
    case.on_every_cpu(cpu.parallel(piece));
    gpu.gpu_single_thread(counts).gpu_single_thread(out).atomic(update).gpu_tile([r], [64]);
    case.on_gpu(&gpu);
}
