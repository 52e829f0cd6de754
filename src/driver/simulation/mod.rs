//! Ways to run a pipeline that only tintype's own tests need. They are no part of the API.

mod kernels;

use tintype_runtime::bundle::{Api, Bundle};
use tintype_runtime::simulator::Launch;
use tintype_runtime::{AnyBuffer, Context, Error};

use super::kernels::{embed, kernels_of};
use super::oversized::AnySize;
use super::{AnyInputValue, CompileError, Compiled, Pipeline, Query, compile, interpret};
use crate::auto::{Machine, Overrides, Storing};
use crate::ir::{Program, Target};
use crate::lang::Schedule;
use crate::lower::Convention;

/// Runs one pipeline's kernels, and no others.
type Executor = Box<dyn Fn(&Launch<'_>) + Send + Sync>;

impl<'g, I, O> Pipeline<'g, I, O> {
    /// An automatic schedule after `count` of the changes that a tuner would try. `choose` picks each among so many.
    #[doc(hidden)]
    pub fn auto_schedule_varied(
        &self,
        typical: &Query<'_>,
        place: (&Target, &Machine),
        count: usize,
        mut choose: impl FnMut(usize) -> usize,
    ) -> Result<Schedule<'g>, CompileError> {
        let ((given, call), algorithm) = (self.typical_call(typical)?, self.algorithm()?);
        let (vary, mut overrides) = (
            |overrides: &_| algorithm.complete(given, call, place, Storing::WhereQuicker, overrides),
            Overrides::default(),
        );
        for _ in 0..count {
            if let changes @ [_, ..] = &vary(&overrides)?.1[..] {
                overrides = overrides.with(changes[choose(changes.len())]);
            }
        }
        Ok(Schedule { graph: self.graph()?, written: vary(&overrides)?.0 })
    }

    /// Compiles for the simulated device, with kernels lowered as for the GPU of `target`.
    #[doc(hidden)]
    pub fn jit_simulated(
        &self,
        schedule: &Schedule<'g>,
        target: &Target,
    ) -> Result<(Compiled<I, O>, Executor), CompileError> {
        let (resolved, signature) = self.resolve(schedule)?;
        let lower =
            |_: &Program| compile::lowered(&resolved.program, &signature, &resolved.steps, target, Convention::Packed);
        let mut module = self.with_program(lower)?;
        let set = module.kernel_sets().first().cloned();
        if let Some(set) = &set {
            let kernels = kernels_of(set, |index| index.to_le_bytes().into());
            embed(&mut module, &Bundle::portable(Api::Simulator, kernels));
        }
        let execute = move |launch: &Launch<'_>| {
            let index = usize::from_le_bytes(*launch.code.first_chunk().expect("a kernel's code is its number"));
            let set = set.as_ref().expect("there are kernels");
            kernels::run(&set.exprs, &set.kernels[index], launch);
        };
        // Compiling again would give kernels for the real GPU.
        Ok((Compiled::from_module(module, &Context::new(), |code| Ok(AnySize::only(code)))?, Box::new(execute)))
    }

    /// As `interpret`, with the printer of `context`.
    #[doc(hidden)]
    pub fn interpret_in(
        &self,
        context: &Context,
        inputs: &[AnyInputValue<'_>],
        outputs: &mut [AnyBuffer<'_>],
    ) -> Result<Result<(), Error>, CompileError> {
        let buffers = Vec::from_iter(outputs.iter().map(AnyBuffer::descriptor));
        self.with_program(|program| interpret::run(program, &self.signature, context, inputs, &buffers))
    }
}
