//! A group's tiling on a GPU, which is one kernel.
//!
//! Each thread has a patch of the root. A member is computed by each thread that needs it, or once for the block in shared
//! memory, where it has patches of its own. If a member sums over a domain, the block may instead share what it reads
//! in each step of that.
//!
//! ```text
//! blocks
//!   Level::Block                 threads: a patch of all that the block needs
//!   for r in a member's domain
//!     Level::Step                threads: a patch of all that the block needs in this step
//!     threads: member += ..
//!   threads
//!     Level::Thread              all that the patch needs
//!     unrolled: root
//! ```

mod accesses;
mod anchors;
mod facts;
mod private;
mod shared;
pub mod sizes;
mod time;

use std::rc::Rc;

use accesses::{WARP, typical};
use anchors::{Anchors, Cover};
use facts::Facts;
use sizes::Sizes;
use smallvec::{SmallVec, smallvec};

use super::Storing;
use super::choices::Knob;
use super::group::{self, Newcomer, Reader, Step, Tiling};
use super::model::{Model, Rule};
use super::region::{self, Bounds, Region};
use crate::ir::{Site, Source, VarId};

/// What a tuner may multiply the time with a stage in shared memory by.
const SHARING_FACTORS: [f64; 3] = [1.0, 0.0, f64::INFINITY];

pub type Member = group::Member<Blocks>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Thread,
    Block,
    /// With the member that has the domain.
    Step(usize),
}

/// What one member computes in a block.
pub struct Part {
    pub level: Level,
    /// What its loops cover in the block, and in one step of a domain if it is computed or read in one.
    block: Region,
    step: Option<Step>,
    /// One, unless it is inlined into the threads of several stages.
    pub runs: SmallVec<[Run; 1]>,
}

/// Straight-line code that each thread runs.
#[derive(Clone)]
pub struct Run {
    /// The member whose loops over threads it is in.
    pub owner: usize,
    /// What the loops cover in it: for one thread, and for its warp.
    pub code: Region,
    warp: Region,
    /// By loop, what the start of each thread's code is a multiple of. Which points `x / 2` has in common depends on that.
    pitch: SmallVec<[i64; 6]>,
    /// For an average thread.
    times: f64,
    /// The member in whose loop over a domain it lies.
    search: Option<usize>,
}

#[derive(Clone)]
pub struct Blocks {
    pub sizes: Rc<Sizes>,
    count: f64,
    /// By member.
    pub parts: Vec<Rc<Part>>,
    shared_bytes: f64,
    /// By member, the share of all its points that a block computes.
    shares: Vec<f64>,
}

impl Part {
    /// What its loops cover, when they start.
    pub fn covered(&self) -> &Region {
        self.step.as_ref().filter(|_| matches!(self.level, Level::Step(_))).map_or(&self.block, |step| &step.loops)
    }
}

impl Member {
    fn source(&self) -> Source {
        Source::Stage(self.definition.stage, 0)
    }

    /// At the thread, a stage needs no storage, since the unrolled points of a patch share whatever they have in common.
    /// That does not hold for loops.
    pub fn needs_storage(&self, model: &Model) -> bool {
        let stage = &model.stages[&self.definition.stage];
        stage.bodies.len() > 1 || stage.rule != Rule::Free || !stage.bodies[0].taps.is_empty()
    }

    /// `loops`, with those over the domain cut down to what is unrolled, and how many such pieces there are.
    fn unrolled(&self, mut loops: Region) -> (Region, f64) {
        let all = region::points(&loops);
        for (at, var) in self.work.vars()[..loops.len()].iter().enumerate().filter(|it| !self.work.shape.is_free(it.0))
        {
            loops[at] = typical(loops[at], var.unrolled as i64);
        }
        let pieces = all / region::points(&loops);
        (loops, pieces)
    }

    /// The code of a thread that has `patch` of `block`, when the threads lie along `axes`.
    fn run(&self, owner: usize, block: &Region, patch: &[i64], axes: [Option<usize>; 2], width: i64) -> Run {
        let first = |size: i64, at: usize| Bounds { hi: block[at].hi.min(block[at].lo + size - 1), ..block[at] };
        let code: Region = patch.iter().enumerate().map(|(at, &size)| first(size, at)).collect();
        let (code, times) = self.unrolled(code);
        let mut warp = code.clone();
        for (at, lanes) in axes.into_iter().zip([width.min(WARP), (WARP / width).max(1)]) {
            at.into_iter()
                .for_each(|at| warp[at].hi = warp[at].lo + (lanes * code[at].extent()).min(block[at].extent()) - 1);
        }
        let pitch = code.iter().map(|dim| 1 << dim.extent().trailing_zeros()).collect();
        Run { owner, code, warp, pitch, times, search: (times > 1.0).then_some(owner) }
    }
}

impl Tiling for Blocks {
    type Facts = Facts;

    fn candidates(model: &Model, root: &mut Member) -> Vec<Blocks> {
        root.facts.anchors = model.body(root.definition).loops.iter().copied().map(Anchors::of_loop).collect();
        sizes::candidates(model, root).into_iter().map(|sizes| Blocks::new(root, sizes)).collect()
    }

    fn study(model: &Model, member: &mut Member) {
        member.facts.reaches = accesses::reaches(model, member.definition, &member.work, &member.loops);
    }

    fn introduce(model: &Model, group: &[Member], stage: &mut [Member], readers: &[Reader]) {
        facts::note_readers(model, group, stage, readers);
    }

    fn time(&self, model: &Model, members: &[&Member]) -> f64 {
        time::of_kernel(model, self, members)
    }

    fn with_stage(&self, model: &Model, members: &[&Member], stage: &mut Newcomer) -> Option<(Blocks, f64)> {
        let (root, first) = (members[0], members[self.parts.len()]);
        let block = stage.needed(model, |at| Some(&self.parts[at].block))?;
        let step = stage.needed_in_step(model, |at| self.parts[at].step.as_ref());
        stage.may_store &= !root.work.shape.shares_domain && !model.given.mentions(stage.stage);
        let may_share = stage.may_store
            && model.storing == Storing::WhereQuicker
            && root.definition.index == 0
            && root.work.shape.along.is_some();

        let shared = [Some(Level::Block), step.as_ref().map(|step| Level::Step(step.search))].into_iter().flatten();
        let shared =
            shared.filter(|_| may_share).filter_map(|level| self.sharing(model, members, level, &block, step.as_ref()));
        let producers = model.device.costs.gpu_margins * stage.producers;
        let timed = |blocks: Blocks| {
            (blocks.time(model, members) + producers * (blocks.repeats(members.len() - 1) - 1.0).max(0.0), blocks)
        };
        let shared = shared.map(timed).min_by(|a, b| a.0.total_cmp(&b.0));
        let private = self.in_threads(model, members, stage, &block, step.as_ref()).map(timed);
        let factor =
            shared.as_ref().map_or(1.0, |_| model.picker.pick(Knob::Level, first.definition, &SHARING_FACTORS));
        let (time, blocks) = match (private, shared.filter(|_| factor.is_finite())) {
            (Some(private), Some(shared)) if private.0 <= shared.0 * factor => private,
            (private, shared) => shared.or(private)?,
        };
        Some((blocks, time))
    }

    fn repeats(&self, index: usize) -> f64 {
        self.shares[index] / self.shares[0]
    }

    fn site(&self, index: usize, root: String) -> Site {
        match self.parts[index].level {
            Level::Thread => Site::Thread(root),
            Level::Block => Site::Block(root),
            Level::Step(_) => Site::Step(root),
        }
    }
}

impl Blocks {
    fn new(root: &Member, sizes: Sizes) -> Blocks {
        let (shape, whole) = (&root.work.shape, &root.loops);
        let (axes, mut tile, mut patch) = (shape.axes(), sizes.patch.clone(), sizes.patch.clone());
        for (at, threads) in axes.into_iter().zip(sizes.threads) {
            at.into_iter().filter(|&at| shape.is_free(at)).for_each(|at| tile[at] *= threads);
        }
        let mut turns = 1.0;
        if let Some(at) = shape.along.filter(|&at| sizes.has_whole_rows || !shape.is_free(at)) {
            // The lanes of a sum along a row take its elements in turns too.
            (patch[at], tile[at]) = (if shape.is_free(at) { patch[at] } else { 1 }, whole[at].extent());
            turns = (whole[at].extent() as f64
                / (patch[at] * if shape.is_free(at) { sizes.threads[0] } else { 1 }) as f64)
                .ceil();
        }
        // Storage is for a whole block, though the typical call may not fill one.
        let tile_of = |(&bounds, &size): (&Bounds, &i64)| Bounds {
            hi: typical(bounds, size).lo + size - 1,
            ..typical(bounds, size)
        };
        let block: Region = whole.iter().zip(&tile).map(tile_of).collect();
        let count =
            whole.iter().zip(&tile).map(|(bounds, &size)| (bounds.extent() as f64 / size as f64).ceil()).product();
        let mut run = root.run(0, &block, &patch, axes, if shape.sums_along_row() { WARP } else { sizes.block[0] });
        run.times *= turns;
        let shares = vec![region::points(&block) / region::points(whole)];
        let part = Part { level: Level::Block, block, step: None, runs: smallvec![run] };
        Blocks { sizes: Rc::new(sizes), count, parts: vec![Rc::new(part)], shared_bytes: 0.0, shares }
    }

    /// Whether a stage is shared inside the loops over a member's domain.
    pub fn has_steps(&self, search: usize) -> bool {
        self.parts.iter().any(|part| part.level == Level::Step(search))
    }

    fn push(&mut self, member: &Member, part: Part) {
        let threads = (self.sizes.block[0] * self.sizes.block[1]) as f64;
        let points: f64 = part.runs.iter().map(|run| region::points(&run.code) * run.times).sum();
        self.shares.push(points * threads / region::points(&member.loops));
        self.parts.push(Rc::new(part));
    }

    /// Whether a stage, at that level, has one size in every call.
    fn has_constant_size(&self, model: &Model, members: &[&Member], level: Level) -> bool {
        let (root, loops_of) = (members[0], |at: usize| &model.body(members[at].definition).loops);
        let cover = |var: VarId| match loops_of(0).iter().position(|&each| each == var) {
            Some(at) if level != Level::Thread && self.sizes.has_whole_rows && root.work.shape.along == Some(at) => {
                Cover::Varying
            }
            Some(at) if root.work.shape.is_free(at) => {
                let is_whole = self.sizes.patch[at] == root.loops[at].extent() && model.is_bound(root.definition, at);
                if is_whole { Cover::Whole } else { Cover::Tile }
            }
            _ if matches!(level, Level::Step(search) if loops_of(search).contains(&var)) => Cover::Tile,
            _ if model.constant_domains.contains(&var) => Cover::Whole,
            _ => Cover::Varying,
        };
        members[self.parts.len()].facts.anchors.iter().all(|dim| dim.has_constant_size(cover))
    }
}
