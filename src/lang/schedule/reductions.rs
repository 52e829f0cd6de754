//! Directives that free a reduction from its order.

use std::panic::Location;

use super::{Loop, Schedule};
use crate::ir::{
    self, Diagnostic, Directive, ExprId, Exprs, LoopDirective, LoopId, MAX_RANK, Op, Program, Span, StageKind, Step,
    UpdateId, dimension_name,
};
use crate::lang::{AnyFunc, Update};

/// What [`Schedule::rfactor`] makes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Factored<'g> {
    /// The partial results. It has the dimensions of the reduction's stage, then one for each kept loop.
    pub stage: AnyFunc<'g>,
    /// The update that fills `stage`. Its loops are the reduction loops that were not kept, then the
    /// coordinates that the reduction used, then one for each kept loop.
    pub partial: Update<'g>,
    /// The update that takes the reduction's place. Its loops are the kept ones, then the stage's coordinates.
    pub merge: Update<'g>,
}

impl<'g> Schedule<'g> {
    /// Lets the loops over an update's domain be reordered, vectorized and run in parallel, with atomic
    /// operations where threads could meet. The update must use an operator such as `add`, and not read
    /// its own stage. Floats may then round differently from one run to the next. On integers, only
    /// threads need this. On a GPU the stage must hold `i32`, `u32` or `f32`.
    ///
    /// ```text
    /// for r                         parallel r              atomic(update).parallel(r)
    ///   bins[in[r]] += 1              atomic bins[in[r]] += 1
    /// ```
    #[track_caller]
    pub fn atomic(&mut self, update: Update<'g>) -> &mut Self {
        let definition = update.graph.program().update(update.id).definition;
        self.push("atomic", [update.graph], Directive::Atomic(definition))
    }

    /// Splits a reduction in two: partial results, one for each iteration of the `kept` loops, which can
    /// be computed in parallel or in vectors; and an update that merges them. The update must use an
    /// operator such as `add`, and not read its own stage. Floats are then rounded in another order.
    ///
    /// The kept loops run over the update's domain, and may come from splits and fuses. Give those loops
    /// no other directive beforehand.
    ///
    /// ```text
    /// for r.y                       for u                   rfactor([r.y])
    ///   for r.x                       for r.x
    ///     total += in(r.x, r.y)         partial(u) += in(r.x, u)
    ///                               for r.y
    ///                                 total += partial(r.y)
    /// ```
    #[track_caller]
    pub fn rfactor<const N: usize>(&mut self, kept: [Loop<'g>; N]) -> Factored<'g> {
        const { assert!(N > 0, "`rfactor` keeps at least one loop") };
        let (graph, location) = (kept[0].graph, Location::caller());
        let definition = graph.program().loop_name(kept[0].id).definition;
        let is_own = kept.iter().all(|each| std::ptr::eq(each.graph, self.graph));
        let mut no_steps = Vec::new();
        let (program, steps) = (&mut *graph.program_mut(), if is_own { &mut self.steps } else { &mut no_steps });

        let mut factoring = Factoring::new(program, definition, steps);
        factoring.replay(program, steps);
        let (stage, partial, merge) = factoring.build(program, kept.map(|each| each.id).as_slice(), location);
        let directive = match factoring.refusal {
            Some((cause, remedy)) => Directive::Refused(Diagnostic::new(location, cause, remedy)),
            None => Directive::Replace(merge),
        };
        steps.push(Step { directive, method: "rfactor", location });
        if !is_own {
            let mistake = Diagnostic::new(location, "`rfactor` is given a loop from another `Graph`", "use one graph");
            self.steps.push(Step { directive: Directive::Refused(mistake), method: "rfactor", location });
        }
        let [partial, merge] = [partial, merge].map(|id| Update { graph, id });
        Factored { stage: AnyFunc { graph, id: stage }, partial, merge }
    }
}

/// A reduction, as the directives so far have reshaped its domain. Users need handles whether or not
/// it can be factored, so a refusal is noted and the work goes on.
struct Factoring {
    update: ir::Update,
    /// Innermost first.
    leaves: Vec<(LoopId, Span)>,
    condition: ExprId,
    /// The steps from here on are about this form of the update.
    first_step: usize,
    refusal: Option<(String, &'static str)>,
}

impl Factoring {
    fn new(program: &mut Program, definition: ir::DefinitionId, steps: &[Step]) -> Factoring {
        let replaced = steps.iter().enumerate().rev().find_map(|(position, step)| match step.directive {
            Directive::Replace(id) if program.update(id).definition == definition => {
                Some((position, program.update(id)))
            }
            _ => None,
        });
        let update =
            replaced.map(|(_, update)| update).or(program.update_at(definition)).cloned().unwrap_or_else(|| {
                let ir::Stage { location, values, coords, .. } = program.stage(definition.stage).clone();
                let (point, pure, loops) = (vec![values[0]; coords.len()], Vec::new(), Vec::new());
                ir::Update { definition, location, point, operator: None, values, domain: None, pure, loops }
            });
        let domain = update.domain.map(|id| program.domain(id).clone());
        let spans = domain.iter().flat_map(|domain| domain.spans.iter().copied());
        let name = program.describe(definition);
        let refusal = match () {
            () if definition.index == 0 => Some((
                format!("`rfactor` names a loop of the first definition of {name}, which is not a reduction"),
                "name loops of an update, from `Update::loops`",
            )),
            () if !program.commutes(&update) => Some((
                format!("`rfactor` would change the result of {name}, whose order matters"),
                "write it with `add`, `mul`, `min`, `max`, `and`, `or` or `xor`, without reading the stage",
            )),
            () => None,
        };
        Factoring {
            leaves: update.loops.iter().copied().zip(spans).collect(),
            first_step: replaced.map_or(0, |(position, _)| position),
            condition: domain.map_or_else(|| program.exprs.bool(true), |domain| domain.condition),
            update,
            refusal,
        }
    }

    fn position(&self, id: LoopId) -> Option<usize> {
        self.leaves.iter().position(|leaf| leaf.0 == id)
    }

    /// Applies the directives about reduction loops to the domain itself, and takes them out of `steps`.
    fn replay(&mut self, program: &mut Program, steps: &mut Vec<Step>) {
        for mut step in steps.split_off(self.first_step) {
            let Directive::Loops(directive) = &mut step.directive else {
                steps.push(step);
                continue;
            };
            let places: Vec<usize> = directive.loops().into_iter().filter_map(|id| self.position(id)).collect();
            match (directive, &places[..]) {
                (_, []) => steps.push(step),
                (&mut LoopDirective::Split { outer, inner, factor: factor @ 1.., whole }, &[at]) if whole != outer => {
                    self.split(program, at, [inner, outer], factor.into());
                }
                (&mut LoopDirective::Fuse { fused, .. }, &[inner, outer]) if outer == inner + 1 => {
                    self.fuse(program, inner, fused);
                }
                (LoopDirective::Reorder(loops), _) => {
                    loops.retain(|&id| self.position(id).is_none());
                    let (moved, mut slots) = (places.iter().map(|&at| self.leaves[at]).collect::<Vec<_>>(), places);
                    slots.sort_unstable();
                    slots.dedup();
                    if slots.len() == moved.len() {
                        slots.into_iter().zip(moved).for_each(|(slot, leaf)| self.leaves[slot] = leaf);
                    } else {
                        self.refuse_step(&step);
                    }
                    steps.push(step);
                }
                _ => self.refuse_step(&step),
            }
        }
    }

    fn refuse_step(&mut self, step: &Step) {
        let cause = format!("`rfactor` cannot carry over the `{}` at {}", step.method, step.location);
        let remedy =
            "only split, fuse and reorder reduction loops first; then schedule the loops that `rfactor` returns";
        self.refusal.get_or_insert((cause, remedy));
    }

    fn substitute(&mut self, exprs: &mut Exprs, values: &[(ir::VarId, ExprId)]) {
        let roots = self.update.point.iter_mut().chain(&mut self.update.values).chain([&mut self.condition]);
        roots.for_each(|root| *root = exprs.substitute_verbatim(*root, values));
    }

    fn new_leaf(program: &mut Program, id: LoopId, extent: ExprId) -> (LoopId, Span) {
        let var = program.exprs.new_coordinate(program.loop_name(id).name.clone());
        (id, Span { var, min: program.exprs.idx(0), extent })
    }

    fn split(&mut self, program: &mut Program, at: usize, ids: [LoopId; 2], factor: i64) {
        let whole = self.leaves[at].1;
        let extents = [program.exprs.idx(factor), program.exprs.div_ceil(whole.extent, factor)];
        let parts = [0, 1].map(|part| Self::new_leaf(program, ids[part], extents[part]));
        let exprs = &mut program.exprs;
        let [inner, outer] = parts.map(|part| exprs.var(part.1.var));
        let start = exprs.mul(outer, factor);
        let (offset, last) = (exprs.add(start, inner), exprs.sub(whole.extent, 1));
        // The guard makes the `min` needless, but bounds inference cannot always see that.
        let (in_range, capped) = (exprs.le(offset, last), exprs.min(offset, last));
        let value = exprs.add(whole.min, capped);
        self.substitute(exprs, &[(whole.var, value)]);
        self.condition = exprs.intern(Op::And, ir::Type::BOOL, &[in_range, self.condition]);
        self.leaves.splice(at..=at, parts);
    }

    fn fuse(&mut self, program: &mut Program, at: usize, id: LoopId) {
        let (inner, outer) = (self.leaves[at].1, self.leaves[at + 1].1);
        let [row, rows] = [inner, outer].map(|span| program.exprs.max(span.extent, 0));
        let extent = program.exprs.mul(row, rows);
        let fused = Self::new_leaf(program, id, extent);
        let exprs = &mut program.exprs;
        let (counter, row) = (exprs.var(fused.1.var), exprs.max(row, 1));
        let (within, across) = (exprs.rem(counter, row), exprs.div(counter, row));
        let values = [(inner.var, exprs.add(inner.min, within)), (outer.var, exprs.add(outer.min, across))];
        self.substitute(exprs, &values);
        self.leaves.splice(at..=at + 1, [fused]);
    }

    /// The stage of partial results, its update, and the update that merges them.
    fn build(
        &mut self,
        program: &mut Program,
        kept: &[LoopId],
        location: ir::Location,
    ) -> (ir::StageId, UpdateId, UpdateId) {
        let (definition, operator) = (self.update.definition, self.update.operator.unwrap_or(Op::Add));
        let original = program.stage(definition.stage).clone();
        let mut take = |&id: &LoopId| match self.position(id) {
            Some(at) => self.leaves.remove(at).1,
            None => {
                let cause = format!(
                    "`rfactor` names a loop twice, or one not over the domain of {}",
                    program.describe(definition)
                );
                self.refusal.get_or_insert((cause, "name each once, from the update's loops or from their splits"));
                Span { var: program.exprs.new_coordinate(""), min: original.values[0], extent: original.values[0] }
            }
        };
        let spans: Vec<Span> = kept.iter().map(&mut take).collect();
        let coords: Vec<_> = original.coords.iter().copied().chain(spans.iter().map(|span| span.var)).collect();
        if coords.len() > MAX_RANK {
            let cause = format!("`rfactor` would make a stage of {} dimensions", coords.len());
            self.refusal.get_or_insert((cause, "keep fewer loops, or `fuse` them first"));
        }
        let point: Vec<ExprId> = coords.iter().map(|&var| program.exprs.var(var)).collect();
        let (own, extra) = point.split_at(original.coords.len());

        let types = program.element_types(definition.stage);
        let identities = types.iter().map(|&ty| program.exprs.identity(operator, ty)).collect();
        let stage =
            program.add_stage(format!("{}.partial", original.name), location, StageKind::Plain, coords, identities);
        let name = self.update.domain.map(|id| program.domain(id).name.clone()).unwrap_or_default();
        let rest = self.leaves.iter().map(|leaf| leaf.1).collect();
        let rest = program.add_domain(ir::Domain { name: name.clone(), spans: rest, condition: self.condition });
        let (target, values) = ([&self.update.point, extra].concat(), self.update.values.clone());
        let partial = program.add_update(stage, self.update.location, target, (Some(operator), values), Some(rest));

        let condition = program.exprs.bool(true);
        let domain = Some(program.add_domain(ir::Domain { name, spans, condition }));
        let read = |(value, &ty): (usize, &ir::Scalar)| {
            program.exprs.intern(Op::Call(ir::Source::Stage(stage, value as u8)), ty.into(), &point)
        };
        let values = types.iter().enumerate().map(read).collect();
        let earlier = &self.update.loops[self.update.loops.len() - self.update.pure.len()..];
        let mut loops = kept.to_vec();
        loops.extend((0..own.len()).map(|d| match self.update.pure.iter().position(|&pure| pure == d) {
            Some(index) => earlier[index],
            None => program.new_loop(definition, dimension_name(d)),
        }));
        let (point, pure, operator) = (own.to_vec(), (0..own.len()).collect(), Some(operator));
        program.updates.push(ir::Update { definition, location, point, operator, values, domain, pure, loops });
        (stage, partial, UpdateId::new(program.updates.len() - 1))
    }
}
