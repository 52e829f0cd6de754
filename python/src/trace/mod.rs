//! The language, as a Python function sees it while it is traced.

mod combiner;
mod domains;
mod expr;
mod functions;
mod history;
mod loops;
mod number;
mod operators;
mod remarks;
mod stage;
mod stages;
mod update;

use std::cell::RefCell;
use std::rc::Rc;

pub use combiner::combine;
pub use domains::{Domain, domain, span};
pub use expr::Expr;
pub use functions::{apply, random};
pub use loops::{recursive, repeat, while_loop};
pub use number::{Literal, Number, Ty};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
pub use remarks::{checked, printed, require};
pub use stage::{Source, Stage};
pub use stages::{extend, filled, func, numbered_axes, table};
use tintype::traits::Ownable;
use tintype::{AnyExpr, Graph, Location, Owned};

use crate::errors::{guarded, in_python, raise};

const STATEMENT_STACK_BYTES: usize = 96 << 10;

thread_local! {
    static CURRENT: RefCell<Option<Rc<Trace>>> = const { RefCell::new(None) };
}

/// One run of a user's function on symbolic arguments.
pub struct Trace {
    pub graph: Graph,
    pub is_fast_math: bool,
    pub requirements: RefCell<Vec<Requirement>>,
    history: history::History,
}

/// What each call's sizes and parameters must meet.
pub struct Requirement {
    pub condition: Owned<AnyExpr<'static>>,
    pub message: String,
    pub location: Location,
}

/// The line of the user's code that is running.
pub struct Site {
    pub location: Location,
    /// The variable that gets the result of the call there, or else the name of the function that it is in.
    pub variable: String,
}

impl Site {
    pub fn current(py: Python<'_>) -> PyResult<Site> {
        static SITE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let found = SITE.import(py, "tintype_lang._source", "site")?.call0()?;
        let (file, line, column, variable): (String, u32, u32, String) = found.extract()?;
        Ok(Site { location: Location::new(&file, line, column), variable })
    }
}

impl Trace {
    /// The functions of the language add to a new trace, on this thread, until `work` returns.
    pub fn run<R>(is_fast_math: bool, work: impl FnOnce(&Trace) -> PyResult<R>) -> PyResult<R> {
        let trace = Rc::new(Trace {
            graph: Graph::new(),
            is_fast_math,
            requirements: RefCell::default(),
            history: Default::default(),
        });
        let outer = CURRENT.replace(Some(Rc::clone(&trace)));
        let result = guarded(|| work(&trace));
        CURRENT.set(outer);
        result
    }

    pub fn is_running() -> bool {
        CURRENT.with_borrow(Option::is_some)
    }

    pub fn current() -> PyResult<Rc<Trace>> {
        let Some(trace) = CURRENT.with_borrow(Clone::clone) else {
            raise!(
                PyRuntimeError,
                "stages and expressions exist only while a function under `@tt.jit` is traced, and on its thread; move \
                 this into such a function, and return the stages whose values you need"
            );
        };
        Ok(trace)
    }

    /// Adds a stage, an update or the like at the user's line, and raises the mistakes that it has.
    pub fn statement<R>(py: Python<'_>, build: impl FnOnce(&Trace, &str) -> PyResult<R>) -> PyResult<R> {
        // Python counts only its own frames, and a definition that makes stages recurses through ours.
        if stacker::remaining_stack().is_some_and(|bytes| bytes < STATEMENT_STACK_BYTES) {
            raise!(
                PyRecursionError,
                "definitions are nested too deeply; for a stage that reads itself, use `tt.recursive`"
            );
        }
        let (trace, site) = (Trace::current()?, Site::current(py)?);
        let made = guarded(|| site.location.blame(|| build(&trace, &site.variable)))?;
        match trace.graph.mistakes().first() {
            Some(mistake) => raise!(PyValueError, "{}", in_python(mistake)),
            None => Ok(made),
        }
    }

    pub fn get<H: Ownable>(&self, owned: &Owned<H>) -> PyResult<H::Borrowing<'_>> {
        let Some(handle) = owned.get_in(&self.graph) else {
            raise!(
                PyRuntimeError,
                "this stage or expression was kept from another trace, and has no meaning here; build it again, or pass \
                 it as an argument"
            );
        };
        Ok(handle)
    }

    pub fn require(&self, py: Python<'_>, condition: AnyExpr<'_>, message: String) -> PyResult<()> {
        let (condition, location) = (Owned::new(condition), Site::current(py)?.location);
        self.requirements.borrow_mut().push(Requirement { condition, message, location });
        Ok(())
    }
}
