//! Conversions to and from `ndarray`. An array's last axis is a buffer's dimension 0, so the
//! default layouts of the two agree: `array[[y, x]]` is `buffer[[x, y]]`.
//!
//! They are all trait impls, which unlike methods leave room for those of another version of the crate.

use std::array;

use ndarray::{Array, ArrayBase, ArrayView, ArrayViewMut, Axis, Dim, Dimension, RawData, ShapeBuilder, StrideShape};

use super::shape::{self, Shape};
use super::storage::Storage;
use super::{AnyBuffer, Buffer, ReadGuard, WriteGuard};
use crate::error::{Error, Result};
use crate::{Element, footprint};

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
    /// The layout from the lowest element, because ndarray makes views from positive strides only.
    fn unsigned_layout(&self) -> (StrideShape<Axes<N>>, *mut T) {
        let lengths = reversed(self.dims.map(|dim| dim.extent));
        if shape::element_count(&self.dims) == 0 {
            return (lengths.into(), self.host);
        }
        // ndarray limits even a stride that is never followed.
        let strides = self.dims.map(|dim| if dim.extent > 1 { dim.stride.unsigned_abs() } else { 0 });
        let below_origin = footprint::elements_below_origin(&shape::to_abi(&self.dims));
        (lengths.strides(reversed(strides)), self.host.wrapping_sub(below_origin))
    }

    fn restore_signs<S: RawData>(&self, mut array: ArrayBase<S, Axes<N>>) -> ArrayBase<S, Axes<N>> {
        for (axis, dim) in self.dims.iter().rev().enumerate() {
            if dim.stride < 0 {
                array.invert_axis(Axis(axis));
            }
        }
        array
    }
}

/// Borrows the elements. Dimension 0 becomes the last axis, and indices start at 0.
impl<'a, T: Element, const N: usize> From<&'a ReadGuard<'_, T, N>> for ArrayView<'a, T, Axes<N>>
where
    Axes<N>: Dimension,
{
    fn from(guard: &'a ReadGuard<'_, T, N>) -> Self {
        let (layout, lowest) = guard.unsigned_layout();
        // SAFETY: the layout reaches the buffer's elements, which the guard keeps unchanged.
        guard.restore_signs(unsafe { Self::from_shape_ptr(layout, lowest) })
    }
}

/// Borrows the elements. Dimension 0 becomes the last axis, and indices start at 0.
impl<'a, T: Element, const N: usize> From<&'a mut WriteGuard<'_, T, N>> for ArrayViewMut<'a, T, Axes<N>>
where
    Axes<N>: Dimension,
{
    fn from(guard: &'a mut WriteGuard<'_, T, N>) -> Self {
        let (layout, lowest) = guard.unsigned_layout();
        // SAFETY: the layout reaches the buffer's elements, which are ours alone and distinct.
        guard.restore_signs(unsafe { Self::from_shape_ptr(layout, lowest) })
    }
}
