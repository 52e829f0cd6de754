//! Statements. All effects are here; a block is a flat list, and a binding lasts to its block's end.

use indexmap::{IndexMap, IndexSet};

use super::{ExprId, Exprs, Map, Message, Note, Op, Runtime, Scalar, StageId, Type, VarId};

pub type Block = Vec<Stmt>;

#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    Let {
        var: VarId,
        value: ExprId,
    },
    /// Writes consecutive elements, one for each lane of `value`, from a scalar index.
    Store {
        buffer: VarId,
        index: ExprId,
        value: ExprId,
        mode: StoreMode,
    },
    /// A hint that the element at this `Op::Address` will be read soon. See `Capabilities::prefetches_anywhere`.
    Prefetch(ExprId),
    For(Loop),
    /// Leaves the innermost loop. It is the last statement of one side of an `If`.
    Break,
    If {
        condition: ExprId,
        then: Block,
        otherwise: Block,
    },
    /// Binds `buffer` to `count` unwritten elements, aligned to 64 bytes. The count is a constant
    /// unless the memory is or may be the heap, or `fit_kernels` has yet to size it.
    Allocate {
        buffer: VarId,
        element: Scalar,
        count: ExprId,
        memory: Memory,
    },
    /// Ends the life of a heap allocation or a tracked descriptor, in the block that began it.
    Free {
        buffer: VarId,
    },
    /// Binds `var` to an array of `tin_value` on the stack; `Op::Unpack` reads one.
    Pack {
        var: VarId,
        values: Vec<ExprId>,
    },
    /// Calls the runtime. Until `cleanup` has run, a status other than zero that has no `result`
    /// to go to ends the function; after it, such a status is dropped.
    Call {
        result: Option<VarId>,
        callee: Runtime,
        args: Vec<ExprId>,
    },
    /// Ends the function with the status `code` unless `condition` holds.
    Assert {
        condition: ExprId,
        code: i32,
        message: Message,
    },
    Print(Message),
    /// Runs the function's `finally` block and returns this `i32`.
    Return(ExprId),
    /// Waits for the threads of a block and orders their accesses to shared memory.
    Barrier,
    /// Completes this thread's streamed stores.
    Fence,
    /// Binds `var` to the `u32` `value` of another thread: the one whose number in the block, with x innermost, is
    /// this one's xor `mask`. That is an `i32` below `Op::SubgroupWidth`. All threads of a block come here alike.
    Exchange {
        var: VarId,
        value: ExprId,
        mask: ExprId,
    },
    /// What comes before it checks the arguments, and touches no buffer's elements. Each specialization has one, until
    /// the copies are injected.
    EndOfChecks,
    /// A comment in the output.
    Note(Box<Note>),
    /// A mark for the profiler, never in a kernel. It has no effect on the pipeline, so stores may move past it.
    Probe {
        probe: Probe,
        amount: Option<ExprId>,
    },
}

/// `None` stands for what belongs to no stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// Work for a stage starts, outside all loops.
    Phase(Option<StageId>),
    /// Work for a stage starts or goes on, inside a loop.
    Work(Option<StageId>),
    /// The amount is a `u64` of points: those computed here, or those that the call needs.
    Computed(StageId),
    Needed(StageId),
    /// The amount is in bytes, and is negative for memory that is freed.
    Memory(Option<StageId>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    pub var: VarId,
    pub begin: ExprId,
    /// Exclusive. Like `begin`, evaluated once.
    pub end: ExprId,
    pub kind: LoopKind,
    pub partitioning: Partitioning,
    /// For a loop over GPU threads, how many its block must have along that axis. `end` may vary, but is never more.
    pub threads: Option<u32>,
    pub body: Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreMode {
    Assign,
    /// The same, past the caches if the address is a multiple of the value's size. Another thread sees it only
    /// after a `Fence`.
    Stream,
    /// Only this many lanes, as `Op::LoadFirst` reads them.
    First(ExprId),
    /// Stores the operation on the value and the old one. All the lanes of a vector go to the one element.
    Combine(Op),
    /// Stores the operation on the value and this scalar, which the step before stored. In a vector, each lane is
    /// the step before the next.
    Scan(Op, ExprId),
    /// As `Combine`, while other threads do so too. Once legal, it is scalar, and the machine has it.
    Atomic(Op),
    /// Of a scalar that loads this very element, and no other of the buffer. No other thread updates the element between that load and the store.
    Exclusive,
    /// In one step, binds `found` to the element's bits and replaces them if they are `expected`. All three are
    /// unsigned. In a kernel they have 32 or 64 bits, and so span several narrower elements, from an aligned index.
    Swap {
        expected: ExprId,
        found: VarId,
    },
    /// In a kernel, adds a `u32` as `Atomic` does, and binds the old value.
    Claim(VarId),
}

impl StoreMode {
    /// Whether other threads may update the element at the same time.
    pub fn is_atomic(self) -> bool {
        matches!(self, StoreMode::Atomic(_) | StoreMode::Exclusive | StoreMode::Swap { .. } | StoreMode::Claim(_))
    }
}

/// Whether a loop's interior gets a body of its own. With `Always`, an unrolled loop is unrolled at edges too, and a
/// vectorized one may be masked without a test: its first lane passes its guard, and it stores only to accumulators.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partitioning {
    Auto,
    Never,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopKind {
    Serial,
    Parallel,
    Unrolled,
    Vector,
    GpuBlocks(u8),
    GpuThreads(u8),
    /// Axis 0 of the threads, along which they should exchange values directly.
    GpuLanes,
}

impl LoopKind {
    pub fn is_gpu(self) -> bool {
        matches!(self, LoopKind::GpuBlocks(_)) || self.thread_axis().is_some()
    }

    pub fn thread_axis(self) -> Option<usize> {
        match self {
            LoopKind::GpuThreads(axis) => Some(axis.into()),
            LoopKind::GpuLanes => Some(0),
            _ => None,
        }
    }

    /// Whether iterations may run at the same time on different threads.
    pub fn is_concurrent(self) -> bool {
        self == LoopKind::Parallel || self.is_gpu()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// The stack if that has room, else the heap.
    Any,
    Heap,
    /// In a kernel, private to a thread.
    Stack,
    /// The stack, until it can be cut into variables.
    Register,
    /// One scalar or vector, which is only ever loaded and stored whole.
    Variable,
    /// Common to the threads of a block.
    Shared,
}

impl Memory {
    pub fn may_be_heap(self) -> bool {
        matches!(self, Memory::Any | Memory::Heap)
    }
}

impl Loop {
    pub fn new(var: VarId, begin: ExprId, end: ExprId, kind: LoopKind, body: Block) -> Loop {
        Loop { var, begin, end, kind, partitioning: Partitioning::Auto, threads: None, body }
    }

    /// A loop in which each of a block's `threads` along `axis` has one iteration.
    pub fn over_threads(exprs: &mut Exprs, var: VarId, axis: usize, threads: u32, body: Block) -> Loop {
        let (zero, end) = (exprs.idx(0), exprs.idx(threads.into()));
        Loop { threads: Some(threads), ..Loop::new(var, zero, end, LoopKind::GpuThreads(axis as u8), body) }
    }
}

impl Stmt {
    pub fn store(buffer: VarId, index: ExprId, value: ExprId) -> Stmt {
        Stmt::Store { buffer, index, value, mode: StoreMode::Assign }
    }

    pub fn when(condition: ExprId, then: Block) -> Stmt {
        Stmt::If { condition, then, otherwise: Block::new() }
    }

    pub fn call(callee: Runtime, args: impl Into<Vec<ExprId>>) -> Stmt {
        Stmt::Call { result: None, callee, args: args.into() }
    }

    /// Whether this is a branch from which control does not come back, such as a specialization.
    pub fn is_early_exit(&self) -> bool {
        let Stmt::If { then, otherwise, .. } = self else { return false };
        otherwise.is_empty() && matches!(then.last(), Some(Stmt::Return(_)))
    }

    /// The variable this binds: for the rest of the block, or for a loop's body.
    pub fn bound_var(&self) -> Option<VarId> {
        match *self {
            Stmt::Let { var, .. } | Stmt::Pack { var, .. } | Stmt::For(Loop { var, .. }) => Some(var),
            Stmt::Allocate { buffer: var, .. } | Stmt::Exchange { var, .. } => Some(var),
            Stmt::Store { mode: StoreMode::Swap { found, .. } | StoreMode::Claim(found), .. } => Some(found),
            Stmt::Call { result, .. } => result,
            _ => None,
        }
    }
}

/// Defines a shared and a mutable accessor from one body.
macro_rules! accessors {
    ($exprs:ident, $blocks:ident, $iter:ident $(, $mut:tt)?) => {
        impl Stmt {
            /// The statement's own expressions, without those of nested blocks.
            pub fn $exprs(&$($mut)? self) -> smallvec::SmallVec<[&$($mut)? ExprId; 4]> {
                match self {
                    Stmt::Let { value, .. } | Stmt::Return(value) | Stmt::Prefetch(value) => smallvec::smallvec![value],
                    Stmt::Store { index, value, mode: StoreMode::First(third) | StoreMode::Scan(_, third), .. }
                    | Stmt::Store { index, value, mode: StoreMode::Swap { expected: third, .. }, .. } => {
                        smallvec::smallvec![index, value, third]
                    }
                    Stmt::Store { index, value, .. } => smallvec::smallvec![index, value],
                    Stmt::Exchange { value, mask, .. } => smallvec::smallvec![value, mask],
                    Stmt::For(Loop { begin, end, .. }) => smallvec::smallvec![begin, end],
                    Stmt::If { condition, .. } => smallvec::smallvec![condition],
                    Stmt::Allocate { count, .. } => smallvec::smallvec![count],
                    Stmt::Pack { values, .. } | Stmt::Call { args: values, .. } => values.$iter().collect(),
                    Stmt::Assert { condition, message, .. } => {
                        [condition].into_iter().chain(message.values.$iter()).collect()
                    }
                    Stmt::Probe { amount, .. } => amount.$iter().collect(),
                    Stmt::Print(message) => message.values.$iter().collect(),
                    Stmt::Free { .. } | Stmt::EndOfChecks | Stmt::Note(_) => smallvec::SmallVec::new(),
                    Stmt::Break | Stmt::Barrier | Stmt::Fence => smallvec::SmallVec::new(),
                }
            }

            pub fn $blocks(&$($mut)? self) -> smallvec::SmallVec<[&$($mut)? Block; 2]> {
                match self {
                    Stmt::For(Loop { body, .. }) => smallvec::smallvec![body],
                    Stmt::If { then, otherwise, .. } => smallvec::smallvec![then, otherwise],
                    _ => smallvec::SmallVec::new(),
                }
            }
        }
    };
}
accessors!(exprs, blocks, iter);
accessors!(exprs_mut, blocks_mut, iter_mut, mut);

/// Visits every statement at any depth, outer ones first.
pub fn visit<'a>(block: &'a [Stmt], each: &mut impl FnMut(&'a Stmt)) {
    for stmt in block {
        each(stmt);
        stmt.blocks().into_iter().for_each(|inner| visit(inner, each));
    }
}

pub fn visit_mut(block: &mut [Stmt], each: &mut impl FnMut(&mut Stmt)) {
    for stmt in block {
        each(stmt);
        stmt.blocks_mut().into_iter().for_each(|inner| visit_mut(inner, each));
    }
}

/// Replaces every statement, inner ones first, by what `each` appends to its second argument.
pub fn replace_stmts(block: &mut Block, each: &mut impl FnMut(Stmt, &mut Block)) {
    for mut stmt in std::mem::take(block) {
        stmt.blocks_mut().into_iter().for_each(|inner| replace_stmts(inner, each));
        each(stmt, block);
    }
}

pub fn contains(block: &[Stmt], test: &impl Fn(&Stmt) -> bool) -> bool {
    block.iter().any(|stmt| test(stmt) || stmt.blocks().iter().any(|inner| contains(inner, test)))
}

/// The buffers that `block` updates atomically, each with the type of the values.
pub fn updated_atomically(exprs: &Exprs, block: &[Stmt]) -> Map<VarId, Scalar> {
    let mut buffers = Map::default();
    visit(block, &mut |stmt| match *stmt {
        Stmt::Store { buffer, value, mode, .. } if mode.is_atomic() => _ = buffers.insert(buffer, exprs.scalar(value)),
        _ => {}
    });
    buffers
}

/// Those of `variables` that any of the blocks stores to.
pub fn assigned_in<T>(variables: &IndexMap<VarId, T>, blocks: &[&[Stmt]]) -> IndexSet<VarId> {
    let mut assigned = IndexSet::new();
    for block in blocks.iter().filter(|_| !variables.is_empty()) {
        visit(block, &mut |stmt| match stmt {
            Stmt::Store { buffer, .. } if variables.contains_key(buffer) => _ = assigned.insert(*buffer),
            _ => {}
        });
    }
    assigned
}

/// The type of each `Memory::Variable` in `block`. Its stores say, since legalising changes their types.
pub fn variable_types(exprs: &Exprs, block: &[Stmt]) -> Map<VarId, Type> {
    let mut types = Map::default();
    visit(block, &mut |stmt| match *stmt {
        Stmt::Allocate { buffer, element, count, memory: Memory::Variable } => {
            let lanes = exprs.as_idx(count).expect("the count is a constant");
            types.insert(buffer, Type::from(element).with_lanes(lanes as u16));
        }
        Stmt::Store { buffer, value, .. } => _ = types.entry(buffer).and_modify(|ty| *ty = exprs.ty(value)),
        _ => {}
    });
    types
}

/// The expressions of all statements at any depth.
pub fn roots_in(block: &[Stmt]) -> Vec<ExprId> {
    let mut roots = Vec::new();
    visit(block, &mut |stmt| roots.extend(stmt.exprs()));
    roots
}

/// The variables that `block` uses and does not bind, oldest first.
pub fn free_vars(exprs: &Exprs, block: &[Stmt]) -> Vec<VarId> {
    let mut used = exprs.vars_in(&roots_in(block));
    let mut bound = super::Set::default();
    visit(block, &mut |stmt| {
        bound.extend(stmt.bound_var());
        if let Stmt::Store { buffer, .. } = stmt {
            used.push(*buffer);
        }
    });
    used.retain(|var| !bound.contains(var));
    used.sort();
    used.dedup();
    used
}

/// The position of the last statement that uses each variable.
pub fn last_uses(exprs: &Exprs, block: &[Stmt]) -> super::Map<VarId, usize> {
    let (mut last, mut seen) = (Map::default(), super::Set::default());
    // Backwards, so that what statements share is walked once.
    for (position, stmt) in block.iter().enumerate().rev() {
        visit(std::slice::from_ref(stmt), &mut |stmt| {
            let roots: Vec<ExprId> = stmt.exprs().into_iter().copied().collect();
            let read = exprs.postorder(&roots, |id| seen.insert(id)).into_iter().filter_map(|id| exprs.as_var(id));
            let written = if let Stmt::Store { buffer, .. } = *stmt { Some(buffer) } else { None };
            read.chain(written).for_each(|var| _ = last.entry(var).or_insert(position));
        });
    }
    last
}
