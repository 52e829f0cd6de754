//! Replays the launches of a call that repeats, which costs the host and the device less than making them one by one.
//!
//! A run is the launches between two other things that the driver must keep in order, such as a copy or the end of a
//! call. One that keeps coming is recorded. Later launches are then held back for as long as they agree with a
//! recording, word for word. If the run ends where the recording does, that is played, and otherwise what was held
//! goes out singly. So the device always does just what was asked, in that order.

use std::ops::{Range, RangeInclusive};

use super::driver::{Binary, Binding, Direction, Drain, Driver, KernelId, Limits, MemoryId};
use super::launches::{Launch, Launches};
use crate::bundle::{Api, Form, Kernel};
use crate::error::{Error, Result};

const KNOWN_RUNS: usize = 32;
const MAX_LAUNCHES: usize = 512;
/// Recording costs as much as many calls do, so a run must first show that it lasts.
const SIGHTINGS_TO_RECORD: u32 = 3;

/// A driver that can record launches, and queue them all again at once.
pub(super) trait Recorder: Driver {
    type Recording: Send;

    /// How many of so many launches should go out singly, to occupy the device while the host goes through the rest.
    /// If that is all of them, the run is not worth recording.
    fn lead(&self, launches: usize) -> usize;

    /// Queues nothing. A failure only means that these launches are never replayed.
    fn record(&mut self, launches: &[Launch<'_>]) -> Option<Self::Recording>;

    fn play(&mut self, recording: &Self::Recording) -> Result<()>;

    /// Whether a recording that uses this memory is still right if the name is given out again, as a plain address is.
    fn outlasts(&self, _memory: MemoryId) -> bool {
        false
    }

    /// Does not wait, though the recording may be queued.
    fn discard(&mut self, recording: Self::Recording);
}

struct Known<R> {
    launches: Launches,
    sightings: u32,
    /// Of the launches after the lead.
    recording: Option<R>,
    lead: usize,
}

impl<R> Known<R> {
    /// Whether it has a recording that starts at one of these places.
    fn covers(&self, starts: RangeInclusive<usize>) -> bool {
        self.recording.is_some() && starts.contains(&self.lead)
    }
}

pub(super) struct Replayer<D: Recorder> {
    driver: D,
    /// The last seen comes last.
    known: Vec<Known<D::Recording>>,
    run: Launches,
    /// How many launches of the run the driver has had.
    issued: usize,
    /// The places in `known` of the runs that start as this one does.
    candidates: Vec<usize>,
    /// Launches that were reported as queued have been lost, so no later result can be trusted.
    failure: Option<Error>,
}

impl<D: Recorder> Replayer<D> {
    pub(super) fn new(driver: D) -> Self {
        Self { driver, known: Vec::new(), run: Launches::default(), issued: 0, candidates: Vec::new(), failure: None }
    }

    fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Issues the launches that are held, up to this place in the run.
    fn catch_up(&mut self, end: usize) {
        if self.issued < end && self.failure.is_none() {
            let mut held = self.run.iter().take(end).skip(self.issued);
            let issue = |each: Launch<'_>| self.driver.launch(each.kernel, each.blocks, &each.buffers, each.scalars);
            self.failure = held.try_for_each(issue).err();
        }
        self.issued = end;
    }

    fn end_run(&mut self) -> Result<()> {
        let count = self.run.len();
        // The user's own recording of their queue must get the launches themselves.
        if self.driver.lead(count) < count && self.driver.is_capturing() {
            self.catch_up(count);
            self.start_afresh();
        } else if count > 0 {
            let place = self.candidates.iter().copied().find(|&place| self.known[place].launches.len() == count);
            let can_play = |&place: &usize| self.known[place].covers(self.issued..=count);
            let played = place.filter(can_play);
            self.catch_up(played.map_or(count, |place| self.known[place].lead));
            if let (None, Some(recording)) = (&self.failure, played.and_then(|at| self.known[at].recording.as_ref())) {
                self.failure = self.driver.play(recording).err();
            }
            self.learn(place);
            self.start_afresh();
        }
        self.check()
    }

    fn start_afresh(&mut self) {
        self.run.clear();
        self.issued = 0;
    }

    /// Takes note of the run that has just ended, which is at `place` if it is known.
    fn learn(&mut self, place: Option<usize>) {
        let lead = self.driver.lead(self.run.len());
        if lead >= self.run.len() {
            return;
        }
        let mut known = match place {
            Some(place) => self.known.remove(place),
            None => self.make_known(lead),
        };
        known.sightings = known.sightings.saturating_add(1);
        if known.sightings == SIGHTINGS_TO_RECORD {
            // The device need not wait for the recording to be made.
            self.driver.submit();
            known.recording = self.driver.record(&Vec::from_iter(known.launches.iter().skip(lead)));
        }
        self.known.push(known);
    }

    /// Takes the run, and leaves it the storage of any that has to make room.
    fn make_known(&mut self, lead: usize) -> Known<D::Recording> {
        let mut spare = Launches::default();
        if self.known.len() == KNOWN_RUNS {
            let oldest = self.known.remove(0);
            oldest.recording.into_iter().for_each(|recording| self.driver.discard(recording));
            spare = oldest.launches;
        }
        Known { launches: std::mem::replace(&mut self.run, spare), sightings: 0, recording: None, lead }
    }

    /// Comes before something that launches use goes away, since its name may be given out again.
    fn forget(&mut self, uses_it: impl Fn(Launch<'_>) -> bool) {
        _ = self.end_run();
        let gone = self.known.extract_if(.., |known| known.launches.iter().any(&uses_it));
        gone.filter_map(|known| known.recording).for_each(|recording| self.driver.discard(recording));
    }
}

impl<D: Recorder> Driver for Replayer<D> {
    fn name(&self) -> String {
        self.driver.name()
    }

    fn identity(&self) -> String {
        self.driver.identity()
    }

    fn limits(&self) -> Limits {
        self.driver.limits()
    }

    fn accepts(&self, api: Api) -> bool {
        self.driver.accepts(api)
    }

    fn has_users_queue(&self) -> bool {
        self.driver.has_users_queue()
    }

    fn is_capturing(&self) -> bool {
        self.driver.is_capturing()
    }

    fn binary_forms(&self) -> Vec<Form> {
        self.driver.binary_forms()
    }

    fn allocate(&mut self, bytes: usize) -> Result<MemoryId> {
        self.driver.allocate(bytes)
    }

    unsafe fn wrap(&mut self, handle: u64, bytes: usize) -> Result<MemoryId> {
        // SAFETY: by the caller.
        unsafe { self.driver.wrap(handle, bytes) }
    }

    fn free(&mut self, memory: MemoryId) {
        match self.driver.outlasts(memory) {
            true => _ = self.end_run(),
            false => self.forget(|launch| launch.buffers.iter().any(|buffer| buffer.memory == memory)),
        }
        self.driver.free(memory);
    }

    fn upload(&mut self, memory: MemoryId, range: Range<usize>, fill: &mut dyn FnMut(*mut u8)) -> Result<()> {
        self.end_run()?;
        self.driver.upload(memory, range, fill)
    }

    fn download(&mut self, memory: MemoryId, bytes: usize, drain: Drain<'_>) -> Result<()> {
        self.end_run()?;
        self.driver.download(memory, bytes, drain)
    }

    unsafe fn pin(&mut self, host: *mut u8, bytes: usize, is_writable: bool) -> bool {
        // SAFETY: by the caller.
        unsafe { self.driver.pin(host, bytes, is_writable) }
    }

    fn unpin(&mut self, host: *mut u8) {
        self.driver.unpin(host);
    }

    unsafe fn copy_pinned(&mut self, memory: MemoryId, host: *mut u8, bytes: usize, way: Direction) -> Result<()> {
        self.end_run()?;
        // SAFETY: by the caller.
        unsafe { self.driver.copy_pinned(memory, host, bytes, way) }
    }

    fn load(&mut self, kernel: &Kernel, binary: Binary<'_>) -> Result<KernelId> {
        self.driver.load(kernel, binary)
    }

    fn buffer_limit(&self, kernel: KernelId, buffer: usize) -> u64 {
        self.driver.buffer_limit(kernel, buffer)
    }

    fn unload(&mut self, kernel: KernelId) {
        self.forget(|launch| launch.kernel == kernel);
        self.driver.unload(kernel);
    }

    fn launch(&mut self, kernel: KernelId, blocks: [u32; 3], buffers: &[Binding], scalars: &[u64]) -> Result<()> {
        if self.run.len() == MAX_LAUNCHES {
            self.end_run()?;
        }
        self.check()?;
        let earlier = self.run.len();
        if earlier == 0 {
            self.candidates.clear();
            self.candidates.extend(0..self.known.len());
        }
        let start = self.run.push(kernel, blocks, buffers, scalars);
        self.candidates.retain(|&place| self.run.agrees_from(start, &self.known[place].launches));

        if self.candidates.iter().any(|&place| self.known[place].covers(self.issued..=earlier)) {
            if earlier > 0 && self.issued == earlier {
                self.driver.submit();
            }
            return Ok(());
        }
        self.catch_up(earlier);
        self.issued += 1;
        let result = self.check().and_then(|()| self.driver.launch(kernel, blocks, buffers, scalars));
        result.inspect_err(|_| self.start_afresh())
    }

    fn submit(&mut self) {
        _ = self.end_run();
        self.driver.submit();
    }

    fn hand_over(&mut self) -> Result<()> {
        self.end_run()?;
        self.driver.hand_over()
    }

    fn sync(&mut self) -> Result<()> {
        self.end_run()?;
        self.driver.sync()
    }
}

impl<D: Recorder> Drop for Replayer<D> {
    fn drop(&mut self) {
        self.known.drain(..).filter_map(|known| known.recording).for_each(|recording| self.driver.discard(recording));
    }
}

#[cfg(test)]
mod tests;
