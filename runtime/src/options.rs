//! What a user may set in a context.

use std::fmt;
use std::path::PathBuf;

/// How to set up a [`Context`](crate::Context). An option counts for more than the environment.
///
/// ```
/// # use tintype_runtime::{Context, ContextOptions};
/// let context = Context::with_options(ContextOptions::default().with_threads(4).with_device("vulkan"));
/// ```
#[derive(Clone, Debug, Default)]
pub struct ContextOptions {
    pub(crate) threads: usize,
    pub(crate) device: Option<String>,
    pub(crate) memory_cache_bytes: Option<u64>,
    pub(crate) disk_cache_bytes: Option<u64>,
    pub(crate) cache_dir: Option<PathBuf>,
    pub(crate) device_pool_bytes: Option<u64>,
}

impl ContextOptions {
    /// How many threads run a parallel loop, the caller included. 0, the default, means one for each CPU that
    /// the process may use.
    #[must_use]
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Which of the [`devices`](crate::gpu::devices) to use: one of that list, an API (`"vulkan"`), an index or part of a
    /// name (`"1"`, `"nvidia"`), or both (`"vulkan:1"`). By default the environment variable `TINTYPE_DEVICE` says, or
    /// else the context takes the best device of its first GPU pipeline's API. `"cpu"` allows no device, and picks the
    /// CPU variant of a pipeline that has both kinds.
    #[must_use]
    pub fn with_device(mut self, device: impl fmt::Display) -> Self {
        self.device = Some(device.to_string());
        self
    }

    /// How many bytes of kernel code stay loaded between calls, and how many of memoized stages are kept. With 0, kernels
    /// are freed once their last user is done. The default is 32 MiB, or 0 if `TINTYPE_CACHE_IN_MEM` is `0`.
    #[must_use]
    pub fn with_memory_cache_bytes(mut self, bytes: u64) -> Self {
        self.memory_cache_bytes = Some(bytes);
        self
    }

    /// How many bytes of built code are kept on disk. With 0, the disk is neither read nor written. The default is
    /// 256 MiB, or 0 if `TINTYPE_CACHE_PERSISTENT` is `0`.
    #[must_use]
    pub fn with_disk_cache_bytes(mut self, bytes: u64) -> Self {
        self.disk_cache_bytes = Some(bytes);
        self
    }

    /// Where the disk cache is. The default is `TINTYPE_CACHE_DIR`, or else `tintype` in the user's cache folder.
    #[must_use]
    pub fn with_cache_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache_dir = Some(folder.into());
        self
    }

    /// How many bytes of freed device memory are kept for reuse. The default is a quarter of the device's memory.
    #[must_use]
    pub fn with_device_pool_bytes(mut self, bytes: u64) -> Self {
        self.device_pool_bytes = Some(bytes);
        self
    }
}
