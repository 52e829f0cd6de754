//! The flags of a generator, which are those of Halide's.

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{CommandFactory, FromArgMatches, Parser};
use indexmap::{IndexMap, IndexSet};

use super::{Generator, Generators, Settings};
use crate::auto::Machine;
use crate::driver::emit::Emitter;
use crate::driver::{AnyParameter, Artifact, Pipeline, files};
use crate::ir::{Backend, Target};
use crate::lang::{Graph, Schedule};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Compiles a pipeline to files.
#[derive(Parser)]
#[command(version, arg_required_else_help = true)]
struct Flags {
    /// The generator to run; needed unless there is just one
    #[arg(short = 'g', value_name = "GENERATOR")]
    generator: Option<String>,
    /// The name of the function and the files [default: GENERATOR]
    #[arg(short = 'f', value_name = "FUNCTION")]
    function: Option<String>,
    /// Where to write FUNCTION.EXTENSION; it is made if absent
    #[arg(short = 'o', value_name = "DIR", required_unless_present = "list")]
    folder: Option<PathBuf>,
    /// The kinds of file, with commas between
    #[arg(short = 'e', value_name = "KIND", value_delimiter = ',', default_value = "static_library,c_header")]
    #[arg(value_parser = PossibleValuesParser::new(Artifact::names()).try_map(|name| name.parse::<Artifact>()))]
    kinds: Vec<Artifact>,
    /// What compiles an object or a library: cranelift, or c for the compiler in CC [default: cranelift, or c for `portable`]
    #[arg(long, value_name = "B")]
    backend: Option<Backend>,
    /// Complete the generator's schedule automatically, for outputs and inputs of this size [default: 1024x1024x3]
    #[arg(long, value_name = "SIZE", num_args = 0..=1, require_equals = true, default_missing_value = "1024x1024x3")]
    #[arg(value_delimiter = 'x', value_parser = clap::value_parser!(i32).range(1..=1 << 30))]
    auto_schedule: Option<Vec<i32>>,
    /// Print the generators, with their settings and defaults
    #[arg(long)]
    list: bool,
    /// target=T [default: host], or target=T,T,... for a variant of each; and the settings to build in
    #[arg(value_name = "NAME=VALUE")]
    settings: Vec<String>,
}

pub fn run(generators: &Generators, arguments: Vec<OsString>) -> ExitCode {
    let summaries = generators.0.iter().map(|(name, generator)| format!("  {name:<17}  {}\n", generator.summary));
    let more = format!(
        "Generators:\n{}\nA target is `host`, `x86-64-linux`, `arm-64-linux` or `portable`, and then any features, as in \
         `x86-64-linux-avx2-vulkan`.",
        String::from_iter(summaries)
    );
    let matches = Flags::command().after_help(more).try_get_matches_from(arguments);
    // With its streams closed, only the status is left to tell of a failure.
    let flags = match matches.and_then(|matches| Flags::from_arg_matches(&matches)) {
        Ok(flags) => flags,
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(error.exit_code() as u8);
        }
    };
    let done = if flags.list { flags.list(generators) } else { flags.generate(generators) };
    let Err(error) = done else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "error: {error}");
    ExitCode::FAILURE
}

impl Flags {
    fn list(&self, generators: &Generators) -> Result<()> {
        let listed = match self.generator {
            Some(_) => vec![self.chosen(generators)?],
            None => generators.0.iter().collect(),
        };
        let mut text = String::new();
        for (name, Generator { summary, build }) in listed {
            let mut settings = self.settings()?.remove(0);
            // One that refuses this target has still declared some settings.
            let refusal = build(&Graph::new(), &mut settings).err();
            text += &format!("{name:<17} {summary}\n");
            text.extend(settings.declared().map(|(setting, help)| format!("  {setting:<15} {help}\n")));
            let notes = settings.mistakes().iter().cloned().chain(refusal.map(|refusal| refusal.to_string()));
            text.extend(notes.map(|note| format!("  note: {note}\n")));
        }
        Ok(io::stdout().write_all(text.as_bytes()).map_err(|cause| format!("cannot print the listing: {cause}"))?)
    }

    fn generate(&self, generators: &Generators) -> Result<()> {
        let (name, generator) = self.chosen(generators)?;
        let function = self.function.as_ref().unwrap_or(name);
        if function.is_empty() || !function.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(
                format!("`{function}` cannot name a function; give -f a name of letters, digits and `_`").into()
            );
        }
        let mut all_settings = self.settings()?;
        let graphs: Vec<Graph> = all_settings.iter().map(|_| Graph::new()).collect();
        let mut built = Vec::new();
        for (graph, settings) in graphs.iter().zip(&mut all_settings) {
            let result = (generator.build)(graph, settings);
            // The generator's own refusal may be of a default that stood in for a mistake.
            if !settings.mistakes().is_empty() {
                return Err(settings.mistakes().join("\n").into());
            }
            let (mut pipeline, mut schedule) = result?;
            if let Some(size) = &self.auto_schedule {
                schedule = completed(&pipeline, &schedule, size, settings.target())?;
            }
            pipeline.signature.name.clone_from(function);
            built.push((pipeline, schedule));
        }
        check_all_were_read(name, &all_settings, &built[0].0)?;
        let variants = built.iter().zip(&all_settings);
        let variants =
            variants.map(|((pipeline, schedule), settings)| pipeline.variant(schedule, settings.target().clone()));
        let emitter = Emitter::new(variants.collect::<std::result::Result<_, _>>()?)?;

        let kinds = Vec::from_iter(IndexSet::<Artifact>::from_iter(self.kinds.iter().copied()));
        let folder = self.folder.as_ref().expect("clap requires it");
        for warning in files::generate(emitter, &kinds, folder)? {
            let _ = writeln!(io::stderr(), "warning: {warning}");
        }
        Ok(())
    }

    fn chosen<'a>(&self, Generators(all): &'a Generators) -> Result<(&'a String, &'a Generator)> {
        let (found, cause) = match &self.generator {
            Some(name) => (all.get_key_value(name), format!("there is no generator `{name}`")),
            None => (all.first().filter(|_| all.len() == 1), "no generator is named with -g".into()),
        };
        let names: Vec<&str> = all.keys().map(String::as_str).collect();
        Ok(found.ok_or_else(|| format!("{cause}; choose from {}", names.join(", ")))?)
    }

    /// Those for each target. Of two values for one name the later holds, so that a build can override its own defaults.
    fn settings(&self) -> Result<Vec<Settings>> {
        let mut given = IndexMap::new();
        for word in &self.settings {
            let setting = word.split_once('=').ok_or_else(|| format!("`{word}` is not a setting; write NAME=VALUE"))?;
            given.insert(setting.0.to_owned(), setting.1.to_owned());
        }
        let targets = given.shift_remove("target").unwrap_or_else(|| "host".into());
        let for_target = |spelling: &str| {
            let target: Target = spelling.parse()?;
            Ok(Settings::new(self.backend.map(|backend| target.with_backend(backend)).unwrap_or(target), given.clone()))
        };
        targets.split(',').map(for_target).collect()
    }
}

/// For the default machine, so that a build gives the same files wherever it runs.
fn completed<'g>(pipeline: &Pipeline<'g>, given: &Schedule<'g>, size: &[i32], target: &Target) -> Result<Schedule<'g>> {
    let region = |rank: usize| Vec::from_iter((0..rank).map(|d| 0..size.get(d).copied().unwrap_or(1)));
    let inputs = pipeline.parameters().into_iter().filter_map(AnyParameter::input);
    let typical = inputs.fold(pipeline.query(given), |query, input| query.shape(input, region(input.rank())));
    let typical =
        pipeline.outputs().into_iter().fold(typical, |query, output| query.output(output, region(output.rank())));
    Ok(pipeline.auto_schedule_for(&typical, target, &Machine::default())?)
}

/// A setting may matter to only one of the targets.
fn check_all_were_read(generator: &str, all: &[Settings], pipeline: &Pipeline<'_>) -> Result<()> {
    let is_unread = |name: &&str| all.iter().all(|settings| !settings.was_read(name));
    let Some(name) = all[0].given().find(is_unread) else { return Ok(()) };
    let is_argument = pipeline.with_program(|program| {
        Ok(program
            .inputs
            .iter()
            .map(|each| &each.name)
            .chain(program.params.iter().map(|each| &each.name))
            .any(|own| own == name))
    })?;
    if is_argument {
        let remedy = "leave it out here, and pass it in each call";
        return Err(format!("`{name}` is an argument of the generated function; {remedy}").into());
    }
    let known: IndexSet<String> = all.iter().flat_map(Settings::declared).map(|(setting, _)| setting).collect();
    let known = if known.is_empty() { "none".into() } else { Vec::from_iter(known).join(", ") };
    Err(format!("{generator} has no setting `{name}`; it takes {known}").into())
}
