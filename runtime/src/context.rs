//! The owner of everything that pipelines share.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::FromRawFd;
use std::sync::{Arc, Mutex};

use crate::abi_types::{TIN_OK, tin_context};
use crate::bundle::Api;
use crate::cache::{CacheCounts, DiskCache, MemoryCache};
use crate::device::Devices;
use crate::error::{ErrorSink, Result};
use crate::fork::{PerProcess, Process};
use crate::hooks::Hooks;
use crate::memory::HostMemory;
use crate::options::ContextOptions;
use crate::profile::{Profile, Profiler};
use crate::threads::Threads;

/// The threads, scratch memory, device and loaded kernels that pipelines run with.
///
/// Each is set up on first use and then kept, so make one context and share it: any number of
/// threads can run pipelines in it at once. A child of `fork` may run CPU pipelines in it, and drop it.
pub struct Context(pub(crate) Box<Services>);

/// What a `tin_context` points to.
pub(crate) struct Services {
    pub(crate) errors: PerProcess<ErrorSink>,
    pub(crate) threads: Arc<Threads>,
    pub(crate) memory: PerProcess<HostMemory>,
    pub(crate) hooks: Hooks,
    pub(crate) devices: Devices,
    pub(crate) disk: DiskCache,
    /// The values of memoized stages.
    pub(crate) memos: PerProcess<MemoryCache<Vec<MaybeUninit<u8>>>>,
    pub(crate) profiler: PerProcess<Profiler>,
    pub(crate) printer: Box<dyn Fn(&str) + Send + Sync>,
    /// The formats of the warnings that have been printed.
    pub(crate) warned: PerProcess<Mutex<BTreeSet<CString>>>,
}

impl Services {
    pub(crate) fn take_profile(&self) -> Profile {
        self.profiler.take(self.devices.take_copies())
    }

    pub(crate) fn cache_counts(&self) -> CacheCounts {
        let (memory, disk, loads) = (&self.devices.programs, &self.disk, &self.devices.loads);
        CacheCounts {
            memory_hits: memory.hits.get(),
            memory_misses: memory.misses.get(),
            disk_hits: disk.hits.get(),
            disk_misses: disk.misses.get(),
            binary_loads: loads.binaries.get(),
            binary_refusals: loads.refusals.get(),
            portable_loads: loads.portable.get(),
        }
    }
}

fn print_to_standard_error(line: &str, creator: Process) {
    // The lock keeps lines apart from the program's own, but a child of `fork` may have inherited it locked.
    let _lock = creator.is_current().then(|| io::stderr().lock());
    // SAFETY: it is only written to, and never closed.
    let mut stream = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
    // A closed stream must not stop the pipeline.
    _ = stream.write_all(format!("{line}\n").as_bytes());
}

impl Context {
    /// A context with the default options.
    pub fn new() -> Self {
        Self::with_options(ContextOptions::default())
    }

    /// A context with the given options.
    pub fn with_options(options: ContextOptions) -> Self {
        let threads = Arc::new(Threads::new(options.threads));
        let (count, creator) = (threads.count(), Process::current());
        Self(Box::new(Services {
            errors: PerProcess::default(),
            memory: PerProcess::new(move || HostMemory::new(count)),
            hooks: Hooks::default(),
            devices: Devices::new(&options, &threads),
            threads,
            disk: DiskCache::new(&options),
            memos: PerProcess::new(move || MemoryCache::new(&options)),
            profiler: PerProcess::default(),
            printer: Box::new(move |line| print_to_standard_error(line, creator)),
            warned: PerProcess::default(),
        }))
    }

    /// Sends each line that a pipeline prints, and each warning of a hidden copy, to `printer`, in place of standard error.
    #[must_use]
    pub fn with_printer(mut self, printer: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.0.printer = Box::new(printer);
        self
    }

    /// Waits for every kernel launched so far. Reading a buffer waits by itself; this is for
    /// timing.
    pub fn synchronize(&self) -> Result<()> {
        self.0.devices.synchronize()
    }

    /// The name of the GPU, once a pipeline or a copy has opened it.
    pub fn device_name(&self) -> Option<String> {
        Some(self.0.devices.opened()?.name().to_owned())
    }

    /// The hits and misses of this context's caches so far, and which images of kernels it loaded.
    pub fn cache_counts(&self) -> CacheCounts {
        self.0.cache_counts()
    }

    /// What pipelines for a `profile` target have measured in this context, which then starts afresh.
    /// Calls that are still under way go in the next profile.
    pub fn take_profile(&self) -> Profile {
        self.0.take_profile()
    }

    /// For the compiler, which schedules for them.
    #[doc(hidden)]
    pub fn threads(&self) -> usize {
        self.0.threads.count()
    }

    /// For the compiler: the most threads and bytes of shared memory that a block has, on the device for a pipeline of `apis`.
    #[doc(hidden)]
    pub fn block_limits(&self, apis: &[Api]) -> Result<[u32; 2]> {
        Ok(self.0.devices.open_for(apis)?.block_limits())
    }

    /// For the compiler: the bytes of the largest buffer that any kernel can be given on that device.
    #[doc(hidden)]
    pub fn buffer_limit(&self, apis: &[Api]) -> Result<u64> {
        Ok(self.0.devices.open_for(apis)?.buffer_limit())
    }

    /// For the compiler, which keeps host code there.
    #[doc(hidden)]
    pub fn disk_cache(&self) -> &DiskCache {
        &self.0.disk
    }

    /// The handle that the C ABI takes. It is valid as long as this context, even if that moves.
    #[doc(hidden)]
    pub fn as_raw(&self) -> *mut tin_context {
        std::ptr::from_ref::<Services>(&self.0).cast_mut().cast()
    }

    /// Turns the status of a call that this thread made through the C ABI into a result.
    #[doc(hidden)]
    pub fn check(&self, status: i32) -> Result<()> {
        match status {
            TIN_OK => Ok(()),
            _ => Err(self.0.errors.take(status)),
        }
    }
}

#[cfg(any(test, feature = "_simulator"))]
#[doc(hidden)]
impl Context {
    /// A context whose `tin_alloc` fills every block with 0xCD, and whose `tin_free` checks the bytes around it.
    pub fn poisoned() -> Self {
        Self::poisoned_with(ContextOptions::default())
    }

    /// As [`poisoned`](Self::poisoned), with the given options.
    pub fn poisoned_with(options: ContextOptions) -> Self {
        let mut context = Self::with_options(options);
        context.0.memory.poisons = true;
        context
    }

    /// How many blocks from `tin_alloc` have not been passed to `tin_free`.
    pub fn live_host_allocations(&self) -> usize {
        let live_blocks = &self.0.memory.live_blocks;
        live_blocks.load(std::sync::atomic::Ordering::Relaxed)
    }
}

impl Default for Context {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("device", &self.device_name()).finish_non_exhaustive()
    }
}
