//! Takes a pipeline through lowering and the back ends, and runs the result.

mod adaptive;
mod amdgpu;
mod arguments;
mod artifact;
mod automatic;
mod c_compiler;
mod cargo;
mod compile;
mod emit;
mod error;
mod files;
mod forms;
mod generator;
mod imports;
mod interpret;
mod jit;
mod kernels;
mod listing;
mod objects;
mod oversized;
mod pipeline;
mod ptxas;
mod query;
mod report;
mod saved_schedules;
#[cfg(feature = "_simulator")]
mod simulation;
pub mod summary;
#[cfg(test)]
mod tests;
pub mod tiles;
mod toolchain;
mod tune;
mod variants;

pub use arguments::{AnyInputValue, AnyParameter, BufferOf, InputValues, OutputBuffers, Outputs, Parameters, Untyped};
pub use artifact::Artifact;
pub use emit::Emitter;
pub use error::{CompileError, CompileErrorKind};
pub use generator::{Generators, Settings};
pub use jit::Compiled;
pub use pipeline::Pipeline;
pub use query::Query;
pub use tune::{TuneError, TuneProgress, Tuned, Tuner};
