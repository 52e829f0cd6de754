//! GPU devices: opening one, and keeping the programs that were loaded on it.
//!
//! Locks are taken in the order program cache, slot, pool, driver.

#![cfg_attr(
    not(all(feature = "vulkan", feature = "cuda", feature = "opencl")),
    allow(dead_code, reason = "some of what is shared serves only the drivers that are left out")
)]

pub(crate) mod apis;
mod binaries;
mod block;
mod choice;
mod constants;
mod copies;
#[cfg(feature = "cuda")]
mod cuda;
mod custom;
pub(crate) mod driver;
pub(crate) mod exit;
#[cfg(any(test, feature = "_simulator"))]
pub(crate) mod forwarding;
mod gate;
mod images;
mod launches;
#[allow(dead_code, unused_imports, unused_macros, reason = "an API that is linked or absent loads nothing")]
mod loading;
#[cfg(feature = "opencl")]
mod opencl;
mod opencl_c;
mod pinning;
mod program;
mod registered;
mod replay;
mod shadows;
mod slot;
mod spirv;
mod streaming;
mod transfer;
mod turns;
#[cfg(feature = "vulkan")]
mod vulkan;

use std::sync::{Arc, Mutex, Weak};

pub(crate) use block::Block;
use block::Pool;
pub(crate) use choice::Choice;
pub use choice::{DeviceInfo, devices};
use copies::CopyLog;
pub use custom::{CustomDevice, DeviceBinding, DeviceKernel};
use driver::{Driver, Limits};
use gate::Gate;
pub use images::build_binary;
pub(crate) use pinning::Route;
pub(crate) use program::{BufferArgument, Program};
pub(crate) use registered::Registered;
pub(crate) use slot::Devices;

use crate::threads::Threads;
use crate::zeroed::ZeroedBytes;

/// An open device. Buffers that have memory on it keep it open after its context is gone.
pub(crate) struct Device {
    name: String,
    limits: Limits,
    pool: Mutex<Pool>,
    pool_bytes: Option<u64>,
    /// The smallest first.
    spare_shadows: Mutex<Vec<ZeroedBytes>>,
    threads: Weak<Threads>,
    pub(crate) driver: Gate,
    pub(crate) has_users_queue: bool,
    pub(crate) copies: CopyLog,
}

/// What a context gives each device that it opens.
#[derive(Default)]
struct Lent {
    pool_bytes: Option<u64>,
    /// For large copies, while the context lasts.
    threads: Weak<Threads>,
}

impl Device {
    fn new(driver: Box<dyn Driver>, lent: &Lent) -> Arc<Self> {
        Arc::new(Self {
            name: driver.name(),
            limits: driver.limits(),
            pool: Mutex::default(),
            pool_bytes: lent.pool_bytes,
            spare_shadows: Mutex::default(),
            threads: Weak::clone(&lent.threads),
            has_users_queue: driver.has_users_queue(),
            driver: Gate::new(driver),
            copies: CopyLog::default(),
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The largest buffer that any kernel can be given.
    pub(crate) fn buffer_limit(&self) -> u64 {
        self.limits.buffer_bytes.min(crate::bundle::NARROW_BUFFER_BYTES)
    }

    pub(crate) fn block_limits(&self) -> [u32; 2] {
        let Limits { threads_per_block, threads_per_axis: [across, down, _], shared_bytes, .. } = self.limits;
        [threads_per_block.min(across).min(down), shared_bytes]
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        if !self.driver.is_inherited() {
            self.shrink_pool(0);
        }
    }
}
