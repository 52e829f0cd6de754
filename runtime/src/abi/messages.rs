//! Entry points through which generated code reports errors and prints.

use std::ffi::{CStr, c_char};

use super::enter;
use crate::abi_types::*;
use crate::context::Services;
use crate::error::{Result, bail};

/// # Safety
/// `format` is null or a C string, and `values` is null or has a value for each placeholder.
pub(super) unsafe fn formatted(
    services: &Services,
    format: *const c_char,
    mut values: *const tin_value,
) -> Result<String> {
    if format.is_null() {
        bail!(Argument, "the message is null; pass a format");
    }
    // SAFETY: by the caller.
    let format = unsafe { CStr::from_ptr(format) }.to_string_lossy();
    let mut characters = format.chars().peekable();
    let mut message = String::new();
    while let Some(character) = characters.next() {
        let has_values = !values.is_null();
        let is_placeholder =
            |next: &char| character == '%' && ("%m".contains(*next) || has_values && "dufg".contains(*next));
        let Some(letter) = characters.next_if(is_placeholder).filter(|&letter| letter != '%') else {
            message.push(character);
            continue;
        };
        if letter == 'm' {
            // SAFETY: this thread sets no message meanwhile.
            message += &unsafe { CStr::from_ptr(services.errors.peek()) }.to_string_lossy();
            continue;
        }
        // SAFETY: by the caller; the letter says which member was set.
        message += &unsafe {
            match letter {
                'd' => (*values).i64.to_string(),
                'u' => (*values).u64.to_string(),
                'f' => format!("{:?}", (*values).f32),
                _ => format!("{:?}", (*values).f64),
            }
        };
        values = values.wrapping_add(1);
    }
    Ok(message)
}

/// For generated code and extern stages: sets the calling thread's error message and returns `code`.
/// In `format`, "%d", "%u", "%f" and "%g" take the `i64`, `u64`, `f32` and `f64` of the next value,
/// "%m" is the thread's last error message, and "%%" is a percent sign.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_error(
    context: *mut tin_context,
    code: i32,
    format: *const c_char,
    values: *const tin_value,
) -> i32 {
    let body = |services: &Services| {
        // SAFETY: the caller passes a value for each placeholder.
        services.errors.set(&unsafe { formatted(services, format, values) }?);
        Ok(())
    };
    // SAFETY: the context is null or live.
    match unsafe { enter(context, body) } {
        TIN_OK => code,
        status => status,
    }
}

/// For generated code: prints a line, in the format of `tin_error`, to standard error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_print(context: *mut tin_context, format: *const c_char, values: *const tin_value) {
    let body = |services: &Services| {
        // SAFETY: the caller passes a value for each placeholder.
        (services.printer)(&unsafe { formatted(services, format, values) }?);
        Ok(())
    };
    // SAFETY: the context is null or live.
    unsafe { enter(context, body) };
}
