//! Entry points of the profiler.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::time::Instant;

use super::{enter, tin_run};
use crate::abi_types::*;
use crate::context::Services;
use crate::device::Program;
use crate::error::{Result, bail};
use crate::lock;
use crate::profile::{Taken, Task};

/// Takes what pipelines for a `profile` target have measured in this context, which starts
/// afresh, and gives it as tables for people to read. The text is valid until any thread next calls
/// this function on the context, or frees it. A null context gives "".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_take_profile(context: *mut tin_context) -> *const c_char {
    let mut text = c"".as_ptr();
    let body = |services: &Services| {
        let taken = &mut *lock(&services.profiler.taken);
        *taken = Taken::new(&services.take_profile());
        text = taken.text.as_ptr();
        Ok(())
    };
    // SAFETY: the context is null or live.
    unsafe { enter(context, body) };
    text
}

/// Row number `position`, counting from 0, of the profile that `tin_take_profile` last took, or
/// NULL after the last row. It is valid for as long as that text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_profile_row_at(context: *mut tin_context, position: u32) -> *const tin_profile_row {
    let mut row = ptr::null();
    let body = |services: &Services| {
        row = lock(&services.profiler.taken).row(position as usize).map_or(ptr::null(), ptr::from_ref);
        Ok(())
    };
    // SAFETY: the context is null or live.
    unsafe { enter(context, body) };
    row
}

/// For generated code: starts to profile a call. `description` has lines with the pipeline's name,
/// its target and its stages, and then one that starts with a tab for each warning. Gives the words
/// in which the calling thread counts, or NULL with the error message set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_profile_begin(context: *mut tin_context, description: *const c_char) -> *mut u64 {
    let mut words = ptr::null_mut();
    let body = |services: &Services| {
        if description.is_null() {
            bail!(Argument, "tin_profile_begin was given no description; pass one");
        }
        // A device that has failed says so again when the call uses it.
        let _ = watch_device(services);
        // SAFETY: the description is a C string.
        let call = services.profiler.begin(&unsafe { CStr::from_ptr(description) }.to_string_lossy());
        // The profiler keeps the call until it ends.
        words = call.take_task().words();
        Ok(())
    };
    // SAFETY: the context is null or live.
    unsafe { enter(context, body) };
    words
}

/// For generated code: ends the call that `tin_profile_begin` gave these words. Ignores NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_profile_end(context: *mut tin_context, words: *mut u64) {
    // SAFETY: the context is null or live, and the words are null or those of one of its calls.
    unsafe {
        enter(context, |services| {
            if let Some((call, _)) = Task::from_words(words) {
                drop(services.profiler.end(call));
            }
            Ok(())
        });
    }
}

/// For generated code: gives a task its own words, from those of the code that started it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_profile_begin_task(_context: *mut tin_context, parent: *mut u64) -> *mut u64 {
    // SAFETY: the words are null or those of a call that is under way.
    unsafe { Task::from_words(parent) }.map_or(ptr::null_mut(), |(call, _)| call.take_task().words())
}

/// For generated code: gives back the words from `tin_profile_begin_task`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_profile_end_task(_context: *mut tin_context, words: *mut u64) {
    // SAFETY: the words are null or those of a call that is under way.
    if let Some((_, task)) = unsafe { Task::from_words(words) } {
        task.give_back();
    }
}

/// For generated code: reads the clock, as a stage at the root starts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_profile_phase(_context: *mut tin_context, words: *mut u64, stage: u32) {
    // SAFETY: the words are null or those of a call that is under way.
    if let Some((call, _)) = unsafe { Task::from_words(words) } {
        call.start_phase(stage as usize);
    }
}

/// For generated code: counts memory that a stage takes, or with negative `bytes` gives back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_profile_memory(_context: *mut tin_context, words: *mut u64, stage: u32, bytes: i64) {
    // SAFETY: the words are null or those of a call that is under way.
    if let Some((call, _)) = unsafe { Task::from_words(words) } {
        call.hold(stage as usize, bytes);
    }
}

fn watch_device(services: &Services) -> Result<()> {
    services.devices.opened().inspect(|device| device.copies.turn_on());
    // Earlier work must not count as the first kernel's.
    services.devices.synchronize()
}

/// For generated code: waits for the context's device, and has its copies timed from now on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_profile_device(context: *mut tin_context) -> i32 {
    // SAFETY: the context is null or live.
    unsafe { enter(context, watch_device) }
}

/// For generated code: as `tin_run`, but waits for the kernel and records its time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_profile_run(
    context: *mut tin_context,
    words: *mut u64,
    program: *mut c_void,
    kernel: i32,
    blocks_x: i64,
    blocks_y: i64,
    blocks_z: i64,
    arguments: *const tin_value,
) -> i32 {
    let start = Instant::now();
    // SAFETY: the arguments are as `tin_run` takes them.
    let status = unsafe { tin_run(context, program, kernel, blocks_x, blocks_y, blocks_z, arguments) };
    if status != TIN_OK || blocks_x.min(blocks_y).min(blocks_z) <= 0 {
        return status;
    }
    let body = |services: &Services| {
        services.devices.synchronize()?;
        // SAFETY: `tin_run` accepted the program, and the words are null or those of a call that is under way.
        if let (program, Some((call, _))) = unsafe { (&*program.cast::<Program>(), Task::from_words(words)) } {
            call.add_launch(kernel, &program.kernel(kernel)?.name, start.elapsed());
        }
        Ok(())
    };
    // SAFETY: the context is null or live.
    unsafe { enter(context, body) }
}
