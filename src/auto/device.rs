//! The cost model's constants. On a CPU a cost is in cycles of one core. On a GPU it is in instructions of one thread.

use super::Machine;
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

/// What the stages of one task ask of the caches.
#[derive(Clone, Copy, Default)]
pub struct Load {
    /// The bytes that are live throughout.
    lasting: f64,
    /// Those of the stages that are freed after their last use: all, and the largest.
    passing: [f64; 2],
    /// The bytes that are written to the working set, and read back.
    pub passed: f64,
    /// Any other cost that is not arithmetic.
    pub overhead: f64,
}

impl Load {
    pub fn with_overhead(overhead: f64) -> Load {
        Load { overhead, ..Load::default() }
    }

    pub fn hold(&mut self, bytes: f64, is_lasting: bool) {
        match is_lasting {
            true => self.lasting += bytes,
            false => self.passing = [self.passing[0] + bytes, self.passing[1].max(bytes)],
        }
    }

    /// Few of the stages that are computed one after another are live at once.
    fn working_set(self) -> f64 {
        self.lasting + self.passing[0].min(3.0 * self.passing[1])
    }
}

#[derive(Clone, Copy)]
pub struct Device {
    pub is_gpu: bool,
    pub vector_bytes: u32,
    pub vector_registers: u32,
    pub threads: f64,
    cache_bytes: [f64; 3],
}

/// To start an innermost loop, with its bounds, its edges and its tail.
pub const ROW_COST: f64 = 25.0;
/// To start on a row in memory that the hardware has not prefetched.
pub const SEGMENT_COST: f64 = 60.0;
/// For each load through a boundary condition, at the two ends of a row.
pub const EDGE_COST: f64 = 16.0;
/// Of a step that waits for the one before.
pub const LATENCY: f64 = 3.0;
/// Mostly for the streams from memory to start again.
const TASK_COST: f64 = 1500.0;
/// A server reports the caches of all its chiplets, and a virtual machine those that it shares with others.
const MAX_CACHE_BYTES: f64 = 32.0 * 1024.0 * 1024.0;
/// To wake the other threads, and wait for them.
const PARALLEL_COST: f64 = 30_000.0;
const ALLOCATION_COST: f64 = 150.0;

/// Only to turn costs into times, for show.
const CYCLES_A_SECOND: f64 = 3e9;
const GPU_INSTRUCTIONS_A_SECOND: f64 = 2.5e13;

const GPU_THREAD_COST: f64 = 30.0;
/// With fewer threads than this, a kernel takes no less time.
const GPU_THREADS: f64 = 100_000.0;
const GPU_LAUNCH_COST: f64 = 6e7;
const GPU_CACHE_BYTES: f64 = 10e6;
const GPU_REGISTER_BYTES: f64 = 640.0;

impl Device {
    pub fn new(target: &Target, machine: &Machine, is_gpu: bool) -> Device {
        let features = target.platform.features;
        Device {
            is_gpu,
            vector_bytes: features.vector_bytes(),
            vector_registers: features.vector_registers() as u32,
            threads: if is_gpu { 1.0 } else { machine.threads as f64 },
            cache_bytes: machine.cache_bytes.map(|bytes| (bytes as f64).min(MAX_CACHE_BYTES)),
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
        if self.is_gpu { instructions } else { 0.4 * instructions }
    }

    /// Of a load or a store, for each of its points. `registers` is the share of a register that a point takes.
    pub fn access(&self, access: Access, registers: f64) -> f64 {
        match access {
            Access::Dense | Access::Clamped | Access::LookedUp if self.is_gpu => 3.0,
            Access::Shuffled if self.is_gpu => 4.0,
            Access::Gathered if self.is_gpu => 12.0,
            Access::Strided if self.is_gpu => 24.0,
            Access::Dense | Access::Clamped => 0.8 * registers,
            Access::Shuffled => 2.5 * registers,
            Access::LookedUp => 0.25,
            Access::Gathered => 1.2,
            Access::Strided => 2.0,
        }
    }

    /// The time to write a stage at the root, and to read it back.
    pub fn round_trip(&self, bytes: f64) -> f64 {
        let [_, own, shared] = self.cache_bytes;
        match () {
            () if self.is_gpu => bytes * if bytes < GPU_CACHE_BYTES { 12.0 } else { 24.0 },
            () if bytes <= own / 2.0 => ALLOCATION_COST + bytes * 0.08 / self.threads,
            () if bytes <= shared / 4.0 => bytes * 0.25 / self.threads,
            // A few cores use up the bandwidth of memory.
            () => bytes * 0.5 / self.threads.min(6.0),
        }
    }

    /// For each byte that a task reads or writes of a buffer of this size.
    pub fn transfer(&self, bytes: f64) -> f64 {
        if bytes <= self.cache_bytes[2] / 2.0 { 0.05 } else { 0.15 }
    }

    pub fn fits_own_cache(&self, bytes: f64) -> bool {
        bytes <= self.cache_bytes[1]
    }

    /// Whether an output is too large for the caches to keep.
    pub fn is_worth_streaming(&self, bytes: f64) -> bool {
        bytes > self.cache_bytes[2] / 2.0
    }

    /// The time of `tasks` that each do `work`, and whether threads then share them. On a GPU a task is a thread.
    pub fn time(&self, tasks: f64, work: f64, load: Load) -> (f64, bool) {
        let spilled = |capacity: f64| (1.0 - capacity / load.working_set()).max(0.0);
        if self.is_gpu {
            let thread = (work + GPU_THREAD_COST) * (1.0 + 4.0 * spilled(GPU_REGISTER_BYTES));
            return (GPU_LAUNCH_COST + thread * tasks.max(GPU_THREADS), true);
        }
        let byte_cost = 0.03 * spilled(0.8 * self.cache_bytes[0])
            + 0.08 * spilled(0.6 * self.cache_bytes[1])
            + 0.5 * spilled(self.cache_bytes[2] / (4.0 * self.threads));
        let task = work + load.overhead + load.passed * byte_cost + TASK_COST;
        // Threads do not start together, or run equally fast, so at the end some wait for a part of a task. Past
        // a dozen tasks each, smaller ones only make neighbours contend for cache lines.
        let each = tasks / self.threads;
        let turns = each.ceil().max(each + 0.3).max(each * 1.025);
        let (serial, parallel) = (task * tasks, task * turns + PARALLEL_COST);
        (serial.min(parallel), parallel < serial)
    }
}
