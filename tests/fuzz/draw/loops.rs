//! A model of one definition's loops, which is enough to keep its directives legal.

use crate::case::{Arg, Definition, Loop};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Serial,
    Parallel,
    Unrolled,
    Vector,
    Blocks,
    Threads,
}

/// What runs a nest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Host,
    HostThread,
    Block,
    GpuThread,
}

impl Kind {
    pub fn is_concurrent(self) -> bool {
        matches!(self, Kind::Parallel | Kind::Blocks | Kind::Threads)
    }

    /// What runs the body of such a loop, at the least.
    pub fn side(self) -> Side {
        match self {
            Kind::Parallel => Side::HostThread,
            Kind::Blocks => Side::Block,
            Kind::Threads => Side::GpuThread,
            _ => Side::Host,
        }
    }
}

/// What may be done with loops whose iterations can touch the same point.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Freedom {
    None,
    Reorder,
    Atomic,
}

#[derive(Clone)]
pub struct Axis {
    /// Lanes and copies have none.
    pub name: Option<Loop>,
    pub kind: Kind,
    pub extent: Option<u32>,
    /// The stage's dimensions that it moves in, and how far in one step if that is fixed.
    pub dims: Vec<usize>,
    pub step: Option<u32>,
    pub is_reduction: bool,
    pub is_ordered: bool,
    /// Whether its iterations are consecutive steps of a running total that may be vectorized.
    pub is_scan: bool,
    pub is_fused: bool,
}

impl Axis {
    pub fn pure(name: Loop, d: usize) -> Axis {
        Axis { dims: vec![d], is_reduction: false, ..Axis::reduction(name, None, false) }
    }

    pub fn reduction(name: Loop, extent: Option<u32>, is_ordered: bool) -> Axis {
        let (name, kind, dims, step) = (Some(name), Kind::Serial, Vec::new(), Some(1));
        let (is_scan, is_fused) = Default::default();
        Axis { name, kind, extent, dims, step, is_reduction: true, is_ordered, is_scan, is_fused }
    }

    /// One of a stage that the model does not have.
    pub fn unknown() -> Axis {
        Axis { dims: Vec::new(), ..Axis::pure(Loop::Made(0), 0) }
    }

    pub fn single_block() -> Axis {
        Axis { name: None, kind: Kind::Blocks, ..Axis::unknown() }
    }

    /// The loop with the number `id`, which moves as this one and `outer` both do.
    pub fn joined(&self, outer: &Axis, id: usize) -> Axis {
        Axis {
            name: Some(Loop::Made(id)),
            kind: Kind::Serial,
            extent: self.extent.zip(outer.extent).map(|(a, b)| a * b),
            dims: [&self.dims[..], &outer.dims].concat(),
            step: None,
            is_reduction: self.is_reduction || outer.is_reduction,
            is_ordered: self.is_ordered || outer.is_ordered,
            is_scan: false,
            is_fused: true,
        }
    }

    pub fn is_free(&self) -> bool {
        self.name.is_some() && self.kind == Kind::Serial
    }

    pub fn arg(&self) -> Arg {
        Arg::Loop(self.name.expect("only loops with names are chosen"))
    }
}

#[derive(Clone)]
pub struct Nest {
    pub definition: Definition,
    /// Outermost first.
    pub axes: Vec<Axis>,
    pub freedom: Freedom,
    pub side: Side,
    /// The definition whose loops it shares, and how many of them.
    pub leader: Option<(Definition, usize)>,
    /// Whether the compiler alone says what is legal.
    pub is_dared: bool,
    /// Whether it is that of a reduction that stays in its consumer.
    pub is_inline: bool,
    /// Whether its stage is computed within a vectorized loop, so that its own are unrolled.
    pub is_in_lanes: bool,
    /// Whether loops changed places that must not.
    is_out_of_order: bool,
}

/// `axes` are innermost first. `lanes` is how many of a vector's lanes make one copy; any vector outside that is unrolled.
pub fn copies<'a>(axes: impl IntoIterator<Item = &'a Axis>, mut lanes: u32) -> u32 {
    let copies = axes.into_iter().map(|axis| match axis.kind {
        Kind::Unrolled => axis.extent.unwrap_or(1),
        Kind::Vector => axis.extent.unwrap_or(1).div_ceil(std::mem::replace(&mut lanes, 1)),
        _ => 1,
    });
    copies.product()
}

impl Nest {
    pub fn new(definition: Definition, axes: Vec<Axis>, freedom: Freedom) -> Nest {
        let (leader, is_dared, is_inline, is_in_lanes, is_out_of_order) = Default::default();
        Nest { definition, axes, freedom, side: Side::Host, leader, is_dared, is_inline, is_in_lanes, is_out_of_order }
    }

    /// Removes the loop over dimension `d`, and gives the two that `interleaved` puts inside all others.
    pub fn take_channels(&mut self, d: usize, count: u32) -> Option<[Axis; 2]> {
        let place = self.places(|axis| axis.dims == [d] && !axis.is_reduction).pop()?;
        let whole = Axis { name: None, ..self.axes.remove(place) };
        Some([Axis { extent: Some(1), ..whole.clone() }, Axis { kind: Kind::Unrolled, extent: Some(count), ..whole }])
    }

    pub fn is_legal(&self) -> bool {
        let mut within_lanes = self.axes.iter().skip_while(|axis| axis.kind != Kind::Vector).skip(1);
        let is_allowed = |axis: &Axis| match axis.kind {
            kind if kind.is_concurrent() => !axis.is_ordered || self.freedom == Freedom::Atomic,
            Kind::Vector => !axis.is_ordered || axis.is_scan || self.freedom > Freedom::None,
            _ => true,
        };
        within_lanes.all(|axis| !axis.kind.is_concurrent())
            && self.axes.iter().all(is_allowed)
            && !self.is_out_of_order
            && self.forms_kernel()
    }

    /// Whether any GPU loops lie as they must.
    fn forms_kernel(&self) -> bool {
        let [blocks, threads, parallel] =
            [Kind::Blocks, Kind::Threads, Kind::Parallel].map(|kind| self.places(|axis| axis.kind == kind));
        (parallel.is_empty() || (blocks.is_empty() && self.side < Side::Block))
            && blocks.windows(2).all(|pair| pair[0] + 1 == pair[1])
            && blocks.last().zip(threads.first()).is_none_or(|(block, thread)| block < thread)
    }

    /// `places` lists the loops that trade places, innermost first.
    pub fn reorder(&mut self, places: &[usize]) {
        let (before, mut slots) = (self.axes.clone(), places.to_vec());
        slots.sort_unstable_by(|a, b| b.cmp(a));
        slots.into_iter().zip(places).for_each(|(slot, &place)| self.axes[slot] = before[place].clone());
        let ordered = |axes: &[Axis]| Vec::from_iter(axes.iter().filter(|axis| axis.is_ordered).map(|axis| axis.name));
        self.is_out_of_order |= self.freedom == Freedom::None && ordered(&before) != ordered(&self.axes);
    }

    pub fn places(&self, test: impl Fn(&Axis) -> bool) -> Vec<usize> {
        (0..self.axes.len()).filter(|&place| test(&self.axes[place])).collect()
    }

    pub fn names(&self, places: &[usize]) -> Arg {
        Arg::Loops(places.iter().filter_map(|&place| self.axes[place].name).collect())
    }
}
