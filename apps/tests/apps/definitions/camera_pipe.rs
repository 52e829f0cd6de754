use ndarray::{Array2, Array3, ArrayD};

use super::SIZES;
use super::plane::Plane;
use super::trial::Trial;

const M3200: [[f32; 4]; 3] =
    [[1.6697, -0.2693, -0.4004, -42.4346], [-0.3576, 1.0615, 1.5949, -37.1158], [-0.2175, -1.8751, 6.9640, -26.6970]];
const M7000: [[f32; 4]; 3] =
    [[2.2997, -0.4478, 0.1706, -39.0923], [-0.3826, 1.5906, -0.2080, -25.4311], [-0.0888, -0.7344, 2.2832, -20.0826]];

struct Settings {
    color_temp: f32,
    gamma: f64,
    contrast: f64,
    sharpen: f64,
    black: f64,
    white: f64,
}

const DEFAULTS: Settings =
    Settings { color_temp: 3700.0, gamma: 2.0, contrast: 50.0, sharpen: 1.0, black: 25.0, white: 1023.0 };

fn avg(a: i32, b: i32) -> i32 {
    (a + b + 1) / 2
}

fn demosaic(mosaic: &Array2<u16>, size: [isize; 2]) -> Plane<[i16; 3]> {
    let sample = |y, x| i32::from(mosaic[((y + 12) as usize, (x + 16) as usize)]);
    let raw = Plane::new(size, 3, |y, x| {
        sample(y, x).min(sample(y, x - 2).max(sample(y, x + 2)).max(sample(y - 2, x)).max(sample(y + 2, x)))
    });
    let mean =
        |plane: &Plane<i32>, y, x, (dy, dx): (isize, isize)| avg(plane.at(y - dy, x - dx), plane.at(y + dy, x + dx));
    let smoother = |y, x, first, second| {
        let gap = |(dy, dx): (isize, isize)| raw.at(y - dy, x - dx).abs_diff(raw.at(y + dy, x + dx));
        if gap(first) < gap(second) { first } else { second }
    };
    let green = Plane::new(size, 2, |y, x| match (x + y) & 1 {
        0 => raw.at(y, x),
        _ => mean(&raw, y, x, smoother(y, x, (0, 1), (1, 0))),
    });
    Plane::new(size, 1, |y, x| {
        let guided = |step| mean(&raw, y, x, step) + green.at(y, x) - mean(&green, y, x, step);
        let (across, down, diagonal) = (guided((0, 1)), guided((1, 0)), guided(smoother(y, x, (-1, 1), (1, 1))));
        let (red, blue) = match (y & 1, x & 1) {
            (0, 0) => (across, down),
            (0, _) => (raw.at(y, x), diagonal),
            (_, 0) => (diagonal, raw.at(y, x)),
            _ => (down, across),
        };
        [red, green.at(y, x), blue].map(|value| value as i16)
    })
}

fn tone(level: i16, &Settings { gamma, contrast, black, white, .. }: &Settings) -> i32 {
    let t = ((f64::from(level.clamp(0, 1023)) - black) / (white - black)).clamp(0.0, 1.0).powf(1.0 / gamma);
    let b = 2.0 - (contrast / 100.0).exp2();
    let bend = |t: f64| (2.0 - 2.0 * b) * t * t + b * t;
    (255.0 * if t <= 0.5 { bend(t) } else { 1.0 - bend(1.0 - t) } + 0.5) as i32
}

fn camera_pipe(mosaic: &Array2<u16>, settings: &Settings) -> ArrayD<u8> {
    let (height, width) = (mosaic.nrows() - 48, mosaic.ncols() - 32);
    let rgb = demosaic(mosaic, [height as isize, width as isize]);
    let a = (1.0 / settings.color_temp - 1.0 / 3200.0) / (1.0 / 7000.0 - 1.0 / 3200.0);
    let toned = [0, 1, 2].map(|c| {
        let weight = |j: usize| (256.0 * (M7000[c][j] * (1.0 - a) + M3200[c][j] * a)) as i32;
        Plane::new(rgb.size, 1, |y, x| {
            let total = weight(3) + (0..3).map(|j| weight(j) * i32::from(rgb.at(y, x)[j])).sum::<i32>();
            tone(total.div_euclid(256) as i16, settings)
        })
    });
    let soften = |f: &dyn Fn(isize) -> i32, x: isize| avg(avg(f(x - 1), f(x + 1)), f(x));
    let output = Array3::from_shape_fn((3, height, width), |(c, y, x)| {
        let (y, x) = (y as isize, x as isize);
        let (sharp, soft) = (toned[c].at(y, x), soften(&|x| soften(&|y| toned[c].at(y, x), y), x));
        (sharp + ((sharp - soft) * (32.0 * settings.sharpen) as i32).div_euclid(32)).clamp(0, 255) as u8
    });
    output.into_dyn()
}

#[test]
fn matches_its_definition() {
    let (trial, mut random) = (Trial::new("camera_pipe"), fastrand::Rng::with_seed(1));
    for (height, width) in SIZES {
        let shape = (height.max(2) + 48, width.max(2) + 32);
        // Samples of more than 10 bits wrap.
        for greatest in [1023, u16::MAX] {
            let mosaic = Array2::from_shape_simple_fn(shape, || random.u16(..=greatest));
            trial.expect(&[&mosaic], "", &camera_pipe(&mosaic, &DEFAULTS));
        }
    }
    let mosaic = Array2::from_shape_simple_fn((70, 120), || random.u16(..600));
    let settings = Settings { color_temp: 5500.0, gamma: 1.7, contrast: 20.0, sharpen: 2.3, black: 60.0, white: 900.0 };
    let arguments = "color_temp=5500 gamma=1.7 contrast=20 sharpen=2.3 black=60 white=900";
    trial.expect(&[&mosaic], arguments, &camera_pipe(&mosaic, &settings));
}
