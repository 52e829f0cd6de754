//! The whole of an image, apart from any buffer.

use std::ops::Range;

use tintype_runtime::AnyBuffer;

use crate::auto::MAX_PIXEL_CHANNELS;
use crate::ir::MAX_COORDINATE;

/// A box of points: the coordinates of each dimension.
pub type Region = Vec<Range<i32>>;

/// The coordinates that a whole image covers, and how it is stored. An array of extents converts to one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Shape {
    origin: Vec<i32>,
    extents: Vec<usize>,
    pub(super) chunks: Option<Vec<usize>>,
    is_interleaved: bool,
}

impl<const N: usize> From<[usize; N]> for Shape {
    fn from(extents: [usize; N]) -> Shape {
        Shape::new(extents)
    }
}

impl Shape {
    /// It starts at 0, and its tiles are dense, with dimension 0 innermost.
    pub fn new(extents: impl Into<Vec<usize>>) -> Shape {
        let extents = extents.into();
        Shape { origin: vec![0; extents.len()], extents, chunks: None, is_interleaved: false }
    }

    /// The first coordinate of each dimension.
    pub fn with_origin(self, origin: impl Into<Vec<i32>>) -> Shape {
        Shape { origin: origin.into(), ..self }
    }

    /// Says that it is stored in blocks of these extents, from its origin on. Tiles are then chosen to read few blocks twice.
    /// A sink is given only whole blocks, but for those at the image's far edges.
    pub fn with_chunks(self, chunks: impl Into<Vec<usize>>) -> Shape {
        Shape { chunks: Some(chunks.into()), ..self }
    }

    /// Has the last dimension innermost in its tiles, as the channels of an image file are.
    pub fn interleaved(self) -> Shape {
        Shape { is_interleaved: true, ..self }
    }

    /// The coordinates that it covers.
    pub fn region(&self) -> Region {
        let range = |(&first, &extent): (&i32, &usize)| first..first.saturating_add_unsigned(extent as u32);
        self.origin.iter().zip(&self.extents).map(range).collect()
    }

    pub(super) fn covering(region: &[Range<i32>]) -> Shape {
        Shape::new(extents(region)).with_origin(origin(region))
    }

    pub(super) fn of(buffer: &AnyBuffer<'_>) -> Shape {
        let is_interleaved = match buffer.dims() {
            [first, .., last] => last.stride == 1 && first.stride != 1 && last.extent <= MAX_PIXEL_CHANNELS as usize,
            _ => false,
        };
        Shape { is_interleaved, ..Shape::covering(&region_of(buffer)) }
    }

    /// Why no buffer of this rank can have it, and the remedy.
    pub(super) fn fault(&self, rank: usize) -> Option<String> {
        let Shape { origin, extents, chunks, .. } = self;
        let fits = |(&first, &extent): (&i32, &usize)| {
            let room = (MAX_COORDINATE - i64::from(first)).min(MAX_COORDINATE);
            i64::from(first) >= -MAX_COORDINATE && i64::try_from(extent).is_ok_and(|extent| extent <= room)
        };
        match chunks {
            _ if [extents.len(), origin.len()] != [rank; 2] => {
                Some(format!("has rank {rank}, but the extents {extents:?} and the origin {origin:?}; make them agree"))
            }
            _ if !origin.iter().zip(extents).all(fits) => {
                Some(format!("has the extents {extents:?} from {origin:?}; keep each coordinate within ±2^30"))
            }
            Some(chunks) if chunks.len() != rank || chunks.contains(&0) => {
                Some(format!("has rank {rank}, but chunks of {chunks:?}; give each dimension a size of 1 or more"))
            }
            _ => None,
        }
    }

    /// The dimensions of its tiles, innermost first.
    pub(super) fn order(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.extents.len());
        order.rotate_right(usize::from(self.is_interleaved).min(self.extents.len()));
        order
    }

    /// Of a tile.
    pub(super) fn strides(&self, tile: &[Range<i32>]) -> Vec<isize> {
        let (mut strides, mut next) = (vec![0; tile.len()], 1isize);
        for d in self.order() {
            strides[d] = next;
            next = next.saturating_mul(tile[d].len().max(1) as isize);
        }
        strides
    }
}

pub(super) fn origin(region: &[Range<i32>]) -> Vec<i32> {
    region.iter().map(|range| range.start).collect()
}

pub(super) fn extents(region: &[Range<i32>]) -> Vec<usize> {
    region.iter().map(ExactSizeIterator::len).collect()
}

pub(super) fn points(region: &[Range<i32>]) -> f64 {
    region.iter().map(|range| range.len() as f64).product()
}

pub(super) fn region_of(buffer: &AnyBuffer<'_>) -> Region {
    buffer.dims().iter().map(|dim| dim.min..dim.min + dim.extent as i32).collect()
}

pub(super) fn widened(region: &[Range<i32>]) -> Vec<Range<i64>> {
    region.iter().map(|range| range.start.into()..range.end.into()).collect()
}

pub(super) fn contains(outer: &[Range<i32>], inner: &[Range<i32>]) -> bool {
    outer.len() == inner.len() && outer.iter().zip(inner).all(|(a, b)| a.start <= b.start && b.end <= a.end)
}
