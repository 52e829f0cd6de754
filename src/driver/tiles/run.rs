//! Runs a plan in this process, with reading, computing and writing each on a thread of its own.
//!
//! Two sets of input buffers go round between the reader and the caller, and two of outputs between the caller and the
//! writer. A thread that fails drops its ends of the channels, which stops the others.

use std::ops::{ControlFlow, Range};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{fmt, panic, thread};

use tintype_runtime::{AnyBuffer, Context, ElementType, Error, ErrorKind, ExternError};

use super::pass::{Image, Pass};
use super::shape::{Region, extents, origin};
use super::{Plan, Sink, Source};

/// How far a [`Tiler`](super::Tiler) has got. It prints as one line.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// Since the first tile was started.
    pub elapsed: Duration,
    /// How many tiles have been computed.
    pub done: usize,
    /// How many all the passes have.
    pub total: usize,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Progress { elapsed, done, total } = *self;
        write!(f, "{done} of {total} tiles ({}%) in {:.0} s", 100 * done / total.max(1), elapsed.as_secs_f64())
    }
}

pub fn run(
    plan: &Plan,
    context: &Context,
    mut sources: Vec<Source<'_>>,
    mut sinks: Vec<Sink<'_>>,
    watch: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
) -> Result<(), Error> {
    let (start, total) = (Instant::now(), plan.passes().iter().map(|pass| pass.tiles().len()).sum());
    let (inputs, mut done) = (sources.len(), 0);
    let mut report = || {
        done += 1;
        let stopped = || Error::new(ErrorKind::Extern, format!("the run was stopped after {done} of {total} tiles"));
        watch(&Progress { elapsed: start.elapsed(), done, total }).continue_value().ok_or_else(stopped)
    };
    let mut totals = Vec::from_iter(plan.images().iter().map(|_| None::<AnyBuffer<'_>>));
    for pass in plan.passes() {
        let read = |place: usize, buffer: &mut AnyBuffer<'_>| match &totals[place] {
            Some(total) => buffer.copy_from(total),
            None => {
                (sources[place].read)(buffer).map_err(|error| failure("read", &plan.images()[place], buffer, &error))
            }
        };
        if pass.merge.is_none() {
            let write = |_: &Region, buffers: &[AnyBuffer<'_>]| {
                pass.writes.iter().zip(buffers).try_for_each(|((place, image), buffer)| {
                    (sinks[place - inputs].write)(buffer).map_err(|error| failure("write", image, buffer, &error))
                })
            };
            sweep(pass, context, read, write, &mut report)?;
            continue;
        }
        let mut own = zeros(pass, &pass.space()[..pass.rank()])?;
        sweep(pass, context, read, |tile, parts| add_parts(pass, context, tile, parts, &mut own), &mut report)?;
        pass.writes().into_iter().zip(own).for_each(|(place, total)| totals[place] = Some(total));
    }
    Ok(())
}

fn failure(verb: &str, image: &Image, buffer: &AnyBuffer<'_>, error: &ExternError) -> Error {
    Error::new(ErrorKind::Extern, format!("cannot {verb} {:?} of {image}: {error}", super::shape::region_of(buffer)))
}

/// A buffer for each image that the pass writes.
fn zeros<'a>(pass: &Pass, region: &[Range<i32>]) -> Result<Vec<AnyBuffer<'a>>, Error> {
    let buffer =
        |(_, image): &(usize, Image)| AnyBuffer::new(image.element, &extents(region))?.with_origin(&origin(region));
    pass.writes.iter().map(buffer).collect()
}

fn add_parts(
    pass: &Pass,
    context: &Context,
    tile: &[Range<i32>],
    parts: &[AnyBuffer<'_>],
    totals: &mut [AnyBuffer<'_>],
) -> Result<(), Error> {
    let (rank, mut merged) = (pass.rank(), Vec::new());
    if origin(&tile[rank..]) != origin(&pass.space()[rank..]) {
        merged = zeros(pass, &tile[..rank])?;
        pass.merge(context, totals, parts, &mut merged)?;
    }
    totals
        .iter_mut()
        .zip(if merged.is_empty() { parts } else { &merged })
        .try_for_each(|(total, new)| total.copy_from(new))
}

fn sweep(
    pass: &Pass,
    context: &Context,
    mut read: impl FnMut(usize, &mut AnyBuffer<'_>) -> Result<(), Error> + Send,
    mut write: impl FnMut(&Region, &[AnyBuffer<'_>]) -> Result<(), Error> + Send,
    report: &mut impl FnMut() -> Result<(), Error>,
) -> Result<(), Error> {
    let written = |tile: &Region| vec![tile[..pass.rank()].to_vec(); pass.writes.len()];
    let ((reader_gives, filled), (emptied, reader_takes)) = (mpsc::channel(), two_slots());
    let ((computed, writer_takes), (writer_gives, spare)) = (mpsc::channel::<(Region, Slot)>(), two_slots());
    let reader = move || {
        for (tile, mut slot) in pass.tiles().zip(reader_takes) {
            let regions = pass.regions(&tile);
            for ((mut buffer, region), place) in
                slot.buffers(&pass.reads, &regions)?.into_iter().zip(&regions).zip(pass.reads())
            {
                if !region.iter().any(Range::is_empty) {
                    read(place, &mut buffer)?;
                }
            }
            _ = reader_gives.send((tile, slot));
        }
        Ok(())
    };
    let writer = move || {
        for (tile, mut slot) in writer_takes {
            write(&tile, &slot.buffers(&pass.writes, &written(&tile))?)?;
            _ = writer_gives.send(slot);
        }
        Ok(())
    };
    let caller = move || {
        for ((tile, mut inputs), mut outputs) in filled.into_iter().zip(spare) {
            let regions = pass.regions(&tile);
            pass.compute(
                context,
                &tile,
                &inputs.buffers(&pass.reads, &regions)?,
                &mut outputs.buffers(&pass.writes, &written(&tile))?,
            )?;
            _ = (emptied.send(inputs), computed.send((tile, outputs)));
            report()?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let others = [scope.spawn(reader), scope.spawn(writer)];
        let own = caller();
        let results = others.map(|thread| thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)));
        results.into_iter().chain([own]).collect()
    })
}

fn two_slots() -> (Sender<Slot>, Receiver<Slot>) {
    let (sender, receiver) = mpsc::channel();
    (0..2).for_each(|_| _ = sender.send(Slot::default()));
    (sender, receiver)
}

/// The memory for one tile of each of some images. Fresh pages for each tile would cost more than many pipelines do.
#[derive(Default)]
struct Slot(Vec<Option<AnyBuffer<'static>>>);

impl Slot {
    /// For the same images and regions, they hold what they did before.
    fn buffers(&mut self, images: &[(usize, Image)], regions: &[Region]) -> Result<Vec<AnyBuffer<'_>>, Error> {
        const PAGE: usize = 4096;
        self.0.resize_with(images.len(), || None);
        let mut buffers = Vec::new();
        for ((memory, (_, image)), region) in self.0.iter_mut().zip(images).zip(regions) {
            let pages = (image.bytes(region) as usize).div_ceil(PAGE);
            memory.take_if(|memory| memory.dims()[1].extent < pages);
            let first = match memory {
                Some(memory) => memory.descriptor().host,
                None => memory.insert(AnyBuffer::new(ElementType::U8, &[PAGE, pages])?).descriptor().host,
            };
            // SAFETY: the memory has room and is borrowed with `self`. It holds only zeros and elements of this image.
            let buffer = unsafe {
                AnyBuffer::from_raw_parts_mut(
                    first.cast(),
                    image.element,
                    &extents(region),
                    &image.shape.strides(region),
                )
            };
            buffers.push(buffer?.with_origin(&origin(region))?);
        }
        Ok(buffers)
    }
}
