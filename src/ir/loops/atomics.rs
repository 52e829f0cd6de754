//! The types that threads can update atomically.

use crate::ir::Scalar;

/// The remedy, if there are no atomic operations on one of these types. There are on all.
pub fn missing_atomics(_: &[Scalar], _on_gpu: bool) -> Option<&'static str> {
    None
}

/// Whether the lanes of a GPU can share a running total.
pub const LANES_SCAN: bool = false;
