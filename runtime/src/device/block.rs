//! Device memory: pooled blocks, and strided copies between them and the host.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::Device;
use super::driver::{Direction, MemoryId};
use super::streaming;
use super::transfer::windows;
use crate::error::{Error, ErrorKind, Excess, Result, bail};
use crate::footprint::Footprint;
use crate::memory::size_class;
use crate::{ElementType, lock};

const MAX_POOLED_BLOCKS: usize = 512;
/// Unless the context says otherwise, the pool keeps at most one part in this many of the device's memory.
const POOL_SHARE: u64 = 4;
/// One thread moves memory several times more slowly than the bus does, so they share a window in pieces of this size.
const PIECE_BYTES: usize = 256 << 10;
/// A smaller window is done before other threads would wake.
const LEAST_SHARED_BYTES: usize = 1 << 20;

/// Blocks that nobody holds, oldest first.
///
/// Queued launches may still use one. It can be handed out all the same, because whatever its next
/// holder queues runs after them.
#[derive(Default)]
pub(super) struct Pool {
    blocks: VecDeque<(MemoryId, usize)>,
    bytes: u64,
}

/// Device memory that returns to the pool when dropped, unless it is the user's, or belongs to a graph of theirs.
pub(crate) struct Block {
    device: Arc<Device>,
    pub(super) memory: MemoryId,
    pub(super) bytes: usize,
    is_pooled: bool,
}

impl Device {
    pub(crate) fn allocate(self: &Arc<Self>, bytes: usize) -> Result<Arc<Block>> {
        self.driver.require_own()?;
        let limit = self.limits.buffer_bytes.max(self.limits.wide_buffer_bytes);
        if bytes as u64 > limit {
            return Err(self.too_large(ErrorKind::Memory, "the pipeline needs a buffer", bytes, limit));
        }
        let capacity = size_class(bytes);
        // Captured work runs when the user says, so it can share no memory with ours. The graph allocates its own.
        let is_pooled = !(self.has_users_queue && self.driver.ask(|driver| driver.is_capturing())?);
        let memory = match is_pooled.then(|| self.take_pooled(capacity)).flatten() {
            Some(memory) => memory,
            None => self.allocate_fresh(capacity)?,
        };
        Ok(Arc::new(Block { device: Arc::clone(self), memory, bytes, is_pooled }))
    }

    pub(super) fn too_large(&self, kind: ErrorKind, what: &str, bytes: usize, limit: u64) -> Error {
        let (excess, remedy) = match bytes as u64 <= self.limits.wide_buffer_bytes {
            true => (Excess::Indices, "compile for a target with `large_buffers`"),
            false => (Excess::Device, "work in tiles, or on the CPU"),
        };
        let message = format!("{what} of {bytes} bytes, but the limit of {} is {limit}; {remedy}", self.name);
        Error::new(kind, message).with_excess(excess)
    }

    /// # Safety
    /// `handle` is 0, or the API's handle of at least `bytes` bytes on this device that outlive the block.
    pub(crate) unsafe fn wrap(self: &Arc<Self>, handle: u64, bytes: usize) -> Result<Arc<Block>> {
        if handle == 0 {
            bail!(Argument, "the device memory to wrap is null; pass its handle");
        }
        // SAFETY: by the caller.
        let memory = self.driver.ask(|driver| unsafe { driver.wrap(handle, bytes) })??;
        Ok(Arc::new(Block { device: Arc::clone(self), memory, bytes, is_pooled: false }))
    }

    fn take_pooled(&self, capacity: usize) -> Option<MemoryId> {
        let mut pool = lock(&self.pool);
        // The choice ignores the order of freeing, so that a call that repeats gets the same blocks, and can be replayed.
        let fitting = pool.blocks.iter().enumerate().filter(|(_, block)| block.1 == capacity);
        let (index, _) = fitting.min_by_key(|(_, block)| block.0)?;
        let (memory, _) = pool.blocks.remove(index)?;
        pool.bytes -= capacity as u64;
        _ = self.driver.ask(|driver| driver.set_pooled(memory, false));
        Some(memory)
    }

    fn allocate_fresh(&self, capacity: usize) -> Result<MemoryId> {
        // A lack of memory is no failure of the device.
        let attempt = || self.driver.ask(|driver| driver.allocate(capacity))?;
        match attempt() {
            Err(error) if error.kind() == ErrorKind::Memory => {
                self.shrink_pool(0);
                // Freed memory comes back only when the work that uses it is done.
                self.driver.call(|driver| driver.sync())?;
                attempt()
            }
            attempt => attempt.or_else(|error| self.driver.call(|_| Err(error))),
        }
    }

    pub(super) fn shrink_pool(&self, max_bytes: u64) {
        let mut pool = lock(&self.pool);
        while (pool.bytes > max_bytes || pool.blocks.len() > MAX_POOLED_BLOCKS)
            && let Some((memory, capacity)) = pool.blocks.pop_front()
        {
            pool.bytes -= capacity as u64;
            self.free(memory);
        }
    }

    fn free(&self, memory: MemoryId) {
        _ = self.driver.ask(|driver| driver.free(memory));
    }
}

impl Block {
    pub(crate) fn device(&self) -> &Arc<Device> {
        &self.device
    }

    pub(crate) fn is_on(&self, device: &Arc<Device>) -> bool {
        Arc::ptr_eq(&self.device, device)
    }

    /// For the user's memory: the work that uses it is then in their queue.
    pub(crate) fn hand_over(&self) -> Result<()> {
        self.device.driver.call(|driver| driver.hand_over())
    }

    pub(super) fn measured(&self, direction: Direction, copy: impl FnOnce() -> Result<()>) -> Result<()> {
        self.device.driver.require_own()?;
        let copy = || if self.bytes == 0 { Ok(()) } else { copy() };
        self.device.copies.measure(direction, self.bytes, || self.device.driver.call(|driver| driver.sync()), copy)
    }

    /// Has `copy` move each run of the footprint in `window`, given its address on the host, its address in
    /// `staging` and its length. The context's threads share the work.
    fn for_each_run(
        &self,
        host: &Footprint,
        window: &Range<usize>,
        staging: *mut u8,
        copy: impl Fn(*mut u8, *mut u8, usize) + Sync,
    ) {
        let shared = &Addresses(host, staging);
        let copy_piece = |piece: Range<usize>| {
            let &Addresses(host, staging) = shared;
            host.for_each_run(&piece, |run| {
                copy(host.start.wrapping_add(run.start), staging.wrapping_add(run.start - window.start), run.len());
            });
        };
        let body = |index: u64| {
            let start = window.start + index as usize * PIECE_BYTES;
            copy_piece(start..window.end.min(start + PIECE_BYTES));
            Ok(())
        };
        let threads = (window.len() >= LEAST_SHARED_BYTES).then(|| self.device.threads.upgrade()).flatten();
        // The loop fails only if its threads cannot start.
        if threads.is_none_or(|threads| threads.for_each(window.len().div_ceil(PIECE_BYTES) as u64, &body).is_err()) {
            copy_piece(window.clone());
        }
    }

    /// Copies the footprint's bytes here. The gaps between its runs are not read, and are left
    /// undefined on the device.
    ///
    /// # Safety
    /// The footprint must be readable.
    pub(crate) unsafe fn upload(&self, host: &Footprint) -> Result<()> {
        // SAFETY: the run lies in the footprint, and in the window that the staging memory holds.
        let copy = |host: *mut u8, staging: *mut u8, bytes| unsafe { streaming::copy(host, staging, bytes) };
        self.measured(Direction::ToDevice, || {
            windows(self.bytes, self.device.limits.transfer_bytes).try_for_each(|window| {
                let mut fill = |staging| self.for_each_run(host, &window, staging, copy);
                self.device.driver.call(|driver| driver.upload(self.memory, window.clone(), &mut fill))
            })
        })
    }

    /// Copies the footprint's bytes to the host. The gaps between its runs are not written.
    ///
    /// # Safety
    /// The footprint must be writable, with no reference into it alive.
    pub(crate) unsafe fn download(&self, host: &Footprint, element: ElementType) -> Result<()> {
        // SAFETY: the run lies in the footprint, and in the window that the staging memory holds.
        let copy = |host: *mut u8, staging: *mut u8, bytes| unsafe {
            if element == ElementType::Bool {
                // The user's device memory may hold any bytes, as may ours after a claim that no kernel followed.
                for index in 0..bytes {
                    host.add(index).write(u8::from(staging.add(index).read() != 0));
                }
            } else {
                host.copy_from_nonoverlapping(staging, bytes);
            }
        };
        let mut drain = |window, staging: *const u8| self.for_each_run(host, &window, staging.cast_mut(), copy);
        self.measured(Direction::ToHost, || {
            self.device.driver.call(|driver| driver.download(self.memory, self.bytes, &mut drain))
        })
    }
}

/// The two sides of a copy.
struct Addresses<'a>(&'a Footprint, *mut u8);

// SAFETY: each thread touches only its own pieces of them.
unsafe impl Sync for Addresses<'_> {}

impl Drop for Block {
    fn drop(&mut self) {
        // A forked child keeps off the pool too, whose lock may be held.
        if !self.is_pooled || self.device.driver.is_inherited() {
            return self.device.free(self.memory);
        }
        let (device, capacity) = (&self.device, size_class(self.bytes));
        _ = device.driver.ask(|driver| driver.set_pooled(self.memory, true));
        let max_bytes = device.pool_bytes.unwrap_or(device.limits.memory_bytes / POOL_SHARE);
        // It would only push out all the others, and then follow them.
        if capacity as u64 > max_bytes {
            return device.free(self.memory);
        }
        let mut pool = lock(&device.pool);
        pool.blocks.push_back((self.memory, capacity));
        pool.bytes += capacity as u64;
        drop(pool);
        device.shrink_pool(max_bytes);
    }
}
