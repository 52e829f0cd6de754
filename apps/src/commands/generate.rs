//! `generate`: an app as files, with the flags of Halide's generators.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;
use tintype::{Artifact, Graph};

use crate::app::Kind;
use crate::apps;
use crate::files::atomic;
use crate::options::Options;

#[derive(Args)]
pub struct Generate {
    /// One of those that `list` prints
    #[arg(short = 'g', value_name = "APP")]
    app: String,
    /// Where to write FUNCTION.EXTENSION; it is made if absent
    #[arg(short = 'o', value_name = "DIR")]
    folder: PathBuf,
    /// The kinds of file, such as stmt,c_source,c_header
    #[arg(short = 'e', value_name = "KIND", value_delimiter = ',', required = true)]
    kinds: Vec<Artifact>,
    /// The name of the function and the files [default: APP]
    #[arg(short = 'f', value_name = "FUNCTION")]
    function: Option<String>,
    /// target=T [default: host], and the parameters to build in; see `list --long`
    #[arg(value_name = "NAME=VALUE")]
    settings: Vec<String>,
}

impl Generate {
    pub fn execute(self) -> Result<()> {
        let options = self.options()?;
        let graph = Graph::new();
        let (pipeline, schedule) = (options.app.build)(&graph, &options);
        // All are compiled before any is written, so that a mistake leaves no mix of old and new files.
        let emit = |&kind| pipeline.emit(&schedule, &options.target, kind);
        let contents = self.kinds.iter().map(emit).collect::<Result<Vec<_>, _>>()?;

        fs::create_dir_all(&self.folder).map_err(|cause| {
            anyhow!("cannot make the folder `{}`: {cause}; give -o a writable place", self.folder.display())
        })?;
        for (kind, bytes) in self.kinds.iter().zip(contents) {
            atomic::write(&self.folder.join(format!("{}.{}", options.function, kind.extension())), &bytes)?;
        }
        Ok(())
    }

    fn options(&self) -> Result<Options> {
        let app = apps::find(&self.app)?;
        let target = self.settings.iter().rev().find_map(|setting| setting.strip_prefix("target="));
        let settings: Vec<_> = self.settings.iter().filter(|setting| !setting.starts_with("target=")).collect();
        let mut options = Options::new(app, target.unwrap_or("host").parse()?, &settings)?;

        let scalars = app.parameters.iter().filter(|parameter| matches!(parameter.kind, Kind::Argument(..)));
        let mut arguments = scalars.map(|scalar| scalar.name).chain(app.inputs.iter().map(|input| input.name));
        if let Some(name) = arguments.find(|name| options.is_set(name)) {
            bail!("`{name}` is an argument of the generated function; leave it out here, and pass it in each call");
        }
        if let Some(function) = &self.function {
            let is_word = !function.is_empty() && function.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            ensure!(is_word, "`{function}` cannot name a function; use letters, digits and `_`");
            options.function.clone_from(function);
        }
        Ok(options)
    }
}
