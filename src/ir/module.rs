//! What lowering gives the back ends: functions, constant data and kernels.

use super::{
    Block, Callee, Diagnostic, ExprId, Exprs, KernelCapabilities, Location, Map, Memory, Op, Scalar, Stmt, Target,
    Type, VarId, id_type,
};

id_type!(FunctionId);
id_type!(DataId);

#[derive(Clone, Debug)]
pub struct Module {
    /// The entry function's name, a C identifier.
    pub name: String,
    pub target: Target,
    pub exprs: Exprs,
    /// The entry's parameters after the context, in order.
    pub parameters: Vec<Parameter>,
    /// The entry comes first; the rest are tasks, each after its caller.
    pub functions: Vec<Function>,
    pub data: Vec<Data>,
    pub offloaded: Option<Offloaded>,
    /// What extern stages call. A packed entry takes a handle for each, after its parameters.
    pub externs: Vec<Extern>,
    /// Where the code falls short of what the schedule asked for.
    pub warnings: Vec<Diagnostic>,
    /// Modules with the same parameters, of which the entry calls one. They go in the same file, unexported.
    pub variants: Vec<Module>,
}

#[derive(Clone, Debug)]
pub struct Extern {
    pub callee: Callee,
    /// How many buffers it takes.
    pub buffers: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub name: String,
    pub element: Scalar,
    pub kind: ParameterKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    Scalar,
    /// These two are passed as pointers to `tin_buffer`.
    Input {
        rank: usize,
    },
    Output {
        rank: usize,
    },
}

/// A host function that returns an `i32` status. The first parameter is the context. A task has the
/// signature of `tin_task`.
#[derive(Clone, Debug)]
pub struct Function {
    /// What a task works on, in the user's words.
    pub description: String,
    pub params: Vec<VarId>,
    /// Runs first; what it binds is in scope for both other blocks. It has no `Return`.
    pub prologue: Block,
    /// Ends with a `Return`.
    pub body: Block,
    /// Runs at every `Return`. It has no `Return`.
    pub finally: Block,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Data {
    /// Followed by a NUL in memory, and free of them.
    Text(String),
    /// Aligned to 64 bytes.
    Bytes(Vec<u8>),
}

/// The kernels that lowering took out of the host's functions. Before a host back end runs, the
/// driver compiles them, stores the result in `bundle`, and removes this from the module.
#[derive(Clone, Debug)]
pub struct Offloaded {
    /// One for each API, in the target's order. They differ only in the kernels' bodies, so one launch suits all.
    pub sets: Vec<KernelSet>,
    pub bundle: DataId,
    /// A variable that no statement binds, for the driver to bind to the bundle's size.
    pub bundle_size: VarId,
    /// How many constants the host gives when it has the kernels loaded.
    pub constants: u32,
}

/// A module's kernels, for one API.
#[derive(Clone, Debug)]
pub struct KernelSet {
    pub capabilities: &'static KernelCapabilities,
    /// A copy of the module's, made at offload. Operands are ordered by age, so in a shared arena the work on the host's
    /// code or on another API's would change these kernels.
    pub exprs: Exprs,
    pub kernels: Vec<Kernel>,
}

/// The most that a kernel loads or stores at once.
pub const MAX_ACCESS_BYTES: u32 = 16;

/// The code of one thread. It has `Let`, `Store`, serial `For`, `Break`, `If`, `Barrier`, `Exchange`, `Note` and
/// constant `Allocate` statements; barriers are reached by all threads of a block alike.
/// Indices are counted from a buffer's first element, and may be negative. They are `i32`, except into the kernel's
/// `buffers` for a target with `large_buffers`.
///
/// Arithmetic is scalar. A vector has 2 or 4 lanes, and is only loaded, stored, built or taken apart. In memory it
/// is aligned to its size, given that shared allocations, whose sizes are multiples of `MAX_ACCESS_BYTES`, are too.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The stage it computes.
    pub name: String,
    /// The directive that made it.
    pub location: Option<Location>,
    pub buffers: Vec<KernelBuffer>,
    /// Each is 32 or 64 bits wide and fills the low bytes of a `tin_value`.
    pub scalars: Vec<VarId>,
    /// The first of the scalars. It is always 0, which no driver's compiler can know.
    pub zero: VarId,
    /// The scalars that are also among the module's constants, with their places there.
    pub constants: Map<VarId, u32>,
    /// `i32` variables for the block's place in the grid and the thread's place in the block.
    pub block_ids: [VarId; 3],
    pub thread_ids: [VarId; 3],
    pub threads: [u32; 3],
    /// Whether `fast_math` has relaxed all its floats, so that it need not keep subnormal numbers.
    pub may_flush: bool,
    /// Whether the last scalar is a bound on a thread's iterations, for the host alone.
    pub has_iteration_bound: bool,
    pub body: Block,
}

#[derive(Clone, Copy, Debug)]
pub struct KernelBuffer {
    pub var: VarId,
    /// Never `Bool`, `F16` or `Idx`: those are stored as integers.
    pub element: Scalar,
    pub written: bool,
    /// Whether the threads of a block pass values through it, so that barriers must order its accesses too.
    pub is_common: bool,
}

impl Kernel {
    /// `Op::SubgroupWidth` on NVIDIA's GPUs, whose warps hold consecutive threads. All 32 must take part in a shuffle.
    pub fn warp_width(&self) -> u32 {
        if self.threads.iter().product::<u32>().is_multiple_of(32) { 32 } else { 1 }
    }

    pub fn exchanges(&self) -> bool {
        super::contains(&self.body, &|stmt| matches!(stmt, Stmt::Exchange { .. }))
    }

    pub fn fences_device_memory(&self) -> bool {
        self.buffers.iter().any(|buffer| buffer.is_common)
    }

    pub fn shared_bytes(&self, exprs: &Exprs) -> u32 {
        shared_bytes_in(exprs, &self.body)
    }
}

pub fn shared_bytes_in(exprs: &Exprs, body: &[Stmt]) -> u32 {
    let mut total = 0i64;
    super::visit(body, &mut |stmt| {
        if let Stmt::Allocate { element, count, memory: Memory::Shared, .. } = stmt {
            // One that is sized at launch takes only what is left.
            total += exprs.as_idx(*count).unwrap_or(0) * i64::from(element.bytes());
        }
    });
    total.try_into().unwrap_or(u32::MAX)
}

impl Parameter {
    /// The element type's number in the C ABI.
    pub fn element_code(&self) -> u32 {
        self.element.element().expect("a parameter has an element type").code()
    }
}

impl Module {
    /// What its variants are for, or else itself, as a command line lists them.
    pub fn targets(&self) -> String {
        let modules = if self.variants.is_empty() { std::slice::from_ref(self) } else { &self.variants };
        modules.iter().map(|module| module.target.machine()).collect::<Vec<_>>().join(",")
    }

    pub fn entry(&self) -> &Function {
        &self.functions[0]
    }

    pub fn kernel_sets(&self) -> &[KernelSet] {
        self.offloaded.as_ref().map_or(&[], |offloaded| &offloaded.sets)
    }

    pub fn kernel_sets_mut(&mut self) -> &mut [KernelSet] {
        self.offloaded.as_mut().map_or(&mut [], |offloaded| &mut offloaded.sets)
    }

    pub fn add_data(&mut self, data: Data) -> DataId {
        self.data.push(data);
        DataId::new(self.data.len() - 1)
    }
}

/// The address of a new constant string in `data`.
pub fn text_constant(exprs: &mut Exprs, data: &mut Vec<Data>, text: &str) -> ExprId {
    data.push(Data::Text(text.replace('\0', "\\0")));
    exprs.intern(Op::DataAddress(DataId::new(data.len() - 1)), Type::PTR, &[])
}

/// The functions that generated code calls, most of them in the runtime's C ABI. The context is their first argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Runtime {
    CheckVersion,
    CanRun,
    SwapFloatMode,
    /// The entry of one of the module's variants.
    Variant(usize),
    CheckBuffer,
    CheckDisjoint,
    CheckAllDisjoint,
    Alloc,
    Free,
    ParallelFor,
    ParallelForWithStack,
    Error,
    Print,
    Repack,
    MemoFetch,
    MemoKeep,
    /// One of the module's externs, by its symbol.
    Extern(usize),
    /// An extern, by a handle that the driver passed in.
    Callback,
    /// Fails if a flag of the driver's is set.
    Poll,
    BufferTrack,
    BufferScratch,
    BufferRelease,
    CopyToDevice,
    CopyToHost,
    ClaimOnDevice,
    ClaimOnHost,
    BeginOutput,
    EndOutputs,
    AbandonOutputs,
    InitializeKernels,
    ReleaseKernels,
    Run,
    ProfileBegin,
    ProfileEnd,
    ProfileBeginTask,
    ProfileEndTask,
    ProfilePhase,
    ProfileMemory,
    ProfileDevice,
    ProfileRun,
}

impl Runtime {
    pub const CALLBACK: &str = "tin_jit_callback";
    pub const POLL: &str = "tin_jit_poll";

    pub fn symbol(self, module: &Module) -> &str {
        match self {
            Self::Extern(index) => module.externs[index].callee.symbol.as_deref().expect("lowering checked it"),
            Self::Variant(index) => &module.variants[index].name,
            Self::CanRun => "tin_can_run",
            Self::SwapFloatMode => "tin_swap_float_mode",
            Self::Callback => Self::CALLBACK,
            Self::Poll => Self::POLL,
            Self::Print => "tin_print",
            Self::Repack => "tin_repack",
            Self::MemoFetch => "tin_memo_fetch",
            Self::MemoKeep => "tin_memo_keep",
            Self::CheckVersion => "tin_check_version",
            Self::CheckBuffer => "tin_check_buffer",
            Self::CheckDisjoint => "tin_check_disjoint",
            Self::CheckAllDisjoint => "tin_check_all_disjoint",
            Self::Alloc => "tin_alloc",
            Self::Free => "tin_free",
            Self::ParallelFor => "tin_parallel_for",
            Self::ParallelForWithStack => "tin_parallel_for_with_stack",
            Self::Error => "tin_error",
            Self::BufferTrack => "tin_buffer_track",
            Self::BufferScratch => "tin_buffer_scratch",
            Self::BufferRelease => "tin_buffer_release",
            Self::CopyToDevice => "tin_copy_to_device",
            Self::CopyToHost => "tin_copy_to_host",
            Self::ClaimOnDevice => "tin_claim_on_device",
            Self::ClaimOnHost => "tin_claim_on_host",
            Self::BeginOutput => "tin_begin_output",
            Self::EndOutputs => "tin_end_outputs",
            Self::AbandonOutputs => "tin_abandon_outputs",
            Self::InitializeKernels => "tin_initialize_kernels",
            Self::ReleaseKernels => "tin_release_kernels",
            Self::Run => "tin_run",
            Self::ProfileBegin => "tin_profile_begin",
            Self::ProfileEnd => "tin_profile_end",
            Self::ProfileBeginTask => "tin_profile_begin_task",
            Self::ProfileEndTask => "tin_profile_end_task",
            Self::ProfilePhase => "tin_profile_phase",
            Self::ProfileMemory => "tin_profile_memory",
            Self::ProfileDevice => "tin_profile_device",
            Self::ProfileRun => "tin_profile_run",
        }
    }

    /// The C types of the parameters that are pointers, in order. The last serves for any more.
    pub fn pointer_parameters(self) -> &'static [&'static str] {
        const CONTEXT: &str = "tin_context *";
        const BUFFER: &str = "const tin_buffer *";
        const TEXT: &str = "const char *";
        const VALUES: &str = "const tin_value *";
        const WORDS: &str = "uint64_t *";
        match self {
            Self::Alloc | Self::Free | Self::ReleaseKernels | Self::Poll => &[CONTEXT, "void *"],
            Self::CheckBuffer | Self::CheckDisjoint => &[CONTEXT, BUFFER, TEXT, BUFFER, TEXT],
            Self::CheckAllDisjoint => &[CONTEXT, "tin_value *"],
            Self::ParallelFor | Self::ParallelForWithStack => &[CONTEXT, "tin_task", VALUES],
            Self::CheckVersion | Self::Error | Self::Print => &[CONTEXT, TEXT, VALUES],
            Self::Repack => &[CONTEXT, WORDS, TEXT, TEXT, "const void *", "void *", VALUES],
            Self::MemoFetch => &[CONTEXT, "const uint8_t *", VALUES, "void *"],
            Self::MemoKeep => &[CONTEXT, "const uint8_t *", VALUES, "const void *"],
            Self::Extern(_) | Self::Callback => &[CONTEXT, BUFFER, "void *"],
            Self::BufferTrack => &[CONTEXT, BUFFER, "tin_buffer *"],
            Self::BufferScratch => &[CONTEXT, "void *", "tin_buffer *"],
            Self::BufferRelease => &[CONTEXT, "tin_buffer *"],
            Self::CopyToDevice | Self::CopyToHost | Self::ClaimOnDevice | Self::ClaimOnHost => &[CONTEXT, BUFFER],
            Self::CanRun | Self::SwapFloatMode | Self::Variant(_) => &[CONTEXT, BUFFER],
            Self::BeginOutput => &[CONTEXT, BUFFER, "tin_value *"],
            Self::EndOutputs | Self::AbandonOutputs => &[CONTEXT, "tin_value *"],
            Self::InitializeKernels => &[CONTEXT, "const uint8_t *", VALUES, "tin_value *"],
            Self::Run => &[CONTEXT, "void *", VALUES],
            Self::ProfileBegin | Self::ProfileDevice => &[CONTEXT, TEXT],
            Self::ProfileEnd | Self::ProfileBeginTask | Self::ProfileEndTask => &[CONTEXT, WORDS],
            Self::ProfilePhase | Self::ProfileMemory | Self::ProfileRun => &[CONTEXT, WORDS, "void *", VALUES],
        }
    }

    pub fn result(self) -> Option<Scalar> {
        match self {
            Self::Alloc | Self::ProfileBegin | Self::ProfileBeginTask => Some(Scalar::Ptr),
            Self::ProfileEnd | Self::ProfileEndTask | Self::ProfilePhase | Self::ProfileMemory => None,
            Self::BeginOutput | Self::AbandonOutputs | Self::MemoKeep => None,
            Self::Free | Self::BufferRelease | Self::ReleaseKernels | Self::Print => None,
            Self::SwapFloatMode | Self::MemoFetch => Some(Scalar::U32),
            _ => Some(Scalar::I32),
        }
    }
}
