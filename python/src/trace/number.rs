//! Values with NumPy's rules of promotion, in which Python's numbers take the type of their partner.

use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyTuple};
use tintype::ElementType::{self, Bool, F64, I64, U64};
use tintype::{AnyExpr, Idx, Type};

use super::{Expr, Stage, Trace};
use crate::dtypes::{self, Kind, Scalar};
use crate::errors::raise;

/// `Idx` arithmetic is refused beyond 2^61.
const MAX_EXACT_LITERAL: i128 = 1 << 60;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ty {
    Typed(ElementType),
    /// Python's `int`, as `Idx`.
    Int,
    /// Python's `float`, as `f64`.
    Float,
}

impl Ty {
    /// The dtype that holds it in an array.
    pub fn element(self) -> ElementType {
        match self {
            Ty::Typed(element) => element,
            Ty::Int => I64,
            Ty::Float => F64,
        }
    }

    pub fn stored(self) -> Ty {
        Ty::Typed(self.element())
    }

    pub fn kind(self) -> Kind {
        dtypes::kind(self.element())
    }

    pub fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Unsigned | Kind::Signed)
    }

    pub fn name(self) -> &'static str {
        match self {
            Ty::Typed(element) => dtypes::name(element),
            Ty::Int => "int",
            Ty::Float => "float",
        }
    }

    fn core(self) -> Type {
        if self == Ty::Int { Type::Idx } else { self.element().into() }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Literal {
    Int(i128),
    Float(f64),
}

/// A value in the current trace.
#[derive(Clone, Copy)]
pub struct Number<'g> {
    pub py: Python<'g>,
    pub trace: &'g Trace,
    pub expr: AnyExpr<'g>,
    pub ty: Ty,
    /// Whether it depends only on sizes and parameters, and so is the same at every point.
    pub is_uniform: bool,
    /// For an `int`: whether NumPy would hold it as int64, so that it must not take a narrower partner's dtype.
    pub is_wide: bool,
    /// If the user wrote it as a Python number.
    pub literal: Option<Literal>,
}

impl<'g> Number<'g> {
    pub fn varying(py: Python<'g>, trace: &'g Trace, expr: impl Into<AnyExpr<'g>>, ty: Ty) -> Self {
        Number { py, trace, expr: expr.into(), ty, is_uniform: false, is_wide: false, literal: None }
    }

    pub fn uniform(py: Python<'g>, trace: &'g Trace, expr: impl Into<AnyExpr<'g>>, ty: Ty) -> Self {
        Number { is_uniform: true, ..Number::varying(py, trace, expr, ty) }
    }

    pub fn literal(py: Python<'g>, trace: &'g Trace, literal: Literal) -> Self {
        let (expr, ty) = match literal {
            Literal::Int(value) => (exact(trace, value.clamp(-MAX_EXACT_LITERAL, MAX_EXACT_LITERAL)), Ty::Int),
            Literal::Float(value) => (constant(trace, Scalar::float(F64, value)), Ty::Float),
        };
        Number { literal: Some(literal), ..Number::uniform(py, trace, expr, ty) }
    }

    pub fn int(self, value: i128) -> Self {
        Number::literal(self.py, self.trace, Literal::Int(value))
    }

    pub fn as_int(self) -> Option<i128> {
        if let Some(Literal::Int(value)) = self.literal { Some(value) } else { None }
    }

    pub fn extract(trace: &'g Trace, object: &Bound<'g, PyAny>) -> PyResult<Self> {
        let py = object.py();
        let typed = |scalar: Scalar| Number::uniform(py, trace, constant(trace, scalar), Ty::Typed(scalar.element));
        if let Ok(expr) = object.cast::<Expr>() {
            return expr.get().number(py, trace);
        }
        // NumPy's float64 is a `float` too.
        if let Some(scalar) = Scalar::of_numpy(object)? {
            return Ok(typed(scalar));
        }
        match () {
            () if object.is_instance_of::<PyBool>() => Ok(typed(Scalar::integer(Bool, object.is_truthy()?.into()))),
            () if object.is_instance_of::<PyInt>() => Ok(Number::literal(py, trace, Literal::Int(object.extract()?))),
            () if object.is_instance_of::<PyFloat>() => {
                Ok(Number::literal(py, trace, Literal::Float(object.extract()?)))
            }
            () if let Ok(stage) = object.cast::<Stage>() => Err(stage.get().not_a_value()),
            () if let Ok(array) = object.cast::<PyUntypedArray>() => match array.ndim() {
                0 => Number::extract(trace, &array.get_item(())?),
                _ => raise!(
                    PyTypeError,
                    "a NumPy array is used as one value; pass it as an argument or wrap it in `tt.table`, and index that"
                ),
            },
            () if object.is_none() => raise!(PyTypeError, "None is used as a value; is a `return` missing?"),
            () => {
                raise!(PyTypeError, "a {} is used as a value; use a number or an expression", object.get_type().name()?)
            }
        }
    }

    /// One value, or those of a tuple.
    pub fn extract_all(trace: &'g Trace, object: &Bound<'g, PyAny>) -> PyResult<Vec<Self>> {
        match object.cast::<PyTuple>() {
            Ok(tuple) => tuple.iter().map(|each| Number::extract(trace, &each)).collect(),
            Err(_) => Ok(vec![Number::extract(trace, object)?]),
        }
    }

    /// The result of an operation on `operands`.
    pub fn result(operands: &[Self], expr: impl Into<AnyExpr<'g>>, ty: Ty) -> Self {
        let is_uniform = operands.iter().all(|each| each.is_uniform);
        let is_wide = operands.iter().any(|each| each.is_wide && each.ty == Ty::Int);
        Number { expr: expr.into(), ty, is_uniform, is_wide, literal: None, ..operands[0] }
    }

    /// As `np.result_type`. An `int` that varies from point to point may not fit a narrow type, so it stays exact.
    pub fn common_type(operands: &[Self]) -> Ty {
        let has = |ty: Ty| operands.iter().any(|each| each.ty == ty);
        let typed = operands.iter().filter_map(|each| if let Ty::Typed(it) = each.ty { Some(it) } else { None });
        let has_coordinate = operands.iter().any(|each| each.ty == Ty::Int && (each.is_wide || !each.is_uniform));
        match typed.reduce(dtypes::promote) {
            None if has(Ty::Float) => Ty::Float,
            None => Ty::Int,
            Some(element) if dtypes::kind(element) == Kind::Floating => Ty::Typed(element),
            Some(_) if has(Ty::Float) => Ty::Typed(F64),
            Some(U64) if has_coordinate => Ty::Typed(F64),
            Some(element) if has_coordinate && element != I64 => Ty::Int,
            Some(Bool) if has(Ty::Int) => Ty::Typed(I64),
            Some(element) => Ty::Typed(element),
        }
    }

    /// As a promotion converts it: an `int` that does not fit is an error, now or when the pipeline is called.
    pub fn promoted(self, ty: Ty) -> PyResult<AnyExpr<'g>> {
        if self.ty == Ty::Int && self.is_uniform && ty.is_integer() {
            let (least, greatest) =
                if ty == Ty::Int { (-MAX_EXACT_LITERAL, MAX_EXACT_LITERAL) } else { dtypes::limits(ty.element()) };
            match self.as_int() {
                Some(value) if !(least..=greatest).contains(&value) => raise!(
                    PyOverflowError,
                    "the Python integer {value} is out of bounds for {}; convert the other operand with `astype`",
                    if ty == Ty::Int { "a coordinate" } else { ty.name() }
                ),
                None if !matches!(ty, Ty::Int | Ty::Typed(I64)) => {
                    let fits = self.expr.ge(self.int(least).expr) & self.expr.le(self.int(greatest).expr);
                    let message = format!("an int fits {}; convert the other operand with `astype`", ty.name());
                    self.trace.require(self.py, fits, message)?;
                }
                _ => {}
            }
        }
        Ok(self.converted(ty))
    }

    /// As `astype` converts it.
    pub fn converted(self, ty: Ty) -> AnyExpr<'g> {
        let element = ty.element();
        match (self.literal, ty.kind()) {
            _ if ty == self.ty => self.expr,
            (_, Kind::Boolean) => self.expr.ne(0),
            (Some(Literal::Int(value)), Kind::Floating) => constant(self.trace, Scalar::float(element, value as f64)),
            (Some(Literal::Float(value)), Kind::Floating) => constant(self.trace, Scalar::float(element, value)),
            (Some(Literal::Int(value)), _) => constant(self.trace, Scalar::integer(element, value)),
            _ => self.expr.cast(ty.core()),
        }
    }

    pub fn astype(self, ty: Ty) -> Self {
        Number::result(&[self], self.converted(ty), ty)
    }

    /// As an assignment to an array of that type converts it.
    pub fn assigned(self, ty: Ty) -> PyResult<AnyExpr<'g>> {
        if self.literal.is_some() { self.promoted(ty) } else { Ok(self.converted(ty)) }
    }

    pub fn truth(self) -> tintype::Expr<'g, bool> {
        self.converted(Ty::Typed(Bool)).typed()
    }

    /// `what` is the role that it has.
    pub fn coordinate(self, what: &str) -> PyResult<tintype::Expr<'g, Idx>> {
        if !self.ty.is_integer() {
            raise!(
                PyTypeError,
                "{what} is a {}, not an integer; `tt.index` rounds a value down to one",
                self.ty.name()
            );
        }
        Ok(self.promoted(Ty::Int)?.typed())
    }

    /// A coordinate that is known when a call starts.
    pub fn size(self, what: &str) -> PyResult<tintype::Expr<'g, Idx>> {
        if !self.is_uniform {
            raise!(
                PyValueError,
                "{what} depends on a coordinate or on an array's values; make it of shapes, parameters and constants"
            );
        }
        self.coordinate(what)
    }

    pub fn into_object(self) -> PyResult<Bound<'g, PyAny>> {
        Ok(Bound::new(self.py, Expr::new(self))?.into_any())
    }
}

/// `values` in the types that something which changes has had from its start. `what` names that.
pub fn conform<'g>(values: &[Number<'g>], types: &[Ty], what: &str) -> PyResult<Vec<AnyExpr<'g>>> {
    if values.len() != types.len() {
        raise!(PyValueError, "{what} has {} values, but is given {}; give one for each", types.len(), values.len());
    }
    let one = |(&value, &ty): (&Number<'g>, &Ty)| {
        let fits = match value.ty {
            Ty::Typed(element) => dtypes::promote(element, ty.element()) == ty.element(),
            Ty::Int => ty.kind() != Kind::Boolean,
            Ty::Float => ty.kind() == Kind::Floating,
        };
        if !fits {
            let (held, given) = (ty.name(), value.ty.name());
            raise!(PyTypeError, "{what} starts as {held}, but is given {given}; convert one of the two with `astype`");
        }
        value.assigned(ty)
    };
    values.iter().zip(types).map(one).collect()
}

/// What a function is given for a value or a tuple.
pub fn pack<'g>(py: Python<'g>, values: Vec<Bound<'g, PyAny>>, is_tuple: bool) -> PyResult<Bound<'g, PyAny>> {
    match &values[..] {
        [only] if !is_tuple => Ok(only.clone()),
        _ => Ok(PyTuple::new(py, values)?.into_any()),
    }
}

/// A Python object for each of `values`.
pub fn objects<'g>(
    py: Python<'g>,
    trace: &'g Trace,
    values: &[AnyExpr<'g>],
    types: &[Ty],
) -> PyResult<Vec<Bound<'g, PyAny>>> {
    values.iter().zip(types).map(|(&value, &ty)| Number::varying(py, trace, value, ty).into_object()).collect()
}

/// A point's coordinates, in Python's order.
pub fn indices<'g>(
    py: Python<'g>,
    trace: &'g Trace,
    point: &[tintype::Expr<'g, Idx>],
) -> PyResult<Vec<Bound<'g, PyAny>>> {
    point.iter().rev().map(|&at| Number::varying(py, trace, at, Ty::Int).into_object()).collect()
}

pub fn call_at<'g>(
    trace: &'g Trace,
    function: &Bound<'g, PyAny>,
    point: &[tintype::Expr<'g, Idx>],
) -> PyResult<Bound<'g, PyAny>> {
    function.call1(PyTuple::new(function.py(), indices(function.py(), trace, point)?)?)
}

fn constant(trace: &Trace, scalar: Scalar) -> AnyExpr<'_> {
    trace.graph.any_constant(scalar.element, scalar.bits)
}

fn exact(trace: &Trace, value: i128) -> AnyExpr<'_> {
    const BASE: i32 = 1 << 30;
    match i32::try_from(value) {
        Ok(small) => trace.graph.constant::<Idx>(small).into(),
        Err(_) => exact(trace, value / i128::from(BASE)) * BASE + (value % i128::from(BASE)) as i32,
    }
}
