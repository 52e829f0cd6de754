//! The end of the process. A context or a buffer may be freed by a global's destructor, when a driver may have stopped.
//! CUDA's calls then fail, and OpenCL promises nothing of one, so its objects are left to the system.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, Once, Weak};

use crate::bundle::Api;
use crate::fork::PerProcess;
use crate::lock;

static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
static DEPENDANTS: LazyLock<PerProcess<Mutex<Dependants>>> = LazyLock::new(PerProcess::default);

type Dependants = Vec<Weak<dyn Dependant>>;

/// Something whose destructor may need a device.
pub(crate) trait Dependant: Send + Sync {
    /// The last chance to use it. It must not wait for a lock, which the exiting thread may hold.
    fn before_drivers_stop(&self);
}

/// Call this once a driver has started. Handlers run in reverse, so ours precedes its own and those of older globals.
pub(crate) fn watch(api: Api) {
    static WATCHING: [Once; Api::ALL.len()] = [const { Once::new() }; _];
    extern "C" fn begin() {
        let dependants = DEPENDANTS.try_lock().map(|mut all| std::mem::take(&mut *all)).unwrap_or_default();
        dependants.iter().filter_map(Weak::upgrade).for_each(|dependant| dependant.before_drivers_stop());
        HAS_BEGUN.store(true, Ordering::Relaxed);
    }
    for (_, once) in Api::ALL.iter().zip(&WATCHING).filter(|each| *each.0 == api) {
        // SAFETY: the handler uses only what is still alive.
        once.call_once(|| _ = unsafe { libc::atexit(begin) });
    }
}

pub(crate) fn add_dependant(dependant: Weak<dyn Dependant>) {
    let mut all = lock(&DEPENDANTS);
    if all.len() == all.capacity() {
        all.retain(|each| each.strong_count() > 0);
        // So that the next sweep is as far off as this one was long.
        let alive = all.len();
        all.reserve(alive);
    }
    all.push(dependant);
}

pub(crate) fn has_begun() -> bool {
    HAS_BEGUN.load(Ordering::Relaxed)
}
