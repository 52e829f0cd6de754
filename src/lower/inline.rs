//! Substitutes inlined stages into their consumers, simplifying as it goes.
//!
//! Needs the plan. Leaves, in a fresh arena, definitions that read only inputs and planned stages.
//!
//! ```text
//! p(x) = in(x) * 2; out(x) = p(x) + p(x + 1)        out(x) = in(x) * 2 + in(x + 1) * 2
//! ```

use super::plan::{Bound, Plan};
use crate::ir::{Args, Diagnosed, Diagnostic, ExprId, Exprs, Map, Op, Program, Source, StageId, VarId, recurse};

/// How many more operations inlining may add to one stage than the whole algorithm has.
const MAX_GROWTH: usize = 100_000;

pub struct Inlined {
    pub exprs: Exprs,
    pub stages: Map<StageId, Definition>,
}

pub struct Definition {
    pub values: Vec<ExprId>,
    pub bounds: Vec<Option<Bound>>,
}

pub fn inline(program: &Program, plan: &Plan) -> Diagnosed<Inlined> {
    let mut inliner = Inliner { program, plan, exprs: program.exprs.with_same_vars(), calls: Map::default(), fuel: 0 };
    let mut stages = Map::default();
    for &id in &plan.order {
        inliner.fuel = MAX_GROWTH + program.exprs.node_count();
        inliner.calls.clear();
        let values = inliner.import(&program.stage(id).values, &[], &[]).ok_or_else(|| inliner.too_large(id))?;
        let bounds = plan.stage(id).bounds.iter().map(|bound| {
            let bound = (*bound)?;
            inliner.fuel = usize::MAX;
            let ends = inliner.import(&[bound.min, bound.extent], &[], &[])?;
            Some(Bound { min: ends[0], extent: ends[1], ..bound })
        });
        let bounds = bounds.collect();
        stages.insert(id, Definition { values, bounds });
    }
    Ok(Inlined { exprs: inliner.exprs, stages })
}

struct Inliner<'a> {
    program: &'a Program,
    plan: &'a Plan,
    exprs: Exprs,
    calls: Map<(StageId, Args), Vec<ExprId>>,
    fuel: usize,
}

impl Inliner<'_> {
    /// `roots` of the program's arena in this one, with `point` for `coords`. `None` once fuel runs out.
    fn import(&mut self, roots: &[ExprId], coords: &[VarId], point: &[ExprId]) -> Option<Vec<ExprId>> {
        let source = &self.program.exprs;
        let mut done: Map<ExprId, ExprId> = Map::default();
        for id in source.reachable(roots) {
            self.fuel = self.fuel.checked_sub(1)?;
            let args: Args = source[id].args.iter().map(|arg| done[arg]).collect();
            let imported = match source.op(id) {
                Op::Var(var) if let Some(d) = coords.iter().position(|&coord| coord == var) => point[d],
                Op::Call(Source::Stage(stage, value)) if self.plan.is_inlined(stage) => {
                    self.call(stage, args)?[usize::from(value)]
                }
                op => self.exprs.build(op, source.ty(id), &args),
            };
            done.insert(id, imported);
        }
        Some(roots.iter().map(|root| done[root]).collect())
    }

    fn call(&mut self, id: StageId, point: Args) -> Option<&[ExprId]> {
        let key = (id, point);
        if !self.calls.contains_key(&key) {
            let stage = self.program.stage(id);
            let values = recurse(|| self.import(&stage.values, &stage.coords, &key.1))?;
            self.calls.insert(key.clone(), values);
        }
        Some(&self.calls[&key])
    }

    /// Blames a stage halfway down those that were being multiplied.
    fn too_large(&self, consumer: StageId) -> Vec<Diagnostic> {
        let mut copies = vec![0usize; self.program.stages.len()];
        self.calls.keys().for_each(|(stage, _)| copies[stage.index()] += 1);
        let (first, last) = (copies.iter().position(|&count| count > 1).unwrap_or(0), consumer.index());
        let producers = self.program.producers_of(consumer);
        let inlined = (first..last).map(StageId::new).filter(|id| self.plan.is_inlined(*id) && producers.contains(id));
        let middle = (first + last) / 2;
        let culprit = inlined.min_by_key(|id| id.index().abs_diff(middle)).unwrap_or(consumer);
        let (consumer, culprit) = (self.program.stage(consumer), self.program.stage(culprit));
        let cause = format!("inlining would make stage `{}` more than {MAX_GROWTH} operations larger", consumer.name);
        let remedy = format!("place `{}`, and stages like it, with `compute_root` or `compute_at`", culprit.name);
        vec![Diagnostic::new(culprit.location, cause, remedy)]
    }
}
