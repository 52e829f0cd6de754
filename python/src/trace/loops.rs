//! Recursive stages, loops at each point, and repeated steps.

use std::cell::OnceCell;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tintype::{AnyExpr, AnyFunc, AnyInput, Idx, Owned};

use super::number::{call_at, conform, indices, objects, pack};
use super::stages::{assigned, shape_of, types_of, with_axes};
use super::{Number, Source, Stage, Trace, Ty};
use crate::errors::{or_unwind, raise};

/// `base` is a function of the indices, or a value. `axes` names the indices of `step`.
#[pyfunction]
pub fn recursive<'py>(
    step: &Bound<'py, PyAny>,
    base: &Bound<'py, PyAny>,
    axes: Vec<String>,
    shape: &Bound<'py, PyAny>,
    dtype: Option<&Bound<'py, PyAny>>,
    name: Option<&str>,
) -> PyResult<Stage> {
    let py = step.py();
    Trace::statement(py, |trace, variable| {
        let (name, shape, held) = (name.unwrap_or(variable), shape_of(trace, shape)?, OnceCell::new());
        let stage = |func: AnyFunc<'_>| {
            let (types, is_tuple) = held.get().cloned().expect("the base case comes first");
            Stage { shape: Some(shape.clone()), is_extended: true, ..Stage::of_func(func, name, types, is_tuple) }
        };
        let extents =
            shape.iter().rev().map(|size| size.number(py, trace)?.size("a shape")).collect::<PyResult<Vec<_>>>()?;
        let domain = trace.graph.any_domain(name, &vec![trace.graph.constant(0); extents.len()], &extents);
        let base = |point: &_| {
            let returned = if base.is_callable() { call_at(trace, base, point)? } else { base.clone() };
            let values = Number::extract_all(trace, &returned)?;
            let types = Vec::from_iter(types_of(&values, dtype)?.into_iter().map(Ty::stored));
            assigned(&values, &held.get_or_init(|| (types, returned.is_instance_of::<PyTuple>())).0)
        };
        let step = |own, point: &_| {
            let own = Bound::new(py, stage(own))?;
            let returned =
                step.call1(PyTuple::new(py, [vec![own.clone().into_any()], indices(py, trace, point)?].concat())?)?;
            conform(&Number::extract_all(trace, &returned)?, &own.get().types, &format!("stage `{name}`"))
        };
        let func = domain.recursive(name, |point| or_unwind(base(point)), |own, point| or_unwind(step(own, point)));
        Ok(stage(with_axes(func, &axes)))
    })
}

/// `condition` and `step` take the values of the state as their arguments.
#[pyfunction]
pub fn while_loop<'py>(
    condition: &Bound<'py, PyAny>,
    step: &Bound<'py, PyAny>,
    start: &Bound<'py, PyAny>,
    limit: &Bound<'py, PyAny>,
) -> PyResult<Py<PyAny>> {
    let (py, is_tuple, what) = (start.py(), start.is_instance_of::<PyTuple>(), "the loop's state");
    Trace::statement(py, |trace, variable| {
        let (start, limit) =
            (Number::extract_all(trace, start)?, Number::extract(trace, limit)?.size("a loop's limit")?);
        let mut types = Vec::from_iter(start.iter().map(|value| value.ty.stored()));
        // A Python number takes the type that a step gives it, as it would in a loop of NumPy's scalars.
        if start.iter().any(|value| value.ty != value.ty.stored()) {
            let state = start.iter().map(|value| value.into_object()).collect::<PyResult<Vec<_>>>()?;
            let next = Number::extract_all(trace, &step.call1(PyTuple::new(py, state)?)?)?;
            for ((ty, &first), next) in types.iter_mut().zip(&start).zip(next).filter(|each| *each.0.0 != each.0.1.ty) {
                *ty = Number::common_type(&[first, next]).stored();
            }
        }
        let call = |function: &Bound<'py, PyAny>, state: &_| {
            function.call1(PyTuple::new(py, objects(py, trace, state, &types)?)?)
        };
        let last = trace.graph.any_iterate(
            variable,
            limit,
            &conform(&start, &types, what)?,
            |state| or_unwind(call(condition, state).and_then(|it| Number::extract(trace, &it))).truth(),
            |state| {
                or_unwind(call(step, state).and_then(|it| conform(&Number::extract_all(trace, &it)?, &types, what)))
            },
        );
        Ok(pack(py, objects(py, trace, &last, &types)?, is_tuple)?.unbind())
    })
}

/// `step` takes the array, and also the step's number if `is_numbered`.
#[pyfunction]
pub fn repeat<'py>(
    step: &Bound<'py, PyAny>,
    start: &Stage,
    count: &Bound<'py, PyAny>,
    is_numbered: bool,
    until_stable: bool,
    name: Option<&str>,
) -> PyResult<Stage> {
    let py = step.py();
    Trace::statement(py, |trace, variable| {
        let (name, count) = (name.unwrap_or(variable), Number::extract(trace, count)?.size("a count of steps")?);
        let types = Vec::from_iter(start.types.iter().map(|ty| ty.stored()));
        let stage =
            |source, name: String| Stage { source, name, types: types.clone(), is_extended: false, ..start.clone() };
        let first = |point: &_| or_unwind(start.numbers_at(py, trace, point).and_then(|it| assigned(&it, &types)));
        let next = |state: &[AnyInput<'_>], number: Option<tintype::Expr<'_, Idx>>| {
            let before = format!("{name}.before");
            let now = stage(source_of(trace, &before, state)?, before);
            let returned = match number.map(|number| trace.get(&Owned::new(AnyExpr::from(number)))).transpose()? {
                Some(number) => step.call1((now, Number::varying(py, trace, number, Ty::Int).into_object()?))?,
                None => step.call1((now,))?,
            };
            after_step(trace, &returned, start.ndim, &types)
        };
        let domain = start.domain(py, trace, " to repeat over")?;
        let func = match until_stable {
            true => domain.repeat_until_stable(name, count, first, |state| or_unwind(next(state, None))),
            false => {
                domain.repeat(name, count, first, |state, number| or_unwind(next(state, is_numbered.then_some(number))))
            }
        };
        Ok(stage(Source::Func(Owned::new(func)), name.into()))
    })
}

/// The array before a step, of which each value of a tuple is an input.
fn source_of(trace: &Trace, name: &str, state: &[AnyInput<'_>]) -> PyResult<Source> {
    let inputs = state.iter().map(|&input| trace.get(&Owned::new(input))).collect::<PyResult<Vec<_>>>()?;
    Ok(match inputs[..] {
        [only] => Source::Input(Owned::new(only)),
        _ => {
            let read = |point: &_| inputs.iter().map(|input| input.at(point)).collect();
            Source::Derived(Owned::new(trace.graph.any_func(name, inputs[0].rank(), read)))
        }
    })
}

fn after_step<'g>(trace: &'g Trace, returned: &Bound<'g, PyAny>, ndim: usize, types: &[Ty]) -> PyResult<AnyFunc<'g>> {
    let Some(next) = returned.cast::<Stage>().ok().map(Bound::get).filter(|next| next.ndim == ndim) else {
        raise!(PyTypeError, "a step returned {returned}; return the stage, of ndim {ndim}, that replaces the array");
    };
    match &next.source {
        Source::Func(func) if next.types == types => trace.get(func),
        _ => Ok(trace.graph.any_func(&next.name, ndim, |point| {
            or_unwind(
                next.numbers_at(returned.py(), trace, point).and_then(|it| conform(&it, types, "the repeated array")),
            )
        })),
    }
}
