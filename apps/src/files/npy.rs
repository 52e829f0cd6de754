//! NumPy's `.npy` files. The last axis is dimension 0.

use std::io::{Read, Seek};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use ndarray::{ArrayD, ArrayViewD};
use ndarray_npy::npy::header::Header;
use ndarray_npy::{ReadNpyExt, ReadableElement, WriteNpyExt};
use tintype::ElementType;

use super::{MAX_PIXELS, open};
use crate::array::{Array, Samples};
use crate::options::alternatives;

const MAX_SAMPLES: u64 = 4 * MAX_PIXELS;

pub fn is_named(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
}

/// Reads an array of one of `elements`, in either byte order and either order of axes.
pub fn read(path: &Path, elements: &[ElementType]) -> Result<Array> {
    let mut file = open(path)?;
    let Header { type_descriptor, shape, .. } = Header::from_reader(&mut file).map_err(damaged)?;
    let code = type_descriptor.as_string().map(|code| code.trim_start_matches(['<', '>', '|', '=']));
    let Some(&element) = elements.iter().find(|&&element| Some(dtype(element).0) == code) else {
        let names: Vec<_> = elements.iter().map(|&element| dtype(element).1).collect();
        bail!("its dtype is {type_descriptor}, not {}; convert it with `astype`", alternatives(&names));
    };

    // The library allocates whatever the header asks for.
    let count = shape.iter().fold(1u64, |count, &length| count.saturating_mul(length as u64));
    ensure!(count > 0, "its shape {shape:?} has no elements; give every axis at least one");
    ensure!(count <= MAX_SAMPLES, "its shape {shape:?} is too large; use at most {MAX_SAMPLES} elements");
    let needed = count * element.bytes() as u64;
    let present = file.get_ref().metadata()?.len().saturating_sub(file.stream_position()?);
    if present != needed {
        return Err(damaged(format!("its shape {shape:?} needs {needed} bytes of data, but it has {present}")));
    }

    file.rewind()?;
    let samples = match element {
        ElementType::U8 => Samples::U8(in_row_order(file)?),
        ElementType::U16 => Samples::U16(in_row_order(file)?),
        _ => Samples::F32(in_row_order(file)?),
    };
    Ok(Array { extents: shape.into_iter().rev().collect(), samples })
}

pub fn encode(array: &Array) -> Result<Vec<u8>> {
    let shape: Vec<usize> = array.extents.iter().rev().copied().collect();
    let mut bytes = Vec::new();
    match &array.samples {
        Samples::U8(values) => ArrayViewD::from_shape(shape, values)?.write_npy(&mut bytes)?,
        Samples::U16(values) => ArrayViewD::from_shape(shape, values)?.write_npy(&mut bytes)?,
        Samples::F32(values) => ArrayViewD::from_shape(shape, values)?.write_npy(&mut bytes)?,
    }
    Ok(bytes)
}

/// NumPy's code and name for an element type.
pub fn dtype(element: ElementType) -> (&'static str, &'static str) {
    match element {
        ElementType::U8 => ("u1", "uint8"),
        ElementType::U16 => ("u2", "uint16"),
        ElementType::I32 => ("i4", "int32"),
        ElementType::F32 => ("f4", "float32"),
        _ => unreachable!("no app uses {element}"),
    }
}

fn in_row_order<T: ReadableElement + Copy>(file: impl Read) -> Result<Vec<T>> {
    let array = ArrayD::<T>::read_npy(file).map_err(damaged)?;
    Ok(if array.is_standard_layout() { array.into_raw_vec_and_offset().0 } else { array.iter().copied().collect() })
}

fn damaged(cause: impl ToString) -> anyhow::Error {
    anyhow!("it is truncated or damaged ({}); save it again with `numpy.save`", cause.to_string())
}
