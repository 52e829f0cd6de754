//! What a child of `fork` may use of its parent's state.
//!
//! The child has only the thread that forked. A lock that another thread held stays locked for ever, and what it
//! guards may be half changed.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use crate::error::{Result, bail};

/// Grows in each child. Unlike the process id, it costs no system call, and no descendant can have it again.
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// Tells a process from its children and theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Process(u32);

impl Process {
    pub(crate) fn current() -> Self {
        // A `Once` could itself be inherited half done. Threads that race here register twice, which does no harm.
        static IS_WATCHING: AtomicBool = AtomicBool::new(false);
        extern "C" fn before() {
            FORKS.fetch_add(1, SeqCst);
            let start = Instant::now();
            while DELAYS.load(SeqCst) > own_delays() && start.elapsed() < LONGEST_DELAY {
                thread::sleep(POLL);
            }
        }
        extern "C" fn in_parent() {
            FORKS.fetch_sub(1, SeqCst);
        }
        extern "C" fn in_child() {
            GENERATION.fetch_add(1, Relaxed);
            DELAYS.store(own_delays(), SeqCst);
            FORKS.store(0, SeqCst);
        }
        // SAFETY: the handlers take no lock and allocate nothing.
        let register = || unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        if !IS_WATCHING.load(Acquire) && register() == 0 {
            IS_WATCHING.store(true, Release);
        }
        Self(GENERATION.load(Relaxed))
    }

    pub(crate) fn is_current(self) -> bool {
        self.0 == GENERATION.load(Relaxed)
    }
}

/// How many threads hold a [`DelayForks`], and how many are about to fork.
static DELAYS: AtomicU32 = AtomicU32::new(0);
static FORKS: AtomicU32 = AtomicU32::new(0);
const POLL: Duration = Duration::from_micros(100);
/// The work could be waiting for the thread that forks.
const LONGEST_DELAY: Duration = Duration::from_secs(20);

thread_local! {
    static IS_DELAYING: Cell<bool> = const { Cell::new(false) };
}

fn own_delays() -> u32 {
    IS_DELAYING.get().into()
}

/// Has other threads' forks wait until it is dropped. It is for a compile, whose lazy tables and those of its libraries a
/// child would otherwise find locked.
#[must_use]
pub struct DelayForks {
    is_outermost: bool,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl DelayForks {
    /// It first waits for any fork that has begun.
    pub fn enter() -> Self {
        let (_, is_outermost) = (Process::current(), !IS_DELAYING.replace(true));
        if is_outermost {
            DELAYS.fetch_add(1, SeqCst);
            while FORKS.load(SeqCst) > 0 {
                DELAYS.fetch_sub(1, SeqCst);
                thread::sleep(POLL);
                DELAYS.fetch_add(1, SeqCst);
            }
        }
        Self { is_outermost, stays_on_its_thread: PhantomData }
    }
}

impl Drop for DelayForks {
    fn drop(&mut self) {
        if self.is_outermost {
            IS_DELAYING.set(false);
            DELAYS.fetch_sub(1, SeqCst);
        }
    }
}

/// Has `exit` in a child skip the handlers that libraries have registered so far. Call it once a driver has started whose
/// handlers would wait for threads that the child lacks, and free what is the parent's.
///
/// Handlers run in reverse and cannot be removed, so ours ends the child, after doing what else it can of `exit`: it
/// runs those of the program or library that we are linked into, and flushes the streams.
#[cfg(target_env = "gnu")]
#[cfg_attr(not(feature = "vulkan"), allow(dead_code))]
pub(crate) fn skip_exit_handlers_in_children() {
    use std::ffi::{c_int, c_void};
    unsafe extern "C" {
        static __dso_handle: u8;
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        fn __cxa_finalize(object: *const u8);
    }
    static PARENT: FirstUser = FirstUser::new();
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    extern "C" fn end_a_child(status: c_int, _: *mut c_void) {
        if !PARENT.is_this_process() {
            // SAFETY: `exit` would do all this.
            unsafe {
                __cxa_finalize(&raw const __dso_handle);
                libc::fflush(ptr::null_mut());
                libc::_exit(status);
            }
        }
    }
    if PARENT.is_this_process() && !IS_REGISTERED.swap(true, Relaxed) {
        // SAFETY: only `on_exit` tells a handler the status. It outlives an unloading, so this object is made to stay.
        unsafe {
            let mut object: libc::Dl_info = std::mem::zeroed();
            if libc::dladdr((&raw const __dso_handle).cast(), &mut object) != 0 {
                libc::dlopen(object.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
            }
            on_exit(end_a_child, ptr::null_mut());
        }
    }
}

/// Remembers the first process to ask.
pub(crate) struct FirstUser(AtomicU32);

impl FirstUser {
    const NOBODY: u32 = u32::MAX;

    pub(crate) const fn new() -> Self {
        Self(AtomicU32::new(Self::NOBODY))
    }

    pub(crate) fn is_this_process(&self) -> bool {
        let Process(own) = Process::current();
        self.0.compare_exchange(Self::NOBODY, own, Relaxed, Relaxed).err().is_none_or(|first| first == own)
    }
}

/// A mutex whose value a child keeps. If it was locked at the fork, the child gets an error where it would wait for ever.
pub(crate) struct InheritedMutex<T> {
    mutex: Mutex<T>,
    /// The last process to use it in the high half, and what that has found in the low.
    verdict: AtomicU64,
}

impl<T> InheritedMutex<T> {
    const USABLE: u64 = 0;
    const BEING_TRIED: u64 = 1;
    const LOST: u64 = 2;

    pub(crate) fn new(value: T) -> Self {
        Self { mutex: Mutex::new(value), verdict: AtomicU64::new(u64::from(Process::current().0) << 32) }
    }

    /// `None` if it is held, or was at a fork.
    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        let is_usable = self.verdict.load(Acquire) == u64::from(GENERATION.load(Relaxed)) << 32 | Self::USABLE;
        is_usable.then(|| self.mutex.try_lock().ok()).flatten()
    }

    pub(crate) fn lock(&self) -> Result<MutexGuard<'_, T>> {
        let own = u64::from(GENERATION.load(Relaxed)) << 32;
        loop {
            let seen = self.verdict.load(Acquire);
            match seen ^ own {
                Self::USABLE => return Ok(crate::lock(&self.mutex)),
                Self::BEING_TRIED => std::thread::yield_now(),
                Self::LOST => bail!(
                    Device,
                    "this process was forked while another thread was using this buffer or this context's device; \
                     fork when no call is under way"
                ),
                // No thread of the child has had the lock yet, so only one that is gone can hold it.
                _ if self.verdict.compare_exchange(seen, own | Self::BEING_TRIED, AcqRel, Acquire).is_ok() => {
                    let is_held = matches!(self.mutex.try_lock(), Err(TryLockError::WouldBlock));
                    self.verdict.store(own | if is_held { Self::LOST } else { Self::USABLE }, Release);
                }
                _ => {}
            }
        }
    }
}

/// A value that each child makes afresh on first use. The one that it inherited is neither used nor dropped.
pub(crate) struct PerProcess<T> {
    first: Owned<T>,
    /// Null, or a box with the value of the latest child to have made one.
    renewed: AtomicPtr<Owned<T>>,
    make: Box<dyn Fn() -> T + Send + Sync>,
}

struct Owned<T> {
    process: Process,
    value: ManuallyDrop<T>,
}

impl<T> Owned<T> {
    fn new(value: T) -> Self {
        Self { process: Process::current(), value: ManuallyDrop::new(value) }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.process.is_current() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.value) };
        }
    }
}

impl<T> PerProcess<T> {
    pub(crate) fn new(make: impl Fn() -> T + Send + Sync + 'static) -> Self {
        Self { first: Owned::new(make()), renewed: AtomicPtr::default(), make: Box::new(make) }
    }

    /// It lasts as long as `self`.
    #[cold]
    fn childs_own(&self) -> *mut Owned<T> {
        let seen = self.renewed.load(Acquire);
        // SAFETY: a box that was published is freed only with `self`.
        if unsafe { seen.as_ref() }.is_some_and(|owned| owned.process.is_current()) {
            return seen;
        }
        let made = Box::into_raw(Box::new(Owned::new((self.make)())));
        let Err(another_threads) = self.renewed.compare_exchange(seen, made, AcqRel, Acquire) else { return made };
        // SAFETY: it was never published.
        drop(unsafe { Box::from_raw(made) });
        another_threads
    }
}

impl<T: Default + 'static> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new(T::default)
    }
}

impl<T> Deref for PerProcess<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: it lasts as long as `self`.
        if self.first.process.is_current() { &self.first.value } else { unsafe { &(*self.childs_own()).value } }
    }
}

impl<T> DerefMut for PerProcess<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: it lasts as long as `self`, which is borrowed exclusively.
        if self.first.process.is_current() { &mut self.first.value } else { unsafe { &mut (*self.childs_own()).value } }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let renewed = std::mem::replace(self.renewed.get_mut(), ptr::null_mut());
        if !renewed.is_null() {
            // SAFETY: `childs_own` made the box.
            drop(unsafe { Box::from_raw(renewed) });
        }
    }
}
