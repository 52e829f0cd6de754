//! What an app declares about itself. The commands work from this alone.

use std::ops::RangeInclusive;

use anyhow::Result;
use tintype::{ElementType, Graph, Pipeline, Schedule};

use crate::options::Options;

pub type Scheduled<'g> = (Pipeline<'g>, Schedule<'g>);

pub struct App {
    pub name: &'static str,
    pub summary: &'static str,
    /// The first is `INPUT` on the command line, which is `-` if there is none. The others are `NAME=FILE`.
    pub inputs: &'static [Input],
    pub output: Output,
    pub parameters: &'static [Parameter],
    /// Where the benchmark departs from the defaults, as `NAME=VALUE`.
    pub benchmark_settings: &'static [&'static str],
    /// The pipeline takes the inputs, then the [`Kind::Argument`] parameters, in the order declared.
    pub build: for<'g> fn(&'g Graph, &Options) -> Scheduled<'g>,
}

impl App {
    /// The types that the first input may have.
    pub fn elements(&self) -> &'static [ElementType] {
        self.inputs.first().map_or(&[], |input| input.elements)
    }

    pub fn further_inputs(&self) -> &'static [Input] {
        self.inputs.get(1..).unwrap_or_default()
    }
}

pub struct Input {
    pub name: &'static str,
    /// Where there is a choice, the file or `type=` makes it, and the first is the default.
    pub elements: &'static [ElementType],
    /// What a photo is converted to. `None` takes only `.npy` files.
    pub photo: Option<Channels>,
    pub layout: Layout,
    /// In the order of memory, so an interleaved image has its channels first. These also give the rank.
    pub benchmark_extents: &'static [usize],
    /// The benchmark's samples are uniform, from 0 to just below this.
    pub benchmark_limit: f32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Channels {
    /// 1 for grey, 3 for RGB, 4 for RGBA. A grey input may have rank 2.
    Exactly(usize),
    /// Those of the file, with alpha as one more.
    Any,
    /// One for each pixel, as a camera's sensor would have recorded it.
    Mosaic,
}

/// The order of an image's samples in memory. A pipeline indexes both as `[x, y, c]`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// Channel by channel.
    Planar,
    /// Pixel by pixel, as most files hold them.
    Interleaved,
}

impl Input {
    pub const RGB_F32: Input = Input {
        name: "input",
        elements: &[ElementType::F32],
        photo: Some(Channels::Exactly(3)),
        layout: Layout::Planar,
        benchmark_extents: &[1536, 2560, 3],
        benchmark_limit: 1.0,
    };

    pub const GREY: Input = Input {
        name: "input",
        elements: &[ElementType::U8],
        photo: Some(Channels::Exactly(1)),
        layout: Layout::Planar,
        benchmark_extents: &[1920, 1080],
        benchmark_limit: 256.0,
    };

    /// An `f32` array that is no image.
    pub const fn tensor(name: &'static str, benchmark_extents: &'static [usize]) -> Input {
        Input { name, photo: None, benchmark_extents, ..Input::RGB_F32 }
    }

    pub fn rank(&self) -> usize {
        self.benchmark_extents.len()
    }
}

pub struct Output {
    /// `None` for that of the first input.
    pub element: Option<ElementType>,
    pub layout: Layout,
    pub content: Content,
    pub extents: OutputExtents,
}

/// From the extents of each input, all in the order of memory. It fails if those do not suit the app.
type OutputExtents = fn(&[&[usize]], &Options) -> Result<Vec<usize>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// A picture in which the input's alpha still applies.
    Filtered,
    /// A picture whose pixels have moved.
    Resampled,
    /// Numbers that make no picture.
    Numbers,
}

impl Output {
    pub const LIKE_INPUT: Output = Output {
        element: None,
        layout: Layout::Planar,
        content: Content::Filtered,
        extents: |inputs, _| Ok(inputs[0].to_vec()),
    };
    pub const NUMBERS: Output = Output { content: Content::Numbers, ..Output::LIKE_INPUT };
    pub const ONE_CHANNEL: Output = Output { extents: |inputs, _| Ok(inputs[0][..2].to_vec()), ..Output::LIKE_INPUT };
}

pub struct Parameter {
    pub name: &'static str,
    pub default: &'static str,
    pub kind: Kind,
    pub help: &'static str,
}

pub enum Kind {
    /// A number of this type, `f32` or `i32`, that is passed in each call.
    Argument(ElementType, RangeInclusive<f64>),
    /// A number of this type, `f32` or `i32`, that is built into the pipeline.
    Constant(ElementType, RangeInclusive<f64>),
    /// The odd side of a square around a pixel, which is built into the pipeline.
    Side(RangeInclusive<u32>),
    /// The first input's extent in this dimension, which is built into the pipeline.
    PowerOfTwo(usize),
    /// The width or the height of the output of an app that has no input. The pipeline takes any.
    OutputExtent,
    /// A word that selects a variant of the pipeline.
    Choice(&'static [&'static str]),
}
