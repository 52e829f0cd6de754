//! Access to a buffer's elements on the host.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, Index, IndexMut};
use std::slice;

use super::shape::{self, Dim};
use crate::Element;

/// The elements of a buffer, indexed by their coordinates. Indexing outside the buffer panics.
// Must not be `Clone`: a `WriteGuard` lends one out.
pub struct ReadGuard<'a, T, const N: usize> {
    pub(super) host: *mut T,
    pub(super) dims: [Dim; N],
    borrow: PhantomData<&'a [T]>,
}

// SAFETY: it stands for a `&[T]`, or inside a `WriteGuard` for a `&mut [T]`.
unsafe impl<T: Element, const N: usize> Send for ReadGuard<'_, T, N> {}
// SAFETY: as above.
unsafe impl<T: Element, const N: usize> Sync for ReadGuard<'_, T, N> {}

/// A [`ReadGuard`] through which the elements can also be changed.
#[derive(Debug)]
pub struct WriteGuard<'a, T, const N: usize>(ReadGuard<'a, T, N>);

/// Visits every point, dimension 0 fastest.
pub(super) fn for_each_point<const N: usize>(dims: &[Dim; N], mut visit: impl FnMut([i32; N])) {
    let mut point = dims.map(|dim| dim.min);
    for _ in 0..shape::element_count(dims) {
        visit(point);
        for (coordinate, dim) in point.iter_mut().zip(dims) {
            *coordinate += 1;
            if *coordinate < dim.min + dim.extent as i32 {
                break;
            }
            *coordinate = dim.min;
        }
    }
}

impl<T: Element, const N: usize> ReadGuard<'_, T, N> {
    /// # Safety
    /// `host` and `dims` are those of a buffer whose elements do not change while the guard lives.
    pub(super) unsafe fn new(host: *mut T, dims: [Dim; N]) -> Self {
        Self { host, dims, borrow: PhantomData }
    }

    #[track_caller]
    fn address(&self, point: [i32; N]) -> *mut T {
        let mut offset = 0isize;
        for (coordinate, dim) in point.into_iter().zip(&self.dims) {
            let steps = i64::from(coordinate) - i64::from(dim.min);
            assert!(
                (0..dim.extent as i64).contains(&steps),
                "{point:?} is outside a buffer with origin {:?} and extents {:?}",
                self.dims.map(|dim| dim.min),
                self.dims.map(|dim| dim.extent)
            );
            // This wraps only in an empty buffer, where another dimension panics.
            offset = offset.wrapping_add((steps as isize).wrapping_mul(dim.stride));
        }
        self.host.wrapping_offset(offset)
    }

    /// The elements, if they follow one another in memory with dimension 0 fastest.
    pub fn as_slice(&self) -> Option<&[T]> {
        let count = shape::element_count(&self.dims);
        // SAFETY: the slice consists of the buffer's elements.
        shape::is_dense(&self.dims).then(|| unsafe { slice::from_raw_parts(self.host, count) })
    }

    /// A copy of the elements, dimension 0 fastest.
    pub fn to_vec(&self) -> Vec<T> {
        if let Some(elements) = self.as_slice() {
            return elements.to_vec();
        }
        let mut elements = Vec::with_capacity(shape::element_count(&self.dims));
        for_each_point(&self.dims, |point| elements.push(self[point]));
        elements
    }
}

impl<T: Element, const N: usize> WriteGuard<'_, T, N> {
    /// # Safety
    /// `host` and `dims` are those of a writable buffer that nothing else uses while the guard
    /// lives.
    pub(super) unsafe fn new(host: *mut T, dims: [Dim; N]) -> Self {
        // SAFETY: the elements change only through `&mut self`, when the inner guard is not lent.
        Self(unsafe { ReadGuard::new(host, dims) })
    }

    /// The elements, if they follow one another in memory with dimension 0 fastest.
    pub fn as_mut_slice(&mut self) -> Option<&mut [T]> {
        let count = self.as_slice()?.len();
        // SAFETY: the slice consists of the buffer's elements, which are ours alone.
        Some(unsafe { slice::from_raw_parts_mut(self.host, count) })
    }
}

impl<T: Element, const N: usize> Index<[i32; N]> for ReadGuard<'_, T, N> {
    type Output = T;

    fn index(&self, point: [i32; N]) -> &T {
        // SAFETY: `address` gives an element of the buffer.
        unsafe { &*self.address(point) }
    }
}

impl<'a, T, const N: usize> Deref for WriteGuard<'a, T, N> {
    type Target = ReadGuard<'a, T, N>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T: Element, const N: usize> Index<[i32; N]> for WriteGuard<'_, T, N> {
    type Output = T;

    fn index(&self, point: [i32; N]) -> &T {
        &self.0[point]
    }
}

impl<T: Element, const N: usize> IndexMut<[i32; N]> for WriteGuard<'_, T, N> {
    fn index_mut(&mut self, point: [i32; N]) -> &mut T {
        // SAFETY: `address` gives an element of the buffer, which is ours alone.
        unsafe { &mut *self.address(point) }
    }
}

impl<T, const N: usize> fmt::Debug for ReadGuard<'_, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadGuard").field("dims", &self.dims).finish_non_exhaustive()
    }
}
