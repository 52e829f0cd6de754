//! `generate`: each app as a generator.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Args;
use tintype::Generators;

use crate::apps;
use crate::call::build_with_default_schedule;
use crate::options::{Options, Setting, describe};

#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct Generate {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Generate {
    pub fn execute(self) -> ExitCode {
        // That option schedules for the size that it gives.
        let is_scheduled_later =
            self.arguments.iter().any(|word| word.as_encoded_bytes().starts_with(b"--auto-schedule"));
        let generators = apps::all().fold(Generators::new(), |generators, app| {
            generators.with(app.name, app.summary, move |graph, settings| {
                let mut chosen = Vec::new();
                for Setting { name, default, help, .. } in describe(app).into_iter().filter(|each| each.is_built_in) {
                    chosen.push(format!("{name}={}", settings.value(name, default, &help)));
                }
                let options = Options::new(app, settings.target().clone(), &chosen)?;
                Ok(if is_scheduled_later {
                    (app.build)(graph, &options)
                } else {
                    build_with_default_schedule(graph, &options)?
                })
            })
        });
        generators.run(["tintype-apps generate".into()].into_iter().chain(self.arguments))
    }
}
