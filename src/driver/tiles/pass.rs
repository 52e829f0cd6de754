//! One sweep over the images: which tiles it has, what each reads, and how each is computed.

use std::fmt;
use std::ops::Range;

use tintype_runtime::abi::{TIN_MAX_RANK, tin_buffer, tin_dim};
use tintype_runtime::{AnyBuffer, Context, ElementType, Error, ErrorKind};

use super::code::{Lazy, Typical};
use super::shape::{Region, Shape, contains, extents, origin, region_of, widened};
use crate::driver::AnyInputValue;
use crate::driver::arguments::Passed;
use crate::driver::forms::Form;
use crate::ir::{Argument, from_memory};
use crate::lower::{self, Reach};

/// An input, an output buffer, or the total of a reduction, as a [`Plan`](super::Plan) has it. It prints as errors name it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Image {
    /// The type of its elements.
    pub element: ElementType,
    /// The whole of it.
    pub shape: Shape,
    pub(super) description: String,
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

impl Image {
    pub(super) fn bytes(&self, region: &[Range<i32>]) -> f64 {
        super::shape::points(region) * self.element.bytes() as f64
    }
}

/// One sweep of a [`Plan`](super::Plan), which writes some of its images from some others. Threads may share it.
///
/// A tile is a box of its [`space`](Self::space). That has the dimensions of the images that it writes, and for a reduction
/// then those of the domain. Tiles that differ only in the latter give parts of one result, to [`merge`](Self::merge).
pub struct Pass {
    pub(super) space: Region,
    pub(super) tile: Vec<usize>,
    pub(super) chunks: Vec<usize>,
    /// With their places in the plan's list.
    pub(super) reads: Vec<(usize, Image)>,
    pub(super) writes: Vec<(usize, Image)>,
    /// The code takes these, then the ends of each dimension of the domain, and then the images.
    pub(super) scalars: Vec<AnyInputValue<'static>>,
    pub(super) reach: Reach,
    pub(super) code: Lazy,
    /// For a reduction. It takes the scalars and two parts.
    pub(super) merge: Option<Lazy>,
    pub(super) is_ordered: bool,
}

impl fmt::Debug for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pass").field("space", &self.space).field("tile", &self.tile).finish_non_exhaustive()
    }
}

impl Pass {
    /// What its tiles cover together.
    pub fn space(&self) -> &[Range<i32>] {
        &self.space
    }

    /// The extents of a tile that is not cut short by the far edge of the space.
    pub fn tile(&self) -> &[usize] {
        &self.tile
    }

    /// The extents of the blocks that a tile is made of: the written images' own chunks, or else like those of the inputs.
    pub fn chunks(&self) -> &[usize] {
        &self.chunks
    }

    /// Dimension 0 changes fastest. That is also an order in which parts can be merged.
    pub fn tiles(&self) -> impl ExactSizeIterator<Item = Region> {
        tiles(&self.space, &self.tile)
    }

    /// The images that it reads, by their places in [`Plan::images`](super::Plan::images).
    pub fn reads(&self) -> Vec<usize> {
        self.reads.iter().map(|each| each.0).collect()
    }

    /// Those that it writes, which have one shape.
    pub fn writes(&self) -> Vec<usize> {
        self.writes.iter().map(|each| each.0).collect()
    }

    /// The box that a tile needs of each image that the pass reads. It is empty if the tile needs nothing of that one.
    ///
    /// # Panics
    /// If the tile has fewer dimensions than the space.
    pub fn regions(&self, tile: &[Range<i32>]) -> Vec<Region> {
        let within = |(needed, (_, image)): (Option<Vec<Range<i64>>>, &(usize, Image))| {
            let mut region = image.shape.region();
            for (d, whole) in region.iter_mut().enumerate() {
                let ends = needed.as_ref().map_or([i64::MIN; 2], |needed| [needed[d].start, needed[d].end]);
                let [start, end] = ends.map(|end| end.clamp(whole.start.into(), whole.end.into()) as i32);
                *whole = start..end.max(start);
            }
            region
        };
        self.reach.inputs(tile).into_iter().zip(&self.reads).map(within).collect()
    }

    /// Computes a tile, on the host or on the context's GPU, and leaves the result on the host. The first call compiles.
    ///
    /// Each input covers its [region](Self::regions), and lies within its image. Each output covers just the tile.
    pub fn compute(
        &self,
        context: &Context,
        tile: &[Range<i32>],
        inputs: &[AnyBuffer<'_>],
        outputs: &mut [AnyBuffer<'_>],
    ) -> Result<(), Error> {
        self.check(tile, inputs, outputs)?;
        let regions = self.regions(tile);
        // Code may clamp its coordinates to an input, and so needs a point of it even if the value is not used.
        let stand_in = |(region, (_, image)): (&Region, &(usize, Image))| {
            let point = || AnyBuffer::new(image.element, &vec![1; region.len()]);
            region.iter().any(Range::is_empty).then(point).transpose()
        };
        let stand_ins = regions.iter().zip(&self.reads).map(stand_in).collect::<Result<Vec<_>, _>>()?;
        let mut values: Vec<AnyInputValue<'_>> = self.scalars_for(tile);
        for (((buffer, stand_in), region), (_, image)) in inputs.iter().zip(&stand_ins).zip(&regions).zip(&self.reads) {
            let held = region_of(buffer);
            if stand_in.is_none() && !(contains(&held, region) && contains(&image.shape.region(), &held)) {
                let message =
                    format!("the buffer of {image} covers {held:?}, but the tile needs {region:?}; pass that");
                return Err(Error::new(ErrorKind::Bounds, message));
            }
            values.push(stand_in.as_ref().unwrap_or(buffer).into());
        }
        let descriptors = Vec::from_iter(outputs.iter().map(AnyBuffer::descriptor));
        self.code.run(context, || self.typical(&self.tile), &values, &descriptors)?;
        outputs.iter().try_for_each(AnyBuffer::copy_to_host)
    }

    fn check(&self, tile: &[Range<i32>], inputs: &[AnyBuffer<'_>], outputs: &[AnyBuffer<'_>]) -> Result<(), Error> {
        let mistake = match () {
            () if !contains(&self.space, tile) || tile.iter().any(Range::is_empty) => {
                format!("{tile:?} is not a tile of {:?}; take one from `tiles`", self.space)
            }
            () if (inputs.len(), outputs.len()) != (self.reads.len(), self.writes.len()) => {
                format!(
                    "the pass reads {} images and writes {}; pass a buffer for each",
                    self.reads.len(),
                    self.writes.len()
                )
            }
            () if outputs.iter().any(|output| region_of(output) != tile[..self.rank()]) => {
                format!("an output does not cover the tile {:?}; give it that origin and size", &tile[..self.rank()])
            }
            () => return Ok(()),
        };
        Err(Error::new(ErrorKind::Argument, mistake))
    }

    /// Joins two parts of a reduction, over the box that the outputs cover. `earlier` is from the tiles that come first.
    pub fn merge(
        &self,
        context: &Context,
        earlier: &[AnyBuffer<'_>],
        later: &[AnyBuffer<'_>],
        outputs: &mut [AnyBuffer<'_>],
    ) -> Result<(), Error> {
        let has_all = [earlier.len(), later.len(), outputs.len()] == [self.writes.len(); 3]
            && earlier.iter().chain(later).all(|part| contains(&region_of(part), &region_of(&outputs[0])));
        let Some(code) = self.merge.as_ref().filter(|_| has_all) else {
            let message = "`merge` takes two parts of a reduction that cover its outputs; pass what `compute` gave";
            return Err(Error::new(ErrorKind::Argument, message));
        };
        let values = Vec::from_iter(self.scalars.iter().copied().chain(earlier.iter().chain(later).map(Into::into)));
        let typical = || {
            let (tile, count) = (middle_tile(&self.space, &self.tile), self.writes.len());
            let part = tile[..self.rank()].to_vec();
            let call = describe(code, &self.scalars, &vec![part.clone(); 2 * count], &part);
            Typical { call, forms: vec![Form::default(); 3 * count] }
        };
        code.run(context, typical, &values, &Vec::from_iter(outputs.iter().map(AnyBuffer::descriptor)))
    }

    /// Of the images that it writes.
    pub(super) fn rank(&self) -> usize {
        self.writes[0].1.shape.region().len()
    }

    /// The pieces of a domain follow each other only if each is one point thick outside the dimension that is cut.
    pub(super) fn can_cut(&self, size: &[usize], d: usize) -> bool {
        !self.is_ordered || d < self.rank() || size[d + 1..].iter().all(|&extent| extent == 1)
    }

    fn scalars_for(&self, tile: &[Range<i32>]) -> Vec<AnyInputValue<'static>> {
        let ends = tile[self.rank()..].iter().flat_map(|range| [range.start.into(), (range.end - 1).into()]);
        self.scalars.iter().copied().chain(ends).collect()
    }

    pub(super) fn typical(&self, size: &[usize]) -> Typical {
        let tile = middle_tile(&self.space, size);
        let (regions, written) = (self.regions(&tile), &tile[..self.rank()]);
        let inputs = self.reads.iter().zip(&regions).map(|((_, image), region)| form(image, region, false));
        let forms = inputs.chain(self.writes.iter().map(|(_, image)| form(image, written, true))).collect();
        Typical { call: describe(&self.code, &self.scalars_for(&tile), &regions, written), forms }
    }
}

fn describe(code: &Lazy, scalars: &[AnyInputValue<'_>], inputs: &[Region], output: &[Range<i32>]) -> lower::Query {
    let (program, signature) = (&code.algorithm.program, &code.algorithm.signature);
    let mut call = lower::Query::default();
    for (&argument, value) in signature.arguments.iter().zip(scalars) {
        if let (Argument::Param(id), Passed::Scalar(element, raw)) = (argument, value.0) {
            call.arguments.push((program.param(id).var, from_memory(element.into(), raw)));
        }
    }
    for (&argument, region) in signature.arguments[scalars.len()..].iter().zip(inputs) {
        let Argument::Input(id) = argument else { unreachable!("the images come last") };
        call.set_shape(program.input(id), &widened(region));
    }
    call.outputs.extend(signature.outputs.iter().map(|&id| (id, widened(output))));
    call
}

/// A form fixes the small extents that start at 0, so a dimension that is cut is shown as starting elsewhere.
fn form(image: &Image, region: &[Range<i32>], is_output: bool) -> Form {
    let (whole, strides, mut dim) =
        (image.shape.region(), image.shape.strides(region), [tin_dim::default(); TIN_MAX_RANK]);
    for (d, (first, extent)) in origin(region).into_iter().zip(extents(region)).enumerate() {
        let min = if region[d] == whole[d] { first.into() } else { 1 };
        dim[d] = tin_dim { min, extent: extent as i64, stride: strides[d] as i64 };
    }
    let (host, allocation) = Default::default();
    Form::of((
        tin_buffer { version: 0, element: 0, rank: region.len() as u32, flags: 0, host, allocation, dim },
        is_output,
    ))
}

pub(super) fn tiles(space: &[Range<i32>], size: &[usize]) -> impl ExactSizeIterator<Item = Region> {
    let counts = Vec::from_iter(space.iter().zip(size).map(|(whole, &size)| whole.len().div_ceil(size)));
    (0..counts.iter().product()).map(move |mut rest: usize| {
        let start = |((whole, &size), &count): ((&Range<i32>, &usize), &usize)| {
            let position = rest % count;
            rest /= count;
            whole.start + (position * size) as i32
        };
        tile_at(space, size, &Vec::from_iter(space.iter().zip(size).zip(&counts).map(start)))
    })
}

/// The tile that has `point`.
pub(super) fn tile_at(space: &[Range<i32>], size: &[usize], point: &[i32]) -> Region {
    let range = |((whole, &size), &at): ((&Range<i32>, &usize), &i32)| {
        let start = at - (at.abs_diff(whole.start) as usize % size) as i32;
        start..start.saturating_add_unsigned(size as u32).min(whole.end)
    };
    space.iter().zip(size).zip(point).map(range).collect()
}

/// It has the full size, and is as far from the edges as any.
pub(super) fn middle_tile(space: &[Range<i32>], size: &[usize]) -> Region {
    tile_at(space, size, &Vec::from_iter(space.iter().map(|whole| whole.start.midpoint(whole.end - 1))))
}
