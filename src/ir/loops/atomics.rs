//! What the lanes of a GPU can do.

/// Whether the lanes of a GPU can share a running total.
pub const LANES_SCAN: bool = true;
