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
pub mod sizes;
mod time;

use std::rc::Rc;

use accesses::{Reach, WARP, typical};
use anchors::{Anchors, Cover};
use sizes::Sizes;
use smallvec::{SmallVec, smallvec};

use super::choices::Knob;
use super::group::{self, Newcomer, Reader, Tiling};
use super::model::{Model, Rule};
use super::region::{self, Region};
use super::{MAX_CHANNELS, Storing};
use crate::ir::{ExprId, Op, Site, Source, VarId};

/// The points that a thread may compute of one stage.
const MAX_THREAD_POINTS: f64 = 160.0;
/// Lowering's bounds may be a little wider than ours.
const SHARED_MEMORY_SHARE: f64 = 0.85;
/// What a tuner may multiply the time with a stage in shared memory by.
const SHARING_FACTORS: [f64; 3] = [1.0, 0.0, f64::INFINITY];

pub type Member = group::Member<Blocks>;

#[derive(Clone, Default)]
pub struct Facts {
    reaches: Vec<Reach>,
    /// By loop.
    anchors: Vec<Anchors>,
    /// How its readers' loops move it. `None` unless unrolled code can show which of its points they have in common.
    moves: Option<Vec<Move>>,
    /// Whether the root alone reads it, and at its own point.
    is_at_roots_point: bool,
}

/// A reader's loop moves one dimension of a stage, by one for every `divisor` of its steps.
#[derive(Clone, Copy, PartialEq)]
struct Move {
    reader: usize,
    at: usize,
    dimension: usize,
    divisor: i64,
}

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
    step: Option<(usize, Region)>,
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
    host: Option<usize>,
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
        self.step.as_ref().filter(|_| matches!(self.level, Level::Step(_))).map_or(&self.block, |step| &step.1)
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
        let first =
            |size: i64, at: usize| region::Bounds { hi: block[at].hi.min(block[at].lo + size - 1), ..block[at] };
        let code: Region = patch.iter().enumerate().map(|(at, &size)| first(size, at)).collect();
        let (code, times) = self.unrolled(code);
        let mut warp = code.clone();
        for (at, lanes) in axes.into_iter().zip([width.min(WARP), (WARP / width).max(1)]) {
            at.into_iter()
                .for_each(|at| warp[at].hi = warp[at].lo + (lanes * code[at].extent()).min(block[at].extent()) - 1);
        }
        let pitch = code.iter().map(|dim| 1 << dim.extent().trailing_zeros()).collect();
        Run { owner, code, warp, pitch, times, host: (times > 1.0).then_some(owner) }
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
        let (exprs, id) = (&model.program.exprs, stage[0].definition.stage);
        let reads = || readers.iter().flat_map(|reader| reader.reads.iter().map(|&read| (&group[reader.member], read)));
        let anchors_along = |d: usize| {
            let of_read = |(reader, read): (&Member, ExprId)| {
                let loops = &model.body(reader.definition).loops;
                let of_var = |var| Some(reader.facts.anchors[loops.iter().position(|&each| each == var)?].clone());
                Anchors::of(model, exprs[read].args[d], &of_var)
            };
            reads().map(of_read).reduce(Anchors::joined).filter(|_| model.is_pure(id, d)).unwrap_or_default()
        };
        let dims: Vec<Anchors> = (0..model.stages[&id].region.len()).map(anchors_along).collect();

        let root = &group[0];
        let moves = moves(model, group, readers);
        let point = &model.body(root.definition).point;
        let is_at_roots_point = readers.iter().all(|reader| reader.member == 0)
            && reads().all(|(_, read)| point.starts_with(&exprs[read].args))
            && root.definition.index == 0
            && dims.len() >= 2;
        for member in stage {
            let (loops, pure) = (&model.body(member.definition).loops, model.program.pure_dims(member.definition));
            let domain = loops[..loops.len() - pure.len()].iter().copied().map(Anchors::of_loop);
            let anchors = domain.chain(pure.into_iter().map(|d| dims[d].clone())).collect();
            member.facts =
                Facts { anchors, moves: moves.clone(), is_at_roots_point, ..std::mem::take(&mut member.facts) };
        }
    }

    fn time(&self, model: &Model, members: &[&Member]) -> f64 {
        time::of_kernel(model, self, members)
    }

    fn with_stage(&self, model: &Model, members: &[&Member], stage: &mut Newcomer) -> Option<(Blocks, f64)> {
        let (root, first) = (members[0], members[self.parts.len()]);
        let block = stage.needed(model, |at| Some(&self.parts[at].block))?;
        let host = self.parts[stage.readers[0].member].step.as_ref().map(|step| step.0);
        let step = host.and_then(|host| {
            let covered = |at: usize| Some(&self.parts[at].step.as_ref().filter(|step| step.0 == host)?.1);
            Some((host, stage.needed(model, covered)?))
        });
        stage.may_store &= !root.work.shape.shares_domain && !model.given.mentions(stage.stage);
        let may_share = stage.may_store
            && model.storing == Storing::WhereQuicker
            && root.definition.index == 0
            && root.work.shape.along.is_some();

        let shared = [Some(Level::Block), step.as_ref().map(|step| Level::Step(step.0))].into_iter().flatten();
        let shared =
            shared.filter(|_| may_share).filter_map(|level| self.sharing(model, members, level, &block, &step));
        let producers = model.device.costs.gpu_margins * stage.producers;
        let timed = |blocks: Blocks| {
            (blocks.time(model, members) + producers * (blocks.repeats(members.len() - 1) - 1.0).max(0.0), blocks)
        };
        let shared = shared.map(timed).min_by(|a, b| a.0.total_cmp(&b.0));
        let private = self.in_threads(model, members, stage, &block, &step).map(timed);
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

fn moves(model: &Model, group: &[Member], readers: &[Reader]) -> Option<Vec<Move>> {
    let (exprs, mut moves) = (&model.program.exprs, Vec::new());
    for &Reader { member: reader, ref reads, .. } in readers {
        let (work, loops) = (&group[reader].work, &model.body(group[reader].definition).loops);
        reads.iter().all(|&read| work.rolled_in(read) == work.rolled_in(reads[0])).then_some(())?;
        for (dimension, &coordinate) in reads.iter().flat_map(|&read| exprs[read].args.iter().enumerate()) {
            let (mut divisor, mut moving) = (1_i64, Vec::new());
            for node in exprs.reachable(&[coordinate]) {
                match exprs.op(node) {
                    Op::Var(var) if work.is_rolled_tap(var) => return None,
                    Op::Var(var) => moving.extend(loops.iter().position(|&each| each == var)),
                    Op::Div | Op::Mod => {
                        divisor = divisor.saturating_mul(exprs.as_idx(exprs[node].args[1]).filter(|&by| by > 0)?)
                    }
                    op if op.reads_memory() || exprs.scalar(node).is_float() => return None,
                    _ => {}
                }
            }
            for each in moving.into_iter().map(|at| Move { reader, at, dimension, divisor }) {
                moves.extend((!moves.contains(&each)).then_some(each));
            }
        }
    }
    Some(moves)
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
        let block: Region = whole.iter().zip(&tile).map(|(&bounds, &size)| typical(bounds, size)).collect();
        let count =
            whole.iter().zip(&tile).map(|(bounds, &size)| (bounds.extent() as f64 / size as f64).ceil()).product();
        let mut run = root.run(0, &block, &patch, axes, if shape.sums_along_row() { WARP } else { sizes.block[0] });
        run.times *= turns;
        let shares = vec![region::points(&block) / region::points(whole)];
        let part = Part { level: Level::Block, block, step: None, runs: smallvec![run] };
        Blocks { sizes: Rc::new(sizes), count, parts: vec![Rc::new(part)], shared_bytes: 0.0, shares }
    }

    /// Whether a stage is shared inside the loops over a member's domain.
    pub fn has_steps(&self, host: usize) -> bool {
        self.parts.iter().any(|part| part.level == Level::Step(host))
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
            _ if matches!(level, Level::Step(host) if loops_of(host).contains(&var)) => Cover::Tile,
            _ if model.constant_domains.contains(&var) => Cover::Whole,
            _ => Cover::Varying,
        };
        members[self.parts.len()].facts.anchors.iter().all(|dim| dim.has_constant_size(cover))
    }

    /// With the new stage computed by each thread that needs it.
    fn in_threads(
        &self,
        model: &Model,
        members: &[&Member],
        stage: &mut Newcomer,
        block: &Region,
        step: &Option<(usize, Region)>,
    ) -> Option<Blocks> {
        let (new, mut runs) = (&members[self.parts.len()..], Vec::<Run>::new());
        let moves = new[0].facts.moves.as_ref()?;
        for reader in &mut stage.readers {
            for theirs in &self.parts[reader.member].runs {
                let [code, warp] = [&theirs.code, &theirs.warp].map(|loops| reader.footprint.over(loops));
                let position = runs
                    .iter()
                    .position(|run| (run.owner, run.host) == (theirs.owner, theirs.host))
                    .unwrap_or_else(|| {
                        runs.push(Run {
                            code: code.clone(),
                            warp: warp.clone(),
                            pitch: smallvec![1 << 30; code.len()],
                            ..*theirs
                        });
                        runs.len() - 1
                    });
                let run = &mut runs[position];
                (run.code, run.warp) = (region::hull(code, run.code.clone()), region::hull(warp, run.warp.clone()));
                for &Move { at, dimension, divisor, .. } in moves.iter().filter(|each| each.reader == reader.member) {
                    (theirs.pitch[at] % divisor == 0).then_some(())?;
                    run.pitch[dimension] = run.pitch[dimension].min(theirs.pitch[at] / divisor);
                }
            }
        }
        runs.iter().all(|run| region::points(&run.code) <= MAX_THREAD_POINTS).then_some(())?;
        if new[0].needs_storage(model) || model.wraps_sum(stage.stage) {
            let is_plain = model.storing == Storing::WhereQuicker || new[0].facts.is_at_roots_point;
            let is_simple = matches!(runs[..], [Run { host: None, .. }]) && stage.may_store && is_plain;
            (is_simple && self.has_constant_size(model, members, Level::Thread)).then_some(())?;
        }

        let mut blocks = self.clone();
        for member in new {
            let (index, loops) = (blocks.parts.len(), |region: &Region| model.loops_over(member.definition, region));
            let own = |run: &Run| {
                let ((code, steps), (warp, _)) = (member.unrolled(loops(&run.code)), member.unrolled(loops(&run.warp)));
                let pitch =
                    std::iter::repeat_n(1, code.len() - run.pitch.len()).chain(run.pitch.iter().copied()).collect();
                Run {
                    code,
                    warp,
                    pitch,
                    times: run.times * steps,
                    host: run.host.or((steps > 1.0).then_some(index)),
                    ..*run
                }
            };
            let is_host = member.definition.index == 1
                && new.len() == 2
                && member.facts.is_at_roots_point
                && model.steppers.contains(&stage.stage)
                && !self.sizes.has_whole_rows;
            let own_step = is_host.then(|| (index, member.unrolled(loops(block)).0));
            let step = own_step.or_else(|| step.as_ref().map(|(host, region)| (*host, loops(region))));
            blocks.push(
                member,
                Part { level: Level::Thread, block: loops(block), step, runs: runs.iter().map(own).collect() },
            );
        }
        Some(blocks)
    }

    /// With the new stage in shared memory.
    fn sharing(
        &self,
        model: &Model,
        members: &[&Member],
        level: Level,
        block: &Region,
        step: &Option<(usize, Region)>,
    ) -> Option<Blocks> {
        let (new, [width, height]) = (&members[self.parts.len()..], self.sizes.block);
        let stage = &model.stages[&new[0].definition.stage];
        let is_sum = matches!(new, [_, update] if update.work.shape.sums_along_row() && level == Level::Block);
        let has_shuffled_storage = model.storage[&new[0].source()].pixels.is_some();
        ((is_sum || new.len() == 1)
            && !has_shuffled_storage
            && new.iter().all(|member| member.work.shape.along.is_some()))
        .then_some(())?;
        self.has_constant_size(model, members, level).then_some(())?;
        let (mut region, steps) = match (level, step) {
            (Level::Step(host), Some((_, region))) => (region.clone(), self.parts[host].runs[0].times),
            _ => (block.clone(), 1.0),
        };

        let (mut blocks, mut all) = (self.clone(), block.clone());
        for member in new {
            let (shape, index, mut loops) =
                (&member.work.shape, blocks.parts.len(), model.loops_over(member.definition, &region));
            let is_inside = |at: usize| shape.channels == Some(at) && loops[at].extent() <= MAX_CHANNELS;
            let is_whole = |at: usize| is_inside(at) || !shape.is_free(at) && shape.along != Some(at);
            let mut patch =
                Vec::from_iter((0..loops.len()).map(|at| if is_whole(at) { loops[at].extent() } else { 1 }));
            let (axes, mut turns) = (shape.axes(), 1.0);
            for (axis, at) in axes.into_iter().enumerate().filter_map(|(axis, at)| Some((axis, at?))) {
                let (extent, threads) = (loops[at].extent(), [width, height][axis]);
                if !is_sum {
                    patch[at] = sizes::side(extent, threads, member.can_grow(model, at), axis == 0);
                    let added = (patch[at] - extent % patch[at]) % patch[at];
                    [&mut loops, &mut region, &mut all].into_iter().for_each(|each| each[at].hi += added);
                }
                // A warp with no points waits, and one with a few takes as long as a full one.
                let needed = (loops[at].extent() / patch[at]) as f64 / threads as f64;
                turns *= if axis == 0 { needed.ceil() } else { needed };
            }
            turns *= (0..loops.len())
                .filter(|&at| !axes.contains(&Some(at)))
                .map(|at| (loops[at].extent() / patch[at]) as f64)
                .product::<f64>();
            let mut run = member.run(index, &loops, &patch, axes, width);
            run.times *= turns * steps;
            let step = if let Level::Step(host) = level { Some((host, loops)) } else { None };
            blocks.push(
                member,
                Part { level, block: model.loops_over(member.definition, &all), step, runs: smallvec![run] },
            );
        }
        blocks.shared_bytes += stage.point_bytes * region::points(&region);
        if let Level::Step(host) = level
            && !self.has_steps(host)
        {
            // Its sums should stay in registers, but need not.
            let host = &model.stages[&members[host].definition.stage];
            blocks.shared_bytes += host.point_bytes * region::points(&self.parts[0].block)
                / members[0].work.shape.channels.map_or(1.0, |at| self.sizes.patch[at] as f64);
        }
        (blocks.shared_bytes <= SHARED_MEMORY_SHARE * model.device.shared_bytes).then_some(blocks)
    }
}
