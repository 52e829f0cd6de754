//! Times running sums and softmaxes over the rows of a square `f32` matrix, with automatic schedules.
//!
//! ```sh
//! cargo bench --bench rows -- host-cuda
//! ```

use std::time::Instant;

use clap::Parser;
use tintype::{Buffer, Context, Func, Graph, Input, Pipeline, Target};

const ROUNDS: usize = 5;
const QUEUED_CALLS: u32 = 20;

type Matrix<'g> = Input<'g, f32, 2>;
type Build = for<'g> fn(&'g Graph, Matrix<'g>) -> Func<'g, f32, 2>;
type Reference = fn(&[f64]) -> Vec<f64>;

const JOBS: [(&str, Build, Reference); 4] = [
    ("cumsum", running_sum, running_sum_of_row),
    ("cumsum/in_place", running_sum_in_place, running_sum_of_row),
    ("softmax", softmax, softmax_of_row),
    ("softmax/online", online_softmax, softmax_of_row),
];

#[derive(Parser)]
struct Arguments {
    #[arg(default_value = "host")]
    target: Target,
    /// The width and the height
    #[arg(long, default_value_t = 4096)]
    size: usize,
    /// Print the schedules
    #[arg(long)]
    show: bool,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

fn running_sum<'g>(g: &'g Graph, input: Matrix<'g>) -> Func<'g, f32, 2> {
    let sums = g.unwritten::<f32, 2>("sums");
    let ([_, y], [r]) = (sums.coords(), g.domain("r", 1, input.extents()[0] - 1).coords());
    sums.at_mut((0, y)).set(input.at((0, y)));
    sums.at_mut((r, y)).set(sums.at((r - 1, y)) + input.at((r, y)));
    sums
}

/// It copies the input first.
fn running_sum_in_place<'g>(g: &'g Graph, input: Matrix<'g>) -> Func<'g, f32, 2> {
    let sums = g.func("sums", |at| input.at(at));
    let ([_, y], [r]) = (sums.coords(), g.domain("r", 1, input.extents()[0] - 1).coords());
    sums.at_mut((r, y)).add(sums.at((r - 1, y)));
    sums
}

fn softmax<'g>(g: &'g Graph, input: Matrix<'g>) -> Func<'g, f32, 2> {
    let columns = g.domain("columns", 0, input.extents()[0]);
    let [k] = columns.coords();
    let peak = g.func("peak", |[y]| columns.maximum(input.at((k, y))));
    let power = g.func("power", |[x, y]| (input.at((x, y)) - peak.at(y)).exp());
    let total = g.func("total", |[y]| columns.sum(power.at((k, y))));
    g.func("output", |[x, y]| power.at((x, y)) / total.at(y))
}

/// One pass finds both the peak and the total.
fn online_softmax<'g>(g: &'g Graph, input: Matrix<'g>) -> Func<'g, f32, 2> {
    let columns = g.domain("columns", 0, input.extents()[0]);
    let [k] = columns.coords();
    let rescaled = g.combiner("rescaled", (f32::MIN, 0f32), |(peak, total), (other_peak, other_total)| {
        let higher = peak.max(other_peak);
        (higher, total * (peak - higher).exp() + other_total * (other_peak - higher).exp())
    });
    let row = g.func("row", |[y]| columns.reduce(rescaled.commutative(), (input.at((k, y)), 1.0)));
    g.func("output", |[x, y]| {
        let (peak, total) = row.at(y);
        (input.at((x, y)) - peak).exp() / total
    })
}

fn running_sum_of_row(row: &[f64]) -> Vec<f64> {
    let step = |sum: &mut f64, term: &f64| {
        *sum += term;
        Some(*sum)
    };
    row.iter().scan(0.0, step).collect()
}

fn softmax_of_row(row: &[f64]) -> Vec<f64> {
    let total: f64 = row.iter().map(|score| score.exp()).sum();
    row.iter().map(|score| score.exp() / total).collect()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (Arguments { target, size, show, .. }, context) = (Arguments::parse(), Context::new());
    let mut random = fastrand::Rng::with_seed(1);
    let (data, mut output) = (Buffer::from_fn([size; 2], |_| random.f32())?, Buffer::<f32, 2>::new([size; 2])?);
    for (name, build, reference) in JOBS {
        let g = Graph::new();
        let input = g.input::<f32, 2>("input");
        let pipeline = Pipeline::new("rows", input, build(&g, input)).fast_math();
        let schedule = pipeline.auto_schedule_like(&target, &data, &mut output)?;
        if show {
            eprintln!("{schedule}");
        }
        let (compiled, mut best) = (pipeline.jit(&schedule, &target)?, f64::MAX);
        for _ in 0..=ROUNDS {
            let start = Instant::now();
            for _ in 0..QUEUED_CALLS {
                compiled.run(&context, &data, &mut output)?;
            }
            context.synchronize()?;
            best = best.min(start.elapsed().as_secs_f64() / f64::from(QUEUED_CALLS));
        }
        let (given, got, side) = (data.read()?, output.read()?, 0..i64::try_from(size)?);
        for y in side.clone() {
            let wanted = reference(&Vec::from_iter(side.clone().map(|x| f64::from(given[[x as _, y as _]]))));
            let is_right = |(x, wanted): (i64, f64)| (f64::from(got[[x as _, y as _]]) - wanted).abs() <= 1e-4 * wanted;
            assert!(side.clone().zip(wanted).all(is_right), "row {y} of {name} is wrong");
        }
        println!("{name} {:.4}", best * 1e3);
    }
    Ok(())
}
