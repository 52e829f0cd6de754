//! Compiles an app once for each machine, and tries it on many inputs.

use ndarray::{ArrayD, Dimension};
use tintype::{Backend, Compiled, Context, Element, Graph, Machine, Target};

use crate::apps;
use crate::array::{Array, Samples};
use crate::call::{Call, build_with_default_schedule};
use crate::options::Options;
use crate::shared::gpus::GPUS;
use crate::shared::is_chosen;

/// Of the largest magnitude in the output. An `f32` has a precision of 6e-8.
const TOLERANCE: f64 = 1e-5;

pub struct Trial {
    command: String,
    machines: Vec<(Target, Compiled, Context)>,
}

impl Trial {
    /// `command` is the app's name, then the settings that are built into its pipeline.
    pub fn new(command: &str) -> Trial {
        let gpus = GPUS.into_iter().filter(|gpu| gpu.is_present());
        let on_both = |target: Target| [Backend::Cranelift, Backend::C].map(|backend| target.with_backend(backend));
        let on_gpus =
            gpus.flat_map(|gpu| on_both(gpu.target()).into_iter().take(if gpu.gets_only_a_sample() { 1 } else { 2 }));
        Trial::on(command, on_both(Target::host()).into_iter().chain(on_gpus).filter(is_chosen)).and_automatically()
    }

    /// Adds the automatic schedule for large images, on the CPU and on the GPUs that compile quickly.
    fn and_automatically(mut self) -> Trial {
        let gpus = GPUS.into_iter().filter(|gpu| gpu.is_present() && !gpu.gets_only_a_sample()).map(|gpu| gpu.target());
        for target in [Target::host()].into_iter().chain(gpus).filter(is_chosen) {
            let (options, graph) = (options(&self.command, target.clone()), Graph::new());
            let (pipeline, none) = ((options.app.build)(&graph, &options).0, graph.schedule());
            let schedule = pipeline.auto_schedule_for(&pipeline.query(&none), &target, &Machine::default()).unwrap();
            self.machines.push((target.clone(), pipeline.jit(&schedule, &target).unwrap(), Context::new()));
        }
        self
    }

    /// On each machine that needs no C compiler, which would take most of the time.
    pub fn without_c(command: &str) -> Trial {
        Trial::by_default_without_c(command).and_automatically()
    }

    /// The same, but only with the app's default schedule.
    pub fn by_default_without_c(command: &str) -> Trial {
        let gpus = GPUS.into_iter().filter(|gpu| gpu.is_present()).map(|gpu| gpu.target());
        let targets = [Target::host()].into_iter().chain(gpus).map(|target| target.with_backend(Backend::Cranelift));
        Trial::on(command, targets.filter(is_chosen))
    }

    /// On the one machine that compiles fastest.
    pub fn quick(command: &str) -> Trial {
        Trial::on(command, [Target::host().with_backend(Backend::Cranelift)])
    }

    fn on(command: &str, targets: impl IntoIterator<Item = Target>) -> Trial {
        let compile = |target: Target| {
            let (options, graph) = (options(command, target.clone()), Graph::new());
            let (pipeline, schedule) = build_with_default_schedule(&graph, &options).unwrap();
            let compiled = pipeline.jit(&schedule, &target).unwrap();
            assert!(compiled.warnings().is_empty(), "{command} for {target}: {:#?}", compiled.warnings());
            (target, compiled, Context::new())
        };
        Trial { command: command.into(), machines: targets.into_iter().map(compile).collect() }
    }

    /// `arguments` has the settings that are passed in the call.
    #[track_caller]
    pub fn expect<T: Element + Into<f64>>(&self, inputs: &[&dyn Given], arguments: &str, expected: &ArrayD<T>) {
        self.expect_within(inputs, arguments, &expected.mapv(Into::into), 0.0);
    }

    #[track_caller]
    pub fn expect_within(&self, inputs: &[&dyn Given], arguments: &str, expected: &ArrayD<f64>, allowed: f64) {
        for (what, actual) in self.run(inputs, arguments) {
            assert_within(&actual, expected, allowed, &what);
        }
    }

    #[track_caller]
    pub fn expect_close(&self, inputs: &[&dyn Given], arguments: &str, expected: &ArrayD<f64>) {
        for (what, actual) in self.run(inputs, arguments) {
            assert_close(&actual, expected, &what);
        }
    }

    /// The output on each machine, after a description of the call. An `f32` holds every sample at these sizes.
    pub fn run(&self, inputs: &[&dyn Given], arguments: &str) -> Vec<(String, ArrayD<f32>)> {
        let command = format!("{} {arguments}", self.command);
        let run = |(target, compiled, context): &(Target, Compiled, Context)| {
            let inputs: Vec<Array> = inputs.iter().map(|input| input.to_array()).collect();
            let extents = Vec::from_iter(inputs.iter().map(|input| &input.extents));
            let what = format!("{command} on {extents:?} for {target} through {}", target.backend());
            let mut call = Call::new(&options(&command, target.clone()), inputs).unwrap();
            call.run(compiled, context).unwrap_or_else(|error| panic!("{what}: {error}"));
            (what, numbers(call.into_output().unwrap()))
        };
        self.machines.iter().map(run).collect()
    }
}

/// The most scratch memory that a call holds on the CPU, for each input.
pub fn peak_bytes<const N: usize>(command: &str, inputs: [&dyn Given; N]) -> [u64; N] {
    let trial = Trial::on(command, ["host-profile".parse::<Target>().unwrap()]);
    inputs.map(|input| {
        trial.run(&[input], "");
        trial.machines[0].2.take_profile().pipelines[0].peak_bytes
    })
}

fn options(command: &str, target: Target) -> Options {
    let words: Vec<_> = command.split_whitespace().collect();
    Options::new(apps::find(words[0]).unwrap(), target, &words[1..]).unwrap()
}

/// An array that an app can take.
pub trait Given {
    fn to_array(&self) -> Array;
}

impl<T: Element + Into<f32>, D: Dimension> Given for ndarray::Array<T, D> {
    fn to_array(&self) -> Array {
        let samples = Samples::collect(T::TYPE, self.iter().map(|&sample| sample.into()));
        Array { extents: self.shape().iter().rev().copied().collect(), samples }
    }
}

fn numbers(Array { mut extents, samples }: Array) -> ArrayD<f32> {
    let values = match samples {
        Samples::U8(values) => values.into_iter().map(f32::from).collect(),
        Samples::U16(values) => values.into_iter().map(f32::from).collect(),
        Samples::I8(values) => values.into_iter().map(f32::from).collect(),
        Samples::I32(values) => values.into_iter().map(|value| value as f32).collect(),
        Samples::F32(values) => values,
    };
    extents.reverse();
    ArrayD::from_shape_vec(extents, values).unwrap()
}

#[track_caller]
pub fn assert_close(actual: &ArrayD<f32>, expected: &ArrayD<f64>, what: &str) {
    let largest = expected.fold(0.0, |largest: f64, value| largest.max(value.abs()));
    assert_within(actual, expected, TOLERANCE * largest, what);
}

#[track_caller]
pub fn assert_within(actual: &ArrayD<f32>, expected: &ArrayD<f64>, allowed: f64, what: &str) {
    assert_eq!(actual.shape(), expected.shape(), "{what}");
    for (index, (&actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((f64::from(actual) - expected).abs() <= allowed, "{what}, element {index}: {actual}, not {expected}");
    }
}
