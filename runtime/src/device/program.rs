//! The kernels of one bundle, checked against a device's limits and loaded on it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::driver::{Binary, Binding, KernelId};
use super::{Block, Device};
use crate::bundle::Kernel;
use crate::error::{ErrorKind, Result, bail};

pub(crate) struct Program {
    device: Arc<Device>,
    kernels: Vec<LoadedKernel>,
}

pub(crate) struct LoadedKernel {
    id: KernelId,
    /// The most bytes that each buffer may have.
    buffer_limits: Vec<u64>,
    pub(crate) name: String,
    pub(crate) buffers: usize,
    pub(crate) scalars: usize,
}

/// A view to pass to a kernel.
pub(crate) struct BufferArgument {
    /// Its allocation's memory on the program's device, if any. While it is held, no other thread can take it from the pool.
    pub(crate) block: Option<Arc<Block>>,
    /// From the allocation's lowest byte to the view's origin.
    pub(crate) offset: usize,
}

impl Program {
    /// `binaries` has one item for each kernel.
    pub(super) fn load<'a>(
        device: &Arc<Device>,
        kernels: &[Kernel],
        binaries: impl Iterator<Item = Binary<'a>>,
    ) -> Result<Self> {
        // Built in place, so that a failure unloads the kernels before it.
        let mut program = Self { device: Arc::clone(device), kernels: Vec::new() };
        for (kernel, binary) in kernels.iter().zip(binaries) {
            check_limits(kernel, device)?;
            let (id, buffer_limits) = device.driver.ask(|driver| {
                let id = driver.load(kernel, binary)?;
                let limit = |buffer| driver.buffer_limit(id, buffer).min(device.limits.buffer_bytes);
                Ok((id, (0..kernel.buffers as usize).map(limit).collect()))
            })??;
            program.kernels.push(LoadedKernel {
                id,
                buffer_limits,
                name: kernel.name.clone(),
                buffers: kernel.buffers as usize,
                scalars: kernel.scalars as usize,
            });
        }
        Ok(program)
    }

    pub(super) fn with_wide_indices(mut self) -> Self {
        for limit in self.kernels.iter_mut().flat_map(|kernel| &mut kernel.buffer_limits) {
            *limit = self.device.limits.wide_buffer_bytes.max(*limit);
        }
        self
    }

    pub(crate) fn device(&self) -> &Arc<Device> {
        &self.device
    }

    pub(crate) fn kernel(&self, index: i32) -> Result<&LoadedKernel> {
        match usize::try_from(index).map(|index| self.kernels.get(index)) {
            Ok(Some(kernel)) => Ok(kernel),
            _ => bail!(
                Argument,
                "there is no kernel {index} in a bundle of {}; compile the pipeline again",
                self.kernels.len()
            ),
        }
    }

    /// Has the device start on any launches that it has not.
    pub(crate) fn end_call(&self) {
        _ = self.device.driver.ask(|driver| driver.submit());
    }

    /// Queues a launch. Every count of blocks is positive.
    pub(crate) fn launch(
        &self,
        kernel: &LoadedKernel,
        blocks: [i64; 3],
        buffers: &[BufferArgument],
        scalars: &[u64],
    ) -> Result<()> {
        let (name, device) = (&kernel.name, &self.device);
        let [Ok(x), Ok(y), Ok(z)] = blocks.map(|count| i32::try_from(count).map(i32::cast_unsigned)) else {
            bail!(
                Bounds,
                "kernel `{name}` needs a grid of {blocks:?} blocks, and a count must be under 2^31; \
                 use larger blocks"
            );
        };
        let mut bindings = SmallVec::<[_; 16]>::new();
        for (index, (buffer, &limit)) in buffers.iter().zip(&kernel.buffer_limits).enumerate() {
            let Some(block) = &buffer.block else {
                bail!(
                    Argument,
                    "buffer {index} of kernel `{name}` is not on the device; call \
                     tin_copy_to_device or tin_claim_on_device first"
                );
            };
            if block.bytes as u64 > limit {
                return Err(device.too_large(
                    ErrorKind::Device,
                    &format!("kernel `{name}` uses a buffer"),
                    block.bytes,
                    limit,
                ));
            }
            bindings.push(Binding { memory: block.memory, bytes: block.bytes, offset: buffer.offset });
        }
        device.driver.report_or_call(|driver| driver.launch(kernel.id, [x, y, z], &bindings, scalars))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        _ = self.device.driver.ask(|driver| self.kernels.iter().for_each(|kernel| driver.unload(kernel.id)));
    }
}

fn check_limits(kernel: &Kernel, device: &Device) -> Result<()> {
    let limits = &device.limits;
    let check = |needed: u128, limit: u32, what: &str, remedy: &str| {
        if needed > limit.into() {
            bail!(
                Device,
                "kernel `{}` needs {needed} {what}, but the limit of {} is {limit}; {remedy}",
                kernel.name,
                device.name
            );
        }
        Ok(())
    };
    let smaller_blocks = "use a smaller `gpu_tile` or shorter `gpu_threads` loops";
    let split_stage = "split the stage, or give some of its producers `compute_root`";

    let threads = kernel.threads.map(u128::from);
    check(threads.iter().product(), limits.threads_per_block, "threads in a block", smaller_blocks)?;
    for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
        let what = format!("threads along {name}");
        let limit = limits.threads_per_axis[axis];
        check(threads[axis], limit, &what, smaller_blocks)?;
    }
    check(
        kernel.shared_bytes.into(),
        limits.shared_bytes,
        "bytes of shared memory",
        "use smaller blocks, or compute fewer stages in each",
    )?;
    let buffers = u128::from(kernel.buffers);
    check(buffers, limits.buffers_per_kernel, "buffers", split_stage)?;
    check(buffers + u128::from(kernel.scalars), limits.arguments_per_kernel, "arguments", split_stage)
}
