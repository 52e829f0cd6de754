//! Connects the reference interpreter to buffers.

use std::ffi::CString;

use tintype_runtime::abi::{self, tin_buffer};
use tintype_runtime::{Context, Error, ErrorKind};

use super::arguments::Passed;
use super::jit::check_kinds;
use super::{AnyInputValue, CompileError};
use crate::ir::interpret::{Interpreter, OutsideInput, Point};
use crate::ir::{self, Argument, InputId, Map, Parameter, ParameterKind, Program, Scalar, Signature};
use crate::lower;

/// The outer error is about the algorithm, the inner one about this call.
pub fn run(
    program: &Program,
    signature: &Signature,
    context: &Context,
    values: &[AnyInputValue<'_>],
    outputs: &[tin_buffer],
) -> Result<Result<(), Error>, CompileError> {
    lower::check_algorithm(program, signature)?;
    let parameters = signature.parameters(program);
    Ok(check_kinds(&signature.name, &parameters, values, outputs.len()).and_then(|()| {
        let buffers = values.iter().map(AnyInputValue::descriptor).chain(outputs.iter().copied().map(Some));
        for (parameter, buffer) in parameters.iter().zip(buffers) {
            buffer.map_or(Ok(()), |buffer| bring_to_host(context, parameter, &buffer))?;
        }
        evaluate(program, signature, context, values, outputs)
    }))
}

fn bring_to_host(context: &Context, parameter: &Parameter, buffer: &tin_buffer) -> Result<(), Error> {
    let (rank, is_output) = match parameter.kind {
        ParameterKind::Input { rank } => (rank, false),
        ParameterKind::Output { rank } => (rank, true),
        ParameterKind::Scalar => unreachable!("kinds were checked"),
    };
    let what = CString::new(format!("buffer `{}`", parameter.name.escape_debug())).expect("NUL is escaped");
    // SAFETY: the descriptor is that of a buffer which is borrowed for this call.
    unsafe {
        let (raw, element) = (context.as_raw(), parameter.element_code());
        context.check(abi::tin_check_buffer(raw, buffer, what.as_ptr(), element, rank as u32, is_output.into()))?;
        context.check(abi::tin_copy_to_host(raw, buffer))
    }
}

fn evaluate(
    program: &Program,
    signature: &Signature,
    context: &Context,
    values: &[AnyInputValue<'_>],
    outputs: &[tin_buffer],
) -> Result<(), Error> {
    let mut fixed = Map::default();
    let mut inputs: Map<InputId, tin_buffer> = Map::default();
    for (argument, value) in signature.arguments.iter().zip(values) {
        match (*argument, value.0) {
            (Argument::Param(param), Passed::Scalar(element, raw)) => {
                fixed.insert(program.param(param).var, ir::from_memory(element.into(), raw));
            }
            (Argument::Input(id), Passed::Buffer(buffer)) => {
                let (input, buffer) = (program.input(id), buffer.descriptor());
                fixed.extend(input.mins.iter().zip(buffer.dim).map(|(&var, dim)| (var, dim.min as u64)));
                fixed.extend(input.extents.iter().zip(buffer.dim).map(|(&var, dim)| (var, dim.extent as u64)));
                inputs.insert(id, buffer);
            }
            _ => unreachable!("kinds were checked"),
        }
    }
    let read = |input: InputId, point: &[i64]| {
        let element = program.input(input).element;
        let mut raw = [0; 8];
        // SAFETY: `address` gives an element of a checked buffer whose host memory is current.
        unsafe { address(&inputs[&input], element, point)?.copy_to(raw.as_mut_ptr(), element.bytes() as usize) };
        Some(ir::from_memory(element, u64::from_le_bytes(raw)))
    };
    let mut interpreter = Interpreter::new(program, fixed, &read);

    // Nothing is written until every value is known, so that an error leaves the outputs as they were.
    let stages = signature
        .outputs
        .iter()
        .flat_map(|&stage| program.element_types(stage).into_iter().enumerate().map(move |value| (stage, value)));
    let mut writes = Vec::new();
    for ((stage, (value, element)), buffer) in stages.zip(outputs) {
        for point in points(buffer) {
            let place = address(buffer, element, &point).expect("the point is the buffer's own");
            let bits = interpreter.value(stage, point).map_err(|outside| too_small(program, &outside))?[value];
            writes.push((place, element.bytes() as usize, bits.to_le_bytes()));
        }
    }
    for buffer in outputs {
        // SAFETY: the buffer was checked, and is borrowed exclusively for this call.
        context.check(unsafe { abi::tin_claim_on_host(context.as_raw(), buffer) })?;
    }
    for (place, count, bytes) in writes {
        // SAFETY: as above, and the place is one of its elements.
        unsafe { place.copy_from(bytes.as_ptr(), count) };
    }
    Ok(())
}

fn too_small(program: &Program, outside: &OutsideInput) -> Error {
    let (name, point) = (&program.input(outside.input).name, &outside.point);
    let message = format!(
        "input `{name}` is read at {point:?}, outside its buffer; pass a larger one or use a boundary condition"
    );
    Error::new(ErrorKind::Bounds, message)
}

fn address(buffer: &tin_buffer, element: Scalar, point: &[i64]) -> Option<*mut u8> {
    let offset = point.iter().zip(&buffer.dim).try_fold(0, |offset, (&coordinate, dim)| {
        (dim.min..dim.min + dim.extent).contains(&coordinate).then(|| offset + (coordinate - dim.min) * dim.stride)
    })?;
    Some(buffer.host.cast::<u8>().wrapping_offset(offset as isize * element.bytes() as isize))
}

fn points(buffer: &tin_buffer) -> impl Iterator<Item = Point> {
    let dims = &buffer.dim[..buffer.rank as usize];
    let count = if dims.iter().any(|dim| dim.extent == 0) { 0 } else { dims.iter().map(|dim| dim.extent).product() };
    (0..count).map(move |mut rest: i64| {
        let coordinate = |dim: &abi::tin_dim| {
            let within = rest % dim.extent;
            rest /= dim.extent;
            dim.min + within
        };
        dims.iter().map(coordinate).collect()
    })
}
