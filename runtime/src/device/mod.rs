//! GPU devices: opening one, and keeping the programs that were loaded on it.
//!
//! Locks are taken in the order program cache, open device, pool, driver.

mod block;
mod driver;
mod program;
#[cfg(any(test, feature = "simulator"))]
pub mod simulator;
mod vulkan;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

pub(crate) use block::Block;
use block::Pool;
use driver::{Driver, Limits};
pub(crate) use program::{BufferArgument, Program};

use crate::bundle::{Api, Bundle};
use crate::error::{Result, bail};
use crate::lock;

/// An open device. Buffers that have memory on it keep it open after its context is gone.
pub(crate) struct Device {
    name: String,
    limits: Limits,
    pool: Mutex<Pool>,
    driver: Mutex<Box<dyn Driver>>,
}

impl Device {
    fn new(driver: Box<dyn Driver>) -> Arc<Self> {
        Arc::new(Self {
            name: driver.name(),
            limits: driver.limits(),
            pool: Mutex::default(),
            driver: Mutex::new(driver),
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.shrink_pool(0);
    }
}

/// A context's device and programs.
#[derive(Default)]
pub(crate) struct Devices {
    /// Keyed by the whole bundle. Comparing bytes is faster than hashing them.
    programs: Mutex<BTreeMap<Box<[u8]>, Arc<Program>>>,
    device: Mutex<Option<Arc<Device>>>,
}

impl Devices {
    pub(crate) fn opened(&self) -> Option<Arc<Device>> {
        lock(&self.device).clone()
    }

    /// The context's device, which is opened if need be. A failure is not remembered.
    pub(crate) fn open(&self) -> Result<Arc<Device>> {
        let mut device = lock(&self.device);
        if let Some(device) = &*device {
            return Ok(Arc::clone(device));
        }
        let driver = Box::new(vulkan::Vulkan::open()?);
        Ok(Arc::clone(device.insert(Device::new(driver))))
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        match self.opened() {
            Some(device) => lock(&device.driver).sync(),
            None => Ok(()),
        }
    }

    /// The program for an encoded bundle, which the cache keeps alive as long as the context.
    pub(crate) fn program(&self, encoded: &[u8]) -> Result<Arc<Program>> {
        let mut programs = lock(&self.programs);
        if let Some(program) = programs.get(encoded) {
            return Ok(Arc::clone(program));
        }
        let bundle = Bundle::decode(encoded)?;
        let device = match bundle.api {
            Api::Vulkan => Some(self.open()?),
            Api::Simulator => self.opened(),
        };
        let Some(device) = device.filter(|device| lock(&device.driver).accepts(bundle.api)) else {
            bail!(
                NoDevice,
                "the pipeline was compiled for a {:?} device, and this context has none; run it \
                 in a context that has one, or compile it for another target",
                bundle.api
            );
        };
        let program = Arc::new(Program::load(device, bundle)?);
        programs.insert(encoded.into(), Arc::clone(&program));
        Ok(program)
    }
}
