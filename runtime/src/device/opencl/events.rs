//! Learning whether commands ran. `clFinish` only says that they are over; a failure shows in a command's own event.

use std::collections::VecDeque;
use std::fmt::Display;

use super::library::{Handle, Library, Status};
use super::object::Object;
use crate::error::{Error, Result};

const EXECUTION_STATUS: u32 = 0x11D3;
/// Asking costs time, so events that are over are dropped only after this many more have come.
const EVENTS_BETWEEN_SWEEPS: usize = 64;

pub(super) struct Event {
    cl: &'static Library,
    object: Object,
}

impl Event {
    /// # Safety
    /// `enqueue` queues a command, and has it write its event to the place that it is given.
    pub(super) unsafe fn of(
        cl: &'static Library,
        action: impl Display,
        enqueue: impl FnOnce(*mut Handle) -> Status,
    ) -> Result<Event> {
        let create = |status: &mut Status| {
            let mut event = Handle::default();
            *status = enqueue(&mut event);
            event
        };
        // SAFETY: by the caller.
        Ok(Event { cl, object: unsafe { Object::new(cl.clReleaseEvent, action, create) }? })
    }

    /// `None` until the command is over.
    fn outcome(&self) -> Option<Status> {
        let mut outcome = Status::SUCCESS;
        // SAFETY: the event is alive, and this property is one `cl_int`.
        let asked = unsafe {
            let (room, to) = (size_of::<Status>(), (&raw mut outcome).cast());
            (self.cl.clGetEventInfo)(self.object.handle, EXECUTION_STATUS, room, to, std::ptr::null_mut())
        };
        if asked == Status::SUCCESS { Some(outcome).filter(|outcome| outcome.is_final()) } else { Some(asked) }
    }

    /// `action` completes "OpenCL failed to".
    pub(super) fn wait(&self, action: &str) -> Result<()> {
        if let Some(outcome) = self.outcome() {
            return outcome.check(action);
        }
        // SAFETY: the event is alive.
        unsafe { (self.cl.clWaitForEvents)(1, &self.object.handle) }.check(action)?;
        self.outcome().unwrap_or(Status::SUCCESS).check(action)
    }
}

/// The commands that nothing has waited for. A later copy would succeed after one of them failed, and bring
/// back whatever the memory held before.
#[derive(Default)]
pub(super) struct Unconfirmed {
    /// The oldest first.
    events: VecDeque<Event>,
    /// Once queued work has been lost, no later result can be trusted.
    failure: Option<Error>,
}

impl Unconfirmed {
    pub(super) fn add(&mut self, event: Event) -> Result<()> {
        self.events.push_back(event);
        let must_sweep = self.events.len().is_multiple_of(EVENTS_BETWEEN_SWEEPS);
        self.confirm_while(|event| must_sweep && event.outcome().is_some())
    }

    /// Waits for them all.
    pub(super) fn confirm(&mut self) -> Result<()> {
        self.confirm_while(|_| true)
    }

    fn confirm_while(&mut self, is_due: impl Fn(&Event) -> bool) -> Result<()> {
        while self.failure.is_none()
            && let Some(event) = self.events.pop_front_if(|event| is_due(event))
        {
            self.failure = event.wait("run its queued work").err();
        }
        self.require_no_failure()
    }

    /// Takes note of the outcome of a wait for the whole queue.
    pub(super) fn note(&mut self, outcome: Result<()>) -> Result<()> {
        self.failure = self.failure.take().or(outcome.err());
        self.require_no_failure()
    }

    pub(super) fn require_no_failure(&mut self) -> Result<()> {
        let Some(failure) = &self.failure else { return Ok(()) };
        self.events.clear();
        Err(Error::new(failure.kind(), format!("{failure}. That work is lost, so only a new context can go on")))
    }
}
