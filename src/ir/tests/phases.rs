//! The verifier names what a pass left behind, or made too early.

use clap::ValueEnum;

use super::verifier::one_function;
use crate::ir::{
    Block, DataId, ExprId, Exprs, Kernel, KernelCapabilities, KernelSet, Loop, LoopKind, Map, Memory, Module,
    Offloaded, Op, Pass, Scalar, Stmt, StoreMode, Type, verify_phase,
};

/// A module whose entry has the one statement that `make` makes from an `i32`.
fn module_of(make: impl FnOnce(&mut Exprs, ExprId) -> Stmt) -> Module {
    let mut exprs = Exprs::default();
    let n = exprs.new_var("n", Scalar::I32);
    let value = exprs.var(n);
    let body = vec![make(&mut exprs, value)];
    one_function(exprs, vec![n], body)
}

fn in_kernel(mut module: Module) -> Module {
    let (body, zero) = (std::mem::take(&mut module.functions[0].body), module.functions[0].params[0]);
    let kernel = Kernel {
        name: "k".into(),
        location: None,
        buffers: Vec::new(),
        scalars: vec![zero],
        zero,
        constants: Map::default(),
        block_ids: [zero; 3],
        thread_ids: [zero; 3],
        threads: [1; 3],
        may_flush: false,
        has_iteration_bound: false,
        body,
    };
    let set =
        KernelSet { capabilities: &KernelCapabilities::SHADERS, exprs: module.exprs.clone(), kernels: vec![kernel] };
    module.offloaded = Some(Offloaded { sets: vec![set], bundle: DataId::new(0), bundle_size: zero, constants: 0 });
    module
}

fn a_loop(kind: LoopKind) -> Module {
    module_of(|exprs, n| Stmt::For(Loop::new(exprs.new_var("i", Scalar::I32), n, n, kind, Block::new())))
}

fn an_allocation(memory: Memory) -> Module {
    module_of(|exprs, count| Stmt::Allocate {
        buffer: exprs.new_var("a", Type::PTR),
        element: Scalar::U8,
        count,
        memory,
    })
}

/// Every pass up to `last`.
fn through(last: Pass) -> Vec<Pass> {
    Pass::value_variants().iter().copied().filter(|&pass| pass <= last).collect()
}

/// The verdicts just before and just after `pass`.
fn around(pass: Pass, module: &Module) -> [Result<(), String>; 2] {
    let done = through(pass);
    [&done[..done.len() - 1], &done].map(|done| verify_phase(module, done))
}

#[test]
fn what_a_pass_must_remove_is_named_with_that_pass() {
    let combine = module_of(|exprs, n| Stmt::Store {
        buffer: exprs.new_var("a", Type::PTR),
        index: n,
        value: n,
        mode: StoreMode::Combine(Op::Add),
    });
    let quotient = module_of(|exprs, n| Stmt::when(exprs.lt(n, 0), vec![Stmt::Return(exprs.div(n, 3))]));
    for (pass, module, complaint) in [
        (Pass::Unroll, a_loop(LoopKind::Unrolled), "an unrolled loop is left after `unroll`"),
        (Pass::Vectorize, a_loop(LoopKind::Vector), "a vectorized loop is left after `vectorize`"),
        (Pass::PartialResults, combine, "a combining store is left after `partial-results`"),
        (Pass::Offload, a_loop(LoopKind::GpuBlocks(0)), "a GPU loop is left after `offload`"),
        (Pass::Offload, an_allocation(Memory::Shared), "shared memory is left after `offload`"),
        (Pass::Outline, a_loop(LoopKind::Parallel), "a parallel loop is left after `outline`"),
        (Pass::CleanUp, an_allocation(Memory::Heap), "an allocation on the heap is left after `clean-up`"),
        (
            Pass::LegaliseKernels,
            in_kernel(module_of(|exprs, n| Stmt::when(exprs.intern(Op::Likely, Type::BOOL, &[n]), Block::new()))),
            "a `likely` is left after `legalise-kernels`",
        ),
        (Pass::Legalise, quotient, "a Euclidean division is left after `legalise`"),
    ] {
        assert_eq!(around(pass, &module), [Ok(()), Err(complaint.into())]);
    }
}

#[test]
fn what_comes_too_early_is_named_with_its_pass() {
    let vector = module_of(|exprs, n| Stmt::Return(exprs.broadcast(n, 4)));
    for (pass, module, complaint) in [
        (Pass::WidenAccesses, vector, "a vector appears before `widen-accesses`"),
        (Pass::FuseThreads, module_of(|_, _| Stmt::Barrier), "a barrier appears before `fuse-threads`"),
        (Pass::FenceStreams, module_of(|_, _| Stmt::Fence), "a fence appears before `fence-streams`"),
    ] {
        assert_eq!(around(pass, &module), [Err(complaint.into()), Ok(())]);
    }
}

#[test]
fn a_pass_that_was_skipped_has_removed_nothing() {
    let mut done = through(Pass::RemoveDeadCode);
    done.retain(|&pass| pass != Pass::CleanUp);
    assert_eq!(verify_phase(&an_allocation(Memory::Heap), &done), Ok(()));
}

#[test]
fn a_kernel_keeps_its_barriers_and_has_nothing_of_the_host() {
    let verdict = |module| verify_phase(&in_kernel(module), &through(Pass::Offload));
    assert_eq!(verdict(module_of(|_, _| Stmt::Barrier)), Ok(()));
    assert_eq!(verdict(an_allocation(Memory::Shared)), Ok(()));
    for module in [an_allocation(Memory::Heap), a_loop(LoopKind::GpuThreads(0)), module_of(|_, n| Stmt::Return(n))] {
        assert!(verdict(module).unwrap_err().starts_with("a kernel cannot hold"));
    }
}
