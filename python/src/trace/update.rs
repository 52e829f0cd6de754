//! Assignments to stages.
//!
//! Python runs `f[i] += v` as `f[i] = f[i] + v`. Only an update by an operator may be reordered or run in parallel, so a
//! value remembers the operation that made it.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tintype::{AnyCombiner, AnyExpr, AnyFunc, Owned, Place, Type, Update};

use super::stages::assigned;
use super::{Expr, Number, Source, Stage, Trace, Ty};
use crate::dtypes::Kind;
use crate::errors::raise;

const OPERATORS: [&str; 11] = [
    "add",
    "subtract",
    "multiply",
    "minimum",
    "maximum",
    "fmin",
    "fmax",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "saturating_add",
];

#[derive(Clone)]
pub enum Origin {
    /// The operands have no origins of their own.
    Operation(&'static str, Arc<[Expr; 2]>),
    /// With which of its results the value is.
    Combination(Arc<Combination>, usize),
}

pub struct Combination {
    pub combiner: Owned<AnyCombiner<'static>>,
    pub earlier: Vec<Owned<AnyExpr<'static>>>,
    pub later: Vec<Owned<AnyExpr<'static>>>,
}

impl Origin {
    pub fn of_operation(name: &str, operands: &[Number<'_>]) -> Option<Origin> {
        let (name, &[a, b]) = (OPERATORS.into_iter().find(|&each| each == name)?, operands) else { return None };
        Some(Origin::Operation(name, Arc::new([a, b].map(Expr::new))))
    }
}

pub fn updatable<'g>(stage: &Stage, trace: &'g Trace) -> PyResult<AnyFunc<'g>> {
    let name = &stage.name;
    let Source::Func(func) = &stage.source else {
        raise!(
            PyTypeError,
            "`{name}` is read-only; update a copy, which `tt.func(lambda *at: {name}[at], shape={name}.shape)` makes"
        );
    };
    if let Some(ty) = stage.types.iter().find(|ty| !matches!(ty, Ty::Typed(_))) {
        raise!(PyTypeError, "`{name}` holds a Python {}, which cannot be updated; define it with `dtype=`", ty.name());
    }
    trace.get(func)
}

pub fn assign<'g>(stage: &Stage, trace: &'g Trace, index: &Bound<'g, PyAny>, value: &Bound<'g, PyAny>) -> PyResult<()> {
    let (func, point, values) =
        (updatable(stage, trace)?, stage.point(trace, index)?, Number::extract_all(trace, value)?);
    if values.len() != stage.types.len() {
        raise!(
            PyValueError,
            "`{}` holds {} values at each point, but is given {}; assign a tuple with one for each, since `+=` would \
             join two tuples",
            stage.name,
            stage.types.len(),
            values.len()
        );
    }
    let objects = value.cast::<PyTuple>().map_or_else(|_| vec![value.clone()], Vec::from_iter);
    let origins = objects.iter().map(|each| each.cast::<Expr>().ok()?.get().origin.clone()).collect::<Option<Vec<_>>>();
    let (origins, old) = (origins.unwrap_or_default(), stage.numbers_at(index.py(), trace, &point)?);
    let terms = origins.iter().zip(&old).map(|(origin, &old)| term_of(origin, old)).collect::<PyResult<Vec<_>>>()?;
    let update = match terms.into_iter().collect::<Option<Vec<_>>>() {
        _ if let Some(combination) = combination_of(&origins, &old) => {
            let later = combination.later.iter().map(|each| trace.get(each)).collect::<PyResult<Vec<_>>>()?;
            func.at_mut(&point).combine(trace.get(&combination.combiner)?, later)
        }
        Some(terms) if !terms.is_empty() && terms.iter().all(|term| term.0 == terms[0].0) => {
            by_operator(terms[0].0, func.at_mut(&point), terms.iter().map(|term| term.1).collect())
        }
        _ => func.at_mut(&point).set(assigned(&values, &stage.types)?),
    };
    trace.note_update(func, &values, !update.any_loops().is_empty())
}

fn combination_of<'a>(origins: &'a [Origin], old: &[Number<'_>]) -> Option<&'a Combination> {
    let Origin::Combination(whole, _) = origins.first()? else { return None };
    let is_part = |(position, origin): (usize, &Origin)| matches!(origin, Origin::Combination(other, at) if Arc::ptr_eq(whole, other) && *at == position);
    let starts_from_old = whole.earlier.iter().cloned().eq(old.iter().map(|each| Owned::new(each.expr)));
    (starts_from_old && origins.iter().enumerate().all(is_part)).then_some(whole)
}

/// The operator and the term that take `old` to a value, if they give just what NumPy's assignment would.
fn term_of<'g>(origin: &Origin, old: Number<'g>) -> PyResult<Option<(&'static str, AnyExpr<'g>)>> {
    let &Origin::Operation(name, ref operands) = origin else { return Ok(None) };
    let (a, b) = (operands[0].number(old.py, old.trace)?, operands[1].number(old.py, old.trace)?);
    let is_old = |each: Number<'_>| Owned::new(each.expr) == Owned::new(old.expr);
    let term = match () {
        () if is_old(a) => b,
        () if is_old(b) && name != "subtract" => a,
        () => return Ok(None),
    };
    let (common, kind) = (Number::common_type(&[a, b]), old.ty.kind());
    // The low bits of these do not depend on the high ones.
    let wraps = old.ty.is_integer() && common.is_integer();
    let expr = term.converted(old.ty);
    Ok(match name {
        "bitwise_and" | "bitwise_or" | "bitwise_xor" if wraps || common == old.ty => Some((name, expr)),
        _ if kind == Kind::Boolean => None,
        "add" | "multiply" if wraps || common == old.ty => Some((name, expr)),
        "subtract" if wraps || common == old.ty => Some(("add", -expr)),
        _ if common != old.ty => None,
        "saturating_add" => (kind == Kind::Unsigned).then_some((name, expr)),
        "minimum" | "maximum" | "fmin" | "fmax" if kind != Kind::Floating => Some((name, expr)),
        // The operators `min` and `max` keep an old NaN, where these would replace it, and drop a new one.
        _ => None,
    })
}

fn by_operator<'g>(name: &str, place: Place<'g, Type>, terms: Vec<AnyExpr<'g>>) -> Update<'g> {
    match name {
        "add" => place.add(terms),
        "multiply" => place.mul(terms),
        "minimum" | "fmin" => place.min(terms),
        "maximum" | "fmax" => place.max(terms),
        "bitwise_and" => place.and(terms),
        "bitwise_or" => place.or(terms),
        "bitwise_xor" => place.xor(terms),
        _ => place.saturating_add(terms),
    }
}
