//! Conversions to and from `ndarray`. An array's last axis is a buffer's dimension 0, so the
//! default layouts of the two agree: `array[[y, x]]` is `buffer[[x, y]]`.

use std::array;

use ndarray::{Array, ArrayView, ArrayViewMut, Axis, Dim, Dimension, RawArrayViewMut, ShapeBuilder};

use super::shape::{self, Shape};
use super::storage::Storage;
use super::{AnyBuffer, Buffer, ReadGuard, WriteGuard};
use crate::Element;
use crate::error::{Error, Result};

type Axes<const N: usize> = Dim<[usize; N]>;

fn shape_of<T: Element, const N: usize>(lengths: &[usize], strides: &[isize]) -> Result<Shape> {
    let extents: [_; N] = array::from_fn(|index| lengths[N - 1 - index]);
    let strides: [_; N] = array::from_fn(|index| strides[N - 1 - index]);
    Shape::strided(T::TYPE, &extents, &strides)
}

fn reversed<const N: usize>(values: [usize; N]) -> Axes<N>
where
    Axes<N>: Dimension,
{
    let mut axes = Axes::<N>::zeros(N);
    for (axis, value) in values.into_iter().rev().enumerate() {
        axes[axis] = value;
    }
    axes
}

/// Takes over the array's memory. Its last axis becomes dimension 0.
impl<T: Element, const N: usize> TryFrom<Array<T, Axes<N>>> for Buffer<'_, T, N>
where
    Axes<N>: Dimension,
{
    type Error = Error;

    fn try_from(array: Array<T, Axes<N>>) -> Result<Self> {
        let shape = shape_of::<T, N>(array.shape(), array.strides())?;
        let (elements, origin) = array.into_raw_vec_and_offset();
        Self::owning(elements, origin.unwrap_or(0), shape)
    }
}

/// Borrows the view's elements, read-only. Its last axis becomes dimension 0.
impl<'a, T: Element, const N: usize> TryFrom<ArrayView<'a, T, Axes<N>>> for Buffer<'a, T, N>
where
    Axes<N>: Dimension,
{
    type Error = Error;

    fn try_from(view: ArrayView<'a, T, Axes<N>>) -> Result<Self> {
        let shape = shape_of::<T, N>(view.shape(), view.strides())?;
        let host = view.as_ptr().cast_mut().cast();
        // SAFETY: the shape reaches exactly the view's elements, which are shared for `'a`.
        unsafe { AnyBuffer::from_parts(host, shape, Storage::Shared)? }.try_into()
    }
}

/// Borrows the view's elements. Its last axis becomes dimension 0.
impl<'a, T: Element, const N: usize> TryFrom<ArrayViewMut<'a, T, Axes<N>>> for Buffer<'a, T, N>
where
    Axes<N>: Dimension,
{
    type Error = Error;

    fn try_from(mut view: ArrayViewMut<'a, T, Axes<N>>) -> Result<Self> {
        let shape = shape_of::<T, N>(view.shape(), view.strides())?;
        let host = view.as_mut_ptr().cast();
        // SAFETY: the shape reaches exactly the view's elements, which are ours alone for `'a`.
        unsafe { AnyBuffer::from_parts(host, shape, Storage::Exclusive)? }.try_into()
    }
}

/// Gives an array in standard layout, copying when [`Buffer::into_vec`] does. The origin is lost.
impl<T: Element, const N: usize> TryFrom<Buffer<'_, T, N>> for Array<T, Axes<N>>
where
    Axes<N>: Dimension,
{
    type Error = Error;

    fn try_from(buffer: Buffer<'_, T, N>) -> Result<Self> {
        let lengths = reversed(buffer.extents());
        let array = Self::from_shape_vec(lengths, buffer.into_vec()?);
        Ok(array.expect("a buffer has as many elements as its extents say"))
    }
}

impl<T: Element, const N: usize> ReadGuard<'_, T, N>
where
    Axes<N>: Dimension,
{
    /// The elements as an array whose last axis is dimension 0, and whose indices start at 0.
    pub fn as_array(&self) -> ArrayView<'_, T, Axes<N>> {
        // SAFETY: the guard keeps the elements valid and unchanged.
        unsafe { self.raw_array().deref_into_view() }
    }

    fn raw_array(&self) -> RawArrayViewMut<T, Axes<N>> {
        // ndarray builds views from positive strides only, and limits even those never followed.
        let is_empty = shape::element_count(&self.dims) == 0;
        let strides = self.dims.map(|dim| match dim.extent {
            2.. if !is_empty => dim.stride,
            _ => 0,
        });
        let below_origin = crate::footprint::elements_below_origin(&shape::to_abi(&self.dims));
        let layout = reversed(self.dims.map(|dim| dim.extent)).strides(reversed(strides.map(isize::unsigned_abs)));
        // SAFETY: from the lowest element, these strides reach the buffer's elements and no others.
        let mut array = unsafe { RawArrayViewMut::from_shape_ptr(layout, self.host.sub(below_origin)) };
        for (axis, stride) in strides.into_iter().rev().enumerate() {
            if stride < 0 {
                array.invert_axis(Axis(axis));
            }
        }
        array
    }
}

impl<T: Element, const N: usize> WriteGuard<'_, T, N>
where
    Axes<N>: Dimension,
{
    /// The elements as an array whose last axis is dimension 0, and whose indices start at 0.
    pub fn as_array_mut(&mut self) -> ArrayViewMut<'_, T, Axes<N>> {
        // SAFETY: the elements are ours alone, and each has an address of its own.
        unsafe { self.raw_array().deref_into_view_mut() }
    }
}
