//! What the loops and the effects of a definition need when it runs in a GPU kernel.
//!
//! Where the threads of a block pass values to each other from one step to the next, all must take those steps
//! together. So the loops over steps move outside the loops over threads, and the stage's memory is marked for barriers.

use super::Builder;
use crate::ir::loops::{Axis, Nest};
use crate::ir::{
    Block, DefinitionId, ExprId, Exprs, Interval, Intervals, Location, Loop, LoopKind, Memory, Scalar, Source, Stmt,
    StoreMode, contains, push_guarded, replace_stmts, visit, visit_mut,
};
use crate::lower::Convention;
use crate::lower::gpu::{MAX_THREADS, is_scan, thread_axis};
use crate::lower::plan::Site;

impl Builder<'_> {
    /// For any loop, before its body is built. Each thread takes several iterations of a long loop. But it can carry
    /// only one running total, and the automatic scheduler has not reckoned with that.
    pub(super) fn check_threads(&mut self, site: Site, end: ExprId) {
        let (axis, most) = (self.plan.axis(site), self.exprs.upper_bound(end));
        let nest = self.plan.nest(site.definition);
        let must_fit = self.is_automatic(axis.location) || scanning_lanes(nest).is_some();
        if axis.kind.thread_axis().is_some() && most > MAX_THREADS.into() && must_fit {
            let (name, owner) = (&axis.name, self.program.describe(site.definition));
            let cause = format!(
                "loop `{name}` of {owner} is over GPU threads, but may have more than {MAX_THREADS} iterations"
            );
            self.refuse(axis.location, cause, "split it, and make threads of the inner part");
        }
    }

    /// Whether the automatic scheduler wrote the directive at `location`.
    pub(super) fn is_automatic(&self, location: Location) -> bool {
        location == self.signature.location
    }

    /// A loop of a definition that runs on the GPU.
    pub(super) fn in_kernel(&mut self, site: Site, each: Loop) -> Loop {
        let most = || self.exprs.upper_bound(each.end).clamp(1, MAX_THREADS.into()) as u32;
        let threads = each.kind.thread_axis().map(|_| most());
        // A thread's vectors would load what their own lanes have yet to store.
        let is_scan = self.plan.axis(site).is_ordered && self.plan.nest(site.definition).vectorized_scan().is_some();
        let mut each = Loop { threads, ..each };
        if each.kind == LoopKind::Vector && is_scan {
            each.kind = LoopKind::Unrolled;
            visit_mut(&mut each.body, &mut |stmt| {
                if let Stmt::Store { buffer, index, value, mode: StoreMode::Scan(op, previous) } = *stmt {
                    *stmt = Stmt::store(buffer, index, self.exprs.binary(op, value, previous));
                }
            });
        }
        if threads.is_none() || self.is_trial {
            return each;
        }
        if scanning_lanes(self.plan.nest(site.definition))
            .is_some_and(|lanes| std::ptr::eq(lanes, self.plan.axis(site)))
        {
            self.carry_totals(site, &mut each);
        } else if self.plan.axis(site).is_ordered && self.loops_in_kernel(site.definition).any(is_ordered_step) {
            self.mark_common(site.definition, &each.body);
        }
        self.inside_joint_steps(site, each)
    }

    /// The definition's own loops that a block runs.
    fn loops_in_kernel(&self, id: DefinitionId) -> impl Iterator<Item = &Axis> {
        let nest = self.plan.nest(id);
        let blocks = nest.order.iter().rposition(|&axis| matches!(nest.axes[axis].kind, LoopKind::GpuBlocks(_)));
        nest.loops().skip(blocks.map_or(0, |last| last + 1))
    }

    /// Has barriers order the accesses to what `body` stores of a stage, unless those are atomic.
    fn mark_common(&mut self, id: DefinitionId, body: &[Stmt]) {
        for value in 0..self.program.element_types(id.stage).len() {
            let own = self.layouts[&Source::Stage(id.stage, value as u8)].buffer;
            if contains(
                body,
                &|stmt| matches!(*stmt, Stmt::Store { buffer, mode, .. } if buffer == own && !mode.is_atomic()),
            ) {
                self.exprs.set_common(own);
            }
        }
    }

    /// Has each running total in the lanes go on from a variable, which is loaded where the steps along a row begin.
    fn carry_totals(&mut self, site: Site, lanes: &mut Loop) {
        let (id, nest) = (site.definition, self.plan.nest(site.definition));
        let rest = || self.loops_in_kernel(id).filter(|axis| axis.kind.thread_axis().is_none());
        let are_consecutive = rest().skip_while(|axis| !is_from_scan(nest, axis)).all(|axis| is_only_scan(nest, axis));
        let mut passes_values = !are_consecutive || rest().any(|axis| axis.is_ordered && !is_only_scan(nest, axis));

        let kernel =
            self.open.iter().rposition(|open| matches!(self.plan.axis(open.site).kind, LoopKind::GpuBlocks(_)));
        let kernel = kernel.expect("the plan has checked that there are blocks");
        // Its own loops are the innermost that are open.
        let steps = self.open[kernel + 1..].iter().rev().take(site.depth);
        let steps = steps.filter(|open| are_consecutive && is_from_scan(nest, nest.loop_at(open.site.depth)));
        let (exprs, lane, mut variables) = (&mut *self.exprs, lanes.var, Block::new());
        let (zero, mut is_first) = (exprs.idx(0), exprs.bool(true));
        for var in steps.filter_map(|open| open.counter) {
            let counter = exprs.var(var);
            let is_zero = exprs.eq(counter, 0);
            is_first = exprs.and(is_first, is_zero);
        }
        let (reads, mut own_points) = (exprs.reads_in(&terms_in(&lanes.body)), Vec::new());
        replace_stmts(&mut lanes.body, &mut |mut stmt, out| {
            if let Stmt::Store { buffer, index, value, mode: StoreMode::Scan(_, ref mut previous) } = stmt {
                own_points.push((buffer, index));
                let (carry, element) = (exprs.new_var("carry", Scalar::Ptr), exprs.scalar(value));
                variables.push(Stmt::Allocate {
                    buffer: carry,
                    element,
                    count: exprs.idx(1),
                    memory: Memory::Register,
                });
                let before = exprs.substitute(*previous, &[(lane, zero)]);
                push_guarded(exprs, out, is_first, vec![Stmt::store(carry, zero, before)]);
                *previous = exprs.load(element, carry, zero);
            }
            out.push(stmt);
        });
        for read in reads.into_iter().map(|read| &exprs[read].args) {
            passes_values |=
                own_points.iter().any(|&(own, index)| exprs.as_var(read[0]) == Some(own) && read[1] != index);
        }
        self.allocations.entry(Some(self.open[kernel].site)).or_default().extend(variables);
        if passes_values {
            self.mark_common(id, &lanes.body);
        }
    }

    /// Moves a loop over threads inside the loops whose steps all threads must take together.
    fn inside_joint_steps(&mut self, site: Site, mut threads: Loop) -> Loop {
        let (mut conditions, mut block) = (Vec::new(), &threads.body);
        while let [Stmt::If { condition, then, otherwise }] = &block[..]
            && otherwise.is_empty()
        {
            conditions.push(*condition);
            block = then;
        }
        if !contains(block, &|stmt| is_joint(self.exprs, stmt)) {
            return threads;
        }
        let [Stmt::For(steps)] = &block[..] else {
            let (axis, owner) = (self.plan.axis(site), self.program.describe(site.definition));
            let cause = format!(
                "loop `{}` of {owner} is over GPU threads, and has other work beside the steps in which they pass values",
                axis.name
            );
            self.refuse(axis.location, cause, "`reorder` the loops over threads to be the innermost");
            return threads;
        };
        let (exprs, mut steps, mut body) = (&mut *self.exprs, steps.clone(), Block::new());
        let (counter, all) = (exprs.var(steps.var), Interval::from_extent(exprs, threads.begin, threads.end));
        let longest = Intervals::new(exprs, [(threads.var, all)]).of(exprs, steps.end).hi;
        let own = std::mem::replace(&mut steps.end, longest);
        conditions.extend((own != longest).then(|| exprs.lt(counter, own)));
        let condition = exprs.all(conditions);
        push_guarded(exprs, &mut body, condition, std::mem::take(&mut steps.body));
        threads.body = body;
        Loop { body: vec![Stmt::For(self.inside_joint_steps(site, threads))], ..steps }
    }

    /// For a `print` in a definition that runs on the GPU. Says whether it can run.
    pub(super) fn check_kernel_print(&mut self, id: DefinitionId, location: Location) -> bool {
        let is_exported = self.convention == Some(Convention::Exported);
        if is_exported {
            let cause = format!("this `print` would run in the shader of {}", self.program.describe(id));
            self.refuse(location, cause, "remove it; an exported shader cannot print");
        }
        !is_exported
    }
}

/// The expressions of `block`, but for what its running totals go on from.
fn terms_in(block: &[Stmt]) -> Vec<ExprId> {
    let mut roots = Vec::new();
    visit(block, &mut |stmt| match *stmt {
        Stmt::Store { value, mode: StoreMode::Scan(..), .. } => roots.push(value),
        _ => roots.extend(stmt.exprs()),
    });
    roots
}

/// The loop over lanes that share a running total, if there is one.
fn scanning_lanes(nest: &Nest) -> Option<&Axis> {
    let innermost_step = nest.loops().filter(|axis| axis.is_ordered).last();
    innermost_step.filter(|axis| axis.kind == LoopKind::GpuLanes && nest.vectorized_scan().is_some())
}

fn is_ordered_step(axis: &Axis) -> bool {
    axis.is_ordered && !axis.kind.is_gpu()
}

/// The definition's variables that a loop was made from.
fn origins<'a>(nest: &'a Nest, axis: &'a Axis) -> impl Iterator<Item = usize> + 'a {
    (0..nest.demands.len()).filter(move |&variable| nest.any_loop_from(variable, |each| std::ptr::eq(each, axis)))
}

fn is_from_scan(nest: &Nest, axis: &Axis) -> bool {
    origins(nest, axis).any(|variable| Some(variable) == nest.scan_axis())
}

fn is_only_scan(nest: &Nest, axis: &Axis) -> bool {
    origins(nest, axis).eq(nest.scan_axis())
}

/// Whether this is a loop from one of whose steps to the next a block's threads pass values.
fn is_joint(exprs: &Exprs, stmt: &Stmt) -> bool {
    let Stmt::For(Loop { kind, body, .. }) = stmt else { return false };
    let (mut stores_common, mut has_threads) = (false, false);
    visit(body, &mut |stmt| {
        stores_common |= matches!(*stmt, Stmt::Store { buffer, .. } if exprs[buffer].is_common);
        has_threads |= thread_axis(stmt).is_some();
    });
    !kind.is_gpu() && (contains(body, &is_scan) || (stores_common && has_threads))
}
