//! The `NAME=VALUE` settings of one app, checked against its declaration.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tintype::{ElementType, Target};

use crate::app::{App, Input, Kind, Parameter};

/// Chooses among the element types of an app's first input.
const TYPE: &str = "type";

const MAX_EXTENT: u32 = 16_384;

/// Everything that decides what an app builds and is called with.
pub struct Options {
    pub app: &'static App,
    /// The pipeline's name.
    pub function: String,
    pub target: Target,
    /// That of the first input, once a setting or a file has chosen it.
    pub chosen_element: Option<ElementType>,
    values: BTreeMap<&'static str, String>,
    files: BTreeMap<&'static str, PathBuf>,
}

impl Options {
    pub fn new(app: &'static App, target: Target, settings: &[impl AsRef<str>]) -> Result<Options> {
        let (values, files) = (BTreeMap::new(), BTreeMap::new());
        let mut options = Options { app, function: app.name.into(), target, chosen_element: None, values, files };
        for setting in settings.iter().map(AsRef::as_ref) {
            let Some((name, value)) = setting.split_once('=') else {
                bail!("`{setting}` is not a setting; write NAME=VALUE");
            };
            options.set(name, value)?;
        }
        Ok(options)
    }

    pub fn for_benchmark(app: &'static App, target: Target) -> Result<Options> {
        Options::new(app, target, app.benchmark_settings)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let app = self.app;
        let elements = app.elements();
        if let Some(parameter) = app.parameters.iter().find(|parameter| parameter.name == name) {
            ensure!(accepts(&parameter.kind, value), "`{name}` cannot be `{value}`; give {}", domain(&parameter.kind));
            self.values.insert(parameter.name, value.into());
        } else if let Some(input) = app.further_inputs().iter().find(|input| input.name == name) {
            self.files.insert(input.name, value.into());
        } else if name == TYPE && elements.len() > 1 {
            let element = elements.iter().copied().find(|element| element.to_string() == value);
            let refusal = || format!("`{TYPE}` cannot be `{value}`; give {}", alternatives(elements));
            self.chosen_element = Some(element.with_context(refusal)?);
        } else {
            let known: Vec<_> = describe(app).iter().map(Setting::with_default).collect();
            let remedy = if known.is_empty() { "none".into() } else { known.join(", ") };
            bail!("{} has no parameter `{name}`; it takes {remedy}", app.name);
        }
        Ok(())
    }

    /// Sets what is built in of the first input's extents.
    pub fn fit(&mut self, extents: &[usize]) -> Result<()> {
        for &Parameter { name, ref kind, .. } in self.app.parameters {
            if let &Kind::PowerOfTwo(dimension) = kind {
                let value = extents[dimension].to_string();
                ensure!(accepts(kind, &value), "the input's {name} is {value}; make it {}", domain(kind));
                let given = self.values.entry(name).or_insert(value.clone());
                ensure!(*given == value, "the input's {name} is {value}; leave out `{name}={given}`");
            }
        }
        Ok(())
    }

    /// Those of each input of the benchmark, with any that a setting gives.
    pub fn benchmark_extents(&self) -> Vec<Vec<usize>> {
        let mut extents = Vec::from_iter(self.app.inputs.iter().map(|input| input.benchmark_extents.to_vec()));
        for parameter in self.app.parameters {
            if let Kind::PowerOfTwo(dimension) = parameter.kind {
                extents[0][dimension] = self.number(parameter.name) as usize;
            }
        }
        extents
    }

    pub fn output_extents(&self, inputs: &[Vec<usize>]) -> Result<Vec<usize>> {
        (self.app.output.extents)(&Vec::from_iter(inputs.iter().map(Vec::as_slice)), self)
    }

    pub fn output_element(&self) -> ElementType {
        self.app.output.element.unwrap_or_else(|| self.element())
    }

    /// The element type of the first input.
    pub fn element(&self) -> ElementType {
        self.chosen_element.unwrap_or(self.app.elements()[0])
    }

    /// The value of one of the app's parameters.
    pub fn word(&self, name: &str) -> &str {
        let parameter = self.app.parameters.iter().find(|parameter| parameter.name == name);
        self.values.get(name).map_or(parameter.expect("an app declares its parameters").default, String::as_str)
    }

    pub fn number(&self, name: &str) -> f64 {
        self.word(name).parse().expect("numbers are checked when they are set")
    }

    /// The scalars to pass in each call.
    pub fn arguments(&self) -> impl Iterator<Item = (ElementType, f64)> {
        self.app.parameters.iter().filter_map(|parameter| match parameter.kind {
            Kind::Argument(element, _) => Some((element, self.number(parameter.name))),
            _ => None,
        })
    }

    /// The file of an input after the first.
    pub fn file(&self, Input { name, .. }: &Input) -> Result<&Path> {
        let path = self.files.get(name).map(PathBuf::as_path);
        path.with_context(|| format!("{} needs the input `{name}`; add {name}=FILE", self.app.name))
    }
}

/// A `NAME=VALUE` that an app takes.
pub struct Setting {
    pub name: &'static str,
    pub default: String,
    pub help: String,
    /// If not, the pipeline takes it in each call.
    pub is_built_in: bool,
}

impl Setting {
    pub fn with_default(&self) -> String {
        format!("{}={}", self.name, self.default)
    }
}

pub fn describe(app: &App) -> Vec<Setting> {
    let elements = app.elements();
    let element = (elements.len() > 1).then(|| {
        let help = format!("the samples' type, which `run` takes from INPUT: {}", alternatives(elements));
        Setting { name: TYPE, default: elements[0].to_string(), help, is_built_in: true }
    });
    let files = app.further_inputs().iter().map(|&Input { name, .. }| Setting {
        name,
        default: "FILE".into(),
        help: "a further input".into(),
        is_built_in: false,
    });
    let parameters = app.parameters.iter().map(|Parameter { name, default, kind, help }| Setting {
        name,
        default: default.to_string(),
        help: format!("{help}: {}", domain(kind)),
        is_built_in: !matches!(kind, Kind::Argument(..) | Kind::OutputExtent),
    });
    element.into_iter().chain(files).chain(parameters).collect()
}

pub fn alternatives(choices: &[impl ToString]) -> String {
    choices.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ")
}

fn accepts(kind: &Kind, value: &str) -> bool {
    match kind {
        Kind::Argument(element, range) | Kind::Constant(element, range) => value.parse().is_ok_and(|number: f64| {
            range.contains(&number) && (*element == ElementType::F32 || number.fract() == 0.0)
        }),
        Kind::Side(range) => value.parse().is_ok_and(|side| range.contains(&side) && side % 2 == 1),
        Kind::PowerOfTwo(_) => value.parse().is_ok_and(|extent: u32| extent.is_power_of_two() && extent <= MAX_EXTENT),
        Kind::OutputExtent => value.parse().is_ok_and(|extent| (1..=MAX_EXTENT).contains(&extent)),
        Kind::Choice(words) => words.contains(&value),
    }
}

fn domain(kind: &Kind) -> String {
    match kind {
        Kind::Argument(element, range) | Kind::Constant(element, range) => {
            let noun = if *element == ElementType::F32 { "a number" } else { "a whole number" };
            format!("{noun} from {} to {}", range.start(), range.end())
        }
        Kind::Side(range) => format!("an odd number from {} to {}", range.start(), range.end()),
        Kind::PowerOfTwo(_) => format!("a power of two up to {MAX_EXTENT}"),
        Kind::OutputExtent => format!("a whole number from 1 to {MAX_EXTENT}"),
        Kind::Choice(words) => alternatives(words),
    }
}
