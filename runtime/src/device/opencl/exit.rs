//! Knowing that the process is ending. A context may be freed by a global's destructor, when a driver may have
//! stopped, and OpenCL promises nothing of a call made then. So from that time objects are left to the system.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

/// Call this once a driver has started. Handlers run in reverse, so ours precedes those of older globals.
pub(super) fn watch() {
    static WATCHING: Once = Once::new();
    extern "C" fn begin() {
        HAS_BEGUN.store(true, Ordering::Relaxed);
    }
    // SAFETY: the handler only sets a flag.
    WATCHING.call_once(|| _ = unsafe { libc::atexit(begin) });
}

pub(super) fn has_begun() -> bool {
    HAS_BEGUN.load(Ordering::Relaxed)
}
