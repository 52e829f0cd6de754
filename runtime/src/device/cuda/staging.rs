//! Page-locked host memory for copies, in two halves: the host fills one while the GPU drains the other.

use std::ffi::c_uint;
use std::ptr;

use super::gpu::Gpu;
use super::library::Handle;
use crate::error::Result;

pub(super) const HALF_BYTES: usize = 4 << 20;
const ALIGNMENT: usize = 256;
const EVENT_DISABLE_TIMING: c_uint = 2;

/// Its methods need the GPU's context to be current.
pub(super) struct Staging {
    /// Null until the first copy.
    start: *mut u8,
    /// For each half, the end of the copies that used it.
    drained: [Handle; 2],
    half: usize,
    used: usize,
}

// SAFETY: the memory belongs to no thread.
unsafe impl Send for Staging {}

impl Staging {
    pub(super) const EMPTY: Staging = Staging { start: ptr::null_mut(), drained: [Handle::NULL; 2], half: 0, used: 0 };

    /// Room for one copy, which must be queued before the next call.
    pub(super) fn reserve(&mut self, gpu: &Gpu, bytes: usize) -> Result<*mut u8> {
        assert!(bytes <= HALF_BYTES, "a copy is within the limit");
        let cuda = gpu.cuda;
        if self.start.is_null() {
            self.set_up(gpu)?;
        }
        if self.used + bytes > HALF_BYTES {
            // SAFETY: the events and the stream are alive. An event that was never recorded is complete.
            unsafe {
                cuda.check((cuda.cuEventRecord)(self.drained[self.half], gpu.stream), "mark a copy")?;
                cuda.check((cuda.cuEventSynchronize)(self.drained[1 - self.half]), "finish a copy")?;
            }
            (self.half, self.used) = (1 - self.half, 0);
        }
        let room = self.start.wrapping_add(self.half * HALF_BYTES + self.used);
        self.used += bytes.next_multiple_of(ALIGNMENT);
        Ok(room)
    }

    /// Takes note that the stream is idle.
    pub(super) fn rewind(&mut self) {
        self.used = 0;
    }

    fn set_up(&mut self, gpu: &Gpu) -> Result<()> {
        let (cuda, mut start) = (gpu.cuda, ptr::null_mut());
        for event in self.drained.iter_mut().filter(|event| **event == Handle::NULL) {
            // SAFETY: it writes one handle.
            cuda.check(unsafe { (cuda.cuEventCreate)(event, EVENT_DISABLE_TIMING) }, "create an event")?;
        }
        // SAFETY: it writes one address.
        cuda.check(unsafe { (cuda.cuMemAllocHost_v2)(&mut start, 2 * HALF_BYTES) }, "lock host memory for copies")?;
        self.start = start;
        Ok(())
    }

    /// # Safety
    /// No queued copy may use it.
    pub(super) unsafe fn release(&mut self, gpu: &Gpu) {
        let Staging { start, drained, .. } = std::mem::replace(self, Staging::EMPTY);
        // SAFETY: `set_up` made them, and nothing uses them.
        unsafe {
            for event in drained.into_iter().filter(|&event| event != Handle::NULL) {
                (gpu.cuda.cuEventDestroy_v2)(event);
            }
            if !start.is_null() {
                (gpu.cuda.cuMemFreeHost)(start);
            }
        }
    }
}
