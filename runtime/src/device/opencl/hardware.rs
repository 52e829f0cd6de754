//! The devices of every platform, and what each can do.

use std::ptr;
use std::sync::Mutex;

use super::library::{Handle, Library, Status, unavailable};
use super::object::Properties;
use crate::device::driver::{Class, Limits};
use crate::device::opencl_c::Flaws;
use crate::error::Result;
use crate::lock;

// Values of `cl_device_info`.
const TYPE: u32 = 0x1000;
const MAX_WORK_GROUP_SIZE: u32 = 0x1004;
const MAX_WORK_ITEM_SIZES: u32 = 0x1005;
const MAX_MEM_ALLOC_SIZE: u32 = 0x1010;
const MAX_PARAMETER_SIZE: u32 = 0x1017;
const SINGLE_FP_CONFIG: u32 = 0x101B;
const GLOBAL_MEM_SIZE: u32 = 0x101F;
const LOCAL_MEM_SIZE: u32 = 0x1023;
const ENDIAN_LITTLE: u32 = 0x1026;
const AVAILABLE: u32 = 0x1027;
const COMPILER_AVAILABLE: u32 = 0x1028;
const NAME: u32 = 0x102B;
const DRIVER_VERSION: u32 = 0x102D;
const PROFILE: u32 = 0x102E;
const VERSION: u32 = 0x102F;
const EXTENSIONS: u32 = 0x1030;
const PLATFORM: u32 = 0x1031;
const HOST_UNIFIED_MEMORY: u32 = 0x1035;
const OPENCL_C_VERSION: u32 = 0x103D;

const PLATFORM_VERSION: u32 = 0x0901;
const PLATFORM_NAME: u32 = 0x0902;
const TYPE_CPU: u64 = 1 << 1;
const TYPE_GPU: u64 = 1 << 2;
const TYPE_ALL: u64 = 0xFFFF_FFFF;
const DENORM: u64 = 1;
const CORRECTLY_ROUNDED_DIVIDE_SQRT: u64 = 1 << 7;

/// A kernel's indices are `i32`, and its elements may be bytes.
const MAX_INDEXED_BYTES: u64 = 1 << 31;

/// A device that need not be open.
#[derive(Clone, Copy)]
pub(super) struct Hardware {
    pub(super) cl: &'static Library,
    pub(super) handle: Handle,
}

/// What a call lists that takes the room, its address and where to put the count. It fails if there is nothing.
fn handles(list: impl Fn(u32, *mut Handle, *mut u32) -> Status) -> Vec<Handle> {
    let mut count = 0;
    if list(0, ptr::null_mut(), &mut count) != Status::SUCCESS {
        return Vec::new();
    }
    let mut handles = vec![Handle::default(); count as usize];
    if list(count, handles.as_mut_ptr(), ptr::null_mut()) == Status::SUCCESS { handles } else { Vec::new() }
}

impl Hardware {
    /// Those that can run the compiler's kernels. There is at least one.
    pub(super) fn all() -> Result<Vec<Hardware>> {
        // Drivers start during the first listing, and PoCL shows no device to a thread that asks meanwhile.
        static LISTING: Mutex<()> = Mutex::new(());
        let (cl, _listing) = (Library::get()?, lock(&LISTING));
        // SAFETY: each call writes only within the room that it is given.
        let devices = unsafe {
            let platforms = handles(|room, to, count| (cl.clGetPlatformIDs)(room, to, count));
            let devices_of =
                |platform| handles(|room, to, count| (cl.clGetDeviceIDs)(platform, TYPE_ALL, room, to, count));
            platforms.into_iter().flat_map(devices_of).collect::<Vec<_>>()
        };
        let (mut usable, mut absence) = (Vec::new(), unavailable("no installed driver finds one"));
        for device in devices.into_iter().map(|handle| Hardware { cl, handle }) {
            match device.require_basics() {
                Ok(()) => usable.push(device),
                Err(error) => absence = error,
            }
        }
        if usable.is_empty() { Err(absence) } else { Ok(usable) }
    }

    fn properties(self) -> Properties {
        // SAFETY: a device lasts as long as the process, or as an adopted queue that is on it.
        unsafe { Properties::of(self.cl.clGetDeviceInfo, self.handle) }
    }

    pub(super) fn require_basics(self) -> Result<()> {
        let device = self.properties();
        let language = device.text(OPENCL_C_VERSION);
        let fault = if device.one::<u32>(AVAILABLE) == 0 {
            "is not available"
        } else if device.one::<u32>(COMPILER_AVAILABLE) == 0 || language.split(' ').nth(2) < Some("1.2") {
            "has no compiler for OpenCL C 1.2"
        } else if device.text(PROFILE) != "FULL_PROFILE" {
            "has only the embedded profile"
        } else if device.one::<u32>(ENDIAN_LITTLE) == 0 {
            "is big-endian"
        } else {
            return Ok(());
        };
        Err(unavailable(&format!("{} {fault}", self.name())))
    }

    pub(super) fn name(self) -> String {
        self.properties().text(NAME)
    }

    /// AMD's driver names a device as in `gfx90a:sramecc+:xnack-`. Code that was built without those settings fits any.
    pub(super) fn amd_architecture(self) -> Option<String> {
        self.name().split(':').next().filter(|name| name.starts_with("gfx")).map(Into::into)
    }

    pub(super) fn platform(self) -> Handle {
        self.properties().one(PLATFORM)
    }

    pub(super) fn class(self) -> Class {
        match self.properties().one::<u64>(TYPE) {
            // A simulator may claim to be of every type.
            kinds if kinds & TYPE_CPU != 0 => Class::Software,
            kinds if kinds & TYPE_GPU == 0 => Class::Other,
            _ if self.properties().one::<u32>(HOST_UNIFIED_MEMORY) != 0 => Class::Integrated,
            _ => Class::Discrete,
        }
    }

    pub(super) fn has_extension(self, name: &str) -> bool {
        self.properties().text(EXTENSIONS).split_whitespace().any(|extension| extension == name)
    }

    pub(super) fn flaws(self) -> Flaws {
        let lacks = |flag: u64| self.properties().one::<u64>(SINGLE_FP_CONFIG) & flag == 0;
        Flaws { flushes_subnormals: lacks(DENORM), rounds_loosely: lacks(CORRECTLY_ROUNDED_DIVIDE_SQRT) }
    }

    pub(super) fn build_options(self, source: &[u8]) -> String {
        // Some drivers print warnings to the program's standard error.
        let mut options = String::from("-cl-std=CL1.2 -w");
        // Asking for rounding that is not offered is an error.
        if !self.flaws().rounds_loosely {
            options += " -cl-fp32-correctly-rounded-divide-sqrt";
        }
        // From optimised code, PoCL can drop all that lies between two barriers.
        if self.platform_text(PLATFORM_NAME) == "Portable Computing Language"
            && String::from_utf8_lossy(source).contains("barrier(")
        {
            options += " -cl-opt-disable";
        }
        options
    }

    pub(super) fn identity(self) -> String {
        let device = [NAME, VERSION, DRIVER_VERSION].map(|property| self.properties().text(property));
        format!("OpenCL {:?} {device:?} {:?}", self.platform_text(PLATFORM_VERSION), self.build_options(&[]))
    }

    fn platform_text(self, property: u32) -> String {
        // SAFETY: a platform lasts as long as the process.
        unsafe { Properties::of(self.cl.clGetPlatformInfo, self.platform()) }.text(property)
    }

    /// Whether a kernel that fails makes `clFinish`, and every later command, fail too. OpenCL leaves that to the driver.
    pub(super) fn has_lasting_failures(self) -> bool {
        self.platform_text(PLATFORM_NAME) == "NVIDIA CUDA"
    }

    pub(super) fn parameter_bytes(self) -> usize {
        self.properties().one(MAX_PARAMETER_SIZE)
    }

    pub(super) fn limits(self) -> Limits {
        let device = self.properties();
        let narrow = |number: usize| number.try_into().unwrap_or(u32::MAX);
        let axes = device.list(MAX_WORK_ITEM_SIZES);
        Limits {
            threads_per_block: narrow(device.one(MAX_WORK_GROUP_SIZE)),
            threads_per_axis: std::array::from_fn(|axis| axes.get(axis).copied().map_or(1, narrow)),
            shared_bytes: device.one::<u64>(LOCAL_MEM_SIZE).try_into().unwrap_or(u32::MAX),
            // The limit is on their bytes, which loading a kernel checks.
            buffers_per_kernel: u32::MAX,
            arguments_per_kernel: u32::MAX,
            buffer_bytes: device.one::<u64>(MAX_MEM_ALLOC_SIZE).min(MAX_INDEXED_BYTES),
            wide_buffer_bytes: device.one(MAX_MEM_ALLOC_SIZE),
            transfer_bytes: crate::device::transfer::CHUNK_BYTES,
            memory_bytes: device.one(GLOBAL_MEM_SIZE),
        }
    }
}
