//! Grids laid out in memory, among sentinels that show a stray write.

use tintype::{AnyBuffer, Buffer, Element, ElementType};

use super::values::{self, with_type};
use super::{Grid, Region};

/// Elements before and after a buffer: more than the widest vector holds, and odd, to misalign it.
const MARGIN: usize = 67;
const SENTINEL: u64 = 0xa5a5_a5a5_a5a5_a5a5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Dense,
    /// Each row and plane is followed by a gap.
    Padded,
    /// The last dimension is innermost.
    Transposed,
    /// Every stride is negative.
    Reversed,
    /// One channel of three.
    Spread,
}

impl Layout {
    fn strides(self, extents: &[usize]) -> Vec<isize> {
        let mut order: Vec<usize> = (0..extents.len()).collect();
        if self == Layout::Transposed {
            order.reverse();
        }
        let mut strides = vec![0; extents.len()];
        let mut next = if self == Layout::Spread { 3 } else { 1 };
        for dimension in order {
            strides[dimension] = if self == Layout::Reversed { -next } else { next };
            next = next * extents[dimension].max(1) as isize + if self == Layout::Padded { 5 } else { 0 };
        }
        strides
    }
}

/// A `Vec` of any element type.
trait Elements {
    fn raw(&self) -> Vec<u64>;
    fn buffer(&mut self, region: &Region, strides: &[isize]) -> AnyBuffer<'_>;
}

impl<T: Element> Elements for Vec<T> {
    fn raw(&self) -> Vec<u64> {
        self.iter().map(|element| element.to_raw()).collect()
    }

    fn buffer(&mut self, region: &Region, strides: &[isize]) -> AnyBuffer<'_> {
        let borrow = match strides.len() {
            0 => borrow::<T, 0>,
            1 => borrow::<T, 1>,
            2 => borrow::<T, 2>,
            3 => borrow::<T, 3>,
            rank => panic!("the harness has no buffers of rank {rank}"),
        };
        borrow(&mut self[MARGIN..], region, strides)
    }
}

fn borrow<'a, T: Element, const N: usize>(elements: &'a mut [T], region: &Region, strides: &[isize]) -> AnyBuffer<'a> {
    let (origin, extents) = (region.origin[..].try_into().unwrap(), region.extents[..].try_into().unwrap());
    let buffer = Buffer::<T, N>::from_strided_mut(elements, extents, strides.try_into().unwrap());
    buffer.unwrap().with_origin(origin).unwrap().into()
}

pub struct Memory {
    element: ElementType,
    region: Region,
    strides: Vec<isize>,
    /// Where each of the grid's elements is.
    places: Vec<usize>,
    elements: Box<dyn Elements>,
}

impl Memory {
    pub fn new(grid: &Grid, layout: Layout) -> Memory {
        let (element, region) = (grid.element, grid.region.clone());
        let strides = layout.strides(&region.extents);
        let mut places = vec![MARGIN];
        for (&extent, &stride) in region.extents.iter().zip(&strides) {
            let offset = |step: usize| stride.unsigned_abs() * if stride < 0 { extent - 1 - step } else { step };
            places = (0..extent).flat_map(|step| places.iter().map(move |place| place + offset(step))).collect();
        }
        let mut raw = vec![SENTINEL; places.iter().max().unwrap_or(&MARGIN) + 1 + MARGIN];
        for (&place, &bits) in places.iter().zip(&grid.raw) {
            raw[place] = bits;
        }
        let elements: Box<dyn Elements> =
            with_type!(element, T => Box::new(raw.into_iter().map(T::from_raw).collect::<Vec<T>>()));
        Memory { element, region, strides, places, elements }
    }

    pub fn buffer(&mut self) -> AnyBuffer<'_> {
        self.elements.buffer(&self.region, &self.strides)
    }

    /// Fails if anything around or between the elements has changed.
    pub fn contents(&self) -> Result<Grid, String> {
        let sentinel = SENTINEL & values::mask(self.element);
        let mut raw = self.elements.raw();
        let take = |index: usize| std::mem::replace(&mut raw[self.places[index]], sentinel);
        let grid = Grid::from_raw(self.element, &self.region, take);
        match raw.iter().position(|&bits| bits != sentinel) {
            Some(place) => {
                Err(format!("a stray write, {} elements from the buffer's start", place as isize - MARGIN as isize))
            }
            None => Ok(grid),
        }
    }
}
