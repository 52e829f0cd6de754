//! The contents of a buffer, apart from how it lies in memory.

use tintype::{Element, ElementType};

use super::values;

#[derive(Clone, Debug)]
pub struct Region {
    pub origin: Vec<i32>,
    pub extents: Vec<usize>,
}

#[derive(Clone)]
pub struct Grid {
    pub element: ElementType,
    pub region: Region,
    /// The elements' bits, dimension 0 fastest.
    pub raw: Vec<u64>,
}

impl Region {
    pub fn new<const N: usize>(origin: [i32; N], extents: [usize; N]) -> Region {
        Region { origin: origin.into(), extents: extents.into() }
    }

    pub fn row(length: usize) -> Region {
        Region::new([0], [length])
    }

    /// With `margin` more points on every side.
    pub fn grown(&self, margin: usize) -> Region {
        Region {
            origin: self.origin.iter().map(|min| min - margin as i32).collect(),
            extents: self.extents.iter().map(|extent| extent + 2 * margin).collect(),
        }
    }

    pub fn count(&self) -> usize {
        self.extents.iter().product()
    }

    pub fn point(&self, mut index: usize) -> Vec<i32> {
        let coordinate = |(&min, &extent): (&i32, &usize)| {
            let within = index % extent;
            index /= extent;
            min + within as i32
        };
        self.origin.iter().zip(&self.extents).map(coordinate).collect()
    }
}

impl Grid {
    /// `bits` gets each element's place in the order of `raw`.
    pub fn from_raw(element: ElementType, region: &Region, bits: impl FnMut(usize) -> u64) -> Grid {
        Grid { element, region: region.clone(), raw: (0..region.count()).map(bits).collect() }
    }

    pub fn row<T: Element>(values: impl IntoIterator<Item = T>) -> Grid {
        let raw: Vec<u64> = values.into_iter().map(T::to_raw).collect();
        Grid { element: T::TYPE, region: Region::row(raw.len()), raw }
    }

    /// The same on every run, and different for each `seed`.
    pub fn noise(element: ElementType, region: &Region, seed: u64) -> Grid {
        let mut random = fastrand::Rng::with_seed(seed);
        Grid::from_raw(element, region, |_| values::random(element, &mut random))
    }

    /// Differs from this grid in every bit.
    pub fn inverted(&self) -> Grid {
        let mask = values::mask(self.element);
        Grid::from_raw(self.element, &self.region, |index| self.raw[index] ^ mask)
    }

    pub fn to_vec<T: Element>(&self) -> Vec<T> {
        assert_eq!(self.element, T::TYPE);
        self.raw.iter().map(|&bits| T::from_raw(bits)).collect()
    }
}
