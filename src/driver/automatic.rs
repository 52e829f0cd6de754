//! Automatic schedules for a typical call.

use std::sync::Arc;

use tintype_runtime::Context;
use tintype_runtime::abi::tin_buffer;
use tintype_runtime::bundle::Bundle;
use tintype_runtime::float_mode::IeeeMode;
use tintype_runtime::fork::DelayForks;

use super::arguments::listed;
use super::jit::Code;
use super::query::describe_call;
use super::{AnyInputValue, CompileError, InputValues, OutputBuffers, Pipeline, Query, compile, forms, kernels};
use crate::auto::{self, Change, Costs, Machine, Overrides, Plan, Storing, Task, Typical};
use crate::ir::{self, Diagnostic, Forecast, Location, Method, Program, Resolved, Signature, Target};
use crate::lang::Schedule;
use crate::lower::{self, Convention};

const COMPILER_STACK_BYTES: usize = 8 << 20;

impl<'g, I, O> Pipeline<'g, I, O> {
    /// A schedule that is fast on this machine for calls like `typical`, and right for all others. It is an ordinary
    /// schedule, to print, add to, save or ship.
    ///
    /// It starts from the query's schedule. Declare layouts and channels there, with
    /// [`interleaved`](Schedule::interleaved) and [`bound`](Schedule::bound). A stage whose loops that schedule arranges
    /// is left as it is. A buffer whose size the query lacks is taken to be 1024 by 1024 by 3, and a parameter to be 1.
    ///
    /// ```
    /// # use tintype::{Graph, Pipeline, Target};
    /// let g = Graph::new();
    /// let image = g.input::<f32, 2>("image");
    /// let src = image.repeat_edge();
    /// let across = g.func("across", |[x, y]| (src.at((x - 1, y)) + src.at((x + 1, y))).sqrt());
    /// let both = g.func("both", |[x, y]| across.at((x, y - 1)) + across.at((x, y + 1)));
    ///
    /// let (pipeline, none, hd) = (Pipeline::new("both", image, both), g.schedule(), [0..1920, 0..1080]);
    /// let typical = pipeline.query(&none).shape(image, &hd).output(both, &hd);
    /// let schedule = pipeline.auto_schedule(&typical, &Target::host())?;
    /// assert!(schedule.to_string().contains("compute_at(across"));
    /// # Ok::<(), tintype::CompileError>(())
    /// ```
    #[track_caller]
    pub fn auto_schedule(&self, typical: &Query<'_>, target: &Target) -> Result<Schedule<'g>, CompileError> {
        self.auto_schedule_for(typical, target, &Machine::host())
    }

    /// As [`auto_schedule`](Self::auto_schedule), for another machine. The same arguments always give the same schedule.
    #[track_caller]
    pub fn auto_schedule_for(
        &self,
        typical: &Query<'_>,
        target: &Target,
        machine: &Machine,
    ) -> Result<Schedule<'g>, CompileError> {
        let ((given, call), _mode) = (self.typical_call(typical)?, IeeeMode::enter());
        Ok(Schedule { graph: self.graph()?, written: self.algorithm()?.schedule(given, call, (target, machine))? })
    }

    /// For fitting the cost model: the schedule under other weights, and the seconds that are then expected of it.
    #[doc(hidden)]
    pub fn auto_schedule_priced(
        &self,
        typical: &Query<'_>,
        target: &Target,
        costs: Costs,
    ) -> Result<(Schedule<'g>, f64), CompileError> {
        let ((given, call), place) = (self.typical_call(typical)?, (target, &Machine::host()));
        let written = self.algorithm()?.complete(given, call, place, Storing::WhereQuicker, &Overrides::of(costs))?.0;
        let seconds = written.expected_seconds();
        Ok((Schedule { graph: self.graph()?, written }, seconds))
    }

    #[track_caller]
    pub(super) fn typical_call<'q>(
        &self,
        typical: &'q Query<'_>,
    ) -> Result<(&'q ir::Schedule, &'q lower::Query), CompileError> {
        let Some(call) = typical.about(self.graph()?, &self.signature)? else {
            let cause = format!("the typical call is not one of pipeline `{}`", self.signature.name);
            return Err(vec![Diagnostic::new(Location::caller(), cause, "make it with this pipeline's `query`")].into());
        };
        Ok(call)
    }

    /// The schedule that [`jit_auto`](Self::jit_auto) starts from for this call, whose buffers are not touched. It declares
    /// which buffers are interleaved, and fixes each output's channels and its dimensions of up to 4 elements, so other calls must have the
    /// same channels. It opens no GPU, and takes that to have the limits of [`Machine::host`].
    #[track_caller]
    pub fn auto_schedule_like<'a>(
        &self,
        target: &Target,
        inputs: impl InputValues<'a, I>,
        mut outputs: impl OutputBuffers<O>,
    ) -> Result<Schedule<'g>, CompileError> {
        let (algorithm, _mode) = (self.algorithm()?, IeeeMode::enter());
        let (values, buffers) = listed(inputs, &mut outputs);
        let call = algorithm.describe(&values, &buffers)?;
        let given = forms::declare(&algorithm, &forms::of_call(&values, &buffers));
        Ok(Schedule { graph: self.graph()?, written: algorithm.schedule(&given, &call, (target, &Machine::host()))? })
    }
}

/// A pipeline apart from its graph.
#[derive(Clone)]
pub(super) struct Algorithm {
    pub program: Program,
    pub signature: Signature,
}

impl Algorithm {
    #[track_caller]
    pub fn describe(&self, values: &[AnyInputValue<'_>], outputs: &[tin_buffer]) -> Result<lower::Query, CompileError> {
        let (location, remedy) = (Location::caller(), "pass what the pipeline is to be called with");
        describe_call(&self.program, &self.signature, values, outputs)
            .map_err(|cause| vec![Diagnostic::new(location, cause, remedy)].into())
    }

    pub fn compile(&self, schedule: &ir::Schedule, target: &Target, context: &Context) -> Result<Code, CompileError> {
        self.compile_with(schedule, (target, Convention::Packed), context, |_| {})
    }

    /// `complete` may add images to the bundle of its kernels.
    pub fn compile_with(
        &self,
        schedule: &ir::Schedule,
        (target, convention): (&Target, Convention),
        context: &Context,
        complete: impl FnOnce(&mut Bundle),
    ) -> Result<Code, CompileError> {
        let (Resolved { program, steps }, target) =
            (schedule.resolve(self.program.clone())?, target_for(schedule, target));
        let mut module = compile::lowered(&program, &self.signature, &steps, &target, convention)?;
        if let Some(mut bundle) = kernels::bundle(&module, &target)? {
            complete(&mut bundle);
            kernels::embed(&mut module, &bundle);
        }
        Code::from_module(module, context)
    }

    fn schedule(
        &self,
        given: &ir::Schedule,
        call: &lower::Query,
        place: (&Target, &Machine),
    ) -> Result<ir::Schedule, CompileError> {
        self.first_accepted(given, call, place, Storing::WhereQuicker, |schedule| {
            self.check(schedule, place.0)?;
            Ok(schedule.clone())
        })
    }

    /// As [`lower::check`].
    fn check(&self, schedule: &ir::Schedule, target: &Target) -> Result<u32, CompileError> {
        let Resolved { program, steps } = schedule.resolve(self.program.clone())?;
        Ok(lower::check(&program, &self.signature, &steps, &target_for(schedule, target))?)
    }

    /// `given`, with directives for all that it leaves open.
    /// Also gives the further changes that a tuner could make to `overrides`.
    pub fn complete(
        &self,
        given: &ir::Schedule,
        call: &lower::Query,
        (target, machine): (&Target, &Machine),
        storing: Storing,
        overrides: &Overrides,
    ) -> Result<(ir::Schedule, Vec<Change>), CompileError> {
        let (Resolved { program, steps }, signature) = (given.resolve(self.program.clone())?, &self.signature);
        let program = program.as_scheduled(&steps)?;
        lower::check_algorithm(&program, signature)?;
        let lower::Query { arguments, outputs } = &lower::with_assumed_shapes(&program, signature, &steps, call).0;
        let (typical, algorithm_stages) = (Typical { arguments, outputs }, self.program.stages.len());
        let task =
            Task { program: &program, algorithm_stages, signature, steps: &steps, typical, target, machine, overrides };
        let Plan { calls, stages, changes } = auto::schedule(task, storing);
        let calls: Vec<_> = given.calls.iter().cloned().chain(calls).collect();
        let forecast = (!stages.is_empty()).then(|| Arc::new(Forecast { calls: calls.len(), stages }));
        let schedule = ir::Schedule { calls, mistakes: Vec::new(), forecast };
        // The scheduler only estimates the sizes that lowering will find.
        let is_too_large = |bytes: u32| bytes as usize > machine.shared_bytes();
        if storing == Storing::WhereQuicker
            && target.has_gpu()
            && schedule.forecast.as_ref().is_some_and(|it| it.shares_memory())
            && self.check(&schedule, target).is_ok_and(is_too_large)
        {
            return self.complete(given, call, (target, machine), Storing::OutsideKernels, overrides);
        }
        Ok((schedule, changes))
    }

    /// The scheduler's bounds are those of one call, and lowering needs bounds for every call. Where it finds none for a
    /// stored stage, a plainer schedule serves. If that is refused too, the error is of what the user wrote.
    pub fn first_accepted<T>(
        &self,
        given: &ir::Schedule,
        call: &lower::Query,
        place: (&Target, &Machine),
        first: Storing,
        mut accept: impl FnMut(&ir::Schedule) -> Result<T, CompileError>,
    ) -> Result<T, CompileError> {
        for storing in first.and_plainer(place.0) {
            match accept(&self.complete(given, call, place, storing, &Overrides::default())?.0) {
                Err(error)
                    if storing == Storing::OnlyWhereNeeded && place.0.has_gpu() && self.blames(given, &error) =>
                {
                    return Err(error);
                }
                Err(error) if !error.mistakes().is_empty() => {
                    tracing::debug!(%error, "an automatic schedule was refused")
                }
                accepted => return accepted,
            }
        }
        accept(given)
    }

    /// Whether the error is of one of the user's directives, as when that is only for a CPU.
    fn blames(&self, given: &ir::Schedule, error: &CompileError) -> bool {
        let is_users =
            |at: Location| at != self.signature.location && given.calls.iter().any(|call| call.location == at);
        error.mistakes().iter().any(|mistake| is_users(mistake.location()))
    }
}

/// A pipeline that prints, or has only extern stages, runs on the CPU.
fn target_for(schedule: &ir::Schedule, target: &Target) -> Target {
    let is_for_gpu = |call: &ir::Call| {
        matches!(call.method, Method::GpuBlocks | Method::GpuTile | Method::GpuSingleThread | Method::Specialize)
    };
    if schedule.calls.iter().any(is_for_gpu) { target.clone() } else { target.without_gpu() }
}

/// For a compile that may start on a small stack, in any float mode, and while another thread forks.
pub(super) fn compiling<R>(work: impl FnOnce() -> R) -> R {
    let _guards = (IeeeMode::enter(), DelayForks::enter());
    stacker::grow(COMPILER_STACK_BYTES, work)
}

/// `host`, with the threads of a context and the limits of its GPU. If that cannot be opened, the call will say why.
pub(super) fn machine_of(host: &Machine, context: &Context, target: &Target) -> Machine {
    let machine = host.with_threads(context.threads());
    match target.has_gpu().then(|| context.block_limits(&kernels::apis_of(target))) {
        Some(Ok([threads, shared_bytes])) => machine.with_gpu_limits(threads as usize, shared_bytes as usize),
        _ => machine,
    }
}
