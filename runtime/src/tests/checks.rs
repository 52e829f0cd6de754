//! The entry checks.

use std::ptr;

use super::assert_fails;
use crate::ErrorKind::{self, Argument, Bounds, Version};
use crate::abi::*;
use crate::error::Result;
use crate::{Buffer, Context};

/// Checks a dense 4×3 buffer of f32 after a change.
fn check(is_output: bool, change: impl FnOnce(&mut tin_buffer)) -> Result<()> {
    let (context, mut elements) = (Context::new(), [0f32; 12]);
    let mut buffer = unsafe { tin_buffer_dense(elements.as_mut_ptr().cast(), TIN_F32, 2, [4, 3].as_ptr()) };
    change(&mut buffer);
    context.check(unsafe { tin_check_buffer(context.as_raw(), &buffer, c"`a`".as_ptr(), TIN_F32, 2, is_output.into()) })
}

#[test]
fn malformed_buffers_are_refused_by_name() {
    type Change = fn(&mut tin_buffer);
    let cases: [(Change, ErrorKind, &str); 13] = [
        (|b| b.version = 9, Version, "`a` has ABI version 9"),
        (|b| b.element = 99, Argument, "`a` has the unknown element type 99"),
        (|b| b.element = TIN_U8, Argument, "`a` holds u8 elements; pass a buffer of f32"),
        (|b| b.rank = 1, Argument, "`a` has rank 1; pass a buffer of rank 2"),
        (|b| b.rank = 7, Argument, "`a` has 7 dimensions"),
        (|b| b.dim[1].extent = -1, Bounds, "`a` has extent -1 in dimension 1"),
        (|b| b.dim[0].min = (1 << 30) - 3, Bounds, "`a` has origin 1073741821 and extent 4"),
        (|b| b.dim[0].min = i64::MIN, Bounds, "between -2^30 and 2^30"),
        (|b| b.dim[0].min = i64::MAX, Bounds, "between -2^30 and 2^30"),
        (|b| b.dim[1].stride = i64::MIN, Bounds, "`a` spans more than 2^60 bytes"),
        (|b| b.dim[1].stride = 1 << 57, Bounds, "`a` spans more than 2^60 bytes"),
        (|b| b.host = ptr::null_mut(), Argument, "`a` has a null host pointer"),
        (|b| b.host = b.host.wrapping_byte_add(2), Argument, "`a` is misaligned"),
    ];
    for (change, kind, words) in cases {
        assert_fails(check(false, change), kind, words);
    }
    let context = Context::new();
    let status = unsafe { tin_check_buffer(context.as_raw(), ptr::null(), c"`a`".as_ptr(), TIN_F32, 2, 0) };
    assert_fails(context.check(status), Argument, "`a` is null");
}

#[test]
fn unusual_buffers_pass() {
    assert_eq!(check(true, |b| b.dim[0].min = (1 << 30) - 4), Ok(()));
    assert_eq!(check(true, |b| (b.host, b.dim[0].extent) = (ptr::null_mut(), 0)), Ok(()));
    assert_eq!(check(true, |b| (b.host, b.dim[1].stride) = (b.host.wrapping_byte_add(32), -4)), Ok(()));
    assert_eq!(check(true, |b| (b.dim[1].extent, b.dim[1].stride) = (1, 0)), Ok(()));
}

#[test]
fn only_outputs_must_be_writable_and_distinct() {
    for stride in [0, 3] {
        assert_eq!(check(false, |b| b.dim[1].stride = stride), Ok(()));
        assert_fails(check(true, |b| b.dim[1].stride = stride), Argument, "several elements one address");
    }
    assert_eq!(check(false, |b| b.flags = TIN_BUFFER_READ_ONLY), Ok(()));
    assert_fails(check(true, |b| b.flags = TIN_BUFFER_READ_ONLY), Argument, "`a` is read-only");
}

#[test]
fn crops_may_touch_but_not_overlap() {
    let (context, image) = (Context::new(), Buffer::<u16, 2>::new([8, 8]).unwrap());
    let check = |split| {
        let left = image.crop([0, 0], [4, 8]).unwrap().descriptor();
        let right = image.crop([split, 0], [4, 8]).unwrap().descriptor();
        let names = [c"`out`".as_ptr(), c"`in`".as_ptr()];
        context.check(unsafe { tin_check_disjoint(context.as_raw(), &left, names[0], &right, names[1]) })
    };
    assert_eq!(check(4), Ok(()));
    assert_fails(check(3), Argument, "`out` overlaps `in`");
}
