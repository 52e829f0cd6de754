//! Chooses the innermost loops of a definition, by what kind of definition it is.
//!
//! | kind | innermost loops |
//! |---|---|
//! | pointwise, stencil, resampling, gather | vectors along the dimension that costs least, which is nearly always the row |
//! | tall stencil, integer sum down a column | the same, or a column of vectors at a time, where each row takes over from the one above |
//! | sum over a window | the same, with the domain inside, so that the sums stay in registers |
//! | sum along rows, running total | vectors along the domain, if its order is free |
//! | contraction | a register tile: a few vectors by a few rows |
//! | transpose | a square of vectors |
//! | scan | vectors across the scans |
//! | scatter | no vectors |

use indexmap::IndexSet;

use super::body::Body;
use super::choices::Knob;
use super::model::{Model, Rule};
use super::region::{self, Region};
use super::sweeps::{self, Sweep};
use super::work::{Work, lane_bytes};
use super::{MAX_CHANNELS, domains};
use crate::ir::loops::{Dependence, Nest};
use crate::ir::{DefinitionId, ExprId, Exprs, MAX_RANK, Op, Operator, Source, VarId};

/// A loop must be longer than this to be worth sliding along.
const SHORT_LOOP: i64 = 8;
/// The rows that a stencil must read to be worth computing down its columns.
const TALL_STENCIL: usize = 5;
/// The usual vector loop is kept unless another is so much cheaper.
const MARGIN: f64 = 0.8;
/// A tuner may try one that seems this many times dearer.
const DOUBT: f64 = 3.0;
/// The register tiles that it may try, in vectors and rows.
const OTHER_TILES: [[u32; 2]; 10] = [[3, 8], [4, 6], [2, 12], [4, 5], [3, 4], [2, 6], [2, 5], [2, 4], [4, 3], [1, 8]];
/// On a GPU, the steps of a row that lanes may share, and those of a domain that blocks may.
const MIN_LANE_STEPS: i64 = 32;
const MIN_BLOCK_STEPS: f64 = 256.0;
/// The points of a sum that fill a GPU by themselves, and of any other reduction that is worth several kernels.
const MANY_SUMS: f64 = 32_768.0;
pub const FEW_POINTS: f64 = 1024.0;

/// Loops are named by their positions among the definition's, after which come its taps.
#[derive(Clone, Default)]
pub struct Shape {
    /// The loop over vectors, or over a GPU's neighbouring threads.
    pub along: Option<usize>,
    pub is_vector: bool,
    /// A loop of a few iterations, which may be unrolled inside that.
    pub channels: Option<usize>,
    /// Loops over the domain that lie inside it.
    pub inner: Vec<usize>,
    /// The other loops, innermost first.
    pub outer: Vec<usize>,
    /// The one of those at which producers are computed.
    pub row: Option<usize>,
    pub block: Option<Block>,
    /// If it pays to have the loop over rows inside that over vectors, the share of the work that is then left.
    pub down_columns: Option<f64>,
    /// By loop, whether its iterations touch different points.
    free: Vec<bool>,
    /// An ordered loop that `rfactor` can share among threads.
    pub factorable: Option<usize>,
    /// Whether its point stays the same throughout the domain.
    pub is_sum: bool,
    /// At the root of a kernel, whether the threads share its domain too.
    pub shares_domain: bool,
    /// For each loop over the domain, how many of its steps a kernel unrolls.
    pub unrolled: Vec<i64>,
    /// What takes the place of all that, if it is at the root.
    pub sweep: Option<Sweep>,
}

/// Several rows that are computed together.
#[derive(Clone, Copy)]
pub struct Block {
    pub kind: BlockKind,
    pub width: u32,
    pub rows: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BlockKind {
    Contraction,
    /// It reads a contraction point by point, so its loops make room for that one's tiles.
    Consumer,
    Transpose,
}

impl Shape {
    pub fn is_free(&self, position: usize) -> bool {
        self.free.get(position) == Some(&true)
    }

    /// Whether tasks can share a loop.
    pub fn is_divisible(&self, position: usize) -> bool {
        self.is_free(position) || self.factorable == Some(position) && !self.inner.contains(&position)
    }

    /// Whether a GPU's threads share a loop, each with a patch of it.
    pub fn is_shared_out(&self, position: usize) -> bool {
        self.is_free(position) && self.channels != Some(position)
    }

    /// On a GPU, whether neighbouring lanes take neighbouring steps.
    pub fn sums_along_row(&self) -> bool {
        self.shares_domain && self.along.is_some_and(|at| !self.is_free(at))
    }

    /// The loops along which the threads of a block lie.
    pub fn axes(&self) -> [Option<usize>; 2] {
        [self.along, self.row.filter(|&at| self.is_shared_out(at))]
    }

    pub fn is_block(&self, kind: BlockKind) -> bool {
        self.block.is_some_and(|block| block.kind == kind)
    }

    fn with_block(mut self, row: usize, block: Block) -> Shape {
        self.outer.retain(|&at| at != row);
        self.outer.insert(0, row);
        Shape { row: Some(row), block: Some(block), ..self }
    }
}

fn nest_of(model: &Model, id: DefinitionId) -> Nest {
    // The test of dependences makes scratch nodes.
    let mut program = model.scratch.borrow_mut();
    let dependence = Dependence::of(&mut program, id, false, model.may_reorder_floats(id.stage));
    Nest::new(&program, id, dependence)
}

pub fn is_running_total(model: &Model, id: DefinitionId) -> bool {
    nest_of(model, id).scan_axis().is_some()
}

/// Whether a sum has two operands that each lack a coordinate of the other.
pub fn has_two_operands(exprs: &Exprs, body: &Body, domain: &[VarId], coordinates: &[VarId]) -> bool {
    let operands = body.reads.iter().filter(|read| domain.iter().any(|&var| exprs.uses(read.node, var)));
    let uses: Vec<Vec<bool>> =
        operands.take(8).map(|read| coordinates.iter().map(|&var| exprs.uses(read.node, var)).collect()).collect();
    let has_more = |a: &[bool], b: &[bool]| a.iter().zip(b).any(|(&a, &b)| a && !b);
    uses.iter().any(|a| uses.iter().any(|b| has_more(a, b) && has_more(b, a)))
}

struct Chooser<'a, 'm> {
    model: &'a Model<'m>,
    id: DefinitionId,
    body: &'a Body,
    loops: Region,
    /// With no innermost loop yet.
    base: Shape,
}

pub fn choose(model: &Model, id: DefinitionId) -> Shape {
    let mut nest = (id.index > 0 || model.program.recursion(id.stage).is_some()).then(|| nest_of(model, id));
    let sweep = nest.as_mut().and_then(|nest| sweeps::find(model, id, nest));
    let shape = Shape { sweep, ..innermost(model, id, nest.filter(|_| model.count_of_steps(id).is_none())) };
    if !model.device.is_gpu || id.index == 0 {
        return shape;
    }
    let loops = model.loops_over(id, &model.stages[&id.stage].region);
    let count = |is_free: bool| {
        (0..loops.len()).filter(|&at| shape.is_free(at) == is_free).map(|at| loops[at].extent() as f64).product::<f64>()
    };
    let (points, steps, has_lanes) = (count(true), count(false), shape.along.is_some_and(|at| !shape.is_free(at)));
    let shares_domain = shape.factorable.is_some()
        && match has_atomics(model, id) {
            true if shape.is_sum && shape.block.is_none() => {
                has_lanes || points < MANY_SUMS && steps >= MIN_BLOCK_STEPS
            }
            true if model.is_scatter(id) => points < MANY_SUMS && steps > FEW_POINTS,
            false if shape.is_sum && (FEW_POINTS..MANY_SUMS).contains(&points) => {
                loops[0].extent() as f64 >= MIN_BLOCK_STEPS && reads_along_rows(model, id)
            }
            is_atomic => {
                points < FEW_POINTS
                    && steps > FEW_POINTS
                    && (is_atomic || region::points(&model.stages[&id.stage].region) <= FEW_POINTS)
            }
        };
    let unrolled = if has_lanes { Vec::new() } else { domains::unrolled_steps(model, id, model.body(id)) };
    Shape { shares_domain, unrolled, ..shape }
}

/// Whether an update's first loop moves along the rows in memory of something that it reads.
fn reads_along_rows(model: &Model, id: DefinitionId) -> bool {
    let (body, exprs) = (model.body(id), &model.program.exprs);
    body.reads.iter().any(|read| {
        let dense = model.storage.get(&read.source).and_then(|storage| exprs[read.node].args.get(storage.dense));
        dense.is_some_and(|&coordinate| exprs.uses(coordinate, body.loops[0]))
    })
}

/// On a GPU, and each in one instruction.
pub fn has_atomics(model: &Model, id: DefinitionId) -> bool {
    let combiner = model.program.update_at(id).and_then(|update| model.program.combiner_of(update));
    model.program.element_types(id.stage).iter().all(|ty| ty.bits() == 32)
        && combiner.is_none_or(|combiner| combiner.operators(&model.program.exprs).is_some())
}

/// Without a `nest`, all loops are free.
fn innermost(model: &Model, id: DefinitionId, nest: Option<Nest>) -> Shape {
    let (stage, body) = (&model.stages[&id.stage], model.body(id));
    let loops = model.loops_over(id, &stage.region);
    let free: Vec<bool> =
        (0..loops.len()).map(|at| nest.as_ref().is_none_or(|nest| !nest.axes[at].is_ordered)).collect();
    let ordered: Vec<usize> = (0..loops.len()).filter(|&at| !free[at]).collect();
    let may_reorder = nest.as_ref().is_some_and(Nest::may_reorder);
    let pixels = model.storage[&Source::Stage(id.stage, 0)].pixels;
    let is_channels = |&at: &usize| match pixels {
        Some(pixels) => body.loops[at] == model.program.stage(id.stage).coords[pixels.within],
        None => free[at] && (2..=MAX_CHANNELS).contains(&loops[at].extent()),
    };
    let can_factor =
        may_reorder && pixels.is_none() && stage.region.len() + usize::from(model.device.is_gpu) < MAX_RANK;
    let factorable = ordered.last().copied().filter(|_| can_factor);
    let is_sum = body.stays_in(&model.program.exprs, ordered.iter().map(|&at| body.loops[at]));
    let base = Shape { channels: (0..loops.len()).find(is_channels), free, factorable, is_sum, ..Shape::default() };
    let chooser = Chooser { model, id, body, loops, base };
    if matches!(stage.rule, Rule::AsWritten) {
        return chooser.along(None, false);
    }

    let usual = chooser.usual_loop();
    if model.is_scatter(id) && !model.device.is_gpu {
        return chooser.along(usual.or(ordered.first().copied()), false);
    }
    // Threads that scatter to the channels of one bin then touch one line between them.
    if let Some(at) = chooser
        .base
        .channels
        .filter(|_| model.is_scatter(id) && model.storage[&Source::Stage(id.stage, 0)].inside.is_some())
    {
        return Shape { row: usual, channels: None, ..chooser.along(Some(at), true) };
    }
    if let Some(shape) = usual.and_then(|along| chooser.as_block(chooser.along(Some(along), true))) {
        return shape;
    }
    let mut others: Vec<usize> = chooser.long_free_loops().filter(|&at| Some(at) != usual).collect();
    if !model.device.is_gpu {
        let scan = nest.as_ref().and_then(Nest::scan_axis);
        others.extend(ordered.first().filter(|&&first| may_reorder || scan == Some(first)));
        others.extend(chooser.reorderable_tap());
    } else if let Some(&first) = ordered.first().filter(|_| is_sum && can_factor && has_atomics(model, id))
        && chooser.loops[first].extent() >= MIN_LANE_STEPS
    {
        if usual.is_none() {
            return chooser.along(Some(first), true);
        }
        others.push(first);
    }
    let scalar = chooser.along(ordered.first().copied().or(usual).filter(|_| !model.device.is_gpu), false);
    let first = usual.map_or(scalar.clone(), |along| chooser.along(Some(along), true));
    let cost = |shape: &Shape| Work::new(model, id, shape.clone(), &chooser.loops).totals.cost;
    let candidates = others.into_iter().map(|along| chooser.along(Some(along), true));
    let candidates = candidates.chain((!model.device.is_gpu).then_some(scalar));
    let mut shapes = vec![(MARGIN * cost(&first), first)];
    shapes.extend(candidates.map(|shape| (cost(&shape), shape)));
    shapes.sort_by(|a, b| a.0.total_cmp(&b.0));
    let likely = shapes.iter().skip(1).take_while(|it| it.0 < DOUBT * shapes[0].0).count();
    let shape = model.picker.pick(Knob::VectorLoop, id, &shapes[..=likely]).1;
    Shape { down_columns: chooser.down_columns(&shape), ..shape }
}

impl Chooser<'_, '_> {
    fn exprs(&self) -> &Exprs {
        &self.model.program.exprs
    }

    fn long_free_loops(&self) -> impl Iterator<Item = usize> {
        let is_long = |at: usize| self.loops[at].extent() > MAX_CHANNELS && self.base.channels != Some(at);
        (0..self.loops.len()).filter(move |&at| self.base.free[at] && is_long(at))
    }

    /// The one that moves the point along its rows in memory, or else the first.
    fn usual_loop(&self) -> Option<usize> {
        let dense = self.body.point.get(self.model.storage[&Source::Stage(self.id.stage, 0)].dense);
        let moves_point = |&at: &usize| dense.is_some_and(|&dense| self.exprs().uses(dense, self.body.loops[at]));
        self.long_free_loops().find(moves_point).or(self.long_free_loops().next())
    }

    /// The innermost tap, if there is one reduction and vectors may change its order.
    fn reorderable_tap(&self) -> Option<usize> {
        let first = self.body.taps.first().filter(|tap| self.model.private_reductions.contains(&tap.reduction))?;
        let is_alone = self.body.taps.iter().all(|tap| tap.reduction == first.reduction);
        let update = DefinitionId { stage: first.reduction, index: 1 };
        (is_alone && nest_of(self.model, update).may_reorder()).then_some(self.loops.len())
    }

    fn along(&self, along: Option<usize>, is_vector: bool) -> Shape {
        let base = &self.base;
        let rest = (0..self.loops.len()).filter(|&at| Some(at) != along && Some(at) != base.channels);
        let has_steps_inside = is_vector && base.is_sum && along.is_some_and(|along| base.is_free(along));
        let (inner, outer): (Vec<usize>, Vec<usize>) = rest.partition(|&at| has_steps_inside && !base.free[at]);
        let longest = outer.iter().copied().max_by_key(|&at| self.loops[at].extent());
        let row = outer.iter().copied().find(|&at| self.loops[at].extent() > SHORT_LOOP).or(longest);
        Shape { along, is_vector, inner, outer, row, ..base.clone() }
    }

    /// The compiler keeps in registers what an innermost loop would compute again, and slides integer sums.
    fn down_columns(&self, shape: &Shape) -> Option<f64> {
        let (exprs, is_plain) = (self.exprs(), self.id.index == 0 && shape.is_vector && !self.model.device.is_gpu);
        let row = self.body.loops
            [shape.row.filter(|&at| is_plain && shape.outer[0] == at && shape.is_free(shape.along.unwrap_or(at)))?];
        let mut rows = IndexSet::new();
        for read in &self.body.reads {
            let coordinate = *exprs[read.node].args.iter().find(|&&each| exprs.uses(each, row))?;
            let terms = exprs.linear(coordinate).terms;
            terms.iter().all(|&(atom, factor)| factor == 1 && exprs.as_var(atom).is_some()).then_some(())?;
            rows.insert((read.source, coordinate));
        }
        let is_integer = self.body.reads.iter().all(|read| exprs.scalar(read.node).is_integer());
        let is_flipped = || self.model.picker.flips(Knob::DownColumns, self.id);
        match (&self.body.taps[..], &self.body.reads[..]) {
            ([], _) if rows.len() > 1 && (rows.len() >= TALL_STENCIL) != is_flipped() => {
                Some(if is_integer { 0.45 } else { 0.9 })
            }
            ([tap], [_]) if is_integer && exprs.uses(rows[0].1, tap.var) => {
                let update = self.model.program.update_at(DefinitionId { stage: tap.reduction, index: 1 })?;
                let steps = self.model.bounds_of_var(tap.var).extent();
                (update.operator == Some(Operator::Each(Op::Add)) && steps > SHORT_LOOP).then(|| 4.0 / steps as f64)
            }
            _ => None,
        }
    }

    fn as_block(&self, shape: Shape) -> Option<Shape> {
        let (row, block) =
            self.contraction(&shape).or_else(|| self.consumer(&shape)).or_else(|| self.transpose(&shape))?;
        shape.outer.contains(&row).then(|| shape.with_block(row, block))
    }

    /// Every operand that vectors load is the same for all rows, and another is the same for all lanes.
    fn contraction(&self, shape: &Shape) -> Option<(usize, Block)> {
        let uses = |node: ExprId, at: usize| self.exprs().uses(node, self.body.loops[at]);
        let steps: f64 = shape.inner.iter().map(|&at| self.loops[at].extent() as f64).product();
        let along = shape.along.filter(|_| steps >= SHORT_LOOP as f64 && self.body.taps.is_empty())?;
        let operands =
            self.body.reads.iter().map(|read| read.node).filter(|&node| shape.inner.iter().any(|&at| uses(node, at)));
        let (vectors, scalars): (Vec<ExprId>, Vec<ExprId>) = operands.partition(|&node| uses(node, along));
        let is_across = |&at: &usize| {
            !vectors.is_empty()
                && vectors.iter().all(|&node| !uses(node, at))
                && scalars.iter().any(|&node| uses(node, at))
        };
        let row = self.long_free_loops().filter(|&at| at != along).find(is_across)?;

        let (device, types) = (&self.model.device, self.model.program.element_types(self.id.stage));
        let lanes = device.vector_bytes / types.iter().map(|&ty| lane_bytes(ty)).max()?;
        let vectors = (if types[0].is_float() { device.vector_registers / 8 } else { 2 } / types.len() as u32).max(1);
        let needed = (self.loops[along].extent() as u32).next_power_of_two();
        // Integers need registers for their products too.
        let most = if types[0].is_float() { 6 } else { 4 };
        let waste =
            |&rows: &u32| (self.loops[row].extent() as u32).next_multiple_of(rows) as f32 * (1.0 + 0.3 / rows as f32);
        let rows = (4..=most).min_by(|a, b| waste(a).total_cmp(&waste(b)))?;
        let mut tiles = vec![[vectors * lanes, rows]];
        let fits = |[vectors, rows]: &[u32; 2]| vectors * (rows + 1) <= device.vector_registers && !device.is_gpu;
        tiles.extend(OTHER_TILES.into_iter().filter(fits).map(|[vectors, rows]| [vectors * lanes, rows]));
        let [width, rows] = self.model.picker.pick(Knob::RegisterTile, self.id, &tiles);
        // A kernel's patches are chosen with its blocks.
        let [width, rows] = if device.is_gpu { [1, 1] } else { [width.min(needed), rows] };
        Some((row, Block { kind: BlockKind::Contraction, width, rows }))
    }

    fn consumer(&self, shape: &Shape) -> Option<(usize, Block)> {
        let reads = self.body.reads.iter().filter(|_| self.id.index == 0 && self.body.taps.is_empty());
        reads.filter(|read| *self.exprs()[read.node].args == *self.body.point).find_map(|read| {
            let id = self.model.program.definitions_of(read.source.stage()?).last()?;
            let theirs = self.model.stages[&id.stage].shapes.get(id.index)?;
            let block = theirs.block.filter(|block| block.kind != BlockKind::Transpose)?;
            let coords = &self.model.program.stage(id.stage).coords;
            let dimension = |at: usize| coords.iter().position(|&var| var == self.model.body(id).loops[at]);
            (dimension(theirs.along?) == shape.along).then_some(())?;
            Some((dimension(theirs.row?)?, Block { kind: BlockKind::Consumer, ..block }))
        })
    }

    /// A read goes down its source's columns as the vectors go along the row.
    fn transpose(&self, shape: &Shape) -> Option<(usize, Block)> {
        let is_plain = self.id.index == 0 && self.body.taps.is_empty() && !self.model.device.is_gpu;
        let (exprs, along) = (self.exprs(), self.body.loops[shape.along.filter(|_| is_plain)?]);
        let moves_by_one = |coordinate: ExprId, var: VarId| {
            let moving = exprs.linear(coordinate).take_terms(|atom, _| exprs.uses(atom, var)).terms;
            matches!(moving[..], [(atom, 1 | -1)] if exprs.as_var(atom) == Some(var))
        };
        self.body.reads.iter().filter(|read| exprs.uses(read.node, along)).find_map(|read| {
            let dense = *exprs[read.node].args.get(self.model.storage[&read.source].dense)?;
            let row = self.long_free_loops().find(|&at| moves_by_one(dense, self.body.loops[at]))?;
            let side = (self.model.device.vector_bytes / lane_bytes(exprs.scalar(read.node))).min(16);
            (!exprs.uses(dense, along)).then_some((row, Block { kind: BlockKind::Transpose, width: side, rows: side }))
        })
    }
}
