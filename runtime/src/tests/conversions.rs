//! Conversions to and from other crates' arrays.

use crate::Buffer;
use crate::error::Result;

#[cfg(feature = "ndarray-0_17")]
mod arrays {
    use ndarray::{Array2, ArrayView2, ArrayViewMut2, array, s};

    use super::*;

    #[test]
    fn the_last_axis_is_dimension_0_and_nothing_is_copied() -> Result<()> {
        let array = array![[1, 2, 3], [4, 5, 6]];
        let address = array.as_ptr();
        let buffer: Buffer<i32, 2> = array.try_into()?;
        assert_eq!((buffer.extents(), buffer.read()?[[2, 0]]), ([3, 2], 3));
        let array = Array2::try_from(buffer)?;
        assert_eq!((array.as_ptr(), array[[0, 2]]), (address, 3));
        Ok(())
    }

    #[test]
    fn sliced_arrays_keep_their_elements() -> Result<()> {
        let array = Array2::from_shape_fn((4, 6), |(y, x)| (10 * y + x) as u16);
        for slice in [s![.., ..], s![1..;-1, 1..;2], s![..2, ..], s![2..2, ..;-1], s![..;-1, 3..4]] {
            let view = array.slice(slice);
            assert_eq!(ArrayView2::from(&Buffer::try_from(view)?.read()?), view);
            assert_eq!(Array2::try_from(Buffer::try_from(array.clone().slice_move(slice))?)?, view);
        }
        let row = array.row(1);
        let repeated = row.broadcast((3, 6)).unwrap();
        assert_eq!(ArrayView2::from(&Buffer::try_from(repeated)?.read()?), repeated);
        Ok(())
    }

    #[test]
    fn a_mutable_view_is_written_in_place() -> Result<()> {
        let mut array = Array2::<u8>::zeros((2, 3));
        let mut buffer = Buffer::try_from(array.slice_mut(s![..;-1, ..;2]))?;
        ArrayViewMut2::from(&mut buffer.write()?).assign(&array![[1, 2], [3, 4]]);
        drop(buffer);
        assert_eq!(array, array![[3, 0, 4], [1, 0, 2]]);
        Ok(())
    }
}

#[cfg(feature = "image-0_25")]
mod images {
    use image::{ImageBuffer, Rgb, RgbImage, Rgba, RgbaImage};

    use super::*;
    use crate::ErrorKind;
    use crate::tests::assert_fails;

    type View<'a, P> = ImageBuffer<P, &'a [u8]>;

    fn gradient() -> RgbImage {
        RgbImage::from_fn(4, 2, |x, y| Rgb([0, 1, 2].map(|c| (100 * y + 10 * x + c) as u8)))
    }

    #[test]
    fn an_image_is_interleaved_and_is_not_copied() -> Result<()> {
        let image = gradient();
        let address = image.as_ptr();
        let buffer = Buffer::try_from(image)?;
        assert_eq!((buffer.extents(), buffer.strides()), ([4, 2, 3], [3, 12, 1]));
        assert_eq!(buffer.read()?[[3, 1, 2]], 132);
        assert_eq!(View::<Rgb<u8>>::try_from(&buffer.read()?)?[(3, 1)], Rgb([130, 131, 132]));
        assert_fails(View::<Rgba<u8>>::try_from(&buffer.read()?), ErrorKind::Argument, "has 3 channels");
        let image = RgbImage::try_from(buffer)?;
        assert_eq!((image.as_ptr(), &image), (address, &gradient()));
        Ok(())
    }

    #[test]
    fn a_planar_buffer_becomes_an_image_with_as_many_channels() -> Result<()> {
        let planar = || Buffer::from_fn([4, 2, 3], |[x, y, c]| (100 * y + 10 * x + c) as u8);
        assert_fails(View::<Rgb<u8>>::try_from(&planar()?.read()?), ErrorKind::Argument, "do not follow");
        assert_eq!(RgbImage::try_from(planar()?)?, gradient());
        assert_fails(RgbaImage::try_from(planar()?), ErrorKind::Argument, "has 3 channels");
        Ok(())
    }

    #[test]
    fn a_borrowed_image_is_written_in_place() -> Result<()> {
        let mut image = gradient();
        let mut buffer = Buffer::try_from(&mut image)?;
        ImageBuffer::<_, &mut [u8]>::try_from(&mut buffer.write()?)?.put_pixel(1, 1, Rgb([7, 8, 9]));
        drop(buffer);
        assert_eq!(Buffer::try_from(&image)?.read()?[[1, 1, 2]], 9);
        Ok(())
    }
}
