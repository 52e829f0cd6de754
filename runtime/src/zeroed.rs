//! Host memory whose pages are not touched until they are used.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use crate::memory::{ALIGNMENT, prefer_huge_pages};

/// Zeroed memory with an aligned part.
pub(crate) struct ZeroedBytes {
    base: NonNull<u8>,
    layout: Layout,
}

// SAFETY: the memory belongs to no thread.
unsafe impl Send for ZeroedBytes {}

impl ZeroedBytes {
    pub(crate) fn new(bytes: usize) -> Option<Self> {
        // Asking for the alignment would make the allocator clear, and so touch, every page.
        let layout = Layout::array::<u8>(bytes.checked_add(ALIGNMENT)?).ok()?;
        // SAFETY: the layout is not empty.
        let base = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        prefer_huge_pages(base, layout.size());
        Some(Self { base, layout })
    }

    /// Of the aligned part.
    pub(crate) fn len(&self) -> usize {
        self.layout.size() - ALIGNMENT
    }

    pub(crate) fn aligned(&self) -> *mut u8 {
        let base = self.base.as_ptr();
        base.map_addr(|address| address.next_multiple_of(ALIGNMENT))
    }
}

impl Drop for ZeroedBytes {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.base.as_ptr(), self.layout) }
    }
}
