//! The C ABI. `include/tintype_runtime.h` is generated from this module and `abi_types`, comments included.
//!
//! An item whose comment starts "For generated code:" goes to `c/tintype_generated.h` instead, which is not installed.
//! Shipped objects call those, so they may change no more than the rest.

#![allow(non_camel_case_types)]
// One contract covers every function, and the header states it once: each pointer is null or valid
// for what it describes, and a buffer's memory outlives the references to its allocation.
#![allow(clippy::missing_safety_doc)]

mod context;

mod devices;

mod table;

mod messages;

mod buffers;

mod outputs;

mod checks;

mod kernels;

mod profile;

mod repack;

mod memos;

/// cbindgen:ignore
mod versions;

mod view;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use buffers::*;
pub use checks::*;
pub use context::*;
pub use devices::*;
pub use kernels::*;
pub use memos::*;
pub use messages::*;
pub use outputs::*;
pub use profile::*;
pub use repack::*;
pub use table::*;

pub use crate::abi_types::*;
pub use crate::profile::words as profile_words;

use crate::context::Services;
use crate::error::{Error, ErrorKind, Result, panic_message};

/// The name and address of every function that generated code may call.
pub fn symbols() -> impl Iterator<Item = (&'static str, *const u8)> {
    macro_rules! table {
        ($($function:ident),+ $(,)?) => {
            [$((stringify!($function), $function as *const u8)),+]
        };
    }
    table![
        tin_abandon_outputs,
        tin_alloc,
        tin_begin_output,
        tin_buffer_release,
        tin_buffer_scratch,
        tin_buffer_track,
        tin_check_buffer,
        tin_check_disjoint,
        tin_check_all_disjoint,
        tin_check_version,
        tin_claim_on_device,
        tin_claim_on_host,
        tin_copy_to_device,
        tin_copy_to_host,
        tin_end_outputs,
        tin_error,
        tin_free,
        tin_initialize_kernels,
        tin_memo_fetch,
        tin_memo_keep,
        tin_parallel_for,
        tin_parallel_for_with_stack,
        tin_print,
        tin_profile_begin,
        tin_profile_begin_task,
        tin_profile_device,
        tin_profile_end,
        tin_profile_end_task,
        tin_profile_memory,
        tin_profile_phase,
        tin_profile_run,
        tin_release_kernels,
        tin_repack,
        tin_run,
        tin_swap_float_mode,
        tin_synchronize,
    ]
    .into_iter()
}

/// Runs the body of an entry point, and turns its error or panic into a message and a status.
///
/// # Safety
/// `context` is null or a live context.
unsafe fn enter(context: *mut tin_context, body: impl FnOnce(&Services) -> Result<()>) -> i32 {
    // SAFETY: by the caller.
    let Some(services) = (unsafe { context.cast::<Services>().as_ref() }) else {
        return TIN_ERROR_ARGUMENT;
    };
    let error = match catch_unwind(AssertUnwindSafe(|| body(services))) {
        Ok(Ok(())) => return TIN_OK,
        Ok(Err(error)) => error,
        Err(panic) => {
            let cause = panic_message(&*panic);
            Error::new(
                ErrorKind::Internal,
                format!("the tintype runtime panicked: {cause}; this is a bug, please report it"),
            )
        }
    };
    services.errors.report(&error)
}

/// The C header that users include.
///
/// cbindgen:ignore
pub const HEADER: &str = include_str!("../../include/tintype_runtime.h");

/// Declares the rest of this module. It must follow [`HEADER`].
///
/// cbindgen:ignore
pub const GENERATED_CODE_HEADER: &str = include_str!("../../c/tintype_generated.h");

/// The part of this module that CPU pipelines need, in C.
///
/// cbindgen:ignore
pub const C_RUNTIME: &str = include_str!("../../c/tin_runtime.c");
