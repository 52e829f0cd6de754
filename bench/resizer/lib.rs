//! `fast_image_resize` as a C library, for bench/compare. `RAYON_NUM_THREADS` sets its threads.

use std::cell::RefCell;
use std::slice;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};

thread_local! {
    /// It keeps its scratch memory from call to call.
    static RESIZER: RefCell<Resizer> = RefCell::new(Resizer::new());
}

/// # Safety
///
/// `from` and `to` are separate RGB images of these sizes, without padding.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanczos3(from: *const U8x3, width: u32, height: u32, to: *mut U8x3, columns: u32, rows: u32) {
    // SAFETY: the caller's promise.
    let (from, to) = unsafe {
        let from = slice::from_raw_parts(from, width as usize * height as usize);
        (from, slice::from_raw_parts_mut(to, columns as usize * rows as usize))
    };
    let from = TypedImageRef::new(width, height, from).expect("the slice has this size");
    let mut to = TypedImage::from_pixels_slice(columns, rows, to).expect("the slice has this size");
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Lanczos3));
    RESIZER.with_borrow_mut(|resizer| resizer.resize_typed(&from, &mut to, &options)).expect("nothing is cropped");
}
