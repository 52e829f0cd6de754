//! `run`: one file through one app.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use tintype::ElementType;

use super::Machine;
use super::filter::{Filter, TAKES_NO_PHOTOS, cannot_read};
use crate::app::{Content, Output};
use crate::array::Array;
use crate::array_input::Form;
use crate::files::atomic::{self, Draft};
use crate::files::decode::Reader;
use crate::files::encode::Format;
use crate::files::metadata::Metadata;
use crate::files::{Page, npy};
use crate::options::Options;
use crate::photo::Photo;
use crate::{apps, array_input};

#[derive(Args)]
pub struct Run {
    /// One of those that `list` prints
    app: String,
    /// A PNG, JPEG, TIFF, WebP, GIF, BMP or PNM photo, or a .npy array; `-` for an app that reads nothing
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

impl Run {
    pub fn execute(self) -> Result<()> {
        let app = apps::find(&self.app)?;
        let options = Options::new(app, self.machine.target()?, &self.settings)?;
        let format = if npy::is_named(&self.output) { None } else { Some(Format::of(&self.output)?) };
        ensure!(
            format.is_none() || app.output.content != Content::Numbers,
            "{} makes no photo; write a .npy file",
            app.name
        );

        let chosen = options.chosen_element;
        let elements = if chosen.is_some() { chosen.as_slice() } else { app.elements() };
        let is_profiled = self.profile || self.report.is_some() || self.machine.says_profile();
        let mut filter = Filter::new(options, self.machine.scheduling(app)?, is_profiled, self.report.is_some());
        let draft = if app.inputs.is_empty() {
            self.draw(&mut filter, format)?
        } else if npy::is_named(&self.input) {
            self.filter_array(&mut filter, elements, format)?
        } else {
            self.filter_photos(&mut filter, elements, format)?
        };
        draft.commit()?;
        self.report.iter().zip(filter.report).try_for_each(|(path, page)| atomic::write(path, page.as_bytes()))
    }

    fn draw(&self, filter: &mut Filter, format: Option<Format>) -> Result<Draft> {
        ensure!(self.input.as_os_str() == "-", "{} reads no file; give `-` as INPUT", self.app);
        let draft = Draft::new(&self.output)?;
        let output = filter.call(Vec::new())?;
        write(&draft, Form::plain(output.extents.len()), output, &filter.options.app.output, format)?;
        Ok(draft)
    }

    fn filter_array(&self, filter: &mut Filter, elements: &[ElementType], format: Option<Format>) -> Result<Draft> {
        let loaded = array_input::load(&self.input, &filter.options.app.inputs[0], elements);
        let (array, form) = loaded.with_context(|| cannot_read(&self.input))?;
        let draft = Draft::new(&self.output)?;
        write(&draft, form, filter.apply(array)?, &filter.options.app.output, format)?;
        Ok(draft)
    }

    /// Holds one page in memory at a time.
    fn filter_photos(&self, filter: &mut Filter, elements: &[ElementType], format: Option<Format>) -> Result<Draft> {
        let (app, name) = (filter.options.app, self.input.display());
        let input = &app.inputs[0];
        let channels = input.photo.context(TAKES_NO_PHOTOS).with_context(|| cannot_read(&self.input))?;
        let identity = |path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let is_in_place = identity(&self.input) == identity(&self.output);
        let mut reader = Reader::open(&self.input, is_in_place).with_context(|| cannot_read(&self.input))?;
        let is_to_tiff = format == Some(Format::Tiff);
        let (pages, is_big_tiff) = (reader.pages(is_to_tiff || is_in_place), reader.needs_big_tiff());
        let count = pages.len();
        ensure!(
            is_to_tiff || count == 1,
            "`{name}` has {count} pages, and only a TIFF can keep them; write a .tif file"
        );

        let draft = Draft::new(&self.output)?;
        let mut filter_page = |index: usize| {
            let place = || {
                cannot_read(&self.input) + &if count > 1 { format!(" at page {}", index + 1) } else { String::new() }
            };
            let page = reader.read(index).with_context(place)?;
            let stored = page.photo.encoding.element;
            let element = if elements.contains(&stored) { stored } else { elements[0] };
            let loss = format.map_or(Some("its format"), |format| format.loss(&page));
            let loss = loss.or((element.bytes() < stored.bytes()).then_some("the depth of its samples"));
            if let Some(loss) = loss.filter(|_| is_in_place) {
                bail!("filtering `{name}` in place would destroy {loss}; write another file");
            }
            let Page { photo, metadata } = page;
            // Integers in the output would be clamped in any case.
            ensure!(
                element == ElementType::F32 || !is_to_tiff || photo.is_within_0_and_1(),
                "`{name}` has floats outside 0 to 1, which this app's integers would clamp; scale them into that range"
            );
            let (pixels, original) = photo.into_input(channels, element, input.layout, format.is_some());
            Ok((filter.apply(pixels.into_array(input.rank()))?, original, metadata))
        };
        if let Some(format) = format {
            let filtered = pages.into_iter().map(|index| {
                let (output, original, metadata) = filter_page(index)?;
                Ok(Page { photo: Photo::from_output(output, &app.output, Some(original))?, metadata })
            });
            format.write(draft.file(), is_big_tiff, filtered)?;
        } else {
            npy::write(draft.file(), &npy::Stored { array: filter_page(pages[0])?.0, is_f64: false })?;
        }
        Ok(draft)
    }
}

/// Writes an output that came from no photo.
fn write(draft: &Draft, form: Form, output: Array, declared: &Output, format: Option<Format>) -> Result<()> {
    match format {
        Some(format) => {
            let page = Page { photo: form.photo(output, declared)?, metadata: Metadata::default() };
            format.write(draft.file(), false, [Ok(page)].into_iter())
        }
        None => npy::write(draft.file(), &form.array(output, declared)?),
    }
}
