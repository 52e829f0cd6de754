//! Checks and prints that act when the pipeline runs.

use pyo3::prelude::*;
use tintype::AnyExpr;

use super::{Expr, Number, Trace};
use crate::errors::raise;

#[pyfunction]
pub fn require(condition: &Bound<'_, PyAny>, message: String) -> PyResult<()> {
    let trace = Trace::current()?;
    let condition = Number::extract(&trace, condition)?;
    if !condition.is_uniform {
        raise!(
            PyValueError,
            "`require` tests only shapes and parameters; to test a value at each point, use `tt.checked`"
        );
    }
    trace.require(condition.py, condition.truth().into(), message)
}

type Remark = for<'g> fn(AnyExpr<'g>, tintype::Expr<'g, bool>, &str, &[AnyExpr<'g>]) -> AnyExpr<'g>;

fn remarked([value, condition, shown]: [&Bound<'_, PyAny>; 3], text: &str, remark: Remark) -> PyResult<Expr> {
    Trace::statement(value.py(), |trace, _| {
        let (value, condition) = (Number::extract(trace, value)?, Number::extract(trace, condition)?);
        let shown = Vec::from_iter(Number::extract_all(trace, shown)?.iter().map(|each| each.expr));
        Ok(Expr::new(Number::varying(value.py, trace, remark(value.expr, condition.truth(), text, &shown), value.ty)))
    })
}

#[pyfunction]
pub fn checked<'py>(
    value: &Bound<'py, PyAny>,
    condition: &Bound<'py, PyAny>,
    message: &str,
    shown: &Bound<'py, PyAny>,
) -> PyResult<Expr> {
    remarked([value, condition, shown], message, |value, condition, text, shown| value.require(condition, text, shown))
}

#[pyfunction]
pub fn printed<'py>(
    value: &Bound<'py, PyAny>,
    condition: &Bound<'py, PyAny>,
    label: &str,
    shown: &Bound<'py, PyAny>,
) -> PyResult<Expr> {
    remarked([value, condition, shown], label, |value, condition, text, shown| value.print_when(condition, text, shown))
}
