//! The copy of a program that one compile works on.
//!
//! A graph's arena holds every expression that was ever written, the conditions of all schedules among them. A copy of
//! all that would make each compile pay for the schedules before it, so only what the definitions use is copied.

use super::{Args, Combiner, ExprId, Exprs, Map, Program, StageKind};

impl Program {
    /// It has the same variables, but its own expressions. `others` are copied too, and changed to their copies.
    pub fn snapshot<'a>(&self, others: impl IntoIterator<Item = &'a mut ExprId>) -> Program {
        let mut copy = Program {
            exprs: self.exprs.with_same_vars(),
            inputs: self.inputs.clone(),
            params: self.params.clone(),
            stages: self.stages.clone(),
            updates: self.updates.clone(),
            domains: self.domains.clone(),
            combiners: self.combiners.clone(),
            domain_of: self.domain_of.clone(),
            dimension_names: self.dimension_names.clone(),
            remarks: self.remarks.clone(),
            named_fields: self.named_fields.clone(),
            fields: self.fields.clone(),
            loops: self.loops.clone(),
            mistakes: self.mistakes.clone(),
            expression_mistakes: Vec::new(),
        };
        let mut copies: Map<ExprId, ExprId> = Map::default();
        copy.replace_roots(others, |exprs, root| {
            for id in self.exprs.postorder(&[root], |id| !copies.contains_key(&id)) {
                let args: Args = self.exprs[id].args.iter().map(|arg| copies[arg]).collect();
                copies.insert(id, exprs.intern(self.exprs.op(id), self.exprs.ty(id), &args));
            }
            copies[&root]
        });
        copy
    }

    /// Replaces every expression that a definition uses, and `others`.
    pub fn replace_roots<'a>(
        &mut self,
        others: impl IntoIterator<Item = &'a mut ExprId>,
        mut replace: impl FnMut(&mut Exprs, ExprId) -> ExprId,
    ) {
        let mut replace = |root: &mut ExprId| *root = replace(&mut self.exprs, *root);
        for stage in &mut self.stages {
            stage.values.iter_mut().for_each(&mut replace);
            if let StageKind::Extern(call) = &mut stage.kind {
                call.reads.iter_mut().for_each(&mut replace);
            }
        }
        for update in &mut self.updates {
            update.point.iter_mut().chain(&mut update.values).for_each(&mut replace);
        }
        for domain in &mut self.domains {
            domain.spans.iter_mut().flat_map(|span| [&mut span.min, &mut span.extent]).for_each(&mut replace);
            replace(&mut domain.condition);
        }
        self.combiners.iter_mut().flat_map(Combiner::roots_mut).for_each(&mut replace);
        others.into_iter().for_each(replace);
    }
}

#[cfg(test)]
mod tests {
    use crate::ir::{Location, Program, StageKind};

    #[test]
    fn it_leaves_out_what_no_definition_uses() {
        let mut program = Program::default();
        let mut constants: Vec<_> = (0..1000).map(|value| program.exprs.idx(value)).collect();
        program.add_stage("f".into(), Location::caller(), StageKind::Plain, Vec::new(), vec![constants[500]]);
        let copy = program.snapshot([&mut constants[700]]);
        assert_eq!(copy.exprs.node_count(), 2);
        assert_eq!([copy.stages[0].values[0], constants[700]].map(|id| copy.exprs.as_idx(id)), [Some(500), Some(700)]);
    }
}
