//! `tintype_lang._core`: traces Python functions into pipelines, and calls those on arrays.
//!
//! `trace` gives the language NumPy's types and order of axes, `schedule` has the directives, and `call` runs the result.
//! Python's last axis is tintype's dimension 0, so every list of axes is reversed on its way in or out.

mod call;
mod dtypes;
mod errors;
mod schedule;
mod trace;

use pyo3::prelude::*;

/// Fills the cells that hold Python's objects. That lets other threads run, and one that forked then would find a cell locked.
#[pyfunction]
fn fill_lazy_cells(py: Python<'_>) -> PyResult<()> {
    let nothing = py.None().into_bound(py);
    dtypes::descr(py, tintype::ElementType::U8)?;
    dtypes::Scalar::of_numpy(&nothing)?;
    call::Library::of(&nothing)?;
    trace::Site::current(py).map(drop)
}

#[pymodule(gil_used = true)]
mod _core {
    #[pymodule_export]
    use crate::call::{Dispatcher, Plan, arrow_bytes, release_memory, set_threads};
    #[pymodule_export]
    use crate::errors::{InternalError, panic};
    #[pymodule_export]
    use crate::fill_lazy_cells;
    #[pymodule_export]
    use crate::schedule::{Loop, Part, Schedule};
    #[pymodule_export]
    use crate::trace::{Domain, Expr, Stage, apply, checked, combine, domain, extend, filled, func, printed};
    #[pymodule_export]
    use crate::trace::{random, recursive, repeat, require, span, table, while_loop};

    #[pymodule_export]
    const IS_OPTIMISED: bool = !cfg!(debug_assertions);
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
