//! Warns of a costly stage whose points are each computed many times over.
//!
//! The loop nest's summary counts this exactly, but needs a call's sizes and a second build of the nests. A warning must
//! hold for every call and cost next to nothing, so this knows only the common shapes, and is silent on the rest:
//!
//! - an inlined stage that a stencil or a reduction reads at many offsets, or that a reduction reads alike for every point;
//! - an inline reduction that is the same in each iteration of a loop, but cannot leave it, such as the sum of a column;
//! - a placed stage of which each iteration computes all, or a window that has hardly moved.
//!
//! Kernels are left alone, since a GPU often gains by recomputing.

use super::{Builder, Region};
use crate::ir::loops::Axis;
use crate::ir::{
    DefinitionId, Diagnostic, ExprId, LoopKind, Map, Op, Program, Scalar, Set, Source, StageId, StageKind, Type, VarId,
    recurse,
};
use crate::lower::inline::import_fixed;
use crate::lower::plan::Plan;

const MANY_TIMES: i128 = 8;
/// A stage of fewer operations is hardly dearer to compute again than to store and load.
const COSTLY: i128 = 8;
/// In operations, that of a math function; and in points, that of a domain whose size each call gives.
const USUAL_SIZE: i128 = 16;
/// A bound this large says only that the value is a coordinate.
const UNBOUNDED: i128 = 1 << 29;

impl Builder<'_> {
    /// `region` is what this computation of a definition covers.
    pub(super) fn warn_of_recomputation(&mut self, id: DefinitionId, region: &Region) {
        if self.convention.is_none() || self.plan.runs_on_gpu(id) {
            return;
        }
        let placed = if id.index == 0 { self.placed_too_deep(id.stage, region) } else { None };
        for warning in placed.into_iter().chain(self.inlined_too_often(id)) {
            if !self.parts.warnings.contains(&warning) {
                self.parts.warnings.push(warning);
            }
        }
    }

    fn placed_too_deep(&mut self, id: StageId, region: &Region) -> Option<Diagnostic> {
        let (plan, exprs, stage) = (self.plan, &mut *self.exprs, self.plan.stage(id));
        let open = self.open.iter().rfind(|open| open.counter.is_some())?;
        let (counter, site) = (open.counter?, open.site);
        if stage.store_site != stage.site || exprs.upper_bound(open.end) < MANY_TIMES {
            return None;
        }
        let (name, level) = (&self.program.stage(id).name, exprs[counter].name.clone());
        let moving = region.dims.iter().filter(|dim| exprs.uses(dim.lo, counter) || exprs.uses(dim.hi, counter));
        let (cause, remedy) = match moving.collect::<Vec<_>>()[..] {
            [] => {
                // Anything less is small beside the iteration's own work.
                let inside = plan.nest(site.definition).loops().skip(site.depth + 1);
                let is_a_row = inside.filter(|axis| axis.kind == LoopKind::Serial).count() <= 1;
                let domains = self.definitions[&id].definitions.iter().flat_map(|each| each.evaluations());
                let mut extents: Vec<_> = domains.flat_map(|each| each.spans).map(|span| span.extent).collect();
                let own = self.definitions[&id].definitions.iter().flat_map(|each| &each.spans);
                extents.extend(own.map(|span| span.extent).chain(region.dims.iter().map(|dim| dim.extent(exprs))));
                // No scalar parameter is an `Idx`.
                let grows_with_a_buffer = |&extent: &ExprId| {
                    exprs.upper_bound(extent) >= UNBOUNDED
                        && exprs.vars_in(&[extent]).iter().any(|&var| exprs[var].ty == Type::IDX)
                };
                (is_a_row && extents.iter().any(grows_with_a_buffer)).then_some(())?;
                (
                    format!("`{name}` is computed afresh in each iteration of `{level}`, though it is the same in all"),
                    "compute it outside that loop",
                )
            }
            [dim] => {
                let position = exprs.var(counter);
                let next = exprs.add(position, 1);
                let [lo, hi] = [dim.lo, dim.hi].map(|end| {
                    let moved = exprs.substitute(end, &[(counter, next)]);
                    let step = exprs.sub(moved, end);
                    exprs.as_idx(step)
                });
                let (step, extent) = (i128::from(lo.filter(|_| lo == hi)?.abs().max(1)), dim.extent(exprs));
                let times = match exprs.upper_bound(extent) {
                    UNBOUNDED.. => (step == 1).then(|| "as often as its window is long".into())?,
                    most => (most / step >= MANY_TIMES).then(|| format!("{} times over", most / step))?,
                };
                (
                    format!(
                        "`{name}` is computed {times}, since each iteration of `{level}` computes the whole window afresh"
                    ),
                    "keep it from one iteration to the next with `store_at`, or compute it for a larger tile",
                )
            }
            _ => return None,
        };
        let cost = Costs { program: self.program, plan, known: Map::default() }.of(id);
        (cost >= COSTLY).then(|| Diagnostic::new(stage.placed_at, cause, remedy))
    }

    /// Of the stages that are inlined in a definition, names the one on which the most work is wasted.
    fn inlined_too_often(&mut self, id: DefinitionId) -> Option<Diagnostic> {
        let (program, plan, copies) = (self.program, self.plan, &self.definitions[&id.stage].copies[id.index]);
        let has_domain = program.update_at(id).is_some_and(|update| update.domain.is_some());
        let may_repeat = |(&stage, &count): (&StageId, &usize)| {
            has_domain || count as i128 >= MANY_TIMES || matches!(program.stage(stage).kind, StageKind::Reduction)
        };
        if !copies.iter().any(may_repeat) {
            return None;
        }
        let consumer = program.stage(id.stage);
        let own = consumer.coords.iter().map(|&var| (var, Some(Walk { coordinate: Some(var), tap: None })));
        let mut reads = Reads { program, plan, found: Vec::new(), reductions: Vec::new(), seen: Set::default() };
        reads.follow(&program.roots_of(id), &own.collect(), &[]);

        let (mut costs, shares_nothing) = (Costs { program, plan, known: Map::default() }, self.shares_nothing(id));
        let is_costly = |read: &&Read| costs.of(read.stage) >= COSTLY;
        if let Some(warning) = reads.reductions.iter().filter(is_costly).find_map(|read| self.held_in_loop(id, read)) {
            return Some(warning);
        }
        let wasted = |read: &Read| {
            let walks: Vec<Walk> = read.point.iter().copied().collect::<Option<_>>()?;
            let is_ignored = |var: &VarId| {
                read.reduction_varies_with.contains(var) && walks.iter().all(|walk| walk.coordinate != Some(*var))
            };
            let is_table =
                walks.iter().any(|walk| walk.tap.is_some()) && consumer.coords.iter().take(2).any(is_ignored);
            let (times, how) = if is_table {
                (USUAL_SIZE * USUAL_SIZE, "computed again for each point of it".into())
            } else if let Some(tap) = walks.iter().find_map(|walk| walk.coordinate.and(walk.tap)) {
                let domain = program.domain(program.domain_of[&tap]);
                let extent = domain.spans.iter().find(|span| span.var == tap)?.extent;
                let extent = import_fixed(program, self.exprs, self.facts, &[extent]).values[0];
                match self.exprs.as_int(extent) {
                    Some(times) => (times, format!("computed {times} times over")),
                    None => (
                        self.exprs.upper_bound(extent).min(USUAL_SIZE),
                        format!("computed again for each point of `{}`", domain.name),
                    ),
                }
            } else {
                let is_stencil = |other: &Read| other.stage != read.stage || other.point == read.point;
                let is_shifted =
                    walks.iter().all(|walk| walk.coordinate.is_some()) && reads.found.iter().all(is_stencil);
                let count = *copies.get(&read.stage).filter(|_| is_shifted && shares_nothing)?;
                (count as i128, format!("computed {count} times over"))
            };
            let cost = costs.of(read.stage);
            (times >= MANY_TIMES && cost >= COSTLY).then_some((times.saturating_mul(cost), read.stage, how))
        };
        let (_, culprit, how) = reads.found.iter().filter_map(wasted).max()?;
        let culprit = program.stage(culprit);
        let cause = format!("`{}` is inlined in `{}`, and so is {how}", culprit.name, consumer.name);
        Some(Diagnostic::new(culprit.location, cause, "place it with `compute_at` or `compute_root`"))
    }

    /// A reduction is worked out inside the last loop that it depends on, and so again for each loop further out.
    fn held_in_loop(&self, id: DefinitionId, reduction: &Read) -> Option<Diagnostic> {
        let walks: Vec<Walk> = reduction.point.iter().copied().collect::<Option<_>>()?;
        (id.index == 0 && walks.iter().all(|walk| walk.tap.is_none())).then_some(())?;
        let (nest, consumer) = (self.plan.nest(id), self.program.stage(id.stage));
        let (used, ignored): (Vec<usize>, Vec<usize>) =
            (0..consumer.coords.len()).partition(|&d| reduction.reduction_varies_with.contains(&consumer.coords[d]));
        let is_from = |axis: &Axis, d: usize| nest.any_loop_from(d, |other| std::ptr::eq(axis, other));
        let loops: Vec<&Axis> = nest.loops().collect();
        let last = loops.iter().rposition(|axis| used.iter().any(|&d| is_from(axis, d)))?;
        // Further dimensions are mostly channels, which are few. A loop that is partly inside shares the result already.
        let is_shared = |d: usize| loops[last..].iter().any(|axis| is_from(axis, d));
        let is_long = |d: usize| {
            let bound = self.definitions[&id.stage].bounds[d];
            bound.is_none_or(|bound| !self.exprs.proves_at_most(bound.hi, bound.lo, MANY_TIMES - 2))
        };
        let repeating: Vec<usize> = ignored.into_iter().filter(|&d| d < 2 && !is_shared(d) && is_long(d)).collect();
        let outer = loops[..last]
            .iter()
            .rfind(|axis| axis.kind != LoopKind::Unrolled && repeating.iter().any(|&d| is_from(axis, d)))?;
        let stage = self.program.stage(reduction.stage);
        let cause = format!(
            "`{}` is inlined in `{}`, and so is computed again in each iteration of `{}`, though it is the same in all",
            stage.name, consumer.name, outer.name
        );
        let remedy = "place a stage that holds it with `compute_root`, or make that loop the innermost with `reorder`";
        Some(Diagnostic::new(stage.location, cause, remedy))
    }

    /// Whether a definition goes in vectors along its rows. In any other order, unrolled copies and iterations may share
    /// the values that they have in common.
    fn shares_nothing(&self, id: DefinitionId) -> bool {
        let nest = self.plan.nest(id);
        let is_copied = |kind| matches!(kind, LoopKind::Vector | LoopKind::Unrolled);
        let from_rows =
            |test: &dyn Fn(&Axis) -> bool| self.program.stage(id.stage).coords.len() > 1 && nest.any_loop_from(1, test);
        let innermost = nest.loops().filter(|axis| !is_copied(axis.kind)).last();
        id.index == 0
            && nest.loops().any(|axis| axis.kind == LoopKind::Vector)
            && !from_rows(&|axis| {
                is_copied(axis.kind) || innermost.is_some_and(|innermost| std::ptr::eq(axis, innermost))
            })
    }
}

/// A coordinate that is the sum of at most one of the consumer's, at most one of a domain's, and a fixed offset.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Walk {
    coordinate: Option<VarId>,
    tap: Option<VarId>,
}

/// A way in which a consumer reads a stage that it inlines.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Read {
    stage: StageId,
    /// `None` for a coordinate of any other form.
    point: Vec<Option<Walk>>,
    /// The consumer's coordinates that the innermost inline reduction around the read is worked out for.
    reduction_varies_with: Vec<VarId>,
}

struct Reads<'a> {
    program: &'a Program,
    plan: &'a Plan,
    found: Vec<Read>,
    reductions: Vec<Read>,
    seen: Set<Read>,
}

impl Reads<'_> {
    /// `coordinates` gives those of the stage that `roots` define.
    fn follow(&mut self, roots: &[ExprId], coordinates: &Map<VarId, Option<Walk>>, reduction_varies_with: &[VarId]) {
        let (program, exprs) = (self.program, &self.program.exprs);
        let mut walks: Map<ExprId, Option<Walk>> = Map::default();
        for id in exprs.reachable(roots) {
            let args: smallvec::SmallVec<[_; 4]> = exprs[id].args.iter().map(|arg| walks[arg]).collect();
            let one_of = |a: Option<VarId>, b: Option<VarId>| a.and(b).is_none().then(|| a.or(b));
            let walk = match (exprs.op(id), &args[..]) {
                (Op::Var(var), _) if let Some(&walk) = coordinates.get(&var) => walk,
                (Op::Var(var), _) if program.domain_of.contains_key(&var) => {
                    Some(Walk { coordinate: None, tap: Some(var) })
                }
                _ if args.iter().all(|&arg| arg == Some(Walk::default())) => Some(Walk::default()),
                (Op::Add | Op::Sub, &[Some(a), Some(b)]) => one_of(a.coordinate, b.coordinate)
                    .zip(one_of(a.tap, b.tap))
                    .map(|(coordinate, tap)| Walk { coordinate, tap }),
                _ => None,
            };
            walks.insert(id, walk);
            if let Op::Call(Source::Stage(stage, _)) = exprs.op(id)
                && self.plan.is_inlined(stage)
            {
                self.enter(Read {
                    stage,
                    point: args.into_vec(),
                    reduction_varies_with: reduction_varies_with.to_vec(),
                });
            }
        }
    }

    fn enter(&mut self, mut read: Read) {
        if !self.seen.insert(read.clone()) {
            return;
        }
        let (program, stage) = (self.program, self.program.stage(read.stage));
        match stage.kind {
            StageKind::Reduction => {
                read.reduction_varies_with = read.point.iter().filter_map(|&walk| walk?.coordinate).collect();
                self.reductions.push(read.clone());
            }
            _ => self.found.push(read.clone()),
        }
        let roots: Vec<ExprId> = program.definitions_of(read.stage).flat_map(|each| program.roots_of(each)).collect();
        let coordinates = stage.coords.iter().copied().zip(read.point).collect();
        recurse(|| self.follow(&roots, &coordinates, &read.reduction_varies_with));
    }
}

/// Roughly how many operations a point of each stage takes, with the stages that it inlines and without its coordinates.
struct Costs<'a> {
    program: &'a Program,
    plan: &'a Plan,
    known: Map<StageId, i128>,
}

impl Costs<'_> {
    fn of(&mut self, stage: StageId) -> i128 {
        if let Some(&cost) = self.known.get(&stage) {
            return cost;
        }
        let (program, exprs) = (self.program, &self.program.exprs);
        let mut total = 0i128;
        for id in program.definitions_of(stage) {
            let cost_of = |node: ExprId| match exprs.op(node) {
                Op::Call(Source::Stage(other, _)) if other != stage && self.plan.is_inlined(other) => {
                    recurse(|| self.of(other))
                }
                Op::Math(_) => USUAL_SIZE,
                Op::Const(_) | Op::Var(_) => 0,
                _ => (!matches!(exprs.scalar(node), Scalar::Idx | Scalar::Bool)).into(),
            };
            let at_a_point =
                exprs.reachable(&program.roots_of(id)).into_iter().map(cost_of).fold(0, i128::saturating_add);
            let domain = program.update_at(id).and_then(|update| update.domain);
            let extents = domain.iter().flat_map(|&id| &program.domain(id).spans).map(|span| exprs.as_int(span.extent));
            total = total.saturating_add(
                extents.fold(at_a_point, |cost, extent| cost.saturating_mul(extent.unwrap_or(USUAL_SIZE).max(0))),
            );
        }
        self.known.insert(stage, total);
        total
    }
}
