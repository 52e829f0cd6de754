//! The entry points that keep the values of memoized stages between calls.

use std::ffi::c_void;
use std::{ptr, slice};

use super::enter;
use crate::abi_types::*;
use crate::context::Services;

const DIGEST_BYTES: usize = 32;
/// What a smaller entry counts as. That keeps the entries few, since adding one looks at them all.
const MIN_ENTRY_BYTES: usize = 128 << 10;

/// The bytes of the values, and the two parts of their key.
///
/// # Safety
/// The pointers are those that `tin_memo_fetch` describes.
unsafe fn parts<'a>(digest: *const u8, key: *const tin_value) -> (usize, &'a [u8], &'a [u64]) {
    // SAFETY: by the caller, and a `tin_value` is as large as its `u64`.
    unsafe {
        let [bytes, count] = key.cast::<[u64; 2]>().read().map(|word| word as usize);
        (bytes, slice::from_raw_parts(digest, DIGEST_BYTES), slice::from_raw_parts(key.cast(), 2 + count))
    }
}

/// For generated code: copies to `data` what was kept under this key and gives 1, or else gives 0.
/// `digest` has 32 bytes. `key` has, as `u64`: the bytes of the data, the number of further words,
/// and those. Since version 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_memo_fetch(
    context: *mut tin_context,
    digest: *const u8,
    key: *const tin_value,
    data: *mut c_void,
) -> u32 {
    let mut is_kept = false;
    let body = |services: &Services| {
        // SAFETY: generated code passes these.
        let (bytes, digest, key) = unsafe { parts(digest, key) };
        if let Some(kept) = services.memos.find(digest, key) {
            // SAFETY: the key includes the size, and `data` has room for that.
            unsafe { ptr::copy_nonoverlapping(kept.as_ptr(), data.cast(), bytes) };
            is_kept = true;
        }
        Ok(())
    };
    // SAFETY: the context is null or live.
    unsafe { enter(context, body) };
    is_kept.into()
}

/// For generated code: keeps a copy of `data` for `tin_memo_fetch`, if there is room. Since version 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_memo_keep(
    context: *mut tin_context,
    digest: *const u8,
    key: *const tin_value,
    data: *const c_void,
) {
    let body = |services: &Services| {
        // SAFETY: generated code passes these. The data may have padding that was never written.
        let ((bytes, digest, key), memos) = (unsafe { parts(digest, key) }, &services.memos);
        let mut copy = Vec::new();
        if bytes > 0 && bytes as u64 <= memos.max_bytes && copy.try_reserve_exact(bytes).is_ok() {
            // SAFETY: `data` has so many bytes.
            copy.extend_from_slice(unsafe { slice::from_raw_parts(data.cast(), bytes) });
            memos.get_or_build(digest, key, bytes.max(MIN_ENTRY_BYTES), || Ok(copy))?;
        }
        Ok(())
    };
    // SAFETY: the context is null or live.
    unsafe { enter(context, body) };
}
