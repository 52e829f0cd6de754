//! The embedded language: typed handles over an untyped core, which builds an `ir::Program`.

mod any_expr;
mod boundary;
mod expr;
mod func;
mod graph;
mod input;
mod operators;
mod schedule;
mod types;

pub use any_expr::{AnyExpr, IntoAnyExpr};
pub use expr::{Expr, IntoExpr, lerp, select};
pub use func::{AnyFunc, Coords, Definition, Func};
pub use graph::Graph;
pub use input::{AnyInput, Input};
pub use schedule::{GpuTile, Loop, Schedule, Tile};
pub use types::{Bits, Float, Idx, Integer, Number, Scalar, Type, Value};

/// Keeps other crates from implementing a trait, so that it can grow.
mod sealed {
    pub trait Sealed {}
}
