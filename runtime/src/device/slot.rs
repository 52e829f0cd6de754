//! Which device a context holds, and the programs that it keeps loaded there.

use std::sync::{Arc, Weak};

use super::choice::{self, Choice};
use super::driver::Driver;
use super::{Device, Lent, Program, images};
use crate::bundle::{Api, Bundle};
use crate::cache::{DiskCache, MemoryCache};
use crate::error::{Result, bail};
use crate::fork::{InheritedMutex, PerProcess};
use crate::options::ContextOptions;
use crate::profile::CopyProfile;
use crate::stack::{DRIVER_STACK_BYTES, with_stack};
use crate::threads::Threads;

/// How firmly a context holds its device.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Hold {
    /// Only copies have used it, so a pipeline of another API may replace it. Buffers follow through the host.
    Loose,
    /// Pipelines use it. Their copies do not name an API, so a context cannot have a second device.
    Settled,
    Adopted,
}

struct Slot {
    choice: Choice,
    device: Option<Arc<Device>>,
    hold: Hold,
}

impl Slot {
    fn require_loose(&self) -> Result<()> {
        match &self.device {
            Some(device) if self.hold != Hold::Loose => {
                bail!(Argument, "this context already uses {}; make a new context for another device", device.name)
            }
            _ => Ok(()),
        }
    }
}

/// A context's device and programs.
pub(crate) struct Devices {
    /// Keyed by the bundle's digest, and its constants' values.
    pub(crate) programs: PerProcess<MemoryCache<Program>>,
    pub(crate) loads: images::Loads,
    lent: Lent,
    slot: InheritedMutex<Slot>,
}

impl Devices {
    pub(crate) fn new(options: &ContextOptions, threads: &Arc<Threads>) -> Self {
        let slot = Slot { choice: Choice::new(options.device.as_deref()), device: None, hold: Hold::Loose };
        let lent = Lent { pool_bytes: options.device_pool_bytes, threads: Arc::downgrade(threads) };
        let options = options.clone();
        let programs = PerProcess::new(move || MemoryCache::new(&options));
        Self { programs, loads: images::Loads::default(), lent, slot: InheritedMutex::new(slot) }
    }

    /// For a program that runs parallel loops itself, and so expects no threads of ours.
    pub(crate) fn copy_on_one_thread(&mut self) {
        self.lent.threads = Weak::new();
    }

    pub(crate) fn opened(&self) -> Option<Arc<Device>> {
        self.slot.lock().ok()?.device.clone()
    }

    /// The context's device, which is opened if need be. A failure is not remembered.
    pub(crate) fn open(&self) -> Result<Arc<Device>> {
        let slot = &mut *self.slot.lock()?;
        Ok(Arc::clone(match &mut slot.device {
            Some(device) => device,
            none => none.insert(Device::new(slot.choice.open(&[])?, &self.lent)),
        }))
    }

    /// The device for a pipeline of `apis`, which the context keeps from now on.
    pub(crate) fn open_for(&self, apis: &[Api]) -> Result<Arc<Device>> {
        let mut slot = self.slot.lock()?;
        let accepts_one = |driver: &mut dyn Driver| apis.iter().any(|&api| driver.accepts(api));
        let device = match &slot.device {
            Some(device) if device.driver.ask(accepts_one)? => Arc::clone(device),
            Some(device) if slot.hold != Hold::Loose => bail!(
                NoDevice,
                "the pipeline was compiled for {}, but this context drives {} through another API; make a \
                 context for each API, which can share buffers",
                choice::either(apis),
                device.name
            ),
            _ => Device::new(slot.choice.open(apis)?, &self.lent),
        };
        if slot.hold == Hold::Loose {
            (slot.device, slot.hold) = (Some(Arc::clone(&device)), Hold::Settled);
        }
        Ok(device)
    }

    pub(crate) fn choose(&self, choice: Choice) -> Result<()> {
        let mut slot = self.slot.lock()?;
        slot.require_loose()?;
        let device = if choice.is_cpu() { None } else { Some(Device::new(choice.open(&[])?, &self.lent)) };
        *slot = Slot { device, choice, hold: Hold::Loose };
        Ok(())
    }

    pub(crate) fn is_cpu_chosen(&self) -> bool {
        self.slot.lock().is_ok_and(|slot| slot.choice.is_cpu() && slot.device.is_none())
    }

    pub(crate) fn adopt(&self, driver: Box<dyn Driver>) -> Result<()> {
        self.adopt_with(|| driver)
    }

    /// The driver is made only if the context can take it.
    pub(crate) fn adopt_with(&self, driver: impl FnOnce() -> Box<dyn Driver>) -> Result<()> {
        let mut slot = self.slot.lock()?;
        slot.require_loose()?;
        (slot.device, slot.hold) = (Some(Device::new(driver(), &self.lent)), Hold::Adopted);
        Ok(())
    }

    /// The only device on which the user can have memory of their own.
    pub(crate) fn adopted(&self) -> Result<Arc<Device>> {
        match &*self.slot.lock()? {
            Slot { device: Some(device), hold: Hold::Adopted, .. } => Ok(Arc::clone(device)),
            _ => bail!(Argument, "this context cannot wrap your device memory; have it adopt your device first"),
        }
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        let device = self.slot.lock()?.device.clone();
        device.map_or(Ok(()), |device| device.driver.report_or_call(|driver| driver.sync()))
    }

    /// The copies to the device and back since the last time.
    pub(crate) fn take_copies(&self) -> [CopyProfile; 2] {
        self.opened().map(|device| device.copies.take()).unwrap_or_default()
    }

    /// The program for an encoded bundle, whose constants have these values.
    pub(crate) fn program(&self, encoded: &[u8], values: &[u64], disk: &DiskCache) -> Result<Arc<Program>> {
        let load = || with_stack(DRIVER_STACK_BYTES, || self.load(encoded, values, disk));
        self.programs.get_or_build(Bundle::digest_in(encoded), values, encoded.len(), load)
    }

    fn load(&self, encoded: &[u8], values: &[u64], disk: &DiskCache) -> Result<Program> {
        let bundle = Bundle::decode(encoded)?;
        if bundle.constants as usize != values.len() {
            let (needed, given) = (bundle.constants, values.len());
            bail!(Argument, "the kernel bundle has {needed} constants, but got {given}; compile the pipeline again");
        }
        let explain = |error| images::with_contents(&error, &bundle, self.opened().as_deref());
        images::load(&self.open_for(&bundle.apis()).map_err(explain)?, &bundle, values, disk, &self.loads)
    }
}
