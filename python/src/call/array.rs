//! Other libraries' arrays, seen without a copy. `tintype_lang._libraries` has what differs between them.

use std::ffi::c_void;
use std::ops::Range;

use dlpark::ffi::{DLDataTypeCode, DLDeviceType, DLTensor};
use dlpark::python::consumer::exchange::ExchangeApi;
use dlpark::python::{ImportedDlpack, from_dlpack};
use dlpark::{DlpackFlags, TensorRef};
use numpy::npyffi::NPY_ARRAY_WRITEABLE;
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyBufferError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyTuple;
use smallvec::SmallVec;
use tintype::{AnyBuffer, Context, ElementType};

use crate::dtypes::{self, Kind};
use crate::errors::{OrRaise, raise};

const MAX_NDIM: usize = 6;

pub type Axes<T> = SmallVec<[T; MAX_NDIM]>;

pub struct Array<'py> {
    /// It keeps the memory alive, unless one of the next two does.
    pub object: Bound<'py, PyAny>,
    _lender: Option<Bound<'py, PyAny>>,
    _tensor: Option<ImportedDlpack>,
    pub element: ElementType,
    /// In tintype's order, as are the strides, which count elements.
    pub extents: Axes<usize>,
    strides: Axes<isize>,
    first: *mut u8,
    pub is_writable: bool,
    pub cuda: Option<Cuda<'py>>,
}

/// Where work on an array is to be queued.
pub struct Cuda<'py> {
    pub device: i32,
    pub stream: usize,
    /// What keeps the stream alive, if it could end.
    pub owner: Option<Bound<'py, PyAny>>,
    /// Whether the library orders its own work with that stream's.
    pub is_ordered: bool,
}

/// A `tintype_lang._libraries.Library`, and one of its arrays.
#[derive(Clone)]
pub struct Library<'py> {
    pub adapter: Bound<'py, PyAny>,
    example: Bound<'py, PyAny>,
}

impl<'py> Library<'py> {
    /// `None` unless it is an array.
    pub fn of(object: &Bound<'py, PyAny>) -> PyResult<Option<Self>> {
        static BY_TYPE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let adapter = BY_TYPE.import(object.py(), "tintype_lang._libraries", "by_type")?.get_item(object.get_type())?;
        Ok((!adapter.is_none()).then(|| Library { adapter, example: object.clone() }))
    }

    pub fn input(&self, name: &str) -> PyResult<Array<'py>> {
        self.import(
            &self.example,
            self.adapter.call_method1(intern!(self.adapter.py(), "export"), (&self.example,))?,
            name,
        )
    }

    pub fn output(&self) -> PyResult<Array<'py>> {
        let exported = self.adapter.call_method1(intern!(self.adapter.py(), "export_out"), (&self.example,))?;
        match exported.cast::<PyUntypedArray>() {
            Ok(array) => Array::of_numpy_out(array),
            Err(_) => self.import(&self.example, exported, "out"),
        }
    }

    /// A new array on the example's device. `is_alike` says that it will differ from the example in nothing but its memory.
    pub fn allocate(&self, shape: &[usize], element: ElementType, is_alike: bool) -> PyResult<Array<'py>> {
        let py = self.adapter.py();
        let made = match is_alike {
            true => self.adapter.call_method1(intern!(py, "allocate_alike"), (&self.example,))?,
            false => {
                let (shape, dtype) = (PyTuple::new(py, shape)?, dtypes::descr(py, element)?);
                self.adapter.call_method1(intern!(py, "allocate"), (&self.example, shape, dtype))?
            }
        };
        let (array, exported) = made.extract()?;
        // Nothing else has seen it yet, so it may be written even if the library's arrays are immutable.
        Ok(Array { is_writable: true, ..self.import(&array, exported, "out")? })
    }

    /// A NumPy array as one of this library.
    pub fn wrap(&self, array: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.adapter.call_method1(intern!(array.py(), "wrap"), (array, &self.example))
    }

    /// `exported` is as `Library.export` describes it.
    fn import(&self, object: &Bound<'py, PyAny>, exported: Bound<'py, PyAny>, name: &str) -> PyResult<Array<'py>> {
        if let Ok(array) = exported.cast::<PyUntypedArray>() {
            return Array::of_numpy(array, name);
        }
        let (lender, end) = match exported.cast_exact::<PyTuple>() {
            Ok(parts) => (parts.get_item(0)?, parts.get_item(1)?.extract()?),
            Err(_) => (exported.clone(), usize::MAX),
        };
        let array = match ExchangeApi::from_object(lender.as_borrowed())? {
            Some(api) => {
                let describe = |tensor: &DLTensor, stream: *mut c_void| {
                    // SAFETY: the library has just filled it in.
                    self.viewing(object, unsafe { TensorRef::from_raw(tensor) }, Some(stream.addr()), name)
                };
                Array { _lender: Some(exported), ..api.with_tensor_view_no_sync(lender.as_borrowed(), describe)?? }
            }
            None => {
                let tensor = from_dlpack(lender.as_borrowed(), None, None)?;
                let (array, is_writable) = (
                    self.viewing(object, tensor.validate(), None, name)?,
                    !tensor.flags().contains(DlpackFlags::READ_ONLY),
                );
                Array { _tensor: Some(tensor), is_writable, ..array }
            }
        };
        let used = array.addresses();
        if !used.is_empty() && (used.start == 0 || used.end > end) {
            raise!(PyValueError, "the memory of `{name}` has been freed, or was never allocated; pass a live array");
        }
        Ok(array)
    }

    /// The caller adds what keeps the memory alive.
    fn viewing(
        &self,
        object: &Bound<'py, PyAny>,
        view: Result<TensorRef<'_>, dlpark::tensor::Error>,
        stream: Option<usize>,
        name: &str,
    ) -> PyResult<Array<'py>> {
        let unreadable = |error| PyBufferError::new_err(format!("`{name}` cannot be read: {error}"));
        let view = view.map_err(unreadable)?;
        let device = view.device().device_id;
        let cuda = match (view.device().device_type, stream) {
            (DLDeviceType::CPU | DLDeviceType::CUDAHOST, _) => None,
            (DLDeviceType::CUDA, Some(stream)) => Some(Cuda { device, stream, owner: None, is_ordered: true }),
            (DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED, _) => {
                let found = self.adapter.call_method1(intern!(object.py(), "stream"), (object,))?;
                let (stream, owner): (Option<usize>, _) = found.extract()?;
                Some(Cuda { device, stream: stream.unwrap_or(0), owner: Some(owner), is_ordered: stream.is_some() })
            }
            _ => raise!(
                PyValueError,
                "`{name}` is on a device that is neither the CPU nor CUDA; move it to one of those"
            ),
        };
        check_ndim(view.ndim(), name)?;
        Ok(Array {
            object: object.clone(),
            _lender: None,
            _tensor: None,
            element: element_of(&view, name)?,
            extents: view.shape().iter().rev().map(|&size| size as usize).collect(),
            strides: view
                .strides_or_compact()
                .map_err(unreadable)?
                .iter()
                .rev()
                .map(|&stride| stride as isize)
                .collect(),
            first: view.data_ptr().cast_mut().cast::<u8>().wrapping_add(view.byte_offset() as usize),
            is_writable: true,
            cuda,
        })
    }
}

fn element_of(view: &TensorRef<'_>, name: &str) -> PyResult<ElementType> {
    let dtype = view.dtype();
    let (kind, word) = match dtype.code {
        DLDataTypeCode::BOOL => (Some(Kind::Boolean), "bool"),
        DLDataTypeCode::UINT => (Some(Kind::Unsigned), "uint"),
        DLDataTypeCode::INT => (Some(Kind::Signed), "int"),
        DLDataTypeCode::FLOAT => (Some(Kind::Floating), "float"),
        DLDataTypeCode::BFLOAT => (None, "bfloat"),
        DLDataTypeCode::COMPLEX => (None, "complex"),
        _ => (None, "float"),
    };
    let kind = kind.filter(|_| dtype.lanes == 1 && dtype.bits.is_multiple_of(8));
    let element = kind.and_then(|kind| dtypes::with_kind(kind, usize::from(dtype.bits / 8)));
    element.map_or_else(|| dtypes::refuse(&format!("`{name}`"), &format!("{word}{}", dtype.bits)), Ok)
}

pub fn check_ndim(ndim: usize, name: &str) -> PyResult<()> {
    if ndim > MAX_NDIM {
        raise!(PyValueError, "`{name}` has ndim {ndim}; reshape it to at most {MAX_NDIM}");
    }
    Ok(())
}

impl<'py> Array<'py> {
    /// One whose bytes are swapped or misaligned is copied.
    pub fn of_numpy(array: &Bound<'py, PyUntypedArray>, name: &str) -> PyResult<Self> {
        match Array::viewing(array, name)? {
            Ok(view) => Ok(view),
            Err(element) => {
                let copy = array.call_method1("astype", (dtypes::descr(array.py(), element)?, "C"))?;
                Array::of_numpy_out(copy.cast()?)
            }
        }
    }

    pub fn of_numpy_out(array: &Bound<'py, PyUntypedArray>) -> PyResult<Self> {
        let Ok(view) = Array::viewing(array, "out")? else {
            raise!(PyValueError, "`out` is misaligned, or its bytes are swapped; pass an ordinary array");
        };
        Ok(view)
    }

    /// Or else only its element type, if it cannot be used where it is.
    fn viewing(array: &Bound<'py, PyUntypedArray>, name: &str) -> PyResult<Result<Self, ElementType>> {
        let descr = array.dtype();
        let Some(element) = dtypes::of_descr(&descr) else {
            return dtypes::refuse(&format!("`{name}`"), &descr.to_string());
        };
        check_ndim(array.ndim(), name)?;
        if !array.is_aligned() || descr.is_native_byteorder() == Some(false) {
            return Ok(Err(element));
        }
        // SAFETY: it is a live array, and this thread is attached.
        let fields = unsafe { &(*array.as_array_ptr()).fields };
        let shift = element.bytes().trailing_zeros();
        Ok(Ok(Array {
            object: array.clone().into_any(),
            _lender: None,
            _tensor: None,
            element,
            extents: array.shape().iter().rev().copied().collect(),
            strides: array.strides().iter().rev().map(|&bytes| bytes >> shift).collect(),
            first: fields.data.cast(),
            is_writable: fields.flags & NPY_ARRAY_WRITEABLE != 0,
            cuda: None,
        }))
    }

    /// Whether it has this shape and dtype, in C's order.
    pub fn is_like(&self, shape: &[usize], element: ElementType) -> bool {
        let extend = |run: isize, (&extent, &stride): (&usize, &isize)| {
            (stride == run).then(|| run.saturating_mul(extent as isize))
        };
        self.element == element
            && self.extents.iter().rev().eq(shape)
            && self.extents.iter().zip(&self.strides).try_fold(1, extend).is_some()
    }

    /// From its lowest byte to its highest.
    pub fn addresses(&self) -> Range<usize> {
        let (first, bytes) = (self.first.addr(), self.element.bytes());
        if self.extents.contains(&0) {
            return first..first;
        }
        let reach =
            |(&extent, &stride): (&usize, &isize)| stride.wrapping_mul((extent - 1).wrapping_mul(bytes) as isize);
        let widen = |all: Range<usize>, reach: isize| {
            all.start.wrapping_add_signed(reach.min(0))..all.end.wrapping_add_signed(reach.max(0))
        };
        self.extents.iter().zip(&self.strides).map(reach).fold(first..first + bytes, widen)
    }

    /// An input of bools is one of bytes, since NumPy and PyTorch take any byte but 0 for true.
    pub fn buffer(&self, context: &Context, is_output: bool) -> PyResult<AnyBuffer<'_>> {
        let element = if self.element == ElementType::Bool && !is_output { ElementType::U8 } else { self.element };
        let (extents, strides) = (&self.extents[..], &self.strides[..]);
        // SAFETY: the library describes memory that it keeps for as long as `self` lives, and an output was seen to be
        // writable. As with NumPy's own functions, it is for the caller to keep other threads from it.
        let buffer = unsafe {
            match () {
                () if extents.contains(&0) => AnyBuffer::new(element, extents),
                () if self.cuda.is_some() => {
                    AnyBuffer::from_device_strided(context, self.addresses().start as u64, element, extents, strides)
                }
                () if is_output => AnyBuffer::from_raw_parts_mut(self.first, element, extents, strides),
                () => AnyBuffer::from_raw_parts(self.first, element, extents, strides),
            }
        };
        buffer.or_raise()
    }
}
