//! Refuses a value that was read from a stage which has since been updated.
//!
//! A Python variable keeps what it read. An expression is a formula, and would read the stage again.

use std::cell::RefCell;

use pyo3::prelude::*;
use tintype::{AnyExpr, AnyFunc, Owned};

use super::{Number, Site, Trace};
use crate::errors::raise;

#[derive(Default)]
pub struct History {
    /// The stage of each update so far.
    updated: RefCell<Vec<Owned<AnyFunc<'static>>>>,
    /// The reads of stages at fixed points, with their lines.
    fixed_reads: RefCell<Vec<(Owned<AnyExpr<'static>>, u32)>>,
}

fn refuse(stage: AnyFunc<'_>, when: &str) -> PyResult<()> {
    let name = stage.name();
    raise!(
        PyValueError,
        "a value that was read from `{name}` is used {when}, and would change with it; read it again where it is used, or \
         keep the old values in one stage and update a copy of that"
    );
}

impl Trace {
    pub(super) fn update_count(&self) -> usize {
        self.history.updated.borrow().len()
    }

    /// `made_at` is the count of updates when `value` was made.
    pub(super) fn check_is_current(&self, value: AnyExpr<'_>, made_at: usize) -> PyResult<()> {
        let mut since = self.history.updated.borrow()[made_at..].to_vec();
        since.dedup();
        for stage in &since {
            let stage = self.get(stage)?;
            if !value.reads_of(stage).is_empty() {
                return refuse(stage, "after an update of that stage");
            }
        }
        Ok(())
    }

    pub(super) fn note_fixed_reads(&self, py: Python<'_>, reads: &[AnyExpr<'_>]) -> PyResult<()> {
        let line = Site::current(py)?.location.line();
        self.history.fixed_reads.borrow_mut().extend(reads.iter().map(|&read| (Owned::new(read), line)));
        Ok(())
    }

    /// An update that loops reads its values again at each point, where one from an earlier line seems to be read once.
    pub(super) fn note_update<'g>(&self, stage: AnyFunc<'g>, values: &[Number<'g>], loops: bool) -> PyResult<()> {
        for value in values.iter().filter(|_| loops) {
            let line = Site::current(value.py)?.location.line();
            let is_earlier = |read| {
                let (read, all) = (Owned::new(read), self.history.fixed_reads.borrow());
                all.iter().rfind(|each| each.0 == read).is_some_and(|each| each.1 < line)
            };
            if value.expr.reads_of(stage).into_iter().any(is_earlier) {
                return refuse(stage, "all through an update of that stage");
            }
        }
        self.history.updated.borrow_mut().push(Owned::new(stage));
        Ok(())
    }
}
