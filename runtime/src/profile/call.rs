//! One call that is being profiled, and the memory that its tasks write.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};
use std::{iter, ptr};

use super::CopyProfile;
use super::record::Record;
use super::words::{COMPUTED, CURRENT, IDLE, NEEDED, OWNER, STACK_BYTES, of_stage};
use crate::lock;

/// Keeps the words of two tasks off each other's cache lines.
const PADDING_WORDS: usize = 16;

pub(crate) struct Call {
    progress: Mutex<Progress>,
    /// The first is the entry's. The list is as long as the most tasks that have run at once.
    tasks: OnceLock<Box<Task>>,
    /// By stage. Number 0 has the whole call's.
    memory: Box<[Gauge]>,
}

struct Progress {
    record: Record,
    root: usize,
    since: Instant,
}

#[derive(Default)]
struct Gauge {
    now: AtomicU64,
    peak: AtomicU64,
}

/// The words that one thread writes as it works, with plain stores. A task that ends leaves its counts to the next.
pub(crate) struct Task {
    /// The call owns the task, and so outlives it.
    call: usize,
    is_taken: AtomicBool,
    words: Box<[AtomicU64]>,
    next: OnceLock<Box<Task>>,
}

impl Call {
    pub(super) fn new(description: &str) -> Arc<Call> {
        let record = Record::new(description);
        let memory = record.stages.iter().map(|_| Gauge::default()).collect();
        let progress = Mutex::new(Progress { record, root: 0, since: Instant::now() });
        Arc::new(Call { progress, tasks: OnceLock::new(), memory })
    }

    /// Words that no other thread writes until they are given back.
    pub(crate) fn take_task(&self) -> &Task {
        let mut link = &self.tasks;
        loop {
            let task = link.get_or_init(|| Task::new(self));
            if !task.is_taken.load(Relaxed) && !task.is_taken.swap(true, Acquire) {
                return task;
            }
            link = &task.next;
        }
    }

    fn all_tasks(&self) -> impl Iterator<Item = &Task> {
        iter::successors(self.tasks.get(), |task| task.next.get()).map(|task| &**task)
    }

    /// Ends one phase, and starts that of the stage `root`.
    pub(crate) fn start_phase(&self, root: usize) {
        let (progress, now) = (&mut *lock(&self.progress), Instant::now());
        progress.record.phases.entry(progress.root).or_default().time += now - progress.since;
        (progress.root, progress.since) = (if root < self.memory.len() { root } else { 0 }, now);
    }

    /// `bytes` is negative for memory that is freed.
    pub(crate) fn hold(&self, stage: usize, bytes: i64) {
        for gauge in self.memory.get(stage).filter(|_| stage > 0).into_iter().chain(&self.memory[..1]) {
            let now = gauge.now.fetch_add(bytes as u64, Relaxed).wrapping_add_signed(bytes);
            gauge.peak.fetch_max(now, Relaxed);
        }
    }

    pub(crate) fn add_launch(&self, index: i32, name: &str, time: Duration) {
        let kernels = &mut lock(&self.progress).record.kernels;
        let (launches, total) = kernels.entry((index, name.to_owned())).or_default();
        *launches += 1;
        *total += time;
    }

    pub(crate) fn add_repack(&self, buffer: &str, bytes: u64, time: Duration) {
        let record = &mut lock(&self.progress).record;
        record.add_repacks(buffer.replace(char::is_control, "?"), &CopyProfile { copies: 1, bytes, time });
    }

    pub(super) fn sample(&self) {
        let progress = &mut *lock(&self.progress);
        let current = self.all_tasks().map(|task| task.words[CURRENT].load(Relaxed) as usize);
        let working: Vec<usize> = current.filter(|&stage| stage < self.memory.len()).collect();
        progress.record.phases.entry(progress.root).or_default().add_sample(progress.root, &working);
    }

    /// `None` if it computed nothing, as when its arguments were refused. Every task has ended.
    pub(super) fn finish(&self) -> Option<Record> {
        self.start_phase(0);
        let mut record = lock(&self.progress).record.clone();
        for (number, (stage, gauge)) in record.stages.iter_mut().zip(&self.memory).enumerate() {
            let sum = |counter| {
                let each = self.all_tasks().map(|task| task.words[of_stage(number, counter)].load(Relaxed));
                each.fold(0, u64::saturating_add)
            };
            (stage.computed, stage.needed) = (sum(COMPUTED), sum(NEEDED));
            stage.peak_bytes = gauge.peak.load(Relaxed) + if number > 0 { sum(STACK_BYTES) } else { 0 };
        }
        record.phases.keys().any(|&root| root > 0).then_some(record)
    }
}

impl Task {
    fn new(call: &Call) -> Box<Task> {
        let words = (0..of_stage(call.memory.len(), 0) + PADDING_WORDS).map(|_| AtomicU64::new(0)).collect();
        let (call, is_taken) = (ptr::from_ref(call).expose_provenance(), AtomicBool::new(false));
        let task = Box::new(Task { call, is_taken, words, next: OnceLock::new() });
        task.give_back();
        task
    }

    /// What generated code is given.
    pub(crate) fn words(&self) -> *mut u64 {
        self.words[OWNER].store(ptr::from_ref(self).expose_provenance() as u64, Relaxed);
        self.words.as_ptr().cast_mut().cast()
    }

    /// # Safety
    /// `words` is null or came from [`words`](Self::words), and its call has not ended.
    pub(crate) unsafe fn from_words<'a>(words: *mut u64) -> Option<(&'a Call, &'a Task)> {
        // SAFETY: by the caller; the call and its tasks stay where they are until it ends.
        (!words.is_null()).then(|| unsafe {
            let task = &*ptr::with_exposed_provenance::<Task>(words.add(OWNER).read() as usize);
            (&*ptr::with_exposed_provenance(task.call), task)
        })
    }

    pub(crate) fn give_back(&self) {
        self.words[CURRENT].store(IDLE, Relaxed);
        self.is_taken.store(false, Release);
    }
}
