//! Canny's edges, as OpenCV finds them with an aperture of 3 and the L1 norm.

use tintype::{Domain, ElementType, Expr, Func, Graph, Pipeline, select};

use crate::app::{App, Input, Kind, Output, Parameter, Scheduled};
use crate::options::Options;

/// No gradient is greater.
const THRESHOLD: Kind = Kind::Argument(ElementType::I32, 0.0..=2040.0);

pub const APP: App = App {
    name: "canny",
    summary: "Canny's edges, with full hysteresis",
    inputs: &[Input::GREY],
    output: Output::LIKE_INPUT,
    parameters: &[
        Parameter { name: "low", default: "50", kind: THRESHOLD, help: "a gradient above this continues an edge" },
        Parameter { name: "high", default: "150", kind: THRESHOLD, help: "a gradient above this starts one" },
    ],
    benchmark_settings: &[],
    build,
};

/// tan 22.5°, times 2^16 and rounded as OpenCV does.
const TANGENT: u16 = 27146;

/// Neighbours in a row, with a bit for each. The lowest is the leftmost.
type Word = u64;
const BITS: i32 = Word::BITS as i32;

type Bits<'g> = Func<'g, Word, 2>;

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let (input, low, high) = (g.input::<u8, 2>("input"), g.param::<i32>("low"), g.param::<i32>("high"));
    let [width, height] = input.extents();
    let [weak, strong] = above_thresholds(g, ridges(g, input), [low.min(high), low.max(high)].map(Expr::cast));

    // A step follows an edge as far as it goes down and then up, so even a long one takes few.
    let words = g.domain("words", (0, 0), ((width + BITS - 1) / BITS, height));
    let edges = words.repeat_until_stable(
        "edges",
        1 << 30,
        |at| strong.at(at),
        |edges| sweep("up", words, -1, sweep("down", words, 1, edges.constant_exterior(0), weak), weak),
    );

    let bytes =
        g.func("bytes", |[x, y]| (edges.at((x / (BITS / 8), y)) >> (x % (BITS / 8) * 8).cast::<Word>()).cast::<u8>());
    let masks = g.table("masks", [8], &[1u8, 2, 4, 8, 16, 32, 64, 128]);
    let output = g.func("output", |[x, y]| select((bytes.at((x / 8, y)) & masks.at(x % 8)).ne(0), 255u8, 0u8));
    (Pipeline::new(&options.function, (input, low, high), output).untyped(), g.schedule())
}

/// The size of the gradient where that is at its peak across an edge, and elsewhere 0.
fn ridges<'g>(g: &'g Graph, input: tintype::Input<'g, u8, 2>) -> Func<'g, i16, 2> {
    let ([width, height], src) = (input.extents(), input.repeat_edge());
    let at = |x, y| src.at((x, y)).cast::<i16>();
    let smooth = g.func("smooth", |[x, y]| at(x, y - 1) + 2 * at(x, y) + at(x, y + 1));
    let rise = g.func("rise", |[x, y]| at(x, y + 1) - at(x, y - 1));
    let dx = g.func("dx", |[x, y]| smooth.at((x + 1, y)) - smooth.at((x - 1, y)));
    let dy = g.func("dy", |[x, y]| rise.at((x - 1, y)) + 2 * rise.at((x, y)) + rise.at((x + 1, y)));
    let size = g.func("size", |[x, y]| {
        let is_inside = x.ge(0) & x.lt(width) & y.ge(0) & y.lt(height);
        select(is_inside, dx.at((x, y)).abs() + dy.at((x, y)).abs(), 0)
    });
    g.func("ridge", |[x, y]| {
        let (dx, dy, own) = (dx.at((x, y)), dy.at((x, y)), size.at((x, y)));
        let slope = dx.abs().cast::<u16>().mul_shift_right(TANGENT, 16).cast::<i16>();
        // Along an axis, the first of two equal pixels wins.
        let rival = |i: i32, j: i32, tie: i16| size.at((x - i, y - j)).max(size.at((x + i, y + j)) - tie);
        let diagonal = select((dx ^ dy).lt(0), rival(-1, 1, 0), rival(1, 1, 0));
        let steep = select(dy.abs().gt(slope + 2 * dx.abs()), rival(0, 1, 1), diagonal);
        select(own.gt(select(dy.abs().gt(slope), steep, rival(1, 0, 1))), own, 0)
    })
}

/// Packs both tests at once: in the two halves of a byte, until those are full.
fn above_thresholds<'g>(g: &'g Graph, ridge: Func<'g, i16, 2>, [low, high]: [Expr<'g, i16>; 2]) -> [Bits<'g>; 2] {
    let ones = g.func("ones", |at| select(ridge.at(at).gt(high), 0x11u8, ridge.at(at).gt(low).cast::<u8>()));
    let twos = g.func("twos", |[x, y]| ones.at((2 * x, y)) + ones.at((2 * x + 1, y)) * 2);
    let fours = g.func("fours", |[x, y]| twos.at((2 * x, y)) + twos.at((2 * x + 1, y)) * 4);
    let eights = g.func("eights", |[x, y]| {
        let (left, right) = (fours.at((2 * x, y)), fours.at((2 * x + 1, y)));
        ((left & 0x0f) | (right << 4), (left >> 4) | (right & 0xf0))
    });
    let both = g.func("both", |[x, y]| {
        (0..BITS / 8).fold((g.constant::<Word>(0), g.constant::<Word>(0)), |(weak, strong), k| {
            let (bytes, shift) = (eights.at((BITS / 8 * x + k, y)), 8 * k as Word);
            (weak | (bytes.0.cast::<Word>() << shift), strong | (bytes.1.cast::<Word>() << shift))
        })
    });
    [g.func("weak", |at| both.at(at).0), g.func("strong", |at| both.at(at).1)]
}

/// Extends the `edges` through weak pixels, from each row to the one that is `dy` on.
fn sweep<'g>(name: &str, words: Domain<'g, 2>, dy: i32, edges: Bits<'g>, weak: Bits<'g>) -> Bits<'g> {
    words.recursive(
        name,
        |[_, _]| 0 as Word,
        |swept, [x, y]| {
            let (behind, weak, last) = (swept.at((x, y - dy)), weak.at((x, y)), BITS as Word - 1);
            let [left, right] = [x - 1, x + 1].map(|x| edges.at((x, y)) | swept.at((x, y - dy)));
            let touched = behind | (behind << 1) | (behind >> 1) | (left >> last) | (right << last);
            fill_runs(edges.at((x, y)) | (touched & weak), weak)
        },
    )
}

/// The runs of ones in `runs` that hold one of the `seeds`.
fn fill_runs<'g>(seeds: Expr<'g, Word>, mut runs: Expr<'g, Word>) -> Expr<'g, Word> {
    // A carry goes up to the end of a run. Nothing does that downwards, so there the reach doubles.
    let mut filled = (((seeds + runs) ^ runs) & runs) | seeds;
    for reach in (0..BITS.ilog2()).map(|power| (1 as Word) << power) {
        filled = filled | ((filled >> reach) & runs);
        runs = runs & (runs >> reach);
    }
    filled
}
