//! Which image of a bundle gets loaded, and what its constants do to the caches.

use tempfile::tempdir;

use super::{add_kernel, add_with, assert_fails, cuda, load_bundle, opencl};
use crate::abi::*;
use crate::build_binary;
use crate::bundle::{Api, Bundle, Form, Image, Kernel, Kind};
use crate::error::Result;
use crate::simulator::{Call, Simulator};
use crate::{Buffer, Context, ContextOptions, ErrorKind};

const BINARY: [u64; 3] = [1, 0, 0];
const PORTABLE: [u64; 3] = [0, 0, 1];
const PORTABLE_AFTER_A_REFUSAL: [u64; 3] = [0, 1, 1];

/// The binaries that were loaded and refused, and the portable forms that were loaded, as C sees them.
fn loads(context: &Context) -> [u64; 3] {
    let mut counts = tin_cache_counts { version: TIN_ABI_VERSION, ..Default::default() };
    assert_eq!(unsafe { tin_get_cache_counts(context.as_raw(), &mut counts) }, TIN_OK);
    [counts.binary_loads, counts.binary_refusals, counts.portable_loads]
}

fn bundle_of(images: &[&Image]) -> Bundle {
    Bundle { constants: 0, has_wide_indices: false, images: images.iter().copied().cloned().collect() }
}

/// Runs the bundle's kernel in a new context.
fn loads_for(choice: &str, images: &[&Image]) -> Result<[u64; 3]> {
    let (context, mut output) =
        (Context::with_options(ContextOptions::default().with_device(choice)), Buffer::new([2, 1])?);
    add_with(&load_bundle(&context, &bundle_of(images), &[])?, &Buffer::from_vec(vec![1, 5], [2, 1])?, &mut output, 2)?;
    assert_eq!(output.into_vec()?, [3, 7]);
    Ok(loads(&context))
}

fn exercise_binaries(api: Api, choice: &str, kernel: Kernel) -> Result<()> {
    let portable = Image { form: Form::portable(api), kernels: vec![kernel] };
    let own = build_binary(&portable, choice)?;
    let (mut foreign, mut rejected) = (own.clone(), own.clone());
    foreign.form.device = "another".into();
    rejected.kernels[0].code.fill(0x55);

    assert_eq!(loads_for(choice, &[&portable, &foreign, &own])?, BINARY);
    // With nothing to compile, only the binary can have run.
    assert_eq!(loads_for(choice, &[&own])?, BINARY);
    assert_eq!(loads_for(choice, &[&portable, &foreign])?, PORTABLE);
    assert_eq!(loads_for(choice, &[&portable, &rejected])?, PORTABLE_AFTER_A_REFUSAL);

    let holds = |image: &Image| format!("bundle holds {}. The device, ", image.form);
    assert_fails(loads_for(choice, &[&foreign]), ErrorKind::NoDevice, &holds(&foreign));
    assert_fails(loads_for(choice, &[&foreign]), ErrorKind::NoDevice, &format!("needs {} or ", own.form));
    assert_fails(loads_for(choice, &[&rejected]), ErrorKind::Device, &holds(&rejected));
    Ok(())
}

#[test]
fn opencl_takes_its_own_binary_or_else_the_source() -> Result<()> {
    opencl::set_up().map_or(Ok(()), |(_, kernel)| exercise_binaries(Api::OpenCl, "opencl:0", kernel))
}

#[test]
fn cuda_takes_its_own_cubin_or_else_the_ptx() -> Result<()> {
    cuda::set_up().map_or(Ok(()), |(_, kernel)| exercise_binaries(Api::Cuda, "cuda:0", kernel))
}

/// Two kernels, with a binary of both for the simulator of each identity.
fn simulated(constants: u32, identities: &[&str]) -> Bundle {
    let kernels = |prefix: &str| ["a", "b"].map(|code| add_kernel(format!("{prefix}{code}").into_bytes())).into();
    let binary = |&device: &&str| Image {
        form: Form { api: Api::Simulator, kind: Kind::ProgramBinary, device: device.into() },
        kernels: kernels(device),
    };
    let mut bundle = Bundle { constants, ..Bundle::portable(Api::Simulator, kernels("")) };
    bundle.images.extend(identities.iter().map(binary));
    bundle
}

#[test]
fn each_device_takes_its_own_binary_and_compiles_nothing() -> Result<()> {
    for (identity, expected, call) in
        [("one", BINARY, Call::Reload), ("two", BINARY, Call::Reload), ("three", PORTABLE, Call::Load)]
    {
        let simulator = Simulator::new(|_| {}).with_identity(identity);
        let context = simulator.context();
        load_bundle(&context, &simulated(1, &["one", "two"]), &[7])?;
        assert_eq!((loads(&context), simulator.take_log()), (expected, vec![call; 2]));
    }
    Ok(())
}

#[test]
fn a_binary_that_is_refused_half_way_leaves_nothing_loaded() -> Result<()> {
    let simulator = Simulator::new(|_| {}).with_identity("one");
    let context = simulator.context();
    simulator.fail_at(1);
    load_bundle(&context, &simulated(0, &["one"]), &[])?;
    assert_eq!(simulator.take_log(), [Call::Reload, Call::Reload, Call::Load, Call::Load]);
    assert_eq!((loads(&context), simulator.live_kernels()), (PORTABLE_AFTER_A_REFUSAL, 2));
    Ok(())
}

#[test]
fn constants_are_in_the_keys_of_both_caches() -> Result<()> {
    let (folder, simulator, bundle) = (tempdir().unwrap(), Simulator::new(|_| {}), simulated(2, &[]));
    let options = ContextOptions::default().with_memory_cache_bytes(1 << 20).with_disk_cache_bytes(1 << 20);
    for (values, expected) in [([[1, 2], [2, 1], [1, 2]], (1, 0, 2)), ([[2, 1], [1, 1 << 40], [1, 2]], (0, 2, 1))] {
        let context = simulator.context_with(options.clone().with_cache_dir(folder.path()));
        values.iter().try_for_each(|values| load_bundle(&context, &bundle, values).map(drop))?;
        let counts = context.cache_counts();
        assert_eq!((counts.memory_hits, counts.disk_hits, counts.disk_misses), expected);
        assert_fails(load_bundle(&context, &bundle, &[1]).map(drop), ErrorKind::Argument, "2 constants, but got 1");
    }
    Ok(())
}
