//! Small pipelines of the kinds that compilers like this one get wrong. Each states its answer, so
//! that the interpreter is tested too.

use tintype::{AnyFunc, Buffer, Context, Graph, Idx, Pipeline, f16};

use crate::harness::{Case, Grid, Region, list, machines};

/// In scalars, in vectors and on the GPU, with `roots` computed beforehand.
fn check_row<'g>(g: &'g Graph, case: &Case<'g>, out: impl Into<AnyFunc<'g>>, roots: Vec<AnyFunc<'g>>, lanes: u32) {
    let x = out.into().loops()[0];
    let mut s = g.schedule();
    for stage in roots {
        s.compute_root(stage);
    }
    case.on_cpu(&s);
    case.on_cpu(s.clone().vectorize(x, lanes));
    s.gpu_tile([x], [4]);
    case.on_gpu(&s);
}

#[test]
fn bounds_of_a_quotient_whose_divisor_has_either_sign() {
    let g = Graph::new();
    let (u, v) = (g.input::<i32, 1>("u"), g.input::<i32, 1>("v"));
    let table = g.func("table", |[k]| (k * 10).cast::<i32>());
    let out = g.func("out", |[x]| table.at((u.at(x).clamp(-3, 12) / v.at(x)).cast::<Idx>()));
    let mut case = Case::new(list![u, v], list![out]);
    case.call(list![Grid::row([12, 12, -3, 7, 12]), Grid::row([-1, 1, 0, 2, -5])], Region::row(5));
    case.gives(0, [-120, 120, 0, 30, -20]);
    check_row(&g, &case, out, list![table], 4);
}

#[test]
fn bounds_of_a_negative_number_shifted_left() {
    let g = Graph::new();
    let u = g.input::<i32, 1>("u");
    let table = g.func("table", |[k]| k.cast::<i32>());
    let out = g.func("out", |[x]| table.at(((x - 4).cast::<i32>() << u.at(x).clamp(0, 3)).cast::<Idx>()));
    let mut case = Case::new(list![u], list![out]);
    case.call(list![Grid::row([3, 0, 1, 2, 3, 0, 1, 3])], Region::row(8)).gives(0, [-32, -3, -4, -4, 0, 1, 4, 24]);
    check_row(&g, &case, out, list![table], 4);
}

#[test]
fn a_comparison_of_a_sum_that_wraps() {
    let g = Graph::new();
    let u = g.input::<i8, 1>("u");
    let out = g.func("out", |[x]| (u.at(x).max(100) + 100).eq(0));
    let mut case = Case::new(list![u], list![out]);
    case.call(list![Grid::row([-100i8, 0, 120])], Region::row(3)).gives(0, [false; 3]);
    check_row(&g, &case, out, list![], 2);
}

#[test]
fn constants_that_overflow_when_moved_across_a_comparison() {
    let g = Graph::new();
    let u = g.input::<i32, 1>("u");
    let out = g.func("out", |[x]| (u.at(x) - 2_000_000_000).eq(2_000_000_000));
    let mut case = Case::new(list![u], list![out]);
    case.call(list![Grid::row([0, 7, 5])], Region::row(3)).gives(0, [false; 3]);
    check_row(&g, &case, out, list![], 2);
}

#[test]
fn zero_over_itself_is_not_one() {
    let g = Graph::new();
    let u = g.input::<i32, 1>("u");
    let out = g.func("out", |[x]| u.at(x) / u.at(x));
    let mut case = Case::new(list![u], list![out]);
    case.call(list![Grid::row([-3, 0, 5])], Region::row(3)).gives(0, [1, 0, 1]);
    check_row(&g, &case, out, list![], 2);
}

#[test]
fn widening_before_and_after_a_subtraction() {
    let g = Graph::new();
    let (a, b) = (g.input::<u8, 1>("a"), g.input::<u8, 1>("b"));
    let out = g.func("out", |[x]| {
        let (a, b) = (a.at(x), b.at(x));
        (3 * (a.cast::<i32>() - b.cast::<i32>()), 3 * (a.cast::<u16>() - b.cast::<u16>()).cast::<i32>())
    });
    let mut case = Case::new(list![a, b], list![out]);
    case.call(list![Grid::row([3u8, 200].repeat(16)), Grid::row([10u8, 100].repeat(16))], Region::row(32));
    case.gives(0, [-21, 300].repeat(16)).gives(1, [196_587, 300].repeat(16));
    check_row(&g, &case, out, list![], 16);
}

#[test]
fn f64_to_f16_rounds_once() {
    let g = Graph::new();
    let u = g.input::<f64, 1>("u");
    let value = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
    let out = g.func("out", |[x]| (u.at(x).cast::<f16>(), g.constant::<f64>(value).cast::<f16>()));
    let mut case = Case::new(list![u], list![out]);
    let rounded = [f16::from_f32(1.0 + 2f32.powi(-10)); 9];
    case.call(list![Grid::row([value; 9])], Region::row(9)).gives(0, rounded).gives(1, rounded);
    check_row(&g, &case, out, list![], 8);
}

#[test]
fn a_chain_of_stages_in_shared_memory() {
    let g = Graph::new();
    let a = g.func("a", |[x]| x.cast::<i32>());
    let b = g.func("b", |[x]| a.at(x) + a.at(x + 1));
    let c = g.func("c", |[x]| b.at(x) + b.at(x + 1));
    let out = g.func("out", |[x]| c.at(x) + c.at(x + 1));
    let mut case = Case::new(list![], list![out]);
    case.call(list![], Region::row(300)).gives(0, (0..300).map(|x| 8 * x + 12));

    let mut s = g.schedule();
    let tile = s.gpu_tile(out.loops(), [64]);
    for stage in [a, b, c] {
        s.compute_at(stage, tile.blocks[0]).gpu_threads(stage.loops());
    }
    case.on_gpu(&s);
}

#[test]
fn a_write_on_the_host_between_two_runs_reaches_the_device() {
    let g = Graph::new();
    let u = g.input::<i32, 1>("u");
    let out = g.func("out", |[x]| u.at(x) * 2);
    let mut s = g.schedule();
    s.gpu_tile(out.loops(), [4]);
    for machine in machines::gpu() {
        let (double, context) =
            (Pipeline::new("double", u, out).jit(&s, &machine.target).unwrap(), Context::poisoned());
        let mut memory = [1, 2, 3, 4, 5];
        let mut input = Buffer::from_slice_mut(&mut memory, [5]).unwrap();
        let mut output = Buffer::from_fn([5], |_| 7).unwrap();
        double.run(&context, &input, &mut output).unwrap();
        input.write().unwrap()[[0]] = 50;
        double.run(&context, &input, &mut output).unwrap();
        assert_eq!(output.read().unwrap().to_vec(), [100, 4, 6, 8, 10], "on {machine}");
    }
}

#[test]
fn a_grid_taller_than_a_device_launches_at_once() {
    let g = Graph::new();
    let out = g.func("out", |[x, y]| (x + y).cast::<i32>());
    let mut s = g.schedule();
    s.gpu_blocks(out.loops());
    for machine in machines::gpu() {
        let sum = Pipeline::new("sum", (), out).jit(&s, &machine.target).unwrap();
        let (context, mut output) = (Context::poisoned(), Buffer::from_fn([4, 70_000], |_| -1).unwrap());
        sum.run(&context, (), &mut output).unwrap();
        let wrong = (0..).zip(output.read().unwrap().to_vec()).find(|&(index, value)| value != index % 4 + index / 4);
        assert_eq!(wrong, None, "on {machine}");
    }
}

#[test]
fn two_pipelines_of_one_name() {
    for machine in machines::native(machines::cpu()).into_iter().chain(machines::gpu()) {
        let compile = |scale: i32, offset: i32| {
            let g = Graph::new();
            let out = g.func("out", |[x]| (x * scale + offset).cast::<i32>());
            let mut s = g.schedule();
            if machine.target.has_gpu() {
                s.gpu_tile(out.loops(), [4]);
            }
            Pipeline::new("same", (), out).jit(&s, &machine.target).unwrap()
        };
        let run = |context: &Context, compiled: &tintype::Compiled<(), tintype::BufferOf<i32, 1>>| {
            let mut output = Buffer::new([3]).unwrap();
            compiled.run(context, (), &mut output).unwrap();
            output.into_vec().unwrap()
        };
        let (context, other_context) = (Context::poisoned(), Context::poisoned());
        let (triple, shift) = (compile(3, 0), compile(1, 40));
        std::thread::scope(|scope| {
            for context in [&context, &context, &other_context] {
                scope.spawn(|| assert_eq!([run(context, &triple), run(context, &shift)], [[0, 3, 6], [40, 41, 42]]));
            }
        });
        // The next one is likely to get the addresses that these had.
        drop((triple, shift));
        assert_eq!(run(&context, &compile(5, 0)), [0, 5, 10], "on {machine}");
    }
}
