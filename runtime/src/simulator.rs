//! A device for tests. It has memory of its own, logs what it is asked to do, fails on request,
//! and leaves the running of kernels to a closure.

#![allow(missing_docs, reason = "hidden from users")]

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::bundle::{Api, Form, Kernel, Kind};
use crate::device::driver::{Binary, Binding, Direction, Drain, Driver, KernelId, Limits, MemoryId};
use crate::device::forwarding::Forwarding;
use crate::error::{Result, bail};
use crate::memory::POISON;
use crate::{Context, ContextOptions, lock};

/// A kernel to run, with its arguments.
#[derive(Debug)]
pub struct Launch<'a> {
    pub code: &'a [u8],
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub buffers: &'a [SimulatedBuffer],
    pub scalars: &'a [u64],
}

/// Simulated device memory, which may be read and written during the launch.
#[derive(Clone, Copy, Debug)]
pub struct SimulatedBuffer {
    /// Aligned for every element type.
    pub base: *mut u8,
    /// The span of the allocation, without the pool's rounding.
    pub bytes: usize,
    /// From `base` to the view's origin, in bytes.
    pub offset: usize,
}

/// Something the device was asked to do. Memory that the pool supplies or takes back is no call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    Allocate,
    Free,
    Upload {
        bytes: usize,
    },
    Download {
        bytes: usize,
    },
    /// A kernel is built from its code.
    Load,
    /// A kernel is loaded from its binary.
    Reload,
    Launch {
        name: String,
    },
    Sync,
}

/// The controls of the simulated devices that its contexts have.
#[derive(Clone)]
pub struct Simulator {
    execute: Arc<dyn Fn(&Launch<'_>) + Send + Sync>,
    record: Arc<Mutex<Record>>,
    identity: &'static str,
}

#[derive(Default)]
struct Record {
    log: Vec<Call>,
    calls_before_failure: Option<usize>,
    live_allocations: usize,
    allocated_bytes: usize,
    live_kernels: usize,
    locked_buffers: usize,
}

/// A context with a registered device, which passes its work on to the best real one of `api`.
pub fn forwarding_context(api: Api) -> Result<Context> {
    let context = Context::new();
    // SAFETY: the runtime's own driver runs the kernels.
    unsafe { context.register_device("forwarding", api, Forwarding::open(api)?) }.map(|()| context)
}

impl Simulator {
    /// `execute` runs each kernel, at once and on the launching thread.
    pub fn new(execute: impl Fn(&Launch<'_>) + Send + Sync + 'static) -> Self {
        Self { execute: Arc::new(execute), record: Arc::default(), identity: "simulator" }
    }

    /// Makes its devices another model, whose binaries are of no use to the first.
    #[must_use]
    pub fn with_identity(self, identity: &'static str) -> Self {
        Self { identity, ..self }
    }

    /// A [poisoned](Context::poisoned) context with a simulated device of its own, and only a memory cache.
    pub fn context(&self) -> Context {
        self.context_with(ContextOptions::default().with_memory_cache_bytes(u64::MAX).with_disk_cache_bytes(0))
    }

    pub fn context_with(&self, options: ContextOptions) -> Context {
        let mut context = Context::with_options(options);
        context.0.memory.poisons = true;
        let driver =
            SimulatedDriver { simulator: self.clone(), memories: HashMap::new(), kernels: HashMap::new(), next_id: 0 };
        context.0.devices.adopt(Box::new(driver)).expect("the context is new");
        context
    }

    /// The calls since the log was last taken, the failed ones too.
    pub fn take_log(&self) -> Vec<Call> {
        std::mem::take(&mut lock(&self.record).log)
    }

    /// Makes one call fail: with 0 the next, with 1 the one after it. `Free` cannot fail and does
    /// not count.
    pub fn fail_at(&self, nth_call: usize) {
        lock(&self.record).calls_before_failure = Some(nth_call);
    }

    /// How many blocks of device memory buffers hold. Those idle in the pool do not count.
    pub fn live_allocations(&self) -> usize {
        lock(&self.record).live_allocations
    }

    /// The device memory that has not been freed, the pool's included.
    pub fn allocated_bytes(&self) -> usize {
        lock(&self.record).allocated_bytes
    }

    /// How many kernels have not been unloaded.
    pub fn live_kernels(&self) -> usize {
        lock(&self.record).live_kernels
    }

    /// How many buffers have their pages locked.
    pub fn locked_buffers(&self) -> usize {
        lock(&self.record).locked_buffers
    }

    fn call(&self, call: Call) -> Result<()> {
        let mut record = lock(&self.record);
        record.log.push(call.clone());
        let countdown = record.calls_before_failure;
        record.calls_before_failure = countdown.and_then(|calls| calls.checked_sub(1));
        if countdown == Some(0) {
            bail!(Device, "the simulated device failed on request at {call:?}");
        }
        Ok(())
    }
}

struct SimulatedDriver {
    simulator: Simulator,
    memories: HashMap<MemoryId, Vec<u64>>,
    kernels: HashMap<KernelId, Kernel>,
    next_id: u64,
}

const POISON_WORD: u64 = u64::from_ne_bytes([POISON; 8]);
const MEMORY_BYTES: u64 = 1 << 30;

impl SimulatedDriver {
    fn words(&mut self, memory: MemoryId) -> &mut Vec<u64> {
        self.memories.get_mut(&memory).expect("memory is live")
    }

    fn address(&mut self, memory: MemoryId, range: Range<usize>) -> *mut u8 {
        let words = self.words(memory);
        assert!(range.end <= 8 * words.len());
        words.as_mut_ptr().cast::<u8>().wrapping_add(range.start)
    }
}

impl Driver for SimulatedDriver {
    fn name(&self) -> String {
        "the simulator".into()
    }

    fn identity(&self) -> String {
        self.simulator.identity.into()
    }

    fn limits(&self) -> Limits {
        Limits {
            threads_per_block: 1024,
            threads_per_axis: [1024, 1024, 64],
            shared_bytes: 48 << 10,
            buffers_per_kernel: 64,
            arguments_per_kernel: 2048,
            buffer_bytes: 128 << 20,
            wide_buffer_bytes: 0,
            transfer_bytes: usize::MAX,
            memory_bytes: MEMORY_BYTES,
        }
    }

    fn accepts(&self, _: Api) -> bool {
        true
    }

    fn binary_forms(&self) -> Vec<Form> {
        vec![Form { api: Api::Simulator, kind: Kind::ProgramBinary, device: self.identity() }]
    }

    fn allocate(&mut self, bytes: usize) -> Result<MemoryId> {
        self.simulator.call(Call::Allocate)?;
        let used: usize = self.memories.values().map(|words| 8 * words.len()).sum();
        if (used + bytes) as u64 > MEMORY_BYTES {
            bail!(Memory, "the simulated device has no room for {bytes} bytes");
        }
        self.next_id += 1;
        let memory = MemoryId(self.next_id);
        self.memories.insert(memory, vec![0; bytes.div_ceil(8)]);
        lock(&self.simulator.record).allocated_bytes += bytes.next_multiple_of(8);
        self.set_pooled(memory, false);
        Ok(memory)
    }

    unsafe fn wrap(&mut self, _: u64, _: usize) -> Result<MemoryId> {
        bail!(Argument, "the simulated device has no memory but its own")
    }

    fn free(&mut self, memory: MemoryId) {
        let words = self.memories.remove(&memory).expect("memory is live");
        let mut record = lock(&self.simulator.record);
        record.allocated_bytes -= 8 * words.len();
        record.log.push(Call::Free);
    }

    fn set_pooled(&mut self, memory: MemoryId, pooled: bool) {
        if pooled {
            lock(&self.simulator.record).live_allocations -= 1;
        } else {
            lock(&self.simulator.record).live_allocations += 1;
            self.words(memory).fill(POISON_WORD);
        }
    }

    fn upload(&mut self, memory: MemoryId, range: Range<usize>, fill: &mut dyn FnMut(*mut u8)) -> Result<()> {
        self.simulator.call(Call::Upload { bytes: range.len() })?;
        fill(self.address(memory, range));
        Ok(())
    }

    fn download(&mut self, memory: MemoryId, bytes: usize, drain: Drain<'_>) -> Result<()> {
        self.simulator.call(Call::Download { bytes })?;
        drain(0..bytes, self.address(memory, 0..bytes));
        Ok(())
    }

    unsafe fn pin(&mut self, _: *mut u8, _: usize, _: bool) -> bool {
        lock(&self.simulator.record).locked_buffers += 1;
        true
    }

    fn unpin(&mut self, _: *mut u8) {
        lock(&self.simulator.record).locked_buffers -= 1;
    }

    unsafe fn copy_pinned(&mut self, memory: MemoryId, host: *mut u8, bytes: usize, way: Direction) -> Result<()> {
        // SAFETY: by the caller.
        unsafe {
            match way {
                Direction::ToDevice => self.upload(memory, 0..bytes, &mut |to| to.copy_from(host, bytes)),
                Direction::ToHost => self.download(memory, bytes, &mut |_, from| host.copy_from(from, bytes)),
            }
        }
    }

    fn load(&mut self, kernel: &Kernel, binary: Binary<'_>) -> Result<KernelId> {
        self.simulator.call(if matches!(binary, Binary::Reuse(_)) { Call::Reload } else { Call::Load })?;
        let built = [self.simulator.identity.as_bytes(), &kernel.code].concat();
        match binary {
            Binary::Unwanted => {}
            Binary::Keep(kept) => *kept = built,
            Binary::Reuse(binary) => assert_eq!(binary, built, "the binary is for another kernel or device"),
        }
        lock(&self.simulator.record).live_kernels += 1;
        self.next_id += 1;
        self.kernels.insert(KernelId(self.next_id), kernel.clone());
        Ok(KernelId(self.next_id))
    }

    fn unload(&mut self, kernel: KernelId) {
        self.kernels.remove(&kernel).expect("the kernel is loaded");
        lock(&self.simulator.record).live_kernels -= 1;
    }

    fn launch(&mut self, kernel: KernelId, blocks: [u32; 3], buffers: &[Binding], scalars: &[u64]) -> Result<()> {
        let buffers: Vec<_> = buffers
            .iter()
            .map(|binding| SimulatedBuffer {
                base: self.address(binding.memory, 0..binding.bytes),
                bytes: binding.bytes,
                offset: binding.offset,
            })
            .collect();
        let kernel = &self.kernels[&kernel];
        let name = kernel.name.clone();
        self.simulator.call(Call::Launch { name })?;
        (self.simulator.execute)(&Launch {
            code: &kernel.code,
            blocks,
            threads: kernel.threads,
            buffers: &buffers,
            scalars,
        });
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        self.simulator.call(Call::Sync)
    }
}
