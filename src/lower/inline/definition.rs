//! A definition once everything that it inlines is in it.

use crate::ir::{Combiner, ExprId, Exprs, Location, Op, RemarkId, Span, StageId};

/// Over `spans` and the pure coordinates, where `condition` holds: `stage(point) = operator(values, stage(point))`.
pub struct Definition {
    pub location: Location,
    pub spans: Vec<Span>,
    pub before_condition: Vec<Prelude>,
    pub condition: ExprId,
    pub before_values: Vec<Prelude>,
    pub point: Vec<ExprId>,
    pub operator: Option<Operators>,
    /// For an extern stage, its reads.
    pub values: Vec<ExprId>,
}

pub enum Operators {
    /// One for each value.
    Each(Vec<Op>),
    /// Its expressions are in the new arena.
    Combiner(Box<Combiner>),
}

/// Work that an expression needs done first.
pub enum Prelude {
    /// Gives a value to each `Op::Local` of this number.
    Reduction { number: u32, stage: StageId, start: Vec<ExprId>, update: Box<Definition> },
    /// Fails unless the condition holds, or prints if it does.
    Remark { id: RemarkId, is_failure: bool, condition: ExprId, shown: Vec<ExprId> },
    /// Takes no code, but counts for bounds and entry checks even if the simplifier removes every use of it: `Idx`
    /// arithmetic that may overflow, as the user wrote it, or a read of a stored stage that has some, or checks or prints.
    Accounted(ExprId),
    /// Takes no code either. An input must have this read's point wherever all the tests hold.
    Guarded { tests: Vec<ExprId>, read: ExprId },
}

/// Expressions that are evaluated together.
#[derive(Clone, Default)]
pub struct Evaluation {
    /// The domains of the inline reductions around them.
    pub spans: Vec<Span>,
    /// The innermost of those reductions, and where its spans start.
    pub reduction: Option<(StageId, usize)>,
    /// What is known to hold.
    pub conditions: Vec<ExprId>,
    pub roots: Vec<ExprId>,
}

impl Definition {
    /// Everything that the definition evaluates. The last has the point and the values.
    pub fn evaluations(&self) -> Vec<Evaluation> {
        let mut all = Vec::new();
        self.list(&Evaluation::default(), &mut all);
        all
    }

    fn list(&self, around: &Evaluation, all: &mut Vec<Evaluation>) {
        let mut scope = Evaluation { roots: Vec::new(), ..around.clone() };
        let parts = [
            (&self.before_condition, vec![self.condition]),
            (&self.before_values, [&self.point[..], &self.values].concat()),
        ];
        for (preludes, mut roots) in parts {
            for prelude in preludes {
                match prelude {
                    Prelude::Remark { condition, shown, .. } => roots.extend(shown.iter().chain([condition])),
                    Prelude::Accounted(root) => roots.push(*root),
                    Prelude::Guarded { tests, read } => {
                        let conditions = [&scope.conditions[..], tests].concat();
                        all.push(Evaluation { conditions, roots: vec![*read], ..scope.clone() });
                    }
                    Prelude::Reduction { stage, start, update, .. } => {
                        roots.extend(start);
                        let (spans, reduction) =
                            ([&scope.spans[..], &update.spans].concat(), Some((*stage, scope.spans.len())));
                        update.list(&Evaluation { spans, reduction, ..scope.clone() }, all);
                    }
                }
            }
            all.push(Evaluation { roots, ..scope.clone() });
            scope.conditions.push(self.condition);
        }
    }

    /// The conjuncts of the condition: those that may be tested ahead of everything else, and the rest.
    pub fn condition_parts(&self, exprs: &Exprs) -> (Vec<ExprId>, Vec<ExprId>) {
        let is_idle = |prelude: &Prelude| matches!(*prelude, Prelude::Accounted(root) if !exprs.reads_memory(root));
        let can_skip_preludes = self.before_condition.iter().all(is_idle);
        let is_free = |&part: &ExprId| can_skip_preludes && !exprs.reads_memory(part);
        exprs.conjuncts(self.condition).into_iter().partition(is_free)
    }

    pub fn roots(&self) -> Vec<ExprId> {
        self.evaluations().into_iter().flat_map(|evaluation| evaluation.roots).collect()
    }
}
