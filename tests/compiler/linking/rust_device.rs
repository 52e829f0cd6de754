//! A device that a Rust program registers. It builds OpenCL C with the C compiler.

use std::collections::HashMap;
use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex};

use libloading::Library;
use tempfile::TempDir;
use tintype::gpu::DeviceKernel;
use tintype::gpu::{CustomDevice, DeviceApi, DeviceBinding};
use tintype::{AnyBuffer, AnyInputValue, Backend, Buffer, Compiled, Context};
use tintype::{Error, ErrorKind, ExternError, Graph};

use crate::fixtures::{BoxSum, target};
use crate::support::has_tool;
use crate::support::programs::succeed;

#[derive(Default)]
struct State {
    memory: HashMap<u64, Vec<u8>>,
    /// The folder stays, so that no other library gets the same path.
    kernels: HashMap<u64, (Library, [u32; 3], TempDir)>,
    numbers_given: u64,
    /// Each of these fails once.
    failing: Vec<&'static str>,
    panicking: Vec<&'static str>,
}

#[derive(Clone, Default)]
struct Abacus(Arc<Mutex<State>>);

impl Abacus {
    fn with<T>(&self, call: &str, body: impl FnOnce(&mut State) -> T) -> Result<T, ExternError> {
        let mut state = self.0.lock().unwrap();
        if state.panicking.pop_if(|name| *name == call).is_some() {
            drop(state);
            panic!("a rod broke");
        }
        if state.failing.pop_if(|name| *name == call).is_some() {
            return Err("a bead stuck".into());
        }
        state.numbers_given += 1;
        Ok(body(&mut state))
    }

    fn context(&self) -> Context {
        let context = Context::new();
        // SAFETY: it runs the kernels of these tests as OpenCL would.
        unsafe { context.register_device("abacus", DeviceApi::OpenCl, self.clone()) }.unwrap();
        context
    }
}

impl CustomDevice for Abacus {
    fn allocate(&mut self, bytes: usize) -> Result<u64, ExternError> {
        self.with("allocate", |state| {
            state.memory.insert(state.numbers_given, vec![0xcd; bytes]);
            state.numbers_given
        })
    }

    fn deallocate(&mut self, memory: u64) {
        self.with("deallocate", |state| state.memory.remove(&memory)).unwrap();
    }

    fn upload(&mut self, memory: u64, offset: usize, data: &[u8]) -> Result<(), ExternError> {
        self.with("upload", |state| {
            state.memory.get_mut(&memory).unwrap()[offset..][..data.len()].copy_from_slice(data)
        })
    }

    fn download(&mut self, memory: u64, offset: usize, data: &mut [u8]) -> Result<(), ExternError> {
        self.with("download", |state| data.copy_from_slice(&state.memory[&memory][offset..][..data.len()]))
    }

    fn load(&mut self, kernel: &DeviceKernel<'_>) -> Result<u64, ExternError> {
        self.with("load", |state| {
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join("kernel.cl"), kernel.code).unwrap();
            fs::write(folder.path().join("host_kernel.c"), include_str!("host_kernel.c")).unwrap();
            let cast = |slot: usize| if slot < 2 * kernel.buffers && slot.is_multiple_of(2) { "(void *)" } else { "" };
            let slots = (0..2 * kernel.buffers + kernel.scalars).map(|slot| format!("{}slots[{slot}],", cast(slot)));
            let mut build = Command::new("cc");
            build.args([format!("-DENTRY={}", kernel.entry), format!("-DARGUMENTS={}", slots.collect::<String>())]);
            succeed(build.args(["-w", "-shared", "-fPIC", "host_kernel.c", "-o", "kernel.so"]).current_dir(&folder));
            // SAFETY: it has no initialisers.
            let library = unsafe { Library::new(folder.path().join("kernel.so")) }.unwrap();
            state.kernels.insert(state.numbers_given, (library, kernel.threads, folder));
            state.numbers_given
        })
    }

    fn unload(&mut self, kernel: u64) {
        self.with("unload", |state| state.kernels.remove(&kernel)).unwrap();
    }

    fn launch(
        &mut self,
        kernel: u64,
        blocks: [u32; 3],
        buffers: &[DeviceBinding],
        scalars: &[u64],
    ) -> Result<(), ExternError> {
        self.with("launch", |state| {
            let mut address = |memory| state.memory.get_mut(&memory).unwrap().as_mut_ptr().expose_provenance() as u64;
            let buffers = buffers.iter().flat_map(|buffer| [address(buffer.memory), buffer.offset as u64]);
            let slots: Vec<u64> = buffers.chain(scalars.iter().copied()).collect();
            let (library, threads, _) = &state.kernels[&kernel];
            type Run = unsafe extern "C" fn(*const u32, *const u32, *const u64);
            // SAFETY: that is its type in host_kernel.c, and the slots are what the kernel takes.
            unsafe { library.get::<Run>("run").unwrap()(blocks.as_ptr(), threads.as_ptr(), slots.as_ptr()) }
        })
    }

    fn synchronize(&mut self) -> Result<(), ExternError> {
        self.with("synchronize", |_| ())
    }
}

fn box_sum(spelling: &str) -> Compiled {
    let (g, target) = (Graph::new(), target(spelling).with_backend(Backend::Cranelift));
    let p = BoxSum::new(&g);
    p.pipeline.jit(&if target.has_gpu() { p.in_two_kernels() } else { p.in_strips() }, &target).unwrap()
}

fn photo(extents: [usize; 2]) -> Buffer<'static, u16, 2> {
    Buffer::from_fn(extents, |[x, y]| (x * x + 977 * y) as u16).unwrap()
}

fn run(compiled: &Compiled, context: &Context, input: &Buffer<'_, u16, 2>) -> Result<Vec<u16>, Error> {
    let mut outputs = [AnyBuffer::from(Buffer::<u16, 2>::new(input.extents())?.with_origin(input.origin())?)];
    compiled.run(context, &[AnyInputValue::from(input), 3u16.into()][..], &mut outputs[..])?;
    context.synchronize()?;
    let [output] = outputs;
    Buffer::<u16, 2>::try_from(output)?.into_vec()
}

#[test]
fn it_gives_the_cpus_answer_and_gets_everything_back() {
    if !has_tool("cc") {
        return;
    }
    let (device, on_device, on_cpu) = (Abacus::default(), box_sum("host-opencl"), box_sum("host"));
    let context = device.context();
    // The large one is copied in two pieces.
    let (small, large) = (photo([37, 19]), photo([2048, 1025]));
    for input in [&small, &small.crop([5, 3], [20, 9]).unwrap(), &large] {
        assert!(run(&on_device, &context, input).unwrap() == run(&on_cpu, &Context::new(), input).unwrap());
    }
    assert_eq!(context.device_name().unwrap(), "abacus");
    drop((context, small, large));
    let state = Arc::into_inner(device.0).expect("the device was dropped").into_inner().unwrap();
    assert_eq!((state.memory.len(), state.kernels.len()), (0, 0));
}

#[test]
fn its_own_memory_is_wrapped_and_not_freed() {
    if !has_tool("cc") {
        return;
    }
    let (mut device, pixels) = (Abacus::default(), photo([8, 4]));
    let (context, memory) = (device.context(), device.allocate(64).unwrap());
    let bytes: Vec<u8> = pixels.read().unwrap().to_vec().into_iter().flat_map(u16::to_ne_bytes).collect();
    device.upload(memory, 0, &bytes).unwrap();
    // SAFETY: the memory has that many elements, and stays.
    let wrapped = unsafe { Buffer::from_device(&context, memory, [8, 4]) }.unwrap();
    let expected = run(&box_sum("host"), &context, &pixels).unwrap();
    assert_eq!(run(&box_sum("host-opencl"), &context, &wrapped).unwrap(), expected);
    drop((wrapped, context));
    assert_eq!(device.0.lock().unwrap().memory, HashMap::from([(memory, bytes)]));
}

#[test]
fn its_errors_and_panics_fail_one_call() {
    if !has_tool("cc") {
        return;
    }
    let (device, compiled) = (Abacus::default(), box_sum("host-opencl"));
    let context = device.context();
    let fail = |failing: &[&'static str], panicking: &[&'static str], width: usize| {
        device.with("", |state| (state.failing, state.panicking) = (failing.into(), panicking.into())).unwrap();
        let error = run(&compiled, &context, &photo([width, 9])).unwrap_err();
        (error.kind(), error.to_string().replace("the device `abacus` failed to ", ""))
    };
    for (call, action) in [
        ("load", "load kernel `across.y.block`"),
        ("upload", "upload a buffer"),
        ("launch", "launch a kernel"),
        ("synchronize", "finish its work"),
        ("download", "download a buffer"),
    ] {
        assert_eq!(fail(&[call], &[], 9), (ErrorKind::Device, format!("{action}: a bead stuck")));
        assert_eq!(fail(&[], &[call], 9), (ErrorKind::Device, format!("{action}: it panicked: a rod broke")));
    }
    // The first failure empties the pool, where nobody can be told of a panic.
    let (kind, message) = fail(&["allocate", "allocate"], &["deallocate"], 99);
    assert!(kind == ErrorKind::Memory && message.ends_with("bytes: a bead stuck"), "{message}");
    let input = photo([9, 9]);
    assert_eq!(run(&compiled, &context, &input), run(&box_sum("host"), &context, &input));
}

#[test]
fn a_pipeline_for_another_api_is_refused() {
    let error = run(&box_sum("host-vulkan"), &Abacus::default().context(), &photo([9, 9])).unwrap_err();
    let needs = "The device, abacus, needs OpenCL C.";
    assert!(error.kind() == ErrorKind::NoDevice && error.to_string().ends_with(needs), "{error}");
}
