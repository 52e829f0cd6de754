//! A CUDA context with its stream, and what its GPU can do.

use std::ffi::{c_int, c_uint};
use std::marker::PhantomData;

use super::library::{Handle, Library, text_in, unavailable};
use crate::device::driver::CudaOwner;
use crate::error::{Result, bail};

// Values of `CUdevice_attribute`.
pub(super) const THREADS_PER_BLOCK: c_uint = 1;
pub(super) const THREADS_PER_AXIS: [c_uint; 3] = [2, 3, 4];
pub(super) const BLOCKS_PER_AXIS: [c_uint; 3] = [5, 6, 7];
pub(super) const SHARED_BYTES: c_uint = 8;
pub(super) const IS_INTEGRATED: c_uint = 18;
pub(super) const SHARED_BYTES_ON_REQUEST: c_uint = 97;
pub(super) const HAS_MEMORY_POOLS: c_uint = 115;
/// Major and minor.
pub(super) const CAPABILITY: [c_uint; 2] = [75, 76];

/// What the compiler's PTX is written for.
const LEAST_CAPABILITY: u32 = 6;
/// The stream does not wait for other libraries' work on the default stream.
const STREAM_NON_BLOCKING: c_uint = 1;
/// A handle that means another stream on each thread.
const STREAM_PER_THREAD: usize = 2;

/// A GPU that need not be open.
#[derive(Clone, Copy)]
pub(super) struct Card {
    cuda: &'static Library,
    device: c_int,
}

impl Card {
    /// Those that can run the compiler's PTX, in CUDA's order. There is at least one.
    pub(super) fn all() -> Result<Vec<Card>> {
        let (cuda, mut count) = (Library::get()?, 0);
        // SAFETY: it writes one number.
        cuda.check(unsafe { (cuda.cuDeviceGetCount)(&mut count) }, "count the GPUs")?;
        let (mut cards, mut absence) = (Vec::new(), unavailable("its driver finds no GPU"));
        for ordinal in 0..count {
            let card = Card::numbered(ordinal)?;
            match card.require_capability() {
                Ok(()) => cards.push(card),
                Err(error) => absence = error,
            }
        }
        if cards.is_empty() { Err(absence) } else { Ok(cards) }
    }

    fn numbered(ordinal: c_int) -> Result<Card> {
        let mut card = Card { cuda: Library::get()?, device: 0 };
        // SAFETY: it writes one number.
        let status = unsafe { (card.cuda.cuDeviceGet)(&mut card.device, ordinal) };
        card.cuda.check(status, format_args!("find GPU {ordinal}")).map(|()| card)
    }

    /// 0 for an attribute that the driver does not know.
    pub(super) fn attribute(self, attribute: c_uint) -> u32 {
        let mut value = 0;
        // SAFETY: it writes at most one number.
        unsafe { (self.cuda.cuDeviceGetAttribute)(&mut value, attribute, self.device) };
        value as u32
    }

    pub(super) fn name(self) -> String {
        let mut name = [0u8; 256];
        // SAFETY: it writes at most that many bytes.
        unsafe { (self.cuda.cuDeviceGetName)(name.as_mut_ptr().cast(), name.len() as c_int, self.device) };
        text_in(&name)
    }

    pub(super) fn memory_bytes(self) -> u64 {
        let mut bytes = 0;
        // SAFETY: it writes at most one number.
        unsafe { (self.cuda.cuDeviceTotalMem_v2)(&mut bytes, self.device) };
        bytes as u64
    }

    fn require_capability(self) -> Result<()> {
        match self.attribute(CAPABILITY[0]) {
            LEAST_CAPABILITY.. => Ok(()),
            _ => Err(unavailable(&format!("{} has a compute capability below {LEAST_CAPABILITY}.0", self.name()))),
        }
    }
}

pub(super) struct Gpu {
    pub(super) cuda: &'static Library,
    pub(super) card: Card,
    context: Handle,
    pub(super) stream: Handle,
    /// Whether the stream is the user's.
    pub(super) is_adopted: bool,
    is_primary: bool,
}

/// Keeps a CUDA context current on this thread, and then gives the thread its own back. It holds nothing if they are the same.
pub(super) struct Entered(Option<&'static Library>, PhantomData<*const ()>);

impl Gpu {
    /// Takes the GPU's primary context, which CUDA's own libraries use too.
    pub(super) fn open(card: Card) -> Result<Gpu> {
        let (cuda, mut gpu) = (card.cuda, Gpu::primary(card, None)?);
        let _entered = gpu.enter()?;
        // SAFETY: it writes one handle.
        cuda.check(unsafe { (cuda.cuStreamCreate)(&mut gpu.stream, STREAM_NON_BLOCKING) }, "create a stream")?;
        Ok(gpu)
    }

    fn primary(card: Card, adopted: Option<Handle>) -> Result<Gpu> {
        let (cuda, mut context) = (card.cuda, Handle::NULL);
        // SAFETY: it writes one handle.
        cuda.check(unsafe { (cuda.cuDevicePrimaryCtxRetain)(&mut context, card.device) }, "open the GPU")?;
        let (stream, is_adopted) = (adopted.unwrap_or(Handle::NULL), adopted.is_some());
        Ok(Gpu { cuda, card, context, stream, is_adopted, is_primary: true })
    }

    /// # Safety
    /// As for `Context::adopt_cuda`.
    pub(super) unsafe fn adopt(owner: CudaOwner, stream: Handle) -> Result<Gpu> {
        if stream.0.addr() == STREAM_PER_THREAD {
            bail!(Argument, "CUDA's per-thread stream cannot keep the work of several threads in order; adopt another");
        }
        let mut context = match owner {
            CudaOwner::Context(context) => Handle(context),
            CudaOwner::Primary(ordinal) => {
                let card = Card::numbered(ordinal)?;
                return card.require_capability().and_then(|()| Gpu::primary(card, Some(stream)));
            }
        };
        let cuda = Library::get()?;
        if context == Handle::NULL {
            // SAFETY: it writes one handle.
            cuda.check(unsafe { (cuda.cuCtxGetCurrent)(&mut context) }, "find this thread's context")?;
        }
        if context == Handle::NULL {
            bail!(Argument, "this thread has no CUDA context to adopt; pass one, or call cudaSetDevice first");
        }
        let mut gpu =
            Gpu { cuda, card: Card { cuda, device: 0 }, context, stream, is_adopted: true, is_primary: false };
        let _entered = gpu.enter()?;
        // SAFETY: it writes one number.
        cuda.check(unsafe { (cuda.cuCtxGetDevice)(&mut gpu.card.device) }, "find the context's GPU")?;
        gpu.card.require_capability()?;
        Ok(gpu)
    }

    pub(super) fn enter(&self) -> Result<Entered> {
        let mut current = Handle::NULL;
        // SAFETY: it writes at most one handle.
        unsafe { (self.cuda.cuCtxGetCurrent)(&mut current) };
        if current == self.context {
            return Ok(Entered(None, PhantomData));
        }
        // SAFETY: the context is alive.
        self.cuda.check(unsafe { (self.cuda.cuCtxPushCurrent_v2)(self.context) }, "enter its context")?;
        Ok(Entered(Some(self.cuda), PhantomData))
    }

    /// Whether the user is recording the stream's work in a graph, so that it does not run now. The context must be current.
    pub(super) fn is_capturing(&self) -> bool {
        let mut state = 0;
        // The default stream cannot be captured.
        if self.is_adopted && self.stream != Handle::NULL {
            // SAFETY: the stream is alive, and it writes at most one number.
            unsafe { (self.cuda.cuStreamIsCapturing)(self.stream, &mut state) };
        }
        state != 0
    }

    pub(super) fn require_running(&self) -> Result<()> {
        if self.is_capturing() {
            bail!(
                Device,
                "this waits for the GPU, so a CUDA graph cannot capture it; leave out `require`, `print`, \
                 `repeat_until_stable` and stages on the CPU, or run it outside the graph"
            );
        }
        Ok(())
    }

    pub(super) fn finish(&self) -> Result<()> {
        self.require_running()?;
        // SAFETY: the stream is alive.
        self.cuda.check(unsafe { (self.cuda.cuStreamSynchronize)(self.stream) }, "finish its queued work")
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        let (Some(cuda), mut left) = (self.0, Handle::NULL) else { return };
        // SAFETY: this thread pushed a context.
        unsafe { (cuda.cuCtxPopCurrent_v2)(&mut left) };
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if !self.is_primary {
            return;
        }
        // Late in the process's exit the driver has stopped, and every call fails without harm.
        if let (true, Ok(_entered)) = (!self.is_adopted && self.stream != Handle::NULL, self.enter()) {
            // SAFETY: the stream is ours, and is not used again.
            unsafe { (self.cuda.cuStreamDestroy_v2)(self.stream) };
        }
        // SAFETY: `primary` retained it once.
        unsafe { (self.cuda.cuDevicePrimaryCtxRelease_v2)(self.card.device) };
    }
}
