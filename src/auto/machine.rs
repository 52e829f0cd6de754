//! What the scheduler knows of a computer, besides its target.

/// The threads and caches that an [automatic schedule](crate::Pipeline::auto_schedule_for) is made for, which decide
/// only its speed, and the limits of a GPU that it must keep to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Machine {
    pub(super) threads: usize,
    pub(super) cache_bytes: [usize; 3],
    pub(super) block_threads: usize,
    pub(super) shared_bytes: usize,
}

/// For a level whose size the system does not tell.
const USUAL_CACHE_BYTES: [usize; 3] = [32 << 10, 1 << 20, 16 << 20];

/// What every desktop GPU gives a block. More would leave room for fewer blocks at a time.
const BLOCK_THREADS: usize = 256;
const SHARED_BYTES: usize = 32 << 10;

impl Machine {
    /// `cache_bytes` has the sizes of a core's first and second level, and of the level that the cores share.
    pub fn new(threads: usize, cache_bytes: [usize; 3]) -> Machine {
        let cache_bytes = cache_bytes.map(|bytes| bytes.max(1));
        Machine { threads: threads.max(1), cache_bytes, block_threads: BLOCK_THREADS, shared_bytes: SHARED_BYTES }
    }

    /// For a GPU whose blocks may have only so many threads, and bytes of shared memory. A schedule otherwise takes up to 256
    /// and 32 KiB. [`jit_auto`](crate::Pipeline::jit_auto) and a tuner ask the device.
    #[must_use]
    pub fn with_gpu_limits(self, block_threads: usize, shared_bytes: usize) -> Machine {
        Machine {
            block_threads: block_threads.clamp(1, BLOCK_THREADS),
            shared_bytes: shared_bytes.min(SHARED_BYTES),
            ..self
        }
    }

    /// This computer, with a thread for each CPU that the process may use.
    pub fn host() -> Machine {
        let names = [libc::_SC_LEVEL1_DCACHE_SIZE, libc::_SC_LEVEL2_CACHE_SIZE, libc::_SC_LEVEL3_CACHE_SIZE];
        // SAFETY: it has no preconditions.
        let told = names.map(|name| usize::try_from(unsafe { libc::sysconf(name) }).ok().filter(|&bytes| bytes > 0));
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Machine::new(threads, std::array::from_fn(|level| told[level].unwrap_or(USUAL_CACHE_BYTES[level])))
    }

    pub(crate) fn threads(&self) -> usize {
        self.threads
    }

    pub(crate) fn shared_bytes(&self) -> usize {
        self.shared_bytes
    }

    pub(crate) fn with_threads(&self, threads: usize) -> Machine {
        Machine { threads: threads.max(1), ..self.clone() }
    }
}

/// A desktop with 8 threads, and caches of 32 KiB, 1 MiB and 16 MiB.
impl Default for Machine {
    fn default() -> Machine {
        Machine::new(8, USUAL_CACHE_BYTES)
    }
}
