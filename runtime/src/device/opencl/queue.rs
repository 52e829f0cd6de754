//! The queue that all work goes to, with its OpenCL context and device.

use std::ptr::null;

use super::hardware::Hardware;
use super::library::{Handle, Library};
use super::object::{Object, Properties};
use crate::device::choice::Class;
use crate::error::{Result, bail};

const CONTEXT_PLATFORM: usize = 0x1084;
const QUEUE_CONTEXT: u32 = 0x1090;
const QUEUE_DEVICE: u32 = 0x1091;
const QUEUE_PROPERTIES: u32 = 0x1093;
const OUT_OF_ORDER: u64 = 1;

pub(super) struct Queue {
    pub(super) cl: &'static Library,
    pub(super) device: Hardware,
    /// Whether to wait for a launch that may make the driver compile. PoCL does that on a thread of its own, which
    /// crashes if the process exits meanwhile. An adopted queue may be waiting for its owner, who must finish it.
    pub(super) awaits_compiling: bool,
    queue: Object,
    context: Object,
}

impl Queue {
    pub(super) fn open(device: Hardware) -> Result<Queue> {
        let cl = device.cl;
        let properties = [CONTEXT_PLATFORM, device.platform().0.expose_provenance(), 0];
        // SAFETY: the list of properties ends with 0, and each object gets its own kind's release.
        unsafe {
            let context = Object::new(cl.clReleaseContext, "open the device", |status| {
                (cl.clCreateContext)(properties.as_ptr(), 1, &device.handle, null(), null(), status)
            })?;
            let queue = Object::new(cl.clReleaseCommandQueue, "create a queue", |status| {
                (cl.clCreateCommandQueue)(context.handle, device.handle, 0, status)
            })?;
            Ok(Queue { cl, device, awaits_compiling: device.class() == Class::Software, queue, context })
        }
    }

    /// # Safety
    /// `queue` is null or a live `cl_command_queue`.
    pub(super) unsafe fn adopt(queue: Handle) -> Result<Queue> {
        if queue.0.is_null() {
            bail!(Argument, "the OpenCL queue to adopt is null; pass a cl_command_queue");
        }
        let cl = Library::get()?;
        // SAFETY: by the caller.
        let properties = unsafe { Properties::of(cl.clGetCommandQueueInfo, queue) };
        if properties.one::<u64>(QUEUE_PROPERTIES) & OUT_OF_ORDER != 0 {
            bail!(Argument, "the OpenCL queue to adopt may run its work out of order; pass an in-order queue");
        }
        let device = Hardware { cl, handle: properties.one(QUEUE_DEVICE) };
        device.require_basics()?;
        // SAFETY: the queue is alive, and so its context is.
        unsafe {
            let context = Object::share(properties.one(QUEUE_CONTEXT), cl.clRetainContext, cl.clReleaseContext)?;
            let queue = Object::share(queue, cl.clRetainCommandQueue, cl.clReleaseCommandQueue)?;
            Ok(Queue { cl, device, awaits_compiling: false, queue, context })
        }
    }

    pub(super) fn handle(&self) -> Handle {
        self.queue.handle
    }

    pub(super) fn context(&self) -> Handle {
        self.context.handle
    }

    pub(super) fn buffer(&self, flags: u64, bytes: usize) -> Result<Object> {
        // SAFETY: no flag that is passed names memory of the host's.
        unsafe {
            Object::new(self.cl.clReleaseMemObject, format_args!("allocate {bytes} bytes"), |status| {
                (self.cl.clCreateBuffer)(self.context(), flags, bytes, null(), status)
            })
        }
    }

    /// An event that is complete once all the work so far is.
    pub(super) fn mark(&self) -> Result<Object> {
        // SAFETY: the call writes one handle.
        unsafe {
            Object::new(self.cl.clReleaseEvent, "mark a copy", |status| {
                let mut event = Handle::default();
                *status = (self.cl.clEnqueueMarkerWithWaitList)(self.handle(), 0, null(), &mut event);
                event
            })
        }
    }

    /// Has the device start on what is queued, which a driver may otherwise keep until something waits.
    pub(super) fn flush(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { (self.cl.clFlush)(self.handle()) }.check("submit its queued work")
    }

    pub(super) fn finish(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { (self.cl.clFinish)(self.handle()) }.check("finish its queued work")
    }
}
