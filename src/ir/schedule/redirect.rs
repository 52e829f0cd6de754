//! Makes wrappers and clones, and applies the steps that put them and `rfactor`'s merges to use.

use crate::ir::{
    Args, Diagnosed, Diagnostic, Directive, DomainId, ExprId, Exprs, Location, Map, Op, Program, Source, Stage,
    StageId, StageKind, Step, Update, dimension_name, unless_mistaken,
};

impl Program {
    /// A stage that copies `source`.
    pub fn add_wrapper(&mut self, source: Source, location: Location) -> StageId {
        let coords: Vec<_> = (0..self.rank_of(source)).map(|d| self.exprs.new_coordinate(dimension_name(d))).collect();
        let point: Args = coords.iter().map(|&var| self.exprs.var(var)).collect();
        let reads = match source {
            Source::Input(_) => vec![source],
            Source::Stage(id, _) => {
                (0..self.stage(id).values.len()).map(|value| Source::Stage(id, value as u8)).collect()
            }
        };
        let values =
            reads.into_iter().map(|read| self.exprs.intern(Op::Call(read), self.element_of(read).into(), &point));
        let values = values.collect();
        self.add_stage(format!("{}.in", self.name_of(source)), location, StageKind::Plain, coords, values)
    }

    /// A stage with the same definitions.
    pub(super) fn add_clone(&mut self, id: StageId, location: Location) -> StageId {
        let Stage { name, kind, coords, values, updates, .. } = self.stage(id).clone();
        let clone = self.add_stage(format!("{name}.clone"), location, kind, coords, values);
        self.copy_dimension_names(id, clone);
        for update in updates {
            let Update { location, point, operator, values, domain, .. } = self.update(update).clone();
            self.add_update(clone, location, point, (operator, values), domain);
        }
        self.redirect(clone, Source::Stage(id, 0), clone);
        clone
    }

    /// The program that `steps` schedule. It has the same variables and loops.
    pub fn as_scheduled(&self, steps: &[Step]) -> Diagnosed<Program> {
        let mut program = self.clone();
        let mut mistakes = Vec::new();
        // Consumers are redirected last, so that it does not matter whether an `rfactor` came first.
        for step in steps {
            if let Directive::Replace(update) = step.directive {
                let definition = program.update(update).definition;
                program.stages[definition.stage.index()].updates[definition.index - 1] = update;
            }
        }
        for step in steps {
            if let Directive::Redirect { source, by, ref consumers, are_named } = step.directive {
                mistakes.extend(program.redirect_consumers(source, by, consumers, are_named, step).err());
            }
        }
        unless_mistaken(program, mistakes)
    }

    fn redirect_consumers(
        &mut self,
        source: Source,
        by: StageId,
        consumers: &[StageId],
        are_named: bool,
        step: &Step,
    ) -> Result<(), Diagnostic> {
        let mut own = self.producers_of(&[by]);
        own.extend([by].into_iter().chain(source.stage()));
        if !are_named {
            let others = consumers.iter().filter(|stage| !own.contains(stage));
            if others.filter(|&&stage| self.redirect(stage, source, by)).count() == 0 {
                let cause = format!("`{}` wraps {}, which no stage reads", step.method, self.describe_source(source));
                return step.refuse(cause, "remove it");
            }
            return Ok(());
        }
        for &consumer in consumers {
            if own.contains(&consumer) || !self.redirect_with_reductions(consumer, source, by) {
                let (name, source) = (&self.stage(consumer).name, self.describe_source(source));
                let cause = format!("`{}` names stage `{name}`, which does not read {source}", step.method);
                return step.refuse(cause, "name the stages that read it directly, each in one wrapper or clone");
            }
        }
        Ok(())
    }

    /// To users, an inline reduction is part of the stage that holds it.
    fn redirect_with_reductions(&mut self, consumer: StageId, source: Source, by: StageId) -> bool {
        let (mut parts, mut next, mut changed) = (vec![consumer], 0, false);
        while let Some(&part) = parts.get(next) {
            next += 1;
            changed |= self.redirect(part, source, by);
            for producer in self.stages_read_by(part) {
                if matches!(self.stage(producer).kind, StageKind::Reduction) && !parts.contains(&producer) {
                    parts.push(producer);
                }
            }
        }
        changed
    }

    /// Makes `stage` read `by` wherever it reads `source`, and says whether it did anywhere.
    fn redirect(&mut self, stage: StageId, source: Source, by: StageId) -> bool {
        let Program { exprs, stages, updates, domains, .. } = self;
        let (mut done, mut changed) = (Map::default(), false);
        let mut rewrite = |root: &mut ExprId| {
            *root = exprs.transform(*root, &mut done, Exprs::reads_memory, |exprs, id, args| {
                let op = match exprs.op(id) {
                    Op::Call(read) if read.whole() == source => {
                        changed = true;
                        Op::Call(Source::Stage(by, read.value()))
                    }
                    op => op,
                };
                exprs.intern(op, exprs.ty(id), args)
            });
        };
        let stage = &mut stages[stage.index()];
        stage.values.iter_mut().for_each(&mut rewrite);
        if let StageKind::Extern(call) = &mut stage.kind {
            call.reads.iter_mut().for_each(&mut rewrite);
        }
        for id in &stage.updates {
            let update = &mut updates[id.index()];
            update.point.iter_mut().chain(&mut update.values).for_each(&mut rewrite);
            // Other stages may share the domain.
            if let Some(id) = &mut update.domain {
                let mut domain = domains[id.index()].clone();
                rewrite(&mut domain.condition);
                if domain.condition != domains[id.index()].condition {
                    *id = DomainId::new(domains.len());
                    domains.push(domain);
                }
            }
        }
        changed
    }
}
