//! Makes each call of the simulated device fail in turn, and inspects what the pipeline leaves behind.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::slice;
use std::sync::Mutex;

use tintype::{AnyBuffer, Buffer, Context, ContextOptions, Element, Error, ErrorKind, Schedule, Target};
use tintype_runtime::abi;
use tintype_runtime::simulator::{self, Launch, Simulator};

use super::printed::Recorder;
use super::{Call, Event, Outcome, Ran, Trial, contents, refusal, with_inputs};
use crate::harness::code::{Code, Value};
use crate::harness::values::{self, with_type};
use crate::harness::{Grid, Memory, compare};

/// The work grows with the square of this.
const MAX_DEVICE_CALLS: usize = 48;
/// What the simulator fills new and reused memory with, in place of another buffer's leftovers.
const POISON: u64 = 0xcdcd_cdcd_cdcd_cdcd;

/// Where the outputs are before the call.
#[derive(Clone, Copy, Debug)]
enum Outputs {
    /// In the caller's slices.
    Borrowed,
    /// On the device alone, as after an earlier call.
    OnDevice,
}

/// A call that is known to be right while nothing fails.
struct Subject<'a, 'g> {
    trial: &'a Trial<'g>,
    code: &'a Code,
    simulator: &'a Simulator,
    call: &'a Call,
    expected: &'a [Grid],
}

impl<'g> Trial<'g> {
    /// `target` names the API for which kernels are lowered.
    #[track_caller]
    pub fn passes_on_simulator(&self, schedule: &Schedule<'g>, target: &str) {
        assert_eq!(self.simulated_outcome(schedule, &target.parse().unwrap()), Outcome::Agreed);
    }

    /// Every call runs on the simulated device. Failures are injected into the first that uses it, but not too often.
    pub fn simulated_outcome(&self, schedule: &Schedule<'g>, target: &Target) -> Outcome {
        let (code, simulator) = match self.pipeline.jit_simulated(schedule, target) {
            Ok((compiled, execute)) => (Code::Native(compiled), Simulator::new(memoized(execute))),
            Err(error) => return refusal(&error),
        };
        let mut is_done = false;
        self.each_call(|call| {
            simulator.take_log();
            let expected = self.try_call(&code, &Recorder::new(new_context(&simulator)), call)?;
            let fits = (1..=MAX_DEVICE_CALLS).contains(&count_calls(&simulator));
            if let Some(expected) = expected.filter(|_| fits && !is_done) {
                let subject = Subject { trial: self, code: &code, simulator: &simulator, call, expected: &expected };
                [Outputs::Borrowed, Outputs::OnDevice].into_iter().try_for_each(|kind| subject.fail_each(kind))?;
                is_done = true;
            }
            Ok(())
        })
    }
}

impl Subject<'_, '_> {
    fn fail_each(&self, outputs: Outputs) -> Result<(), Outcome> {
        for number in 0.. {
            let wrong = |fault| Outcome::Wrong(format!("{fault}\nwith outputs {outputs:?}, at device call {number}"));
            if !self.fail_one(outputs, number).map_err(wrong)? {
                break;
            }
            self.trial.note(Event::DeviceFailed);
        }
        Ok(())
    }

    /// False if the device gets no call with this number.
    fn fail_one(&self, outputs: Outputs, number: usize) -> Result<bool, String> {
        let (simulator, context) = (self.simulator, new_context(self.simulator));
        let is_reached = with_inputs(self.call, |inputs| {
            let (result, after) = self.run(&context, inputs, outputs, number)?;
            let is_reached = count_calls(simulator) > number;
            match result {
                Ok(()) => self.trial.compare(&after, self.expected)?,
                Err(error) if is_reached && error.kind() == ErrorKind::Device => self.inspect(&after)?,
                // These are dense, so the call may take another specialization, which needs more of an input.
                Err(error) if matches!(outputs, Outputs::OnDevice) && error.kind() == ErrorKind::Bounds => {
                    self.inspect(&after)?
                }
                Err(error) => return Err(format!("the call gave another error than the device's:\n{error}")),
            }
            // The inputs are the same buffers, in whatever state the failure left them.
            let (result, after) = self.run(&context, inputs, Outputs::Borrowed, usize::MAX)?;
            let later = result.map_err(|error| error.to_string()).and(self.trial.compare(&after, self.expected));
            later.map(|()| is_reached).map_err(|fault| format!("the call after a failure is wrong:\n{fault}"))
        })?;
        let held = (simulator.live_allocations(), context.live_host_allocations());
        drop(context);
        match (held, simulator.allocated_bytes(), simulator.live_kernels()) {
            ((0, 0), 0, 0) => Ok(is_reached),
            left => Err(format!("a failure leaks:\n(device and host blocks), device bytes and kernels: {left:?}")),
        }
    }

    /// The device call with the number `failing` fails.
    fn run(&self, context: &Context, inputs: &[Value<'_>], outputs: Outputs, failing: usize) -> Result<Ran, String> {
        let run = |buffers: &mut [AnyBuffer<'_>]| {
            self.simulator.take_log();
            self.simulator.fail_at(failing);
            self.code.run(context, inputs, buffers)
        };
        self.simulator.fail_at(usize::MAX);
        match outputs {
            Outputs::Borrowed => {
                let mut memories = self.trial.output_memories(self.call);
                let result = run(&mut Vec::from_iter(memories.iter_mut().map(Memory::buffer)));
                Ok((result, contents(&memories)?))
            }
            Outputs::OnDevice => {
                let before = self.before();
                let mut buffers = Vec::from_iter(before.iter().map(|grid| on_device(context, grid)));
                let result = run(&mut buffers);
                // The failure may come as late as the first read.
                let read = |(buffer, like)| read(context, buffer, like).or_else(|_| read(context, buffer, like));
                let after: Result<_, Error> = buffers.iter().zip(&before).map(read).collect();
                Ok((result, after.map_err(|error| format!("an output cannot be read after a failure:\n{error}"))?))
            }
        }
    }

    fn before(&self) -> Vec<Grid> {
        self.trial.output_buffers(self.call).map(|(_, element, shape)| shape.grid(element)).collect()
    }

    /// Each element is what it was, or what the call computed.
    fn inspect(&self, after: &[Grid]) -> Result<(), String> {
        let (before, stages) = (self.before(), self.trial.output_buffers(self.call).map(|(stage, ..)| stage));
        for (index, stage) in stages.enumerate() {
            let Grid { element, region, raw } = &after[index];
            // The values between two updates are not known. Few bytes could equal the poison by chance.
            let may_be_partial = |bits| element.bytes() < 4 || bits != POISON & values::mask(*element);
            let has_updates = !stage.updates().is_empty();
            let is_computed = |place: usize| {
                self.trial.is_close(index, *element, raw[place], self.expected[index].raw[place])
                    || (has_updates && may_be_partial(raw[place]))
            };
            let is_kept = |place: usize| compare::agree(*element, raw[place], before[index].raw[place]);
            if let Some(place) = (0..raw.len()).find(|&place| !is_kept(place) && !is_computed(place)) {
                let (point, value) = (region.point(place), values::show(*element, raw[place]));
                return Err(format!("a failed call spoilt an output:\nbuffer {index} is {value} at {point:?}"));
            }
        }
        Ok(())
    }
}

fn new_context(simulator: &Simulator) -> Context {
    simulator.context_with(ContextOptions::default().with_threads(1).with_disk_cache_bytes(0)).with_printer(|_| {})
}

/// Those that can fail, since the log was last taken.
fn count_calls(simulator: &Simulator) -> usize {
    simulator.take_log().iter().filter(|&call| *call != simulator::Call::Free).count()
}

/// Interpreting a kernel is slow, and nearly every launch here has been made before. Thousands of launches may each change
/// a little of a large buffer, so only a hash of what they find is kept, and the bytes that they change.
fn memoized(execute: impl Fn(&Launch<'_>) + Send + Sync) -> impl Fn(&Launch<'_>) + Send + Sync {
    let (known, hasher) = (Mutex::new(HashMap::new()), RandomState::new());
    move |launch| {
        // SAFETY: a launch may read its buffers, and no slice is used after they are written.
        let contents = || launch.buffers.iter().map(|each| unsafe { slice::from_raw_parts(each.base, each.bytes) });
        let offsets = Vec::from_iter(launch.buffers.iter().map(|each| each.offset));
        let key = hasher.hash_one((launch.code, launch.blocks, launch.scalars, offsets, Vec::from_iter(contents())));
        let mut known = known.lock().unwrap();
        let changes: &Vec<Vec<(usize, u8)>> = known.entry(key).or_insert_with(|| {
            let before = Vec::from_iter(contents().map(<[u8]>::to_vec));
            execute(launch);
            let changed = |(now, old): (&[u8], Vec<u8>)| {
                now.iter().copied().enumerate().filter(|&(place, byte)| byte != old[place]).collect()
            };
            contents().zip(before).map(changed).collect()
        });
        for (buffer, changes) in launch.buffers.iter().zip(changes) {
            // SAFETY: it may write them too, and the sizes are part of the key.
            changes.iter().for_each(|&(place, byte)| unsafe { buffer.base.add(place).write(byte) });
        }
    }
}

/// A dense buffer whose host memory is stale.
fn on_device(context: &Context, grid: &Grid) -> AnyBuffer<'static> {
    fn ranked<T: Element, const N: usize>(grid: &Grid) -> AnyBuffer<'static> {
        let (origin, extents) = (&grid.region.origin[..], &grid.region.extents[..]);
        let buffer = Buffer::<T, N>::from_vec(grid.to_vec(), extents.try_into().unwrap()).unwrap();
        buffer.with_origin(origin.try_into().unwrap()).unwrap().into()
    }
    let buffer = with_type!(grid.element, T => {
        let by_rank =
            [ranked::<T, 0>, ranked::<T, 1>, ranked::<T, 2>, ranked::<T, 3>, ranked::<T, 4>, ranked::<T, 5>, ranked::<T, 6>];
        by_rank[grid.region.extents.len()](grid)
    });
    buffer.copy_to_device(context).unwrap();
    let descriptor = buffer.descriptor();
    // SAFETY: the buffer is ours, its host memory holds this many bytes, and zeros are a value of every type.
    unsafe {
        context.check(abi::tin_claim_on_device(context.as_raw(), &descriptor)).unwrap();
        descriptor.host.cast::<u8>().write_bytes(0, grid.raw.len() * grid.element.bytes());
    }
    buffer
}

/// What a buffer that was made from `like` holds now.
fn read(context: &Context, buffer: &AnyBuffer<'_>, like: &Grid) -> Result<Grid, Error> {
    let descriptor = buffer.descriptor();
    // SAFETY: the buffer is borrowed.
    context.check(unsafe { abi::tin_copy_to_host(context.as_raw(), &descriptor) })?;
    Ok(with_type!(like.element, T => {
        // SAFETY: it is dense, and its host memory is now current.
        let elements = unsafe { slice::from_raw_parts(descriptor.host.cast::<T>(), like.raw.len()) };
        Grid::from_raw(like.element, &like.region, |index| elements[index].to_raw())
    }))
}
