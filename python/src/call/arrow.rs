//! Pillow lends an image's memory only through Arrow's C data interface.

use std::ffi::c_void;

use numpy::ndarray::ArrayView1;
use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::raise;

/// The start of `struct ArrowArray`.
#[repr(C)]
struct ArrowArray {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *const *const c_void,
    children: *const *const ArrowArray,
    dictionary: *const c_void,
    /// Null once the array has been released.
    release: *const c_void,
}

/// The values of a primitive array, or of a list of fixed size of them, as read-only bytes.
#[pyfunction]
pub fn arrow_bytes<'py>(capsule: Bound<'py, PyCapsule>, value_bytes: usize) -> PyResult<Bound<'py, PyArray1<u8>>> {
    // SAFETY: a capsule of this name holds the struct, and one that is not released has as many children and buffers as
    // it says. The result keeps the capsule, which keeps the memory.
    let bytes = unsafe {
        let whole = capsule.pointer_checked(Some(c"arrow_array"))?.cast::<ArrowArray>().as_ref();
        let values = if whole.n_children == 1 && !whole.release.is_null() { &**whole.children } else { whole };
        if values.release.is_null() || values.n_buffers != 2 || whole.offset != 0 || values.offset != 0 {
            raise!(PyValueError, "the Arrow array is not a plain list of numbers");
        }
        let view = ArrayView1::from_shape_ptr(values.length as usize * value_bytes, (*values.buffers.add(1)).cast());
        PyArray1::borrow_from_array(&view, capsule.into_any())
    };
    bytes.readwrite().make_nonwriteable();
    Ok(bytes)
}
