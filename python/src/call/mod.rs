//! Calls of a pipeline: from Python's arguments to a trace, buffers, a run and results.

mod arguments;
mod array;
mod arrow;
mod contexts;
mod dispatcher;
mod outputs;
mod tiles;
mod traced;
mod views;

use std::ffi::CString;
use std::sync::Arc;

use arguments::Argument;
use array::Array;
pub use array::Library;
pub use arrow::arrow_bytes;
pub use contexts::{release_memory, set_threads};
pub use dispatcher::Dispatcher;
use pyo3::exceptions::PyRuntimeWarning;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;
pub use tiles::Plan;
use tintype::{AnyBuffer, AnyInputValue, Compiled, Context};
use traced::Traced;

use crate::errors::{OrRaise, raise};

/// A call that has its trace, its context and its outputs, and is ready to run.
struct Call<'py> {
    py: Python<'py>,
    traced: Arc<Traced>,
    context: Arc<Context>,
    arguments: Vec<Argument<'py>>,
    outputs: Vec<Array<'py>>,
    /// That of the first array, or of `out`, unless it is NumPy.
    library: Option<Library<'py>>,
    /// What was given as `out`.
    out: Option<Bound<'py, PyAny>>,
}

impl<'py> Call<'py> {
    /// `work` gets the inputs and the outputs.
    fn with_buffers<R>(
        &self,
        work: impl FnOnce(&[AnyInputValue<'_>], &mut [AnyBuffer<'_>]) -> PyResult<R>,
    ) -> PyResult<R> {
        let inputs = buffers(arguments::arrays(&self.arguments), &self.context, false)?;
        let mut outputs = buffers(self.outputs.iter(), &self.context, true)?;
        let result = work(&input_values(&self.arguments, &inputs), &mut outputs);
        // Dropping them would do the same, but could not report a failure.
        let deliver = |(buffer, array): (&AnyBuffer<'_>, &Array<'_>)| match array.cuda {
            Some(_) => buffer.copy_to_device(&self.context),
            None => buffer.copy_to_host(),
        };
        let delivered = outputs.iter().zip(&self.outputs).try_for_each(deliver);
        result.and_then(|result| delivered.or_raise().map(|()| result))
    }

    fn compiled(&self) -> PyResult<&Compiled> {
        let Traced { pipeline, target, compiled, .. } = &*self.traced;
        if let Some(compiled) = compiled.get() {
            return Ok(compiled);
        }
        // This stays attached, so that a fork cannot inherit the graph's lock. `jit_auto` compiles later, without that.
        let code = match self.hand_schedule()? {
            Some(schedule) => pipeline.get().jit(&schedule, target).or_raise()?,
            None => pipeline.get().jit_auto(target).or_raise()?,
        };
        for warning in code.warnings() {
            let message = CString::new(warning.to_string().replace('\0', " ")).expect("it has no null");
            PyErr::warn(self.py, &self.py.get_type::<PyRuntimeWarning>(), &message, 2)?;
        }
        Ok(compiled.get_or_init(|| code))
    }

    fn run(self) -> PyResult<Bound<'py, PyAny>> {
        let (compiled, context) = (self.compiled()?, &*self.context);
        let ran =
            self.with_buffers(|inputs, outputs| self.py.detach(|| compiled.run(context, inputs, outputs)).or_raise());
        self.wait_if_needed().and(ran)?;
        if let Some(out) = self.out {
            return Ok(out);
        }
        let finish = |output: Array<'py>| match &self.library {
            Some(library) if output.cuda.is_none() => library.wrap(&output.object),
            _ => Ok(output.object),
        };
        let mut results = self.outputs.into_iter().map(finish);
        match self.traced.returns_tuple {
            true => Ok(PyTuple::new(self.py, results.collect::<PyResult<Vec<_>>>()?)?.into_any()),
            false => results.next().expect("there is an output"),
        }
    }

    /// A library with no current stream would reuse the arrays' memory while the work was still queued.
    fn wait_if_needed(&self) -> PyResult<()> {
        let context = &*self.context;
        match self.outputs.iter().any(|output| output.cuda.as_ref().is_some_and(|cuda| !cuda.is_ordered)) {
            true => self.py.detach(|| context.synchronize()).or_raise(),
            false => Ok(()),
        }
    }

    /// The runtime checks this of memory on the host.
    fn check_overlap_on_device(&self) -> PyResult<()> {
        for (position, output) in self.outputs.iter().enumerate().filter(|(_, output)| output.cuda.is_some()) {
            let (own, others) =
                (output.addresses(), arguments::arrays(&self.arguments).chain(&self.outputs[..position]));
            if others.map(Array::addresses).any(|other| own.start.max(other.start) < own.end.min(other.end)) {
                raise!(
                    PyValueError,
                    "`out` overlaps another array; a pipeline cannot work in place, so give it memory of its own"
                );
            }
        }
        Ok(())
    }
}

fn buffers<'a, 'py: 'a>(
    arrays: impl Iterator<Item = &'a Array<'py>>,
    context: &Context,
    is_output: bool,
) -> PyResult<Vec<AnyBuffer<'a>>> {
    // They are large, and `collect` would move each several times.
    let mut all = Vec::new();
    for array in arrays {
        all.push(array.buffer(context, is_output)?);
    }
    Ok(all)
}

fn input_values<'a>(arguments: &[Argument<'_>], buffers: &'a [AnyBuffer<'a>]) -> SmallVec<[AnyInputValue<'a>; 8]> {
    let mut buffers = buffers.iter();
    let value = |argument: &Argument<'_>| match argument {
        Argument::Array(_) => buffers.next().map(AnyInputValue::from),
        Argument::Number(_, scalar) => Some(scalar.value()),
        Argument::Static(_) => None,
    };
    arguments.iter().filter_map(value).collect()
}
