//! Times compiled code on one call.
//!
//! A machine's speed drifts by more than two good schedules differ, so a verdict comes only from samples that alternate.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use tintype_runtime::abi::tin_buffer;
use tintype_runtime::{AnyBuffer, Context, Error, ErrorKind};

use crate::driver::AnyInputValue;
use crate::driver::jit::Code;

/// A sample is the quickest of the calls that fit in this time.
const SAMPLE_TIME: Duration = Duration::from_millis(3);
const MIN_ROUNDS: usize = 3;
const MAX_ROUNDS: usize = 9;
/// A challenger's share of the holder's time, below which it wins: in the end, and as soon as every round agrees.
const WINNING_RATIO: f64 = 0.99;
const CLEAR_RATIO: f64 = 0.96;

pub struct Timer<'a> {
    pub context: &'a Context,
    values: &'a [AnyInputValue<'a>],
    outputs: Vec<tin_buffer>,
    _memory: Vec<AnyBuffer<'static>>,
}

impl<'a> Timer<'a> {
    pub fn new(context: &'a Context, values: &'a [AnyInputValue<'a>], outputs: &[tin_buffer]) -> Result<Self, Error> {
        let memory: Vec<AnyBuffer> = outputs.iter().map(AnyBuffer::zeros_like).collect::<Result<_, _>>()?;
        Ok(Timer { context, values, outputs: memory.iter().map(AnyBuffer::descriptor).collect(), _memory: memory })
    }

    fn call(&self, code: &Code, interrupt: &AtomicBool) -> Result<Duration, Error> {
        let start = Instant::now();
        code.run_until(self.context, self.values, &self.outputs, interrupt)?;
        self.context.synchronize()?;
        Ok(start.elapsed())
    }

    /// The code's first call, which also builds its kernels and touches its memory. `None` if it passed the limit.
    pub fn first_call(&self, code: &Code, limit: Duration) -> Result<Option<Duration>, Error> {
        let (interrupt, (done, waiting)) = (&AtomicBool::new(false), mpsc::channel::<()>());
        let result = thread::scope(|scope| {
            let watch = move || {
                interrupt.store(waiting.recv_timeout(limit) == Err(RecvTimeoutError::Timeout), Ordering::Relaxed)
            };
            scope.spawn(watch);
            let result = self.call(code, interrupt);
            drop(done);
            result
        });
        match result {
            // A poll fails as a `require` does.
            Err(error) if error.kind() != ErrorKind::Requirement => Err(error),
            _ if interrupt.load(Ordering::Relaxed) => Ok(None),
            result => result.map(Some),
        }
    }

    /// The code has had its first call.
    pub fn sample(&self, code: &Code) -> Result<Duration, Error> {
        let (start, never, mut best) = (Instant::now(), AtomicBool::new(false), Duration::MAX);
        while best == Duration::MAX || start.elapsed() < SAMPLE_TIME {
            best = best.min(self.call(code, &never)?);
        }
        Ok(best)
    }

    /// If the challenger is the quicker, its share of the holder's time. It has fewer rounds once it `is_late`.
    pub fn duel(&self, challenger: &Code, holder: &Code, is_late: impl Fn() -> bool) -> Result<Option<f64>, Error> {
        let mut ratios: Vec<f64> = Vec::new();
        loop {
            // Whichever goes second may find the caches or the clock speed better.
            let mut times = [Duration::ZERO; 2];
            for side in [ratios.len() % 2, 1 - ratios.len() % 2] {
                times[side] = self.sample([challenger, holder][side])?;
            }
            ratios.push(times[0].div_duration_f64(times[1]));
            ratios.sort_by(f64::total_cmp);
            let (rounds, median) = (ratios.len(), ratios[ratios.len() / 2]);
            let is_clear = ratios[rounds - 1] < 1.0 && median < CLEAR_RATIO;
            let is_settled = rounds >= MIN_ROUNDS && (is_clear || ratios[(rounds - 1) / 2] >= 1.0);
            if is_settled || rounds == MAX_ROUNDS || is_late() {
                return Ok((median < WINNING_RATIO).then_some(median));
            }
        }
    }
}
