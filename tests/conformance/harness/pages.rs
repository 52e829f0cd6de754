//! Memory that lies against a page which cannot be touched, so that a stray read ends the process.

use std::ptr;

/// A multiple of every machine's page size.
const PAGE: usize = 64 << 10;

/// The end of the memory that meets its guard page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fence {
    Before,
    After,
}

pub struct Pages {
    start: *mut u8,
    bytes: usize,
    mapping: *mut libc::c_void,
}

impl Pages {
    /// Zeros, or `None` if the machine has no room for them.
    pub fn new(bytes: usize, fence: Fence) -> Option<Pages> {
        let (room, flags) = (bytes.next_multiple_of(PAGE), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the mapping is new, and all that is changed lies within it.
        unsafe {
            let mapping = libc::mmap(ptr::null_mut(), room + 2 * PAGE, libc::PROT_NONE, flags, -1, 0);
            if mapping == libc::MAP_FAILED {
                return None;
            }
            let first = mapping.cast::<u8>().add(PAGE);
            let start = if fence == Fence::Before { first } else { first.add(room - bytes) };
            let pages = Pages { start, bytes, mapping };
            (libc::mprotect(first.cast(), room, libc::PROT_READ | libc::PROT_WRITE) == 0).then_some(pages)
        }
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn into_raw(self) -> *mut u8 {
        std::mem::ManuallyDrop::new(self).start
    }

    /// # Safety
    /// `start` is from `into_raw`, of pages of this size with the fence after them.
    pub unsafe fn from_raw(start: *mut u8, bytes: usize) -> Pages {
        Pages {
            start,
            bytes,
            mapping: start.wrapping_add(bytes).wrapping_sub(bytes.next_multiple_of(PAGE) + PAGE).cast(),
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made.
        unsafe { libc::munmap(self.mapping, self.bytes.next_multiple_of(PAGE) + 2 * PAGE) };
    }
}
