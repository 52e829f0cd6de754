//! Directives for a CPU.

use super::Writer;
use super::calls::Loops;
use super::steps::{Passes, Slabs};
use crate::auto::MAX_PIXEL_CHANNELS;
use crate::auto::body::Tap;
use crate::auto::choices::Knob;
use crate::auto::group::Group;
use crate::auto::model::Rule;
use crate::auto::region::Bounds;
use crate::auto::shape::BlockKind;
use crate::auto::tasks::{Level, Member, Tasks, sizes};
use crate::auto::work::lane_bytes;
use crate::ir::{Arg, DefinitionRef, LoopRef, Method, StageRef, Tail};

/// The most registers that a vector of the widest type may take.
const MAX_VECTOR_REGISTERS: u32 = 4;
const SHORT_SUM: i64 = 4;
pub(super) const LIGHT_OPERATIONS: usize = 48;
const LINE_BYTES: u32 = 64;
const CACHE_WAYS: u32 = 8;
const MIN_LANES: i64 = 4;
/// In each list, the first is the scheduler's own choice. The steps are those of a short scalar loop.
const SCALAR_STEPS: [i64; 3] = [4, 8, 2];
const LANE_FACTORS: [f64; 4] = [1.0, 2.0, 0.5, 4.0];
/// A definition with no more than this share of the work hardly gains from vectors.
const NEGLIGIBLE: f64 = 1e-4;

/// The loops of a definition, by position: those inside a task, and those over the tasks.
struct Cut {
    inside: Vec<Option<LoopRef>>,
    tasks: Vec<LoopRef>,
}

/// How many rows a definition computes at a time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rows {
    Few,
    Many,
    /// Many, in a loop that lies inside the one over vectors.
    DownColumns,
    /// Many, inside the loops over the domain.
    InsideSteps,
}

impl Writer<'_, '_, Tasks> {
    pub fn write_tasks(&mut self) {
        for group in &self.placed.groups {
            self.partial = None;
            let root = &group.members[0];
            self.declare(root);
            match group.best(self.model) {
                _ if !self.can_schedule(root) => {}
                Some((tiling, _)) => self.write_group(group, tiling),
                None if let Some(sweep) = &root.work.shape.sweep => self.write_sweep(root, sweep),
                None => self.write_member(root, &root.loops, Rows::Few),
            }
        }
    }

    fn write_group(&mut self, group: &Group<Tasks>, tiling: &Tasks) {
        let (model, root) = (self.model, &group.members[0]);
        let sizes = sizes::scaled(model, root.definition, &root.work.shape, &root.loops, &tiling.sizes);
        let is_parallel =
            tiling.is_parallel(model, &group.listed()) != model.picker.flips(Knob::Parallel, root.definition);
        let (task, row) = match self.passes(root) {
            Some(Passes::Tiles(tiles)) => self.write_tiles(root, &tiles, group.members.len() == 1, is_parallel),
            Some(Passes::Slabs(slabs)) => self.write_root(root, sizes, Some(slabs), is_parallel),
            None => self.write_root(root, sizes, None, is_parallel),
        };
        for (index, (member, part)) in group.members.iter().zip(&tiling.parts).enumerate().skip(1) {
            self.declare(member);
            let (inside, rows) = match part.level {
                Level::Task if tiling.has_steps(index) => (task, Rows::InsideSteps),
                Level::Task => (task, Rows::Many),
                Level::Row | Level::Sliding => (row, Rows::Few),
                Level::Step(search) => {
                    (Some(self.loops(&group.members[search]).at(group.members[search].work.shape.inner[0])), Rows::Many)
                }
            };
            self.place(member, part.level, task, inside);
            self.write_member(
                member,
                part.covered(),
                if member.goes_down_columns(part) { Rows::DownColumns } else { rows },
            );
        }
        self.stream(group);
    }

    /// Gives the loops over the tasks and over the rows.
    fn write_root(
        &mut self,
        root: &Member,
        mut sizes: Vec<i64>,
        slabs: Option<Slabs>,
        is_parallel: bool,
    ) -> (Option<LoopRef>, Option<LoopRef>) {
        let (shape, mut loops) = (&root.work.shape, self.loops(root));
        let mut extents = Vec::from_iter(root.loops.iter().map(|bounds| bounds.extent()));
        if let Some(slabs) = slabs {
            self.cut_slabs(root, &slabs, &mut loops, [&mut extents, &mut sizes]);
        }
        let is_cut = |at: usize| sizes[at] < extents[at];
        let factored = shape.factorable.filter(|&at| is_cut(at));
        let mut parts = None;
        if let Some(at) = factored {
            let region = &self.model.stages[&root.definition.stage].region;
            let mut made = self.calls.factor(loops, at, sizes[at], region.len());
            self.calls.add(Method::ComputeRoot, [Arg::Stage(made.stage)]);
            self.partial = Some((root.instance, made.stage));
            if let Some(first) = region.first().filter(|first| first.extent() >= MIN_LANES) {
                let lanes = self.lanes(root, first.extent());
                let merged: Vec<LoopRef> = (1..=region.len()).chain([0]).map(|at| made.merge.at(at)).collect();
                self.calls.by(Method::Vectorize, LoopRef::Of(DefinitionRef::Of(made.stage, 0), 0), lanes);
                self.calls.reorder(&mut made.merge, &merged);
                self.calls.by(Method::Vectorize, merged[0], lanes);
            }
            (loops, parts) = (made.partial, Some(made.parts));
        }
        let mut cut = Cut { inside: (0..sizes.len()).map(|at| Some(loops.at(at))).collect(), tasks: Vec::new() };
        for at in (0..sizes.len()).filter(|&at| is_cut(at) && Some(at) != factored) {
            let whole = loops.at(at);
            let (task, inside) = self.calls.cut(&mut loops, whole, sizes[at]);
            cut.tasks.push(task);
            cut.inside[at] = inside;
        }
        cut.tasks.extend(parts);
        let row = self.write_loops(root, &mut loops, &cut, &sizes, Rows::Many);
        let task = if is_parallel { self.calls.fuse(&cut.tasks) } else { cut.tasks.first().copied() };
        if let Some(task) = task.filter(|_| is_parallel) {
            self.calls.add(Method::Parallel, [Arg::Loop(task)]);
        }
        (task, row)
    }

    fn write_member(&mut self, member: &Member, covered: &[Bounds], rows: Rows) {
        let (mut loops, extents) = (self.loops(member), Vec::from_iter(covered.iter().map(|bounds| bounds.extent())));
        self.write_inside(member, &mut loops, &[], &extents, rows);
    }

    /// As `write_loops`, for loops that need no more cutting and are to lie inside those `around`.
    pub(super) fn write_inside(
        &mut self,
        member: &Member,
        loops: &mut Loops,
        around: &[LoopRef],
        extents: &[i64],
        rows: Rows,
    ) -> Option<LoopRef> {
        let cut = Cut { inside: (0..extents.len()).map(|at| Some(loops.at(at))).collect(), tasks: around.into() };
        self.write_loops(member, loops, &cut, extents, rows)
    }

    fn place(&mut self, member: &Member, level: Level, task: Option<LoopRef>, inside: Option<LoopRef>) {
        if member.definition.index > 0 {
            return;
        }
        let stage = Arg::Stage(self.stage(member.instance));
        let mut put = |inside: Method, outside: Method, at: Option<LoopRef>| match at {
            Some(at) => self.calls.add(inside, [stage.clone(), Arg::Loop(at)]),
            None => self.calls.add(outside, [stage.clone()]),
        };
        put(Method::ComputeAt, Method::ComputeRoot, inside);
        match level {
            Level::Task => {}
            Level::Row | Level::Step(_) => _ = put(Method::HoistStorage, Method::HoistStorageRoot, task),
            Level::Sliding => _ = put(Method::StoreAt, Method::StoreRoot, task),
        }
    }

    /// Orders the loops, and vectorizes and unrolls the innermost. Gives the loop over rows.
    fn write_loops(
        &mut self,
        member: &Member,
        loops: &mut Loops,
        cut: &Cut,
        extents: &[i64],
        rows: Rows,
    ) -> Option<LoopRef> {
        let (shape, mut inside) = (&member.work.shape, cut.inside.clone());
        let (picker, id, down_columns) = (&self.model.picker, member.definition, rows == Rows::DownColumns);
        let may_join = |&at: &usize| rows == Rows::Many && shape.is_vector && shape.is_free(at) && extents[at] >= 8;
        let together = shape
            .block
            .map(|block| block.rows)
            .or_else(|| shape.row.filter(may_join).and_then(|_| self.rows_together(member)));
        let mut copies = None;
        if let Some((count, at)) = together.zip(shape.row)
            && let Some(rows) = inside[at]
        {
            let (blocks, within) = self.calls.split(loops, rows, count.into());
            (inside[at], copies) = (Some(blocks), Some((within, count)));
        }
        let of = |at: Option<usize>| at.and_then(|at| inside.get(at).copied().flatten());
        let channels = shape.channels.filter(|&at| Some(at) != self.interleaved_loop(member));
        let is_unrolled = |&at: &usize| (2..=MAX_PIXEL_CHANNELS).contains(&extents[at]);
        let unrolled = channels.filter(is_unrolled).filter(|_| member.unrolls_channels(self.model));
        // Vectors take several times as long to compile.
        let is_vector = shape.is_vector && member.work.totals.cost > NEGLIGIBLE * self.work;
        let lanes = shape.along.filter(|_| is_vector).map(|at| match shape.block {
            Some(block) if block.kind != BlockKind::Consumer => block.width.into(),
            _ => self.tuned_lanes(member, self.extent_of(member, extents, at)),
        });

        // Sums stay in registers if their lanes lie inside the loops over the domain.
        let (mut along, mut vector) = (of(shape.along), of(shape.along));
        let (inner, outermost): (Vec<usize>, &[usize]) = match rows {
            Rows::DownColumns => (shape.row.into_iter().collect(), &[]),
            Rows::InsideSteps => (Vec::new(), &shape.inner),
            Rows::Few | Rows::Many => (shape.inner.clone(), &[]),
        };
        let mut parity = None;
        if let Some((whole, lanes)) = along.zip(lanes).filter(|_| !inner.is_empty()) {
            let (vectors, within) = self.calls.split(loops, whole, lanes);
            (along, vector) = (Some(vectors), Some(within));
        } else if let Some(whole) = along.filter(|&whole| lanes.is_some() && self.goes_by_pairs(member, loops, whole)) {
            self.calls.add(Method::AlignBounds, [Arg::Loop(whole), Arg::Number(2), Arg::Number(0)]);
            let (pairs, within) = self.calls.split(loops, whole, 2);
            (along, vector, parity) = (Some(pairs), Some(pairs), Some(within));
        }
        let is_tile = !shape.is_block(BlockKind::Consumer);
        let rows = copies.map(|(rows, _)| rows);
        let mut order: Vec<LoopRef> = Vec::new();
        order.extend(
            [parity, of(unrolled), vector.filter(|_| vector != along), rows.filter(|_| is_tile)].into_iter().flatten(),
        );
        order.extend(inner.iter().filter_map(|&at| inside[at]));
        order.extend(
            [along, of(channels.filter(|_| unrolled.is_none())), rows.filter(|_| !is_tile)].into_iter().flatten(),
        );
        order.extend(
            shape
                .outer
                .iter()
                .filter(|at| !inner.contains(at))
                .chain(outermost)
                .filter_map(|&at| inside[at])
                .chain(cut.tasks.iter().copied()),
        );
        self.calls.reorder(loops, &order);

        if let Some(lanes) = lanes {
            self.calls.by(Method::Vectorize, vector.unwrap_or_else(|| loop_of(self.model.body(id).taps[0])), lanes);
        }
        if let Some((whole, at)) =
            along.zip(shape.along).filter(|_| lanes.is_some() && parity.is_none() && cut.tasks.is_empty())
            && member.can_grow(self.model, at)
        {
            // Only `vectorize` shifts its last vector inwards by itself. A split would leave a scalar tail.
            let usual = (vector != along).then_some(Tail::ShiftInwards);
            if let Some(tail) = picker.pick(Knob::Tail, id, &[usual, Some(Tail::RoundUp)]) {
                self.calls.add(Method::Tail, [Arg::Loop(whole), Arg::Tail(tail)]);
            }
        }
        if let Some(parity) = parity {
            self.calls.by(Method::Unroll, parity, 2);
        }
        if along.is_some() && lanes.is_some() && !down_columns && outermost.is_empty() {
            self.unroll_sum(member, of(shape.inner.first().copied()));
        }
        let is_small_scatter = !shape.is_vector && member.work.size() < 32 && member.definition.index > 0;
        if let Some(steps) = along.filter(|_| is_small_scatter && shape.along.is_some_and(|at| extents[at] > 64)) {
            self.calls.by(Method::Unroll, steps, picker.pick(Knob::UnrolledSteps, id, &SCALAR_STEPS));
        }
        if let Some((channels, at)) = of(unrolled).zip(unrolled) {
            self.calls.by(Method::Unroll, channels, extents[at]);
        }
        if let Some((rows, count)) =
            copies.filter(|_| is_tile && (shape.block.is_some() || !member.work.totals.gathers_columns))
        {
            self.calls.by(Method::Unroll, rows, count.into());
        }
        of(shape.row)
    }

    /// How many rows go inside the loop over vectors, to share loads or indices, if more than one.
    fn rows_together(&self, member: &Member) -> Option<u32> {
        let (work, totals) = (&member.work, member.work.totals);
        let shares_sums =
            work.shape.down_columns.is_some_and(|kept| kept < 0.5) && work.taps() == 0 && totals.clamped == 0;
        let counts = match () {
            () if totals.gathers_columns => [8, 4, 16, 1],
            () if shares_sums && totals.operations <= 2 * LIGHT_OPERATIONS => [4, 2, 1, 8],
            () => [1, 2, 4, 8],
        };
        Some(self.model.picker.pick(Knob::UnrolledRows, member.definition, &counts)).filter(|&rows| rows > 1)
    }

    /// Unrolls the innermost loop of a sum inside the vector loop: `own` if it has that, or else an inline reduction's.
    fn unroll_sum(&mut self, member: &Member, own: Option<LoopRef>) {
        let (model, id, work) = (self.model, member.definition, &member.work);
        let tap = model.body(id).taps.first().filter(|tap| model.private_reductions.contains(&tap.reduction));
        let own = own.map(|own| (own, member.loops[work.shape.inner[0]].extent()));
        let Some((steps, extent)) = own.or(tap.map(|&tap| (loop_of(tap), model.bounds_of_var(tap.var).extent())))
        else {
            return;
        };
        let is_float = model.program.element_types(id.stage)[0].is_float();
        let usual = match () {
            () if work.totals.operations > LIGHT_OPERATIONS => 1,
            () if extent <= SHORT_SUM => extent,
            () if work.shape.is_block(BlockKind::Contraction) && is_float && extent >= 4 * SHORT_SUM => SHORT_SUM,
            // Neighbouring steps load a square, which shuffles transpose.
            () if work.totals.has_strides => CACHE_WAYS.into(),
            () => 1,
        };
        if let count @ 2.. = model.picker.pick(Knob::UnrolledSteps, id, &[usual, 4, 2, 1, 8]) {
            self.calls.by(Method::Unroll, steps, count);
        }
    }

    /// `along` is the loop that is to be vectorized.
    fn goes_by_pairs(&self, member: &Member, loops: &Loops, along: LoopRef) -> bool {
        let (model, id) = (self.model, member.definition.stage);
        let stage = &model.stages[&id];
        let may_grow = stage.bodies.len() == 1 && !stage.has_effects && matches!(stage.rule, Rule::Free);
        may_grow
            && member.work.shape.along.map(|at| loops.at(at)) == Some(along)
            && member.work.goes_by_pairs(&model.program.exprs)
    }

    fn extent_of(&self, member: &Member, extents: &[i64], position: usize) -> i64 {
        let tap = || self.model.bounds_of_var(self.model.body(member.definition).taps[0].var).extent();
        extents.get(position).copied().unwrap_or_else(tap)
    }

    pub(super) fn tuned_lanes(&self, member: &Member, extent: i64) -> i64 {
        let factor = self.model.picker.pick(Knob::Lanes, member.definition, &LANE_FACTORS);
        ((self.lanes(member, extent) as f64 * factor) as i64).clamp(2, 1 << extent.max(MIN_LANES).ilog2())
    }

    /// Enough for a whole register of the narrowest type that is loaded or stored.
    fn lanes(&self, member: &Member, extent: i64) -> i64 {
        let (program, register) = (&self.model.program, self.model.device.vector_bytes);
        let (loaded, held) = member.work.element_bytes(&program.exprs);
        let stored = || program.element_types(member.definition.stage).into_iter().map(lane_bytes);
        let (narrowest, widest) = (stored().chain(loaded).min().unwrap_or(1), stored().chain(held).max().unwrap_or(1));
        let shape = &member.work.shape;
        // A loop that does little takes a cache line at each step.
        let is_light = member.work.totals.operations <= LIGHT_OPERATIONS
            && (shape.down_columns.is_none() || member.work.taps() > 0)
            && extent >= 256;
        let step = if is_light { register.max(LINE_BYTES) } else { register };
        let is_sum = member.work.has_taps() && member.work.totals.operations <= LIGHT_OPERATIONS;
        let lanes = match shape.along.is_some_and(|at| shape.is_free(at)) {
            // Each lane has a cache line of its own, and those may share a set.
            true if is_sum && member.work.totals.has_strides => (register / widest).min(CACHE_WAYS),
            // Each step waits for the last, so several registers take turns.
            true if is_sum
                && member.work.totals.clamped == 0
                && shape.down_columns.is_none()
                && extent >= i64::from(2 * MAX_VECTOR_REGISTERS * register / widest) =>
            {
                MAX_VECTOR_REGISTERS * register / widest
            }
            true => (step / narrowest).min(MAX_VECTOR_REGISTERS * register / widest),
            // Each vector of a sum or a scan waits for the one before.
            false => 2 * register / widest,
        };
        i64::from(lanes).min(1 << extent.max(MIN_LANES).ilog2())
    }

    fn stream(&mut self, group: &Group<Tasks>) {
        let (model, root) = (self.model, &group.members[0]);
        let (id, stage) = (root.definition.stage, &model.stages[&root.definition.stage]);
        let is_final = model.task.signature.outputs.contains(&id);
        let is_worth_it = is_final && model.device.is_worth_streaming(model.bytes_of(root.definition.stage));
        if stage.bodies.len() == 1 && is_worth_it != model.picker.flips(Knob::Streaming, root.definition) {
            let stage = Arg::Stage(self.stage(root.instance));
            self.calls.add(Method::StreamStores, [stage]);
        }
    }
}

fn loop_of(tap: Tap) -> LoopRef {
    LoopRef::Of(DefinitionRef::Of(StageRef::Algorithm(tap.reduction), 1), tap.position)
}
