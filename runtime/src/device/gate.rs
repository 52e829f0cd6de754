//! The one way to a device's driver.

use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::sync::Mutex;
use std::thread::{self, ThreadId};
use std::time::Instant;

use super::driver::Driver;
use crate::error::{Error, Result, bail};
use crate::fork::Process;
use crate::lock;

/// Lets threads call the driver one at a time, and a forked child not at all: the driver's threads are not there, and
/// what the child freed would be the parent's.
pub(crate) struct Gate {
    opener: Process,
    state: ManuallyDrop<Mutex<State>>,
}

struct State {
    driver: Box<dyn Driver>,
    /// When each thread last had a call fail.
    failures: HashMap<ThreadId, Instant>,
    /// A failure that had no caller to go to.
    unreported: Option<Error>,
}

impl Gate {
    pub(super) fn new(driver: Box<dyn Driver>) -> Self {
        let state = State { driver, failures: HashMap::new(), unreported: None };
        Self { opener: Process::current(), state: ManuallyDrop::new(Mutex::new(state)) }
    }

    pub(crate) fn is_inherited(&self) -> bool {
        !self.opener.is_current()
    }

    pub(super) fn require_own(&self) -> Result<()> {
        if self.is_inherited() {
            bail!(
                Device,
                "this process was forked after its parent opened the GPU, whose driver does not survive a fork; read \
                 the buffers that the child needs before forking, and start a process that needs a GPU with exec"
            );
        }
        Ok(())
    }

    /// For work whose failure goes to the user.
    pub(super) fn call<T>(&self, work: impl FnOnce(&mut dyn Driver) -> Result<T>) -> Result<T> {
        self.attempt(|state| work(&mut *state.driver))
    }

    /// As `call`, but fails first with what is unreported. Not for copies, since a destructor may be making them.
    pub(super) fn report_or_call<T>(&self, work: impl FnOnce(&mut dyn Driver) -> Result<T>) -> Result<T> {
        self.attempt(|state| state.unreported.take().map_or_else(|| work(&mut *state.driver), Err))
    }

    fn attempt<T>(&self, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        self.require_own()?;
        let state = &mut *lock(&self.state);
        work(state).inspect_err(|_| _ = state.failures.insert(thread::current().id(), Instant::now()))
    }

    /// For questions, releases, and attempts that have a way around a failure.
    pub(super) fn ask<T>(&self, work: impl FnOnce(&mut dyn Driver) -> T) -> Result<T> {
        self.require_own()?;
        Ok(work(&mut *lock(&self.state).driver))
    }

    /// Whether no thread is in the driver just now.
    pub(crate) fn is_free(&self) -> bool {
        !self.is_inherited() && self.state.try_lock().is_ok()
    }

    /// Whether this thread has had an error from the device since then.
    pub(crate) fn has_failed_since(&self, time: Instant) -> bool {
        !self.is_inherited()
            && lock(&self.state).failures.get(&thread::current().id()).is_some_and(|&last| last >= time)
    }

    pub(crate) fn report_later(&self, error: Error) {
        if !self.is_inherited() {
            lock(&self.state).unreported.get_or_insert(error);
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        if !self.is_inherited() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.state) }
        }
    }
}
