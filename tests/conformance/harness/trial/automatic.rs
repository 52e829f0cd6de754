//! A trial under an automatic schedule.

use tintype::{AnyParameter, Artifact, Machine, Schedule, Target};

use super::{Code, Given, Outcome, Trial, machines, refusal};

impl<'g> Trial<'g> {
    #[track_caller]
    pub fn passes_automatically(&self, given: &Schedule<'g>, seed: u64) {
        for machine in machines::every_cpu() {
            assert_eq!(self.automatic_outcome(given, &machine.target, seed), Outcome::Agreed, "on {machine}");
        }
    }

    /// A refusal is wrong, unless `given` is refused by itself.
    ///
    /// The trial's buffers are too small to be worth tiling. So for most seeds, `given` is completed for a typical call and
    /// a machine that the seed draws, and half of those get some of a tuner's changes. For the others, with nothing given, the pipeline schedules itself.
    pub fn automatic_outcome(&self, given: &Schedule<'g>, target: &Target, seed: u64) -> Outcome {
        let is_unscheduled = !given.to_string().contains("_named(");
        let is_adaptive = seed.is_multiple_of(4) && is_unscheduled;
        let outcome = if is_adaptive && !super::super::emulator::is_needed_for(target) {
            self.pipeline.jit_auto(target).map(|compiled| self.outcome_of(&Code::Native(compiled), target))
        } else {
            self.completed(given, target, seed).map(|schedule| match self.outcome(&schedule, target) {
                Outcome::Agreed if let Some(line) = self.left_to_the_host(&schedule).filter(|_| is_unscheduled) => {
                    Outcome::Wrong(format!("the GPU waits for the host:\n{line}"))
                }
                Outcome::Refused(cause) if cause.contains("puts nothing on it") => {
                    self.outcome(&schedule, &Target::host())
                }
                // Such a point may lie outside the output, and drawn schedules keep `rfactor` away from it.
                Outcome::Wrong(fault)
                    if fault.starts_with("a requirement was not checked")
                        && schedule.to_string().contains("rfactor(") =>
                {
                    Outcome::Refused("`rfactor` may have skipped a point that is written but not read".into())
                }
                outcome => outcome,
            })
        };
        match outcome.unwrap_or_else(|error| refusal(&error)) {
            // The check for overflow knows less of a stored value than of an inlined one. `jit_auto` then inlines.
            Outcome::Refused(cause) if !is_adaptive && cause.contains("could overflow") => {
                let is_own = self.outcome(given, &Target::host()) == Outcome::Agreed;
                Outcome::Refused(if is_own { format!("only under the automatic schedule: {cause}") } else { cause })
            }
            // After `rfactor`, an output need not cover all that its update reaches, as the interpreter's must.
            Outcome::Refused(cause) if cause.starts_with("the interpreter:") => Outcome::Refused(cause),
            // `jit_auto` reports at the first call what `jit` would have.
            Outcome::Wrong(fault)
                if is_adaptive
                    && fault.starts_with("the call failed")
                    && let Err(error) = self.pipeline.jit(given, &Target::host())
                    && error.mistakes().iter().any(|mistake| fault.contains(mistake.remedy())) =>
            {
                refusal(&error)
            }
            Outcome::Refused(cause) if self.outcome(given, &Target::host()) == Outcome::Agreed => {
                Outcome::Wrong(format!("the automatic schedule was refused:\n{cause}"))
            }
            outcome => outcome,
        }
    }

    /// A definition outside the kernels, if there are kernels, and no extern stage.
    fn left_to_the_host(&self, schedule: &Schedule<'g>) -> Option<String> {
        let nest = self.pipeline.query(schedule).loop_nest().ok()?;
        if !nest.contains("GPU blocks") || nest.contains("extern") {
            return None;
        }
        let (mut kernel_depth, depth) = (None, |line: &str| line.len() - line.trim_start().len());
        let is_outside = |line: &&str| {
            kernel_depth =
                kernel_depth.filter(|&outer| depth(line) > outer).or(line.contains("GPU").then(|| depth(line)));
            kernel_depth.is_none() && line.contains(" = ")
        };
        nest.lines().find(is_outside).map(Into::into)
    }

    fn completed(
        &self,
        given: &Schedule<'g>,
        target: &Target,
        seed: u64,
    ) -> Result<Schedule<'g>, tintype::CompileError> {
        let mut random = fastrand::Rng::with_seed(seed);
        let sizes = [&[3, 70, 900, 3000, 3000][..], &[1, 3, 40, 700, 2000], &[1, 3, 3, 30], &[2, 20], &[3], &[1]];
        let sizes = sizes.map(|choices| *random.choice(choices).unwrap());
        let region = |rank: usize| Vec::from_iter(sizes[..rank].iter().map(|&size| 0..size));
        let mut typical = self.pipeline.query(given);
        for (&parameter, value) in self.parameters.iter().zip(&self.calls[0].inputs) {
            typical = match (AnyParameter::input(parameter), value) {
                (Some(input), _) => typical.shape(input, region(input.rank())),
                (_, Given::Scalar(scalar)) => typical.any_param(parameter.scalar().unwrap(), scalar.value),
                _ => unreachable!("a parameter is given a scalar"),
            };
        }
        let typical = self.outputs.iter().fold(typical, |query, &output| query.output(output, region(output.rank())));
        let cache = 1 << random.usize(10..17);
        let machine = Machine::new(random.choice([1, 2, 16]).unwrap(), [cache, 16 * cache, 256 * cache]);
        // A tuner drops a candidate that is refused.
        let changes = random.usize(..8).saturating_sub(3);
        if changes > 0
            && let Ok(varied) =
                self.pipeline.auto_schedule_varied(&typical, (target, &machine), changes, |count| random.usize(..count))
            && self.pipeline.emit(&varied, target, Artifact::Stmt).is_ok()
        {
            return Ok(varied);
        }
        self.pipeline.auto_schedule_for(&typical, target, &machine)
    }
}
