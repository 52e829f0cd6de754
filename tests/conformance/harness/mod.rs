//! Runs a pipeline on each machine and compares what it writes with the interpreter's answer.

pub mod code;
mod compare;
pub mod emulator;
mod grid;
pub mod machines;
mod memory;
#[allow(dead_code, reason = "the fuzzer uses the rest")]
pub mod pages;
pub mod pointwise;
pub mod shaders;
pub mod trees;
#[allow(dead_code, reason = "the fuzzer uses the rest")]
pub mod trial;
pub mod values;

use std::cell::OnceCell;
use std::collections::HashMap;

use tintype::{AnyBuffer, AnyFunc, AnyInputValue, AnyParameter, CompileError, Context, Element, ElementType};
use tintype::{Artifact, Backend, Pipeline, Schedule, Type};
use tintype_runtime::simulator::Simulator;

use self::code::{Code, Scalar, Value, input_values};
pub use self::grid::{Grid, Region};
use self::machines::Machine;
pub use self::memory::{Layout, Memory};
use self::shaders::Export;
use crate::support::gpus::GPUS;
use crate::support::is_chosen;

/// For the inputs and for the outputs.
const LAYOUTS: [(Layout, Layout); 6] = [
    (Layout::Dense, Layout::Dense),
    (Layout::Padded, Layout::Padded),
    (Layout::Transposed, Layout::Padded),
    (Layout::Padded, Layout::Transposed),
    (Layout::Reversed, Layout::Spread),
    (Layout::Spread, Layout::Reversed),
];

/// Empty, single, odd, below and above a vector, and away from the origin.
pub fn images() -> [Region; 8] {
    [
        Region::new([0, 0], [0, 3]),
        Region::new([0, 0], [5, 0]),
        Region::new([0, 0], [1, 1]),
        Region::new([-2, 5], [3, 2]),
        Region::new([0, 0], [16, 8]),
        Region::new([7, -9], [15, 17]),
        Region::new([-40, -3], [67, 5]),
        Region::new([1_000_000, -1_000_000], [33, 9]),
    ]
}

pub fn rows() -> [Region; 8] {
    [(0, 0), (0, 1), (-1, 3), (5, 7), (0, 16), (-20, 33), (0, 64), (-70, 131)].map(|(x, n)| Region::new([x], [n]))
}

pub enum Argument {
    Buffer(Grid),
    Scalar(Scalar),
}

impl From<Grid> for Argument {
    fn from(grid: Grid) -> Self {
        Argument::Buffer(grid)
    }
}

pub fn scalar<T: Element + Into<AnyInputValue<'static>>>(value: T) -> Argument {
    Argument::Scalar(Scalar::new(value))
}

struct Output {
    name: String,
    element: ElementType,
}

struct Call {
    arguments: Vec<Argument>,
    /// Of every output.
    region: Region,
    expected: OnceCell<Vec<Grid>>,
}

/// A pipeline and the calls to try it with. Each `on_` method checks a schedule against all calls so far.
pub struct Case<'g> {
    pipeline: Pipeline<'g>,
    outputs: Vec<Output>,
    calls: Vec<Call>,
    /// By the name of the GPU API, since a context drives only one.
    contexts: HashMap<Option<&'static str>, Context>,
}

impl<'g> Case<'g> {
    pub fn new(parameters: Vec<AnyParameter<'g>>, stages: Vec<AnyFunc<'g>>) -> Self {
        let values = stages.iter().flat_map(|stage| {
            stage.types().into_iter().enumerate().map(move |(index, ty)| match ty {
                Type::Element(element) => Output { name: format!("{stage:?}.{index}"), element },
                _ => panic!("{stage:?} cannot be an output"),
            })
        });
        let outputs = values.collect();
        let pipeline = Pipeline::new("tested", parameters, stages);
        let apis = GPUS.into_iter().map(|gpu| Some(gpu.name)).chain([None]);
        Case { pipeline, outputs, calls: Vec::new(), contexts: apis.map(|api| (api, Context::poisoned())).collect() }
    }

    pub fn with_fast_math(self) -> Self {
        Case { pipeline: self.pipeline.fast_math(), ..self }
    }

    pub fn call(&mut self, arguments: Vec<Argument>, region: Region) -> &mut Self {
        self.calls.push(Call { arguments, region, expected: OnceCell::new() });
        self
    }

    pub fn call_each(
        &mut self,
        regions: impl IntoIterator<Item = Region>,
        mut arguments: impl FnMut(&Region) -> Vec<Argument>,
    ) -> &mut Self {
        for region in regions {
            self.call(arguments(&region), region);
        }
        self
    }

    /// Holds the interpreter itself to known values, for one output of the latest call.
    #[track_caller]
    pub fn gives<T: Element>(&mut self, output: usize, values: impl IntoIterator<Item = T>) -> &mut Self {
        let expected = &self.expected(self.calls.last().expect("there is a call"))[output];
        assert_eq!(expected.to_vec::<T>(), values.into_iter().collect::<Vec<T>>(), "the interpreter is wrong");
        self
    }

    /// Both back ends, on this CPU's widest vectors.
    #[track_caller]
    pub fn on_cpu(&self, schedule: &Schedule<'g>) {
        self.check(schedule, machines::cpu());
    }

    /// Both back ends, on each set of vector instructions that this CPU has, and on aarch64.
    #[track_caller]
    pub fn on_every_cpu(&self, schedule: &Schedule<'g>) {
        self.check(schedule, machines::every_cpu());
    }

    /// Both back ends, driving each GPU API.
    #[track_caller]
    pub fn on_gpu(&self, schedule: &Schedule<'g>) {
        self.check_kernels(schedule, machines::gpu());
    }

    /// On the simulated device, where a missing barrier always shows. Its kernels can have no vectors.
    #[track_caller]
    pub fn on_simulator(&self, schedule: &Schedule<'g>) {
        let (compiled, execute) = self.pipeline.jit_simulated(schedule, &GPUS[0].target()).unwrap();
        let (code, context) = (Code::Native(compiled), Simulator::new(execute).context());
        for call in &self.calls {
            let outcome = self.check_call(call, Layout::Padded, |outputs| {
                invoke(call, Layout::Padded, outputs, |inputs, outputs| code.run(&context, inputs, outputs))
            });
            outcome.unwrap_or_else(|fault| panic!("on the simulator, {:?}:\n{fault}", call.region));
        }
    }

    /// The lowered code for a GPU, and the compiler's warnings.
    pub fn kernel_code(&self, schedule: &Schedule<'g>) -> String {
        let emit = |kind| self.pipeline.emit(schedule, &GPUS[0].target(), kind).unwrap();
        String::from_utf8([Artifact::Stmt, Artifact::LoopNest].map(emit).concat()).unwrap()
    }

    /// As `check`, after validating the kernels for each API, whether or not it has a device here.
    #[track_caller]
    pub fn check_kernels(&self, schedule: &Schedule<'g>, machines: Vec<Machine>) {
        for gpu in GPUS {
            // Kernels are the same from both host back ends.
            let target = gpu.target().with_backend(Backend::Cranelift);
            if is_chosen(&target) {
                let source = self.pipeline.emit(schedule, &target, Artifact::CSource).unwrap();
                (gpu.validate)(&String::from_utf8(source).unwrap()).unwrap_or_else(|fault| panic!("{fault}"));
            }
        }
        self.check(schedule, machines);
        if let Err(error) = self.check_export(schedule) {
            let is_stated = |cause: &str| cause.contains("runs on the CPU") || cause.contains("which shaders lack");
            assert!(error.mistakes().iter().all(|mistake| is_stated(mistake.cause())), "{error}");
        }
    }

    /// As exported WGSL alone, which may not be refused.
    #[track_caller]
    pub fn as_shaders(&self, schedule: &Schedule<'g>) {
        self.check_export(schedule).unwrap();
    }

    /// An error is a list of mistakes.
    #[track_caller]
    fn check_export(&self, schedule: &Schedule<'g>) -> Result<(), CompileError> {
        if !shaders::can_run() {
            return Ok(());
        }
        let export = Export::new(&self.pipeline, schedule)
            .inspect_err(|error| assert!(!error.mistakes().is_empty(), "{error}"))?;
        let outcome = self.check_calls(|call, layout, outputs| export.run(&call.arguments, layout, outputs));
        outcome.unwrap_or_else(|fault| panic!("as WGSL: {fault}"));
        Ok(())
    }

    #[track_caller]
    pub fn check(&self, schedule: &Schedule<'g>, machines: Vec<Machine>) {
        assert!(!self.calls.is_empty(), "the case has no calls");
        let faults = machines.iter().filter_map(|machine| {
            self.check_machine(schedule, machine).err().map(|fault| format!("on {machine}: {fault}"))
        });
        let faults: Vec<String> = faults.collect();
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }

    fn context(&self, machine: &Machine) -> &Context {
        &self.contexts[&machine.gpu.map(|gpu| gpu.name)]
    }

    fn check_machine(&self, schedule: &Schedule<'g>, machine: &Machine) -> Result<(), String> {
        let compiled = Code::new(&self.pipeline, schedule, &machine.target).map_err(|error| error.to_string())?;
        self.check_calls(|call, layout, outputs| {
            invoke(call, layout, outputs, |inputs, outputs| {
                compiled.run(self.context(machine), inputs, outputs)?;
                self.context(machine).synchronize()
            })
        })?;
        match self.context(machine).live_host_allocations() {
            0 => Ok(()),
            leaked => Err(format!("{leaked} allocations were not freed")),
        }
    }

    /// `run` gets the layout for the inputs, and the outputs.
    fn check_calls(&self, run: impl Fn(&Call, Layout, &mut [Memory]) -> Result<(), String>) -> Result<(), String> {
        for call in &self.calls {
            for layouts in LAYOUTS {
                let outcome = self.check_call(call, layouts.1, |outputs| run(call, layouts.0, outputs));
                outcome.map_err(|fault| format!("{:?}, laid out {layouts:?}:\n{fault}", call.region))?;
            }
        }
        Ok(())
    }

    fn check_call(
        &self,
        call: &Call,
        output_layout: Layout,
        run: impl FnOnce(&mut [Memory]) -> Result<(), String>,
    ) -> Result<(), String> {
        let expected = self.expected(call);
        // Every element starts out wrong, so that one which is skipped cannot pass.
        let mut outputs: Vec<Memory> =
            expected.iter().map(|grid| Memory::new(&grid.inverted(), output_layout)).collect();
        run(&mut outputs)?;

        let mut faults = Vec::new();
        for ((output, memory), expected) in self.outputs.iter().zip(&outputs).zip(expected) {
            let outcome = memory.contents().and_then(|actual| compare::grids(&actual, expected, &call.arguments));
            faults.extend(outcome.err().map(|fault| format!("  {}: {fault}", output.name)));
        }
        if faults.is_empty() { Ok(()) } else { Err(faults.join("\n")) }
    }

    fn expected<'a>(&self, call: &'a Call) -> &'a [Grid] {
        call.expected.get_or_init(|| {
            let blank =
                |output: &Output| Memory::new(&Grid::from_raw(output.element, &call.region, |_| 0), Layout::Dense);
            let mut outputs: Vec<Memory> = self.outputs.iter().map(blank).collect();
            invoke(call, Layout::Dense, &mut outputs, |inputs, outputs| {
                self.pipeline.interpret(&input_values(inputs)[..], outputs)
            })
            .unwrap();
            outputs.iter().map(|memory| memory.contents().unwrap()).collect()
        })
    }
}

/// Lays out the inputs and lends all the buffers to `run`. Afterwards the outputs are on the host.
fn invoke(
    call: &Call,
    layout: Layout,
    outputs: &mut [Memory],
    run: impl for<'a> FnOnce(&'a [Value<'a>], &mut [AnyBuffer<'_>]) -> Result<(), tintype::Error>,
) -> Result<(), String> {
    let grids = call.arguments.iter().filter_map(Argument::grid);
    let mut inputs: Vec<Memory> = grids.map(|grid| Memory::new(grid, layout)).collect();
    let buffers: Vec<AnyBuffer<'_>> = inputs.iter_mut().map(Memory::buffer).collect();
    let mut next_buffer = buffers.iter();
    let values = call.arguments.iter().map(|argument| match argument {
        Argument::Buffer(_) => Value::Buffer(next_buffer.next().expect("there is one for each grid")),
        Argument::Scalar(scalar) => Value::Scalar(*scalar),
    });
    let values: Vec<Value<'_>> = values.collect();
    let mut outputs: Vec<AnyBuffer<'_>> = outputs.iter_mut().map(Memory::buffer).collect();
    run(&values, &mut outputs).map_err(|error| error.to_string())
}

impl Argument {
    fn grid(&self) -> Option<&Grid> {
        match self {
            Argument::Buffer(grid) => Some(grid),
            Argument::Scalar(..) => None,
        }
    }
}

/// A `Vec` of the items, each converted with `into`.
macro_rules! list {
    ($($item:expr),* $(,)?) => { vec![$($item.into()),*] };
}
pub(crate) use list;

/// One test for each element type, in a module named after the function that it calls.
macro_rules! for_types {
    ($function:ident: $($name:ident)+) => {
        mod $function {
            $(#[test]
            fn $name() {
                use tintype::*;
                super::$function(<$name as Element>::TYPE);
            })+
        }
    };
}
pub(crate) use for_types;
