//! The machine and the target in the cost model's terms.

use super::Machine;
use super::costs::Costs;
use crate::ir::{MathFn, Op, Scalar, Target};

/// How the elements that neighbouring lanes or threads touch lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Dense,
    /// Dense, but for a boundary condition.
    Clamped,
    /// At a small stride, or with repeats.
    Shuffled,
    /// Anywhere in a table that fits a few registers.
    LookedUp,
    Gathered,
    /// Down a column, with a cache line for each.
    Strided,
}

#[derive(Clone, Copy)]
pub struct Device {
    pub is_gpu: bool,
    pub vector_bytes: u32,
    pub vector_registers: u32,
    pub threads: f64,
    pub cache_bytes: [f64; 3],
    /// The most that a GPU's block has.
    pub block_threads: i64,
    pub shared_bytes: f64,
    pub costs: Costs,
}

/// Of a step that waits for the one before.
pub const LATENCY: f64 = 3.0;
/// A server reports the caches of all its chiplets, and a virtual machine those that it shares with others.
const MAX_CACHE_BYTES: f64 = 32.0 * 1024.0 * 1024.0;
const ALLOCATION_COST: f64 = 150.0;
/// A buffer smaller than this mostly stays in a GPU's cache from one kernel to the next.
const GPU_CACHE_BYTES: f64 = 10e6;

/// Only to turn costs into times, for show.
const CYCLES_A_SECOND: f64 = 3e9;
const GPU_INSTRUCTIONS_A_SECOND: f64 = 2.5e13;

impl Device {
    pub fn new(target: &Target, machine: &Machine, costs: Costs, is_gpu: bool) -> Device {
        let features = target.platform.features;
        Device {
            is_gpu,
            vector_bytes: features.vector_bytes(),
            vector_registers: features.vector_registers() as u32,
            threads: if is_gpu { 1.0 } else { machine.threads as f64 },
            cache_bytes: machine.cache_bytes.map(|bytes| (bytes as f64).min(MAX_CACHE_BYTES)),
            block_threads: 1 << machine.block_threads.ilog2(),
            shared_bytes: machine.shared_bytes as f64,
            costs,
        }
    }

    pub fn seconds(&self, cost: f64) -> f64 {
        cost / if self.is_gpu { GPU_INSTRUCTIONS_A_SECOND } else { CYCLES_A_SECOND }
    }

    /// For one register, or one scalar. `has_fixed_divisor` is whether a last operand is the same in all lanes.
    pub fn operation(&self, op: Op, ty: Scalar, has_fixed_divisor: bool) -> f64 {
        use MathFn::*;
        let instructions = match op {
            Op::Const(_) | Op::Var(_) | Op::Likely | Op::Bitcast | Op::Local(..) => 0.0,
            Op::Div | Op::Mod if !ty.is_float() => [20.0, 4.0][usize::from(has_fixed_divisor)],
            Op::Div | Op::Sqrt => 8.0,
            Op::Math(FastSin | FastCos | FastExp | FastLog) => 12.0,
            Op::Math(Pow | Atan2) => 60.0,
            Op::Math(_) => 25.0,
            Op::Cast => 1.5,
            _ => 1.0,
        };
        instructions * if self.is_gpu { self.costs.gpu_operation } else { self.costs.operation }
    }

    /// Of a load or a store, for each of its points. `registers` is the share of a register that a point takes.
    pub fn access(&self, access: Access, registers: f64) -> f64 {
        let costs = &self.costs;
        match access {
            // Only until a kernel has its patches.
            Access::Dense | Access::Clamped | Access::Shuffled | Access::LookedUp if self.is_gpu => costs.gpu_line,
            Access::Gathered if self.is_gpu => 4.0 * costs.gpu_line,
            Access::Strided if self.is_gpu => 16.0 * costs.gpu_line,
            Access::Dense | Access::Clamped => costs.dense * registers,
            Access::Shuffled => costs.shuffled * registers,
            Access::LookedUp => 0.25,
            Access::Gathered => costs.gathered,
            Access::Strided => costs.strided,
        }
    }

    /// The time to write a stage at the root, and to read it back.
    pub fn round_trip(&self, bytes: f64) -> f64 {
        let ([_, own, shared], costs) = (self.cache_bytes, &self.costs);
        match () {
            () if self.is_gpu => costs.gpu_launch + 2.0 * costs.gpu_streamed_byte * self.streamed(bytes),
            () if bytes <= own / 2.0 => ALLOCATION_COST + bytes * costs.trip_in_core / self.threads,
            () if bytes <= shared / 4.0 => bytes * costs.trip_in_cache / self.threads,
            // A few cores use up the bandwidth of memory.
            () => bytes * costs.trip_in_memory / self.threads.min(6.0),
        }
    }

    /// How many of a buffer's bytes a kernel takes from memory, and not from the cache.
    pub fn streamed(&self, bytes: f64) -> f64 {
        if bytes < GPU_CACHE_BYTES { 0.5 * bytes } else { bytes }
    }

    /// For each byte that a task reads or writes of a buffer of this size.
    pub fn transfer(&self, bytes: f64) -> f64 {
        if self.is_worth_streaming(bytes) { self.costs.streamed_byte } else { self.costs.cached_byte }
    }

    pub fn fits_own_cache(&self, bytes: f64) -> bool {
        bytes <= self.cache_bytes[1]
    }

    /// Whether an output is too large for the caches to keep.
    pub fn is_worth_streaming(&self, bytes: f64) -> bool {
        bytes > self.cache_bytes[2] / 2.0
    }
}
