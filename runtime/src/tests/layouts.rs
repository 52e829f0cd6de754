//! Footprints and overlap, against listing every address of small buffers.

use std::collections::BTreeSet;
use std::ptr::without_provenance_mut;

use crate::abi::tin_dim;
use crate::footprint::Footprint;
use crate::overlap::{may_alias_itself, may_intersect};

struct Sample {
    host: usize,
    element_bytes: usize,
    dims: Vec<tin_dim>,
}

impl Sample {
    fn new(random: &mut fastrand::Rng) -> Self {
        let element_bytes = 1 << random.usize(..3);
        let dims = (0..random.usize(..4))
            .map(|_| tin_dim { min: 0, extent: random.i64(0..5), stride: random.i64(-12..13) })
            .collect();
        Self { host: 4096 + element_bytes * random.usize(..20), element_bytes, dims }
    }

    /// An address appears once for each element that covers it.
    fn addresses(&self) -> Vec<usize> {
        let first = (self.host..self.host + self.element_bytes).collect();
        self.dims.iter().fold(first, |inner: Vec<usize>, dim| {
            let shifts = (0..dim.extent).map(|step| (step * dim.stride) as isize * self.element_bytes as isize);
            shifts.flat_map(|shift| inner.iter().map(move |address| address.wrapping_add_signed(shift))).collect()
        })
    }

    fn bytes(&self) -> BTreeSet<usize> {
        self.addresses().into_iter().collect()
    }

    fn footprint(&self) -> Footprint {
        Footprint::new(without_provenance_mut(self.host), self.element_bytes, &self.dims).unwrap()
    }
}

#[test]
fn runs_cover_exactly_the_elements_in_a_window() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..10_000 {
        let sample = Sample::new(&mut random);
        let footprint = sample.footprint();
        let start = random.usize(..=footprint.span);
        let window = if random.bool() { 0..footprint.span } else { start..random.usize(start..=footprint.span) };
        let mut visited = BTreeSet::new();
        footprint.for_each_run(&window, |run| visited.extend(run));
        let offsets = sample.bytes().into_iter().map(|address| address - footprint.start.addr());
        let expected: BTreeSet<_> = offsets.filter(|offset| window.contains(offset)).collect();
        assert_eq!(visited, expected, "{footprint:?} in {window:?}");
    }
}

#[test]
fn overlap_is_exact_for_small_buffers() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..10_000 {
        let (a, b) = (Sample::new(&mut random), Sample::new(&mut random));
        assert_eq!(may_alias_itself(&a.dims), a.bytes().len() < a.addresses().len(), "{:?}", a.dims);
        let (first, second) = (a.footprint(), b.footprint());
        assert_eq!(may_intersect(&first, &second), !a.bytes().is_disjoint(&b.bytes()), "{first:?} {second:?}");
    }
}

#[test]
fn channels_and_crops_of_a_huge_image_are_disjoint() {
    let side = 100_000;
    let region = |x: i64, width, channel: i64| {
        let dims = [tin_dim { min: 0, extent: width, stride: 3 }, tin_dim { min: 0, extent: side, stride: 3 * side }];
        Footprint::new(without_provenance_mut((4096 + 3 * x + channel) as usize), 1, &dims).unwrap()
    };
    assert!(!may_intersect(&region(0, side, 0), &region(0, side, 1)));
    assert!(!may_intersect(&region(0, side, 2), &region(7, 900, 0)));
    assert!(!may_intersect(&region(0, 500, 1), &region(500, side - 500, 1)));
    assert!(may_intersect(&region(0, 501, 1), &region(500, side - 500, 1)));
}
