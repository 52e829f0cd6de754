//! Fills the transparent parts of an image from their surroundings, through a pyramid.

use tintype::{Graph, Pipeline, select};

use super::scheduling::{Kernel, Strips, gpu_pass, unroll_pairs};
use super::{X_THEN_Y, separable};
use crate::app::{App, Channels, Input, Output, Scheduled};
use crate::options::Options;

pub const APP: App = App {
    name: "interpolate",
    summary: "fills in what is transparent, from RGBA to RGB",
    inputs: &[Input { photo: Some(Channels::Exactly(4)), benchmark_extents: &[1536, 2560, 4], ..Input::RGB_F32 }],
    output: Output { extents: |inputs, _| Ok(vec![inputs[0][0], inputs[0][1], 3]), ..Output::LIKE_INPUT },
    parameters: &[],
    benchmark_settings: &[],
    build,
};

const LEVELS: usize = 10;
/// This level repeats the edge of the one before, or the coarsest would need a margin of 512 pixels.
const CLAMPED_LEVEL: usize = 4;
/// Coarser levels have too few pixels to repay more stages or threads.
const LARGE_LEVELS: usize = 4;
const ALPHA: i32 = 3;

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let input = g.input::<f32, 3>("input");
    let (src, [width, height, _]) = (input.repeat_edge(), input.extents());
    let weighted = g.func("weighted", |[x, y, c]| src.at((x, y, c)) * select(c.lt(ALPHA), src.at((x, y, ALPHA)), 1.0));

    let (mut levels, mut downs) = (vec![weighted], Vec::new());
    for l in 1..LEVELS {
        let mut finer = levels[l - 1];
        if l == CLAMPED_LEVEL {
            finer = g.func("clamped", |[x, y, c]| finer.at((x.clamp(0, width / 8), y.clamp(0, height / 8), c)));
        }
        downs.push(separable(g, &format!("down{l}"), finer, X_THEN_Y, |f, x| {
            (f(2 * x - 1) + 2.0 * f(2 * x) + f(2 * x + 1)) / 4.0
        }));
        levels.push(downs[l - 1].result);
    }
    let (mut filled, mut ups) = (vec![levels[LEVELS - 1]], Vec::new());
    for (l, level) in levels[..LEVELS - 1].iter().enumerate().rev() {
        let up = separable(g, &format!("up{l}"), filled[0], X_THEN_Y, |f, x| (f(x / 2) + f((x + 1) / 2)) / 2.0);
        let over = |[x, y, c]: [_; 3]| level.at([x, y, c]) + (1.0 - level.at((x, y, ALPHA))) * up.result.at([x, y, c]);
        filled.insert(0, g.func(&format!("filled{l}"), over));
        ups.insert(0, up);
    }
    let output = g.func("output", |[x, y, c]| filled[0].at((x, y, c)) / filled[0].at((x, y, ALPHA)));

    let mut s = g.schedule();
    let [x, _, c] = output.loops();
    s.bound(c, 0, 3);
    if options.target.has_gpu() {
        for down in &downs[..2] {
            let [x, y, c] = down.result.loops();
            s.bound(c, 0, 4).align_bounds(x, 4, 0).align_bounds(y, 2, 0);
            Kernel::over_pixels(&mut s, down.result, 4, [2, 1], [16, 8]).private(&mut s, down.first, &[2, 3, 4]);
        }
        for &stage in levels[3..].iter().chain(&filled[2..LEVELS - 1]) {
            gpu_pass(&mut s, stage);
        }
        let [x, _, c] = filled[1].loops();
        s.bound(c, 0, 4).unroll(c, 4).align_bounds(x, 2, 0);
        Kernel::over_pixels(&mut s, output, 3, [4, 2], [16, 8]).shared(&mut s, filled[1], [2, 2]);
    } else {
        let lanes = options.target.lanes::<f32>();
        for &stage in levels[LARGE_LEVELS + 1..].iter().chain(&filled[LARGE_LEVELS..LEVELS - 1]) {
            s.compute_root(stage);
        }
        for down in &downs[..LARGE_LEVELS] {
            Strips::new(&mut s, down.result, 32).slide(&mut s, down.first);
            s.vectorize(down.first.loops()[0], lanes).vectorize(down.result.loops()[0], lanes);
        }
        let whole = Strips::new(&mut s, output, 64);
        s.reorder([c, x]).unroll(c, 3).vectorize(x, lanes).stream_stores(output);
        for (l, up) in ups[..LARGE_LEVELS].iter().enumerate() {
            // The two finest levels are too large to be worth a trip through memory.
            let strips = if l < 2 { whole } else { Strips::new(&mut s, filled[l], 32) };
            if l == 1 {
                whole.slide(&mut s, filled[l]);
            }
            if l > 0 {
                s.vectorize(filled[l].loops()[0], lanes);
            }
            let (pair, _) = unroll_pairs(strips.slide(&mut s, up.first), up.first.loops()[0]);
            s.vectorize(pair, lanes);
        }
    }
    (Pipeline::new(&options.function, input, output).fast_math().untyped(), s)
}
