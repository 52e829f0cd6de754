//! What the driver of every API must do.

use std::sync::Mutex;
use std::{env, thread};

use super::processes::{status_after_exit_in_a_child, succeeds_in_a_child};
use super::{add, add_with, assert_fails, load, rerun};
use crate::abi::tin_claim_on_device;
use crate::bundle::Kernel;
use crate::error::Result;
use crate::{Buffer, Context, ContextOptions, ErrorKind};

/// Makes a test of each function here. `$set_up` gives a context and the API's `add_kernel`, or nothing to skip it.
macro_rules! test_driver {
    ($set_up:ident) => {
        crate::tests::drivers::test_driver! { $set_up:
            views_and_strides_reach_the_right_elements
            launches_stay_in_order_across_batches_and_reused_memory
            a_grid_may_pass_the_limit
            a_buffer_may_be_larger_than_the_staging_memory
            memory_that_queued_work_uses_outlives_its_eviction
            a_kernel_comes_back_from_disk_and_is_unloaded_while_queued
            threads_share_a_device
            a_call_that_repeats_follows_every_change
            threads_repeat_calls_at_once
            a_large_buffer_comes_back_whole
            a_forked_child_is_refused_and_may_drop_everything
            a_forked_child_may_exit
        }

        #[test]
        fn a_global_gets_its_result_after_the_driver_has_stopped() -> crate::error::Result<()> {
            crate::tests::drivers::a_global_gets_its_result_after_the_driver_has_stopped($set_up)
        }
    };
    ($set_up:ident: $($name:ident)+) => {
        $(#[test]
        fn $name() -> crate::error::Result<()> {
            $set_up().map_or(Ok(()), |(context, kernel)| crate::tests::drivers::$name(context, kernel))
        })+
    };
}
pub(super) use test_driver;

fn ramp(extents: [usize; 2]) -> Result<Buffer<'static, i32, 2>> {
    Buffer::from_vec((0..(extents[0] * extents[1]) as i32).collect(), extents)
}

pub(super) fn views_and_strides_reach_the_right_elements(context: Context, kernel: Kernel) -> Result<()> {
    let mut elements = [-1; 8];
    let mut output = Buffer::from_strided_mut(&mut elements, [2, 2], [-2, 5])?;
    add(&context, &kernel, &ramp([4, 3])?.crop([1, 1], [2, 2])?, &mut output, 100)?;
    drop(output);
    assert_eq!(elements, [106, -1, 105, -1, -1, 110, -1, 109]);
    add(&context, &kernel, &ramp([0, 3])?, &mut ramp([0, 3])?, 1)?;
    assert!(context.device_name().is_some());
    Ok(())
}

pub(super) fn launches_stay_in_order_across_batches_and_reused_memory(context: Context, kernel: Kernel) -> Result<()> {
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

pub(super) fn a_grid_may_pass_the_limit(context: Context, kernel: Kernel) -> Result<()> {
    for extents in [[70_000, 2], [2, 70_000]] {
        let mut output = Buffer::new(extents)?;
        add(&context, &kernel, &ramp(extents)?, &mut output, 1)?;
        assert!(output.into_vec()?.into_iter().eq(1..=140_000));
    }
    Ok(())
}

pub(super) fn a_buffer_may_be_larger_than_the_staging_memory(context: Context, kernel: Kernel) -> Result<()> {
    let mut elements: Vec<i32> = (0..3001 * 3000).collect();
    let mut expected = elements.clone();
    let mut large = Buffer::from_strided_mut(&mut elements, [3000, 3000], [1, 3001])?;
    add(&context, &kernel, &ramp([1, 1])?, &mut large.crop_mut([7, 2999], [1, 1])?, -1)?;
    drop(large);
    expected[2999 * 3001 + 7] = -1;
    assert!(elements == expected);
    Ok(())
}

pub(super) fn memory_that_queued_work_uses_outlives_its_eviction(context: Context, kernel: Kernel) -> Result<()> {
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

pub(super) fn a_kernel_comes_back_from_disk_and_is_unloaded_while_queued(_: Context, kernel: Kernel) -> Result<()> {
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

pub(super) fn threads_share_a_device(context: Context, kernel: Kernel) -> Result<()> {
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

/// One call of six kernels, with scratch buffers between them. Only kernel `odd` adds other than 1.
fn chain(
    (context, kernel): (&Context, &Kernel),
    input: &Buffer<i32, 2>,
    output: &mut Buffer<i32, 2>,
    (odd, addend): (usize, i32),
) -> Result<()> {
    let program = load(context, std::slice::from_ref(kernel))?;
    let addend = |place| if place == odd { addend.into() } else { 1 };
    let mut last = None;
    for place in 0..5 {
        let mut next = Buffer::new(input.extents())?;
        add_with(&program, last.as_ref().unwrap_or(input), &mut next, addend(place))?;
        last = Some(next);
    }
    add_with(&program, last.as_ref().unwrap_or(input), output, addend(5))
}

/// Runs the chain often enough for it to be replayed, between changes of every kind.
fn repeat_and_change(device: (&Context, &Kernel), seed: u64, rounds: usize) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut input, mut output, mut odd) = (ramp([5, 2])?, ramp([5, 2])?, (0, 1));
    for _ in 0..rounds {
        match random.u8(..5) {
            0 => odd = (random.usize(..6), random.i32(1..3)),
            1 => input = ramp(input.extents())?,
            2 => output = ramp(input.extents())?,
            3 => (input, output) = (output, input),
            _ => {
                let extents = [random.usize(4..6), 2];
                (input, output) = (ramp(extents)?, ramp(extents)?);
            }
        }
        for _ in 0..random.u8(1..8) {
            input.write()?[[0, 0]] = random.i32(0..1000);
            let expected: Vec<_> = input.read()?.to_vec().iter().map(|value| value + 5 + odd.1).collect();
            (0..random.u8(1..3)).try_for_each(|_| chain(device, &input, &mut output, odd))?;
            assert_eq!(output.read()?.to_vec(), expected);
        }
    }
    Ok(())
}

pub(super) fn a_call_that_repeats_follows_every_change(context: Context, kernel: Kernel) -> Result<()> {
    repeat_and_change((&context, &kernel), 1, 60)?;
    // This pool is just large enough for a call, so memory that recordings use is freed.
    repeat_and_change((&Context::with_options(ContextOptions::default().with_device_pool_bytes(128)), &kernel), 2, 30)
}

pub(super) fn threads_repeat_calls_at_once(context: Context, kernel: Kernel) -> Result<()> {
    let device = (&context, &kernel);
    thread::scope(|scope| {
        let threads = [1, 2, 3].map(|seed| scope.spawn(move || repeat_and_change(device, seed, 20)));
        threads.into_iter().try_for_each(|one| one.join().unwrap())
    })
}

pub(super) fn a_large_buffer_comes_back_whole(context: Context, kernel: Kernel) -> Result<()> {
    load(&context, &[kernel])?;
    let (raw, count) = (context.as_raw(), 3001 * 3000);
    let mut elements: Vec<i32> = (0..count).collect();
    let mut buffer = Buffer::from_slice_mut(&mut elements, [count as usize])?.with_page_locking();
    let descriptor = buffer.descriptor();
    // From the third round on, a driver that can copies straight from these pages.
    for round in 0..4 {
        buffer.write()?[[0]] = round;
        buffer.copy_to_device(&context)?;
        context.check(unsafe { tin_claim_on_device(raw, &descriptor) })?;
        // Behind the runtime's back, so that only a copy can restore it.
        unsafe { descriptor.host.cast::<i32>().write_bytes(0xFF, count as usize) };
        assert!(buffer.write()?.as_slice().unwrap().iter().copied().eq([round].into_iter().chain(1..count)));
    }
    Ok(())
}

pub(super) fn a_forked_child_is_refused_and_may_drop_everything(context: Context, kernel: Kernel) -> Result<()> {
    let (input, mut mine, mut owned) = (ramp([3, 1])?, [0; 3], ramp([3, 1])?);
    let mut borrowed = Buffer::from_slice_mut(&mut mine, [3, 1])?;
    add(&context, &kernel, &input, &mut owned, 10)?;
    add(&context, &kernel, &owned, &mut borrowed, 100)?;
    // Copied often enough to have its pages locked.
    let mut locked = ramp([1 << 20, 2])?;
    for _ in 0..3 {
        add(&context, &kernel, &ramp([1, 1])?, &mut locked.crop_mut([0, 0], [1, 1])?, 5)?;
        locked.write()?;
    }
    let mut inherited = Some((context, owned, borrowed, locked));
    assert!(succeeds_in_a_child(|| {
        let (context, mut owned, borrowed, locked) = inherited.take().unwrap();
        let cause = "was forked after its parent";
        assert_fails(add(&context, &kernel, &input, &mut owned, 1), ErrorKind::Device, cause);
        assert_fails(add(&Context::new(), &kernel, &input, &mut owned, 1), ErrorKind::NoDevice, cause);
        assert_fails(context.synchronize(), ErrorKind::Device, cause);
        assert_fails(locked.copy_to_device(&context), ErrorKind::Device, cause);
        assert_fails(owned.read(), ErrorKind::Device, cause);
        assert_eq!(input.read().unwrap().to_vec(), [0, 1, 2]);
        assert!(locked.read().unwrap().to_vec().into_iter().eq([5].into_iter().chain(1..2 << 20)));
        drop((context, owned, borrowed, locked));
    }));
    let (context, owned, mut borrowed, _) = inherited.unwrap();
    assert_eq!(borrowed.read()?.to_vec(), [110, 111, 112]);
    add(&context, &kernel, &owned, &mut borrowed, 200)?;
    assert_eq!(borrowed.into_vec()?, [210, 211, 212]);
    Ok(())
}

pub(super) fn a_global_gets_its_result_after_the_driver_has_stopped(
    set_up: fn() -> Option<(Context, Kernel)>,
) -> Result<()> {
    static KEPT: Mutex<Option<Buffer<'static, i32, 2>>> = Mutex::new(None);
    static mut ELEMENTS: [i32; 3] = [-1; 3];
    extern "C" fn release() {
        let Some(buffer) = KEPT.lock().unwrap().take() else { return };
        // A buffer that is never dropped may have outlived its memory, which so far must have been left alone.
        assert_eq!(unsafe { ELEMENTS }, [10, -1, 11]);
        drop(buffer);
        assert_eq!(unsafe { ELEMENTS }, [20, -1, 21]);
    }
    if env::var_os("TINTYPE_TEST_SECOND_RUN").is_none() {
        rerun(thread::current().name().unwrap(), &[("TINTYPE_TEST_SECOND_RUN", "1")]);
        return Ok(());
    }
    // Handlers run in reverse, so this follows the driver's.
    unsafe { libc::atexit(release) };
    let Some((context, kernel)) = set_up() else { return Ok(()) };
    let elements = unsafe { std::slice::from_raw_parts_mut((&raw mut ELEMENTS).cast(), 3) };
    let mut output = Buffer::from_strided_mut(elements, [2, 1], [2, 3])?;
    add(&context, &kernel, &ramp([2, 1])?, &mut output, 10)?;
    output.read()?;
    add(&context, &kernel, &ramp([2, 1])?, &mut output, 20)?;
    *KEPT.lock().unwrap() = Some(output);
    Ok(())
}

pub(super) fn a_forked_child_may_exit(context: Context, kernel: Kernel) -> Result<()> {
    // In a process of its own, where no other test's thread holds a lock at the fork.
    if env::var_os("TINTYPE_TEST_SECOND_RUN").is_none() {
        rerun(thread::current().name().unwrap(), &[("TINTYPE_TEST_SECOND_RUN", "1")]);
        return Ok(());
    }
    for addend in [1, 2] {
        let mut output = Buffer::new([2, 1])?;
        add(&context, &kernel, &ramp([2, 1])?, &mut output, addend.into())?;
        assert_eq!(output.into_vec()?, [addend, addend + 1]);
        assert_eq!(status_after_exit_in_a_child(7), Some(7));
    }
    Ok(())
}
