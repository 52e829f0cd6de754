//! What the nest builder knows of each stage, for people and for schedulers.

use std::fmt;

use super::{Scalar, StageId};

/// A fact about the statements that follow it. It has no effect.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    /// `None` if it is about an input.
    pub stage: Option<StageId>,
    /// Of the stage, or of one of its buffers. It is the user's, so it must be escaped.
    pub name: String,
    pub fact: Fact,
}

/// Code that is compiled has only the first two, and no `Repetition`. The rest need the sizes of one call.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    /// The first definition starts.
    Compute(Option<Repetition>),
    Update,
    Storage(Footprint),
    /// What a definition does at one point.
    Point {
        /// A sign such as `+`, or the name of a function.
        operator: Option<String>,
        is_atomic: bool,
        /// How many copies it holds of each inlined stage, by name.
        inlined: Vec<(usize, String)>,
    },
    /// One step of an inline reduction.
    Accumulate,
    /// So many iterations ahead.
    Prefetch(i64),
}

/// How many points of a stage are computed for each that is needed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Repetition {
    pub factor: f64,
    /// Whether it comes from samples that differ.
    pub is_estimate: bool,
}

/// The memory of one value of a stage.
#[derive(Clone, Debug, PartialEq)]
pub struct Footprint {
    pub element: Scalar,
    /// The greatest, by dimension, where it is known.
    pub extents: Vec<Option<i128>>,
    /// The dimensions that are rings, with their names.
    pub folded: Vec<(usize, String)>,
    /// Whether it is allocated further out than it is stored.
    pub is_hoisted: bool,
}

impl Footprint {
    pub fn bytes(&self) -> Option<f64> {
        self.extents.iter().try_fold(f64::from(self.element.bytes()), |bytes, extent| Some(bytes * (*extent)? as f64))
    }
}

/// An extent, or `?` if it is unknown.
pub fn shown_extent(extent: Option<i128>) -> String {
    extent.map_or("?".into(), |extent| extent.to_string())
}

pub fn shown_bytes(bytes: f64) -> String {
    match bytes {
        ..1024.0 => format!("{bytes} B"),
        ..1048576.0 => format!("{:.1} KiB", bytes / 1024.0),
        ..1073741824.0 => format!("{:.1} MiB", bytes / 1048576.0),
        _ => format!("{:.1} GiB", bytes / 1073741824.0),
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match &self.fact {
            Fact::Compute(None) => write!(f, "compute {name}"),
            Fact::Compute(Some(repetition)) => write!(f, "compute {name}, {repetition}"),
            Fact::Update => write!(f, "update {name}"),
            Fact::Storage(footprint) => {
                write!(f, "{} {name}: {footprint}", if footprint.is_hoisted { "allocate" } else { "store" })
            }
            Fact::Point { operator, is_atomic, inlined } => {
                f.write_str(if *is_atomic { "atomic " } else { "" })?;
                match operator.as_deref().unwrap_or_default() {
                    function if function.chars().any(char::is_alphanumeric) => {
                        write!(f, "{name} = {function}(.., {name})")?
                    }
                    sign => write!(f, "{name} {sign}= ..")?,
                }
                let listed: Vec<String> = inlined.iter().map(|(count, name)| format!("{count} × {name}")).collect();
                if listed.is_empty() { Ok(()) } else { write!(f, " (inlines {})", listed.join(", ")) }
            }
            Fact::Accumulate => f.write_str(name),
            Fact::Prefetch(distance) => write!(f, "prefetch {name}, {distance} ahead"),
        }
    }
}

impl fmt::Display for Repetition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (about, digits) = if self.is_estimate { ("about ", 1) } else { ("", 2) };
        match format!("{:.digits$}", self.factor) {
            factor if factor.parse() == Ok(1.0) => write!(f, "{about}once"),
            factor => write!(f, "{about}{factor} times over"),
        }
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extents: Vec<String> = self.extents.iter().copied().map(shown_extent).collect();
        write!(f, "{}[{}]", self.element, extents.join(", "))?;
        self.bytes().map_or(Ok(()), |bytes| write!(f, ", {}", shown_bytes(bytes)))?;
        self.folded.iter().try_for_each(|(_, name)| write!(f, ", {name} folded"))
    }
}
