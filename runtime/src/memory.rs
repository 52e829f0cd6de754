//! Host memory for intermediate stages. Freed blocks are kept, so a pipeline's second call neither
//! enters the system allocator nor faults pages in.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::{Result, bail};
use crate::footprint::MAX_SPAN;
use crate::lock;
use crate::threads::thread_number;

/// A cache line, and the widest vector.
pub(crate) const ALIGNMENT: usize = 64;
/// What tests fill fresh memory with.
pub(crate) const POISON: u8 = 0xCD;
const SPARE_HEADER: usize = ALIGNMENT - 2 * size_of::<usize>();

const HUGE_PAGE: usize = 2 << 20;
const MAX_KEPT_BYTES: usize = 1 << 30;
/// Smaller blocks are bounded by their number alone, which spares a small call the shared count.
const LEAST_COUNTED_BYTES: usize = 16 << 10;
const MAX_KEPT_BLOCKS_PER_SHARD: usize = 256;
const MAX_SHARDS: usize = 256;

/// Rounds a size of at most [`MAX_SPAN`] up by under an eighth, so that similar requests share
/// blocks.
pub(crate) fn size_class(bytes: usize) -> usize {
    let step = (bytes.next_power_of_two() / 16).max(ALIGNMENT);
    bytes.max(1).next_multiple_of(step)
}

/// Asks for huge pages where whole ones fit in fresh memory. Streaming through it then seldom misses the TLB.
pub(crate) fn prefer_huge_pages(memory: NonNull<u8>, bytes: usize) {
    let skipped = memory.align_offset(HUGE_PAGE);
    let covered = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if covered > 0 {
        // SAFETY: the range lies in the memory, and this advice changes no contents. A refusal costs only speed.
        unsafe { libc::madvise(memory.add(skipped).as_ptr().cast(), covered, libc::MADV_HUGEPAGE) };
    }
}

/// Aligned memory whose capacity is also stored in a header of [`ALIGNMENT`] bytes before it.
struct Block {
    data: NonNull<u8>,
    capacity: usize,
}

// SAFETY: a block owns its memory, which no thread has a claim on.
unsafe impl Send for Block {}

impl Block {
    fn layout(capacity: usize) -> Layout {
        Layout::from_size_align(ALIGNMENT + capacity, ALIGNMENT).expect("sizes are bounded")
    }

    fn new(capacity: usize) -> Option<Self> {
        // SAFETY: the layout is not empty, and begins with an aligned header that fits a usize.
        let data = unsafe {
            let header = NonNull::new(alloc::alloc(Self::layout(capacity)))?;
            prefer_huge_pages(header, ALIGNMENT + capacity);
            header.cast().write(capacity);
            header.add(ALIGNMENT)
        };
        Some(Self { data, capacity })
    }

    /// Fills the block and the spare part of its header, where it also notes how many `bytes` were asked for.
    fn poison(&self, bytes: usize) {
        // SAFETY: the header has room for a second word, and the rest lies between that and the block's end.
        unsafe {
            self.data.sub(ALIGNMENT).cast::<usize>().add(1).write(bytes);
            self.data.sub(SPARE_HEADER).write_bytes(POISON, SPARE_HEADER + self.capacity);
        }
    }

    /// # Safety
    /// `poison` was called.
    unsafe fn has_clean_margins(&self) -> bool {
        // SAFETY: these are the bytes that `poison` wrote.
        let (bytes, all) = unsafe {
            let all = std::slice::from_raw_parts(self.data.sub(SPARE_HEADER).as_ptr(), SPARE_HEADER + self.capacity);
            (self.data.sub(ALIGNMENT).cast::<usize>().add(1).read(), all)
        };
        all[..SPARE_HEADER].iter().chain(&all[SPARE_HEADER + bytes..]).all(|&byte| byte == POISON)
    }

    fn is_counted(&self) -> bool {
        self.capacity >= LEAST_COUNTED_BYTES
    }

    fn into_raw(self) -> NonNull<u8> {
        std::mem::ManuallyDrop::new(self).data
    }

    /// # Safety
    /// `data` comes from `into_raw`, and is passed here once.
    unsafe fn from_raw(data: NonNull<u8>) -> Self {
        // SAFETY: `new` wrote the header.
        let capacity = unsafe { data.sub(ALIGNMENT).cast().read() };
        Self { data, capacity }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let layout = Self::layout(self.capacity);
        // SAFETY: `new` allocated the header with this layout.
        unsafe { alloc::dealloc(self.data.as_ptr().sub(ALIGNMENT), layout) }
    }
}

/// The free blocks of one thread, oldest first, on cache lines of their own.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Vec<Block>>);

pub(crate) struct HostMemory {
    shards: Box<[Shard]>,
    kept_bytes: AtomicUsize,
    pub(crate) poisons: bool,
    #[cfg(any(test, feature = "_simulator"))]
    pub(crate) live_blocks: AtomicUsize,
}

impl HostMemory {
    pub(crate) fn new(threads: usize) -> Self {
        let shards = threads.clamp(1, MAX_SHARDS);
        Self {
            shards: (0..shards).map(|_| Shard::default()).collect(),
            kept_bytes: AtomicUsize::new(0),
            poisons: false,
            #[cfg(any(test, feature = "_simulator"))]
            live_blocks: AtomicUsize::new(0),
        }
    }

    /// Each worker has its own shard, so it gets back the block that is still in its cache.
    fn shard(&self) -> &Mutex<Vec<Block>> {
        &self.shards[thread_number() % self.shards.len()].0
    }

    pub(crate) fn allocate(&self, bytes: i64) -> Result<NonNull<u8>> {
        let block = u64::try_from(bytes)
            .ok()
            .filter(|&bytes| bytes <= MAX_SPAN)
            .and_then(|bytes| self.obtain(size_class(bytes as usize)));
        let Some(block) = block else {
            bail!(
                Memory,
                "cannot allocate {bytes} bytes for an intermediate stage; compute it in smaller \
                 pieces with `compute_at`, or run the pipeline on a smaller region"
            );
        };
        if self.poisons {
            block.poison(bytes as usize);
        }
        #[cfg(any(test, feature = "_simulator"))]
        self.live_blocks.fetch_add(1, Relaxed);
        Ok(block.into_raw())
    }

    fn obtain(&self, capacity: usize) -> Option<Block> {
        let mut kept = lock(self.shard());
        if let Some(index) = kept.iter().rposition(|block| block.capacity == capacity) {
            return Some(self.no_longer_kept(kept.remove(index)));
        }
        drop(kept);
        Block::new(capacity).or_else(|| {
            self.release_kept_blocks();
            Block::new(capacity)
        })
    }

    fn release_kept_blocks(&self) {
        for shard in &self.shards {
            lock(&shard.0).drain(..).for_each(|block| drop(self.no_longer_kept(block)));
        }
    }

    fn no_longer_kept(&self, block: Block) -> Block {
        if block.is_counted() {
            self.kept_bytes.fetch_sub(block.capacity, Relaxed);
        }
        block
    }

    /// # Safety
    /// `data` comes from `allocate`, and is not used again.
    pub(crate) unsafe fn free(&self, data: NonNull<u8>) {
        // SAFETY: `allocate` got it from `into_raw`.
        let block = unsafe { Block::from_raw(data) };
        // SAFETY: `allocate` poisoned it.
        assert!(!self.poisons || unsafe { block.has_clean_margins() }, "a pipeline wrote outside its allocation");
        #[cfg(any(test, feature = "_simulator"))]
        self.live_blocks.fetch_sub(1, Relaxed);
        if block.capacity > MAX_KEPT_BYTES {
            return;
        }
        let mut kept = lock(self.shard());
        if block.is_counted() {
            self.kept_bytes.fetch_add(block.capacity, Relaxed);
        }
        kept.push(block);
        while kept.len() > MAX_KEPT_BLOCKS_PER_SHARD
            || (!kept.is_empty() && self.kept_bytes.load(Relaxed) > MAX_KEPT_BYTES)
        {
            drop(self.no_longer_kept(kept.remove(0)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_classes_waste_little() {
        for bytes in (0..100_000).chain([MAX_SPAN as usize]) {
            let class = size_class(bytes);
            assert!(class >= bytes.max(1) && class <= bytes + (bytes / 8).max(ALIGNMENT));
            assert_eq!(size_class(class), class);
        }
    }

    #[test]
    fn kept_memory_is_bounded() {
        let memory = HostMemory::new(1);
        for (count, bytes) in [(1000, 100), (10, 200 << 20)] {
            let blocks: Vec<_> = (0..count).map(|_| memory.allocate(bytes)).collect();
            for block in blocks {
                // SAFETY: just allocated.
                unsafe { memory.free(block.unwrap()) };
            }
            let kept = lock(memory.shard());
            let kept_bytes: usize = kept.iter().filter(|block| block.is_counted()).map(|block| block.capacity).sum();
            assert!((1..=MAX_KEPT_BLOCKS_PER_SHARD).contains(&kept.len()));
            assert!(kept_bytes <= MAX_KEPT_BYTES);
            assert_eq!(kept_bytes, memory.kept_bytes.load(Relaxed));
        }
    }
}
