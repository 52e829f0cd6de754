//! Comparisons of one image, or one set of vectors, with another.

use tintype::{Expr, Func, Graph, Pipeline, Target, select};

use crate::Job;
use crate::scheduling::{Kernel, Strips, in_registers, register_tile};

/// Lucas and Kanade's, between the input's two planes, over 5×5 windows.
pub fn optical_flow<'g>(g: &'g Graph, target: &Target) -> Job<'g, f32, f32, 3, 3> {
    let input = g.input::<f32, 3>("input");
    let src = input.repeat_edge();
    let slopes = g.func("slopes", |[x, y]| {
        let at = |x, y| src.at((x, y, 0));
        (at(x + 1, y) - at(x - 1, y), at(x, y + 1) - at(x, y - 1), src.at((x, y, 1)) - at(x, y))
    });
    let mut columns: Vec<Func<f32, 2>> = Vec::new();
    let [xx, xy, yy, xt, yt] = [(0, 0), (0, 1), (1, 1), (0, 2), (1, 2)].map(|(a, b)| {
        let product = |at| <[Expr<f32>; 3]>::from(slopes.at(at))[a] * <[Expr<f32>; 3]>::from(slopes.at(at))[b];
        let column =
            g.func(&format!("column{a}{b}"), |[x, y]| (-2..=2).map(|k| product((x, y + k))).sum::<Expr<f32>>());
        columns.push(column);
        g.func(&format!("moment{a}{b}"), |[x, y]| (-2..=2).map(|k| column.at((x + k, y))).sum::<Expr<f32>>())
    });
    let output = g.func("output", |[x, y, c]| {
        let [xx, xy, yy, xt, yt] = [xx, xy, yy, xt, yt].map(|moment| moment.at((x, y)));
        select(c.eq(0), xy * yt - yy * xt, xy * xt - xx * yt) / (xx * yy - xy * xy + 1.0)
    });

    let ([x, _, c], mut s) = (output.loops(), g.schedule());
    s.bound(c, 0, 2);
    if target.has_gpu() {
        let kernel = Kernel::over_pixels(&mut s, output, 2, [4, 2], [14, 8]);
        kernel.shared(s.align_bounds(slopes.loops()[0], 4, 0), slopes, [4, 3]);
    } else {
        let (strips, lanes) = (Strips::new(&mut s, output, 64), target.lanes::<f32>());
        s.reorder([c, x]).unroll(c, 2).vectorize(x, lanes).stream_stores(output);
        strips.slide(&mut s, slopes).vectorize(slopes.loops()[0], lanes);
        for &column in &columns {
            strips.per_row(&mut s, column).vectorize(column.loops()[0], 2 * lanes);
        }
    }
    let pipeline = Pipeline::new("optical_flow", input, output).fast_math();
    Job { pipeline, hand: s, extents: ([1920, 1080, 2], [1920, 1080, 2]), is_interleaved: false }
}

/// The normalised correlation with a 12×12 template, wherever that lies inside the image.
pub fn template_match<'g>(g: &'g Graph, target: &Target) -> Job<'g, f32, f32, 2, 2> {
    let input = g.input::<f32, 2>("input");
    let template = g.table("template", [12, 12], &Vec::from_iter((0..144).map(|n| (n * 7 % 13) as f32 - 6.0)));
    let (window, line) = (g.domain("window", [0; 2], [12; 2]), g.domain("line", 0, 12));
    let (total, [i, j], [k]) = (g.func("total", |[_, _]| 0.0f32), window.coords(), line.coords());
    let [x, y] = total.coords();
    let correlate = total.at_mut((x, y)).add(template.at((i, j)) * input.at((x + i, y + j)));
    let column = g.func("column", |[x, y]| line.sum(input.at((x, y + k)) * input.at((x, y + k))));
    let output = g.func("output", |[x, y]| total.at((x, y)) / line.sum(column.at((x + k, y))).sqrt());

    let ([i, j, tx, ty], [x, y], mut s) = (correlate.loops(), output.loops(), g.schedule());
    s.reorder([tx, ty, i, j]).unroll(i, 12);
    if target.has_gpu() {
        let kernel = Kernel::at_root(&mut s, output, [4, 4], [32, 4]);
        s.compute_at(total, kernel.thread)
            .unroll(tx, 4)
            .unroll(ty, 4)
            .unroll(total.loops()[0], 4)
            .unroll(total.loops()[1], 4);
        Kernel::at_root(&mut s, column, [1, 4], [32, 4]);
        [column, output].into_iter().for_each(|stage| _ = s.unroll(stage.reductions()[0].update.any_loops()[0], 12));
    } else {
        let (lanes, (strip, row)) = (target.lanes::<f32>(), s.split(y, 16));
        let (piece, lane) = s.parallel(strip).split(x, 8 * lanes);
        s.vectorize(lane, lanes)
            .compute_at(total, piece)
            .vectorize(tx, 8 * lanes)
            .vectorize(total.loops()[0], 8 * lanes);
        s.compute_at(column, row).hoist_storage(column, strip).vectorize(column.loops()[0], 4 * lanes);
    }
    let pipeline = Pipeline::new("template_match", input, output).fast_math();
    Job { pipeline, hand: s, extents: ([1292, 971], [1280, 960]), is_interleaved: false }
}

/// Of each of 1,536 vectors with each other.
pub fn cosine_similarity<'g>(g: &'g Graph, target: &Target) -> Job<'g, f32, f32, 2, 2> {
    let input = g.input::<f32, 2>("input");
    let (src, depth) = (input.repeat_edge(), g.domain("depth", 0, input.extents()[0]));
    let [k] = depth.coords();
    let scale = g.func("scale", |[n]| 1.0 / depth.sum(src.at((k, n)) * src.at((k, n))).sqrt());
    let (unit, dot) = (g.func("unit", |[n, k]| src.at((k, n)) * scale.at(n)), g.func("dot", |[_, _]| 0.0f32));
    let [a, b] = dot.coords();
    let sum = dot.at_mut((a, b)).add(unit.at((a, k)) * src.at((k, b)));
    let output = g.func("output", |[a, b]| dot.at((a, b)) * scale.at(b));

    let ([k, x, y], mut s) = (sum.loops(), g.schedule());
    s.reorder([x, y, k]).unroll(k, 4);
    if target.has_gpu() {
        s.compute_root(scale).gpu_tile(scale.loops(), [32]);
        s.unroll(scale.reductions()[0].update.any_loops()[0], 32);
        Kernel::at_root(s.align_bounds(unit.loops()[0], 4, 0), unit, [4, 4], [8, 16]);
        Kernel::at_root(&mut s, output, [4, 8], [16, 8]).sums(&mut s, dot, [x, y], [4, 8]);
    } else {
        let (size, lanes) = (register_tile(target), target.lanes::<f32>());
        let tile = s.tile(output.loops(), size);
        s.reorder([tile.outer[1], tile.outer[0]]).parallel(tile.outer[0]).vectorize(tile.inner[0], lanes);
        s.compute_at(unit, tile.outer[0]).vectorize(unit.loops()[0], size[0]);
        s.compute_root(scale).vectorize(scale.reductions()[0].update.any_loops()[0], 2 * lanes);
        in_registers(&mut s, dot, output, tile.outer[1], [x, y], size);
    }
    let pipeline = Pipeline::new("cosine_similarity", input, output).fast_math();
    Job { pipeline, hand: s, extents: ([128, 1536], [1536, 1536]), is_interleaved: false }
}
