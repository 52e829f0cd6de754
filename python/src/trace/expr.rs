//! The class of symbolic values, with Python's operators and NumPy's hooks.

#![allow(unsafe_op_in_unsafe_fn, reason = "PyO3's slots trip it when they come from a macro")]

use numpy::PyArrayDescr;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::{PyDict, PyTuple};
use tintype::{AnyExpr, Owned};

use super::update::Origin;
use super::{Literal, Number, Trace, Ty, apply};
use crate::dtypes::{self, Kind};
use crate::errors::raise;

/// A value that is known only when the pipeline runs: an element of an array, a coordinate, a size or a parameter.
///
/// Its operators, and NumPy's elementwise functions of it, mean what they mean in NumPy.
#[pyclass(frozen, module = "tintype_lang")]
#[derive(Clone)]
pub struct Expr {
    expr: Owned<AnyExpr<'static>>,
    ty: Ty,
    is_uniform: bool,
    is_wide: bool,
    /// How many updates came before it.
    made_at: usize,
    literal: Option<Literal>,
    pub(super) origin: Option<Origin>,
}

impl Expr {
    pub fn new(Number { trace, expr, ty, is_uniform, is_wide, literal, .. }: Number<'_>) -> Expr {
        Expr { expr: Owned::new(expr), ty, is_uniform, is_wide, made_at: trace.update_count(), literal, origin: None }
    }

    pub fn number<'g>(&self, py: Python<'g>, trace: &'g Trace) -> PyResult<Number<'g>> {
        let (Expr { ty, is_uniform, is_wide, literal, .. }, expr) = (self, trace.get(&self.expr)?);
        if !is_uniform {
            trace.check_is_current(expr, self.made_at)?;
        }
        Ok(Number { py, trace, expr, ty: *ty, is_uniform: *is_uniform, is_wide: *is_wide, literal: *literal })
    }

    /// What NumPy's functions give is never a Python number.
    fn of_numpy(self) -> Expr {
        let ty = if self.ty == Ty::Float { self.ty.stored() } else { self.ty };
        Expr { ty, is_wide: true, literal: None, ..self }
    }

    pub(super) fn with_origin(self, origin: Option<Origin>) -> Expr {
        Expr { origin, ..self }
    }

    fn is_not_concrete(&self, usage: &str, remedy: &str) -> PyErr {
        let fixed = if self.is_uniform { ", or make the argument `static`" } else { "" };
        PyTypeError::new_err(format!("{usage}, but it has no value until the pipeline runs; {remedy}{fixed}"))
    }
}

type Object<'a, 'py> = &'a Bound<'py, PyAny>;

fn of<'py, const N: usize>(name: &str, operands: [Object<'_, 'py>; N]) -> PyResult<Expr> {
    apply(name, &PyTuple::new(operands[0].py(), operands)?)
}

/// Adds the operators to the other methods, since a class has only one block of them.
macro_rules! methods {
    (
        binary { $($forward:ident $reflected:ident $binary:literal;)* }
        unary { $($method:ident $unary:literal;)* }
        $($others:tt)*
    ) => {
        #[pymethods]
        impl Expr {
            $(fn $forward<'py>(this: &Bound<'py, Self>, other: &Bound<'py, PyAny>) -> PyResult<Expr> {
                of($binary, [this, other])
            }

            fn $reflected<'py>(this: &Bound<'py, Self>, other: &Bound<'py, PyAny>) -> PyResult<Expr> {
                of($binary, [other, this])
            })*

            $(fn $method(this: &Bound<'_, Self>) -> PyResult<Expr> {
                of($unary, [this])
            })*

            $($others)*
        }
    };
}

methods! {
    binary {
        __add__ __radd__ "add";
        __sub__ __rsub__ "subtract";
        __mul__ __rmul__ "multiply";
        __truediv__ __rtruediv__ "divide";
        __floordiv__ __rfloordiv__ "floor_divide";
        __mod__ __rmod__ "remainder";
        __and__ __rand__ "bitwise_and";
        __or__ __ror__ "bitwise_or";
        __xor__ __rxor__ "bitwise_xor";
        __lshift__ __rlshift__ "left_shift";
        __rshift__ __rrshift__ "right_shift";
    }
    unary {
        __neg__ "negative";
        __pos__ "positive";
        __abs__ "absolute";
        __invert__ "invert";
        __floor__ "index";
    }

    fn __pow__<'py>(this: &Bound<'py, Self>, other: &Bound<'py, PyAny>, modulus: &Bound<'py, PyAny>) -> PyResult<Expr> {
        if modulus.is_none() { of("power", [this, other]) } else { of("power", [this, other, modulus]) }
    }

    fn __rpow__<'py>(this: &Bound<'py, Self>, other: &Bound<'py, PyAny>, _modulus: &Bound<'py, PyAny>) -> PyResult<Expr> {
        of("power", [other, this])
    }

    fn __divmod__<'py>(this: &Bound<'py, Self>, other: &Bound<'py, PyAny>) -> PyResult<(Expr, Expr)> {
        Ok((of("floor_divide", [this, other])?, of("remainder", [this, other])?))
    }

    fn __rdivmod__<'py>(this: &Bound<'py, Self>, other: &Bound<'py, PyAny>) -> PyResult<(Expr, Expr)> {
        Ok((of("floor_divide", [other, this])?, of("remainder", [other, this])?))
    }

    fn __ceil__(this: &Bound<'_, Self>) -> PyResult<Expr> {
        of("index", [&Bound::new(this.py(), of("ceil", [this])?)?.into_any()])
    }

    fn __trunc__(this: &Bound<'_, Self>) -> PyResult<Expr> {
        of("index", [&Bound::new(this.py(), of("trunc", [this])?)?.into_any()])
    }

    fn __round__(this: &Bound<'_, Self>) -> PyResult<Expr> {
        of("index", [&Bound::new(this.py(), of("round", [this])?)?.into_any()])
    }

    fn __richcmp__<'py>(this: &Bound<'py, Self>, other: &Bound<'py, PyAny>, op: CompareOp) -> PyResult<Expr> {
        let name = match op {
            CompareOp::Lt => "less",
            CompareOp::Le => "less_equal",
            CompareOp::Eq => "equal",
            CompareOp::Ne => "not_equal",
            CompareOp::Gt => "greater",
            CompareOp::Ge => "greater_equal",
        };
        of(name, [this, other])
    }

    /// The dtype that it would have in an array.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        dtypes::descr(py, self.ty.element()).cloned()
    }

    /// The value in another dtype. Integers wrap, unless `saturate` clips them. A float is rounded towards zero and always
    /// clipped, and NaN gives 0.
    #[pyo3(signature = (dtype, *, saturate = false))]
    fn astype(&self, dtype: &Bound<'_, PyAny>, saturate: bool) -> PyResult<Expr> {
        let (trace, ty) = (Trace::current()?, Ty::Typed(dtypes::parse(dtype)?));
        let value = self.number(dtype.py(), &trace)?;
        Ok(Expr::new(match saturate && ty.is_integer() && value.ty.is_integer() {
            true => Number::result(&[value], value.expr.saturating_cast(ty.element()), ty),
            false => value.astype(ty),
        }))
    }

    /// The same bits as another dtype of the same width.
    fn view(&self, dtype: &Bound<'_, PyAny>) -> PyResult<Expr> {
        let (trace, from, to) = (Trace::current()?, self.ty.stored(), Ty::Typed(dtypes::parse(dtype)?));
        if from.element().bytes() != to.element().bytes() || from.kind().min(to.kind()) == Kind::Boolean {
            raise!(PyTypeError, "{} cannot be viewed as {}; use numbers of one width, or `astype`", from.name(), to.name());
        }
        let value = self.number(dtype.py(), &trace)?;
        Ok(Expr::new(Number::result(&[value], value.converted(from).reinterpret(to.element()), to)))
    }

    /// The value, brought within the limits that are not None. NaN stays NaN.
    #[pyo3(signature = (min = None, max = None))]
    fn clip<'py>(this: &Bound<'py, Self>, min: Option<Bound<'py, PyAny>>, max: Option<Bound<'py, PyAny>>) -> PyResult<Expr> {
        apply("clip", &(this, min, max).into_pyobject(this.py())?)
    }

    /// The nearest whole number, and the even one on a tie, in the same dtype.
    fn round(this: &Bound<'_, Self>) -> PyResult<Expr> {
        of("round", [this])
    }

    #[pyo3(signature = (ufunc, method, *inputs, **options))]
    fn __array_ufunc__(
        &self,
        ufunc: &Bound<'_, PyAny>,
        method: &str,
        inputs: &Bound<'_, PyTuple>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Expr> {
        let name: String = ufunc.getattr("__name__")?.extract()?;
        if method != "__call__" || options.is_some() {
            raise!(PyTypeError, "on an expression, `np.{name}` takes only its operands; for a reduction, use a `tt.domain`");
        }
        apply(&name, inputs).map(Expr::of_numpy)
    }

    fn __array_function__(
        &self,
        function: &Bound<'_, PyAny>,
        _types: &Bound<'_, PyAny>,
        args: &Bound<'_, PyTuple>,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<Expr> {
        let name: String = function.getattr("__name__")?.extract()?;
        if !(options.is_empty() && matches!((&*name, args.len()), ("where" | "clip", 3) | ("round", 1))) {
            raise!(
                PyTypeError,
                "this call of `np.{name}` does not apply to an expression; use elementwise functions, `np.where`, \
                 `np.clip` or `np.round` with no keywords, or the functions of `tintype_lang`"
            );
        }
        apply(&name, args).map(Expr::of_numpy)
    }

    fn __bool__(&self) -> PyResult<bool> {
        Err(self.is_not_concrete(
            "an expression is used as a condition, by `if`, `and`, `or`, `not`, `assert`, `min`, `max` or a chain of \
             comparisons",
            "use `tt.where`, `&`, `|`, `~`, `tt.require`, `tt.minimum` or `tt.maximum`",
        ))
    }

    fn __index__(&self) -> PyResult<isize> {
        Err(self.is_not_concrete(
            "an expression is used as a Python int, as by `int`, `range` or the index of a list",
            "use `tt.index` to convert it, `tt.domain` to loop up to it, or `tt.choose` or `tt.table` to look it up",
        ))
    }

    fn __float__(&self) -> PyResult<f64> {
        Err(self.is_not_concrete(
            "an expression is used as a Python float, as by `float` or `math.exp`",
            "use `astype`, or a function such as `tt.exp`",
        ))
    }

    #[pyo3(signature = (*_args, **_options))]
    fn __array__(&self, _args: &Bound<'_, PyTuple>, _options: Option<&Bound<'_, PyDict>>) -> PyResult<()> {
        Err(self.is_not_concrete(
            "NumPy is given an expression, as an index or to convert",
            "use `astype` to convert it, or wrap the array in `tt.table` to index that",
        ))
    }

    fn __repr__(&self) -> String {
        format!("<expression of {}>", self.ty.name())
    }
}
