//! Filters of images with several channels, scheduled by the tutorial's recipe.
//!
//! The general fuzzer seldom draws all that these need at once: interleaved buffers, rows of several vectors, and channels
//! that are treated alike. They reach flat rows, edges, resampling, gathers of neighbours and jammed reductions.

use fastrand::Rng;
use tintype::{AnyExpr, AnyFunc, AnyInput, ElementType, Expr, Graph, Idx, Schedule, Target, mux, select};

use crate::harness::trial::{Given, Outcome, Shape, Trial};
use crate::harness::{Layout, list};

const ELEMENTS: [ElementType; 14] = {
    use ElementType::*;
    [U8, U8, U8, U8, I8, U16, U16, I16, F16, F32, F32, I32, F64, Bool]
};

type Coordinate<'g> = Expr<'g, Idx>;

struct Author<'g> {
    g: &'g Graph,
    random: Rng,
    channels: i32,
    /// From 1 to 3, and from 0.3 to 2.3.
    radius: Expr<'g, i32>,
    scale: Expr<'g, f32>,
    divisor: Expr<'g, i32>,
    /// Noise, by which pixels are moved.
    map: AnyFunc<'g>,
    /// What was drawn, for the report.
    choices: Vec<String>,
}

impl<'g> Author<'g> {
    fn choose<T: Copy + std::fmt::Debug>(&mut self, what: &str, options: &[T]) -> T {
        let chosen = options[self.random.usize(..options.len())];
        self.choices.push(format!("{what} {chosen:?}"));
        chosen
    }

    fn extend(&mut self, input: AnyInput<'g>) -> AnyFunc<'g> {
        match self.choose("boundary", &["edge", "edge", "tile", "mirror", "interior", "constant", "by hand", "none"]) {
            "edge" => input.repeat_edge(),
            "tile" => input.repeat_image(),
            "mirror" => input.mirror_image(),
            "interior" => input.mirror_interior(),
            "constant" => input.constant_exterior(AnyExpr::from(self.radius).cast(input.at(&input.origin()).ty())),
            kind => self.g.any_func("source", 3, |at| {
                let (first, extent) = (input.origin()[0], input.extents()[0]);
                let x = if kind == "none" { at[0] } else { at[0].clamp(first + extent / 8, first + extent - 1) };
                vec![input.at(&[x, at[1], at[2]])]
            }),
        }
    }

    /// Where a pixel's taps start.
    fn position(&mut self, x: Coordinate<'g>, y: Coordinate<'g>) -> [Coordinate<'g>; 2] {
        let scaled = |value: Coordinate<'g>| (value.cast::<f32>() * self.scale).floor().cast::<Idx>();
        let (scaled_x, slope, noise) = (scaled(x), scaled(x / 16), self.map.at(&[x, y]).typed::<u8>().cast::<Idx>());
        let kinds = ["x", "x", "x", "x", "x * n", "x / n", "x / radius", "n - x", "scaled", "warped", "moved"];
        match self.choose("position", &kinds) {
            "x / radius" => [x / self.radius.cast::<Idx>(), y],
            "x" => [x, y],
            "x * n" => [x * self.choose("n", &[2, 2, 3, 4, 6]), y],
            "x / n" => [x / self.choose("n", &[2, 2, 3, 4, 5, 8, 16]), y / 2],
            "n - x" => [40 - x, y],
            "scaled" => [scaled_x, y],
            "warped" => [scaled_x, y + slope],
            _ => [x + noise % 7 - 3, y + noise / 128],
        }
    }

    fn filter(&mut self, name: &str, source: AnyFunc<'g>, element: ElementType) -> AnyFunc<'g> {
        self.g.any_func(name, 3, |at| {
            let ([x, y], c) = (self.position(at[0], at[1]), at[2]);
            let channel = match self.choose("channel", &["c", "c", "c", "c", "reversed", "first"]) {
                "c" => c,
                "reversed" => self.channels - 1 - c,
                _ => self.g.constant(0),
            };
            let tap = |dx: Coordinate<'g>, dy: Coordinate<'g>| bits(source.at(&[x + dx, y + dy, channel]));
            let zero = self.g.constant::<Idx>(0);
            let radius = if self.choose("fixed radius", &[false, true]) { zero + 2 } else { self.radius.cast::<Idx>() };
            let taps = self.g.domain("taps", -radius, 2 * radius + 1);
            let [k] = taps.coords();
            let mut value = match self
                .choose("taps", &["fixed", "fixed", "fixed", "across", "down", "bilinear", "normalised", "column"])
            {
                "normalised" => taps.sum(tap(k, zero) * tap(zero, k)) / taps.sum(tap(zero, k)),
                "column" => (0..16).map(|row| bits(source.at(&[y + row, x % 8 + x / 8, channel])) * (row + 1)).sum(),
                "bilinear" => (0..4).map(|corner| tap(zero + corner % 2, zero + corner / 2) * (corner + 1)).sum(),
                "across" => taps.sum(tap(k, zero) * (k.cast::<i32>() + 5)),
                "down" => taps.sum(tap(zero, k) * (k.cast::<i32>() + 5)),
                _ => (1..=self.random.i32(1..5))
                    .map(|weight| {
                        let [dx, dy] =
                            [&[0, 0, 1, -1, 2, -2, 3, -11][..], &[0, 0, 1]].map(|all| self.choose("by", all));
                        tap(zero + dx, zero + dy) * weight
                    })
                    .sum(),
            };
            let kinds =
                ["", "", "by pixel", "by channel", "inside", "by row", "divided", "ratio", "threshold", "curve"];
            value = match self.choose("then", &kinds) {
                "ratio" => {
                    let shift = self.choose("shift", &[0, 11, 12, 24]);
                    let divisor = self.map.at(&at[..2]).typed::<u8>().cast::<i32>() - self.choose("less", &[0, 128]);
                    (value >> shift) / divisor + (value >> shift) % divisor
                }
                "threshold" => select(value.gt(tap(zero, zero) * 3), 255u8, 1u8).cast(),
                "curve" => self.looked_up(name, value),
                "by row" => select((at[1] % 2).eq(0), value, self.divisor),
                "by pixel" => value + self.map.at(&at[..2]).typed::<u8>().cast::<i32>(),
                "by channel" => value * mux(c, [self.divisor, self.radius, self.radius + 2, self.divisor - 1]),
                "inside" => select(at[0].ge(2) & at[0].lt(self.radius.cast::<Idx>() * 30), value, 7),
                "divided" => value / self.divisor + value % self.divisor,
                _ => value,
            };
            vec![AnyExpr::from(if element == ElementType::Bool { value & 1 } else { value }).cast(element)]
        })
    }

    fn looked_up(&mut self, name: &str, key: Expr<'g, i32>) -> Expr<'g, i32> {
        let element = self.choose("entries", &[ElementType::U8, ElementType::I16, ElementType::I32, ElementType::F64]);
        let size = self.choose("size", &[40, 128, 200, 256, 256, 700, 1024]);
        // No exponent is all ones, so a float is no NaN.
        let bytes: Vec<u8> = (0..size * element.bytes()).map(|_| self.random.u8(..) & 0xbf).collect();
        let table = self.g.any_table(&format!("{name}_curve"), element, &[size], &bytes);
        bits(table.at(&[(key % size as i32).cast::<Idx>()]))
    }

    fn schedule(&mut self, s: &mut Schedule<'g>, stage: AnyFunc<'g>) {
        let ([x, y, c], lanes) =
            (stage.loops()[..].try_into().unwrap(), self.choose("lanes", &[4, 8, 16, 16, 32, 64, 64]));
        let count = self.channels as u32;
        match self.choose("loops", &["interleaved", "interleaved", "interleaved", "interleaved", "planes", "fused"]) {
            "interleaved" => _ = s.interleaved(stage, count).vectorize(x, lanes),
            "fused" if stage.name() == "out" => {
                s.layout(stage, tintype::Layout::Interleaved(count)).bound(c, 0, self.channels).reorder([c, x, y]);
                let flat = s.fuse(c, x);
                s.vectorize(flat, lanes);
                return;
            }
            _ => _ = s.bound(c, 0, self.channels).reorder([c, x, y]).unroll(c, count).vectorize(x, lanes),
        }
        if !self.choose("partitioned", &[true, true, true, false]) {
            s.never_partition(x);
        }
    }
}

/// All the bits of an element, folded into 32.
fn bits(value: AnyExpr<'_>) -> Expr<'_, i32> {
    use ElementType::*;
    let same_width = [(F16, U16), (F32, U32), (F64, U64)].into_iter().find(|pair| value.ty() == pair.0.into());
    let integer = same_width.map_or(value, |pair| value.reinterpret(pair.1));
    if value.ty() == F64.into() { integer ^ (integer >> 32) } else { integer }.cast(I32).typed()
}

/// What went wrong in a case, if anything did, with what was drawn.
pub fn fault(seed: u64, number: u64, target: &Target) -> Option<String> {
    let (g, mut random) = (Graph::new(), Rng::with_seed(Rng::with_seed(seed << 32 ^ number).u64(..)));
    let (radius, scale, divisor) = (g.param("radius"), g.param("scale"), g.param("divisor"));
    let (noise, channels) = (g.any_input("noise", ElementType::U8, 2), random.choice([1, 2, 3, 3, 3, 4]).unwrap());
    let (map, choices) = (noise.repeat_edge(), vec![format!("{channels} channels")]);
    let mut author = Author { g: &g, random: random.fork(), channels, radius, scale, divisor, map, choices };
    let element = author.choose("element", &ELEMENTS);
    let (input, mut s) = (g.any_input("input", element, 3), g.schedule());
    let mut source = author.extend(input);
    let first = author.choose("stages", &[1, 1, 2]) == 2;
    if first {
        let element = author.choose("element", &ELEMENTS);
        source = author.filter("first", source, element);
    }
    let out_element = author.choose("element", &ELEMENTS);
    let out = author.filter("out", source, out_element);
    author.schedule(&mut s, out);
    if first {
        author.schedule(s.compute_at(source, out.loops()[1]), source);
    }
    let layout =
        author.choose("input", &[Layout::Interleaved, Layout::Interleaved, Layout::Interleaved, Layout::Dense]);
    if layout == Layout::Interleaved {
        s.interleaved(input, channels as u32);
    }

    let mut trial = Trial::new(list![input, noise, radius, scale, divisor], list![out]);
    for _ in 0..3 {
        let (left, width) = (random.choice([0, 0, -7, 3]).unwrap(), random.choice([1, 9, 70, 70, 140, 200]).unwrap());
        let width = width + random.usize(..width);
        let mut shape = |left: i32, width: usize, layout: Layout| {
            let layout = if random.u8(..8) == 0 { Layout::Shuffled(random.u8(..)) } else { layout };
            Shape::new([left, 0, 0], [width, 2, channels as usize], layout, random.u64(..))
        };
        let [shift, excess] = [&[0, 0, -1, -5, -90, 150][..], &[0, 0, 9, 100]].map(|all| author.choose("output", all));
        let (mut given, wanted) =
            (shape(left, width, layout), shape(left + shift, width + excess as usize, Layout::Interleaved));
        given.region.extents[2] -= usize::from(channels > 1 && random.u8(..10) == 0);
        let divisor = random.choice([0, 1, -1, 7, -9, 961, i32::MAX, i32::MIN]).unwrap();
        let inputs = vec![
            Given::Buffer(element, given),
            Given::Buffer(ElementType::U8, Shape::new([0, 0], [150, 2], Layout::Dense, random.u64(..))),
            Given::scalar(random.i32(1..4)),
            Given::scalar(0.3 + 2.0 * random.f32()),
            Given::scalar(divisor),
        ];
        trial.call(inputs, vec![wanted]);
    }
    let fault = match trial.outcome(&s, target) {
        Outcome::Agreed => return None,
        // Without a boundary condition, an input grows only so far.
        Outcome::Refused(cause) if cause.starts_with("input `input`") && cause.contains("too small") => return None,
        // It grows to what the code needs, which leaves out a read whose bits are all shifted away.
        Outcome::Refused(cause) if cause.starts_with("the interpreter: input `input`") => return None,
        Outcome::Wrong(fault) | Outcome::Refused(fault) => fault,
    };
    Some(format!("with seed {seed}, image {number} failed on {target}: {fault:.600}\n{}", author.choices.join(", ")))
}
