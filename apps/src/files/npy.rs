//! NumPy's `.npy` files. The last axis is dimension 0.

use std::fs::File;
use std::io::{BufWriter, Read, Seek, Write};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use half::f16;
use ndarray_npy::npy::header::{Header, Layout};
use ndarray_npy::{ReadableElement, WritableElement};
use tintype::ElementType;

use super::{MAX_PIXELS, open, unwritable};
use crate::array::{Array, Samples};
use crate::options::alternatives;

const MAX_SAMPLES: u64 = 4 * MAX_PIXELS;
const PIECE: usize = 1 << 16;

pub fn is_named(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
}

/// An array as it was read or is to be written.
pub struct Stored {
    pub array: Array,
    /// Whether the file has its floats as `float64`.
    pub is_f64: bool,
}

/// Reads an array of one of `elements`, in either byte order and either order of axes. Floats of any size are `f32`.
pub fn read(path: &Path, elements: &[ElementType]) -> Result<Stored> {
    let mut file = open(path)?;
    let Header { type_descriptor, layout, shape } = Header::from_reader(&mut file).map_err(damaged)?;
    let descriptor = type_descriptor.as_string().map_or("", String::as_str);
    let code = descriptor.trim_start_matches(['<', '>', '|', '=']);
    let known = match code {
        "u1" => Some((ElementType::U8, 1)),
        "u2" => Some((ElementType::U16, 2)),
        "i1" => Some((ElementType::I8, 1)),
        "f2" => Some((ElementType::F32, 2)),
        "f4" => Some((ElementType::F32, 4)),
        "f8" => Some((ElementType::F32, 8)),
        _ => None,
    };
    let Some((_, bytes)) = known.filter(|(element, _)| elements.contains(element)) else {
        let names: Vec<_> = elements.iter().map(|&element| dtype(element).1).collect();
        bail!("its dtype is {type_descriptor}, not {}; convert it with `astype`", alternatives(&names));
    };

    let count = shape.iter().fold(1u64, |count, &length| count.saturating_mul(length as u64));
    ensure!(count > 0, "its shape {shape:?} has no elements; give every axis at least one");
    ensure!(count <= MAX_SAMPLES, "its shape {shape:?} is too large; use at most {MAX_SAMPLES} elements");
    let needed = count * bytes;
    let present = file.get_ref().metadata()?.len().saturating_sub(file.stream_position()?);
    if present != needed {
        return Err(damaged(format!("its shape {shape:?} needs {needed} bytes of data, but it has {present}")));
    }

    // The library knows only one spelling of each type. Without an order it is the machine's, which is little-endian.
    let (order, count) = (if descriptor.starts_with('>') { ">" } else { "<" }, count as usize);
    let samples = match code {
        "u1" => Samples::U8(read_as(file, "|u1", count, |sample: u8| Ok(sample))?),
        "u2" => Samples::U16(read_as(file, &format!("{order}u2"), count, |sample: u16| Ok(sample))?),
        "i1" => Samples::I8(read_as(file, "|i1", count, |sample: i8| Ok(sample))?),
        "f2" => Samples::F32(read_as(file, &format!("{order}u2"), count, |bits| Ok(f16::from_bits(bits).into()))?),
        "f4" => Samples::F32(read_as(file, &format!("{order}f4"), count, |sample: f32| Ok(sample))?),
        _ => Samples::F32(read_as(file, &format!("{order}f8"), count, narrow)?),
    };
    let samples = if layout.is_fortran() { samples.select(count, fortran_indices(&shape)) } else { samples };
    Ok(Stored { array: Array { extents: shape.into_iter().rev().collect(), samples }, is_f64: code == "f8" })
}

pub fn write(file: &File, Stored { array, is_f64 }: &Stored) -> Result<()> {
    let (mut file, element) = (BufWriter::new(file), array.samples.element());
    let type_descriptor = match element {
        ElementType::U8 => u8::type_descriptor(),
        ElementType::U16 => u16::type_descriptor(),
        ElementType::I32 => i32::type_descriptor(),
        _ if *is_f64 => f64::type_descriptor(),
        _ => f32::type_descriptor(),
    };
    let shape = array.extents.iter().rev().copied().collect();
    Header { type_descriptor, layout: Layout::Standard, shape }.write(&mut file).map_err(unwritable)?;
    let written = match &array.samples {
        Samples::F32(samples) if *is_f64 => {
            samples.iter().try_for_each(|&sample| file.write_all(&f64::from(sample).to_ne_bytes()))
        }
        samples => file.write_all(samples.as_bytes()),
    };
    written.and_then(|()| file.flush()).map_err(unwritable)
}

/// NumPy's code and name for an element type.
pub fn dtype(element: ElementType) -> (&'static str, &'static str) {
    match element {
        ElementType::U8 => ("u1", "uint8"),
        ElementType::U16 => ("u2", "uint16"),
        ElementType::I8 => ("i1", "int8"),
        ElementType::I32 => ("i4", "int32"),
        ElementType::F32 => ("f4", "float32"),
        _ => unreachable!("no app uses {element}"),
    }
}

/// Reads in pieces, so that the stored type is never in memory as a whole.
fn read_as<S: ReadableElement, T>(
    mut file: impl Read,
    descriptor: &str,
    count: usize,
    convert: impl Fn(S) -> Result<T>,
) -> Result<Vec<T>> {
    let (descriptor, mut samples) = (format!("'{descriptor}'").parse()?, Vec::with_capacity(count));
    while samples.len() < count {
        let length = PIECE.min(count - samples.len());
        let piece = file.by_ref().take((length * size_of::<S>()) as u64);
        for stored in S::read_to_end_exact_vec(piece, &descriptor, length).map_err(damaged)? {
            samples.push(convert(stored)?);
        }
    }
    Ok(samples)
}

fn narrow(wide: f64) -> Result<f32> {
    let narrow = wide as f32;
    ensure!(
        narrow.is_finite() || !wide.is_finite(),
        "it holds {wide:e}, and the apps compute in float32; scale it down"
    );
    Ok(narrow)
}

/// Where a file whose first axis is the fastest has each element, in the order in which the last axis is.
fn fortran_indices(shape: &[usize]) -> impl Iterator<Item = usize> {
    let count: usize = shape.iter().product();
    (0..count).map(|index| {
        let digit = |(rest, at): (usize, usize), &length: &usize| (rest / length, at * length + rest % length);
        shape.iter().rfold((index, 0), digit).1
    })
}

fn damaged(cause: impl ToString) -> anyhow::Error {
    anyhow!("it is truncated or damaged ({}); save it again with `numpy.save`", cause.to_string())
}
