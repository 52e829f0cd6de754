//! `bench`: how long each app takes to compile and to run.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use serde_json::{Value, json};
use tintype::{Context, ContextOptions, Graph, Target};

use super::filter::cannot_read;
use super::progress::Progress;
use super::{Machine, print_line, print_warnings, profile};
use crate::app::{App, Input, Kind, Layout};
use crate::array::{Array, Samples};
use crate::call::{Call, Scheduling};
use crate::files::atomic;
use crate::options::Options;
use crate::{apps, array_input};

// bench/compare times Halide by the same rule.
const LEAST_REPEATS: u32 = 3;
const LEAST_RUN_TIME: Duration = Duration::from_millis(500);

const SEED: u64 = 1;

#[derive(Args)]
pub struct Bench {
    /// The apps [default: all], and settings that each of them takes
    #[arg(value_name = "APP | NAME=VALUE")]
    words: Vec<String>,
    /// Multiply the inputs' width and height by this: 2 makes 3840×2160 of 1920×1080
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=4))]
    enlarge: u8,
    /// Give the first input this width and height, and scale the others with it
    #[arg(long, num_args = 2, value_names = ["WIDTH", "HEIGHT"], conflicts_with = "enlarge", value_parser = clap::value_parser!(u16).range(1..))]
    size: Option<Vec<u16>>,
    /// Time the app on this .npy array, and not on noise, as its first input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["enlarge", "size"])]
    input: Option<PathBuf>,
    #[command(flatten)]
    machine: Machine,
    /// Print a list of objects, not a table
    #[arg(long)]
    json: bool,
    /// After timing an app, run it with the profiler, and print each stage's time and memory
    #[arg(long)]
    profile: bool,
    /// As --profile, and write DIR/APP.html with the profile, the loops and the lowered code
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
}

struct Times {
    run_ms: f64,
    compile_ms: f64,
    schedule_ms: Option<f64>,
    /// The profile, in the one form that is printed.
    json: Option<Value>,
    text: Option<String>,
}

impl Bench {
    pub fn execute(self) -> Result<()> {
        let (settings, names): (Vec<_>, Vec<_>) =
            self.words.iter().map(String::as_str).partition(|word| word.contains('='));
        let named: Vec<_> = names.into_iter().map(apps::find).collect::<Result<_>>()?;
        let suits = |app: &&App| self.machine.scheduling(app).is_ok();
        let chosen = if named.is_empty() { apps::all().filter(suits).collect() } else { named };
        let target = self.machine.target()?;
        let configure = |app: &'static App| {
            self.machine.scheduling(app)?;
            Options::new(app, target.clone(), &[app.benchmark_settings, &settings].concat())
        };
        let chosen: Vec<_> = chosen.into_iter().map(configure).collect::<Result<_>>()?;
        let (spelling, backend) = (&self.machine.target, target.backend().to_string());
        let width = spelling.len().max("target".len());
        if let Some(folder) = &self.report {
            fs::create_dir_all(folder).with_context(|| format!("cannot make the folder `{}`", folder.display()))?;
        }
        if !self.json {
            print_line(format_args!("{:<20}{:<width$}  backend      run_ms  compile_ms", "app", "target"))?;
        }
        let mut rows = Vec::new();
        let count = chosen.len();
        for (position, options) in chosen.into_iter().enumerate() {
            let name = options.app.name;
            let times = self.measure(options, &Progress::new(name, position, count));
            let Times { run_ms, compile_ms, schedule_ms, json, text } =
                times.with_context(|| format!("cannot time {name}"))?;
            if self.json {
                let mut row = json!({
                    "app": name, "target": spelling, "backend": backend, "run_ms": run_ms, "compile_ms": compile_ms,
                });
                if let Some(ms) = schedule_ms {
                    row["schedule_ms"] = ms.into();
                }
                if let Some(profile) = json {
                    row["profile"] = profile;
                }
                rows.push(row);
            } else {
                print_line(format_args!("{name:<20}{spelling:<width$}  {backend:<9}{run_ms:>10.3}{compile_ms:>12.1}"))?;
                text.into_iter().try_for_each(|text| print_line(format_args!("\n{text}\n")))?;
            }
        }
        if self.json { print_line(format_args!("{:#}", Value::from(rows))) } else { Ok(()) }
    }

    /// The width (0) or the height (1) of a buffer, as the options change that of the `first`.
    fn scaled(&self, axis: usize, extent: usize, first: usize) -> usize {
        match &self.size {
            Some(size) => (extent * usize::from(size[axis])).div_ceil(first),
            None => extent * usize::from(self.enlarge),
        }
    }

    /// Also sets the options that go with their size.
    fn inputs(&self, options: &mut Options) -> Result<Vec<Array>> {
        let (app, mut extents) = (options.app, options.benchmark_extents());
        if self.enlarge > 1 || self.size.is_some() {
            let option = if self.size.is_some() { "size" } else { "enlarge" };
            let is_built_in = app.parameters.iter().any(|each| matches!(each.kind, Kind::PowerOfTwo(_)));
            ensure!(!is_built_in && !app.inputs.is_empty(), "give width=N and height=N, and leave out `--{option}`");
            let x_of = |input: &Input| usize::from(input.layout == Layout::Interleaved);
            let first = &app.inputs[0].benchmark_extents[x_of(&app.inputs[0])..];
            for (input, extents) in app.inputs.iter().zip(&mut extents) {
                ensure!(matches!(extents.len(), 2 | 3), "`--{option}` is for images and matrices; leave it out");
                for (axis, extent) in extents.iter_mut().skip(x_of(input)).take(2).enumerate() {
                    *extent = self.scaled(axis, *extent, first[axis]);
                }
            }
        }
        let mut random = fastrand::Rng::with_seed(SEED);
        let mut inputs =
            Vec::from_iter(app.inputs.iter().zip(extents).map(|(it, extents)| noise(it, extents, &mut random)));
        if let Some(path) = &self.input {
            let first = app.inputs.first().context("it has no input; leave out `--input`")?;
            inputs[0] = array_input::load(path, first, &[options.element()]).with_context(|| cannot_read(path))?.0;
            options.fit(&inputs[0].extents)?;
        }
        Ok(inputs)
    }

    fn measure(&self, mut options: Options, progress: &Progress) -> Result<Times> {
        let inputs = self.inputs(&mut options)?;
        let (options @ Options { app, target, .. }, graph) = (&options, Graph::new());
        let mut call = Call::aligned(options, inputs)?;
        // A compile that the disk cache answers is no compile.
        let context = Context::with_options(ContextOptions::default().with_disk_cache_bytes(0));
        let (mut scheduled, how) = ((app.build)(&graph, options), self.machine.scheduling(app)?);
        let mut choose = || call.reschedule(&mut scheduled, how, target, &context);
        let schedule_ms = match how {
            Scheduling::Automatic => Some(best_ms(Duration::ZERO, choose)?.0),
            Scheduling::Hand | Scheduling::Tuned(_) => choose().map(|()| None)?,
        };
        let scheduled @ (pipeline, schedule) = &scheduled;
        let compile = |target: &Target| Ok(pipeline.jit_in(&context, schedule, target)?);
        let (compile_ms, compiled) = progress.during("compiling", || best_ms(Duration::ZERO, || compile(target)))?;
        if how == Scheduling::Hand {
            print_warnings(&compiled);
        }

        if target.has_gpu() {
            call.copy_inputs_to_device(&context)?;
        }
        let mut run = |compiled| {
            call.run(compiled, &context)?;
            Ok(context.synchronize()?)
        };
        let (run_ms, ()) = progress.during("timing", || {
            // The first call starts threads, loads kernels and touches the output's pages.
            run(&compiled)?;
            best_ms(LEAST_RUN_TIME, || run(&compiled))
        })?;
        if !(self.profile || self.report.is_some() || self.machine.says_profile()) {
            return Ok(Times { run_ms, compile_ms, schedule_ms, json: None, text: None });
        }

        let profile = progress.during("profiling", || {
            let profiled = compile(&profile::with_profile(target)?)?;
            call.run(&profiled, &context)?;
            // That call only warmed up.
            context.take_profile();
            profile::repeat(&context, || call.run(&profiled, &context)).map(|()| context.take_profile())
        })?;
        if let Some(folder) = &self.report {
            let page = call.report(scheduled, target, &profile)?;
            atomic::write(&folder.join(format!("{}.html", app.name)), page.as_bytes())?;
        }
        let text = (!self.json).then(|| profile::as_text(&profile, scheduled, target)).transpose()?;
        let text = text.map(|text| if how == Scheduling::Hand { text } else { format!("{schedule}\n{text}") });
        Ok(Times { run_ms, compile_ms, schedule_ms, json: self.json.then(|| profile::as_json(&profile)), text })
    }
}

/// The least time that `work` takes, and what it last gave.
fn best_ms<T>(least_time: Duration, mut work: impl FnMut() -> Result<T>) -> Result<(f64, T)> {
    let (first_start, mut best, mut repeats) = (Instant::now(), Duration::MAX, 0);
    loop {
        let start = Instant::now();
        let result = work()?;
        best = best.min(start.elapsed());
        repeats += 1;
        if repeats >= LEAST_REPEATS && first_start.elapsed() >= least_time {
            return Ok((best.as_nanos() as f64 / 1e6, result));
        }
    }
}

fn noise(input: &Input, extents: Vec<usize>, random: &mut fastrand::Rng) -> Array {
    let values = (0..extents.iter().product()).map(|_: usize| random.f32() * input.benchmark_limit);
    Array { extents, samples: Samples::collect(input.elements[0], values) }
}
