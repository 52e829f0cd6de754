//! What can be asked about a call besides its result: the loops, the code, a profile and a tuned schedule.

use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use tintype::{Artifact, Owned, Pipeline, Query, Schedule, Target, TuneProgress};

use super::arguments::Argument;
use super::{Call, Traced};
use crate::errors::OrRaise;

/// The profiler samples, so a quick pipeline needs many calls.
const PROFILE_TIME: Duration = Duration::from_millis(300);

impl Call<'_> {
    pub(super) fn hand_schedule(&self) -> PyResult<Option<Schedule<'_>>> {
        let Traced { pipeline, target, written, completed, .. } = &*self.traced;
        let Some((given, is_partial)) = written else { return Ok(None) };
        if *is_partial && completed.get().is_none() {
            let (pipeline, given) = (pipeline.get(), given.get());
            _ = completed.set(Owned::new(pipeline.auto_schedule(&self.query(&pipeline, &given), target).or_raise()?));
        }
        Ok(Some(completed.get().unwrap_or(given).get()))
    }

    fn schedule(&self) -> PyResult<Schedule<'_>> {
        let Traced { pipeline, target, .. } = &*self.traced;
        let automatic = || {
            self.with_buffers(|inputs, outputs| pipeline.get().auto_schedule_like(target, inputs, outputs).or_raise())
        };
        self.hand_schedule()?.map_or_else(automatic, Ok)
    }

    fn query<'a, 'g>(&self, pipeline: &'a Pipeline<'g>, schedule: &'a Schedule<'g>) -> Query<'a> {
        let region = |extents: &[usize]| -> Vec<Range<i32>> {
            extents.iter().map(|&extent| 0..i32::try_from(extent).unwrap_or(i32::MAX)).collect()
        };
        let mut query = pipeline.query(schedule);
        let given = self.arguments.iter().filter(|argument| !matches!(argument, Argument::Static(_)));
        for (parameter, argument) in pipeline.parameters().into_iter().zip(given) {
            query = match (argument, parameter.input(), parameter.scalar()) {
                (Argument::Array(array), Some(input), _) => query.shape(input, region(&array.extents)),
                (Argument::Number(_, value), _, Some(scalar)) => query.any_param(scalar, value.value()),
                _ => unreachable!("the trace is for these arguments"),
            };
        }
        let stages = pipeline.outputs().into_iter().flat_map(|stage| vec![stage; stage.types().len()]);
        stages.zip(&self.outputs).fold(query, |query, (stage, array)| query.output(stage, region(&array.extents)))
    }

    pub(super) fn loop_nest(&self) -> PyResult<String> {
        self.query(&self.traced.pipeline.get(), &self.schedule()?).loop_nest().or_raise()
    }

    pub(super) fn emit(&self, artifact: &str) -> PyResult<Vec<u8>> {
        let artifact = artifact.parse::<Artifact>().or_raise()?;
        self.traced.pipeline.get().emit(&self.schedule()?, &self.traced.target, artifact).or_raise()
    }

    pub(super) fn save_schedule(&self, path: &std::path::Path) -> PyResult<()> {
        self.traced.pipeline.get().save_schedule(&self.schedule()?, path).or_raise()
    }

    /// As text, and as a web page.
    pub(super) fn profile(&self) -> PyResult<(String, String)> {
        let (pipeline, schedule, context) = (self.traced.pipeline.get(), self.schedule()?, &*self.context);
        let target = format!("{}-profile", self.traced.target).parse::<Target>().or_raise()?;
        let compiled = pipeline.jit(&schedule, &target).or_raise()?;
        self.with_buffers(|inputs, outputs| {
            let measure = || {
                // The first call also starts threads and loads kernels.
                compiled.run(context, inputs, &mut *outputs)?;
                let (_, start) = (context.take_profile(), Instant::now());
                loop {
                    compiled.run(context, inputs, &mut *outputs)?;
                    if start.elapsed() > PROFILE_TIME {
                        return context.synchronize().map(|()| context.take_profile());
                    }
                }
            };
            let profile = self.py.detach(measure).or_raise()?;
            Ok((profile.to_string(), pipeline.report(&schedule, &target, &profile, inputs, outputs).or_raise()?))
        })
    }

    /// The best schedule as JSON. `watcher` gets a line after each candidate, and an exception from it or a signal stops
    /// the search.
    pub(super) fn tune(&self, budget: Duration, watcher: &Py<PyAny>) -> PyResult<String> {
        let (pipeline, context, mut stop) = (self.traced.pipeline.get(), &*self.context, None);
        let (target, rival) = (&self.traced.target, self.hand_schedule()?);
        let watch = |progress: &TuneProgress| {
            stop =
                Python::attach(|py| py.check_signals().and_then(|()| watcher.call1(py, (progress.to_string(),))).err());
            if stop.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let tuned = self.with_buffers(|inputs, outputs| {
            let search = || {
                let tuner = pipeline.tuner(target, budget).with_progress(watch);
                rival.iter().fold(tuner, |tuner, rival| tuner.against(rival)).run(context, inputs, outputs)
            };
            self.py.detach(search).or_raise()
        })?;
        stop.map_or_else(|| pipeline.schedule_to_json(&tuned.schedule).or_raise(), Err)
    }
}
