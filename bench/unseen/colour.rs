//! Corrections of a photo, which look things up where the data says.

use tintype::{Expr, Graph, Idx, Pipeline, Target, lerp};

use crate::Job;
use crate::scheduling::{Kernel, Strips};

const HD: [usize; 3] = [1920, 1080, 3];

/// A cube of 17 by 17 by 17 colours, read trilinearly.
pub fn grading<'g>(g: &'g Graph, target: &Target) -> Job<'g, u8, u8, 3, 3> {
    let input = g.input::<u8, 3>("input");
    let cube = g.table("cube", [3, 17, 17, 17], &Vec::from_iter((0..3 * 17 * 17 * 17).map(|n| (n * 37 % 256) as f32)));
    let output = g.func("output", |[x, y, c]| {
        let colour = [0, 1, 2].map(|c| input.at((x, y, c)));
        let ([r, g, b], t) =
            (colour.map(|it| (it >> 4).cast::<Idx>()), colour.map(|it| (it & 15).cast::<f32>() * 0.0625));
        let line = |g, b| lerp(cube.at((c, r, g, b)), cube.at((c, r + 1, g, b)), t[0]);
        let plane = |b| lerp(line(g, b), line(g + 1, b), t[1]);
        lerp(plane(b), plane(b + 1), t[2]).cast::<u8>()
    });

    let ([x, y, _], mut s) = (output.loops(), g.schedule());
    s.interleaved(input, 3).interleaved(output, 3);
    if target.has_gpu() {
        Kernel::new(&mut s, &[x, y], [4, 1], [16, 8]);
    } else {
        let (strip, _) = s.split(y, 16);
        s.parallel(strip).vectorize(x, 2 * target.lanes::<f32>());
    }
    Job { pipeline: Pipeline::new("grading", input, output), hand: s, extents: (HD, HD), is_interleaved: true }
}

/// Undoes barrel distortion, with a bicubic filter.
pub fn lens_correction<'g>(g: &'g Graph, target: &Target) -> Job<'g, f32, f32, 3, 3> {
    let input = g.input::<f32, 3>("input");
    let (src, [width, height, _]) = (input.repeat_edge(), input.extents());
    let source = g.func("source", |[x, y]| {
        let (u, v) = ((x - width / 2).cast::<f32>(), (y - height / 2).cast::<f32>());
        let scale = 1.0 - (u * u + v * v) * 6e-8;
        (u * scale + (width / 2).cast::<f32>(), v * scale + (height / 2).cast::<f32>())
    });
    let weights = |t: Expr<'g, f32>| {
        [((2.0 - t) * t - 1.0) * t, (3.0 * t - 5.0) * t * t + 2.0, ((4.0 - 3.0 * t) * t + 1.0) * t, (t - 1.0) * t * t]
            .map(|w| 0.5 * w)
    };
    let output = g.func("output", |[x, y, c]| {
        let (u, v) = source.at((x, y));
        let ([left, top], [across, down]) =
            ([u, v].map(|it| it.floor().cast::<Idx>() - 1), [u, v].map(|it| weights(it - it.floor())));
        let row = |j: i32| (0..4).map(|i: i32| across[i as usize] * src.at((left + i, top + j, c))).sum::<Expr<f32>>();
        (0..4).map(|j| down[j as usize] * row(j)).sum::<Expr<f32>>()
    });

    let ([x, _, c], mut s) = (output.loops(), g.schedule());
    s.bound(c, 0, 3);
    if target.has_gpu() {
        Kernel::over_pixels(&mut s, output, 3, [1, 2], [32, 4]);
    } else {
        Strips::new(&mut s, output, 16);
        s.reorder([c, x]).unroll(c, 3).vectorize(x, target.lanes::<f32>());
    }
    Job {
        pipeline: Pipeline::new("lens_correction", input, output).fast_math(),
        hand: s,
        extents: (HD, HD),
        is_interleaved: false,
    }
}

/// Equalises the histogram of each 128×128 tile, with a limit on the contrast, and blends between the tiles.
pub fn local_equalisation<'g>(g: &'g Graph, target: &Target) -> Job<'g, u8, u8, 2, 2> {
    let input = g.input::<u8, 2>("input");
    let (src, counts) = (input.repeat_edge(), g.func("counts", |[_, _, _]| 0u32));
    let ([_, x, y], [i, j]) = (counts.coords(), g.domain("tile", [-64; 2], [128; 2]).coords());
    let count = counts.at_mut((src.at((128 * x + i, 128 * y + j)).cast::<Idx>(), x, y)).add(1);
    let below = g.func("below", |at: [_; 3]| counts.at(at).min(192));
    let ([_, x, y], [level]) = (below.coords(), g.domain("level", 1, 255).coords());
    let scan = below.at_mut((level, x, y)).add(below.at((level - 1, x, y)));
    let curve =
        g.func("curve", |[v, x, y]| 255.0 * below.at((v, x, y)).cast::<f32>() / below.at((255, x, y)).cast::<f32>());
    let output = g.func("output", |[x, y]| {
        let (v, [s, t]) = (input.at((x, y)).cast::<Idx>(), [x, y].map(|it| (it % 128).cast::<f32>() * (1.0 / 128.0)));
        let row = |j| lerp(curve.at((v, x / 128, j)), curve.at((v, x / 128 + 1, j)), s);
        lerp(row(y / 128), row(y / 128 + 1), t).cast::<u8>()
    });

    let ([i, j, _, _], [v, x, y], mut s) = (count.loops(), curve.loops(), g.schedule());
    if target.has_gpu() {
        s.compute_root(curve).bound(v, 0, 256).gpu_blocks([x, y]).gpu_threads([v]);
        for stage in [counts, below] {
            s.compute_at(stage, x).gpu_threads([stage.loops()[0]]);
        }
        let (pair, row) = s.split(j, 2);
        let thread = s.atomic(count).fuse(i, row);
        s.reorder([pair, thread]).gpu_threads([thread]).unroll(pair, 8).unroll(scan.loops::<3>()[0], 32);
        Kernel::at_root(&mut s, output, [4, 4], [32, 4]);
    } else {
        let (lanes, tile) = (target.lanes::<f32>(), s.compute_root(curve).fuse(x, y));
        s.parallel(tile).vectorize(v, lanes).unroll(i, 4);
        for stage in [counts, below] {
            s.compute_at(stage, tile).vectorize(stage.loops()[0], lanes);
        }
        Strips::new(&mut s, output, 32);
        s.vectorize(output.loops()[0], 2 * lanes);
    }
    Job {
        pipeline: Pipeline::new("local_equalisation", input, output),
        hand: s,
        extents: ([2560, 1536], [2560, 1536]),
        is_interleaved: false,
    }
}
