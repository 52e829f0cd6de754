//! `run`: one file through one app.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use tintype::{Context, ElementType, Graph};

use super::{Machine, print_line, print_warnings, profile};
use crate::app::{Channels, Input};
use crate::apps;
use crate::array::Array;
use crate::call::Call;
use crate::files::encode::Format;
use crate::files::{atomic, decode, npy};
use crate::options::Options;
use crate::photo::{Original, Photo};

#[derive(Args)]
pub struct Run {
    /// One of those that `list` prints
    app: String,
    /// A PNG, JPEG, TIFF or PNM photo, or a .npy array
    input: PathBuf,
    /// Its extension chooses the format
    output: PathBuf,
    /// Parameters and further inputs; see `list --long`
    #[arg(value_name = "NAME=VALUE")]
    settings: Vec<String>,
    #[command(flatten)]
    machine: Machine,
    /// Repeat the call for half a second, and print each stage's time and memory
    #[arg(long)]
    profile: bool,
    /// As --profile, and write a web page with the profile, the loops and the lowered code
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

/// What the output takes over from the first input.
enum Source {
    Photo(Original),
    Array { gained_channel_axis: bool },
}

impl Run {
    pub fn execute(self) -> Result<()> {
        let app = apps::find(&self.app)?;
        let mut options = Options::new(app, self.machine.target()?, &self.settings)?;
        let format = if npy::is_named(&self.output) { None } else { Some(Format::of(&self.output)?) };
        ensure!(format.is_none() || app.inputs[0].photo.is_some(), "{} makes no photo; write a .npy file", app.name);

        let (first, source) = load(&self.input, &app.inputs[0], options.chosen_element)?;
        options.chosen_element = Some(first.samples.element());
        let mut inputs = vec![first];
        for input in &app.inputs[1..] {
            inputs.push(load(options.file(input)?, input, None)?.0);
        }
        let (mut output, page) = self.filter(&options, inputs)?;

        let bytes = match (format, source) {
            (Some(format), Source::Photo(original)) => format.encode(Photo::from_output(output, Some(original))?)?,
            (Some(format), Source::Array { .. }) => format.encode(Photo::from_output(output, None)?)?,
            (None, source) => {
                if let Source::Array { gained_channel_axis: true } = source {
                    output.extents.truncate(2);
                }
                npy::encode(&output)?
            }
        };
        atomic::write(&self.output, &bytes)?;
        self.report.iter().zip(page).try_for_each(|(path, page)| atomic::write(path, page.as_bytes()))
    }

    /// Gives the output, and the report if one is wanted.
    fn filter(&self, options: &Options, inputs: Vec<Array>) -> Result<(Array, Option<String>)> {
        let is_profiled = self.profile || self.report.is_some() || self.machine.says_profile();
        let warm_up = is_profiled.then(|| Call::new(options, inputs.clone())).transpose()?;
        let mut call = Call::new(options, inputs)?;
        let graph = Graph::new();
        let scheduled @ (pipeline, schedule) = &(options.app.build)(&graph, options);
        let target = if is_profiled { profile::with_profile(&options.target)? } else { options.target.clone() };
        let (compiled, context) = (pipeline.jit(schedule, &target)?, Context::new());
        print_warnings(&compiled);
        let Some(mut warm_up) = warm_up else {
            call.run(&compiled, &context)?;
            return Ok((call.into_output()?, None));
        };
        // A first call has drivers compile. It gets buffers of its own, so that the profile still has the copies.
        warm_up.run(&compiled, &context)?;
        context.take_profile();
        profile::repeat(&context, || call.run(&compiled, &context))?;
        // In this order, so that the profile has the copy from a GPU.
        let (output, profile) = (call.copy_of_output()?, context.take_profile());
        print_line(profile::as_text(&profile, scheduled, &target)?)?;
        Ok((output, self.report.is_some().then(|| call.report(scheduled, &target, &profile)).transpose()?))
    }
}

fn load(path: &Path, input: &Input, chosen: Option<ElementType>) -> Result<(Array, Source)> {
    let elements = if chosen.is_some() { chosen.as_slice() } else { input.elements };
    let load = if npy::is_named(path) { load_array } else { load_photo };
    load(path, input, elements).with_context(|| format!("cannot read `{}`", path.display()))
}

fn load_photo(path: &Path, input: &Input, elements: &[ElementType]) -> Result<(Array, Source)> {
    let channels = input.photo.context("this app takes no photos; give it a .npy file")?;
    let photo = decode::read(path)?;
    let element = if elements.contains(&photo.depth) { photo.depth } else { elements[0] };
    let (array, original) = photo.into_input(channels, input.rank(), element);
    Ok((array, Source::Photo(original)))
}

fn load_array(path: &Path, input: &Input, elements: &[ElementType]) -> Result<(Array, Source)> {
    let mut array = npy::read(path, elements)?;
    let gained_channel_axis = input.photo == Some(Channels::Any) && array.extents.len() == 2;
    if gained_channel_axis {
        array.extents.push(1);
    }
    let (channels, wanted) = match (input.photo, input.rank()) {
        (Some(Channels::Any), _) => (None, "the shape (y, x) or (c, y, x)".into()),
        (Some(Channels::Exactly(count)), 3) => (Some(count), format!("the planar shape ({count}, y, x)")),
        (Some(_), _) => (None, "the shape (y, x)".into()),
        (None, 1) => (None, "1 axis".into()),
        (None, rank) => (None, format!("{rank} axes")),
    };
    if array.extents.len() != input.rank() || channels.is_some_and(|count| array.extents[2] != count) {
        array.extents.reverse();
        bail!("its shape is {:?}; reshape or transpose it to have {wanted}", array.extents);
    }
    Ok((array, Source::Array { gained_channel_axis }))
}
