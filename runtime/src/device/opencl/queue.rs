//! The queue that all work goes to, with its OpenCL context and device.

use std::ops::Range;
use std::ptr::null;

use super::events::Event;
use super::hardware::Hardware;
use super::library::{Handle, Library};
use super::object::{Object, Properties};
use crate::device::driver::Direction;
use crate::error::{Result, bail};

const CONTEXT_PLATFORM: usize = 0x1084;
const QUEUE_CONTEXT: u32 = 0x1090;
const QUEUE_DEVICE: u32 = 0x1091;
const QUEUE_PROPERTIES: u32 = 0x1093;
const OUT_OF_ORDER: u64 = 1;

pub(super) struct Queue {
    pub(super) cl: &'static Library,
    pub(super) device: Hardware,
    pub(super) is_adopted: bool,
    /// Whether only its own event says that a kernel failed, as behind an event of the user's. Each takes about 2 µs.
    pub(super) needs_launch_events: bool,
    queue: Object,
    /// For mapping host memory, which need not wait for the work, least of all for the user's.
    mapping_queue: Object,
    context: Object,
}

fn new_queue(device: Hardware, context: &Object) -> Result<Object> {
    // SAFETY: the context is alive, and has the device.
    unsafe {
        Object::new(device.cl.clReleaseCommandQueue, "create a queue", |status| {
            (device.cl.clCreateCommandQueue)(context.handle, device.handle, 0, status)
        })
    }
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
            let (queue, mapping_queue) = (new_queue(device, &context)?, new_queue(device, &context)?);
            let needs_launch_events = !device.has_lasting_failures();
            Ok(Queue { cl, device, is_adopted: false, needs_launch_events, queue, mapping_queue, context })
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
            Ok(Queue {
                cl,
                device,
                is_adopted: true,
                needs_launch_events: true,
                queue,
                mapping_queue: new_queue(device, &context)?,
                context,
            })
        }
    }

    pub(super) fn handle(&self) -> Handle {
        self.queue.handle
    }

    pub(super) fn mapping_handle(&self) -> Handle {
        self.mapping_queue.handle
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
    pub(super) fn mark(&self) -> Result<Event> {
        let enqueue = self.cl.clEnqueueMarkerWithWaitList;
        // SAFETY: the queue is alive.
        unsafe { Event::of(self.cl, "mark a copy", |event| enqueue(self.handle(), 0, null(), event)) }
    }

    /// Queues a copy between `range` of the memory and `host`.
    ///
    /// # Safety
    /// Both sides have that many bytes, and the host's are left alone until the event is over.
    pub(super) unsafe fn copy(
        &self,
        memory: Handle,
        range: Range<usize>,
        host: *mut u8,
        way: Direction,
    ) -> Result<Event> {
        let (cl, queue, start, bytes) = (self.cl, self.handle(), range.start, range.len());
        // SAFETY: by the caller.
        unsafe {
            match way {
                Direction::ToDevice => Event::of(cl, "copy to the device", |event| {
                    (cl.clEnqueueWriteBuffer)(queue, memory, 0, start, bytes, host, 0, null(), event)
                }),
                Direction::ToHost => Event::of(cl, "copy from the device", |event| {
                    (cl.clEnqueueReadBuffer)(queue, memory, 0, start, bytes, host, 0, null(), event)
                }),
            }
        }
    }

    /// Has the device start on what is queued, which a driver may otherwise keep until something waits.
    pub(super) fn flush(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { (self.cl.clFlush)(self.handle()) }.check("submit its queued work")
    }

    /// It succeeds even if some of the work failed.
    pub(super) fn finish(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { (self.cl.clFinish)(self.handle()) }.check("finish its queued work")
    }
}
