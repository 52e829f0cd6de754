//! NumPy's dtypes, and how it promotes them.

use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use tintype::ElementType::{self, *};
use tintype::{AnyInputValue, f16};

use crate::errors::raise;

/// In the order of promotion.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Boolean,
    Unsigned,
    Signed,
    Floating,
}

const DTYPES: [(ElementType, Kind, &str); 12] = [
    (Bool, Kind::Boolean, "bool"),
    (U8, Kind::Unsigned, "uint8"),
    (U16, Kind::Unsigned, "uint16"),
    (U32, Kind::Unsigned, "uint32"),
    (U64, Kind::Unsigned, "uint64"),
    (I8, Kind::Signed, "int8"),
    (I16, Kind::Signed, "int16"),
    (I32, Kind::Signed, "int32"),
    (I64, Kind::Signed, "int64"),
    (F16, Kind::Floating, "float16"),
    (F32, Kind::Floating, "float32"),
    (F64, Kind::Floating, "float64"),
];

fn position(element: ElementType) -> usize {
    DTYPES.iter().position(|row| row.0 == element).expect("every element type has a dtype")
}

pub fn kind(element: ElementType) -> Kind {
    DTYPES[position(element)].1
}

pub fn name(element: ElementType) -> &'static str {
    DTYPES[position(element)].2
}

pub fn with_kind(kind: Kind, bytes: usize) -> Option<ElementType> {
    DTYPES.iter().find(|row| row.1 == kind && row.0.bytes() == bytes).map(|row| row.0)
}

pub fn descr(py: Python<'_>, element: ElementType) -> PyResult<&Bound<'_, PyArrayDescr>> {
    static ALL: PyOnceLock<Vec<Py<PyArrayDescr>>> = PyOnceLock::new();
    let make = || DTYPES.iter().map(|row| PyArrayDescr::new(py, row.2).map(Bound::unbind)).collect();
    Ok(ALL.get_or_try_init(py, make)?[position(element)].bind(py))
}

/// Whatever its byte order.
pub fn of_descr(descr: &Bound<'_, PyArrayDescr>) -> Option<ElementType> {
    let kind = match descr.kind() {
        b'b' => Kind::Boolean,
        b'u' => Kind::Unsigned,
        b'i' => Kind::Signed,
        // Other libraries register floats of their own under this letter.
        b'f' if matches!(descr.char(), b'e' | b'f' | b'd') => Kind::Floating,
        _ => return None,
    };
    with_kind(kind, descr.itemsize())
}

/// Of anything that `np.dtype` takes.
pub fn parse(dtype: &Bound<'_, PyAny>) -> PyResult<ElementType> {
    let descr = PyArrayDescr::new(dtype.py(), dtype)?;
    of_descr(&descr).map_or_else(|| refuse("this", &descr.to_string()), Ok)
}

pub fn refuse<T>(what: &str, dtype: &str) -> PyResult<T> {
    raise!(PyTypeError, "{what} has the dtype {dtype}; convert it to bool, an integer, float16, float32 or float64")
}

/// As `np.promote_types`.
pub fn promote(a: ElementType, b: ElementType) -> ElementType {
    let (lower, higher) = if kind(a) <= kind(b) { (a, b) } else { (b, a) };
    let bytes = match kind(lower) {
        Kind::Boolean => return higher,
        same if same == kind(higher) => lower.bytes(),
        _ => 2 * lower.bytes(),
    };
    with_kind(kind(higher), bytes.max(higher.bytes())).unwrap_or(F64)
}

/// The least and the greatest value of an integer type.
pub fn limits(element: ElementType) -> (i128, i128) {
    let count = 1 << (8 * element.bytes());
    if kind(element) == Kind::Signed { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
}

/// A number of one dtype, as its bits.
#[derive(Clone, Copy)]
pub struct Scalar {
    pub element: ElementType,
    pub bits: u64,
}

impl Scalar {
    pub fn float(element: ElementType, value: f64) -> Scalar {
        let bits = match element {
            F16 => f16::from_f64(value).to_bits().into(),
            F32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        };
        Scalar { element, bits }
    }

    /// It wraps.
    pub fn integer(element: ElementType, value: i128) -> Scalar {
        Scalar { element, bits: value as u64 & (u64::MAX >> (64 - 8 * element.bytes())) }
    }

    /// `None` unless it is a NumPy scalar.
    pub fn of_numpy(object: &Bound<'_, PyAny>) -> PyResult<Option<Scalar>> {
        static NUMBER: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        static BOOL: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        if object.is_instance(BOOL.import(object.py(), "numpy", "bool_")?)? {
            return Ok(Some(Scalar::integer(Bool, object.is_truthy()?.into())));
        }
        if !object.is_instance(NUMBER.import(object.py(), "numpy", "number")?)? {
            return Ok(None);
        }
        let element = parse(&object.getattr(pyo3::intern!(object.py(), "dtype"))?)?;
        Ok(Some(match kind(element) {
            Kind::Floating => Scalar::float(element, object.extract()?),
            _ => Scalar::integer(element, object.extract()?),
        }))
    }

    pub fn value(self) -> AnyInputValue<'static> {
        let Scalar { element, bits } = self;
        match element {
            Bool => (bits != 0).into(),
            U8 => (bits as u8).into(),
            U16 => (bits as u16).into(),
            U32 => (bits as u32).into(),
            U64 => bits.into(),
            I8 => (bits as i8).into(),
            I16 => (bits as i16).into(),
            I32 => (bits as i32).into(),
            I64 => (bits as i64).into(),
            F16 => f16::from_bits(bits as u16).into(),
            F32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits).into(),
        }
    }
}
