//! Allocates outputs on the host.
//!
//! Fresh pages cost more than many pipelines do, so a large output is a view of a block that is used again once no array
//! refers to it.

use std::sync::{Mutex, MutexGuard};

use numpy::npyffi::{PY_ARRAY_API, npy_intp};
use numpy::{PyArrayDescrMethods, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tintype::ElementType;

use super::array::{Array, Axes};
use crate::dtypes;

/// The C library keeps smaller ones by itself.
const MIN_BLOCK_BYTES: usize = 128 << 10;
const MAX_KEPT_BYTES: usize = 256 << 20;
const MAX_KEPT_BLOCKS: usize = 16;
/// Streamed stores want whole cache lines, and JAX copies what is less aligned.
const ALIGNMENT: usize = 64;

/// With their sizes, the least recently used first. No Python code runs under the lock.
fn blocks(_attached: Python<'_>) -> MutexGuard<'static, Vec<(usize, Py<PyUntypedArray>)>> {
    static BLOCKS: Mutex<Vec<(usize, Py<PyUntypedArray>)>> = Mutex::new(Vec::new());
    BLOCKS.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

pub fn release_spare_blocks(py: Python<'_>) {
    let released = std::mem::take(&mut *blocks(py));
    drop(released);
}

/// `shape` is in Python's order.
pub fn allocate<'py>(py: Python<'py>, shape: &[usize], element: ElementType) -> PyResult<Array<'py>> {
    let bytes = shape.iter().fold(element.bytes(), |bytes, &size| bytes.saturating_mul(size));
    if !(MIN_BLOCK_BYTES..=MAX_KEPT_BYTES).contains(&bytes) {
        return Array::of_numpy_out(&empty(py, shape, element)?);
    }
    let block = take_block(py, bytes)?;
    let offset = Array::of_numpy_out(&block)?.addresses().start.wrapping_neg() % ALIGNMENT;
    let view = py.get_type::<PyUntypedArray>().call1((
        PyTuple::new(py, shape)?,
        dtypes::descr(py, element)?,
        block,
        offset,
    ))?;
    Array::of_numpy_out(view.cast()?)
}

fn take_block(py: Python<'_>, bytes: usize) -> PyResult<Bound<'_, PyUntypedArray>> {
    // SAFETY: the object is alive, and this thread is attached.
    let is_unused = |block: &Py<PyUntypedArray>| unsafe { pyo3::ffi::Py_REFCNT(block.as_ptr()) } == 1;
    let spare = blocks(py).extract_if(.., |(size, block)| *size == bytes && is_unused(block)).next();
    let block = spare
        .map_or_else(|| empty(py, &[bytes + ALIGNMENT], ElementType::U8), |(_, block)| Ok(block.into_bound(py)))?;

    let (mut all, mut evicted) = (blocks(py), Vec::new());
    all.push((bytes, block.clone().unbind()));
    while all.len() > MAX_KEPT_BLOCKS || all.iter().map(|each| each.0).sum::<usize>() > MAX_KEPT_BYTES {
        evicted.push(all.remove(0));
    }
    drop((all, evicted));
    Ok(block)
}

fn empty<'py>(py: Python<'py>, shape: &[usize], element: ElementType) -> PyResult<Bound<'py, PyUntypedArray>> {
    let (mut sizes, descr) = (Axes::from_iter(shape.iter().map(|&size| size as npy_intp)), dtypes::descr(py, element)?);
    // SAFETY: there are that many sizes, and the call takes over the reference to the dtype. It returns a new array, or
    // null with an exception set.
    unsafe {
        let array =
            PY_ARRAY_API.PyArray_Empty(py, sizes.len() as i32, sizes.as_mut_ptr(), descr.clone().into_dtype_ptr(), 0);
        Ok(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked())
    }
}
