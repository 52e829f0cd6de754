//! The loops of a definition, or of several that `compute_with` merged.
//!
//! Loops are opened from the outside in. Each one narrows the box that its definition's variables still cover, and that
//! box is what the stages computed there are inferred from. A tail's guard or a domain's condition is tested at the
//! outermost loop where all its variables have values, and becomes the loop's end where it can. Merged definitions
//! share a loop that is long enough for each, and each has a guard of its own inside.

use super::accumulators::Update;
use super::combining::Combining;
use super::invariants::{Accumulators, Search, reductions_in};
use super::{Builder, OpenLoop, Region};
use crate::ir::loops::{Axes, Axis, Transform};
use crate::ir::{
    Block, DefinitionId, Diagnostic, ExprId, Exprs, Interval, Loop, LoopKind, Partitioning, Source, Stmt, VarId,
    push_guarded, recurse,
};
use crate::lower::inline::Operators;
use crate::lower::plan::Site;

/// How many operations unrolling and vectorizing may make of one stage.
const MAX_UNROLLED_SIZE: usize = 1_000_000;
/// A reduction of up to this many terms is a stencil, whose edges the loops around it deal with.
const MAX_STENCIL_WIDTH: i64 = 64;

/// A definition whose outer loops are open.
pub struct Member<'a> {
    id: DefinitionId,
    axes: Axes<'a>,
    /// Whether it runs at all.
    used: ExprId,
    /// The parts of its domain's condition that can be tested as soon as their variables have values.
    early: Vec<ExprId>,
    /// The guards that have come up, and those of them that have not been tested yet.
    seen: Vec<ExprId>,
    untested: Vec<ExprId>,
    /// Of the inline reductions that went ahead of the loops that are still to be opened.
    accumulators: Accumulators,
}

impl<'a> Member<'a> {
    pub fn new(builder: &mut Builder<'a>, id: DefinitionId, region: &Region) -> Self {
        let variables = builder.variables_over(id, region);
        let (plan, sizes) = (builder.plan, &builder.definitions[&id.stage].sizes);
        let axes = Axes::new(builder.exprs, plan.nest(id), &variables.dims, plan.runs_on_gpu(id), |size| sizes[&size]);
        let early = builder.definition(id).condition_parts(builder.exprs).0;
        let (seen, accumulators) = Default::default();
        let mut member =
            Member { id, axes, used: variables.used, early, seen, untested: vec![variables.used], accumulators };
        let guards = member.advance(builder).1;
        member.untested.extend(guards);
        member
    }

    /// What the open loops leave of each variable, and the guards that are new.
    fn advance(&mut self, builder: &mut Builder) -> (Vec<Interval>, Vec<ExprId>) {
        let (dims, mut guards) = self.axes.covered(builder.exprs);
        let (fixed, free): (Vec<_>, Vec<_>) =
            builder.variables(self.id).into_iter().zip(&dims).partition(|(_, dim)| dim.lo == dim.hi);
        let values: Vec<(VarId, ExprId)> = fixed.into_iter().map(|(var, dim)| (var, dim.lo)).collect();
        let is_ready = |condition: &mut ExprId| free.iter().all(|(var, _)| !builder.exprs.uses(*condition, *var));
        let ready: Vec<ExprId> = self.early.extract_if(.., is_ready).collect();
        guards.extend(ready.into_iter().map(|condition| builder.exprs.substitute(condition, &values)));
        guards.retain(|guard| !self.seen.contains(guard));
        self.seen.extend(&guards);
        (dims, guards)
    }
}

/// Has a member whose loop ends before the shared one go on needing its last iteration's box. Were it to need nothing, the hull
/// of the members' boxes would jump in every dimension, and no window could slide.
fn stay_at_last(exprs: &mut Exprs, region: &mut Region, counter: VarId, end: ExprId) {
    let (position, last) = (exprs.var(counter), exprs.sub(end, 1));
    let (runs, held) = (exprs.lt(position, end), [(counter, exprs.min(position, last))]);
    let others = Vec::from_iter(exprs.conjuncts(region.used).into_iter().filter(|&test| test != runs));
    // A member that never runs has no last iteration.
    let has_last = exprs.gt(end, 0);
    let used = exprs.all(others.into_iter().chain([has_last]));
    let ends = region.dims.iter_mut().flat_map(|dim| [&mut dim.lo, &mut dim.hi]);
    ends.for_each(|end| *end = exprs.substitute(*end, &held));
    region.used = exprs.substitute(used, &held);
}

/// How a loop over a domain is partitioned unless the schedule says otherwise.
pub fn reduction_partitioning(extent: Option<i64>) -> Partitioning {
    if matches!(extent, Some(..=MAX_STENCIL_WIDTH)) { Partitioning::Never } else { Partitioning::Auto }
}

impl<'a> Builder<'a> {
    /// Appends the members' loops from `depth` in.
    pub(super) fn loops_from(&mut self, mut members: Vec<Member<'a>>, depth: usize, out: &mut Block) {
        let count = members.len();
        while let Some(first) = members.first() {
            let (plan, site) = (self.plan, self.plan.site(first.id, depth));
            let mut group: Vec<Member> = members.extract_if(.., |member| plan.site(member.id, depth) == site).collect();
            if group.len() < count {
                self.probe_work(Some(group[0].id.stage), out);
            }
            let conditions = self.testable(&mut group, depth);
            let (alone, mut block) = (if let [member] = &group[..] { Some(member.id) } else { None }, Block::new());
            self.guarded(conditions, &mut block, |this, out| match &mut group[..] {
                [member] if depth == plan.nest(member.id).order.len() && plan.nest(member.id).is_extern => {
                    let tile = Region { dims: member.axes.covered(this.exprs).0, used: this.exprs.bool(true) };
                    this.call_extern(member.id, &tile, out);
                }
                [member] if depth == plan.nest(member.id).order.len() => {
                    let point: Vec<ExprId> = member.axes.covered(this.exprs).0.iter().map(|dim| dim.lo).collect();
                    this.evaluate(member.id, &point, std::mem::take(&mut member.accumulators), out);
                }
                members => {
                    if let [member] = members {
                        this.hoist_reductions(member, depth, out);
                    }
                    recurse(|| this.one_loop(site, group, out))
                }
            });
            if let Some(id) = alone.filter(|_| depth == 0 || count > 1) {
                self.accumulate_in_registers(id, &mut block);
            }
            out.extend(block);
        }
    }

    /// Builds the inline reductions that do not depend on the member's loops from `depth` in.
    fn hoist_reductions(&mut self, member: &mut Member, depth: usize, out: &mut Block) {
        let (id, plan, definition) = (member.id, self.plan, self.definition(member.id));
        // A kernel's threads would each need the value, and its passes expect their loops to follow each other.
        if reductions_in(definition).all(|number| member.accumulators.contains_key(&number)) || plan.runs_on_gpu(id) {
            return;
        }
        // A reduction may read the state, which changes with each step.
        if id.index > 0 && self.program.repeated(id.stage).is_some() && depth <= plan.nest(id).depth_that_fixes(0) {
            return;
        }
        let (dims, here) = (member.axes.covered(self.exprs).0, self.open.last().map(|open| open.site));
        let moving = self.variables(id).into_iter().zip(&dims).filter(|(_, dim)| dim.lo != dim.hi).map(|each| each.0);
        let mut search = Search {
            exprs: self.exprs,
            built: &member.accumulators,
            running: None,
            is_computed: &|stage| stage != id.stage && plan.encloses(plan.stage(stage).site, here),
            moving: moving.collect(),
            found: Vec::new(),
        };
        search.run(definition, member.early.is_empty() && definition.condition_parts(self.exprs).1.is_empty(), &[]);
        let (found, nest) = (search.found, plan.nest(id));
        let lanes = nest.transforms.iter().find_map(|transform| match *transform {
            Transform::Split { inner, factor, .. } if nest.axes[inner].kind == LoopKind::Vector => {
                nest.order[depth..].contains(&inner).then_some(factor)
            }
            _ => None,
        });
        let point: Vec<ExprId> = dims.iter().map(|dim| dim.lo).collect();
        self.evaluate_ahead(id, &point, &found, lanes, &mut member.accumulators, out);
    }

    /// `block` has the loops of one definition.
    fn accumulate_in_registers(&mut self, id: DefinitionId, block: &mut Block) {
        let Some(update) = self.program.update_at(id).filter(|_| self.convention.is_some()) else { return };
        let has_condition = self.exprs.as_bool(self.definition(id).condition) != Some(true);
        // A condition may be all that keeps another point in bounds.
        let is_in_bounds = update.pure.len() == update.point.len() || !has_condition;
        // A stage inside a kernel is in registers already, or may yet be found to belong to its threads.
        let is_in_kernel = self.plan.runs_on_gpu(id) && self.plan.stage(id.stage).site.is_some();
        let buffer = |value: usize| self.layouts[&Source::Stage(id.stage, value as u8)].buffer;
        let buffers: Vec<VarId> = (0..update.values.len()).map(buffer).collect();
        if let (Some(Operators::Combiner(combiner)), Some(_)) =
            (&self.definition(id).operator, self.plan.nest(id).combining_lanes())
        {
            Combining { buffers: &buffers, combiner, unordered: &self.unordered, is_in_bounds }.give_lanes_parts(
                self.exprs,
                block,
                &mut self.parts.warnings,
            );
        } else if is_in_bounds && !is_in_kernel {
            let has_moving_tails = self.plan.nest(id).mixes_orders();
            Update { buffers: &buffers, unordered: &self.unordered, has_condition, has_moving_tails }
                .accumulate_in_registers(self.exprs, block);
        }
    }

    /// Whether a definition has a vectorized loop, of its own or in an inline reduction.
    pub(super) fn has_vectors(&self, id: DefinitionId) -> bool {
        let inlined = self.definitions[&id.stage].copies[id.index].keys();
        let nests = inlined.filter_map(|stage| self.plan.inline_reductions.get(stage)).chain([self.plan.nest(id)]);
        nests.flat_map(|nest| nest.loops()).any(|axis| axis.kind == LoopKind::Vector)
    }

    /// Takes the guards that can go around the loop at `depth`.
    fn testable(&self, group: &mut [Member], depth: usize) -> Vec<ExprId> {
        let [member] = group else { return Vec::new() };
        let is_blocks = |axis: &Axis| matches!(axis.kind, LoopKind::GpuBlocks(_));
        let around = self.plan.nest(member.id).loops().skip(depth.saturating_sub(1)).take(2);
        let is_within_grid = depth > 0 && around.filter(|axis| is_blocks(axis)).count() == 2;
        if is_within_grid { Vec::new() } else { std::mem::take(&mut member.untested) }
    }

    pub(super) fn guarded(
        &mut self,
        conditions: Vec<ExprId>,
        out: &mut Block,
        fill: impl FnOnce(&mut Self, &mut Block),
    ) {
        let (outside, mut inside) = (self.path.len(), Block::new());
        self.path.extend(&conditions);
        fill(self, &mut inside);
        self.path.truncate(outside);
        let condition = self.exprs.all(conditions);
        push_guarded(self.exprs, out, condition, inside);
    }

    fn one_loop(&mut self, site: Site, mut group: Vec<Member<'a>>, out: &mut Block) {
        let (axis, is_shared) = (self.plan.axis(site), group.len() > 1);
        let mut end = self.extent_of(&group, axis.kind);
        let zero = self.exprs.idx(0);
        // A region is never empty, so a loop that cannot run twice runs once.
        let counter = (axis.kind.is_gpu() || self.exprs.upper_bound(end) > 1).then(|| {
            let name = format!("{}.{}", self.program.stage(site.definition.stage).name, axis.name);
            let var = self.exprs.new_loop_var(name, zero, end);
            self.exprs.set_location(var, Some(axis.partitioning.map_or(axis.location, |asked| asked.location)));
            var
        });
        self.unordered.extend(counter.filter(|_| !axis.is_ordered));
        let position = counter.map_or(zero, |var| self.exprs.var(var));
        let (mut boxes, mut ends) = (Vec::new(), Vec::new());
        for member in &mut group {
            ends.push(member.axes.next_extent());
            if is_shared {
                member.untested.push(self.exprs.lt(position, member.axes.next_extent()));
            }
            member.axes.open(self.exprs, counter);
            let (dims, guards) = member.advance(self);
            for guard in guards {
                match member.axes.guard_as_end(self.exprs, end, guard).filter(|_| !is_shared) {
                    Some(earlier) => end = earlier,
                    None => member.untested.push(guard),
                }
            }
            boxes.push(dims);
        }
        let (copies, path_start) = (self.copies, self.path.len());
        self.check_threads(site, end);
        self.count_copies(axis, end, self.plan.runs_on_gpu(site.definition));
        self.path.extend(counter.map(|_| self.exprs.lt(position, end)));
        self.open.push(OpenLoop { site, counter, end, path_start: self.path.len() });

        let starts_step = self.starts_step(site.definition, site.depth);
        if starts_step {
            self.open_step(site.definition.stage, boxes[0][0].lo);
        }
        let (conditions, mut body) = (self.testable(&mut group, site.depth + 1), Block::new());
        let covered =
            |(member, dims): (&Member, _)| (member.id, Region { dims, used: self.exprs.all(member.untested.clone()) });
        let mut hosts: Vec<_> = group.iter().zip(boxes).map(covered).collect();
        if let Some(counter) = counter.filter(|_| is_shared && self.has_sliding_guests(site)) {
            hosts.iter_mut().zip(ends).for_each(|((_, region), end)| stay_at_last(self.exprs, region, counter, end));
        }
        self.guarded(conditions, &mut body, |this, out| {
            this.fill_site(site, &hosts, out);
            this.after_allocations(Some(site), out, |this, out| this.loops_from(group, site.depth + 1, out));
        });
        self.open.pop();
        self.path.truncate(path_start);
        self.copies = copies;
        if starts_step {
            self.close_step(site, &mut body, out);
        }

        let Some(var) = counter else {
            if let Some(asked) = axis.partitioning.filter(|asked| asked.value == Partitioning::Always) {
                let cause = format!(
                    "the loop `{}.{}` is not partitioned: it runs once",
                    self.program.stage(site.definition.stage).name,
                    axis.name
                );
                self.parts.warnings.push(Diagnostic::new(asked.location, cause, "remove `always_partition`"));
            }
            return out.extend(body);
        };
        let by_default = reduction_partitioning(self.exprs.as_idx(end).filter(|_| axis.is_reduction));
        let partitioning = axis.partitioning.map_or(by_default, |asked| asked.value);
        let each = Loop { partitioning, ..Loop::new(var, zero, end, axis.kind, body) };
        out.push(Stmt::For(if self.plan.runs_on_gpu(site.definition) { self.in_kernel(site, each) } else { each }));
    }

    /// Enough iterations for each member's next loop.
    fn extent_of(&mut self, group: &[Member], kind: LoopKind) -> ExprId {
        if let [member] = group {
            return member.axes.next_extent();
        }
        group.iter().fold(self.exprs.idx(0), |most, member| {
            // An unrolled loop needs a constant extent, whichever members run, and a grid one extent for all its blocks.
            let runs = match kind {
                LoopKind::Unrolled => self.exprs.bool(true),
                _ if kind.is_gpu() => member.used,
                _ => self.exprs.all(member.untested.clone()),
            };
            let extent = self.exprs.select(runs, member.axes.next_extent(), 0);
            self.exprs.max(most, extent)
        })
    }

    /// Notes how many copies of its body a loop will be written out as.
    pub(super) fn count_copies(&mut self, axis: &Axis, end: ExprId, on_gpu: bool) {
        let iterations = || self.exprs.upper_bound(end).max(1) as usize;
        self.copies = self.copies.saturating_mul(match axis.kind {
            LoopKind::Vector if !on_gpu => iterations().div_ceil(16),
            LoopKind::Unrolled | LoopKind::Vector => iterations(),
            _ => 1,
        });
    }

    /// `size` is the number of operations at one point. `inner` is a loop of an inline reduction around them.
    pub(super) fn check_unrolled_size(&mut self, id: DefinitionId, size: usize, inner: Option<&Axis>) {
        let is_copied = |axis: &&Axis| matches!(axis.kind, LoopKind::Unrolled | LoopKind::Vector);
        if self.copies > 1
            && self.copies.saturating_mul(size) > MAX_UNROLLED_SIZE
            && let Some(axis) = inner.into_iter().chain(self.plan.loops_from(self.plan.body_of(id))).find(is_copied)
        {
            let name = &self.program.stage(id.stage).name;
            let cause = format!("unrolling would make more than {MAX_UNROLLED_SIZE} operations of stage `{name}`");
            self.refuse(axis.location, cause, "unroll less, or compute the stage outside the unrolled loops");
        }
    }
}
