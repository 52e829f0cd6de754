//! Coordinate descent over the scheduler's decisions.
//!
//! A candidate differs from the best so far in one decision. The most promising go first, in batches: all threads
//! compile, and then each candidate has the machine to itself. Most are dropped after one sample. The quickest of the rest
//! has to win a duel, and the others are tried again on top of it. The search ends when no change is left, or no time.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use tintype_runtime::{Context, Error, ErrorKind};

use tintype_runtime::fork::DelayForks;

use super::cubins::Cubins;
use super::stored::Entry;
use super::timer::Timer;
use super::{TuneError, TuneProgress};
use crate::auto::{Change, Machine, Overrides, Storing};
use crate::driver::CompileError;
use crate::driver::automatic::{Algorithm, compiling};
use crate::driver::jit::Code;
use crate::ir::{self, Map, Set, Target};
use crate::lower::{self, Convention};

const MIN_BATCH: usize = 4;
/// A kernel cannot be interrupted, so a candidate is not run if the scheduler expects it to be this many times slower.
const HOPELESS: f64 = 5.0;
/// A first call may take this many times as long as the best, and this much more to fault in its pages or to build its
/// kernels.
const FIRST_CALL_FACTOR: u32 = 3;
const FIRST_CALL_SLACK: Duration = Duration::from_millis(40);
const KERNEL_BUILD_SLACK: Duration = Duration::from_secs(5);
/// A candidate whose first sample is within this of the best gets a second.
const SECOND_CHANCE: f64 = 1.1;
/// The calls that are kept in hand for the last duels, and the greatest share of the budget that those may be.
const LAST_CALLS: u32 = 12;
const MAX_RESERVE: f64 = 0.3;

pub struct Search<'a> {
    pub timer: &'a Timer<'a>,
    pub has_gpu: bool,
    pub start: Instant,
    pub budget: Duration,
}

/// Schedules and compiles candidates, on any thread.
#[derive(Clone, Copy)]
pub struct Maker<'a> {
    pub algorithm: &'a Algorithm,
    pub given: &'a ir::Schedule,
    pub call: &'a lower::Query,
    pub place: (&'a Target, &'a Machine),
    pub storing: Storing,
    /// It has no disk cache, for candidates to fill.
    pub context: &'a Context,
    pub cubins: &'a Cubins,
}

type Contender = (Code, ir::Schedule);

struct Candidate {
    overrides: Overrides,
    schedule: ir::Schedule,
    /// What could be changed next.
    changes: Vec<Change>,
    code: Code,
}

/// The changes that are left to try on the best so far.
struct Agenda {
    changes: VecDeque<Change>,
    /// How often each has been tried, on this candidate or on earlier ones.
    tries: Map<Change, usize>,
    seen: Set<ir::Schedule>,
}

impl Agenda {
    /// `promising` go first, and then those that have had the fewest tries.
    fn start_from(&mut self, best: &Candidate, promising: Vec<Change>) {
        let mut others = best.changes.clone();
        others.sort_by_key(|change| self.tries.get(change).copied());
        self.changes = promising.into_iter().chain(others).collect();
    }

    fn next(&mut self) -> Option<Change> {
        let change = self.changes.pop_front()?;
        *self.tries.entry(change).or_default() += 1;
        Some(change)
    }
}

impl Maker<'_> {
    fn compile(&self, schedule: &ir::Schedule) -> Result<Code, CompileError> {
        self.algorithm.compile_with(schedule, (self.place.0, Convention::Polled), self.context, |bundle| {
            self.cubins.add_to(bundle)
        })
    }

    fn make(
        &self,
        overrides: Overrides,
        is_wanted: impl FnOnce(&ir::Schedule) -> bool,
    ) -> Result<Option<Candidate>, CompileError> {
        let _forks = DelayForks::enter();
        let (schedule, changes) =
            self.algorithm.complete(self.given, self.call, self.place, self.storing, &overrides)?;
        let code = is_wanted(&schedule).then(|| self.compile(&schedule)).transpose()?;
        Ok(code.map(|code| Candidate { overrides, schedule, changes, code }))
    }

    /// Each with the change that made it of `best`.
    fn batch(
        &self,
        best: &Candidate,
        agenda: &mut Agenda,
        has_time: impl Fn() -> bool + Sync,
    ) -> Vec<(Change, Candidate)> {
        let (threads, agenda, made) = (self.place.1.threads(), Mutex::new(agenda), Mutex::new(Vec::new()));
        let (size, agenda) = (threads.max(MIN_BATCH), || agenda.lock().expect("no thread has panicked"));
        let made_so_far = || made.lock().expect("no thread has panicked");
        let is_wanted = |schedule: &ir::Schedule| {
            schedule.expected_seconds() <= HOPELESS * best.schedule.expected_seconds()
                && agenda().seen.insert(schedule.clone())
        };
        let work = || {
            // The other threads each finish the one that they have begun.
            let next = || (made_so_far().len() + threads <= size && has_time()).then(|| agenda().next()).flatten();
            while let Some(change) = next() {
                match self.make(best.overrides.with(change), is_wanted) {
                    Ok(candidate) => made_so_far().extend(candidate.map(|candidate| (change, candidate))),
                    Err(error) => tracing::debug!(?change, %error, "a candidate was refused"),
                }
            }
        };
        thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(|| compiling(work))));
        std::mem::take(&mut made_so_far())
    }
}

impl Search<'_> {
    /// The quickest of all, and of `rivals`.
    pub fn run(
        &self,
        mut maker: Maker<'_>,
        rivals: Vec<ir::Schedule>,
        watcher: &mut dyn FnMut(&TuneProgress) -> ControlFlow<()>,
    ) -> Result<(ir::Schedule, TuneProgress), TuneError> {
        let (Maker { algorithm, call, place, .. }, timer) = (maker, self.timer);
        let (first, has_finished) = self.first(&mut maker)?;
        let mut progress = TuneProgress { elapsed: self.start.elapsed(), candidates: 1, time: None, speedup: 1.0 };
        let time = has_finished.then(|| timer.sample(&first.code)).transpose()?;
        let mut contenders = Vec::new();
        for rival in rivals {
            let code = maker.compile(&rival)?;
            match (timer.first_call(&code, time.map_or(Duration::ZERO, |time| self.first_call_limit(time)))?, time) {
                // Nothing is known to be better than what the user had.
                (_, None) => return Ok((rival, progress)),
                (Some(_), _) => contenders.push((code, rival)),
                (None, _) => {}
            }
        }
        let Some(time) = time else { return Ok((first.schedule, progress)) };
        progress.time = Some(time);
        let entry = Entry::new(algorithm, &first.schedule, call, place, timer.context);
        let stored = entry.load().and_then(|stored| Some((maker.compile(&stored).ok()?, stored)));
        let stored = stored.filter(|stored| self.survives_first_call(&stored.0, time));

        let duels = 1 + contenders.len() + stored.iter().len();
        let reserve = (time * LAST_CALLS * duels as u32).min(self.budget.mul_f64(MAX_RESERVE));
        let better = self.descend(maker, &first, self.budget - reserve, &mut progress, watcher)?;

        // Each step may have won by luck, so the last has to beat the first.
        let ours = stored.into_iter().chain(better.map(|better| (better.code, better.schedule)));
        let (best, gain) = self.champion((first.code, first.schedule), ours);
        // A rival may refuse other calls, so it is not for `jit_auto`.
        entry.save(&best.1);
        let (best, further_gain) = self.champion(best, contenders);
        let (time, speedup) = (Some(timer.sample(&best.0)?), gain * further_gain);
        Ok((best.1, TuneProgress { elapsed: self.start.elapsed(), time, speedup, ..progress }))
    }

    /// The last to win a duel, and how many times as fast it is as the first holder.
    fn champion(&self, holder: Contender, challengers: impl IntoIterator<Item = Contender>) -> (Contender, f64) {
        challengers.into_iter().fold((holder, 1.0), |(holder, gain), challenger| {
            match self.timer.duel(&challenger.0, &holder.0, || self.start.elapsed() > self.budget) {
                Ok(Some(ratio)) => (challenger, gain / ratio),
                _ => (holder, gain),
            }
        })
    }

    /// The automatic schedule, which is a plainer one if the call is refused under the usual one, and whether a call
    /// ended within the budget.
    fn first(&self, maker: &mut Maker<'_>) -> Result<(Candidate, bool), TuneError> {
        let attempt = |maker: &Maker<'_>| -> Result<_, TuneError> {
            let first = maker.make(Overrides::default(), |_| true)?.expect("it is wanted");
            let time = self.timer.first_call(&first.code, self.budget.saturating_sub(self.start.elapsed()))?;
            Ok((first, time.is_some()))
        };
        let mut plainer = maker.storing.and_plainer(maker.place.0).skip(1);
        loop {
            match (attempt(maker), plainer.next()) {
                (Err(TuneError::Run(error)), _) if error.kind() != ErrorKind::Bounds => return Err(error.into()),
                (Err(_), Some(storing)) => maker.storing = storing,
                (first, _) => return first,
            }
        }
    }

    fn first_call_limit(&self, best: Duration) -> Duration {
        best * FIRST_CALL_FACTOR + if self.has_gpu { KERNEL_BUILD_SLACK } else { FIRST_CALL_SLACK }
    }

    fn survives_first_call(&self, code: &Code, best: Duration) -> bool {
        matches!(self.timer.first_call(code, self.first_call_limit(best)), Ok(Some(_)))
    }

    /// Its share of the best time, unless that is clearly more.
    fn screen(&self, code: &Code, best: Duration) -> Option<f64> {
        let sample = || self.timer.sample(code).ok().map(|time| time.div_duration_f64(best));
        let first = self.survives_first_call(code, best).then(sample)?.filter(|&ratio| ratio < SECOND_CHANCE)?;
        Some(first.min(sample()?)).filter(|&ratio| ratio < 1.0)
    }

    /// The best candidate that it finds before `until`, if that is not the first.
    fn descend(
        &self,
        maker: Maker<'_>,
        first: &Candidate,
        until: Duration,
        progress: &mut TuneProgress,
        watcher: &mut dyn FnMut(&TuneProgress) -> ControlFlow<()>,
    ) -> Result<Option<Candidate>, Error> {
        let (start, mut better) = (self.start, None::<Candidate>);
        let has_time = || start.elapsed() < until;
        let seen = Set::from_iter([first.schedule.clone()]);
        let mut agenda = Agenda { changes: first.changes.iter().copied().collect(), tries: Map::default(), seen };
        let mut is_stopped = watcher(progress).is_break();
        while !is_stopped && has_time() && !agenda.changes.is_empty() {
            let best = better.as_ref().unwrap_or(first);
            let (batch, mut hopefuls) = (maker.batch(best, &mut agenda, has_time), Vec::new());
            // The first sample wakes the threads.
            let time = self.timer.sample(&best.code)?.min(self.timer.sample(&best.code)?);
            for (change, candidate) in batch.into_iter().take_while(|_| has_time()) {
                let ratio = self.screen(&candidate.code, time);
                tracing::debug!(?change, ?ratio, "a candidate was timed");
                hopefuls.extend(ratio.map(|ratio| (ratio, change, candidate)));
                (progress.elapsed, progress.time) = (start.elapsed(), Some(time));
                progress.candidates += 1;
                is_stopped = watcher(progress).is_break();
                if is_stopped {
                    break;
                }
            }
            hopefuls.sort_by(|a, b| a.0.total_cmp(&b.0));
            let mut hopefuls = hopefuls.into_iter();
            let winner = hopefuls.find_map(|(_, change, candidate)| {
                let ratio = self.timer.duel(&candidate.code, &best.code, || is_stopped || !has_time()).ok()??;
                tracing::debug!(?change, ratio, "a candidate won");
                Some((ratio, candidate))
            });
            if let Some((ratio, winner)) = winner {
                progress.speedup /= ratio;
                agenda.start_from(&winner, hopefuls.map(|it| it.1).collect());
                better = Some(winner);
            }
        }
        Ok(better)
    }
}
