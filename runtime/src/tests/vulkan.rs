//! The Vulkan driver, on whatever device this machine has.

use std::process::Command;
use std::{env, thread};

use super::devices::exercise_wrapping;
use super::vulkan_user::UserDevice;
use super::{add, add_kernel, assert_fails, load, rerun, skip, text};
use crate::abi::tin_claim_on_device;
use crate::bundle::Kernel;
use crate::error::Result;
use crate::{Buffer, Context, ContextOptions, ErrorKind};

/// A context with an open device, and the kernel; or nothing if the test has to be skipped.
fn set_up() -> Option<(Context, Kernel)> {
    let context = Context::new();
    if let Err(error) = load(&context, &[]) {
        assert_eq!(error.kind(), ErrorKind::NoDevice, "{error}");
        skip(&error.to_string());
        return None;
    }
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/add.spvasm");
    let assembled = Command::new("spirv-as").args(["--target-env", "vulkan1.1", "-o", "-", source]).output();
    let output = assembled.inspect_err(|error| skip(&format!("cannot run spirv-as: {error}"))).ok()?;
    assert!(output.status.success(), "{}", text(&output));
    Some((context, add_kernel(output.stdout)))
}

#[test]
fn the_validation_layer_is_silent() {
    if set_up().is_none() {
        return;
    }
    let checks = "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT";
    let layer = "VK_LAYER_KHRONOS_validation";
    let environment = [("VK_INSTANCE_LAYERS", layer), ("VK_LAYER_ENABLES", checks), ("VK_LOADER_DEBUG", "layer")];
    let text = rerun("vulkan::on_device", &environment);
    if !text.lines().any(|line| line.contains("Insert instance layer") && line.contains(layer)) {
        return skip("the Vulkan validation layer is not installed");
    }
    let complaints: Vec<_> = text.lines().filter(|line| line.contains("MessageID")).take(5).collect();
    assert_eq!(complaints, [""; 0]);
}

#[test]
fn a_missing_driver_is_an_error() {
    const NO_DRIVER: &str = "no-such-driver.json";
    if env::var("VK_DRIVER_FILES").is_ok_and(|files| files == NO_DRIVER) {
        let context = Context::new();
        assert_fails(load(&context, &[]).map(drop), ErrorKind::NoDevice, "mesa-vulkan-drivers");
        assert_eq!(context.device_name(), None);
    } else {
        rerun("a_missing_driver_is_an_error", &[("VK_DRIVER_FILES", NO_DRIVER), ("VK_ICD_FILENAMES", NO_DRIVER)]);
    }
}

mod on_device {
    use super::*;

    fn ramp(extents: [usize; 2]) -> Result<Buffer<'static, i32, 2>> {
        Buffer::from_vec((0..(extents[0] * extents[1]) as i32).collect(), extents)
    }

    #[test]
    fn views_and_strides_reach_the_right_elements() -> Result<()> {
        let Some((context, kernel)) = set_up() else { return Ok(()) };
        let mut elements = [-1; 8];
        let mut output = Buffer::from_strided_mut(&mut elements, [2, 2], [-2, 5])?;
        add(&context, &kernel, &ramp([4, 3])?.crop([1, 1], [2, 2])?, &mut output, 100)?;
        drop(output);
        assert_eq!(elements, [106, -1, 105, -1, -1, 110, -1, 109]);
        add(&context, &kernel, &ramp([0, 3])?, &mut ramp([0, 3])?, 1)?;
        assert!(context.device_name().is_some());
        Ok(())
    }

    #[test]
    fn launches_stay_in_order_across_batches_and_reused_memory() -> Result<()> {
        let Some((context, kernel)) = set_up() else { return Ok(()) };
        let mut buffer = ramp([5, 1])?;
        for _ in 0..1000 {
            let mut next = Buffer::new([5, 1])?;
            add(&context, &kernel, &buffer, &mut next, 1)?;
            buffer = next;
        }
        drop(context);
        assert_eq!(buffer.into_vec()?, [1000, 1001, 1002, 1003, 1004]);
        Ok(())
    }

    #[test]
    fn a_grid_may_pass_the_limit() -> Result<()> {
        let Some((context, kernel)) = set_up() else { return Ok(()) };
        for extents in [[70_000, 2], [2, 70_000]] {
            let mut output = Buffer::new(extents)?;
            add(&context, &kernel, &ramp(extents)?, &mut output, 1)?;
            assert!(output.into_vec()?.into_iter().eq(1..=140_000));
        }
        Ok(())
    }

    #[test]
    fn a_buffer_may_be_larger_than_the_staging_memory() -> Result<()> {
        let Some((context, kernel)) = set_up() else { return Ok(()) };
        let mut elements: Vec<i32> = (0..3001 * 3000).collect();
        let mut expected = elements.clone();
        let mut large = Buffer::from_strided_mut(&mut elements, [3000, 3000], [1, 3001])?;
        add(&context, &kernel, &ramp([1, 1])?, &mut large.crop_mut([7, 2999], [1, 1])?, -1)?;
        drop(large);
        expected[2999 * 3001 + 7] = -1;
        assert!(elements == expected);
        Ok(())
    }

    #[test]
    fn memory_that_queued_work_uses_outlives_its_eviction() -> Result<()> {
        let Some((context, kernel)) = set_up() else { return Ok(()) };
        let claimed = |_| {
            let buffer = ramp([1, 1])?;
            context.check(unsafe { tin_claim_on_device(context.as_raw(), &buffer.descriptor()) })?;
            Ok(buffer)
        };
        let more_than_the_pool_keeps = (0..600).map(claimed).collect::<Result<Vec<_>>>()?;
        let mut output = Buffer::new([3, 1])?;
        add(&context, &kernel, &ramp([3, 1])?, &mut output, 5)?;
        drop(more_than_the_pool_keeps);
        assert_eq!(output.read()?.to_vec(), [5, 6, 7]);
        // Left unread, so that the device closes with work still queued.
        add(&context, &kernel, &ramp([3, 1])?, &mut output, 5)
    }

    #[test]
    fn a_kernel_comes_back_from_disk_and_is_unloaded_while_queued() -> Result<()> {
        let Some((_, kernel)) = set_up() else { return Ok(()) };
        let folder = tempfile::tempdir().unwrap();
        let options = ContextOptions::default().with_memory_cache_bytes(0).with_disk_cache_bytes(1 << 30);
        let context = Context::with_options(options.with_cache_dir(folder.path()));
        let mut buffer = ramp([3, 1])?;
        for _ in 0..5 {
            let mut next = Buffer::new([3, 1])?;
            add(&context, &kernel, &buffer, &mut next, 1)?;
            buffer = next;
        }
        assert_eq!(buffer.into_vec()?, [5, 6, 7]);
        assert_eq!((context.cache_counts().disk_hits, context.cache_counts().disk_misses), (4, 1));
        Ok(())
    }

    #[test]
    fn threads_share_a_device() -> Result<()> {
        let Some((context, kernel)) = set_up() else { return Ok(()) };
        let input = ramp([3, 1])?;
        let work = || {
            (0..30).try_for_each(|addend| {
                let mut output = Buffer::new([3, 1])?;
                add(&context, &kernel, &input, &mut output, addend.into())?;
                assert_eq!(output.into_vec()?, [addend, addend + 1, addend + 2]);
                context.synchronize()
            })
        };
        thread::scope(|scope| [(); 3].map(|()| scope.spawn(work)).into_iter().try_for_each(|one| one.join().unwrap()))
    }

    #[test]
    fn an_adopted_device_works_on_wrapped_memory() -> Result<()> {
        let Some((other, kernel)) = set_up() else { return Ok(()) };
        let user = UserDevice::new();
        let context = Context::new();
        user.lend(&context)?;
        assert_fails(user.lend(&context), ErrorKind::Argument, "already uses");
        let memory = [user.buffer(&[1, 2, 3, 4]), user.buffer(&[0; 4])];
        exercise_wrapping((&context, &kernel), (&other, &kernel), memory.map(|each| each.0), || {
            user.read(memory[1].1)
        })?;

        // The device has `shaderInt8`, but the user did not enable it.
        let mut narrow = kernel.clone();
        narrow.code.splice(20..20, [2 << 16 | 17, 39].map(u32::to_le_bytes).concat());
        assert_fails(load(&context, &[narrow]).map(drop), ErrorKind::Device, "shaderInt8");
        Ok(())
    }

    #[test]
    fn kernels_that_cannot_run_are_refused() {
        let Some((context, kernel)) = set_up() else { return };
        let too_wide = Kernel { threads: [1 << 16, 1, 1], ..kernel.clone() };
        assert_fails(load(&context, &[kernel, too_wide]).map(drop), ErrorKind::Device, "65536 threads in a block");
        assert_fails(load(&context, &[add_kernel(vec![0; 64])]).map(drop), ErrorKind::Argument, "is not SPIR-V");
    }
}
