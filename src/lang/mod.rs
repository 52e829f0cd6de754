//! The embedded language: typed handles over an untyped core, which builds an `ir::Program`.

mod any_expr;
mod bits;
mod boundary;
mod call;
mod combiner;
mod dimensions;
mod domain;
mod expr;
mod external;
mod fixed_point;
mod fold;
mod func;
mod graph;
mod input;
mod lookup;
mod operators;
mod owned;
mod powers;
mod product;
mod random;
mod recursion;
mod reduction;
mod remarks;
mod repetition;
mod schedule;
mod types;
mod update;

pub use any_expr::{AnyExpr, IntoAnyExpr};
pub use combiner::{AnyCombiner, Combiner};
pub use domain::{AnyDomain, Domain};
pub use expr::{Expr, IntoExpr, IntoWeight, lerp, mux, select};
pub use external::Extern;
pub use func::{AnyFunc, Coords, Definition, Func};
pub use graph::Graph;
pub use input::{AnyInput, Input};
pub(crate) use owned::private::Parts;
pub use owned::{Ownable, Owned};
pub use reduction::Reduction;
pub use repetition::Steps;
pub use schedule::{Factored, FactoredScan, GpuTile, Loop, Schedule, Source, Tile};
pub use types::{Bits, Float, Idx, Integer, Number, Scalar, SizedInteger, Type, Value, Weight, Widen};
pub use update::{IntoValue, Place, Update};

/// Keeps other crates from implementing a trait, so that it can grow.
mod sealed {
    pub trait Sealed {}
}
