//! Scalar parameters and the shapes of inputs, which must reach tasks and kernels intact.

use tintype::{AnyParameter, Element, ElementType, Graph, Idx, select};

use crate::harness::values::{self, with_type};
use crate::harness::{Case, Grid, Region, for_types, list, rows, scalar};

#[test]
fn one_of_every_type() {
    let g = Graph::new();
    let params = values::ALL_TYPES.map(|element| g.any_param(&format!("p_{element}"), element));
    let out = g.any_func("out", 1, |x| {
        let odd = tintype::AnyExpr::from((x[0] % 2).eq(1));
        params.map(|param| odd.select(param, odd.cast(param.ty()))).into()
    });
    let mut case = Case::new(params.map(AnyParameter::from).into(), vec![out]);
    let mut random = fastrand::Rng::with_seed(1);
    case.call_each(rows(), |_| {
        let any = |element| with_type!(element, T => scalar(T::from_raw(values::random(element, &mut random))));
        values::ALL_TYPES.map(any).into()
    });

    let x = out.loops()[0];
    case.on_every_cpu(g.schedule().vectorize(x, 8).parallel(x));
    let mut gpu = g.schedule();
    gpu.gpu_tile([x], [8]);
    case.on_gpu(&gpu);
}

#[test]
fn as_divisors_shift_counts_and_conditions() {
    let g = Graph::new();
    let (input, n, flag) = (g.input::<i32, 1>("input"), g.param::<i32>("n"), g.param::<bool>("flag"));
    let words = g.func("words", |[x]| {
        let a = input.at(x);
        (a / n, a % n, a << n, a >> n, select(flag, a, n))
    });
    let bytes = g.func("bytes", |[x]| {
        let (a, n) = (input.at(x).cast::<u8>(), n.cast::<u8>());
        (a / n, a << n, a >> n, a.cast::<i8>() >> n.cast::<i8>(), a.cast::<i64>() >> n.cast::<i64>())
    });
    let mut case = Case::new(list![input, n, flag], list![words, bytes]);
    let row = Region::row(37);
    for n in [0, 1, -1, 3, 7, 8, 33, -100, i32::MIN, i32::MAX] {
        let mut input = Grid::noise(ElementType::I32, &row, 1);
        input.raw[..2].copy_from_slice(&[i32::MIN.to_raw(), i32::MAX.to_raw()]);
        case.call(vec![input.into(), scalar(n), scalar(n > 2)], row.clone());
    }

    let (mut cpu, mut gpu) = (g.schedule(), g.schedule());
    for [x] in [words.loops(), bytes.loops()] {
        cpu.vectorize(x, 16);
        gpu.gpu_tile([x], [16]);
    }
    case.on_cpu(&cpu);
    case.on_gpu(&gpu);
}

#[test]
fn as_offsets_and_strides() {
    let g = Graph::new();
    let (input, step, offset) = (g.input::<f32, 1>("input"), g.param::<i8>("step"), g.param::<i32>("offset"));
    let source = input.repeat_edge();
    let doubled = g.func("doubled", |[x]| source.at(x) * 2.0);
    let ([first], [count]) = (input.origin(), input.extents());
    let out = g.func("out", |[x]| {
        doubled.at(x * step.cast::<Idx>() + offset.cast::<Idx>()) + source.at(first + count - 1 - x)
    });
    let mut case = Case::new(list![input, step, offset], list![out]);
    for (step, offset) in [(1i8, 0), (0, 5), (-3, -17), (2, 40)] {
        let input = || Grid::noise(ElementType::F32, &Region::new([-30], [90]), 1).into();
        case.call_each(rows(), |_| vec![input(), scalar(step), scalar(offset)]);
    }

    let ([x], [inner]) = (out.loops(), doubled.loops());
    case.on_cpu(g.schedule().vectorize(x, 8));
    case.on_cpu(g.schedule().vectorize(x, 8).compute_at(doubled, x).vectorize(inner, 4));
    let mut gpu = g.schedule();
    gpu.compute_root(doubled).gpu_tile([inner], [16]);
    gpu.gpu_tile([x], [16]);
    case.on_gpu(&gpu);
}

#[test]
fn buffers_and_stages_without_dimensions() {
    let g = Graph::new();
    let input = g.input::<i16, 0>("input");
    let squared = g.func("squared", |[]| input.at(()) * input.at(()));
    let out = g.func("out", |[]| squared.at(()) + 1);
    let mut case = Case::new(list![input], list![out]);
    let point = Region::new([], []);
    case.call(list![Grid::from_raw(ElementType::I16, &point, |_| 12)], point).gives(0, [145i16]);
    case.on_cpu(g.schedule().compute_root(squared));
}

for_types!(divisors: u8 i8 u16 i16 u32 i32);
fn divisors(element: ElementType) {
    let g = Graph::new();
    let (input, divisor) = (g.any_input("input", element, 1), g.any_param("divisor", element));
    let out = g.any_func("out", 1, |x| vec![input.at(x) / divisor, input.at(x) % divisor]);
    let mut case = Case::new(list![input, divisor], vec![out]);
    let (mask, powers) = (values::mask(element), (0..values::bits(element)).map(|power| 1u64 << power));
    let around = |value: u64| [value.wrapping_sub(1), value, value + 1, value.wrapping_neg()].map(|raw| raw & mask);
    for raw in powers.chain([3, 7, 100, 961, mask / 3]).flat_map(around) {
        // A reciprocal is furthest off around the greatest multiples.
        let multiples = [mask, mask / 2].map(|most| most - most % raw.max(1));
        let dividends: Vec<u64> = [0, raw, mask / 2 + 1, mask].into_iter().chain(multiples).flat_map(around).collect();
        let row = Region::row(32);
        let dividends = Grid::from_raw(element, &row, |index| dividends[index % dividends.len()]);
        case.call(list![dividends, with_type!(element, T => scalar(T::from_raw(raw)))], row);
    }
    case.on_every_cpu(g.schedule().vectorize(out.loops()[0], 32));
}
