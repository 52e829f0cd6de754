//! One kernel, built by the driver, and its launches.

use std::ffi::CString;
use std::mem;
use std::ptr::{null, null_mut};

use super::events::{Event, Unconfirmed};
use super::library::{Handle, Status};
use super::object::{Object, Properties, answer, text_in};
use super::queue::Queue;
use crate::bundle::{Kernel, symbol};
use crate::device::driver::{Binary, Binding, Class};
use crate::error::{Error, Result, bail};

const PROGRAM_DEVICES: u32 = 0x1163;
const PROGRAM_BINARY_SIZES: u32 = 0x1165;
const PROGRAM_BINARIES: u32 = 0x1166;
const PROGRAM_BUILD_LOG: u32 = 0x1183;

/// PoCL compiles a kernel at its first launch, and again for a grid with this many threads along an axis.
const WIDE_GRID: usize = 65_535;

/// Of every parameter. A `cl_mem` is as wide as the numbers.
const PARAMETER_BYTES: usize = size_of::<Handle>();
const _: () = assert!(PARAMETER_BYTES == size_of::<u64>());

pub(super) struct Built {
    /// It keeps its program alive.
    pub(super) kernel: Object,
    name: String,
    threads: [u32; 3],
    /// Whether it has been launched on a small grid, and on a wide one.
    has_run: [bool; 2],
    /// The number or the handle that each parameter was last set to.
    numbers: Vec<Option<u64>>,
}

impl Built {
    pub(super) fn new(queue: &Queue, kernel: &Kernel, binary: Binary<'_>) -> Result<Built> {
        let (cl, name) = (queue.cl, &kernel.name);
        require_support(queue, kernel)?;
        let program = create(queue, kernel, &binary)?;
        build(queue, &program, kernel)?;
        let entry = CString::new(symbol(name)).expect("a symbol has no NUL");
        // SAFETY: the program is built.
        let built = unsafe {
            Object::new(cl.clReleaseKernel, format_args!("load kernel `{name}`"), |status| {
                (cl.clCreateKernel)(program.handle, entry.as_ptr(), status)
            })
        }?;
        if let Binary::Keep(kept) = binary {
            *kept = binary_of(queue, &program).unwrap_or_default();
        }
        let numbers = vec![None; parameters(kernel)];
        Ok(Built { kernel: built, name: name.clone(), threads: kernel.threads, has_run: [false; 2], numbers })
    }

    /// For when a `cl_mem` has gone, whose handle a new one may get.
    pub(super) fn forget_arguments(&mut self) {
        self.numbers.fill(None);
    }

    /// Arguments are state of the kernel object, and so this needs it to itself.
    pub(super) fn launch(
        &mut self,
        queue: &Queue,
        queued: &mut Unconfirmed,
        blocks: [u32; 3],
        buffers: &[Binding],
        scalars: &[u64],
    ) -> Result<()> {
        let (cl, kernel) = (queue.cl, self.kernel.handle);
        let check = |status: Status| status.check(format_args!("launch kernel `{}`", self.name));
        let mut pass = |index: usize, value: u64| {
            if self.numbers[index] == Some(value) {
                return Ok(());
            }
            // SAFETY: the call copies the value, which is a number or a live `cl_mem` as the kernel declares.
            check(unsafe { (cl.clSetKernelArg)(kernel, index as u32, PARAMETER_BYTES, &value) })?;
            self.numbers[index] = Some(value);
            Ok(())
        };
        let views = buffers.iter().flat_map(|binding| [binding.memory.0, binding.offset as u64]);
        views.chain(scalars.iter().copied()).enumerate().try_for_each(|(index, value)| pass(index, value))?;

        let (most, local) = (largest_part(blocks, self.threads), self.threads.map(|threads| threads as usize));
        let starts = |axis: usize| (0..blocks[axis]).step_by(most[axis] as usize);
        for first in starts(2).flat_map(|z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z]))) {
            (2 * buffers.len() + scalars.len()..)
                .zip(first)
                .try_for_each(|(index, block)| pass(index, block.into()))?;
            let global = [0, 1, 2].map(|axis| most[axis].min(blocks[axis] - first[axis]) as usize * local[axis]);
            let is_wide = global.iter().any(|&threads| threads >= WIDE_GRID);
            let (enqueue, global, local) = (cl.clEnqueueNDRangeKernel, global.as_ptr(), local.as_ptr());
            // SAFETY: every argument is set, and both sizes have three axes.
            let enqueue =
                |event| unsafe { enqueue(queue.handle(), kernel, 3, null(), global, local, 0, null(), event) };
            if queue.needs_launch_events {
                // SAFETY: it writes the event to the place that it is given.
                queued.add(unsafe { Event::of(cl, format_args!("launch kernel `{}`", self.name), enqueue) }?)?;
            } else {
                queued.require_no_failure().and_then(|()| check(enqueue(null_mut())))?;
            }
            // PoCL compiles on a thread of its own, which crashes if the process exits meanwhile. An adopted queue may
            // be waiting for its owner, who must finish it.
            let is_first = !mem::replace(&mut self.has_run[usize::from(is_wide)], true);
            if is_first && !queue.is_adopted && queue.device.class() == Class::Software {
                queued.confirm()?;
            }
        }
        Ok(())
    }
}

fn parameters(kernel: &Kernel) -> usize {
    2 * kernel.buffers as usize + kernel.scalars as usize + 3
}

/// The blocks of one launch. OpenCL states no limit, but drivers count threads in 32 bits, and GPUs count blocks along y
/// and z in 16.
fn largest_part(blocks: [u32; 3], threads: [u32; 3]) -> [u32; 3] {
    let mut room = i32::MAX as u32 / threads.iter().product::<u32>().max(1);
    std::array::from_fn(|axis| {
        let part = blocks[axis].min(room).min(if axis == 0 { u32::MAX } else { u16::MAX.into() });
        room /= part;
        part
    })
}

fn require_support(queue: &Queue, kernel: &Kernel) -> Result<()> {
    let (device, name) = (queue.device, &kernel.name);
    let needed = parameters(kernel) * PARAMETER_BYTES;
    let limit = device.parameter_bytes();
    if needed > limit {
        bail!(
            Device,
            "kernel `{name}` needs {needed} bytes of arguments, but the limit of {} is {limit}; split the stage, or \
             give some of its producers `compute_root`",
            device.name()
        );
    }
    let source = String::from_utf8_lossy(&kernel.code);
    let mut extensions =
        source.lines().filter_map(|line| line.strip_prefix("#pragma OPENCL EXTENSION ")?.strip_suffix(" : enable"));
    if let Some(missing) = extensions.find(|extension| !device.has_extension(extension)) {
        bail!(
            Device,
            "kernel `{name}` needs the extension {missing}, which {} lacks; use other types in this stage, or compute \
             it on the CPU",
            device.name()
        );
    }
    Ok(())
}

fn create(queue: &Queue, kernel: &Kernel, binary: &Binary<'_>) -> Result<Object> {
    let (cl, context, device) = (queue.cl, queue.context(), queue.device.handle);
    // With a length of 0, the NUL ends it.
    let source = [&queue.device.flaws().declared_in(&kernel.code)[..], &[0]].concat();
    // SAFETY: each call copies its one text or binary, which has the length given.
    unsafe {
        Object::new(cl.clReleaseProgram, format_args!("read kernel `{}`", kernel.name), |status| match binary {
            Binary::Reuse(bytes) => {
                (cl.clCreateProgramWithBinary)(context, 1, &device, &bytes.len(), &bytes.as_ptr(), null_mut(), status)
            }
            _ => (cl.clCreateProgramWithSource)(context, 1, &source.as_ptr(), &0, status),
        })
    }
}

fn build(queue: &Queue, program: &Object, kernel: &Kernel) -> Result<()> {
    let (cl, device, name) = (queue.cl, queue.device.handle, &kernel.name);
    let options = CString::new(queue.device.build_options(&kernel.code)).expect("the options have no NUL");
    // SAFETY: the device is the program's. With no callback, the call returns when the build is done.
    let status = unsafe { (cl.clBuildProgram)(program.handle, 1, &device, options.as_ptr(), null(), null()) };
    status.check(format_args!("build kernel `{name}`")).map_err(|error| {
        // SAFETY: the call writes only within the room that it is given.
        let log = answer(|room, to, needed| unsafe {
            (cl.clGetProgramBuildInfo)(program.handle, device, PROGRAM_BUILD_LOG, room, to, needed)
        });
        Error::new(error.kind(), format!("{error}. Its compiler says:\n{}", text_in(&log)))
    })
}

/// A program has a binary for each device of its context, of which an adopted one may have several.
fn binary_of(queue: &Queue, program: &Object) -> Option<Vec<u8>> {
    let query = queue.cl.clGetProgramInfo;
    // SAFETY: the program outlives this function.
    let properties = unsafe { Properties::of(query, program.handle) };
    let (devices, sizes) = (properties.list::<Handle>(PROGRAM_DEVICES), properties.list::<usize>(PROGRAM_BINARY_SIZES));
    let ours =
        devices.iter().position(|&device| device == queue.device.handle).filter(|_| sizes.len() == devices.len())?;
    let mut binaries: Vec<Vec<u8>> = sizes.into_iter().map(|size| vec![0; size]).collect();
    let mut places: Vec<*mut u8> =
        binaries.iter_mut().map(|binary| if binary.is_empty() { null_mut() } else { binary.as_mut_ptr() }).collect();
    let room = size_of_val(&places[..]);
    // SAFETY: each place has the size that the driver asked for.
    let status = unsafe { query(program.handle, PROGRAM_BINARIES, room, places.as_mut_ptr().cast(), null_mut()) };
    (status == Status::SUCCESS).then(|| binaries.swap_remove(ours))
}

#[cfg(test)]
mod tests {
    use super::largest_part;

    #[test]
    fn a_part_has_fewer_than_two_to_the_31_threads() {
        assert_eq!(largest_part([120, 135, 3], [16, 8, 1]), [120, 135, 3]);
        assert_eq!(largest_part([2, 70_000, 1], [1; 3]), [2, 65_535, 1]);
        assert_eq!(largest_part([1, 1, u32::MAX], [1; 3]), [1, 1, 65_535]);
        assert_eq!(largest_part([1 << 12; 3], [32, 32, 1]), [1 << 12, 511, 1]);
        assert_eq!(largest_part([u32::MAX; 3], [1024, 1, 1]), [(1 << 21) - 1, 1, 1]);
    }
}
