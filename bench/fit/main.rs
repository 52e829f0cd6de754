//! Fits the weights of the automatic scheduler's cost model on generated pipelines, and prints them for `src/auto/costs.rs`.
//!
//! A weight matters only through the schedules that it leads to. So the fit scales one weight at a time, times the
//! pipelines whose schedules then change, and keeps the step if they have clearly become quicker.
//!
//! ```sh
//! cargo bench --bench fit -- host --pipelines 120 --seconds 600
//! ```

mod draw;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use draw::Drawn;
use tintype::traits::Number;
use tintype::{Buffer, Context, ContextOptions, Costs, Element, Graph, Pipeline, Target};

const FACTORS: [f64; 4] = [2.0, 0.5, 1.4, 0.7];
/// A step must gain this share of the geometric mean, and so many times its standard error.
const MIN_GAIN: f64 = 0.002;
const MIN_CONFIDENCE: f64 = 1.5;
const SAMPLE_TIME: Duration = Duration::from_millis(2);
const ROUNDS: usize = 3;

#[derive(Parser)]
struct Arguments {
    /// With a cubin, as in host-cuda-sm_90, kernels are built on all threads
    #[arg(default_value = "host")]
    target: Target,
    #[arg(long, default_value_t = 120, value_parser = clap::value_parser!(u64).range(1..))]
    pipelines: u64,
    #[arg(long, default_value_t = 600)]
    seconds: u64,
    /// Print the schedules of this many pipelines, for which other weights did best
    #[arg(long, default_value_t = 0)]
    explain: usize,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

/// The input and the output, in floats or in bytes.
#[derive(Default)]
struct Buffers {
    floats: HashMap<Shape, [Buffer<'static, f32, 3>; 2]>,
    bytes: HashMap<Shape, [Buffer<'static, u8, 3>; 2]>,
}

type Shape = ([usize; 3], bool);
type Call = Box<dyn Fn(&Context, &mut Buffers) + Send + Sync>;
type Pool<S> = fn(&mut Buffers) -> &mut HashMap<Shape, [Buffer<'static, S, 3>; 2]>;

/// A pipeline's schedule under some weights. It is compiled only if it is new.
struct Scheduled {
    text: String,
    expected_seconds: f64,
    call: Option<Call>,
}

/// For one pipeline, its first schedule, and the logarithm of each schedule's time over that one's.
struct Record {
    first: Call,
    logarithms: HashMap<String, f64>,
}

struct Fit {
    target: Target,
    context: Context,
    buffers: Buffers,
    seeds: Range<u64>,
    records: Vec<Record>,
}

fn schedule(seed: u64, target: &Target, costs: Costs, record: Option<&Record>) -> Scheduled {
    let drawn = Drawn::new(seed);
    match drawn.is_float {
        true => schedule_as::<f32, f32>(&drawn, target, costs, record, (|all| &mut all.floats, || fastrand::f32())),
        false => schedule_as::<u8, u16>(&drawn, target, costs, record, (|all| &mut all.bytes, || fastrand::u8(..))),
    }
}

fn schedule_as<S: Number + Element, T: Number>(
    drawn: &Drawn,
    target: &Target,
    costs: Costs,
    record: Option<&Record>,
    (pool, noise): (Pool<S>, fn() -> S),
) -> Scheduled {
    let (g, shape @ ([width, height, channels], is_interleaved)) =
        (Graph::new(), (drawn.extents, drawn.is_interleaved));
    let input = g.input::<S, 3>("input");
    let (output, mut given) = (drawn.build::<S, T>(&g, input), g.schedule());
    if is_interleaved {
        given.interleaved(input, channels as u32).interleaved(output, channels as u32);
    } else {
        given.bound(output.loops()[2], 0, channels as i32);
    }
    let (pipeline, region) =
        (Pipeline::new("drawn", input, output).fast_math(), drawn.extents.map(|extent| 0..extent as i32));
    let typical = pipeline.query(&given).shape(input, &region).output(output, &region);
    let (schedule, expected_seconds) =
        pipeline.auto_schedule_priced(&typical, target, costs).expect("the algorithm is sound");
    let text = schedule.to_string();

    let compile = || {
        let compiled = pipeline.jit(&schedule, target).unwrap_or_else(|error| panic!("{error}\n{text}"));
        let new = move |_| match is_interleaved {
            true => Buffer::from_fn([channels, width, height], |_| noise())?.permute([1, 2, 0]),
            false => Buffer::from_fn([width, height, channels], |_| noise()),
        };
        Box::new(move |context: &Context, buffers: &mut Buffers| {
            let [input, output] =
                pool(buffers).entry(shape).or_insert_with(|| [0, 1].map(|it| new(it).expect("there is memory")));
            compiled.run(context, &*input, output).and_then(|()| context.synchronize()).expect("the call is valid");
        }) as Call
    };
    let call = record.is_none_or(|record| !record.logarithms.contains_key(&text)).then(compile);
    Scheduled { text, expected_seconds, call }
}

fn seconds(call: &Call, context: &Context, buffers: &mut Buffers) -> f64 {
    let (start, mut best) = (Instant::now(), Duration::MAX);
    while start.elapsed() < SAMPLE_TIME {
        let before = Instant::now();
        call(context, buffers);
        best = best.min(before.elapsed());
    }
    best.as_secs_f64()
}

/// The mean of `values`, and their standard deviation.
fn spread(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt())
}

impl Fit {
    /// On all threads.
    fn schedule_all(&self, costs: Costs) -> Vec<Scheduled> {
        let (seeds, done) = (Mutex::new(self.seeds.clone()), Mutex::new(Vec::new()));
        let (next, target, records) =
            (|| seeds.lock().expect("no thread has panicked").next(), &self.target, &self.records);
        let first = self.seeds.start;
        let work = || {
            while let Some(seed) = next() {
                let scheduled = schedule(seed, target, costs, records.get((seed - first) as usize));
                done.lock().expect("no thread has panicked").push((seed, scheduled));
            }
        };
        thread::scope(|scope| {
            (0..thread::available_parallelism().map_or(1, usize::from)).for_each(|_| _ = scope.spawn(work))
        });
        let mut done = done.into_inner().expect("no thread has panicked");
        done.sort_by_key(|each| each.0);
        done.into_iter().map(|each| each.1).collect()
    }

    /// Times the schedules of the weights that are built in, and says how well their times were foreseen.
    fn start(&mut self, seeds: Range<u64>) {
        (self.seeds, self.records) = (seeds, Vec::new());
        let mut errors = Vec::new();
        for Scheduled { text, expected_seconds, call } in self.schedule_all(Costs::default()) {
            let first = call.expect("it is new");
            first(&self.context, &mut self.buffers);
            errors.push((seconds(&first, &self.context, &mut self.buffers) / expected_seconds).ln());
            self.records.push(Record { first, logarithms: HashMap::from([(text, 0.0)]) });
        }
        let (mean, deviation) = spread(&errors);
        println!("times are {:.2} of those expected, give or take a factor of {:.2}", mean.exp(), deviation.exp());
    }

    /// For each pipeline.
    fn logarithms(&mut self, costs: Costs) -> Vec<f64> {
        let all = self.schedule_all(costs);
        let measure = |(record, Scheduled { text, call, .. }): (&mut Record, Scheduled)| {
            *record.logarithms.entry(text).or_insert_with(|| {
                let call = call.expect("it is new");
                call(&self.context, &mut self.buffers);
                // The machine's speed drifts, so the two take turns.
                let mut time = |call: &Call| seconds(call, &self.context, &mut self.buffers);
                let mut ratios = [0; ROUNDS].map(|_| time(&call) / time(&record.first));
                ratios.sort_by(f64::total_cmp);
                ratios[ROUNDS / 2].ln()
            })
        };
        self.records.iter_mut().zip(all).map(measure).collect()
    }
}

fn main() {
    let (Arguments { target, pipelines, seconds, explain, .. }, start) = (Arguments::parse(), Instant::now());
    let context = Context::with_options(ContextOptions::default().with_disk_cache_bytes(0));
    let (has_gpu, has_time) = (target.has_gpu(), || start.elapsed().as_secs() < seconds);
    let mut fit = Fit { target, context, buffers: Buffers::default(), seeds: 0..0, records: Vec::new() };
    fit.start(0..pipelines);

    let (mut costs, mut best) = (Costs::default(), vec![0.0; pipelines as usize]);
    let names = Vec::from_iter(costs.weights(has_gpu).iter().map(|weight| weight.0).enumerate());
    for (factor, &(index, name)) in FACTORS.into_iter().flat_map(|factor| names.iter().map(move |name| (factor, name)))
    {
        while has_time() {
            let mut tried = costs;
            *tried.weights(has_gpu)[index].1 *= factor;
            let logarithms = fit.logarithms(tried);
            let (gain, deviation) =
                spread(&Vec::from_iter(best.iter().zip(&logarithms).map(|(before, now)| before - now)));
            println!("{name} × {factor}: {:+.2}% ± {:.2}", 100.0 * gain, 100.0 * deviation / (pipelines as f64).sqrt());
            if gain < MIN_GAIN.max(MIN_CONFIDENCE * deviation / (pipelines as f64).sqrt()) {
                break;
            }
            (costs, best) = (tried, logarithms);
        }
    }
    let least =
        Vec::from_iter(fit.records.iter().map(|record| record.logarithms.values().copied().fold(0.0, f64::min)));
    println!(
        "time under these weights: {:.3}; under the best for each pipeline: {:.3}",
        spread(&best).0.exp(),
        spread(&least).0.exp()
    );
    let mut losses =
        Vec::from_iter(best.iter().zip(&least).map(|(fitted, least)| fitted - least).zip(&fit.records).enumerate());
    losses.sort_by(|a, b| b.1.0.total_cmp(&a.1.0));
    for (seed, (loss, record)) in losses.into_iter().take(explain) {
        println!("pipeline {seed} takes {:.2} times as long under the first of these", loss.exp());
        for logarithm in [best[seed], least[seed]] {
            record.logarithms.iter().filter(|each| *each.1 == logarithm).for_each(|each| println!("{}", each.0));
        }
    }
    // Some of the steps that were kept gained by luck.
    fit.start(pipelines..2 * pipelines);
    println!("time under these weights, on as many other pipelines: {:.3}", spread(&fit.logarithms(costs)).0.exp());
    names.iter().for_each(|&(index, name)| println!("    {name}: {:?},", costs.weights(has_gpu)[index].1));
}
