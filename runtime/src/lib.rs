//! The runtime of tintype pipelines: buffers, threads, memory and GPU devices.
//!
//! A pipeline reads and writes [`Buffer`]s and runs in a [`Context`]. The same services have a C
//! ABI, declared in `include/tintype_runtime.h`, which generated code and C programs call.
//!
//! ```
//! use tintype_runtime::Buffer;
//!
//! let ramp = Buffer::from_fn([4, 3], |[x, y]| 10 * y + x)?;
//! let corner = ramp.crop([2, 1], [2, 2])?;
//! assert_eq!(corner.read()?[[3, 2]], 23);
//! assert_eq!(corner.read()?.to_vec(), [12, 13, 22, 23]);
//! # Ok::<(), tintype_runtime::Error>(())
//! ```
//!
//! The default features `vulkan`, `cuda` and `opencl` each add a GPU API, whose library is loaded on first use.
//! `vulkan-linked`, `cuda-linked` and `opencl-linked` have the linker bind it instead. `image-0_25` and
//! `ndarray-0_17` add conversions between buffers and the types of those crates, at those versions.
//!
//! What this documentation hides, and any feature that starts with `_`, serves the compiler of exactly this version
//! and its tests, and may change in any release.

#[doc(hidden)]
pub mod abi;
#[doc(hidden)]
mod abi_types;
mod adopt;
mod allocation;
mod buffer;
#[doc(hidden)]
pub mod bundle;
#[doc(hidden)]
pub mod cache;
mod context;
mod cpus;
mod device;
mod element;
mod error;
#[doc(hidden)]
pub mod float_mode;
mod footprint;
#[doc(hidden)]
pub mod fork;
mod hooks;
mod memory;
mod native_thread;
mod options;
mod overlap;
mod profile;
mod repack;
#[cfg(any(test, feature = "_simulator"))]
#[doc(hidden)]
pub mod simulator;
mod stack;
#[cfg(test)]
mod tests;
mod threads;
pub mod wrapper;
mod zeroed;

#[doc(hidden)]
pub use buffer::lend_buffers;
pub use buffer::{AnyBuffer, Buffer, Dim, ReadGuard, WriteGuard};
pub use cache::CacheCounts;
pub use context::Context;
#[doc(hidden)]
pub use device::build_binary;
pub use element::{Element, ElementType};
#[doc(hidden)]
pub use error::Excess;
pub use error::{Error, ErrorKind, ExternError};
pub use half::f16;
pub use options::ContextOptions;

/// The machine's devices, and devices of your own.
pub mod gpu {
    pub use crate::bundle::Api as DeviceApi;
    pub use crate::device::{CustomDevice, DeviceBinding, DeviceInfo, DeviceKernel, devices};
}

/// What [`Context::take_profile`] gives.
pub mod profiling {
    pub use crate::profile::{CopyProfile, KernelProfile, PipelineProfile, Profile, StageProfile};
}

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning: a caught panic is reported as an error, and the context stays usable.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
