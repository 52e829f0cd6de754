//! One pipeline on buffers of noise, each with a shape of its own and a guard page at one end.
//!
//! This is what the fuzzer runs, and what the tests that it prints use.

mod automatic;
mod caller;
mod failures;
mod printed;
mod tiled;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use tintype::{AnyBuffer, AnyFunc, AnyInputValue, AnyParameter, CompileError, Context, Element, ElementType};
use tintype::{Backend, ContextOptions, Error, ErrorKind, Extern, Pipeline, Schedule, Target, Type};

pub use self::caller::{Caller, FloatMode};
use self::printed::Recorder;
use super::code::{Code, Scalar, Value, input_values};
use super::memory::{Layout, Memory};
use super::pages::Fence;
use super::{Grid, Region, compare, machines, values};

/// The message of a `require` that compares a value with one that Rust computed. It catches what the interpreter gets
/// wrong too, so it may fail nowhere.
pub const KNOWN: &str = "Rust has another answer";
/// How often, and to how many elements, buffers grow when the pipeline asks for larger ones.
const MAX_GROWTHS: usize = 24;
const MAX_ELEMENTS: usize = 100_000;

thread_local! {
    /// By the target, if it has a GPU.
    static CONTEXTS: RefCell<HashMap<Option<String>, Rc<Recorder>>> = RefCell::default();
}

#[derive(Clone, Debug)]
pub struct Shape {
    pub region: Region,
    pub layout: Layout,
    /// Of the contents, and of which end is guarded.
    pub seed: u64,
}

impl Shape {
    pub fn new<const N: usize>(origin: [i32; N], extents: [usize; N], layout: Layout, seed: u64) -> Shape {
        Shape { region: Region::new(origin, extents), layout, seed }
    }

    fn grid(&self, element: ElementType) -> Grid {
        Grid::noise(element, &self.region, self.seed)
    }

    fn memory(&self, element: ElementType) -> Memory {
        let fence = if self.seed.is_multiple_of(3) { Fence::Before } else { Fence::After };
        Memory::fenced(&self.grid(element), self.layout, Some(fence))
    }
}

#[derive(Clone)]
pub enum Given {
    Buffer(ElementType, Shape),
    Scalar(Scalar),
}

impl Given {
    pub fn scalar<T: Element + Into<AnyInputValue<'static>>>(value: T) -> Given {
        Given::Scalar(Scalar::new(value))
    }
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Agreed,
    /// The schedule was, or one of the calls.
    Refused(String),
    /// The first line says only what kind of fault it is.
    Wrong(String),
}

/// What happened in a call that agreed. These show that a check had something to check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    RequirementFailed,
    /// Only compiled code failed, as it may at a point that is not needed.
    RequirementFailedElsewhere,
    LinesPrinted,
    /// Most values of an output are a thousand times its tolerance.
    ToleranceWasTight,
    ToleranceWasUsed,
    OverflowRefused,
    DeviceFailed,
    ManyTiles,
    /// A reduction had a pass of its own, with several parts.
    PartsMerged,
}

#[derive(Clone)]
struct Call {
    inputs: Vec<Given>,
    outputs: Vec<Shape>,
}

pub struct Trial<'g> {
    pipeline: Pipeline<'g>,
    parameters: Vec<AnyParameter<'g>>,
    outputs: Vec<AnyFunc<'g>>,
    calls: Vec<Call>,
    caller: Caller,
    /// For each output buffer, or for none.
    tolerances: Vec<f64>,
    confined: Vec<String>,
    varying: Vec<String>,
    events: RefCell<BTreeSet<Event>>,
}

impl<'g> Trial<'g> {
    pub fn new(parameters: Vec<AnyParameter<'g>>, outputs: Vec<AnyFunc<'g>>) -> Self {
        Trial {
            pipeline: Pipeline::new("tested", parameters.clone(), outputs.clone()),
            parameters,
            outputs,
            calls: Vec::new(),
            caller: Caller::default(),
            tolerances: Vec::new(),
            confined: Vec::new(),
            varying: Vec::new(),
            events: RefCell::default(),
        }
    }

    pub fn pipeline(&self) -> &Pipeline<'g> {
        &self.pipeline
    }

    /// A buffer that the pipeline finds too small grows just as its error says.
    pub fn call(&mut self, inputs: Vec<Given>, outputs: Vec<Shape>) -> &mut Self {
        self.calls.push(Call { inputs, outputs });
        self
    }

    /// Asks for `fast_math`, and says how far each output buffer's elements may then be from the interpreter's.
    pub fn fast_math(&mut self, tolerances: &[f64]) -> &mut Self {
        (self.pipeline, self.tolerances) = (self.pipeline.clone().fast_math(), tolerances.into());
        self
    }

    pub fn called_by(&mut self, caller: Caller) -> &mut Self {
        self.caller = caller;
        self
    }

    /// Names each `require` that may fail only if the interpreter's does, and each `print` that may act only in the box
    /// around the interpreter's points. The others may act at any point.
    pub fn confine(&mut self, labels: &[&str]) -> &mut Self {
        self.confined = labels.iter().map(|&label| label.into()).collect();
        self
    }

    /// Names each `print` whose value at one point may change from step to step.
    pub fn vary(&mut self, labels: &[&str]) -> &mut Self {
        self.varying = labels.iter().map(|&label| label.into()).collect();
        self
    }

    pub fn events(&self) -> BTreeSet<Event> {
        self.events.borrow().clone()
    }

    fn note(&self, event: Event) {
        self.events.borrow_mut().insert(event);
    }

    /// On both back ends, and on each set of vector instructions that this CPU has, and on aarch64.
    #[track_caller]
    pub fn passes(&self, schedule: &Schedule<'g>) {
        self.passes_on(schedule, machines::every_cpu());
    }

    #[track_caller]
    pub fn passes_on_gpu(&self, schedule: &Schedule<'g>) {
        self.passes_on(schedule, machines::quick_gpu());
    }

    #[track_caller]
    pub fn passes_on(&self, schedule: &Schedule<'g>, machines: Vec<machines::Machine>) {
        for machine in machines {
            assert_eq!(self.outcome(schedule, &machine.target), Outcome::Agreed, "on {machine}");
        }
    }

    pub fn outcome(&self, schedule: &Schedule<'g>, target: &Target) -> Outcome {
        Code::new(&self.pipeline, schedule, target)
            .map_or_else(|error| refusal(&error), |code| self.outcome_of(&code, target))
    }

    fn outcome_of(&self, code: &Code, target: &Target) -> Outcome {
        let recorder = match target.has_gpu() {
            true => shared_recorder(Some(target.with_backend(Backend::Cranelift).to_string())),
            // Its threads then start while the caller is in that mode.
            false if self.caller.float_mode.is_some() => new_recorder(),
            false => shared_recorder(None),
        };
        self.each_call(|call| self.try_call(code, &recorder, call).map(drop))
    }

    /// The first call that is wrong, or else the last that is refused.
    fn each_call(&self, mut try_call: impl FnMut(&mut Call) -> Result<(), Outcome>) -> Outcome {
        let mut outcome = Outcome::Agreed;
        for call in &self.calls {
            match try_call(&mut call.clone()) {
                Ok(()) => {}
                Err(wrong @ Outcome::Wrong(_)) => return wrong,
                Err(refused) => outcome = refused,
            }
        }
        outcome
    }

    /// Returns the interpreter's outputs, unless a requirement failed.
    fn try_call(&self, code: &Code, recorder: &Recorder, call: &mut Call) -> Result<Option<Vec<Grid>>, Outcome> {
        let (result, actual) = self.run_growing(code, recorder, call)?;
        let (lines, reference) = (recorder.take(), shared_recorder(None));
        // A call of an earlier case may have printed and then been refused.
        reference.take();
        let (verdict, expected) = self.invoke(call, |inputs, outputs| {
            let interpreted = self.pipeline.interpret_in(&reference.context, &input_values(inputs), outputs);
            interpreted.expect("the algorithm compiled")
        })?;
        let needed_lines = reference.take();

        let wrong = |kind: &str, error: &Error| Err(Outcome::Wrong(format!("{kind}:\n{error}")));
        let names = |error: &Error, label: &str| format!("{error} ").contains(&format!("does not hold: {label} "));
        match (&result, &verdict) {
            (Err(error), _) | (_, Err(error)) if names(error, KNOWN) => wrong("a known value is wrong", error),
            (Ok(()), Err(error)) if is_overflow(error) => wrong("an overflow was not refused", error),
            // It also reads what the compiler sees that the answer does not depend on.
            (_, Err(error)) if error.kind() == ErrorKind::Bounds => {
                Err(Outcome::Refused(format!("the interpreter: {error}")))
            }
            (_, Err(error)) if error.kind() != ErrorKind::Requirement => wrong("the interpreter failed", error),
            (Ok(()), Err(error)) => wrong("a requirement was not checked", error),
            (Err(error), Ok(())) if self.confined.iter().any(|label| names(error, label)) => {
                wrong("a requirement failed outside the box that is needed", error)
            }
            (Err(_), _) => {
                self.note(if verdict.is_ok() { Event::RequirementFailedElsewhere } else { Event::RequirementFailed });
                Ok(None)
            }
            (Ok(()), Ok(())) => {
                self.compare(&actual, &expected).map_err(Outcome::Wrong)?;
                // The emulator prints to its own stream.
                if matches!(code, Code::Native(_)) {
                    printed::compare(&lines, &needed_lines, &self.confined, &self.varying).map_err(Outcome::Wrong)?;
                    needed_lines.first().inspect(|_| self.note(Event::LinesPrinted));
                }
                Ok(Some(expected))
            }
        }
    }

    /// Any error that it returns beside the outputs is a requirement's.
    fn run_growing(&self, code: &Code, recorder: &Recorder, call: &mut Call) -> Result<Ran, Outcome> {
        let (context, caller, mut growths) = (&recorder.context, self.caller, 0..MAX_GROWTHS);
        loop {
            recorder.take();
            let ran = self.invoke(call, |inputs, outputs| match code {
                Code::Native(compiled) => {
                    let inputs = input_values(inputs);
                    caller.run(|| compiled.run(context, &inputs[..], outputs))
                }
                Code::Emulated(_) => code.run(context, inputs, outputs),
            })?;
            match &ran.0 {
                _ if context.live_host_allocations() > 0 => return Err(Outcome::Wrong("memory was not freed".into())),
                Ok(()) => return Ok(ran),
                Err(error) if error.kind() == ErrorKind::Requirement => return Ok(ran),
                Err(error)
                    if matches!(error.kind(), ErrorKind::Device | ErrorKind::Memory)
                        && error.to_string().contains("but the limit of") =>
                {
                    return Err(Outcome::Refused(error.to_string()));
                }
                // A stage that is read at a stored index can be sized for gigabytes.
                Err(error)
                    if ["of its kernel;", "device has no room", "for an intermediate stage"]
                        .iter()
                        .any(|it| error.to_string().contains(it)) =>
                {
                    return Err(Outcome::Refused(error.to_string()));
                }
                Err(error) if error.kind() != ErrorKind::Bounds => {
                    return Err(Outcome::Wrong(format!("the call failed:\n{error}")));
                }
                Err(error) if growths.next().is_some() && self.grow(call, &error.to_string()).is_some() => {}
                Err(error) => {
                    if is_overflow(error) {
                        self.note(Event::OverflowRefused);
                    }
                    return Err(Outcome::Refused(error.to_string()));
                }
            }
        }
    }

    fn compare(&self, actual: &[Grid], expected: &[Grid]) -> Result<(), String> {
        for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
            let (element, mut settled) = (expected.element, actual.clone());
            if let Some(tolerance) = self.tolerances.get(index).filter(|&&tolerance| tolerance > 0.0) {
                for (got, &wanted) in settled.raw.iter_mut().zip(&expected.raw) {
                    if *got != wanted && self.is_close(index, element, *got, wanted) {
                        self.note(Event::ToleranceWasUsed);
                        *got = wanted;
                    }
                }
                let floats = expected.raw.iter().filter_map(|&bits| values::as_float(element, bits));
                if 2 * floats.filter(|value| value.abs() > 1000.0 * tolerance).count() > expected.raw.len() {
                    self.note(Event::ToleranceWasTight);
                }
            }
            compare::grids(&settled, expected, &[])
                .map_err(|fault| format!("an output differs:\nbuffer {index}, {:?}: {fault}", expected.region))?;
        }
        Ok(())
    }

    /// For an element of the output buffer with this index.
    fn is_close(&self, index: usize, element: ElementType, actual: u64, expected: u64) -> bool {
        let distance = values::as_float(element, actual).zip(values::as_float(element, expected));
        let tolerance = self.tolerances.get(index).copied().unwrap_or(0.0);
        compare::agree(element, actual, expected) || distance.is_some_and(|(a, b)| (a - b).abs() < tolerance)
    }

    /// One for each value of a tuple.
    fn output_buffers<'a>(&'a self, call: &'a Call) -> impl Iterator<Item = (AnyFunc<'g>, ElementType, &'a Shape)> {
        let element = |ty| if let Type::Element(element) = ty { element } else { ElementType::I32 };
        let stages = self.outputs.iter().zip(&call.outputs);
        stages.flat_map(move |(&stage, shape)| stage.types().into_iter().map(move |ty| (stage, element(ty), shape)))
    }

    fn output_memories(&self, call: &Call) -> Vec<Memory> {
        self.output_buffers(call).map(|(_, element, shape)| shape.memory(element)).collect()
    }

    /// Not even a call that fails may write outside its outputs.
    fn invoke(
        &self,
        call: &Call,
        run: impl for<'a> FnOnce(&'a [Value<'a>], &mut [AnyBuffer<'_>]) -> Result<(), Error>,
    ) -> Result<Ran, Outcome> {
        let mut outputs = self.output_memories(call);
        let result =
            with_inputs(call, |inputs| run(inputs, &mut Vec::from_iter(outputs.iter_mut().map(Memory::buffer))));
        Ok((result, contents(&outputs).map_err(Outcome::Wrong)?))
    }

    /// Follows an error such as "input `a` .. covers x from 0 to 3, but is read from 0 to 4; pass a larger buffer".
    fn grow(&self, call: &mut Call, error: &str) -> Option<()> {
        let (complaint, _) =
            error.split_once("; pass a larger buffer").or(error.split_once("; pass a buffer that large"))?;
        let name = format!("{:?}", complaint.split('`').nth(1)?);
        let dimension = complaint.split_once(" covers ")?.1.split(' ').next()?;
        let d = ["x", "y", "z", "w", "d4", "d5"].iter().position(|&each| each == dimension)?;
        let (lo, hi) = complaint.rsplit_once(" from ")?.1.split_once(" to ")?;
        let (lo, hi): (i32, i32) = (lo.parse().ok()?, hi.parse().ok()?);

        let shape = match self.outputs.iter().position(|stage| format!("{stage:?}").contains(&name)) {
            Some(index) => &mut call.outputs[index],
            None => {
                match &mut call.inputs[self.parameters.iter().position(|each| format!("{each:?}").contains(&name))?] {
                    Given::Buffer(_, shape) => shape,
                    Given::Scalar(_) => return None,
                }
            }
        };
        let Region { origin, extents } = &mut shape.region;
        let (lo, hi) =
            if extents[d] == 0 { (lo, hi) } else { (lo.min(origin[d]), hi.max(origin[d] + extents[d] as i32 - 1)) };
        (origin[d], extents[d]) = (lo, hi.abs_diff(lo) as usize + 1);
        (extents.iter().map(|&extent| extent.max(1) as f64).product::<f64>() <= MAX_ELEMENTS as f64).then_some(())
    }
}

/// What a call returned, and what its outputs then held.
type Ran = (Result<(), Error>, Vec<Grid>);

fn new_recorder() -> Rc<Recorder> {
    // Enough threads to race, and few enough for one such context on each core.
    Rc::new(Recorder::new(Context::poisoned_with(ContextOptions::default().with_threads(3))))
}

fn shared_recorder(gpu: Option<String>) -> Rc<Recorder> {
    CONTEXTS.with_borrow_mut(|contexts| Rc::clone(contexts.entry(gpu).or_insert_with(new_recorder)))
}

fn refusal(error: &CompileError) -> Outcome {
    match error.mistakes() {
        [first, ..] => Outcome::Refused(first.cause().into()),
        [] => Outcome::Wrong(format!("the back end failed:\n{error}")),
    }
}

fn is_overflow(error: &Error) -> bool {
    error.to_string().contains("overflow")
}

fn with_inputs<R>(call: &Call, run: impl for<'a> FnOnce(&'a [Value<'a>]) -> R) -> R {
    let memory =
        |given: &Given| if let Given::Buffer(element, shape) = given { Some(shape.memory(*element)) } else { None };
    let mut inputs: Vec<Option<Memory>> = call.inputs.iter().map(memory).collect();
    let buffers: Vec<Option<AnyBuffer>> = inputs.iter_mut().map(|input| input.as_mut().map(Memory::buffer)).collect();
    let values = call.inputs.iter().zip(&buffers).map(|pair| match pair {
        (Given::Scalar(scalar), _) => Value::Scalar(*scalar),
        (_, buffer) => Value::Buffer(buffer.as_ref().expect("it has memory")),
    });
    run(&values.collect::<Vec<_>>())
}

fn contents(outputs: &[Memory]) -> Result<Vec<Grid>, String> {
    let wrong = |index, fault| format!("memory beside an output was written:\nbuffer {index}, {fault}");
    outputs.iter().enumerate().map(|(index, output)| output.contents().map_err(|fault| wrong(index, fault))).collect()
}

/// An extern stage that hashes some elements of its inputs. Each tap is an input, and an offset from the point.
pub fn mixer(taps: Vec<(usize, Vec<i32>)>) -> Extern {
    fn address(buffer: &AnyBuffer, point: impl Iterator<Item = i32>) -> *mut u8 {
        let offsets = buffer.dims().iter().zip(point).map(|(dim, at)| {
            assert!((0..dim.extent as i32).contains(&(at - dim.min)), "an extern stage is not given what it listed");
            (at - dim.min) as isize * dim.stride
        });
        buffer
            .descriptor()
            .host
            .cast::<u8>()
            .wrapping_offset(offsets.sum::<isize>() * buffer.element().bytes() as isize)
    }
    Extern::rust(move |inputs, output| {
        let (origin, extents) = output.dims().iter().map(|dim| (dim.min, dim.extent)).unzip();
        let (region, element) = (Region { origin, extents }, output.element());
        for point in (0..region.count()).map(|index| region.point(index)) {
            let hash = taps.iter().fold(0u64, |hash, (input, offsets)| {
                let (input, mut bytes) = (&inputs[*input], [0; 8]);
                let place =
                    address(input, offsets.iter().enumerate().map(|(d, offset)| point.get(d).unwrap_or(&0) + offset));
                // SAFETY: the place is one of the buffer's elements.
                unsafe { place.copy_to(bytes.as_mut_ptr(), input.element().bytes()) };
                let bits = u64::from_le_bytes(bytes);
                let is_nan = values::as_float(input.element(), bits).is_some_and(f64::is_nan);
                hash.wrapping_mul(31).wrapping_add(if is_nan { 1 } else { bits })
            });
            let bytes = values::random(element, &mut fastrand::Rng::with_seed(hash)).to_le_bytes();
            // SAFETY: as above, and the output is ours to write.
            unsafe { address(&output, point.into_iter()).copy_from(bytes.as_ptr(), element.bytes()) };
        }
        Ok(())
    })
}
