//! What the scheduler knows of a computer, besides its target.

/// The threads and caches that an [automatic schedule](crate::Pipeline::auto_schedule_for) is made for. They decide
/// only its speed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Machine {
    pub(super) threads: usize,
    pub(super) cache_bytes: [usize; 3],
}

/// For a level whose size the system does not tell.
const USUAL_CACHE_BYTES: [usize; 3] = [32 << 10, 1 << 20, 16 << 20];

impl Machine {
    /// `cache_bytes` has the sizes of a core's first and second level, and of the level that the cores share.
    pub fn new(threads: usize, cache_bytes: [usize; 3]) -> Machine {
        Machine { threads: threads.max(1), cache_bytes: cache_bytes.map(|bytes| bytes.max(1)) }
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

    pub(crate) fn with_threads(&self, threads: usize) -> Machine {
        Machine::new(threads, self.cache_bytes)
    }
}

/// A desktop with 8 threads, and caches of 32 KiB, 1 MiB and 16 MiB.
impl Default for Machine {
    fn default() -> Machine {
        Machine::new(8, USUAL_CACHE_BYTES)
    }
}
