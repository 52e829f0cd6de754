//! Conversions to and from other crates' arrays.

use crate::Buffer;
use crate::error::Result;

#[cfg(feature = "ndarray")]
mod arrays {
    use ndarray::{Array2, array, s};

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
            assert_eq!(Buffer::try_from(view)?.read()?.as_array(), view);
            assert_eq!(Array2::try_from(Buffer::try_from(array.clone().slice_move(slice))?)?, view);
        }
        let row = array.row(1);
        let repeated = row.broadcast((3, 6)).unwrap();
        assert_eq!(Buffer::try_from(repeated)?.read()?.as_array(), repeated);
        Ok(())
    }

    #[test]
    fn a_mutable_view_is_written_in_place() -> Result<()> {
        let mut array = Array2::<u8>::zeros((2, 3));
        let mut buffer = Buffer::try_from(array.slice_mut(s![..;-1, ..;2]))?;
        buffer.write()?.as_array_mut().assign(&array![[1, 2], [3, 4]]);
        drop(buffer);
        assert_eq!(array, array![[3, 0, 4], [1, 0, 2]]);
        Ok(())
    }
}

#[cfg(feature = "image")]
mod images {
    use image::{Rgb, RgbImage, Rgba, RgbaImage};

    use super::*;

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
        assert_eq!(buffer.read()?.as_image::<Rgb<u8>>().unwrap()[(3, 1)], Rgb([130, 131, 132]));
        assert!(buffer.read()?.as_image::<Rgba<u8>>().is_none());
        let image = RgbImage::try_from(buffer)?;
        assert_eq!((image.as_ptr(), &image), (address, &gradient()));
        Ok(())
    }

    #[test]
    fn a_planar_buffer_becomes_an_image_with_as_many_channels() -> Result<()> {
        let planar = || Buffer::from_fn([4, 2, 3], |[x, y, c]| (100 * y + 10 * x + c) as u8);
        assert!(planar()?.read()?.as_image::<Rgb<u8>>().is_none());
        assert_eq!(RgbImage::try_from(planar()?)?, gradient());
        crate::tests::assert_fails(RgbaImage::try_from(planar()?), crate::ErrorKind::Argument, "has 3 channels");
        Ok(())
    }

    #[test]
    fn a_borrowed_image_is_written_in_place() -> Result<()> {
        let mut image = gradient();
        Buffer::try_from(&mut image)?.write()?.as_image_mut().unwrap().put_pixel(1, 1, Rgb([7, 8, 9]));
        assert_eq!(Buffer::try_from(&image)?.read()?[[1, 1, 2]], 9);
        Ok(())
    }
}
