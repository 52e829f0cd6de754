//! Where each stage is computed and stored.

use tintype::Storage;

use super::loops::{self, Axis, Kind, Side};
use super::recursion::MAX_DEPTH;
use super::schedule::Scheduler;
use crate::case::{Arg, Call, Definition, Loop};
use crate::expr::Source;
use crate::reach::{Reach, Span, volume};

/// How many points of one stage a call may compute, with repeats.
const MAX_POINTS: f64 = 100_000.0;
const MAX_POINTS_IN_KERNEL: f64 = 400.0;
/// With elements of 8 bytes, the most that `store_in` allows one stage.
const MAX_POINTS_ON_STACK: f64 = 32_768.0;
/// How many times inlining may copy a stage.
const MAX_COPIES: usize = 12;

/// The body of a loop.
#[derive(Clone, Copy, PartialEq)]
pub struct Site {
    definition: Definition,
    depth: usize,
}

#[derive(Clone)]
pub struct Place {
    /// `None` is the root.
    pub site: Option<Site>,
    /// Roughly what it computes at once, and how often.
    pub window: Vec<Span>,
    runs: f64,
    /// Whether the window's size seems not to depend on the call.
    is_fixed: bool,
}

impl Scheduler<'_> {
    fn axis(&self, site: Site) -> &Axis {
        &self.nest(site.definition).axes[site.depth]
    }

    fn name(&self, site: Site) -> Arg {
        Arg::Loop(self.axis(site).name.expect("only loops with names are chosen"))
    }

    pub fn place_of(&self, id: usize) -> &Place {
        self.nodes[&id].place.as_ref().expect("it is not inlined")
    }

    /// The site within a definition's first `loops` loops.
    fn site_within(&self, definition: Definition, loops: usize) -> Option<Site> {
        let Some(depth) = loops.checked_sub(1) else { return self.place_of(definition.stage).site };
        match self.nest(definition).leader {
            Some((leader, shared)) if depth < shared => self.site_within(leader, loops),
            _ => Some(Site { definition, depth }),
        }
    }

    /// Innermost first.
    fn sites_from(&self, site: Option<Site>) -> Vec<Site> {
        std::iter::successors(site, |site| self.site_within(site.definition, site.depth)).collect()
    }

    fn sites_around(&self, definition: Definition) -> Vec<Site> {
        self.sites_from(self.site_within(definition, self.nest(definition).axes.len()))
    }

    fn is_scalar(&self, site: Site) -> bool {
        self.sites_from(Some(site)).iter().all(|&site| self.axis(site).kind != Kind::Vector)
    }

    fn side(&self, site: Option<Site>) -> Side {
        self.sites_from(site).into_iter().map(|site| self.axis(site).kind.side()).max().unwrap_or(Side::Host)
    }

    /// Whether a stage at `site` would be outside kernels, or else within all the loops over blocks. There it is small,
    /// unless its storage may be sized at launch.
    fn suits_kernel(&self, id: usize, site: Site) -> bool {
        let is_in_grid =
            self.nest(site.definition).axes.get(site.depth + 1).is_some_and(|next| next.kind == Kind::Blocks);
        let may_grow = || id.is_multiple_of(3) && !self.estimate(id, Some(site)).is_fixed;
        self.side(Some(site)) < Side::Block
            || (!is_in_grid && !self.nodes[&id].is_extern && (self.is_small(id, site) || may_grow()))
    }

    /// Whether a stage's window is small, and does not grow with the buffers, the parameters or its place.
    fn is_small(&self, id: usize, site: Site) -> bool {
        let (place, mut larger) = (self.estimate(id, Some(site)), self.largest_call().clone());
        larger.params[..2].iter_mut().for_each(|param| *param = 100);
        for shape in larger.inputs.iter_mut().chain(&mut larger.stages) {
            shape.region.extents.fill(1000);
            shape.region.origin.iter_mut().for_each(|origin| *origin -= 500);
        }
        place.is_fixed && volume(&self.estimate_for(id, Some(site), &larger, 450).window) <= MAX_POINTS_IN_KERNEL
    }

    /// The definition of each read, after inlining. `None` is at the root.
    fn readers(&self, source: Source) -> Vec<Option<Definition>> {
        let reads = self.order.iter().flat_map(|&id| self.nodes[&id].reads.iter().map(move |read| (id, read)));
        let readers = reads.filter(|(_, read)| read.source == source).flat_map(|(stage, read)| match read.index {
            Some(_) if self.nodes[&stage].place.is_none() => self.readers(Source::Stage(stage)),
            index => vec![index.map(|index| Definition { stage, index })],
        });
        readers.collect()
    }

    /// The loops at which a stage can be computed, innermost first.
    fn candidates(&self, id: usize) -> Vec<Site> {
        let around = |reader: Option<Definition>| reader.map(|reader| self.sites_around(reader)).unwrap_or_default();
        let all: Vec<Vec<Site>> = self.readers(Source::Stage(id)).into_iter().map(around).collect();
        let mut sites = all.first().filter(|_| !self.case.outputs.contains(&id)).cloned().unwrap_or_default();
        sites.retain(|site| self.is_reckless || all.iter().all(|around| around.contains(site)));
        let suits_lanes = |site| self.is_scalar(site) || (self.may_dare() && self.is_small(id, site));
        sites.retain(|&site| self.axis(site).name.is_some() && suits_lanes(site) && self.suits_kernel(id, site));
        sites
    }

    fn estimate(&self, id: usize, site: Option<Site>) -> Place {
        self.estimate_for(id, site, self.largest_call(), 0)
    }

    /// `shift` moves the consumer's window.
    fn estimate_for(&self, id: usize, site: Option<Site>, call: &Call, shift: i64) -> Place {
        let node = &self.nodes[&id];
        let (reach, runs, is_fixed) = match site {
            None => (Reach::of_call(self.case, call), 1.0, false),
            Some(Site { definition, depth }) => {
                let (host, (outside, inside)) =
                    (self.place_of(definition.stage), self.nest(definition).axes.split_at(depth + 1));
                let (mut covered, mut is_fixed) = (host.window.clone(), true);
                for (d, span) in covered.iter_mut().enumerate() {
                    let moves = inside.iter().filter(|axis| axis.dims.contains(&d));
                    let reach: Option<u32> = moves.map(|axis| Some(axis.extent?.saturating_sub(1) * axis.step?)).sum();
                    is_fixed &= reach.is_some() || host.is_fixed;
                    *span = Span::new(span.lo + shift, reach.map_or(span.extent(), |reach| i64::from(reach) + 1));
                }
                let turns =
                    outside.iter().filter(|axis| axis.is_reduction).map(|axis| f64::from(axis.extent.unwrap_or(9)));
                let runs = host.runs * (volume(&host.window) / volume(&covered)).max(1.0) * turns.product::<f64>();
                let origin = self.nodes[&definition.stage].origin.stage();
                covered.truncate(origin.map_or(0, |origin| self.case.stages[origin].rank));
                (Reach::of_boxes(self.case, call, origin.map(|origin| (origin, covered))), runs, is_fixed)
            }
        };
        let mut window = reach.needs.get(&node.origin).cloned().unwrap_or_default();
        window.resize(node.rank, Span::new(0, 4));
        Place { site, window, runs, is_fixed }
    }

    /// Consumers come first.
    pub fn place(&mut self, id: usize) {
        let (readers, stage) = (self.readers(Source::Stage(id)), Arg::Source(Source::Stage(id)));
        let is_lent = readers.iter().flatten().any(|reader| self.nodes[&reader.stage].is_extern);
        let is_output = self.case.outputs.contains(&id);
        let node = &self.nodes[&id];
        let is_stored_anyway = is_output || is_lent || node.is_extern || node.is_recursive || node.nests.len() > 1;
        let is_memoized = self.memoize(id);
        let is_stored_anyway = is_stored_anyway || is_memoized;
        if !is_stored_anyway && readers.len() <= MAX_COPIES && !self.aim.fills_stack && self.dice.chance(25) {
            return;
        }
        let candidates = if is_memoized { Vec::new() } else { self.candidates(id) };
        let sibling = self.sibling(id, &candidates);
        let mut site = match sibling {
            Some(sibling) => self.place_of(sibling).site,
            None => self.dice.any_of(candidates.iter().copied()).filter(|_| self.dice.chance(80)),
        };
        let in_block = candidates.iter().copied().rfind(|&site| self.side(Some(site)) == Side::Block);
        if in_block.is_some() && self.dice.chance(60) {
            site = in_block;
        }
        if let Some(&in_lanes) = candidates.iter().find(|&&site| !self.is_scalar(site)).filter(|_| self.dice.chance(60))
        {
            site = Some(in_lanes);
        }
        if self.aim.fills_stack && sibling.is_none() && self.dice.chance(90) {
            site = candidates.iter().copied().rfind(|&site| self.estimate(id, Some(site)).is_fixed).or(site);
        }
        let mut place = self.estimate(id, site);
        while site.is_some() && place.runs * volume(&place.window) > MAX_POINTS {
            site = self.sites_from(site).into_iter().skip(1).find(|outer| candidates.contains(outer));
            place = self.estimate(id, site);
        }
        if site.is_some_and(|site| !self.offer_site(id, site)) {
            (site, place) = (None, self.estimate(id, None));
        }
        if site.is_none() && !is_stored_anyway && !self.offer("compute_root", [stage]) {
            return;
        }
        self.nodes.get_mut(&id).unwrap().place = Some(place);
        if !is_output {
            self.store(id, is_lent || self.nodes[&id].is_extern);
        }
        let around = loops::copies(self.sites_from(site).into_iter().map(|site| self.axis(site)), self.aim.lanes());
        let is_in_lanes = site.is_some_and(|site| !self.is_scalar(site));
        self.nodes.get_mut(&id).unwrap().nests.iter_mut().for_each(|nest| nest.is_in_lanes = is_in_lanes);
        self.shape_loops(id, around, self.side(site));
        if let Some(leader) = sibling.filter(|&sibling| self.place_of(sibling).site == site) {
            self.compute_with(id, leader);
        }
    }

    /// A place that is refused must stay so wherever the stage is stored, which one directive at a time would never try.
    fn offer_site(&mut self, id: usize, site: Site) -> bool {
        let (stage, name) = (Arg::Source(Source::Stage(id)), self.name(site));
        self.offer("compute_at", [stage.clone(), name.clone()])
            || self.attempt(|this| {
                this.push("compute_at", [stage.clone(), name]);
                this.push("store_root", [stage]);
            })
    }

    fn memoize(&mut self, id: usize) -> bool {
        let is_fit =
            self.may_dare() && self.nodes[&id].origin.stage().is_some_and(|origin| !self.case.reads_inputs(origin));
        is_fit && self.dice.chance(50) && self.offer("memoize", [Arg::Source(Source::Stage(id))])
    }

    /// A level around `inner` that no threads share. The outer `None` means there is none.
    fn level_around(&mut self, id: usize, inner: Option<Site>) -> Option<Option<Site>> {
        let sites = self.sites_from(inner);
        let serial =
            sites.iter().take_while(|&&site| self.is_reckless || !self.axis(site).kind.is_concurrent()).count();
        let levels = (1..=serial).map(|outward| sites.get(outward).copied());
        let levels: Vec<Option<Site>> = levels
            .filter(|level| level.is_none_or(|site| self.axis(site).name.is_some() && self.suits_kernel(id, site)))
            .collect();
        self.dice.any_of(levels)
    }

    fn offer_level(&mut self, methods: [&'static str; 2], id: usize, level: Option<Site>) -> bool {
        let stage = Arg::Source(Source::Stage(id));
        match level {
            Some(site) => self.offer(methods[0], [stage, self.name(site)]),
            None => self.offer(methods[1], [stage]),
        }
    }

    fn store(&mut self, id: usize, is_lent: bool) {
        let Place { site, window, is_fixed, .. } = self.place_of(id).clone();
        let (mut level, outward_odds) = (site, if self.aim.fills_stack { 10 } else { 55 });
        if let Some(outer) = self.level_around(id, level).filter(|_| self.dice.chance(outward_odds))
            && self.offer_level(["store_at", "store_root"], id, outer)
        {
            level = outer;
        }
        if let Some(outer) = self.level_around(id, level).filter(|_| self.dice.chance(20)) {
            self.offer_level(["hoist_storage", "hoist_storage_root"], id, outer);
        }
        let is_small = is_fixed && level == site && volume(&window) <= 64.0;
        let fits_stack = is_fixed && level == site && volume(&window) <= MAX_POINTS_ON_STACK;
        let in_thread = self.side(level) == Side::GpuThread;
        if fits_stack && self.dice.chance(self.stack_odds) {
            self.push("store_in", [Arg::Source(Source::Stage(id)), Arg::Storage(Storage::Stack)]);
        } else if (in_thread || !self.aim.on_gpu) && self.dice.chance(if is_small { 30 } else { 15 }) {
            let storage = if in_thread || is_small {
                self.dice.pick(&[Storage::Heap, Storage::Stack, Storage::Register])
            } else {
                Storage::Heap
            };
            self.offer("store_in", [Arg::Source(Source::Stage(id)), Arg::Storage(storage)]);
        }
        if !self.aim.on_gpu && !is_lent && self.nodes[&id].nests.len() == 1 && self.dice.chance(40) {
            self.offer("stream_stores", [Arg::Source(Source::Stage(id))]);
        }
        let mut dims: Vec<Loop> = (0..window.len()).map(|d| Loop::Of(Definition { stage: id, index: 0 }, d)).collect();
        let whole = self.estimate(id, None).window;
        // A recursion can be folded along its outermost dimension, with room for the rows that it reads.
        let swept = self.nodes[&id].is_recursive.then(|| self.nodes[&id].nests[0].axes[0].dims[0]);
        for (d, &dim) in dims.iter().enumerate() {
            let may_fold = swept.map_or(window[d].extent() < whole[d].extent(), |swept| swept == d);
            let may_fold = may_fold && (!is_lent || self.may_dare()) && !self.nodes[&id].has_unknown_region;
            if may_fold && self.dice.chance(if level == site && swept.is_none() { 4 } else { 25 }) {
                let room = swept.map_or(0, |_| MAX_DEPTH) + self.slack as i32 + self.dice.pick(&[0, 0, 0, 1, 2, 5]);
                if self.offer("fold_storage", [Arg::Loop(dim), Arg::Number((window[d].extent() as i32 + room).max(1))])
                {
                    self.folds.push((self.directives.len() - 1, self.slack));
                }
            }
            if self.dice.chance(5) {
                let elements = self.dice.pick(&[1, 2, 3, 4, 8, 16]);
                self.offer("align_storage", [Arg::Loop(dim), Arg::Number(elements)]);
            }
        }
        if dims.len() > 1 && self.dice.chance(14) {
            self.dice.0.shuffle(&mut dims);
            self.offer("reorder_storage", [Arg::Loops(dims)]);
        }
    }

    /// Once every stage has its place.
    pub fn prefetch(&mut self, source: Source) {
        let readers = self.readers(source).into_iter().flatten();
        let mut sites: Vec<Site> = readers.flat_map(|reader| self.sites_around(reader)).collect();
        let within = source.stage().map(|id| self.sites_from(self.place_of(id).site)).unwrap_or_default();
        sites.retain(|site| self.axis(*site).name.is_some() && self.is_scalar(*site) && !within.contains(site));
        if let Some(site) = self.dice.any_of(sites) {
            let distance = self.dice.pick(&[0, 1, 2, 8, 1000]);
            self.offer("prefetch", [Arg::Source(source), self.name(site), Arg::Number(distance)]);
        }
    }
}
