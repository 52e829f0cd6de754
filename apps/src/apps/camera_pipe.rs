//! Develops the raw data of a Bayer sensor: hot pixels, demosaicing, colour, tone and sharpening.

use anyhow::{Result, ensure};
use tintype::{ElementType, Expr, Func, Graph, Idx, Pipeline, lerp, select};

use super::scheduling::{Kernel, Strips, gpu_pass, unroll_pairs};
use super::{Y_THEN_X, separable, sum};
use crate::app::{App, Channels, Input, Kind, Layout, Output, Parameter, Scheduled};
use crate::options::Options;

pub const APP: App = App {
    name: "camera_pipe",
    summary: "from a 10-bit Bayer mosaic to RGB, 32 columns and 48 rows smaller",
    inputs: &[Input {
        name: "input",
        elements: &[ElementType::U16],
        photo: Some(Channels::Mosaic),
        layout: Layout::Planar,
        benchmark_extents: &[2592, 1968],
        benchmark_limit: 1024.0,
    }],
    output: Output { element: Some(ElementType::U8), extents, ..Output::LIKE_INPUT },
    parameters: &[
        Parameter {
            name: "color_temp",
            default: "3700",
            kind: Kind::Argument(ElementType::F32, 1500.0..=15000.0),
            help: "the light's temperature in kelvin",
        },
        Parameter {
            name: "gamma",
            default: "2",
            kind: Kind::Argument(ElementType::F32, 0.1..=10.0),
            help: "higher values brighten the shadows",
        },
        Parameter {
            name: "contrast",
            default: "50",
            kind: Kind::Argument(ElementType::F32, -100.0..=100.0),
            help: "steepens the middle of the tone curve",
        },
        Parameter {
            name: "sharpen",
            default: "1",
            kind: Kind::Argument(ElementType::F32, 0.0..=4.0),
            help: "how much fine detail is added",
        },
        Parameter {
            name: "black",
            default: "25",
            kind: Kind::Argument(ElementType::I32, 0.0..=1022.0),
            help: "the level that becomes black",
        },
        Parameter {
            name: "white",
            default: "1023",
            kind: Kind::Argument(ElementType::I32, 1.0..=1023.0),
            help: "the level that becomes white, above `black`",
        },
    ],
    benchmark_settings: &[],
    build,
};

/// Where the output's first pixel lies in the mosaic.
pub const ORIGIN: [i32; 2] = [16, 12];
/// How much smaller the output is.
pub const MARGINS: [usize; 2] = [32, 48];

/// For each channel, the weights of the sensor's red, green and blue, and an offset.
pub const MATRIX_3200: [[f32; 4]; 3] =
    [[1.6697, -0.2693, -0.4004, -42.4346], [-0.3576, 1.0615, 1.5949, -37.1158], [-0.2175, -1.8751, 6.9640, -26.6970]];
pub const MATRIX_7000: [[f32; 4]; 3] =
    [[2.2997, -0.4478, 0.1706, -39.0923], [-0.3826, 1.5906, -0.2080, -25.4311], [-0.0888, -0.7344, 2.2832, -20.0826]];

fn extents(inputs: &[&[usize]], _: &Options) -> Result<Vec<usize>> {
    let (width, height) = (inputs[0][0], inputs[0][1]);
    let [least_width, least_height] = MARGINS.map(|margin| margin + 2);
    ensure!(
        width >= least_width && height >= least_height,
        "camera_pipe cannot take {width}×{height} pixels; give it at least {least_width}×{least_height}"
    );
    Ok(vec![width - MARGINS[0], height - MARGINS[1], 3])
}

/// A pixel's offset from the corner of a 2×2 cell, or a step between pixels.
type Site = [i32; 2];

const RED: Site = [1, 0];
const BLUE: Site = [0, 1];

/// An image as one stage for each site of its cells, by row and then column.
#[derive(Clone, Copy)]
struct Cells<'g>([[Func<'g, u16, 2>; 2]; 2]);

impl<'g> Cells<'g> {
    /// The site may lie in a neighbour of the cell.
    fn at(self, [x, y]: [Expr<'g, Idx>; 2], [i, j]: Site) -> Expr<'g, u16> {
        self.0[j.rem_euclid(2) as usize][i.rem_euclid(2) as usize].at((x + i.div_euclid(2), y + j.div_euclid(2)))
    }

    /// The average of the two pixels a step before and after a site, and how far they differ.
    fn around(self, cell: [Expr<'g, Idx>; 2], site: Site, step: Site) -> (Expr<'g, u16>, Expr<'g, u16>) {
        let [a, b] = [-1, 1].map(|sign| self.at(cell, [site[0] + sign * step[0], site[1] + sign * step[1]]));
        (a.rounding_halving_add(b), a.absd(b))
    }
}

/// The green of every pixel, and all three colours.
fn demosaic<'g>(g: &'g Graph, raw: Cells<'g>) -> (Cells<'g>, Func<'g, (i16, i16, i16), 2>) {
    let mut green = raw;
    for (name, site) in [("green_at_red", RED), ("green_at_blue", BLUE)] {
        green.0[site[1] as usize][site[0] as usize] = g.func(name, |cell| {
            let [across, down] = [[1, 0], [0, 1]].map(|step| raw.around(cell, site, step));
            select(across.1.lt(down.1), across.0, down.0)
        });
    }
    // Red or blue, which the sensor has at `home`, varies as green does.
    let colour = |cell, site: Site, home: Site| {
        let guided = |step| {
            let (average, difference) = raw.around(cell, site, step);
            (average + green.at(cell, site) - green.around(cell, site, step).0, difference)
        };
        match [home[0] ^ site[0], home[1] ^ site[1]] {
            [0, 0] => raw.at(cell, site),
            [1, 1] => {
                let [rising, falling] = [[1, -1], [1, 1]].map(guided);
                select(rising.1.lt(falling.1), rising.0, falling.0)
            }
            step => guided(step).0,
        }
    };
    let rgb = g.func("demosaiced", |[x, y]| {
        let cell = [x / 2, y / 2];
        let interleave = |at: &dyn Fn(Site) -> Expr<'g, u16>| {
            let row = |j| select((x % 2).eq(0), at([0, j]), at([1, j]));
            select((y % 2).eq(0), row(0), row(1)).cast::<i16>()
        };
        (
            interleave(&|site| colour(cell, site, RED)),
            interleave(&|site| green.at(cell, site)),
            interleave(&|site| colour(cell, site, BLUE)),
        )
    });
    (green, rgb)
}

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let input = g.input::<u16, 2>("input");
    let [color_temp, gamma, contrast, sharpen] =
        ["color_temp", "gamma", "contrast", "sharpen"].map(|name| g.param::<f32>(name));
    let [black, white] = ["black", "white"].map(|name| g.param::<i32>(name));

    let denoised = g.func("denoised", |[x, y]| {
        let at = |i, j| input.at((x + ORIGIN[0] + i, y + ORIGIN[1] + j));
        at(0, 0).min(at(-2, 0).max(at(2, 0)).max(at(0, -2).max(at(0, 2))))
    });
    let plane = |i, j| g.func(&format!("site{i}{j}"), |[x, y]| denoised.at((2 * x + i, 2 * y + j)));
    let raw = Cells([0, 1].map(|j| [0, 1].map(|i| plane(i, j))));
    let (green, demosaiced) = demosaic(g, raw);

    let matrix = g.func("matrix", |at| {
        let [warm, cool] = [("warm", MATRIX_3200), ("cool", MATRIX_7000)]
            .map(|(name, rows)| g.table(name, [4, 3], rows.as_flattened()).at(at));
        let weight = (1.0 / color_temp - 1.0 / 3200.0) / (1.0f32 / 7000.0 - 1.0 / 3200.0);
        (256.0 * lerp(cool, warm, weight)).cast::<i16>()
    });
    let corrected = g.func("corrected", |[x, y, c]| {
        let (rgb, weight) = (<[_; 3]>::from(demosaiced.at((x, y))), |j| matrix.at((j, c)));
        ((weight(3).cast::<i32>() + sum((0..3).map(|j| weight(j).widening_mul(rgb[j as usize])))) / 256).cast::<i16>()
    });

    let curve = g.func("curve", |[level]| {
        let t = ((level.cast::<i32>() - black).cast::<f32>() / (white - black).cast::<f32>())
            .clamp(0.0, 1.0)
            .pow(1.0 / gamma);
        let b = 2.0 - (contrast / 100.0).exp2();
        let bend = |t: Expr<'g, f32>| (2.0 - 2.0 * b) * t * t + b * t;
        (255.0 * select(t.le(0.5), bend(t), 1.0 - bend(1.0 - t)) + 0.5).cast::<u8>()
    });
    let toned = g.func("toned", |at: [_; 3]| curve.at(corrected.at(at).clamp(0, 1023).cast::<Idx>()));

    let soft = separable(g, "soft", toned, Y_THEN_X, |f, x| {
        f(x - 1).rounding_halving_add(f(x + 1)).rounding_halving_add(f(x))
    });
    let output = g.func("output", |at: [_; 3]| {
        let (tone, strength) = (toned.at(at), (32.0 * sharpen).cast::<u8>().cast::<i16>());
        (tone.cast::<i16>() + tone.widening_sub(soft.result.at(at)) * strength / 32).saturating_cast::<u8>()
    });

    let mut s = g.schedule();
    let greens = [green.0[0][1], green.0[1][0]];
    s.bound(output.loops()[2], 0, 3).compute_root(matrix).compute_root(curve);
    if options.target.has_gpu() {
        gpu_pass(&mut s, curve);
        Kernel::at_root(s.align_bounds(denoised.loops()[0], 4, 0), denoised, [4, 2], [32, 4]);
        let [x, y, _] = toned.loops();
        let cells = Kernel::over_pixels(s.align_bounds(x, 4, 0).align_bounds(y, 4, 0), toned, 3, [4, 4], [32, 4]);
        for stage in greens {
            cells.private(&mut s, stage, &[4, 4]);
        }
        Kernel::at_root(&mut s, output, [4, 4], [32, 4]).private(&mut s, soft.first, &[6, 4]);
    } else {
        let (words, bytes) = (options.target.lanes::<u16>(), options.target.lanes::<u8>());
        s.vectorize(curve.loops()[0], options.target.lanes::<f32>());
        let strips = Strips::new(&mut s, output, 64);
        for stage in [&[denoised], raw.0.as_flattened(), &greens].concat() {
            strips.slide(&mut s, stage).vectorize(stage.loops()[0], words);
        }
        // The four pixels of a cell, and their channels, share most of their work.
        let [x, y, c] = corrected.loops();
        let ((column, i), (row, j)) = (unroll_pairs(&mut s, x), unroll_pairs(&mut s, y));
        strips.slide(&mut s, corrected).reorder([i, c, j, column, row]).unroll(c, 3).vectorize(column, words);
        strips.slide(&mut s, toned).vectorize(toned.loops()[0], bytes);
        s.vectorize(output.loops()[0], bytes);
    }
    let parameters = (input, (color_temp, gamma, contrast, sharpen), (black, white));
    (
        Pipeline::new(&options.function, parameters, output)
            .require(white.gt(black), "`white` is above `black`")
            .untyped(),
        s,
    )
}
