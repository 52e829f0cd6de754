//! A pipeline that is ready to run, in this process or in the emulator.

use tintype::{AnyBuffer, AnyInputValue, CompileError, Compiled, Context, Element, ElementType, Error};
use tintype::{Pipeline, Schedule, Target};

use super::emulator::{self, Program};

/// With its type and bits, which an `AnyInputValue` keeps to itself.
#[derive(Clone, Copy)]
pub struct Scalar {
    pub value: AnyInputValue<'static>,
    pub element: ElementType,
    pub bits: u64,
}

impl Scalar {
    pub fn new<T: Element + Into<AnyInputValue<'static>>>(value: T) -> Scalar {
        Scalar { value: value.into(), element: T::TYPE, bits: value.to_raw() }
    }
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Buffer(&'a AnyBuffer<'a>),
    Scalar(Scalar),
}

pub fn input_values<'a>(values: &[Value<'a>]) -> Vec<AnyInputValue<'a>> {
    let convert = |value: &Value<'a>| match *value {
        Value::Buffer(buffer) => buffer.into(),
        Value::Scalar(scalar) => scalar.value,
    };
    values.iter().map(convert).collect()
}

pub enum Code {
    Native(Compiled),
    Emulated(Program),
}

impl Code {
    pub fn new<'g>(pipeline: &Pipeline<'g>, schedule: &Schedule<'g>, target: &Target) -> Result<Code, CompileError> {
        match emulator::is_needed_for(target) {
            true => Program::new(pipeline, schedule, target).map(Code::Emulated),
            false => pipeline.jit(schedule, target).map(Code::Native),
        }
    }

    /// The emulator has a context of its own.
    pub fn run(&self, context: &Context, inputs: &[Value<'_>], outputs: &mut [AnyBuffer<'_>]) -> Result<(), Error> {
        match self {
            Code::Native(compiled) => compiled.run(context, &input_values(inputs)[..], outputs),
            Code::Emulated(program) => program.run(inputs, outputs),
        }
    }
}
