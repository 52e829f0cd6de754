//! Ways to clean a photo, or to make it smaller.

use tintype::{Expr, Graph, Idx, Pipeline, Target};

use crate::Job;
use crate::scheduling::{Kernel, Strips, gpu_pass};

const HD: [usize; 3] = [1920, 1080, 3];

/// Three steps of Perona and Malik's diffusion, which stops at edges.
pub fn diffusion<'g>(g: &'g Graph, target: &Target) -> Job<'g, f32, f32, 2, 2> {
    let input = g.input::<f32, 2>("input");
    let (mut images, mut flows) = (vec![input.repeat_edge()], Vec::new());
    for n in 0..3 {
        let last = images[n];
        let [across, down] = [(1, 0), (0, 1)].map(|(i, j)| {
            g.func(&format!("flow{n}{j}"), |[x, y]| {
                let step = last.at((x + i, y + j)) - last.at((x, y));
                step * (-20.0 * step * step).fast_exp()
            })
        });
        flows.extend([across, down]);
        images.push(g.func(&format!("image{n}"), |[x, y]| {
            last.at((x, y)) + 0.2 * (across.at((x, y)) - across.at((x - 1, y)) + down.at((x, y)) - down.at((x, y - 1)))
        }));
    }

    let mut s = g.schedule();
    if target.has_gpu() {
        for &image in &images[1..3] {
            s.align_bounds(image.loops()[0], 4, 0).align_bounds(image.loops()[1], 4, 0);
        }
        images[1..].iter().for_each(|&image| _ = Kernel::at_root(&mut s, image, [4, 4], [32, 4]));
    } else {
        let (strips, lanes) = (Strips::new(&mut s, images[3], 64), target.lanes::<f32>());
        s.vectorize(images[3].loops()[0], 2 * lanes);
        flows
            .iter()
            .chain(&images[1..3])
            .for_each(|&stage| _ = strips.slide(&mut s, stage).vectorize(stage.loops()[0], 2 * lanes));
    }
    let pipeline = Pipeline::new("diffusion", input, images[3]).fast_math();
    Job { pipeline, hand: s, extents: ([2048, 1536], [2048, 1536]), is_interleaved: false }
}

/// By the dark channel: the least of any colour within 7 pixels, against the greatest such in the image.
pub fn dehaze<'g>(g: &'g Graph, target: &Target) -> Job<'g, u8, u8, 3, 3> {
    let input = g.input::<u8, 3>("input");
    let (src, taps, [width, height, _]) = (input.repeat_edge(), g.domain("taps", -7, 15), input.extents());
    let (least, [k]) =
        (g.func("least", |[x, y]| src.at((x, y, 0)).min(src.at((x, y, 1))).min(src.at((x, y, 2)))), taps.coords());
    let down = g.func("down", |[x, y]| taps.minimum(least.at((x, y + k))));
    let dark = g.func("dark", |[x, y]| taps.minimum(down.at((x + k, y))));
    let (air, [i, j]) = (g.func("air", |[_]| 64u32), g.domain("image", (0, 0), (width, height)).coords());
    let find = air.at_mut(0).max(dark.at((i, j)).cast::<u32>());
    let output = g.func("output", |[x, y, c]| {
        let air = air.at(0).cast::<f32>();
        let clear = (1.0 - 0.95 * dark.at((x, y)).cast::<f32>() / air).max(0.1);
        ((input.at((x, y, c)).cast::<f32>() - air) / clear + air).clamp(0.0, 255.0).cast::<u8>()
    });

    let ([i, j], [x, y, _], mut s) = (find.loops(), output.loops(), g.schedule());
    s.interleaved(input, 3).interleaved(output, 3).compute_root(air);
    [down, dark].into_iter().for_each(|stage| _ = s.unroll(stage.reductions()[0].update.any_loops()[0], 15));
    if target.has_gpu() {
        Kernel::at_root(s.align_bounds(least.loops()[0], 4, 0), least, [4, 2], [32, 4]);
        Kernel::at_root(&mut s, dark, [4, 4], [28, 4]).shared(s.align_bounds(down.loops()[0], 4, 0), down, [4, 4]);
        s.gpu_tile(air.loops(), [1]);
        let ((turn, lane), (strip, row)) = (s.split(i, 128), s.split(j, 2));
        s.atomic(find).reorder([turn, row, lane]).gpu_blocks([strip]).gpu_lanes(lane).unroll(turn, 4);
        Kernel::new(&mut s, &[x, y], [4, 2], [32, 4]);
    } else {
        let (strips, lanes) = (Strips::new(&mut s, dark, 128), target.lanes::<u8>());
        strips.slide(&mut s, least);
        strips.per_row(&mut s, down);
        [least, down, dark].into_iter().for_each(|stage| _ = s.vectorize(stage.loops()[0], 2 * lanes));
        let (strip, _) = s.vectorize(i, lanes).split(y, 32);
        s.parallel(strip).vectorize(x, lanes);
    }
    Job { pipeline: Pipeline::new("dehaze", input, output), hand: s, extents: (HD, HD), is_interleaved: true }
}

/// Adds an ordered dither, and takes the nearest of 32 colours.
pub fn palette<'g>(g: &'g Graph, target: &Target) -> Job<'g, u8, u8, 3, 3> {
    let input = g.input::<u8, 3>("input");
    let colours = g.table("colours", [3, 32], &Vec::from_iter((0..96).map(|n| (n * 83 % 256) as i16)));
    let pattern = g.table("pattern", [4, 4], &[0i16, 8, 2, 10, 12, 4, 14, 6, 3, 11, 1, 9, 15, 7, 13, 5]);
    let dithered = g.func("dithered", |[x, y, c]| input.at((x, y, c)).cast::<i16>() + pattern.at((x % 4, y % 4)));
    let entries = g.domain("entries", 0, 32);
    let [n] = entries.coords();
    let nearest = g.func("nearest", |[x, y]| {
        let distance = (0..3).map(|c| dithered.at((x, y, c)).absd(colours.at((c, n)))).sum::<Expr<u16>>();
        (entries.minimum((distance << 5) + n.cast::<u16>()) & 31).cast::<u8>()
    });
    let output =
        g.func("output", |[x, y, c]| colours.at((c, nearest.at((x, y)).cast::<Idx>().clamp(0, 31))).cast::<u8>());

    let ([x, y, _], mut s) = (output.loops(), g.schedule());
    s.interleaved(input, 3).interleaved(output, 3);
    if target.has_gpu() {
        s.unroll(nearest.reductions()[0].update.any_loops()[0], 32);
        Kernel::new(&mut s, &[x, y], [4, 1], [32, 4]).private(&mut s, nearest, &[4, 1]);
    } else {
        let (lanes, (strip, row)) = (target.lanes::<u8>(), s.split(y, 16));
        s.parallel(strip).vectorize(x, lanes);
        for loops in [&dithered.loops()[..], &nearest.loops()] {
            s.vectorize(loops[0], lanes);
        }
        Strips { strip, row }.per_row(&mut s, dithered);
        Strips { strip, row }.per_row(&mut s, nearest);
    }
    Job { pipeline: Pipeline::new("palette", input, output), hand: s, extents: (HD, HD), is_interleaved: true }
}

/// A sixth of the size, by the mean of each 6×6 square in linear light.
pub fn thumbnail<'g>(g: &'g Graph, target: &Target) -> Job<'g, u8, u8, 3, 3> {
    let input = g.input::<u8, 3>("input");
    let (linear, taps) = (g.func("linear", |[v]| (v.cast::<f32>() / 255.0).pow(2.2)), g.domain("taps", 0, 6));
    let [k] = taps.coords();
    let down = g.func("down", |[x, y, c]| taps.sum(linear.at(input.at((x, 6 * y + k, c)).cast::<Idx>())));
    let output = g.func("output", |[x, y, c]| {
        (255.0 * (taps.sum(down.at((6 * x + k, y, c))) / 36.0).pow(1.0 / 2.2) + 0.5).cast::<u8>()
    });

    let ([x, y, _], mut s) = (output.loops(), g.schedule());
    s.interleaved(input, 3).interleaved(output, 3);
    [down.reductions(), output.reductions()]
        .into_iter()
        .for_each(|sums| _ = s.unroll(sums[0].update.any_loops()[0], 6));
    if target.has_gpu() {
        gpu_pass(&mut s, linear);
        Kernel::new(&mut s, &[x, y], [2, 1], [32, 4]);
    } else {
        let (lanes, (strip, row)) = (target.lanes::<f32>(), s.split(y, 8));
        s.parallel(strip).vectorize(x, lanes).compute_root(linear).vectorize(linear.loops()[0], lanes);
        Strips { strip, row }.per_row(&mut s, down).interleaved(down, 3).vectorize(down.loops()[0], lanes);
    }
    Job {
        pipeline: Pipeline::new("thumbnail", input, output),
        hand: s,
        extents: ([3840, 2160, 3], [640, 360, 3]),
        is_interleaved: true,
    }
}
