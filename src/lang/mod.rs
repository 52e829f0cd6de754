//! The embedded language: typed handles over an untyped core, which builds an `ir::Program`.

mod any_expr;
mod bits;
mod boundary;
mod expr;
mod fixed_point;
mod func;
mod graph;
mod input;
mod operators;
mod product;
mod random;
mod schedule;
mod types;

pub use any_expr::{AnyExpr, IntoAnyExpr};
pub use expr::{Expr, IntoExpr, lerp, select};
pub use func::{AnyFunc, Coords, Definition, Func};
pub use graph::Graph;
pub use input::{AnyInput, Input};
pub use schedule::{GpuTile, Loop, Schedule, Tile};
pub use types::{Bits, Float, Idx, Integer, Number, Scalar, SizedInteger, Type, Value, Weight, Widen};

/// Keeps other crates from implementing a trait, so that it can grow.
mod sealed {
    pub trait Sealed {}
}
