//! `list`: the apps and their settings.

use std::num::NonZero;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use tintype::Target;

use super::print_line;
use crate::app::App;
use crate::apps;
use crate::files::npy::dtype;
use crate::options::{Options, describe};

#[derive(Args)]
pub struct List {
    /// Also say what each app does, and list its settings with their defaults
    #[arg(short, long)]
    long: bool,
    /// Describe each app's benchmark, for another program to repeat
    #[arg(long, conflicts_with = "long")]
    json: bool,
}

impl List {
    pub fn execute(self) -> Result<()> {
        if self.json {
            let describe = |apps: &'static [App]| apps.iter().map(benchmark).collect::<Result<Vec<_>>>();
            let (standard, everyday) = (describe(apps::STANDARD)?, describe(apps::everyday::ALL)?);
            let unscheduled = describe(apps::unscheduled::ALL)?;
            let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
            return print_line(format_args!(
                "{:#}",
                json!({ "threads": threads, "apps": standard, "everyday": everyday, "unscheduled": unscheduled })
            ));
        }
        for app in apps::all() {
            if !self.long {
                print_line(app.name)?;
                continue;
            }
            print_line(format_args!("{:<18}{}", app.name, app.summary))?;
            for setting in describe(app) {
                print_line(format_args!("  {:<16}{}", setting.with_default(), setting.help))?;
            }
        }
        Ok(())
    }
}

fn benchmark(app: &'static App) -> Result<Value> {
    let options = Options::for_benchmark(app, Target::host())?;
    let inputs = app.inputs.iter().map(|input| {
        let (dtype, extents) = (dtype(input.elements[0]).1, input.benchmark_extents);
        json!({ "name": input.name, "dtype": dtype, "extents": extents, "limit": input.benchmark_limit })
    });
    let scalars = options.arguments().map(|(element, value)| json!({ "dtype": dtype(element).1, "value": value }));
    let extents = options.output_extents(&options.benchmark_extents())?;
    Ok(json!({
        "app": app.name,
        "output": { "dtype": dtype(options.output_element()).1, "extents": extents },
        "settings": app.benchmark_settings,
        "inputs": inputs.collect::<Value>(),
        "scalars": scalars.collect::<Value>(),
    }))
}
