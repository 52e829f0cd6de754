//! The entry point that copies a buffer to or from the layout that its pipeline was compiled for.

use std::ffi::{CStr, c_char, c_void};
use std::slice;
use std::time::Instant;

use super::enter;
use super::messages::formatted;
use crate::abi_types::*;
use crate::context::Services;
use crate::lock;
use crate::profile::Task;
use crate::repack::{Axis, Repack};

/// A smaller copy costs too little to warn of.
const WARNED_ELEMENTS: usize = 1 << 14;

/// For generated code: copies the elements of the buffer `name` from one layout to another. `shape`
/// has, as `i64`: two values for `warning`, the bytes of an element, whether to use threads, the
/// rank, and for each dimension its extent and the strides of `from` and `to`. No extent is 0.
/// A large copy prints `warning`, in the format of `tin_error`, unless the context already has.
/// `words` is NULL unless the call is profiled. Since version 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_repack(
    context: *mut tin_context,
    words: *mut u64,
    name: *const c_char,
    warning: *const c_char,
    from: *const c_void,
    to: *mut c_void,
    shape: *const tin_value,
) -> i32 {
    let body = |services: &Services| {
        // SAFETY: the shape has these values, and a `tin_value` is as large as its `i64`.
        let ([_, _, element_bytes, is_parallel, _], dims) = unsafe {
            let head = shape.cast::<[i64; 5]>().read();
            (head, slice::from_raw_parts(shape.add(head.len()).cast::<[i64; 3]>(), head[4] as usize))
        };
        let axis =
            |&[extent, from, to]: &[i64; 3]| Axis { extent: extent as usize, strides: [from as isize, to as isize] };
        let repack = Repack::new(from.cast(), to.cast(), element_bytes as usize, dims.iter().map(axis).collect());
        if repack.elements() >= WARNED_ELEMENTS {
            // SAFETY: the warning is a C string, with at most two placeholders.
            let (format, text) = unsafe { (CStr::from_ptr(warning), || formatted(services, warning, shape)) };
            let is_new = lock(&services.warned).insert(format.to_owned());
            if is_new {
                (services.printer)(&text()?);
            }
        }

        // SAFETY: the words are null or those of a call that is under way.
        let profiled = unsafe { Task::from_words(words) }.map(|(call, _)| (call, Instant::now()));
        let run = |task: u64| {
            // SAFETY: the pipeline has checked the caller's buffer, and allocated the other.
            unsafe { repack.run(task as usize) };
            Ok(())
        };
        let count = repack.tasks() as u64;
        let done = match is_parallel {
            0 => (0..count).try_for_each(run),
            _ => services.hooks.for_each(count, &run).unwrap_or_else(|| services.threads.for_each(count, &run)),
        };
        if let Some((call, start)) = profiled {
            // SAFETY: the name is a C string.
            let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
            call.add_repack(&name, repack.elements() as u64 * element_bytes as u64, start.elapsed());
        }
        done.map_err(|(_, error)| error)
    };
    // SAFETY: the context is null or live.
    unsafe { enter(context, body) }
}
