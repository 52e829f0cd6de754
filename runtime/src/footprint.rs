//! The bytes that a strided buffer occupies, whatever its origin and the order of its dimensions.

use std::ops::Range;

use smallvec::SmallVec;

use crate::abi_types::{TIN_MAX_RANK, tin_dim};

/// No buffer spans more bytes, so sums of a few offsets cannot overflow.
pub(crate) const MAX_SPAN: u64 = if usize::BITS < 64 { 1 << 30 } else { 1 << 60 };

/// `count` copies of something, `stride` bytes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Repeat {
    pub(crate) stride: usize,
    pub(crate) count: usize,
}

impl Repeat {
    /// The distance from the first copy to the last.
    pub(crate) fn reach(self) -> usize {
        self.stride * (self.count - 1)
    }
}

pub(crate) type Repeats = SmallVec<[Repeat; TIN_MAX_RANK]>;

/// A run of contiguous bytes, repeated along a few axes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Footprint {
    /// The lowest byte.
    pub(crate) start: *mut u8,
    /// The distance from `start` to just past the highest byte; 0 for an empty buffer.
    pub(crate) span: usize,
    pub(crate) run: usize,
    /// Ordered by stride, the smallest first.
    pub(crate) repeats: Repeats,
}

/// The span of a buffer whose extents are not negative, unless it passes [`MAX_SPAN`].
pub(crate) fn span(element_bytes: usize, dims: &[tin_dim]) -> Option<usize> {
    if dims.iter().any(|dim| dim.extent == 0) {
        return Some(0);
    }
    let elements = dims.iter().try_fold(1u64, |sum, dim| {
        let last = dim.extent as u64 - 1;
        sum.checked_add(last.checked_mul(dim.stride.unsigned_abs())?)
    })?;
    let bytes = elements.checked_mul(element_bytes as u64)?;
    (bytes <= MAX_SPAN).then_some(bytes as usize)
}

/// The dimensions that have several elements, ordered by stride. The buffer must have a [`span`]
/// above 0.
pub(crate) fn axes(element_bytes: usize, dims: &[tin_dim]) -> Repeats {
    let mut axes: Repeats = dims
        .iter()
        .filter(|dim| dim.extent > 1)
        .map(|dim| Repeat { stride: dim.stride.unsigned_abs() as usize * element_bytes, count: dim.extent as usize })
        .collect();
    axes.sort_unstable();
    axes
}

/// How many elements lie below the one at the origin, in a buffer that has a [`span`].
pub(crate) fn elements_below_origin(dims: &[tin_dim]) -> usize {
    if dims.iter().any(|dim| dim.extent == 0) {
        return 0;
    }
    dims.iter()
        .filter(|dim| dim.stride < 0)
        .map(|dim| (dim.stride.unsigned_abs() * (dim.extent as u64 - 1)) as usize)
        .sum()
}

impl Footprint {
    /// `host` is the element at the origin. Gives `None` if the buffer has no [`span`].
    pub(crate) fn new(host: *mut u8, element_bytes: usize, dims: &[tin_dim]) -> Option<Self> {
        let span = span(element_bytes, dims)?;
        let start = host.wrapping_sub(elements_below_origin(dims) * element_bytes);
        let mut repeats = Repeats::new();
        let mut run = 0;
        // Most buffers are dense, and need no sorting.
        let extend = |run: i64, dim: &tin_dim| (dim.stride == run).then(|| run * dim.extent);
        if span > 0 && dims.iter().try_fold(1, extend).is_some() {
            run = span;
        } else if span > 0 {
            run = element_bytes;
            for axis in axes(element_bytes, dims) {
                match repeats.last_mut() {
                    None if axis.stride <= run => run += axis.reach(),
                    Some(last) if axis.stride == last.stride * last.count => {
                        last.count *= axis.count;
                    }
                    _ => repeats.push(axis),
                }
            }
        }
        Some(Self { start, span, run, repeats })
    }

    /// Whether these addresses lie between this footprint's lowest and highest bytes.
    pub(crate) fn surrounds(&self, bytes: &Range<usize>) -> bool {
        bytes.is_empty() || (self.start.addr() <= bytes.start && bytes.end - self.start.addr() <= self.span)
    }

    /// Visits the part of each run that lies in `window`. All are offsets from `start`.
    pub(crate) fn for_each_run(&self, window: &Range<usize>, mut visit: impl FnMut(Range<usize>)) {
        if !window.is_empty() && window.start < self.span {
            walk(&self.repeats, 0..self.span, window, &mut visit);
        }
    }
}

/// `block` spans all the copies that `repeats` make, and meets `window`.
fn walk(repeats: &[Repeat], block: Range<usize>, window: &Range<usize>, visit: &mut impl FnMut(Range<usize>)) {
    let Some((outer, inner)) = repeats.split_last() else {
        return visit(block.start.max(window.start)..block.end.min(window.end));
    };
    let inner_span = block.len() - outer.reach();
    let first = (window.start + 1).saturating_sub(block.start + inner_span).div_ceil(outer.stride);
    let end = (window.end - block.start).div_ceil(outer.stride);
    for index in first..end.min(outer.count) {
        let start = block.start + index * outer.stride;
        walk(inner, start..start + inner_span, window, visit);
    }
}
