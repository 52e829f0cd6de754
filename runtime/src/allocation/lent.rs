//! Memory that the user lent, on the host or on a device, must be current when they get it back.
//!
//! A destructor cannot return an error. So the first call that writes such a buffer elsewhere copies it back itself, and
//! one that is lent for a single call has nothing left to fail. One that is written again stays where the work is.

use std::sync::Arc;

use super::{Allocation, Residency, State, Wrapped};
use crate::device::{Device, exit};
use crate::error::{Error, Result};
use crate::footprint::Footprint;
use crate::zeroed::ZeroedBytes;

impl Allocation {
    pub(super) fn is_lent(&self) -> bool {
        self.copies_back || self.wrapped.is_some()
    }

    fn is_lent_memory_stale(&self, state: &State) -> bool {
        match &self.wrapped {
            _ if state.claimed_at.is_none() => false,
            Some(wrapped) => state.residency == Residency::Host || state.mirror_on(wrapped.block.device()).is_none(),
            None => state.residency == Residency::Device,
        }
    }

    fn refresh_lent_memory(&self, state: &mut State) -> Result<()> {
        match &self.wrapped {
            Some(wrapped) => self.refresh_device(state, wrapped.block.device()),
            None => self.refresh_host(state),
        }
    }

    /// Those that the copy back goes through, the last first.
    fn devices<'a>(&'a self, state: &'a State) -> impl Iterator<Item = &'a Arc<Device>> {
        self.wrapped.iter().map(|wrapped| &wrapped.block).chain(&state.mirror).map(|block| block.device())
    }

    pub(super) fn deliver_first_result(&self, state: &mut State) -> Result<()> {
        if state.has_been_delivered || !self.is_lent_memory_stale(state) {
            return Ok(());
        }
        // The user's queue may be waiting for them, so a call must not wait for it.
        let source = state.mirror.as_ref().filter(|_| state.residency == Residency::Device);
        if !source.is_some_and(|mirror| mirror.device().has_users_queue) {
            self.refresh_lent_memory(state)?;
            state.has_been_delivered = true;
        }
        Ok(())
    }

    /// Makes the user's memory current. A failure is an error only if it is news to this thread, which may well be
    /// dropping the buffer because the device has failed. Nor is it one in a forked child, or for memory on a
    /// device once the process is exiting, where the driver is known to be gone.
    pub(crate) fn give_back(&self) -> Result<()> {
        let Ok(mut state) = self.state.lock() else { return Ok(()) };
        // A current host needs nothing of the device, whose lock another thread may hold for long.
        let is_due = self.wrapped.is_some() || self.is_lent_memory_stale(&state);
        let Some(claimed_at) = state.claimed_at.filter(|_| is_due) else { return Ok(()) };
        let is_gone = |device: &Arc<Device>| device.driver.is_inherited() || device.driver.has_failed_since(claimed_at);
        let is_known = (self.wrapped.is_some() && exit::has_begun()) || self.devices(&state).any(is_gone);
        let hand_over = |()| self.wrapped.as_ref().map_or(Ok(()), |wrapped| wrapped.block.hand_over());
        match self.refresh_lent_memory(&mut state).and_then(hand_over) {
            Err(error) if !is_known => {
                let message =
                    format!("a buffer's results could not be copied back to the memory that it borrows: {error}");
                Err(Error::new(error.kind(), message))
            }
            _ => Ok(()),
        }
    }
}

/// A global's destructor may want the result after the driver has stopped. It goes to memory of our own until then,
/// because a buffer that was leaked may no longer have the user's.
impl exit::Dependant for Allocation {
    fn before_drivers_stop(&self) {
        if let Some(mut state) = self.state.try_lock()
            && let (Residency::Device, Some(mirror)) = (state.residency, &state.mirror)
            && mirror.device().driver.is_free()
            && let Some(copy) = ZeroedBytes::new(self.footprint.span)
        {
            // SAFETY: the copy has the span.
            let outcome = unsafe {
                mirror.download(&Footprint { start: copy.aligned(), ..self.footprint.clone() }, self.element)
            };
            state.rescued = outcome.ok().map(|()| copy);
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // Only `tin_buffer_release` leaves the copy until now, and it has no status.
        if self.is_lent()
            && let Err(error) = self.give_back()
            && let Ok(state) = self.state.lock()
            && let Some(device) = self.devices(&state).next()
        {
            device.driver.report_later(error);
        }
        if let Some(Wrapped { block, host }) = self.wrapped.take()
            && self.state.try_lock().is_some_and(|state| !state.has_used_host)
        {
            block.device().keep_shadow(host);
        }
    }
}
