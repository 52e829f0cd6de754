//! Pipelines that were compiled ahead of time, in C and C++ programs.

mod build_scripts;
mod c_abi;
mod compiler_flags;
mod float_modes;
mod forms;
mod halide_buffers;
pub mod project;
mod repacking;
mod shaders;
mod unwinding;
mod variants;
