//! Warnings about directives that had less effect than they asked for.

use indexmap::IndexMap;

use crate::ir::{Diagnostic, Location, Variable};

/// Passes copy loops and buffers for edges and tails, where less is expected. So a directive gets a
/// warning only if it fell short in every copy, and then only one.
#[derive(Default)]
pub struct Shortfalls {
    /// `None` once some copy has done as it was asked.
    directives: IndexMap<(Location, String), Option<Diagnostic>>,
}

impl Shortfalls {
    pub fn met(&mut self, subject: &Variable) {
        if let Some(location) = subject.location {
            self.directives.insert((location, subject.name.clone()), None);
        }
    }

    pub fn missed(&mut self, subject: &Variable, cause: String, remedy: &str) {
        if let Some(location) = subject.location {
            let warning = Diagnostic::new(location, cause, remedy);
            self.directives.entry((location, subject.name.clone())).or_insert(Some(warning));
        }
    }

    pub fn warnings(self) -> impl Iterator<Item = Diagnostic> {
        self.directives.into_values().flatten()
    }
}
