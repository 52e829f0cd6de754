//! The OpenCL driver, on whatever device this machine has.

use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, fs, ptr, thread};

use super::devices::exercise_wrapping;
use super::opencl_user::UserQueue;
use super::{add, add_kernel, assert_fails, load, rerun, skip};
use crate::abi::*;
use crate::bundle::Kernel;
use crate::error::Result;
use crate::{Buffer, Context, ErrorKind};

fn kernel() -> Kernel {
    add_kernel(include_bytes!("add.cl").into())
}

/// A context with an open device, and the kernel; or nothing if the test has to be skipped.
pub(crate) fn set_up() -> Option<(Context, Kernel)> {
    let context = Context::new();
    if let Err(error) = load(&context, &[kernel()]) {
        assert_eq!(error.kind(), ErrorKind::NoDevice, "{error}");
        skip(&error.to_string());
        return None;
    }
    Some((context, kernel()))
}

fn assert_works(context: &Context) -> Result<()> {
    let mut output = Buffer::new([1, 1])?;
    add(context, &kernel(), &Buffer::from_vec(vec![1], [1, 1])?, &mut output, 2)?;
    assert_eq!(output.into_vec()?, [3]);
    Ok(())
}

super::drivers::test_driver!(set_up);

#[test]
fn a_missing_driver_or_loader_is_an_error() {
    if let Ok(cause) = env::var("TINTYPE_TEST_SECOND_RUN") {
        let context = Context::new();
        assert_fails(load(&context, &[kernel()]).map(drop), ErrorKind::NoDevice, &cause);
        assert_eq!(context.device_name(), None);
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let (test, path) = ("opencl::a_missing_driver", folder.path().to_str().unwrap());
    if set_up().is_some() {
        let cause = "no installed driver finds one; install ocl-icd-libopencl1";
        rerun(test, &[("TINTYPE_TEST_SECOND_RUN", cause), ("OCL_ICD_VENDORS", path), ("OCL_ICD_FILENAMES", "")]);
    }
    // The system's search stops at a file of that name, even one that it cannot load.
    fs::write(folder.path().join("libOpenCL.so.1"), "").unwrap();
    rerun(test, &[("TINTYPE_TEST_SECOND_RUN", "libOpenCL.so.1 cannot be loaded"), ("LD_LIBRARY_PATH", path)]);
}

#[test]
fn an_adopted_queue_works_on_wrapped_memory_and_is_given_back() -> Result<()> {
    let Some((other, kernel)) = set_up() else { return Ok(()) };
    let (user, context) = (UserQueue::new(false), Context::new());
    let before = user.references_to_the_context();
    context.check(unsafe { tin_adopt_opencl(context.as_raw(), user.queue) })?;
    assert_fails(unsafe { context.adopt_opencl(user.queue) }, ErrorKind::Argument, "already uses");
    let memory = [user.buffer(&[1, 2, 3, 4]), user.buffer(&[0; 4])];
    exercise_wrapping((&context, &kernel), (&other, &kernel), memory, || user.read(memory[1]))?;
    // Enough to turn from one half of the staging memory to the other.
    Buffer::<u8, 1>::new([9 << 20])?.copy_to_device(&context)?;
    assert_works(&context)?;
    assert!(user.references_to_the_context() > before);

    memory.into_iter().for_each(|memory| user.release(memory));
    drop(context);
    // A driver's own threads let go of finished work in their own time.
    let deadline = Instant::now() + Duration::from_secs(20);
    while user.references_to_the_context() > before {
        assert!(Instant::now() < deadline, "{} references, not {before}", user.references_to_the_context());
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

#[test]
fn uploads_and_launches_do_not_wait_for_earlier_work() -> Result<()> {
    let Some((_, kernel)) = set_up() else { return Ok(()) };
    let (user, context) = (UserQueue::new(false), Context::new());
    unsafe { context.adopt_opencl(user.queue) }?;
    assert_works(&context)?;
    let (mut middle, mut output, unblock) = (Buffer::new([2, 1])?, Buffer::new([2, 1])?, user.block());
    add(&context, &kernel, &Buffer::from_vec(vec![1, 2], [2, 1])?, &mut middle, 10)?;
    add(&context, &kernel, &middle, &mut output, 100)?;
    unblock(0);
    assert_eq!(output.into_vec()?, [111, 112]);
    Ok(())
}

/// A context on a queue of the user's, whose pool holds another buffer's values.
fn adopted() -> Result<(UserQueue, Context)> {
    let (user, context) = (UserQueue::new(false), Context::new());
    unsafe { context.adopt_opencl(user.queue) }?;
    assert_works(&context).map(|()| (user, context))
}

/// Only on the device, and copied often enough to have its pages locked.
fn locked_result(context: &Context) -> Result<Buffer<'static, i32, 2>> {
    let mut buffer = Buffer::new([1 << 20, 2])?;
    for round in 0..5 {
        buffer.read()?;
        add(context, &kernel(), &Buffer::new([1, 1])?, &mut buffer.crop_mut([0, 0], [1, 1])?, round)?;
    }
    context.synchronize().map(|()| buffer)
}

// Whether a failed event takes later commands with it is up to the driver, so each of these may also succeed.

#[test]
fn work_that_failed_in_the_queue_gives_no_result() -> Result<()> {
    let Some((_, kernel)) = set_up() else { return Ok(()) };
    let (user, context) = adopted()?;
    let (mut output, unblock) = (Buffer::new([1, 1])?, user.block());
    add(&context, &kernel, &Buffer::from_vec(vec![40], [1, 1])?, &mut output, 2)?;
    unblock(-1);
    for _ in 0..2 {
        assert_eq!(output.read().map_or(42, |elements| elements[[0, 0]]), 42);
    }
    Ok(())
}

#[test]
fn a_direct_copy_that_failed_in_the_queue_gives_no_result() -> Result<()> {
    if set_up().is_none() {
        return Ok(());
    }
    let (user, context) = adopted()?;
    let (output, unblock) = (locked_result(&context)?, user.block());
    let read = || output.read().map_or(4, |elements| elements[[0, 0]]);
    thread::scope(|scope| {
        let reader = scope.spawn(read);
        thread::sleep(Duration::from_millis(100));
        unblock(-1);
        assert_eq!([reader.join().unwrap(), read()], [4; 2]);
    });
    Ok(())
}

/// On NVIDIA's driver, launches have no events. Its own queue must then go on reporting a kernel's failure.
#[test]
fn a_kernel_that_faults_gives_no_result() -> Result<()> {
    let Some((context, kernel)) = set_up() else { return Ok(()) };
    if !context.device_name().unwrap().contains("NVIDIA") {
        return Ok(());
    }
    let Ok(way) = env::var("TINTYPE_TEST_SECOND_RUN") else {
        for way in ["staged", "direct", "synchronize"] {
            rerun("opencl::a_kernel_that_faults", &[("TINTYPE_TEST_SECOND_RUN", way)]);
        }
        return Ok(());
    };
    let source = String::from_utf8_lossy(&kernel.code).replace("const long x", "asm volatile(\"trap;\"); const long x");
    let mut output = if way == "direct" { locked_result(&context)? } else { Buffer::new([1, 1])? };
    let (input, faulty) = (Buffer::new([1, 1])?, add_kernel(source.into()));
    let launched = add(&context, &faulty, &input, &mut output.crop_mut([0, 0], [1, 1])?, 1);
    assert!(way != "synchronize" || launched.is_err() || context.synchronize().is_err());
    for _ in 0..2 {
        assert!(output.read().is_err() && context.synchronize().is_err());
    }
    Ok(())
}

#[test]
fn unlocking_pages_does_not_wait_for_the_users_queue() -> Result<()> {
    if set_up().is_none() {
        return Ok(());
    }
    let (user, context) = adopted()?;
    let (output, unblock) = (locked_result(&context)?, user.block());
    let (sender, dropped) = std::sync::mpsc::channel();
    thread::spawn(move || {
        drop(output);
        sender.send(())
    });
    let outcome = dropped.recv_timeout(Duration::from_secs(20));
    unblock(0);
    assert_eq!(outcome, Ok(()));
    Ok(())
}

#[test]
fn unsuitable_queues_and_memory_are_refused() -> Result<()> {
    if set_up().is_none() {
        return Ok(());
    }
    let (user, unordered, context) = (UserQueue::new(false), UserQueue::new(true), Context::new());
    assert_fails(unsafe { context.adopt_opencl(ptr::null_mut()) }, ErrorKind::Argument, "is null");
    assert_fails(unsafe { context.adopt_opencl(unordered.queue) }, ErrorKind::Argument, "pass an in-order queue");
    unsafe { context.adopt_opencl(user.queue) }?;
    let wrap = |memory, extent| unsafe { Buffer::<i32, 1>::from_device(&context, memory, [extent]) };
    let (own, foreign) = (user.buffer(&[0; 4]), unordered.buffer(&[0; 4]));
    assert_fails(wrap(own, 5), ErrorKind::Argument, "has 16 bytes, but its elements take 20");
    assert_fails(wrap(foreign, 4), ErrorKind::Argument, "not a buffer of the adopted queue's cl_context");
    user.release(own);
    unordered.release(foreign);
    // The context has its own references.
    drop(user);
    assert_works(&context)
}

#[test]
fn refusals_leave_the_context_working() -> Result<()> {
    let Some((context, kernel)) = set_up() else { return Ok(()) };
    let refuses = |kernel, words| assert_fails(load(&context, &[kernel]).map(drop), ErrorKind::Device, words);
    let with = |line: &str| add_kernel([&kernel.code[..], line.as_bytes()].concat());
    refuses(Kernel { threads: [1 << 16, 1, 1], ..kernel.clone() }, "65536 threads in a block");
    refuses(Kernel { shared_bytes: 1 << 30, ..kernel.clone() }, "bytes of shared memory");
    refuses(Kernel { scalars: 100_000, ..kernel.clone() }, "800056 bytes of arguments");
    refuses(Kernel { name: "other".into(), ..kernel.clone() }, "load kernel `other`");
    refuses(with("#pragma OPENCL EXTENSION cl_khr_fp128 : enable\n"), "needs the extension cl_khr_fp128");
    refuses(with("a_word_for_the_log x;\n"), "a_word_for_the_log");
    let mut vast = Buffer::<u8, 1>::new([1])?.descriptor();
    unsafe {
        let raw = context.as_raw();
        context.check(tin_buffer_scratch(raw, ptr::null_mut(), 1 << 40, &mut vast))?;
        assert_fails(context.check(tin_claim_on_device(raw, &vast)), ErrorKind::Memory, "1099511627776 bytes");
        tin_buffer_release(raw, &mut vast);
    }
    assert_works(&context)
}

/// The context is freed as by the destructor of a C++ program's global, which may run after the driver has stopped.
#[test]
fn the_process_may_exit_with_work_queued() -> Result<()> {
    static KEPT: Mutex<Option<(Context, Buffer<'static, i32, 2>)>> = Mutex::new(None);
    extern "C" fn release() {
        KEPT.lock().unwrap().take();
    }
    let Ok(ending) = env::var("TINTYPE_TEST_SECOND_RUN") else {
        for ending in ["freed", "never freed"] {
            // Without its cache, PoCL has to compile the kernel for each size of grid.
            rerun("opencl::the_process_may_exit", &[("TINTYPE_TEST_SECOND_RUN", ending), ("POCL_KERNEL_CACHE", "0")]);
        }
        return Ok(());
    };
    if ending == "freed" {
        // Handlers run in reverse, so this follows the driver's.
        unsafe { libc::atexit(release) };
    }
    let Some((context, kernel)) = set_up() else { return Ok(()) };
    assert_works(&context)?;
    let mut output = Buffer::new([65_535, 30])?;
    for _ in 0..2 {
        add(&context, &kernel, &Buffer::new([65_535, 30])?, &mut output, 2)?;
    }
    *KEPT.lock().unwrap() = Some((context, output));
    Ok(())
}
