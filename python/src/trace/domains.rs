//! The boxes that reductions and updates run over.

use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::{PyInt, PyRange, PyTuple};
use tintype::ElementType::{F16, F32, F64, I64, U8, U64};
use tintype::{AnyDomain, AnyExpr, Idx, Owned};

use super::combiner::Combiner;
use super::number::{call_at, conform, indices, objects, pack};
use super::operators::BOOL;
use super::{Expr, Number, Trace, Ty};
use crate::dtypes::{self, Kind};
use crate::errors::{or_unwind, raise};

/// A float32 total of this many terms has lost at most 12 of its 24 bits, and mostly far fewer.
const MAX_NARROW_TERMS: i128 = 1 << 12;

#[derive(Clone)]
struct Axis {
    /// The start and the extent.
    ends: [Owned<AnyExpr<'static>>; 2],
    /// If it is a constant.
    size: Option<i128>,
}

/// A box of points that a reduction or an update runs over, in C's order. Made by `domain` and `span`.
///
/// Each reduction takes a function of one index for each axis.
#[pyclass(frozen, module = "tintype_lang")]
pub struct Domain {
    name: String,
    /// In Python's order.
    axes: Vec<Axis>,
    is_narrowed: bool,
    /// Its variables are those of updates.
    own: Owned<AnyDomain<'static>>,
    /// The copies that no reduction is using. One inside another needs variables of its own.
    idle: Mutex<Vec<Owned<AnyDomain<'static>>>>,
}

impl Domain {
    fn new(trace: &Trace, name: &str, axes: Vec<Axis>) -> PyResult<Domain> {
        let own = Owned::new(whole_box(trace, name, &axes)?);
        Ok(Domain { name: name.into(), axes, is_narrowed: false, own, idle: Mutex::default() })
    }

    /// `fold` gets the domain, and what `term` gives at its point.
    fn reduction<R>(
        &self,
        term: &Bound<'_, PyAny>,
        fold: impl for<'g> FnOnce(&'g Trace, AnyDomain<'g>, Bound<'g, PyAny>) -> PyResult<R>,
    ) -> PyResult<R> {
        if !term.is_callable() {
            raise!(PyTypeError, "a reduction takes a function of the domain's indices; write `lambda k: ...`");
        }
        Trace::statement(term.py(), |trace, _| {
            let idle = self.idle.lock().expect("nothing panics under it").pop();
            let copy = match idle {
                Some(copy) => trace.get(&copy)?,
                None if self.is_narrowed => trace.get(&self.own)?.where_(|_| trace.graph.constant(true)),
                None => whole_box(trace, &self.name, &self.axes)?,
            };
            let result = fold(trace, copy, call_at(trace, term, &copy.coords())?);
            self.idle.lock().expect("nothing panics under it").push(Owned::new(copy));
            result
        })
    }

    /// `ty` gives the type of the result, from that of the terms.
    fn by_operator(
        &self,
        term: &Bound<'_, PyAny>,
        ty: impl FnOnce(Ty) -> Ty,
        may_widen: bool,
        fold: for<'g> fn(AnyDomain<'g>, AnyExpr<'g>) -> AnyExpr<'g>,
    ) -> PyResult<Expr> {
        self.reduction(term, |trace, domain, value| {
            let value = Number::extract(trace, &value)?;
            let ty = ty(value.ty);
            let held = match ty {
                BOOL => Ty::Typed(U8),
                _ if may_widen => self.float_total_type(trace, ty),
                _ => ty,
            };
            let result = fold(domain, value.astype(ty).converted(held));
            Ok(Expr::new(Number::varying(value.py, trace, result, held).astype(ty)))
        })
    }

    /// NumPy adds in pairs. In order, a float32 total stops growing at 2^24 times its terms, so a long one is kept wider.
    fn float_total_type(&self, trace: &Trace, terms: Ty) -> Ty {
        let count = self.axes.iter().try_fold(1i128, |count, axis| count.checked_mul(axis.size?));
        let is_short = count.is_some_and(|count| count <= MAX_NARROW_TERMS);
        match terms {
            Ty::Typed(F16 | F32) => Ty::Typed(if is_short || trace.is_fast_math { F32 } else { F64 }),
            _ => terms,
        }
    }

    fn position(
        &self,
        term: &Bound<'_, PyAny>,
        find: for<'g> fn(AnyDomain<'g>, AnyExpr<'g>) -> Vec<tintype::Expr<'g, Idx>>,
    ) -> PyResult<Py<PyAny>> {
        self.reduction(term, |trace, domain, value| {
            let value = Number::extract(trace, &value)?;
            let point = find(domain, value.converted(if value.ty == BOOL { Ty::Typed(U8) } else { value.ty.stored() }));
            Ok(pack(value.py, indices(value.py, trace, &point)?, false)?.unbind())
        })
    }
}

fn whole_box<'g>(trace: &'g Trace, name: &str, axes: &[Axis]) -> PyResult<AnyDomain<'g>> {
    let ends = |end: usize| {
        axes.iter().rev().map(|axis| Ok(trace.get(&axis.ends[end])?.typed())).collect::<PyResult<Vec<_>>>()
    };
    Ok(trace.graph.any_domain(name, &ends(0)?, &ends(1)?))
}

/// As NumPy does, a total of integers has 64 bits unless `dtype` says otherwise.
fn total_type(dtype: Option<&Bound<'_, PyAny>>) -> PyResult<impl FnOnce(Ty) -> Ty> {
    let given = dtype.map(dtypes::parse).transpose()?;
    if given.is_some_and(|element| dtypes::kind(element) == Kind::Boolean) {
        raise!(PyTypeError, "a sum or a product cannot be a bool; use `any` or `all`");
    }
    Ok(move |ty: Ty| match (given, ty.kind()) {
        (Some(element), _) => Ty::Typed(element),
        (None, Kind::Floating) => ty,
        (None, Kind::Unsigned) => Ty::Typed(U64),
        (None, _) => Ty::Typed(I64),
    })
}

fn extreme_type(ty: Ty) -> Ty {
    if ty == Ty::Int { ty.stored() } else { ty }
}

#[pymethods]
impl Domain {
    /// Its indices, for updates. An assignment that uses any of them runs over the whole domain, in order.
    #[getter]
    fn coords(&self, py: Python<'_>) -> PyResult<Py<PyTuple>> {
        let trace = Trace::current()?;
        Ok(PyTuple::new(py, indices(py, &trace, &trace.get(&self.own)?.coords())?)?.unbind())
    }

    /// A domain of the points at which `condition` holds. Nothing else is evaluated at the others.
    #[pyo3(name = "where")]
    fn narrowed(&self, condition: &Bound<'_, PyAny>) -> PyResult<Domain> {
        Trace::statement(condition.py(), |trace, _| {
            let keep =
                |point: &_| or_unwind(call_at(trace, condition, point).and_then(|it| Number::extract(trace, &it)));
            let own = Owned::new(trace.get(&self.own)?.where_(|point| keep(point).truth()));
            Ok(Domain {
                name: self.name.clone(),
                axes: self.axes.clone(),
                is_narrowed: true,
                own,
                idle: Mutex::default(),
            })
        })
    }

    /// The sum of the terms, in order. Integers and long runs of floats are added in 64 bits, unless `dtype` is given; a
    /// narrower one is quicker. Under `fast_math`, float32 is added as it is, in any order.
    #[pyo3(signature = (term, dtype = None))]
    fn sum(&self, term: &Bound<'_, PyAny>, dtype: Option<&Bound<'_, PyAny>>) -> PyResult<Expr> {
        self.by_operator(term, total_type(dtype)?, dtype.is_none(), |domain, value| domain.sum(value))
    }

    /// The product of the terms, with the dtype of `sum`.
    #[pyo3(signature = (term, dtype = None))]
    fn prod(&self, term: &Bound<'_, PyAny>, dtype: Option<&Bound<'_, PyAny>>) -> PyResult<Expr> {
        self.by_operator(term, total_type(dtype)?, false, |domain, value| domain.product(value))
    }

    /// The least term. It passes over NaNs, and with no other term is the dtype's greatest value or infinity.
    fn min(&self, term: &Bound<'_, PyAny>) -> PyResult<Expr> {
        self.by_operator(term, extreme_type, false, |domain, value| domain.minimum(value))
    }

    /// The greatest term. It passes over NaNs, and with no other term is the dtype's least value or minus infinity.
    fn max(&self, term: &Bound<'_, PyAny>) -> PyResult<Expr> {
        self.by_operator(term, extreme_type, false, |domain, value| domain.maximum(value))
    }

    /// Whether any term is true. All of them are evaluated.
    fn any(&self, term: &Bound<'_, PyAny>) -> PyResult<Expr> {
        self.by_operator(term, |_| BOOL, false, |domain, value| domain.maximum(value))
    }

    /// Whether every term is true.
    fn all(&self, term: &Bound<'_, PyAny>) -> PyResult<Expr> {
        self.by_operator(term, |_| BOOL, false, |domain, value| domain.minimum(value))
    }

    /// The index of the first term that equals `min`, or a tuple of them if the domain has several axes.
    fn argmin(&self, term: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.position(term, |domain, value| domain.argmin(value).0)
    }

    /// The index of the first term that equals `max`, or a tuple of them if the domain has several axes.
    fn argmax(&self, term: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.position(term, |domain, value| domain.argmax(value).0)
    }

    /// The combiner's identity, combined with each term in order. A term may be a tuple.
    fn reduce(&self, combiner: Combiner, term: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.reduction(term, |trace, domain, value| {
            let (py, values) = (value.py(), Number::extract_all(trace, &value)?);
            let (combiner, types) = combiner.for_values(py, trace, &values)?;
            let results = domain.reduce(combiner, &conform(&values, &types, "the reduction")?);
            Ok(pack(py, objects(py, trace, &results, &types)?, value.is_instance_of::<PyTuple>())?.unbind())
        })
    }

    fn __iter__(&self) -> PyResult<()> {
        raise!(
            PyTypeError,
            "a domain cannot be iterated over; pass a function to its `sum` or another reduction, or use its `coords` in \
             an update"
        )
    }

    fn __repr__(&self) -> String {
        format!("<domain {}, ndim {}>", self.name, self.axes.len())
    }
}

fn axis<'g>(trace: &'g Trace, start: &Bound<'g, PyAny>, stop: &Bound<'g, PyAny>) -> PyResult<Axis> {
    let (start, stop) = (Number::extract(trace, start)?, Number::extract(trace, stop)?);
    let size = start.as_int().zip(stop.as_int()).map(|(start, stop)| stop.saturating_sub(start));
    let (start, stop) = (start.size("an end of a domain")?, stop.size("an end of a domain")?);
    Ok(Axis { ends: [start, stop - start].map(|each| Owned::new(AnyExpr::from(each))), size })
}

/// Each axis is a size, a `range`, or the axes of another domain.
#[pyfunction]
pub fn domain(axes: &Bound<'_, PyTuple>, name: Option<&str>) -> PyResult<Domain> {
    Trace::statement(axes.py(), |trace, variable| {
        let mut all = Vec::new();
        for each in axes {
            match () {
                () if let Ok(other) = each.cast::<Domain>() => match other.get().is_narrowed {
                    true => {
                        raise!(PyValueError, "a domain with a `where` cannot be an axis; narrow the new one instead")
                    }
                    false => all.extend_from_slice(&other.get().axes),
                },
                () if each.is_instance_of::<PyRange>() => match each.getattr("step")?.eq(1)? {
                    true => all.push(axis(trace, &each.getattr("start")?, &each.getattr("stop")?)?),
                    false => {
                        raise!(PyValueError, "{each} has a step, but a domain has none; multiply its index instead")
                    }
                },
                () => all.push(axis(trace, PyInt::new(axes.py(), 0).as_any(), &each)?),
            }
        }
        Domain::new(trace, name.unwrap_or(variable), all)
    })
}

#[pyfunction]
pub fn span<'py>(start: &Bound<'py, PyAny>, stop: &Bound<'py, PyAny>, name: Option<&str>) -> PyResult<Domain> {
    Trace::statement(start.py(), |trace, variable| {
        Domain::new(trace, name.unwrap_or(variable), vec![axis(trace, start, stop)?])
    })
}
