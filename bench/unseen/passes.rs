//! Pipelines that go over their data in several passes, each of another shape.

use tintype::{Func, Graph, Pipeline, Target, select};

use crate::Job;
use crate::scheduling::{Kernel, Strips};

/// One level of JPEG 2000's reversible wavelet, with the four bands as planes.
pub fn wavelet<'g>(g: &'g Graph, target: &Target) -> Job<'g, i16, i16, 2, 3> {
    let input = g.input::<i16, 2>("input");
    let lift = |name: &str, from: Func<'g, i16, 2>, d: usize| {
        let place = move |mut at: [_; 2], scale: i32, offset: i32| {
            at[d] = at[d] * scale + offset;
            at
        };
        let high = g.func(&format!("{name}h"), |at| {
            from.at(place(at, 2, 1)) - ((from.at(place(at, 2, 0)) + from.at(place(at, 2, 2))) >> 1)
        });
        [
            g.func(&format!("{name}l"), |at| {
                from.at(place(at, 2, 0)) + ((high.at(place(at, 1, -1)) + high.at(at) + 2) >> 2)
            }),
            high,
        ]
    };
    let [low, high] = lift("", input.mirror_interior(), 0);
    let ([ll, lh], [hl, hh]) = (lift("l", low, 1), lift("h", high, 1));
    let output = g.func("output", |[x, y, c]| {
        let [ll, lh, hl, hh] = [ll, lh, hl, hh].map(|band| band.at((x, y)));
        select(c.eq(0), ll, select(c.eq(1), lh, select(c.eq(2), hl, hh)))
    });

    let ([x, _, c], mut s) = (output.loops(), g.schedule());
    s.bound(c, 0, 4);
    if target.has_gpu() {
        Kernel::over_pixels(&mut s, output, 4, [2, 4], [32, 4]);
    } else {
        let (strips, lanes) = (Strips::new(&mut s, output, 64), target.lanes::<i16>());
        s.reorder([c, x]).unroll(c, 4).vectorize(x, lanes);
        [low, high].into_iter().for_each(|band| _ = strips.slide(&mut s, band).vectorize(band.loops()[0], lanes));
    }
    Job {
        pipeline: Pipeline::new("wavelet", input, output),
        hand: s,
        extents: ([3072, 2048], [1536, 1024, 4]),
        is_interleaved: false,
    }
}

/// The distance to the nearest dark pixel, up to 16: scans down and up the columns, and then a search along the rows.
pub fn distance_transform<'g>(g: &'g Graph, target: &Target) -> Job<'g, u8, f32, 2, 2> {
    let input = g.input::<u8, 2>("input");
    let (src, height) = (input.repeat_edge(), input.extents()[1]);
    let steps = g.func("steps", |at| select(src.at(at).lt(2), 0i16, 16i16));
    let ([x, _], [row]) = (steps.coords(), g.domain("row", 1, height - 1).coords());
    let down = steps.at_mut((x, row)).set(steps.at((x, row)).min(steps.at((x, row - 1)) + 1));
    let up =
        steps.at_mut((x, height - 1 - row)).set(steps.at((x, height - 1 - row)).min(steps.at((x, height - row)) + 1));
    let (squares, reach) = (g.func("squares", |at: [_; 2]| steps.at(at) * steps.at(at)), g.domain("reach", -16, 33));
    let [k] = reach.coords();
    let output =
        g.func("output", |[x, y]| reach.minimum(squares.at((x + k, y)) + (k * k).cast::<i16>()).cast::<f32>().sqrt());

    let mut s = g.schedule();
    s.compute_root(steps).unroll(output.reductions()[0].update.any_loops()[0], 33);
    let lanes = target.lanes::<i16>();
    for [row, x] in [down, up].map(|scan| scan.loops()) {
        if target.has_gpu() {
            s.unroll(row, 32).gpu_tile([x], [32]);
        } else {
            let (strip, column) = s.split(x, 256);
            s.reorder([column, row]).parallel(strip).vectorize(column, 2 * lanes);
        }
    }
    if target.has_gpu() {
        Kernel::at_root(&mut s, steps, [4, 2], [32, 4]);
        Kernel::at_root(&mut s, output, [4, 1], [32, 4]);
    } else {
        Strips::new(&mut s, steps, 64);
        Strips::new(&mut s, output, 32).per_row(&mut s, squares);
        [steps.loops(), squares.loops(), output.loops()].into_iter().for_each(|[x, _]| _ = s.vectorize(x, 2 * lanes));
    }
    Job {
        pipeline: Pipeline::new("distance_transform", input, output),
        hand: s,
        extents: ([2048, 1536], [2048, 1536]),
        is_interleaved: false,
    }
}

/// Brings each of 256 planes to a mean of 0 and a variance of 1, and applies a sigmoid-weighted unit.
pub fn instance_norm<'g>(g: &'g Graph, target: &Target) -> Job<'g, f32, f32, 3, 3> {
    let input = g.input::<f32, 3>("input");
    let [width, height, _] = input.extents();
    let (sums, [i, j]) = (g.func("sums", |[_]| (0.0f32, 0.0f32)), g.domain("plane", (0, 0), (width, height)).coords());
    let value = input.at((i, j, sums.coords()[0]));
    let add = sums.at_mut(sums.coords()).add((value, value * value));
    let affine = g.func("affine", |[c]| {
        let [mean, square] = [sums.at(c).0, sums.at(c).1].map(|sum| sum / (width * height).cast::<f32>());
        (mean, 1.0 / (square - mean * mean + 1e-5).sqrt())
    });
    let output = g.func("output", |[x, y, c]| {
        let normal = (input.at((x, y, c)) - affine.at(c).0) * affine.at(c).1;
        normal / (1.0 + (-normal).fast_exp())
    });

    let ([i, j, plane], [x, _, c], mut s) = (add.loops(), output.loops(), g.schedule());
    if target.has_gpu() {
        s.compute_root(sums).gpu_tile(sums.loops(), [64]);
        let ((turn, lane), (rows, row)) = (s.split(i, 32), s.split(j, 8));
        s.atomic(add)
            .reorder([turn, rows, lane, row])
            .gpu_blocks([plane])
            .gpu_lanes(lane)
            .gpu_threads([row])
            .unroll(turn, 4);
        Kernel::at_root(&mut s, output, [4, 4], [32, 4]);
    } else {
        let lanes = target.lanes::<f32>();
        s.parallel(c).vectorize(x, 2 * lanes).compute_at(affine, c).compute_at(sums, c).vectorize(i, 4 * lanes);
    }
    let pipeline = Pipeline::new("instance_norm", input, output).fast_math();
    Job { pipeline, hand: s, extents: ([128, 128, 256], [128, 128, 256]), is_interleaved: false }
}
