//! Filters over a pixel's neighbourhood.

use tintype::{Expr, Func, Graph, Pipeline, Target, select};

use crate::Job;
use crate::scheduling::{Kernel, Strips};

/// What an opening with an 11×11 square removes.
pub fn top_hat<'g>(g: &'g Graph, target: &Target) -> Job<'g, u8, u8, 2, 2> {
    let input = g.input::<u8, 2>("input");
    let mut passes = vec![input.repeat_edge()];
    for (n, (dx, dy)) in [(0, 1), (1, 0), (0, 1), (1, 0)].into_iter().enumerate() {
        let from = passes[n];
        passes.push(g.func(&format!("pass{n}"), |[x, y]| {
            let taps = (-5..=5).map(|k| from.at((x + k * dx, y + k * dy)));
            taps.reduce(|a, b| if n < 2 { a.min(b) } else { a.max(b) }).expect("it has taps")
        }));
    }
    let output = g.func("output", |at| input.at(at) - passes[4].at(at));

    let mut s = g.schedule();
    if target.has_gpu() {
        for (stage, first) in [(passes[2], passes[1]), (output, passes[3])] {
            Kernel::at_root(&mut s, stage, [4, 4], [29, 4]).shared(
                s.align_bounds(first.loops()[0], 4, 0),
                first,
                [4, 4],
            );
        }
    } else {
        let (strips, lanes) = (Strips::new(&mut s, output, 128), target.lanes::<u8>());
        strips.slide(&mut s, passes[2]);
        strips.slide(&mut s, passes[1]);
        strips.per_row(&mut s, passes[3]);
        [passes[1], passes[2], passes[3], output]
            .into_iter()
            .for_each(|stage| _ = s.vectorize(stage.loops()[0], 2 * lanes));
    }
    Job {
        pipeline: Pipeline::new("top_hat", input, output),
        hand: s,
        extents: ([2560, 1440], [2560, 1440]),
        is_interleaved: false,
    }
}

/// Each pixel takes the mean of the calmest of the four 4×4 squares at its corners.
pub fn kuwahara<'g>(g: &'g Graph, target: &Target) -> Job<'g, f32, f32, 2, 2> {
    let input = g.input::<f32, 2>("input");
    let src = input.repeat_edge();
    let down = g.func("down", |[x, y]| {
        let values = [0, 1, 2, 3].map(|k| src.at((x, y + k)));
        (values.into_iter().sum::<Expr<f32>>(), values.into_iter().map(|value| value * value).sum::<Expr<f32>>())
    });
    let square = g.func("square", |[x, y]| {
        let mean = (0..4).map(|k| down.at((x + k, y)).0).sum::<Expr<f32>>() * 0.0625;
        (mean, (0..4).map(|k| down.at((x + k, y)).1).sum::<Expr<f32>>() * 0.0625 - mean * mean)
    });
    let output = g.func("output", |[x, y]| {
        let corners = [(0, 0), (3, 0), (0, 3), (3, 3)].map(|(dx, dy)| square.at((x - dx, y - dy)));
        corners.into_iter().reduce(|a, b| (select(b.1.lt(a.1), b.0, a.0), a.1.min(b.1))).expect("it has corners").0
    });

    let mut s = g.schedule();
    if target.has_gpu() {
        Kernel::at_root(&mut s, output, [1, 4], [29, 8]).shared(&mut s, square, [1, 5]);
    } else {
        let (strips, lanes) = (Strips::new(&mut s, output, 64), target.lanes::<f32>());
        strips.slide(&mut s, square).vectorize(square.loops()[0], lanes);
        strips.slide(&mut s, down).vectorize(down.loops()[0], lanes).vectorize(output.loops()[0], lanes);
    }
    Job {
        pipeline: Pipeline::new("kuwahara", input, output),
        hand: s,
        extents: ([1920, 1200], [1920, 1200]),
        is_interleaved: false,
    }
}

/// Six steps of Gray and Scott's model, on a torus.
pub fn reaction_diffusion<'g>(g: &'g Graph, target: &Target) -> Job<'g, f32, f32, 3, 3> {
    let input = g.input::<f32, 3>("input");
    let src = input.repeat_image();
    let mut steps: Vec<Func<(f32, f32), 2>> = vec![g.func("start", |[x, y]| (src.at((x, y, 0)), src.at((x, y, 1))))];
    for n in 0..6 {
        let last = steps[n];
        steps.push(g.func(&format!("step{n}"), |[x, y]| {
            let ((u, v), around) =
                (last.at((x, y)), [(x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)].map(|at| last.at(at)));
            let (near_u, near_v) =
                (around.iter().map(|it| it.0).sum::<Expr<f32>>(), around.iter().map(|it| it.1).sum::<Expr<f32>>());
            (
                u + 0.16 * (near_u - 4.0 * u) - u * v * v + 0.035 * (1.0 - u),
                v + 0.08 * (near_v - 4.0 * v) + u * v * v - 0.1 * v,
            )
        }));
    }
    let output = g.func("output", |[x, y, c]| select(c.eq(0), steps[6].at((x, y)).0, steps[6].at((x, y)).1));

    let ([x, _, c], mut s) = (output.loops(), g.schedule());
    s.bound(c, 0, 2);
    if target.has_gpu() {
        for n in [2, 4] {
            let [x, y] = steps[n].loops();
            Kernel::at_root(s.align_bounds(x, 4, 0).align_bounds(y, 4, 0), steps[n], [4, 4], [16, 8]);
        }
        Kernel::over_pixels(&mut s, output, 2, [4, 4], [16, 8]);
    } else {
        let (strips, lanes) = (Strips::new(&mut s, output, 128), target.lanes::<f32>());
        s.reorder([c, x]).unroll(c, 2).vectorize(x, lanes).stream_stores(output);
        steps[..6].iter().for_each(|&step| _ = strips.slide(&mut s, step).vectorize(step.loops()[0], 2 * lanes));
    }
    let pipeline = Pipeline::new("reaction_diffusion", input, output).fast_math();
    Job { pipeline, hand: s, extents: ([1536, 1536, 2], [1536, 1536, 2]), is_interleaved: false }
}
