//! Connects the reference interpreter to buffers.

use std::ffi::CString;

use tintype_runtime::abi::{self, tin_buffer, tin_value};
use tintype_runtime::{Context, Error, ErrorKind};

use super::arguments::Passed;
use super::jit::check_kinds;
use super::{AnyInputValue, CompileError};
use crate::ir::interpret::{self, Interpreter, Patch, Point, Values, World, address};
use crate::ir::{
    self, Argument, Callee, InputId, Map, Op, Parameter, ParameterKind, Program, Remark, Scalar, Signature, Source,
    StageId,
};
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
    let mut buffers = Map::default();
    for (argument, value) in signature.arguments.iter().zip(values) {
        match (*argument, value.0) {
            (Argument::Param(param), Passed::Scalar(element, raw)) => {
                fixed.insert(program.param(param).var, ir::from_memory(element.into(), raw));
            }
            (Argument::Input(id), Passed::Buffer(buffer)) => {
                let (input, buffer) = (program.input(id), buffer.descriptor());
                fixed.extend(input.mins.iter().zip(buffer.dim).map(|(&var, dim)| (var, dim.min as u64)));
                fixed.extend(input.extents.iter().zip(buffer.dim).map(|(&var, dim)| (var, dim.extent as u64)));
                buffers.insert(Source::Input(id), buffer);
            }
            _ => unreachable!("kinds were checked"),
        }
    }
    let values_of = |&stage| (0..program.stage(stage).values.len()).map(move |value| (stage, value));
    let results: Vec<_> = signature.outputs.iter().flat_map(values_of).zip(outputs).collect();
    buffers.extend(results.iter().map(|&((stage, value), buffer)| (Source::Stage(stage, value as u8), *buffer)));
    let caller = Caller { program, context, buffers };
    let mut interpreter = Interpreter::new(program, fixed, &caller);
    for (condition, remark) in &signature.requirements {
        if interpreter.constant(*condition)? == 0 {
            caller.remark(remark, true, &[])?;
        }
    }

    // Nothing is written until every value is known, so that an error leaves the outputs as they were.
    let mut writes = Vec::new();
    for ((stage, value), buffer) in results {
        let element = program.element_types(stage)[value];
        for point in points(buffer) {
            let place = address(buffer, element, &point).expect("the point is the buffer's own");
            writes.push((place, element.bytes() as usize, interpreter.output(stage, point)?[value].to_le_bytes()));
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

/// What one call supplies. Its buffers have been checked, and their host memory is current.
struct Caller<'a> {
    program: &'a Program,
    context: &'a Context,
    buffers: Map<Source, tin_buffer>,
}

impl Caller<'_> {
    fn read(&self, source: Source, element: Scalar, point: &[i64]) -> Option<u64> {
        let mut raw = [0; 8];
        let place = address(self.buffers.get(&source)?, element, point)?;
        // SAFETY: `address` gives an element of a checked buffer whose host memory is current.
        unsafe { place.copy_to(raw.as_mut_ptr(), element.bytes() as usize) };
        Some(ir::from_memory(element, u64::from_le_bytes(raw)))
    }
}

impl World for Caller<'_> {
    type Error = Error;

    fn read_input(&self, input: InputId, point: &[i64]) -> Result<u64, Error> {
        let source = Source::Input(input);
        self.read(source, self.program.input(input).element, point).ok_or_else(|| {
            let what = self.program.describe_source(source);
            let remedy = match self.program.input(input).table {
                Some(_) => "`clamp` the coordinate, or use a boundary condition",
                None => "pass a larger one, or use a boundary condition",
            };
            Error::new(ErrorKind::Bounds, format!("{what} is read at {point:?}, outside its buffer; {remedy}"))
        })
    }

    fn read_output(&self, stage: StageId, point: &[i64]) -> Option<Result<Values, Error>> {
        self.buffers.contains_key(&Source::Stage(stage, 0)).then(|| {
            let elements = self.program.element_types(stage).into_iter().zip(0..);
            let values = elements.map(|(element, value)| self.read(Source::Stage(stage, value), element, point));
            values.collect::<Option<Values>>().ok_or_else(|| {
                let name = &self.program.stage(stage).name;
                let message = format!("output `{name}` is read at {point:?}, outside its buffer; pass a larger one");
                Error::new(ErrorKind::Bounds, message)
            })
        })
    }

    fn call(&self, stage: StageId, callee: &Callee, patches: &[Patch]) -> Result<u64, Error> {
        let function = callee.function.as_ref().ok_or_else(|| {
            let name = &self.program.stage(stage).name;
            let remedy = "use `Extern::rust` or `Extern::c_function`";
            Error::new(ErrorKind::Argument, format!("extern stage `{name}` has no function in this process; {remedy}"))
        })?;
        let mut memories: Vec<Vec<u64>> = patches.iter().map(packed).collect();
        let mut buffers: Vec<_> =
            patches.iter().zip(&mut memories).map(|(patch, words)| describe(patch, words)).collect();
        let output = patches.len() - 1;
        buffers[..output].iter_mut().for_each(|input| input.flags = abi::TIN_BUFFER_READ_ONLY);
        self.context.check(function(self.context.as_raw(), &buffers))?;
        Ok(ir::from_memory(patches[output].element, memories[output][0]))
    }

    fn is_out_of_bounds(&self, error: &Error) -> bool {
        error.kind() == ErrorKind::Bounds
    }

    fn too_large(&self, message: String) -> Error {
        Error::new(ErrorKind::Bounds, message)
    }

    // By way of the runtime, so that the text is the same as compiled code gives.
    fn remark(&self, remark: &Remark, is_failure: bool, shown: &[(Scalar, u64)]) -> Result<(), Error> {
        let format = remark.format(is_failure, shown.iter().map(|each| each.0));
        let carried = |&(from, bits): &(Scalar, u64)| {
            let to = ir::shown_as(from).0;
            tin_value { u64: ir::to_memory(to, ir::evaluate(Op::Cast, to, from, &[bits])) }
        };
        let values = Vec::from_iter(shown.iter().map(carried));
        if is_failure {
            // SAFETY: there is a value for each placeholder.
            return unsafe { fail(self.context, abi::TIN_ERROR_REQUIREMENT, &format, &values) };
        }
        let format = CString::new(format).expect("NUL is escaped");
        // SAFETY: the context is live, and there is a value for each placeholder.
        unsafe { abi::tin_print(self.context.as_raw(), format.as_ptr(), values.as_ptr()) };
        Ok(())
    }
}

/// The error that compiled code gives for a check that fails.
///
/// # Safety
/// There is a value for each placeholder.
pub(super) unsafe fn fail(context: &Context, code: i32, format: &str, values: &[tin_value]) -> Result<(), Error> {
    let format = CString::new(format.replace('\0', "\\0")).expect("NUL is escaped");
    // SAFETY: by the caller, and the context is live.
    context.check(unsafe { abi::tin_error(context.as_raw(), code, format.as_ptr(), values.as_ptr()) })
}

/// A patch's values as they lie in memory. Words are aligned for every element type.
fn packed(patch: &Patch) -> Vec<u64> {
    let bytes = patch.element.bytes();
    let append = |word: u64, &bits: &u64| word.unbounded_shl(8 * bytes) | ir::to_memory(patch.element, bits);
    patch.values.chunks(8 / bytes as usize).map(|chunk| chunk.iter().rev().fold(0, append)).collect()
}

fn describe(patch: &Patch, memory: &mut [u64]) -> tin_buffer {
    let element = patch.element.element().expect("an extern stage takes no Idx").code();
    let (host, rank) = (memory.as_mut_ptr().cast(), patch.extents.len() as u32);
    // SAFETY: there is an extent for each dimension.
    let mut buffer = unsafe { abi::tin_buffer_dense(host, element, rank, patch.extents.as_ptr()) };
    buffer.dim.iter_mut().zip(&patch.mins).for_each(|(dim, &min)| dim.min = min);
    buffer
}

fn points(buffer: &tin_buffer) -> impl Iterator<Item = Point> {
    let dims = &buffer.dim[..buffer.rank as usize];
    interpret::points(dims.iter().map(|dim| dim.min).collect(), dims.iter().map(|dim| dim.extent).collect())
}
