//! The ways to make a stage from a formula, a constant, a table or a boundary condition.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use tintype::{AnyExpr, AnyFunc, Owned};

use super::number::call_at;
use super::{Expr, Literal, Number, Source, Stage, Trace, Ty};
use crate::dtypes;
use crate::errors::{or_unwind, raise};

/// One size, or a tuple or a list of them.
pub fn shape_of<'g>(trace: &'g Trace, shape: &Bound<'g, PyAny>) -> PyResult<Vec<Expr>> {
    let shape = shape.cast::<PyList>().map_or_else(|_| shape.clone(), |list| list.to_tuple().into_any());
    let size = |size: Number<'g>| {
        let extent = size.size("a shape")?;
        Ok(Expr::new(if size.ty == Ty::Int { size } else { Number::result(&[size], extent, Ty::Int) }))
    };
    Number::extract_all(trace, &shape)?.into_iter().map(size).collect()
}

/// The types that a stage with these values holds. A bare Python number gets the dtype that `np.full` would give it.
pub fn types_of(values: &[Number<'_>], dtype: Option<&Bound<'_, PyAny>>) -> PyResult<Vec<Ty>> {
    let Some(dtype) = dtype else {
        return Ok(values
            .iter()
            .map(|value| if value.literal.is_some() { value.ty.stored() } else { value.ty })
            .collect());
    };
    let each = dtype.cast::<PyTuple>().map_or_else(|_| vec![dtype.clone(); values.len()], Vec::from_iter);
    if each.len() != values.len() {
        raise!(
            PyValueError,
            "`dtype` lists {}, for {} values; give one for each, or one for all",
            each.len(),
            values.len()
        );
    }
    each.iter().map(|dtype| dtypes::parse(dtype).map(Ty::Typed)).collect()
}

pub fn assigned<'g>(values: &[Number<'g>], types: &[Ty]) -> PyResult<Vec<AnyExpr<'g>>> {
    values.iter().zip(types).map(|(value, &ty)| value.assigned(ty)).collect()
}

/// The names of axes that the user has not named.
pub fn numbered_axes(ndim: usize) -> Vec<String> {
    (0..ndim).map(|axis| format!("axis{axis}")).collect()
}

/// `axes` are in Python's order.
pub fn with_axes<'g>(func: AnyFunc<'g>, axes: &[String]) -> AnyFunc<'g> {
    func.with_dimensions(&Vec::from_iter(axes.iter().rev().map(String::as_str)))
}

/// `axes` names the parameters of `definition`.
#[pyfunction]
pub fn func<'py>(
    definition: &Bound<'py, PyAny>,
    axes: Vec<String>,
    shape: Option<&Bound<'py, PyAny>>,
    dtype: Option<&Bound<'py, PyAny>>,
    name: Option<&str>,
) -> PyResult<Stage> {
    Trace::statement(definition.py(), |trace, variable| {
        let (name, shape) = (name.unwrap_or(variable), shape.map(|shape| shape_of(trace, shape)).transpose()?);
        if let Some(shape) = shape.as_ref().filter(|shape| shape.len() != axes.len()) {
            raise!(
                PyValueError,
                "stage `{name}` has the indices ({}), but its shape has ndim {}; take one index for each axis, or pass an \
                 array of that rank",
                axes.join(", "),
                shape.len()
            );
        }
        let (mut types, mut is_tuple) = (Vec::new(), false);
        let func = trace.graph.any_func(name, axes.len(), |point| {
            let returned = or_unwind(call_at(trace, definition, point));
            let values = or_unwind(Number::extract_all(trace, &returned));
            (types, is_tuple) = (or_unwind(types_of(&values, dtype)), returned.is_instance_of::<PyTuple>());
            or_unwind(assigned(&values, &types))
        });
        Ok(Stage { shape, ..Stage::of_func(with_axes(func, &axes), name, types, is_tuple) })
    })
}

/// A stage of one value or tuple. Without a value, only its updates write it.
#[pyfunction]
pub fn filled<'py>(
    shape: &Bound<'py, PyAny>,
    value: Option<&Bound<'py, PyAny>>,
    dtype: Option<&Bound<'py, PyAny>>,
    name: Option<&str>,
) -> PyResult<Stage> {
    Trace::statement(shape.py(), |trace, variable| {
        let (name, sizes) = (name.unwrap_or(variable), shape_of(trace, shape)?);
        let count = dtype.and_then(|dtype| Some(dtype.cast::<PyTuple>().ok()?.len()));
        let zero = Number::literal(shape.py(), trace, Literal::Float(0.0));
        let values = match (value.map_or(Ok(vec![zero]), |value| Number::extract_all(trace, value))?, count) {
            (values, Some(count)) if values.len() == 1 => vec![values[0]; count],
            (values, _) => values,
        };
        let types = Vec::from_iter(types_of(&values, dtype)?.into_iter().map(Ty::stored));
        let (exprs, is_tuple) = (assigned(&values, &types)?, count.is_some() || values.len() > 1);
        let func = match value {
            Some(_) => trace.graph.any_func(name, sizes.len(), |_| exprs),
            None => trace.graph.any_unwritten_tuple(name, &Vec::from_iter(exprs.iter().map(|it| it.ty())), sizes.len()),
        };
        Ok(Stage {
            shape: Some(sizes),
            ..Stage::of_func(with_axes(func, &numbered_axes(func.rank())), name, types, is_tuple)
        })
    })
}

/// `bytes` are in C's order, and little-endian.
#[pyfunction]
pub fn table(bytes: &[u8], shape: Vec<usize>, dtype: &Bound<'_, PyAny>, name: Option<&str>) -> PyResult<Stage> {
    Trace::statement(dtype.py(), |trace, variable| {
        let (name, extents) = (name.unwrap_or(variable), Vec::from_iter(shape.iter().rev().copied()));
        let input = trace.graph.any_table(name, dtypes::parse(dtype)?, &extents, bytes);
        let size = |&size: &usize| Expr::new(Number::literal(dtype.py(), trace, Literal::Int(size as i128)));
        Ok(Stage::of_input(input, name, shape.iter().map(size).collect()))
    })
}

/// The boundary condition called `mode`. Only `constant_exterior` has a value.
#[pyfunction]
pub fn extend<'py>(array: &Bound<'py, Stage>, mode: &str, value: Option<&Bound<'py, PyAny>>) -> PyResult<Stage> {
    let (py, array) = (array.py(), array.get());
    Trace::statement(py, |trace, _| {
        let outside = match value.map(|value| Number::extract_all(trace, value)).transpose()?.unwrap_or_default()[..] {
            [only] => vec![only; array.types.len()],
            ref all if all.len() == array.types.len() || mode != "constant_exterior" => all.to_vec(),
            _ => raise!(PyValueError, "the value outside `{}` does not fit it; give one, or one for each", array.name),
        };
        let outside = assigned(&outside, &array.types)?;
        macro_rules! by_mode {
            ($source:expr, ($($domain:expr)?), $outside:expr) => {
                match mode {
                    "repeat_edge" => $source.repeat_edge($($domain)?),
                    "repeat_image" => $source.repeat_image($($domain)?),
                    "mirror_image" => $source.mirror_image($($domain)?),
                    "mirror_interior" => $source.mirror_interior($($domain)?),
                    "constant_exterior" => $source.constant_exterior($($domain,)? $outside),
                    _ => raise!(PyValueError, "there is no boundary condition `{mode}`"),
                }
            };
        }
        let func = match &array.source {
            Source::Input(input) => by_mode!(trace.get(input)?, (), outside[0]),
            Source::Func(func) | Source::Derived(func) => {
                by_mode!(trace.get(func)?, (array.domain(py, trace, ", and so no edge")?), &outside)
            }
        };
        let (source, name) = (Source::Derived(Owned::new(func)), format!("{}.{mode}", array.name));
        Ok(Stage { source, name, is_extended: true, ..array.clone() })
    })
}
