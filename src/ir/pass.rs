//! The passes of lowering, and between which of them each construct may appear.
//!
//! One IR serves from the first loop nest to the back ends, so its types cannot say that a parallel loop is gone or
//! that a barrier has not yet come. The tables here do, and a pass that leaves something behind is then named before
//! a later one trips over it.

use std::fmt;

use clap::ValueEnum;

use super::{Block, ExprId, Exprs, LoopKind, Memory, Module, Op, Stmt, StoreMode, roots_in, visit};

/// In the order in which they run. A pipeline skips those that its target or its options do not call for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Pass {
    Nest,
    FastMath,
    FitKernels,
    KernelChecks,
    Lifetimes,
    InjectCopies,
    Assume,
    Partition,
    OwnStages,
    WidenAccesses,
    Taps,
    Unswitch,
    FlattenPixels,
    Jam,
    GroupGathers,
    Unroll,
    WidenSums,
    Vectorize,
    PartialResults,
    SlideSums,
    Scans,
    PromoteToRegisters,
    Lanes,
    PackSharedMemory,
    FuseThreads,
    ForwardStores,
    Offload,
    ProbeDeviceMemory,
    Gathers,
    PrefetchRows,
    Polls,
    Outline,
    PlaceArrays,
    Profile,
    CleanUp,
    Cut,
    Recurrences,
    PairProducts,
    ExpandAtomics,
    Legalise,
    LegaliseKernels,
    FenceStreams,
    Carry,
    OrderSums,
    RelievePressure,
    Place,
    RareValues,
    EarlyExits,
    ReserveStack,
    RemoveDeadCode,
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("every pass has a name").get_name())
    }
}

/// A construct, the first pass that may make it, and the pass that must remove it.
type Lifespan = (&'static str, Pass, Option<Pass>);

fn lifespan_of_stmt(stmt: &Stmt) -> Option<Lifespan> {
    use Pass::*;
    Some(match stmt {
        Stmt::For(each) => match each.kind {
            LoopKind::Serial => return None,
            LoopKind::Unrolled => ("an unrolled loop", Nest, Some(Unroll)),
            LoopKind::Vector => ("a vectorized loop", Nest, Some(Vectorize)),
            LoopKind::GpuLanes => ("a loop over GPU lanes", Nest, Some(FuseThreads)),
            LoopKind::GpuBlocks(_) | LoopKind::GpuThreads(_) => ("a GPU loop", Nest, Some(Offload)),
            LoopKind::Parallel => ("a parallel loop", Nest, Some(Outline)),
        },
        Stmt::Allocate { memory, .. } => match memory {
            Memory::Stack => return None,
            Memory::Register => ("an array in registers", Nest, Some(PromoteToRegisters)),
            Memory::Variable => ("a mutable variable", PromoteToRegisters, None),
            Memory::Shared => ("shared memory", Nest, Some(Offload)),
            Memory::Any => ("an allocation with no place", Nest, Some(PlaceArrays)),
            Memory::Heap => ("an allocation on the heap", Nest, Some(CleanUp)),
        },
        Stmt::Store { mode: StoreMode::Combine(_), .. } => ("a combining store", Nest, Some(PartialResults)),
        Stmt::Store { mode: StoreMode::Scan(..), .. } => ("a scan", Nest, Some(Lanes)),
        Stmt::Store { mode: StoreMode::First(_), .. } => ("a masked store", Vectorize, None),
        Stmt::Store { mode: StoreMode::Exclusive, .. } => ("an exclusive store", Nest, Some(ExpandAtomics)),
        Stmt::Store { mode: StoreMode::Swap { .. }, .. } => ("a compare-and-swap", ExpandAtomics, None),
        Stmt::Store { mode: StoreMode::Claim(_), .. } => ("a claim", KernelChecks, Some(Offload)),
        Stmt::EndOfChecks => ("the end of the checks", Nest, Some(InjectCopies)),
        Stmt::Free { .. } => ("a `free`", Lifetimes, Some(CleanUp)),
        Stmt::Assert { .. } => ("an `assert`", Nest, Some(CleanUp)),
        Stmt::Print(_) => ("a `print`", Nest, Some(CleanUp)),
        Stmt::Probe { .. } => ("a probe", Nest, Some(Profile)),
        Stmt::Exchange { .. } => ("an exchange between lanes", Lanes, Some(Offload)),
        Stmt::Barrier => ("a barrier", FuseThreads, Some(Offload)),
        Stmt::Break => ("a `break`", ExpandAtomics, None),
        Stmt::Fence => ("a fence", FenceStreams, None),
        _ => return None,
    })
}

fn lifespan_of_expr(exprs: &Exprs, id: ExprId) -> Option<Lifespan> {
    use Pass::*;
    Some(match exprs.op(id) {
        Op::Call(_) => ("a read by coordinates", Nest, Some(Nest)),
        Op::Likely => ("a `likely`", Nest, Some(Legalise)),
        Op::Math(_) | Op::RoughMath(_) => ("a math function", Nest, Some(Legalise)),
        Op::LoadExtended(..) => ("a load with a boundary condition", Nest, Some(Legalise)),
        Op::Mod => ("a Euclidean remainder", Nest, Some(Legalise)),
        Op::Div if exprs.scalar(id).is_integer() => ("a Euclidean division", Nest, Some(Legalise)),
        Op::Ramp => ("a ramp", Vectorize, Some(Legalise)),
        Op::Interleave(_) => ("an interleave", Vectorize, Some(Legalise)),
        Op::GatherWords => ("a gather of words", Gathers, None),
        Op::RareSelect => ("a `rare_select`", Nest, Some(RareValues)),
        Op::SubgroupWidth => ("the width of a subgroup", Lanes, Some(Offload)),
        Op::FunctionAddress(_) => ("the address of a task", Outline, None),
        _ if exprs.ty(id).is_vector() => ("a vector", WidenAccesses, None),
        _ => return None,
    })
}

/// Whether a thread can run it, as `Kernel` lists.
fn suits_kernel(stmt: &Stmt) -> bool {
    match stmt {
        Stmt::For(each) => each.kind == LoopKind::Serial,
        Stmt::Allocate { memory, .. } => matches!(memory, Memory::Stack | Memory::Variable | Memory::Shared),
        Stmt::Let { .. } | Stmt::Store { .. } | Stmt::If { .. } | Stmt::Note(_) => true,
        Stmt::Break | Stmt::Barrier | Stmt::Exchange { .. } => true,
        _ => false,
    }
}

/// Checks that the module has only what may be there once the passes in `done` have run.
pub fn verify_phase(module: &Module, done: &[Pass]) -> Result<(), String> {
    for function in &module.functions {
        let blocks = [&function.prologue, &function.body, &function.finally];
        blocks.into_iter().try_for_each(|block| verify_block(&module.exprs, block, false, done))?;
    }
    for set in module.kernel_sets() {
        set.kernels.iter().try_for_each(|kernel| verify_block(&set.exprs, &kernel.body, true, done))?;
    }
    Ok(())
}

fn verify_block(exprs: &Exprs, block: &Block, is_kernel: bool, done: &[Pass]) -> Result<(), String> {
    let mut stmts = Vec::new();
    visit(block, &mut |stmt| stmts.push(stmt));
    if let Some(stmt) = stmts.iter().find(|stmt| is_kernel && !suits_kernel(stmt)) {
        return Err(format!("a kernel cannot hold {:.200}", format!("{stmt:?}")));
    }
    let of_exprs = exprs.reachable(&roots_in(block)).into_iter().filter_map(|id| lifespan_of_expr(exprs, id));
    for (what, maker, remover) in stmts.into_iter().filter_map(lifespan_of_stmt).chain(of_exprs) {
        if done.iter().all(|&pass| pass < maker) {
            return Err(format!("{what} appears before `{maker}`"));
        }
        let remover = match remover {
            // What offloading removes from the host, it moves to kernels.
            Some(Pass::Offload) if is_kernel => None,
            Some(Pass::Legalise) if is_kernel => Some(Pass::LegaliseKernels),
            _ => remover,
        };
        if let Some(remover) = remover.filter(|pass| done.contains(pass)) {
            return Err(format!("{what} is left after `{remover}`"));
        }
    }
    Ok(())
}
