//! The buffers and scalars of one call of an app.

use std::time::Duration;

use anyhow::Result;
use tintype::profiling::Profile;
use tintype::{AnyBuffer, AnyInputValue, Buffer, Compiled, Context, ElementType, Graph, Machine, Target};

use crate::app::{Input, Layout, Scheduled};
use crate::apps;
use crate::array::Array;
use crate::options::Options;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scheduling {
    Hand,
    Automatic,
    Tuned(Duration),
}

pub struct Call {
    inputs: Vec<AnyBuffer<'static>>,
    scalars: Vec<AnyInputValue<'static>>,
    outputs: [AnyBuffer<'static>; 1],
    output_layout: Layout,
}

/// The permutations of an interleaved image's dimensions from the order of memory to `[x, y, c]`, and back.
const CHANNELS_LAST: [usize; 3] = [1, 2, 0];
const CHANNELS_FIRST: [usize; 3] = [2, 0, 1];

impl Call {
    pub fn new(options: &Options, inputs: Vec<Array>) -> Result<Call> {
        Call::with_buffers(options, inputs, Array::into_buffer)
    }

    /// For a call that is timed. Each input is copied to a cache line's boundary.
    pub fn aligned(options: &Options, inputs: Vec<Array>) -> Result<Call> {
        Call::with_buffers(options, inputs, Array::into_aligned_buffer)
    }

    fn with_buffers(
        options: &Options,
        inputs: Vec<Array>,
        buffer: fn(Array) -> Result<AnyBuffer<'static>>,
    ) -> Result<Call> {
        let output = &options.app.output;
        let extents = options.output_extents(&Vec::from_iter(inputs.iter().map(|input| input.extents.clone())))?;
        let input = |(array, declared): (Array, &Input)| permuted(buffer(array)?, declared.layout, CHANNELS_LAST);
        let result = AnyBuffer::new(options.output_element(), &extents)?;
        Ok(Call {
            inputs: inputs.into_iter().zip(options.app.inputs).map(input).collect::<Result<_>>()?,
            scalars: scalars(options),
            outputs: [permuted(result, output.layout, CHANNELS_LAST)?],
            output_layout: output.layout,
        })
    }

    pub fn copy_inputs_to_device(&self, context: &Context) -> Result<()> {
        Ok(self.inputs.iter().try_for_each(|input| input.copy_to_device(context))?)
    }

    pub fn run(&mut self, compiled: &Compiled, context: &Context) -> Result<()> {
        Ok(compiled.run(context, &values(&self.inputs, &self.scalars), &mut self.outputs)?)
    }

    /// Puts a schedule for this call in the place of the app's own, if another is asked for.
    pub fn reschedule(
        &mut self,
        (pipeline, schedule): &mut Scheduled,
        how: Scheduling,
        target: &Target,
        context: &Context,
    ) -> Result<()> {
        let (inputs, outputs) = (&values(&self.inputs, &self.scalars), &mut self.outputs);
        match how {
            Scheduling::Hand => {}
            Scheduling::Automatic => *schedule = pipeline.auto_schedule_like(target, inputs, outputs)?,
            Scheduling::Tuned(budget) => {
                *schedule = pipeline.tuner(target, budget).run(context, inputs, outputs)?.schedule
            }
        }
        Ok(())
    }

    /// A web page, whose loops have this call's sizes.
    pub fn report(&mut self, (pipeline, schedule): &Scheduled, target: &Target, profile: &Profile) -> Result<String> {
        Ok(pipeline.report(schedule, target, profile, &values(&self.inputs, &self.scalars), &mut self.outputs)?)
    }

    pub fn copy_of_output(&self) -> Result<Array> {
        match self.output_layout {
            Layout::Planar => Array::copy_of(&self.outputs[0]),
            Layout::Interleaved => {
                Array::copy_of(Buffer::<u8, 3>::try_from(&self.outputs[0])?.permute(CHANNELS_FIRST)?.as_any())
            }
        }
    }

    pub fn into_output(self) -> Result<Array> {
        let Call { inputs, outputs: [output], output_layout, .. } = self;
        // They make room for the copy.
        drop(inputs);
        Array::from_buffer(permuted(output, output_layout, CHANNELS_FIRST)?)
    }
}

pub fn scalars(options: &Options) -> Vec<AnyInputValue<'static>> {
    let scalar = |(element, value): (ElementType, f64)| match element {
        ElementType::F32 => (value as f32).into(),
        _ => (value as i32).into(),
    };
    options.arguments().map(scalar).collect()
}

/// The app with its own schedule, or else with the automatic one for its benchmark, which is the same on every machine.
pub fn build_with_default_schedule<'g>(graph: &'g Graph, options: &Options) -> Result<Scheduled<'g>> {
    let (pipeline, given) = (options.app.build)(graph, options);
    if apps::has_hand_schedule(options.app) {
        return Ok((pipeline, given));
    }
    let region = |extents: &[usize]| Vec::from_iter(extents.iter().map(|&extent| 0..extent as i32));
    let (parameters, extents) = (pipeline.parameters(), options.benchmark_extents());
    let mut typical = pipeline.query(&given).output(pipeline.outputs()[0], region(&options.output_extents(&extents)?));
    for (input, extents) in parameters.iter().filter_map(|each| each.input()).zip(&extents) {
        typical = typical.shape(input, region(extents));
    }
    for (param, value) in parameters.iter().filter_map(|each| each.scalar()).zip(scalars(options)) {
        typical = typical.any_param(param, value);
    }
    let schedule = pipeline.auto_schedule_for(&typical, &options.target, &Machine::default())?;
    Ok((pipeline, schedule))
}

/// The apps' interleaved images are all of bytes.
fn permuted(buffer: AnyBuffer<'static>, layout: Layout, order: [usize; 3]) -> Result<AnyBuffer<'static>> {
    Ok(match layout {
        Layout::Planar => buffer,
        Layout::Interleaved => Buffer::<u8, 3>::try_from(buffer)?.permute(order)?.into(),
    })
}

fn values<'a>(inputs: &'a [AnyBuffer<'static>], scalars: &[AnyInputValue<'a>]) -> Vec<AnyInputValue<'a>> {
    inputs.iter().map(AnyInputValue::from).chain(scalars.iter().copied()).collect()
}
