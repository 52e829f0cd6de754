//! Times automatic schedules beside hand-written ones, on pipelines that had no part in setting the scheduler's costs.
//!
//! ```sh
//! cargo bench --bench unseen -- host
//! ```

mod colour;
mod features;
mod matching;
mod neighbourhoods;
mod numerics;
mod passes;
mod restoration;
#[allow(dead_code, reason = "the apps use the rest")]
#[path = "../../apps/src/apps/scheduling.rs"]
mod scheduling;

use std::time::{Duration, Instant};

use clap::Parser;
use tintype::traits::Scalar;
use tintype::{Buffer, BufferOf, Context, Element, Graph, Pipeline, Schedule, Target};

const ROUNDS: usize = 5;
const SAMPLE_TIME: Duration = Duration::from_millis(40);
/// Under `fast_math`, two schedules may round differently.
const TOLERANCE: f64 = 1e-3;

#[derive(Parser)]
struct Arguments {
    #[arg(default_value = "host")]
    target: Target,
    /// The pipelines [default: all]
    names: Vec<String>,
    /// Print the automatic schedules
    #[arg(long)]
    show: bool,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

/// A pipeline with its hand schedule, and the extents of its input and its output.
struct Job<'g, S: Scalar, T: Scalar, const N: usize, const M: usize> {
    pipeline: Pipeline<'g, BufferOf<S, N>, BufferOf<T, M>>,
    hand: Schedule<'g>,
    extents: ([usize; N], [usize; M]),
    is_interleaved: bool,
}

trait Sample: Scalar + Element + Into<f64> {
    fn noise(random: &mut fastrand::Rng) -> Self;
}

impl Sample for u8 {
    fn noise(random: &mut fastrand::Rng) -> u8 {
        random.u8(..)
    }
}

impl Sample for i16 {
    fn noise(random: &mut fastrand::Rng) -> i16 {
        random.i16(0..1024)
    }
}

impl Sample for f32 {
    fn noise(random: &mut fastrand::Rng) -> f32 {
        random.f32()
    }
}

fn noise<T: Sample, const N: usize>(mut extents: [usize; N], is_interleaved: bool) -> Buffer<'static, T, N> {
    let (mut random, turn) = (fastrand::Rng::with_seed(1), usize::from(is_interleaved));
    extents.rotate_right(turn);
    let buffer = Buffer::from_fn(extents, |_| T::noise(&mut random));
    buffer.and_then(|buffer| buffer.permute(std::array::from_fn(|d| (d + turn) % N))).expect("there is memory")
}

/// The milliseconds under the hand schedule, and under the automatic one.
fn time<S: Sample, T: Sample, const N: usize, const M: usize>(
    job: Job<'_, S, T, N, M>,
    arguments: &Arguments,
) -> [f64; 2] {
    let (Job { pipeline, hand, extents, is_interleaved }, context) = (job, Context::new());
    let (input, mut outputs) =
        (noise::<S, N>(extents.0, is_interleaved), [0, 1].map(|_| noise::<T, M>(extents.1, is_interleaved)));
    let automatic =
        pipeline.auto_schedule_like(&arguments.target, &input, &mut outputs[1]).expect("the algorithm is sound");
    if arguments.show {
        println!("{automatic}");
    }
    let compiled =
        [hand, automatic].map(|schedule| pipeline.jit(&schedule, &arguments.target).expect("the schedule is legal"));
    let mut best = [Duration::MAX; 2];
    for side in (0..2 * ROUNDS).map(|turn| turn % 2) {
        let start = Instant::now();
        while start.elapsed() < SAMPLE_TIME {
            let before = Instant::now();
            compiled[side]
                .run(&context, &input, &mut outputs[side])
                .and_then(|()| context.synchronize())
                .expect("the call is valid");
            best[side] = best[side].min(before.elapsed());
        }
    }
    let [expected, found] = outputs.map(|output| output.into_vec().expect("it can be read"));
    let is_close = |(&a, &b): (&T, &T)| (a.into() - b.into()).abs() <= TOLERANCE * a.into().abs().max(1.0);
    assert!(expected.iter().zip(&found).all(is_close), "the two schedules disagree");
    best.map(|time| 1e3 * time.as_secs_f64())
}

fn main() {
    let (arguments, mut logarithms) = (Arguments::parse(), Vec::new());
    println!("{:<20}{:>10}{:>11}{:>7}", "pipeline", "hand_ms", "auto_ms", "ratio");
    macro_rules! time_all {
        ($($module:ident::$name:ident),*) => {$(
            if arguments.names.is_empty() || arguments.names.iter().any(|name| name == stringify!($name)) {
                let [hand, automatic] = time($module::$name(&Graph::new(), &arguments.target), &arguments);
                println!("{:<20}{hand:>10.3}{automatic:>11.3}{:>7.2}", stringify!($name), automatic / hand);
                logarithms.push((automatic / hand).ln());
            }
        )*};
    }
    time_all!(neighbourhoods::top_hat, neighbourhoods::kuwahara, neighbourhoods::reaction_diffusion);
    time_all!(colour::grading, colour::lens_correction, colour::local_equalisation);
    time_all!(matching::optical_flow, matching::template_match, matching::cosine_similarity);
    time_all!(passes::wavelet, passes::distance_transform, passes::instance_norm);
    time_all!(features::oriented_gradients, features::corners, features::motion_search, features::similarity);
    time_all!(restoration::diffusion, restoration::dehaze, restoration::palette, restoration::thumbnail);
    time_all!(numerics::seismic_step, numerics::projection, numerics::hadamard, numerics::perceptron);
    println!("geometric mean {:.2}", (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp());
}
