//! Binds a call's arguments, and sorts them into arrays, parameters and static values.

use numpy::PyUntypedArray;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyString, PyTuple};
use smallvec::SmallVec;
use tintype::ElementType::{self, F64, I32, I64};

use super::array::{Array, Library};
use crate::dtypes::Scalar;
use crate::errors::raise;
use crate::trace::Ty;

/// A parameter of the user's function, from `tintype_lang._pipeline`.
#[derive(FromPyObject)]
pub struct Parameter {
    pub name: String,
    /// A tuple of one, or an empty one.
    default: Py<PyTuple>,
    pub is_keyword_only: bool,
    is_static: bool,
}

pub enum Argument<'py> {
    Array(Array<'py>),
    Number(Ty, Scalar),
    Static(Bound<'py, PyAny>),
}

/// What a trace knows of an argument.
pub enum Class {
    Array(ElementType, usize),
    Number(Ty, ElementType),
    Static(Py<PyAny>),
}

pub type Objects<'py> = SmallVec<[Bound<'py, PyAny>; 8]>;

/// A value for each parameter, and `out`.
pub fn bind<'py>(
    (function, parameters): (&str, &[Parameter]),
    args: &Bound<'py, PyTuple>,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<(Objects<'py>, Option<Bound<'py, PyAny>>)> {
    let positional = parameters.iter().take_while(|each| !each.is_keyword_only).count();
    if args.len() > positional {
        raise!(PyTypeError, "{function}() takes {positional} positional arguments but {} were given", args.len());
    }
    let (mut named, mut out) = (SmallVec::<[_; 4]>::new(), None);
    for (key, value) in keywords {
        let key = key.cast::<PyString>()?.to_str()?;
        match parameters.iter().position(|each| each.name == key) {
            Some(position) if position >= args.len() => named.push((position, value)),
            Some(_) => raise!(PyTypeError, "{function}() got multiple values for argument '{key}'"),
            None if key == "out" => out = Some(value).filter(|value| !value.is_none()),
            None => raise!(PyTypeError, "{function}() got an unexpected keyword argument '{key}'"),
        }
    }
    let mut values = Objects::from_iter(args);
    for (position, parameter) in parameters.iter().enumerate().skip(args.len()) {
        let given = named.iter().find(|each| each.0 == position).map(|each| each.1.clone());
        let Some(value) = given.or_else(|| parameter.default.bind(args.py()).iter().next()) else {
            raise!(PyTypeError, "{function}() is missing its argument '{}'", parameter.name);
        };
        values.push(value);
    }
    Ok((values, out))
}

impl<'py> Argument<'py> {
    /// Also gives an array's library, unless that is NumPy.
    pub fn of(object: &Bound<'py, PyAny>, parameter: &Parameter) -> PyResult<(Self, Option<Library<'py>>)> {
        let name = &parameter.name;
        let argument = match () {
            () if parameter.is_static => Argument::Static(object.clone()),
            () if let Some(array) = plain_numpy(object) => Argument::Array(Array::of_numpy(array, name)?),
            () if let Ok(float) = object.cast_exact::<PyFloat>() => {
                Argument::Number(Ty::Float, Scalar::float(F64, float.value()))
            }
            () if object.is_exact_instance_of::<PyInt>() => match object.extract::<i64>() {
                Ok(int) if i32::try_from(int).is_ok() => Argument::Number(Ty::Int, Scalar::integer(I32, int.into())),
                Ok(int) => Argument::Number(Ty::Typed(I64), Scalar::integer(I64, int.into())),
                Err(_) => {
                    raise!(PyOverflowError, "`{name}` does not fit int64; pass a NumPy scalar, or make it `static`")
                }
            },
            () if let Some(library) = Library::of(object)? => {
                return Ok((Argument::Array(library.input(name)?), Some(library)));
            }
            () if let Some(scalar) = Scalar::of_numpy(object)? => Argument::Number(Ty::Typed(scalar.element), scalar),
            () => Argument::Static(object.clone()),
        };
        Ok((argument, None))
    }

    pub fn class(&self, name: &str) -> PyResult<Class> {
        Ok(match self {
            Argument::Array(array) => Class::Array(array.element, array.extents.len()),
            Argument::Number(ty, scalar) => Class::Number(*ty, scalar.element),
            Argument::Static(value) => {
                value.py().import("tintype_lang._statics")?.call_method1("check", (name, value))?;
                Class::Static(value.clone().unbind())
            }
        })
    }

    pub fn is_of(&self, class: &Class) -> PyResult<bool> {
        Ok(match (self, class) {
            (Argument::Array(array), &Class::Array(element, ndim)) => {
                (array.element, array.extents.len()) == (element, ndim)
            }
            (Argument::Number(ty, _), Class::Number(other, _)) => ty == other,
            (Argument::Static(value), Class::Static(other)) => are_alike(value, other.bind(value.py()))?,
            _ => false,
        })
    }
}

/// Subclasses, such as masked arrays, go through their library.
pub fn plain_numpy<'a, 'py>(object: &'a Bound<'py, PyAny>) -> Option<&'a Bound<'py, PyUntypedArray>> {
    object.cast_exact().ok()
}

/// Whether they would be traced alike. `1`, `1.0` and `True` are equal, but have different dtypes.
fn are_alike(a: &Bound<'_, PyAny>, b: &Bound<'_, PyAny>) -> PyResult<bool> {
    match () {
        () if a.is(b) => Ok(true),
        () if !a.get_type().is(b.get_type()) => Ok(false),
        () if let (Ok(a), Ok(b)) = (a.cast::<PyFloat>(), b.cast::<PyFloat>()) => {
            Ok(a.value().to_bits() == b.value().to_bits())
        }
        () if let (Ok(a), Ok(b)) = (a.cast::<PyTuple>(), b.cast::<PyTuple>()) => {
            a.iter().zip(b).try_fold(a.len() == b.len(), |so_far, (a, b)| Ok(so_far && are_alike(&a, &b)?))
        }
        () if let Some(fields) = a.getattr_opt(intern!(a.py(), "__dataclass_fields__"))? => {
            fields.try_iter()?.try_fold(true, |so_far, field| {
                let field = field?.cast_into::<PyString>()?;
                Ok(so_far && are_alike(&a.getattr(&field)?, &b.getattr(&field)?)?)
            })
        }
        () => a.eq(b),
    }
}

pub fn arrays<'a, 'py>(arguments: &'a [Argument<'py>]) -> impl Iterator<Item = &'a Array<'py>> {
    arguments.iter().filter_map(|argument| if let Argument::Array(array) = argument { Some(array) } else { None })
}
