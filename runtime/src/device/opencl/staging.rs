//! Host memory that the device reaches quickly, as a ring of slots.

use std::ptr::null;

use super::library::Handle;
use super::mapping::Mapping;
use super::object::Object;
use super::queue::Queue;
use crate::device::driver::Drain;
use crate::device::transfer::{ALIGNMENT, CHUNK_BYTES, SLOTS, Step, download_steps};
use crate::error::Result;

pub(super) struct Staging {
    pub(super) memory: Mapping,
    slot: usize,
    used: usize,
    /// For each slot, the end of the copies that use it.
    done: [Option<Object>; SLOTS],
}

impl Staging {
    pub(super) fn new(queue: &Queue) -> Result<Staging> {
        Ok(Staging { memory: Mapping::allocate(queue, SLOTS * CHUNK_BYTES)?, slot: 0, used: 0, done: <_>::default() })
    }

    /// Room for one upload, which must be queued before the next call.
    pub(super) fn reserve(&mut self, queue: &Queue, bytes: usize) -> Result<*mut u8> {
        assert!(bytes <= CHUNK_BYTES, "a copy is within the limit");
        if self.used + bytes > CHUNK_BYTES {
            let next = (self.slot + 1) % SLOTS;
            self.done[self.slot] = Some(queue.mark()?);
            self.wait(queue, next)?;
            (self.slot, self.used) = (next, 0);
        }
        let room = self.room(self.slot).wrapping_add(self.used);
        self.used += bytes.next_multiple_of(ALIGNMENT);
        Ok(room)
    }

    /// It may take every slot at once, since the queue runs earlier uploads first.
    pub(super) fn download(&mut self, queue: &Queue, memory: Handle, bytes: usize, drain: Drain<'_>) -> Result<()> {
        download_steps(bytes).try_for_each(|step| match step {
            Step::Fetch(slot, window) => {
                let (read, to) = (queue.cl.clEnqueueReadBuffer, self.room(slot));
                // SAFETY: both sides have that many bytes, and the call writes one handle.
                self.done[slot] = Some(unsafe {
                    Object::new(queue.cl.clReleaseEvent, "copy from the device", |status| {
                        let mut event = Handle::default();
                        *status =
                            read(queue.handle(), memory, 0, window.start, window.len(), to, 0, null(), &mut event);
                        event
                    })
                }?);
                queue.flush()
            }
            Step::Drain(slot, window) => self.wait(queue, slot).map(|()| drain(window, self.room(slot))),
        })
    }

    /// Takes note that the queue is idle.
    pub(super) fn rewind(&mut self) {
        (self.used, self.done) = (0, <_>::default());
    }

    fn room(&self, slot: usize) -> *mut u8 {
        self.memory.start.wrapping_add(slot * CHUNK_BYTES)
    }

    fn wait(&self, queue: &Queue, slot: usize) -> Result<()> {
        let Some(event) = &self.done[slot] else { return Ok(()) };
        // SAFETY: the event is alive.
        unsafe { (queue.cl.clWaitForEvents)(1, &event.handle) }.check("finish a copy")
    }
}
