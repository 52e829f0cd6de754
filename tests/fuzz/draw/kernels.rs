//! The directives that make a definition's loops the blocks and threads of a GPU.

use tintype::Storage;

use super::loops::{Axis, Freedom, Kind, Nest, Side};
use super::schedule::Scheduler;
use crate::case::{Arg, Loop};
use crate::expr::Source;

/// A block is as large as its largest stage along each axis, so these keep it within every device's limit.
const MOST_THREADS: [u32; 3] = [32, 4, 2];

impl Scheduler<'_> {
    /// Makes a kernel of a nest on the host, or spreads one that a block runs over its threads.
    pub fn spread(&mut self, nest: &mut Nest) {
        let is_first = !self.directives.iter().any(|directive| directive.method == "gpu_blocks");
        if !matches!(nest.side, Side::Host | Side::Block) || !(is_first || self.dice.chance(85)) {
            return;
        }
        for _ in 0..3 {
            let (mut trial, count) = (nest.clone(), self.directives.len());
            if self.try_to_spread(&mut trial).is_some() && trial.is_legal() {
                *nest = trial;
                return self.surround(nest);
            }
            self.directives.truncate(count);
        }
    }

    /// Perhaps puts a block's stage in device memory, or has tasks launch a kernel.
    fn surround(&mut self, nest: &mut Nest) {
        if nest.side == Side::Block && nest.definition.index == 0 && self.dice.chance(20) {
            self.push("store_in", [Arg::Source(Source::Stage(nest.definition.stage)), Arg::Storage(Storage::Heap)]);
        }
        let mut trial = nest.clone();
        trial.axes.truncate(1);
        // The simulator's failures are counted by the order of its calls.
        if nest.side == Side::Host && !self.aim.is_simulated && nest.axes[0].is_free() && self.dice.chance(50) {
            trial.axes[0].kind = Kind::Parallel;
            if trial.is_legal() {
                self.push("parallel", [nest.axes[0].arg()]);
                nest.axes[0].kind = Kind::Parallel;
            }
        }
    }

    /// Gives the lanes of a running total, if the nest has one. They are then no longer ordered, as all run at once.
    fn scan_lanes(&mut self, nest: &mut Nest) -> Option<Loop> {
        let place = nest.places(|axis| axis.is_free() && axis.is_scan).pop().filter(|_| self.dice.chance(80))?;
        let (whole, lanes) = (nest.axes[place].arg(), self.dice.pick(&[1, 2, 3, 4, 8, 16, 30, 32]));
        let made = self.cut(nest, place, lanes);
        self.push("split", [whole, Arg::Number(lanes as i32)]).made = made.into();
        if self.dice.chance(50) {
            let copies = self.dice.pick(&[2, 3]);
            self.peel(nest, place, Kind::Unrolled, copies);
        }
        let lanes = nest.axes.iter_mut().find(|axis| axis.name == Some(Loop::Made(made[1])))?;
        (lanes.kind, lanes.is_ordered) = (Kind::Threads, false);
        lanes.name
    }

    fn try_to_spread(&mut self, nest: &mut Nest) -> Option<()> {
        let (may_meet, scan) = (nest.freedom == Freedom::Atomic, self.scan_lanes(nest));
        let mut places = nest.places(|axis| axis.is_free() && (may_meet || !axis.is_ordered));
        places.reverse();
        if self.dice.chance(20) {
            self.dice.0.shuffle(&mut places);
        }
        places.truncate(1 + self.dice.weighted(&[35, 50, 15]));
        let wholes: Vec<_> = places.iter().map(|&place| nest.axes[place].name).collect();
        let (mut outer, mut threads) = (Vec::new(), Vec::new());
        for (whole, most) in wholes.into_iter().zip(MOST_THREADS.into_iter().skip(scan.iter().len())) {
            let mut place = nest.places(|axis| axis.name == whole)[0];
            let is_first = threads.is_empty() && scan.is_none();
            if is_first && nest.axes[place].dims == [0] && !self.aim.is_simulated && self.dice.chance(35) {
                let lanes = self.dice.pick(&[2, 4, 4]);
                self.peel(nest, place, Kind::Vector, lanes);
            }
            let (whole, extent) = (nest.axes[place].clone(), self.extent_in_block(nest, place));
            // A loop that is left too long takes its threads several turns.
            let may_stay = (nest.side == Side::Block || !outer.is_empty()) && self.dice.chance(10);
            if !may_stay && (extent.is_none_or(|extent| extent > most) || self.dice.chance(20)) {
                let factor = self.dice.pick(&[1, 2, 3, 4, 4, 5, 6, 8, 8, 16, 30, 32]).min(most);
                let made = self.cut(nest, place, factor);
                self.push("split", [whole.arg(), Arg::Number(factor as i32)]).made = made.into();
                self.tail(nest, &whole, [place, place + 1]);
                outer.extend(nest.axes[place].name);
                place += 1;
            }
            threads.extend(nest.axes[place].name);
        }
        threads.first().or(scan.as_ref().filter(|_| nest.side == Side::Block))?;
        let place_of = |nest: &Nest, name| nest.places(|axis| axis.name == Some(name))[0];
        let mut order: Vec<usize> = threads.iter().chain(&outer).map(|&name| place_of(nest, name)).collect();
        let rest = nest.places(|axis| axis.name.is_some()).into_iter().rev().filter(|place| !order.contains(place));
        let rest: Vec<usize> = rest.collect();
        // The other loops go inside the threads, between them and the blocks, or on the host.
        let at = [0, threads.len(), order.len()][self.dice.weighted(if scan.is_some() { &[1] } else { &[60, 25, 15] })];
        order.splice(at..at, rest);
        self.push("reorder", [nest.names(&order)]);
        nest.reorder(&order);

        let roles = [(&outer, Kind::Blocks), (&threads, Kind::Threads)];
        for (names, kind) in roles.into_iter().skip((nest.side == Side::Block).into()) {
            for &name in names {
                let place = place_of(nest, name);
                nest.axes[place].kind = kind;
            }
        }
        if nest.side == Side::Host {
            self.push("gpu_blocks", [Arg::Loops(outer)]);
        }
        if let Some(lanes) = scan {
            self.push("gpu_lanes", [Arg::Loop(lanes)]);
        } else if self.dice.chance(self.lane_odds) {
            self.push("gpu_lanes", [Arg::Loop(threads.remove(0))]);
        }
        if !threads.is_empty() {
            self.push("gpu_threads", [Arg::Loops(threads)]);
        }
        Some(())
    }

    /// Roughly how long a loop of a stage that a block computes is.
    fn extent_in_block(&self, nest: &Nest, place: usize) -> Option<u32> {
        let (axis, window) = (&nest.axes[place], &self.place_of(nest.definition.stage).window);
        let whole = || Some(window[*axis.dims.first()?].extent() as u32 + self.slack);
        axis.extent.or_else(whole).filter(|_| nest.side == Side::Block)
    }

    /// Puts what is left of a stage on the GPU, in kernels of one thread.
    pub fn single_thread(&mut self, id: usize) {
        let nests = &self.nodes[&id].nests;
        let has = |nest: &Nest, kind| nest.axes.iter().any(|axis| axis.kind == kind);
        let is_possible = self.schedulable(id).len() == nests.len()
            && nests.iter().all(|nest| nest.side == Side::Host && !has(nest, Kind::Parallel))
            && nests.iter().any(|nest| !has(nest, Kind::Blocks));
        let is_first = !self.directives.iter().any(|directive| directive.method == "gpu_blocks");
        if is_possible && (is_first || self.dice.chance(40)) {
            self.push("gpu_single_thread", [Arg::Source(Source::Stage(id))]);
            for nest in self.nodes.get_mut(&id).unwrap().nests.iter_mut().filter(|nest| !has(nest, Kind::Blocks)) {
                nest.axes.insert(0, Axis::single_block());
            }
        }
    }
}
