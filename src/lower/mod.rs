//! Lowering: from an algorithm and a schedule to code that a back end takes.
//!
//! `TINTYPE_PRINT_AFTER=vectorize` prints the IR after a pass, and `tests/compiler/lowering/snapshots` shows each at work.

mod algorithm;
mod dispatch;
mod fast_math;
mod finish;
mod gathers;
mod gpu;
mod inline;
mod lane_work;
mod legalise;
mod lifetimes;
mod loops;
mod nest;
mod plan;
mod profile;
mod reductions;
mod registers;
mod runner;
mod shuffles;
mod stack;
mod variants;

pub use algorithm::check_algorithm;
pub use dispatch::dispatcher;
pub use nest::{Entry, Failure, Query, Reach, Summary, Work, required_region, summarise, with_assumed_shapes};

use crate::ir::{Capabilities, Diagnosed, Exprs, KernelCapabilities, Module, Pass, Program, Signature, Step, Target};

/// How the entry function takes its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    /// One by one, as a C programmer would write them.
    Typed,
    /// As one array of `tin_value`, so that every pipeline has the same signature.
    Packed,
    /// The same, and last a flag that interrupts the call.
    Polled,
    /// One by one, for a runtime that is not ours and only launches kernels. The entry is the only function,
    /// and keeps its `Assert`, `Allocate` and `Free` statements.
    Exported,
}

/// The module has kernels for each of `apis`.
pub fn lower(
    program: &Program,
    signature: &Signature,
    steps: &[Step],
    target: &Target,
    capabilities: &Capabilities,
    apis: &[&'static KernelCapabilities],
    convention: Convention,
) -> Diagnosed<Module> {
    let mut runner = runner::Runner::new(capabilities, signature.location)?;
    let (variants, exprs) = planned(program, signature, steps, target)?;
    let mut constants = gpu::constant_params(program, signature, steps)?;
    // The APIs share their launches, so until offload a kernel uses only what they all have.
    if !apis.iter().all(|api| api.load_time_constants) {
        constants.clear();
    }
    let is_exported = convention == Convention::Exported;
    if is_exported {
        variants.iter().try_for_each(|variant| gpu::check_all_on_gpu(&exprs, variant))?;
    }
    let nest::Built { mut module, mut buffers, reaches, tables_passed, assumptions, usual_strides, exact_buffers } =
        step("nest", || nest::build(signature, target, &variants, exprs, convention))?;
    for warning in variants.iter().flat_map(gpu::updates_left_on_cpu) {
        module.warnings.extend((!module.warnings.contains(&warning)).then_some(warning));
    }
    runner.after(Pass::Nest, &module);
    let mut pass = |pass: Pass, run: &mut dyn FnMut(&mut Module)| runner.run(pass, &mut module, run);

    let mut may_flush = false;
    // Before any copy of the code gives the exact buffers other names.
    if signature.fast_math {
        pass(Pass::FastMath, &mut |module| may_flush = fast_math::relax(module, &exact_buffers));
    }
    pass(Pass::FitKernels, &mut gpu::fit_kernels);
    pass(Pass::KernelChecks, &mut gpu::report_failed_checks);
    pass(Pass::Lifetimes, &mut lifetimes::free_after_last_use);
    // Before loops are multiplied: the fewer statements there are, the fewer calls go between them.
    pass(Pass::InjectCopies, &mut |module| gpu::inject_copies(module, &mut buffers, !is_exported));
    pass(Pass::Assume, &mut |module| loops::assume(module, &assumptions));
    // While indices are still scalar, and before unrolling, which edges can often do without.
    pass(Pass::Partition, &mut loops::partition);
    pass(Pass::OwnStages, &mut gpu::keep_owned_stages_in_registers);
    if apis.iter().all(|api| api.wide_accesses) {
        pass(Pass::WidenAccesses, &mut |module| gpu::widen_accesses(module, &usual_strides));
    }
    pass(Pass::Taps, &mut loops::tidy_taps);
    pass(Pass::Unswitch, &mut loops::unswitch);
    pass(Pass::FlattenPixels, &mut loops::flatten_pixels);
    pass(Pass::Jam, &mut |module| loops::jam(module, capabilities));
    pass(Pass::GroupGathers, &mut |module| loops::group_gathers(module, capabilities));
    pass(Pass::Unroll, &mut loops::unroll);
    pass(Pass::WidenSums, &mut |module| reductions::widen_sums(module, capabilities));
    pass(Pass::Vectorize, &mut |module| loops::vectorize(module, capabilities, reaches.clone()));
    pass(Pass::PartialResults, &mut |module| reductions::keep_partial_results(module, capabilities));
    pass(Pass::SlideSums, &mut |module| reductions::slide_sums(module, capabilities));
    pass(Pass::Scans, &mut |module| reductions::expand_scans(module, capabilities));
    // While the parallel loops still show which buffers are private to one thread.
    pass(Pass::PromoteToRegisters, &mut registers::promote_to_registers);
    pass(Pass::Lanes, &mut |module| gpu::exchange_between_lanes(module, apis.iter().all(|api| api.subgroups)));
    pass(Pass::PackSharedMemory, &mut gpu::pack_shared_memory);
    pass(Pass::FuseThreads, &mut gpu::fuse_threads);
    pass(Pass::ForwardStores, &mut gpu::forward_stores);
    pass(Pass::Offload, &mut |module| gpu::offload(module, &buffers, &constants, apis, may_flush));
    if !is_exported {
        if target.is_profiled {
            pass(Pass::ProbeDeviceMemory, &mut profile::probe_device_memory);
        }
        pass(Pass::Gathers, &mut |module| gathers::replace_gathers(module, capabilities, &tables_passed));
        if capabilities.prefetches_anywhere {
            pass(Pass::PrefetchRows, &mut loops::prefetch_rows);
        }
        if convention == Convention::Polled {
            pass(Pass::Polls, &mut loops::insert_polls);
        }
        pass(Pass::Outline, &mut loops::outline_parallel_loops);
        // After outlining, because each function has its own stack and its own way out.
        pass(Pass::PlaceArrays, &mut stack::place_arrays);
        // Last of all, so that the code that it measures is the code that runs without it.
        if target.is_profiled {
            pass(Pass::Profile, &mut |module| profile::expand_probes(module, program));
        }
        pass(Pass::CleanUp, &mut finish::expand_failures);
        pass(Pass::Cut, &mut loops::cut_long_functions);
        pass(Pass::Recurrences, &mut reductions::carry_stored_values);
        pass(Pass::PairProducts, &mut |module| reductions::pair_products(module, capabilities));
    }
    pass(Pass::ExpandAtomics, &mut legalise::expand_atomics);
    pass(Pass::Legalise, &mut |module| {
        legalise::legalise_host(module, capabilities);
        lane_work::warn_of_work_by_lanes(module, capabilities);
        // No later pass warns.
        profile::list_warnings(module);
    });
    pass(Pass::LegaliseKernels, &mut legalise::legalise_kernels);
    if !is_exported {
        pass(Pass::FenceStreams, &mut |module| finish::fence_streams(module, capabilities));
        pass(Pass::Carry, &mut |module| finish::carry_values(module, capabilities));
    }
    // From here on nothing may simplify: that would undo the chosen order of sums and casts.
    pass(Pass::OrderSums, &mut finish::order_sums);
    pass(Pass::RelievePressure, &mut |module| finish::relieve_pressure(module, capabilities));
    pass(Pass::Place, &mut finish::place_expressions);
    pass(Pass::RareValues, &mut finish::branch_to_rare_values);
    pass(Pass::EarlyExits, &mut finish::leave_settled_loops);
    if !is_exported {
        pass(Pass::ReserveStack, &mut stack::reserve_stack);
    }
    pass(Pass::RemoveDeadCode, &mut finish::remove_dead_bindings);
    Ok(module)
}

/// Finds the mistakes that `lower` would, in a fraction of its time. Gives a bound on the bytes of shared memory that a kernel
/// needs.
pub fn check(program: &Program, signature: &Signature, steps: &[Step], target: &Target) -> Diagnosed<u32> {
    let (variants, exprs) = planned(program, signature, steps, target)?;
    nest::build(signature, target, &variants, exprs, Convention::Packed)
        .map(|mut built| gpu::most_shared_bytes(&mut built.module))
}

fn planned(
    program: &Program,
    signature: &Signature,
    steps: &[Step],
    target: &Target,
) -> Diagnosed<(Vec<variants::Variant>, Exprs)> {
    let mut exprs = program.exprs.with_same_vars();
    let variants = variants::prepare(program, signature, steps, &mut exprs, &inline::Facts::default())?;
    let plans = variants.iter().map(|variant| &variant.plan);
    plan::check_target(program, signature, plans, target).map_err(|mistake| vec![mistake])?;
    Ok((variants, exprs))
}

fn step<R>(name: &str, run: impl FnOnce() -> R) -> R {
    tracing::debug_span!("lower", pass = name).in_scope(run)
}
