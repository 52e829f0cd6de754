//! What is particular to exported shaders. Every other GPU case also runs as WGSL, unless it has f64 or a stage on
//! the CPU; these may not be refused.

use tintype::{AnyExpr, Artifact, Buffer, Element, ElementType, Graph, Idx, Pipeline, Type, select};

use crate::harness::shaders::{self, Export};
use crate::harness::values::{self, with_type};
use crate::harness::{Case, Grid, Layout, Memory, Region, for_types, images, list, rows, scalar};

#[test]
fn bytes_through_shared_memory_atomics_and_a_table() {
    let g = Graph::new();
    let (input, bias) = (g.input::<i8, 2>("input"), g.param::<i8>("bias"));
    let weights = g.table("weights", [3], &[-3i8, 100, 7]);
    let src = input.repeat_edge();
    let across = g.func("across", |[x, y]| src.at((x - 1, y)) * weights.at(x % 3) + src.at((x + 1, y)) / bias);
    let mixed = g.func("mixed", |[x, y]| (across.at((x, y - 1)) >> 2) - across.at((x, y + 1)) % 5);
    let counts = g.func("counts", |[_]| 0i32);
    let pixels = g.domain("r", (input.origin()[0], input.origin()[1]), (input.extents()[0], input.extents()[1]));
    let value = mixed.at(pixels.coords());
    let count = counts.at_mut(value.cast::<Idx>() % 8).add(value.cast::<i32>());
    let out = g.func("out", |[x, y]| (mixed.at((x, y)).cast::<i32>() + counts.at(x % 8)).cast::<u8>());
    let mut case = Case::new(list![input, bias], list![out]);
    case.call_each(images(), |image| vec![Grid::noise(ElementType::I8, image, 1).into(), scalar(-3i8)]);

    let mut s = g.schedule();
    let tile = s.compute_root(mixed).gpu_tile(mixed.loops(), [8, 4]);
    s.compute_at(across, tile.blocks[0]).gpu_threads(across.loops());
    s.gpu_single_thread(counts).atomic(count).gpu_tile(count.loops(), [16, 2]);
    s.gpu_tile(out.loops(), [7, 3]);
    case.as_shaders(&s);
}

#[test]
fn the_files_are_the_same_for_every_api() {
    let g = Graph::new();
    let input = g.input::<u16, 1>("input");
    let out = g.func("out", |[x]| select(input.at(x).lt(9), input.at(x) & 1, input.at(x) >> 8).cast::<u8>());
    let (pipeline, mut s) = (Pipeline::new("p", input, out), g.schedule());
    s.gpu_tile(out.loops(), [8]);
    for artifact in [Artifact::Wgsl, Artifact::Launches] {
        let emit = |target: &str| pipeline.emit(&s, &target.parse().unwrap(), artifact).unwrap();
        assert!(emit("host-vulkan") == emit("host-cuda") && emit("host-cuda") == emit("host-opencl"), "{artifact}");
    }
}

#[test]
fn grids_beyond_one_launch() {
    let g = Graph::new();
    let out = g.func("out", |[x, y]| (x * 3 + y * 5).cast::<u16>());
    let mut case = Case::new(list![], list![out]);
    case.call(list![], Region::new([-9, 0], [65_536, 1])).call(list![], Region::new([0, 4], [1, 65_600]));
    case.as_shaders(g.schedule().gpu_blocks(out.loops()));
}

#[test]
fn a_scan_that_the_host_steps_through() {
    let g = Graph::new();
    let input = g.input::<u16, 2>("input");
    let sums = g.unwritten::<u16, 2>("sums");
    let ([x, _], top) = (sums.coords(), input.origin()[1]);
    let [row] = g.domain("row", top + 1, input.extents()[1] - 1).coords();
    let first = sums.at_mut((x, top)).set(input.at((x, top)));
    let rest = sums.at_mut((x, row)).set(sums.at((x, row - 1)) + input.at((x, row)));
    let mut case = Case::new(list![input], list![sums]);
    case.call_each(images(), |image| list![Grid::noise(ElementType::U16, image, 1)]);

    let (mut s, [row, x]) = (g.schedule(), rest.loops());
    s.gpu_tile(first.loops(), [16]);
    s.reorder([x, row]).gpu_tile([x], [16]);
    case.as_shaders(&s);
}

#[test]
fn barriers_inside_a_loop() {
    let g = Graph::new();
    let input = g.input::<i32, 1>("input");
    let gate = g.func("gate", |[i]| (i * i % 3).cast::<i32>());
    let staged = g.func("staged", |[x]| input.at(x) * 3);
    let taps = g.domain("r", 0, 4).where_(|[r]| gate.at(r).ne(0));
    let [r] = taps.coords();
    let out = g.func("out", |[_]| 0i32);
    let [x] = out.coords();
    let sum = out.at_mut(x).add(staged.at(x + r - 2));
    let mut case = Case::new(list![input], list![out]);
    case.call_each(rows(), |row| list![Grid::noise(ElementType::I32, &row.grown(2), 1)]);

    let (mut s, [r, x]) = (g.schedule(), sum.loops());
    s.gpu_tile(out.loops(), [8]);
    let (block, thread) = s.split(x, 8);
    s.reorder([thread, r, block]).gpu_blocks([block]).gpu_threads([thread]);
    s.compute_at(gate, block).compute_at(staged, r).gpu_threads(staged.loops());
    case.as_shaders(&s);
}

#[test]
fn host_loops_that_are_unrolled_or_specialized() {
    let g = Graph::new();
    let (input, table) = (g.input::<u8, 2>("input"), g.table("table", [3], &[true, false, true]));
    let staged = g.func("staged", |[x, y]| select(table.at(y % 3), input.at((x, y)), 9));
    let out = g.func("out", |[x, y]| staged.at((x - 1, y)) - staged.at((x + 1, y)));
    let mut case = Case::new(list![input], list![out]);
    case.call_each(images(), |image| list![Grid::noise(ElementType::U8, &image.grown(1), 1)]);

    let (mut rows, [x, y]) = (g.schedule(), out.loops());
    rows.gpu_tile([x], [16]);
    rows.compute_at(staged, y).gpu_tile([staged.loops()[0]], [8]);
    let mut whole = g.schedule();
    whole.gpu_tile([x, y], [4, 4]);
    case.as_shaders(rows.unroll(y, 2).specialize(input.extents()[0].lt(10), whole));
}

#[test]
fn long_loops_finish_or_fail() {
    if !shaders::can_run() {
        return;
    }
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let all = g.domain("all", (0, 0), input.extents());
    let out = g.func("out", |[x]| all.sum(input.at(all.coords()).cast::<u32>() + x.cast::<u32>()));
    let mut s = g.schedule();
    s.gpu_tile(out.loops(), [8]);
    let export = Export::new(&Pipeline::new("p", input, out), &s).unwrap();
    for side in [250, 300, 20] {
        let ones = Grid::from_raw(ElementType::U8, &Region::new([0, 0], [side; 2]), |_| 1);
        let mut outputs = [Memory::new(&Grid::row([0u32; 3]), Layout::Dense)];
        match export.run(&[ones.into()], Layout::Dense, &mut outputs) {
            Ok(()) => assert_eq!(outputs[0].contents().unwrap().raw, [1, 2, 3].map(|each| each * side.pow(2) as u64)),
            Err(message) => assert!(side == 300 && message.contains("65535"), "{message}"),
        }
    }
}

#[test]
fn failed_checks_give_their_messages() {
    if !shaders::can_run() {
        return;
    }
    let g = Graph::new();
    let input = g.input::<f32, 1>("input");
    let out = g.func("out", |[x]| {
        let value = input.at(x + 1);
        value.require(value.ge(0.0), "100% negative", &[(x - 50).into(), value.into()])
    });
    let (pipeline, mut s) = (Pipeline::new("p", input, out), g.schedule());
    s.gpu_tile(out.loops(), [8]);
    let export = Export::new(&pipeline, &s).unwrap();

    let values = || (0..40).map(|x| if x > 20 { -0.5 * x as f32 } else { 1.0 });
    let run = |count: usize, tamper: &dyn Fn(&str, i64) -> i64| {
        let mut outputs = [Memory::new(&Grid::row(vec![0f32; count]), Layout::Dense)];
        export.run_with(&[Grid::row(values()).into()], Layout::Dense, &mut outputs, tamper)
    };
    let input = Buffer::from_vec(values().collect(), [40]).unwrap();
    let expected = pipeline.interpret(&input, &mut Buffer::new([39]).unwrap()).unwrap_err().to_string();
    assert!(expected.ends_with("100% negative -30 -10.5"), "{expected}");
    assert_eq!(run(39, &|_, value| value), Err(expected));
    assert_eq!(run(20, &|_, value| value), Ok(()));

    for (field, wrong, complaint) in [
        ("extent", 20, "is too small: it covers x from 0 to 19, but is read from 1 to 20"),
        ("bytes", 402, "the size of input `input` of `p` must be a multiple of 4 bytes"),
        ("min", 1 << 30, "input `input` of `p` is out of range in x"),
        ("extent", -1, "input `input` of `p` is out of range in x"),
        ("stride", i64::MAX, "input `input` of `p` is out of range in x"),
        ("stride", 3, "input `input` of `p` has elements outside its memory"),
        ("stride", -2, "input `input` of `p` has elements outside its memory"),
        ("offset", 135, "input `input` of `p` has elements outside its memory"),
    ] {
        let message = run(20, &|name, value| if name == field { wrong } else { value }).unwrap_err();
        assert!(message.contains(complaint), "{field} of {wrong}: {message}");
    }
}

/// Every kind of operation on two values of one type, as the bits of its result.
fn everything<'g>(element: ElementType, a: AnyExpr<'g>, b: AnyExpr<'g>) -> Vec<AnyExpr<'g>> {
    let mut all = vec![a + b, a - b, a * b, a / b, -a, a.abs(), a.min(b), a.max(b), a.eq(b), a.ne(b), a.lt(b), a.le(b)];
    all.extend(values::ALL_TYPES.map(|to| a.cast(to)));
    all.extend(match values::is_float(element) {
        true => vec![a.sqrt(), a.floor(), a.ceil(), a.round_ties_even(), a.trunc(), a.exp()],
        false => vec![a % b, a & b, a | b, a ^ b, !a, a << b, a >> b, a / 7, a % 7],
    });
    let bits = |value: AnyExpr<'g>| match value.ty() {
        // One NaN is as good as another.
        Type::Element(float) if values::is_float(float) => {
            value.eq(value).select(value, 1).cast(ElementType::F64).reinterpret(ElementType::I64)
        }
        _ => value.cast(ElementType::I64),
    };
    all.into_iter().map(bits).collect()
}

// Sizes and requirements may do any arithmetic on parameters, which the description must then spell out.
for_types!(the_host_computes_with: i8 u16 i32 u32 i64 u64 f16 f32 f64);
fn the_host_computes_with(element: ElementType) {
    if !shaders::can_run() {
        return;
    }
    let g = Graph::new();
    let [a, b] = ["a", "b"].map(|name| g.any_param(name, element));
    let results = everything(element, a, b);
    let claims: Vec<_> = results.iter().map(|_| g.any_param("claim", ElementType::I64)).collect();
    let reference = Pipeline::new("reference", list![a, b], vec![g.any_func("results", 1, |_| results.clone())]);

    let (out, mut s) = (g.func("out", |[_]| 0i64), g.schedule());
    s.gpu_single_thread(out);
    let parameters: Vec<tintype::AnyParameter> = [a, b].iter().chain(&claims).map(|&each| each.into()).collect();
    let mut checker = Pipeline::new("checker", parameters, out);
    for (index, (result, &claim)) in results.iter().zip(&claims).enumerate() {
        checker = checker.require(result.eq(claim).typed(), &format!("result {index}"));
    }
    let export = Export::new(&checker, &s).unwrap();

    let mut operands = values::edges(element);
    // Just above a tie of f32, but on it once rounded to f64; and as an f64, just below 2^64.
    operands.extend(
        [(1 << 60) + (1 << 36) + 1, (1 << 63) + (1 << 39) + 1, 0x43ef_ffff_ffff_ffff]
            .map(|raw| raw & values::mask(element)),
    );
    for (a, b) in operands.iter().flat_map(|&a| operands.iter().map(move |&b| (a, b))) {
        let mut answers: Vec<_> = claims.iter().map(|_| Memory::new(&Grid::row([0i64]), Layout::Dense)).collect();
        let mut arguments = with_type!(element, T => {
            let [a, b] = [a, b].map(T::from_raw);
            let mut buffers: Vec<_> = answers.iter_mut().map(Memory::buffer).collect();
            reference.interpret(&[a.into(), b.into()][..], &mut buffers[..]).unwrap();
            vec![scalar(a), scalar(b)]
        });
        arguments.extend(answers.iter().map(|answer| scalar(answer.contents().unwrap().to_vec::<i64>()[0])));
        let mut nothing = [Memory::new(&Grid::row::<i64>([]), Layout::Dense)];
        assert_eq!(export.run(&arguments, Layout::Dense, &mut nothing), Ok(()), "for {a:#x} and {b:#x}");
        arguments[2] = scalar(!answers[0].contents().unwrap().to_vec::<i64>()[0]);
        assert!(export.run(&arguments, Layout::Dense, &mut nothing).unwrap_err().ends_with("result 0"));
    }
}
