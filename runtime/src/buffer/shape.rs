//! The origins, extents and strides of a buffer, kept within the range that pipelines accept.

use smallvec::SmallVec;

use crate::ElementType;
use crate::abi_types::{TIN_MAX_RANK, tin_dim};
use crate::error::{Result, bail};
use crate::footprint::{self, MAX_SPAN};

const MAX_COORDINATE: i64 = 1 << 30;

/// One dimension of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Dim {
    /// The first coordinate.
    pub min: i32,
    /// How many coordinates there are.
    pub extent: usize,
    /// The distance between neighbours, in elements.
    pub stride: isize,
}

pub(super) type Dims = SmallVec<[Dim; TIN_MAX_RANK]>;

/// Whether a dimension leaves room for the index arithmetic of generated code.
pub(crate) fn coordinates_fit(min: i64, extent: i64) -> bool {
    (-MAX_COORDINATE..=MAX_COORDINATE).contains(&min) && extent <= MAX_COORDINATE - min
}

pub(super) fn to_abi(dims: &[Dim]) -> SmallVec<[tin_dim; TIN_MAX_RANK]> {
    let convert = |dim: &Dim| tin_dim { min: dim.min.into(), extent: dim.extent as i64, stride: dim.stride as i64 };
    dims.iter().map(convert).collect()
}

pub(super) fn element_count(dims: &[Dim]) -> usize {
    dims.iter().map(|dim| dim.extent).product()
}

/// Whether the elements follow one another in memory, dimension 0 fastest.
pub(super) fn is_dense(dims: &[Dim]) -> bool {
    let mut expected = 1;
    element_count(dims) == 0
        || dims.iter().all(|dim| {
            let matches = dim.extent == 1 || dim.stride == expected;
            expected *= dim.extent as isize;
            matches
        })
}

/// Dimensions with origin 0, checked so that no count or offset of elements can overflow.
#[derive(Debug)]
pub(super) struct Shape {
    pub(super) element: ElementType,
    pub(super) dims: Dims,
    /// How many elements fit between the lowest and the highest, both included.
    pub(super) span: usize,
}

impl Shape {
    pub(super) fn dense(element: ElementType, extents: &[usize]) -> Result<Self> {
        let mut next = 1usize;
        let strides = extents.iter().map(|&extent| {
            let stride = next.min(isize::MAX as usize) as isize;
            next = next.saturating_mul(extent.max(1));
            stride
        });
        let strides: SmallVec<[_; TIN_MAX_RANK]> = strides.collect();
        Self::strided(element, extents, &strides)
    }

    pub(super) fn strided(element: ElementType, extents: &[usize], strides: &[isize]) -> Result<Self> {
        if extents.len() != strides.len() {
            bail!(Argument, "a buffer has extents {extents:?} and strides {strides:?}; give one stride for each");
        }
        if extents.len() > TIN_MAX_RANK {
            bail!(Argument, "a buffer cannot have {} dimensions; use at most {TIN_MAX_RANK}", extents.len());
        }
        if let Some(extent) = extents.iter().find(|&&n| n > MAX_COORDINATE as usize) {
            bail!(Bounds, "a buffer cannot have extent {extent}; keep each dimension within 2^30 elements");
        }
        let dims: Dims =
            std::iter::zip(extents, strides).map(|(&extent, &stride)| Dim { min: 0, extent, stride }).collect();
        // Zero strides or extents can make a span small while the product of extents overflows.
        let dense_bytes =
            extents.iter().fold(element.bytes() as u64, |bytes, &n| bytes.saturating_mul(n.max(1) as u64));
        match footprint::span(element.bytes(), &to_abi(&dims)) {
            Some(bytes) if dense_bytes <= MAX_SPAN => Ok(Self { element, dims, span: bytes / element.bytes() }),
            _ => bail!(
                Bounds,
                "a buffer of {element} with extents {extents:?} would cover more than 2^{} bytes; \
                 check its extents and strides",
                MAX_SPAN.ilog2()
            ),
        }
    }

    /// How many elements lie below the one at the origin.
    pub(super) fn origin_offset(&self) -> usize {
        footprint::elements_below_origin(&to_abi(&self.dims))
    }
}
