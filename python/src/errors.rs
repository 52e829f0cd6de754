//! tintype's errors and panics as Python's exceptions.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use pyo3::exceptions::{PyIndexError, PyMemoryError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use tintype::{CompileError, CompileErrorKind, Error, ErrorKind, TuneError};

pyo3::create_exception!(tintype_lang, InternalError, PyRuntimeError, "A bug in tintype.");

/// Returns an exception of the given class, with a formatted message.
macro_rules! raise {
    ($class:ident, $($message:tt)+) => {
        return Err(pyo3::exceptions::$class::new_err(format!($($message)+)))
    };
}
pub(crate) use raise;

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

/// Remedies name Rust's methods, and these are Python's.
const NAMES: [(&str, &str); 3] = [("`clamp`", "`clip`"), ("`where_`", "`where`"), ("`Idx`", "index")];

pub fn in_python(message: impl ToString) -> String {
    NAMES.iter().fold(message.to_string(), |message, (rust, python)| message.replace(rust, python))
}

impl<T> OrRaise<T> for Result<T, Error> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| match error.kind() {
            ErrorKind::Argument | ErrorKind::Requirement => PyValueError::new_err(in_python(error)),
            ErrorKind::Bounds => PyIndexError::new_err(in_python(error)),
            ErrorKind::Memory => PyMemoryError::new_err(in_python(error)),
            ErrorKind::Internal => InternalError::new_err(in_python(error)),
            _ => PyRuntimeError::new_err(in_python(error)),
        })
    }
}

impl<T> OrRaise<T> for Result<T, CompileError> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| match error.kind() {
            CompileErrorKind::Mistakes | CompileErrorKind::Unsupported => PyValueError::new_err(in_python(error)),
            CompileErrorKind::Io => PyOSError::new_err(in_python(error)),
            _ => PyRuntimeError::new_err(in_python(error)),
        })
    }
}

impl<T> OrRaise<T> for Result<T, TuneError> {
    fn or_raise(self) -> PyResult<T> {
        self.or_else(|error| match error {
            TuneError::Compile(error) => Err(error).or_raise(),
            TuneError::Run(error) => Err(error).or_raise(),
        })
    }
}

impl<T> OrRaise<T> for Result<T, tintype::ParseError> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| PyValueError::new_err(in_python(error)))
    }
}

/// For the language's closures, which cannot fail: takes an exception straight to the [`guarded`] around them.
pub fn or_unwind<T>(result: PyResult<T>) -> T {
    result.unwrap_or_else(|error| resume_unwind(Box::new(error)))
}

/// A panic becomes an `InternalError`. PyO3's own would pass through `except Exception`.
pub fn guarded<T>(work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| Err(exception_of(payload)))
}

fn exception_of(payload: Box<dyn Any + Send>) -> PyErr {
    payload.downcast::<PyErr>().map(|error| *error).unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        InternalError::new_err(format!("tintype has a bug, which is worth reporting: {}", message.unwrap_or("a panic")))
    })
}

/// For the test of the above.
#[pyfunction]
pub fn panic(message: &str) {
    panic!("{message}");
}
