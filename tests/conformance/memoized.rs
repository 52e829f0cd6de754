//! Stages that are kept between calls.

use tintype::{Buffer, Context, ElementType, Expr, Func, Graph, Idx, Input, Pipeline, Target};

use crate::harness::{Case, Grid, Region, list, scalar};

struct Curve<'g> {
    input: Input<'g, u8, 1>,
    gain: Expr<'g, f32>,
    lift: Expr<'g, i32>,
    /// Only `curve` reads the first, and the output reads the second too.
    producers: [Func<'g, i32, 1>; 2],
    curve: Func<'g, (i32, u8), 1>,
    out: Func<'g, i32, 1>,
}

fn curve(g: &Graph) -> Curve<'_> {
    let (input, gain, lift) = (g.input::<u8, 1>("input"), g.param::<f32>("gain"), g.param::<i32>("lift"));

    let private = g.func("private", |[x]| (x.cast::<f32>() * gain).cast::<i32>());
    let shared = g.func("shared", |[x]| (x * x + input.extents()[0]).cast::<i32>());
    let curve = g.func("curve", |[x]| (private.at(x) + private.at(x + 1) - shared.at(x), x.cast::<u8>()));
    let source = input.repeat_edge();
    let out = g.func("out", |[x]| {
        let (wide, narrow) = curve.at(source.at(x).cast::<Idx>() / 8 + x);
        wide + narrow.cast::<i32>() + shared.at(x) + lift
    });
    Curve { input, gain, lift, producers: [private, shared], curve, out }
}

#[test]
fn each_call_gets_the_values_for_its_own_parameters_and_region() {
    let g = Graph::new();
    let Curve { input, gain, lift, producers, curve, out } = curve(&g);
    let mut case = Case::new(list![input, gain, lift], list![out]);
    let calls = [(1.5, 0, 9, 0, 40), (1.5, 7, 9, 0, 40), (2.5, 7, 9, 0, 40), (1.5, 0, 10, 0, 40), (1.5, 0, 9, 3, 40)];
    for (gain, lift, length, start, extent) in calls.into_iter().chain([(1.5, 1, 9, 0, 0), (1.5, 1, 9, 0, 40)]) {
        let image = Grid::noise(ElementType::U8, &Region::new([0], [length]), extent as u64);
        case.call(list![image, scalar(gain as f32), scalar::<i32>(lift)], Region::new([start], [extent]));
    }
    let mut s = g.schedule();
    s.memoize(curve);
    case.on_every_cpu(&s);
    s.compute_root(producers[0]).compute_root(producers[1]).vectorize(curve.loops()[0], 8);
    case.on_cpu(&s);
    s.memoize(producers[0]).memoize(producers[1]);
    case.on_cpu(&s);
    s.gpu_tile(out.loops(), [32]);
    case.on_gpu(&s);
    let mut s = g.schedule();
    [out.loops(), curve.loops(), producers[0].loops()].into_iter().for_each(|loops| _ = s.gpu_tile(loops, [32]));
    case.on_gpu(s.memoize(curve).compute_root(producers[0]));
}

#[test]
fn a_kept_stage_and_what_only_it_reads_are_not_computed_again() {
    let g = Graph::new();
    let Curve { input, gain, lift, producers: [private, shared], curve, out } = curve(&g);
    let (pipeline, mut given) = (Pipeline::new("curve", (input, gain, lift), out), g.schedule());
    given.memoize(curve).compute_root(private).compute_root(shared);
    let target: Target = "host-profile".parse().unwrap();
    let automatic = pipeline.auto_schedule(&pipeline.query(&given), &target).unwrap();
    for schedule in [given, automatic] {
        let (compiled, context) = (pipeline.jit(&schedule, &target).unwrap(), Context::new());
        let (image, mut output) = (Buffer::new([9]).unwrap(), Buffer::new([40]).unwrap());
        let computed = [(1.5, 0), (1.5, 1), (2.5, 1), (1.5, 2)].map(|(gain, lift)| {
            compiled.run(&context, (&image, gain, lift), &mut output).unwrap();
            let profile = context.take_profile();
            let rows = &profile.pipelines[0].stages;
            ["curve", "private", "shared"]
                .map(|name| rows.iter().any(|row| row.name == name && row.points_computed > 0))
        });
        assert_eq!(computed, [[true; 3], [false, false, true], [true; 3], [false, false, true]]);
    }
}
