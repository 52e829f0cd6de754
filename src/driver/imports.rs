//! The functions that code compiled into this process may call.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{ptr, slice};

use tintype_runtime::abi::{self, tin_buffer, tin_context, tin_value};

use crate::ir::{Extern, Runtime};

/// Each one's name and address.
pub fn symbols() -> impl Iterator<Item = (&'static str, *const u8)> {
    abi::symbols().chain([(Runtime::CALLBACK, callback as *const u8), (Runtime::POLL, poll as *const u8)])
}

/// Declares them all in C.
pub fn declarations() -> String {
    let callback = format!("int32_t {}(tin_context *, const tin_buffer *, void *);\n", Runtime::CALLBACK);
    let poll = format!("int32_t {}(tin_context *, void *);\n", Runtime::POLL);
    [abi::HEADER, abi::GENERATED_CODE_HEADER, &callback, &poll].concat()
}

/// The argument by which compiled code calls `stage`, which must outlive the call.
pub fn handle(stage: &Extern) -> tin_value {
    tin_value { ptr: ptr::from_ref(stage).cast_mut().cast() }
}

unsafe extern "C" fn callback(context: *mut tin_context, buffers: *const tin_buffer, stage: *const Extern) -> i32 {
    // SAFETY: compiled code passes the handle that it was given, and as many buffers as that takes.
    let (stage, buffers) = unsafe { (&*stage, slice::from_raw_parts(buffers, (*stage).buffers)) };
    stage.callee.function.as_ref().expect("lowering checked it")(context, buffers)
}

extern "C" fn poll(_: *mut tin_context, interrupt: &AtomicBool) -> i32 {
    if interrupt.load(Ordering::Relaxed) { abi::TIN_ERROR_REQUIREMENT } else { abi::TIN_OK }
}
