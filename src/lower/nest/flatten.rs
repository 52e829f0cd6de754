//! Turns a definition at one point into loads and stores.

use tintype_runtime::abi::TIN_ERROR_REQUIREMENT;

use super::combining::Combining;
use super::invariants::{Accumulators, Invariant, Search, reductions_in};
use super::loops::reduction_partitioning;
use super::reads::{Read, uses_floats};
use super::stencils::regroup;
use super::{Builder, Layout};
use crate::ir::loops::{Axes, Axis};
use crate::ir::{
    Block, DefinitionId, ExprId, Exprs, Interval, Loop, LoopKind, Map, Memory, Message, Op, RemarkId, Rewriter, Scalar,
    Source, Span, StageId, State, Stmt, StoreMode, Type, VarId, dimension_name, push_guarded, recurse, shown_as,
};
use crate::lower::inline::{Definition, Operators, Prelude};

/// What a definition's values go to.
#[derive(Clone, Copy)]
enum Target {
    Stage,
    /// The accumulators of the inline reduction with this number, and the stage behind it.
    Local(u32, StageId),
}

struct Flattener<'b, 'a> {
    builder: &'b mut Builder<'a>,
    id: DefinitionId,
    on_gpu: bool,
    is_vectorized: bool,
    done: Map<ExprId, ExprId>,
    accumulators: Accumulators,
    /// Of the vectorized loop that the reductions being built have left.
    spare_lanes: Option<i64>,
    /// Whether the reduction being built has taken those.
    uses_spare_lanes: bool,
}

impl Builder<'_> {
    /// Runs a definition where its variables have `values`, and the early parts of its condition hold.
    pub(super) fn evaluate(&mut self, id: DefinitionId, values: &[ExprId], built: Accumulators, out: &mut Block) {
        if self.is_trial {
            return;
        }
        let definition = self.definition(id);
        let conditions = definition.condition_parts(self.exprs).1;
        let mut flattener = Flattener { accumulators: built, ..Flattener::new(self, id, values) };
        flattener.run(definition, &conditions, Target::Stage, out);
        let size = flattener.done.len();
        self.check_unrolled_size(id, size, None);
    }

    /// Works out some of a definition's inline reductions, which use only those of `values` that are settled.
    pub(super) fn evaluate_ahead(
        &mut self,
        id: DefinitionId,
        values: &[ExprId],
        reductions: &[Invariant],
        spare_lanes: Option<i64>,
        built: &mut Accumulators,
        out: &mut Block,
    ) {
        if self.is_trial {
            return;
        }
        let accumulators = std::mem::take(built);
        let mut flattener = Flattener { accumulators, spare_lanes, ..Flattener::new(self, id, values) };
        reductions.iter().for_each(|each| flattener.reduction(each.reduction, &each.within, out));
        *built = flattener.accumulators;
    }

    /// Runs the checks and prints in the coordinates that an extern stage reads, at each point of `dims`. Loops
    /// around have fixed the later coordinates at `outer`.
    pub(super) fn run_remarks(&mut self, id: DefinitionId, dims: &[Interval], outer: &[ExprId], out: &mut Block) {
        let Some((dim, inner)) = dims.split_last() else {
            let (preludes, mut flattener) = (&self.definition(id).before_values, Flattener::new(self, id, outer));
            return preludes.iter().for_each(|prelude| flattener.prelude(prelude, out));
        };
        let (end, mut body) = (self.exprs.add(dim.hi, 1), Block::new());
        let var = self.exprs.new_loop_var(dimension_name(inner.len()), dim.lo, end);
        let point = [&[self.exprs.var(var)], outer].concat();
        self.run_remarks(id, inner, &point, &mut body);
        out.extend((!body.is_empty()).then(|| Stmt::For(Loop::new(var, dim.lo, end, LoopKind::Serial, body))));
    }
}

impl<'b, 'a> Flattener<'b, 'a> {
    fn new(builder: &'b mut Builder<'a>, id: DefinitionId, values: &[ExprId]) -> Self {
        let variables = builder.variables(id).into_iter().zip(values);
        let done = variables.map(|(var, &value)| (builder.exprs.var(var), value)).collect();
        let is_vectorized = builder.open.iter().any(|open| builder.plan.axis(open.site).kind == LoopKind::Vector);
        Flattener {
            on_gpu: builder.plan.runs_on_gpu(id),
            is_vectorized,
            builder,
            id,
            done,
            accumulators: Map::default(),
            spare_lanes: None,
            uses_spare_lanes: false,
        }
    }

    fn run(&mut self, definition: &Definition, conditions: &[ExprId], target: Target, out: &mut Block) {
        definition.before_condition.iter().for_each(|prelude| self.prelude(prelude, out));
        let conditions: Vec<ExprId> = conditions.iter().map(|&condition| self.flat(condition)).collect();
        let (condition, mut then) = (self.builder.exprs.all(conditions), Block::new());
        definition.before_values.iter().for_each(|prelude| self.prelude(prelude, &mut then));
        let state = if let Target::Local(number, _) = target { self.accumulators[&number].clone() } else { Vec::new() };
        then.extend(self.builder.describe_store(self.id, state.first().copied()));
        // A loop that ends early goes on while any lane does, if a step is harmless in the others.
        let exprs = &mut *self.builder.exprs;
        let ends_early =
            self.is_vectorized && !self.on_gpu && state.iter().any(|&buffer| exprs.uses(condition, buffer));
        let is_loose = ends_early && is_harmless(exprs, definition);
        state.iter().filter(|_| is_loose).for_each(|&buffer| exprs.set_guards_loosely(buffer));
        self.store(definition, target, is_loose.then_some(condition), &mut then);
        push_guarded(self.builder.exprs, out, condition, then);
    }

    /// The old values stay unless the condition `only_if` holds.
    fn store(&mut self, definition: &Definition, target: Target, only_if: Option<ExprId>, out: &mut Block) {
        let (id, count) = (self.id, definition.values.len());
        let layouts: Vec<Layout> = match target {
            Target::Stage => {
                (0..count).map(|value| self.builder.layouts[&Source::Stage(id.stage, value as u8)].clone()).collect()
            }
            Target::Local(number, _) => {
                self.accumulators[&number].iter().map(|&var| Layout::new(var, vec![], vec![])).collect()
            }
        };
        let mut point: Vec<ExprId> = definition.point.iter().map(|&coordinate| self.flat(coordinate)).collect();
        let has_gpu_lanes = self.builder.plan.nest(id).loops().any(|it| it.is_ordered && it.kind == LoopKind::GpuLanes);
        let is_whole_stage = matches!(target, Target::Stage) && (!self.on_gpu || has_gpu_lanes);
        let scan = self.builder.plan.nest(id).vectorized_scan().filter(|_| is_whole_stage);
        let (mut values, scan) = match (scan, &self.builder.exprs.args(definition.values[0])[..]) {
            (Some(scan), &[term, previous]) => (vec![term], Some(StoreMode::Scan(scan.operator, self.flat(previous)))),
            _ => (definition.values.clone(), None),
        };
        regroup(self.builder.exprs, &mut values);
        values.iter_mut().for_each(|value| *value = self.flat(*value));
        let owner = if let Target::Local(_, stage) = target { stage } else { id.stage };
        let is_exact = self.builder.plan.exact.contains(&owner) || self.builder.definitions[&id.stage].is_exact;
        self.builder.parts.exact_buffers.extend(layouts.iter().map(|layout| layout.buffer).filter(|_| is_exact));
        let is_streamed = self.builder.plan.streamed.contains(&id.stage);
        if matches!(target, Target::Stage) {
            self.builder.record_changes(id, &point, &values, out);
        }
        let (plan, exprs) = (self.builder.plan, &mut *self.builder.exprs);
        let nest = if let Target::Local(_, stage) = target { &plan.inline_reductions[&stage] } else { plan.nest(id) };
        for (d, coordinate) in point.iter_mut().enumerate() {
            // All of a tuple is worked out before any of it changes.
            let is_saved = layouts[..count - 1].iter().any(|layout| exprs.uses(*coordinate, layout.buffer));
            if is_saved {
                *coordinate = saved(exprs, "place", *coordinate, out).1;
            }
            if (is_saved || self.on_gpu) && uses_floats(exprs, definition.point[d]) {
                *coordinate = exprs.clamp(*coordinate, layouts[0].dims[d].lo, layouts[0].dims[d].hi);
            }
        }
        let places = Vec::from_iter(layouts.iter().map(|layout| (layout.buffer, layout.index(exprs, &point))));
        let old = |exprs: &mut Exprs, values: &[ExprId], at: usize| {
            exprs.load(exprs.ty(values[at]), places[at].0, places[at].1)
        };
        let is_streamed = is_streamed && matches!(target, Target::Stage);
        let mut modes = vec![scan.unwrap_or(if is_streamed { StoreMode::Stream } else { StoreMode::Assign }); count];
        match &definition.operator {
            Some(Operators::Each(operators)) => {
                for (at, &operator) in operators.iter().enumerate() {
                    modes[at] =
                        if self.uses_spare_lanes { StoreMode::Combine(operator) } else { nest.store_mode(operator) };
                    if modes[at] == StoreMode::Assign {
                        let old = old(exprs, &values, at);
                        values[at] = exprs.binary(operator, values[at], old);
                    }
                }
            }
            Some(Operators::Combiner(combiner)) => {
                let in_any_order = combiner.unordered.as_ref().filter(|_| !nest.keeps_order || nest.is_atomic());
                let earlier = Vec::from_iter((0..count).map(|at| old(exprs, &values, at)));
                values = combiner.apply(
                    exprs,
                    in_any_order.unwrap_or(&combiner.values),
                    [&earlier, &values],
                    Exprs::substitute,
                );
                if nest.is_atomic() && count == 1 {
                    modes[0] = StoreMode::Exclusive;
                }
            }
            None => {}
        }
        if let Some(condition) = only_if {
            for at in 0..count {
                let old = old(exprs, &values, at);
                values[at] = exprs.select(condition, values[at], old);
            }
        }
        store_together(exprs, &places, values, out);
        let stores = out.len() - count;
        for (store, chosen) in out[stores..].iter_mut().zip(modes) {
            if let Stmt::Store { mode, .. } = store {
                *mode = chosen;
            }
        }
    }

    fn prelude(&mut self, prelude: &Prelude, out: &mut Block) {
        match *prelude {
            Prelude::Remark { id, is_failure, condition, ref shown } => {
                self.remark(id, is_failure, condition, shown, out)
            }
            Prelude::Accounted(_) | Prelude::Guarded { .. } => {}
            Prelude::Reduction { .. } => self.reduction(prelude, &[], out),
        }
    }

    /// Builds a reduction, unless that has been done. It reads nothing if a span of `within` is empty.
    fn reduction(&mut self, reduction: &Prelude, within: &[Span], out: &mut Block) {
        let &Prelude::Reduction { number, stage, ref start, ref update } = reduction else { return };
        if self.accumulators.contains_key(&number) {
            return;
        }
        let name = &self.builder.program.stage(stage).name;
        let start: Vec<ExprId> = start.iter().map(|&value| self.flat(value)).collect();
        let (exprs, mut work) = (&mut *self.builder.exprs, Block::new());
        let is_reached = have_points(exprs, within);
        let accumulator = |value: ExprId| {
            if exprs.as_bool(is_reached) == Some(true) || !exprs.reads_memory(value) {
                return saved(exprs, name, value, out).0;
            }
            let (zero, first) = (exprs.constant(exprs.ty(value), 0), exprs.idx(0));
            let buffer = saved(exprs, name, zero, out).0;
            work.push(Stmt::store(buffer, first, value));
            buffer
        };
        self.accumulators.insert(number, start.iter().copied().map(accumulator).collect());
        recurse(|| self.reduce(update, number, stage, &mut work));
        push_guarded(self.builder.exprs, out, is_reached, work);

        // Only the loop's own branch may be loose, so later ones get a copy of its result.
        let (exprs, accumulators) =
            (&mut *self.builder.exprs, self.accumulators.get_mut(&number).expect("it was added"));
        for (buffer, &value) in accumulators.iter_mut().zip(&start) {
            if exprs[*buffer].guards_loosely {
                self.done.retain(|_, &mut flat| !exprs.uses(flat, *buffer));
                let first = exprs.idx(0);
                let result = exprs.load(exprs.ty(value), *buffer, first);
                *buffer = saved(exprs, name, result, out).0;
            }
        }
    }

    /// Builds the reductions inside `update` that depend neither on its state, nor on its loops that are still to be opened.
    fn hoist(&mut self, update: &Definition, target: Target, axes: &Axes, out: &mut Block) {
        if reductions_in(update).all(|number| self.accumulators.contains_key(&number)) {
            return;
        }
        let (exprs, mut moving) = (&mut *self.builder.exprs, Vec::new());
        for (span, values) in update.spans.iter().zip(axes.covered(exprs).0) {
            if values.lo == values.hi {
                self.done.insert(exprs.var(span.var), values.lo);
            } else {
                moving.push(span.var);
            }
        }
        let (built, running) =
            (&self.accumulators, if let Target::Local(number, _) = target { Some(number) } else { None });
        let mut search = Search { exprs, built, running, is_computed: &|_| true, moving, found: Vec::new() };
        search.run(update, exprs.as_bool(update.condition) == Some(true), &update.spans);
        search.found.into_iter().for_each(|each| self.reduction(each.reduction, &each.within, out));
    }

    /// The loops of an inline reduction, whose coordinates inlining has already fixed.
    fn reduce(&mut self, update: &Definition, number: u32, stage: StageId, out: &mut Block) {
        let (nest, exprs) = (&self.builder.plan.inline_reductions[&stage], &mut *self.builder.exprs);
        let mut ranges =
            Vec::from_iter(update.spans.iter().map(|span| Interval::from_extent(exprs, span.min, span.extent)));
        ranges.resize(nest.demands.len(), Interval::point(exprs.idx(0)));
        let (mut axes, mut body) =
            (Axes::new(exprs, nest, &ranges, self.on_gpu, |_| unreachable!("it would be stored")), Block::new());
        // Splits and fuses take it that no dimension is empty.
        let spans = if nest.transforms.is_empty() { &[][..] } else { &update.spans };
        let has_points = have_points(exprs, spans);
        nest.loops().take_while(|axis| !axis.is_reduction).for_each(|_| axes.open(exprs, None));
        let loops: Vec<&Axis> = nest.loops().filter(|axis| axis.is_reduction).collect();
        self.reduce_in(&loops, &mut axes, &[], update, Target::Local(number, stage), &mut body);
        if let (Some(Operators::Combiner(combiner)), Some(_)) = (&update.operator, nest.combining_lanes()) {
            let Builder { exprs, unordered, parts, .. } = self.builder;
            Combining { buffers: &self.accumulators[&number], combiner, unordered, is_in_bounds: true }
                .give_lanes_parts(exprs, &mut body, &mut parts.warnings);
        }
        push_guarded(self.builder.exprs, out, has_points, body);
    }

    /// `loops` are those that are not yet open, and `tested` the guards that hold around them.
    fn reduce_in(
        &mut self,
        loops: &[&Axis],
        axes: &mut Axes,
        tested: &[ExprId],
        update: &Definition,
        target: Target,
        out: &mut Block,
    ) {
        let exprs = &mut *self.builder.exprs;
        let Some((&axis, inner)) = loops.split_first() else {
            for (span, value) in update.spans.iter().zip(axes.covered(exprs).0) {
                self.done.insert(exprs.var(span.var), value.lo);
            }
            return self.run(update, &[update.condition], target, out);
        };
        self.hoist(update, target, axes, out);
        let exprs = &mut *self.builder.exprs;
        let (zero, mut end) = (exprs.idx(0), axes.next_extent());
        let var = exprs.new_loop_var(axis.name.clone(), zero, end);
        exprs.set_location(var, Some(axis.partitioning.map_or(axis.location, |asked| asked.location)));
        axes.open(exprs, Some(var));
        let (guards, mut conditions) = (axes.covered(exprs).1, Vec::new());
        for &guard in guards.iter().filter(|guard| !tested.contains(guard)) {
            match axes.guard_as_end(exprs, end, guard) {
                Some(earlier) => end = earlier,
                None => conditions.push(guard),
            }
        }
        let (copies, was_vectorized) = (self.builder.copies, self.is_vectorized);
        // A vector has one dimension.
        let kind = if axis.kind == LoopKind::Vector && was_vectorized { LoopKind::Unrolled } else { axis.kind };
        self.is_vectorized |= kind == LoopKind::Vector;
        self.builder.count_copies(axis, end, self.on_gpu);
        let (mut inside, mut body) = (Block::new(), Block::new());
        let lanes = self.lanes_for(update, target, end).filter(|_| inner.is_empty());
        self.uses_spare_lanes = lanes.is_some();
        self.reduce_in(inner, axes, &guards, update, target, &mut inside);
        self.uses_spare_lanes = false;
        self.builder.check_unrolled_size(self.id, self.done.len(), Some(axis));
        (self.builder.copies, self.is_vectorized) = (copies, was_vectorized);

        let exprs = &mut *self.builder.exprs;
        let condition = exprs.all(conditions);
        push_guarded(exprs, &mut body, condition, inside);
        let partitioning = axis.partitioning.map_or(reduction_partitioning(exprs.as_idx(end)), |asked| asked.value);
        let each = Loop { partitioning, ..Loop::new(var, zero, end, kind, body) };
        out.push(if let Some(lanes) = lanes { in_vectors(exprs, &each, lanes) } else { Stmt::For(each) });
    }

    /// The spare lanes, if a plain reduction whose innermost loop ends at `end` can use them in their loop's place.
    fn lanes_for(&self, update: &Definition, target: Target, end: ExprId) -> Option<i64> {
        let (Target::Local(_, stage), exprs) = (target, &self.builder.exprs) else { return None };
        let nest = &self.builder.plan.inline_reductions[&stage];
        let is_plain = nest.transforms.is_empty()
            && matches!(update.operator, Some(Operators::Each(_)))
            && exprs.as_bool(update.condition) == Some(true)
            && reductions_in(update).all(|number| self.accumulators.contains_key(&number));
        self.spare_lanes.filter(|&lanes| {
            is_plain && !self.is_vectorized && nest.may_reorder() && exprs.upper_bound(end) >= lanes.into()
        })
    }

    fn remark(&mut self, id: RemarkId, is_failure: bool, condition: ExprId, shown: &[ExprId], out: &mut Block) {
        let remark = &self.builder.program.remarks[id.index()];
        if self.on_gpu && !is_failure && !self.builder.check_kernel_print(self.id, remark.location) {
            return;
        }
        let (condition, shown) =
            (self.flat(condition), shown.iter().map(|&value| self.flat(value)).collect::<Vec<_>>());
        let exprs = &mut *self.builder.exprs;
        let format = remark.format(is_failure, shown.iter().map(|&value| exprs.scalar(value)));
        let values = shown.into_iter().map(|value| exprs.cast(shown_as(exprs.scalar(value)).0, value)).collect();
        let (always, message) = (exprs.bool(true), Message { format, values });
        match is_failure {
            true => self.builder.require(always, condition, TIN_ERROR_REQUIREMENT, message, out),
            false => push_guarded(exprs, out, condition, vec![Stmt::Print(message)]),
        }
    }

    fn flat(&mut self, root: ExprId) -> ExprId {
        let Builder { program, definitions, layouts, stepping, exprs, facts, parts, .. } = self.builder;
        let step = |exprs: &mut Exprs, node, args: &[ExprId]| match exprs.op(node) {
            Op::Call(source) if let Some(State { stage, value: None }) = program.state(source) => {
                exprs.cast(Scalar::I32, stepping[&stage].number.expect("it is read within a step"))
            }
            Op::Call(source @ Source::Stage(stage, _)) if program.recursion(stage).is_some() => {
                let mut point = args.to_vec();
                let layout = &layouts[&source].straightened(exprs, &mut point);
                let own = if stage == self.id.stage { &program.stage(stage).coords[..] } else { &[] };
                let read = Read { call: node, layout, point }.kept_in_storage(exprs, own);
                match self.is_vectorized && !self.on_gpu {
                    true => read.for_vectors(exprs, &layout.dims, false, &mut parts.assumptions),
                    false => read.plain(exprs),
                }
            }
            Op::Call(source) => {
                let read = Read { call: node, layout: &layouts[&source], point: args.to_vec() };
                match source {
                    _ if self.on_gpu => read.in_kernel(exprs),
                    Source::Input(input) if self.is_vectorized => {
                        let of_state = program.state(source).map(|state| definitions[&state.stage].domain.clone());
                        let mut dims = of_state.unwrap_or_else(|| program.input(input).dims(exprs));
                        dims.iter_mut().for_each(|dim| *dim = facts.apply_to(exprs, *dim));
                        read.for_vectors(exprs, &dims, program.state(source).is_some(), &mut parts.assumptions)
                    }
                    _ => read.plain(exprs),
                }
            }
            Op::Local(number, value) => {
                let first = exprs.idx(0);
                exprs.load(exprs.ty(node), self.accumulators[&number][usize::from(value)], first)
            }
            // Only now is it still known that a coordinate fits 32 bits.
            Op::Cast
                if exprs.scalar(node).is_float()
                    && exprs.ty(args[0]) == Type::IDX
                    && exprs.range(exprs[node].args[0]).fits(Scalar::I32) =>
            {
                let narrow = exprs.cast(Scalar::I32, args[0]);
                exprs.rebuild(node, &[narrow])
            }
            _ => exprs.rebuild(node, args),
        };
        exprs.transform(root, &mut self.done, |_, _| true, step)
    }
}

/// Whether an update's step may run where its condition fails: it neither checks nor prints, no comparison of
/// coordinates has narrowed the box that it reads, and no other branch depends on its state.
fn is_harmless(exprs: &Exprs, update: &Definition) -> bool {
    let has_no_effect = |prelude: &Prelude| match prelude {
        Prelude::Remark { .. } => false,
        Prelude::Accounted(_) | Prelude::Guarded { .. } => true,
        Prelude::Reduction { number, update, .. } => {
            let is_foreign = |id: ExprId| matches!(exprs.op(id), Op::Local(other, _) if other != *number);
            recurse(|| is_harmless(exprs, update))
                && update.before_condition.is_empty()
                && !exprs.reachable(&[update.condition]).into_iter().any(is_foreign)
        }
    };
    let may_narrow =
        |part: ExprId| !exprs.reads_memory(part) || exprs[part].args.iter().any(|&it| exprs.ty(it) == Type::IDX);
    update.before_condition.iter().chain(&update.before_values).all(has_no_effect)
        && !exprs.conjuncts(update.condition).into_iter().any(may_narrow)
}

/// Stores values at buffers and indices, having worked them all out before any place changes.
pub(super) fn store_together(exprs: &mut Exprs, places: &[(VarId, ExprId)], mut values: Vec<ExprId>, out: &mut Block) {
    for value in &mut values[1..] {
        if places[..places.len() - 1].iter().any(|place| exprs.uses(*value, place.0)) {
            *value = saved(exprs, "next", *value, out).1;
        }
    }
    out.extend(places.iter().zip(values).map(|(&(buffer, index), value)| Stmt::store(buffer, index, value)));
}

fn have_points(exprs: &mut Exprs, spans: &[Span]) -> ExprId {
    let each: Vec<ExprId> = spans.iter().map(|span| exprs.gt(span.extent, 0)).collect();
    exprs.all(each)
}

/// A loop from zero as `vectorize` would leave it.
pub(super) fn in_vectors(exprs: &mut Exprs, whole: &Loop, lanes: i64) -> Stmt {
    let (name, vectors, width) = (exprs[whole.var].name.clone(), exprs.div_ceil(whole.end, lanes), exprs.idx(lanes));
    exprs.serial_loop(name.clone(), whole.begin, vectors, |exprs, vector| {
        let var = exprs.new_loop_var(format!("{name}.lanes"), whole.begin, width);
        let (start, lane) = (exprs.mul(vector, lanes), exprs.var(var));
        let (counter, mut inside, mut body) = (exprs.add(start, lane), Block::new(), Block::new());
        Rewriter::substituting(exprs, whole.var, counter).copy(&whole.body, &mut inside);
        let exists = exprs.lt(counter, whole.end);
        push_guarded(exprs, &mut body, exists, inside);
        vec![Stmt::For(Loop::new(var, whole.begin, width, LoopKind::Vector, body))]
    })
}

/// A new temporary that holds `value`, and a load of it.
fn saved(exprs: &mut Exprs, name: &str, value: ExprId, out: &mut Block) -> (VarId, ExprId) {
    let (buffer, element, first) = (exprs.new_var(name, Scalar::Ptr), exprs.scalar(value), exprs.idx(0));
    out.push(Stmt::Allocate { buffer, element, count: exprs.idx(1), memory: Memory::Register });
    out.push(Stmt::store(buffer, first, value));
    (buffer, exprs.load(element, buffer, first))
}
