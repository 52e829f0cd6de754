//! A language for fast image and array pipelines, and its compiler for CPUs and GPUs.
//!
//! An algorithm, built in a [`Graph`], says what each value is. A [`Schedule`] says where and when it
//! is computed, and never changes the answer. A [`Pipeline`] compiles the two for a [`Target`].
//!
//! ```
//! use tintype::{Buffer, Context, Graph, Pipeline, Target};
//!
//! let g = Graph::new();
//! let input = g.input::<u16, 2>("input");
//! let src = input.repeat_edge();
//! let blur_x = g.func("blur_x", |[x, y]| (src.at((x - 1, y)) + src.at((x, y)) + src.at((x + 1, y))) / 3);
//! let blur_y = g.func("blur_y", |[x, y]| (blur_x.at((x, y - 1)) + blur_x.at((x, y)) + blur_x.at((x, y + 1))) / 3);
//!
//! let [x, y] = blur_y.loops();
//! let mut cpu = g.schedule();
//! let (strip, _) = cpu.split(y, 8);
//! cpu.parallel(strip).vectorize(x, 32);
//! cpu.compute_at(blur_x, strip).vectorize(blur_x.loops()[0], 32);
//!
//! let blur = Pipeline::new("blur", input, blur_y).jit(&cpu, &Target::host())?;
//! let image = Buffer::from_fn([100, 50], |[x, y]| (x * y) as u16)?;
//! let mut out = Buffer::new([100, 50])?;
//! blur.run(&Context::new(), &image, &mut out)?;
//! assert_eq!(out.read()?[[10, 20]], 200);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | to | start from |
//! |---|---|
//! | write an algorithm | [`Graph`], then [`Func`], [`Expr`], [`Input`] and [`Domain`] |
//! | choose its types at run time | [`AnyFunc`], [`AnyExpr`] and the other `Any` types |
//! | schedule it | [`Schedule`], or [`Pipeline::auto_schedule`] |
//! | run it in this process | [`Pipeline::jit_auto`] or [`Pipeline::jit`], [`Buffer`] and [`Context`] |
//! | run it on images that are larger than memory | [`Pipeline::tiler`] |
//! | ship it without the compiler | [`Pipeline::emit_for_cargo`], [`Generators`] or [`Pipeline::emitter`] |
//! | see what it does | [`Pipeline::query`] and [`profiling`] |
//!
//! The features `image-0_25` and `ndarray-0_17` add conversions between buffers and the types of those crates.

mod auto;
mod codegen;
mod driver;
mod ir;
mod lang;
mod lower;

#[doc(hidden)]
pub use auto::Costs;
pub use auto::Machine;
pub use driver::{AnyInputValue, AnyParameter, Artifact, BufferOf, CompileError, CompileErrorKind, Compiled, Emitter};
pub use driver::{Generators, Pipeline, Query, Settings, TuneError, TuneProgress, Tuned, Tuner, Untyped};
pub use driver::{summary, tiles};
pub use ir::{Backend, Diagnostic, Layout, Location, ParseError, Storage, Tail, Target};
pub use lang::{
    AnyCombiner, AnyDomain, AnyExpr, AnyFunc, AnyInput, Combiner, Domain, Expr, Extern, Factored, FactoredScan, Func,
    GpuTile, Graph, Idx, Steps,
};
pub use lang::{Input, Loop, Owned, Place, Reduction, Schedule, Tile, Type, Update, lerp, mux, select};
pub use tintype_runtime::{AnyBuffer, Buffer, CacheCounts, Context, ContextOptions, Dim, Element, ElementType, Error};
pub use tintype_runtime::{ErrorKind, ExternError, ReadGuard, WriteGuard, f16, gpu, profiling};

/// The bounds in the language's signatures. Only generic code needs to name them, and no other crate can implement them.
pub mod traits {
    pub use crate::driver::{InputValues, OutputBuffers, Outputs, Parameters};
    pub use crate::lang::{Bits, Float, Integer, Number, Scalar, SizedInteger, Value, Weight, Widen};
    pub use crate::lang::{Coords, Definition, IntoAnyExpr, IntoExpr, IntoValue, IntoWeight, Ownable, Source};
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/tutorial.md")]
struct Tutorial;

#[cfg(doctest)]
#[doc = include_str!("../docs/automatic-schedules.md")]
struct AutomaticSchedules;

#[cfg(doctest)]
#[doc = include_str!("../docs/cookbook.md")]
struct Cookbook;

#[cfg(doctest)]
#[doc = include_str!("../docs/dependences.md")]
struct Dependences;

#[cfg(doctest)]
#[doc = include_str!("../docs/saved-schedules.md")]
struct SavedSchedules;

#[cfg(doctest)]
#[doc = include_str!("../docs/vectors.md")]
struct Vectors;

#[cfg(doctest)]
#[doc = include_str!("../docs/gpu-schedules.md")]
struct GpuSchedules;

#[cfg(doctest)]
#[doc = include_str!("../docs/profiling.md")]
struct Profiling;

#[cfg(doctest)]
#[doc = include_str!("../docs/runtime.md")]
struct Runtime;

#[cfg(doctest)]
#[doc = include_str!("../docs/devices.md")]
struct Devices;

#[cfg(doctest)]
#[doc = include_str!("../docs/large-images.md")]
struct LargeImages;

#[cfg(doctest)]
#[doc = include_str!("../docs/shipping.md")]
struct Shipping;

#[cfg(doctest)]
#[doc = include_str!("../docs/arithmetic.md")]
struct Arithmetic;
