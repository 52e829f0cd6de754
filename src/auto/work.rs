//! Counts the cost of a definition over its whole region, with whatever has been inlined into it.
//!
//! Each distinct operation counts once for each iteration of the loops that it depends on. Expressions are hash-consed, so
//! what two inlined copies share is counted once, as the compiler would compute it.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::body::Body;
use super::device::{Access, LATENCY};
use super::model::Model;
use super::region::{Bounds, Region};
use super::shape::{BlockKind, Shape};
use crate::ir::{DefinitionId, ExprId, Exprs, Op, Scalar, Source, StageId, VarId};

/// The longest stride that shuffles serve better than a gather.
const MAX_SHUFFLED_STRIDE: f64 = 8.0;
const MAX_LOOKED_UP_POINTS: f64 = 256.0;
/// The lanes among which a scalar inside a vector loop is shared.
const USUAL_LANES: f64 = 16.0;
/// To combine the lanes of a vectorized reduction.
const HORIZONTAL_COST: f64 = 12.0;
/// For the running totals within one register.
const SCAN_COST: f64 = 6.0;

/// How a value changes along the innermost loop.
#[derive(Clone, Copy, PartialEq)]
enum Slope {
    Fixed,
    Linear { rate: f64, is_clamped: bool },
    Irregular,
}

#[derive(Clone, Copy)]
struct Node {
    /// A bit for each of `Work::vars` that it depends on.
    uses: u64,
    slope: Slope,
    /// Whether it depends on a load or a float.
    is_data: bool,
    cost: f64,
}

/// A loop, or a tap.
#[derive(Clone, Copy)]
pub struct Var {
    pub var: VarId,
    pub extent: f64,
    /// How many steps a kernel unrolls, if it is over a domain.
    pub unrolled: f64,
    /// If it is a tap.
    pub reduction: Option<StageId>,
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// With the channels unrolled, so that they share what they can.
    pub cost: f64,
    /// The part of that for storing its own point.
    pub of_point: f64,
    /// What the channels would repeat otherwise.
    pub shared_by_channels: f64,
    /// How many of its loads go through a boundary condition.
    pub clamped: usize,
    /// Whether one of those divides by the extent of its input.
    pub wraps: bool,
    /// The nodes that cost anything.
    pub operations: usize,
    /// The same, counted again for each unrolled tap.
    pub unrolled_operations: f64,
    /// Whether its channels are those of an interleaved image that it reads, and whether its lanes go down a column.
    reads_pixels: bool,
    pub has_strides: bool,
    /// Whether an address depends on a load.
    pub gathers: bool,
    /// Whether a sum gathers the same columns of every row, as a resize does.
    pub gathers_columns: bool,
    nodes: usize,
    vars: usize,
    inlined: usize,
}

pub struct Work {
    pub shape: Shape,
    pub totals: Totals,
    /// The loops and then the taps.
    vars: Vec<Var>,
    loops: usize,
    is_interleaved: bool,
    nodes: IndexMap<ExprId, Node, FxBuildHasher>,
    /// The reads among those that are no longer loads.
    inlined: IndexSet<ExprId>,
}

fn bit(position: usize) -> u64 {
    1 << position.min(63)
}

impl Work {
    /// With nothing inlined, and what its loops cover in the whole call.
    pub fn alone(model: &Model, id: DefinitionId) -> (Work, Region) {
        let loops = model.loops_over(id, &model.stages[&id.stage].region);
        (Work::new(model, id, model.shape(id).clone(), &loops), loops)
    }

    pub fn new(model: &Model, id: DefinitionId, shape: Shape, loops: &[Bounds]) -> Work {
        let (body, own) = (model.body(id), Source::Stage(id.stage, 0));
        let unrolled = |at: usize| shape.unrolled.get(at).map_or(1.0, |&steps| steps as f64);
        let var = |at: usize| Var {
            var: body.loops[at],
            extent: loops[at].extent() as f64,
            unrolled: unrolled(at),
            reduction: None,
        };
        let vars = (0..loops.len()).map(var).collect();
        let (totals, (nodes, inlined)) = (Totals { vars: loops.len(), ..Totals::default() }, Default::default());
        let is_interleaved = model.storage[&own].pixels.is_some();
        let mut work = Work { shape, totals, vars, loops: loops.len(), is_interleaved, nodes, inlined };
        if model.is_left_unwritten(id) {
            return work;
        }
        work.add(model, body);
        work.add_roots(model, &body.point);

        let uses = body.point.iter().fold(0, |uses, root| uses | work.nodes[root].uses);
        let accesses = match id.index {
            0 => 1.5,
            // An update loads its point too.
            _ => 2.5,
        };
        for ty in model.program.element_types(id.stage) {
            let each = work.access_cost(model, own, &body.point, ty, uses);
            work.totals.of_point += accesses * each;
        }
        work.totals.cost += work.totals.of_point;
        let Shape { along, is_vector, .. } = work.shape;
        let is_chain = along.is_some_and(|along| !work.shape.is_free(along)) || !is_vector && work.has_taps();
        if is_chain && !model.device.is_gpu {
            let steps = work.count(u64::MAX);
            let runs = along.map_or(steps, |along| steps / work.vars[along].extent);
            work.totals.cost += if is_vector { runs * HORIZONTAL_COST } else { steps * LATENCY };
            if along.is_some_and(|at| is_vector && uses & bit(at) != 0) {
                let bytes = model.program.element_types(id.stage).into_iter().map(lane_bytes).sum();
                work.totals.cost += SCAN_COST * work.registers(model, bytes, uses) * steps;
            }
        }
        work
    }

    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    pub fn taps(&self) -> usize {
        self.vars.len() - self.loops
    }

    pub fn has_taps(&self) -> bool {
        self.taps() > 0 || !self.shape.inner.is_empty()
    }

    pub fn vars(&self) -> &[Var] {
        &self.vars
    }

    /// Whether a loop or a tap is over a domain, and stays a loop in a kernel.
    pub fn is_rolled(&self, at: usize) -> bool {
        !self.shape.is_free(at) && self.vars[at].unrolled < self.vars[at].extent
    }

    /// Whether it is that of a tap which stays a loop in a kernel.
    pub fn is_rolled_tap(&self, var: VarId) -> bool {
        self.vars[self.loops..].iter().any(|each| each.var == var && each.unrolled < each.extent)
    }

    /// A bit for each loop or tap that moves a read, and stays a loop in a kernel. Reads that differ in this share nothing.
    pub fn rolled_in(&self, read: ExprId) -> u64 {
        (0..self.vars.len()).filter(|&at| self.is_rolled(at)).fold(0, |bits, at| bits | bit(at))
            & self.nodes[&read].uses
    }

    /// The iterations of the taps that stay loops, were they all inside each other.
    pub fn rolled_steps(&self) -> f64 {
        self.vars[self.loops..].iter().map(|each| each.extent / each.unrolled).product()
    }

    /// Each with its source and its cost.
    pub fn loads<'a>(&'a self, exprs: &'a Exprs) -> impl Iterator<Item = (Source, ExprId, f64)> + 'a {
        self.nodes.iter().filter_map(|(&id, node)| match exprs.op(id) {
            Op::Call(source) if !self.inlined.contains(&id) => Some((source, id, node.cost)),
            _ => None,
        })
    }

    /// Whether one of some coordinates that have been counted depends on a load or a float.
    pub fn is_irregular(&self, point: &[ExprId]) -> bool {
        point.iter().any(|coordinate| self.nodes.get(coordinate).is_some_and(|node| node.is_data))
    }

    /// Whether `root`, which has been counted, depends on `var`.
    pub fn uses(&self, root: ExprId, var: VarId) -> bool {
        self.vars.iter().position(|each| each.var == var).is_some_and(|at| self.nodes[&root].uses & bit(at) != 0)
    }

    /// Whether a read that has been counted is of the operand that each row of a register tile needs again.
    pub fn is_tile_operand(&self, read: ExprId) -> bool {
        let (Node { uses, slope, .. }, shape) = (self.nodes[&read], &self.shape);
        shape.is_block(BlockKind::Contraction)
            && slope != Slope::Fixed
            && shape.inner.iter().any(|&at| uses & bit(at) != 0)
    }

    pub fn add(&mut self, model: &Model, body: &Body) {
        for tap in &body.taps {
            if self.vars.iter().all(|each| each.var != tap.var) {
                let (extent, unrolled) =
                    (model.bounds_of_var(tap.var).extent(), model.unrolled_taps[&tap.reduction][tap.position]);
                self.vars.push(Var {
                    var: tap.var,
                    extent: extent as f64,
                    unrolled: unrolled as f64,
                    reduction: Some(tap.reduction),
                });
            }
        }
        self.add_roots(model, &body.roots);
    }

    /// Takes back the cost of a load, when what it read is inlined.
    pub fn refund(&mut self, exprs: &Exprs, read: ExprId) {
        self.totals.clamped -= usize::from(self.is_clamped(&exprs[read].args));
        let Node { uses, cost, .. } = self.nodes[&read];
        self.charge(uses, -cost);
        self.inlined.insert(read);
        self.totals.inlined = self.inlined.len();
    }

    /// Takes back all that was added or refunded since `totals` were copied.
    pub fn restore(&mut self, totals: Totals) {
        self.nodes.truncate(totals.nodes);
        self.vars.truncate(totals.vars);
        self.inlined.truncate(totals.inlined);
        self.totals = totals;
    }

    fn add_roots(&mut self, model: &Model, roots: &[ExprId]) {
        let exprs = &model.program.exprs;
        for id in exprs.postorder(roots, |id| !self.nodes.contains_key(&id)) {
            let args: SmallVec<[Node; 4]> = exprs[id].args.iter().map(|arg| self.nodes[arg]).collect();
            let position = exprs.as_var(id).and_then(|var| self.vars.iter().position(|each| each.var == var));
            let uses = args.iter().fold(position.map_or(0, bit), |uses, arg| uses | arg.uses);
            let slope = match () {
                () if self.shape.along.is_none_or(|along| uses & bit(along) == 0) => Slope::Fixed,
                () if position.is_some() => Slope::Linear { rate: 1.0, is_clamped: false },
                () => slope_of(exprs, id, &args),
            };
            let ty = exprs.scalar(id);
            let cost = match exprs.op(id) {
                Op::Call(source) => {
                    self.totals.clamped += usize::from(self.is_clamped(&exprs[id].args));
                    self.access_cost(model, source.whole(), &exprs[id].args, ty, uses)
                }
                // Addresses, and the tests of a boundary condition, leave the inner loop.
                _ if ty == Scalar::Idx && slope != Slope::Irregular => 0.0,
                _ if ty == Scalar::Bool && args.iter().all(|arg| arg.slope != Slope::Irregular) => 0.0,
                // It is one instruction with its product.
                Op::Add
                    if model.device.is_gpu
                        && (model.task.signature.fast_math || !ty.is_float())
                        && exprs[id].args.iter().any(|&arg| exprs.op(arg) == Op::Mul) =>
                {
                    0.0
                }
                op => {
                    let widest = exprs[id].args.iter().map(|&arg| exprs.scalar(arg)).chain([ty]).map(lane_bytes).max();
                    let each = model.device.operation(op, ty, args.last().is_some_and(|arg| arg.slope == Slope::Fixed));
                    each * self.registers(model, widest.unwrap_or(1), uses) * self.count(uses)
                }
            };
            self.totals.wraps |=
                ty == Scalar::Idx && exprs.op(id) == Op::Mod && exprs.as_idx(exprs[id].args[1]).is_none();
            self.charge(uses, cost);
            self.totals.operations += usize::from(cost > 0.0);
            let copies =
                (self.loops..self.vars.len()).filter(|&at| uses & bit(at) != 0).map(|at| self.vars[at].unrolled);
            self.totals.unrolled_operations += if cost > 0.0 { copies.product() } else { 0.0 };
            let is_data = ty.is_float() || exprs.op(id).reads_memory() || args.iter().any(|arg| arg.is_data);
            self.nodes.insert(id, Node { uses, slope, is_data, cost });
        }
        (self.totals.nodes, self.totals.vars) = (self.nodes.len(), self.vars.len());
    }

    fn is_clamped(&self, point: &[ExprId]) -> bool {
        point.iter().any(|coordinate| matches!(self.nodes[coordinate].slope, Slope::Linear { is_clamped: true, .. }))
    }

    fn charge(&mut self, uses: u64, cost: f64) {
        self.totals.cost += cost;
        if let Some(channels) = self.shape.channels.filter(|&at| uses & bit(at) == 0) {
            self.totals.shared_by_channels += cost * (self.vars[channels].extent - 1.0);
        }
    }

    /// How often a node is evaluated.
    fn count(&self, uses: u64) -> f64 {
        let Shape { along, channels, ref outer, block, .. } = self.shape;
        let is_used = |at: usize| uses & bit(at) != 0;
        let is_step = |at: usize| !outer.contains(&at) && Some(at) != along && Some(at) != channels;
        let is_in_step = (0..self.vars.len()).any(|at| is_step(at) && is_used(at));
        let repeats =
            |&at: &usize| outer.contains(&at) || is_used(at) || Some(at) == along && at < self.loops && is_in_step;
        let count: f64 = (0..self.vars.len()).filter(repeats).map(|at| self.vars[at].extent).product();
        match block.zip(self.shape.row) {
            Some((block, row)) if block.kind != BlockKind::Consumer && !is_used(row) => count / f64::from(block.rows),
            _ => count,
        }
    }

    /// How many instructions one evaluation takes.
    fn registers(&self, model: &Model, bytes: u32, uses: u64) -> f64 {
        match self.shape.along.filter(|_| self.shape.is_vector) {
            _ if model.device.is_gpu => 1.0,
            Some(along) if uses & bit(along) != 0 => {
                let extent = self.vars[along].extent;
                (extent * f64::from(bytes) / f64::from(model.device.vector_bytes)).ceil() / extent
            }
            Some(along) if along < self.loops => 1.0 / USUAL_LANES,
            _ => 1.0,
        }
    }

    fn access_cost(&mut self, model: &Model, source: Source, point: &[ExprId], ty: Scalar, uses: u64) -> f64 {
        let (storage, shape) = (model.storage[&source], &self.shape);
        let nodes: SmallVec<[Node; 4]> = point.iter().map(|arg| self.nodes[arg]).collect();
        let moving: SmallVec<[usize; 4]> = (0..nodes.len()).filter(|&d| nodes[d].slope != Slope::Fixed).collect();
        let is_own_channel =
            shape.channels.zip(storage.pixels).is_some_and(|(at, pixels)| nodes[pixels.within].uses & bit(at) != 0);
        self.totals.reads_pixels |= is_own_channel;
        let spacing =
            storage.pixels.filter(|_| !(self.is_interleaved && is_own_channel)).map_or(1, |pixels| pixels.channels);
        let spacing = f64::from(spacing);
        let is_regular = nodes.iter().all(|node| node.slope != Slope::Irregular);
        let access = match (&moving[..], nodes.get(storage.dense).map(|node| node.slope)) {
            _ if moving.is_empty() || !shape.is_vector => Access::Dense,
            // The operand is copied into the order in which it is read.
            _ if shape.is_block(BlockKind::Contraction) && is_regular => Access::Dense,
            ([_], Some(Slope::Linear { rate, is_clamped })) if rate * spacing == 1.0 => {
                if is_clamped {
                    Access::Clamped
                } else {
                    Access::Dense
                }
            }
            ([_], Some(Slope::Linear { rate, .. })) if rate.abs() * spacing <= MAX_SHUFFLED_STRIDE => Access::Shuffled,
            _ if shape.is_block(BlockKind::Transpose) && is_regular => Access::Shuffled,
            _ if storage.points <= MAX_LOOKED_UP_POINTS => Access::LookedUp,
            _ if is_regular => Access::Strided,
            _ => Access::Gathered,
        };
        let by_row = |node: &Node| shape.row.is_some_and(|at| node.uses & bit(at) != 0);
        self.totals.gathers_columns |= access == Access::Gathered
            && self.has_taps()
            && nodes.iter().any(by_row)
            && !moving.iter().any(|&d| by_row(&nodes[d]));
        self.totals.gathers |= point.iter().any(|&each| model.program.exprs.reads_memory(each));
        self.totals.has_strides |= access == Access::Strided;
        let row =
            shape.along.filter(|_| access == Access::Clamped && !model.device.is_gpu).map(|at| self.vars[at].extent);
        let edges = row.map_or(0.0, |extent| model.device.costs.edge / extent);
        (model.device.access(access, self.registers(model, ty.bytes(), uses)) + edges) * self.count(uses)
    }

    /// Whether it pays to write out the channels inside the vector loop.
    pub fn unrolls_channels(&self, exprs: &Exprs) -> bool {
        let is_test = |(&id, node): (&ExprId, &Node)| {
            exprs.op(id) == Op::Eq && self.shape.channels.is_some_and(|at| node.uses == bit(at))
        };
        self.is_interleaved
            || self.totals.reads_pixels
            || self.totals.shared_by_channels > 0.1 * self.totals.cost
            || self.nodes.iter().any(is_test)
    }

    /// Whether the even and the odd points of the vector loop are computed apart, and only halves of its counter matter.
    /// Whole pairs of points then need nothing that one of each does not.
    pub fn goes_by_pairs(&self, exprs: &Exprs) -> bool {
        let Some(&Var { var, .. }) = self.shape.along.filter(|_| self.shape.is_vector).map(|at| &self.vars[at]) else {
            return false;
        };
        let users =
            || self.nodes.keys().filter(|&&id| exprs[id].args.iter().any(|&arg| exprs.as_var(arg) == Some(var)));
        let halves =
            |id: ExprId| matches!(exprs.op(id), Op::Div | Op::Mod) && exprs.as_idx(exprs[id].args[1]) == Some(2);
        let is_loaded = |id: &&ExprId| !self.inlined.contains(*id);
        users().any(|&id| exprs.op(id) == Op::Mod) && users().filter(is_loaded).all(|&id| halves(id))
    }

    /// The sizes of the narrowest element that vectors load, and of the widest that they hold.
    pub fn element_bytes(&self, exprs: &Exprs) -> (Option<u32>, Option<u32>) {
        let varying = || self.nodes.iter().filter(|(_, node)| node.slope == Slope::Irregular).map(|(&id, _)| id);
        let loads = varying().filter(|&id| matches!(exprs.op(id), Op::Call(_)));
        let bytes = |id| lane_bytes(exprs.scalar(id));
        (loads.map(bytes).min(), varying().map(bytes).max())
    }
}

/// Vectors of coordinates are narrowed to 32 bits.
pub fn lane_bytes(ty: Scalar) -> u32 {
    if ty == Scalar::Idx { 4 } else { ty.bytes() }
}

/// For a node that varies.
fn slope_of(exprs: &Exprs, id: ExprId, args: &[Node]) -> Slope {
    use Slope::{Fixed, Irregular, Linear};
    let constant = |at: usize| exprs.as_idx(exprs[id].args[at]).map(|value| value as f64);
    let slopes: SmallVec<[Slope; 3]> = args.iter().map(|arg| arg.slope).collect();
    match (exprs.op(id), &slopes[..]) {
        _ if exprs.scalar(id) == Scalar::Bool && !slopes.contains(&Irregular) => Linear { rate: 0.0, is_clamped: true },
        _ if exprs.scalar(id) != Scalar::Idx => Irregular,
        (Op::Add | Op::Sub, &[slope, Fixed]) | (Op::Add, &[Fixed, slope]) => slope,
        (Op::Sub, &[Fixed, Linear { rate, is_clamped }]) => Linear { rate: -rate, is_clamped },
        (Op::Mul, &[Linear { rate, is_clamped }, Fixed]) if let Some(factor) = constant(1) => {
            Linear { rate: rate * factor, is_clamped }
        }
        (Op::Div, &[Linear { rate, is_clamped }, Fixed]) if let Some(divisor) = constant(1) => {
            Linear { rate: rate / divisor, is_clamped }
        }
        (Op::Min | Op::Max, &[Linear { rate, .. }, Fixed] | &[Fixed, Linear { rate, .. }]) => {
            Linear { rate, is_clamped: true }
        }
        (Op::Select, &[_, Linear { rate, .. }, _]) if exprs.op(exprs[id].args[0]) == Op::Likely => {
            Linear { rate, is_clamped: true }
        }
        _ => Irregular,
    }
}
