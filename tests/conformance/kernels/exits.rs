//! Loops that end once their condition fails for good, on the CPU and in kernels.

use tintype::{Buffer, Context, ElementType, Expr, Func, Graph, Idx, Input, Pipeline, Schedule, Update, select};

use crate::harness::{Case, Grid, Region, list, machines, rows, scalar};

/// Grows each point, from 1 to 256, for as long as `goes_on` holds of it and the step's number.
fn grown<'g>(
    g: &'g Graph,
    input: Input<'g, u8, 1>,
    limit: Expr<'g, i32>,
    goes_on: impl FnOnce(Expr<'g, f32>, Expr<'g, Idx>) -> Expr<'g, bool>,
) -> (Func<'g, f32, 1>, Update<'g>) {
    let out = g.func("out", |[x]| input.at(x).cast::<f32>() + 1.0);
    let [x] = out.coords();
    let [step] = g.domain("step", 0, limit.cast::<Idx>()).where_(|[step]| goes_on(out.at(x), step)).coords();
    (out, out.at_mut(x).mul(select(step.ge(0), 1.5f32, 0.0)))
}

/// For the CPU and for a GPU, with the steps of `together` points in one loop.
fn schedules<'g>(g: &'g Graph, out: Func<'g, f32, 1>, update: Update<'g>, together: u32) -> [Schedule<'g>; 2] {
    [false, true].map(|on_gpu| {
        let ([step, x], mut s) = (update.loops(), g.schedule());
        let (group, point) = s.split(x, together);
        s.reorder([point, step, group]).unroll(point, together);
        if on_gpu {
            s.gpu_tile(out.loops(), [8]);
            s.gpu_tile([group], [8]);
        }
        s
    })
}

#[test]
fn a_loop_is_left_only_if_its_condition_cannot_hold_again() {
    for (kind, is_left) in [("state", true), ("angle", true), ("state and step", true), ("state or step", false)] {
        let g = Graph::new();
        let (input, limit) = (g.input::<u8, 1>("input"), g.param::<i32>("limit"));
        let (out, update) = grown(&g, input, limit, |value, step| match kind {
            "state" => value.lt(1000.0),
            "angle" => value.sin().lt(0.9) & value.lt(1e30),
            "state and step" => value.lt(1000.0) & (value.cast::<Idx>() + step).ne(9),
            _ => value.lt(100.0) | step.eq(30),
        });
        let mut case = Case::new(list![input, limit], list![out]);
        for limit in [0, 3, 40] {
            case.call_each(rows().into_iter().step_by(3), |row| {
                list![Grid::noise(ElementType::U8, row, 1), scalar(limit)]
            });
        }
        for together in [1, 3] {
            let [cpu, gpu] = schedules(&g, out, update, together);
            let code = case.kernel_code(&gpu);
            assert_eq!(code.contains("break"), is_left, "{kind}: {code}");
            case.on_cpu(&cpu);
            case.check_kernels(&gpu, if kind == "state" { machines::gpu() } else { machines::quick_gpu() });
        }
    }
}

#[test]
fn a_vast_limit_costs_nothing() {
    let g = Graph::new();
    let (input, limit) = (g.input::<u8, 1>("input"), g.param::<i32>("limit"));
    let (out, update) = grown(&g, input, limit, |value, _| value.lt(1000.0));
    let (pipeline, start) = (Pipeline::new("p", (input, limit), out), Buffer::from_fn([4096], |[x]| x as u8).unwrap());
    for machine in machines::cpu().into_iter().chain(machines::gpu()).filter(|machine| !machine.is_emulated()) {
        let schedule = &schedules(&g, out, update, 1)[usize::from(machine.gpu.is_some())];
        let compiled = pipeline.jit(schedule, &machine.target).unwrap();
        let mut result = Buffer::<f32, 1>::new([4096]).unwrap();
        compiled.run(&Context::new(), (&start, 1 << 30), &mut result).unwrap();
        let expected = |x: usize| (0..40).fold((x % 256 + 1) as f32, |v, _| if v < 1000.0 { v * 1.5 } else { v });
        assert_eq!(result.into_vec().unwrap(), (0..4096).map(expected).collect::<Vec<_>>(), "on {machine}");
    }
}

#[test]
fn any_lane_of_a_vector_counts() {
    let g = Graph::new();
    let input = g.input::<i16, 2>("input");
    let [r] = g.domain("r", 0, input.extents()[0]).coords();
    let out = g.func("out", |[_]| false);
    let update = out.at_mut(out.coords()[0]).or(input.at((r, out.coords()[0])).gt(32_000));
    let mut case = Case::new(list![input], list![out]);
    for width in [1, 64, 100] {
        let region = Region::new([0, 0], [width, 9]);
        case.call(list![Grid::noise(ElementType::I16, &region, 1)], Region::row(9));
    }
    for lanes in [2, 8, 64] {
        case.on_every_cpu(g.schedule().vectorize(update.loops::<2>()[0], lanes));
    }
}
