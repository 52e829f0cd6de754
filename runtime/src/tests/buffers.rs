//! Buffers on the host.

use super::assert_fails;
use crate::ErrorKind::{Argument, Bounds, Memory};
use crate::error::Result;
use crate::{AnyBuffer, Buffer, Context, ElementType};

#[test]
fn a_new_buffer_is_zeroed_dense_and_aligned() -> Result<()> {
    let buffer = Buffer::<f32, 3>::new([5, 3, 2])?;
    assert_eq!((buffer.origin(), buffer.strides()), ([0; 3], [1, 5, 15]));
    assert_eq!(buffer.read()?.as_slice(), Some(&[0.0; 30][..]));
    assert!(buffer.descriptor().host.addr().is_multiple_of(64));
    assert_eq!(Buffer::from_fn([], |[]| 7u8)?.read()?[[]], 7);
    assert_eq!(Buffer::<u8, 2>::from_fn([0, 3], |_| unreachable!())?.into_vec()?, [0u8; 0]);
    Ok(())
}

#[test]
fn impossible_sizes_are_errors() {
    assert_fails(Buffer::<u8, 1>::new([usize::MAX]), Bounds, "within 2^30 elements");
    assert_fails(Buffer::<u8, 3>::new([1 << 30; 3]), Bounds, "more than 2^60 bytes");
    assert_fails(Buffer::<u8, 2>::new([1 << 29; 2]), Memory, "cannot allocate");
    assert_fails(Buffer::<u8, 7>::new([1; 7]), Argument, "at most 6");
    assert_fails(Buffer::from_strided(&[0u8], [1 << 30; 3], [0; 3]), Bounds, "more than 2^60 bytes");
    assert_fails(Buffer::from_vec(vec![0u8; 5], [2, 3]), Bounds, "call for 6 elements, but 5");
    assert_fails(Buffer::<u8, 1>::new([4]).unwrap().with_origin([i32::MAX]), Bounds, "cannot start at");
    assert_fails(Buffer::<u8, 2>::new([4, 4]).unwrap().permute([1, 1]), Argument, "not an order");
}

#[test]
fn strides_may_be_negative_or_zero() -> Result<()> {
    let mut elements = [0, 1, 2, 3, 4, 5];
    let flipped = Buffer::from_strided(&elements, [2, 2], [1, -3])?;
    assert_eq!(flipped.read()?.as_slice(), None);
    assert_eq!(flipped.crop([1, 0], [1, 2])?.into_vec()?, [4, 1]);
    assert_eq!(flipped.into_vec()?, [3, 4, 0, 1]);
    assert_eq!(Buffer::from_strided(&elements, [2, 2], [0, 5])?.into_vec()?, [0, 0, 5, 5]);
    assert_fails(Buffer::from_strided(&elements, [2, 2], [1, -5]), Bounds, "reach over 7 elements");
    assert_fails(Buffer::from_strided_mut(&mut elements, [2, 2], [1, 1]), Argument, "one address");
    Ok(())
}

#[test]
fn crops_keep_coordinates_and_stay_inside() -> Result<()> {
    let mut buffer = Buffer::<u8, 2>::new([3, 2])?.with_origin([-1, 5])?;
    buffer.crop_mut([0, 6], [2, 1])?.write()?[[1, 6]] = 9;
    assert_eq!(buffer.read()?.to_vec(), [0, 0, 0, 0, 0, 9]);
    assert_eq!(buffer.crop([2, 7], [0, 0])?.into_vec()?, [0u8; 0]);
    assert_fails(buffer.crop([0, 5], [3, 1]), Bounds, "dimension 0 to 0..3; stay within -1..2");
    assert_fails(buffer.crop([0, 4], [1, 1]), Bounds, "dimension 1 to 4..5; stay within 5..7");
    assert_fails(buffer.crop([0, 5], [usize::MAX, 1]), Bounds, "dimension 0");
    Ok(())
}

#[test]
#[should_panic(expected = "[3, 0] is outside a buffer with origin [0, 0] and extents [3, 2]")]
fn indexing_outside_panics() {
    let _element = Buffer::<u8, 2>::new([3, 2]).unwrap().read().unwrap()[[3, 0]];
}

#[test]
fn no_view_makes_shared_memory_writable() -> Result<()> {
    let mut shared = Buffer::from_slice(&[1u8, 2], [2])?;
    assert_fails(shared.write(), Argument, "read-only");
    assert_fails(shared.crop_mut([0], [1])?.write(), Argument, "read-only");
    assert_fails(Buffer::<u8, 1>::try_from(shared.as_any_mut())?.write(), Argument, "read-only");
    let owned = Buffer::<u8, 1>::new([2])?;
    assert_fails(owned.crop([0], [1])?.write(), Argument, "read-only");
    assert_fails(Buffer::<u8, 1>::try_from(owned.as_any())?.write(), Argument, "read-only");
    Ok(())
}

#[test]
fn an_untyped_buffer_converts_only_to_its_own_type() -> Result<()> {
    let mut any = AnyBuffer::new(ElementType::I16, &[2, 1])?;
    Buffer::<i16, 2>::try_from(&mut any)?.write()?[[1, 0]] = -3;
    assert_fails(Buffer::<u16, 2>::try_from(&any), Argument, "`Buffer<i16, 2>`");
    assert_fails(Buffer::<i16, 1>::try_from(&any), Argument, "`Buffer<i16, 2>`");
    assert_eq!(Buffer::<i16, 2>::try_from(any)?.into_vec()?, [0, -3]);
    Ok(())
}

#[test]
fn a_vec_comes_back_without_a_copy() -> Result<()> {
    let elements = vec![1u32; 6];
    let address = elements.as_ptr();
    let elements = Buffer::from_vec(elements, [3, 2])?.into_vec()?;
    assert_eq!(elements.as_ptr(), address);
    Ok(())
}

const _: () = {
    const fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(Context, Buffer<f32, 2>, crate::Error)>();
};
