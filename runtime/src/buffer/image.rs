//! Conversions to and from `image`. An image is a buffer indexed `[x, y, c]`, with the channels of
//! a pixel next to each other.
//!
//! They are all trait impls, which unlike methods leave room for those of another version of the crate.

use std::ops::{Deref, DerefMut};
use std::slice;

use image::{ImageBuffer, Pixel};

use super::shape;
use super::{Buffer, Dim, ReadGuard, WriteGuard};
use crate::Element;
use crate::error::{Error, Result, bail};

/// From the order in memory, `[c, x, y]`, to the order of the coordinates, and back.
const TO_COORDINATES: [usize; 3] = [1, 2, 0];
const TO_MEMORY: [usize; 3] = [2, 0, 1];

const IS_WHOLE: &str = "a buffer has as many elements as its extents say";

/// The image's extents in memory order, and its number of samples; its container may hold more.
fn measure<P: Pixel, C>(image: &ImageBuffer<P, C>) -> ([usize; 3], usize)
where
    C: Deref<Target = [P::Subpixel]>,
{
    let (width, height) = image.dimensions();
    let extents = [P::CHANNEL_COUNT.into(), width as usize, height as usize];
    (extents, extents.iter().product())
}

/// Takes over the image's memory, indexed `[x, y, c]`.
impl<T: Element, P: Pixel<Subpixel = T>> TryFrom<ImageBuffer<P, Vec<T>>> for Buffer<'_, T, 3> {
    type Error = Error;

    fn try_from(image: ImageBuffer<P, Vec<T>>) -> Result<Self> {
        let (extents, count) = measure(&image);
        let mut samples = image.into_raw();
        samples.truncate(count);
        Self::from_vec(samples, extents)?.permute(TO_COORDINATES)
    }
}

/// Borrows the image's samples, read-only and indexed `[x, y, c]`.
impl<'a, T: Element, P, C> TryFrom<&'a ImageBuffer<P, C>> for Buffer<'a, T, 3>
where
    P: Pixel<Subpixel = T>,
    C: Deref<Target = [T]>,
{
    type Error = Error;

    fn try_from(image: &'a ImageBuffer<P, C>) -> Result<Self> {
        let (extents, count) = measure(image);
        Self::from_slice(&image.deref()[..count], extents)?.permute(TO_COORDINATES)
    }
}

/// Borrows the image's samples, indexed `[x, y, c]`.
impl<'a, T: Element, P, C> TryFrom<&'a mut ImageBuffer<P, C>> for Buffer<'a, T, 3>
where
    P: Pixel<Subpixel = T>,
    C: DerefMut<Target = [T]>,
{
    type Error = Error;

    fn try_from(image: &'a mut ImageBuffer<P, C>) -> Result<Self> {
        let (extents, count) = measure(image);
        Self::from_slice_mut(&mut image.deref_mut()[..count], extents)?.permute(TO_COORDINATES)
    }
}

/// Copies, unless the buffer took over a `Vec` or image with this layout. The origin is lost.
impl<T: Element, P: Pixel<Subpixel = T>> TryFrom<Buffer<'_, T, 3>> for ImageBuffer<P, Vec<T>> {
    type Error = Error;

    fn try_from(buffer: Buffer<'_, T, 3>) -> Result<Self> {
        let [width, height, channels] = buffer.extents();
        check_channels::<P>(channels)?;
        let samples = buffer.permute(TO_MEMORY)?.into_vec()?;
        Ok(Self::from_raw(width as u32, height as u32, samples).expect(IS_WHOLE))
    }
}

/// Borrows the elements, which must be pixels of type `P` that follow one another in memory.
impl<'a, T: Element, P: Pixel<Subpixel = T>> TryFrom<&'a ReadGuard<'_, T, 3>> for ImageBuffer<P, &'a [T]> {
    type Error = Error;

    fn try_from(guard: &'a ReadGuard<'_, T, 3>) -> Result<Self> {
        let (width, height, count) = packed_size::<P>(guard.dims)?;
        // SAFETY: the slice consists of the buffer's elements.
        let samples = unsafe { slice::from_raw_parts(guard.host, count) };
        Ok(Self::from_raw(width, height, samples).expect(IS_WHOLE))
    }
}

/// Borrows the elements, which must be pixels of type `P` that follow one another in memory.
impl<'a, T: Element, P: Pixel<Subpixel = T>> TryFrom<&'a mut WriteGuard<'_, T, 3>> for ImageBuffer<P, &'a mut [T]> {
    type Error = Error;

    fn try_from(guard: &'a mut WriteGuard<'_, T, 3>) -> Result<Self> {
        let (width, height, count) = packed_size::<P>(guard.dims)?;
        // SAFETY: the slice consists of the buffer's elements, which are ours alone.
        let samples = unsafe { slice::from_raw_parts_mut(guard.host, count) };
        Ok(Self::from_raw(width, height, samples).expect(IS_WHOLE))
    }
}

fn check_channels<P: Pixel>(channels: usize) -> Result<()> {
    if channels != usize::from(P::CHANNEL_COUNT) {
        bail!(
            Argument,
            "the buffer has {channels} channels in dimension 2, but a {} pixel has {}; choose a pixel type that matches",
            P::COLOR_MODEL,
            P::CHANNEL_COUNT
        );
    }
    Ok(())
}

/// The width, the height and the number of samples.
fn packed_size<P: Pixel>([x, y, c]: [Dim; 3]) -> Result<(u32, u32, usize)> {
    check_channels::<P>(c.extent)?;
    if !shape::is_dense(&[c, x, y]) {
        bail!(
            Argument,
            "the buffer's pixels do not follow one another in memory, so no image can borrow them; convert the buffer \
             itself, which copies"
        );
    }
    Ok((x.extent as u32, y.extent as u32, shape::element_count(&[x, y, c])))
}
