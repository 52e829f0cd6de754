//! The tuner: times variations of the automatic schedule on a real call, and keeps the quickest.

mod cubins;
mod search;
pub(super) mod stored;
mod timer;

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use tintype_runtime::float_mode::IeeeMode;
use tintype_runtime::{Context, ContextOptions, Error};

use super::arguments::listed;
use super::automatic::machine_of;
use super::jit::check_runs_here;
use super::{CompileError, InputValues, OutputBuffers, Pipeline, forms};
use crate::auto::{Machine, Storing};
use crate::ir::Target;
use crate::lang::Schedule;
use cubins::Cubins;
use search::{Maker, Search};
use timer::Timer;

type Watcher<'a> = Box<dyn FnMut(&TuneProgress) -> ControlFlow<()> + 'a>;

/// Searches for a pipeline's quickest schedule by timing it. Made by [`Pipeline::tuner`].
#[must_use]
pub struct Tuner<'a, 'g, I, O> {
    pipeline: &'a Pipeline<'g, I, O>,
    target: Target,
    budget: Duration,
    kept: Option<&'a Schedule<'g>>,
    rivals: Vec<&'a Schedule<'g>>,
    watcher: Option<Watcher<'a>>,
}

/// How far a [`Tuner`] has got.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TuneProgress {
    /// Since it started.
    pub elapsed: Duration,
    /// How many schedules it has tried.
    pub candidates: usize,
    /// Of a call under the best schedule so far. `None` if the budget was too short for one call.
    pub time: Option<Duration>,
    /// How many times as fast that is as the automatic schedule. It is never less than 1.
    pub speedup: f64,
}

/// What a [`Tuner`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuned<'g> {
    /// To compile, print or [save](Pipeline::save_schedule).
    pub schedule: Schedule<'g>,
    /// As it stood at the end.
    pub progress: TuneProgress,
}

/// Why a [`Tuner`] could not start. A candidate that fails is only dropped.
#[derive(thiserror::Error)]
pub enum TuneError {
    /// The pipeline, or a schedule that the tuner was given, has a mistake.
    #[error(transparent)]
    Compile(#[from] CompileError),
    /// The call fails under the automatic schedule or a rival, with outputs that start as zeros.
    #[error(transparent)]
    Run(#[from] Error),
}

impl fmt::Debug for TuneError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for TuneProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0?}, {} schedules", self.elapsed, self.candidates)?;
        self.time.map_or(Ok(()), |time| write!(f, ", best {time:.3?}, {:.2} times as fast", self.speedup))
    }
}

impl<I, O> fmt::Debug for Tuner<'_, '_, I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tuner").field("target", &self.target).field("budget", &self.budget).finish_non_exhaustive()
    }
}

impl<'g, I, O> Pipeline<'g, I, O> {
    /// Prepares to spend about `budget` on finding a quicker schedule than the automatic one.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tintype::{Buffer, Context, Graph, Pipeline, Target};
    /// let g = Graph::new();
    /// let image = g.input::<u8, 2>("image");
    /// let pipeline = Pipeline::new("negative", image, g.func("negative", |[x, y]| 255 - image.at((x, y))));
    ///
    /// let (frame, mut out, target) = (Buffer::new([640, 480])?, Buffer::new([640, 480])?, Target::host());
    /// let tuned = pipeline.tuner(&target, Duration::from_millis(200)).run(&Context::new(), &frame, &mut out)?;
    /// let compiled = pipeline.jit(&tuned.schedule, &target)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn tuner(&self, target: &Target, budget: Duration) -> Tuner<'_, 'g, I, O> {
        Tuner { pipeline: self, target: target.clone(), budget, kept: None, rivals: Vec::new(), watcher: None }
    }
}

impl<'a, 'g, I, O> Tuner<'a, 'g, I, O> {
    /// Every candidate starts with these directives, as in [`Pipeline::auto_schedule`]. They then have to declare the
    /// layouts and channels, which are otherwise taken from the buffers.
    pub fn keeping(mut self, partial: &'a Schedule<'g>) -> Self {
        self.kept = Some(partial);
        self
    }

    /// Times this schedule too, and returns it if it is the quickest. It never goes to the cache.
    pub fn against(mut self, rival: &'a Schedule<'g>) -> Self {
        self.rivals.push(rival);
        self
    }

    /// Calls `watcher` after each candidate. If that breaks, the tuner returns the best so far. By default the progress
    /// goes to standard error, if that is a terminal.
    pub fn with_progress(mut self, watcher: impl FnMut(&TuneProgress) -> ControlFlow<()> + 'a) -> Self {
        self.watcher = Some(Box::new(watcher));
        self
    }

    /// Tunes for this call. It only reads the inputs, and writes to zeroed buffers of its own with the outputs' layouts.
    /// Extern stages and `print`s run many times.
    ///
    /// The best that it finds also goes to the context's disk cache. [`jit_auto`](Pipeline::jit_auto) uses it from there for calls
    /// like this one, and a later tuner has it to beat.
    #[track_caller]
    pub fn run<'v>(
        self,
        context: &Context,
        inputs: impl InputValues<'v, I>,
        mut outputs: impl OutputBuffers<O>,
    ) -> Result<Tuned<'g>, TuneError> {
        let (Tuner { pipeline, target, budget, kept, rivals, watcher }, start) = (self, Instant::now());
        let _mode = IeeeMode::enter();
        check_runs_here(&target)?;
        for schedule in kept.iter().chain(&rivals) {
            pipeline.resolve(schedule)?;
        }
        let algorithm = pipeline.algorithm()?;
        let (values, buffers) = listed(inputs, &mut outputs);
        let call = algorithm.describe(&values, &buffers)?;
        let declared = || forms::declare(&algorithm, &forms::of_call(&values, &buffers));
        let maker = Maker {
            algorithm: &algorithm,
            given: &kept.map_or_else(declared, |kept| kept.written.clone()),
            call: &call,
            place: (&target, &machine_of(&Machine::host(), context, &target)),
            storing: Storing::WhereQuicker,
            context: &Context::with_options(ContextOptions::default().with_disk_cache_bytes(0)),
            cubins: &Cubins::default(),
        };
        let search =
            Search { timer: &Timer::new(context, &values, &buffers)?, has_gpu: target.has_gpu(), start, budget };
        let rivals = rivals.into_iter().map(|rival| rival.written.clone()).collect();
        let shows_line = watcher.is_none() && io::stderr().is_terminal();
        let mut watcher = watcher.unwrap_or_else(|| {
            Box::new(move |progress| {
                show(shows_line, &format!("tuning {:?}: {progress}", pipeline.signature.name));
                ControlFlow::Continue(())
            })
        });
        let found = search.run(maker, rivals, &mut watcher);
        show(shows_line, "");
        let (written, progress) = found?;
        Ok(Tuned { schedule: Schedule { graph: pipeline.graph()?, written }, progress })
    }
}

/// Replaces the terminal's last line.
fn show(is_shown: bool, line: &str) {
    if is_shown {
        _ = write!(io::stderr(), "\r\x1b[K{line}");
    }
}
