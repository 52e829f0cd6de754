//! `rfactor`: splits a reduction into a stage of partial results and an update that merges them.
//!
//! The splits and fuses that the reduction's loops have had so far become part of the domain itself, so that any of the
//! resulting loops can be kept. Directives about the update's other loops pass on to the merge.
//!
//! ```text
//! total += in(r), r in 0..n            partial(u) += in(8 u + v), v in 0..8 where 8 u + v < n
//! split(r, 8); rfactor([r.outer])      total += partial(u), u in 0..(n + 7) / 8
//! ```

use super::{Directive, LoopDirective, LoopId, Step};
use crate::ir::loops::{Axes, Dependence, Nest};
use crate::ir::{
    DefinitionId, Diagnostic, Domain, ExprId, Interval, Location, MAX_RANK, Op, Operator, Program, Source, Span, Stage,
    StageId, StageKind, Type, Update, UpdateId,
};

pub(super) struct Factored {
    pub stage: StageId,
    /// Not yet in the reduction's place.
    pub merge: UpdateId,
    /// If there is one, the rest has the right shape and no meaning.
    pub refusal: Option<Diagnostic>,
}

/// `kept` is not empty. The steps that the domain absorbs are taken out of `steps`.
pub(super) fn factor(program: &mut Program, steps: &mut Vec<Step>, kept: &[LoopId], location: Location) -> Factored {
    let definition = program.loop_name(kept[0]).definition;
    let earlier_merge = steps.iter().enumerate().rev().find_map(|(position, step)| match step.directive {
        Directive::Replace(id) if program.update(id).definition == definition => Some((position, id)),
        _ => None,
    });
    let update = earlier_merge.map(|(_, id)| program.update(id)).or(program.update_at(definition)).cloned();
    let mut factoring = Factoring::new(program, definition, update, location);
    let later = steps.split_off(earlier_merge.map_or(0, |(position, _)| position));
    let nest = factoring.absorb(program, later, steps);
    factoring.reshape_domain(program, &nest);
    factoring.build(program, kept)
}

struct Factoring {
    update: Update,
    /// The domain's dimensions and the loop over each, innermost first.
    leaves: Vec<(LoopId, Span)>,
    condition: ExprId,
    location: Location,
    /// Whether the domain's loops have been reordered.
    is_reordered: bool,
    refusal: Option<Diagnostic>,
}

impl Factoring {
    fn new(program: &mut Program, definition: DefinitionId, update: Option<Update>, location: Location) -> Factoring {
        let update = update.unwrap_or_else(|| {
            let Stage { values, coords, .. } = program.stage(definition.stage).clone();
            let (point, pure, loops) = (vec![program.exprs.idx(0); coords.len()], Vec::new(), Vec::new());
            Update { definition, location, point, operator: None, values, domain: None, pure, loops }
        });
        let domain = update.domain.map(|id| program.domain(id).clone());
        let spans = domain.iter().flat_map(|domain| domain.spans.iter().copied());
        let leaves = update.loops.iter().copied().zip(spans).collect();
        let condition = domain.map_or_else(|| program.exprs.bool(true), |domain| domain.condition);
        let mut this = Factoring { update, leaves, condition, location, is_reordered: false, refusal: None };
        let name = program.describe(definition);
        if definition.index == 0 {
            this.refuse(
                format!("`rfactor` names a loop of the first definition of {name}, which is not a reduction"),
                "name loops of an update, from `Update::loops`",
            );
        } else if !program.associates(&this.update) {
            this.refuse_order(program);
        }
        this
    }

    fn refuse_order(&mut self, program: &Program) {
        self.refusal.get_or_insert(program.order_matters(&self.update, "rfactor", self.location));
    }

    fn refuse(&mut self, cause: String, remedy: &str) {
        self.refusal.get_or_insert(Diagnostic::new(self.location, cause, remedy));
    }

    /// The nest of the domain's loops alone, after those of `steps` that are about them. The others go to `rest`.
    fn absorb(&mut self, program: &Program, steps: Vec<Step>, rest: &mut Vec<Step>) -> Nest {
        let loops: Vec<LoopId> = self.leaves.iter().map(|leaf| leaf.0).collect();
        let mut nest = Nest::over(program, self.update.definition, &loops, Dependence::none(loops.len()));
        for mut step in steps {
            let Directive::Loops(directive) = &mut step.directive else {
                rest.push(step);
                continue;
            };
            let is_ours = |id: &LoopId| nest.axis_of(*id).is_some();
            let (ours, others): (Vec<LoopId>, Vec<LoopId>) = directive.loops().into_iter().partition(is_ours);
            let absorbed = match directive {
                _ if ours.is_empty() => None,
                LoopDirective::Reorder(loops) => {
                    loops.clone_from(&others);
                    Some(LoopDirective::Reorder(ours))
                }
                LoopDirective::Split { whole, outer, size: None, .. } if whole != outer => Some(directive.clone()),
                LoopDirective::Fuse { .. } if others.is_empty() => Some(directive.clone()),
                _ => {
                    self.refuse(
                        format!("`rfactor` cannot carry over the `{}` at {}", step.method, step.location),
                        "only split, fuse and reorder reduction loops first; then schedule the loops that `rfactor` returns",
                    );
                    continue;
                }
            };
            let (before, is_reorder) = (nest.order.clone(), matches!(absorbed, Some(LoopDirective::Reorder(_))));
            if let Some(Err(mistake)) = absorbed.map(|directive| nest.apply(program, &directive, &step)) {
                self.refusal.get_or_insert(mistake);
            }
            self.is_reordered |= is_reorder && nest.order != before;
            rest.extend((!others.is_empty()).then_some(step));
        }
        nest
    }

    /// Makes the loops of `nest` the domain's dimensions. One that was neither split nor fused stays as it is.
    fn reshape_domain(&mut self, program: &mut Program, nest: &Nest) {
        let (exprs, original) = (&mut program.exprs, std::mem::take(&mut self.leaves));
        let range = |(axis, (_, span)): (usize, &(LoopId, Span))| match nest.order.contains(&axis) {
            true => Interval::point(exprs.var(span.var)),
            // Two empty dimensions must not fuse into one that has points.
            false => {
                let extent = exprs.max(span.extent, 0);
                Interval::from_extent(exprs, span.min, extent)
            }
        };
        let ranges: Vec<Interval> = original.iter().enumerate().map(range).collect();
        let mut axes = Axes::new(exprs, nest, &ranges, false, |size| size);
        for (&axis, each) in nest.order.iter().zip(nest.loops()) {
            let counter = (axis >= original.len()).then(|| exprs.new_coordinate(each.name.clone()));
            let made =
                counter.zip(each.id).map(|(var, id)| (id, Span { var, min: exprs.idx(0), extent: axes.next_extent() }));
            self.leaves.insert(0, made.unwrap_or_else(|| original[axis]));
            axes.open(exprs, counter);
        }
        let (points, guards) = axes.covered(exprs);
        let mut values = Vec::new();
        for (((_, span), point), range) in original.iter().zip(points).zip(ranges) {
            let [mut offset, last] = [point.lo, range.hi].map(|value| exprs.sub(value, range.lo));
            // The guards make this needless, but bounds inference cannot always see that.
            if !guards.is_empty() {
                offset = exprs.min(offset, last);
            }
            values.push((span.var, exprs.add(range.lo, offset)));
        }
        let roots = self.update.point.iter_mut().chain(&mut self.update.values).chain([&mut self.condition]);
        roots.for_each(|root| *root = exprs.substitute_verbatim(*root, &values));
        let guarded = |condition, guard| {
            // As `position < extent`, it would have loops partitioned, which doubles a kernel to save one test.
            let guard = match (exprs.op(guard), &exprs.args(guard)[..]) {
                (Op::Lt, &[position, extent]) => {
                    let last = exprs.sub(extent, 1);
                    exprs.le(position, last)
                }
                _ => guard,
            };
            exprs.intern(Op::And, Type::BOOL, &[guard, condition])
        };
        self.condition = guards.into_iter().fold(self.condition, guarded);
    }

    /// Takes a kept loop out of the domain.
    fn take(&mut self, program: &mut Program, id: LoopId) -> Span {
        if let Some(position) = self.leaves.iter().position(|leaf| leaf.0 == id) {
            return self.leaves.remove(position).1;
        }
        let name = program.describe(self.update.definition);
        self.refuse(
            format!("`rfactor` names a loop twice, or one not over the domain of {name}"),
            "name each once, from the update's loops or from their splits",
        );
        let zero = program.exprs.idx(0);
        Span { var: program.exprs.new_coordinate(""), min: zero, extent: zero }
    }

    fn build(mut self, program: &mut Program, kept: &[LoopId]) -> Factored {
        let (definition, location) = (self.update.definition, self.location);
        let original = program.stage(definition.stage).clone();
        let operator = self.update.operator.unwrap_or(Operator::Each(Op::Add));
        // The parts follow each other in order only if the outermost loops are kept.
        let outermost = self.leaves.iter().rev().take(kept.len()).map(|leaf| leaf.0);
        let is_in_order = !self.is_reordered && outermost.eq(kept.iter().rev().copied());
        if !is_in_order && !program.commutes(&self.update) {
            self.refuse_order(program);
        }
        let [operator, merging] = [self.is_reordered, !is_in_order]
            .map(|is_mixed| if is_mixed { program.unordered(operator) } else { operator });
        let spans: Vec<Span> = kept.iter().map(|&id| self.take(program, id)).collect();
        let coords: Vec<_> = original.coords.iter().copied().chain(spans.iter().map(|span| span.var)).collect();
        if coords.len() > MAX_RANK {
            let cause = format!("`rfactor` would make a stage of {} dimensions", coords.len());
            self.refuse(cause, "keep fewer loops, or `fuse` them first");
        }
        let point: Vec<ExprId> = coords.iter().map(|&var| program.exprs.var(var)).collect();
        let (own, extra) = point.split_at(original.coords.len());

        let types = program.element_types(definition.stage);
        let identities = program.identity_of(operator, &types);
        let stage =
            program.add_stage(format!("{}.partial", original.name), location, StageKind::Plain, coords, identities);
        program.copy_dimension_names(definition.stage, stage);
        let name = self.update.domain.map(|id| program.domain(id).name.clone()).unwrap_or_default();
        let rest = self.leaves.iter().map(|leaf| leaf.1).collect();
        let rest = program.add_domain(Domain { name: name.clone(), spans: rest, condition: self.condition });
        let (target, values) = ([&self.update.point, extra].concat(), self.update.values.clone());
        program.add_update(stage, self.update.location, target, (Some(operator), values), Some(rest));

        let condition = program.exprs.bool(true);
        let domain = Some(program.add_domain(Domain { name, spans, condition }));
        let values = program.read(stage, &point);
        let earlier = &self.update.loops[self.update.loops.len() - self.update.pure.len()..];
        let mut loops = kept.to_vec();
        loops.extend((0..own.len()).map(|d| match self.update.pure.iter().position(|&pure| pure == d) {
            Some(index) => earlier[index],
            None => program.new_loop(definition, program.dimension(Source::Stage(definition.stage, 0), d)),
        }));
        let (point, pure, operator) = (own.to_vec(), (0..own.len()).collect(), Some(merging));
        program.updates.push(Update { definition, location, point, operator, values, domain, pure, loops });
        Factored { stage, merge: UpdateId::new(program.updates.len() - 1), refusal: self.refusal }
    }
}
