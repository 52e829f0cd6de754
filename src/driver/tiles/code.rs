//! The code of one pass, compiled on first use for a typical tile.

use std::sync::OnceLock;

use tintype_runtime::abi::tin_buffer;
use tintype_runtime::{Context, Error, ErrorKind};

use crate::auto::{Machine, Overrides, Storing};
use crate::driver::automatic::{Algorithm, compiling, machine_of};
use crate::driver::forms::{self, Form};
use crate::driver::jit::Code;
use crate::driver::summary::Summary;
use crate::driver::{AnyInputValue, CompileError};
use crate::ir::{Call, Resolved, Target};
use crate::lower;

/// The call to schedule for.
pub struct Typical {
    pub call: lower::Query,
    /// For each input and then each output. They assume only what holds for every tile.
    pub forms: Vec<Form>,
}

pub struct Lazy {
    pub algorithm: Algorithm,
    target: Target,
    /// The directives that the tiles' regions were worked out for.
    assumed: Vec<Call>,
    /// The quickest code, and then plainer ones for the tiles that it refuses.
    codes: [OnceLock<Result<Code, Error>>; 3],
}

impl Lazy {
    pub fn new(algorithm: Algorithm, target: &Target, assumed: Vec<Call>) -> Lazy {
        Lazy { algorithm, target: target.clone(), assumed, codes: Default::default() }
    }

    /// Threads that come during the compile wait for it.
    pub fn run(
        &self,
        context: &Context,
        typical: impl Fn() -> Typical,
        values: &[AnyInputValue<'_>],
        outputs: &[tin_buffer],
    ) -> Result<(), Error> {
        let ways = [
            (Storing::WhereQuicker, &[][..]),
            (Storing::OnlyWhereNeeded, &[]),
            (Storing::OnlyWhereNeeded, &self.assumed),
        ];
        let mut result = Ok(());
        for (code, (storing, calls)) in self.codes.iter().zip(ways) {
            let compile = || self.compile(context, &typical(), storing, calls).map_err(CompileError::in_call);
            result =
                code.get_or_init(|| compiling(compile)).as_ref().map_err(Error::clone)?.run(context, values, outputs);
            if !result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Bounds) {
                break;
            }
        }
        result
    }

    fn compile(
        &self,
        context: &Context,
        typical: &Typical,
        storing: Storing,
        calls: &[Call],
    ) -> Result<Code, CompileError> {
        let (mut given, machine) = (forms::declare(&self.algorithm, &typical.forms), self.machine(context));
        given.calls.extend_from_slice(calls);
        let compile = |schedule: &_| self.algorithm.compile(schedule, &self.target, context);
        self.algorithm.first_accepted(&given, &typical.call, (&self.target, &machine), storing, compile)
    }

    /// The bytes of each buffer that the code would allocate, for all its threads. Nothing is compiled.
    pub fn scratch(&self, context: &Context, typical: &Typical) -> Result<Vec<f64>, CompileError> {
        let (given, machine) = (forms::declare(&self.algorithm, &typical.forms), self.machine(context));
        let (place, overrides) = ((&self.target, &machine), Overrides::default());
        let schedule = self.algorithm.complete(&given, &typical.call, place, Storing::WhereQuicker, &overrides)?.0;
        let Resolved { program, steps } = schedule.resolve(self.algorithm.program.clone())?;
        let summary = Summary::new(lower::summarise(&program, &self.algorithm.signature, &steps, &typical.call)?);
        let buffers = summary.stages.into_iter().flat_map(|stage| {
            let copies = if stage.enclosing_loops.is_empty() { 1 } else { context.threads() };
            stage.footprints.into_iter().filter_map(move |footprint| Some(footprint.bytes? as f64 * copies as f64))
        });
        Ok(buffers.collect())
    }

    fn machine(&self, context: &Context) -> Machine {
        machine_of(&Machine::host(), context, &self.target)
    }
}
