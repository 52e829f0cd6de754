//! A trial in tiles, with chunks and a budget that a seed draws.

use fastrand::Rng;
use tintype::tiles::{Argument, Pass, Shape, Sink, Source};
use tintype::{AnyBuffer, Context, Error, ErrorKind, Target};

use super::{
    Call, Code, Event, Given, Outcome, Region, Trial, Value, input_values, machines, refusal, shared_recorder,
};

/// Each tile costs three threads some work, however small it is.
const MAX_TILES: usize = 1000;
const AMPLE_BYTES: u64 = 1 << 26;

impl Trial<'_> {
    #[track_caller]
    pub fn passes_in_tiles(&self, seed: u64) {
        for machine in machines::native(machines::quick_cpu()).into_iter().chain(machines::quick_gpu()) {
            assert_eq!(self.tiled_outcome(&machine.target, seed), Outcome::Agreed, "on {machine}");
        }
    }

    /// Tiles must take any call that runs whole, and give the interpreter's answer for outputs that start from zeros.
    pub fn tiled_outcome(&self, target: &Target, seed: u64) -> Outcome {
        let whole = match self.pipeline.jit_auto(&Target::host()) {
            Ok(compiled) => Code::Native(compiled),
            Err(error) => return refusal(&error),
        };
        let (reference, mut random) = (shared_recorder(None), Rng::with_seed(seed));
        let recorder = shared_recorder(target.has_gpu().then(|| target.to_string()));
        self.each_call(|call| {
            // Other tests see to the whole call.
            let ran = self.try_call(&whole, &reference, call).map_err(|outcome| match outcome {
                Outcome::Wrong(fault) => Outcome::Refused(format!("as a whole: {fault}")),
                refused => refused,
            })?;
            let (verdict, expected) = self.invoke(call, |inputs, outputs| {
                outputs.iter_mut().try_for_each(clear)?;
                self.pipeline.interpret_in(&reference.context, &input_values(inputs), outputs).expect("it compiled")
            })?;
            if ran.is_none() || verdict.is_err() {
                return Ok(());
            }
            let (result, actual) = self.invoke(call, |inputs, outputs| {
                self.run_in_tiles(call, (target, &recorder.context), &mut random, inputs, outputs)
            })?;
            recorder.take();
            match result {
                Ok(()) => self.compare(&actual, &expected).map_err(Outcome::Wrong),
                // A requirement may fail at a point that is not needed, and a check for overflow depends on the schedule.
                Err(error)
                    if matches!(error.kind(), ErrorKind::Requirement | ErrorKind::Memory)
                        || super::is_overflow(&error) =>
                {
                    Err(Outcome::Refused(format!("in tiles: {error}")))
                }
                Err(error) => Err(Outcome::Wrong(format!("the tiles failed:\n{error}"))),
            }
        })
    }

    fn run_in_tiles(
        &self,
        call: &Call,
        (target, context): (&Target, &Context),
        random: &mut Rng,
        inputs: &[Value<'_>],
        outputs: &mut [AnyBuffer<'_>],
    ) -> Result<(), Error> {
        let describe = |given: &Given| match given {
            Given::Buffer(_, shape) => chunked(&shape.region, random).into(),
            Given::Scalar(scalar) => Argument::Scalar(scalar.value),
        };
        let arguments = Vec::from_iter(call.inputs.iter().map(describe));
        let of_stage = |(stage, shape): (&tintype::AnyFunc, &super::Shape)| {
            vec![chunked(&shape.region, random); stage.types().len()]
        };
        let shapes = Vec::from_iter(self.outputs.iter().zip(&call.outputs).flat_map(of_stage));

        // Half of the calls get about the least memory that will do.
        let (mut memory, is_by_chunk, cuts_all) =
            (if random.bool() { 64 } else { AMPLE_BYTES }, random.bool(), random.bool());
        let tiler = |memory: u64| {
            let tiler = self.pipeline.tiler(target, memory).keeping_every_bit();
            let tiler = if cuts_all { tiler.cutting_every_reduction() } else { tiler };
            if is_by_chunk { tiler.chunk_by_chunk() } else { tiler }
        };
        let mut plan = loop {
            match tiler(memory).plan(context, &arguments, &shapes) {
                Ok(plan) if memory < AMPLE_BYTES && plan.passes().iter().any(|pass| pass.tiles().len() > MAX_TILES) => {
                }
                Err(error) if memory < AMPLE_BYTES && error.kind() == ErrorKind::Memory => {}
                plan => break plan?,
            }
            memory *= 4;
        };
        // The others get tiles of any size, unless those would merge parts out of order.
        if memory == AMPLE_BYTES {
            let any_size =
                |pass: &Pass| Vec::from_iter(pass.space().iter().map(|whole| any_chunk(whole.len(), random)));
            let drawn = tiler(memory)
                .with_tiles(plan.passes().iter().map(any_size).collect())
                .plan(context, &arguments, &shapes);
            plan =
                drawn.ok().filter(|it| it.passes().iter().all(|pass| pass.tiles().len() <= MAX_TILES)).unwrap_or(plan);
        }
        for pass in plan.passes().iter().filter(|pass| pass.tiles().len() > 1) {
            self.note(Event::ManyTiles);
            let rank = plan.images()[pass.writes()[0]].shape.region().len();
            has_parts(pass, rank).then(|| self.note(Event::PartsMerged));
        }
        let tiler = tiler(memory).with_tiles(plan.passes().iter().map(|pass| pass.tile().to_vec()).collect());

        let sources = arguments.into_iter().zip(inputs).map(|pair| match pair {
            (Argument::Image(shape), &Value::Buffer(whole)) => {
                Source::any(whole.element(), shape, move |tile| Ok(tile.copy_from(whole)?)).into()
            }
            (Argument::Scalar(value), _) => Argument::Scalar(value),
            _ => unreachable!("an image is given a buffer"),
        });
        let sinks = shapes.into_iter().zip(outputs);
        let sinks =
            sinks.map(|(shape, whole)| Sink::any(whole.element(), shape, move |tile| Ok(whole.copy_from(tile)?)));
        tiler.run(context, sources, sinks)
    }
}

fn has_parts(pass: &Pass, rank: usize) -> bool {
    pass.space().iter().zip(pass.tile()).skip(rank).any(|(whole, &size)| size < whole.len())
}

fn any_chunk(extent: usize, random: &mut Rng) -> usize {
    random.usize(1..=extent.max(1)).div_ceil(random.usize(1..4)).max(extent / 30)
}

fn chunked(region: &Region, random: &mut Rng) -> Shape {
    let shape = Shape::new(region.extents.clone()).with_origin(region.origin.clone());
    let shape = if random.u8(..4) == 0 { shape.interleaved() } else { shape };
    let chunks = Vec::from_iter(region.extents.iter().map(|&extent| any_chunk(extent, random)));
    if random.u8(..5) == 0 { shape } else { shape.with_chunks(chunks) }
}

fn clear(buffer: &mut AnyBuffer<'_>) -> Result<(), Error> {
    let (origin, extents): (Vec<_>, Vec<_>) = buffer.dims().iter().map(|dim| (dim.min, dim.extent)).unzip();
    buffer.copy_from(&AnyBuffer::new(buffer.element(), &extents)?.with_origin(&origin)?)
}
