//! The command line.

mod bench;
mod filter;
mod generate;
mod list;
mod profile;
mod progress;
mod run;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::{Args, Parser, ValueEnum};
use tintype::{Backend, Compiled, Target};

use crate::app::App;
use crate::apps;
use crate::call::Scheduling;

/// Runs, times and exports image filters written in tintype.
#[derive(Parser)]
#[command(name = "tintype-apps", version)]
pub enum Command {
    /// Print the names of the apps
    List(list::List),
    /// Filter a photo or a .npy array
    Run(run::Run),
    /// Time the apps on random data
    Bench(bench::Bench),
    /// Compile an app to files
    Generate(generate::Generate),
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        match self {
            Command::List(list) => list.execute()?,
            Command::Run(run) => run.execute()?,
            Command::Bench(bench) => bench.execute()?,
            Command::Generate(generate) => return Ok(generate.execute()),
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Args)]
struct Machine {
    /// Such as host, host-vulkan or x86-64-linux-avx2
    #[arg(long, value_name = "T", default_value = "host")]
    target: String,
    /// cranelift or c [default: cranelift]
    #[arg(long, value_name = "B")]
    backend: Option<Backend>,
    /// The app's own schedule, the automatic one, or one that is tuned on the input [default: hand, if it has one]
    #[arg(long, value_name = "S")]
    schedule: Option<Scheduler>,
    /// How long `--schedule tuned` takes for each app
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    tune_for: u16,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Scheduler {
    Hand,
    Auto,
    Tuned,
}

impl Machine {
    fn target(&self) -> Result<Target> {
        let target: Target = self.target.parse()?;
        Ok(self.backend.map(|backend| target.with_backend(backend)).unwrap_or(target))
    }

    fn scheduling(&self, app: &App) -> Result<Scheduling> {
        Ok(match self.schedule {
            None | Some(Scheduler::Hand) if apps::has_hand_schedule(app) => Scheduling::Hand,
            Some(Scheduler::Hand) => {
                bail!("{} has no hand schedule; leave out --schedule, or give auto or tuned", app.name)
            }
            None | Some(Scheduler::Auto) => Scheduling::Automatic,
            Some(Scheduler::Tuned) => Scheduling::Tuned(Duration::from_secs(self.tune_for.into())),
        })
    }

    fn says_profile(&self) -> bool {
        self.target.split('-').any(|word| word == "profile")
    }
}

/// As `println!`, which panics if nothing reads the output.
fn print_line(line: impl std::fmt::Display) -> Result<()> {
    writeln!(io::stdout(), "{line}")
        .map_err(|cause| anyhow!("cannot write to standard output: {cause}; keep it open, or send it to a file"))
}

/// Tells where the compiler could not do as a schedule asked.
fn print_warnings(compiled: &Compiled) {
    for warning in compiled.warnings() {
        let _ = writeln!(io::stderr(), "warning: {warning}");
    }
}
