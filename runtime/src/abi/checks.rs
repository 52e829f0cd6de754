//! The checks that a pipeline makes of its buffers on entry. They allocate only to report an error.

use std::ffi::{CStr, c_char};
use std::fmt;

use super::view::View;
use super::{enter, versions};
use crate::abi_types::*;
use crate::buffer::coordinates_fit;
use crate::context::Services;
use crate::error::{Result, bail};
use crate::{ElementType, overlap};

/// Null or a C string, which is read only if there is an error to report.
struct Name(*const c_char);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_null() {
            return f.write_str("a buffer");
        }
        // SAFETY: a name wraps an argument of the entry point that is running.
        f.write_str(&unsafe { CStr::from_ptr(self.0) }.to_string_lossy())
    }
}

/// For generated code: fails unless the pipeline named `what` was written for this runtime's
/// `TIN_ABI_VERSION` or an earlier one. This function is the same in every version.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_check_version(context: *mut tin_context, what: *const c_char, version: u32) -> i32 {
    let body = |_: &Services| {
        if !versions::is_known(version) {
            bail!(
                Version,
                "`{}` was built for ABI version {version}, but the runtime has {TIN_ABI_VERSION}; link a runtime \
                 that is as new as the pipeline",
                Name(what)
            );
        }
        Ok(())
    };
    // SAFETY: the context is null or live.
    unsafe { enter(context, body) }
}

/// For generated code: picks one of a pipeline's variants. 1 if every `TIN_NEEDS_` bit of `needs`
/// holds, else 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_can_run(context: *mut tin_context, needs: u32) -> i32 {
    let mut has = cpu_features();
    if needs & (TIN_NEEDS_CPU_CHOSEN | TIN_NEEDS_GPU_CHOSEN) != 0 {
        let body = |services: &Services| {
            has |= if services.devices.is_cpu_chosen() { TIN_NEEDS_CPU_CHOSEN } else { TIN_NEEDS_GPU_CHOSEN };
            Ok(())
        };
        // SAFETY: the context is null or live.
        unsafe { enter(context, body) };
    }
    (needs & !has == 0).into()
}

/// The `TIN_NEEDS_` bits that this CPU meets.
///
/// cbindgen:ignore
pub fn cpu_features() -> u32 {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        let avx2 = has!("avx2") && has!("fma") && has!("f16c") && has!("bmi1") && has!("bmi2");
        let avx512 = avx2 && has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
        let levels = [
            (has!("sse4.1"), TIN_NEEDS_SSE41),
            (avx2, TIN_NEEDS_AVX2),
            (avx512, TIN_NEEDS_AVX512),
            (avx512 && has!("avx512vbmi"), TIN_NEEDS_AVX512_VBMI),
        ];
        levels.iter().filter(|level| level.0).map(|level| level.1).sum()
    }
    #[cfg(not(target_arch = "x86_64"))]
    0
}

/// For generated code: checks that a buffer is well formed and has this element type and rank, and
/// that an output is writable and has an address for each element. `what` names it in the message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_check_buffer(
    context: *mut tin_context,
    buffer: *const tin_buffer,
    what: *const c_char,
    element: u32,
    rank: u32,
    is_output: u32,
) -> i32 {
    let what = Name(what);
    let body = |_: &Services| {
        // SAFETY: the buffer is null or valid.
        let view = unsafe { View::new(buffer, &what)? };
        let Some(expected) = ElementType::from_code(element) else {
            bail!(
                Version,
                "{what} is declared with element type {element}, which this runtime does not \
                 know; link a runtime that is as new as the pipeline"
            );
        };
        if view.element != expected {
            bail!(Argument, "{what} holds {} elements; pass a buffer of {expected}", view.element);
        }
        if view.raw.rank != rank {
            bail!(Argument, "{what} has rank {}; pass a buffer of rank {rank}", view.raw.rank);
        }
        for (index, &tin_dim { min, extent, .. }) in view.dims().iter().enumerate() {
            if !coordinates_fit(min, extent) {
                bail!(
                    Bounds,
                    "{what} has origin {min} and extent {extent} in dimension {index}; keep \
                     coordinates between -2^30 and 2^30"
                );
            }
        }
        view.require_host_memory()?;
        view.allocation()?;
        if is_output != 0 {
            view.require_writable()?;
            if overlap::may_alias_itself(view.dims()) {
                bail!(
                    Argument,
                    "{what} has strides {:?}, which give several elements one address; an output \
                     needs an address for each",
                    view.dims().iter().map(|dim| dim.stride).collect::<Vec<_>>()
                );
            }
        }
        Ok(())
    };
    // SAFETY: the context is null or live.
    unsafe { enter(context, body) }
}

/// For generated code: fails if the two buffers may share an element. Separate crops or channels of
/// one image pass.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_check_disjoint(
    context: *mut tin_context,
    output: *const tin_buffer,
    what: *const c_char,
    other: *const tin_buffer,
    other_what: *const c_char,
) -> i32 {
    // SAFETY: the buffers are null or valid.
    let body = |_: &Services| unsafe { check_disjoint(output, Name(what), other, Name(other_what)) };
    // SAFETY: the context is null or live.
    unsafe { enter(context, body) }
}

/// For generated code: `tin_check_disjoint` for each output and every other buffer, without trying every pair.
/// Each of the `count` buffers has four values: its address, its name, its place in the list as an `i64`, and
/// one that this function sets. The first `inputs` are inputs. It reorders the list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tin_check_all_disjoint(
    context: *mut tin_context,
    list: *mut tin_value,
    count: i64,
    inputs: i64,
) -> i32 {
    #[repr(C)]
    struct Entry {
        buffer: *const tin_buffer,
        what: *const c_char,
        place: i64,
        start: usize,
    }
    let body = |_: &Services| {
        // SAFETY: generated code passes that many entries, and a pointer takes a whole value.
        let entries = unsafe { std::slice::from_raw_parts_mut(list.cast::<Entry>(), count as usize) };
        // SAFETY: the buffers are null or valid.
        let bytes = |entry: &Entry| unsafe { View::new(entry.buffer, &Name(entry.what)).map(|view| view.bytes) };
        for entry in entries.iter_mut() {
            entry.start = bytes(entry)?.start;
        }
        entries.sort_unstable_by_key(|entry| entry.start);
        for (at, lower) in entries.iter().enumerate() {
            let end = bytes(lower)?.end;
            for upper in entries[at + 1..].iter().take_while(|upper| upper.start < end) {
                let (later, other) = if lower.place < upper.place { (upper, lower) } else { (lower, upper) };
                if later.place >= inputs {
                    // SAFETY: as above.
                    unsafe { check_disjoint(later.buffer, Name(later.what), other.buffer, Name(other.what))? };
                }
            }
        }
        Ok(())
    };
    // SAFETY: the context is null or live.
    unsafe { enter(context, body) }
}

/// # Safety
/// The buffers are null or valid.
unsafe fn check_disjoint(
    output: *const tin_buffer,
    what: Name,
    other: *const tin_buffer,
    other_what: Name,
) -> Result<()> {
    // SAFETY: by the caller.
    let (output, other) = unsafe { (View::new(output, &what)?, View::new(other, &other_what)?) };
    let are_near = output.bytes.start <= other.bytes.end && other.bytes.start <= output.bytes.end;
    if are_near && overlap::may_intersect(&output.footprint(), &other.footprint()) {
        bail!(
            Argument,
            "{what} overlaps {other_what}; a pipeline cannot work in place, so give the \
                 output memory of its own"
        );
    }
    Ok(())
}
