//! Measures of what is in an image.

use tintype::{Expr, Func, Graph, Idx, Pipeline, Target, select};

use crate::Job;
use crate::scheduling::{Kernel, Strips};

/// For each 8×8 cell, the gradients' strength in nine directions, normalised.
pub fn oriented_gradients<'g>(g: &'g Graph, target: &Target) -> Job<'g, f32, f32, 2, 3> {
    let input = g.input::<f32, 2>("input");
    let src = input.repeat_edge();
    let vote = g.func("vote", |[x, y]| {
        let (dx, dy) = (src.at((x + 1, y)) - src.at((x - 1, y)), src.at((x, y + 1)) - src.at((x, y - 1)));
        ((dy.atan2(dx).abs() * 2.86).cast::<u8>(), (dx * dx + dy * dy).sqrt())
    });
    let (cells, bins) = (g.func("cells", |[_, _, _]| 0.0f32), g.domain("bins", 0, 9));
    let ([x, y, _], [i, j], [b]) = (cells.coords(), g.domain("cell", [0; 2], [8; 2]).coords(), bins.coords());
    let (bin, strength) = vote.at((8 * x + i, 8 * y + j));
    let cast = cells.at_mut((x, y, bin.cast::<Idx>().clamp(0, 8))).add(strength);
    let total = g.func("total", |[x, y]| bins.sum(cells.at((x, y, b))));
    let output = g.func("output", |[x, y, b]| cells.at((x, y, b.clamp(0, 8))) / (total.at((x, y)) + 1.0));

    let ([i, j, cx, cy], [x, y, b], mut s) = (cast.loops(), output.loops(), g.schedule());
    s.bound(b, 0, 9);
    if target.has_gpu() {
        let tile = s.reorder([b, x, y]).unroll(b, 9).gpu_tile([x, y], [16, 4]);
        let [zx, zy, zb] = cells.loops();
        s.compute_at(cells, tile.blocks[0])
            .reorder([zb, zx, zy])
            .gpu_threads([zx, zy])
            .gpu_threads([cx, cy])
            .unroll(i, 8);
    } else {
        let (strips, lanes) = (Strips::new(&mut s, output, 8), target.lanes::<f32>());
        s.reorder([cx, i, j]).vectorize(x, lanes);
        strips.per_row(&mut s, vote).vectorize(vote.loops()[0], 2 * lanes);
        strips.per_row(&mut s, cells).vectorize(cells.loops()[0], lanes);
        strips.per_row(&mut s, total).vectorize(total.loops()[0], lanes);
    }
    Job {
        pipeline: Pipeline::new("oriented_gradients", input, output),
        hand: s,
        extents: ([2560, 1440], [320, 180, 9]),
        is_interleaved: false,
    }
}

/// Scores a pixel by how far its ring of 16 is brighter or darker, and keeps the local maxima.
pub fn corners<'g>(g: &'g Graph, target: &Target) -> Job<'g, u8, u8, 2, 2> {
    let input = g.input::<u8, 2>("input");
    let src = input.repeat_edge();
    let quarter = [(0, 3), (1, 3), (2, 2), (3, 1)];
    let ring = quarter.into_iter().flat_map(|(i, j)| [(i, j), (j, -i), (-i, -j), (-j, i)]);
    let score = g.func("score", |[x, y]| {
        let (middle, ring) = (src.at((x, y)), Vec::from_iter(ring.map(|(i, j)| src.at((x + i, y + j)))));
        let total =
            |each: &dyn Fn(Expr<'g, u8>) -> Expr<'g, u8>| ring.iter().map(|&it| each(it) >> 4).sum::<Expr<u8>>();
        total(&|it| it.saturating_sub(middle)).max(total(&|it| middle.saturating_sub(it)))
    });
    let output = g.func("output", |[x, y]| {
        let around = (-1..=1).flat_map(|j| (-1..=1).map(move |i| score.at((x + i, y + j)))).reduce(|a, b| a.max(b));
        select(score.at((x, y)).eq(around.expect("it has a middle")), score.at((x, y)), 0)
    });

    let mut s = g.schedule();
    if target.has_gpu() {
        Kernel::at_root(&mut s, output, [4, 4], [30, 4]).shared(s.align_bounds(score.loops()[0], 4, 0), score, [4, 5]);
    } else {
        let lanes = target.lanes::<u8>();
        Strips::new(&mut s, output, 64)
            .slide(&mut s, score)
            .vectorize(score.loops()[0], lanes)
            .vectorize(output.loops()[0], lanes);
    }
    Job {
        pipeline: Pipeline::new("corners", input, output),
        hand: s,
        extents: ([3840, 2160], [3840, 2160]),
        is_interleaved: false,
    }
}

/// For each 16×16 block of the first plane, the least sum of differences from the second within ±4.
pub fn motion_search<'g>(g: &'g Graph, target: &Target) -> Job<'g, u8, f32, 3, 2> {
    let input = g.input::<u8, 3>("input");
    let (src, block, search) =
        (input.repeat_edge(), g.domain("block", [0; 2], [16; 2]), g.domain("search", [-4; 2], [8; 2]));
    let (miss, [i, j], [u, v]) = (g.func("miss", |[_, _, _, _]| 0u16), block.coords(), search.coords());
    let [dx, dy, x, y] = miss.coords();
    let (x0, y0) = (16 * x + i, 16 * y + j);
    let add = miss.at_mut((dx, dy, x, y)).add(src.at((x0, y0, 0)).absd(src.at((x0 + dx, y0 + dy, 1))).cast::<u16>());
    let output = g.func("output", |[x, y]| search.minimum(miss.at((u, v, x, y))).cast::<f32>());

    let ([i, _, dx, dy, bx, _], [x, y], mut s) = (add.loops(), output.loops(), g.schedule());
    if target.has_gpu() {
        let (tile, [zx, zy, zb, _]) = (s.gpu_tile([x, y], [2, 1]), miss.loops());
        s.compute_at(miss, tile.blocks[0]).gpu_threads([zx, zy, zb]).gpu_threads([dx, dy, bx]).unroll(i, 16);
    } else {
        s.parallel(y).compute_at(src, y).vectorize(src.loops()[0], target.lanes::<u8>());
        s.compute_at(miss, x).vectorize(miss.loops()[0], 8).vectorize(i, 16).unroll(add.loops::<6>()[1], 16);
    }
    Job {
        pipeline: Pipeline::new("motion_search", input, output),
        hand: s,
        extents: ([1920, 1088, 2], [120, 68]),
        is_interleaved: false,
    }
}

/// The structural similarity of the input's two planes, under a Gaussian window of 11.
pub fn similarity<'g>(g: &'g Graph, target: &Target) -> Job<'g, f32, f32, 3, 2> {
    let input = g.input::<f32, 3>("input");
    let (src, weight) = (input.repeat_edge(), |k: i32| 0.266 * (-(k * k) as f32 / 4.5).exp());
    let mut columns: Vec<Func<f32, 2>> = Vec::new();
    let [a, b, squares, product] = [0, 1, 2, 3].map(|n| {
        let value = |x, y| {
            let (a, b) = (src.at((x, y, 0)), src.at((x, y, 1)));
            [a, b, a * a + b * b, a * b][n]
        };
        let column =
            g.func(&format!("column{n}"), |[x, y]| (-5..=5).map(|k| weight(k) * value(x, y + k)).sum::<Expr<f32>>());
        columns.push(column);
        g.func(&format!("mean{n}"), |[x, y]| (-5..=5).map(|k| weight(k) * column.at((x + k, y))).sum::<Expr<f32>>())
    });
    let output = g.func("output", |at: [_; 2]| {
        let (both, own) = (a.at(at) * b.at(at), a.at(at) * a.at(at) + b.at(at) * b.at(at));
        (2.0 * both + 1e-4) * (2.0 * (product.at(at) - both) + 0.01) / ((own + 1e-4) * (squares.at(at) - own + 0.01))
    });

    let mut s = g.schedule();
    if target.has_gpu() {
        let kernel = Kernel::at_root(&mut s, output, [4, 2], [13, 8]);
        columns.iter().for_each(|&column| kernel.shared(s.align_storage(column.loops()[0], 4), column, [1, 8]));
    } else {
        let (strips, lanes) = (Strips::new(&mut s, output, 32), target.lanes::<f32>());
        s.vectorize(output.loops()[0], 2 * lanes);
        for &column in &columns {
            strips.per_row(&mut s, column).vectorize(column.loops()[0], lanes);
        }
        columns[1..].iter().for_each(|column| _ = s.compute_with(column.loops()[0], columns[0].loops()[0]));
    }
    let pipeline = Pipeline::new("similarity", input, output).fast_math();
    Job { pipeline, hand: s, extents: ([1920, 1080, 2], [1920, 1080]), is_interleaved: false }
}
