//! What a buffer shows of the directives that suit it: how it lies in memory, and how many channels it has.

use tintype_runtime::abi::{tin_buffer, tin_dim};

use super::AnyInputValue;
use super::automatic::Algorithm;
use crate::auto::{MAX_CHANNELS, MAX_PIXEL_CHANNELS};
use crate::ir::{self, Arg, Argument, Call, CallId, DefinitionRef, Formula, Layout, LoopRef, Method, Source, StageRef};

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Form {
    /// How many elements a pixel takes up, if the buffer is interleaved.
    channels: Option<u8>,
    /// The same, if its channels are its first dimension.
    leading_channels: Option<u8>,
    /// Failing those, its dense dimension if that is not the first.
    dense: Option<u8>,
    /// For an output, each extent that is small and starts at zero.
    extents: [Option<u8>; ir::MAX_BUFFER_RANK],
}

impl Form {
    pub fn of((buffer, is_output): (tin_buffer, bool)) -> Form {
        let dims = dims_of(&buffer);
        let at_most =
            |dim: &tin_dim, most: i64| (dim.min == 0 && (1..=most).contains(&dim.extent)).then_some(dim.extent as u8);
        let pixel = |within: &tin_dim, along: &tin_dim| {
            // A few wide pixels are more likely a small matrix.
            let most = if along.extent > MAX_PIXEL_CHANNELS { MAX_PIXEL_CHANNELS } else { MAX_CHANNELS };
            // Reversed channels, as in a BGR view, are copied, but as whole pixels and not as rows of three.
            let is_pixel = at_most(within, most).is_some() && (within.stride.abs() == 1 || within.extent == 1);
            (is_pixel && (within.extent.max(2)..=most).contains(&along.stride)).then_some(along.stride as u8)
        };
        let (channels, leading_channels) = match dims {
            [first, .., last] if let Some(channels) = pixel(last, first) => (Some(channels), None),
            [first, second, ..] => (None, pixel(first, second).filter(|_| first.stride.abs() == 1)),
            _ => (None, None),
        };
        let extent = |d: usize| {
            let is_within = channels.is_some() && d + 1 == dims.len() || leading_channels.is_some() && d == 0;
            at_most(dims.get(d).filter(|_| is_output)?, if is_within { MAX_PIXEL_CHANNELS } else { MAX_CHANNELS })
        };
        let dense = dims.iter().position(|dim| dim.stride == 1 && dim.extent > MAX_PIXEL_CHANNELS);
        let dense = dense.filter(|&d| d > 0 && channels.or(leading_channels).is_none()).map(|d| d as u8);
        Form { channels, leading_channels, dense, extents: std::array::from_fn(extent) }
    }
}

pub fn dims_of(buffer: &tin_buffer) -> &[tin_dim] {
    &buffer.dim[..(buffer.rank as usize).min(buffer.dim.len())]
}

/// Each input and then each output, with whether it is an output.
pub fn buffers(values: &[AnyInputValue<'_>], outputs: &[tin_buffer]) -> impl Iterator<Item = (tin_buffer, bool)> {
    let inputs = values.iter().filter_map(AnyInputValue::descriptor).map(|buffer| (buffer, false));
    inputs.chain(outputs.iter().map(|&buffer| (buffer, true)))
}

pub fn of_call(values: &[AnyInputValue<'_>], outputs: &[tin_buffer]) -> Vec<Form> {
    buffers(values, outputs).map(Form::of).collect()
}

/// The directives that a user would give for buffers of these forms.
pub fn declare(algorithm: &Algorithm, forms: &[Form]) -> ir::Schedule {
    let (Algorithm { program, signature }, mut calls) = (algorithm, Vec::new());
    let mut add = |method, args| calls.push(Call { id: CallId::fresh(), method, args, location: signature.location });
    let inputs = signature.arguments.iter().filter_map(|argument| match *argument {
        Argument::Input(id) => Some(Source::Input(id)),
        Argument::Param(_) => None,
    });
    let values = |&id| (0..program.stage(id).values.len()).map(move |value| Source::Stage(id, value as u8));
    let buffers = inputs.chain(signature.outputs.iter().flat_map(values));
    for (source, form) in buffers.zip(forms).filter(|(source, _)| source.value() == 0) {
        let (stage, mut extents) = (source.stage().map(StageRef::Algorithm), form.extents);
        let buffer = match source {
            Source::Input(id) => Arg::Input(id),
            Source::Stage(id, _) => Arg::Stage(StageRef::Algorithm(id)),
        };
        match form.channels.map(|channels| (channels, &mut extents[program.rank_of(source) - 1])) {
            Some((channels, last)) if stage.is_none() || *last == Some(channels) => {
                *last = None;
                add(Method::Interleaved, vec![buffer.clone(), Arg::Number(channels.into())]);
            }
            Some((channels, _)) => {
                add(Method::Layout, vec![buffer.clone(), Arg::Layout(Layout::Interleaved(channels.into()))]);
            }
            None => {}
        }
        let leading = form.leading_channels.map(|channels| Layout::ChannelsFirst(channels.into()));
        if let Some(layout) = leading.or(form.dense.map(|d| Layout::DenseAlong(d.into()))) {
            add(Method::Layout, vec![buffer, Arg::Layout(layout)]);
        }
        for (d, extent) in extents.into_iter().enumerate() {
            if let Some((stage, extent)) = stage.zip(extent) {
                let [min, extent] = [0, extent].map(|value| Arg::Formula(Formula::index(value.into())));
                add(Method::Bound, vec![Arg::Loop(LoopRef::Of(DefinitionRef::Of(stage, 0), d)), min, extent]);
            }
        }
    }
    ir::Schedule { calls, ..ir::Schedule::default() }
}
