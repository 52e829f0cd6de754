//! What a back end can do, which guides legalisation.

use super::{Op, Type};

#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// The width of the widest vector. A legal vector has a power of two of lanes and may be
    /// narrower. Zero stands for no vectors at all.
    pub vector_bytes: u32,
    pub fused_multiply_add: bool,
    /// Whether the back end takes `op` giving the first type from a first operand of the second.
    /// It is asked about `MulHigh`, on scalars too, and about these on vectors: `Mul`, `Min`, `Max`,
    /// `Shl` and `Shr` by a count that differs between lanes, `Cast`, `Convert`, `Floor`, `Ceil`,
    /// `Round`, `Trunc`, `Permute`. What it declines is expanded, or done lane by lane. It must take
    /// integer casts that keep, double or halve the width. It never sees a vector `TruncDiv` or `TruncRem`.
    pub has: fn(Op, Type, Type, u32) -> bool,
}

impl Capabilities {
    pub fn has(&self, op: Op, to: Type, from: Type) -> bool {
        (self.has)(op, to, from, self.vector_bytes)
    }
}
