//! Arrays of the element types that the apps use, on their way between files and buffers.

use anyhow::Result;
use tintype::{AnyBuffer, Buffer, Element, ElementType};

/// Dense, with dimension 0 fastest, so an interleaved image has its channels first.
#[derive(Clone)]
pub struct Array {
    pub extents: Vec<usize>,
    pub samples: Samples,
}

#[derive(Clone)]
pub enum Samples {
    U8(Vec<u8>),
    U16(Vec<u16>),
    I8(Vec<i8>),
    I32(Vec<i32>),
    F32(Vec<f32>),
}

impl Samples {
    /// Truncates for an integer type. An `i8` wraps, so that noise below 256 has both signs, and the others saturate.
    pub fn collect(element: ElementType, values: impl Iterator<Item = f32>) -> Samples {
        match element {
            ElementType::U8 => Samples::U8(values.map(|value| value as u8).collect()),
            ElementType::U16 => Samples::U16(values.map(|value| value as u16).collect()),
            ElementType::I8 => Samples::I8(values.map(|value| value as i32 as i8).collect()),
            ElementType::I32 => Samples::I32(values.map(|value| value as i32).collect()),
            ElementType::F32 => Samples::F32(values.collect()),
            _ => unreachable!("no app uses {element}"),
        }
    }

    /// The samples at `count` indices.
    pub fn select(&self, count: usize, indices: impl Iterator<Item = usize>) -> Samples {
        fn select<T: Copy>(values: &[T], count: usize, indices: impl Iterator<Item = usize>) -> Vec<T> {
            let mut selected = Vec::with_capacity(count);
            indices.for_each(|index| selected.push(values[index]));
            selected
        }
        match self {
            Samples::U8(values) => Samples::U8(select(values, count, indices)),
            Samples::U16(values) => Samples::U16(select(values, count, indices)),
            Samples::I8(values) => Samples::I8(select(values, count, indices)),
            Samples::I32(values) => Samples::I32(select(values, count, indices)),
            Samples::F32(values) => Samples::F32(select(values, count, indices)),
        }
    }

    /// In this machine's byte order.
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Samples::U8(values) => values,
            Samples::U16(values) => bytemuck::cast_slice(values),
            Samples::I8(values) => bytemuck::cast_slice(values),
            Samples::I32(values) => bytemuck::cast_slice(values),
            Samples::F32(values) => bytemuck::cast_slice(values),
        }
    }

    pub fn element(&self) -> ElementType {
        match self {
            Samples::U8(_) => ElementType::U8,
            Samples::U16(_) => ElementType::U16,
            Samples::I8(_) => ElementType::I8,
            Samples::I32(_) => ElementType::I32,
            Samples::F32(_) => ElementType::F32,
        }
    }
}

/// Calls a function whose last generic argument is a rank that is known only now.
macro_rules! with_rank {
    ($rank:expr, $function:ident($($argument:expr),*)) => {
        match $rank {
            0 => $function::<_, 0>($($argument),*),
            1 => $function::<_, 1>($($argument),*),
            2 => $function::<_, 2>($($argument),*),
            3 => $function::<_, 3>($($argument),*),
            4 => $function::<_, 4>($($argument),*),
            rank => unreachable!("no app has a buffer of rank {rank}"),
        }
    };
}

impl Array {
    pub fn into_buffer(self) -> Result<AnyBuffer<'static>> {
        match self.samples {
            Samples::U8(values) => with_rank!(self.extents.len(), adopt(values, &self.extents)),
            Samples::U16(values) => with_rank!(self.extents.len(), adopt(values, &self.extents)),
            Samples::I8(values) => with_rank!(self.extents.len(), adopt(values, &self.extents)),
            Samples::I32(values) => with_rank!(self.extents.len(), adopt(values, &self.extents)),
            Samples::F32(values) => with_rank!(self.extents.len(), adopt(values, &self.extents)),
        }
    }

    /// Copies, because a new buffer is aligned to a cache line and a `Vec` is not.
    pub fn into_aligned_buffer(self) -> Result<AnyBuffer<'static>> {
        let mut buffer = AnyBuffer::new(self.samples.element(), &self.extents)?;
        match &self.samples {
            Samples::U8(values) => with_rank!(buffer.rank(), fill(&mut buffer, values))?,
            Samples::U16(values) => with_rank!(buffer.rank(), fill(&mut buffer, values))?,
            Samples::I8(values) => with_rank!(buffer.rank(), fill(&mut buffer, values))?,
            Samples::I32(values) => with_rank!(buffer.rank(), fill(&mut buffer, values))?,
            Samples::F32(values) => with_rank!(buffer.rank(), fill(&mut buffer, values))?,
        }
        Ok(buffer)
    }

    pub fn from_buffer(buffer: AnyBuffer<'_>) -> Result<Array> {
        let extents = buffer.dims().iter().map(|dim| dim.extent).collect();
        let samples = match buffer.element() {
            ElementType::U8 => Samples::U8(with_rank!(buffer.rank(), contents(buffer))?),
            ElementType::U16 => Samples::U16(with_rank!(buffer.rank(), contents(buffer))?),
            ElementType::I8 => Samples::I8(with_rank!(buffer.rank(), contents(buffer))?),
            ElementType::I32 => Samples::I32(with_rank!(buffer.rank(), contents(buffer))?),
            _ => Samples::F32(with_rank!(buffer.rank(), contents(buffer))?),
        };
        Ok(Array { extents, samples })
    }

    pub fn copy_of(buffer: &AnyBuffer<'_>) -> Result<Array> {
        let samples = match buffer.element() {
            ElementType::U8 => Samples::U8(with_rank!(buffer.rank(), copy(buffer))?),
            ElementType::U16 => Samples::U16(with_rank!(buffer.rank(), copy(buffer))?),
            ElementType::I8 => Samples::I8(with_rank!(buffer.rank(), copy(buffer))?),
            ElementType::I32 => Samples::I32(with_rank!(buffer.rank(), copy(buffer))?),
            _ => Samples::F32(with_rank!(buffer.rank(), copy(buffer))?),
        };
        Ok(Array { extents: buffer.dims().iter().map(|dim| dim.extent).collect(), samples })
    }
}

fn adopt<T: Element, const N: usize>(values: Vec<T>, extents: &[usize]) -> Result<AnyBuffer<'static>> {
    Ok(Buffer::<T, N>::from_vec(values, extents.try_into()?)?.into())
}

fn copy<T: Element, const N: usize>(buffer: &AnyBuffer<'_>) -> Result<Vec<T>> {
    Ok(Buffer::<T, N>::try_from(buffer)?.read()?.to_vec())
}

fn fill<T: Element, const N: usize>(buffer: &mut AnyBuffer<'_>, values: &[T]) -> Result<()> {
    let mut typed = Buffer::<T, N>::try_from(buffer)?;
    typed.write()?.as_mut_slice().expect("a new buffer is dense").copy_from_slice(values);
    Ok(())
}

fn contents<T: Element, const N: usize>(buffer: AnyBuffer<'_>) -> Result<Vec<T>> {
    Ok(Buffer::<T, N>::try_from(buffer)?.into_vec()?)
}
