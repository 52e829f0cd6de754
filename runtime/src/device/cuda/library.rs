//! The part of CUDA's driver API that is used, as `cuda.h` declares it, and its errors.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use crate::device::loading::library;
use crate::error::{Error, ErrorKind, Result};

/// A context, stream, event, linker, module, function, graph or node.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Handle(pub(super) *mut c_void);

// SAFETY: the driver's objects may be used from any thread.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    pub(super) const NULL: Handle = Handle(std::ptr::null_mut());
}

/// A `CUresult`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Status(c_uint);

impl Status {
    pub(super) const SUCCESS: Status = Status(0);
    const OUT_OF_MEMORY: Status = Status(2);
    /// From an illegal address to a failed launch. Most of these spoil the CUDA context for good.
    const KERNEL_FAULTS: [c_uint; 8] = [700, 702, 714, 715, 716, 717, 718, 719];
}

/// A `CUDA_KERNEL_NODE_PARAMS_v1`, which is all that a launch takes.
#[repr(C)]
pub(super) struct KernelNode {
    pub(super) function: Handle,
    pub(super) blocks: [c_uint; 3],
    pub(super) threads: [c_uint; 3],
    pub(super) shared_bytes: c_uint,
    pub(super) parameters: *mut *mut c_void,
    pub(super) extra: *mut *mut c_void,
}

/// Each returns a `Status`.
macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)+) => {
        library! {
            api: Cuda, file: "libcuda.so.1", linked: "cuda" if "cuda-linked",
            unavailable: unavailable, too_old: "its driver is older than CUDA 11.2";
            $($name: unsafe extern "C" fn($($parameter),*) -> Status,)+
        }
    };
}

functions! {
    cuInit(c_uint);
    cuDriverGetVersion(*mut c_int);
    cuGetErrorName(Status, *mut *const c_char);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetName(*mut c_char, c_int, c_int);
    cuDeviceGetAttribute(*mut c_int, c_uint, c_int);
    cuDeviceTotalMem_v2(*mut usize, c_int);
    cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    cuDevicePrimaryCtxRelease_v2(c_int);
    cuCtxGetCurrent(*mut Handle);
    cuCtxGetDevice(*mut c_int);
    cuCtxPushCurrent_v2(Handle);
    cuCtxPopCurrent_v2(*mut Handle);
    cuStreamCreate(*mut Handle, c_uint);
    cuStreamQuery(Handle);
    cuStreamIsCapturing(Handle, *mut c_uint);
    cuStreamSynchronize(Handle);
    cuStreamDestroy_v2(Handle);
    cuEventCreate(*mut Handle, c_uint);
    cuEventRecord(Handle, Handle);
    cuEventSynchronize(Handle);
    cuEventDestroy_v2(Handle);
    cuMemAlloc_v2(*mut u64, usize);
    cuMemFree_v2(u64);
    cuMemAllocAsync(*mut u64, usize, Handle);
    cuMemFreeAsync(u64, Handle);
    cuPointerGetAttribute(*mut u64, c_uint, u64);
    cuMemAllocHost_v2(*mut *mut u8, usize);
    cuMemFreeHost(*mut u8);
    cuMemHostRegister_v2(*mut u8, usize, c_uint);
    cuMemHostUnregister(*mut u8);
    cuMemcpyHtoDAsync_v2(u64, *const u8, usize, Handle);
    cuMemcpyDtoHAsync_v2(*mut u8, u64, usize, Handle);
    cuLinkCreate_v2(c_uint, *mut c_uint, *mut *mut c_void, *mut Handle);
    cuLinkAddData_v2(Handle, c_uint, *mut u8, usize, *const c_char, c_uint, *mut c_uint, *mut *mut c_void);
    cuLinkComplete(Handle, *mut *const u8, *mut usize);
    cuLinkDestroy(Handle);
    cuModuleLoadData(*mut Handle, *const u8);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuModuleUnload(Handle);
    cuFuncSetAttribute(Handle, c_uint, c_int);
    cuGraphCreate(*mut Handle, c_uint);
    cuGraphAddKernelNode(*mut Handle, Handle, *const Handle, usize, *const KernelNode);
    cuGraphInstantiate_v2(*mut Handle, Handle, *mut Handle, *mut c_char, usize);
    cuGraphDestroy(Handle);
    cuGraphLaunch(Handle, Handle);
    cuGraphExecDestroy(Handle);
    cuLaunchKernel(Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *mut c_void, *mut *mut c_void);
}

pub(super) fn unavailable(cause: &str) -> Error {
    let remedy = "install NVIDIA's driver on a machine with one of its GPUs, or use another target";
    Error::new(ErrorKind::NoDevice, format!("there is no CUDA device: {cause}; {remedy}"))
}

impl Library {
    /// The driver, started. It is never unloaded, because it leaves threads and exit handlers behind.
    pub(super) fn get() -> Result<&'static Library> {
        static LOADED: OnceLock<Library> = OnceLock::new();
        if let Some(library) = LOADED.get() {
            return Ok(library);
        }
        let library = Library::bind()?;
        // SAFETY: any thread may call it, any number of times.
        match unsafe { (library.cuInit)(0) } {
            Status::SUCCESS => Ok(LOADED.get_or_init(|| library)),
            status => Err(unavailable(&format!("its driver says {}", library.name_of(status)))),
        }
    }

    /// CUDA's version stays the same over many releases of the driver, which only its file's real name tells apart.
    pub(super) fn release(&self) -> String {
        let mut version = 0;
        // SAFETY: each call fills what it is lent, and zeros are a valid `Dl_info`.
        // The name lasts as long as the library.
        let file = unsafe {
            (self.cuDriverGetVersion)(&mut version);
            let mut place: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(self.cuInit as *const c_void, &mut place);
            if place.dli_fname.is_null() { c"" } else { CStr::from_ptr(place.dli_fname) }
        };
        let file = std::fs::canonicalize(&*file.to_string_lossy()).unwrap_or_default();
        format!("{version} {}", file.file_name().unwrap_or_default().display())
    }

    fn name_of(&self, status: Status) -> String {
        let mut name = std::ptr::null();
        // SAFETY: on success the name is a static C string.
        unsafe {
            match (self.cuGetErrorName)(status, &mut name) {
                Status::SUCCESS => CStr::from_ptr(name).to_string_lossy().into_owned(),
                _ => format!("error {}", status.0),
            }
        }
    }

    /// `action` completes "CUDA failed to".
    pub(super) fn check(&self, status: Status, action: impl std::fmt::Display) -> Result<()> {
        let (kind, remedy) = match status {
            Status::SUCCESS => return Ok(()),
            Status::OUT_OF_MEMORY => (ErrorKind::Memory, "drop buffers that are not needed, or use smaller ones"),
            Status(code) if Status::KERNEL_FAULTS.contains(&code) => (
                ErrorKind::Device,
                "a kernel was stopped, so restart the process, and split kernels that run very long",
            ),
            _ => (ErrorKind::Device, "update the GPU driver, or use a CPU target"),
        };
        Err(Error::new(kind, format!("CUDA failed to {action}: {}; {remedy}", self.name_of(status))))
    }
}

/// The text in a buffer that the driver has filled.
pub(super) fn text_in(buffer: &[u8]) -> String {
    String::from_utf8_lossy(buffer.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
