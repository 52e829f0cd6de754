//! One pipeline on buffers of noise, each with a shape of its own and a guard page at one end.
//!
//! This is what the fuzzer runs, and what the tests that it prints use.

use std::cell::RefCell;
use std::collections::HashMap;

use tintype::{AnyBuffer, AnyFunc, AnyInputValue, AnyParameter, Context, Element, ElementType};
use tintype::{Backend, ContextOptions, Error, ErrorKind, Extern, Pipeline, Schedule, Target, Type};

use super::code::{Code, Scalar, Value, input_values};
use super::memory::{Layout, Memory};
use super::pages::Fence;
use super::{Grid, Region, compare, machines, values};

/// How often, and to how many elements, buffers grow when the pipeline asks for larger ones.
const MAX_GROWTHS: usize = 24;
const MAX_ELEMENTS: usize = 100_000;

thread_local! {
    /// By the target, if it has a GPU.
    static CONTEXTS: RefCell<HashMap<Option<String>, Context>> = RefCell::default();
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

    fn memory(&self, element: ElementType) -> Memory {
        let fence = if self.seed.is_multiple_of(3) { Fence::Before } else { Fence::After };
        Memory::fenced(&Grid::noise(element, &self.region, self.seed), self.layout, Some(fence))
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
}

impl<'g> Trial<'g> {
    pub fn new(parameters: Vec<AnyParameter<'g>>, outputs: Vec<AnyFunc<'g>>) -> Self {
        Trial {
            pipeline: Pipeline::new("tested", parameters.clone(), outputs.clone()),
            parameters,
            outputs,
            calls: Vec::new(),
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
        let compiled = match Code::new(&self.pipeline, schedule, target) {
            Ok(compiled) => compiled,
            Err(error) if !error.mistakes().is_empty() => return Outcome::Refused(error.mistakes()[0].cause().into()),
            Err(error) => return Outcome::Wrong(format!("the back end failed:\n{error}")),
        };
        CONTEXTS.with_borrow_mut(|contexts| {
            // Enough threads to race, and few enough for one such context on each core.
            let new = || Context::poisoned_with(ContextOptions::default().with_threads(3));
            self.try_calls(
                &compiled,
                contexts
                    .entry(target.has_gpu().then(|| target.with_backend(Backend::Cranelift).to_string()))
                    .or_insert_with(new),
            )
        })
    }

    fn try_calls(&self, compiled: &Code, context: &Context) -> Outcome {
        let mut outcome = Outcome::Agreed;
        for call in &self.calls {
            match self.try_call(compiled, context, call.clone()) {
                _ if context.live_host_allocations() > 0 => return Outcome::Wrong("memory was not freed".into()),
                Outcome::Agreed => {}
                wrong @ Outcome::Wrong(_) => return wrong,
                refused => outcome = refused,
            }
        }
        outcome
    }

    fn try_call(&self, compiled: &Code, context: &Context, mut call: Call) -> Outcome {
        let mut growths = 0..MAX_GROWTHS;
        let actual = loop {
            match self.invoke(&call, |inputs, outputs| compiled.run(context, inputs, outputs)) {
                Ok(actual) => break actual,
                Err(error) if error.kind() == ErrorKind::Device && error.to_string().contains("but the limit of") => {
                    return Outcome::Refused(error.to_string());
                }
                Err(error) if error.kind() != ErrorKind::Bounds => {
                    return Outcome::Wrong(format!("the call failed:\n{error}"));
                }
                Err(error) if growths.next().is_some() && self.grow(&mut call, &error.to_string()).is_some() => {}
                Err(error) => return Outcome::Refused(error.to_string()),
            }
        };
        let expected =
            match self.invoke(&call, |inputs, outputs| self.pipeline.interpret(&input_values(inputs)[..], outputs)) {
                Ok(expected) => expected,
                // It also reads what the compiler sees that the answer does not depend on.
                Err(error) if error.kind() == ErrorKind::Bounds => {
                    return Outcome::Refused(format!("the interpreter: {error}"));
                }
                Err(error) => return Outcome::Wrong(format!("the interpreter failed:\n{error}")),
            };
        for (index, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
            let expected = expected.contents().expect("the interpreter writes nothing else");
            if let Err(fault) = actual.contents().and_then(|actual| compare::grids(&actual, &expected, None, &[])) {
                return Outcome::Wrong(format!("an output differs:\nbuffer {index}, {:?}: {fault}", expected.region));
            }
        }
        Outcome::Agreed
    }

    /// Returns the outputs.
    fn invoke(
        &self,
        call: &Call,
        run: impl for<'a> FnOnce(&'a [Value<'a>], &mut [AnyBuffer<'_>]) -> Result<(), Error>,
    ) -> Result<Vec<Memory>, Error> {
        let memory =
            |given: &Given| if let Given::Buffer(element, shape) = given { Some(shape.memory(*element)) } else { None };
        let mut inputs: Vec<Option<Memory>> = call.inputs.iter().map(memory).collect();
        let buffers: Vec<Option<AnyBuffer>> =
            inputs.iter_mut().map(|input| input.as_mut().map(Memory::buffer)).collect();
        let values = call.inputs.iter().zip(&buffers).map(|pair| match pair {
            (Given::Scalar(scalar), _) => Value::Scalar(*scalar),
            (_, buffer) => Value::Buffer(buffer.as_ref().expect("it has memory")),
        });
        let mut outputs = Vec::new();
        for (stage, shape) in self.outputs.iter().zip(&call.outputs) {
            let element = |ty| if let Type::Element(element) = ty { element } else { ElementType::I32 };
            outputs.extend(stage.types().into_iter().map(|ty| shape.memory(element(ty))));
        }
        run(&values.collect::<Vec<_>>(), &mut outputs.iter_mut().map(Memory::buffer).collect::<Vec<_>>())?;
        Ok(outputs)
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
