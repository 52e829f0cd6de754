//! Where tiles come from, and where they go.

use std::fmt;

use tintype_runtime::{AnyBuffer, Buffer, Element, ElementType, ExternError};

use super::Shape;

type Reader<'a> = Box<dyn FnMut(&mut AnyBuffer<'_>) -> Result<(), ExternError> + Send + 'a>;
type Writer<'a> = Box<dyn FnMut(&AnyBuffer<'_>) -> Result<(), ExternError> + Send + 'a>;

/// An input that is read region by region. A buffer converts to one.
pub struct Source<'a> {
    pub(super) element: ElementType,
    pub(super) shape: Shape,
    pub(super) read: Reader<'a>,
}

/// An output that is written region by region. A buffer converts to one.
pub struct Sink<'a> {
    pub(super) element: ElementType,
    pub(super) shape: Shape,
    pub(super) write: Writer<'a>,
}

impl<'a> Source<'a> {
    /// `read` fills a dense buffer, whose origin and extents say which part of the image is wanted. That is never empty, and
    /// never outside the image. It is called for one tile at a time, and may be asked for a point many times.
    pub fn new<T: Element, const N: usize>(
        shape: impl Into<Shape>,
        mut read: impl FnMut(&mut Buffer<'_, T, N>) -> Result<(), ExternError> + Send + 'a,
    ) -> Self {
        Source::any(T::TYPE, shape, move |tile| read(&mut tile.try_into()?))
    }

    /// [`new`](Self::new), with the type chosen at run time.
    pub fn any(
        element: ElementType,
        shape: impl Into<Shape>,
        read: impl FnMut(&mut AnyBuffer<'_>) -> Result<(), ExternError> + Send + 'a,
    ) -> Self {
        Source { element, shape: shape.into(), read: Box::new(read) }
    }
}

impl<'a> Sink<'a> {
    /// `write` takes each point of the image once, in dense buffers whose origin and extents say where they belong. They
    /// come one at a time, with dimension 0 changing fastest.
    pub fn new<T: Element, const N: usize>(
        shape: impl Into<Shape>,
        mut write: impl FnMut(&Buffer<'_, T, N>) -> Result<(), ExternError> + Send + 'a,
    ) -> Self {
        Sink::any(T::TYPE, shape, move |tile| write(&tile.try_into()?))
    }

    /// [`new`](Self::new), with the type chosen at run time.
    pub fn any(
        element: ElementType,
        shape: impl Into<Shape>,
        write: impl FnMut(&AnyBuffer<'_>) -> Result<(), ExternError> + Send + 'a,
    ) -> Self {
        Sink { element, shape: shape.into(), write: Box::new(write) }
    }
}

impl<'a> From<&'a AnyBuffer<'_>> for Source<'a> {
    fn from(buffer: &'a AnyBuffer<'_>) -> Self {
        Source::any(buffer.element(), Shape::of(buffer), move |tile| Ok(tile.copy_from(buffer)?))
    }
}

impl<'a, T: Element, const N: usize> From<&'a Buffer<'_, T, N>> for Source<'a> {
    fn from(buffer: &'a Buffer<'_, T, N>) -> Self {
        buffer.as_any().into()
    }
}

impl<'a> From<AnyBuffer<'a>> for Sink<'a> {
    fn from(mut buffer: AnyBuffer<'a>) -> Self {
        Sink::any(buffer.element(), Shape::of(&buffer), move |tile| Ok(buffer.copy_from(tile)?))
    }
}

impl<'a, T: Element, const N: usize> From<&'a mut Buffer<'_, T, N>> for Sink<'a> {
    fn from(buffer: &'a mut Buffer<'_, T, N>) -> Self {
        buffer.as_any_mut().into()
    }
}

impl fmt::Debug for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.element).field(&self.shape).finish()
    }
}

impl fmt::Debug for Sink<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sink").field(&self.element).field(&self.shape).finish()
    }
}
