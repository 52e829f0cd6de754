//! Errors, and the place where they wait while a status code travels through generated code.

use std::any::Any;
use std::collections::HashMap;
use std::ffi::{CString, c_char};
use std::sync::Mutex;
use std::thread::{self, ThreadId};

use crate::{abi_types, lock};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns an error of the given kind with a formatted message.
macro_rules! bail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::Error::new($crate::ErrorKind::$kind, format!($($message)+)))
    };
}
pub(crate) use bail;

/// What class of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument is null, mistyped, misaligned, overlapping or read-only.
    Argument,
    /// A buffer is too small, or a size or coordinate is out of range.
    Bounds,
    /// Host or device memory ran out.
    Memory,
    /// The pipeline needs a device that this machine lacks.
    NoDevice,
    /// The device failed, or a kernel exceeds its limits or features.
    Device,
    /// The caller and the runtime were built for different versions of the ABI.
    Version,
    /// A condition that the pipeline or its schedule declares does not hold.
    Requirement,
    /// A bug in tintype.
    Internal,
    /// An extern stage failed.
    Extern,
}

impl ErrorKind {
    pub(crate) fn status(self) -> i32 {
        match self {
            Self::Argument => abi_types::TIN_ERROR_ARGUMENT,
            Self::Bounds => abi_types::TIN_ERROR_BOUNDS,
            Self::Memory => abi_types::TIN_ERROR_MEMORY,
            Self::NoDevice => abi_types::TIN_ERROR_NO_DEVICE,
            Self::Device => abi_types::TIN_ERROR_DEVICE,
            Self::Version => abi_types::TIN_ERROR_VERSION,
            Self::Requirement => abi_types::TIN_ERROR_REQUIREMENT,
            Self::Internal => abi_types::TIN_ERROR_INTERNAL,
            Self::Extern => abi_types::TIN_ERROR_EXTERN,
        }
    }

    pub(crate) fn from_status(status: i32) -> Self {
        match status {
            abi_types::TIN_ERROR_ARGUMENT => Self::Argument,
            abi_types::TIN_ERROR_BOUNDS => Self::Bounds,
            abi_types::TIN_ERROR_MEMORY => Self::Memory,
            abi_types::TIN_ERROR_NO_DEVICE => Self::NoDevice,
            abi_types::TIN_ERROR_DEVICE => Self::Device,
            abi_types::TIN_ERROR_VERSION => Self::Version,
            abi_types::TIN_ERROR_REQUIREMENT => Self::Requirement,
            abi_types::TIN_ERROR_EXTERN => Self::Extern,
            _ => Self::Internal,
        }
    }
}

/// A failure at run time. Its message names the cause and the remedy.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    excess: Option<Excess>,
}

/// For the compiler, which then tries another way: what a buffer was too large for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excess {
    /// The kernel's indices of 32 bits. The device could take it.
    Indices,
    /// The device.
    Device,
}

/// As text, since this is what `unwrap` and a `main` that returns an error show.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

impl Error {
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { kind, message, excess: None }
    }

    pub(crate) fn with_excess(self, excess: Excess) -> Self {
        Self { excess: Some(excess), ..self }
    }

    #[doc(hidden)]
    pub fn excess(&self) -> Option<Excess> {
        self.excess
    }

    /// What class of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// Why an extern stage, or a [`CustomDevice`](crate::gpu::CustomDevice), failed.
pub type ExternError = Box<dyn std::error::Error + Send + Sync>;

pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no reason given")
}

/// The last error message of each thread that has used a context.
#[derive(Default)]
pub(crate) struct ErrorSink(Mutex<HashMap<ThreadId, (CString, Option<Excess>)>>);

impl ErrorSink {
    /// Keeps the message for this thread and gives the status that stands for the error.
    pub(crate) fn report(&self, error: &Error) -> i32 {
        self.keep(&error.message, error.excess);
        error.kind.status()
    }

    pub(crate) fn set(&self, message: &str) {
        self.keep(message, None);
    }

    fn keep(&self, message: &str, excess: Option<Excess>) {
        let message = CString::new(message.replace('\0', "\\0")).unwrap_or_default();
        lock(&self.0).insert(thread::current().id(), (message, excess));
    }

    /// Removes this thread's message and joins it with the status it came with.
    pub(crate) fn take(&self, status: i32) -> Error {
        let (message, excess) = match lock(&self.0).remove(&thread::current().id()) {
            Some((message, excess)) => (message.to_string_lossy().into_owned(), excess),
            None => (format!("a call failed with status {status} and left no message"), None),
        };
        Error { kind: ErrorKind::from_status(status), message, excess }
    }

    /// Stays valid until this thread sets or takes a message: no other thread touches its entry.
    pub(crate) fn peek(&self) -> *const c_char {
        lock(&self.0).get(&thread::current().id()).map_or(c"".as_ptr(), |(message, _)| message.as_ptr())
    }
}
