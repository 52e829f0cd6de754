//! Where the current contents of a buffer are: on the host, on a device, or both.
//!
//! Locks are taken in the order allocation, device.

mod lent;
mod outputs;

use std::sync::{Arc, Weak};
use std::time::Instant;

use crate::ElementType;
use crate::device::driver::Direction;
use crate::device::{Block, Device, Route, exit};
use crate::error::{Result, bail};
use crate::footprint::Footprint;
use crate::fork::InheritedMutex;
use crate::zeroed::ZeroedBytes;
use outputs::Writers;

/// The record that a buffer and all its views share; what a `tin_allocation` points to.
pub(crate) struct Allocation {
    /// The host bytes that belong to the buffer. Its start is null if there is no host copy.
    footprint: Footprint,
    element: ElementType,
    state: InheritedMutex<State>,
    /// Whether the host memory is the user's, and must be current when the allocation ends.
    copies_back: bool,
    wrapped: Option<Wrapped>,
    this: Weak<Allocation>,
}

/// The user's device memory, which must be current when the allocation ends, and the host's copy of it.
struct Wrapped {
    block: Arc<Block>,
    host: ZeroedBytes,
}

// SAFETY: host memory is touched only under the lock. It is written only while the device alone is
// current, and whoever made it so had exclusive access, so no reference into it is alive.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Residency {
    #[default]
    Host,
    Device,
    Both,
}

#[derive(Default)]
struct State {
    residency: Residency,
    /// Device memory laid out as the host span is. Kept while stale, to be used again.
    mirror: Option<Arc<Block>>,
    route: Route,
    has_used_host: bool,
    writers: Writers,
    /// Of memory that the user lent: when it was last claimed, and whether a call has copied its result back.
    claimed_at: Option<Instant>,
    has_been_delivered: bool,
    /// Whether it will hear that the process is exiting, and what it then took from the device, laid out as the span is.
    awaits_exit: bool,
    rescued: Option<ZeroedBytes>,
}

/// What may be done with the host memory.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) may_lock: bool,
    pub(crate) copies_back: bool,
}

impl Allocation {
    /// # Safety
    /// Unless its start is null, the footprint must be readable during every call of a method, and
    /// writable too once `claim_on_device` has been called.
    pub(crate) unsafe fn new(footprint: Footprint, element: ElementType, terms: Terms) -> Arc<Self> {
        let state = InheritedMutex::new(State { route: Route::new(terms.may_lock), ..State::default() });
        let copies_back = terms.copies_back;
        Arc::new_cyclic(|this| Self { footprint, element, state, copies_back, wrapped: None, this: this.clone() })
    }

    /// The user's device memory. The pages of the host's copy are not touched until the host needs them.
    ///
    /// # Safety
    /// `handle` is as `Device::wrap` asks.
    pub(crate) unsafe fn wrapping(
        device: &Arc<Device>,
        handle: u64,
        bytes: usize,
        element: ElementType,
    ) -> Result<Arc<Self>> {
        // SAFETY: by the caller.
        let block = unsafe { device.wrap(handle, bytes) }?;
        let Some(host) = device.take_shadow(bytes) else {
            bail!(Memory, "cannot reserve {bytes} bytes on the host for wrapped device memory; wrap less");
        };
        // No gaps, since an upload would spoil them.
        let footprint = Footprint { start: host.aligned(), span: bytes, run: bytes, repeats: <_>::default() };
        let state = InheritedMutex::new(State {
            residency: Residency::Device,
            mirror: Some(Arc::clone(&block)),
            route: Route::new(true),
            ..State::default()
        });
        Ok(Arc::new_cyclic(|this| Self {
            footprint,
            element,
            state,
            copies_back: false,
            wrapped: Some(Wrapped { block, host }),
            this: this.clone(),
        }))
    }

    pub(crate) fn footprint(&self) -> &Footprint {
        &self.footprint
    }

    pub(crate) fn allow_locking(&self) {
        if let Ok(mut state) = self.state.lock() {
            state.route.allow_locking();
        }
    }

    pub(crate) fn copy_to_host(&self) -> Result<()> {
        self.refresh_host(&mut *self.state.lock()?)
    }

    pub(crate) fn copy_to_device(&self, device: &Arc<Device>) -> Result<()> {
        self.refresh_device(&mut *self.state.lock()?, device)
    }

    /// Prepares for writes on the host. `overwrites_all` spares the copy.
    pub(crate) fn claim_on_host(&self, overwrites_all: bool) -> Result<()> {
        let mut state = self.state.lock()?;
        self.require_host_memory()?;
        state.has_used_host = true;
        if !overwrites_all {
            self.refresh_host(&mut state)?;
        }
        self.make_current(&mut state, Residency::Host);
        Ok(())
    }

    /// Prepares for writes on the device. `overwrites_all` spares the copy.
    pub(crate) fn claim_on_device(&self, device: &Arc<Device>, overwrites_all: bool) -> Result<()> {
        let mut state = self.state.lock()?;
        if !overwrites_all {
            self.refresh_device(&mut state, device)?;
        } else if state.mirror_on(device).is_none() {
            state.mirror = Some(self.memory_on(device)?);
        }
        self.make_current(&mut state, Residency::Device);
        Ok(())
    }

    /// The memory to bind to a kernel, if the buffer has been copied to or claimed on a device.
    pub(crate) fn device_memory(&self, device: &Arc<Device>) -> Result<Option<Arc<Block>>> {
        let mut state = self.state.lock()?;
        // A thread that reads this buffer in another context may have moved it since the copy.
        if state.mirror.is_some() && state.mirror_on(device).is_none() {
            self.refresh_device(&mut state, device)?;
        }
        Ok(state.mirror.clone())
    }

    fn make_current(&self, state: &mut State, side: Residency) {
        state.residency = side;
        state.claimed_at = self.is_lent().then(Instant::now);
        state.rescued = None;
        if self.copies_back && side == Residency::Device && !std::mem::replace(&mut state.awaits_exit, true) {
            exit::add_dependant(self.this.clone());
        }
    }

    fn memory_on(&self, device: &Arc<Device>) -> Result<Arc<Block>> {
        match &self.wrapped {
            Some(Wrapped { block, .. }) if block.is_on(device) => Ok(Arc::clone(block)),
            _ => device.allocate(self.footprint.span),
        }
    }

    fn require_host_memory(&self) -> Result<()> {
        if self.footprint.start.is_null() && self.footprint.span > 0 {
            bail!(Argument, "a buffer that exists only on the device was used on the host; give it host memory");
        }
        Ok(())
    }

    fn refresh_host(&self, state: &mut State) -> Result<()> {
        self.require_host_memory()?;
        state.has_used_host = true;
        if let (Residency::Device, Some(rescued)) = (state.residency, state.rescued.take()) {
            self.footprint.for_each_run(&(0..self.footprint.span), |run| {
                let [to, from] = [self.footprint.start, rescued.aligned()].map(|start| start.wrapping_add(run.start));
                // SAFETY: both sides have the span, and the host's is writable, as below.
                unsafe { to.copy_from_nonoverlapping(from, run.len()) };
            });
            state.residency = Residency::Both;
        } else if let (Residency::Device, Some(mirror)) = (state.residency, &state.mirror) {
            // SAFETY: the buffer was claimed on the device, so `new` vouches that it is writable.
            unsafe { state.route.copy(mirror, &self.footprint, self.element, Direction::ToHost)? };
            state.residency = Residency::Both;
        }
        Ok(())
    }

    fn refresh_device(&self, state: &mut State, device: &Arc<Device>) -> Result<()> {
        let mirror = match state.mirror_on(device) {
            Some(_) if state.residency != Residency::Host => return Ok(()),
            Some(mirror) => Arc::clone(mirror),
            None => {
                if state.residency == Residency::Device {
                    self.refresh_host(state)?;
                }
                self.memory_on(device)?
            }
        };
        if !self.footprint.start.is_null() {
            // SAFETY: `new` vouches that it is readable.
            unsafe { state.route.copy(&mirror, &self.footprint, self.element, Direction::ToDevice)? };
        }
        state.mirror = Some(mirror);
        state.residency = Residency::Both;
        Ok(())
    }
}

impl State {
    fn mirror_on(&self, device: &Arc<Device>) -> Option<&Arc<Block>> {
        self.mirror.as_ref().filter(|mirror| mirror.is_on(device))
    }
}
