//! Random pipelines, schedules and buffers, against the reference interpreter. See `docs/testing.md`.
//!
//! A case is drawn from the seed and its number. One that fails is shrunk, and printed as a test.

mod allocator;
mod arithmetic;
mod build;
mod case;
mod combiners;
mod confined;
mod draw;
mod expr;
mod features;
#[allow(dead_code, unused_imports, unused_macros, reason = "the conformance suite uses the rest")]
#[path = "../conformance/harness/mod.rs"]
mod harness;
mod images;
mod operations;
mod print;
mod reach;
mod report;
mod saved;
mod shrink;
#[allow(dead_code, reason = "the other test binaries use the rest")]
#[path = "../support/mod.rs"]
mod support;
mod tolerance;
mod worker;

use std::ops::Range;
use std::str::FromStr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};
use std::{env, thread};

use tintype::{Backend, Target};

use crate::case::Case;
use crate::draw::{Device, Verdicts};
use crate::features::{FEATURES, Feature};
use crate::harness::machines;
use crate::harness::trial::{Event, Outcome};
use crate::report::Report;
use crate::shrink::{Shrunk, shrink};
use crate::support::gpus::{GPUS, Gpu};
use crate::support::note;
use crate::worker::{Request, Worker};

const DEFAULT_CASES: u64 = 200;
/// On each GPU API, besides.
const GPU_CASES: u64 = 24;
const ARITHMETIC_CASES: u64 = 4;
const GPU: &str = "TINTYPE_FUZZ_GPU";
const AUTOMATIC: &str = "TINTYPE_FUZZ_AUTOMATIC";
const TILED: &str = "TINTYPE_FUZZ_TILED";
const WITH: &str = "TINTYPE_FUZZ_WITH";
/// Unless a back end is named, one case in so many goes to the C compiler, which is slow.
const C_PERIOD: u64 = 32;
/// One case in this many is profiled. It has no factor in common with the other periods.
const PROFILE_PERIOD: u64 = 5;
/// In a run without a GPU, one case in this many has a GPU schedule, and runs on the simulated device.
const SIMULATOR_PERIOD: u64 = 13;
/// For so many cases that run, one has its schedule saved and loaded.
const SAVED_PERIOD: usize = 8;
/// For so many cases, there is one filter of an image besides.
const IMAGE_PERIOD: usize = 4;
/// And one with an automatic schedule.
const AUTOMATIC_PERIOD: usize = 2;
/// And one that runs in tiles.
const TILED_PERIOD: usize = 3;
/// The run stops once this many cases have failed.
const MAX_FAULTS: usize = 32;
const PROGRESS_PERIOD: u64 = 10_000;

fn variable<T: FromStr>(name: &str) -> Option<T> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} cannot be `{text}`")))
}

struct Settings {
    seed: u64,
    numbers: Range<u64>,
    gpu: Option<&'static Gpu>,
    /// Whether the drawn schedules give way to automatic ones.
    is_automatic: bool,
    /// Whether each case runs in tiles, with no schedule.
    is_tiled: bool,
    /// Cases without this are skipped.
    feature: Option<&'static Feature>,
}

/// The first gets the most cases. Workers, which start afresh after each fault, need neither this nor `BACKEND`.
static CPUS: LazyLock<Vec<Target>> =
    LazyLock::new(|| variable("TINTYPE_FUZZ_TARGET").map_or_else(machines::cpus, |target| vec![target]));
static BACKEND: LazyLock<Option<Backend>> = LazyLock::new(|| {
    variable("TINTYPE_FUZZ_BACKEND").or_else(|| (!*machines::HAS_C_COMPILER).then_some(Backend::Cranelift))
});

impl Settings {
    fn from_environment() -> Settings {
        let first = variable("TINTYPE_FUZZ_FIRST").unwrap_or(0);
        Settings {
            seed: variable("TINTYPE_FUZZ_SEED").unwrap_or(0),
            numbers: first..first + variable("TINTYPE_FUZZ_CASES").unwrap_or(DEFAULT_CASES),
            gpu: env::var(GPU).ok().map(|name| {
                GPUS.into_iter().find(|gpu| gpu.name == name).unwrap_or_else(|| panic!("{GPU} cannot be `{name}`"))
            }),
            is_automatic: env::var_os(AUTOMATIC).is_some(),
            is_tiled: env::var_os(TILED).is_some(),
            feature: env::var(WITH).ok().map(|name| {
                FEATURES
                    .iter()
                    .find(|feature| feature.name == name)
                    .unwrap_or_else(|| panic!("{WITH} cannot be `{name}`"))
            }),
        }
    }

    fn case(&self, number: u64, verdicts: &mut Verdicts) -> Case {
        let device = match self.gpu {
            Some(_) => Device::Gpu,
            None if self.simulated_gpu(number).is_some() => Device::Simulator,
            None => Device::Cpu,
        };
        let mut case = draw::case(self.seed, number, device, verdicts);
        if self.is_automatic {
            // Some keep the start of their schedule.
            let kept = if number % 3 == 2 && self.gpu.is_none() { number as usize / 3 % 8 } else { 0 };
            case.schedule.truncate(kept);
            case.automatic = Some(self.seed << 32 ^ number);
        }
        if self.is_tiled {
            (case.schedule, case.tiled) = (Vec::new(), Some(self.seed << 32 ^ number));
        }
        case
    }

    fn keeps_schedules(&self) -> bool {
        !self.is_automatic && !self.is_tiled
    }

    /// The API for which the case's kernels are lowered, if it runs on the simulator.
    fn simulated_gpu(&self, number: u64) -> Option<&'static Gpu> {
        let is_simulated =
            self.gpu.is_none() && self.keeps_schedules() && number % SIMULATOR_PERIOD == SIMULATOR_PERIOD - 1;
        is_simulated.then(|| GPUS[(number / SIMULATOR_PERIOD) as usize % GPUS.len()])
    }

    fn cpu(&self, number: u64) -> Target {
        CPUS.get((number % 7) as usize).unwrap_or(&CPUS[0]).clone()
    }

    fn target(&self, number: u64) -> Target {
        self.on(self.gpu.or(self.simulated_gpu(number)).map_or_else(|| self.cpu(number), Gpu::target), number)
    }

    /// `target` with the case's back end, and perhaps the profiler.
    fn on(&self, mut target: Target, number: u64) -> Target {
        let backend = if number % C_PERIOD == C_PERIOD - 1 { Backend::C } else { Backend::Cranelift };
        if number.is_multiple_of(PROFILE_PERIOD) {
            target = format!("{target}-profile").parse().unwrap();
        }
        target.with_backend(BACKEND.unwrap_or(backend))
    }
}

struct Progress {
    numbers: Range<u64>,
    report: Report,
    failed: Vec<u64>,
}

#[test]
fn no_schedule_changes_the_answer() {
    let settings = Settings::from_environment();
    if env::var_os(worker::IS_WORKER).is_some() {
        return worker::serve(&settings);
    }
    run(&settings);
}

#[test]
fn nor_does_one_for_a_gpu() {
    for gpu in gpus_besides() {
        run(&Settings { gpu: Some(gpu), numbers: 0..GPU_CASES, ..Settings::from_environment() });
    }
}

#[test]
fn nor_does_an_automatic_one() {
    let settings = Settings { is_automatic: true, ..Settings::from_environment() };
    let count = settings.numbers.clone().count().div_ceil(AUTOMATIC_PERIOD) as u64;
    run(&Settings { numbers: settings.numbers.start..settings.numbers.start + count, ..settings });
    for gpu in gpus_besides() {
        run(&Settings {
            gpu: Some(gpu),
            numbers: 0..GPU_CASES / 2,
            is_automatic: true,
            ..Settings::from_environment()
        });
    }
}

#[test]
fn nor_do_tiles() {
    let settings = Settings { is_tiled: true, ..Settings::from_environment() };
    let count = settings.numbers.clone().count().div_ceil(TILED_PERIOD) as u64;
    run(&Settings { numbers: settings.numbers.start..settings.numbers.start + count, ..settings });
}

#[test]
fn a_saved_schedule_gives_the_same_code() {
    let settings = Settings::from_environment();
    let count = settings.numbers.clone().count().div_ceil(SAVED_PERIOD);
    let (numbers, compiled) = (Mutex::new(settings.numbers.clone().take(count)), AtomicUsize::new(0));
    let next = || numbers.lock().unwrap().next();
    on_every_core(|| {
        while let Some(number) = next() {
            let outcome = saved::round_trip(&settings.case(number, &mut Verdicts::default()), &settings.target(number));
            let has_compiled =
                outcome.unwrap_or_else(|fault| panic!("case {number} of seed {}: {fault}", settings.seed));
            compiled.fetch_add(has_compiled.into(), Ordering::Relaxed);
        }
    });
    let compiled = compiled.into_inner();
    note(&format!("{count} schedules were saved and loaded; {compiled} gave the same code, and the rest were refused"));
    assert!(count < 20 || compiled > count / 2);
}

#[test]
fn nor_does_one_for_an_image() {
    let settings = Settings::from_environment();
    let count = if settings.gpu.is_some() { 0 } else { settings.numbers.clone().count().div_ceil(IMAGE_PERIOD) };
    let (numbers, faults) = (Mutex::new(settings.numbers.clone().take(count)), AtomicUsize::new(0));
    let next = || numbers.lock().unwrap().next().filter(|_| faults.load(Ordering::Relaxed) < MAX_FAULTS);
    on_every_core(|| {
        while let Some(number) = next() {
            if let Some(fault) = images::fault(settings.seed, number, &settings.on(settings.cpu(number), number)) {
                note(&fault);
                faults.fetch_add(1, Ordering::Relaxed);
            }
        }
    });
    assert_eq!(faults.into_inner(), 0);
}

fn on_every_core(work: impl Fn() + Sync) {
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from)).for_each(|_| _ = scope.spawn(&work))
    });
}

#[test]
fn no_driver_changes_integer_arithmetic() {
    let settings = Settings::from_environment();
    let (gpus, numbers) = match settings.gpu {
        Some(gpu) => (vec![gpu], settings.numbers),
        None => (gpus_besides(), 0..ARITHMETIC_CASES),
    };
    let cases = gpus.iter().flat_map(|gpu| numbers.clone().map(|number| (number, gpu.target())));
    let faults = cases.filter_map(|(number, target)| arithmetic::fault(settings.seed, number, &target));
    assert_eq!(faults.take(MAX_FAULTS).inspect(|fault| note(fault)).count(), 0);
}

/// None in a run that names its size, which is about one target.
fn gpus_besides() -> Vec<&'static Gpu> {
    let is_wanted = |gpu: &&Gpu| {
        env::var_os("TINTYPE_FUZZ_CASES").is_none() && support::is_chosen(&gpu.target()) && gpu.is_present()
    };
    GPUS.into_iter().filter(is_wanted).collect()
}

fn run(settings: &Settings) {
    let progress =
        Mutex::new(Progress { numbers: settings.numbers.clone(), report: Report::new(), failed: Vec::new() });
    on_every_core(|| work(settings, &progress));
    let Progress { report, failed, .. } = progress.into_inner().unwrap();
    note(&if settings.keeps_schedules() { report.to_string() } else { report.outcomes() });
    assert!(failed.is_empty(), "with seed {}, these cases failed: {failed:?}", settings.seed);
    if settings.feature.is_none() && settings.keeps_schedules() {
        report.assert_thorough(settings.gpu.is_some());
    }
    assert!(!settings.is_tiled || report.cases < 50 || 2 * report.count(Event::ManyTiles) > report.cases);
}

fn work(settings: &Settings, progress: &Mutex<Progress>) {
    let mut worker = Worker::new(settings);
    let next = || {
        let mut progress = progress.lock().unwrap();
        let number = progress.numbers.next().filter(|_| progress.failed.len() < MAX_FAULTS)?;
        Some((number, progress.report.wanted_probes()))
    };
    while let Some((number, probes)) = next() {
        // A case with a theme is slow to draw.
        if settings.feature.is_some_and(|feature| feature.theme != draw::theme_of(number)) {
            continue;
        }
        let mut verdicts = Verdicts::default();
        let (case, target) = (settings.case(number, &mut verdicts), settings.target(number));
        if settings.feature.is_some_and(|feature| !(feature.is_in)(&case)) {
            continue;
        }

        let probes = if settings.feature.is_some() || !settings.keeps_schedules() { 0 } else { probes };
        let request = Request { target: &target, number, verdicts: &verdicts.all, probes, edits: &[] };
        let answer = worker.run(request);
        let report = |report: &mut Report| {
            report.add(&case, target.backend(), &answer);
            if report.cases.is_multiple_of(PROGRESS_PERIOD) {
                note(&report.summary());
            }
        };
        report(&mut progress.lock().unwrap().report);
        if let Outcome::Wrong(fault) = answer.outcome {
            progress.lock().unwrap().failed.push(number);
            let title = format!("seed_{}_case_{number}", settings.seed);
            note(&format!("{title} failed: {fault:.300}"));
            let (case, fault) = smallest(&mut worker, request, case, fault);
            note(&format!("\n{}// {:.2000}\n", print::test(&case, &title, &target), fault.replace('\n', "\n// ")));
        }
    }
}

/// Makes each edit after which the case fails in the same way, until none is left.
fn smallest(worker: &mut Worker, request: Request, mut case: Case, mut fault: String) -> (Case, String) {
    let kind = |fault: &str| fault.lines().next().unwrap_or_default().to_owned();
    let (mut edits, mut next, mut made_before) = (Vec::new(), 0, 0);
    // Each try at a case that hangs would take minutes.
    while !["SIGPROF", "SIGALRM"].iter().any(|signal| fault.contains(signal)) {
        match shrink(&case, next) {
            Shrunk::NoSuchEdit if edits.len() == made_before => break,
            Shrunk::NoSuchEdit => (next, made_before) = (0, edits.len()),
            Shrunk::Unfit => next += 1,
            Shrunk::To(smaller) => {
                match worker.run(Request { probes: 0, edits: &[&edits[..], &[next]].concat(), ..request }).outcome {
                    Outcome::Wrong(again) if kind(&again) == kind(&fault) => {
                        edits.push(next);
                        (case, fault) = (smaller, again);
                    }
                    _ => next += 1,
                }
            }
        }
    }
    (case, fault)
}
