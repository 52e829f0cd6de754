//! Runs a pipeline piece by piece, on images that are larger than memory.
//!
//! Start from [`Pipeline::tiler`]. A [`Tiler`] runs a pipeline from [`Source`]s to [`Sink`]s, or gives a [`Plan`] for a
//! scheduler of your own.

mod code;
mod ends;
mod pass;
mod plan;
mod rewrite;
mod run;
mod shape;
mod sizing;

use std::ops::ControlFlow;

pub use ends::{Sink, Source};
pub use pass::{Image, Pass};
pub use plan::Plan;
pub use run::Progress;
pub use shape::{Region, Shape};
use tintype_runtime::{Context, Element, Error, ErrorKind};

use super::automatic::{Algorithm, compiling};
use super::jit::check_runs_here;
use super::{AnyInputValue, CompileError, Pipeline};
use crate::ir::Target;

type Watcher<'a> = Box<dyn FnMut(&Progress) -> ControlFlow<()> + 'a>;

/// Runs a pipeline in tiles. Made by [`Pipeline::tiler`].
#[must_use]
pub struct Tiler<'a> {
    algorithm: Result<Algorithm, CompileError>,
    options: Options,
    watcher: Option<Watcher<'a>>,
}

struct Options {
    target: Target,
    memory: u64,
    /// Whether a tile may be several chunks.
    groups_chunks: bool,
    /// Whether a reduction may be cut where that changes how floats round.
    regroups_floats: bool,
    /// Whether totals lie outside the budget.
    has_totals_elsewhere: bool,
    cuts_every_reduction: bool,
    /// By pass, if another process has chosen them.
    tiles: Option<Vec<Vec<usize>>>,
}

/// What is passed for one of a pipeline's parameters: a [`Source`] to run it, or a [`Shape`] to plan it. Those and numbers
/// convert with `into`.
#[derive(Clone, Debug)]
pub enum Argument<I> {
    /// For an input.
    Image(I),
    /// For a scalar parameter.
    Scalar(AnyInputValue<'static>),
}

impl<I, T: Element + Into<AnyInputValue<'static>>> From<T> for Argument<I> {
    fn from(value: T) -> Self {
        Argument::Scalar(value.into())
    }
}

impl<'a> From<Source<'a>> for Argument<Source<'a>> {
    fn from(source: Source<'a>) -> Self {
        Argument::Image(source)
    }
}

impl From<Shape> for Argument<Shape> {
    fn from(shape: Shape) -> Self {
        Argument::Image(shape)
    }
}

impl<I, O> Pipeline<'_, I, O> {
    /// Starts to run the pipeline in tiles, whose buffers and stages together take at most `memory` bytes. Each tile gets
    /// just the part of each input that it needs, and an automatic schedule. See `docs/large-images.md`.
    ///
    /// ```
    /// # use tintype::{Buffer, Context, Graph, Pipeline, Target};
    /// use tintype::tiles::{Sink, Source};
    ///
    /// let g = Graph::new();
    /// let image = g.input::<u8, 2>("image");
    /// let src = image.repeat_edge();
    /// let slope = g.func("slope", |[x, y]| src.at((x + 1, y)) - src.at((x, y)));
    ///
    /// let ones = Source::new([4000, 3000], |tile: &mut Buffer<u8, 2>| {
    ///     tile.write()?.as_mut_slice().unwrap().fill(1);
    ///     Ok(())
    /// });
    /// let check = Sink::new([4000, 3000], |tile: &Buffer<u8, 2>| {
    ///     assert_eq!(tile.read()?[tile.origin()], 0);
    ///     Ok(())
    /// });
    /// Pipeline::new("slope", image, slope).tiler(&Target::host(), 4 << 20).run(&Context::new(), [ones.into()], [check])?;
    /// # Ok::<(), tintype::Error>(())
    /// ```
    pub fn tiler<'a>(&self, target: &Target, memory: u64) -> Tiler<'a> {
        Tiler::new(self.algorithm(), target, memory)
    }
}

impl<'a> Tiler<'a> {
    pub(super) fn new(algorithm: Result<Algorithm, CompileError>, target: &Target, memory: u64) -> Self {
        let options = Options {
            target: target.clone(),
            memory,
            groups_chunks: true,
            regroups_floats: true,
            has_totals_elsewhere: false,
            cuts_every_reduction: false,
            tiles: None,
        };
        Tiler { algorithm, options, watcher: None }
    }

    /// Calls `watcher` on this thread after each tile. It may stop the run, which then fails.
    pub fn with_progress(mut self, watcher: impl FnMut(&Progress) -> ControlFlow<()> + 'a) -> Self {
        self.watcher = Some(Box::new(watcher));
        self
    }

    /// Cuts no reduction where that would round floats otherwise than the whole call does, unless the pipeline has
    /// [`fast_math`](Pipeline::fast_math). A float sum over the whole image must then fit in memory.
    pub fn keeping_every_bit(mut self) -> Self {
        self.options.regroups_floats = false;
        self
    }

    /// Makes each tile one of the images' [chunks](Shape::with_chunks), though several at once might need less reading.
    pub fn chunk_by_chunk(mut self) -> Self {
        self.options.groups_chunks = false;
        self
    }

    /// For a [`plan`](Self::plan) whose scheduler keeps the totals of reductions outside the budget. One may then be as large
    /// as a sixteenth of the inputs.
    pub fn with_totals_elsewhere(mut self) -> Self {
        self.options.has_totals_elsewhere = true;
        self
    }

    /// For the fuzzer, whose images are too small for that to pay.
    #[doc(hidden)]
    pub fn cutting_every_reduction(mut self) -> Self {
        self.options.cuts_every_reduction = true;
        self
    }

    /// Takes the size of each pass's [`tile`](Pass::tile) from a plan that was made with the same arguments and options, as
    /// for a worker on another machine. The passes and their regions are then the same too.
    pub fn with_tiles(mut self, tiles: Vec<Vec<usize>>) -> Self {
        self.options.tiles = Some(tiles);
        self
    }

    /// Works out the passes and their tiles, for these arguments and a shape for each output buffer. It reads and compiles
    /// nothing, but refuses what the whole call would, and what cannot be tiled within the memory.
    pub fn plan(&self, context: &Context, arguments: &[Argument<Shape>], outputs: &[Shape]) -> Result<Plan, Error> {
        let algorithm = self.algorithm.as_ref().map_err(|error| error.clone().in_call())?;
        check_runs_here(&self.options.target).map_err(CompileError::in_call)?;
        compiling(|| Plan::new(algorithm, arguments, outputs, &self.options, context))
    }

    /// Takes an argument for each of the pipeline's parameters, and a sink for each output buffer. One thread reads the next
    /// tile and one writes the last, while the context computes this one.
    ///
    /// The first source or sink to fail ends the run, with an error of the kind [`Extern`](ErrorKind::Extern).
    pub fn run<'s>(
        mut self,
        context: &Context,
        arguments: impl IntoIterator<Item = Argument<Source<'s>>>,
        sinks: impl IntoIterator<Item = Sink<'s>>,
    ) -> Result<(), Error> {
        self.options.has_totals_elsewhere = false;
        let (mut sources, sinks) = (Vec::new(), Vec::from_iter(sinks));
        let describe = |argument: Argument<Source<'s>>| match argument {
            Argument::Image(source) => Argument::Image(sources.push_mut(source).shape.clone()),
            Argument::Scalar(value) => Argument::Scalar(value),
        };
        let arguments = Vec::from_iter(arguments.into_iter().map(describe));
        let plan = self.plan(context, &arguments, &Vec::from_iter(sinks.iter().map(|sink| sink.shape.clone())))?;
        let elements = sources.iter().map(|source| source.element).chain(sinks.iter().map(|sink| sink.element));
        if let Some((image, element)) = plan.images().iter().zip(elements).find(|(image, it)| image.element != *it) {
            let message =
                format!("{image} holds {}, but is given tiles of {element}; make the two agree", image.element);
            return Err(Error::new(ErrorKind::Argument, message));
        }
        let mut watch =
            |progress: &Progress| self.watcher.as_mut().map_or(ControlFlow::Continue(()), |it| it(progress));
        run::run(&plan, context, sources, sinks, &mut watch)
    }
}
