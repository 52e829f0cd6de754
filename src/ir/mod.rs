//! Everything the language, the passes and the back ends share: algorithms and schedules as data,
//! expressions, statements, targets, and the analyses over them.

mod boundary;
mod capabilities;
mod combiner;
mod diagnostic;
mod dimensions;
mod evaluate;
mod expr;
mod gpu_target;
pub mod interpret;
mod interval;
mod lanes;
mod linear;
mod location;
pub mod loops;
pub mod math;
mod message;
mod module;
mod naming;
mod note;
mod op;
mod order;
mod pass;
mod print;
mod program;
mod promises;
mod prove;
mod range;
mod recursion;
mod repetition;
mod rewrite;
mod schedule;
mod show;
mod signature;
mod simplify;
mod snapshot;
mod stage;
mod stmt;
mod tape;
mod target;
#[cfg(test)]
mod tests;
mod types;
mod verify;
mod walk;

pub use boundary::*;
pub use capabilities::*;
pub use combiner::*;
pub use diagnostic::*;
pub use dimensions::dimension_name;
pub use evaluate::*;
pub use expr::*;
pub use gpu_target::{Gpu, GpuApi, VendorBinary};
pub use interval::*;
pub use lanes::ANY_LANE;
pub use linear::*;
pub use location::{Location, brief};
pub use message::*;
pub use module::*;
pub use naming::*;
pub use note::*;
pub use op::*;
pub use pass::*;
pub use print::{Names, field_path};
pub use program::*;
pub use prove::gcd;
pub use range::*;
pub use recursion::*;
pub use repetition::*;
pub use rewrite::*;
pub use schedule::*;
pub use signature::*;
pub use stage::*;
pub use stmt::*;
pub use tape::{MathTapes, Tape};
pub use target::*;
pub use types::*;
pub use verify::*;

/// For look-ups only. A map that is iterated is an `IndexMap`, so that output never varies.
pub type Map<K, V> = rustc_hash::FxHashMap<K, V>;
pub type Set<K> = rustc_hash::FxHashSet<K>;

/// Runs one step of a recursion whose depth the user controls, on a stack that grows as needed.
pub fn recurse<R>(step: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(256 << 10, 4 << 20, step)
}

macro_rules! id_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(u32);

        impl $name {
            pub fn new(index: usize) -> Self {
                Self(index as u32)
            }

            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}
use id_type;
