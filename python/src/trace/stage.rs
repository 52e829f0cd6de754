//! The class of symbolic arrays: arguments, tables and stages.

#![allow(unsafe_op_in_unsafe_fn, reason = "PyO3's slots trip it when they come from a macro")]

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyEllipsis, PyList, PySlice, PyTuple};
use tintype::{AnyDomain, AnyExpr, AnyFunc, AnyInput, Idx, Owned};

use super::number::{indices, objects, pack};
use super::{Expr, Number, Trace, Ty, update};
use crate::dtypes;
use crate::errors::raise;

#[derive(Clone)]
pub enum Source {
    Input(Owned<AnyInput<'static>>),
    Func(Owned<AnyFunc<'static>>),
    /// A stage that stands for an array, and so is read-only.
    Derived(Owned<AnyFunc<'static>>),
}

/// An array inside a pipeline: an argument, a table, or a stage that has a value at every point.
///
/// Index it with one integer for each axis, in the array's own order. Assign to it to update a stage.
#[pyclass(frozen, module = "tintype_lang")]
#[derive(Clone)]
pub struct Stage {
    pub source: Source,
    /// What messages, loop nests and schedules call it.
    #[pyo3(get)]
    pub name: String,
    /// The number of axes.
    #[pyo3(get)]
    pub ndim: usize,
    pub types: Vec<Ty>,
    pub is_tuple: bool,
    /// In Python's order.
    pub shape: Option<Vec<Expr>>,
    /// Whether it is meant to be read beyond its shape.
    pub is_extended: bool,
}

impl Stage {
    pub fn of_func(func: AnyFunc<'_>, name: &str, types: Vec<Ty>, is_tuple: bool) -> Stage {
        let (source, ndim) = (Source::Func(Owned::new(func)), func.rank());
        Stage { source, name: name.into(), ndim, types, is_tuple, shape: None, is_extended: false }
    }

    pub fn of_input(input: AnyInput<'_>, name: &str, shape: Vec<Expr>) -> Stage {
        let (source, types, ndim) = (Source::Input(Owned::new(input)), vec![Ty::Typed(input.element())], input.rank());
        Stage { source, name: name.into(), ndim, types, is_tuple: false, shape: Some(shape), is_extended: false }
    }

    pub fn values_at<'g>(&self, trace: &'g Trace, point: &[tintype::Expr<'g, Idx>]) -> PyResult<Vec<AnyExpr<'g>>> {
        Ok(match &self.source {
            Source::Input(input) => vec![trace.get(input)?.at(point)],
            Source::Func(func) | Source::Derived(func) => trace.get(func)?.values_at(point),
        })
    }

    pub fn numbers_at<'g>(
        &self,
        py: Python<'g>,
        trace: &'g Trace,
        point: &[tintype::Expr<'g, Idx>],
    ) -> PyResult<Vec<Number<'g>>> {
        let values = self.values_at(trace, point)?.into_iter().zip(&self.types);
        Ok(values.map(|(value, &ty)| Number::varying(py, trace, value, ty)).collect())
    }

    /// `purpose` completes "has no shape".
    pub fn sizes<'g>(&self, py: Python<'g>, trace: &'g Trace, purpose: &str) -> PyResult<Vec<Number<'g>>> {
        let Some(shape) = &self.shape else {
            raise!(PyValueError, "stage `{}` has no shape{purpose}; give `shape=` where it is defined", self.name);
        };
        shape.iter().map(|size| size.number(py, trace)).collect()
    }

    /// The box that its shape covers.
    pub fn domain<'g>(&self, py: Python<'g>, trace: &'g Trace, purpose: &str) -> PyResult<AnyDomain<'g>> {
        let sizes = self.sizes(py, trace, purpose)?;
        let extents = sizes.iter().rev().map(|size| size.size("a shape")).collect::<PyResult<Vec<_>>>()?;
        Ok(trace.graph.any_domain(&self.name, &vec![trace.graph.constant(0); self.ndim], &extents))
    }

    pub fn not_a_value(&self) -> PyErr {
        let name = &self.name;
        PyTypeError::new_err(format!(
            "`{name}` is a whole array, but is used as one value; index it inside a stage, as in \
             `tt.func(lambda *at: {name}[at] + 1, shape={name}.shape)`"
        ))
    }

    /// The point that a subscript names, in tintype's order.
    pub(super) fn point<'g>(
        &self,
        trace: &'g Trace,
        index: &Bound<'g, PyAny>,
    ) -> PyResult<Vec<tintype::Expr<'g, Idx>>> {
        let (name, ndim) = (&self.name, self.ndim);
        let items = index.cast::<PyTuple>().map_or_else(|_| vec![index.clone()], Vec::from_iter);
        let selects_many = |item: &Bound<'_, PyAny>| {
            item.is_instance_of::<PySlice>() || item.is_instance_of::<PyEllipsis>() || item.is_instance_of::<PyList>()
        };
        if items.iter().any(selects_many) {
            raise!(
                PyIndexError,
                "`{name}` is sliced, but is read one element at a time; give an integer for each axis"
            );
        }
        if items.len() != ndim {
            raise!(
                PyIndexError,
                "`{name}` has ndim {ndim}, but is indexed as if it had {}; give one index for each axis, or pass an array \
                 of that rank",
                items.len()
            );
        }
        let coordinate = |(axis, item): (usize, &Bound<'g, PyAny>)| {
            let at = Number::extract(trace, item)?;
            let coordinate = at.coordinate(&format!("index {axis} of `{name}`"))?;
            let is_negative = !item.is_instance_of::<Expr>() && item.lt(0)?;
            match &self.shape {
                Some(_) if is_negative && self.is_extended => raise!(
                    PyIndexError,
                    "index {item} of `{name}` could count from the end, or lie before the start; write \
                     `{name}.shape[{axis}] - n` for the one, or `tt.index({item})` for the other"
                ),
                Some(shape) if is_negative => Ok(shape[axis].number(at.py, trace)?.coordinate("a size")? + coordinate),
                _ => Ok(coordinate),
            }
        };
        items.iter().enumerate().rev().map(coordinate).collect()
    }
}

/// Every operator is refused, with a remedy.
macro_rules! methods {
    ([$($operator:ident)*] $($others:tt)*) => {
        #[pymethods]
        impl Stage {
            $(fn $operator(&self, _other: &Bound<'_, PyAny>) -> PyResult<()> {
                Err(self.not_a_value())
            })*

            $($others)*
        }
    };
}

methods! {
    [__add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __truediv__ __rtruediv__ __floordiv__ __lt__ __le__ __gt__ __ge__ __eq__ __ne__]

    /// The size of each axis: an int if it is constant, and else an expression.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Py<PyTuple>> {
        let trace = Trace::current()?;
        let sizes = self.sizes(py, &trace, "")?.into_iter().map(|size| match size.as_int() {
            Some(constant) => Ok(constant.into_pyobject(py)?.into_any()),
            None => size.into_object(),
        });
        Ok(PyTuple::new(py, sizes.collect::<PyResult<Vec<_>>>()?)?.unbind())
    }

    /// The dtype of its elements, or a tuple of them if it holds tuples.
    #[getter]
    fn dtype(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let all = self.types.iter().map(|ty| Ok(dtypes::descr(py, ty.element())?.clone().into_any()));
        Ok(pack(py, all.collect::<PyResult<_>>()?, self.is_tuple)?.unbind())
    }

    /// The stage's own coordinates. An update that uses one applies all along that axis.
    #[getter]
    fn coords(&self, py: Python<'_>) -> PyResult<Py<PyTuple>> {
        let trace = Trace::current()?;
        Ok(PyTuple::new(py, indices(py, &trace, &update::updatable(self, &trace)?.coords())?)?.unbind())
    }

    fn __getitem__(&self, index: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        let (py, trace) = (index.py(), Trace::current()?);
        let values = self.values_at(&trace, &self.point(&trace, index)?)?;
        if matches!(self.source, Source::Func(_)) && Number::extract_all(&trace, index)?.iter().all(|at| at.is_uniform) {
            trace.note_fixed_reads(py, &values)?;
        }
        Ok(pack(py, objects(py, &trace, &values, &self.types)?, self.is_tuple)?.unbind())
    }

    fn __setitem__(&self, index: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        Trace::statement(index.py(), |trace, _| update::assign(self, trace, index, value))
    }

    fn __iter__(&self) -> PyResult<()> {
        raise!(PyTypeError, "`{}` cannot be iterated over; reduce or update over `tt.domain({0}.shape)`", self.name)
    }

    fn __len__(&self) -> PyResult<usize> {
        raise!(PyTypeError, "`{}` has no length until the pipeline runs; use `{0}.shape[0]`", self.name)
    }

    fn __bool__(&self) -> PyResult<bool> {
        Err(self.not_a_value())
    }

    #[pyo3(signature = (*_args, **_options))]
    fn __array__(&self, _args: &Bound<'_, PyTuple>, _options: Option<&Bound<'_, PyDict>>) -> PyResult<()> {
        Err(self.not_a_value())
    }

    fn __repr__(&self) -> String {
        let types = Vec::from_iter(self.types.iter().map(|ty| ty.name())).join(", ");
        format!("<stage {} of {types}, ndim {}>", self.name, self.ndim)
    }
}
