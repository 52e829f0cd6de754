//! The calls that `run` makes of an app.

use std::mem;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use tintype::{Compiled, Context, ElementType, Graph, Target};

use super::{print_line, print_warnings, profile};
use crate::app::Scheduled;
use crate::array::Array;
use crate::array_input;
use crate::call::{Call, Scheduling};
use crate::files::npy;
use crate::options::Options;

pub const TAKES_NO_PHOTOS: &str = "this app takes no photos; give it a .npy file";

pub fn cannot_read(path: &Path) -> String {
    format!("cannot read `{}`", path.display())
}

/// What code is compiled for: the samples' type, and the extents if those matter.
type Kind = (Option<ElementType>, Option<Vec<usize>>);

/// Calls the app on one first input after another.
pub struct Filter {
    pub options: Options,
    context: Context,
    /// For the last input.
    compiled: Option<(Kind, Compiled)>,
    /// Only the first input is profiled.
    is_to_profile: bool,
    wants_report: bool,
    scheduling: Scheduling,
    pub report: Option<String>,
}

impl Filter {
    pub fn new(options: Options, scheduling: Scheduling, is_to_profile: bool, wants_report: bool) -> Filter {
        Filter {
            options,
            context: Context::new(),
            compiled: None,
            is_to_profile,
            wants_report,
            scheduling,
            report: None,
        }
    }

    pub fn apply(&mut self, first: Array) -> Result<Array> {
        self.options.chosen_element = Some(first.samples.element());
        self.options.fit(&first.extents)?;
        let (options, mut inputs) = (&self.options, vec![first]);
        for input in options.app.further_inputs() {
            let path = options.file(input)?;
            let load = || {
                ensure!(npy::is_named(path), TAKES_NO_PHOTOS);
                array_input::load(path, input, input.elements)
            };
            inputs.push(load().with_context(|| cannot_read(path))?.0);
        }
        self.call(inputs)
    }

    pub fn call(&mut self, inputs: Vec<Array>) -> Result<Array> {
        if mem::take(&mut self.is_to_profile) {
            return self.profile(inputs);
        }
        // A tuned schedule fixes the channels, in which pages may differ.
        let (options, is_tuned) = (&self.options, matches!(self.scheduling, Scheduling::Tuned(_)));
        let kind = (options.chosen_element, inputs.first().filter(|_| is_tuned).map(|first| first.extents.clone()));
        let mut call = Call::new(options, inputs)?;
        let compiled = match self.compiled.take() {
            Some((compiled_for, compiled)) if compiled_for == kind => compiled,
            _ if self.scheduling == Scheduling::Automatic => {
                (options.app.build)(&Graph::new(), options).0.jit_auto(&options.target)?
            }
            _ => {
                let graph = Graph::new();
                let mut scheduled = (options.app.build)(&graph, options);
                call.reschedule(&mut scheduled, self.scheduling, &options.target, &self.context)?;
                compile(&scheduled, &options.target)?
            }
        };
        call.run(&self.compiled.insert((kind, compiled)).1, &self.context)?;
        call.into_output()
    }

    fn profile(&mut self, inputs: Vec<Array>) -> Result<Array> {
        let (options, context, graph) = (&self.options, &self.context, Graph::new());
        let (mut warm_up, mut call) = (Call::new(options, inputs.clone())?, Call::aligned(options, inputs)?);
        let (mut scheduled, target) = ((options.app.build)(&graph, options), profile::with_profile(&options.target)?);
        call.reschedule(&mut scheduled, self.scheduling, &options.target, context)?;
        let scheduled = &scheduled;
        let compiled = compile(scheduled, &target)?;
        // A first call has drivers compile. It gets buffers of its own, so that the profile still has the copies.
        warm_up.run(&compiled, context)?;
        context.take_profile();
        profile::repeat(context, || call.run(&compiled, context))?;
        // In this order, so that the profile has the copy from a GPU.
        let (output, profile) = (call.copy_of_output()?, context.take_profile());
        print_line(profile::as_text(&profile, scheduled, &target)?)?;
        self.report = self.wants_report.then(|| call.report(scheduled, &target, &profile)).transpose()?;
        Ok(output)
    }
}

fn compile((pipeline, schedule): &Scheduled, target: &Target) -> Result<Compiled> {
    let compiled = pipeline.jit(schedule, target)?;
    print_warnings(&compiled);
    Ok(compiled)
}
