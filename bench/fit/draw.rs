//! Draws pipelines of the kinds of stage that image and array code is made of. A seed always gives the same one.

use fastrand::Rng;
use tintype::traits::Number;
use tintype::{Expr, Func, Graph, Idx, Input, select};

type Image<'g, T> = Func<'g, T, 3>;
type Point<'g> = [Expr<'g, Idx>; 3];

const SIZES: [[usize; 2]; 7] =
    [[256, 192], [640, 480], [1000, 750], [1280, 720], [1920, 1080], [2048, 1536], [2560, 1600]];

pub struct Drawn {
    pub extents: [usize; 3],
    pub is_float: bool,
    pub is_interleaved: bool,
    steps: usize,
    random: Rng,
}

struct Drawer<'g, T: Number> {
    g: &'g Graph,
    random: Rng,
    /// Those of the input's size so far.
    images: Vec<Image<'g, T>>,
    extents: Point<'g>,
    stages: usize,
}

impl Drawn {
    pub fn new(seed: u64) -> Drawn {
        let mut random = Rng::with_seed(seed);
        let ([width, height], channels) = (SIZES[random.usize(..SIZES.len())], [1, 3][random.usize(..2)]);
        let is_interleaved = channels > 1 && random.u8(..3) == 0;
        Drawn {
            extents: [width, height, channels],
            is_float: random.u8(..3) > 0,
            is_interleaved,
            steps: random.usize(1..6),
            random,
        }
    }

    /// The output, whose stages compute in `T`.
    pub fn build<'g, S: Number, T: Number>(&self, g: &'g Graph, input: Input<'g, S, 3>) -> Image<'g, S> {
        let mut drawer =
            Drawer::<T> { g, random: self.random.clone(), images: Vec::new(), extents: input.extents(), stages: 0 };
        let source = input.repeat_edge();
        let first = drawer.stage(|at| source.at(at).cast::<T>());
        drawer.images.push(first);
        for _ in 0..self.steps {
            let next = drawer.step(self.extents[2]);
            drawer.images.push(next);
        }
        let last = drawer.images[self.steps];
        g.func("output", |at| last.at(at).cast::<S>())
    }
}

fn moved<'g>(mut at: Point<'g>, d: usize, to: impl FnOnce(Expr<'g, Idx>) -> Expr<'g, Idx>) -> Point<'g> {
    at[d] = to(at[d]);
    at
}

impl<'g, T: Number> Drawer<'g, T> {
    fn stage<V: Number, const N: usize>(
        &mut self,
        value: impl FnOnce([Expr<'g, Idx>; N]) -> Expr<'g, V>,
    ) -> Func<'g, V, N> {
        self.stages += 1;
        self.g.func(&format!("stage{}", self.stages), value)
    }

    fn number(&self, value: i32) -> Expr<'g, T> {
        self.g.constant::<i32>(value).cast::<T>()
    }

    fn step(&mut self, channels: usize) -> Image<'g, T> {
        let (last, earlier) = (self.images[self.images.len() - 1], self.images[self.random.usize(..self.images.len())]);
        let next = match self.random.u8(..20) {
            0..4 => self.separable(last),
            4..7 => self.square(last),
            7..9 => self.window(last),
            9..11 => self.gradients(last),
            11..13 => self.pyramid(last, self.random.clone().u8(1..5)),
            13 => self.looked_up(last),
            14 => self.warped(last),
            15 => self.stage(|at| (last.at(at).cast::<f32>() * 0.01).exp().sqrt().cast::<T>()),
            16 if channels > 1 => self.by_grey(last),
            17 => self.by_rows(last),
            18 => self.searched(last),
            _ => self.stage(|at| last.at(at).max(earlier.at(at)) - last.at(at).min(earlier.at(at))),
        };
        if self.random.u8(..3) == 0 { self.stage(|at| next.at(at) + earlier.at(at) + earlier.at(at)) } else { next }
    }

    fn line(&mut self, from: Image<'g, T>, d: usize, radius: i32) -> Image<'g, T> {
        let taps = Vec::from_iter((-radius..=radius).map(|k| (k, self.number(radius + 1 - k.abs()))));
        self.stage(|at| taps.iter().map(|&(k, weight)| weight * from.at(moved(at, d, |x| x + k))).sum())
    }

    fn separable(&mut self, from: Image<'g, T>) -> Image<'g, T> {
        let (radius, first) = ([1, 1, 2, 3, 5, 8][self.random.usize(..6)], self.random.usize(..2));
        let half = self.line(from, first, radius);
        self.line(half, 1 - first, radius)
    }

    fn square(&mut self, from: Image<'g, T>) -> Image<'g, T> {
        let (radius, is_cross, is_sum) = ([1, 1, 2][self.random.usize(..3)], self.random.bool(), self.random.bool());
        let offsets = (-radius..=radius).flat_map(|j| (-radius..=radius).map(move |i| (i, j)));
        self.stage(|[x, y, c]| {
            let values = offsets.filter(|&(i, j)| !is_cross || i * j == 0).map(|(i, j)| from.at((x + i, y + j, c)));
            values.reduce(|a, b| if is_sum { a + b } else { a.max(b) }).expect("it has a middle")
        })
    }

    fn window(&mut self, from: Image<'g, T>) -> Image<'g, T> {
        let radius = [2, 4, 7, 15][self.random.usize(..4)];
        let taps = self.g.domain("taps", -radius, 2 * radius + 1);
        let [k] = taps.coords();
        let down = self.stage(|[x, y, c]| taps.sum(from.at((x, y + k, c))));
        self.stage(|[x, y, c]| taps.sum(down.at((x + k, y, c))))
    }

    fn gradients(&mut self, from: Image<'g, T>) -> Image<'g, T> {
        let [across, down] = [0, 1].map(|d| {
            let slope = self.stage(|at| from.at(moved(at, d, |x| x + 1)) - from.at(moved(at, d, |x| x - 1)));
            self.line(slope, 1 - d, 1)
        });
        let strength = self.stage(|at| across.at(at) * across.at(at) + down.at(at) * down.at(at));
        let smooth = self.square(strength);
        self.stage(|at| select(across.at(at).gt(down.at(at)), smooth.at(at), from.at(at)))
    }

    fn pyramid(&mut self, from: Image<'g, T>, levels: u8) -> Image<'g, T> {
        let mut coarse = from;
        for d in [1, 0] {
            let finer = coarse;
            coarse = self.stage(|at| (-1..3).map(|k| finer.at(moved(at, d, |x| 2 * x + k))).sum());
        }
        coarse = if levels > 1 { self.pyramid(coarse, levels - 1) } else { self.square(coarse) };
        for d in [0, 1] {
            let small = coarse;
            coarse = self.stage(|at| small.at(moved(at, d, |x| x / 2)) + small.at(moved(at, d, |x| (x + 1) / 2)));
        }
        self.stage(|at| from.at(at).max(coarse.at(at)) - coarse.at(at))
    }

    fn looked_up(&mut self, from: Image<'g, T>) -> Image<'g, T> {
        let last = [15, 255, 4095][self.random.usize(..3)];
        let curve = self.stage(|[i]| (i.cast::<f32>() * 0.01).sin().abs().sqrt().cast::<T>());
        self.stage(|at| curve.at((from.at(at).cast::<i32>() & last).cast::<Idx>()))
    }

    fn warped(&mut self, from: Image<'g, T>) -> Image<'g, T> {
        let [width, height, _] = self.extents;
        self.stage(|[x, y, c]| {
            let [u, v] = [x, y].map(|each| each.cast::<f32>());
            let (u, v) =
                ((0.9 * u + 0.2 * v).cast::<Idx>().clamp(0, width), (0.9 * v - 0.2 * u).cast::<Idx>().clamp(0, height));
            from.at((u, v, c)) + from.at((u + 1, v, c)) + from.at((u, v + 1, c)) + from.at((u + 1, v + 1, c))
        })
    }

    fn by_grey(&mut self, from: Image<'g, T>) -> Image<'g, T> {
        let grey = self.stage(|[x, y, _]| (0..3).map(|c| from.at((x, y, c))).sum());
        let smooth = self.separable(grey);
        self.stage(|[x, y, c]| from.at((x, y, c)) * smooth.at((x, y, 0)))
    }

    fn by_rows(&mut self, from: Image<'g, T>) -> Image<'g, T> {
        let d = self.random.usize(..2);
        let line = self.g.domain("line", 0, self.extents[d]);
        let [k] = line.coords();
        let most = self.stage(|[at, c]| line.maximum(from.at(moved([at, at, c], d, |_| k))));
        self.stage(|at| most.at((at[1 - d], at[2])) - from.at(at))
    }

    fn searched(&mut self, from: Image<'g, T>) -> Image<'g, T> {
        let offsets = self.g.domain("offsets", 1, self.random.i32(3..9));
        let [k] = offsets.coords();
        let distance = self.stage(|[x, y, c, k]| from.at((x, y, c)).max(from.at((x + k, y, c))));
        let down = self.stage(|[x, y, c, k]| (-2..=2).map(|j| distance.at((x, y + j, c, k))).sum());
        let across = self.stage(|[x, y, c, k]| (-2..=2).map(|i| down.at((x + i, y, c, k))).sum());
        self.stage(|[x, y, c]| offsets.minimum(across.at((x, y, c, k))))
    }
}
