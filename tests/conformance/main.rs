//! Every back end against the reference interpreter, through the public API alone.
//!
//! Each case is compiled by Cranelift and by the C back end, for the CPU and each GPU API, and run on
//! buffers of several sizes, origins and strides. Each must give the interpreter's bits.
//! Every kernel must also pass its API's validator.
//!
//! The CPUs are this one, the older ones that it can stand in for, and aarch64 under qemu-user.
//! A case for GPUs is also exported as WGSL and run through wgpu, on the machine named `wgsl`.
//!
//! The binary needs no other file, so it can be copied to a machine with a GPU. A missing C compiler,
//! Vulkan or OpenCL driver or validator is a failure when `CI` is set, and is otherwise reported and
//! skipped. CUDA needs a real GPU, so its absence is never a failure.
//! `TINTYPE_TEST_ONLY` keeps the machines whose names contain all its words, as in
//! `TINTYPE_TEST_ONLY="cranelift vulkan"`.
//!
//! To save time, only some cases go to other CPUs and OpenCL, and only some schedules of each to the C compiler.
//! `TINTYPE_TEST_EVERYTHING=1` tries every case and schedule on every machine; use it after changing
//! legalisation or a back end.

mod aarch64;
mod accesses;
mod atomics;
mod automatic;
mod boundaries;
mod bounds;
mod bundles;
mod casts;
mod chunked_scans;
mod combiners;
mod dependences;
mod directives;
mod drivers;
mod effects;
mod fast_math;
mod fixed_point;
mod fuzzed;
mod gpu;
mod harness;
mod idioms;
mod inline_reductions;
mod kernel_vectors;
mod kernels;
mod lanes;
mod layouts;
mod math;
mod memoized;
mod merging;
mod operators;
mod overflow;
mod owned;
mod parameters;
mod pitfalls;
mod placement;
mod powers;
mod profiles;
mod random;
mod recursion;
mod registered;
mod repetition;
mod schedule_pitfalls;
mod shaders;
mod skipping;
#[path = "../support/mod.rs"]
mod support;
mod tiles;
mod tuning;
mod validation;
mod vector_memory;
mod vector_updates;
mod vocabulary;
mod windows;
