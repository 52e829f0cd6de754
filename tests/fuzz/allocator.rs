//! Puts the memory of intermediate stages between guard pages.

use std::alloc::{GlobalAlloc, Layout, System};

use crate::harness::pages::{Fence, Pages};

/// The runtime asks for this alignment, and little else does.
const ALIGNMENT: usize = 64;

/// A stored stage that is read at a computed index can be sized for gigabytes, which would take minutes to fill.
const MAX_STAGE_BYTES: usize = 1 << 30;

struct Guarded;

#[global_allocator]
static ALLOCATOR: Guarded = Guarded;

fn is_guarded(layout: Layout) -> bool {
    layout.align() == ALIGNMENT && layout.size().is_multiple_of(ALIGNMENT)
}

// SAFETY: the layout decides which allocator serves a block, and a guarded block ends at a page boundary,
// so it is aligned as its size is.
unsafe impl GlobalAlloc for Guarded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match is_guarded(layout) {
            true if layout.size() > MAX_STAGE_BYTES => std::ptr::null_mut(),
            true => Pages::new(layout.size(), Fence::After).map_or(std::ptr::null_mut(), Pages::into_raw),
            // SAFETY: the caller's promise is passed on.
            false => unsafe { System.alloc(layout) },
        }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: `alloc` made the block, with this layout.
        unsafe {
            match is_guarded(layout) {
                true => drop(Pages::from_raw(start, layout.size())),
                false => System.dealloc(start, layout),
            }
        }
    }
}
