//! The constants and layouts of the C ABI, which every layer of the runtime may use.

#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_void};

/// The version of this header. A runtime accepts structs and pipelines of its own version and of every earlier one.
/// Start a struct from zeros and set its fields by name, so that your source still builds when it gains one.
pub const TIN_ABI_VERSION: u32 = 2;
/// The most dimensions that a buffer can have.
pub const TIN_MAX_RANK: usize = 6;

/// Element type: one byte, 0 or 1.
pub const TIN_BOOL: u32 = 1;
/// Element type: `int8_t`.
pub const TIN_I8: u32 = 2;
/// Element type: `int16_t`.
pub const TIN_I16: u32 = 3;
/// Element type: `int32_t`.
pub const TIN_I32: u32 = 4;
/// Element type: `int64_t`.
pub const TIN_I64: u32 = 5;
/// Element type: `uint8_t`.
pub const TIN_U8: u32 = 6;
/// Element type: `uint16_t`.
pub const TIN_U16: u32 = 7;
/// Element type: `uint32_t`.
pub const TIN_U32: u32 = 8;
/// Element type: `uint64_t`.
pub const TIN_U64: u32 = 9;
/// Element type: IEEE binary16.
pub const TIN_F16: u32 = 10;
/// Element type: `float`.
pub const TIN_F32: u32 = 11;
/// Element type: `double`.
pub const TIN_F64: u32 = 12;

/// The call succeeded.
pub const TIN_OK: i32 = 0;
/// An argument is null, mistyped, misaligned, overlapping or read-only.
pub const TIN_ERROR_ARGUMENT: i32 = 1;
/// A buffer is too small, or a size or coordinate is out of range.
pub const TIN_ERROR_BOUNDS: i32 = 2;
/// Host or device memory ran out.
pub const TIN_ERROR_MEMORY: i32 = 3;
/// The pipeline needs a device that this machine lacks.
pub const TIN_ERROR_NO_DEVICE: i32 = 4;
/// The device failed, or a kernel exceeds its limits or features.
pub const TIN_ERROR_DEVICE: i32 = 5;
/// The caller and the runtime were built for different versions of the ABI.
pub const TIN_ERROR_VERSION: i32 = 6;
/// A condition that the pipeline or its schedule declares does not hold.
pub const TIN_ERROR_REQUIREMENT: i32 = 7;
/// A bug in tintype.
pub const TIN_ERROR_INTERNAL: i32 = 8;
/// An extern stage failed.
pub const TIN_ERROR_EXTERN: i32 = 9;

/// Device API: Vulkan.
pub const TIN_API_VULKAN: u32 = 1;
/// Device API: CUDA.
pub const TIN_API_CUDA: u32 = 3;
/// Device API: OpenCL.
pub const TIN_API_OPENCL: u32 = 4;

/// Buffer flag: the elements must not be written.
pub const TIN_BUFFER_READ_ONLY: u32 = 1;
/// Buffer flag, for `tin_buffer_track`: a GPU's driver may lock its pages until it is released, so that a large buffer
/// that is copied again and again goes at the bus's rate. Meanwhile CUDA refuses a copy of yours that is partly inside
/// them. Since version 2.
pub const TIN_BUFFER_LOCKABLE: u32 = 2;
/// Buffer flag, for `tin_buffer_track`: the first pipeline that writes it on a device copies the result back, and so does
/// `tin_buffer_finish`. Since version 2.
pub const TIN_BUFFER_COPY_BACK: u32 = 4;

/// For generated code: the CPU has SSE4.1. This and the next are bits for `tin_can_run`.
pub const TIN_NEEDS_SSE41: u32 = 1;
/// For generated code: it has AVX2, FMA, F16C, BMI1 and BMI2.
pub const TIN_NEEDS_AVX2: u32 = 2;
/// For generated code: it has those, and AVX-512 F, BW, DQ and VL.
pub const TIN_NEEDS_AVX512: u32 = 4;
/// For generated code: the context's choice of device is "cpu".
pub const TIN_NEEDS_CPU_CHOSEN: u32 = 8;
/// For generated code: it is anything else.
pub const TIN_NEEDS_GPU_CHOSEN: u32 = 16;
/// For generated code: the CPU meets `TIN_NEEDS_AVX512`, and has VBMI. Since version 2.
pub const TIN_NEEDS_AVX512_VBMI: u32 = 32;

/// For a size in `tin_context_options`: keep nothing.
pub const TIN_OFF: i64 = -1;

/// Owns threads, scratch memory, the device and loaded kernels. Threads may share one.
pub struct tin_context {
    _opaque: [u8; 0],
}

/// Records whether a buffer's contents are on the host, the device or both. Views share it.
pub struct tin_allocation {
    _opaque: [u8; 0],
}

/// One iteration of a parallel loop, as a hook sees it.
pub type tin_work = unsafe extern "C" fn(job: *mut c_void, index: i64);

/// How to set up a context. Apart from the version, 0 or NULL asks for the default.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct tin_context_options {
    /// `TIN_ABI_VERSION`.
    pub version: u32,
    /// How many threads run a parallel loop, the caller included; 0 means one for each core.
    pub threads: u32,
    /// How many bytes of kernel code stay loaded between calls, or `TIN_OFF`. The default is 32 MiB, or off if
    /// TINTYPE_CACHE_IN_MEM is 0.
    pub memory_cache_bytes: i64,
    /// How many bytes of built kernels are kept on disk, or `TIN_OFF`. The default is 256 MiB, or off if
    /// TINTYPE_CACHE_PERSISTENT is 0.
    pub disk_cache_bytes: i64,
    /// Where the disk cache is. The default is TINTYPE_CACHE_DIR, or else `tintype` in the user's cache folder.
    pub cache_dir: *const c_char,
    /// How many bytes of freed device memory are kept for reuse, or `TIN_OFF`. The default is a quarter of the
    /// device's memory.
    pub device_pool_bytes: i64,
    /// Passed to the hooks below, which any thread may call, several at once.
    pub user: *mut c_void,
    /// Gives pipelines their scratch memory: `bytes`, a positive multiple of 64, aligned to 64; or NULL.
    pub allocate: Option<unsafe extern "C" fn(user: *mut c_void, bytes: i64) -> *mut c_void>,
    /// Takes that memory back. Set both or neither.
    pub deallocate: Option<unsafe extern "C" fn(user: *mut c_void, data: *mut c_void)>,
    /// Runs parallel loops, in place of the context's threads. It calls `work(job, i)` once for each `i` from 0 to
    /// `count - 1`, on any threads, and returns when they all have. `work` may call the hook again.
    pub parallel_for: Option<unsafe extern "C" fn(user: *mut c_void, count: i64, work: tin_work, job: *mut c_void)>,
}

/// How often a context's caches had what it asked for, and which images it loaded. All the kernels
/// of a pipeline count as one.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct tin_cache_counts {
    /// `TIN_ABI_VERSION`, set by the caller.
    pub version: u32,
    /// Calls of a pipeline whose kernels were loaded already.
    pub memory_hits: u64,
    /// Calls that had to load them.
    pub memory_misses: u64,
    /// Builds that the disk cache saved.
    pub disk_hits: u64,
    /// Builds that it did not, while it was on.
    pub disk_misses: u64,
    /// Loads of a vendor binary from a pipeline's bundle, such as a cubin, in place of its portable form.
    pub binary_loads: u64,
    /// Such binaries that were built for the device, and that its driver refused.
    pub binary_refusals: u64,
    /// Loads of the portable form, which the driver compiled unless the disk cache had the result.
    pub portable_loads: u64,
}

/// A device as one API sees it.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tin_device_info {
    /// `TIN_ABI_VERSION`.
    pub version: u32,
    /// A `TIN_API_` constant.
    pub api: u32,
    /// Its place among that API's devices, of which the best is 0.
    pub index: u32,
    /// 1 if it runs kernels on the CPU, else 0.
    pub is_software: u32,
    /// What its driver calls it.
    pub name: [c_char; 256],
}

/// A kind of `tin_profile_row`: a pipeline, whose stages and kernels follow it.
pub const TIN_PROFILE_PIPELINE: u32 = 0;
/// A stage, with its updates.
pub const TIN_PROFILE_STAGE: u32 = 1;
/// A GPU kernel.
pub const TIN_PROFILE_KERNEL: u32 = 2;
/// All the context's copies to its GPU.
pub const TIN_PROFILE_TO_DEVICE: u32 = 3;
/// All its copies back.
pub const TIN_PROFILE_TO_HOST: u32 = 4;
/// The copies of a buffer that did not have the layout that the last pipeline was compiled for.
pub const TIN_PROFILE_REPACK: u32 = 5;

/// One row of a profile, with totals over all calls. What does not apply to its kind is 0.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tin_profile_row {
    /// The runtime's `TIN_ABI_VERSION`, which may be later than yours.
    pub version: u32,
    /// A `TIN_PROFILE_` constant.
    pub kind: u32,
    /// The pipeline's, stage's or kernel's name; "" for copies.
    pub name: *const c_char,
    /// A pipeline's calls, a kernel's launches, or the copies.
    pub count: u64,
    /// Its time on the clock.
    pub nanoseconds: u64,
    /// A pipeline's or stage's peak memory, or what was copied.
    pub bytes: u64,
    /// How many points of a stage were computed.
    pub points_computed: u64,
    /// How many the calls needed.
    pub points_needed: u64,
    /// How many threads were working, on average, during a stage; 0 if no sample saw it.
    pub threads: f64,
}

/// One dimension of a buffer.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct tin_dim {
    /// The first coordinate.
    pub min: i64,
    /// How many coordinates there are.
    pub extent: i64,
    /// The distance between neighbours, in elements. It may be negative, and for inputs 0.
    pub stride: i64,
}

/// Describes an array. For a view, copy it and change `host` and `dim`. It is the same in every version.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct tin_buffer {
    /// `TIN_ABI_VERSION`.
    pub version: u32,
    /// One of `TIN_BOOL` to `TIN_F64`.
    pub element: u32,
    /// How many entries of `dim` are in use.
    pub rank: u32,
    /// 0 or `TIN_BUFFER_READ_ONLY`.
    pub flags: u32,
    /// The element whose coordinates are the `min` of each dimension.
    pub host: *mut c_void,
    /// Set by `tin_buffer_track`; NULL for plain host memory.
    pub allocation: *mut tin_allocation,
    /// The dimensions, by convention the innermost first.
    pub dim: [tin_dim; TIN_MAX_RANK],
}

/// A scalar or a pointer in a slot of 8 bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub union tin_value {
    pub i64: i64,
    pub u64: u64,
    pub i32: i32,
    pub u32: u32,
    pub i16: i16,
    pub u16: u16,
    pub i8: i8,
    pub u8: u8,
    pub f32: f32,
    pub f64: f64,
    pub ptr: *mut c_void,
}

/// For generated code: the body of a parallel loop. Returns a status.
pub type tin_task =
    Option<unsafe extern "C" fn(context: *mut tin_context, index: i64, closure: *const tin_value) -> i32>;
