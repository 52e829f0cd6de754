//! Host memory that the device reaches quickly, in two halves: the host fills one while the device drains the other.

use std::ptr::{null, null_mut};

use super::library::Status;
use super::object::Object;
use super::queue::Queue;
use crate::error::Result;

pub(super) const HALF_BYTES: usize = 4 << 20;
const ALIGNMENT: usize = 256;
const ALLOC_HOST_PTR: u64 = 1 << 4;
const MAP_READ_AND_WRITE: u64 = 0b11;

pub(super) struct Staging {
    buffer: Object,
    /// Where the buffer is mapped.
    start: *mut u8,
    half: usize,
    used: usize,
    /// The end of the copies that used the other half.
    drained: Option<Object>,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Staging {}

impl Staging {
    pub(super) fn new(queue: &Queue) -> Result<Staging> {
        let (buffer, mut status) = (queue.buffer(ALLOC_HOST_PTR, 2 * HALF_BYTES)?, Status::SUCCESS);
        // SAFETY: the range is the whole buffer.
        let start = unsafe {
            let map = queue.cl.clEnqueueMapBuffer;
            map(
                queue.handle(),
                buffer.handle,
                1,
                MAP_READ_AND_WRITE,
                0,
                2 * HALF_BYTES,
                0,
                null(),
                null_mut(),
                &mut status,
            )
        };
        status.check("map host memory for copies")?;
        Ok(Staging { buffer, start, half: 0, used: 0, drained: None })
    }

    /// Room for one copy, which must be queued before the next call.
    pub(super) fn reserve(&mut self, queue: &Queue, bytes: usize) -> Result<*mut u8> {
        assert!(bytes <= HALF_BYTES, "a copy is within the limit");
        if self.used + bytes > HALF_BYTES {
            if let Some(event) = &self.drained {
                // SAFETY: the event is alive.
                unsafe { (queue.cl.clWaitForEvents)(1, &event.handle) }.check("finish a copy")?;
            }
            self.drained = Some(queue.mark()?);
            (self.half, self.used) = (1 - self.half, 0);
        }
        let room = self.start.wrapping_add(self.half * HALF_BYTES + self.used);
        self.used += bytes.next_multiple_of(ALIGNMENT);
        Ok(room)
    }

    /// Takes note that the queue is idle.
    pub(super) fn rewind(&mut self) {
        (self.used, self.drained) = (0, None);
    }

    /// Comes before dropping it, and after the copies that are queued.
    pub(super) fn unmap(self, queue: &Queue) {
        // SAFETY: this is the mapping that `new` made, which the host does not use again.
        unsafe {
            (queue.cl.clEnqueueUnmapMemObject)(queue.handle(), self.buffer.handle, self.start, 0, null(), null_mut())
        };
    }
}
