//! Removes noise by averaging each pixel with those nearby whose surroundings look alike.

use tintype::{ElementType, Graph, Pipeline, Tail, select};

use super::scheduling::{Kernel, down_columns};
use super::{Y_THEN_X, separable, sum};
use crate::app::{App, Input, Kind, Output, Parameter, Scheduled};
use crate::options::Options;

pub const APP: App = App {
    name: "nl_means",
    summary: "non-local means, which removes noise",
    inputs: &[Input::RGB_F32],
    output: Output::LIKE_INPUT,
    parameters: &[
        Parameter {
            name: "patch",
            default: "7",
            kind: Kind::Side(1..=21),
            help: "the side of the squares that are compared",
        },
        Parameter {
            name: "search",
            default: "7",
            kind: Kind::Side(1..=41),
            help: "the side of the square that is averaged",
        },
        Parameter {
            name: "sigma",
            default: "0.12",
            kind: Kind::Argument(ElementType::F32, 0.001..=10.0),
            help: "how far colours may differ and still look alike",
        },
    ],
    benchmark_settings: &[],
    build,
};

/// With a larger patch and search together, a GPU block's pixels might not fit in shared memory.
const MAX_SHARED_SIDES: i32 = 14;

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let [patch, search] = ["patch", "search"].map(|name| options.number(name) as i32);
    let (input, sigma) = (g.input::<f32, 3>("input"), g.param::<f32>("sigma"));
    let src = input.repeat_edge();
    let distance = g.func("distance", |[x, y, i, j]| {
        sum((0..3).map(|c| src.at((x, y, c)) - src.at((x + i, y + j, c))).map(|step| step * step))
    });
    let patches = separable(g, "patches", distance, Y_THEN_X, |f, x| sum((-patch / 2..=patch / 2).map(|p| f(x + p))));

    let totals = g.func("totals", |[_, _]| (0.0f32, 0.0f32, 0.0f32, 0.0f32));
    let ([x, y], [i, j]) = (totals.coords(), g.domain("offset", [-search / 2; 2], [search; 2]).coords());
    let spread = sigma * patch as f32;
    let weight = (patches.result.at((x, y, i, j)) * (-1.0 / (spread * spread))).fast_exp();
    let twin = |c| weight * src.at((x + i, y + j, c));
    let gather = totals.at_mut((x, y)).add((twin(0), twin(1), twin(2), weight));
    let output = g.func("output", |[x, y, c]| {
        let (red, green, blue, weight) = totals.at((x, y));
        (select(c.eq(0), red, select(c.eq(1), green, blue)) / weight).clamp(0.0, 1.0)
    });

    let mut s = g.schedule();
    let ([x, y, c], [i, j, tx, ty]) = (output.loops(), gather.loops());
    s.bound(c, 0, 3);
    if options.target.has_gpu() {
        // A block goes through the offsets, with its pixels and the sums down its columns in shared memory.
        let (rows, threads) = (8, [26, 4]);
        let kernel = Kernel::over_pixels(&mut s, output, 3, [1, rows], threads);
        // Each thread has the same totals throughout, so they stay in its registers.
        kernel.shared(&mut s, totals, [1, rows]);
        let tile = s.reorder([tx, ty, i, j]).tile([tx, ty], [1, rows]);
        s.unroll(tile.inner[1], rows).gpu_threads(tile.outer);
        Kernel { block: i, ..kernel }.shared(&mut s, patches.first, [1, rows]);
        if patch + search <= MAX_SHARED_SIDES {
            let [x, y, c] = src.loops();
            let turns = s.compute_at(src, kernel.block).tile([x, y], [32, threads[1]]);
            s.reorder([&[c], &turns.outer[..], &turns.inner].concat()).gpu_threads(turns.inner).unroll(c, 3);
        }
    } else {
        let lanes = options.target.lanes::<f32>();
        // A tile's pixels and totals stay in the cache, and the distances of a column in registers.
        let tile = s.reorder([x, c, y]).tile([x, y], [128, 32]);
        s.reorder([tile.inner[0], c, tile.inner[1], tile.outer[0]]).unroll(c, 3);
        s.parallel(tile.outer[1]).vectorize(tile.inner[0], lanes);
        s.compute_at(src, tile.outer[0]).compute_at(totals, tile.outer[0]).reorder([tx, ty, i, j]);
        let [column, row, _, _] = patches.first.loops();
        down_columns(s.compute_at(patches.first, i), [column, row], lanes, Tail::RoundUp);
        for x in [src.loops()[0], totals.loops()[0], tx] {
            s.vectorize(x, lanes).tail(x, Tail::RoundUp);
        }
    }
    (Pipeline::new(&options.function, (input, sigma), output).fast_math().untyped(), s)
}
