//! The types that threads can update atomically.

use crate::ir::Scalar;

/// The remedy, if there are no atomic operations on one of these types.
pub fn missing_atomics(types: &[Scalar], on_gpu: bool) -> Option<&'static str> {
    match () {
        () if on_gpu && types.iter().any(|ty| ty.bits() != 32) => {
            Some("use `rfactor`, or a 32-bit type; GPU kernels have atomic operations on no other")
        }
        () if types.contains(&Scalar::F16) => Some("use `rfactor`; there are no atomic operations on f16"),
        () => None,
    }
}

/// Whether the lanes of a GPU can share a running total.
pub const LANES_SCAN: bool = false;
