//! Why a pipeline did not compile.

use std::{fmt, io};

use tintype_runtime::{Error, ErrorKind};

use crate::ir::Diagnostic;

/// Why a pipeline did not compile. Its message names the cause and the remedy.
#[derive(Clone)]
pub struct CompileError {
    kind: CompileErrorKind,
    message: String,
    mistakes: Vec<Diagnostic>,
}

/// What class of thing kept a pipeline from compiling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CompileErrorKind {
    /// The algorithm or the schedule has [mistakes](CompileError::mistakes).
    Mistakes,
    /// What was asked for cannot be made: the target does not run here or has no such artifact, or the variants conflict.
    Unsupported,
    /// A tool, such as the C compiler or `ptxas`, is missing or failed.
    Toolchain,
    /// A file or a folder cannot be written or read.
    Io,
}

impl CompileError {
    /// What class of thing went wrong.
    pub fn kind(&self) -> CompileErrorKind {
        self.kind
    }

    /// The mistakes in the algorithm or the schedule. An error of another kind has none.
    pub fn mistakes(&self) -> &[Diagnostic] {
        &self.mistakes
    }

    /// As the error of a call that had to compile.
    pub(super) fn in_call(self) -> Error {
        let is_users = matches!(self.kind, CompileErrorKind::Mistakes | CompileErrorKind::Unsupported);
        Error::new(if is_users { ErrorKind::Argument } else { ErrorKind::Internal }, self.message)
    }

    pub(super) fn unsupported(message: String) -> Self {
        Self { kind: CompileErrorKind::Unsupported, message, mistakes: Vec::new() }
    }

    pub(super) fn toolchain(message: String) -> Self {
        Self { kind: CompileErrorKind::Toolchain, message, mistakes: Vec::new() }
    }

    pub(super) fn io(message: String) -> Self {
        Self { kind: CompileErrorKind::Io, message, mistakes: Vec::new() }
    }
}

pub(super) fn no_room(error: io::Error) -> CompileError {
    CompileError::io(format!("cannot write to the temporary folder: {error}; set TMPDIR to one that can be written"))
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// As `Display`, since this is what `unwrap` and a `main` that returns an error show.
impl fmt::Debug for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for CompileError {}

#[doc(hidden)]
impl From<Vec<Diagnostic>> for CompileError {
    fn from(mistakes: Vec<Diagnostic>) -> Self {
        let message = mistakes.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
        Self { kind: CompileErrorKind::Mistakes, message, mistakes }
    }
}
