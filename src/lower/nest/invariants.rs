//! Finds the inline reductions that can be worked out ahead of the loops that they do not depend on.
//!
//! Inlining puts a reduction where its value is used, so the sum of a row would be made again for each point of the
//! row. Later passes hoist only expressions, and cannot tell a tail's guard from a condition that keeps a read in
//! bounds. Here it is known that each loop runs, and where each stage is computed. So before a loop is opened, the
//! reductions whose coordinates already have values are built, and the rest of the nest reads their accumulators.
//!
//! ```text
//! for y: for x                              for y
//!   sum = 0; for r: sum += in(r, y)           sum = 0; for r: sum += in(r, y)
//!   out(x, y) = in(x, y) / sum                for x: out(x, y) = in(x, y) / sum
//! ```

use crate::ir::{ExprId, Exprs, Map, Op, Set, Source, Span, StageId, VarId};
use crate::lower::inline::{Definition, Prelude};

/// The accumulators of the inline reductions that have been built, by number.
pub type Accumulators = Map<u32, Vec<VarId>>;

/// A reduction to build now.
pub struct Invariant<'d> {
    pub reduction: &'d Prelude,
    /// The domains of the reductions that it leaves. Its reads are valid only if none is empty.
    pub within: Vec<Span>,
}

pub struct Search<'s, 'd> {
    pub exprs: &'s Exprs,
    pub built: &'s Accumulators,
    /// The one of those whose loops are about to be opened, so that its accumulators still change.
    pub running: Option<u32>,
    /// Whether a stage that is stored has its final values here.
    pub is_computed: &'s dyn Fn(StageId) -> bool,
    /// The variables that have no value yet.
    pub moving: Vec<VarId>,
    /// In the order in which to build them.
    pub found: Vec<Invariant<'d>>,
}

impl<'d> Search<'_, 'd> {
    /// Where the definition's condition may fail, nothing that it guards can go ahead of it.
    pub fn run(&mut self, definition: &'d Definition, condition_holds: bool, within: &[Span]) {
        let guarded = if condition_holds { &definition.before_values[..] } else { &[] };
        for reduction in definition.before_condition.iter().chain(guarded) {
            let Prelude::Reduction { number, start, update, .. } = reduction else { continue };
            if self.built.contains_key(number) {
                continue;
            }
            if self.is_invariant(*number, start, update) {
                self.found.push(Invariant { reduction, within: within.to_vec() });
                continue;
            }
            let outside = self.moving.len();
            self.moving.extend(update.spans.iter().map(|span| span.var));
            self.run(update, self.exprs.as_bool(update.condition) == Some(true), &[within, &update.spans].concat());
            self.moving.truncate(outside);
        }
    }

    fn is_invariant(&self, number: u32, start: &[ExprId], update: &Definition) -> bool {
        let mut known = Set::from_iter([number]);
        note_numbers(update, &mut known);
        known.extend(self.found.iter().filter_map(|each| number_of(each.reduction)));
        let is_ready = |id: ExprId| match self.exprs.op(id) {
            Op::Var(var) => !self.moving.contains(&var),
            Op::Call(Source::Stage(stage, _)) => (self.is_computed)(stage),
            Op::Local(other, _) if self.running == Some(other) => false,
            Op::Local(other, _) => known.contains(&other) || self.built.contains_key(&other),
            _ => true,
        };
        self.exprs.reachable(&[start, &update.roots()].concat()).into_iter().all(is_ready)
    }
}

fn number_of(prelude: &Prelude) -> Option<u32> {
    if let Prelude::Reduction { number, .. } = *prelude { Some(number) } else { None }
}

/// The numbers of the reductions that a definition holds itself.
pub fn reductions_in(definition: &Definition) -> impl Iterator<Item = u32> {
    definition.before_condition.iter().chain(&definition.before_values).filter_map(number_of)
}

fn note_numbers(definition: &Definition, numbers: &mut Set<u32>) {
    for prelude in definition.before_condition.iter().chain(&definition.before_values) {
        if let Prelude::Reduction { number, update, .. } = prelude {
            numbers.insert(*number);
            note_numbers(update, numbers);
        }
    }
}
