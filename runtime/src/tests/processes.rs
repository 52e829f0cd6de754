//! What a context takes from its process and not from a thread: CPUs, and a life after `fork`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Barrier, Mutex};
use std::time::{Duration, Instant};
use std::{env, thread};

use super::services::{fail_at, parallel_for, with_threads};
use super::{assert_fails, rerun, text};
use crate::abi::*;
use crate::cpus::Cpus;
use crate::{Context, ErrorKind, lock};

fn pin_this_thread() {
    unsafe {
        let mut one: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut one);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&one), &one), 0);
    }
}

/// The masks of the caller and of every worker, each of which takes one index.
fn masks_in_a_loop(context: &Context) -> Vec<Cpus> {
    let count = context.0.threads.count();
    let (all_are_in, masks) = (Barrier::new(count), Mutex::new(Vec::new()));
    let body = |_| {
        lock(&masks).push(Cpus::of_thread(0));
        all_are_in.wait();
        TIN_OK
    };
    parallel_for(context, 0, count as i64, body).unwrap();
    masks.into_inner().unwrap()
}

#[test]
fn workers_do_not_inherit_a_pinned_threads_cpu() {
    let (all, count) = (Cpus::of_thread(0), thread::available_parallelism().unwrap().get());
    let made_earlier = with_threads(3);
    let pinned = move || {
        pin_this_thread();
        assert_eq!(Context::new().0.threads.count(), count);
        for context in [made_earlier, with_threads(3)] {
            assert!(masks_in_a_loop(&context).iter().filter(|&mask| *mask == all).count() >= 2);
        }
    };
    thread::spawn(pinned).join().unwrap();
}

#[test]
fn workers_keep_to_the_cpus_of_the_whole_process() {
    const IS_CONFINED: &str = "TINTYPE_TEST_IS_CONFINED";
    if env::var_os(IS_CONFINED).is_some() {
        assert_eq!(Context::new().0.threads.count(), 1);
        assert!(masks_in_a_loop(&with_threads(3)).iter().all(|mask| *mask == Cpus::of_thread(0)));
        return;
    }
    let name = thread::current().name().unwrap().to_owned();
    // A new process has the mask of the thread that started it, as under `taskset`.
    let confined = move || {
        pin_this_thread();
        std::process::Command::new(env::current_exe().unwrap()).arg(name).env(IS_CONFINED, "1").output().unwrap()
    };
    let printed = text(&thread::spawn(confined).join().unwrap());
    assert!(printed.contains("1 passed"), "{printed}");
}

/// Whether `body` returns in a child, neither panicking nor hanging.
pub(super) fn succeeds_in_a_child(body: impl FnOnce()) -> bool {
    let (child, mut status) = (unsafe { libc::fork() }, 0);
    if child == 0 {
        unsafe {
            libc::alarm(20);
            libc::_exit(catch_unwind(AssertUnwindSafe(body)).is_err().into());
        }
    }
    unsafe { libc::waitpid(child, &mut status, 0) == child && status == 0 }
}

/// The status of a child that calls `exit`, unless it crashes or hangs.
pub(super) fn status_after_exit_in_a_child(code: i32) -> Option<i32> {
    let (child, mut status) = (unsafe { libc::fork() }, 0);
    unsafe {
        if child == 0 {
            libc::exit(code);
        }
        // A driver's handler may block the signal of an alarm.
        let deadline = Instant::now() + Duration::from_secs(10);
        while libc::waitpid(child, &mut status, libc::WNOHANG) == 0 {
            thread::sleep(Duration::from_millis(5));
            if Instant::now() > deadline {
                libc::kill(child, libc::SIGKILL);
            }
        }
    }
    libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status))
}

#[test]
fn an_exiting_child_runs_the_programs_handlers_and_not_a_drivers() {
    unsafe extern "C" {
        fn __cxa_atexit(handler: extern "C" fn(), argument: *const u8, object: *const u8) -> i32;
    }
    extern "C" fn programs() {
        unsafe { libc::printf(c"[program]".as_ptr()) };
    }
    extern "C" fn drivers() {
        unsafe { libc::printf(c"[driver]".as_ptr()) };
    }
    if env::var_os("TINTYPE_TEST_SECOND_RUN").is_none() {
        let printed = rerun("processes::an_exiting_child", &[("TINTYPE_TEST_SECOND_RUN", "1")]);
        assert_eq!(["[program]", "[driver]"].map(|mark| printed.matches(mark).count()), [2, 1], "{printed}");
        return;
    }
    unsafe {
        libc::atexit(programs);
        __cxa_atexit(drivers, std::ptr::null(), c"another object".as_ptr().cast());
    }
    crate::fork::skip_exit_handlers_in_children();
    assert_eq!(status_after_exit_in_a_child(7), Some(7));
}

/// Takes each lock that a CPU pipeline does.
fn work_in(context: &Context) {
    let raw = context.as_raw();
    let allocate = |_| unsafe {
        let block = tin_alloc(context.as_raw(), 1000);
        tin_free(context.as_raw(), block);
        if block.is_null() { TIN_ERROR_MEMORY } else { TIN_OK }
    };
    parallel_for(context, 0, 8, allocate).unwrap();
    assert_fails(parallel_for(context, 0, 8, |_| fail_at(context, 7)), ErrorKind::Bounds, "failed at 7");
    unsafe { tin_profile_end(raw, tin_profile_begin(raw, c"pipeline\nhost\nstage".as_ptr())) };
}

#[test]
fn a_child_uses_and_drops_a_context_that_other_threads_were_using() {
    let (context, must_stop) = (with_threads(3), AtomicBool::new(false));
    work_in(&context);
    // The child never returns to the owner of the original.
    let drop_context = || drop(unsafe { std::ptr::read(&context) });
    let use_context = || {
        work_in(&context);
        assert_eq!(masks_in_a_loop(&context).len(), 3);
    };
    let all_succeed = thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !must_stop.load(Relaxed) {
                    work_in(&context);
                }
            });
        }
        let all_succeed = (0..10).all(|_| {
            succeeds_in_a_child(drop_context)
                && succeeds_in_a_child(|| {
                    use_context();
                    assert!(succeeds_in_a_child(use_context));
                    drop_context();
                })
        });
        must_stop.store(true, Relaxed);
        all_succeed
    });
    assert!(all_succeed);
}

#[test]
fn a_child_prints_though_another_thread_held_standard_error() {
    let (context, step) = (Context::new(), Barrier::new(2));
    let succeeds = thread::scope(|scope| {
        scope.spawn(|| {
            let _held = std::io::stderr().lock();
            step.wait();
            step.wait();
        });
        step.wait();
        let succeeds = succeeds_in_a_child(|| unsafe {
            let (mut pipe, mut line) = ([0; 2], [0u8; 8]);
            libc::pipe(pipe.as_mut_ptr());
            libc::dup2(pipe[1], libc::STDERR_FILENO);
            tin_print(context.as_raw(), c"hello".as_ptr(), std::ptr::null());
            libc::read(pipe[0], line.as_mut_ptr().cast(), line.len());
            assert_eq!(&line, b"hello\n\0\0");
        });
        step.wait();
        succeeds
    });
    assert!(succeeds);
}

#[test]
fn a_lock_that_was_held_at_the_fork_gives_the_child_an_error() {
    let [held, free] = [1, 2].map(crate::fork::InheritedMutex::new);
    let _guard = held.lock().unwrap();
    assert!(succeeds_in_a_child(|| {
        assert_fails(held.lock().map(drop), ErrorKind::Device, "was forked while another thread");
        assert_eq!(*free.lock().unwrap(), 2);
    }));
}
