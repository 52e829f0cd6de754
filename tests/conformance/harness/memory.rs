//! Grids laid out in memory, among sentinels that show a stray write.

use tintype::{AnyBuffer, Buffer, Element, ElementType};

use super::pages::{Fence, Pages};
use super::values::{self, with_type};
use super::{Grid, Region};

/// Elements before and after a buffer: more than the widest vector holds, and odd, to misalign it.
const MARGIN: usize = 67;
const SENTINEL: u64 = 0xa5a5_a5a5_a5a5_a5a5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "the fuzzer uses the rest")]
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
    /// The last dimension is innermost, and the others keep their order.
    Interleaved,
    /// The order, the signs and the gaps follow from this seed.
    Shuffled(u8),
}

impl Layout {
    fn strides(self, extents: &[usize]) -> Vec<isize> {
        let mut order: Vec<usize> = (0..extents.len()).collect();
        let mut random = fastrand::Rng::with_seed(if let Layout::Shuffled(seed) = self { seed.into() } else { 0 });
        match self {
            Layout::Transposed => order.reverse(),
            Layout::Interleaved => order.rotate_right(extents.len().min(1)),
            Layout::Shuffled(_) if random.bool() => random.shuffle(&mut order),
            _ => {}
        }
        let mut strides = vec![0; extents.len()];
        let mut next = if self == Layout::Spread { 3 } else { 1 };
        for dimension in order {
            let (is_negative, gap) = match self {
                Layout::Shuffled(_) => (random.u8(..3) == 0, random.isize(0..3)),
                _ => (self == Layout::Reversed, if self == Layout::Padded { 5 } else { 0 }),
            };
            strides[dimension] = if is_negative { -next } else { next };
            next = next * extents[dimension].max(1) as isize + gap;
        }
        strides
    }
}

fn borrow<'a, T: Element>(elements: &'a mut [T], region: &Region, strides: &[isize]) -> AnyBuffer<'a> {
    fn ranked<'a, T: Element, const N: usize>(
        elements: &'a mut [T],
        region: &Region,
        strides: &[isize],
    ) -> AnyBuffer<'a> {
        let (origin, extents) = (region.origin[..].try_into().unwrap(), region.extents[..].try_into().unwrap());
        let buffer = Buffer::<T, N>::from_strided_mut(elements, extents, strides.try_into().unwrap());
        buffer.unwrap().with_origin(origin).unwrap().into()
    }
    let by_rank = [
        ranked::<T, 0>,
        ranked::<T, 1>,
        ranked::<T, 2>,
        ranked::<T, 3>,
        ranked::<T, 4>,
        ranked::<T, 5>,
        ranked::<T, 6>,
    ];
    by_rank[strides.len()](elements, region, strides)
}

pub struct Memory {
    element: ElementType,
    region: Region,
    strides: Vec<isize>,
    /// Where each of the grid's elements is.
    places: Vec<usize>,
    /// How many elements lie before the buffer, and how many there are with those around it.
    before: usize,
    length: usize,
    pages: Pages,
}

impl Memory {
    pub fn new(grid: &Grid, layout: Layout) -> Memory {
        Memory::fenced(grid, layout, None)
    }

    /// At the end that `fence` names, a guard page takes the place of the sentinels.
    pub fn fenced(grid: &Grid, layout: Layout, fence: Option<Fence>) -> Memory {
        let (element, region) = (grid.element, grid.region.clone());
        let [before, after] = [Fence::Before, Fence::After].map(|end| if fence == Some(end) { 0 } else { MARGIN });
        let strides = layout.strides(&region.extents);
        let mut places = vec![before];
        for (&extent, &stride) in region.extents.iter().zip(&strides) {
            let offset = |step: usize| stride.unsigned_abs() * if stride < 0 { extent - 1 - step } else { step };
            places = (0..extent).flat_map(|step| places.iter().map(move |place| place + offset(step))).collect();
        }
        let length = places.iter().max().map_or(before, |last| last + 1) + after;
        let mut raw = vec![SENTINEL; length];
        for (&place, &bits) in places.iter().zip(&grid.raw) {
            raw[place] = bits;
        }
        let pages = Pages::new(length * element.bytes(), fence.unwrap_or(Fence::After)).expect("there is memory");
        let memory = Memory { element, region, strides, places, before, length, pages };
        with_type!(element, T => {
            // SAFETY: the pages hold this many aligned zeros, and nothing else reaches them.
            let elements = unsafe { &mut *memory.elements::<T>() };
            elements.iter_mut().zip(raw).for_each(|(element, bits)| *element = T::from_raw(bits));
        });
        memory
    }

    fn elements<T>(&self) -> *mut [T] {
        std::ptr::slice_from_raw_parts_mut(self.pages.start().cast(), self.length)
    }

    pub fn buffer(&mut self) -> AnyBuffer<'_> {
        with_type!(self.element, T => {
            // SAFETY: the elements have this type, and are borrowed with `self`.
            let elements = unsafe { &mut *self.elements::<T>() };
            borrow(&mut elements[self.before..], &self.region, &self.strides)
        })
    }

    /// With the sentinels.
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the pages hold this many bytes, which are borrowed with `self`.
        unsafe { std::slice::from_raw_parts_mut(self.pages.start(), self.length * self.element.bytes()) }
    }

    /// How many elements of `bytes` lie before the grid's first.
    pub fn origin(&self) -> usize {
        *self.places.first().unwrap_or(&self.before)
    }

    /// Fails if anything around or between the elements has changed.
    pub fn contents(&self) -> Result<Grid, String> {
        let sentinel = SENTINEL & values::mask(self.element);
        // SAFETY: the pages hold this many bytes. As bytes, a bool that is neither 0 nor 1 shows.
        let bytes = unsafe { std::slice::from_raw_parts(self.pages.start(), self.length * self.element.bytes()) };
        let bits = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let mut raw: Vec<u64> = bytes.chunks(self.element.bytes()).map(bits).collect();
        let take = |index: usize| std::mem::replace(&mut raw[self.places[index]], sentinel);
        let grid = Grid::from_raw(self.element, &self.region, take);
        match raw.iter().position(|&bits| bits != sentinel) {
            Some(place) => Err(format!(
                "a stray write, {} elements from the buffer's start",
                place as isize - self.before as isize
            )),
            None => Ok(grid),
        }
    }
}
