//! What a back end can do, which guides legalisation.

use super::{Features, GpuApi, Op, Scalar, Type};

#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    pub features: Features,
    /// The width of the widest vector. A legal vector has a power of two of lanes and may be
    /// narrower. Zero stands for no vectors at all.
    pub vector_bytes: u32,
    pub fused_multiply_add: bool,
    /// The narrowest vector that it can store past the caches, if any.
    pub streamed_bytes: Option<u32>,
    /// Whether a prefetch cannot fault. If it can, it must be given an element that exists.
    pub prefetches_anywhere: bool,
    /// Whether the back end takes `op` giving the first type from a first operand of the second.
    /// It is asked about `MulHigh`, on scalars too, and about these on vectors: `Mul`, `Min`, `Max`,
    /// `Shl` and `Shr` by a count that differs between lanes, `Cast`, `Convert`, `Floor`, `Ceil`,
    /// `Round`, `Trunc`, `Average` to `MulHalves`, `Permute`, `PermutePair`, `PermuteBytes`, `Pack`, `LoadFirst`, which
    /// stands for its store too, and `Gather` from its offsets, which stands for `GatherWords` too. What it declines is
    /// expanded, or done lane by lane. It must take integer casts that keep, double or halve the width. It never
    /// sees a vector `TruncDiv` or `TruncRem`.
    pub has: fn(Features, Op, Type, Type) -> bool,
}

impl Capabilities {
    pub fn has(&self, op: Op, to: Type, from: Type) -> bool {
        (self.has)(self.features, op, to, from)
    }

    /// Whether it takes `op` on the pieces that vectors of `ty` are cut into.
    pub fn has_in_pieces(&self, op: Op, ty: Type) -> bool {
        let piece = self.piece_of(ty);
        piece.is_vector() && self.has(op, piece, piece)
    }

    pub fn vector_registers(&self) -> usize {
        self.features.vector_registers()
    }

    pub fn piece_of(&self, ty: Type) -> Type {
        ty.with_lanes(ty.lanes.min((self.vector_bytes / ty.scalar.bytes()).max(1) as u16))
    }
}

/// What the kernels of one API can do, and what its drivers get wrong. Nothing about the host enters into it.
#[derive(Debug)]
pub struct KernelCapabilities {
    pub name: &'static str,
    /// `Stmt::Exchange` and `Op::SubgroupWidth`.
    pub subgroups: bool,
    /// Loads and stores of vectors.
    pub wide_accesses: bool,
    /// Whether a buffer can be indexed in 64 bits.
    pub wide_indices: bool,
    /// Whether the values of `gpu_constant` can be put into the code as it is loaded.
    pub load_time_constants: bool,
    pub fused_multiply_add: bool,
    /// Whether that has IEEE's bits on every device. Vulkan may round the product, and OpenCL may flush subnormal numbers.
    pub exact_fma: bool,
    /// Whether it has this `StoreMode::Atomic` on a type of 32 or 64 bits. A sum of `f32` may flush subnormal numbers.
    pub has_atomic: fn(Op, Scalar) -> bool,
    /// Whether a plain load may meet other threads' atomic updates.
    pub loads_may_race: bool,
    /// Whether the host code must find out if a driver reached `ITERATION_LIMIT`, as no runtime of ours does.
    pub checks_iterations: bool,
    /// Those that legalising works around. A back end sees to the faults in code that it alone writes.
    pub faults: &'static [DriverFault],
}

/// Mesa's software driver gives a thread this many iterations for all its loops, and after that ends each loop at once.
pub const ITERATION_LIMIT: i64 = 65_535;

/// Integer operations that a driver compiles wrongly. All were seen in NVIDIA's 580.178.04, on Hopper.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriverFault {
    /// `max(a, max(b, -b))` loses its negation.
    NegationInMaximum,
    /// A comparison of 8 or 16 bits is fused with a `max` of the same values, and comes out wrong.
    NarrowComparison,
    /// An `i8` that is a negation gets the wrong sign.
    NegatedByte,
    /// Where shifts swap two bytes, the result is left undefined.
    ByteSwap,
    /// The lowest of 64 bits is tested wrongly, even through a cast to fewer.
    LowestBit,
    /// The low half of a float that was converted to 64 bits is taken by converting it to 32, which saturates.
    NarrowedConversion,
    /// The constants of a 32-bit index are summed, where they may wrap, and then added to the address in 64 bits.
    WrappedOffset,
}

impl KernelCapabilities {
    const VULKAN: Self = Self {
        name: "vulkan",
        subgroups: true,
        wide_accesses: true,
        wide_indices: false,
        load_time_constants: true,
        fused_multiply_add: true,
        exact_fma: false,
        has_atomic: |op, ty| ty.is_integer() && op != Op::Mul,
        loads_may_race: true,
        checks_iterations: false,
        faults: &[
            DriverFault::NegationInMaximum,
            DriverFault::NarrowComparison,
            DriverFault::NegatedByte,
            DriverFault::ByteSwap,
            DriverFault::LowestBit,
            DriverFault::NarrowedConversion,
        ],
    };

    const CUDA: Self = Self {
        name: "cuda",
        wide_indices: true,
        exact_fma: true,
        has_atomic: |op, ty| op == Op::Add || (ty.is_integer() && op != Op::Mul),
        faults: &[DriverFault::NegationInMaximum],
        ..Self::VULKAN
    };

    const OPENCL: Self = Self {
        name: "opencl",
        wide_indices: true,
        // The rest on 64 bits would need a second extension.
        has_atomic: |op, ty| ty.is_integer() && (op == Op::Add || (op != Op::Mul && ty.bits() == 32)),
        loads_may_race: false,
        faults: &[DriverFault::NegationInMaximum, DriverFault::NarrowComparison, DriverFault::WrappedOffset],
        ..Self::VULKAN
    };

    /// Plain WGSL has no subgroups, and fixes the type through which a buffer is accessed. Another runtime compiles
    /// the shaders as they are, and may hand them to Vulkan's drivers whichever API the target names.
    pub const SHADERS: Self = Self {
        name: "shaders",
        subgroups: false,
        wide_accesses: false,
        load_time_constants: false,
        checks_iterations: true,
        ..Self::VULKAN
    };

    pub fn of(api: GpuApi) -> &'static Self {
        match api {
            GpuApi::Vulkan => &Self::VULKAN,
            GpuApi::Cuda => &Self::CUDA,
            GpuApi::OpenCl => &Self::OPENCL,
        }
    }

    pub fn has_fault(&self, fault: DriverFault) -> bool {
        self.faults.contains(&fault)
    }
}
