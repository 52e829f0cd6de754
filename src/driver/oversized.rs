//! Calls whose buffers are too large for a pipeline's kernels.
//!
//! Kernels index in 32 bits, which is quicker. A call that needs more has them compiled again with 64, where the API has
//! that. One that is too large for the device itself is run in tiles.

use std::sync::{Arc, OnceLock};

use tintype_runtime::abi::tin_buffer;
use tintype_runtime::bundle::NARROW_BUFFER_BYTES;
use tintype_runtime::{AnyBuffer, Context, ElementType, Error, Excess};

use super::arguments::Passed;
use super::automatic::{Algorithm, compiling};
use super::jit::Code;
use super::tiles::{Argument, Sink, Source, Tiler};
use super::{AnyInputValue, CompileError, forms, kernels};
use crate::ir::{KernelCapabilities, Op, Schedule, StageKind, Target};

/// The tiles of a call may take as much of the host's memory as this many of the device's largest buffers.
const BUFFERS_OF_BUDGET: u64 = 8;

/// What one schedule compiles to, for buffers of any size.
pub(super) struct AnySize {
    usual: Code,
    /// `None` on a CPU or a simulated GPU.
    larger: Option<Box<Larger>>,
}

struct Larger {
    algorithm: Arc<Algorithm>,
    schedule: Schedule,
    target: Target,
    wide: OnceLock<Code>,
}

impl AnySize {
    pub fn new(
        usual: Code,
        target: &Target,
        source: impl FnOnce() -> Result<(Arc<Algorithm>, Schedule), CompileError>,
    ) -> Result<AnySize, CompileError> {
        let larger = |(algorithm, schedule)| {
            Box::new(Larger { algorithm, schedule, target: target.clone(), wide: OnceLock::new() })
        };
        Ok(AnySize { usual, larger: target.has_gpu().then(source).transpose()?.map(larger) })
    }

    /// A call that is too large for `usual` fails.
    pub fn only(usual: Code) -> AnySize {
        AnySize { usual, larger: None }
    }

    pub fn usual(&self) -> &Code {
        &self.usual
    }

    /// There is a value of the right kind for each parameter.
    pub fn run(&self, context: &Context, values: &[AnyInputValue<'_>], outputs: &[tin_buffer]) -> Result<(), Error> {
        let Some(larger) = &self.larger else { return self.usual.run(context, values, outputs) };
        let is_large = forms::buffers(values, outputs).any(|(buffer, _)| span(&buffer) > NARROW_BUFFER_BYTES);
        let code = if is_large && larger.can_widen() { larger.wide(context)? } else { &self.usual };
        // Only a launch shows how large a stage's own buffer is.
        let excess = |result: &Result<(), Error>| result.as_ref().err()?.excess().filter(|_| larger.can_start_again());
        let mut result = code.run(context, values, outputs);
        if excess(&result) == Some(Excess::Indices) {
            result = larger.wide(context)?.run(context, values, outputs);
        }
        match excess(&result) {
            Some(Excess::Device) => larger.run_in_tiles(context, values, outputs).map_err(|in_tiles| {
                let whole = result.expect_err("it has an excess");
                Error::new(whole.kind(), format!("{whole}\nTiles were tried, but {in_tiles}"))
            }),
            _ => result,
        }
    }
}

impl Larger {
    fn can_widen(&self) -> bool {
        self.target.gpus.iter().any(|gpu| KernelCapabilities::of(gpu.api).wide_indices)
    }

    /// A call that failed may have printed, or have changed what an output starts from.
    fn can_start_again(&self) -> bool {
        let Algorithm { program, signature } = &*self.algorithm;
        let prints = |id| program.has_remark(id, |op| matches!(op, Op::Print(_)));
        !signature.outputs.iter().any(|&id| matches!(program.stage(id).kind, StageKind::Unwritten))
            && !program.stages_used_by(&signature.outputs).into_iter().any(prints)
    }

    fn wide(&self, context: &Context) -> Result<&Code, Error> {
        if let Some(code) = self.wide.get() {
            return Ok(code);
        }
        let code = compiling(|| self.algorithm.compile(&self.schedule, &self.target.with_large_buffers(), context));
        let code = code.map_err(CompileError::in_call)?;
        Ok(self.wide.get_or_init(|| code))
    }

    fn run_in_tiles(
        &self,
        context: &Context,
        values: &[AnyInputValue<'_>],
        outputs: &[tin_buffer],
    ) -> Result<(), Error> {
        let memory = BUFFERS_OF_BUDGET * context.buffer_limit(&kernels::apis_of(&self.target))?;
        let arguments = values.iter().map(|value| match value.0 {
            Passed::Buffer(buffer) => Source::from(buffer).into(),
            Passed::Scalar(element, raw) => Argument::Scalar(AnyInputValue(Passed::Scalar(element, raw))),
        });
        // SAFETY: the outputs are borrowed mutably for the call.
        let sinks = outputs.iter().map(|output| Sink::from(unsafe { AnyBuffer::from_descriptor(output) }));
        let tiler = Tiler::new(Ok(Algorithm::clone(&self.algorithm)), &self.target, memory);
        tiler.keeping_every_bit().run(context, arguments, sinks)
    }
}

/// The bytes from a buffer's lowest element to its highest.
fn span(buffer: &tin_buffer) -> u64 {
    let reach = forms::dims_of(buffer).iter().map(|dim| (dim.extent.max(1) as u64 - 1) * dim.stride.unsigned_abs());
    (reach.sum::<u64>() + 1) * ElementType::from_code(buffer.element).map_or(1, ElementType::bytes) as u64
}
