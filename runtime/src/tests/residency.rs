//! Copies, pooling and programs, on the simulated device.

use std::{ptr, thread};

use super::{add_kernel, assert_fails, load, load_bundle};
use crate::abi::*;
use crate::bundle::{Api, Bundle, Kernel};
use crate::error::Result;
use crate::simulator::{Call, Launch, Simulator};
use crate::{Buffer, Context, ErrorKind};

fn simulator() -> Simulator {
    Simulator::new(|launch: &Launch| {
        let address = |index: usize, x: u32, y: u32| {
            let buffer = launch.buffers[index];
            let [x_stride, y_stride] = [0, 1].map(|axis| launch.scalars[2 * index + axis] as isize);
            let offset = buffer.offset.wrapping_add_signed(x as isize * x_stride + y as isize * y_stride);
            assert!(offset < buffer.bytes, "out of bounds");
            buffer.base.wrapping_add(offset)
        };
        for y in 0..launch.blocks[1] {
            for x in 0..launch.blocks[0] {
                unsafe { *address(1, x, y) = (*address(0, x, y)).wrapping_add(launch.scalars[4] as u8) };
            }
        }
    })
}

fn add(context: &Context, input: &Buffer<u8, 2>, output: &mut Buffer<u8, 2>, addend: i64) -> Result<()> {
    super::add(context, &add_kernel(Vec::new()), input, output, addend)
}

fn ramp() -> Result<Buffer<'static, u8, 2>> {
    Buffer::from_vec(vec![1, 2, 3, 4, 5, 6], [3, 2])
}

fn launch() -> Call {
    Call::Launch { name: "add".into() }
}

#[test]
fn only_stale_copies_are_refreshed() -> Result<()> {
    use Call::*;
    let simulator = simulator();
    let context = simulator.context();
    let (mut a, mut b, mut c) = (ramp()?, ramp()?, ramp()?);
    add(&context, &a, &mut b, 10)?;
    add(&context, &b, &mut c, 100)?;
    assert_eq!(simulator.take_log(), [Load, Allocate, Upload { bytes: 6 }, Allocate, launch(), Allocate, launch()]);

    assert_eq!((a.read()?[[0, 0]], c.read()?[[0, 0]], c.read()?[[2, 1]]), (1, 111, 116));
    add(&context, &a, &mut b, 10)?;
    assert_eq!(simulator.take_log(), [Download { bytes: 6 }, launch()]);

    a.write()?[[0, 0]] = 50;
    add(&context, &a, &mut b, 10)?;
    assert_eq!(b.into_vec()?, [60, 12, 13, 14, 15, 16]);
    assert_eq!(simulator.take_log(), [Upload { bytes: 6 }, launch(), Download { bytes: 6 }]);
    Ok(())
}

#[test]
fn writing_a_crop_keeps_the_rest() -> Result<()> {
    let context = simulator().context();
    let (input, mut output) = (ramp()?, ramp()?);
    add(&context, &input.crop([0, 0], [1, 2])?, &mut output.crop_mut([2, 0], [1, 2])?, 20)?;
    let mut corner = output.crop_mut([0, 0], [1, 1])?;
    context.check(unsafe { tin_claim_on_host(context.as_raw(), &corner.descriptor()) })?;
    corner.write()?[[0, 0]] = 0;
    drop(corner);
    assert_eq!(output.into_vec()?, [0, 2, 21, 4, 5, 24]);
    Ok(())
}

#[test]
fn borrowed_memory_is_copied_back_on_drop_and_its_gaps_are_left_alone() -> Result<()> {
    let context = simulator().context();
    let mut elements = [0; 12];
    add(&context, &ramp()?, &mut Buffer::from_strided_mut(&mut elements, [3, 2], [-2, 7])?, 0)?;
    assert_eq!(elements, [3, 0, 2, 0, 1, 0, 0, 6, 0, 5, 0, 4]);
    Ok(())
}

#[test]
fn bools_stay_valid_when_no_kernel_wrote_them() -> Result<()> {
    let context = simulator().context();
    let flags = Buffer::<bool, 1>::new([3])?;
    context.check(unsafe { tin_claim_on_device(context.as_raw(), &flags.descriptor()) })?;
    flags.read()?;
    assert_eq!(unsafe { *flags.descriptor().host.cast::<[u8; 3]>() }, [1; 3]);
    Ok(())
}

#[test]
fn buffers_move_between_contexts_and_outlive_them() -> Result<()> {
    let simulator = simulator();
    let (mut middle, mut last) = (ramp()?, ramp()?);
    add(&simulator.context(), &ramp()?, &mut middle, 10)?;
    add(&simulator.context(), &middle, &mut last, 10)?;
    assert_eq!(last.into_vec()?, [21, 22, 23, 24, 25, 26]);
    drop(middle);
    let log = simulator.take_log();
    let count = |call| log.iter().filter(|&logged| *logged == call).count();
    assert_eq!((count(Call::Allocate), count(Call::Free), simulator.live_allocations()), (4, 4, 0));
    Ok(())
}

#[test]
fn threads_read_one_buffer_in_different_contexts() -> Result<()> {
    let (simulator, mut shared) = (simulator(), ramp()?);
    add(&simulator.context(), &ramp()?, &mut shared, 10)?;
    let work = || {
        let context = simulator.context();
        (0..300).try_for_each(|_| {
            let mut output = Buffer::new([3, 2])?;
            add(&context, &shared, &mut output, 1)?;
            assert_eq!((shared.read()?[[2, 1]], output.read()?[[2, 1]]), (16, 17));
            Ok(())
        })
    };
    thread::scope(|scope| [(); 3].map(|()| scope.spawn(work)).into_iter().try_for_each(|worker| worker.join().unwrap()))
}

#[test]
fn pooled_memory_is_used_again_and_poisoned_again() -> Result<()> {
    let simulator = simulator();
    let context = simulator.context();
    ramp()?.copy_to_device(&context)?;
    simulator.take_log();
    let output = ramp()?;
    context.check(unsafe { tin_claim_on_device(context.as_raw(), &output.descriptor()) })?;
    assert_eq!((simulator.take_log(), simulator.live_allocations()), (vec![], 1));
    assert_eq!(output.into_vec()?, [0xCD; 6]);
    Ok(())
}

#[test]
fn the_context_survives_a_failure_of_each_call() {
    let run = |context: &Context| {
        let mut output = ramp()?;
        add(context, &ramp()?, &mut output, 1)?;
        context.synchronize()?;
        output.into_vec()
    };
    let calls = 7;
    for nth_call in 0..=calls {
        let simulator = simulator();
        let context = simulator.context();
        simulator.fail_at(nth_call);
        if nth_call < calls {
            assert_fails(run(&context), ErrorKind::Device, "failed on request");
        }
        assert_eq!(run(&context), Ok(vec![2, 3, 4, 5, 6, 7]));
        assert_eq!(simulator.live_allocations(), 0);
    }
}

#[test]
fn a_panic_becomes_an_error() -> Result<()> {
    let context = simulator().context();
    let too_small = Buffer::new([1, 1])?;
    assert_fails(add(&context, &too_small, &mut ramp()?, 0), ErrorKind::Internal, "out of bounds");
    add(&context, &ramp()?, &mut ramp()?, 0)
}

#[test]
fn c_buffers_are_tracked_and_released() -> Result<()> {
    let simulator = simulator();
    let (context, mut elements) = (simulator.context(), [1u8; 4]);
    let raw = context.as_raw();
    unsafe {
        let mut first = tin_buffer_dense(elements.as_mut_ptr().cast(), TIN_U8, 1, &4);
        assert_fails(context.check(tin_copy_to_device(raw, &first)), ErrorKind::Argument, "tin_buffer_track");
        assert_eq!([tin_copy_to_host(raw, &first), tin_claim_on_host(raw, &first)], [TIN_OK; 2]);
        let mut second = first;
        context.check(tin_buffer_track(raw, &raw const first, &raw mut first))?;
        context.check(tin_buffer_track(raw, &first, &mut second))?;
        context.check(tin_claim_on_device(raw, &second))?;
        second.dim[0].extent = 5;
        assert_fails(context.check(tin_copy_to_host(raw, &second)), ErrorKind::Bounds, "reaches outside");
        tin_buffer_release(raw, &mut second);
        tin_buffer_release(raw, &mut second);
        assert_eq!(simulator.live_allocations(), 1);
        tin_buffer_release(ptr::null_mut(), &mut first);
        assert_eq!((simulator.live_allocations(), elements), (0, [1; 4]));
    }
    Ok(())
}

#[test]
fn scratch_may_exist_only_on_the_device() -> Result<()> {
    let simulator = simulator();
    let context = simulator.context();
    let raw = context.as_raw();
    unsafe {
        let mut scratch = std::mem::zeroed();
        context.check(tin_buffer_scratch(raw, ptr::null_mut(), 100, &mut scratch))?;
        context.check(tin_claim_on_device(raw, &scratch))?;
        context.check(tin_copy_to_device(raw, &scratch))?;
        assert_fails(context.check(tin_copy_to_host(raw, &scratch)), ErrorKind::Argument, "only on the device");
        tin_buffer_release(raw, &mut scratch);
    }
    assert_eq!((simulator.take_log(), simulator.live_allocations()), (vec![Call::Allocate], 0));
    Ok(())
}

#[test]
fn programs_are_cached_by_content() -> Result<()> {
    let simulator = simulator();
    let context = simulator.context();
    let program = |code| load(&context, &[add_kernel(vec![code])]).map(|program| program.ptr);
    assert_eq!(program(1)?, program(1)?);
    assert_ne!(program(1)?, program(2)?);
    assert_eq!(simulator.take_log(), [Call::Load, Call::Load]);
    Ok(())
}

#[test]
fn limits_are_errors_that_name_the_kernel() -> Result<()> {
    let (context, kernel) = (simulator().context(), || add_kernel(Vec::new()));
    let cases = [
        (Kernel { threads: [64, 32, 1], ..kernel() }, "`add` needs 2048 threads in a block"),
        (Kernel { threads: [1, 1, 65], ..kernel() }, "`add` needs 65 threads along z"),
        (Kernel { shared_bytes: 50_000, ..kernel() }, "shared memory, but the limit of the simulator is 49152"),
        (Kernel { buffers: 65, ..kernel() }, "`add` needs 65 buffers"),
        (Kernel { scalars: u32::MAX, ..kernel() }, "`add` needs 4294967297 arguments"),
    ];
    for (kernel, words) in cases {
        assert_fails(load(&context, &[kernel]).map(drop), ErrorKind::Device, words);
    }
    let huge = &mut Buffer::new([1 << 14, (1 << 13) + 1])?;
    assert_fails(add(&context, &ramp()?, huge, 0), ErrorKind::Memory, "a buffer of 134234112 bytes, but the limit");
    Ok(())
}

#[test]
fn a_bundle_needs_its_kind_of_device() {
    let loaded = load_bundle(&Context::new(), &Bundle::portable(Api::Simulator, Vec::new()), &[]).map(drop);
    assert_fails(loaded, ErrorKind::NoDevice, "compiled for a Simulator device");
}
